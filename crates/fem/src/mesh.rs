//! Nodes along one axis, joined by linear elements. A problem with no space has a single node.

use std::sync::Arc;

use latentfem_lang::{Axis, Expr, Series};

use crate::system::X;

#[derive(Clone, Debug)]
pub struct Mesh {
    /// Ascending. On a periodic axis the high end is the first node again, and is left out.
    pub nodes: Vec<f64>,
    pub period: Option<f64>,
}

/// A quadrature point, with the basis functions that are not zero there.
pub(crate) struct Point {
    pub x: f64,
    pub weight: f64,
    /// The part of its cell that it stands for.
    pub span: [f64; 2],
    pub basis: Vec<Basis>,
}

impl Point {
    pub fn value(&self, expr: &Expr) -> Expr {
        expr.spread_jumps(X, self.span).at(X, self.x)
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Basis {
    pub node: usize,
    pub value: f64,
    pub slope: f64,
}

impl Mesh {
    pub(crate) fn point() -> Self {
        Self { nodes: vec![0.0], period: None }
    }

    /// Even cells between the `jumps`, which become nodes where the cells are small enough.
    pub(crate) fn line(axis: &Axis, cells: usize, jumps: &[f64]) -> Self {
        let length = axis.high - axis.low;
        let mut anchors = vec![(0, axis.low)];
        for &jump in jumps {
            let index = ((jump - axis.low) / length * cells as f64).round() as usize;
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
        nodes.extend((!axis.periodic).then_some(axis.high));
        Self { nodes, period: axis.periodic.then_some(length) }
    }

    fn cells(&self) -> usize {
        self.nodes.len() - usize::from(self.period.is_none())
    }

    fn ends(&self, cell: usize) -> [f64; 2] {
        let wrapped = || self.nodes[0] + self.period.unwrap_or_default();
        [self.nodes[cell], self.nodes.get(cell + 1).copied().unwrap_or_else(wrapped)]
    }

    fn basis(&self, cell: usize, x: f64) -> [Basis; 2] {
        let [low, high] = self.ends(cell);
        let (value, slope) = ((x - low) / (high - low), 1.0 / (high - low));
        let next = (cell + 1) % self.nodes.len();
        [
            Basis { node: cell, value: 1.0 - value, slope: -slope },
            Basis { node: next, value, slope },
        ]
    }

    /// Two Gauss points in each cell.
    pub(crate) fn quadrature(&self) -> Vec<Point> {
        if self.cells() == 0 {
            let basis = vec![Basis { node: 0, value: 1.0, slope: 0.0 }];
            return vec![Point { x: 0.0, weight: 1.0, span: [0.0; 2], basis }];
        }
        let points = (0..self.cells()).flat_map(|cell| [-1.0, 1.0].map(|side| (cell, side)));
        let point = |(cell, side): (usize, f64)| {
            let [low, high] = self.ends(cell);
            let x = (low + high + side * (high - low) / 3f64.sqrt()) / 2.0;
            let middle = (low + high) / 2.0;
            let span = if side < 0.0 { [low, middle] } else { [middle, high] };
            Point { x, weight: (high - low) / 2.0, span, basis: self.basis(cell, x).into() }
        };
        points.map(point).collect()
    }

    /// The integral of each basis function: the lumped mass.
    pub(crate) fn volumes(&self) -> Vec<f64> {
        let mut volumes = vec![0.0; self.nodes.len()];
        for point in self.quadrature() {
            point.basis.iter().for_each(|basis| volumes[basis.node] += point.weight * basis.value);
        }
        volumes
    }

    /// The weights of the nodes in the value at `x`.
    pub fn interpolation(&self, x: f64) -> Vec<(usize, f64)> {
        if self.cells() == 0 {
            return vec![(0, 1.0)];
        }
        let (cell, x) = self.locate(x);
        let weights = self.basis(cell, x).map(|basis| (basis.node, basis.value));
        weights.into_iter().filter(|&(_, weight)| weight != 0.0).collect()
    }

    fn locate(&self, x: f64) -> (usize, f64) {
        let low = self.nodes[0];
        let outside = |&period: &f64| !(low..low + period).contains(&x);
        let x = self.period.filter(outside).map_or(x, |period| low + (x - low).rem_euclid(period));
        (self.nodes.partition_point(|&node| node <= x).clamp(1, self.cells()) - 1, x)
    }

    /// The weights in the slope at `x`. A cell's slope is accurate at its middle, so the slopes
    /// of the two nearest cells are interpolated.
    pub(crate) fn slope(&self, x: f64) -> Vec<(usize, f64)> {
        let (cell, x) = self.locate(x);
        let middle = |cell| self.ends(cell).iter().sum::<f64>() / 2.0;
        let later = cell == 0 || x > middle(cell) && cell + 1 < self.cells();
        let other = if later { cell + 1 } else { cell - 1 }.min(self.cells() - 1);
        let share =
            if other == cell { 0.0 } else { (x - middle(cell)) / (middle(other) - middle(cell)) };
        let weights =
            |(cell, share): (usize, f64)| self.basis(cell, x).map(|b| (b.node, share * b.slope));
        [(cell, 1.0 - share), (other, share)].into_iter().flat_map(weights).collect()
    }

    /// The weights at a place that is itself unknown, from the weights at each node.
    pub(crate) fn weights_near(
        &self,
        x: &Expr,
        weights: impl Fn(f64) -> Vec<(usize, f64)>,
    ) -> Vec<(usize, Expr)> {
        let places: Vec<f64> = (0..self.cells()).map(|cell| self.ends(cell)[1]).collect();
        let places = [&self.nodes[..1], &places].concat();
        let mut total = vec![Expr::ZERO; self.nodes.len()];
        for (index, &place) in places.iter().enumerate() {
            let near = index.saturating_sub(1)..places.len().min(index + 2);
            let knots = near.map(|other| (places[other], f64::from(other == index))).collect();
            let hat = Series::new("hat".into(), vec![knots]).expect("a hat has knots");
            let hat = Expr::lookup(Arc::new(hat), x.clone());
            weights(place).into_iter().for_each(|(node, weight)| total[node] += &hat * weight);
        }
        total.into_iter().enumerate().collect()
    }

    /// The position of a node in an order that keeps neighbours close, around a ring too.
    pub(crate) fn rank(&self, node: usize) -> usize {
        let count = self.nodes.len();
        match self.period {
            Some(_) if 2 * node < count => 2 * node,
            Some(_) => 2 * (count - node) - 1,
            None => node,
        }
    }
}
