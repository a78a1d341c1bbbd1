//! Logs that were joined end to end, each under its own copy of the header.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use super::{Column, Table, cells};
use crate::error::{Error, Result};

impl Table {
    /// Downloads from one logger overlap, so drops each dated row that an earlier section holds.
    pub(super) fn drop_overlaps(&mut self) {
        if self.sections.is_empty() || !self.time_column().is_some_and(|own| self.is_dated(own)) {
            return;
        }
        let mut hashers = vec![DefaultHasher::new(); self.rows];
        for column in 0..self.columns.len() {
            cells(self.text(column)).zip(&mut hashers).for_each(|(cell, own)| cell.hash(own));
        }
        let mut first_seen = HashMap::new();
        let is_new = |(hasher, line): (&DefaultHasher, &usize)| {
            let section = self.sections.partition_point(|header| header < line);
            *first_seen.entry(hasher.finish()).or_insert(section) == section
        };
        let kept = Vec::from_iter(hashers.iter().zip(&self.lines).map(is_new));
        for column in 0..self.columns.len() {
            let own = cells(self.text(column)).zip(&kept).filter(|cell| *cell.1);
            self.columns[column] = Column::Text(own.flat_map(|cell| [cell.0, "\n"]).collect());
        }
        self.lines = self.lines.iter().zip(kept).filter(|own| own.1).map(|own| *own.0).collect();
        self.rows = self.lines.len();
    }

    /// Refuses sections whose times overlap, as when each is counted from its own start.
    pub fn check_restarts(&self, column: usize, times: &[f64]) -> Result<()> {
        let mut spans = vec![([f64::INFINITY, f64::NEG_INFINITY], 0); self.sections.len() + 1];
        for (row, time) in times.iter().enumerate().rev() {
            let span = &mut spans[self.sections.partition_point(|&header| header < self.line(row))];
            *span = ([time.min(span.0[0]), time.max(span.0[1])], row);
        }
        spans.sort_by(|a, b| a.0[0].total_cmp(&b.0[0]).then(a.0[1].total_cmp(&b.0[1])));
        match spans.windows(2).find(|pair| pair[1].0[0] < pair[0].0[1]) {
            Some(pair) => Err(Error::Restart(self.cell(pair[0].1.max(pair[1].1), column))),
            None => Ok(()),
        }
    }
}
