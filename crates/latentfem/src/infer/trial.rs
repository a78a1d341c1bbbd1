//! One model on one set of records and one mesh, with the best values found for its unknowns.

use std::cell::LazyCell;

use indexmap::IndexMap;
use latentfem_lang::Prior;

use super::objective::{Axes, Objective, covariance};
use super::roles::{Role, constants, physical, roles};
use super::search::Peak;
use super::{Coordinates, FIRST_CELLS, Transform, levels, spread_of_readings};
use crate::Options;
use crate::checks::Whiteness;
use crate::error::Result;
use crate::input::{Evidence, Study};
use crate::options::Purpose;
use crate::resolution::{Resolution, check_memory};
use crate::statespace::{StateSpace, expense, is_dear};

/// Values of unknowns by name, which carry over from one model to another.
pub(crate) type Values = IndexMap<String, f64>;

/// A peak, and the last curvature that was measured on the way to it.
pub(crate) type Mode = (Peak, Option<Axes>);

/// Modes within this much log density of the best are kept in mind.
const RIVALRY: f64 = 8.0;

pub(crate) struct Trial {
    /// Its records hold no missing readings.
    pub study: Study,
    pub resolution: Resolution,
    pub coordinates: Coordinates,
    pub space: StateSpace,
    pub peak: Peak,
    /// Other modes that are nearly as high.
    pub rivals: Vec<Values>,
    fixed: Values,
}

impl Trial {
    /// At the middle of the priors, as yet with no value.
    pub fn new(study: Study, resolution: Resolution, fixed: &Values) -> Result<Self> {
        let Evidence { channels, records, .. } = &study.evidence;
        check_memory(resolution.memory(&study, records, 0, true))?;
        let spread = spread_of_readings(records, channels.len());
        let levels = levels(&study, channels, records, resolution, 0.1 * spread)?;
        let problem = study.problem();
        let mut coordinates = Coordinates::new(problem, &levels)
            .fixing(|index| fixed.get(&problem.unknowns[index].name).copied());
        let space = StateSpace::new(&study, channels, records, resolution)?;
        keep_levels_positive(&study, &space, &mut coordinates);
        let peak = Peak { point: vec![0.0; coordinates.len()], value: f64::NEG_INFINITY };
        Ok(Self {
            study,
            resolution,
            coordinates,
            space,
            peak,
            rivals: vec![],
            fixed: fixed.clone(),
        })
    }

    /// The same values of the unknowns, on other evidence.
    pub fn on(&self, evidence: Evidence, resolution: Resolution) -> Result<Self> {
        let mut trial = Self::new(self.study.with(evidence)?, resolution, &self.fixed)?;
        trial.settle(trial.point_of(&self.named(&self.peak.point)));
        Ok(Self { rivals: self.rivals.clone(), ..trial })
    }

    /// Stands at a point, whether or not the model holds there.
    pub fn settle(&mut self, point: Vec<f64>) {
        let value = self.objective().value(&point).unwrap_or(f64::NEG_INFINITY);
        self.peak = Peak { point, value };
    }

