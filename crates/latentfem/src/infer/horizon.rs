//! Records thinned to the pace of their signal.
//!
//! Readings much closer together than the signal changes say more about the sensors' own habits
//! than about the equation. A thinned record asks the model to predict further ahead, and is
//! quicker to fit.

use std::cell::LazyCell;
use std::collections::HashMap;

use super::{FIRST_CELLS, MOST_FOR_CURVATURE, Trial};
use crate::error::Result;
use crate::input::{Along, Evidence, Record, Study};
use crate::linalg::{mean, variance};
use crate::resolution::Resolution;
use crate::statespace::{expense, is_dear};

/// Between the readings that are kept, a signal changes by at most this share of its sd.
const CHANGE: f64 = 0.3;
const FEWEST_KEPT: usize = 150;
/// The stops on which the search for a mode begins, if their signal is lively.
const PILOT: usize = FEWEST_KEPT / 2;
/// The curvature holds 16 bytes for each reading and unknown, so a rung has no more than this.
const MOST_SLOPES: f64 = 5e7;

/// The seconds that a pass over the first rung should take, and the fewest stops that it then keeps.
const SEARCHED: (f64, usize) = (0.15, 40);
/// The same for any rung.
const CLIMBED: (f64, usize) = (5.0, 200);

/// Sets of records, each with more of a study's readings than the one before.
pub(crate) struct Ladder<'a> {
    pub study: &'a Study,
    /// The beginning of the thinned records, all of those, and the whole, where they differ.
    rungs: Vec<Vec<Record>>,
    is_thinned: bool,
}

impl<'a> Ladder<'a> {
    pub fn new(study: &'a Study) -> Self {
        let problem = study.problem();
        let thins = study.system().evolves() && !problem.discrete && !problem.unknowns.is_empty();
        let mut rungs = Vec::from_iter(thins.then(|| thinned(&study.evidence)).flatten());
        let is_thinned = !rungs.is_empty();
        rungs.push(study.evidence.records.iter().map(Record::present).collect());
        for records in &mut rungs {
            let readings: usize = records.iter().map(|record| record.values.len()).sum();
            let share =
                MOST_SLOPES / (readings * problem.unknowns.len().min(MOST_FOR_CURVATURE)) as f64;
            if share < 1.0 {
                *records = beginnings(records, (share * stops(records) as f64) as usize + 1);
            }
        }
        let resolution = Resolution::first(study, &study.evidence.records, FIRST_CELLS);
        let within = |records: &[Record], (seconds, fewest): (f64, usize)| {
            let count = stops(records) as f64 * seconds / expense(study, resolution, records);
            (count as usize).max(fewest)
        };
        for records in rungs.iter_mut().filter(|_| is_dear(study, resolution.cells)) {
            *records = beginnings(records, within(records, CLIMBED).min(stops(records)));
        }
        let count = within(&rungs[0], SEARCHED).min(PILOT);
        if let Some(pilot) = pilot(&rungs[0], count, study.evidence.channels.len()) {
            rungs.insert(0, pilot);
        }
        Self { study, rungs, is_thinned }
    }

    /// Whether its readings are closer together than those of the rung below.
    pub fn is_denser(&self, rung: usize) -> bool {
        self.is_thinned && rung + 1 == self.rungs.len()
    }

    pub fn evidence(&self, rung: usize) -> Evidence {
        self.study.evidence.with_records(self.rungs[rung].clone())
    }

    /// A trial on one of the rungs, climbed.
    pub fn lift(&self, trial: &Trial, rung: usize) -> Result<Trial> {
        let additions = trial.study.evidence.additions.clone();
        let resolution = if self.is_denser(rung) { self.finest(trial) } else { trial.resolution };
        let mut lifted = trial.on(Evidence { additions, ..self.evidence(rung) }, resolution)?;
        lifted.climb()?;
        Ok(lifted)
    }

    /// The rungs that hold more readings than a trial has seen.
    pub fn above(&self, trial: &Trial) -> impl Iterator<Item = usize> + use<'_, 'a> {
        let seen = trial.study.evidence.readings();
        let readings =
            |rung: usize| self.rungs[rung].iter().map(|record| record.values.len()).sum::<usize>();
        (0..self.rungs.len()).filter(move |&rung| readings(rung) > seen)
    }

    /// A coarse start for the first rung, whose steps still follow the inputs.
    pub fn resolution(&self) -> Resolution {
        let first = Resolution::first(self.study, &self.rungs[0], FIRST_CELLS);
        let dt = first.dt.min(1.5 * input_pace(&self.study.evidence)).max(self.whole_dt());
        Resolution { dt: if self.is_thinned { dt } else { self.whole_dt() }, ..first }
    }

    fn whole_dt(&self) -> f64 {
        Resolution::first(self.study, &self.study.evidence.records, FIRST_CELLS).dt
    }

    /// A resolution at which a search of a stated mesh of two or three axes takes little time.
    pub fn coarsened(&self, resolution: Resolution) -> Resolution {
        coarsened(self.study, resolution, &self.rungs[0], SEARCHED.0)
    }

    /// A trial's resolution, with the whole record's step if that is shorter.
    pub fn finest(&self, trial: &Trial) -> Resolution {
        Resolution { dt: trial.resolution.dt.min(self.whole_dt()), ..trial.resolution }
    }
}

