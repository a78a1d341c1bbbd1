//! The estimated fields, and the arrays of `fields.npz`.

use std::io::{Seek, Write};
use std::ops::Range;

use latentfem_data::NpzWriter;

use super::Places;
use super::spill::Spill;
use crate::input::Study;

/// For each run, a row of `Fields::width` values at each of its times.
pub(crate) type Layer = Vec<Vec<f64>>;

pub(crate) struct Fields {
    /// For each run.
    pub times: Vec<Vec<f64>>,
    pub axes: Vec<String>,
    pub places: Places,
    pub layouts: Vec<Layout>,
    pub width: usize,
    /// By the suffix of their arrays' names: `mean`, `sd`, ...
    pub layers: Vec<(&'static str, Layer)>,
    pub draws: Vec<Layer>,
    /// The times and layers in full, where those above are thinned for the report.
    whole: Option<(Vec<Vec<f64>>, Vec<Spill>)>,
    pub has_runs: bool,
    pub has_time: bool,
}

/// Where one field lies in a row.
pub(crate) struct Layout {
    pub name: String,
    pub columns: Range<usize>,
    pub spatial: bool,
    pub size: Option<usize>,
}

/// An array that is made as it is read.
pub(super) struct Stream<'a> {
    pub name: String,
    pub shape: Vec<usize>,
    /// The names of its axes.
    dimensions: Vec<String>,
    pub values: Box<dyn Iterator<Item = f64> + 'a>,
}

impl Fields {
    /// As yet with no runs.
    pub fn new(study: &Study, places: Places) -> Self {
        let (problem, mut width) = (study.problem(), 0);
        let layout = |field: &latentfem_lang::Field| {
            let first = width;
            width += places.of(field).len() * field.components.len();
            let spatial = !problem.axes.is_empty() && !field.random;
            Layout { name: field.name.clone(), columns: first..width, spatial, size: field.size }
        };
        let layouts = problem.fields.iter().map(layout).collect();
        Self {
            times: vec![],
            axes: problem.axes.iter().map(|axis| axis.name.clone()).collect(),
            places,
            layouts,
            width,
            layers: vec![],
            draws: vec![],
            whole: None,
            has_runs: study.evidence.runs.is_some(),
            has_time: study.is_timed(),
        }
    }

    pub fn layer(&self, suffix: &str) -> &Layer {
        &self.layers.iter().find(|layer| layer.0 == suffix).expect("the layer was estimated").1
    }

    pub fn layer_mut(&mut self, suffix: &'static str) -> &mut Layer {
        let index = self.layers.iter().position(|layer| layer.0 == suffix).unwrap_or_else(|| {
            self.layers.push((suffix, vec![]));
            self.layers.len() - 1
        });
        &mut self.layers[index].1
    }

