//! Which cell holds a point.

use std::sync::Arc;

use latentfem_lang::{Expr, Point};

use super::shape::{blend, counting, dot};
use super::{Mesh, bounds};

/// A point this share of a cell outside still counts, since straight edges cut inside a curve.
const MARGIN: f64 = 0.1;

/// The cells near each bin of an even grid.
#[derive(Debug)]
pub struct Locator {
    mesh: Arc<Mesh>,
    bounds: [[f64; 2]; 3],
    counts: [usize; 3],
    /// Of each cell.
    boxes: Vec<[[f64; 2]; 3]>,
    /// (bin, cell), ascending.
    near: Vec<(u32, u32)>,
}

impl Locator {
    pub fn new(mesh: Arc<Mesh>) -> Self {
        let dimension = mesh.dimension();
        let boxes = Vec::from_iter(mesh.cells.iter().map(|cell| bounds(mesh.geometry(cell))));
        let bounds = bounds(mesh.points.iter().copied());
        // Bins have the shape of the usual cell, and are no more in number than the cells.
        let usual = |a: usize| {
            boxes.iter().map(|own| own[a][1] - own[a][0]).sum::<f64>() / boxes.len() as f64
        };
        let fits = [0, 1, 2]
            .map(|a| if a < dimension { (bounds[a][1] - bounds[a][0]) / usual(a) } else { 1.0 });
        let excess = (fits.iter().product::<f64>() / boxes.len() as f64).max(1.0);
        let counts = fits.map(|fit| (fit / excess.powf(1.0 / dimension as f64)).max(1.0) as usize);
        let mut locator = Self { mesh, bounds, counts, boxes, near: vec![] };
        for cell in 0..locator.boxes.len() {
            let padded = locator.padded(cell, MARGIN);
            let [first, last] = [0, 1].map(|end| locator.bin(padded.map(|ends| ends[end])));
            for step in counting([0, 1, 2].map(|a| last[a] - first[a] + 1)) {
                let bin = locator.number([0, 1, 2].map(|a| first[a] + step[a]));
                locator.near.push((bin, cell as u32));
            }
        }
        locator.near.sort_unstable();
        locator
    }

    fn padded(&self, cell: usize, share: f64) -> [[f64; 2]; 3] {
        self.boxes[cell]
            .map(|[low, high]| [low - share * (high - low), high + share * (high - low)])
    }

    fn bin(&self, point: Point) -> [usize; 3] {
        [0, 1, 2].map(|axis| {
            let ([low, high], count) = (self.bounds[axis], self.counts[axis]);
            (((point[axis] - low) / (high - low) * count as f64) as usize).min(count - 1)
        })
    }

    fn number(&self, [i, j, k]: [usize; 3]) -> u32 {
        ((i * self.counts[1] + j) * self.counts[2] + k) as u32
    }

    /// The cells that may hold a point, with its reference coordinates and its depth in each.
    fn candidates(&self, point: Point, share: f64) -> impl Iterator<Item = (usize, Point, f64)> {
        let bin = self.number(self.bin(point));
        let near = self.near[self.near.partition_point(|near| near.0 < bin)..].iter();
        let cells = near.take_while(move |near| near.0 == bin).map(|near| near.1 as usize);
        let encloses = move |&cell: &usize| {
            let ends = self.padded(cell, share).into_iter().take(self.mesh.dimension());
            ends.zip(point).all(|([low, high], at)| (low..=high).contains(&at))
        };
        cells.filter(encloses).filter_map(move |cell| {
            let at = self.invert(cell, point)?;
            Some((cell, at, self.mesh.cells[cell].shape.depth(at)))
        })
    }

    fn invert(&self, cell: usize, point: Point) -> Option<Point> {
        let cell = &self.mesh.cells[cell];
        let (map, mut at) = (self.mesh.map(cell), cell.shape.centre());
        for _ in 0..20 {
            let frame = map(at);
            let miss = blend([(1.0, point), (-1.0, frame.place)]);
            let step = [0, 1, 2].map(|k| {
                if k < cell.shape.dimension() { dot(frame.inverse[k], miss) } else { 0.0 }
            });
            at = blend([(1.0, at), (1.0, step)]);
            if dot(step, step) < 1e-14 {
                // At a node the weights of all the others should be exactly zero.
                let snapped =
                    |x: f64| Some((2.0 * x).round() / 2.0).filter(|half| (half - x).abs() < 1e-10);
                return Some(at.map(|x| snapped(x).unwrap_or(x)));
            }
        }
        None
    }

    /// Each cell that holds the point, with its reference coordinates there; or else one that
    /// nearly does, if there is one.
    pub(crate) fn all(&self, point: Point) -> impl Iterator<Item = (usize, Point)> {
        let mut inside = self.candidates(point, 1e-9).filter(|found| found.2 >= -1e-9).peekable();
        let nearest = inside.peek().is_none().then(|| {
            let near = self.candidates(point, MARGIN).filter(|found| found.2 > -MARGIN);
            near.max_by(|a, b| a.2.total_cmp(&b.2))
        });
        inside.chain(nearest.flatten()).map(|(cell, at, _)| (cell, at))
    }

    pub fn holds(&self, point: Point) -> bool {
        self.all(point).next().is_some()
    }

    /// A formula with the axes and the regions given their values; NaN outside the mesh.
    pub fn at_point(&self, expr: &Expr, point: Point) -> Expr {
        let cell = self.all(point).next();
        cell.map_or(f64::NAN.into(), |(cell, _)| self.mesh.in_cell(&expr.at_point(point), cell))
    }

    /// The corners from which a value at the point is interpolated, with their weights. Strictly
    /// outside there are none.
    pub fn weights(&self, point: Point) -> Vec<(usize, f64)> {
        let Some((cell, at, _)) = self.candidates(point, MARGIN).find(|found| found.2 >= -1e-9)
        else {
            return vec![];
        };
        let cell = &self.mesh.cells[cell];
        let weights = cell.shape.corners().iter().map(|&corner| cell.shape.basis(1, corner, at)[0]);
        cell.corners().iter().map(|&corner| corner as usize).zip(weights).collect()
    }
}
