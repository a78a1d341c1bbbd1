//! The problem's tables together: one clock, one list of runs, and the inputs that formulas use.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use latentfem_fem::System;
use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Expr, Fault as Mistake, Series, Symbol};

use super::evidence::{Along, Input};
use super::sheet::Sheet;
use super::{Film, is_timed};
use crate::error::{Fault, Result};

pub(super) struct Tables {
    pub sheets: IndexMap<String, Sheet>,
    pub runs: Option<Vec<String>>,
    pub origin: Option<f64>,
    pub inputs: Vec<Input>,
    files: Vec<(String, PathBuf)>,
}

/// The run of a row whose label is blank.
pub(super) const NO_RUN: u32 = u32::MAX;

impl Tables {
    /// Stands for a column before its file is read.
    pub fn placeholder(file: &ProblemFile, table: &str) -> std::result::Result<Expr, Mistake> {
        if !file.data.contains_key(table) {
            return Err(Mistake::unknown("data table", table, &Vec::from_iter(file.data.keys())));
        }
        Ok(Symbol::Run.into())
    }

    pub fn read(
        file: &ProblemFile,
        system: &System,
        folder: &Path,
        film: Option<&Film>,
    ) -> Result<Self> {
        let axis = system.problem.axes.first().map(|axis| axis.name.as_str());
        let (mut sheets, timed) = (IndexMap::new(), is_timed(system));
        for name in file.data.keys().filter(|name| film.is_none_or(|film| film.table != **name)) {
            sheets.insert(name.clone(), Sheet::read(name, file, folder, axis, timed)?);
        }
        let stamps = sheets.values().filter(|sheet| sheet.stamped).flat_map(|sheet| &sheet.times);
        let origin = stamps.flatten().copied().filter(|time| time.is_finite()).reduce(f64::min);
        let runs = number_runs(&mut sheets, film)?;
        for sheet in sheets.values_mut().filter(|_| timed) {
            if let (Some(times), Some(origin), true) = (&mut sheet.times, origin, sheet.stamped) {
                // Seconds since 1970 hold about a quarter of a microsecond, so drop the noise.
                times.iter_mut().for_each(|time| *time = ((*time - origin) * 1e6).round() / 1e6);
            }
            let one_for_each_run = sheet.rows() <= runs.as_ref().map_or(1, Vec::len);
            let counted =
                system.problem.discrete && (!sheet.spec.observe.is_empty() || !one_for_each_run);
            let dt = sheet.spec.dt.map(|dt| dt.0).or(counted.then_some(1.0));
            if let Some(dt) = dt.filter(|_| sheet.times.is_none()) {
                sheet.count_times(dt);
            }
        }
        let files = file.data.iter().map(|(name, table)| (name.clone(), folder.join(&table.file)));
        Ok(Self { sheets, runs, origin, inputs: vec![], files: files.collect() })
    }

    pub fn run_count(&self) -> usize {
        self.runs.as_ref().map_or(1, Vec::len)
    }

    pub fn hashes(&self) -> Result<IndexMap<String, String>> {
        let hash = |(name, path): &(String, PathBuf)| {
            let hash = latentfem_data::sha256(path);
            Ok((
                name.clone(),
                hash.map_err(|error| Fault::from(error).at_key(&["data", name, "file"]))?,
            ))
        };
        self.files.iter().map(hash).collect()
    }

    /// The formula for `table.column`.
    pub fn input(&mut self, table: &str, column: &str) -> std::result::Result<Expr, Mistake> {
        let name = format!("{table}.{column}");
        if let Some(input) = self.inputs.iter().find(|input| input.series.name == name) {
            return Ok(input.formula());
        }
        let sheet = self.sheets.get(table).ok_or(Fault::Unsuited("a video cannot be an input"));
        let input = sheet.and_then(|sheet| self.series(sheet, column, name));
        self.inputs.push(input.map_err(|fault| Mistake::Column(Box::new(fault)))?);
        Ok(self.inputs[self.inputs.len() - 1].formula())
    }

