//! The readings and known inputs, in the form that the filter takes and that a run saves.

use std::ops::Range;
use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_kalman::Sparse;
use latentfem_kalman::approximate::Block;
use latentfem_lang::{Axis, Expr, Fault as Mistake, Series, Symbol};
use latentfem_report::number;
use serde::{Deserialize, Serialize};

use crate::error::{Fault, Result};
use crate::guard::{Additions, Rejected};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// The runs' names, if the data have a run axis.
    pub runs: Option<Vec<String>>,
    /// The timestamp that is t = 0, in seconds since 1970.
    pub origin: Option<f64>,
    pub inputs: Vec<Input>,
    /// Where each table's file was read.
    pub files: IndexMap<String, String>,
    /// The first and the latest file of each table that has no times of its own.
    pub counts: Vec<Counted>,
    pub channels: Vec<Channel>,
    /// One for each run.
    pub records: Vec<Record>,
    /// What the fit added to the model.
    #[serde(default)]
    pub additions: Additions,
    /// The inputs whose gaps add a state to the model, and the time up to which they are sought.
    #[serde(default)]
    pub bridged: IndexMap<String, f64>,
    /// The readings that the fit left out, which are missing from the records.
    #[serde(default)]
    pub rejected: Vec<Rejected>,
    /// Of an ensemble's draws.
    #[serde(default)]
    pub seed: u64,
    #[serde(default)]
    pub mesh: Option<Arc<latentfem_fem::Mesh>>,
}

/// A column that a formula looks up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub series: Arc<Series>,
    pub along: Along,
    /// Which one, if it is along space.
    #[serde(default)]
    pub axis: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Along {
    Time,
    Space,
    Nothing,
}

/// How the rows of a file were given times, so that a later file can follow or extend it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub table: String,
    /// Its first rows, by which it is known again.
    pub opening: Vec<String>,
    /// For each run, the rows before its own, and those up to its end.
    pub rows: Vec<[usize; 2]>,
}

/// One sensor: a formula of the problem's observations, at a place if the data give one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub observation: usize,
    pub value: usize,
    /// Along the first, second and third axis, whatever their names.
    pub x: Option<f64>,
    #[serde(default)]
    pub y: Option<f64>,
    #[serde(default)]
    pub z: Option<f64>,
}

/// The coordinates that the data give, by axis.
pub(crate) type Site = [Option<f64>; 3];

/// A site as the key of a map.
pub(crate) fn key(site: Site) -> [Option<u64>; 3] {
    site.map(|at| at.map(f64::to_bits))
}

/// Such as `T at x = 1, y = 2`.
pub(crate) fn describe_site(name: &str, site: Site, axes: &[Axis]) -> String {
    let part =
        |(axis, at): (&Axis, Option<f64>)| Some(format!("{} = {}", axis.name, number(at?, 6)));
    let parts = Vec::from_iter(axes.iter().zip(site).filter_map(part));
    if parts.is_empty() { name.into() } else { format!("{name} at {}", parts.join(", ")) }
}

impl Channel {
    pub fn site(&self) -> Site {
        [self.x, self.y, self.z]
    }
}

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

/// All that the readings up to some time say of the state then, given these unknowns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub unknowns: Vec<f64>,
    pub mean: Vec<f64>,
    pub covariance: Arc<Sparse>,
    pub log_likelihood: f64,
    /// In place of the covariance: its root, by rows.
    #[serde(default)]
    pub root: Option<Arc<Vec<f64>>>,
    /// How many of the root's first columns stand for what a low rank has dropped.
    #[serde(default)]
    pub shadows: usize,
    /// How much the steps have stretched an ensemble.
    #[serde(default)]
    pub stretch: f64,
}

impl Carried {
    pub fn root(&self) -> Block {
        let rows = self.mean.len();
        match &self.root {
            Some(root) => Block { rows, width: root.len() / rows, data: root.to_vec() },
            None => Block::root_of(rows, &self.covariance),
        }
    }

    pub fn lower_triangle(&self) -> Sparse {
        let Some(root) = self.root.is_some().then(|| self.root()) else {
            return self.covariance.to_vec();
        };
        let pairs = (0..root.rows).flat_map(|i| (0..=i).map(move |j| (i, j)));
        pairs.map(|(i, j)| (i, j, crate::linalg::dot(root.row(i), root.row(j)))).collect()
    }
}

impl Evidence {
    pub fn input(&self, table: &str, column: &str) -> std::result::Result<Expr, Mistake> {
        let name = format!("{table}.{column}");
        let names: Vec<&str> = self.inputs.iter().map(|input| &input.series.name[..]).collect();
        let found = names.iter().position(|known| *known == name);
        Ok(self.inputs[found.ok_or_else(|| Mistake::unknown("saved input", &name, &names))?]
            .formula())
    }

    /// The same sensors, inputs and additions, with other records.
    pub fn with_records(&self, records: Vec<Record>) -> Self {
        Self {
            runs: self.runs.clone(),
            origin: self.origin,
            inputs: self.inputs.clone(),
            files: self.files.clone(),
            counts: self.counts.clone(),
            channels: self.channels.clone(),
            records,
            additions: self.additions.clone(),
            bridged: self.bridged.clone(),
            rejected: vec![],
            seed: self.seed,
            mesh: self.mesh.clone(),
        }
    }

    pub fn readings(&self) -> usize {
        self.records.iter().map(Record::count).sum()
    }
}

impl Input {
    pub fn formula(&self) -> Expr {
        let place = match self.along {
            Along::Time => Symbol::Time.into(),
            Along::Space => Symbol::Axis(self.axis).into(),
            Along::Nothing => Expr::ZERO,
        };
        Expr::lookup(self.series.clone(), place)
    }

    pub fn table(&self) -> &str {
        self.series.name.split('.').next().unwrap_or_default()
    }

    /// The mean time between its rows.
    pub fn spacing(&self, run: usize) -> f64 {
        let knots = self.series.knots(run);
        (knots[knots.len() - 1].0 - knots[0].0) / (knots.len() - 1).max(1) as f64
    }

    /// Loggers at different rates start and stop a row apart, so that much may be lacking.
    pub fn check_covers(&self, record: &Record, discrete: bool) -> Result<()> {
        let knots = self.series.knots(record.run);
        let known = [knots[0].0, knots[knots.len() - 1].0];
        let needed = [record.start, record.end()];
        let spacing = self.spacing(record.run);
        let slack = if knots.len() > 10 || discrete { spacing } else { 0.0 } + 1e-6 * spacing;
        if self.along != Along::Time
            || known[0] - slack <= needed[0] && needed[1] <= known[1] + slack
        {
            return Ok(());
        }
        let (name, table) = (self.series.name.clone(), self.table().to_owned());
        Err(Fault::Uncovered { name, table, known, needed }.at_key(&["data", self.table(), "file"]))
    }
}

/// Whether two times differ by rounding alone.
pub(super) fn same_time(a: f64, b: f64) -> bool {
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
}
