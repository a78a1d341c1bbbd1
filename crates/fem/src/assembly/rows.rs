//! Which rows hold an equation, and which a condition in its place.
//!
//! A Dirichlet node stays in the state as an algebraic row, so a moving boundary value reaches its
//! neighbours through the mass matrix with no further work. Under a condition such as `u@n = 0`,
//! the node's equations are combined into those along the boundary.

use std::collections::{BTreeMap, HashMap};

use latentfem_lang::{Derivative, Expr, Kinds, Point, Symbol};

use crate::Space;
use crate::form::boundary::Value;
use crate::form::{derivatives, fingerprint};
use crate::mesh::shape::{blend, dot};

/// Facets whose normals meet at a cosine below this make a corner, and each holds its own condition.
const CORNER: f64 = 0.75;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Differential,
    Algebraic,
    /// Differential, but always taken at the end of a step: the velocity of a Dirichlet node.
    Implicit,
}

#[derive(Debug)]
pub(crate) struct Rows {
    pub classes: Vec<Class>,
    /// Whether the equation that belongs in a row has left it.
    displaced: Vec<bool>,
    /// The rows that such an equation is added to, with its weight in each.
    folds: HashMap<usize, Vec<(usize, f64)>>,
    /// (row, value, velocity), where the row says that one is the rate of the other.
    pub links: Vec<[usize; 3]>,
}

/// A node at which a condition is imposed.
#[derive(Clone, Copy)]
pub(crate) struct Pin {
    pub node: usize,
    pub cell: usize,
    pub at: Point,
    pub normal: Point,
}

/// The pins that one formula has in one of the nodes' rows.
pub(crate) struct Condition {
    pub formula: Expr,
    pub offset: usize,
    pub class: Class,
    pub pins: Vec<Pin>,
}

/// Each node's conditions. Those that name their component come first.
fn pins(space: &Space) -> BTreeMap<usize, Vec<(&Value, Pin)>> {
    let (system, basis) = (&space.system, &space.basis);
    let (mesh, mut found) = (&basis.mesh, BTreeMap::<usize, Vec<(&Value, Pin)>>::new());
    for facet in system.walls(mesh).filter(|facet| !system.sides[facet.piece].values.is_empty()) {
        let cell = &mesh.cells[facet.cell];
        let (map, wall) = (mesh.map(cell), cell.shape.wall(facet.wall));
        for (node, at) in basis.lattice(facet.cell).filter(|own| wall.holds(own.1)) {
            let frame = map(at);
            // Weighted by size, the normals let nothing through the boundary as a whole.
            let (unit, size) = frame.normal(cell.shape, facet.wall);
            let normal = blend([(size * frame.volume.abs(), unit)]);
            for value in &system.sides[facet.piece].values {
                let node = node + usize::from(value.is_slope);
                let own = found.entry(node).or_default();
                let is_same = |(other, pin): &&mut (&Value, Pin)| {
                    let is_near =
                        dot(pin.normal, unit) > CORNER * dot(pin.normal, pin.normal).sqrt();
                    is_near
                        && other.component == value.component
                        && fingerprint(&other.formula) == fingerprint(&value.formula)
                };
                match own.iter_mut().find(is_same) {
                    Some((_, pin)) => pin.normal = blend([(1.0, pin.normal), (1.0, normal)]),
                    None => own.push((value, Pin { node, cell: facet.cell, at, normal })),
                }
            }
        }
    }
    for own in found.values_mut() {
        own.sort_by_key(|own| own.0.component.is_none());
        own.iter_mut().for_each(|(_, pin)| {
            pin.normal = blend([(dot(pin.normal, pin.normal).sqrt().recip(), pin.normal)])
        });
    }
    found
}

/// How much a condition holds of each component, at a pin.
fn direction(space: &Space, value: &Value, pin: &Pin) -> Vec<f64> {
    let mut shares = vec![0.0; space.system.equations.len()];
    if let Some(component) = value.component {
        shares[component] = 1.0;
        return shares;
    }
    let normal = &mut |symbol| {
        if let Symbol::Normal(axis) = symbol { Some(pin.normal[axis].into()) } else { None }
    };
    let formula =
        value.formula.substitute(Kinds::NORMAL, normal).at_point(space.basis.sites[pin.node]);
    let is_moved = |own: &Derivative| {
        // In h*(u@n) = 0 it is u that is held, since h changes nothing once u is zero.
        let others = |symbol| matches!(symbol, Symbol::Field(other) if space.system.problem.field_of(other.component).size.is_some());
        let slope = formula.derivative(Symbol::Field(*own));
        !space.is_random(own.component) && !slope.symbols().into_iter().any(others)
    };
    for own in derivatives(&formula).filter(is_moved) {
        shares[own.component] += fingerprint(&formula.derivative(Symbol::Field(own)));
    }
    let largest = shares.iter().fold(f64::MIN_POSITIVE, |largest, share| share.abs().max(largest));
    shares.into_iter().map(|share| share / largest).collect()
}

