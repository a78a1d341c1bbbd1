//! Workbooks: xlsx, xlsb, xls and ods.

use std::collections::HashSet;
use std::io::{self, BufReader, Cursor, Read};
use std::path::Path;

use calamine::{Data, DataRef, Reader, SheetType, Sheets, Xls, XlsError, XlsOptions};

use super::body::Body;
use super::layout::{Layout, SAMPLE_ROWS};
use super::number::Mark;
use super::record::Record;
use super::stamp::DAY;
use super::{Table, TableOptions, ods};
use crate::error::{Error, InFile, Result};
use crate::{files, limits, names};

type Book<'a> = Sheets<Cursor<&'a [u8]>>;
/// The cells that are not blank, each at its row and column.
type Cells = Vec<((u32, u32), Data)>;

const COMPOUND: &[u8] = b"\xd0\xcf\x11\xe0";
const FAR_CELLS: &str = "Delete the cells far from the table";

/// Whether the file is a zip archive or a compound document, whatever its extension says.
pub(super) fn is_workbook(head: &[u8]) -> bool {
    head.starts_with(b"PK\x03\x04") || head.starts_with(COMPOUND)
}

/// Reads the named sheet, or else the only one that holds a table.
pub(super) fn read(path: &Path, options: &TableOptions) -> Result<Table> {
    let bytes = files::head(path, u64::MAX)?;
    let mut book = open(path, &bytes)?;
    let grids = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let (grids, sheets) = (Vec::from_iter(grids.map(|own| own.name.clone())), book.sheet_names());
    let mut read =
        |name: &String| table(path, name, cells(path, &mut book, name)?, &options.wanted);
    let no_rows = || Error::NoRows { file: path.into() };
    if let Some(wanted) = &options.sheet {
        let index =
            names::find(wanted, &sheets).or_else(|| wanted.parse::<usize>().ok()?.checked_sub(1));
        let Some(name) = index.and_then(|index| sheets.get(index)) else {
            let problem = format!("there is no sheet `{wanted}`");
            return Err(Error::Sheet { file: path.into(), problem, sheets });
        };
        return read(name)?.ok_or_else(no_rows);
    }
    let mut tables: Vec<_> =
        grids.iter().filter_map(|name| Some((name, read(name).transpose()?))).collect();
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

fn open<'a>(path: &Path, bytes: &'a [u8]) -> Result<Book<'a>> {
    let unreadable = || {
        let what = "an archive that is no workbook, or is damaged, locked or too large,";
        Error::unsupported(path, what, "Unzip it, or save it again with no password")
    };
    if !bytes.starts_with(COMPOUND) {
        check_archive(path, bytes)?;
        return calamine::open_workbook_auto_from_rs(Cursor::new(bytes)).map_err(|_| unreadable());
    }
    let mut options = XlsOptions::default();
    // A filled cell takes about ten bytes.
    options.max_cells = limits::most_laid_out(bytes.len() / 10);
    Xls::new_with_options(Cursor::new(bytes), options).map(Sheets::Xls).map_err(|error| match error
    {
        XlsError::CellLimitExceeded { requested, .. } => {
            let what = format!("a nearly blank workbook, which spans {requested} cells,");
            Error::unsupported(path, what, FAR_CELLS)
        }
        _ => unreadable(),
    })
}

fn nearly_blank(path: &Path, sheet: &str, row: u64, column: u64) -> Error {
    let what = format!("the nearly blank sheet `{sheet}`, out to row {row} and column {column},");
    Error::unsupported(path, what, FAR_CELLS)
}

/// Counts what an archive unpacks to, since the sizes that it states need not be true.
fn check_archive(path: &Path, bytes: &[u8]) -> Result<()> {
    let Ok(mut archive) = zip::ZipArchive::new(Cursor::new(bytes)) else { return Ok(()) };
    let mut room = (200 * bytes.len() as u64).max(1 << 27);
    for entry in 0..archive.len() {
        let mut part = archive.by_index(entry).or_damaged(path)?.take(room);
        room -= io::copy(&mut part, &mut io::sink()).or_damaged(path)?;
        if room == 0 {
            let what = "a workbook that unpacks to over 128 MB and 200 times its size";
            return Err(Error::unsupported(path, what, "Export the table as CSV"));
        }
    }
    let content = archive.by_name("content.xml").ok().map(BufReader::new);
    let far = content.and_then(ods::far_cell);
    far.map_or(Ok(()), |(sheet, row, column)| Err(nearly_blank(path, &sheet, row, column)))
}

