//! A finished fit to readings, and how far its residuals let it be trusted.

use crate::descent::squares;
use crate::doubt::{Answer, Doubt};
use crate::error::Result;
use crate::inverse::{Inverse, Linear};
use crate::journal::Trainer;
use crate::rivals::Search;
use crate::scales::root_mean_square;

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
        let is_large = found > spare + 4.0 * (2.0 * spare).sqrt();
        // Residuals far below the stated noise are the network's own, however alike they are.
        let size = if is_large { found / spare } else { (found / spare).min(1.0) };
        let alike = (1.0 + self.correlation) / (1.0 - self.correlation).max(0.0);
        (size * alike.min(spare)).max(1.0).sqrt()
    }

    /// The posterior about each mode that has the fit's fields.
    pub fn doubt(&mut self, trainer: &mut Trainer) -> Result<Doubt> {
        let (first, random) = (self.about_mode(trainer)?, &mut trainer.random());
        let inflation = self.inflation();
        let sds = Vec::from_iter(self.linear.sds.iter().map(|sd| inflation * sd));
        let Some(search) = Search::new(&mut self.inverse, &sds, random) else {
            return Ok(first);
        };
        let weights = self.inverse.net.mlp.size();
        let mut answers = vec![Answer::new(first, self.linear.factor.sharpness(weights), random)];
        for candidate in search.candidates(random) {
            let is_new = |own: &[f64]| !answers.iter().any(|answer| answer.holds(own));
            if is_new(&candidate)
                && let Some((rise, parameters)) = search.confirm(candidate)
                && is_new(&parameters)
            {
                self.inverse.net.parameters = parameters;
                self.linear = self.inverse.linearise(1.0)?;
                let cost = rise + self.linear.factor.sharpness(weights);
                answers.push(Answer::new(self.about_mode(trainer)?, cost, random));
            }
        }
        Ok(Doubt::mixed(answers))
    }

    fn about_mode(&mut self, trainer: &mut Trainer) -> Result<Doubt> {
        // A noise level that is itself estimated gives Student's intervals.
        let spare = self.linear.spare().max(1.0);
        let student = 1.0
            + f64::from(!self.inverse.noise.coordinates.is_empty()) * (1.2 + 1.6 / spare) / spare;
        let inflation = self.inflation() * student;
        let (stretch, profiles) = self.inverse.profiles(trainer, &self.linear, inflation)?;
        let factor = self.inverse.linearise(inflation * stretch)?.factor;
        Ok(Doubt::gaussian(self.inverse.net.clone(), &factor, profiles))
    }
}
