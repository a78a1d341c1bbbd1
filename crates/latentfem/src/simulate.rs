//! `simulate`: the equation solved forward, refined until the discretisation no longer shows.
//!
//! The mean costs O(n) a step and the variance O(n²), so each is refined on its own.

use latentfem_kalman::Wanted;
use latentfem_lang::schema::Scheme;
use latentfem_lang::{Kernel, Kinds};
use rayon::prelude::*;

use crate::error::{Fault, Result};
use crate::infer::{Inference, Posterior};
use crate::input::{Needs, Record, Study};
use crate::options::Purpose;
use crate::output::{Fields, Grid, Layer, Places, Request, Timer, page, probes};
use crate::progress::Stage;
use crate::resolution::{Direction, Resolution, check_memory};
use crate::statespace::StateSpace;
use crate::{Options, Outcome, Problem, Summary, Warning};

const TOLERANCE: f64 = 1e-4;
/// The share of the tolerance that is aimed for, since the error is only estimated.
const SAFETY: f64 = 0.7;
const FIRST_CELLS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Moment {
    Mean,
    Sd,
}

struct Simulation<'a> {
    study: &'a Study,
    grid: &'a Grid,
    unknowns: &'a [f64],
}

/// Solves the problem forward with no data: the prior mean and sd, and `options.draws` samples.
pub fn simulate(problem: &Problem, options: &Options) -> Result<Outcome> {
    let mut timer = Timer::start();
    let mut study = Study::read(problem, Needs::Inputs)?;
    if study.is_neural() {
        for record in &mut study.evidence.records {
            *record = record.emptied().with_times(&record.times, &[]).0;
        }
        return crate::neural::solve("simulate", study, None, timer, options);
    }
    let grid = Grid::requested(&study)?;
    prepare(&mut study, &grid)?;
    let (records, grid) = (&study.evidence.records, &Grid { t: None, ..grid });
    let posterior = Posterior::prior(study.problem(), &mut options.random(Purpose::Posterior, 0));
    study.system().check_inflow(&posterior.estimate, records[0].start)?;
    timer.lap("read");

    let stage = Stage::new(options, "simulating", None);
    let simulation = Simulation { study: &study, grid, unknowns: &posterior.estimate };
    let mut first = Resolution::first(&study, records, FIRST_CELLS);
    if Resolution::open_directions(&study).contains(&Direction::Time) {
        let (usual, span) = (first.dt / 1.5, records[0].end() - records[0].start);
        let steps = study.drivers().map(|input| input.spacing(0)).chain([span / 64.0]);
        first.dt = steps.filter(|&step| step > 0.0).fold(usual, f64::min);
    }
    let is_random = study.problem().laws().any(|law| law.expr.has(Kinds::NOISE))
        || study
            .problem()
            .components
            .iter()
            .flat_map(|c| c.initial.iter().flatten())
            .any(|f| f.expr.has(Kinds::NOISE));
    let outputs = grid.outputs(&study, first.cells) * (1 + options.draws);
    check_memory(first.memory(&study, records, outputs, is_random))?;
    let (first, warning) = first.stabilised(&study, &records[0], &posterior.estimate)?;
    let (resolution, mean_error) = simulation.converge(first, Moment::Mean)?;
    let mut fields = Fields::new(&study, grid.places(&study, resolution.cells));
    let grid = &Grid { t: None, places: Some(fields.places.clone()) };
    let (coarse, sd_error) = match is_random {
        true => Simulation { grid, ..simulation }.converge(first, Moment::Sd)?,
        false => (resolution, None),
    };
    fields.times = records.iter().map(|record| record.times.clone()).collect();
    let solve = |unknowns, resolution, moment| {
        Simulation { unknowns, ..simulation }.solve(resolution, &fields.places, moment)
    };
    let mut means = solve(&posterior.estimate, resolution, Moment::Mean)?;
    let mut sds = match is_random {
        true => solve(&posterior.estimate, coarse, Moment::Sd)?,
        false => means.iter().map(|run| vec![0.0; run.len()]).collect(),
    };
    if !posterior.scenarios.is_empty() {
        let others = posterior
            .scenarios
            .par_iter()
            .map(|(_, values)| solve(values, resolution, Moment::Mean));
        mix(&mut means, &mut sds, &others.collect::<Result<Vec<_>>>()?);
    }
    if options.draws > 0 {
        fields.draws =
            Request { study: &study, posterior: &posterior, resolution: coarse, grid, until: None }
                .estimate(options)?
                .fields
                .draws;
    }
    fields.layers = vec![("mean", means), ("sd", sds)];
    drop(stage);
    timer.lap("solve");

    let mut warnings = Vec::from_iter(warning.into_iter().chain(mesh_dependence(&study)));
    for (what, error, limit) in
        [("mean", mean_error, TOLERANCE), ("sd", sd_error, 100.0 * TOLERANCE)]
    {
        warnings.extend(error.filter(|&error| error > limit).map(|error| {
            Warning::new("not-converged", format!("refinement stopped with a relative error near {error:.0e} in the {what}; set method.cells and method.dt to go further"))
        }));
    }
    let errors = serde_json::json!({ "mean": mean_error, "sd": sd_error });
    let checks = [("discretisation_error".to_owned(), errors)].into_iter().collect();
    let summary = Summary::new(
        "simulate",
        &study,
        &Inference { posterior, resolution, checks, warnings },
        timer,
        options,
    );
    let page = page(&study, &summary, &fields, None, vec![]);
    Ok(Outcome { summary, fields, predictions: None, page, animation: None, run: None })
}

