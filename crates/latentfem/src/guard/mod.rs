//! Keeps the physical constants clear of model error and bad readings.

mod additions;

pub(crate) use additions::{Additions, field_probe};
use serde::{Deserialize, Serialize};

/// A reading that a fit left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rejected {
    pub run: usize,
    pub time: f64,
    pub channel: usize,
    pub value: f64,
}
