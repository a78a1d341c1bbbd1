//! Finding the table among a file's first rows: where its data start, and what heads them.

use std::collections::BTreeMap;

use super::header;
use super::number::{is_missing, is_number};
use super::record::Record;
use super::stamp::Stamp;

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

pub(super) struct Layout {
    /// The index in the sample of the first row of data.
    pub start: usize,
    pub header: Option<Record>,
    /// The usual number of cells in a row of data.
    pub width: usize,
    /// Whether each column holds values, as opposed to labels or nothing.
    valued: Vec<bool>,
    /// The number of columns up to the last that holds anything.
    pub extent: usize,
    /// How well this reading of the file explains it, for choosing among separators.
    pub score: f64,
}

fn count(row: &[Content], content: Content) -> usize {
    row.iter().filter(|&&own| own == content).count()
}

impl Layout {
    /// `None` if there are no values. With `exact`, the header must have as many cells as the data.
    pub fn find(sample: &[Record], exact: bool) -> Option<Self> {
        let contents = |record: &Record| record.cells().map(Content::of).collect::<Vec<_>>();
        let filled = |&i: &usize| !sample[i].comment && sample[i].extent() > 0;
        let rows: Vec<_> =
            (0..sample.len()).filter(filled).map(|i| (i, contents(&sample[i]))).collect();

        // The run of rows that is richest in values shows what the columns hold.
        let has_values = |row: &[Content]| row.contains(&Content::Value);
        let richness = |run: &&[(usize, Vec<Content>)]| -> usize {
            run.iter().map(|(_, row)| count(row, Content::Value).pow(2)).sum()
        };
        let runs = rows.chunk_by(|a, b| has_values(&a.1) && has_values(&b.1));
        let run = runs.max_by_key(richness).filter(|run| richness(run) > 0)?;
        let mut widths = BTreeMap::new();
        for (_, row) in run {
            *widths.entry(row.len()).or_insert(0) += count(row, Content::Value).pow(2);
        }
        let width = widths.into_iter().max_by_key(|&(_, weight)| weight)?.0;
        let mut votes = vec![0isize; width];
        for (_, row) in run {
            let weight = count(row, Content::Value).pow(2) as isize;
            for (vote, content) in votes.iter_mut().zip(row) {
                *vote += match content {
                    Content::Value => 2 * weight + 1,
                    Content::Text => -2 * weight,
                    Content::Missing => 0,
                };
            }
        }
        let valued = votes.iter().map(|&vote| vote > 0).collect();
        let extent = votes.iter().rposition(|&vote| vote != 0).map_or(0, |last| last + 1);
        let mut layout = Self { start: 0, header: None, width, valued, extent, score: 0.0 };

        // The data start at the first two full rows, or earlier if rows like them lead up to those.
        let fits = |at: usize| layout.fits(&rows[at].1);
        let in_run = |at: usize| rows[at].0 >= run[0].0 && fits(at);
        let opens = |at: usize| layout.is_full(&rows[at].1) && at + 1 < rows.len() && fits(at + 1);
        let mut first = (0..rows.len()).find(|&at| opens(at) || in_run(at))?;
        while first > 0 && fits(first - 1) && layout.may_lead(&rows[first - 1].1, exact) {
            first -= 1;
        }
        while first + 1 < rows.len() && !layout.may_lead(&rows[first].1, exact) {
            first += 1;
        }
        layout.start = rows[first].0;
        layout.header = header::choose(&sample[..layout.start], &layout, exact).cloned();
        layout.score = layout.explains(sample, &rows[first..]);
        Some(layout)
    }

    /// The contents of a row's cells in the columns that hold values.
    fn in_valued<'a>(&'a self, row: &'a [Content]) -> impl Iterator<Item = Content> + 'a {
        row.iter().zip(&self.valued).filter(|(_, valued)| **valued).map(|(content, _)| *content)
    }

    /// Whether a row can be data. Text in the first column of values marks a header or a total.
    fn fits(&self, row: &[Content]) -> bool {
        self.in_valued(row).next() != Some(Content::Text)
            && self.in_valued(row).any(|content| content == Content::Value)
    }

    fn is_full(&self, row: &[Content]) -> bool {
        let columns = self.valued.iter().filter(|&&valued| valued).count();
        let values = self.in_valued(row).filter(|&content| content == Content::Value).count();
        row.len() == self.width
            && 2 * values > columns
            && self.in_valued(row).all(|c| c != Content::Text)
    }

    /// Whether a row can be the first of the data, and is no title that happens to hold a number.
    fn may_lead(&self, row: &[Content], exact: bool) -> bool {
        let [values, texts] = [Content::Value, Content::Text]
            .map(|content| self.in_valued(row).filter(|&own| own == content).count());
        values >= texts && (row.len() == self.width || !exact && values > 1)
    }

    pub fn is_data(&self, record: &Record) -> bool {
        let mut cells = record.cells().zip(&self.valued).filter(|(_, valued)| **valued);
        match cells.next().map(|(cell, _)| Content::of(cell)) {
            Some(Content::Missing) => cells.any(|(cell, _)| Content::of(cell) == Content::Value),
            first => first == Some(Content::Value),
        }
    }

    /// The share of letters outside text cells, with credit for even rows and a header to match.
    fn explains(&self, sample: &[Record], rows: &[(usize, Vec<Content>)]) -> f64 {
        let (mut letters, mut text, mut even) = (0, 0, 0);
        for (index, row) in rows {
            even += usize::from(row.len() == self.width);
            for (cell, &content) in sample[*index].cells().zip(row) {
                letters += cell.len() + 1;
                text += if content == Content::Text { cell.len() } else { 0 };
            }
        }
        let matches = |header: &Record| (self.extent..=self.width).contains(&header.extent());
        let headed = if self.header.as_ref().is_some_and(matches) { 0.25 } else { 0.0 };
        let coverage = rows.len() as f64 / sample.len() as f64;
        1.0 - text as f64 / letters as f64
            + 0.5 * even as f64 / rows.len() as f64
            + headed
            + (2.0 * coverage).min(0.2)
    }
}
