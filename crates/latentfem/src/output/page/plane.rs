//! Fields over two or three axes, as maps.

use std::sync::Arc;

use latentfem_fem::{Locator, Mesh};
use latentfem_lang::Point;
use latentfem_report::{Map, number, spread};

use crate::output::Places;

/// A map has no room for more values along an axis, or for more rings.
const MOST_NODES: usize = 400;
const MOST_MARKS: usize = 100;

/// A plane through the places, and how to get its values from theirs.
pub(super) struct Plane {
    /// Its title says where it lies along the axis that is not shown.
    frame: Map,
    /// For each value of the map, the places that make it up, with their weights.
    sources: Vec<Vec<(usize, f64)>>,
}

impl Plane {
    /// The middle of the axis with the fewest values, if there are three. A line has no plane.
    pub fn through(places: &Places, names: &[String]) -> Option<Self> {
        let Some(axes) = &places.grid else {
            let (mesh, numbers) = places.mesh.as_ref().filter(|_| names.len() > 1)?;
            return Self::across(mesh, numbers, names);
        };
        let hidden = (0..axes.len()).rev().min_by_key(|&axis| axes[axis].len());
        let hidden = hidden.filter(|_| axes.len() == 3);
        let shown = (0..axes.len()).filter(|&axis| Some(axis) != hidden && axes[axis].len() > 1);
        let [across, up] = Vec::from_iter(shown)[..] else { return None };
        let stride = |axis: usize| axes[axis + 1..].iter().map(Vec::len).product::<usize>();
        let first = hidden.map_or(0, |axis| axes[axis].len() / 2 * stride(axis));
        let [columns, rows] = [across, up].map(|axis| spread(axes[axis].len(), MOST_NODES));
        let row = |j| {
            (columns.iter().map(move |i| first + i * stride(across) + j * stride(up)))
                .map(|place| Vec::from_iter((!places.is_outside(place)).then_some((place, 1.0))))
        };
        let position =
            |axis: usize| format!(", {} = {}", names[axis], number(places.points[first][axis], 4));
        Some(Self {
            frame: Map {
                title: hidden.map(position).unwrap_or_default(),
                x_label: names[across].clone(),
                y_label: names[up].clone(),
                x: columns.iter().map(|&i| axes[across][i]).collect(),
                y: rows.iter().map(|&j| axes[up][j]).collect(),
                is_plane: true,
                ..Map::default()
            },
            sources: rows.iter().flat_map(row).collect(),
        })
    }

    /// An even grid across a mesh, through the middle of its thinnest axis if there are three.
    fn across(mesh: &Arc<Mesh>, numbers: &[usize], names: &[String]) -> Option<Self> {
        const POINTS: usize = 160;
        let bounds = mesh.outline().bounds;
        let extent = |&axis: &usize| bounds[axis][1] - bounds[axis][0];
        let thinnest = (0..bounds.len()).rev().min_by(|a, b| extent(a).total_cmp(&extent(b)));
        let values = |(axis, &[low, high]): (usize, &[f64; 2])| match bounds.len() == 3
            && Some(axis) == thinnest
        {
            true => vec![(low + high) / 2.0],
            false => (0..=POINTS).map(|i| low + (high - low) * i as f64 / POINTS as f64).collect(),
        };
        let grid = Places::grid(bounds.iter().enumerate().map(values).collect());
        let (mut plane, locator) = (Self::through(&grid, names)?, Locator::new(mesh.clone()));
        for sources in &mut plane.sources {
            let weights = locator.weights(grid.points[sources[0].0]).into_iter();
            *sources = weights.map(|(vertex, weight)| (numbers[vertex], weight)).collect();
        }
        Some(plane)
    }

    pub fn map(&self, values: &[f64]) -> Map {
        let value = |sources: &Vec<(usize, f64)>| {
            let terms = sources.iter().map(|&(place, weight)| weight * values[place]);
            terms.reduce(|sum, term| sum + term).unwrap_or(f64::NAN)
        };
        let values = self.sources.iter().map(value).collect();
        Map { values, ..self.frame.clone() }
    }

    /// The points that lie on the map, unless it is a slice or they would cover it.
    pub fn marks(&self, points: impl Iterator<Item = Point>) -> Vec<[f64; 2]> {
        let Map { title, x, y, .. } = &self.frame;
        let within = |axis: &[f64], at| {
            axis.iter().any(|&own| own <= at) && axis.iter().any(|&own| own >= at)
        };
        let points = Vec::from_iter(points.take(MOST_MARKS + 1));
        let are_few = points.len() <= MOST_MARKS && title.is_empty();
        let shown = points.iter().filter(|own| are_few && within(x, own[0]) && within(y, own[1]));
        shown.map(|point| [point[0], point[1]]).collect()
    }
}
