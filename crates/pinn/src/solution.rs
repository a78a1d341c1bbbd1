//! What training leaves.

use serde::{Deserialize, Serialize};

use crate::adversarial::Losses;
use crate::net::Net;
use crate::profile::Profile;
use crate::scales::mean;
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

/// The posterior about a fit to readings.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub net: Net,
    pub spread: Spread,
    /// Of the unknowns that a Gaussian spread does not describe.
    #[serde(default)]
    pub profiles: Vec<Profile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Spread {
    /// The lower triangle of the precision's factor, by rows.
    Gaussian(Vec<f64>),
    /// Steps in the unknowns alone.
    Drawn(Vec<Vec<f64>>),
}

impl Doubt {
    /// From drawn steps in the unknowns. These move to their mean, since a mode may lie far from it.
    pub fn drawn(mut net: Net, mut steps: Vec<Vec<f64>>) -> Self {
        let first = net.mlp.size();
        for (index, value) in net.parameters[first..].iter_mut().enumerate() {
            let centre = mean(&Vec::from_iter(steps.iter().map(|step| step[index])));
            steps.iter_mut().for_each(|step| step[index] -= centre);
            *value += centre;
        }
        Self { net, spread: Spread::Drawn(steps), profiles: vec![] }
    }
}

impl Solution {
    /// How many runs have fields of their own. Runs that are pooled count as one.
    pub fn runs(&self) -> usize {
        self.runs
    }

    /// From the first time to the last.
    pub fn span(&self) -> Option<[f64; 2]> {
        Some([self.nets.first()?.frame.time()?.low, self.nets.last()?.frame.time()?.high])
    }
}
