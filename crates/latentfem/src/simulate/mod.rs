//! `simulate`: the equation solved forward, refined until the discretisation no longer shows.
//!
//! A linear problem's mean costs O(n) a step and its variance O(n²), so each is refined on its own.
//! Any other problem with something random in it is sampled.

mod paths;
mod refine;
mod sampling;

use latentfem_kalman::approximate::Lost;
use latentfem_lang::Kinds;
use latentfem_lang::schema::Element;
use refine::{Moment, Simulation, Solution};
use serde_json::{Map, json};

use crate::error::{Fault, Result};
use crate::infer::{Inference, Posterior};
use crate::input::{Needs, Record, Study};
use crate::options::Purpose;
use crate::output::{Fields, Findings, Grid, Layer, Lead, Request, Timer, page};
use crate::progress::Stage;
use crate::resolution::{Direction, Resolution, check_memory};
use crate::statespace::{Aim, Choice};
use crate::{Options, Outcome, Problem, Summary, Warning};

/// Roughly the most seconds that refinement gives to one solve.
const BUDGET: f64 = 3.0;
/// The same for an sd that is found again under each scenario of the priors.
const SCENARIO_BUDGET: f64 = 0.5;

struct Solved {
    fields: Fields,
    resolution: Resolution,
    /// The relative discretisation error of the mean and of the sd, where it was estimated.
    errors: [Option<f64>; 2],
    /// The paths that the moments are taken from, if they are sampled.
    samples: Option<usize>,
    /// That a low-rank filter dropped much of the variance.
    dropped: Option<Warning>,
}

/// Solves the problem forward with no data: the prior mean and sd, and `options.draws` samples.
pub fn simulate(problem: &Problem, options: &Options) -> Result<Outcome> {
    options.on_device(|options| run(problem, options))
}

fn run(problem: &Problem, options: &Options) -> Result<Outcome> {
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
    choose_element(&mut study)?;
    let (records, grid) = (&study.evidence.records, &Grid { t: None, ..grid });
    let posterior = Posterior::prior(study.problem(), &mut options.random(Purpose::Posterior, 0));
    study.system().check_inflow(&posterior.estimate, records[0].start)?;
    timer.lap("read");

    let stage = Stage::new(options, "simulating", None);
    let simulation = Simulation {
        study: &study,
        grid,
        unknowns: &posterior.estimate,
        budget: BUDGET,
        cases: 1,
        aim: Aim::Likelihood,
    };
    let first = first_resolution(&study);
    let is_sampled =
        !study.system().is_linear() && (is_random(&study) || !posterior.sample.is_empty());
    let outputs = grid.outputs(&study, first.cells) * (1 + options.draws);
    let dearest = if is_random(&study) && !is_sampled { Moment::Sd } else { Moment::Mean };
    check_memory(simulation.memory(first, outputs, dearest))?;
    let (first, warning) = first.stabilised(&study, &records[0], &posterior.estimate)?;
    let Solved { mut fields, resolution, errors, samples, dropped } = match is_sampled {
        true => sampling::solve(simulation, first, &posterior, options)?,
        false => solve(simulation, first, &posterior, options)?,
    };
    fields.times = records.iter().map(|record| record.times.clone()).collect();
    drop(stage);
    timer.lap("solve");

    let mut warnings =
        Vec::from_iter(warning.into_iter().chain(mesh_dependence(&study)).chain(dropped));
    let is_mixed = is_sampled || !posterior.scenarios.is_empty();
    let limits = [Moment::Mean, Moment::Sd].map(|moment| moment.tolerable(is_mixed));
    for ((what, error), limit) in ["mean", "sd"].into_iter().zip(errors).zip(limits) {
        warnings.extend(error.filter(|&error| error > limit).map(|error| {
            Warning::new("not-converged", format!("refinement stopped with a relative error near {error:.0e} in the {what}; set {} to go further", Resolution::keys(&study)))
        }));
    }
    let mut checks = Map::new();
    checks.insert("discretisation_error".into(), json!({ "mean": errors[0], "sd": errors[1] }));
    checks.extend(samples.map(|samples| ("monte_carlo".into(), json!({ "samples": samples }))));
    let mut summary = Summary::new(
        "simulate",
        &study,
        &Inference { posterior, resolution, checks, warnings },
        timer,
        options,
    );
    summary.note_device(options.device, &Default::default());
    let page = page(&study, &summary, &fields, None, Lead::Solution, Findings::default());
    Ok(Outcome { summary, fields, predictions: None, page, animation: None, run: None })
}

fn first_resolution(study: &Study) -> Resolution {
    let records = &study.evidence.records;
    let is_plain = study.problem().axes.len() < 2 && study.system().element == Element::Linear;
    let cells = if is_plain { 64 } else { 32 };
    let mut first = Resolution::first(study, records, cells);
    if Resolution::open_directions(study).contains(&Direction::Time) {
        let (usual, span) = (first.dt / 1.5, records[0].end() - records[0].start);
        let steps = study.drivers().map(|input| input.spacing(0)).chain([span / 64.0]);
        first.dt = steps.filter(|&step| step > 0.0).fold(usual, f64::min);
    }
    first
}

