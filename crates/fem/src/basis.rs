//! The basis functions on a mesh, one for each node. A smooth element has two nodes at each
//! vertex, the second of which stands for the slope.

use std::sync::{Arc, OnceLock};

use latentfem_kalman::Probe;
use latentfem_lang::schema::Element;
use latentfem_lang::{Axis, Point};

use crate::form::{Order, VALUE};
use crate::mesh::shape::{Abscissa, Jet, blend};
use crate::mesh::{Frame, Welded, bounds};
use crate::{Locator, Mesh, Shape, System};

#[derive(Debug)]
pub(crate) struct Basis {
    pub mesh: Arc<Mesh>,
    pub element: Element,
    /// The places of the nodes that stand for values, in an order that keeps neighbours close.
    pub sites: Vec<Point>,
    /// The nodes at each site.
    pub stride: usize,
    degree: usize,
    /// The nodes of each cell in turn, and where each cell's begin.
    nodes: Vec<u32>,
    firsts: Vec<usize>,
    axes: Vec<Axis>,
    locator: OnceLock<Locator>,
}

/// Points of a reference cell, with what is the same there in every cell of its shape.
pub(crate) struct Rule {
    points: Vec<Abscissa>,
    wall: Option<usize>,
    geometry: Vec<Vec<Jet>>,
    functions: Vec<Vec<Jet>>,
}

/// A point of a real cell.
#[derive(Clone, Copy, Default)]
pub(crate) struct Spot {
    pub place: Point,
    pub weight: f64,
    pub normal: Point,
    /// The box that it stands for.
    pub span: [[f64; 2]; 3],
}

/// The basis at some points of one cell.
#[derive(Clone, Default)]
pub(crate) struct Sample {
    pub nodes: Vec<u32>,
    pub spots: Vec<Spot>,
    /// By point, then order, then node.
    pub values: Vec<f64>,
    pub spacing: Point,
    /// Each region that it lies in, with its share.
    pub regions: Vec<(usize, f64)>,
}

impl Basis {
    pub fn new(system: &System, cells: usize) -> Self {
        let (mesh, degree) = (system.mesh(cells), system.degree());
        let stride = if system.element == Element::Smooth { 2 } else { 1 };
        let (mut places, mut given, mut firsts) = (mesh.points.clone(), vec![], vec![0]);
        for same in mesh.cells.chunk_by(|a, b| a.shape == b.shape) {
            let lattice = same[0].shape.lattice(degree);
            for cell in same {
                if degree == 1 {
                    given.extend(cell.corners().iter().map(|&corner| corner as usize));
                } else {
                    let map = mesh.map(cell);
                    given.extend(places.len()..places.len() + lattice.len());
                    places.extend(lattice.iter().map(|&node| map(node).place));
                }
                firsts.push(given.len() * stride);
            }
        }
        let Welded { points, numbers } = Welded::new(&places, system.periodic());
        let both = |given: usize| (0..stride as u32).map(move |kind| (given, kind));
        let node = |(given, kind): (usize, u32)| numbers[given] * stride as u32 + kind;
        Self {
            nodes: given.into_iter().flat_map(both).map(node).collect(),
            sites: points,
            element: system.element,
            axes: system.problem.axes.clone(),
            locator: OnceLock::new(),
            mesh,
            stride,
            degree,
            firsts,
        }
    }

    pub fn count(&self) -> usize {
        self.sites.len() * self.stride
    }

    pub fn nodes(&self, cell: usize) -> &[u32] {
        &self.nodes[self.firsts[cell]..self.firsts[cell + 1]]
    }

    /// The nodes of a cell that stand for values, with their reference coordinates.
    pub fn lattice(&self, cell: usize) -> impl Iterator<Item = (usize, Point)> {
        let nodes = self.nodes(cell).iter().step_by(self.stride).map(|&node| node as usize);
        nodes.zip(self.mesh.cells[cell].shape.lattice(self.degree))
    }

