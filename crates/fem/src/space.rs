//! Where each value of each field sits in the state, and how to read a field at a point.

use std::sync::Arc;

use latentfem_kalman::Probe;
use latentfem_lang::{Derivative, Expr};

use crate::{Mesh, System};

/// The state holds the nodes in turn, each with all its fields, which keeps the matrices banded.
/// The `[random]` variables follow.
#[derive(Clone, Debug)]
pub(crate) struct Space {
    pub system: Arc<System>,
    pub mesh: Mesh,
    pub volumes: Vec<f64>,
    pub size: usize,
    offsets: Vec<usize>,
    width: usize,
}

impl Space {
    pub fn new(system: Arc<System>, cells: usize) -> Self {
        let (mesh, width) = (system.mesh(cells), system.width());
        let offsets = (0..system.orders.len()).scan(0, |next, component| {
            Some(std::mem::replace(next, *next + system.levels(component)))
        });
        let (offsets, size) = (offsets.collect(), system.size(cells));
        Self { volumes: mesh.volumes(), system, mesh, size, offsets, width }
    }

    /// The index of a component's value (level 0) or velocity (level 1) at a node.
    pub fn index(&self, component: usize, level: usize, node: usize) -> usize {
        let is_random = component >= self.system.equations.len();
        let rank = if is_random { self.mesh.nodes.len() - 1 } else { self.mesh.rank(node) };
        rank * self.width + self.offsets[component] + level
    }

    /// The index of the state that is this derivative in time, or whose rate it is.
    pub fn state(&self, derivative: Derivative, node: usize) -> usize {
        let level = derivative.time - u8::from(self.system.is_rate(derivative));
        self.index(derivative.component, level.into(), node)
    }

    /// The weights that give a value or a slope at `x`.
    pub fn probe(&self, derivative: Derivative, x: &Expr) -> Probe<Expr> {
        let weights = |x| match derivative.space[0] {
            0 => self.mesh.interpolation(x),
            _ => self.mesh.slope(x),
        };
        let weights = match x.number() {
            Some(x) => weights(x).into_iter().map(|(node, weight)| (node, weight.into())).collect(),
            None => self.mesh.weights_near(x, weights),
        };
        weights.into_iter().map(|(node, weight)| (self.state(derivative, node), weight)).collect()
    }
}
