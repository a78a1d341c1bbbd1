//! A state that one sensor reads. Noise in its equation may then as well be the sensor's drift.
//!
//! Where the readings cannot tell which, each is given half of the variance. The band then holds
//! the truth whichever it was, where a fit of both levels would leave all to the likelier.

use std::f64::consts::FRAC_1_SQRT_2;

use latentfem_lang::Prior;

use super::{Additions, is_added};
use crate::Options;
use crate::error::Result;
use crate::infer::{RULED_OUT, Trial, Values};
use crate::input::Evidence;

impl Trial {
    /// This trial, with the equation's noise shared with a drift if it may be one.
    pub(super) fn shared_with_drift(self, options: &Options) -> Result<Self> {
        let (evidence, own) = (&self.study.evidence, self.log_likelihood());
        let is_lone = evidence.channels.len() == 1 || self.study.problem().axes.is_empty();
        if !is_lone || !evidence.additions.drifting.is_empty() {
            return Ok(self);
        }
        let unknowns = self.study.problem().unknowns.iter();
        let levels = unknowns.filter(|own| own.prior == Prior::NoiseLevel && own.is_in_equation());
        let (mut quiet, mut held) = (self.named(&self.peak.point), Values::new());
        for level in levels {
            held.insert(level.name.clone(), std::mem::take(&mut quiet[&level.name]));
        }
        let without = self.space.log_likelihood(&Vec::from_iter(quiet.into_values()));
        if !without.is_ok_and(|found| found < own - 1.0) {
            return Ok(self);
        }
        let plain = self.plain(options)?.filter(|plain| plain.log_likelihood() > own - RULED_OUT);
        let Some(plain) = plain else { return Ok(self) };
        let drifts = plain.named(&plain.peak.point).into_iter();
        held.extend(drifts.filter(|(name, _)| is_added(name) && name.contains(".drift")));
        for (_, level) in held.iter_mut().filter(|(name, _)| !name.ends_with("_memory")) {
            *level *= FRAC_1_SQRT_2;
        }
        let Additions { drifting, memory, .. } = plain.study.evidence.additions;
        let additions = Additions { drifting, memory, ..evidence.additions.clone() };
        let study = self.study.with(Evidence { additions, ..evidence.clone() })?;
        let mut shared = Self::new(study, self.resolution, &held)?;
        shared.settle(shared.point_of(&self.named(&self.peak.point)));
        shared.climb()?;
        shared.rivals = self.rivals;
        Ok(shared)
    }
}
