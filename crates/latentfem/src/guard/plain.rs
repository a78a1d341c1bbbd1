//! Constants from the equation alone, for readings that no model in reach leaves white.
//!
//! A likelihood with noise in the equation then rewards whichever constants make the errors easiest
//! to predict, and those can be far from the true ones. So the equation is solved with no noise,
//! over the whole record, and each sensor may stray from it by a drift of the same size. The noise
//! levels that the fields need are found afterwards, with the constants held.

use super::Additions;
use crate::checks::{held_out, misfit};
use crate::error::Result;
use crate::infer::{Inference, Ladder, Role, Trial, Values, constants, roles};
use crate::input::{Evidence, Record, Study};
use crate::{Options, Warning};

/// Beyond this share of the signal, what drives the readings is noise, not the equation's inputs.
const MOST_UNEXPLAINED: f64 = 0.5;

impl Trial {
    /// The equation alone at its best, if it explains most of the signal.
    pub(super) fn plain(&self, options: &Options) -> Result<Option<Self>> {
        let additions = Additions { discrepancies: vec![], quiet: true, ..self.candidates()? };
        let (problem, evidence) = (self.study.problem(), &self.study.evidence);
        if additions.drifting.is_empty()
            || !self.may_explore()
            || constants(&self.study, &self.coordinates).is_empty()
        {
            return Ok(None);
        }
        let unused = problem
            .unknowns
            .iter()
            .filter(|unknown| unknown.prior.is_noise() && unknown.is_in_equation());
        let fixed: Values = unused.map(|unknown| (unknown.name.clone(), 1.0)).collect();
        let study = self.study.with(Evidence { additions, ..evidence.clone() })?;
        let mut plain = Self::new(study, self.resolution, &fixed)?;
        if !self.rivals.is_empty() {
            plain.rivals = [&self.rivals[..], &[self.named(&self.peak.point)]].concat();
        }
        if plain.search(options).is_err() {
            return Ok(None);
        }
        let plain = plain.pruned()?;
        let unexplained = plain.unexplained()?;
        Ok(unexplained.is_none_or(|share| share < MOST_UNEXPLAINED).then_some(plain))
    }

    /// The share of a typical sensor's signal that is missed when it is hidden. With no noise in
    /// the equation, the other sensors can only help with the start and the boundaries.
    fn unexplained(&self) -> Result<Option<f64>> {
        let (records, values) = (&self.study.evidence.records, self.values());
        let sensors = self.study.evidence.channels.len();
        let mut traces = vec![];
        for fold in 0..sensors.min(3) {
            let hidden = |record: &Record, stop: usize, channel: usize| {
                channel % 3 == fold && (sensors > 1 || 5 * stop > record.times.len())
            };
            traces.extend(held_out(&self.study, records, self.resolution, &values, hidden)?);
        }
        Ok(misfit(&traces))
    }

    /// Too few sensors in space cannot be left out in turn, so nothing measures what a slow or
    /// misplaced one does to the constants. On a real rod, a single one moves them over twofold.
    fn allow_for_few_sensors(&self) -> impl Fn(&mut Inference) + use<> {
        let factors: &[f64] = match self.study.evidence.channels.len() {
            _ if self.study.problem().axes.is_empty() => &[],
            1 => &[0.4, 2.5],
            2 => &[0.625, 1.6],
            _ => &[],
        };
        let constants = constants(&self.study, &self.coordinates).into_iter();
        let constants: Vec<_> = constants.map(|i| self.coordinates.free[i]).collect();
        move |Inference { posterior, warnings, .. }| {
            for factor in factors {
                let mut values = posterior.estimate.clone();
                for &(index, transform) in &constants {
                    values[index] = transform.value(transform.coordinate(factor * values[index])).0;
                }
                posterior.include(&values);
            }
            let message = "the errors have a pattern, and with fewer than three sensors a slow or misplaced one cannot be told from a change in the constants, so their intervals are widened; more sensors would narrow them";
            warnings.extend((!factors.is_empty()).then(|| Warning::new("few-sensors", message)));
        }
    }

    /// The inference whose constants are those of `plain`, and whose noise is this trial's, fitted
    /// again beside them. `clean` holds all the readings.
    pub(super) fn beside(
        self,
        plain: Self,
        clean: Study,
        options: &Options,
    ) -> Result<(Study, Inference)> {
        let unknowns = plain.study.problem().unknowns.iter().zip(roles(plain.study.problem()));
        let names: Vec<_> = unknowns
            .map(|(unknown, role)| (role != Role::Noise).then(|| unknown.name.clone()))
            .collect();
        let losses = plain.study.evidence.additions.losses.clone();
        let additions = Additions { losses, evident: true, ..self.candidates()? };
        let (evidence, resolution) = (self.study.evidence.clone(), plain.resolution);
        let widen = plain.allow_for_few_sensors();
        let mut constants = Ladder::new(&clean).ascend(plain, true, options)?;
        widen(&mut constants);

        let held = names.iter().zip(&constants.posterior.estimate);
        let held: Values = held.filter_map(|(name, &value)| Some((name.clone()?, value))).collect();
        let mut noise =
            Self::new(clean.with(Evidence { additions, ..evidence })?, resolution, &held)?;
        noise.search(options)?;
        let noise = noise.pruned()?;
        let clean = clean.adding(&noise.study.evidence.additions)?;
        let Inference { posterior, resolution, .. } =
            Ladder::new(&clean).ascend(noise, true, options)?;
        let source = |name: &String| names.iter().position(|own| own.as_ref() == Some(name));
        let sources: Vec<_> =
            clean.problem().unknowns.iter().map(|unknown| source(&unknown.name)).collect();
        let posterior = constants.posterior.rearranged(&sources, &posterior);
        let mut inference = Inference {
            posterior,
            resolution: resolution.finest(constants.resolution),
            ..constants
        };
        inference.checks.insert("constants_from".into(), "equation alone".into());
        Ok((clean, inference))
    }
}