impl Rows {
    pub fn new(space: &Space) -> (Self, Vec<Condition>) {
        let system = &space.system;
        let class = |row| {
            if system.orders[space.component(row)] == 0 {
                Class::Algebraic
            } else {
                Class::Differential
            }
        };
        let mut rows = Self {
            classes: Vec::from_fn(space.size, class),
            displaced: vec![false; space.size],
            folds: HashMap::new(),
            links: vec![],
        };
        let mut conditions = indexmap::IndexMap::new();
        for (node, pins) in pins(space) {
            // Gauss-Jordan elimination picks a component for each condition, and drops repeats.
            let mut chosen: Vec<(usize, Vec<f64>)> = vec![];
            for (value, pin) in pins {
                let mut shares = direction(space, value, &pin);
                chosen.iter().for_each(|earlier| eliminate(&mut shares, earlier));
                let largest =
                    (0..shares.len()).max_by(|&a, &b| shares[a].abs().total_cmp(&shares[b].abs()));
                let Some(component) = largest.filter(|&own| shares[own].abs() > 0.1) else {
                    continue;
                };
                let new =
                    (component, shares.iter().map(|share| share / shares[component]).collect());
                chosen.iter_mut().for_each(|earlier| eliminate(&mut earlier.1, &new));
                chosen.push(new);
                let (offset, class) = rows.displace(space, component, node, &value.formula);
                let blank =
                    || Condition { formula: value.formula.clone(), offset, class, pins: vec![] };
                conditions
                    .entry((std::ptr::from_ref(value), offset))
                    .or_insert_with(blank)
                    .pins
                    .push(pin);
            }
            for (component, shares) in chosen {
                let others =
                    shares.into_iter().enumerate().filter(|own| own.0 != component && own.1 != 0.0);
                let folds =
                    Vec::from_iter(others.map(|(other, share)| (space.row(other, node), -share)));
                rows.folds.extend((!folds.is_empty()).then(|| (space.row(component, node), folds)));
            }
        }
        for component in (0..system.equations.len()).filter(|&own| system.levels(own) == 2) {
            rows.links.extend((0..space.basis.count()).map(|node| {
                let [value, velocity] = [0, 1].map(|level| space.index(component, level, node));
                [
                    if rows.classes[velocity] == Class::Implicit { velocity } else { value },
                    value,
                    velocity,
                ]
            }));
        }
        (rows, conditions.into_values().collect())
    }

    /// Makes room for a condition. Gives its row's place among the node's, and its class.
    fn displace(
        &mut self,
        space: &Space,
        component: usize,
        node: usize,
        formula: &Expr,
    ) -> (usize, Class) {
        let (top, mut held) = (space.row(component, node), derivatives(formula));
        let moves = held.clone().any(|own| own.component == component && own.time > 0);
        let row = if moves { top } else { space.index(component, 0, node) };
        self.displaced[top] = true;
        self.classes[top] = Class::Implicit;
        let has_rate = held.any(|own| space.system.is_rate(own));
        self.classes[row] = if has_rate { Class::Differential } else { Class::Algebraic };
        (row - node * space.width, self.classes[row])
    }

    /// Calls `add` with each row that the equation of this row enters, and its weight there.
    #[inline(always)]
    pub fn enter(&self, row: usize, mut add: impl FnMut(usize, f64)) {
        if !self.displaced[row] {
            return add(row, 1.0);
        }
        self.folds.get(&row).into_iter().flatten().for_each(|&(row, weight)| add(row, weight));
    }
}

fn eliminate(shares: &mut [f64], (component, pivot): &(usize, Vec<f64>)) {
    let factor = shares[*component];
    shares.iter_mut().zip(pivot).for_each(|(share, pivot)| *share -= factor * pivot);
}