    pub fn objective(&self) -> Objective<'_> {
        Objective { space: &self.space, coordinates: &self.coordinates }
    }

    pub fn values(&self) -> Vec<f64> {
        self.coordinates.values(&self.peak.point)
    }

    pub fn named(&self, point: &[f64]) -> Values {
        let names = self.study.problem().unknowns.iter().map(|unknown| unknown.name.clone());
        names.zip(self.coordinates.values(point)).collect()
    }

    pub fn name(&self, coordinate: usize) -> &str {
        &self.study.problem().unknowns[self.coordinates.free[coordinate].0].name
    }

    /// Unknowns that have no value take the middle of their priors.
    pub fn point_of(&self, values: &Values) -> Vec<f64> {
        let coordinate = |i: usize| {
            values
                .get(self.name(i))
                .map_or(0.0, |&value| self.coordinates.free[i].1.coordinate(value))
        };
        (0..self.coordinates.len()).map(coordinate).collect()
    }

    /// Whether it only finds noise levels, beside values that were settled elsewhere.
    pub fn only_adds_noise(&self) -> bool {
        !self.fixed.is_empty() && physical(&self.study, &self.coordinates).is_empty()
    }

    pub fn is_dear(&self) -> bool {
        is_dear(&self.study, self.resolution.cells)
    }

    /// Whether there is time to search for other models than the one that was written.
    pub fn may_explore(&self) -> bool {
        // With no constants to guard, only the bands would gain.
        let seconds = if constants(&self.study, &self.coordinates).is_empty() { 0.02 } else { 0.2 };
        expense(&self.study, self.resolution, &self.study.evidence.records) <= seconds
    }

    pub fn log_likelihood(&self) -> f64 {
        self.peak.value - self.coordinates.log_prior(&self.peak.point)
    }

    pub fn whiteness(&self) -> Result<Whiteness> {
        Whiteness::of(&self.space, &self.study.evidence, &self.values())
    }

    pub fn climb(&mut self) -> Result<()> {
        self.peak = self.objective().climb(&self.peak.point, 8)?;
        Ok(())
    }

    /// Climbs from the present point, if the model holds there, and from the best of a scan of
    /// the priors. A line that refinement has cut finely is searched on fewer cells.
    pub fn search(&mut self, options: &Options) -> Result<()> {
        let cells = 2 * FIRST_CELLS;
        if self.resolution.cells <= cells || self.study.method().cells.is_some() || self.is_dear() {
            return self.search_here(options);
        }
        let mut coarse =
            self.on(self.study.evidence.clone(), Resolution { cells, ..self.resolution })?;
        coarse.search_here(options)?;
        let found = self.objective().at(self.point_of(&coarse.named(&coarse.peak.point)))?;
        if found.value > self.peak.value {
            self.peak = found;
        }
        self.rivals = coarse.rivals;
        self.climb()
    }

    fn search_here(&mut self, options: &Options) -> Result<()> {
        let rivals = self.rivals.iter().filter_map(|values| self.start_at(values));
        let modes = self.modes(rivals.chain(self.starts(options)?));
        self.adopt(modes)
    }

    pub(super) fn start_at(&self, values: &Values) -> Option<Peak> {
        self.objective().at(self.point_of(values)).ok()
    }

    /// The highest of the modes to which the present point and these others lead, best first.
    pub(super) fn modes(&self, starts: impl Iterator<Item = Peak>) -> Vec<Mode> {
        let present = Some(self.peak.clone()).filter(|peak| peak.value.is_finite());
        let mut modes: Vec<Mode> = vec![];
        for start in present.into_iter().chain(starts) {
            // A climb ends early once it has joined an earlier one, or cannot catch up.
            let joined = |peak: &Peak| modes.iter().any(|known| self.is_near(peak, known));
            let best = modes.iter().map(|known| known.0.value).fold(f64::MIN, f64::max);
            let enough = |peak: &Peak, gain: f64| {
                joined(peak) && peak.value < best || peak.value + 5.0 * gain < best - RIVALRY
            };
            let (peak, axes) = self.objective().approach(start, 25, enough);
            if peak.value > best || !joined(&peak) {
                modes.retain(|known| !self.is_near(&peak, known));
                modes.push((peak, axes));
            }
        }
        modes.sort_by(|a, b| b.0.value.total_cmp(&a.0.value));
        modes
            .truncate(1.max(modes.partition_point(|own| own.0.value > modes[0].0.value - RIVALRY)));
        modes
    }

    /// Climbs the first of the modes, and keeps the others as its rivals.
    pub(super) fn adopt(&mut self, mut modes: Vec<Mode>) -> Result<()> {
        self.peak = modes.remove(0).0;
        self.rivals = modes.iter().map(|(peak, _)| self.named(&peak.point)).collect();
        self.climb()
    }

    /// Whether a point is within a few standard deviations of a mode, but for its noise levels.
    pub(super) fn is_near(&self, peak: &Peak, (known, axes): &Mode) -> bool {
        let sd = |i| axes.as_ref().map_or(0.0, |axes| covariance(axes, i, i).sqrt());
        let is_near = |i: usize| (peak.point[i] - known.point[i]).abs() <= 3.0 * sd(i);
        physical(&self.study, &self.coordinates).into_iter().all(is_near)
    }

    /// The middle of the priors, but for this level of the noise in the equations.
    pub(super) fn centre(&self, level: f64) -> Vec<f64> {
        let coordinate = |&(index, _): &(usize, Transform)| {
            let unknown = &self.study.problem().unknowns[index];
            if unknown.prior == Prior::NoiseLevel && unknown.is_in_equation() { level } else { 0.0 }
        };
        self.coordinates.free.iter().map(coordinate).collect()
    }

    /// The best points of two scans: with little noise in the equations, which tells values apart
    /// sharply, and with much, which leaves fewer false modes.
    fn starts(&self, options: &Options) -> Result<Vec<Peak>> {
        const MOST_SCANNED: usize = 12;
        let (problem, free) = (self.study.problem(), &self.coordinates.free);
        let roles = roles(problem);
        let mut open = constants(&self.study, &self.coordinates);
        open.extend((0..free.len()).filter(|&i| {
            let prior = problem.unknowns[free[i].0].prior;
            roles[free[i].0] == Role::Setting && !matches!(prior, Prior::Normal { .. })
        }));
        open.retain(|&i| !free[i].1.is_free());
        open.truncate(MOST_SCANNED);
        let (mut starts, count) = (vec![], 8 + 8 * open.len().min(4));
        for (scan, (level, taken)) in [(-2.0, 2), (2.0, 1)].into_iter().enumerate() {
            if scan == 0 || !open.is_empty() {
                let random = &mut options.random(Purpose::Starts, scan);
                match self.objective().scan(&self.centre(level), &open, count, random) {
                    Ok(peaks) => starts.extend(peaks.into_iter().take(taken)),
                    Err(error) if scan == 0 => return Err(error),
                    Err(_) => {}
                }
            }
        }
        Ok(starts)
    }
}

/// A noise level given as `learn(start)` is searched on a log scale, if its sign means nothing or
/// must not change.
fn keep_levels_positive(study: &Study, space: &StateSpace, coordinates: &mut Coordinates) {
    let (roles, start) =
        (roles(study.problem()), coordinates.values(&vec![0.0; coordinates.len()]));
    let own = LazyCell::new(|| space.log_likelihood(&start).ok());
    for (index, transform) in &mut coordinates.free {
        if roles[*index] == Role::Noise && transform.is_free() && start[*index] > 0.0 {
            let mut mirrored = start.clone();
            mirrored[*index] *= -1.0;
            if space.log_likelihood(&mirrored).ok().is_none_or(|found| Some(found) == *own) {
                *transform = Transform::Level { scale: start[*index], floor: 0.0 };
            }
        }
    }
}
