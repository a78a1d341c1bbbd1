//! Where each value of each field sits in the state.

use std::sync::Arc;

use latentfem_kalman::Probe;
use latentfem_lang::{Derivative, Point};

use crate::System;
use crate::basis::Basis;

/// The state holds the nodes in turn, each with all its fields, which keeps the matrices banded.
/// The `[random]` variables follow.
#[derive(Clone, Debug)]
pub struct Space {
    pub size: usize,
    pub(crate) system: Arc<System>,
    pub(crate) basis: Arc<Basis>,
    /// The states at each node.
    pub(crate) width: usize,
    /// Known once it has an assembler.
    pub(crate) has_algebraic_rows: bool,
    offsets: Arc<[usize]>,
}

impl Space {
    pub(crate) fn new(system: Arc<System>, cells: usize) -> Self {
        let (basis, width) = (Basis::new(&system, cells), system.width());
        let offsets = (0..system.orders.len()).scan(0, |next, component| {
            Some(std::mem::replace(next, *next + system.levels(component)))
        });
        let size = basis.count() * width + system.orders.len() - system.equations.len();
        Self {
            size,
            offsets: offsets.collect(),
            basis: basis.into(),
            system,
            width,
            has_algebraic_rows: false,
        }
    }

    /// The states that belong to nodes.
    pub(crate) fn nodal(&self) -> usize {
        self.basis.count() * self.width
    }

    pub(crate) fn is_random(&self, component: usize) -> bool {
        component >= self.system.equations.len()
    }

    /// The index of a component's value (level 0) or velocity (level 1) at a node.
    pub(crate) fn index(&self, component: usize, level: usize, node: usize) -> usize {
        let node = if self.is_random(component) { self.basis.count() - 1 } else { node };
        node * self.width + self.offsets[component] + level
    }

    /// The index of the state that is this derivative in time, or whose rate it is.
    pub fn state(&self, derivative: Derivative, node: usize) -> usize {
        let level = derivative.time - u8::from(self.system.is_rate(derivative));
        self.index(derivative.component, level.into(), node)
    }

    /// The row of a component's equation at a node.
    pub(crate) fn row(&self, component: usize, node: usize) -> usize {
        self.index(component, self.system.levels(component) - 1, node)
    }

    fn offset(&self, state: usize) -> usize {
        if state < self.nodal() { state % self.width } else { state + self.width - self.nodal() }
    }

    pub(crate) fn component(&self, state: usize) -> usize {
        self.offsets.partition_point(|&offset| offset <= self.offset(state)) - 1
    }

    /// Where a state lies. A `[random]` variable lies nowhere.
    pub fn place(&self, state: usize) -> Option<Point> {
        (state < self.nodal()).then(|| self.basis.sites[state / self.width / self.basis.stride])
    }

    /// A label that the states of one quantity share, and so their units.
    pub fn group(&self, state: usize) -> usize {
        let kinds = self.width * self.basis.stride;
        if state < self.nodal() { state % kinds } else { kinds + state - self.nodal() }
    }

    /// The weights that give a component's value at a point; none outside the mesh.
    pub fn probe(&self, component: usize, point: Point) -> Probe {
        self.weights(Derivative { component, ..Derivative::default() }, point)
    }

    pub(crate) fn weights(&self, derivative: Derivative, point: Point) -> Probe {
        if self.is_random(derivative.component) {
            return vec![(self.state(derivative, 0), 1.0)];
        }
        let mut weights = self.basis.weights(point, derivative.space);
        weights.iter_mut().for_each(|weight| weight.0 = self.state(derivative, weight.0));
        weights
    }
}
