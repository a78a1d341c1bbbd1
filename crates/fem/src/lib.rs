//! Statistical finite elements: an equation to a state-space model.
