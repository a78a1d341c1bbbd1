//! Where a run's readings end, and how later rows join them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::record::{NO_CHANNEL, Reading, is_after, listed, record};
use super::{Carried, Evidence, Record};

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
        recent.inputs.iter_mut().for_each(|input| *input = input.since(since, RECENT));
        Self { recent, ends: ends.into_iter().map(Into::into).collect(), latest, failed }
    }

    pub fn carried(&self) -> impl Iterator<Item = &Carried> {
        self.ends.iter().flat_map(|own| own.iter())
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
