//! NumPy's headers: `{'descr': '<f8', 'fortran_order': False, 'shape': (3, 4), }`.

use std::io::Read;
use std::path::Path;

use super::{Array, Element, Field, Kind, Packing, read_bytes, read_header};
use crate::error::{Error, InFile, Result};
use crate::files;

pub(super) const MAGIC: &[u8] = b"\x93NUMPY";
const REMEDY: &str = "Save real numbers, times or fixed-length text, as with `a.astype(float)`";

pub(super) fn array(
    path: &Path,
    packing: Packing,
    name: String,
    reader: &mut dyn Read,
) -> Result<Array> {
    let malformed = || Error::damaged(path, "no NumPy header");
    let start: [u8; 8] = read_bytes(reader).or_damaged(path)?;
    if !start.starts_with(MAGIC) {
        return Err(malformed());
    }
    let mut length = [0; 4];
    let digits = if start[6] == 1 { 2 } else { 4 };
    reader.read_exact(&mut length[..digits]).or_damaged(path)?;
    let header = read_header(reader, u32::from_le_bytes(length) as usize).or_damaged(path)?;
    let offset = (start.len() + digits + header.len()) as u64;
    // Before version 3 the header is in Latin-1.
    let header: String = match start[6] {
        1 | 2 => header.iter().map(|&byte| char::from(byte)).collect(),
        _ => String::from_utf8_lossy_owned(header),
    };

    let value = |key| header.split_once(key).map(|(_, rest)| rest.trim_start());
    let shape = value("'shape':").and_then(shape).ok_or_else(malformed)?;
    let fortran = value("'fortran_order':").ok_or_else(malformed)?.starts_with("True");
    let descr = value("'descr':").ok_or_else(malformed)?;
    let descr = descr.split(", 'fortran_order'").next().unwrap_or(descr);
    let fields = typed(path, descr)?;
    Ok(Array { file: path.into(), name, shape, axes: None, fields, fortran, packing, offset })
}

pub(super) fn typed(path: &Path, descr: &str) -> Result<Vec<Field>> {
    fields(descr)
        .ok_or_else(|| Error::unsupported(path, format!("an array of type {descr:.80}"), REMEDY))
}

/// The arrays of an `.npz` file. Those of other types, such as pickled notes, are passed over.
pub(super) fn archive(path: &Path) -> Result<Vec<Array>> {
    let mut archive = zip::ZipArchive::new(files::open(path)?).or_damaged(path)?;
    let (mut arrays, mut refusal) = (Vec::new(), None);
    for entry in 0..archive.len() {
        let mut reader = archive.by_index(entry).or_damaged(path)?;
        let name = reader.name().or_damaged(path)?.into_owned();
        let Some(name) = name.strip_suffix(".npy") else { continue };
        match array(path, Packing::Zip { entry }, name.to_owned(), &mut reader) {
            Err(error @ Error::Unsupported { .. }) => refusal = Some(error),
            other => arrays.push(other?),
        }
    }
    refusal.filter(|_| arrays.is_empty()).map_or(Ok(arrays), Err)
}

fn shape(text: &str) -> Option<Vec<usize>> {
    let (sides, _) = text.strip_prefix('(')?.split_once(')')?;
    let sides = sides.split(',').map(|side| side.trim().trim_end_matches('L'));
    sides.filter(|side| !side.is_empty()).map(|side| side.parse().ok()).collect()
}

/// Reads `'<f8'` or `[('t', '<f8'), ("it's", '<U5')]`.
fn fields(descr: &str) -> Option<Vec<Field>> {
    let Some(mut rest) = descr.strip_prefix('[') else {
        return Some(Field::plain(element(quoted(descr)?.0)?));
    };
    let mut fields = Vec::new();
    while let Some(field) = rest.trim_start_matches([',', ' ']).strip_prefix('(') {
        let (name, after) = quoted(field)?;
        let (code, after) = quoted(after.strip_prefix(',')?)?;
        fields.push(Field { name: name.to_owned(), element: element(code)? });
        rest = after.strip_prefix(')')?;
    }
    (rest.starts_with(']') && !fields.is_empty()).then_some(fields)
}

/// The Python string at the start, and what follows it.
fn quoted(text: &str) -> Option<(&str, &str)> {
    let (quote, rest) = text.trim_start().split_at_checked(1)?;
    rest.split_once(quote).filter(|_| matches!(quote, "'" | "\""))
}

fn element(code: &str) -> Option<Element> {
    let (code, unit) = code.split_once('[').unwrap_or((code, ""));
    let count: usize = code.get(2..)?.parse().ok()?;
    let (kind, size) = match code.as_bytes()[1] {
        b'b' | b'u' => (Kind::Unsigned, count),
        b'i' => (Kind::Signed, count),
        b'f' => (Kind::Float, count),
        b'S' | b'V' => (Kind::Utf8, count),
        b'U' => (Kind::Utf32, count.checked_mul(4)?),
        letter @ (b'M' | b'm') => (time(unit.strip_suffix(']')?, letter == b'M')?, count),
        _ => return None,
    };
    Element::new(kind, size, code.starts_with('>'))
}

/// Reads a unit such as `ms` or `15m`.
fn time(unit: &str, dated: bool) -> Option<Kind> {
    let (count, unit) = unit.split_at(unit.find(char::is_alphabetic)?);
    let count: u32 = if count.is_empty() { 1 } else { count.parse().ok()? };
    let tick = match unit {
        "Y" if dated => return Some(Kind::Months(12 * i64::from(count))),
        "M" if dated => return Some(Kind::Months(count.into())),
        "W" => 604800.0,
        "D" => 86400.0,
        "h" => 3600.0,
        "m" => 60.0,
        "s" => 1.0,
        "ms" => 1e-3,
        "us" => 1e-6,
        "ns" => 1e-9,
        _ => return None,
    };
    Some(Kind::Time { tick: tick * f64::from(count), dated })
}
