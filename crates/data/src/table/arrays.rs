//! Arrays as the columns of a table.

use std::collections::BTreeMap;
use std::path::Path;

use super::header::reads_as_time;
use super::{Column, Table};
use crate::array::{Array, Kind};
use crate::error::{Error, Result};

const ACCEPTED: &str = "a vector, a matrix with a column for each quantity, a record array, \
                        or several of these with one length";

pub(super) fn read(path: &Path, arrays: &[Array], wanted: &[String]) -> Result<Table> {
    let named = arrays.iter().map(|array| {
        let sides = array.axes.as_ref()?.iter().zip(&array.shape);
        Some((&array.name[..], sides.map(|(axis, &side)| (&axis[..], side as u64)).collect()))
    });
    if let Some(variables) = named.collect::<Option<Vec<_>>>() {
        return super::grid::read(path, &variables, wanted, |index| column(&arrays[index], 0));
    }
    let mut shapes = arrays.iter().filter(|array| wanted.contains(&array.name)).map(sides);
    if let Some(grid) = shapes.find_map(|sides| sides.try_into().ok()) {
        return read_grid(path, arrays, grid);
    }
    let rows = common_length(arrays).ok_or_else(|| misshapen(path, arrays, ACCEPTED))?;
    let mut columns = Vec::new();
    for array in arrays {
        let sides = sides(array);
        let is_matrix = sides.len() == 2 && sides.contains(&rows) && array.numeric().is_some();
        if is_matrix {
            let prefix = if arrays.len() == 1 { String::new() } else { format!("{}.", array.name) };
            let values = array.numbers(0)?;
            let (count, step, stride) = match sides[0] == rows {
                true => (sides[1], 1, sides[1]),
                false => (sides[0], rows, 1),
            };
            columns.extend((0..count).map(|i| {
                let column =
                    values[i * step..].iter().step_by(stride).take(rows).copied().collect();
                (format!("{prefix}{}", i + 1), Column::Numbers(column))
            }));
        } else if sides == [rows] {
            for (index, field) in array.fields.iter().enumerate() {
                let name = [&field.name, &array.name].into_iter().find(|name| !name.is_empty());
                let column = column(array, index)?;
                columns.push((name.map_or("1", String::as_str).to_owned(), column));
            }
        }
    }
    Ok(Table::new(path, rows, columns))
}

/// A row for each entry of the matrices of this shape, with the vectors along their sides.
fn read_grid(path: &Path, arrays: &[Array], [height, width]: [usize; 2]) -> Result<Table> {
    if height == width {
        let accepted = "a matrix whose sides differ, which tells its times from its places; \
                        drop a row, or name its columns one by one, as in `u.1`";
        return Err(misshapen(path, arrays, accepted));
    }
    let (rows, mut columns) = (height * width, vec![]);
    for array in arrays.iter().filter(|array| array.fields.len() == 1) {
        let repeats = match sides(array)[..] {
            [length] if length == height => width,
            [length] if length == width => 1,
            ref sides if sides == [height, width] => 1,
            _ => continue,
        };
        let spread =
            |values: Vec<f64>| (0..rows).map(|row| values[row / repeats % values.len()]).collect();
        let column = match column(array, 0)? {
            Column::Numbers(values) => Column::Numbers(spread(values)),
            Column::Stamps(values) => Column::Stamps(spread(values)),
            Column::Text(_) => continue,
        };
        columns.push((array.name.clone(), column));
    }
    Ok(Table::new(path, rows, columns))
}

fn column(array: &Array, field: usize) -> Result<Column> {
    Ok(match array.fields[field].element.kind {
        Kind::Utf8 | Kind::Utf32 => Column::from_strings(&array.strings(field)?),
        Kind::Time { dated: true, .. } => Column::Stamps(array.numbers(field)?),
        _ => Column::Numbers(array.numbers(field)?),
    })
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
