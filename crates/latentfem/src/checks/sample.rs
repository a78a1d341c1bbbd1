//! Rows that speak for the whole record, at a bounded cost.

use latentfem_report::spread;

use crate::error::Result;
use crate::infer::{Inference, beginnings, coarsened, input_pace, stops, thinned};
use crate::input::{Record, Study};
use crate::resolution::{Resolution, usual_interval};
use crate::statespace::{Choice, StateSpace, expense, is_linear};

/// In one pass, and the same as steps × states².
const MOST_STEPS: usize = 5000;
const MOST_WORK: f64 = 5e7;
/// The seconds that a dear pass should take, and the fewest stops that it or a stretch then keeps.
const PASS: f64 = 0.25;
const FEWEST_STOPS: usize = 40;
/// The seconds that one pass over all the rows may take.
const WHOLE_PASS: f64 = 5.0;
/// Records with no more stops than this are not thinned.
const SHORT: usize = 500;
const STRETCHES: usize = 5;
/// A step or a mesh is accurate if a finer one moves the log likelihood by less than this for each
/// reading.
const SETTLED: f64 = 0.01;

pub(super) struct Sample {
    /// With no missing readings.
    pub records: Vec<Record>,
    pub resolution: Resolution,
    /// Whether later rows were out of reach.
    pub is_beginning: bool,
}

/// Whether there is time to filter all the rows once more.
pub(super) fn is_within_reach(study: &Study, resolution: Resolution) -> bool {
    study.method().checks != Some(false)
        && expense(study, resolution, &study.evidence.records) <= WHOLE_PASS
}

/// How many of these records' stops one pass can take.
fn affordable(study: &Study, resolution: Resolution, records: &[Record]) -> usize {
    let states = study.system().size(resolution.cells) as f64;
    let steps = (MOST_WORK / (states * states)).min(MOST_STEPS as f64);
    let per_stop = usual_interval(records).map_or(1.0, |usual| (usual / resolution.dt).max(1.0));
    let most = ((steps / per_stop) as usize).max(STRETCHES * FEWEST_STOPS);
    match expense(study, resolution, records) / PASS {
        passes if passes > 1.0 => most.min((stops(records) as f64 / passes) as usize),
        _ => most,
    }
    .max(FEWEST_STOPS)
}

impl Sample {
    pub fn beginning(study: &Study, resolution: Resolution) -> Self {
        let all = &study.evidence.records;
        let quick = study.method().checks == Some(false) && study.problem().unknowns.is_empty();
        let most = affordable(study, resolution, all);
        let count = if quick { (stops(all) / 25).max(100).min(most) } else { most };
        let records = beginnings(all, count).iter().map(Record::present).collect();
        Self { records, resolution, is_beginning: true }
    }

    /// The rows at the pace of their signal, and if those are too many, stretches spread over them.
    pub fn spread(study: &Study, inference: &Inference, log_likelihood: f64) -> Result<Self> {
        let values = &inference.posterior.estimate;
        let meshed = meshed(study, inference.resolution, values, log_likelihood);
        let (mut records, resolution) = paced(study, meshed, values).unwrap_or_else(|| {
            (study.evidence.records.iter().map(Record::present).collect(), meshed)
        });
        records.retain(|record| !record.values.is_empty());
        let most = affordable(study, resolution, &records);
        if stops(&records) > most {
            let pieces = (most / FEWEST_STOPS).min(STRETCHES);
            let runs = spread(records.len(), pieces.max(most * records.len() / stops(&records)));
            let (rows, count) = (most / runs.len(), (pieces / runs.len()).max(1));
            let cut =
                |&run: &usize| stretches(study, resolution, values, &records[run], rows, count);
            records = runs.iter().map(cut).collect::<Result<Vec<_>>>()?.concat();
        }
        let is_beginning = records.len() == 1 && most < 2 * FEWEST_STOPS;
        Ok(Self { records, resolution, is_beginning })
    }

    /// Whether there is time to hold readings out of it.
    pub fn is_cheap(&self, study: &Study) -> bool {
        expense(study, self.resolution, &self.records) <= 4.0 * PASS
    }

    /// Whether even its few rows take longer than a pass should.
    pub fn is_dear(&self, study: &Study) -> bool {
        expense(study, self.resolution, &self.records) > PASS
    }
}

/// NaN if the model fails.
fn likelihood(study: &Study, records: &[Record], resolution: Resolution, values: &[f64]) -> f64 {
    StateSpace::new(study, &study.evidence.channels, records, resolution)
        .and_then(|space| space.log_likelihood(values))
        .unwrap_or(f64::NAN)
}

/// A coarser mesh in place of a dear one, if the same filter finds the same `log_likelihood` on it.
fn meshed(study: &Study, fitted: Resolution, values: &[f64], log_likelihood: f64) -> Resolution {
    let (records, slack) = (&study.evidence.records, SETTLED * study.evidence.readings() as f64);
    let coarse = coarsened(study, fitted, records, PASS);
    let is_accurate = coarse != fitted
        && Choice::of(study, coarse.cells) == Choice::of(study, fitted.cells)
        && (likelihood(study, records, coarse, values) - log_likelihood).abs() < slack;
    if is_accurate { coarse } else { fitted }
}

/// Thinned records, with the longest step that follows the inputs and is accurate on them.
fn paced(study: &Study, fitted: Resolution, values: &[f64]) -> Option<(Vec<Record>, Resolution)> {
    let evidence = &study.evidence;
    let is_smooth = is_linear(study) && study.system().evolves() && !study.problem().discrete;
    let records = (is_smooth && stops(&evidence.records) > SHORT).then(|| thinned(evidence))??;
    let likelihood = |dt| likelihood(study, &records, Resolution { dt, ..fitted }, values);
    let slack = SETTLED * records.iter().map(Record::count).sum::<usize>() as f64;
    let longest = Resolution::first(study, &records, fitted.cells).dt.min(input_pace(evidence));
    let dt = std::iter::successors(Some(longest), |dt| Some(dt / 2.0))
        .take_while(|&dt| dt > 2.0 * fitted.dt)
        .find(|&dt| (likelihood(dt) - likelihood(dt / 2.0)).abs() < slack);
    Some((records, Resolution { dt: dt.map_or(fitted.dt, |dt| dt / 2.0), ..fitted }))
}

/// `rows` of a record in `count` stretches, from its start to its end. Each begins where the rows
/// before it leave the state.
fn stretches(
    study: &Study,
    resolution: Resolution,
    values: &[f64],
    record: &Record,
    rows: usize,
    count: usize,
) -> Result<Vec<Record>> {
    if record.times.len() <= rows {
        return Ok(vec![record.clone()]);
    }
    let (length, mut found) = (rows / count, vec![]);
    let (mut reached, mut carried) = (0, record.carried.clone());
    for first in spread(record.times.len() - length + 1, count) {
        if first > reached {
            let lead = Record { carried, ..record.stretch(reached..first) };
            let space = StateSpace::new(study, &study.evidence.channels, &[lead], resolution)?;
            (reached, carried) = (first, space.ends(values)?.into());
        }
        found.push(Record { carried: carried.clone(), ..record.stretch(first..first + length) });
    }
    Ok(found)
}
