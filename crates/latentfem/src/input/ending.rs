//! Where a run's readings end, and how later rows join them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use latentfem_lang::Series;
use serde::{Deserialize, Serialize};

use super::evidence::same_time;
use super::records::{NO_CHANNEL, Reading, record};
use super::{Along, Carried, Evidence, Input, Record};

/// The rows that are kept, against which new ones are screened.
const RECENT: usize = 64;

/// All that new rows need of the earlier ones. It does not grow with them.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Ending {
    /// The last rows of each run as they were read, bad ones too, and the inputs from then on.
    pub recent: Evidence,
    /// For each run: its state under the estimate, then under each scenario.
    ends: Vec<Arc<[Carried]>>,
    /// For each run: when each channel last gave a reading.
    latest: Vec<BTreeMap<u32, f64>>,
    /// The channels of which the fit kept no reading.
    pub failed: Vec<u32>,
}

fn is_after(time: f64, other: f64) -> bool {
    time > other && !same_time(time, other)
}

/// Every reading, and a mark at every time.
fn listed(record: &Record) -> impl Iterator<Item = Reading> {
    let readings = record.readings().map(|(stop, c, value)| (record.times[stop], c as u32, value));
    readings.chain(record.times.iter().map(|&time| (time, NO_CHANNEL, f64::NAN)))
}

fn note(latest: &mut BTreeMap<u32, f64>, channel: u32, time: f64) {
    latest.entry(channel).and_modify(|last| *last = last.max(time)).or_insert(time);
}

fn last_rows(record: &Record) -> Record {
    let rows = record.times.len();
    Record { carried: Arc::default(), ..record.stretch(rows.saturating_sub(RECENT)..rows) }
}

impl Ending {
    pub fn new(evidence: &Evidence, ends: Vec<Vec<Carried>>) -> Self {
        let mut recent = evidence.with_records(evidence.records.iter().map(last_rows).collect());
        let mut latest = vec![BTreeMap::new(); evidence.records.len()];
        for (record, latest) in evidence.records.iter().zip(&mut latest) {
            for (stop, channel, _) in record.readings().filter(|reading| !reading.2.is_nan()) {
                latest.insert(channel as u32, record.times[stop]);
            }
        }
        let trusted: HashSet<u32> = latest.iter().flat_map(BTreeMap::keys).copied().collect();
        let mut failed = vec![];
        for bad in &evidence.rejected {
            let (record, channel) = (&mut recent.records[bad.run], bad.channel as u32);
            note(&mut latest[bad.run], channel, bad.time);
            let stop = record.times.iter().position(|&time| time == bad.time);
            let mut row = stop.map_or(0..0, |stop| record.at(stop));
            if let Some(index) = row.find(|&index| record.channels[index] == channel) {
                record.values[index] = bad.value;
            }
            if !trusted.contains(&channel) && !failed.contains(&channel) {
                failed.push(channel);
            }
        }
        let since = recent.records.iter().map(|record| record.start).fold(f64::MAX, f64::min);
        recent.inputs.iter_mut().for_each(|input| *input = input.since(since));
        Self { recent, ends: ends.into_iter().map(Into::into).collect(), latest, failed }
    }

    /// Adds what is still needed of the rows that came before this run's own.
    pub fn follow(&mut self, earlier: &Self) {
        self.recent.records.iter_mut().for_each(|own| *own = last_rows(&earlier.leading(own)));
        for (own, before) in self.latest.iter_mut().zip(&earlier.latest) {
            before.iter().for_each(|(&channel, &time)| note(own, channel, time));
        }
        self.failed.clone_from(&earlier.failed);
    }

    /// A record with the recent rows that come before it.
    pub fn leading(&self, own: &Record) -> Record {
        let first = own.times.first().copied().unwrap_or(f64::MAX);
        let before = self.recent.records.get(own.run).into_iter().flat_map(listed);
        let is_blank = own.values.is_empty();
        let before = before.filter(|reading| is_blank || is_after(first, reading.0));
        record(own.run, before.chain(listed(own)).collect(), None)
    }

