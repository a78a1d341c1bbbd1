//! Decides which additions a model needs, by trying them all and keeping those that tell.

use latentfem_kalman::Wanted;
use latentfem_lang::{Kinds, Prior};

use super::additions::{Additions, Loss, SensorId, derivatives, subject};
use crate::Options;
use crate::error::Result;
use crate::infer::{Trial, covariance, longest, series};
use crate::input::Evidence;
use crate::linalg::{mean, variance};
use crate::resolution::usual_interval;

/// The gain in log likelihood for which the additions are kept. Chance gives it to a few in a
/// hundred right models. A user who names the noise levels has a model in mind, and needs twice it.
const WORTHWHILE: f64 = 5.0;
const MOST_DRIFTING: usize = 32;
const MOST_COMPONENTS: usize = 4;

impl Trial {
    /// This trial, or a better one with additions.
    pub(super) fn extended(mut self, options: &Options) -> Result<Self> {
        let additions = self.candidates()?;
        let named = !self.study.problem().unknowns.iter().any(|unknown| unknown.prior.is_noise());
        while !additions.is_empty() {
            let mut extended = self.adding(additions.clone())?;
            let mut point = extended.peak.point.clone();
            let known = self.named(&self.peak.point);
            let fresh = (0..point.len())
                .filter(|&i| extended.is_level(i) && !known.contains_key(extended.name(i)));
            fresh.for_each(|i| point[i] = -2.0);
            extended.settle(point);
            if self.whiteness()?.is_adequate() {
                let hopeless = |value: f64, gain: f64| value + 4.0 * gain < self.peak.value + 2.0;
                let enough = |peak: &crate::infer::Peak, gain| hopeless(peak.value, gain);
                extended.peak = extended.objective().approach(extended.peak.clone(), 20, enough).0;
            } else {
                extended.search(options)?;
            }
            let gain = extended.log_likelihood() - self.log_likelihood();
            if gain < WORTHWHILE * if named { 2.0 } else { 1.0 } {
                // The noise that makes up for a coarse mesh may hide what they would gain.
                let coarse = self.resolution;
                if !self.whiteness()?.is_adequate() {
                    self.refine()?;
                }
                if self.resolution == coarse {
                    break;
                }
                continue;
            }
            // The additions may only be making up for a coarse mesh.
            let Some(finer) = self.gaining(1.0 + 0.25 * gain) else { return extended.pruned() };
            self = self.on(self.study.evidence.clone(), finer)?;
            self.climb()?;
        }
        Ok(self)
    }

    fn is_level(&self, coordinate: usize) -> bool {
        self.study.problem().unknowns[self.coordinates.free[coordinate].0].prior
            == Prior::NoiseLevel
    }

    fn adding(&self, additions: Additions) -> Result<Self> {
        self.on(Evidence { additions, ..self.study.evidence.clone() }, self.resolution)
    }

    /// Without the additions that make no difference.
    pub(super) fn pruned(mut self) -> Result<Self> {
        self.climb()?;
        let (_, axes) = self.shapes()?;
        let tells = |name: String| {
            let Some(i) = (0..self.coordinates.len()).find(|&i| self.name(i) == name) else {
                return self.study.problem().unknowns.iter().any(|held| held.name == name);
            };
            if !self.is_level(i) {
                return self.peak.point[i].powi(2) > 9.0 * covariance(&axes, i, i);
            }
            let mut values = self.values();
            values[self.coordinates.free[i].0] = 0.0;
            !self
                .space
                .log_likelihood(&values)
                .is_ok_and(|found| found > self.log_likelihood() - 1.0)
        };
        let all = &self.study.evidence.additions;
        let mut kept = all.clone();
        kept.losses.retain(|Loss { component, .. }| {
            tells(format!("{component}.loss")) || tells(format!("{component}.source"))
        });
        kept.discrepancies.retain(|component| {
            tells(format!("{component}.discrepancy")) || tells(format!("{component}.drift"))
        });
        let groups = all.drift_groups(self.study.problem()).into_iter();
        let groups = groups.filter(|(name, _)| tells(name.clone()));
        kept.drifting =
            groups.flat_map(|(_, sensors)| sensors).map(|pair| pair.1.clone()).collect();
        if kept != *all {
            self = self.adding(kept)?;
            self.climb()?;
        }
        Ok(self)
    }

