//! Arrays as the columns of a table.

use std::collections::BTreeMap;
use std::path::Path;

use super::grid::{self, Axes};
use super::header::reads_as_time;
use super::{Column, Table};
use crate::array::{self, Array, Field, Kind, Values};
use crate::error::{Error, Result};
use crate::limits;

const ACCEPTED: &str = "a vector, a matrix with a column for each quantity, a record array, \
                        or several of these with one length";

pub(super) fn read(path: &Path, arrays: &[Array], wanted: &[String]) -> Result<Table> {
    let named = arrays.iter().map(|array| {
        let sides = array.axes.as_ref()?.iter().zip(&array.shape);
        Some((&array.name[..], sides.map(|(axis, &side)| (&axis[..], side as u64)).collect()))
    });
    if let Some(variables) = named.collect::<Option<Vec<_>>>() {
        return grid::read(path, &variables, wanted, |index| first_column(&arrays[index]));
    }
    let mut shapes = arrays.iter().filter(|array| wanted.contains(&array.name)).map(sides);
    if let Some(grid) = shapes.find_map(|sides| sides.try_into().ok()) {
        return read_matrix(path, arrays, grid, wanted);
    }
    let rows = common_length(arrays).ok_or_else(|| misshapen(path, arrays, ACCEPTED))?;
    let fits = |array: &&Array| match sides(array)[..] {
        [height, width] => (height == rows || width == rows) && array.numeric().is_some(),
        ref sides => sides == [rows],
    };
    let chosen = Vec::from_iter(arrays.iter().filter(fits));
    let widths = chosen.iter().map(|array| (array.len() / rows).saturating_mul(array.fields.len()));
    let width = widths.fold(0, usize::saturating_add);
    limits::check_table(path, width, (width as u64).saturating_mul(rows as u64))?;
    let mut columns = Vec::new();
    array::read_all(&chosen, &mut |array, fields| match (&sides(array)[..], &fields[..]) {
        (&[height, width], [Values::Numbers(values)]) => {
            let prefix = if arrays.len() == 1 { String::new() } else { format!("{}.", array.name) };
            let (count, step, stride) =
                if height == rows { (width, 1, width) } else { (height, rows, 1) };
            columns.extend((0..count).map(|i| {
                let column =
                    values[i * step..].iter().step_by(stride).take(rows).copied().collect();
                (format!("{prefix}{}", i + 1), Column::Numbers(column))
            }));
        }
        _ => columns.extend(array.fields.iter().zip(fields).filter_map(|(field, values)| {
            // A record's field with no name is padding.
            let name = match (&field.name[..], &array.name[..]) {
                ("", _) if array.fields.len() > 1 => return None,
                ("", "") => "1",
                ("", name) | (name, _) => name,
            };
            Some((name.to_owned(), column(field, values)))
        })),
    })?;
    Ok(Table::new(path, rows, columns))
}

/// A row for each entry of the matrices of this shape, with the vectors along their sides.
fn read_matrix(
    path: &Path,
    arrays: &[Array],
    shape: [usize; 2],
    wanted: &[String],
) -> Result<Table> {
    if shape[0] == shape[1] {
        let accepted = "a matrix whose sides differ, which tells its times from its places; \
                        drop a row, or name its columns one by one, as in `u.1`";
        return Err(misshapen(path, arrays, accepted));
    }
    let grid: Axes = vec![("", shape[0] as u64), ("", shape[1] as u64)];
    let axes = |array: &Array| match sides(array)[..] {
        [length] => grid.iter().find(|axis| axis.1 == length as u64).map(|&axis| vec![axis]),
        ref sides => (sides == shape).then(|| grid.clone()),
    };
    let plain = arrays.iter().filter(|array| array.fields.len() == 1);
    let (arrays, variables): (Vec<_>, Vec<_>) =
        plain.filter_map(|array| Some((array, (&array.name[..], axes(array)?)))).unzip();
    grid::read(path, &variables, wanted, |index| first_column(arrays[index]))
}

fn first_column(array: &Array) -> Result<Column> {
    Ok(column(&array.fields[0], array.values()?.swap_remove(0)))
}

fn column(field: &Field, values: Values) -> Column {
    match (values, field.element.kind) {
        (Values::Strings(strings), _) => Column::from_strings(&strings),
        (Values::Numbers(values), Kind::Time { dated: true, .. } | Kind::Months(_)) => {
            Column::Stamps(values)
        }
        (Values::Numbers(values), _) => Column::Numbers(values),
    }
}

fn misshapen(path: &Path, arrays: &[Array], accepted: &'static str) -> Error {
    let found = arrays.iter().map(Array::describe).collect::<Vec<_>>().join(", ");
    let found = if found.is_empty() { "no real arrays".to_owned() } else { found };
    Error::Shape { file: path.into(), found, accepted }
}

/// The shape, where MATLAB's single rows and columns count as vectors.
fn sides(array: &Array) -> Vec<usize> {
    match array.shape[..] {
        [length, 1] => vec![length],
        [1, length] if !array.name.is_empty() => vec![length],
        _ => array.shape.clone(),
    }
}

/// The table's length: that of its times, or else the one that most vectors and matrices share,
/// and of equals the longest.
fn common_length(arrays: &[Array]) -> Option<usize> {
    let times = arrays.iter().filter(|array| reads_as_time(&array.name)).map(sides);
    if let Some(length @ 2..) = times.filter(|sides| sides.len() == 1).map(|sides| sides[0]).max() {
        return Some(length);
    }
    let (shapes, mut votes) = (arrays.iter().map(sides), BTreeMap::new());
    for shape in shapes.filter(|shape| matches!(shape.len(), 1 | 2) && !shape.contains(&0)) {
        // Single numbers are settings, unless there is nothing else.
        *votes.entry(shape[0]).or_insert(0) += usize::from(shape != [1]);
    }
    votes.into_iter().max_by_key(|&(_, count)| count).map(|(length, _)| length)
}
