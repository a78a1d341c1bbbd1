//! Modes that a search with a step for each reading cannot find.
//!
//! Such steps slow an oscillation that turns far between two readings, and its likelihood has many
//! narrow peaks: the true one, lesser ones, and aliases that regular readings cannot tell from it.
//! With time alone, the filter is cheap enough to scan the priors closely, in short steps.

use latentfem_lang::Kinds;

use super::horizon::{beginnings, longest, series};
use super::trial::Mode;
use super::{Ladder, Trial, constants, physical};
use crate::Options;
use crate::error::Result;
use crate::linalg::{mean, variance};
use crate::options::Purpose;
use crate::resolution::Resolution;
use crate::statespace::expense;

const MOST_CONSTANTS: usize = 4;
/// The stops that are scanned, which are few so that the peaks are wide, and the steps they take.
const STOPS: usize = 24;
const STEPS: f64 = 1024.0;
const SCANNED: usize = 256;
const CLIMBED: usize = 12;
/// In seconds, for a pass of an approximate filter.
const DEAREST_PASS: f64 = 5e-3;
/// Of a pass over all the trial's records.
const MOST_WORK: f64 = 1e8;
/// A long record keeps steps this many times shorter than before, however many that makes.
const LEAST_SHORTENING: f64 = 4.0;
const MOST_STEPS: f64 = 4e6;

impl Ladder<'_> {
    /// Moves a trial to the modes that short steps show, if there are any.
    pub(super) fn with_aliases(&self, trial: Trial, options: &Options) -> Result<Trial> {
        let Some((mut finer, modes)) = trial.aliases(options) else { return Ok(trial) };
        finer.adopt(modes)?;
        let whole = longest(&self.study.evidence.records);
        while finer.resolution.steps(self.study, whole) > MOST_STEPS
            && 2.0 * LEAST_SHORTENING * finer.resolution.dt <= trial.resolution.dt
        {
            let longer = Resolution { dt: 2.0 * finer.resolution.dt, ..finer.resolution };
            finer = finer.on(finer.study.evidence.clone(), longer)?;
            finer.climb()?;
        }
        Ok(finer)
    }
}

impl Trial {
    /// Whether the equations can oscillate, and some sensor is read under about nine times a turn.
    fn may_be_aliased(&self) -> bool {
        let (problem, evidence) = (self.study.problem(), &self.study.evidence);
        let is_jumpy = |series: &Vec<(f64, f64)>| {
            let changes = series.array_windows().map(|[a, b]| (b.1 - a.1).powi(2));
            mean(changes) > 0.5 * variance(series.iter().map(|knot| knot.1))
        };
        problem.axes.is_empty()
            && !problem.discrete
            && self.study.system().evolves()
            && (self.study.system().size(1) > 1
                || problem.laws().any(|law| law.expr.has(Kinds::TIME)))
            && (1..=MOST_CONSTANTS).contains(&constants(&self.study, &self.coordinates).len())
            && series(longest(&evidence.records), evidence.channels.len()).iter().any(is_jumpy)
    }

    /// The same trial in short steps, and its modes from the best down, if the scan finds any
    /// beside the present one.
    pub fn aliases(&self, options: &Options) -> Option<(Self, Vec<Mode>)> {
        let evidence = self.may_be_aliased().then_some(&self.study.evidence)?;
        let opening = beginnings(&evidence.records, STOPS);
        let span: f64 = opening.iter().map(|record| record.end() - record.start).sum();
        let short = Resolution { dt: span / STEPS, ..self.resolution };
        let is_quick = span > 0.0
            && self.work(short) <= MOST_WORK
            && expense(&self.study, short, &opening) <= DEAREST_PASS;
        let scout = is_quick.then(|| self.on(evidence.with_records(opening), short).ok())??;
        let mut open = physical(&self.study, &self.coordinates);
        open.retain(|&i| !self.coordinates.free[i].1.is_free());
        // The present noise may be making up for a wrong frequency.
        let mut centre = scout.centre(-2.0);
        physical(&self.study, &self.coordinates)
            .into_iter()
            .for_each(|i| centre[i] = scout.peak.point[i]);
        let random = &mut options.random(Purpose::Starts, 2);
        let starts = scout.objective().scan(&centre, &open, SCANNED, random).ok()?;
        let found = scout.modes(starts.into_iter().take(CLIMBED));
        if found.iter().all(|mode| scout.is_near(&scout.peak, mode)) {
            return None;
        }
        let finer = short.finest(self.resolution).unless_stated(&self.study);
        let trial = self.on(evidence.clone(), finer).ok()?;
        let start = |mode: &Mode| trial.start_at(&scout.named(&mode.0.point));
        let modes = trial.modes(found.iter().filter_map(start));
        let is_new = modes.iter().any(|mode| !trial.is_near(&trial.peak, mode));
        is_new.then_some((trial, modes))
    }
}