    fn series(
        &self,
        sheet: &Sheet,
        column: &str,
        name: String,
    ) -> std::result::Result<Input, Fault> {
        let mut rows = sheet.column(column)?;
        rows.retain(|(_, value)| !value.is_nan());
        let varying =
            |values: &&Vec<f64>| rows.iter().any(|&(row, _)| values[row] != values[rows[0].0]);
        let (along, places) =
            match (sheet.times.as_ref().filter(varying), sheet.places.as_ref().filter(varying)) {
                (Some(_), Some(_)) => return Err(Fault::AmbiguousInput(name)),
                (Some(times), None) => (Along::Time, Some(times)),
                (None, Some(places)) => (Along::Space, Some(places)),
                (None, None) => (Along::Nothing, None),
            };
        let mut knots = vec![vec![]; if sheet.runs.is_some() { self.run_count() } else { 1 }];
        for (row, value) in rows {
            let run = sheet.runs.as_ref().map_or(0, |runs| runs[row] as usize);
            if let Some(knots) = knots.get_mut(run) {
                knots.push((places.map_or(0.0, |places| places[row]), value));
            }
        }
        if along == Along::Nothing
            && knots.iter().any(|knots| knots.iter().any(|knot| *knot != knots[0]))
        {
            return Err(Fault::AmbiguousInput(name));
        }
        let series = Series::new(name.clone(), knots).ok_or(Fault::EmptyInput(name))?;
        Ok(Input { series: Arc::new(series), along })
    }
}

/// Gives each labelled row the index of its run, and returns the runs' names.
fn number_runs(
    sheets: &mut IndexMap<String, Sheet>,
    film: Option<&Film>,
) -> Result<Option<Vec<String>>> {
    // `1` and `1.0` are one run.
    let canonical =
        |label: &str| label.trim().parse::<f64>().map_or(label.trim().into(), |n| n.to_string());
    let labels = sheets.values().flat_map(|sheet| &sheet.labels).flatten();
    let labels: IndexSet<&String> = labels.filter(|label| !label.trim().is_empty()).collect();
    let mut names: IndexSet<String> = labels.iter().map(|label| canonical(label)).collect();
    let numbered = names.iter().all(|name| name.parse::<f64>().is_ok());
    if numbered {
        let number = |name: &String| name.parse::<f64>().unwrap_or_default();
        names.sort_by(|a, b| number(a).total_cmp(&number(b)));
    }
    let clips = film.map(Film::clip_names);
    let stems = clips.iter().flatten().map(|clip| Path::new(clip).file_stem().unwrap_or_default());
    let stems: IndexSet<String> = stems.map(|stem| stem.to_string_lossy().into()).collect();
    let index = |label: &str| {
        let (name, Some(clips)) = (canonical(label), &clips) else {
            return names.get_index_of(&canonical(label));
        };
        match numbered {
            true if names.len() == clips.len() => names.get_index_of(&name),
            true => name.parse().ok().filter(|&index| index < clips.len()),
            false => {
                stems.get_index_of(&name).or_else(|| clips.iter().position(|clip| *clip == name))
            }
        }
    };
    let indices: HashMap<String, _> =
        labels.iter().map(|&label| (label.clone(), index(label))).collect();
    for sheet in sheets.values_mut() {
        let run = |label: String| match indices.get(&label) {
            None => Ok(NO_RUN),
            Some(Some(index)) => Ok(*index as u32),
            Some(None) => {
                let count = clips.as_ref().map_or(0, Vec::len);
                Err(Fault::UnknownRun { label, count }.at(&sheet.place.child("file")))
            }
        };
        let runs = sheet.labels.take().map(|labels| labels.into_iter().map(run).collect());
        sheet.runs = runs.transpose()?;
    }
    Ok(match film {
        Some(film) => clips.filter(|_| film.frames.has_run_axis),
        None => (!names.is_empty()).then(|| names.into_iter().collect()),
    })
}
