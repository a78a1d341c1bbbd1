//! The problem's tables together: one clock, one list of runs, and the inputs that formulas use.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use indexmap::{IndexMap, IndexSet};
use latentfem_data::Data;
use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Expr, Fault as Mistake, Problem, Series, Symbol};

use super::evidence::Counted;
use super::sheet::Sheet;
use super::{Along, Evidence, Film, Input};
use crate::error::{Fault, Result};

pub(super) struct Tables<'a> {
    /// What a saved run holds, if these tables follow it.
    pub earlier: Option<&'a Evidence>,
    pub counts: Vec<Counted>,
    pub sheets: IndexMap<String, Sheet>,
    pub runs: Option<Vec<String>>,
    pub origin: Option<f64>,
    pub inputs: Vec<Input>,
    files: IndexMap<String, Data>,
}

/// The run of a row whose label is blank.
pub(super) const NO_RUN: u32 = u32::MAX;

impl<'a> Tables<'a> {
    /// Stands for a column before its file is read.
    pub fn placeholder(file: &ProblemFile, table: &str) -> std::result::Result<Expr, Mistake> {
        if !file.data.contains_key(table) {
            return Err(Mistake::unknown("data table", table, &Vec::from_iter(file.data.keys())));
        }
        Ok(Symbol::Run.into())
    }

    pub fn read(
        file: &ProblemFile,
        problem: &Problem,
        stated: &crate::Problem,
        film: Option<&Film>,
        earlier: Option<&'a Evidence>,
    ) -> Result<Self> {
        let files = IndexMap::from_iter(
            file.data.keys().map(|name| (name.clone(), stated.data(name, file))),
        );
        let (mut sheets, timed) = (IndexMap::new(), problem.is_timed());
        for name in file.data.keys().filter(|name| film.is_none_or(|film| film.table != **name)) {
            sheets.insert(
                name.clone(),
                Sheet::read(name, file, &files[name], &problem.axes, timed, earlier.is_some())?,
            );
        }
        let stamps = sheets.values().filter(|sheet| sheet.stamped).flat_map(|sheet| &sheet.times);
        let origin = stamps.flatten().copied().filter(|time| time.is_finite()).reduce(f64::min);
        let origin = earlier.and_then(|earlier| earlier.origin).or(origin);
        let named = earlier.and_then(|earlier| earlier.runs.as_deref()).unwrap_or_default();
        let runs = number_runs(&mut sheets, film, named)?;
        let run_count = runs.as_ref().map_or(1, Vec::len);
        let mut counts = earlier.map_or(vec![], |earlier| earlier.counts.clone());
        for (name, sheet) in sheets.iter_mut().filter(|_| timed) {
            if let (Some(times), Some(origin), true) = (&mut sheet.times, origin, sheet.stamped) {
                // Seconds since 1970 hold about a quarter of a microsecond, so drop the noise.
                times.iter_mut().for_each(|time| *time = ((*time - origin) * 1e6).round() / 1e6);
            }
            let mut own = Vec::from_iter(counts.extract_if(.., |file| file.table == *name));
            let is_series =
                !sheet.spec.observe.is_empty() || sheet.rows() > run_count || !own.is_empty();
            let dt = sheet.spec.dt.map(|dt| dt.0);
            let dt = dt.or((problem.discrete && is_series).then_some(1.0));
            if let Some(dt) = dt.filter(|_| sheet.times.is_none()) {
                let counted = sheet.count_times(dt, run_count, &own);
                own.truncate(1);
                own.push(counted);
            }
            counts.append(&mut own);
        }
        Ok(Self { earlier, counts, sheets, runs, origin, inputs: vec![], files })
    }

    pub fn run_count(&self) -> usize {
        self.runs.as_ref().map_or(1, Vec::len)
    }

    /// Where each file is, from any folder.
    pub fn locations(&self) -> IndexMap<String, String> {
        let mut all = self.earlier.map_or_else(IndexMap::new, |earlier| earlier.files.clone());
        for (name, data) in &self.files {
            let Data::File(path) = data else {
                all.shift_remove(name);
                continue;
            };
            let path = std::path::absolute(path).unwrap_or_else(|_| path.clone());
            all.insert(name.clone(), path.to_string_lossy().into());
        }
        all
    }

    pub fn hashes(&self) -> Result<IndexMap<String, String>> {
        let hash = |(name, data): (&String, &Data)| {
            let hash = data.sha256();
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
        let mut saved = self.earlier.iter().flat_map(|earlier| &earlier.inputs);
        let saved = saved.find(|input| input.series.name == name);
        let input = match (self.sheets.get(table), saved) {
            (sheet, Some(saved)) if !sheet.is_some_and(|sheet| sheet.has(column)) => {
                Ok(saved.clone())
            }
            (Some(sheet), _) => self.series(sheet, column, name, saved),
            (None, _) => Err(Fault::Unsuited("an input must come from a table that is read")),
        };
        self.inputs.push(input.map_err(|fault| Mistake::Column(Box::new(fault)))?);
        Ok(self.inputs[self.inputs.len() - 1].formula())
    }

    fn series(
        &self,
        sheet: &Sheet,
        column: &str,
        name: String,
        saved: Option<&Input>,
    ) -> std::result::Result<Input, Fault> {
        let mut rows = sheet.column(column)?;
        rows.retain(|(_, value)| !value.is_nan());
        let varying =
            |values: &&Vec<f64>| rows.iter().any(|&(row, _)| values[row] != values[rows[0].0]);
        let goes_on = saved.is_some_and(|saved| saved.along == Along::Time);
        let times = sheet.times.as_ref().filter(|times| goes_on || varying(times));
        let axes = (0..3).filter(|&axis| sheet.places[axis].as_ref().filter(varying).is_some());
        let (along, axis, places) = match (times, &Vec::from_iter(axes)[..]) {
            (Some(times), []) => (Along::Time, 0, Some(times)),
            (None, &[axis]) => (Along::Space, axis, sheet.places[axis].as_ref()),
            (None, []) => (Along::Nothing, 0, None),
            _ => return Err(Fault::AmbiguousInput(name)),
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
        let input = match saved.filter(|saved| saved.along == along) {
            Some(saved) => saved.continued(knots),
            None => Series::new(name.clone(), knots).map(|series| Input {
                series: Arc::new(series),
                along,
                axis,
            }),
        };
        input.ok_or(Fault::EmptyInput(name))
    }
}

/// Gives each labelled row the index of its run, and returns the runs' names, the `earlier` first.
fn number_runs(
    sheets: &mut IndexMap<String, Sheet>,
    film: Option<&Film>,
    earlier: &[String],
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
    let names: IndexSet<String> = earlier.iter().cloned().chain(names).collect();
    let mut spellings = HashMap::new();
    for name in &names {
        if let Some(other) = spellings.insert(latentfem_data::plain(name), name) {
            return Err(Fault::RunSpelling(other.clone(), name.clone()).at_key(&["data"]));
        }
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
