//! Refines the mesh and the step until their error is well below the intervals.

use latentfem_kalman::{Probe, Wanted};

use super::objective::{Axes, Objective, covariance, newton_step};
use super::roles::{constants, physical};
use super::search::TOLERANCE;
use super::{MOST_FOR_CURVATURE, Trial};
use crate::Warning;
use crate::error::Result;
use crate::input::Study;
use crate::linalg::{dot, mean, moved};
use crate::output::{Places, probes};
use crate::resolution::{Direction, Resolution};
use crate::statespace::{Choice, StateSpace, expense};

/// The error that may remain, in standard deviations.
const ALLOWED: f64 = 0.25;
/// The most work that a finer model may need, as steps × states² × unknowns.
const MOST_WORK: f64 = 5e8;
/// The same in seconds × unknowns, where passes are dear.
pub(super) const BUDGET: f64 = 4.0;

/// What halving the cells or the step would change.
#[derive(Default)]
pub(crate) struct Remainder {
    /// In the coordinates.
    pub shifts: Axes,
    /// The largest change in a constant or in the fields, in standard deviations.
    pub error: f64,
}

/// Each component's smoothed means and variances.
type Glance = Vec<Vec<(f64, f64)>>;

struct Scatter {
    fields: Glance,
    /// Of the mode.
    shift: Vec<f64>,
}

impl Remainder {
    pub fn warning(&self, study: &Study) -> Option<Warning> {
        let message = format!(
            "refining stopped while more of it would still move the results by {:.1} standard deviations; set {} to go further",
            self.error,
            Resolution::keys(study)
        );
        (self.error > 1.0).then(|| Warning::new("coarse-resolution", message))
    }
}

impl Trial {
    fn space_at(&self, resolution: Resolution) -> Result<StateSpace> {
        let evidence = &self.study.evidence;
        StateSpace::new(&self.study, &evidence.channels, &evidence.records, resolution)
    }

    fn affords(&self, resolution: Resolution) -> bool {
        let (records, passes) =
            (&self.study.evidence.records, 0.25 + self.coordinates.len() as f64);
        if self.is_dear() {
            return expense(&self.study, resolution, records) * passes <= BUDGET;
        }
        let steps =
            records.iter().map(|record| resolution.steps(&self.study, record)).fold(0.0, f64::max);
        let states = self.study.system().size(resolution.cells) as f64 + 15.0;
        steps * states * states * passes <= MOST_WORK
    }

    /// Halves the cells or the step, keeping an explicit scheme stable.
    fn finer(&self, from: Resolution, direction: Direction) -> Option<Resolution> {
        let (finer, record) = (from.refined(direction, 2), &self.study.evidence.records[0]);
        finer.stabilised(&self.study, record, &self.values()).ok().map(|(finer, _)| finer)
    }

    /// The finer resolution at which the same values gain this much log density, if there is one.
    pub fn gaining(&self, gain: f64) -> Option<Resolution> {
        let gains = |direction: &Direction| {
            let space = self.finer(self.resolution, *direction).map(|finer| self.space_at(finer));
            let found = space.and_then(|space| space.ok()?.log_likelihood(&self.values()).ok());
            found.is_some_and(|found| found > self.log_likelihood() + gain)
        };
        let mut directions = Resolution::open_directions(&self.study).into_iter().filter(gains);
        let finer =
            directions.try_fold(self.resolution, |from, direction| self.finer(from, direction));
        finer.filter(|&finer| finer != self.resolution && self.affords(finer))
    }

    fn glance(&self, space: &StateSpace, variances: bool) -> Result<Glance> {
        let (probes, owners) = glimpses(&self.study, space);
        let wanted = Wanted { probes: &probes, smoothed: true, variances };
        let mut components = vec![vec![]; self.study.problem().components.len()];
        for moments in space.estimate(&self.values(), &wanted)? {
            let variances = moments.variances.into_iter().chain(std::iter::repeat(0.0));
            for (pair, &owner) in
                moments.means.into_iter().zip(variances).zip(owners.iter().cycle())
            {
                components[owner].push(pair);
            }
        }
        Ok(components)
    }

    /// What another seed would give, at this resolution.
    fn scatter(
        &self,
        fields: &Glance,
        gradient: &[f64],
        axes: &Axes,
        slope: &dyn Fn(&StateSpace) -> Result<Vec<f64>>,
    ) -> Result<Scatter> {
        if !Choice::of(&self.study, self.resolution.cells).is_random() {
            return Ok(Scatter { fields: fields.clone(), shift: vec![0.0; gradient.len()] });
        }
        let mut twin = self.space_at(self.resolution)?;
        twin.reseed();
        let shift = newton_step(axes, &moved(&slope(&twin)?, gradient, -1.0));
        Ok(Scatter { fields: self.glance(&twin, false)?, shift })
    }