/// With the cells of two or three axes halved until a pass takes these `seconds`, or they are few.
pub(crate) fn coarsened(
    study: &Study,
    mut resolution: Resolution,
    records: &[Record],
    seconds: f64,
) -> Resolution {
    const FEWEST_STATES: usize = 250;
    while study.problem().axes.len() > 1
        && resolution.cells > 1
        && study.system().size(resolution.cells / 2) >= FEWEST_STATES
        && expense(study, resolution, records) > seconds
    {
        resolution.cells /= 2;
    }
    resolution
}

/// The longest lag over which a series changes little. With `noisy`, change from one value to the
/// next does not count.
fn pace(series: &[(f64, f64)], noisy: bool) -> Option<f64> {
    let change = |lag: usize| {
        let pairs = series.iter().zip(&series[lag..]).step_by(series.len().div_ceil(5000));
        mean(pairs.map(|(a, b)| (b.1 - a.1).powi(2)))
    };
    let last = series.len().checked_sub(1).filter(|&last| last > 10)?;
    let (total, floor) = (variance(series.iter().map(|knot| knot.1)), f64::from(noisy) * change(1));
    // A series of noise alone, or of one value, has no pace to keep.
    let signal = Some(total - floor / 2.0).filter(|&signal| signal > 0.2 * total)?;
    let lags = std::iter::successors(Some(2), |lag| Some(lag + 1 + lag / 5));
    let slow = |&lag: &usize| lag < last / 2 && change(lag) - floor <= CHANGE * CHANGE * signal;
    let lag = lags.take_while(slow).last().unwrap_or(1);
    Some(lag as f64 * (series[last].0 - series[0].0) / last as f64)
}

/// Each sensor's readings in a record, as (time, value).
pub(crate) fn series(record: &Record, channels: usize) -> Vec<Vec<(f64, f64)>> {
    let mut series = vec![vec![]; channels];
    for (stop, channel, value) in record.readings().filter(|reading| !reading.2.is_nan()) {
        series[channel].push((record.times[stop], value));
    }
    series
}

pub(crate) fn stops(records: &[Record]) -> usize {
    records.iter().map(|record| record.times.len()).sum()
}

pub(crate) fn longest(records: &[Record]) -> &Record {
    records.iter().max_by_key(|record| record.times.len()).expect("there is a record")
}

/// The records with one reading of each sensor in each stretch of time, if that at least halves
/// them.
pub(crate) fn thinned(evidence: &Evidence) -> Option<Vec<Record>> {
    let longest = longest(&evidence.records);
    let duration = longest.end() - longest.times.first()?;
    let sensors = series(longest, evidence.channels.len());
    let paces = sensors.iter().filter_map(|series| pace(series, true));
    let interval = paces.reduce(f64::min)?.min(duration / FEWEST_KEPT as f64);
    let usual = duration / (longest.times.len() - 1) as f64;
    // A whole number of rows keeps a regular record regular.
    let rows = (interval / usual + 1e-6).floor();
    let thin = |record: &Record| {
        let mut kept = record.emptied();
        let mut last = HashMap::new();
        for (stop, &time) in record.times.iter().enumerate() {
            let stretch = (((time - record.times[0]) / usual + 0.5) / rows) as u64;
            let readings = record.copy_of(stop);
            let firsts = readings.filter(|(channel, value)| {
                !value.is_nan() && last.insert(*channel, stretch) != Some(stretch)
            });
            let firsts: Vec<_> = firsts.collect();
            if !firsts.is_empty() {
                kept.push(time, firsts);
            }
        }
        kept
    };
    (rows >= 2.0).then(|| evidence.records.iter().map(thin).collect())
}

/// The longest step that still follows the inputs.
pub(crate) fn input_pace(evidence: &Evidence) -> f64 {
    let timed = evidence.inputs.iter().filter(|input| input.along == Along::Time);
    timed.filter_map(|input| pace(input.series.knots(0), false)).fold(f64::INFINITY, f64::min)
}

/// A beginning that at least halves the records, and in which their signal is already lively.
fn pilot(records: &[Record], fewest: usize, channels: usize) -> Option<Vec<Record>> {
    let activity = |records: &[Record]| -> Vec<f64> {
        let all: Vec<_> = records.iter().take(64).map(|record| series(record, channels)).collect();
        let changes = |channel: usize| {
            let windows = all.iter().flat_map(|series| series[channel].windows(6));
            mean(windows.map(|six| (six[5].1 - six[0].1).powi(2)))
        };
        (0..channels).map(changes).collect()
    };
    let counts = std::iter::successors(Some(fewest), |count| Some(2 * count));
    let mut pilots = counts
        .take_while(|count| 2 * count <= stops(records))
        .map(|count| beginnings(records, count));
    let whole = LazyCell::new(|| activity(records));
    pilots.find(|pilot| {
        let shares = activity(pilot).into_iter().zip(&*whole).filter(|(_, whole)| **whole > 0.0);
        // A sensor that has not yet been read counts as still.
        let share =
            mean(shares.map(|(own, whole)| if own > 0.0 { (own / whole).min(1.0) } else { 0.0 }));
        share > 0.3 || share.is_nan()
    })
}

/// The first of the records' stops, from the first that has a reading.
pub(crate) fn beginnings(records: &[Record], mut count: usize) -> Vec<Record> {
    let mut beginnings = vec![];
    for record in records.iter().filter(|record| !record.values.is_empty()) {
        let stops = record.times.len().min(record.ends.partition_point(|&end| end == 0) + count);
        beginnings.extend((count > 0).then(|| record.stretch(0..stops)));
        count = count.saturating_sub(stops);
    }
    beginnings
}
