//! Problems that the networks cannot take, and training that fails.

use latentfem_lang::Place;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{place}: {fault}")]
    At { place: Place, fault: Fault },
    #[error(
        "training led to numbers that are not finite; look for a solution that blows up or leaves \
         a function's range, or lower method.neural.physics_weight"
    )]
    Diverged,
    /// The watcher asked for it.
    #[error("training was stopped")]
    Stopped,
    #[error("{0}")]
    Processor(latentfem_nn::Error),
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the neural engine cannot take {0}; use method.engine = \"fem\"")]
    NeedsElements(&'static str),
    #[error(
        "a network cannot carry noise that is new at every instant or point; state it as \
         [random] variables, or use method.engine = \"fem\""
    )]
    RoughNoise,
    #[error(
        "there are no readings from which to work out `noise()`; give its level, as in noise(0.1)"
    )]
    UnknownNoise,
    #[error("`{field}` needs {wanted}; state it, or give readings in its place")]
    Missing { field: String, wanted: String },
    #[error(
        "boundary.{axis}min and boundary.{axis}max have {count} conditions, and the derivatives \
         along {axis} leave room for {most}; remove one, or make a side \"free\""
    )]
    Surplus { axis: String, count: usize, most: usize },
    #[error("the neural engine takes at most {0}")]
    TooLarge(&'static str),
    #[error("there is room for at most {0} points with these equations and settings; give fewer")]
    TooManyPoints(usize),
    #[error("{name} = {value} lies outside [{low}, {high}]; keep the readings within the domain")]
    Outside { name: String, value: f64, low: f64, high: f64 },
    #[error(
        "this is not a finite number everywhere; look for a division by zero, or the root or logarithm of a negative"
    )]
    NotFinite,
    #[error("{0}")]
    Unsuited(&'static str),
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Fault {
    pub(crate) fn at(self, place: &Place) -> Error {
        Error::At { place: place.clone(), fault: self }
    }

    pub(crate) fn at_setting(self, key: &str) -> Error {
        self.at(&Place::of(&["method", "neural", key]))
    }
}
