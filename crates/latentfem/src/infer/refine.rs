//! Refines the mesh and the step until their error is well below the intervals.

use latentfem_kalman::{Probe, Wanted};
use latentfem_lang::schema::Scheme;
use rayon::prelude::*;

use super::intervals::Shape;
use super::objective::{Axes, Objective, covariance, newton_step};
use super::roles::{constants, physical};
use super::search::{CLOSE, TOLERANCE};
use super::{FIRST_CELLS, MOST_FOR_CURVATURE, Trial, longest};
use crate::Warning;
use crate::error::Result;
use crate::input::Study;
use crate::linalg::{dot, mean, moved, variance};
use crate::output::{Places, probes};
use crate::resolution::{Direction, Resolution, check_memory};
use crate::statespace::{Choice, StateSpace, expense};

/// The error that may remain, in standard deviations.
const ALLOWED: f64 = 0.25;
/// A mode that moves by up to this many keeps its shape.
const SLIGHT: f64 = 2.0;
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
    /// By which that was judged.
    pub shape: Option<Shape>,
    /// Whether the peak, and that shape, were only carried over from a coarser model.
    pub is_rough: bool,
}

/// Each component's smoothed means and variances.
type Glance = Vec<Vec<(f64, f64)>>;

struct Look {
    fields: Glance,
    /// Of the log density.
    gradient: Vec<f64>,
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
        let passes = 0.25 + self.coordinates.len() as f64;
        match self.is_dear() {
            true => {
                expense(&self.study, resolution, &self.study.evidence.records) * passes <= BUDGET
            }
            false => self.work(resolution) * passes <= MOST_WORK,
        }
    }

    /// Steps × states², for one pass over the longest record.
    pub(super) fn work(&self, resolution: Resolution) -> f64 {
        let records = self.study.evidence.records.iter();
        let steps = records.map(|record| resolution.steps(&self.study, record)).fold(0.0, f64::max);
        steps * (self.study.system().size(resolution.cells) as f64 + 15.0).powi(2)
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

    /// The resolution to compare with, and what turns the difference into the change that halving
    /// would make. Where the error is of second order, a coarser model tells that at far less cost.
    fn neighbour(&self, direction: Direction) -> Option<(Resolution, f64)> {
        let (own, finer) = (self.resolution, self.finer(self.resolution, direction)?);
        let coarser = match direction {
            Direction::Space if own.cells >= 2 * FIRST_CELLS => {
                Resolution { cells: own.cells / 2, ..own }
            }
            Direction::Space => own,
            Direction::Time => Resolution { dt: 2.0 * own.dt, ..own },
        };
        let error = |at: Resolution| match direction {
            Direction::Space => (at.cells as f64).powi(-2),
            Direction::Time => {
                at.steps(&self.study, longest(&self.study.evidence.records)).powi(-2)
            }
        };
        let is_regular = !self.is_dear()
            && own.scheme == Scheme::CrankNicolson
            && !self.study.system().is_rough()
            && error(coarser) > 2.0 * error(own);
        Some(match is_regular {
            true => (coarser, (error(finer) - error(own)) / (error(coarser) - error(own))),
            false => (finer, 1.0),
        })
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

    /// What another model gives at the peak.
    fn look(&self, space: &StateSpace, has_slope: bool) -> Result<Look> {
        let slope = || Objective { space, ..self.objective() }.gradient(&self.peak.point);
        let (slope, fields) = rayon::join(|| has_slope.then(slope), || self.glance(space, false));
        Ok(Look { gradient: slope.transpose()?.map_or(vec![], |both| both.1), fields: fields? })
    }

    /// What another seed would give, if the filter has one.
    fn twin(&self, has_slope: bool) -> Result<Option<Look>> {
        if !Choice::of(&self.study, self.resolution.cells).is_random() {
            return Ok(None);
        }
        let mut twin = self.space_at(self.resolution)?;
        twin.reseed();
        self.look(&twin, has_slope).map(Some)
    }

    /// What halving would change in each of these directions, the resolution that calls for, and
    /// where the mode should lie there. A shape that is `known` from close by is not measured again.
    fn survey(
        &self,
        directions: &[Direction],
        known: Option<Shape>,
    ) -> Result<(Remainder, Resolution, Vec<f64>)> {
        let is_rough = known.is_some();
        let shape = match known.filter(|known| known.adequate) {
            _ if physical(&self.study, &self.coordinates).is_empty() => None,
            Some(known) => {
                Some(Shape { gradient: self.objective().gradient(&self.peak.point)?.1, ..known })
            }
            None => Some(self.shape()?),
        };
        // A model that is itself wrong need not be solved closely, except for its constants.
        let adequate = match &shape {
            Some(shape) => shape.adequate,
            None => self.coordinates.len() == 0 || self.whiteness()?.is_adequate(),
        };
        let physical = if adequate { physical } else { constants }(&self.study, &self.coordinates);
        let has_slope = !physical.is_empty();
        let compare = |&direction: &Direction| {
            let (resolution, share) = self.neighbour(direction)?;
            Some((direction, share, self.look(&self.space_at(resolution).ok()?, has_slope).ok()?))
        };
        let (fields, others) = rayon::join(
            || self.glance(&self.space, true),
            || directions.par_iter().filter_map(compare).collect::<Vec<_>>(),
        );
        let (fields, twin) = (fields?, self.twin(has_slope)?);
        let Shape { axes, wide, gradient, .. } =
            &shape.clone().filter(|_| has_slope).unwrap_or_default();
        // Without noise, a field's band comes from the constants, which are judged themselves.
        let floor = match (adequate, has_slope) {
            (false, _) => 0.03,
            (true, true) => 3e-3,
            (true, false) => 1e-4,
        };
        // The mode's shift, and the changes in the constants and fields, in standard deviations.
        let changes = |look: &Look| {
            let shift = newton_step(axes, &moved(&look.gradient, gradient, -1.0));
            let constants = physical.iter().map(|&i| shift[i] / covariance(wide, i, i).sqrt());
            let pairs = fields.iter().zip(&look.fields);
            let all = Vec::from_iter(constants.chain(pairs.map(|(a, b)| change(a, b, floor))));
            (shift, all)
        };
        let scatter = twin.as_ref().map_or(vec![], |twin| changes(twin).1);
        let (mut next, mut remainder) =
            (self.resolution, Remainder { shape, is_rough, ..Default::default() });
        let mut mode = self.peak.point.clone();
        for (direction, share, look) in others {
            let (shift, all) = changes(&look);
            let pairs = all.into_iter().zip(scatter.iter().chain(std::iter::repeat(&0.0)));
            let error = pairs.map(|(own, &twin)| beyond(share * own, twin)).fold(0.0, f64::max);
            remainder.error = remainder.error.max(error);
            let shift = Vec::from_iter(shift.into_iter().map(|entry| share * entry));
            let finer = self.finer(next, direction).filter(|&finer| self.affords(finer));
            if let Some(finer) = finer.filter(|_| error > ALLOWED) {
                next = finer;
                mode.iter_mut().zip(&shift).for_each(|(entry, shift)| *entry += shift);
            }
            remainder.shifts.extend((dot(&shift, &shift) > 0.0).then_some(shift));
        }
        Ok((remainder, next, mode))
    }

    /// Moves to the mode on a finer mesh. The `shape` on this one, if known, leads there in a few
    /// passes, and is given back if the mode moved so little that it holds there too.
    pub(super) fn move_to(
        &mut self,
        finer: Resolution,
        shape: Option<Shape>,
    ) -> Result<Option<Shape>> {
        const NEAR: f64 = 10.0;
        check_memory(finer.memory(&self.study, &self.study.evidence.records, 0, true))?;
        let before = self.peak.value;
        let filters = [self.resolution, finer].map(|own| Choice::of(&self.study, own.cells));
        (self.space, self.resolution) = (self.space_at(finer)?, finer);
        self.settle(self.peak.point.clone());
        let start = self.peak.value;
        let shape = shape.filter(|_| (start - before).abs() < NEAR);
        self.follow(shape.as_ref())?;
        let is_near = filters[0] == filters[1] && self.peak.value - start < SLIGHT * SLIGHT / 2.0;
        let Some(shape) = shape.filter(|own| own.adequate && is_near) else { return Ok(None) };
        let (_, gradient) = self.objective().gradient(&self.peak.point)?;
        let is_there = dot(&newton_step(&shape.axes, &gradient), &gradient) < CLOSE;
        Ok(is_there.then_some(Shape { gradient, ..shape }))
    }

    /// Climbs to a mode that has moved: only a little, if its `shape` is given.
    pub(super) fn follow(&mut self, shape: Option<&Shape>) -> Result<()> {
        let Some(Shape { axes, .. }) = shape else { return self.climb() };
        self.peak = self.objective().polish(self.peak.clone(), Some(axes.clone()), 10, TOLERANCE);
        Ok(())
    }

    /// Refines and climbs again until little would change, or the work would be too great. Where
    /// a `rough` peak will do, one that moves only a little is predicted and not climbed to.
    pub fn refine(&mut self, rough: bool) -> Result<Remainder> {
        let directions = Resolution::open_directions(&self.study);
        if directions.is_empty() || self.coordinates.len() > MOST_FOR_CURVATURE {
            return Ok(Remainder::default());
        }
        let mut known = None;
        loop {
            let (remainder, next, mode) = self.survey(&directions, known.take())?;
            if next == self.resolution {
                return Ok(remainder);
            }
            (self.space, self.resolution) = (self.space_at(next)?, next);
            let is_near = !remainder.shifts.is_empty() && remainder.error <= SLIGHT;
            let shape = remainder.shape.filter(|_| is_near);
            self.settle(if shape.is_some() { mode } else { self.peak.point.clone() });
            if rough && shape.is_some() && self.peak.value.is_finite() {
                known = shape;
            } else {
                self.follow(shape.as_ref())?;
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
    let variation = variance(own.iter().map(|pair| pair.0));
    let square = mean(own.iter().zip(other).map(|(own, other)| (own.0 - other.0).powi(2)));
    let variance = mean(own.iter().map(|pair| pair.1)).max(floor * floor * variation);
    if variance > 0.0 { (square / variance).sqrt() } else { 0.0 }
}
