//! Finding the table among a file's first rows: where its data start, and what heads them.

use std::collections::BTreeMap;

use super::header;
use super::number::{self, is_missing, is_number};
use super::record::Record;
use super::stamp::Stamp;
use super::worded::Worded;

/// The data must start within this many rows.
pub(super) const SAMPLE_ROWS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Content {
    Missing,
    /// A number or a time.
    Value,
    Text,
}

impl Content {
    pub fn of(cell: &str) -> Self {
        if is_missing(cell) {
            Self::Missing
        } else if is_number(cell) || Stamp::parse(cell).is_some() {
            Self::Value
        } else {
            Self::Text
        }
    }
}

#[derive(Default)]
pub(super) struct Layout {
    /// The index in the sample of the first row of data.
    pub start: usize,
    pub header: Option<Record>,
    /// The usual number of cells in a row of data.
    pub width: usize,
    /// The number of columns up to the last that holds anything.
    pub extent: usize,
    /// Spaces separate the cells, so a row of another width does not tell which is which.
    pub spaced: bool,
    /// How well this reading of the file explains it, for choosing among separators.
    pub score: f64,
    /// Whether each column holds values, as opposed to labels or nothing.
    pub valued: Vec<bool>,
    /// No column orders the rows, so each row's position is its time.
    positional: bool,
}

/// A row of the sample that is neither empty nor a comment.
pub(super) struct Row<'a> {
    index: usize,
    pub record: &'a Record,
    pub contents: Vec<Content>,
    /// The square of its number of values, so that data outweigh many lines of settings.
    weight: isize,
}

impl Layout {
    /// `None` if the sample holds no table.
    pub fn find(sample: &[Record], spaced: bool, wanted: &[String]) -> Option<Self> {
        let filled = sample.iter().enumerate().filter(|(_, r)| !r.comment && r.extent() > 0);
        let rows: Vec<Row> = filled
            .map(|(index, record)| {
                let contents: Vec<_> = record.cells().map(Content::of).collect();
                let values = contents.iter().filter(|&&content| content == Content::Value).count();
                Row { index, record, contents, weight: values.pow(2) as isize }
            })
            .collect();
        let runs =
            rows.chunk_by(|a, b| a.weight > 0 && b.weight > 0).filter(|run| run[0].weight > 0);
        let run = runs.max_by_key(|run| run.iter().map(|row| row.weight).sum::<isize>())?;
        let mut layout = Self { spaced, ..Self::of_columns(run) };

        let (above, sure) = rows.split_at(layout.first_row(&rows, run[0].index)?);
        let worded = Worded::new(&layout, sure, wanted);
        let data = |headed| {
            let more = above.iter().rev().take_while(|row| worded.is_data(row, headed)).count();
            &rows[above.len() - more..]
        };
        let header_of = |data: &[Row]| header::choose(&sample[..data[0].index], &layout);
        let data = data(header_of(data(false)).is_some());
        (layout.start, layout.header) = (data[0].index, header_of(data).cloned());
        // A line or two of words and numbers are titles.
        if layout.header.is_none() && run.len() <= 2 && run[0].contents.contains(&Content::Text) {
            return None;
        }
        layout.score = layout.explains(sample, data);
        layout.positional = !layout.names_time() && !(0..layout.width).any(|c| orders(run, c));

        // A logger may have started again after a single row.
        let is_header = |r: &Record| layout.header.as_ref().is_some_and(|header| header.repeats(r));
        let headed = sample.iter().position(is_header).unwrap_or(layout.start);
        let is_row = |&at: &usize| sample[at].len() == layout.width && layout.is_data(&sample[at]);
        let is_again = |at: usize| sample[at..layout.start].iter().any(is_header);
        let early = (headed + 1..layout.start).find(is_row).filter(|&at| is_again(at));
        layout.start = early.unwrap_or(layout.start);

        let is_gap = |r: &&Record| layout.is_gap(r) && (layout.header.is_some() || r.extent() > 0);
        layout.start -= sample[..layout.start].iter().rev().take_while(is_gap).count();
        Some(layout)
    }

    /// What the columns hold, going by the run of rows that is richest in values.
    fn of_columns(run: &[Row]) -> Self {
        let mut widths = BTreeMap::new();
        run.iter()
            .for_each(|row| *widths.entry(row.contents.len()).or_insert(0) += row.weight.isqrt());
        let width = widths.into_iter().max_by_key(|&(_, weight)| weight).map_or(0, |most| most.0);
        let mut votes = vec![0; width];
        for row in run {
            for (vote, content) in votes.iter_mut().zip(&row.contents) {
                *vote += match content {
                    Content::Value => 2 * row.weight + 1,
                    Content::Text => -2 * row.weight,
                    Content::Missing => 0,
                };
            }
        }
        let valued = votes.iter().map(|&vote| vote > 0).collect();
        let extent = votes.iter().rposition(|&vote| vote != 0).map_or(0, |last| last + 1);
        Self { width, extent, valued, ..Self::default() }
    }

