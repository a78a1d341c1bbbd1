//! Readings and inputs that look wrong, and a study without them.

use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_lang::Series;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::SensorId;
use super::screen::{FEWEST, Flags, is_sure_code, screen};
use crate::checks::expected;
use crate::error::{Fault, Result};
use crate::input::{Along, Ending, Evidence, Study};
use crate::linalg::{mean, quantile};
use crate::resolution::Resolution;

/// A suspect reading is cleared if the model, without it, expects it within this many sd.
const EXPECTED: f64 = 4.0;

/// A reading that a fit left out.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Rejected {
    pub run: usize,
    pub time: f64,
    pub channel: usize,
    pub value: f64,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum Kind {
    Sentinel,
    Spike,
    Stuck,
    /// So full of spikes that the values between them are not trusted.
    Erratic,
    /// At odds with the other sensors.
    Discordant,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Source {
    Channel(usize),
    Input(usize),
}

/// One value: of a record, or among an input's knots.
#[derive(Clone, Copy)]
pub(super) struct Item {
    run: usize,
    index: usize,
    pub time: f64,
    pub value: f64,
}

#[derive(Clone, Default)]
pub(crate) struct Suspects(pub(super) IndexMap<(Source, Kind), Vec<Item>>);

fn items(evidence: &Evidence) -> Vec<Vec<Item>> {
    let mut items = vec![vec![]; evidence.channels.len()];
    for (run, record) in evidence.records.iter().enumerate() {
        for (index, (stop, channel, value)) in record.readings().enumerate() {
            let item = Item { run, index, time: record.times[stop], value };
            items[channel].extend((!value.is_nan()).then_some(item));
        }
    }
    items
}

/// Screens values by their times, or by their order where those repeat.
fn screen_items(items: &[Item]) -> Flags {
    let timed = items.is_sorted_by(|a, b| a.time < b.time);
    let knot = |(i, item): (usize, &Item)| (if timed { item.time } else { i as f64 }, item.value);
    screen(&Vec::from_iter(items.iter().enumerate().map(knot)))
}

/// Whether a model may clear it.
fn on_trial((source, kind): (Source, Kind), item: &Item) -> bool {
    let judged = matches!(kind, Kind::Spike | Kind::Stuck | Kind::Sentinel);
    judged && matches!(source, Source::Channel(_)) && !is_sure_code(item.value)
}

impl Suspects {
    pub fn find(evidence: &Evidence) -> Self {
        let (mut suspects, all) = (Self::default(), items(evidence));
        let mut scattered = IndexMap::<usize, Vec<(usize, Item)>>::new();
        let runs = all.iter().enumerate().flat_map(|(channel, items)| {
            items.chunk_by(|a, b| a.run == b.run).map(move |run| (channel, run))
        });
        let (long, short): (Vec<_>, Vec<_>) = runs.partition(|(_, run)| run.len() >= FEWEST);
        let flags: Vec<Flags> = long.par_iter().map(|(_, run)| screen_items(run)).collect();
        for ((channel, run), flags) in long.into_iter().zip(flags) {
            suspects.add(flags, |i| (Source::Channel(channel), run[i]));
        }
        for (channel, run) in short {
            let column = scattered.entry(evidence.channels[channel].observation).or_default();
            column.extend(run.iter().map(|&item| (channel, item)));
        }
        // Places that are read only a few times are compared with the places beside them.
        for mut column in scattered.into_values() {
            let x = |channel: usize| evidence.channels[channel].x.unwrap_or_default();
            column.sort_by(|a, b| x(a.0).total_cmp(&x(b.0)));
            let flags = screen_items(&Vec::from_iter(column.iter().map(|pair| pair.1)));
            let flags =
                Flags { sentinels: flags.sentinels, spikes: flags.spikes, ..Flags::default() };
            suspects.add(flags, |i| (Source::Channel(column[i].0), column[i].1));
        }
        suspects.drop_erratic_sensors(&all);
        for (input, found) in evidence.inputs.iter().enumerate() {
            for run in (0..found.series.runs()).filter(|_| found.along == Along::Time) {
                let knots = found.series.knots(run);
                let item =
                    |index: usize| Item { run, index, time: knots[index].0, value: knots[index].1 };
                // An input may well be held at one value.
                suspects.add(Flags { stuck: vec![], ..screen(knots) }, |i| {
                    (Source::Input(input), item(i))
                });
            }
        }
        suspects
    }

    /// In rows that follow a run: they are judged beside its last ones, and a sensor that failed
    /// there stays out.
    pub fn find_after(evidence: &Evidence, earlier: &Ending) -> Self {
        let records = evidence.records.iter().map(|own| earlier.leading(own)).collect();
        let joined = evidence.with_records(records);
        let mut suspects = Self::find(&joined);
        let lead =
            |run: usize| joined.records[run].values.len() - evidence.records[run].values.len();
        suspects.retain(|(source, _), item| match source {
            Source::Channel(_) => item.index >= lead(item.run),
            // A step in an input looks like a spike until the next rows.
            Source::Input(input) => {
                is_sure_code(item.value)
                    || item.index + 2 < evidence.inputs[input].series.knots(item.run).len()
            }
        });
        for (_, items) in
            suspects.0.iter_mut().filter(|(key, _)| matches!(key.0, Source::Channel(_)))
        {
            items.iter_mut().for_each(|item| item.index -= lead(item.run));
        }
        for (channel, items) in items(evidence).into_iter().enumerate() {
            if earlier.failed.contains(&(channel as u32)) && !items.is_empty() {
                suspects.drop_sensor(channel, Kind::Discordant, items);
            }
        }
        suspects
    }

    pub(super) fn in_inputs(evidence: &Evidence) -> Self {
        Self::find(&evidence.with_records(vec![]))
    }

    /// Those whose values pass a test, and the others.
    pub(super) fn split(mut self, test: impl Fn(f64) -> bool) -> (Self, Self) {
        let mut passed = self.clone();
        passed.retain(|_, item| test(item.value));
        self.retain(|_, item| !test(item.value));
        (passed, self)
    }

    /// Refuses an input of which nothing would be left in some run.
    pub(super) fn check_inputs(&self, evidence: &Evidence) -> Result<()> {
        for (&(source, _), items) in &self.0 {
            let Source::Input(input) = source else { continue };
            let input = &evidence.inputs[input];
            if items
                .chunk_by(|a, b| a.run == b.run)
                .any(|run| run.len() == input.series.knots(run[0].run).len())
            {
                return Err(Fault::EmptyInput(input.series.name.clone()).at_key(&[
                    "data",
                    input.table(),
                    "file",
                ]));
            }
        }
        Ok(())
    }

    fn add(&mut self, flags: Flags, item: impl Fn(usize) -> (Source, Item)) {
        let Flags { sentinels, spikes, stuck, erratic } = flags;
        let kinds = [Kind::Sentinel, Kind::Spike, Kind::Stuck, Kind::Erratic];
        for (kind, indices) in kinds.into_iter().zip([sentinels, spikes, stuck, erratic]) {
            for (source, item) in indices.into_iter().map(&item) {
                self.0.entry((source, kind)).or_default().push(item);
            }
        }
    }

    /// An erratic sensor is not used at all, if most of the others are far better.
    fn drop_erratic_sensors(&mut self, all: &[Vec<Item>]) {
        let count =
            |channel, kind| self.0.get(&(Source::Channel(channel), kind)).map_or(0, Vec::len);
        let spikes = |channel| count(channel, Kind::Spike) + count(channel, Kind::Erratic);
        let shares =
            Vec::from_iter((0..all.len()).map(|c| spikes(c) as f64 / all[c].len().max(1) as f64));
        let usual = quantile(shares.clone(), 0.5);
        for (channel, share) in shares.into_iter().enumerate() {
            if self.0.contains_key(&(Source::Channel(channel), Kind::Erratic))
                && all.len() > 2
                && share > 5.0 * usual
            {
                self.drop_sensor(channel, Kind::Erratic, all[channel].clone());
            }
        }
    }

    fn drop_sensor(&mut self, channel: usize, kind: Kind, items: Vec<Item>) {
        self.0.retain(|key, _| key.0 != Source::Channel(channel));
        self.0.insert((Source::Channel(channel), kind), items);
    }

    pub(super) fn add_discordant(&mut self, evidence: &Evidence, channel: usize) {
        self.drop_sensor(channel, Kind::Discordant, items(evidence).swap_remove(channel));
    }

    /// The sensors of which nothing is left.
    pub(super) fn failed_sensors(&self, study: &Study) -> Vec<SensorId> {
        let all = items(&study.evidence);
        let failed = self.0.iter().filter_map(|(&(source, _), items)| match source {
            Source::Channel(channel)
                if items.len() == all[channel].len() && items.len() >= FEWEST =>
            {
                Some(channel)
            }
            _ => None,
        });
        failed.map(|channel| SensorId::of(study, channel)).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The same, but trusting the inputs except for their codes. `None` if that changes nothing.
    pub(super) fn trusting_inputs(&self) -> Option<Self> {
        let mut trusting = self.clone();
        trusting.retain(|(source, _), item| {
            matches!(source, Source::Channel(_)) || is_sure_code(item.value)
        });
        (trusting.count() < self.count()).then_some(trusting)
    }

    pub(super) fn count(&self) -> usize {
        self.0.values().map(Vec::len).sum()
    }

    fn retain(&mut self, keep: impl Fn((Source, Kind), &Item) -> bool) {
        self.0.retain(|&key, items| {
            items.retain(|item| keep(key, item));
            !items.is_empty()
        });
    }

    /// The evidence without the suspects. An input is interpolated across them.
    pub fn removed_from(&self, evidence: &Evidence) -> Evidence {
        let mut clean = evidence.clone();
        for (&(source, _), items) in &self.0 {
            let Source::Channel(channel) = source else { continue };
            for &Item { run, index, time, value } in items {
                if !std::mem::replace(&mut clean.records[run].values[index], f64::NAN).is_nan() {
                    clean.rejected.push(Rejected { run, time, channel, value });
                }
            }
        }
        for (index, input) in clean.inputs.iter_mut().enumerate() {
            let own = self.0.iter().filter(|(key, _)| key.0 == Source::Input(index));
            let series = &input.series;
            let mut runs = Vec::from_iter((0..series.runs()).map(|run| series.knots(run).to_vec()));
            own.flat_map(|(_, items)| items)
                .for_each(|item| runs[item.run][item.index].1 = f64::NAN);
            // The ends stay, so that the input spans what it did.
            for knots in &mut runs {
                let mut sound = knots.iter().map(|knot| knot.1).filter(|value| !value.is_nan());
                if let (Some(first), Some(last)) = (sound.clone().next(), sound.next_back()) {
                    let end = knots.len() - 1;
                    (knots[0].1, knots[end].1) = (first, last);
                }
            }
            input.series = Series::new(series.name.clone(), runs).map_or(series.clone(), Arc::new);
        }
        clean
    }

    /// Clears the readings whose innovations, in their sds, are no surprise.
    pub fn clear_unsurprising(&mut self, residuals: &[Vec<f64>]) {
        self.retain(|key, item| {
            !on_trial(key, item) || residuals[item.run][item.index].abs() > EXPECTED
        });
    }

    /// Clears the readings that the model expects. `clean` is the study without the suspects.
    pub fn clear_expected(
        &mut self,
        clean: &Study,
        resolution: Resolution,
        values: &[f64],
    ) -> Result<()> {
        if !self.0.iter().any(|(&key, items)| items.iter().any(|item| on_trial(key, item))) {
            return Ok(());
        }
        let expected = expected(clean, &clean.evidence.records, resolution, values)?;
        let surprise = |item: &Item| {
            let (mean, sd) = expected[item.run][item.index];
            ((item.value - mean) / sd).powi(2)
        };
        let overall: IndexMap<_, _> = self
            .0
            .iter()
            .filter(|(key, _)| matches!(key, (Source::Channel(_), Kind::Stuck)))
            .map(|(&key, items)| (key, mean(items.iter().map(surprise))))
            .collect();
        self.retain(|key, item| {
            !on_trial(key, item)
                || overall.get(&key).map_or_else(|| surprise(item), |all| 4.0 * all)
                    > EXPECTED * EXPECTED
        });
        Ok(())
    }
}
