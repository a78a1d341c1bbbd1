//! From a mode to estimates and intervals.

use rayon::prelude::*;

use super::objective::{Axes, Objective, covariance, newton_step};
use super::posterior::RULED_OUT;
use super::refine::Remainder;
use super::roles::{Role, physical, roles};
use super::search::{CLOSE, Peak, TOLERANCE};
use super::trial::Mode;
use super::widen::{stretch, student};
use super::{MOST_FOR_CURVATURE, Posterior, Transform, Trial, Z95};
use crate::checks::Whiteness;
use crate::error::Result;
use crate::linalg::{dot, moved};
use crate::options::Purpose;
use crate::{Options, Warning};

/// More sensors than this are left out in groups.
const SENSOR_GROUPS: usize = 16;

/// Beyond this many steps × states² in a pass, a mode's last digits are not worth finding.
const LITTLE_WORK: f64 = 1e6;
/// Beyond this many, nor is the skew of a noise level's interval.
const MUCH_WORK: f64 = 1e7;
/// A search that has met so many rivals has missed others, which may lie anywhere in the prior.
const MANY_MODES: usize = 3;

/// The posterior about a peak.
#[derive(Clone, Default)]
pub(crate) struct Shape {
    /// If the model is right.
    pub axes: Axes,
    /// Allowing for its errors.
    pub wide: Axes,
    pub gradient: Vec<f64>,
    /// Whether the model's errors are as it says.
    pub adequate: bool,
}

impl Trial {
    pub fn shape(&self) -> Result<Shape> {
        let (objective, point) = (self.objective(), &self.peak.point);
        let sensitivity = objective.sensitivity(point)?;
        let axes = objective.axes(point, &sensitivity, 1e-6);
        let gradient = objective.slopes(point, &sensitivity);
        let evidence = &self.study.evidence;
        let adequate = Whiteness::from_innovations(evidence, &sensitivity.found).is_adequate();
        if adequate && evidence.additions.drifting.is_empty() {
            return Ok(Shape { wide: axes.clone(), axes, gradient, adequate });
        }
        let sensors = evidence.channels.len();
        let channels = evidence.records.iter().flat_map(|record| &record.channels);
        let group = |&channel: &u32| channel as usize * SENSOR_GROUPS / sensors.max(SENSOR_GROUPS);
        let between =
            objective.jackknife(point, &sensitivity, &Vec::from_iter(channels.map(group)));
        let within =
            if adequate { vec![0.0; point.len()] } else { sensitivity.long_run_variances(&axes) };
        let (roles, mut wide) = (roles(self.study.problem()), axes.clone());
        let role = |i: usize| roles[self.coordinates.free[i].0];
        for (i, &(_, transform)) in self.coordinates.free.iter().enumerate() {
            let variance = match role(i) {
                Role::Law => within[i].max(between[i]),
                // A drift already allows for what a sensor's own setting may have wrong.
                Role::Setting if !evidence.additions.drifting.is_empty() => continue,
                _ => within[i],
            };
            // No interval need be wider than the prior.
            let follows = |j: usize| role(i) == Role::Law || role(j) == role(i);
            stretch(&mut wide, i, variance.min(transform.prior_variance()), follows);
        }
        Ok(Shape { axes, wide, gradient, adequate })
    }

    /// The mode under the priors as they were stated, wherever the data decide. `gradient` is that
    /// at the peak.
    fn estimate(&self, axes: &Axes, gradient: &[f64]) -> Vec<f64> {
        let point = &self.peak.point;
        let decided = (0..point.len()).filter(|&i| match self.coordinates.free[i].1 {
            Transform::Logistic { .. } if point[i].abs() > 3.0 => true,
            _ => covariance(axes, i, i) < 0.7,
        });
        let coordinates = &self.coordinates.untilted(decided);
        let likelihood = moved(gradient, &self.coordinates.prior_gradient(point), -1.0);
        let gradient = moved(&likelihood, &coordinates.prior_gradient(point), 1.0);
        let step = newton_step(axes, &gradient);
        let is_quick = point.len() <= 8 && self.work(self.resolution) <= LITTLE_WORK;
        if !is_quick && dot(&step, &gradient) < CLOSE {
            return coordinates.values(&moved(point, &step, 1.0));
        }
        let (steps, tolerance) = if is_quick { (40, 1e-4) } else { (6, TOLERANCE) };
        let value = self.log_likelihood() + coordinates.log_prior(point);
        let (objective, start) =
            (Objective { coordinates, ..self.objective() }, Peak { point: point.clone(), value });
        coordinates.values(&objective.polish(start, Some(axes.clone()), steps, tolerance).point)
    }

    /// Climbs the rival modes, moves to the highest, and keeps those that the data cannot rule out.
    fn weigh_rivals(&mut self) -> Vec<Mode> {
        let climb = |values| self.objective().climb(&self.point_of(values), 2).ok();
        let mut peaks: Vec<_> = self.rivals.iter().filter_map(climb).collect();
        peaks.push(self.peak.clone());
        peaks.sort_by(|a, b| a.value.total_cmp(&b.value));
        self.peak = peaks.pop().expect("one was pushed");
        peaks.retain(|peak| peak.value > self.peak.value - RULED_OUT);
        peaks.into_iter().map(|peak| self.objective().approach(peak, 1, |_, _| false)).collect()
    }

