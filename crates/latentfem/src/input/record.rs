//! The readings of one run, in order of time.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Carried;

/// (time, channel, value).
pub(super) type Reading = (f64, u32, f64);

/// Marks a time at which estimates are wanted although no sensor is read.
pub(super) const NO_CHANNEL: u32 = u32::MAX;

/// The readings of one run, or of a stretch of it, in order of time.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Record {
    pub run: usize,
    pub start: f64,
    /// Whether it carries on from an earlier stretch, and not from `initial`.
    pub continues: bool,
    /// Where that stretch ended, under the estimate and then each scenario, if it is in a saved run.
    pub carried: Arc<[Carried]>,
    pub times: Vec<f64>,
    /// How many readings there are up to and including each time.
    pub ends: Vec<usize>,
    pub channels: Vec<u32>,
    /// NaN is a reading that is missing, but still predicted.
    pub values: Vec<f64>,
}

pub(super) fn record(run: usize, mut readings: Vec<Reading>, span: Option<[f64; 2]>) -> Record {
    if let Some([low, high]) = span {
        let inside = low - 1e-12 * low.abs()..=high + 1e-12 * high.abs();
        readings.retain(|reading| inside.contains(&reading.0));
    }
    // Repeated readings keep their order: sorted by value, they would not look like noise.
    readings.sort_by(|a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    let first = readings.first().map(|reading| reading.0);
    let start = span.map(|span| span[0]).or(first).unwrap_or_default();
    let mut record = Record { run, start, ..Record::default() };
    for same in readings.chunk_by(|a, b| a.0 == b.0) {
        let sensed = same.iter().filter(|reading| reading.1 != NO_CHANNEL);
        record.push(same[0].0.max(start), sensed.map(|reading| (reading.1, reading.2)));
    }
    record
}

pub(super) fn is_after(time: f64, other: f64) -> bool {
    time > other && !same_time(time, other)
}

/// Every reading, and a mark at every time.
pub(super) fn listed(record: &Record) -> impl Iterator<Item = Reading> {
    let readings = record.readings().map(|(stop, c, value)| (record.times[stop], c as u32, value));
    readings.chain(record.times.iter().map(|&time| (time, NO_CHANNEL, f64::NAN)))
}

/// Whether two times differ by rounding alone.
fn same_time(a: f64, b: f64) -> bool {
    (a - b).abs() <= 1e-13 * a.abs().max(b.abs())
}

impl Record {
    pub fn end(&self) -> f64 {
        self.times.last().copied().unwrap_or(self.start)
    }

    /// How many of its readings are not missing.
    pub fn count(&self) -> usize {
        self.values.iter().filter(|value| !value.is_nan()).count()
    }

    /// The readings at one of the times.
    pub fn at(&self, stop: usize) -> Range<usize> {
        stop.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[stop]
    }

    /// (stop, channel, value) of each reading.
    pub fn readings(&self) -> impl Iterator<Item = (usize, usize, f64)> + Clone {
        let stops =
            (0..self.times.len()).flat_map(|stop| self.at(stop).map(move |index| (stop, index)));
        stops.map(|(stop, index)| (stop, self.channels[index] as usize, self.values[index]))
    }

    /// Appends a time, or joins the last if it is the same, with these readings.
    pub fn push(&mut self, time: f64, readings: impl IntoIterator<Item = (u32, f64)>) {
        for (channel, value) in readings {
            self.channels.push(channel);
            self.values.push(value);
        }
        match self.times.last() {
            Some(&last) if same_time(last, time) => drop(self.ends.pop()),
            _ => self.times.push(time),
        }
        self.ends.push(self.values.len());
    }

    pub fn emptied(&self) -> Self {
        let Self { run, start, continues, .. } = *self;
        Self { run, start, continues, carried: self.carried.clone(), ..Self::default() }
    }

    pub fn copy_of(&self, stop: usize) -> impl Iterator<Item = (u32, f64)> + Clone {
        self.at(stop).map(|index| (self.channels[index], self.values[index]))
    }

    /// Without the spare room that pushing leaves.
    pub fn compact(mut self) -> Self {
        self.channels.shrink_to_fit();
        self.values.shrink_to_fit();
        self
    }

    /// The same times, without the missing readings.
    pub fn present(&self) -> Self {
        let mut record = self.emptied();
        for (stop, &time) in self.times.iter().enumerate() {
            record.push(time, self.copy_of(stop).filter(|(_, value)| !value.is_nan()));
        }
        record
    }

    /// With the readings missing for which `hidden(stop, channel)` holds.
    pub fn hiding(&self, hidden: impl Fn(usize, usize) -> bool) -> Self {
        let value = |(stop, channel, value)| if hidden(stop, channel) { f64::NAN } else { value };
        Self { values: self.readings().map(value).collect(), ..self.clone() }
    }

    /// Some of the times, carrying on from the one before them.
    pub fn stretch(&self, stops: Range<usize>) -> Self {
        let mut record = self.emptied();
        if let Some(before) = stops.start.checked_sub(1) {
            (record.start, record.continues) = (self.times[before], true);
            record.carried = Arc::default();
        }
        stops.for_each(|stop| record.push(self.times[stop], self.copy_of(stop)));
        record
    }

    /// With further times, ascending. Those after the last reading predict the `forecast` channels.
    /// Also gives the stop of each of the times.
    pub fn with_times(&self, times: &[f64], forecast: &[u32]) -> (Self, Vec<usize>) {
        let (mut record, mut stops, mut next) = (self.emptied(), vec![], 0);
        for &time in times {
            while self.times.get(next).is_some_and(|&own| own < time || same_time(own, time)) {
                record.push(self.times[next], self.copy_of(next));
                next += 1;
            }
            let ahead = time > self.end() && !same_time(time, record.end());
            record
                .push(time, forecast.iter().filter(|_| ahead).map(|&channel| (channel, f64::NAN)));
            stops.push(record.times.len() - 1);
        }
        (next..self.times.len()).for_each(|stop| record.push(self.times[stop], self.copy_of(stop)));
        (record, stops)
    }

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
