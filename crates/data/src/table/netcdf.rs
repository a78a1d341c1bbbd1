//! NetCDF files as tables.

use std::path::Path;

use netcdf_reader::{NcFile, NcType, NcVariable};

use super::grid::{self, Axes};
use super::stamp::{DAY, seconds_of};
use super::{Column, Table};
use crate::error::{InFile, Result};

pub(super) fn is_netcdf(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..] | [0x89, b'H', b'D', b'F', ..])
}

pub(super) fn read(path: &Path, wanted: &[String]) -> Result<Table> {
    let file = NcFile::open(path).or_damaged(path)?;
    let variables = file.variables().or_damaged(path)?.iter().filter(|v| v.dtype().is_primitive());
    let variables = Vec::from_iter(variables);
    let is_bounds =
        |name: &str| variables.iter().any(|v| attribute(v, "bounds").as_deref() == Some(name));
    let kept = Vec::from_iter(variables.iter().filter(|v| !is_bounds(v.name())));
    let named = Vec::from_iter(kept.iter().map(|v| (v.name(), axes(v))));
    grid::read(path, &named, wanted, |index| column(path, &file, kept[index]))
}

fn column(path: &Path, file: &NcFile, variable: &NcVariable) -> Result<Column> {
    let name = variable.name();
    if matches!(variable.dtype(), NcType::Char | NcType::String) {
        return Ok(Column::from_strings(&file.read_variable_as_strings(name).or_damaged(path)?));
    }
    let values = file.read_variable_unpacked_masked(name).or_damaged(path)?;
    let mut values: Vec<f64> = values.into_iter().collect();
    if let Some(fill) = default_fill(variable) {
        let stored = file.read_variable_as_f64(name).or_damaged(path)?;
        let unwritten = values.iter_mut().zip(stored).filter(|(_, stored)| *stored == fill);
        unwritten.for_each(|(value, _)| *value = f64::NAN);
    }
    Ok(match time_units(variable) {
        Some((tick, start)) => {
            Column::Stamps(values.into_iter().map(|t| start + tick * t).collect())
        }
        None => Column::Numbers(values),
    })
}

/// A variable's dimensions, without the one along which its strings are spelled.
fn axes(variable: &NcVariable) -> Axes<'_> {
    let mut axes: Axes = variable.dimensions().iter().map(|d| (d.name.as_str(), d.size)).collect();
    if matches!(variable.dtype(), NcType::Char) {
        axes.pop();
    }
    axes
}

/// What stands for values that were never written, where the variable does not say.
fn default_fill(variable: &NcVariable) -> Option<f64> {
    match variable.dtype() {
        _ if variable.attribute("_FillValue").is_some() => None,
        NcType::Short => Some(-32767.0),
        NcType::Int => Some(-2147483647.0),
        NcType::Float | NcType::Double => Some(9.969209968386869e36),
        _ => None,
    }
}

fn attribute(variable: &NcVariable, name: &str) -> Option<String> {
    variable.attribute(name)?.value.as_string()
}

/// Reads "hours since 2020-01-01" as seconds a unit and seconds from 1970 to the origin.
fn time_units(variable: &NcVariable) -> Option<(f64, f64)> {
    let units = attribute(variable, "units")?;
    let (unit, origin) = units.split_once(" since ")?;
    let tick = match unit.trim().to_lowercase().trim_end_matches('s') {
        "day" | "d" => DAY,
        "hour" | "hr" | "h" => 3600.0,
        "minute" | "min" => 60.0,
        "second" | "sec" | "" => 1.0,
        "millisecond" => 1e-3,
        "microsecond" => 1e-6,
        "nanosecond" => 1e-9,
        _ => return None,
    };
    let calendar = attribute(variable, "calendar").unwrap_or_default().to_lowercase();
    Some((tick, origin_of(origin, matches!(&calendar[..], "" | "standard" | "gregorian"))?))
}

/// The conventions allow "1-1-1 0:0:0.0 0:00". A `mixed` calendar is Julian until October 1582.
fn origin_of(text: &str, mixed: bool) -> Option<f64> {
    let text = text.trim();
    let (date, time) = text.split_once([' ', 'T']).unwrap_or((text, ""));
    let parts: Option<Vec<i32>> = date.split('-').map(|part| part.parse().ok()).collect();
    let Some(&[year, month, day]) = parts.as_deref() else { return seconds_of(text) };
    let (clock, zone) = time.trim().split_once(' ').unwrap_or((time, ""));
    let sign = if zone.starts_with(|c: char| c.is_ascii_digit()) { "+" } else { "" };
    let minutes = if clock.parse::<u8>().is_ok() { ":00" } else { "" };
    let start = seconds_of(&format!("{year:04}-{month}-{day} {clock}{minutes} {sign}{zone}"))?;
    let century = (year - i32::from(month < 3)) / 100;
    let is_julian = mixed && (year, month, day) < (1582, 10, 15);
    Some(start + if is_julian { f64::from(century - century / 4 - 2) * DAY } else { 0.0 })
}
