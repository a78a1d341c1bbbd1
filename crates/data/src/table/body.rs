//! Gathering rows of data into columns, leaving out notes, repeated headers and the footer.

use std::path::Path;

use super::layout::{Content, Layout};
use super::number::{self, Mark};
use super::record::Record;
use super::{Column, Table, cells, header};
use crate::error::{Error, Result};
use crate::limits;

const TOTALS: &[&str] = &["total", "totals", "sum", "mean", "average", "min", "max", "count"];
/// Twice the rows of a spreadsheet, all of which may be exported blank.
const MOST_DOUBTFUL: usize = 1 << 21;

pub(super) struct Body<'a> {
    file: &'a Path,
    layout: &'a Layout,
    sample: &'a [Record],
    columns: Vec<String>,
    lines: Vec<usize>,
    sections: Vec<usize>,
    /// Rows that belong to the data if more data follow, and otherwise to the footer.
    doubtful: Vec<Record>,
    /// The cells that were written, and those that short rows left out.
    written: usize,
    omitted: usize,
}

impl<'a> Body<'a> {
    pub fn new(file: &'a Path, layout: &'a Layout, sample: &'a [Record]) -> Result<Self> {
        let data = sample[layout.start..].iter().filter(|record| layout.is_data(record));
        let width = match &layout.header {
            _ if layout.spaced => layout.width,
            Some(header) => header.extent().max(header.len().min(layout.extent)),
            None => data.map(Record::extent).max().unwrap_or(0),
        };
        limits::check_table(file, width, 0)?;
        let (columns, lines, sections, doubtful) =
            (vec![String::new(); width], vec![], vec![], vec![]);
        Ok(Self {
            file,
            layout,
            sample,
            columns,
            lines,
            sections,
            doubtful,
            written: 0,
            omitted: 0,
        })
    }

    pub fn push(&mut self, record: &Record) -> Result<()> {
        latentfem_interrupt::poll();
        let is_data = self.layout.is_data(record) && !is_total(record);
        if record.unterminated && self.is_cut(record, is_data) {
            return Err(Error::Truncated { file: self.file.into(), line: record.line });
        }
        let is_gap = self.layout.is_gap(record);
        if is_data || is_gap && record.extent() > 0 {
            std::mem::take(&mut self.doubtful).iter().try_for_each(|row| self.store(row))?;
            return self.store(record);
        }
        if self.layout.header.as_ref().is_some_and(|header| header.repeats(record)) {
            // A logger that restarts writes its preamble again.
            self.doubtful.clear();
            self.sections.push(record.line);
        } else if is_gap || !self.is_note(record) {
            self.doubtful.push(record.clone());
        }
        if self.doubtful.len() > MOST_DOUBTFUL {
            let what =
                format!("two million lines with no reading, from line {},", self.doubtful[0].line);
            return Err(Error::unsupported(self.file, what, "Delete them"));
        }
        Ok(())
    }

    /// Whether the file's last row, which has no line end, shows signs of being cut.
    fn is_cut(&self, record: &Record, is_data: bool) -> bool {
        let first = record.cell(0);
        let begins_as_value =
            first.starts_with(char::is_numeric) && !first.contains(char::is_lowercase);
        if !is_data && !begins_as_value || record.comment {
            return false;
        }
        if record.unclosed || record.len() < self.layout.width.min(self.columns.len()) {
            return record.unclosed || self.omitted == 0;
        }
        // Where many rows end in the same number of decimals, fewer are a sign too.
        let decimals = |cell: &str| cell.rfind(['.', ',']).map_or(0, |mark| cell.len() - mark - 1);
        let mut others = cells(self.columns.last().map_or("", String::as_str)).map(decimals);
        let (usual, last) = (others.next().unwrap_or(0), record.cell(record.len() - 1));
        let shorter = number::is_number(last) && usual >= 2 && decimals(last) < usual;
        shorter && self.lines.len() >= 20 && others.all(|own| own == usual)
    }

    /// A comment, a repeat of a row above the data, or words that do not fill the columns.
    fn is_note(&self, record: &Record) -> bool {
        let layout = self.layout;
        let holds = |content| record.cells().any(|cell| Content::of(cell) == content);
        let in_columns = record.len() == layout.width && record.extent() >= layout.extent.min(2);
        record.comment
            || !(holds(Content::Value) || in_columns && holds(Content::Text))
            || self.sample[..layout.start].iter().any(|above| above.repeats(record))
    }

    fn store(&mut self, record: &Record) -> Result<()> {
        let (found, expected) = (record.len(), self.columns.len());
        // Words past the last column are a remark; a value there means that cells have shifted.
        let mut extra = (expected..found).map(|column| Content::of(record.cell(column)));
        let spills = extra.find(|&content| content != Content::Missing) == Some(Content::Value);
        self.written += found;
        self.omitted += expected.min(self.layout.width).saturating_sub(found);
        let values = self.lines.len() as u64 * expected as u64;
        limits::check_table(self.file, expected, values)?;
        if spills
            || limits::is_mostly_padding(values, self.written)
            || self.layout.spaced && found < expected
        {
            let (file, line) = (self.file.into(), record.line);
            return Err(Error::Ragged { file, line, found, expected });
        }
        let mut cells = record.cells();
        for column in &mut self.columns {
            column.push_str(cells.next().unwrap_or_default());
            column.push('\n');
        }
        self.lines.push(record.line);
        Ok(())
    }

    /// `mark` holds unless the sample's numbers show which decimal mark they use.
    pub fn finish(self, mark: Mark) -> Table {
        let sample = self.columns.iter().flat_map(|column| cells(column).take(self.sample.len()));
        let proven: Vec<u8> = sample.filter_map(number::proven_mark).collect();
        let sole =
            proven.first().copied().filter(|first| proven.iter().all(|other| other == first));
        let names = header::names(self.layout.header.as_ref(), self.columns.len());
        let columns = names.into_iter().zip(self.columns.into_iter().map(Column::Text));
        let table = Table::new(self.file, self.lines.len(), columns);
        Table {
            lines: self.lines,
            sections: self.sections,
            mark: sole.map_or(mark, Mark::Likely),
            ..table
        }
    }
}

/// A summary under a column of labels. Unlike a sensor named "mean", it leaves a cell blank.
fn is_total(record: &Record) -> bool {
    let label = record.cell(0).trim_end_matches(':');
    TOTALS.iter().any(|word| label.eq_ignore_ascii_case(word))
        && record.cells().take(record.extent()).any(str::is_empty)
}
