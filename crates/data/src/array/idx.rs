//! IDX, the format of MNIST: two zeros, a type, a rank, the sides, the items; all big-endian.

use std::io::Read;
use std::path::Path;

use flate2::bufread::GzDecoder;

use super::{Array, Element, Field, Kind, Packing, read_bytes};
use crate::error::{InFile, Result};
use crate::files;

/// `None` if the file is no IDX file.
pub(super) fn array(path: &Path, head: &[u8]) -> Result<Option<Array>> {
    let file = files::open(path)?;
    let (packing, mut reader): (_, Box<dyn Read>) = match head {
        [0x1f, 0x8b, ..] => (Packing::Gzip, Box::new(GzDecoder::new(file))),
        _ => (Packing::Plain, Box::new(file)),
    };
    // An MP4 file opens with a length, which could pass for this header.
    let Ok([0, 0, code, rank @ 1..=5]) = read_bytes(&mut reader) else { return Ok(None) };
    let (kind, size) = match code {
        _ if head.get(4..8).is_some_and(|next| next.iter().all(u8::is_ascii_lowercase)) => {
            return Ok(None);
        }
        0x08 => (Kind::Unsigned, 1),
        0x09 => (Kind::Signed, 1),
        0x0b => (Kind::Signed, 2),
        0x0c => (Kind::Signed, 4),
        0x0d => (Kind::Float, 4),
        0x0e => (Kind::Float, 8),
        _ => return Ok(None),
    };
    let sides = (0..rank).map(|_| Ok(u32::from_be_bytes(read_bytes(&mut reader)?) as usize));
    let shape = sides.collect::<std::io::Result<_>>().or_damaged(path)?;
    Ok(Element::new(kind, size, true).map(|element| Array {
        file: path.into(),
        name: String::new(),
        shape,
        axes: None,
        fields: Field::plain(element),
        fortran: false,
        packing,
        offset: 4 + 4 * u64::from(rank),
    }))
}
