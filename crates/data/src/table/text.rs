//! Delimited text: choosing its separator, and streaming its rows.

use std::io::{BufRead, Read};
use std::path::Path;

use super::body::Body;
use super::layout::{Layout, SAMPLE_ROWS};
use super::number::Mark;
use super::record::{Record, Records, Separator};
use super::{Table, TableOptions};
use crate::error::{Error, InFile, Result};
use crate::files;
use crate::limits::LONGEST_LINE;

/// The layout is taken from the lines that begin within this many bytes.
const SAMPLE_BYTES: u64 = 1 << 20;

/// In order of preference, where two explain a file equally well.
const SEPARATORS: [Separator; 7] = [
    Separator::Byte(b','),
    Separator::Byte(b'\t'),
    Separator::Byte(b';'),
    Separator::Byte(b'|'),
    Separator::Spaces { stamps: false },
    Separator::Spaces { stamps: true },
    Separator::Gaps,
];

pub(super) fn read(path: &Path, options: &TableOptions) -> Result<Table> {
    let mut reader = files::decoded(path)?;
    let mut head = Vec::new();
    reader.by_ref().take(SAMPLE_BYTES).read_to_end(&mut head).or_damaged(path)?;
    reader.by_ref().take(LONGEST_LINE as u64).read_until(b'\n', &mut head).or_damaged(path)?;
    if head.iter().take(1024).filter(|&&byte| byte == 0).count() > 8 {
        let remedy =
            "Unpack it, or export the table as CSV in UTF-8, or as xlsx, npz, MAT or NetCDF";
        return Err(Error::unsupported(path, "this kind of binary file", remedy));
    }
    let mut best: Option<(_, _, Layout)> = None;
    for separator in SEPARATORS {
        let sample = sample(path, &head, separator)?;
        let spaced = !matches!(separator, Separator::Byte(_));
        let Some(mut layout) = Layout::find(&sample, spaced, &options.wanted) else { continue };
        if options.decimal == Some(',') && separator == Separator::Byte(b',') {
            layout.score -= 0.5;
        }
        if best.as_ref().is_none_or(|best| layout.score > best.2.score + 1e-9) {
            best = Some((separator, sample, layout));
        }
    }
    let (separator, sample, layout) = best.ok_or_else(|| Error::NoRows { file: path.into() })?;

    let mut body = Body::new(path, &layout, &sample)?;
    let (mut records, mut record) =
        (Records::new(path, head.as_slice().chain(reader), separator), Record::default());
    while records.read(&mut record)? {
        if record.line >= sample[layout.start].line {
            body.push(&record)?;
        }
    }
    // Semicolons are the sign of a locale where "1.234" may be a whole number.
    let semicolons = separator == Separator::Byte(b';');
    Ok(body.finish(if semicolons { Mark::Unknown } else { Mark::PointByDefault }))
}

fn sample(path: &Path, head: &[u8], separator: Separator) -> Result<Vec<Record>> {
    let (mut records, mut record) = (Records::new(path, head, separator), Record::default());
    let mut sample = Vec::new();
    while sample.len() < SAMPLE_ROWS && records.read(&mut record)? {
        sample.push(record.clone());
    }
    Ok(sample)
}
