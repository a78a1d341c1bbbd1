//! Tables of readings. A column is interpreted only when it is asked for.

mod arrays;
mod body;
mod clocks;
mod grid;
mod header;
mod layout;
mod netcdf;
mod number;
mod ods;
mod record;
mod sections;
mod stamp;
mod text;
mod times;
mod worded;
mod workbook;

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use jiff::tz::TimeZone;

use crate::error::{Cell, Error, Result};
use crate::{array, files, names};
use number::Mark;
pub use stamp::{date, seconds_of};
pub use times::Times;

#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    /// The strftime codes of the timestamps.
    pub date_format: Option<String>,
    /// The IANA name of the zone in which timestamps that state none were written.
    pub timezone: Option<String>,
    /// A workbook's sheet, by name or by number from 1.
    pub sheet: Option<String>,
    /// The decimal mark, `.` or `,`.
    pub decimal: Option<char>,
    /// The columns that will be asked for. If one names a matrix, each of its entries is a row.
    pub wanted: Vec<String>,
}

#[derive(Debug)]
enum Column {
    /// The cells as written, each followed by a line feed.
    Text(String),
    Numbers(Vec<f64>),
    /// Seconds since 1970.
    Stamps(Vec<f64>),
}

#[derive(Debug)]
pub struct Table {
    file: PathBuf,
    headers: Vec<String>,
    columns: Vec<Column>,
    rows: usize,
    /// Each row's line, or empty where the file has no lines.
    lines: Vec<usize>,
    /// The lines that repeat the header.
    sections: Vec<usize>,
    /// For a column that was spread over axes which it lacks, the rows that repeat a value.
    copies: Vec<Vec<bool>>,
    mark: Mark,
    date_format: Option<String>,
    zone: Option<TimeZone>,
}

/// Reads delimited text, a workbook, or a NumPy, MATLAB or NetCDF file.
pub fn read_table(path: impl AsRef<Path>, options: &TableOptions) -> Result<Table> {
    read(path.as_ref(), array::list(path.as_ref())?.as_deref(), options)
}

/// The arrays, or if there are none the file.
pub(crate) fn read(
    path: &Path,
    arrays: Option<&[array::Array]>,
    options: &TableOptions,
) -> Result<Table> {
    if let Some(mark) = options.decimal.filter(|mark| !matches!(mark, '.' | ',')) {
        return Err(Error::BadDecimal { file: path.into(), mark });
    }
    let mut table = match arrays {
        Some(arrays) => arrays::read(path, arrays, &options.wanted)?,
        None => match files::head(path, 8)? {
            head if netcdf::is_netcdf(&head) => netcdf::read(path, &options.wanted)?,
            head if workbook::is_workbook(&head) => workbook::read(path, options)?,
            _ => text::read(path, options)?,
        },
    };
    if table.rows == 0 {
        return Err(Error::NoRows { file: path.into() });
    }
    table.mark = options.decimal.map_or(table.mark, |mark| Mark::Stated(mark as u8));
    table.date_format.clone_from(&options.date_format);
    if let Some(name) = &options.timezone {
        let unknown = || Error::UnknownZone { file: path.into(), name: name.clone() };
        table.zone = Some(clocks::zone(name).ok_or_else(unknown)?);
    }
    table.drop_overlaps();
    Ok(table)
}

impl Table {
    fn new(file: &Path, rows: usize, columns: impl IntoIterator<Item = (String, Column)>) -> Self {
        let (headers, columns) = columns.into_iter().unzip();
        Self {
            file: file.into(),
            headers,
            columns,
            rows,
            lines: vec![],
            sections: vec![],
            copies: vec![],
            mark: Mark::Likely(b'.'),
            date_format: None,
            zone: None,
        }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn headers(&self) -> &[String] {
        &self.headers
    }

    /// The column with this header, or the only one that differs in case and spacing alone.
    pub fn find(&self, header: &str) -> Option<usize> {
        names::find(header, &self.headers)
    }

    /// The line of the file that holds a row, counted from 1. In an array file, the row's number.
    pub fn line(&self, row: usize) -> usize {
        self.lines.get(row).copied().unwrap_or(row + 1)
    }

    /// Whether a cell only repeats another, because its variable lacks one of the grid's axes.
    pub fn is_copy(&self, row: usize, column: usize) -> bool {
        self.copies.get(column).and_then(|copies| copies.get(row)) == Some(&true)
    }

    /// A column's values, NaN where missing.
    pub fn numbers(&self, column: usize) -> Result<Vec<f64>> {
        match &self.columns[column] {
            Column::Text(text) => number::column(text, self.mark, |row| self.cell(row, column)),
            Column::Numbers(values) | Column::Stamps(values) => Ok(values.clone()),
        }
    }

    /// A column's cells as names.
    pub fn labels(&self, column: usize) -> Result<Vec<String>> {
        let labels = self.lossy_labels(column);
        // Two names that have lost their letters could not be told apart.
        match labels.iter().position(|label| names::is_illegible(label)) {
            Some(row) => Err(Error::Illegible(self.cell(row, column))),
            None => Ok(labels),
        }
    }

    /// The same where only some names are needed, so that the others may be illegible.
    pub fn lossy_labels(&self, column: usize) -> Vec<String> {
        cells(&self.spelled(column)).map(names::composed).collect()
    }

    /// A column's cells as text, each followed by a line feed.
    fn spelled(&self, column: usize) -> Cow<'_, str> {
        match &self.columns[column] {
            Column::Text(text) => text.into(),
            Column::Numbers(values) | Column::Stamps(values) => values
                .iter()
                .map(|v| if v.is_nan() { "\n".into() } else { format!("{v}\n") })
                .collect::<String>()
                .into(),
        }
    }

    /// The first rows as text.
    pub fn opening(&self, rows: usize) -> Vec<String> {
        let mut lines = vec![String::new(); rows.min(self.rows)];
        for column in &self.columns {
            for (row, line) in lines.iter_mut().enumerate() {
                *line += &match column {
                    Column::Text(text) => format!("{},", cells(text).nth(row).unwrap_or_default()),
                    Column::Numbers(values) | Column::Stamps(values) => format!("{},", values[row]),
                };
            }
        }
        lines
    }

    /// The column that passes a test, if just one does.
    fn only(&self, test: impl Fn(usize) -> bool) -> Option<usize> {
        let mut passing = (0..self.columns.len()).filter(|&column| test(column));
        passing.next().filter(|_| passing.next().is_none())
    }

    /// The text of a column's cells; nothing for a column of binary values.
    fn text(&self, column: usize) -> &str {
        if let Column::Text(text) = &self.columns[column] { text } else { "" }
    }

    fn cell(&self, row: usize, column: usize) -> Cell {
        Cell {
            file: self.file.clone(),
            line: self.line(row),
            column: self.headers[column].clone(),
            text: match &self.columns[column] {
                Column::Text(text) => cells(text).nth(row).unwrap_or_default().to_owned(),
                Column::Numbers(values) => values[row].to_string(),
                Column::Stamps(values) => date(values[row]),
            },
        }
    }
}

impl Column {
    fn from_strings(strings: &[String]) -> Self {
        Self::Text(strings.iter().map(|cell| cell.trim().replace('\n', " ") + "\n").collect())
    }
}

/// Splits text in which each cell is followed by a line feed.
fn cells(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    memchr::memchr_iter(b'\n', text.as_bytes()).map(move |end| {
        let cell = &text[start..end];
        start = end + 1;
        cell
    })
}
