//! One table of the problem: its columns under their new names, and its rows' coordinates.

use std::path::PathBuf;

use indexmap::IndexMap;
use latentfem_data::{Data, Table, TableOptions, Times, is_illegible, plain};
use latentfem_lang::schema::{DataTable, ProblemFile};
use latentfem_lang::{Axis, Place, choices};

use super::evidence::{Counted, Site, key};
use crate::error::{Fault, Result};

pub(super) struct Sheet {
    pub spec: DataTable,
    pub place: Place,
    pub path: PathBuf,
    table: Table,
    /// Of a long table: each sensor's rows, and the values of all rows.
    sensors: IndexMap<String, Vec<usize>>,
    values: Vec<f64>,
    pub times: Option<Vec<f64>>,
    /// Whether the times are still seconds since 1970.
    pub stamped: bool,
    /// By axis.
    pub places: [Option<Vec<f64>>; 3],
    pub labels: Option<Vec<String>>,
    /// The run of each row, once the labels of all tables are known.
    pub runs: Option<Vec<u32>>,
}

impl Sheet {
    pub fn read(
        name: &str,
        file: &ProblemFile,
        data: &Data,
        axes: &[Axis],
        timed: bool,
        follows: bool,
    ) -> Result<Self> {
        let (spec, place) = (file.data[name].clone(), Place::of(&["data", name]));
        let framing = [
            ("array", spec.array.is_some()),
            ("size", spec.size.is_some()),
            ("crop", spec.crop.is_some()),
            ("corners", spec.corners.is_some()),
            ("mask", spec.mask.is_some()),
        ];
        if let Some((key, _)) = framing.into_iter().find(|&(_, given)| given) {
            let message =
                "this key is for a video, with observe.frames = \"decode(...)\"; remove it";
            return Err(Fault::Unsuited(message).at(&place.child(key)));
        }
        let DataTable { date_format, timezone, sheet, decimal, .. } = spec.clone();
        let at_file = |error: latentfem_data::Error| Fault::from(error).at(&place.child("file"));
        let wanted = Vec::from_iter(spec.observe.keys().chain(spec.rename.values()).cloned());
        let options = TableOptions { date_format, timezone, sheet, decimal, wanted };
        let table = data.table(&options).map_err(at_file)?;
        let mut sheet = Self {
            spec,
            place: place.clone(),
            path: data.path().into(),
            table,
            sensors: IndexMap::new(),
            values: vec![],
            times: None,
            stamped: false,
            places: Default::default(),
            labels: None,
            runs: None,
        };
        if let Some(long) = &sheet.spec.long {
            let find =
                |header: &str| sheet.find(header).map_err(|fault| fault.at(&place.child("long")));
            let (names, values) = (find(&long.names)?, find(&long.values)?);
            sheet.sensors = rows_by_name(sheet.table.lossy_labels(names), &options.wanted);
            sheet.values = sheet.table.numbers(values).map_err(at_file)?;
            // Where rows are counted for times, two sensors taken for one would lengthen the record.
            let is_counted = sheet.spec.dt.is_some() || sheet.coordinate("t", file).is_none();
            let longest =
                sheet.sensors.iter().max_by_key(|(name, rows)| (rows.len(), !is_illegible(name)));
            if timed && is_counted && longest.is_some_and(|(name, _)| is_illegible(name)) {
                sheet.table.labels(names).map_err(at_file)?;
            }
        }
        for (ours, theirs) in sheet.spec.rename.clone() {
            match sheet.find(&theirs) {
                Err(_) if sheet.is_sensor(&theirs) => {}
                // A later file may lack some columns, or hold them under our names.
                Err(_) if follows && !sheet.may_be_lost(&theirs) => {
                    drop(sheet.spec.rename.shift_remove(&ours))
                }
                found => drop(found.map_err(|fault| fault.at(&place.child("rename").child(ours)))?),
            }
        }
        let labels = sheet.coordinate("run", file).map(|column| sheet.table.labels(column));
        sheet.labels = labels.transpose().map_err(at_file)?;
        for (index, axis) in axes.iter().enumerate() {
            let column = sheet.coordinate(&axis.name, file);
            let places = column.map(|column| sheet.table.numbers(column)).transpose();
            sheet.places[index] = places.map_err(at_file)?;
        }
        if let Some(column) =
            sheet.coordinate("t", file).filter(|_| timed && sheet.spec.dt.is_none())
        {
            let (times, stamped) = match sheet.table.times(column).map_err(at_file)? {
                Times::Numbers(times) => (without_codes(times), false),
                Times::Stamps(times) => (times, true),
            };
            let has_other_keys =
                sheet.labels.is_some() || sheet.spec.long.is_some() || sheet.site(0) != [None; 3];
            if !stamped && !has_other_keys {
                sheet.table.check_restarts(column, &times).map_err(at_file)?;
            }
            (sheet.times, sheet.stamped) = (Some(times), stamped);
        }
        Ok(sheet)
    }

    pub fn rows(&self) -> usize {
        self.table.rows()
    }

    pub fn site(&self, row: usize) -> Site {
        self.places.each_ref().map(|places| Some(places.as_ref()?[row]))
    }

    pub fn line(&self, row: usize) -> usize {
        self.table.line(row)
    }

    pub fn no_time(&self) -> Fault {
        Fault::NoTime { file: self.path.clone(), headers: self.table.headers().join(", ") }
    }

    /// A header in another letter case counts, unless it means something else: `T` is not `t`.
    fn coordinate(&self, name: &str, file: &ProblemFile) -> Option<usize> {
        if let Some(header) = self.spec.rename.get(name) {
            return self.table.find(header);
        }
        let headers = self.table.headers();
        let unclaimed = |&column: &usize| {
            let header = &headers[column];
            let observed =
                self.spec.observe.keys().chain(self.spec.rename.values()).any(|key| key == header);
            !observed && !file.fields.contains_key(header)
        };
        (headers.iter().position(|header| header == name))
            .or_else(|| self.table.time_column().filter(|_| name == "t").filter(unclaimed))
            .or_else(|| self.table.find(name).filter(unclaimed))
    }