fn is_random(study: &Study) -> bool {
    let starts = study.problem().starts();
    study.problem().laws().chain(starts).any(|formula| formula.expr.has(Kinds::NOISE))
}

/// The exact moments of a problem that is linear, or has nothing random in it.
fn solve(
    simulation: Simulation,
    first: Resolution,
    posterior: &Posterior,
    options: &Options,
) -> Result<Solved> {
    let (study, typical) = (simulation.study, [simulation.unknowns]);
    let scenarios = Vec::from_iter(posterior.scenarios.iter().map(|own| &own.1[..]));
    let cases = if scenarios.is_empty() { &typical[..] } else { &scenarios };
    let mean = Simulation { cases: cases.len(), ..simulation }.converge(first, Moment::Mean)?;
    let mut fields = Fields::new(study, simulation.grid.places(study, mean.resolution.cells));
    let grid = &Grid { t: None, places: Some(fields.places.clone()) };
    let under = |cases: &[&[f64]], found: Option<Solution>, resolution, moment| {
        let results = Simulation { aim: Aim::Results, ..simulation };
        match found.filter(|_| cases.len() == 1) {
            Some(found) => Ok(vec![found]),
            None => results.solve_each(cases, resolution, &fields.places, moment),
        }
    };
    let (means, mut sds) = mixture(under(cases, mean.solution, mean.resolution, Moment::Mean)?);
    let (mut coarse, mut sd_error, mut dropped) = (mean.resolution, None, None);
    if is_random(study) {
        let (cases, budget) = match sd_varies(simulation, first, cases)? {
            true => (cases, SCENARIO_BUDGET),
            false => (&typical[..], BUDGET),
        };
        let sd = Simulation { grid, budget, cases: cases.len(), ..simulation }
            .converge(first, Moment::Sd)?;
        (coarse, sd_error) = (sd.resolution, sd.error);
        let choice = Choice::of(study, coarse.cells);
        let is_whole = !choice.drops(study.system().size(coarse.cells));
        let mut lost = Lost::default();
        for part in under(cases, sd.solution.filter(|_| is_whole), coarse, Moment::Sd)? {
            lost = lost.max(part.lost);
            let pairs = sds.iter_mut().flatten().zip(part.values.into_iter().flatten());
            pairs.for_each(|(sd, own)| *sd = sd.hypot(own / (cases.len() as f64).sqrt()));
        }
        dropped = choice.report(study, lost).1;
    }
    if options.draws > 0 && !is_random(study) && posterior.sample.is_empty() {
        fields.draws = vec![means.clone(); options.draws];
    } else if options.draws > 0 {
        let request = Request { study, posterior, resolution: coarse, grid, until: None };
        fields.draws = request.estimate(options)?.fields.draws;
    }
    fields.layers = vec![("mean", means), ("sd", sds)];
    Ok(Solved {
        fields,
        resolution: mean.resolution,
        errors: [mean.error, sd_error],
        samples: None,
        dropped,
    })
}

/// Whether the unknowns bear on the sd. Any two scenarios differ in all of them.
fn sd_varies(simulation: Simulation, resolution: Resolution, cases: &[&[f64]]) -> Result<bool> {
    let [one, other, ..] = *cases else { return Ok(false) };
    let places = simulation.grid.places(simulation.study, resolution.cells);
    let sds = simulation.solve_each(&[one, other], resolution, &places, Moment::Sd)?;
    Ok(sds[0].values != sds[1].values)
}

pub(crate) fn mesh_dependence(study: &Study) -> Option<Warning> {
    let message = "noise(sd) with no length is white in space: in a start, in time on a surface or a volume, or with no second derivative \
                   to smooth it, its variance at a point depends on the mesh; give it a length for a \
                   result that does not";
    study.system().is_rough().then(|| Warning::new("mesh-dependent-noise", message))
}

/// Where the cells are left open, four digits come far sooner on quadratic elements.
fn choose_element(study: &mut Study) -> Result<()> {
    let (system, method, axes) = (study.system(), study.method(), study.problem().axes.len());
    let is_open =
        method.cells.is_none() && method.element.is_none() && system.element == Element::Linear;
    let gains = (axes > 1 || axes == 1 && !system.is_linear()) && !system.is_rough();
    // A large mesh file has been made fine enough for linear ones.
    if is_open && gains && system.size(2) < [0, 50_000, 200_000, 50_000][axes] {
        study.file.method.element = Some(Element::Quadratic);
        study.restate(study.problem().clone())?;
    }
    Ok(())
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

/// The mean and sd of equally likely solutions.
fn mixture(parts: Vec<Solution>) -> (Layer, Layer) {
    let run = |(run, first): (usize, &Vec<f64>)| {
        let moments = |index: usize| {
            let values = parts.iter().map(|part| part.values[run][index]);
            (crate::linalg::mean(values.clone()), crate::linalg::variance(values).sqrt())
        };
        (0..first.len()).map(moments).unzip()
    };
    parts[0].values.iter().enumerate().map(run).unzip()
}
