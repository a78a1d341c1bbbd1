//! The points in space at which results are given.

use std::sync::Arc;

use latentfem_fem::{Locator, Mesh};
use latentfem_lang::{Axis, Field, Point};

#[derive(Clone, Debug, Default)]
pub(crate) struct Places {
    /// With no space there is one. On a grid the last axis varies fastest.
    pub points: Vec<Point>,
    /// The values along each axis, if the points are all their combinations.
    pub grid: Option<Vec<Vec<f64>>>,
    /// The mesh whose vertices they are, with the place of each vertex.
    pub mesh: Option<(Arc<Mesh>, Arc<[usize]>)>,
    /// For each place, if some lie outside the mesh: whether it does.
    outside: Vec<bool>,
}

impl Places {
    pub fn nodes(points: Vec<Point>) -> Self {
        Self { points, ..Self::default() }
    }

    /// In the mesh's own order, but for those at the high end of a periodic axis.
    pub fn vertices(mesh: Arc<Mesh>, periodic: [bool; 3]) -> Self {
        let (points, numbers) = mesh.joined(periodic);
        Self { mesh: Some((mesh, numbers.into())), ..Self::nodes(points) }
    }

    pub fn within(mut self, mesh: Option<Arc<Mesh>>) -> Self {
        if let Some(locator) = mesh.map(Locator::new) {
            self.outside = self.points.iter().map(|&point| !locator.holds(point)).collect();
        }
        self
    }

    pub fn is_outside(&self, place: usize) -> bool {
        self.outside.get(place) == Some(&true)
    }

    pub fn grid(axes: Vec<Vec<f64>>) -> Self {
        let mut points = vec![Point::default()];
        for (axis, values) in axes.iter().enumerate() {
            let moved = |mut point: Point, value: f64| {
                point[axis] = value;
                point
            };
            let row = |point| values.iter().map(move |&value| moved(point, value));
            points = points.into_iter().flat_map(row).collect();
        }
        Self { grid: Some(axes), ..Self::nodes(points) }
    }

    /// The ends of `cells` equal parts of an axis. The high end of a periodic one is left out.
    pub fn along(axis: &Axis, cells: usize) -> Vec<f64> {
        let at = |i| axis.low + (axis.high - axis.low) * i as f64 / cells as f64;
        (0..cells).map(at).chain((!axis.periodic).then_some(axis.high)).collect()
    }

    /// One coordinate of every point.
    pub fn coordinates(&self, axis: usize) -> Vec<f64> {
        self.points.iter().map(|point| point[axis]).collect()
    }

    pub fn shape(&self) -> Vec<usize> {
        let lengths = |axes: &Vec<Vec<f64>>| axes.iter().map(Vec::len).collect();
        self.grid.as_ref().map_or(vec![self.points.len()], lengths)
    }

    /// Those at which a field is given: a `[random]` variable has one value.
    pub fn of(&self, field: &Field) -> &[Point] {
        if field.random { &self.points[..1] } else { &self.points }
    }
}