    pub fn has(&self, name: &str) -> bool {
        let header = self.header(name);
        self.is_sensor(header) || self.table.find(header).is_some() || self.may_be_lost(header)
    }

    pub fn has_readings(&self) -> bool {
        self.spec.observe.keys().any(|name| self.has(name))
    }

    fn is_sensor(&self, name: &str) -> bool {
        self.sensors.contains_key(name)
    }

    fn has_illegible_names(&self) -> bool {
        self.table.headers().iter().chain(self.sensors.keys()).any(|name| is_illegible(name))
    }

    /// Whether an illegible name may stand for this one, which must then not pass for absent.
    fn may_be_lost(&self, name: &str) -> bool {
        !name.is_ascii() && self.has_illegible_names()
    }

    fn find(&self, header: &str) -> std::result::Result<usize, Fault> {
        self.table.find(header).ok_or_else(|| {
            let known = self.spec.rename.keys().filter(|ours| *ours != header);
            let known: indexmap::IndexSet<_> =
                self.table.headers().iter().chain(known).chain(self.sensors.keys()).collect();
            let mut choices = choices(header, &Vec::from_iter(known));
            if self.has_illegible_names() {
                choices += "; the file is not in UTF-8, so save it as \"CSV UTF-8\"";
            }
            Fault::NoColumn { file: self.path.clone(), name: header.into(), choices }
        })
    }

    /// (row, value) for a column under its original or its new name. NaN is missing.
    pub fn column(&self, name: &str) -> std::result::Result<Vec<(usize, f64)>, Fault> {
        let header = self.header(name);
        Ok(match self.sensors.get(header).filter(|_| !is_illegible(header)) {
            Some(rows) => rows.iter().map(|&row| (row, self.values[row])).collect(),
            None => self.table.numbers(self.find(header)?)?.into_iter().enumerate().collect(),
        })
    }

    /// The same without the values that a grid only repeats, so that each reading counts once.
    pub fn readings(&self, name: &str) -> std::result::Result<Vec<(usize, f64)>, Fault> {
        let mut rows = self.column(name)?;
        if let Some(column) = self.table.find(self.header(name)) {
            rows.retain(|&(row, _)| !self.table.is_copy(row, column));
        }
        Ok(rows)
    }

    fn header<'a>(&'a self, name: &'a str) -> &'a str {
        self.spec.rename.get(name).map_or(name, String::as_str)
    }

    /// Numbers the rows of each run, `dt` apart. Rows at other places share their time. They follow
    /// those of the `earlier` files, unless this is one of those grown longer.
    pub fn count_times(&mut self, dt: f64, runs: usize, earlier: &[Counted]) -> Counted {
        const OPENING: usize = 16;
        let (table, opening) = (self.place.key[1].clone(), self.table.opening(OPENING));
        let grown = earlier.iter().rfind(|file| opening.starts_with(&file.opening));
        let before = |run: usize| match grown {
            Some(file) => file.rows.get(run).map_or(0, |rows| rows[0]),
            None => earlier.last().and_then(|file| file.rows.get(run)).map_or(0, |rows| rows[1]),
        };
        let mut rows = Vec::from_iter((0..runs).map(|run| [before(run); 2]));
        let mut counts = std::collections::HashMap::new();
        let mut sensors = vec![0; self.rows()];
        for (sensor, rows) in self.sensors.values().enumerate() {
            rows.iter().for_each(|&row| sensors[row] = sensor);
        }
        let time = |row: usize| {
            let run = self.runs.as_ref().map_or(0, |runs| runs[row] as usize);
            let x = key(self.site(row));
            let count = counts.entry((run, x, sensors[row])).or_insert(before(run));
            *count += 1;
            rows.get_mut(run).into_iter().for_each(|rows| rows[1] = rows[1].max(*count));
            (*count - 1) as f64 * dt
        };
        self.times = Some((0..self.rows()).map(time).collect());
        Counted { table, opening, rows }
    }
}

/// A name typed in another case is the same sensor, unless both are wanted.
fn rows_by_name(names: Vec<String>, wanted: &[String]) -> IndexMap<String, Vec<usize>> {
    let mut written = IndexMap::<_, Vec<_>>::new();
    names
        .into_iter()
        .enumerate()
        .for_each(|(row, name)| written.entry(name).or_default().push(row));
    // `Ts` and `T_s` may well be two sensors.
    let plain = |name: &str| Vec::from_iter(name.split('_').map(plain));
    let meant: IndexMap<_, _> = wanted.iter().map(|name| (plain(name), name)).collect();
    let mut sensors = IndexMap::<_, Vec<_>>::new();
    for (name, rows) in written {
        let other = meant.get(&plain(&name)).filter(|_| !wanted.contains(&name));
        sensors.entry(other.map_or(name, |&other| other.clone())).or_default().extend(rows);
    }
    sensors.values_mut().for_each(|rows| rows.sort());
    sensors
}

/// A lone -999 among the times is a logger's code for a blank.
fn without_codes(mut times: Vec<f64>) -> Vec<f64> {
    let is_code = |time: f64| time < 0.0 && crate::guard::is_sure_code(time);
    let earliest = times.iter().copied().filter(|&time| !is_code(time)).fold(f64::MAX, f64::min);
    times
        .iter_mut()
        .filter(|time| **time < 2.0 * earliest.min(0.0) && is_code(**time))
        .for_each(|time| *time = f64::NAN);
    times
}
