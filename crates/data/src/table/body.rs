//! Gathering rows of data into columns, leaving out notes, repeated headers and the footer.

use std::path::Path;

use super::layout::{Content, Layout};
use super::number::{self, Mark};
use super::record::Record;
use super::{Column, Table, header};
use crate::error::{Error, Result};

const TOTALS: &[&str] = &["total", "totals", "sum", "mean", "average", "min", "max", "count"];

pub(super) struct Body<'a> {
    file: &'a Path,
    layout: &'a Layout,
    /// The rows above the data, which a logger writes again when it restarts.
    preamble: &'a [Record],
    /// Spaces separate the cells, so a short row does not tell which are missing.
    exact: bool,
    columns: Vec<String>,
    lines: Vec<usize>,
    /// Rows that are faulty data if more data follow, and otherwise the footer.
    doubtful: Vec<Record>,
    short_rows: usize,
    /// Cells that were written, and cells that short rows left out.
    cells: [usize; 2],
    mark: Mark,
}

impl<'a> Body<'a> {
    /// `mark` holds unless the sample's numbers show which decimal mark they use.
    pub fn new(
        file: &'a Path,
        layout: &'a Layout,
        sample: &'a [Record],
        exact: bool,
        mark: Mark,
    ) -> Self {
        let (preamble, data) = sample.split_at(layout.start);
        let cells = data.iter().filter(|record| layout.is_data(record)).flat_map(Record::cells);
        let proven: Vec<u8> = cells.filter_map(number::proven_mark).collect();
        let mark = match (proven.contains(&b'.'), proven.contains(&b',')) {
            (true, true) => mark,
            _ => proven.first().map_or(mark, |&mark| Mark::Likely(mark)),
        };
        let width = match &layout.header {
            Some(header) => header.extent().max(header.len().min(layout.extent)),
            None => data
                .iter()
                .filter(|r| !r.comment && layout.is_data(r))
                .map(Record::extent)
                .max()
                .unwrap_or(0),
        };
        let width = if exact { layout.width } else { width };
        let (columns, lines, doubtful) = (vec![String::new(); width], Vec::new(), Vec::new());
        Self {
            file,
            layout,
            preamble,
            exact,
            columns,
            lines,
            doubtful,
            short_rows: 0,
            cells: [0; 2],
            mark,
        }
    }

    pub fn push(&mut self, record: &Record) -> Result<()> {
        if record.comment || record.extent() == 0 {
            return Ok(());
        }
        let first = record.cells().next().unwrap_or_default();
        let is_total =
            TOTALS.iter().any(|word| first.trim_end_matches(':').eq_ignore_ascii_case(word));
        let is_data = !is_total && self.layout.is_data(record);
        let cut = record.unterminated && record.len() < self.layout.width && self.short_rows == 0;
        let begins_as_value =
            first.starts_with(|c: char| c.is_ascii_digit()) && !first.contains(char::is_alphabetic);
        if record.unclosed || cut && (is_data || begins_as_value) {
            return Err(Error::Truncated { file: self.file.into(), line: record.line });
        }
        let is_prose = || {
            self.exact
                && record.len() != self.layout.width
                && record.cells().any(|c| Content::of(c) == Content::Text)
        };
        if is_data && !is_prose() || record.cells().all(number::is_missing) {
            std::mem::take(&mut self.doubtful).iter().try_for_each(|row| self.store(row))?;
            return self.store(record);
        }
        if !self.is_note(record) {
            self.doubtful.push(record.clone());
        }
        Ok(())
    }

    /// A repeat of a row above the data, or words that do not fill the columns.
    fn is_note(&self, record: &Record) -> bool {
        let repeats = |above: &Record| {
            above.cells().take(above.extent()).eq(record.cells().take(record.extent()))
        };
        let in_columns =
            record.len() == self.layout.width && (record.extent() > 1 || self.layout.extent == 1);
        let has_values = record.cells().any(|cell| Content::of(cell) == Content::Value);
        !in_columns && !has_values || self.preamble.iter().any(repeats)
    }

    fn store(&mut self, record: &Record) -> Result<()> {
        let (found, expected) = (record.len(), self.columns.len());
        // Words past the last column are a remark; values there mean that the cells have shifted.
        let spills = found > expected
            && record.cells().skip(expected).any(|cell| Content::of(cell) == Content::Value);
        self.short_rows += usize::from(found < self.layout.width);
        self.cells[0] += found;
        self.cells[1] += expected.saturating_sub(found);
        let mostly_padding = self.cells[1] > 100 * self.cells[0] + (1 << 24);
        if spills || mostly_padding || self.exact && found < expected {
            return Err(Error::Ragged {
                file: self.file.into(),
                line: record.line,
                found,
                expected,
            });
        }
        let mut cells = record.cells();
        for column in &mut self.columns {
            column.push_str(cells.next().unwrap_or_default());
            column.push('\n');
        }
        self.lines.push(record.line);
        Ok(())
    }

    pub fn finish(self) -> Table {
        let names = header::names(self.layout.header.as_ref(), self.columns.len());
        let columns = names.into_iter().zip(self.columns.into_iter().map(Column::Text));
        let table = Table::new(self.file, self.lines.len(), columns);
        Table { lines: self.lines, mark: self.mark, ..table }
    }
}
