//! Reference cells within the unit cube, with their Lagrange bases and quadrature rules.
//!
//! A cell is where all its walls λ(ξ) are positive. The basis function of degree p that is one at
//! the lattice node N is Π_walls Π_{m < p λ(N)} (p λ(ξ) − m)/(m + 1), on every shape.

use latentfem_lang::Point;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Shape {
    Point,
    Line,
    Triangle,
    Quadrilateral,
    Tetrahedron,
    Hexahedron,
}

/// An affine function that is zero on one side of the cell.
#[derive(Clone, Copy)]
pub(crate) struct Wall {
    offset: f64,
    pub slope: Point,
}

/// A value, then its derivatives.
pub(crate) type Jet = [f64; 4];

/// A point of a quadrature rule, and the box that it stands for.
#[derive(Clone, Copy, Default)]
pub(crate) struct Abscissa {
    pub at: Point,
    pub weight: f64,
    pub centre: Point,
    pub reach: Point,
}

pub(crate) fn dot(a: Point, b: Point) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2]
}

/// Σ weight × point.
pub(crate) fn blend(terms: impl IntoIterator<Item = (f64, Point)>) -> Point {
    let add = |sum: Point, (weight, point): (f64, Point)| {
        [0, 1, 2].map(|axis| sum[axis] + weight * point[axis])
    };
    terms.into_iter().fold([0.0; 3], add)
}

pub(crate) fn mean(points: impl ExactSizeIterator<Item = Point>) -> Point {
    let share = 1.0 / points.len() as f64;
    blend(points.map(|point| (share, point)))
}

impl Wall {
    pub fn at(self, point: Point) -> f64 {
        self.offset + dot(self.slope, point)
    }

    pub fn holds(self, point: Point) -> bool {
        self.at(point).abs() < 1e-9
    }
}

impl Shape {
    pub fn dimension(self) -> usize {
        [0, 1, 2, 2, 3, 3][self as usize]
    }

    fn is_simplex(self) -> bool {
        matches!(self, Self::Triangle | Self::Tetrahedron)
    }

    /// The line, the square or the cube.
    pub(crate) fn cube(dimension: usize) -> Self {
        [Self::Point, Self::Line, Self::Quadrilateral, Self::Hexahedron][dimension]
    }