    /// Quadrature in a cell, or on one of its walls.
    pub fn quadrature(&self, shape: Shape, wall: Option<usize>) -> Rule {
        let degree = if self.element == Element::Smooth { 3 } else { self.degree };
        let points = wall.map_or_else(|| shape.rule(degree), |wall| shape.wall_rule(wall, degree));
        self.rule(shape, points, wall)
    }

    pub fn single(&self, shape: Shape, at: Point) -> Rule {
        self.rule(shape, vec![Abscissa { at, weight: 1.0, centre: at, reach: [0.0; 3] }], None)
    }

    fn rule(&self, shape: Shape, points: Vec<Abscissa>, wall: Option<usize>) -> Rule {
        let [geometry, functions] = [self.mesh.degree(), self.degree].map(|degree| {
            let lattice = shape.lattice(degree);
            let jets = |at| lattice.iter().map(|&node| shape.basis(degree, node, at)).collect();
            points.iter().map(|point| jets(point.at)).collect()
        });
        Rule { points, wall, geometry, functions }
    }

    pub fn sample(&self, index: usize, rule: &Rule, orders: &[Order]) -> Sample {
        let (cell, nodes) = (&self.mesh.cells[index], self.nodes(index));
        let geometry = self.mesh.geometry(cell);
        let limits = bounds(geometry.iter().copied());
        let mut sample = Sample {
            nodes: nodes.into(),
            spots: Vec::with_capacity(rule.points.len()),
            values: Vec::with_capacity(rule.points.len() * orders.len() * nodes.len()),
            spacing: limits.map(|[low, high]| (high - low) / self.degree as f64),
            regions: self.mesh.zones[cell.zone as usize].iter().map(|&own| (own, 1.0)).collect(),
        };
        for ((point, jets), functions) in
            rule.points.iter().zip(&rule.geometry).zip(&rule.functions)
        {
            let frame = Frame::new(&geometry, jets.iter().copied(), cell.shape.dimension());
            let (normal, size) =
                rule.wall.map_or(([0.0; 3], 1.0), |own| frame.normal(cell.shape, own));
            let span = [0, 1, 2].map(|axis| {
                let (mut centre, mut reach) = (frame.place[axis], 0.0);
                for (k, tangent) in frame.tangents.iter().enumerate() {
                    centre += tangent[axis] * (point.centre[k] - point.at[k]);
                    reach += tangent[axis].abs() * point.reach[k];
                }
                [(centre - reach).max(limits[axis][0]), (centre + reach).min(limits[axis][1])]
            });
            let weight = point.weight * frame.volume.abs() * size;
            sample.spots.push(Spot { place: frame.place, weight, normal, span });
            for order in orders {
                let values = &mut sample.values;
                match (order.iter().sum::<u8>(), order.iter().position(|&count| count > 0)) {
                    _ if self.stride == 2 => {
                        values.extend(hermite(point.at[0], frame.volume, order[0]))
                    }
                    (_, None) => values.extend(functions.iter().map(|jet| jet[0])),
                    (1, Some(axis)) => {
                        values.extend(
                            functions.iter().map(|&[_, a, b, c]| frame.gradient([a, b, c])[axis]),
                        );
                    }
                    _ => values.extend(self.curvatures(index, point.at, *order)),
                }
            }
        }
        sample
    }

    /// Second derivatives, by central differences of the gradients, which follow a bent cell too.
    fn curvatures(&self, index: usize, at: Point, order: Order) -> Vec<f64> {
        const STEP: f64 = 1e-3;
        let (cell, mut axes) = (&self.mesh.cells[index], (0..3).filter(|&axis| order[axis] > 0));
        let (first, map) = (axes.next().unwrap_or_default(), self.mesh.map(cell));
        let direction = map(at).inverse.map(|gradient| gradient[first]);
        let step = STEP / direction.iter().map(|part| part.abs()).sum::<f64>();
        let ends = [step, -step].map(|step| blend([(1.0, at), (step, direction)]));
        let (frames, second) = (ends.map(map), axes.next().unwrap_or(first));
        let curvature = |node| {
            let [ahead, behind] = [0, 1].map(|end| {
                let [_, a, b, c] = cell.shape.basis(self.degree, node, ends[end]);
                frames[end].gradient([a, b, c])[second]
            });
            (ahead - behind) / (2.0 * step)
        };
        cell.shape.lattice(self.degree).into_iter().map(curvature).collect()
    }