    /// Refines and climbs again until little would change, or the work would be too great.
    pub fn refine(&mut self) -> Result<Remainder> {
        let directions = Resolution::open_directions(&self.study);
        if directions.is_empty() || self.coordinates.len() > MOST_FOR_CURVATURE {
            return Ok(Remainder::default());
        }
        loop {
            // A model that is itself wrong need not be solved closely, except for its constants.
            let adequate = self.coordinates.len() == 0 || self.whiteness()?.is_adequate();
            let physical =
                if adequate { physical } else { constants }(&self.study, &self.coordinates);
            let (axes, wide) = match physical.is_empty() {
                true => Default::default(),
                false => self.shapes()?,
            };
            let slope = |space: &StateSpace| match physical.is_empty() {
                true => Ok(vec![]),
                false => Objective { space, ..self.objective() }
                    .gradient(&self.peak.point)
                    .map(|both| both.1),
            };
            let (gradient, fields) = (slope(&self.space)?, self.glance(&self.space, true)?);
            let scatter = self.scatter(&fields, &gradient, &axes, &slope)?;
            let (mut next, mut remainder) = (self.resolution, Remainder::default());
            let finers = directions.iter().filter_map(|&direction| {
                Some((direction, self.space_at(self.finer(self.resolution, direction)?).ok()?))
            });
            let finers: Vec<_> = finers.collect();
            for (direction, space) in &finers {
                let (Ok(finer), Ok(others)) = (slope(space), self.glance(space, false)) else {
                    continue;
                };
                let shift = newton_step(&axes, &moved(&finer, &gradient, -1.0));
                let constants = physical
                    .iter()
                    .map(|&i| beyond(shift[i], scatter.shift[i]) / covariance(&wide, i, i).sqrt());
                // Without noise, a field's band comes from the constants, which are judged above.
                let floor = if !adequate {
                    0.03
                } else if physical.is_empty() {
                    1e-4
                } else {
                    3e-3
                };
                let changes =
                    fields.iter().zip(&others).zip(&scatter.fields).map(|((own, other), twin)| {
                        beyond(change(own, other, floor), change(own, twin, floor))
                    });
                let error = constants.chain(changes).fold(0.0, f64::max);
                remainder.error = remainder.error.max(error);
                remainder.shifts.extend((dot(&shift, &shift) > 0.0).then_some(shift));
                let finer = self.finer(next, *direction).filter(|&finer| self.affords(finer));
                next = finer.filter(|_| error > ALLOWED).unwrap_or(next);
            }
            if next == self.resolution {
                return Ok(remainder);
            }
            (self.space, self.resolution) = (self.space_at(next)?, next);
            self.settle(self.peak.point.clone());
            if axes.is_empty() || remainder.error > 2.0 {
                self.climb()?;
            } else {
                self.peak = self.objective().polish(self.peak.clone(), Some(axes), 10, TOLERANCE);
            }
        }
    }
}

/// The part of a change that an ensemble's own scatter does not explain.
fn beyond(change: f64, scatter: f64) -> f64 {
    (change * change - 2.0 * scatter * scatter).max(0.0).sqrt()
}

/// Probes of the fields at places that favour no mesh, and the component of each.
pub(super) fn glimpses(study: &Study, space: &StateSpace) -> (Vec<Probe>, Vec<usize>) {
    const PLACES: u32 = 13;
    let problem = study.problem();
    // Fewer along each axis where there are more axes.
    let count = [PLACES, PLACES, 5, 3][problem.axes.len()];
    let along = |axis: &latentfem_lang::Axis| {
        let share = |i: u32| (f64::from(i) + 0.41) / f64::from(count);
        (0..count).map(|i| axis.low + share(i) * (axis.high - axis.low)).collect()
    };
    let places = Places::grid(problem.axes.iter().map(along).collect());
    let mut probes = probes(study, space.space(), &places);
    let own = problem.fields.iter().filter(|field| !field.random);
    let owners = Vec::from_iter(
        own.flat_map(|field| places.points.iter().flat_map(|_| field.components.clone())),
    );
    probes.truncate(owners.len());
    (probes, owners)
}

/// The change in a field's means, in its standard deviations. Those count as at least `floor`
/// times its variation.
fn change(own: &[(f64, f64)], other: &[(f64, f64)], floor: f64) -> f64 {
    let variation = crate::linalg::variance(own.iter().map(|pair| pair.0));
    let square = mean(own.iter().zip(other).map(|(own, other)| (own.0 - other.0).powi(2)));
    let variance = mean(own.iter().map(|pair| pair.1)).max(floor * floor * variation);
    if variance > 0.0 { (square / variance).sqrt() } else { 0.0 }
}
