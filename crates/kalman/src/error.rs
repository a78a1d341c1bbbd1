/// Indices count from zero.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// `step` indexes `Model::steps`.
    #[error("step {step} does not determine the next state; check its boundary conditions")]
    Singular { step: usize },
    #[error("the state is no longer finite at stop {stop}; check the coefficients and the step")]
    Diverged { stop: usize },
    /// `reading` indexes `Schedule::sensors`.
    #[error("exact reading {reading} contradicts an exactly known state; give its sensor noise")]
    Contradiction { reading: usize },
    #[error("{part} {index} does not fit the shape of the model and schedule")]
    Shape { part: &'static str, index: usize },
    #[error("{part} {index} has a variance that is negative or not a number")]
    NegativeVariance { part: &'static str, index: usize },
}
