//! One moment of the solution, on cells and steps that are halved until neither matters.

use latentfem_fem::{Cause, Failure};
use latentfem_kalman::{self as kalman, Wanted, approximate::Lost};
use latentfem_lang::Kernel;
use latentfem_lang::schema::{Element, Scheme};
use rayon::prelude::*;

use super::paths::{self, Paths};
use crate::error::{Error, Result};
use crate::input::Study;
use crate::output::{Fields, Grid, Layer, Places, probes};
use crate::resolution::{Direction, Resolution};
use crate::statespace::{Aim, Choice, Moments, StateSpace, in_order};

const TOLERANCE: f64 = 1e-4;
/// The share of the tolerance that is aimed for, since the error is only estimated.
const SAFETY: f64 = 0.7;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Moment {
    /// Of a linear problem. Otherwise one path that stands for the others.
    Mean,
    Sd,
}

impl Moment {
    /// The error that is left with no warning. Sampling leaves more than the refinement would.
    pub fn tolerable(self, is_sampled: bool) -> f64 {
        match self {
            Self::Mean if is_sampled => 30.0 * TOLERANCE,
            Self::Mean => TOLERANCE,
            Self::Sd => 100.0 * TOLERANCE,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Simulation<'a> {
    pub study: &'a Study,
    pub grid: &'a Grid,
    pub unknowns: &'a [f64],
    /// Roughly the most seconds that one solve may take.
    pub budget: f64,
    /// How many values of the unknowns will be solved at the resolution that is found.
    pub cases: usize,
    /// Results get back what a low rank drops. That is sampled, and so would blur a refinement.
    pub aim: Aim,
}

pub(super) struct Solution {
    pub values: Layer,
    /// The variance that a low-rank filter dropped.
    pub lost: Lost,
}

pub(super) struct Converged {
    pub resolution: Resolution,
    /// What is left, if anything was open.
    pub error: Option<f64>,
    /// At the places that were asked for, if it was found on the way.
    pub solution: Option<Solution>,
}

impl Simulation<'_> {
    /// Whether the matrices are worth writing out as formulas, which a kernel makes dense.
    fn is_filtered(&self, resolution: Resolution, moment: Moment) -> bool {
        let (system, problem) = (self.study.system(), self.study.problem());
        let is_dense =
            |own: &Kernel| matches!(own, Kernel::SquaredExponential { .. } | Kernel::Matern { .. });
        let is_sparse = system.size(resolution.cells) < 200 || !problem.noises.iter().any(is_dense);
        moment == Moment::Sd || system.is_linear() && problem.axes.len() < 2 && is_sparse
    }

    fn solve(&self, resolution: Resolution, places: &Places, moment: Moment) -> Result<Solution> {
        Ok(self.solve_each(&[self.unknowns], resolution, places, moment)?.remove(0))
    }

    /// Under other values of the unknowns, which share one assembly.
    pub fn solve_each(
        &self,
        cases: &[&[f64]],
        resolution: Resolution,
        places: &Places,
        moment: Moment,
    ) -> Result<Vec<Solution>> {
        let each = |solve: &(dyn Fn(&[f64]) -> Result<Solution> + Sync)| {
            in_order(cases.par_iter().map(|unknowns| solve(unknowns)))
        };
        let (study, records) = (self.study, &self.study.evidence.records);
        if !self.is_filtered(resolution, moment) {
            let paths = Paths::new(study, resolution, places)?;
            return each(&|own| {
                Ok(Solution { values: paths.typical(own)?, lost: Lost::default() })
            });
        }
        let space = match moment {
            Moment::Mean => StateSpace::under(Choice::Exact, study, &[], records, resolution)?,
            Moment::Sd => StateSpace::serving(self.aim, study, &[], records, resolution)?,
        };
        let probes = &probes(study, space.space(), places);
        let wanted = Wanted { probes, smoothed: false, variances: moment == Moment::Sd };
        let pick = |run: Moments| match moment {
            Moment::Mean => run.means,
            Moment::Sd => run.variances.into_iter().map(f64::sqrt).collect(),
        };
        each(&|unknowns| {
            let runs = space.estimate(unknowns, &wanted).map_err(|error| self.blame(error))?;
            let lost = runs.iter().fold(Lost::default(), |lost, run| lost.max(run.lost));
            Ok(Solution { values: runs.into_iter().map(pick).collect(), lost })
        })
    }

    /// With no readings, a filter that diverges has met a solution that blows up.
    fn blame(&self, error: Error) -> Error {
        let Error::Filter(kalman::Error::Diverged { stop }) = error else { return error };
        let time = self.study.evidence.records[0].times.get(stop).copied();
        let has_mesh = !self.study.problem().axes.is_empty();
        Failure { time, cause: Cause::BlowUp(f64::MAX), has_mesh }.into()
    }

    /// Whether a halving more is not worth its cost. Many cases share one budget once the error
    /// is below that of sampling them.
    fn is_enough(&self, error: f64, next: Resolution, moment: Moment) -> bool {
        let shared = Self { budget: self.budget / self.cases as f64, ..*self };
        let judge = if error < SAFETY * moment.tolerable(true) { &shared } else { self };
        error < SAFETY * TOLERANCE || !judge.is_affordable(next, moment)
    }

    pub fn memory(&self, resolution: Resolution, outputs: usize, moment: Moment) -> f64 {
        let (study, size) = (self.study, self.study.system().size(resolution.cells));
        match moment {
            Moment::Sd => resolution.memory(study, &study.evidence.records, outputs, true),
            Moment::Mean => {
                let formulas = f64::from(self.is_filtered(resolution, moment)) * 3e3 * size as f64;
                paths::memory(study, resolution, outputs) + formulas
            }
        }
    }

    fn is_affordable(&self, resolution: Resolution, moment: Moment) -> bool {
        let (study, records) = (self.study, &self.study.evidence.records);
        let size = study.system().size(resolution.cells) as f64;
        let steps: f64 = records.iter().map(|record| resolution.steps(study, record)).sum();
        let band = if study.system().element == Element::Linear { 1.0 } else { 4.0 };
        let seconds = match moment {
            _ if !self.is_filtered(resolution, moment) => paths::work(study, resolution),
            Moment::Mean => band * (size + 20.0) * steps / 7e7,
            Moment::Sd if study.problem().axes.len() > 1 => 100.0 * paths::work(study, resolution),
            Moment::Sd => band * (size * size + 100.0) * (steps + 200.0) / 2e8,
        };
        seconds < self.budget
            && self.memory(resolution, self.grid.outputs(study, resolution.cells), moment) < 2e9
    }

    fn stable(&self, resolution: Resolution) -> Result<Resolution> {
        Ok(resolution.stabilised(self.study, &self.study.evidence.records[0], self.unknowns)?.0)
    }

    /// A resolution, then those against which its error in each direction is judged.
    fn trials(&self, resolution: Resolution, directions: &[Direction]) -> Result<Vec<Resolution>> {
        let finer = directions.iter().map(|&direction| resolution.refined(direction, 2));
        [resolution].into_iter().chain(finer).map(|trial| self.stable(trial)).collect()
    }

    /// The factor by which a halving cuts the error.
    fn gain(&self, direction: Direction, scheme: Scheme, moment: Moment) -> f64 {
        let is_white = self.study.problem().noises.iter().any(|own| matches!(own, Kernel::White));
        match direction {
            Direction::Time if scheme != Scheme::CrankNicolson => 2.0,
            Direction::Space if moment == Moment::Sd && is_white => 2.0,
            Direction::Space if self.study.system().element != Element::Linear => 8.0,
            _ => 4.0,
        }
    }

    /// A solve can fail for want of resolution. One that fails at the same time again does not.
    fn retry(
        &self,
        mut resolution: Resolution,
        mut error: Error,
        moment: Moment,
    ) -> Result<Resolution> {
        let (start, mut earlier) = (self.study.evidence.records[0].start, f64::NAN);
        loop {
            let Error::Step(Failure { time, .. }) = error else { return Err(error) };
            let (time, directions) =
                (time.map_or(0.0, |time| time - start), Resolution::open_directions(self.study));
            resolution =
                directions.into_iter().fold(resolution, |own, direction| own.refined(direction, 2));
            if (earlier - time).abs() <= 0.05 * time || !self.is_affordable(resolution, moment) {
                return Err(error);
            }
            match self.solve(resolution, &self.grid.places(self.study, 1), moment) {
                Ok(_) => return Ok(resolution),
                Err(again) => (error, earlier) = (again, time),
            }
        }
    }

    pub fn converge(&self, mut resolution: Resolution, moment: Moment) -> Result<Converged> {
        let (study, mut directions) = (self.study, Resolution::open_directions(self.study));
        if moment == Moment::Sd && study.system().is_rough() {
            directions.retain(|&direction| direction == Direction::Time);
        }
        // A mesh file may be as fine as can be afforded already.
        let is_file = study.evidence.mesh.is_some();
        let is_dear = |direction| {
            is_file
                && !Self { budget: 10.0 * self.budget, ..*self }
                    .is_affordable(resolution.refined(direction, 2), moment)
        };
        directions.retain(|&direction| direction == Direction::Time || !is_dear(direction));
        if directions.is_empty() {
            return Ok(Converged { resolution, error: None, solution: None });
        }
        // The start is exact at the nodes, even where it jumps between them.
        let record = &study.evidence.records[0];
        let at_start = study.system().evolves() && record.times[0] == record.start;
        let skipped = usize::from(at_start && self.grid.places.is_none() && record.times.len() > 1);
        let scheme = resolution.scheme;
        let gain = |direction| self.gain(direction, scheme, moment);
        loop {
            // The finer mesh's nodes show the error between the nodes too.
            let is_many = study.problem().axes.len() > 1
                && self.grid.outputs(study, 2 * resolution.cells) > 20_000;
            let places = &self.grid.places(study, resolution.cells * if is_many { 1 } else { 2 });
            let layout = Fields::new(study, places.clone());
            let trials = self.trials(resolution, &directions)?;
            // The cheapest goes first and alone, so that a failure comes early.
            let solve = |&trial: &Resolution| self.solve(trial, places, moment);
            let solutions = solve(&trials[0]).and_then(|first| {
                let others = in_order(trials[1..].par_iter().map(solve))?;
                Ok(Vec::from_iter([first].into_iter().chain(others)))
            });
            let mut solutions = match solutions {
                Ok(solutions) => solutions,
                Err(error) => {
                    resolution = self.retry(resolution, error, moment)?;
                    continue;
                }
            };
            let error = |(&direction, solution): (&Direction, &Solution)| {
                difference(&solutions[0].values, &solution.values, &layout, skipped)
                    / (1.0 - 1.0 / gain(direction))
            };
            let mut errors: Vec<f64> = directions.iter().zip(&solutions[1..]).map(error).collect();
            let mut finer = resolution;
            // The larger error is cut first, a few times before the next look.
            let mut can_look = true;
            for _ in 0..4 {
                let worst = (0..errors.len()).max_by(|&a, &b| errors[a].total_cmp(&errors[b]));
                let worst = worst.expect("there is a direction");
                let next = self.trials(finer.refined(directions[worst], 2), &directions)?;
                if self.is_enough(errors.iter().sum(), next[0], moment) {
                    break;
                }
                can_look = next.iter().all(|&trial| self.is_affordable(trial, moment));
                (finer, errors[worst]) = (next[0], errors[worst] / gain(directions[worst]));
            }
            if finer == resolution || !can_look {
                let is_found = finer == trials[0] && self.grid.places.is_some();
                let solution = is_found.then(|| solutions.swap_remove(0));
                return Ok(Converged {
                    resolution: finer,
                    error: Some(errors.iter().sum()),
                    solution,
                });
            }
            resolution = finer;
        }
    }
}

/// The largest relative difference in any field at any time after those `skipped`. A field that has
/// all but died away is measured against a hundredth of its peak.
pub(super) fn difference(coarse: &Layer, fine: &Layer, fields: &Fields, skipped: usize) -> f64 {
    let mut worst: f64 = 0.0;
    for (layout, (coarse, fine)) in fields
        .layouts
        .iter()
        .flat_map(|layout| coarse.iter().zip(fine).map(move |run| (layout, run)))
    {
        let squares = |(coarse, fine): (&[f64], &[f64])| {
            let pairs = layout.columns.clone().map(|column| (coarse[column], fine[column]));
            pairs.fold((0.0, 0.0), |(change, size), (a, b)| {
                (change + (a - b) * (a - b), size + b * b)
            })
        };
        let rows: Vec<(f64, f64)> = coarse
            .chunks(fields.width)
            .zip(fine.chunks(fields.width))
            .skip(skipped)
            .map(squares)
            .collect();
        let floor = if layout.spatial { 1e-4 } else { 1e-2 }
            * rows.iter().fold(0.0, |peak, row| row.1.max(peak));
        worst =
            rows.iter().fold(worst, |worst, (change, size)| worst.max(change / size.max(floor)));
    }
    worst.sqrt()
}
