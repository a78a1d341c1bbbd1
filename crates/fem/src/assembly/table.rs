//! The basis at the points of a few dozen cells, laid out so that the cells fill vector lanes.

use std::sync::{Arc, OnceLock};

use latentfem_lang::Symbol;

use crate::basis::{Sample, Spot};
use crate::form::Order;

/// Stands for a test that is one at a sample's first node and zero at the others.
pub(crate) const UNIT: Order = [u8::MAX; 3];

#[derive(Debug)]
pub(crate) struct Table {
    pub lanes: usize,
    /// By the cell's own node, then lane.
    pub nodes: Vec<u32>,
    /// The least and the greatest of them.
    pub extremes: [usize; 2],
    /// By point, then lane.
    pub weights: Vec<f64>,
    /// Each by the cell's own node, then point, then lane.
    functions: Vec<(Order, Vec<f64>)>,
    geometry: Vec<(Symbol, Vec<f64>)>,
    /// For each pair of own nodes and each lane: the second's rank among the first's neighbours.
    pub ranks: OnceLock<Vec<u32>>,
}

impl Table {
    /// `symbols` are those of the geometry that will be asked for.
    pub fn all(
        samples: impl Iterator<Item = Sample>,
        orders: &[Order],
        symbols: &[Symbol],
    ) -> Arc<[Self]> {
        const POINTS: usize = 256;
        let (mut samples, mut tables) = (samples.peekable(), vec![]);
        while let Some(first) = samples.next() {
            let (shape, mut alike) = ((first.nodes.len(), first.spots.len()), vec![first]);
            while alike.len() < (POINTS / shape.1).max(16)
                && let Some(next) =
                    samples.next_if(|next| (next.nodes.len(), next.spots.len()) == shape)
            {
                alike.push(next);
            }
            tables.push(Self::new(&alike, orders, symbols));
        }
        tables.into()
    }

    fn new(samples: &[Sample], orders: &[Order], symbols: &[Symbol]) -> Self {
        let (count, points) = (samples[0].nodes.len(), samples[0].spots.len());
        let column = |value: &dyn Fn(&Sample, &Spot) -> f64| {
            let row = |point| samples.iter().map(move |own| value(own, &own.spots[point]));
            (0..points).flat_map(row).collect()
        };
        let function = |(slot, &order): (usize, &Order)| {
            let mut values = Vec::with_capacity(count * points * samples.len());
            for (node, point) in
                (0..count).flat_map(|node| (0..points).map(move |point| (node, point)))
            {
                values.extend(
                    samples
                        .iter()
                        .map(|own| own.values[(point * orders.len() + slot) * count + node]),
                );
            }
            (order, values)
        };
        let value = |symbol, sample: &Sample, spot: &Spot| match symbol {
            Symbol::Axis(axis) => spot.place[axis],
            Symbol::Normal(axis) => spot.normal[axis],
            Symbol::Span { axis, high } => spot.span[axis][usize::from(high)],
            Symbol::Spacing(axis) => sample.spacing[axis],
            _ => sample
                .regions
                .iter()
                .filter(|own| Symbol::Region(own.0) == symbol)
                .map(|own| own.1)
                .sum(),
        };
        let geometry =
            |&symbol: &Symbol| (symbol, column(&|sample, spot| value(symbol, sample, spot)));
        let nodes = samples.iter().flat_map(|own| &own.nodes).map(|&node| node as usize);
        Self {
            extremes: nodes
                .fold([usize::MAX, 0], |[low, high], node| [low.min(node), high.max(node)]),
            lanes: samples.len(),
            nodes: (0..count)
                .flat_map(|node| samples.iter().map(move |own| own.nodes[node]))
                .collect(),
            weights: column(&|_, spot| spot.weight),
            functions: orders.iter().enumerate().map(function).collect(),
            geometry: symbols.iter().map(geometry).collect(),
            ranks: OnceLock::new(),
        }
    }

    /// For each of the cells' own nodes: its number in each lane, and its function at each point.
    #[inline(always)]
    pub fn functions(&self, order: Order) -> impl Iterator<Item = (&[u32], &[f64])> + Clone {
        let found = self.functions.iter().find(|own| own.0 == order).expect("it was tabulated");
        self.nodes.chunks_exact(self.lanes).zip(found.1.chunks_exact(self.weights.len()))
    }

    pub fn geometry(&self, symbol: Symbol) -> &[f64] {
        &self.geometry.iter().find(|own| own.0 == symbol).expect("it was tabulated").1
    }
}