    /// The data start at the first two full rows, or earlier if rows like them lead up to those.
    fn first_row(&self, rows: &[Row], richest: usize) -> Option<usize> {
        let columns = self.valued.iter().filter(|&&valued| valued).count();
        let tally = |row: &Row| {
            let valued = || row.contents.iter().zip(&self.valued).filter(|(_, valued)| **valued);
            [Content::Value, Content::Text]
                .map(|kind| valued().filter(|own| *own.0 == kind).count())
        };
        let is_full = |row: &Row| {
            let [values, texts] = tally(row);
            row.contents.len() == self.width && 2 * values > columns && texts == 0
        };
        // A title may happen to hold a number too.
        let may_lead = |row: &Row| {
            let [values, texts] = tally(row);
            let spans = row.contents.len() == self.width || !self.spaced && values > 1;
            self.is_data(row.record) && values >= texts && spans
        };
        let opens = |&at: &usize| {
            // Right below a header, a note does not part a row from the rest.
            let is_words = |row: &Row| row.weight == 0;
            let spans = |row: &Row| row.record.extent() == self.extent;
            let headed = at > 0 && is_words(&rows[at - 1]) && spans(&rows[at - 1]);
            let next = rows[at + 1..].iter().find(|row| !(headed && is_words(row) && !spans(row)));
            let followed = next.is_some_and(|next| self.is_data(next.record));
            is_full(&rows[at]) && followed || rows[at].index >= richest && may_lead(&rows[at])
        };
        let first = (0..rows.len()).find(opens)?;
        Some(first - rows[..first].iter().rev().take_while(|row| may_lead(row)).count())
    }

    /// Whether a row is data. A word in the first column of values marks a header or a total.
    pub fn is_data(&self, record: &Record) -> bool {
        let valued = record.cells().zip(&self.valued).filter(|(_, valued)| **valued);
        let mut cells = valued.map(|(cell, _)| cell);
        let Some(first) = cells.next().filter(|_| !record.comment) else { return false };
        let garbled = || first.starts_with(char::is_numeric) || first.ends_with(char::is_numeric);
        match Content::of(first) {
            Content::Value if self.spaced && record.len() != self.width => {
                cells.all(|cell| Content::of(cell) != Content::Text)
            }
            Content::Value => true,
            Content::Text if record.len() != self.width || !garbled() => false,
            _ => cells.any(|cell| Content::of(cell) == Content::Value),
        }
    }

    /// Whether a row stands for a time at which every reading is missing.
    pub fn is_gap(&self, record: &Record) -> bool {
        let missing = |cell: &str| is_missing(cell) && !cell.starts_with("---");
        self.positional
            && !record.comment
            && record.len() == self.width
            && record.cells().all(missing)
    }

    fn names_time(&self) -> bool {
        self.header.as_ref().is_some_and(|header| header.cells().any(header::reads_as_time))
    }

    /// The share of letters outside text cells, with credit for even rows, for covering the lines
    /// that hold digits, for a header to match, and for having columns at all.
    fn explains(&self, sample: &[Record], data: &[Row]) -> f64 {
        let (mut letters, mut text, mut even) = (0, 0, 0);
        for row in data {
            even += usize::from(row.contents.len() == self.width);
            for (cell, &content) in row.record.cells().zip(&row.contents) {
                letters += cell.len() + 1;
                text += if content == Content::Text { cell.len() } else { 0 };
            }
        }
        let headed = self.header.as_ref().is_some_and(|header| {
            // Any title splits at spaces, so there it must also adjoin the data or name the time.
            let believable =
                !self.spaced || header.line + 1 == data[0].record.line || self.names_time();
            believable && (self.extent..=self.width).contains(&header.extent())
        });
        let has_digits = |record: &&Record| {
            !record.comment && record.cells().any(|c| c.contains(char::is_numeric))
        };
        let likely = sample.iter().filter(has_digits).count();
        let share = |part: usize, whole: usize| part as f64 / whole as f64;
        let credit = |earned: bool, points: f64| if earned { points } else { 0.0 };
        share(letters - text, letters)
            + 0.5 * share(even, data.len())
            + 0.5 * share(data.len(), likely.max(data.len()))
            + credit(headed, 0.25)
            + credit(headed && self.width > 1 && self.names_time(), 0.3)
            + credit(self.width > 1, 0.2)
    }
}

/// Whether a column holds timestamps, or is the first of several and rises all the way.
fn orders(run: &[Row], column: usize) -> bool {
    let is_value = |row: &Row| row.contents.get(column) == Some(&Content::Value);
    let mut numbers =
        run.iter().filter_map(|row| number::either(row.record.cell(column))).peekable();
    let is_key = column == 0 && run[0].contents.len() > 1;
    run.iter().all(is_value)
        && (numbers.peek().is_none() || is_key && numbers.is_sorted_by(|a, b| a < b))
}
