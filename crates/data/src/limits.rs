//! The sizes past which a file is refused, before anything is allocated for it.

use std::path::Path;

use crate::error::{Error, Result};

/// In bytes: a line of text, or the header of an array.
pub(crate) const LONGEST_LINE: usize = 1 << 20;
/// In bytes: one decoded picture.
pub(crate) const LARGEST_PICTURE: usize = 1 << 29;

fn refuse_if(past: bool, path: &Path, what: &str, remedy: &'static str) -> Result<()> {
    if past { Err(Error::unsupported(path, what, remedy)) } else { Ok(()) }
}

pub(crate) fn check_table(path: &Path, columns: usize, values: u64) -> Result<()> {
    let remedy = "Give each time a row, and each quantity a column";
    refuse_if(columns > 100_000, path, "a table of more than 100,000 columns", remedy)?;
    let remedy = "Cut out the part that you need";
    refuse_if(values > 1 << 28, path, "a table of more than 268 million values", remedy)
}

pub(crate) fn check_picture(path: &Path, bytes: u64) -> Result<()> {
    let past = bytes > LARGEST_PICTURE as u64;
    refuse_if(past, path, "a picture of more than 512 MB", "Crop it or scale it down")
}

pub(crate) fn check_frames(path: &Path, count: usize) -> Result<()> {
    let remedy = "Cut out the part that you need";
    refuse_if(count > 1 << 24, path, "footage of more than 16 million frames", remedy)
}

/// Whether a table would be blank all but here and there, at a size that matters.
pub(crate) fn is_mostly_padding(cells: u64, written: usize) -> bool {
    cells > 100 * written as u64 + (1 << 23)
}

/// The cells, blank or not, of a workbook whose sheets are all held from corner to corner.
pub(crate) fn most_laid_out(written: usize) -> usize {
    10 * written + (1 << 22)
}