    /// Takes layers that are in files, run after run, and holds only enough rows for the report.
    pub(super) fn adopt(&mut self, layers: Vec<(&'static str, Spill)>) {
        const HELD: usize = 1 << 20;
        let (times, mut first) = (std::mem::take(&mut self.times), 0);
        let stride = (times.iter().map(Vec::len).sum::<usize>() * self.width).div_ceil(HELD);
        for times in &times {
            let is_held = |&row: &usize| row % stride == 0 || row + 1 == times.len();
            let held = Vec::from_iter((0..times.len()).filter(is_held));
            self.times.push(held.iter().map(|&row| times[row]).collect());
            for (suffix, spill) in &layers {
                let row = |row: &usize| spill.values(first + row..first + row + 1, 0..self.width);
                let values = held.iter().flat_map(row).collect();
                self.layer_mut(suffix).push(values);
            }
            first += times.len();
        }
        self.whole = Some((times, layers.into_iter().map(|layer| layer.1).collect()));
    }

    /// One of the first run's rows, in a layer.
    pub(super) fn row(&self, layer: usize, row: usize) -> Vec<f64> {
        match &self.whole {
            Some((_, spills)) => spills[layer].values(row..row + 1, 0..self.width).collect(),
            None => self.layers[layer].1[0][row * self.width..][..self.width].into(),
        }
    }

    pub(super) fn all_times(&self) -> &[Vec<f64>] {
        self.whole.as_ref().map_or(&self.times, |whole| &whole.0)
    }

    /// The longest run's times, and for each run the row at which its own begin, if every run's
    /// times are a stretch of them.
    fn shared_times(&self) -> (&[f64], Option<Vec<usize>>) {
        let longest =
            self.all_times().iter().max_by_key(|times| times.len()).map_or(&[][..], Vec::as_slice);
        let first = |times: &Vec<f64>| {
            let first =
                times.first().map_or(0, |&first| longest.partition_point(|&time| time < first));
            longest[first..].starts_with(times).then_some(first)
        };
        (longest, self.all_times().iter().map(first).collect())
    }

    pub(super) fn arrays(&self) -> Vec<Stream<'_>> {
        let (longest, firsts) = self.shared_times();
        let (runs, rows) = (self.times.len(), longest.len());
        let mut streams = vec![];
        let mut add = |name: String, axes: Vec<(String, usize)>, values| {
            let (dimensions, shape) = axes.into_iter().unzip();
            streams.push(Stream { name, shape, dimensions, values });
        };
        let run = || ("run".to_owned(), runs);
        let time = || (if firsts.is_some() { "t" } else { "step" }.to_owned(), rows);
        let names =
            if self.places.grid.is_some() { self.axes.clone() } else { vec!["node".into()] };
        let space = Vec::from_iter(names.into_iter().zip(self.places.shape()));
        if self.has_time && firsts.is_some() {
            add(
                "t".into(),
                vec![time()],
                Box::new(longest.iter().copied()) as Box<dyn Iterator<Item = f64>>,
            );
        } else if self.has_time {
            let own = self.all_times().iter().flat_map(move |times| {
                times.iter().copied().chain(std::iter::repeat(f64::NAN)).take(rows)
            });
            add("t".into(), vec![run(), time()], Box::new(own));
        }
        for (axis, name) in self.axes.iter().enumerate() {
            let listed = self.places.grid.as_ref().map(|grid| grid[axis].clone());
            let values = listed.unwrap_or_else(|| self.places.coordinates(axis));
            add(
                name.clone(),
                vec![space[axis % space.len()].clone()],
                Box::new(values.into_iter()),
            );
        }
        let (time, firsts) = (time(), firsts.unwrap_or(vec![0; runs]));
        for layout in &self.layouts {
            let axes = [self.has_runs.then(run), self.has_time.then(|| time.clone())];
            let space = space.iter().filter(|_| layout.spatial).cloned();
            let components = layout.size.map(|size| (format!("{}_component", layout.name), size));
            let shape = Vec::from_iter(axes.into_iter().flatten().chain(space).chain(components));
            for (index, (suffix, layer)) in self.layers.iter().enumerate() {
                let spill = self.whole.as_ref().map(|whole| &whole.1[index]);
                let values = self.values(layer, spill, layout, firsts.clone(), rows);
                add(
                    format!("{}_{suffix}", layout.name),
                    shape.clone(),
                    self.masked(layout, values),
                );
            }
            if !self.draws.is_empty() {
                let firsts = firsts.clone();
                let values = self
                    .draws
                    .iter()
                    .flat_map(move |draw| self.values(draw, None, layout, firsts.clone(), rows));
                add(
                    format!("{}_draws", layout.name),
                    [&[("draw".to_owned(), self.draws.len())], &shape[..]].concat(),
                    self.masked(layout, values),
                );
            }
        }
        streams
    }

    /// For each array, the names of its axes.
    pub(super) fn dimensions(&self) -> serde_json::Value {
        self.arrays().into_iter().map(|stream| (stream.name, stream.dimensions)).collect()
    }

    /// With NaN at the places outside the mesh.
    fn masked<'a>(
        &'a self,
        layout: &'a Layout,
        values: impl Iterator<Item = f64> + 'a,
    ) -> Box<dyn Iterator<Item = f64> + 'a> {
        let places = (0..layout.columns.len()).map(|column| column / layout.size.unwrap_or(1));
        let outside = places.map(|place| self.places.is_outside(place));
        if !layout.spatial || !outside.clone().any(|is_outside| is_outside) {
            return Box::new(values);
        }
        Box::new(
            values
                .zip(outside.cycle())
                .map(|(value, is_outside)| if is_outside { f64::NAN } else { value }),
        )
    }

    /// One field of every run, with NaN at the times that a run lacks.
    fn values<'a>(
        &'a self,
        layer: &'a Layer,
        spill: Option<&'a Spill>,
        layout: &'a Layout,
        firsts: Vec<usize>,
        rows: usize,
    ) -> impl Iterator<Item = f64> + 'a {
        let mut passed = 0;
        layer.iter().zip(self.all_times()).zip(firsts).flat_map(move |((run, times), first)| {
            let blank = |rows: usize| std::iter::repeat_n(f64::NAN, rows * layout.columns.len());
            let (columns, own) = (|| layout.columns.clone(), passed..passed + times.len());
            passed = own.end;
            let spilled = spill.map(|spill| spill.values(own, columns())).into_iter().flatten();
            let held = if spill.is_none() { &run[..] } else { &[] };
            let held = held.chunks(self.width).flat_map(move |row| row[columns()].iter().copied());
            blank(first).chain(spilled).chain(held).chain(blank(rows - first - times.len()))
        })
    }

    pub(super) fn write(&self, file: impl Write + Seek) -> std::io::Result<()> {
        let mut writer = NpzWriter::new(file);
        for Stream { name, shape, values, .. } in self.arrays() {
            writer.add(&name, &shape, values)?;
        }
        writer.finish().map(drop)
    }
}
