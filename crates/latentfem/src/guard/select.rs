//! Decides which additions a model needs, by trying them all and keeping those that tell.

use latentfem_kalman::Wanted;
use latentfem_lang::{Kinds, Prior};

use super::additions::{Additions, Loss, SensorId, derivatives, subject};
use crate::Options;
use crate::error::Result;
use crate::infer::{Axes, Peak, Posterior, Trial, constants, covariance, longest, series};
use crate::input::Evidence;
use crate::linalg::{mean, variance};
use crate::options::Purpose;
use crate::resolution::usual_interval;

/// The gain in log likelihood at which additions are beyond doubt.
const EVIDENT: f64 = 7.0;
const MOST_DRIFTING: usize = 32;
const MOST_COMPONENTS: usize = 4;

impl Trial {
    /// This trial, or a better one with additions.
    pub(super) fn extended(mut self, options: &Options) -> Result<Self> {
        let additions = self.candidates()?;
        while !additions.is_empty() && self.may_explore() {
            let adequate = self.whiteness()?.is_adequate();
            let mut extended = self.tried(additions.clone(), adequate, options)?;
            let gain = extended.log_likelihood() - self.log_likelihood();
            // Chance gives this much to a few right models in a hundred. A user who names the noise
            // levels has a model in mind, which is left only for more.
            let extra = extended.coordinates.len() - self.coordinates.len();
            let worthwhile =
                if self.names_its_levels() { 1.5 * EVIDENT } else { 1.5 + 0.4 * extra as f64 };
            let coarse = self.resolution;
            if gain > worthwhile {
                // The additions may only be making up for a coarse mesh.
                let Some(finer) = self.gaining(1.0 + 0.25 * gain) else {
                    extended.study.evidence.additions.evident |= gain > EVIDENT;
                    return extended.pruned();
                };
                self = self.on(self.study.evidence.clone(), finer)?;
                self.climb()?;
            } else if !adequate {
                // Or the noise that makes up for one may hide what they would gain.
                self.refine(false)?;
            }
            if self.resolution == coarse {
                break;
            }
        }
        Ok(self)
    }

    /// The mode with these additions. From a model that looks `adequate` it is close by, if anywhere.
    fn tried(&self, additions: Additions, adequate: bool, options: &Options) -> Result<Self> {
        let (mut trial, known) = (self.adding(additions)?, self.named(&self.peak.point));
        let mut point = trial.peak.point.clone();
        let is_new = |&i: &usize| trial.is_level(i) && !known.contains_key(trial.name(i));
        (0..point.len()).filter(is_new).for_each(|i| point[i] = -2.0);
        trial.settle(point);
        if adequate {
            let hopeless = |peak: &Peak, gain: f64| peak.value + 4.0 * gain < self.peak.value - 1.0;
            trial.peak = trial.objective().approach(trial.peak.clone(), 20, hopeless).0;
        } else {
            trial.search(options)?;
        }
        Ok(trial)
    }

    /// The posterior of a model that seems right as written, if a loss is allowed all the same. One
    /// too slight to be proved can still move a constant out of its interval. `None` if a loss
    /// would look so like a change in the constants that allowing it leaves them unknown.
    pub(crate) fn allowing_loss(
        &self,
        narrow: &Axes,
        options: &Options,
    ) -> Result<Option<Posterior>> {
        const MOST_WIDENING: f64 = 3.0;
        let constants = constants(&self.study, &self.coordinates);
        if constants.is_empty()
            || self.names_its_levels()
            || !self.may_explore()
            || !self.study.evidence.additions.is_empty()
        {
            return Ok(None);
        }
        let losses = self.candidates()?.losses;
        if losses.is_empty() || self.study.evidence.readings() < 50 {
            return Ok(None);
        }
        let lossy = self.adding(Additions { losses, ..Additions::default() })?;
        let (objective, point) = (lossy.objective(), &lossy.peak.point);
        let sensitivity = objective.sensitivity(point)?;
        let wide = objective.axes(point, &sensitivity, 1e-6);
        let widening = |&i: &usize| (covariance(&wide, i, i) / covariance(narrow, i, i)).sqrt();
        if constants.iter().map(widening).any(|factor| factor > MOST_WIDENING) {
            return Ok(None);
        }
        let peak = objective.step(lossy.peak.clone(), &wide, &sensitivity);
        let random = &mut options.random(Purpose::Posterior, 0);
        Ok(Some(Posterior::gaussian(&lossy.coordinates, &peak.point, &wide, &[], random)))
    }

    fn names_its_levels(&self) -> bool {
        !self.study.problem().unknowns.iter().any(|unknown| unknown.prior.is_noise())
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
        let axes = self.shape()?.wide;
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
        // A gain may mimic a slow sensor well, but it would make forecasts run away.
        let values = self.named(&self.peak.point);
        for loss in &mut kept.losses {
            let name = format!("{}.loss", loss.component);
            loss.rate.take_if(|_| {
                values.get(&name).is_some_and(|&rate| rate < 0.0) && tells(name.clone())
            });
        }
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
        let mut additions =
            Additions { memory, evident: evidence.additions.evident, ..Additions::default() };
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
            if read.contains(&component) && problem.axes.len() == 1 {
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
            return Ok(Some(Loss { component: name, level: 0.0, rate: Some(rate), source: None }));
        }
        let space = self.space.space();
        let place = |share: f64| match &problem.axes[..] {
            [axis] => Some([axis.low + share * (axis.high - axis.low), 0.0, 0.0]),
            _ => space.place((share * space.size as f64) as usize),
        };
        let places = [0.2, 0.5, 0.8].into_iter().filter_map(place);
        let probes = Vec::from_iter(places.map(|place| space.probe(component, place)));
        let wanted = Wanted { probes: &probes, smoothed: false, variances: false };
        let moments = self.space.estimate(&self.values(), &wanted)?;
        let values = moments.iter().flat_map(|moments| &moments.means).copied();
        let source = Some(rate * variance(values.clone()).sqrt()).filter(|&sd| sd > 0.0);
        Ok(Some(Loss { component: name, level: mean(values), rate: Some(rate), source }))
    }
}
