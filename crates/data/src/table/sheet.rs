//! Workbooks: xlsx, xlsb, xls and ods.

use std::io::Cursor;
use std::path::Path;

use calamine::{Data, Range, Reader};

use super::Table;
use super::body::Body;
use super::layout::{Layout, SAMPLE_ROWS};
use super::number::Mark;
use super::record::Record;
use super::stamp::DAY;
use crate::error::{Error, InFile, Result};
use crate::files;

/// Whether the file is a zip archive or a compound document, whatever its extension says.
pub(super) fn is_workbook(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(b"\xd0\xcf\x11\xe0")
}

/// Reads the named sheet, or else the only one that holds a table.
pub(super) fn read(path: &Path, wanted: Option<&str>) -> Result<Table> {
    let bytes = files::head(path, u64::MAX)?;
    let mut book =
        calamine::open_workbook_auto_from_rs(Cursor::new(&bytes[..])).or_damaged(path)?;
    let sheets = book.sheet_names();
    let mut read = |name: &String| table(path, &book.worksheet_range(name).or_damaged(path)?);
    let no_rows = || Error::NoRows { file: path.into() };
    if let Some(wanted) = wanted {
        let named =
            sheets.iter().find(|name| name.trim().to_lowercase() == wanted.trim().to_lowercase());
        let numbered = || sheets.get(wanted.parse::<usize>().ok()?.checked_sub(1)?);
        let Some(name) = named.or_else(numbered) else {
            let problem = format!("there is no sheet `{wanted}`");
            return Err(Error::Sheet { file: path.into(), problem, sheets });
        };
        return read(name)?.ok_or_else(no_rows);
    }
    let mut tables: Vec<_> =
        sheets.iter().filter_map(|name| Some((name, read(name).transpose()?))).collect();
    // A cover or a page of notes may hold a stray number, but no two columns of them.
    let is_real =
        |table: &Result<Table>| table.as_ref().is_ok_and(|t| t.rows > 1 && t.columns.len() > 1);
    if tables.iter().any(|(_, table)| is_real(table)) {
        tables.retain(|(_, table)| table.is_err() || is_real(table));
    }
    if tables.len() > 1 {
        let sheets = tables.into_iter().map(|(name, _)| name.clone()).collect();
        let problem = "several sheets hold tables".to_owned();
        return Err(Error::Sheet { file: path.into(), problem, sheets });
    }
    tables.pop().ok_or_else(no_rows)?.1
}

fn table(path: &Path, range: &Range<Data>) -> Result<Option<Table>> {
    let first_line = range.start().map_or(1, |(row, _)| row as usize + 1);
    let records = || {
        range
            .rows()
            .zip(first_line..)
            .map(|(row, line)| Record::from_cells(line, row.iter().map(text)))
    };
    let sample: Vec<Record> = records().take(SAMPLE_ROWS).collect();
    let Some(layout) = Layout::find(&sample, false) else { return Ok(None) };
    let mut body = Body::new(path, &layout, &sample);
    records().skip(layout.start).try_for_each(|record| body.push(&record))?;
    Ok(Some(body.finish(Mark::PointByDefault)))
}

/// A cell in a spelling that has one reading.
fn text(cell: &Data) -> String {
    match cell {
        // A fourth decimal keeps "1.234" from passing for grouped thousands.
        Data::Float(value) => match value.to_string() {
            text if text.rfind('.').is_some_and(|point| point + 4 == text.len()) => text + "0",
            text => text,
        },
        Data::Bool(value) => u8::from(*value).to_string(),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 => {
            clock(time.as_f64() * DAY)
        }
        Data::DateTime(time) => match time.to_ymd_hms_milli() {
            (year, month, day, 0, 0, 0, 0) => format!("{year}-{month:02}-{day:02}"),
            (year, month, day, hour, minute, second, milli) => {
                format!("{year}-{month:02}-{day:02} {hour}:{minute:02}:{second:02}.{milli:03}")
            }
        },
        Data::DurationIso(text) => text
            .parse()
            .map_or(text.clone(), |span: jiff::SignedDuration| clock(span.as_secs_f64())),
        other => other.to_string(),
    }
}

fn clock(seconds: f64) -> String {
    let milli = (seconds * 1e3).round() as i64;
    format!(
        "{}:{:02}:{:02}.{:03}",
        milli / 3_600_000,
        milli / 60_000 % 60,
        milli / 1000 % 60,
        milli % 1000
    )
}
