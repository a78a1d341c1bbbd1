//! What training leaves.

use serde::{Deserialize, Serialize};

use crate::adversarial::Losses;
use crate::doubt::Doubt;
use crate::net::Net;
use crate::statement::Mode;

/// What the spread of the draws stands for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Uncertainty {
    /// Nothing is random, and there is one draw.
    #[default]
    None,
    /// The random inputs and priors that the problem states.
    RandomInputs,
    /// What the readings leave unknown of one true solution.
    Posterior,
    /// How realisations differ, as the readings show it.
    Variability,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Diagnostics {
    pub iterations: usize,
    /// Of the equations and conditions, over the typical size of their terms.
    pub residual: f64,
    /// The relative change in the fields when the networks were last widened.
    pub change: Option<f64>,
    /// The same for a posterior, in its standard deviations.
    pub shift: Option<f64>,
    /// The factor on the posterior's sd, for residuals larger or more alike than noise.
    pub inflation: Option<f64>,
    /// Whether such residuals are too large to be the network's own errors.
    pub misfit: bool,
    /// Of the adversarial recipe.
    pub losses: Vec<Losses>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Solution {
    pub uncertainty: Uncertainty,
    pub diagnostics: Diagnostics,
    /// One for each stretch of time.
    pub nets: Vec<Net>,
    pub(crate) mode: Mode,
    pub(crate) runs: usize,
    pub(crate) doubt: Option<Doubt>,
}

impl Solution {
    /// How many runs have fields of their own. Runs that are pooled count as one.
    pub fn runs(&self) -> usize {
        self.runs
    }

    /// Whether this draw is from another mode of the posterior than the estimate's.
    pub fn is_rival(&self, draw: usize) -> bool {
        self.doubt.as_ref().is_some_and(|doubt| doubt.rival(draw).is_some())
    }

    /// From the first time to the last.
    pub fn span(&self) -> Option<[f64; 2]> {
        Some([self.nets.first()?.frame.time()?.low, self.nets.last()?.frame.time()?.high])
    }
}
