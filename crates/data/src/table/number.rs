//! Numbers as people write them: either decimal mark, grouped thousands, marks for missing.

use super::cells;
use crate::error::{Cell, Error, Result};
use crate::names;

/// What is known of a table's decimal mark.
#[derive(Clone, Copy, Debug)]
pub(super) enum Mark {
    Stated(u8),
    /// Holds for each column that does not contradict it.
    Likely(u8),
    /// A point, unless a comma changes the reading.
    PointByDefault,
    Unknown,
}

const MISSING: &[&str] = &[
    "nan",
    "-nan",
    "+nan",
    "-nan(ind)",
    "na",
    "n/a",
    "n.a.",
    "<na>",
    "nat",
    "null",
    "none",
    "nil",
    "missing",
    "inf",
    "-inf",
    "+inf",
    "infinity",
    "-infinity",
    "#n/a",
    "#na",
    "#nv",
    "#n/b",
    "#n/d",
    "\\n",
    ".",
    "?",
];

pub(super) fn is_missing(cell: &str) -> bool {
    // A spreadsheet's errors, in any language: #DIV/0!, #WERT!, #NAME?
    let is_error = || {
        cell.starts_with('#')
            && cell.ends_with(['!', '?'])
            && !cell.contains(|c: char| c == ' ' || c.is_lowercase())
    };
    cell.chars().all(|c| matches!(c, '-' | '–' | '—'))
        || (!cell.as_bytes()[0].is_ascii_digit()
            && (MISSING.iter().any(|mark| cell.eq_ignore_ascii_case(mark)) || is_error()))
}

pub(super) fn is_number(cell: &str) -> bool {
    either(cell).is_some()
}

/// A cell's value under whichever decimal mark fits it.
pub(super) fn either(cell: &str) -> Option<f64> {
    parse(cell, b'.').or_else(|| parse(cell, b','))
}

/// The mark that a cell proves, by being a number with that mark alone.
pub(super) fn proven_mark(cell: &str) -> Option<u8> {
    match (parse(cell, b'.'), parse(cell, b',')) {
        (Some(_), None) => Some(b'.'),
        (None, Some(_)) => Some(b','),
        _ => None,
    }
}

fn parse(cell: &str, mark: u8) -> Option<f64> {
    let plain = if mark == b'.' { cell.parse().ok() } else { None };
    plain.or_else(|| respell(cell, mark.into())).filter(|value| value.is_finite())
}

/// Parses after dropping thousands separators and replacing other marks, signs and exponents.
fn respell(cell: &str, mark: char) -> Option<f64> {
    let unsigned = cell.trim_prefix(['-', '−', '+']);
    let is_grouping =
        |c| c != mark && matches!(c, '.' | ',' | ' ' | '\'' | '’' | '\u{a0}' | '\u{202f}');
    let end = unsigned.find(|c: char| !c.is_ascii_digit() && !is_grouping(c));
    let (whole, rest) = unsigned.split_at(end.unwrap_or(unsigned.len()));
    if let Some((first, others)) = whole.split_once(is_grouping) {
        let leads = (1..=3).contains(&first.len()) && !first.starts_with('0');
        let scientific = rest.contains(char::is_alphabetic);
        if !leads || scientific || others.split(is_grouping).any(|group| group.len() != 3) {
            return None;
        }
    }
    let (mut spelled, mut length) = ([0; 64], 0);
    for letter in whole.chars().filter(char::is_ascii_digit).chain(rest.chars()) {
        *spelled.get_mut(length)? = match letter {
            '0'..='9' | '+' | '-' => letter as u8,
            'e' | 'E' | 'd' | 'D' => b'e',
            '−' => b'-',
            _ if letter == mark => b'.',
            _ => return None,
        };
        length += 1;
    }
    let size: f64 = str::from_utf8(&spelled[..length]).ok()?.parse().ok()?;
    let signed = spelled[0] == b'-' || spelled[0] == b'+';
    (!signed).then_some(if cell.starts_with(['-', '−']) { -size } else { size })
}

/// The column's values under one mark, or the first row that does not fit it.
fn values(text: &str, mark: u8) -> std::result::Result<Vec<f64>, usize> {
    let mut values = Vec::with_capacity(memchr::memchr_iter(b'\n', text.as_bytes()).count());
    for cell in cells(text) {
        let value = parse(cell, mark).or_else(|| is_missing(cell).then_some(f64::NAN));
        values.push(value.ok_or(values.len())?);
    }
    Ok(values)
}

pub(super) fn column(text: &str, mark: Mark, place: impl Fn(usize) -> Cell) -> Result<Vec<f64>> {
    let misfit = |row, mark: u8| match place(row) {
        cell if is_number(&cell.text) => Error::OtherDecimal(cell, mark.into()),
        cell if names::is_illegible(&cell.text) => Error::Illegible(cell),
        cell => Error::NotANumber(cell),
    };
    let (first, second) = match mark {
        Mark::Stated(mark) => return values(text, mark).map_err(|row| misfit(row, mark)),
        Mark::Likely(b',') => (b',', b'.'),
        _ => (b'.', b','),
    };
    let settled = match mark {
        Mark::PointByDefault => !text.contains(','),
        Mark::Unknown => !text.contains([',', '.']),
        _ => true,
    };
    match values(text, first) {
        Ok(read) if settled => Ok(read),
        Ok(read) => {
            let other = values(text, second).unwrap_or_default();
            let differs = read.iter().zip(&other).position(|(a, b)| a.to_bits() != b.to_bits());
            differs.map_or(Ok(read), |row| Err(Error::AmbiguousDecimal(place(row))))
        }
        Err(row) => values(text, second)
            .map_err(|other| if other > row { misfit(other, second) } else { misfit(row, first) }),
    }
}
