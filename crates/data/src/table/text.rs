//! Delimited text: decoding it, choosing its separator, and streaming its rows.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::Table;
use super::body::Body;
use super::layout::{Layout, SAMPLE_ROWS};
use super::number::Mark;
use super::record::{Record, Records, Separator};
use crate::error::{Error, InFile, Result};
use crate::files;

/// The layout and the encoding are taken from this many bytes at the start.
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

pub(super) fn read(path: &Path, decimal: Option<char>) -> Result<Table> {
    let mut reader = decoded(path)?;
    let mut head = Vec::new();
    reader.by_ref().take(SAMPLE_BYTES).read_to_end(&mut head).or_damaged(path)?;
    if head.iter().take(1024).filter(|&&byte| byte == 0).count() > 8 {
        let remedy = "Export the table as CSV in UTF-8, or as xlsx, npz, MAT or NetCDF";
        return Err(Error::unsupported(path, "this kind of binary file", remedy));
    }
    let readings = SEPARATORS.into_iter().filter_map(|separator| {
        let sample = sample(&head, separator);
        let mut layout = Layout::find(&sample, !matches!(separator, Separator::Byte(_)))?;
        if decimal == Some(',') && separator == Separator::Byte(b',') {
            layout.score -= 0.5;
        }
        Some((separator, sample, layout))
    });
    let best =
        readings.reduce(|best, next| if next.2.score > best.2.score + 1e-9 { next } else { best });
    let (separator, sample, layout) = best.ok_or_else(|| Error::NoRows { file: path.into() })?;

    let mut body = Body::new(path, &layout, &sample);
    let (mut records, mut record) =
        (Records::new(head.as_slice().chain(reader), separator), Record::default());
    while records.read(&mut record).or_damaged(path)? {
        if record.line >= sample[layout.start].line {
            body.push(&record)?;
        }
    }
    // Semicolons are the sign of a locale where "1.234" may be a whole number.
    let semicolons = separator == Separator::Byte(b';');
    Ok(body.finish(if semicolons { Mark::Unknown } else { Mark::PointByDefault }))
}

/// The text of a file in UTF-8, in UTF-16 with a byte-order mark, or in a Windows encoding.
pub fn read_text(path: &Path) -> Result<String> {
    std::io::read_to_string(decoded(path)?).or_damaged(path)
}

fn decoded(path: &Path) -> Result<impl BufRead> {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    let head = files::head(path, SAMPLE_BYTES)?;
    detector.feed(&head, false);
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(Some(detector.guess(None, Utf8Detection::Allow)))
        .bom_override(true)
        .strip_bom(true)
        .build(files::open(path)?);
    Ok(BufReader::with_capacity(1 << 16, decoder))
}

fn sample(head: &[u8], separator: Separator) -> Vec<Record> {
    let (mut records, mut record) = (Records::new(head, separator), Record::default());
    let next = || records.read(&mut record).ok()?.then(|| record.clone());
    std::iter::from_fn(next).take(SAMPLE_ROWS).collect()
}