    /// In the order of Gmsh and VTK.
    pub(crate) fn corners(self) -> &'static [Point] {
        const SIMPLEX: [Point; 4] = [[0., 0., 0.], [1., 0., 0.], [0., 1., 0.], [0., 0., 1.]];
        #[rustfmt::skip]
        const CUBE: [Point; 8] = [
            [0., 0., 0.], [1., 0., 0.], [1., 1., 0.], [0., 1., 0.],
            [0., 0., 1.], [1., 0., 1.], [1., 1., 1.], [0., 1., 1.],
        ];
        let dimension = self.dimension();
        if self.is_simplex() { &SIMPLEX[..=dimension] } else { &CUBE[..1 << dimension] }
    }

    /// Pairs of corners, in Gmsh's order.
    #[rustfmt::skip]
    pub(crate) fn edges(self) -> &'static [[usize; 2]] {
        match self {
            Self::Point => &[],
            Self::Line => &[[0, 1]],
            Self::Triangle => &[[0, 1], [1, 2], [2, 0]],
            Self::Quadrilateral => &[[0, 1], [1, 2], [2, 3], [3, 0]],
            Self::Tetrahedron => &[[0, 1], [1, 2], [2, 0], [3, 0], [3, 2], [3, 1]],
            Self::Hexahedron => &[
                [0, 1], [0, 3], [0, 4], [1, 2], [1, 5], [2, 3],
                [2, 6], [3, 7], [4, 5], [4, 7], [5, 6], [6, 7],
            ],
        }
    }

    /// On a cube, the low and the high wall of each axis in turn.
    pub(crate) fn wall(self, index: usize) -> Wall {
        let unit =
            |axis: usize, sign: f64| [0, 1, 2].map(|other| if other == axis { sign } else { 0.0 });
        match self.is_simplex() {
            true if index < self.dimension() => Wall { offset: 0.0, slope: unit(index, 1.0) },
            true => Wall { offset: 1.0, slope: [0, 1, 2].map(|axis| -f64::from(axis < index)) },
            false if index.is_multiple_of(2) => Wall { offset: 0.0, slope: unit(index / 2, 1.0) },
            false => Wall { offset: 1.0, slope: unit(index / 2, -1.0) },
        }
    }

    pub(crate) fn walls(self) -> impl Iterator<Item = Wall> + Clone {
        let count = if self.is_simplex() { self.dimension() + 1 } else { 2 * self.dimension() };
        (0..count).map(move |index| self.wall(index))
    }

    /// How far inside a point is; negative outside.
    pub(crate) fn depth(self, point: Point) -> f64 {
        self.walls().map(|wall| wall.at(point)).fold(1.0, f64::min)
    }

    pub(crate) fn centre(self) -> Point {
        mean(self.corners().iter().copied())
    }

    /// The corners that lie on a wall.
    pub(crate) fn corners_on(self, wall: usize) -> impl Iterator<Item = usize> {
        (0..self.corners().len()).filter(move |&i| self.wall(wall).holds(self.corners()[i]))
    }

    /// The nodes of a degree. Those of degree one are the corners.
    pub(crate) fn lattice(self, degree: usize) -> Vec<Point> {
        if degree == 1 {
            return self.corners().into();
        }
        let whole =
            counting([0, 1, 2].map(|axis| if axis < self.dimension() { degree + 1 } else { 1 }));
        let points = whole.map(|steps| steps.map(|step| step as f64 / degree as f64));
        points.filter(|&point| self.depth(point) > -1e-9).collect()
    }

    /// The basis function of a node of that lattice.
    pub(crate) fn basis(self, degree: usize, node: Point, at: Point) -> Jet {
        let (degree, mut jet) = (degree as f64, [1.0, 0.0, 0.0, 0.0]);
        for wall in self.walls() {
            for m in (0..(degree * wall.at(node) + 0.5) as u8).map(f64::from) {
                let factor = (degree * wall.at(at) - m) / (m + 1.0);
                for axis in 0..3 {
                    jet[axis + 1] =
                        jet[axis + 1] * factor + jet[0] * degree * wall.slope[axis] / (m + 1.0);
                }
                jet[0] *= factor;
            }
        }
        jet
    }

    /// The corners of the cells that result from cutting each edge into `parts`.
    pub(crate) fn children(self, parts: usize) -> Vec<Vec<Point>> {
        let dimension = self.dimension();
        let cubes = counting([0, 1, 2].map(|axis| if axis < dimension { parts } else { 1 }));
        let placed = |cube: [usize; 3], step: Point| {
            [0, 1, 2].map(|a| (cube[a] as f64 + step[a]) / parts as f64)
        };
        if !self.is_simplex() {
            return cubes
                .map(|cube| self.corners().iter().map(|&step| placed(cube, step)).collect())
                .collect();
        }
        // Freudenthal: each order of the axes is a path through a cube, in sheared coordinates.
        let orders = [[0, 1, 2], [1, 0, 2], [0, 2, 1], [1, 2, 0], [2, 0, 1], [2, 1, 0]];
        let child = |cube, ranks: &[usize; 3]| -> Vec<Point> {
            let corner = |taken| placed(cube, ranks.map(|rank| f64::from(rank < taken)));
            (0..=dimension).map(corner).map(|[a, b, c]| [a - b, b - c, c]).collect()
        };
        let orders = &orders[..if dimension == 2 { 2 } else { 6 }];
        let all = cubes.flat_map(|cube| orders.iter().map(move |ranks| child(cube, ranks)));
        all.filter(|corners| self.depth(mean(corners.iter().copied())) > 0.0).collect()
    }

    /// Exact for the product of two basis functions of this degree.
    pub(crate) fn rule(self, degree: usize) -> Vec<Abscissa> {
        if self.is_simplex() {
            return self.symmetric_rule(degree);
        }
        let line = gauss(degree + 1);
        let counts = [0, 1, 2].map(|axis| if axis < self.dimension() { line.len() } else { 1 });
        let product = |indices: [usize; 3]| {
            let mut point = Abscissa { weight: 1.0, ..Abscissa::default() };
            for (axis, &index) in indices[..self.dimension()].iter().enumerate() {
                let ((at, weight), before) =
                    (line[index], line[..index].iter().map(|point| point.1));
                (point.at[axis], point.reach[axis]) = (at, weight / 2.0);
                point.centre[axis] = before.sum::<f64>() + weight / 2.0;
                point.weight *= weight;
            }
            point
        };
        counting(counts).map(product).collect()
    }

    /// The usual rules of 3 and 6 points on a triangle, and of 4 and 14 in a tetrahedron.
    fn symmetric_rule(self, degree: usize) -> Vec<Abscissa> {
        // (how many corners a point leans to, its weight on each of the others, its own weight)
        let orbits: &[(u32, f64, f64)] = match (self, degree) {
            (Self::Triangle, 1) => &[(1, 1.0 / 6.0, 1.0 / 6.0)],
            (Self::Triangle, _) => &[
                (1, 0.445_948_490_915_965, 0.223_381_589_678_011 / 2.0),
                (1, 0.091_576_213_509_771, 0.109_951_743_655_322 / 2.0),
            ],
            (_, 1) => &[(1, 0.138_196_601_125_010_5, 1.0 / 24.0)],
            _ => &[
                (1, 0.092_735_250_310_891_2, 0.012_248_840_519_393_66),
                (1, 0.310_885_919_263_300_6, 0.018_781_320_953_002_64),
                (2, 0.045_503_704_125_649_6, 0.007_091_003_462_846_911),
            ],
        };
        let (count, mut rule) = (self.corners().len() as u32, vec![]);
        for &(near, other, weight) in orbits {
            let own = (1.0 - other * f64::from(count - near)) / f64::from(near);
            for chosen in (0..1u32 << count).filter(|chosen| chosen.count_ones() == near) {
                let shares = (0..count).map(|i| if chosen >> i & 1 == 1 { own } else { other });
                let at = blend(shares.zip(self.corners().iter().copied()));
                rule.push(Abscissa { at, weight, centre: at, reach: [self.depth(at); 3] });
            }
        }
        rule
    }

    /// A rule on a wall. Its weights are to be multiplied by the size of the wall's gradient.
    pub(crate) fn wall_rule(self, wall: usize, degree: usize) -> Vec<Abscissa> {
        let corners = Vec::from_iter(self.corners_on(wall).map(|corner| self.corners()[corner]));
        let side =
            if corners.len() == 3 { Self::Triangle } else { Self::cube(self.dimension() - 1) };
        let steps = corners[1..].iter().map(|&corner| blend([(1.0, corner), (-1.0, corners[0])]));
        let steps =
            Vec::from_iter(steps.filter(|&step| self.is_simplex() || dot(step, step) == 1.0));
        let placed = |at: Point| {
            blend([(1.0, corners[0])].into_iter().chain(at.into_iter().zip(steps.clone())))
        };
        let on_wall = |point: Abscissa| Abscissa {
            at: placed(point.at),
            weight: point.weight,
            centre: placed(point.centre),
            reach: blend(point.reach.into_iter().zip(steps.iter().map(|step| step.map(f64::abs)))),
        };
        side.rule(degree).into_iter().map(on_wall).collect()
    }
}

/// Every triple of whole numbers below these, the last varying fastest.
pub(crate) fn counting([a, b, c]: [usize; 3]) -> impl Iterator<Item = [usize; 3]> + Clone {
    (0..a * b * c).map(move |index| [index / (b * c), index / c % b, index % c])
}

/// Two to four Gauss points on [0, 1], with their weights.
fn gauss(count: usize) -> Vec<(f64, f64)> {
    let outer = |sign: f64| {
        ((3.0 / 7.0 + sign * 2.0 / 7.0 * 1.2f64.sqrt()).sqrt(), (18.0 - sign * 30f64.sqrt()) / 36.0)
    };
    let half = match count {
        2 => vec![(1.0 / 3f64.sqrt(), 1.0)],
        3 => vec![(0.0, 8.0 / 9.0), (0.6f64.sqrt(), 5.0 / 9.0)],
        _ => vec![outer(-1.0), outer(1.0)],
    };
    let mirrored = half.iter().rev().filter(|point| point.0 > 0.0).map(|&(x, weight)| (-x, weight));
    mirrored.chain(half.clone()).map(|(x, weight)| ((1.0 + x) / 2.0, weight / 2.0)).collect()
}
