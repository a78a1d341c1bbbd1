//! Cells, their named boundaries and regions, and their map from the reference cell.

mod gmsh;
mod import;
mod locate;
mod refine;
pub(crate) mod shape;
mod weld;

use latentfem_lang::schema::Outline;
use latentfem_lang::{Axis, Expr, Kinds, Point, Symbol};
pub use locate::Locator;
use serde::{Deserialize, Serialize};
pub use shape::Shape;
use shape::{Jet, blend, counting, dot, mean};
pub(crate) use weld::Welded;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mesh {
    /// The cells' corners. The two sides of a periodic axis are still apart.
    pub points: Vec<Point>,
    pub cells: Vec<Cell>,
    /// On the boundary or with a name, in the order of their cells.
    pub(crate) facets: Vec<Facet>,
    pub(crate) pieces: Vec<Piece>,
    pub(crate) regions: Vec<String>,
    /// Sets of regions, which may overlap.
    pub(crate) zones: Vec<Vec<usize>>,
    /// How far the middle of each curved edge lies from its chord's, by ascending ends.
    bends: Vec<([u32; 2], Point)>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Cell {
    pub shape: Shape,
    corners: [u32; 8],
    pub(crate) zone: u32,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Facet {
    pub cell: usize,
    pub wall: usize,
    pub piece: usize,
}

/// The facets that have the same names.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Piece {
    pub names: Vec<String>,
    /// Whether there are cells on both sides.
    pub inner: bool,
}

/// The map from the reference cell, at one point.
pub(crate) struct Frame {
    pub place: Point,
    /// The change of the place along each reference coordinate.
    pub tangents: [Point; 3],
    /// The gradient of each reference coordinate.
    pub inverse: [Point; 3],
    /// Negative if the cell is mirrored.
    pub volume: f64,
}

impl Cell {
    fn new(shape: Shape, given: impl IntoIterator<Item = u32>, zone: u32) -> Self {
        let mut corners = [0; 8];
        corners.iter_mut().zip(given).for_each(|(corner, point)| *corner = point);
        Self { shape, corners, zone }
    }

    pub fn corners(&self) -> &[u32] {
        &self.corners[..self.shape.corners().len()]
    }

    /// The corners of a wall, sorted and padded, which are the same seen from either side.
    fn side(&self, wall: usize) -> [u32; 4] {
        side(self.shape.corners_on(wall).map(|corner| self.corners[corner]))
    }
}

fn side(corners: impl Iterator<Item = u32>) -> [u32; 4] {
    let mut key = [u32::MAX; 4];
    key.iter_mut().zip(corners).for_each(|(slot, corner)| *slot = corner);
    key.sort_unstable();
    key
}

fn edge(a: u32, b: u32) -> [u32; 2] {
    [a.min(b), a.max(b)]
}

/// The least and the greatest of each coordinate.
pub(crate) fn bounds(points: impl IntoIterator<Item = Point>) -> [[f64; 2]; 3] {
    let widen = |bounds: [[f64; 2]; 3], point: Point| {
        [0, 1, 2].map(|a| [bounds[a][0].min(point[a]), bounds[a][1].max(point[a])])
    };
    points.into_iter().fold([[f64::INFINITY, f64::NEG_INFINITY]; 3], widen)
}

impl Frame {
    /// From the nodes of a cell's geometry, each with its basis function.
    pub fn new(nodes: &[Point], jets: impl IntoIterator<Item = Jet>, dimension: usize) -> Self {
        // Sums start from the first node, so that a far origin costs no digits.
        let (mut place, mut tangents) = (nodes[0], [[0.0; 3]; 3]);
        (dimension..3).for_each(|axis| tangents[axis][axis] = 1.0);
        for (node, jet) in nodes.iter().zip(jets) {
            for axis in 0..dimension {
                let offset = node[axis] - nodes[0][axis];
                place[axis] += jet[0] * offset;
                (0..dimension).for_each(|k| tangents[k][axis] += jet[k + 1] * offset);
            }
        }
        let cross = |k: usize| {
            let (a, b) = (tangents[(k + 1) % 3], tangents[(k + 2) % 3]);
            [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
        };
        let volume = dot(tangents[0], cross(0));
        Self { place, tangents, inverse: [0, 1, 2].map(|k| cross(k).map(|x| x / volume)), volume }
    }

    /// A gradient in space, from one in the reference cell.
    pub fn gradient(&self, reference: Point) -> Point {
        blend(reference.into_iter().zip(self.inverse))
    }

    /// The outward unit normal of a wall, and the factor on its quadrature weights.
    pub fn normal(&self, shape: Shape, wall: usize) -> (Point, f64) {
        let inward = self.gradient(shape.wall(wall).slope);
        let size = dot(inward, inward).sqrt();
        (inward.map(|part| -part / size), size)
    }
}

impl Mesh {
    /// A point, a line, a rectangle or a box. Its cells are even between the `jumps` of each axis,
    /// which become nodes where the cells are small enough.
    pub(crate) fn grid(axes: &[Axis], cells: usize, jumps: &[Vec<f64>]) -> Self {
        let lines =
            Vec::from_iter(axes.iter().zip(jumps).map(|(axis, jumps)| line(axis, cells, jumps)));
        Self::through(&lines, &Vec::from_iter(axes.iter().map(|axis| axis.name.clone())))
    }

    /// The grid through two or more values of each axis. The last axis varies fastest.
    pub fn through(lines: &[Vec<f64>], names: &[String]) -> Self {
        let counts =
            |less| [0, 1, 2].map(|axis| lines.get(axis).map_or(1, |line| line.len() - less));
        let point =
            |at: [usize; 3]| [0, 1, 2].map(|a| lines.get(a).map_or(0.0, |line| line[at[a]]));
        let (shape, [_, rows, columns]) = (Shape::cube(lines.len()), counts(0));
        let ends = |name: &String| ["min", "max"].map(|end| vec![name.clone() + end]);
        let mut mesh = Self {
            points: counting(counts(0)).map(point).collect(),
            cells: vec![],
            facets: vec![],
            pieces: names
                .iter()
                .flat_map(ends)
                .map(|names| Piece { names, inner: false })
                .collect(),
            regions: vec![],
            zones: vec![vec![]],
            bends: vec![],
        };
        for (cell, at) in counting(counts(1)).enumerate() {
            let corner = |step: &Point| {
                let [i, j, k] = [0, 1, 2].map(|axis| at[axis] + step[axis] as usize);
                ((i * rows + j) * columns + k) as u32
            };
            mesh.cells.push(Cell::new(shape, shape.corners().iter().map(corner), 0));
            let walls = (0..2 * lines.len())
                .filter(|wall| at[wall / 2] == wall % 2 * (lines[wall / 2].len() - 2));
            mesh.facets.extend(walls.map(|wall| Facet { cell, wall, piece: wall }));
        }
        mesh
    }

    pub fn dimension(&self) -> usize {
        self.cells[0].shape.dimension()
    }

    pub fn outline(&self) -> Outline {
        let names = self.pieces.iter().flat_map(|piece| &piece.names).cloned();
        let boundaries: indexmap::IndexSet<String> = names.collect();
        let curves = self.bends.iter().flat_map(|&(ends, bend)| {
            let [a, b] = ends.map(|end| self.points[end as usize]);
            // Each coordinate of a parabola may turn once on the way.
            let turns = [0, 1, 2]
                .map(|axis| (0.5 + (b[axis] - a[axis]) / (8.0 * bend[axis])).clamp(0.0, 1.0));
            turns
                .into_iter()
                .filter(|s| !s.is_nan())
                .map(move |s| blend([(1.0 - s, a), (s, b), (4.0 * s * (1.0 - s), bend)]))
        });
        Outline {
            bounds: bounds(self.points.iter().copied().chain(curves))[..self.dimension()].into(),
            boundaries: boundaries.into_iter().collect(),
            regions: self.regions.clone(),
        }
    }

    /// The vertices that remain once the periodic axes are joined, and each vertex's among them.
    pub fn joined(&self, periodic: [bool; 3]) -> (Vec<Point>, Vec<usize>) {
        if periodic == [false; 3] {
            return (self.points.clone(), (0..self.points.len()).collect());
        }
        let Welded { points, numbers } = Welded::new(&self.points, periodic);
        let kept: indexmap::IndexSet<u32> = numbers.iter().copied().collect();
        let numbers = numbers.iter().filter_map(|number| kept.get_index_of(number));
        (kept.iter().map(|&number| points[number as usize]).collect(), numbers.collect())
    }

    /// A formula with the regions given their values in a cell.
    pub(crate) fn in_cell(&self, expr: &Expr, cell: usize) -> Expr {
        expr.substitute(Kinds::SPACE, &mut |symbol| {
            let Symbol::Region(region) = symbol else { return None };
            Some(f64::from(self.zones[self.cells[cell].zone as usize].contains(&region)).into())
        })
    }

    /// Of the map from the reference cell.
    pub(crate) fn degree(&self) -> usize {
        if self.bends.is_empty() { 1 } else { 2 }
    }

    pub fn vertices<'a>(&'a self, cell: &'a Cell) -> impl ExactSizeIterator<Item = Point> + 'a {
        cell.corners().iter().map(|&corner| self.points[corner as usize])
    }

    /// The places of the nodes of that map.
    pub(crate) fn geometry(&self, cell: &Cell) -> Vec<Point> {
        if self.bends.is_empty() {
            return self.vertices(cell).collect();
        }
        let (shape, corners) = (cell.shape, cell.corners());
        let place = |node: Point| {
            let near = |&corner: &usize| shape.basis(1, shape.corners()[corner], node)[0] > 0.0;
            let around = Vec::from_iter((0..corners.len()).filter(near));
            let straight = mean(around.iter().map(|&corner| self.points[corners[corner] as usize]));
            // The middle of a face or of the cell follows the edges around it.
            let edges = shape.edges().iter().filter(|ends| ends.iter().all(near));
            let bends = edges.filter_map(|&[a, b]| {
                let found =
                    self.bends.binary_search_by_key(&edge(corners[a], corners[b]), |bend| bend.0);
                Some((2.0 / around.len() as f64, self.bends[found.ok()?].1))
            });
            blend(bends.chain([(1.0, straight)]))
        };
        shape.lattice(2).into_iter().map(place).collect()
    }

    /// The map of a cell, as a function of the reference point.
    pub(crate) fn map(&self, cell: &Cell) -> impl Fn(Point) -> Frame + use<> {
        let (shape, degree) = (cell.shape, self.degree());
        let (nodes, lattice) = (self.geometry(cell), shape.lattice(degree));
        move |at| {
            let jets = lattice.iter().map(|&node| shape.basis(degree, node, at));
            Frame::new(&nodes, jets, shape.dimension())
        }
    }

    /// The middle of a facet, and the outward normal there.
    pub(crate) fn middle(&self, facet: &Facet) -> [Point; 2] {
        let cell = &self.cells[facet.cell];
        let corners = cell.shape.corners_on(facet.wall).map(|corner| cell.shape.corners()[corner]);
        let frame = self.map(cell)(mean(Vec::from_iter(corners).into_iter()));
        [frame.place, frame.normal(cell.shape, facet.wall).0]
    }
}

fn line(axis: &Axis, cells: usize, jumps: &[f64]) -> Vec<f64> {
    let mut anchors = vec![(0, axis.low)];
    for &jump in jumps {
        let index = ((jump - axis.low) / (axis.high - axis.low) * cells as f64).round() as usize;
        if anchors[anchors.len() - 1].0 < index && index < cells {
            anchors.push((index, jump));
        }
    }
    anchors.push((cells, axis.high));
    let mut nodes = vec![];
    for pair in anchors.windows(2) {
        let (count, low, high) = (pair[1].0 - pair[0].0, pair[0].1, pair[1].1);
        nodes.extend((0..count).map(|i| low + (high - low) * i as f64 / count as f64));
    }
    nodes.push(axis.high);
    nodes
}