fn has_white_noise(study: &Study) -> bool {
    study.problem().noises.iter().any(|kernel| matches!(kernel, Kernel::White))
}

pub(crate) fn mesh_dependence(study: &Study) -> Option<Warning> {
    let message = "noise(sd) with no length is white in space: in a start, or with no second derivative \
                   to smooth it, its variance at a point depends on the mesh; give it a length for a \
                   result that does not";
    study.system().is_rough().then(|| Warning::new("mesh-dependent-noise", message))
}

/// Replaces the records with ones that hold the times wanted and no readings.
fn prepare(study: &mut Study, grid: &Grid) -> Result<()> {
    const MOST_STEPS_SHOWN: f64 = 1000.0;
    let problem = &study.problem().clone();
    let in_model = |unknown: &&latentfem_lang::Unknown| unknown.place.key[0] == "fields";
    if let Some(unknown) =
        problem.unknowns.iter().filter(in_model).find(|unknown| unknown.prior.is_noise())
    {
        return Err(Fault::UnknownNoise.at(&unknown.place));
    }
    let even = problem.span.map(|[low, high]| {
        let dt = study.file.method.dt.map(|dt| dt.0).or(problem.discrete.then_some(1.0));
        let step = dt.map_or((high - low) / 100.0, |dt| {
            dt * ((high - low) / dt / MOST_STEPS_SHOWN).ceil().max(1.0)
        });
        let inner = (0..)
            .map(|count| low + f64::from(count) * step)
            .take_while(|&time| time < high - 1e-6 * step);
        inner.chain([high]).collect::<Vec<_>>()
    });
    let (timed, discrete) = (study.is_timed(), problem.discrete);
    for record in &mut study.evidence.records {
        let own = (!record.times.is_empty()).then_some(&record.times);
        let times =
            grid.t.as_ref().or(even.as_ref()).or(own).cloned().or((!timed).then(|| vec![0.0]));
        let times = times.ok_or_else(|| Fault::NoSpan.at_key(&["domain"]))?;
        *record = Record { run: record.run, start: record.start, ..Record::default() }
            .with_times(&times, &[])
            .0;
    }
    if discrete && study.file.method.dt.is_none() && (grid.t.is_some() || even.is_some()) {
        study.file.method.dt = Some(latentfem_lang::schema::Positive(1.0));
    }
    study.evidence.channels.clear();
    study.check_inputs(&study.evidence.records)
}

/// The mean and sd of an even mixture whose parts have these means and all the given sd.
fn mix(means: &mut Layer, sds: &mut Layer, parts: &[Layer]) {
    for (run, (means, sds)) in means.iter_mut().zip(sds).enumerate() {
        for (index, (mean, sd)) in means.iter_mut().zip(sds).enumerate() {
            let values = parts.iter().map(|part| part[run][index]);
            *mean = crate::linalg::mean(values.clone());
            *sd = sd.hypot(crate::linalg::variance(values).sqrt());
        }
    }
}

