//! Rows of results that are too many for memory, in a file that vanishes with them.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

/// The numbers that are read or written at once.
const PAGE: usize = 1 << 17;

pub(super) struct Spill {
    file: Mutex<File>,
    width: usize,
    /// The rows that are being changed, and their values.
    open: Range<usize>,
    page: Vec<f64>,
    /// The first failure, which `finish` reports.
    status: io::Result<()>,
}

impl Spill {
    /// Its rows are zero until they are changed.
    pub fn new(folder: &Path, width: usize) -> io::Result<Self> {
        let file = Mutex::new(tempfile::tempfile_in(folder)?);
        Ok(Self { file, width, open: 0..0, page: vec![], status: Ok(()) })
    }

    fn rows_in_page(&self) -> usize {
        PAGE.div_ceil(self.width)
    }

    /// Quick if rows are visited in either order.
    pub fn row(&mut self, row: usize) -> &mut [f64] {
        if !self.open.contains(&row) {
            let first = row - row % self.rows_in_page();
            let turned = self.store().and_then(|()| self.load(first..first + self.rows_in_page()));
            self.open = first..first + self.rows_in_page();
            self.page = turned.unwrap_or_else(|error| {
                self.status = Err(error);
                vec![0.0; self.open.len() * self.width]
            });
        }
        &mut self.page[(row - self.open.start) * self.width..][..self.width]
    }

    /// Ends the changes, after which `values` sees them.
    pub fn finish(&mut self) -> io::Result<()> {
        std::mem::replace(&mut self.status, Ok(())).and_then(|()| self.store())
    }

    /// Some columns of some rows. They stop short if the file cannot be read.
    pub fn values(&self, rows: Range<usize>, columns: Range<usize>) -> impl Iterator<Item = f64> {
        let page = move |first: usize| {
            let page = self.load(first..rows.end.min(first + self.rows_in_page())).ok()?;
            Some(Vec::from_iter(page.chunks(self.width).map(|row| &row[columns.clone()])).concat())
        };
        rows.clone().step_by(self.rows_in_page()).map_while(page).flatten()
    }

    fn at<T>(&self, row: usize, work: impl FnOnce(&mut File) -> io::Result<T>) -> io::Result<T> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start((row * self.width * size_of::<f64>()) as u64))?;
        work(&mut file)
    }

    fn load(&self, rows: Range<usize>) -> io::Result<Vec<f64>> {
        let length = rows.len() * self.width * size_of::<f64>();
        let mut bytes = Vec::with_capacity(length);
        self.at(rows.start, |file| file.take(length as u64).read_to_end(&mut bytes))?;
        bytes.resize(length, 0);
        Ok(bytes.as_chunks().0.iter().map(|&bytes| f64::from_ne_bytes(bytes)).collect())
    }

    fn store(&self) -> io::Result<()> {
        let bytes = Vec::from_iter(self.page.iter().map(|value| value.to_ne_bytes()));
        self.at(self.open.start, |file| file.write_all(bytes.as_flattened()))
    }
}