    /// The posterior, and its axes if the model is right.
    pub(super) fn posterior(
        &mut self,
        remainder: Remainder,
        wary: bool,
        warnings: &mut Vec<Warning>,
        options: &Options,
    ) -> Result<(Posterior, Axes)> {
        let rivals = self.weigh_rivals();
        let (coordinates, point) = (&self.coordinates, &self.peak.point);
        if !(1..=MOST_FOR_CURVATURE).contains(&point.len()) {
            return Ok((Posterior::exactly(self.values()), vec![]));
        }
        // A rival may have taken the peak's place.
        let known = remainder.shape.filter(|_| self.rivals.is_empty());
        let Shape { axes, mut wide, gradient, adequate } =
            known.map_or_else(|| self.shape(), Ok)?;
        wide.extend(remainder.shifts);
        self.allow_for_few_readings(&axes, &mut wide);
        let physical = physical(&self.study, coordinates);
        let mut mixed = physical.clone();
        mixed.retain(|&i| !coordinates.free[i].1.is_free());
        let random = &mut options.random(Purpose::Posterior, 0);
        let mut posterior = Posterior::gaussian(coordinates, point, &wide, &mixed, random);
        if let Some(lossy) =
            if wary && adequate { self.allowing_loss(&axes, options)? } else { None }
        {
            let own = Vec::from_iter((0..posterior.estimate.len()).map(Some));
            let Posterior { intervals, sample, .. } = lossy.rearranged(&own, &posterior);
            (posterior.intervals, posterior.sample) = (intervals, sample);
        }
        posterior.estimate = self.estimate(&axes, &gradient);
        self.bound_unseen_levels(&axes, &mut posterior);
        posterior.include(&posterior.estimate.clone());
        // Only where the data say little is the density far from a Gaussian.
        let has_time = self.work(self.resolution) <= MUCH_WORK;
        let skewed = |&i: &usize| match (coordinates.free[i].1, covariance(&axes, i, i)) {
            (Transform::Level { .. }, variance) => has_time && (0.04..1.0).contains(&variance),
            (_, variance) => variance > 0.01 && physical.len() <= 12,
        };
        let reach = |i| (i, self.objective().reach(point, self.peak.value, &axes, i));
        let skewed = Vec::from_iter((0..point.len()).filter(skewed));
        let reach_to = |posterior: &mut Posterior, i: usize, ends: [Option<f64>; 2]| {
            for end in ends.into_iter().flatten() {
                let mut values = posterior.estimate.clone();
                let (index, transform) = coordinates.free[i];
                values[index] = transform.value(end).0;
                posterior.include(&values);
            }
        };
        for (i, ends) in skewed.into_par_iter().map(reach).collect::<Vec<_>>() {
            reach_to(&mut posterior, i, ends);
        }
        let mut others = vec![];
        for (rival, own) in rivals {
            let spread = |axes: &Axes, i| covariance(axes, i, i).sqrt();
            let apart = |&&i: &&usize| (rival.point[i] - point[i]).abs() > 3.0 * spread(&wide, i);
            if let Some(&i) = physical.iter().find(apart) {
                let axes = own.as_ref().filter(|own| spread(own, i) > spread(&wide, i));
                let other = Posterior::gaussian(
                    coordinates,
                    &rival.point,
                    axes.unwrap_or(&wide),
                    &[],
                    random,
                );
                let value = latentfem_report::number(other.estimate[coordinates.free[i].0], 3);
                posterior.allow_for(other);
                others.push(format!("{} = {value}", self.name(i)));
                if others.len() >= MANY_MODES && !coordinates.free[i].1.is_free() {
                    let transform = coordinates.free[i].1;
                    reach_to(
                        &mut posterior,
                        i,
                        [0.001, 0.999].map(|own| Some(transform.spread(own))),
                    );
                }
            }
        }
        if !others.is_empty() {
            let message = format!(
                "the data fit about as well with {}; the intervals span these answers, and a narrower prior would choose one",
                others.join(" or ")
            );
            warnings.push(Warning::new("several-modes", message));
        }
        warnings.extend(self.undecided(&axes, &wide, &posterior));
        Ok((posterior, axes))
    }

    /// A noise that is judged from few readings comes out too small, as Student found.
    fn allow_for_few_readings(&self, axes: &Axes, wide: &mut Axes) {
        let (physical, free) = (physical(&self.study, &self.coordinates), &self.coordinates.free);
        let learned =
            |&i: &usize| 1.0 - (covariance(axes, i, i) / free[i].1.prior_variance()).min(1.0);
        let readings = self.study.evidence.readings() as f64;
        let freedom = (readings - physical.iter().map(learned).sum::<f64>()).max(0.0);
        if physical.len() == free.len() || freedom > 200.0 {
            return;
        }
        // An unknown start may take one more reading, and then none is left to judge by.
        let factor = if freedom < 1.5 {
            1e30
        } else {
            readings / freedom * (student(freedom) / Z95).powi(2)
        };
        for i in physical {
            let variance = (factor * covariance(axes, i, i)).min(free[i].1.prior_variance());
            stretch(wide, i, variance, |_| true);
        }
    }

    /// A noise too small to be seen is bounded above, by the error of its variance, though its
    /// logarithm is not.
    fn bound_unseen_levels(&self, axes: &Axes, posterior: &mut Posterior) {
        for (i, &(index, transform)) in self.coordinates.free.iter().enumerate() {
            let variance = covariance(axes, i, i);
            if let (Transform::Level { .. }, Some([_, high])) =
                (transform, &mut posterior.intervals[index])
                && variance > 1.0
            {
                let information = (1.0 / variance - 1.0 / transform.prior_variance()).max(0.0);
                let growth = (1.0 + 2.0 * Z95 / information.sqrt()).sqrt();
                *high = high.min(transform.value(self.peak.point[i]).0 * growth);
            }
        }
    }
}
