//! A finished fit to readings, and how far its residuals let it be trusted.

use crate::descent::squares;
use crate::error::Result;
use crate::inverse::{Inverse, Linear};
use crate::journal::Trainer;
use crate::scales::root_mean_square;
use crate::solution::{Doubt, Spread};

pub(crate) struct Fit<'a> {
    pub inverse: Inverse<'a>,
    pub linear: Linear,
    /// How far the last widening moved it, in standard deviations.
    pub shift: Option<f64>,
    /// Of neighbouring residuals.
    pub correlation: f64,
}

impl<'a> Fit<'a> {
    pub fn new(mut inverse: Inverse<'a>, shift: Option<f64>) -> Result<Self> {
        let linear = inverse.linearise(1.0)?;
        let correlation = inverse.noise.correlation(&inverse.net, &linear.standardised());
        Ok(Self { inverse, linear, shift, correlation })
    }

    /// The residuals, over the size of what is read.
    pub fn error(&self) -> f64 {
        let pairs = self.linear.residuals.iter().zip(&self.inverse.noise.sizes);
        root_mean_square(&Vec::from_iter(pairs.map(|(residual, size)| residual / size)))
    }

    /// The factor on every sd, for residuals that are larger or more alike than noise.
    pub fn inflation(&self) -> f64 {
        let (found, spare) = (squares(&self.linear.standardised()), self.linear.spare().max(1.0));
        let excess = if found > spare + 4.0 * (2.0 * spare).sqrt() { found / spare } else { 1.0 };
        let alike = (1.0 + self.correlation) / (1.0 - self.correlation).max(0.0);
        (excess * alike.min(spare)).sqrt()
    }

    /// The posterior about the mode.
    pub fn doubt(&mut self, trainer: &mut Trainer) -> Result<Doubt> {
        // A noise level that is itself estimated gives Student's intervals.
        let spare = self.linear.spare().max(1.0);
        let student = 1.0
            + f64::from(!self.inverse.noise.coordinates.is_empty()) * (1.2 + 1.6 / spare) / spare;
        let inflation = self.inflation() * student;
        let (stretch, profiles) = self.inverse.profiles(trainer, &self.linear, inflation)?;
        let spread = Spread::Gaussian(self.inverse.linearise(inflation * stretch)?.factor.rows());
        Ok(Doubt { net: self.inverse.net.clone(), spread, profiles })
    }
}
