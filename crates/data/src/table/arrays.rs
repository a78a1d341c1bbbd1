//! Arrays as the columns of a table.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Column, Table};
use crate::array::{Array, Kind};
use crate::error::{Error, Result};

const ACCEPTED: &str = "a vector, a matrix with a column for each quantity, a record array, \
                        or several of these with one length";

pub(super) fn read(path: &Path, arrays: &[Array]) -> Result<Table> {
    let rows = common_length(arrays.iter().map(sides)).ok_or_else(|| {
        let found = arrays.iter().map(Array::describe).collect::<Vec<_>>().join(", ");
        let found = if found.is_empty() { "no real arrays".to_owned() } else { found };
        Error::Shape { file: path.into(), found, accepted: ACCEPTED }
    })?;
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
                let column = match field.element.kind {
                    Kind::Utf8 | Kind::Utf32 => Column::from_strings(&array.strings(index)?),
                    Kind::Time { dated: true, .. } => Column::Stamps(array.numbers(index)?),
                    _ => Column::Numbers(array.numbers(index)?),
                };
                columns.push((name.map_or("1", String::as_str).to_owned(), column));
            }
        }
    }
    Ok(Table::new(path, rows, columns))
}

/// The shape, where MATLAB's single rows and columns count as vectors.
fn sides(array: &Array) -> Vec<usize> {
    match array.shape[..] {
        [length, 1] => vec![length],
        [1, length] if !array.name.is_empty() => vec![length],
        _ => array.shape.clone(),
    }
}

/// The table's length: the one that most vectors and matrices share, and of equals the longest.
fn common_length(shapes: impl Iterator<Item = Vec<usize>>) -> Option<usize> {
    let mut votes = BTreeMap::new();
    for shape in shapes.filter(|shape| matches!(shape.len(), 1 | 2) && !shape.contains(&0)) {
        // Single numbers are settings, unless there is nothing else.
        *votes.entry(shape[0]).or_insert(0) += usize::from(shape != [1]);
    }
    votes.into_iter().max_by_key(|&(_, count)| count).map(|(length, _)| length)
}