/// A range holds every blank between its corners, so cells are streamed where the format allows.
fn cells(path: &Path, book: &mut Book, name: &str) -> Result<Cells> {
    fn streamed<'a, E>(
        mut next: impl FnMut() -> std::result::Result<Option<calamine::Cell<DataRef<'a>>>, E>,
    ) -> std::result::Result<Cells, E> {
        let mut cells = Vec::new();
        while let Some(cell) = next()? {
            if *cell.get_value() != DataRef::Empty {
                cells.push((cell.get_position(), cell.get_value().clone().into()));
            }
        }
        Ok(cells)
    }
    match book {
        Sheets::Xlsx(book) => {
            let mut reader = book.worksheet_cells_reader(name).or_damaged(path)?;
            streamed(|| reader.next_cell()).or_damaged(path)
        }
        Sheets::Xlsb(book) => {
            let mut reader = book.worksheet_cells_reader(name).or_damaged(path)?;
            streamed(|| reader.next_cell()).or_damaged(path)
        }
        _ => {
            let range = book.worksheet_range(name).or_damaged(path)?;
            let (top, left) = range.start().unwrap_or_default();
            let place = |row, column| (top + row as u32, left + column as u32);
            Ok(range.used_cells().map(|(i, j, cell)| (place(i, j), cell.clone())).collect())
        }
    }
}

fn table(path: &Path, name: &str, mut cells: Cells, wanted: &[String]) -> Result<Option<Table>> {
    cells.sort_by_key(|cell| cell.0);
    cells.dedup_by_key(|cell| cell.0);
    let places = || cells.iter().map(|cell| cell.0);
    let (Some((top, _)), Some((bottom, _))) = (places().next(), places().next_back()) else {
        return Ok(None);
    };
    let (left, right) = places().fold((u32::MAX, 0), |(a, b), (_, own)| (a.min(own), b.max(own)));
    let span = (u64::from(bottom - top) + 1).saturating_mul(u64::from(right - left) + 1);
    if limits::is_mostly_padding(span, cells.len()) {
        let [row, column] = [bottom, right].map(|last| u64::from(last) + 1);
        return Err(nearly_blank(path, name, row, column));
    }
    // Times of day that run on past midnight look like the first days of the calendar.
    let is_date = |cell: &Data| matches!(cell, Data::DateTime(time) if time.as_f64() > 366.0);
    let dated: HashSet<u32> =
        cells.iter().filter(|own| is_date(&own.1)).map(|own| own.0.1).collect();
    let mut rest = cells.iter().peekable();
    let mut records = (top..=bottom).map(|row| {
        let texts = (left..=right).map(|column| {
            let cell = rest.next_if(|cell| cell.0 == (row, column));
            cell.map_or_default(|(_, cell)| text(cell, || dated.contains(&column)))
        });
        Record::from_cells(row as usize + 1, texts)
    });
    let sample: Vec<Record> = records.by_ref().take(SAMPLE_ROWS).collect();
    let Some(layout) = Layout::find(&sample, false, wanted) else { return Ok(None) };
    let mut body = Body::new(path, &layout, &sample)?;
    sample[layout.start..].iter().try_for_each(|record| body.push(record))?;
    records.try_for_each(|record| body.push(&record))?;
    Ok(Some(body.finish(Mark::PointByDefault)))
}

/// A cell in a spelling that has one reading.
fn text(cell: &Data, is_among_dates: impl Fn() -> bool) -> String {
    match cell {
        // A fourth decimal keeps "1.234" from passing for grouped thousands.
        Data::Float(value) => match value.to_string() {
            text if text.rfind('.').is_some_and(|point| point + 4 == text.len()) => text + "0",
            text => text,
        },
        Data::Bool(value) => u8::from(*value).to_string(),
        Data::DateTime(time) if time.is_duration() || time.as_f64() < 1.0 || !is_among_dates() => {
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
    let [hours, minutes, seconds] = [milli / 3_600_000, milli / 60_000 % 60, milli / 1000 % 60];
    format!("{hours}:{minutes:02}:{seconds:02}.{:03}", milli % 1000)
}
