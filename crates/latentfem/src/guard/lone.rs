//! A state that one sensor reads. Noise in its equation may then as well be the sensor's drift.
//!
//! Where the readings cannot tell which, the drift is held at half of the variance, and the noise
//! takes the rest. The band then holds the truth whichever it was, where a fit of both levels
//! would leave all to the likelier.

use std::collections::HashSet;
use std::f64::consts::SQRT_2;

use latentfem_lang::{Prior, Problem, Unknown};

use super::additions::{Additions, is_added, subject};
use crate::Options;
use crate::error::Result;
use crate::infer::{Posterior, RULED_OUT, Trial, Values};
use crate::input::{Channel, Evidence};

fn is_equation_noise(unknown: &Unknown) -> bool {
    unknown.prior == Prior::NoiseLevel && unknown.is_in_equation()
}

fn is_drift(name: &str) -> bool {
    is_added(name) && name.ends_with(".drift")
}

impl Trial {
    fn has_lone_sensors(&self) -> bool {
        let (problem, channels) = (self.study.problem(), &self.study.evidence.channels);
        let state = |own: &Channel| {
            subject(&problem.observations[own.observation]).map(|read| read.component)
        };
        let states: HashSet<_> = channels.iter().map(state).collect();
        states.len() == channels.len() && (channels.len() == 1 || problem.axes.is_empty())
    }

    fn sees_equation_noise(&self) -> bool {
        let pairs = self.study.problem().unknowns.iter().zip(self.values());
        let quiet =
            pairs.map(|(unknown, value)| if is_equation_noise(unknown) { 0.0 } else { value });
        let without = self.space.log_likelihood(&Vec::from_iter(quiet));
        without.is_ok_and(|found| found < self.log_likelihood() - 1.0)
    }

    /// This trial with the equation's noise shared with a drift, if it may be one.
    pub(super) fn shared_with_drift(&self, options: &Options) -> Result<Option<Self>> {
        let evidence = &self.study.evidence;
        if !evidence.additions.drifting.is_empty()
            || !self.has_lone_sensors()
            || !self.sees_equation_noise()
        {
            return Ok(None);
        }
        let is_likely = |plain: &Self| plain.log_likelihood() > self.log_likelihood() - RULED_OUT;
        let Some(plain) = self.plain(options)?.filter(is_likely) else { return Ok(None) };
        let mut held: Values = plain.named(&plain.peak.point);
        held.retain(|name, _| is_drift(name.trim_end_matches("_memory")));
        held.iter_mut().filter(|(name, _)| is_drift(name)).for_each(|(_, sd)| *sd /= SQRT_2);
        let Additions { drifting, memory, .. } = plain.study.evidence.additions;
        let additions = Additions { drifting, memory, ..evidence.additions.clone() };
        let study = self.study.with(Evidence { additions, ..evidence.clone() })?;
        let mut shared = Self::new(study, self.resolution, &held)?;
        shared.settle(shared.point_of(&self.named(&self.peak.point)));
        shared.climb()?;
        shared.rivals.clone_from(&self.rivals);
        Ok(Some(shared))
    }
}

/// Lets the intervals of the levels that share a variance run from none of it to all.
pub(super) fn open_levels(problem: &Problem, posterior: &mut Posterior) {
    let found = posterior.estimate.iter().zip(&mut posterior.intervals);
    for (unknown, (&estimate, interval)) in problem.unknowns.iter().zip(found) {
        if is_equation_noise(unknown) || is_drift(&unknown.name) {
            *interval = Some([0.0, SQRT_2 * interval.map_or(estimate, |[_, high]| high)]);
        }
    }
}
