//! NetCDF files as tables: a row for each point of the main grid, with its coordinates.

use std::collections::BTreeMap;
use std::path::Path;

use netcdf_reader::{NcFile, NcType, NcVariable};

use super::stamp::{DAY, Order, Stamp};
use super::{Column, Table};
use crate::error::{Error, InFile, Result};

/// A table holds at most this many values.
const MOST_VALUES: u64 = 1 << 28;

pub(super) fn is_netcdf(head: &[u8]) -> bool {
    matches!(head, [b'C', b'D', b'F', 1 | 2 | 5, ..] | [0x89, b'H', b'D', b'F', ..])
}

type Axes<'a> = Vec<(&'a str, u64)>;

pub(super) fn read(path: &Path) -> Result<Table> {
    let file = NcFile::open(path).or_damaged(path)?;
    let variables = file.variables().or_damaged(path)?.iter().filter(|v| v.dtype().is_primitive());
    let variables: Vec<(&NcVariable, Axes)> = variables.map(|v| (v, axes(v))).collect();

    // The main grid is the one on which the most values lie.
    let points = |axes: &Axes| axes.iter().fold(1u64, |count, axis| count.saturating_mul(axis.1));
    let is_bounds =
        |name: &str| variables.iter().any(|(v, _)| attribute(v, "bounds").as_deref() == Some(name));
    let mut grids = BTreeMap::<&Axes, u64>::new();
    for (_, axes) in variables.iter().filter(|(variable, _)| !is_bounds(variable.name())) {
        let count = grids.entry(axes).or_default();
        *count = count.saturating_add(points(axes));
    }
    let grid = grids.into_iter().max_by_key(|&(axes, count)| (count, axes.len()));
    let (grid, _) = grid.ok_or_else(|| Error::NoRows { file: path.into() })?;
    let on_grid: Vec<_> =
        variables.iter().filter(|(_, axes)| axes.iter().all(|a| grid.contains(a))).collect();
    if points(grid).saturating_mul(on_grid.len() as u64) > MOST_VALUES {
        let remedy = "Cut out the part that you need, as with `ncks` or xarray's `sel`";
        return Err(Error::unsupported(path, "a grid of more than 268 million values", remedy));
    }

    let mut columns = Vec::new();
    for (variable, axes) in on_grid {
        let (name, places) = (variable.name(), places(axes, grid));
        let short = || Error::damaged(path, format!("`{name}` lacks values"));
        let column = if matches!(variable.dtype(), NcType::Char | NcType::String) {
            let strings = file.read_variable_as_strings(name).or_damaged(path)?;
            let spread: Option<Vec<_>> = places.map(|i| strings.get(i).cloned()).collect();
            Column::from_strings(&spread.ok_or_else(short)?)
        } else {
            let values = file.read_variable_unpacked_masked(name).or_damaged(path)?;
            let mut values: Vec<f64> = values.into_iter().collect();
            if let Some(fill) = default_fill(variable) {
                let stored = file.read_variable_as_f64(name).or_damaged(path)?;
                let unwritten = values.iter_mut().zip(stored).filter(|(_, stored)| *stored == fill);
                unwritten.for_each(|(value, _)| *value = f64::NAN);
            }
            let spread: Option<Vec<_>> = places.map(|i| values.get(i).copied()).collect();
            let spread = spread.ok_or_else(short)?;
            match time_units(variable) {
                Some((tick, start)) => {
                    Column::Stamps(spread.into_iter().map(|t| start + tick * t).collect())
                }
                None => Column::Numbers(spread),
            }
        };
        columns.push((name.to_owned(), column));
    }
    Ok(Table::new(path, points(grid) as usize, columns))
}

/// A variable's dimensions, without the one along which its strings are spelled.
fn axes(variable: &NcVariable) -> Axes<'_> {
    let mut axes: Axes = variable.dimensions().iter().map(|d| (d.name.as_str(), d.size)).collect();
    if matches!(variable.dtype(), NcType::Char) {
        axes.pop();
    }
    axes
}

/// For each point of the grid, its index in a variable that has some of the grid's axes.
fn places(axes: &Axes, grid: &Axes) -> impl Iterator<Item = usize> + use<> {
    let stride = |axes: &Axes, at: usize| axes[at + 1..].iter().map(|axis| axis.1).product::<u64>();
    let steps: Vec<(u64, u64, u64)> = (axes.iter().enumerate())
        .filter_map(|(own, axis)| {
            let shared = grid.iter().position(|other| other == axis)?;
            Some((stride(grid, shared), axis.1, stride(axes, own)))
        })
        .collect();
    (0..grid.iter().map(|axis| axis.1).product()).map(move |point: u64| {
        steps.iter().map(|(outer, side, inner)| point / outer % side * inner).sum::<u64>() as usize
    })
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
    let origin = Stamp::parse(origin.trim())?;
    let day = origin.date?.seconds(Order::YearMonthDay)?;
    Some((tick, day + origin.clock.unwrap_or(0.0) - origin.zone.unwrap_or(0.0)))
}