impl Simulation<'_> {
    fn solve(&self, resolution: Resolution, places: &Places, moment: Moment) -> Result<Layer> {
        let space = StateSpace::new(self.study, &[], &self.study.evidence.records, resolution)?;
        let probes = &probes(self.study, space.space(), places);
        let runs = space.estimate(
            self.unknowns,
            &Wanted { probes, smoothed: false, variances: moment == Moment::Sd },
        )?;
        let pick = |run: crate::statespace::Moments| match moment {
            Moment::Mean => run.means,
            Moment::Sd => run.variances.into_iter().map(f64::sqrt).collect(),
        };
        Ok(runs.into_iter().map(pick).collect())
    }

    /// Whether a solve takes no more than a few seconds.
    fn is_affordable(&self, resolution: Resolution, moment: Moment) -> bool {
        let records = &self.study.evidence.records;
        let size = self.study.system().size(resolution.cells) as f64;
        let steps: f64 = records.iter().map(|record| resolution.steps(self.study, record)).sum();
        let outputs = self.grid.outputs(self.study, resolution.cells);
        let work = match moment {
            Moment::Mean => (size + 20.0) * steps / 2e8,
            Moment::Sd => (size * size + 100.0) * (steps + 200.0) / 6e8,
        };
        work < 1.0 && resolution.memory(self.study, records, outputs, moment == Moment::Sd) < 2e9
    }

    fn stable(&self, resolution: Resolution) -> Result<Resolution> {
        Ok(resolution.stabilised(self.study, &self.study.evidence.records[0], self.unknowns)?.0)
    }

    /// A resolution, then those against which its error in each direction is judged.
    fn trials(&self, resolution: Resolution, directions: &[Direction]) -> Result<Vec<Resolution>> {
        let finer = directions.iter().map(|&direction| resolution.refined(direction, 2));
        [resolution].into_iter().chain(finer).map(|trial| self.stable(trial)).collect()
    }

    /// Halves the cells and the step until neither matters. Gives the error that is left.
    fn converge(
        &self,
        mut resolution: Resolution,
        moment: Moment,
    ) -> Result<(Resolution, Option<f64>)> {
        let (study, mut directions) = (self.study, Resolution::open_directions(self.study));
        if moment == Moment::Sd && study.system().is_rough() {
            directions.retain(|&direction| direction == Direction::Time);
        }
        if directions.is_empty() {
            return Ok((resolution, None));
        }
        // The start is exact at the nodes, even where it jumps between them.
        let record = &study.evidence.records[0];
        let at_start = study.system().evolves() && record.times[0] == record.start;
        let skipped = usize::from(at_start && self.grid.places.is_none() && record.times.len() > 1);
        loop {
            // The finer mesh's nodes show the error between the nodes too.
            let places = &self.grid.places(study, 2 * resolution.cells);
            let layout = Fields::new(study, places.clone());
            let trials = self.trials(resolution, &directions)?;
            let solutions = trials.par_iter().map(|&trial| self.solve(trial, places, moment));
            let solutions = solutions.collect::<Result<Vec<_>>>()?;
            let gain = |direction| match direction {
                Direction::Time if resolution.scheme != Scheme::CrankNicolson => 2.0,
                Direction::Space if moment == Moment::Sd && has_white_noise(study) => 2.0,
                _ => 4.0,
            };
            let error = |(&direction, solution): (&Direction, &Layer)| {
                difference(&solutions[0], solution, &layout, skipped)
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
                let is_enough = errors.iter().sum::<f64>() < SAFETY * TOLERANCE;
                if is_enough || !self.is_affordable(next[0], moment) {
                    break;
                }
                can_look = next.iter().all(|&trial| self.is_affordable(trial, moment));
                (finer, errors[worst]) = (next[0], errors[worst] / gain(directions[worst]));
            }
            if finer == resolution || !can_look {
                return Ok((finer, Some(errors.iter().sum())));
            }
            resolution = finer;
        }
    }
}

/// The largest relative difference in any field at any time after those `skipped`. A field that has
/// all but died away is measured against a hundredth of its peak.
fn difference(coarse: &Layer, fine: &Layer, fields: &Fields, skipped: usize) -> f64 {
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