    /// The rows of `fresh` that the run has not seen, carrying on from its end. A slow logger may
    /// add readings that lie before it.
    pub fn unseen(&self, fresh: &Record) -> Record {
        let Some(known) = self.recent.records.get(fresh.run) else { return fresh.clone() };
        let (start, latest) = (known.end(), &self.latest[fresh.run]);
        let is_unread = |&(time, channel, _): &Reading| {
            latest.get(&channel).is_none_or(|&last| is_after(time, last))
        };
        let first = listed(fresh).filter(is_unread).find(|reading| !reading.2.is_nan());
        let first = first.map_or(f64::MAX, |reading| reading.0);
        let is_new = |reading: &Reading| {
            is_after(reading.0, start)
                || reading.0 >= first && reading.1 != NO_CHANNEL && is_unread(reading)
        };
        let rows = record(fresh.run, listed(fresh).filter(is_new).collect(), None);
        Record { start, continues: true, carried: self.ends[fresh.run].clone(), ..rows }
    }
}

impl Record {
    /// How many of its readings lie before a time.
    pub fn readings_before(&self, time: f64) -> usize {
        let stops = self.times.partition_point(|&own| is_after(time, own));
        stops.checked_sub(1).map_or(0, |last| self.ends[last])
    }

    /// With the rows of another too, from its own start on. Their readings fill its blanks.
    pub fn merged(&self, other: &Self) -> Self {
        let later = || listed(other).filter(|reading| !is_after(self.start, reading.0));
        let filled: HashSet<_> =
            later().map(|(time, channel, _)| (time.to_bits(), channel)).collect();
        let own =
            listed(self).filter(|r| !(r.2.is_nan() && filled.contains(&(r.0.to_bits(), r.1))));
        let Self { times, ends, channels, values, .. } =
            record(self.run, own.chain(later()).collect(), None);
        Self { times, ends, channels, values, ..self.emptied() }
    }
}

impl Input {
    pub fn runs(&self) -> Vec<Vec<(f64, f64)>> {
        (0..self.series.runs()).map(|run| self.series.knots(run).to_vec()).collect()
    }

    /// Without the rows that no later time depends on, but for a few to screen against.
    fn since(&self, time: f64) -> Self {
        let mut runs = self.runs();
        for knots in runs.iter_mut().filter(|_| self.along == Along::Time) {
            knots.drain(..knots.partition_point(|knot| knot.0 < time).saturating_sub(RECENT));
        }
        self.through(runs).expect("each run keeps a row")
    }

    /// With these rows for each run, after those of its own that come earlier in time. A run with
    /// no new rows stays as it was.
    pub fn continued(&self, mut runs: Vec<Vec<(f64, f64)>>) -> Option<Self> {
        let known = if self.series.runs() == 1 { runs.len() } else { self.series.runs() };
        for (run, knots) in runs.iter_mut().enumerate().take(known) {
            if self.along == Along::Time || knots.is_empty() {
                let first = knots.iter().map(|knot| knot.0).fold(f64::INFINITY, f64::min);
                knots.extend(self.series.knots(run).iter().filter(|knot| knot.0 < first));
            }
        }
        self.through(runs)
    }

    /// As it was until `early` before each record's end, and then as planned.
    pub fn followed_by(&self, plan: Self, records: &[Record], early: f64) -> Self {
        let splice = |Record { run, .. }: &Record, end: f64| {
            let [own, planned] = [self, &plan].map(|input| input.series.knots(*run));
            let past =
                |knots| <[_]>::iter(knots).copied().take_while(|knot: &(f64, f64)| knot.0 <= end);
            if past(own).eq(past(planned)) {
                return planned.to_vec();
            }
            let soon = end + 1e-6 * self.spacing(*run) + 1e-12 * end.abs();
            let seam =
                [(self, end), (&plan, soon)].map(|(own, at)| (at, own.series.value(*run, at)));
            past(own)
                .chain(seam)
                .chain(planned.iter().copied().filter(|knot| knot.0 > soon))
                .collect()
        };
        let mut runs = Vec::from_iter(records.iter().map(|own| splice(own, own.end() - early)));
        if runs.iter().all(|knots| *knots == runs[0]) {
            runs.truncate(1);
        }
        self.through(runs).filter(|_| self.along == Along::Time).unwrap_or(plan)
    }

    pub(super) fn through(&self, runs: Vec<Vec<(f64, f64)>>) -> Option<Self> {
        let series = Arc::new(Series::new(self.series.name.clone(), runs)?);
        Some(Self { series, along: self.along, axis: self.axis })
    }
}