    pub fn is_plain_line(&self) -> bool {
        self.axes.len() == 1 && self.element == Element::Linear
    }

    /// On a line: the weights of the vertices' nodes in the slope at `x` within a cell. A cell's
    /// slope is accurate at its middle, so the slopes of the two nearest cells are interpolated.
    pub fn slope(&self, cell: usize, x: f64) -> Probe {
        let (cells, end) = (self.mesh.cells.len(), |vertex: usize| self.mesh.points[vertex][0]);
        let middle = |cell| (end(cell) + end(cell + 1)) / 2.0;
        let later = cell == 0 || x > middle(cell) && cell + 1 < cells;
        let other = if later { cell + 1 } else { cell - 1 }.min(cells - 1);
        let share =
            if other == cell { 0.0 } else { (x - middle(cell)) / (middle(other) - middle(cell)) };
        let weights = |(cell, share): (usize, f64)| {
            let (nodes, slope) = (self.nodes(cell), share / (end(cell + 1) - end(cell)));
            [(nodes[0] as usize, -slope), (nodes[self.stride] as usize, slope)]
        };
        [(cell, 1.0 - share), (other, share)].into_iter().flat_map(weights).collect()
    }

    /// Each cell that holds a point, with its reference coordinates there.
    pub fn locate(&self, mut point: Point) -> Vec<(usize, Point)> {
        for (x, Axis { low, high, periodic, .. }) in point.iter_mut().zip(&self.axes) {
            let wraps = *periodic && !(*low..*high).contains(x);
            *x = if wraps { low + (*x - low).rem_euclid(high - low) } else { x.clamp(*low, *high) };
        }
        let vertices = &self.mesh.points;
        match self.axes.len() {
            0 => vec![(0, [0.0; 3])],
            1 => {
                let after = vertices.partition_point(|vertex| vertex[0] <= point[0]);
                let cell = after.clamp(1, vertices.len() - 1) - 1;
                let [low, high] = [cell, cell + 1].map(|vertex| vertices[vertex][0]);
                let before = (point[0] == low && cell > 0).then(|| (cell - 1, [1.0, 0.0, 0.0]));
                [(cell, [(point[0] - low) / (high - low), 0.0, 0.0])]
                    .into_iter()
                    .chain(before)
                    .collect()
            }
            _ => self.locator.get_or_init(|| Locator::new(self.mesh.clone())).all(point).collect(),
        }
    }

    /// The weights of the nodes in a derivative at a point; none outside the mesh. Where it jumps
    /// between cells, their mean is taken.
    pub fn weights(&self, point: Point, order: Order) -> Probe {
        let (mut found, mut weights) = (self.locate(point), vec![]);
        found.truncate(if order == VALUE || self.is_plain_line() { 1 } else { usize::MAX });
        for &(cell, at) in &found {
            let rule = self.single(self.mesh.cells[cell].shape, at);
            let Sample { nodes, values, spots, .. } = self.sample(cell, &rule, &[order]);
            if self.is_plain_line() && order != VALUE {
                return self.slope(cell, spots[0].place[0]);
            }
            let own = nodes.into_iter().zip(values).filter(|own| own.1 != 0.0);
            weights.extend(own.map(|(node, weight)| (node as usize, weight / found.len() as f64)));
        }
        weights
    }
}

/// A derivative of the cubics for the value and the slope at each end of a cell of length h.
fn hermite(at: f64, h: f64, order: u8) -> [f64; 4] {
    let cubics = [[1., 0., -3., 2.], [0., h, -2. * h, h], [0., 0., 3., -2.], [0., 0., -h, h]];
    cubics.map(|cubic| {
        let derived =
            (0..order).fold(cubic, |[_, a, b, c], _| [a / h, 2.0 * b / h, 3.0 * c / h, 0.0]);
        derived.iter().rev().fold(0.0, |sum, coefficient| sum * at + coefficient)
    })
}
