//! Training through a filter that is too dear to differentiate at every step.
//!
//! For any smoothed field u, log p(x) ≥ E log p(x | u) + const, with equality at the codes x that u
//! was smoothed from. So the filter runs once a round, and the networks climb that bound in between:
//! expectation-maximisation. The unknowns take a step of Fisher scoring between rounds.

use latentfem_kalman::Wanted;
use latentfem_lang::Prior;

use super::windows::Window;
use super::{cost, is_model_noise};
use crate::error::Result;
use crate::infer::{Coordinates, Objective};
use crate::input::{Carried, Record, Study};
use crate::resolution::Resolution;
use crate::statespace::{Score, StateSpace, is_dear};

const MOST_WINDOWS: usize = 48;
/// The cost of the windows that are trained on, and of those that move the unknowns.
const BUDGETS: [f64; 2] = [0.6, 0.1];

pub(super) struct Lessons {
    /// The first few windows.
    sample: StateSpace,
    lessons: Vec<Lesson>,
}

/// The bound for one window: constant − Σ (reading − mean)² / (2 noise).
struct Lesson {
    constant: f64,
    means: Vec<f64>,
    noises: Vec<f64>,
}

impl Lesson {
    fn misfit(&self, readings: &[f64]) -> (f64, Vec<f64>) {
        let errors = readings.iter().zip(&self.means).map(|(reading, mean)| mean - reading);
        let slope = |(error, &noise): (f64, &f64)| if noise > 0.0 { error / noise } else { 0.0 };
        let slopes = Vec::from_iter(errors.clone().zip(&self.noises).map(slope));
        (errors.zip(&slopes).map(|(error, slope)| 0.5 * error * slope).sum(), slopes)
    }
}

impl Lessons {
    /// If they are needed. The windows are then cut down to as many as each round can smooth.
    pub fn new(
        study: &Study,
        resolution: Resolution,
        windows: &mut Vec<Window>,
        records: &mut Vec<Record>,
    ) -> Result<Option<Self>> {
        if !is_dear(study, resolution.cells) {
            return Ok(None);
        }
        let costs =
            Vec::from_iter(cost::gradients(study, records.iter().take(MOST_WINDOWS), resolution));
        let [pool, few] = BUDGETS.map(|budget| {
            let mut spent = -costs[0];
            let is_within = |cost: &&f64| {
                spent += **cost;
                spent <= budget
            };
            costs.iter().take_while(is_within).count()
        });
        // One held-out clip stays, for the record of the bound.
        let test = (pool..windows.len()).find(|&i| windows[i].held_out && !records[i].continues);
        if let Some(test) = test {
            windows.swap(pool, test);
            records.swap(pool, test);
        }
        windows.truncate(pool + usize::from(test.is_some()));
        records.truncate(windows.len());
        windows[pool - 1..].iter_mut().for_each(|window| window.leads_on = false);
        let few = &records
            [..few.min(windows.iter().rposition(|own| !own.held_out).map_or(1, |last| last + 1))];
        let sample = StateSpace::new(study, &study.evidence.channels, few, resolution)?;
        Ok(Some(Self { sample, lessons: vec![] }))
    }

    pub fn set_start(&mut self, window: usize, start: &Carried) {
        if window < self.sample.all().len() {
            self.sample.set_start(window, start.clone());
        }
    }

    /// Moves the unknowns toward the readings that `space` holds. While `strict`, model noise may
    /// not rise above its first level.
    pub fn climb(
        &mut self,
        study: &Study,
        space: &mut StateSpace,
        coordinates: &Coordinates,
        point: &mut Vec<f64>,
        strict: bool,
    ) -> Result<()> {
        for window in self.sample.all() {
            self.sample.readings_mut(window).copy_from_slice(space.readings_mut(window));
        }
        let (unknowns, first) =
            (&study.problem().unknowns, coordinates.values(&vec![0.0; point.len()]));
        let values = coordinates.values(point);
        let step = |open: &Coordinates| {
            let objective = Objective { space: &self.sample, coordinates: open };
            let (peak, _) = objective.approach(objective.at(open.point(&values))?, 1, |_, _| true);
            Ok::<_, crate::Error>(open.values(&peak.point))
        };
        let mut found = step(coordinates)?;
        let is_loose = |index: usize| {
            let is_level =
                unknowns[index].prior == Prior::NoiseLevel && is_model_noise(&unknowns[index]);
            strict && is_level && found[index] > first[index]
        };
        let held = coordinates.fixing(|index| is_loose(index).then_some(first[index]));
        if held.len() < coordinates.len() {
            found = step(&held)?;
        }
        *point = coordinates.point(&found);
        Ok(())
    }

    /// Smooths the readings that `space` holds. Gives the state at the end of each window.
    pub fn prepare(&mut self, space: &mut StateSpace, unknowns: &[f64]) -> Result<Vec<Carried>> {
        let all =
            space.estimate(unknowns, &Wanted { probes: &[], smoothed: true, variances: false })?;
        self.lessons.clear();
        let mut ends = vec![];
        for (window, moments) in all.into_iter().enumerate() {
            let mut lesson = Lesson {
                constant: 0.0,
                means: moments.reading_means,
                noises: moments.reading_noises,
            };
            lesson.constant =
                moments.end.log_likelihood + lesson.misfit(space.readings_mut(window)).0;
            self.lessons.push(lesson);
            ends.push(moments.end);
        }
        Ok(ends)
    }

    /// Before the first lesson it is zero.
    pub fn score(&self, space: &mut StateSpace, batch: &[usize]) -> Score {
        let mut score = Score { log_likelihood: 0.0, by_unknown: vec![], by_reading: vec![] };
        for &window in batch.iter().filter(|_| !self.lessons.is_empty()) {
            let (misfit, slopes) = self.lessons[window].misfit(space.readings_mut(window));
            score.log_likelihood += self.lessons[window].constant - misfit;
            score.by_reading.push(slopes);
        }
        score
    }
}
