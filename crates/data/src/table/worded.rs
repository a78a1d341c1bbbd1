//! Telling a first row of readings that holds a word from a title or a header that holds numbers.

use std::cell::OnceCell;

use super::header;
use super::layout::{Content, Layout, Row};
use super::number;
use crate::plain;

/// Judges the rows above those that are surely data.
pub(super) struct Worded<'a> {
    layout: &'a Layout,
    data: &'a [Row<'a>],
    /// The columns that will be asked for.
    wanted: &'a [String],
    /// Each column's least and greatest number. Timestamps have none.
    ranges: OnceCell<Vec<Option<(f64, f64)>>>,
}

impl<'a> Worded<'a> {
    pub fn new(layout: &'a Layout, data: &'a [Row], wanted: &'a [String]) -> Self {
        Self { layout, data, wanted, ranges: OnceCell::new() }
    }

    /// Whether a row is one of the data but for words beside it, or for a word in place of a value.
    /// Below a header the second is a setting for each column, such as `depth, 0.1, 0.2`.
    pub fn is_data(&self, row: &Row, headed: bool) -> bool {
        match row.contents.len().checked_sub(self.layout.width) {
            None => false,
            _ if !row.contents.contains(&Content::Text) => false,
            Some(0) => !headed && self.resembles(row, 0, 1) && !self.names_columns(row),
            Some(extra) => {
                // A header may be wider than rows that leave out their last cells.
                (self.resembles(row, extra, 0) || self.resembles(row, 0, 0))
                    && (self.layout.spaced || !self.names_columns(row))
            }
        }
    }

    fn names_columns(&self, row: &Row) -> bool {
        let wanted = Vec::from_iter(self.wanted.iter().map(|name| plain(name)));
        row.record.cells().any(|cell| header::reads_as_time(cell) || wanted.contains(&plain(cell)))
    }

    /// Whether most values from the cell `first` on suit their columns, among `words` at most.
    fn resembles(&self, row: &Row, first: usize, words: usize) -> bool {
        let holding = |content| {
            let valued = (0..self.layout.width).filter(|&column| self.layout.valued[column]);
            valued.filter(move |column| row.contents[first + column] == content)
        };
        let suits = |&column: &usize| self.suits(row.record.cell(first + column), column);
        let values = || holding(Content::Value);
        holding(Content::Text).count() <= words
            && 2 * values().filter(suits).count() > values().count()
    }

    /// Whether a value is no further from a column's than those are from each other.
    fn suits(&self, cell: &str, column: usize) -> bool {
        let range = |column| {
            let numbers =
                self.data.iter().filter_map(|own| number::either(own.record.cell(column)));
            numbers.map(|own| (own, own)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
        };
        let ranges = self.ranges.get_or_init(|| (0..self.layout.width).map(range).collect());
        match (number::either(cell), ranges[column]) {
            (Some(own), Some((low, high))) => {
                (own - own.clamp(low, high)).abs() <= 1.001 * (high - low)
            }
            (own, range) => own.is_none() && range.is_none(),
        }
    }
}