    /// Every addition that suits the problem.
    pub(super) fn candidates(&self) -> Result<Additions> {
        let (problem, evidence) = (self.study.problem(), &self.study.evidence);
        let record = longest(&evidence.records);
        let (duration, interval) = (record.end() - record.start, usual_interval(&evidence.records));
        let unit = if problem.discrete { self.resolution.dt } else { 1.0 };
        let memory = interval.map(|interval| [2.0 * interval / unit, 100.0 * duration / unit]);
        let mut additions = Additions { memory, ..Additions::default() };
        let counts = series(record, evidence.channels.len()).into_iter().map(|series| series.len());
        let mut read = vec![];
        for (index, (channel, count)) in evidence.channels.iter().zip(counts).enumerate() {
            // A sensor that is said to be exact is taken at its word.
            let observation = &problem.observations[channel.observation];
            let Some(subject) =
                subject(observation).filter(|_| observation.values[0].has(Kinds::NOISE))
            else {
                continue;
            };

            additions.drifting.extend((count >= 8).then(|| SensorId::of(&self.study, index)));
            read.push(subject.component);
        }
        if additions.drifting.len() > MOST_DRIFTING {
            additions.drifting.clear();
        }
        let components = (0..problem.components.len()).filter(|&c| !problem.field_of(c).random);
        for component in
            components.clone().filter(|_| components.clone().count() <= MOST_COMPONENTS)
        {
            if read.contains(&component) && !problem.axes.is_empty() {
                additions.discrepancies.push(problem.components[component].name.clone());
            }
            if let Some(interval) = interval.filter(|_| !problem.discrete) {
                additions.losses.extend(self.loss(component, 0.1 / interval)?);
            }
        }
        Ok(additions)
    }

    /// The loss term that an equation lacks, if it does, with priors that suit its field.
    fn loss(&self, component: usize, rate: f64) -> Result<Option<Loss>> {
        let problem = self.study.problem();
        let own = |loss: &&Loss| loss.component == problem.components[component].name;
        if let Some(loss) = self.study.evidence.additions.losses.iter().find(own) {
            return Ok(Some(loss.clone()));
        }
        let Some(equation) = &problem.components[component].equation else { return Ok(None) };
        let own = derivatives(&equation.expr)
            .filter(|own| own.component == component && own.space[0] == 0);
        let orders: Vec<u8> = own.map(|own| own.time).collect();
        let order = orders.iter().copied().max().unwrap_or(0);
        // A state that only integrates another, as a position does its velocity, loses nothing.
        if order == 0 || orders.contains(&(order - 1)) || order == 1 && problem.axes.is_empty() {
            return Ok(None);
        }
        let name = problem.components[component].name.clone();
        if order > 1 {
            return Ok(Some(Loss { component: name, level: 0.0, rate, source: None }));
        }
        let axis = &problem.axes[0];
        let probes = [0.2, 0.5, 0.8].map(|share| {
            self.space.discretisation.probe(component, axis.low + share * (axis.high - axis.low))
        });
        let wanted = Wanted { probes: &probes, smoothed: false, variances: false };
        let moments = self.space.estimate(&self.values(), &wanted)?;
        let values = moments.iter().flat_map(|moments| &moments.means).copied();
        let source = Some(rate * variance(values.clone()).sqrt()).filter(|&sd| sd > 0.0);
        Ok(Some(Loss { component: name, level: mean(values), rate, source }))
    }
}
