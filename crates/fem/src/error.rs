//! Problems that are well written but that these elements cannot solve.

use latentfem_lang::Place;

#[derive(Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Error {
    pub place: Place,
    pub fault: Fault,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("the finite elements cover no space or one axis; keep one axis in [domain]")]
    Axes,
    #[error("this is not linear in the fields and the noise; linearise it about a known state")]
    NotLinear,
    #[error(
        "linear elements carry up to second derivatives in space, and first derivatives in \
             boundaries and readings; write it as a system of such equations"
    )]
    SpaceOrder,
    #[error("the order in time is too high here; give the derivative a field of its own")]
    TimeOrder,
    #[error(
        "the equation of `{0}` must hold a time derivative if `{0}` has one anywhere, and \
             none otherwise"
    )]
    Mismatched(String),
    #[error("this does not involve `{0}`; write a condition on that field")]
    Unrelated(String),
    #[error(
        "`{field}` needs a condition at {missing}, such as boundary.{missing} = \"{field} = 0\" \
             or \"{field}_n = 0\"; the boundaries are {axis}min, {axis}max and all"
    )]
    MissingBoundary { field: String, missing: String, axis: String },
    #[error(
        "the flow enters at {side}, so give the value there: boundary.{side} = \"{field} = ...\""
    )]
    MissingInflow { field: String, side: String },
    #[error("there is one condition too many here: each component takes one at each end")]
    ExtraBoundary,
    #[error(
        "`{key}` is missing; add it, as in {key} = \"0\", or for an unknown start \
         \"noise(1)\", in space \"noise(1, length=0.1)\""
    )]
    MissingStart { key: &'static str },
    #[error("the equation's order in time leaves no room for this; remove it")]
    ExtraStart,
    #[error("a start can use another field only if that field's own start is a plain formula")]
    CircularStart,
    #[error(
        "this is not finite somewhere in the domain; look for a division by zero or the root of \
         a negative"
    )]
    NotFinite,
    #[error(
        "the second derivative in space has the sign under which ripples grow without limit; \
         write u_t = k*u_xx, with k above zero"
    )]
    IllPosed,
    #[error("one noise cannot drive both a differential and an algebraic equation; use two")]
    SharedNoise,
    #[error("say where the sensor is, as in u({0}=0.1), or give the table a column `{0}`")]
    NoPlace(String),
    #[error("the sensor at {axis} = {at} lies outside the domain [{low}, {high}]")]
    Outside { axis: String, at: f64, low: f64, high: f64 },
}

impl Fault {
    pub fn at(self, place: &Place) -> Box<Error> {
        Box::new(Error { place: place.clone(), fault: self })
    }
}

pub(crate) type Result<T> = std::result::Result<T, Box<Error>>;
