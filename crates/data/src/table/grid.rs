//! Variables with named axes as a table: a row for each point of one grid, with its coordinates.

use std::collections::BTreeMap;
use std::path::Path;

use super::{Column, Table, cells};
use crate::error::{Error, Result};
use crate::{limits, plain};

/// Names and lengths.
pub(super) type Axes<'a> = Vec<(&'a str, u64)>;

fn points(axes: &Axes) -> u64 {
    axes.iter().fold(1, |count, axis| count.saturating_mul(axis.1))
}

/// The grid is that on which the most values lie, of the wanted variables if there are any.
/// `load` gives a variable's own values.
pub(super) fn read(
    path: &Path,
    variables: &[(&str, Axes)],
    wanted: &[String],
    load: impl Fn(usize) -> Result<Column>,
) -> Result<Table> {
    let is_wanted = |name: &str| wanted.iter().any(|own| plain(own) == plain(name));
    let mut grids = BTreeMap::<&Axes, [u64; 2]>::new();
    for (name, axes) in variables {
        // A coordinate that is asked for says nothing of where the readings lie.
        let is_asked = is_wanted(name) && !axes.iter().any(|axis| axis.0 == *name);
        let [asked, all] = grids.entry(axes).or_default();
        *asked = if is_asked { points(axes) } else { *asked };
        *all = all.saturating_add(points(axes));
    }
    let grid = grids.into_iter().max_by_key(|&(axes, counts)| (counts, axes.len()));
    let (grid, _) = grid.ok_or_else(|| Error::NoRows { file: path.into() })?;
    let on_grid = variables
        .iter()
        .enumerate()
        .filter(|(_, own)| own.1.iter().all(|axis| grid.contains(axis)));
    let count = on_grid.clone().count();
    limits::check_table(path, count, points(grid).saturating_mul(count as u64))?;

    let (mut columns, mut copies) = (vec![], vec![]);
    for (index, (name, axes)) in on_grid {
        let column = spread(load(index)?, places(axes, grid));
        let column =
            column.ok_or_else(|| Error::damaged(path, format!("`{name}` lacks values")))?;
        columns.push((name.to_string(), column));
        let mut seen = vec![false; points(axes) as usize];
        let again = places(axes, grid).map(|place| std::mem::replace(&mut seen[place], true));
        copies.push(if axes.len() < grid.len() { again.collect() } else { vec![] });
    }
    Ok(Table { copies, ..Table::new(path, points(grid) as usize, columns) })
}

fn spread(column: Column, places: impl Iterator<Item = usize>) -> Option<Column> {
    fn pick<T: Copy>(values: &[T], places: impl Iterator<Item = usize>) -> Option<Vec<T>> {
        places.map(|place| values.get(place).copied()).collect()
    }
    Some(match column {
        Column::Numbers(values) => Column::Numbers(pick(&values, places)?),
        Column::Stamps(values) => Column::Stamps(pick(&values, places)?),
        Column::Text(text) => {
            let picked = pick(&Vec::from_iter(cells(&text)), places)?;
            Column::Text(picked.into_iter().flat_map(|cell| [cell, "\n"]).collect())
        }
    })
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
