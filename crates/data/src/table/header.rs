//! Telling the row of names from the titles above it and the units below it.

use std::collections::{HashMap, HashSet};

use super::layout::{Content, Layout};
use super::number::is_number;
use super::record::Record;
use crate::names::is_illegible;

const TIME_WORDS: &[&str] = &[
    "time",
    "times",
    "timestamp",
    "datetime",
    "date",
    "elapsed",
    "seconds",
    "minutes",
    "hours",
    "zeit",
    "temps",
    "tiempo",
    "tempo",
    "tijd",
];
const TIME_UNITS: &[&str] = &["s", "sec", "ms", "us", "µs", "min", "h", "hr", "d", "day", "days"];
const UNITS: &[&str] = &[
    "m", "mm", "cm", "km", "c", "k", "f", "v", "mv", "a", "ma", "w", "n", "pa", "hpa", "kpa",
    "bar", "hz", "kg", "g", "rad", "deg", "degc", "degf", "volt", "volts", "second", "seconds",
    "units", "unit", "ts", "rn",
];

/// "t", "t (s)", "Time [s]", "elapsed_ms"; but not "T", "t_air" or "lifetime".
pub(super) fn reads_as_time(header: &str) -> bool {
    let lower = header.to_lowercase();
    let parts = |c: char| !c.is_alphanumeric() && c != char::REPLACEMENT_CHARACTER;
    let words: Vec<&str> = lower.split(parts).filter(|w| !w.is_empty()).collect();
    match words[..] {
        ["t"] => header.contains('t'),
        ["t", unit] => TIME_UNITS.contains(&&*unit.replace(char::REPLACEMENT_CHARACTER, "µ")),
        _ => words.iter().take(2).any(|word| TIME_WORDS.contains(word)),
    }
}

fn is_unit(cell: &str) -> bool {
    let lower = cell.to_lowercase();
    let plain = |part: &str| UNITS.iter().chain(TIME_UNITS).any(|unit| *unit == part);
    cell.starts_with(['[', '(', '°', '%'])
        || lower.split(['/', '^', ' ']).all(|part| plain(part) || part.parse::<i8>().is_ok())
}

/// The row above the data that best names its columns; of equals, the lowest.
pub(super) fn choose<'a>(above: &'a [Record], layout: &Layout) -> Option<&'a Record> {
    let (mut best, mut most, mut settings) = (None, 0, 0);
    for record in above.iter().rev() {
        let holds = |content| record.cells().any(|cell| Content::of(cell) == content);
        let spans = match layout.spaced || record.comment {
            true => (layout.extent..=layout.width).contains(&record.extent()),
            false => 2 * record.extent() > layout.extent,
        };
        // A row with several lines of settings below it is probably one of them.
        let merit = merit(record, layout) / if settings > 1 { 2 } else { 1 };
        if spans && holds(Content::Text) && merit > most {
            (best, most) = (Some(record), merit);
        }
        settings += usize::from(holds(Content::Value));
    }
    best
}

fn merit(record: &Record, layout: &Layout) -> isize {
    let mut seen = HashSet::new();
    let mut merit = if record.comment { 0 } else { 1 };
    for (column, cell) in record.cells().enumerate().filter(|(_, cell)| !cell.is_empty()) {
        merit += match Content::of(cell) {
            _ if column >= layout.width => -1,
            _ if cell.ends_with([':', '=']) => -4,
            Content::Missing => 0,
            Content::Text if seen.insert(cell) && !is_unit(cell) => 4,
            _ => 2,
        };
    }
    // A setting such as "Start time, 12:00" or "Time step, 0.1" names the time too.
    let is_time = |cell: &str| !cell.contains(": ") && !is_unit(cell) && reads_as_time(cell);
    let is_setting = |cell: &str| {
        Content::of(cell) == Content::Value && (record.extent() == 2 || !is_number(cell))
    };
    let names_time = record.cells().any(is_time) && !record.cells().any(is_setting);
    merit + if names_time { 2 * layout.extent as isize } else { 0 }
}

/// A distinct name for each column: its number where it has none, "name (2)" for a repeat.
pub(super) fn names(header: Option<&Record>, width: usize) -> Vec<String> {
    let mut cells = header.into_iter().flat_map(Record::cells);
    let mut uses = HashMap::new();
    let name = |number: usize| {
        let name =
            cells.next().filter(|cell| !cell.is_empty()).map_or(number.to_string(), str::to_owned);
        let count = uses.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        // Illegible names only seem to be the same.
        if *count == 1 || is_illegible(&name) { name } else { format!("{name} ({count})") }
    };
    (1..=width).map(name).collect()
}
