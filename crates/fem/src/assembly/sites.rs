//! The nodes that stand for values, at which starts and noises are evaluated.

use std::sync::Arc;

use latentfem_kalman::{Probe, Sparse};
use latentfem_lang::schema::Element;
use latentfem_lang::{Kinds, Symbol};

use super::evaluate::{Evaluator, Formulas};
use super::{Table, geometry};
use crate::Space;
use crate::basis::{Sample, Spot};
use crate::form::VALUE;
use crate::mesh::bounds;

#[derive(Debug)]
pub(crate) struct Sites {
    tables: Arc<[Table]>,
    /// ∫ |φ| of each node.
    pub bulks: Vec<f64>,
    /// Times the reciprocal of a site's bulk, the variance that makes a noise white.
    pub whiteness: f64,
    /// (node, site, weight): the nodes' coefficients, from values at the sites.
    pub interpolant: Sparse,
    /// (node, site, weight): the integrals against each basis function, from those values. Linear
    /// elements lump them, as statFEM does.
    pub loading: Sparse,
}

impl Sites {
    pub fn new(space: &Space, cells: &[Table]) -> Self {
        let (basis, count) = (&space.basis, space.basis.count());
        let (mut volumes, mut bulks) = (vec![0.0; count], vec![0.0; count]);
        for table in cells {
            for (nodes, function) in table.functions(VALUE) {
                for (&node, (value, weight)) in
                    nodes.iter().cycle().zip(function.iter().zip(&table.weights))
                {
                    volumes[node as usize] += value * weight;
                    bulks[node as usize] += value.abs() * weight;
                }
            }
        }
        let own = || (0..count).step_by(basis.stride);
        let squares = own().map(|node| volumes[node].powi(2) / bulks[node]).sum::<f64>();
        let whiteness = own().map(|node| volumes[node]).sum::<f64>() / squares;
        let shares = shares(space);
        let entries = |rows: Vec<Probe>| {
            let rows = rows.into_iter().enumerate();
            rows.flat_map(|(node, row)| {
                row.into_iter().map(move |(site, weight)| (node, site, weight))
            })
            .collect()
        };
        let is_noisy = space.system.equations.iter().any(|own| !own.noises.is_empty());
        let loading = match basis.element {
            Element::Linear => volumes.into_iter().enumerate().map(|own| vec![own]).collect(),
            _ if is_noisy => consistent(cells, &shares),
            _ => vec![],
        };
        Self {
            tables: tables(space),
            bulks,
            whiteness,
            interpolant: entries(shares),
            loading: entries(loading),
        }
    }

    /// Each formula's value at each site.
    pub fn evaluate<E: Evaluator>(
        &self,
        formulas: &Formulas,
        evaluator: &mut E,
    ) -> Vec<Vec<E::Number>> {
        let (mut all, mut values) = (vec![vec![]; formulas.exprs.len()], vec![]);
        for table in self.tables.iter().filter(|_| !formulas.exprs.is_empty()) {
            evaluator.evaluate(formulas, table, &mut values);
            all.iter_mut()
                .zip(values.chunks(table.lanes))
                .for_each(|(all, own)| all.extend_from_slice(own));
        }
        all
    }
}

/// The sites' weights in each node's coefficient.
fn shares(space: &Space) -> Vec<Probe> {
    let basis = &space.basis;
    let mut shares = Vec::from_fn(basis.count(), |node| vec![(node / basis.stride, 1.0)]);
    for cell in (0..basis.mesh.cells.len()).filter(|_| basis.stride == 2) {
        for end in 0..2 {
            let slope = basis.slope(cell, basis.mesh.points[cell + end][0]).into_iter();
            shares[basis.nodes(cell)[2 * end + 1] as usize] =
                slope.map(|(node, own)| (node / 2, own)).collect();
        }
    }
    shares
}

/// The mass matrix times those weights.
fn consistent(cells: &[Table], shares: &[Probe]) -> Vec<Probe> {
    let mut rows = vec![std::collections::BTreeMap::<usize, f64>::new(); shares.len()];
    for table in cells {
        let pairs =
            table.functions(VALUE).flat_map(|a| table.functions(VALUE).map(move |b| (a, b)));
        for ((tests, a), (trials, b)) in pairs {
            for lane in 0..table.lanes {
                let points = (lane..a.len()).step_by(table.lanes);
                let mass: f64 =
                    points.map(|point| a[point] * b[point] * table.weights[point]).sum();
                for &(site, share) in &shares[trials[lane] as usize] {
                    *rows[tests[lane] as usize].entry(site).or_default() += mass * share;
                }
            }
        }
    }
    rows.into_iter().map(Vec::from_iter).collect()
}

/// A site near a jump takes the mean around it, which keeps the integral right.
fn tables(space: &Space) -> Arc<[Table]> {
    let (system, basis, mesh) = (&space.system, &space.basis, &space.basis.mesh);
    let starts = system.starts.iter().flatten().map(|start| &start.formula);
    let exprs = Vec::from_iter(
        starts.chain(system.equations.iter().flat_map(|own| own.noises.iter().map(|own| &own.1))),
    );
    let symbols = geometry(exprs.iter().copied());
    let is_local = exprs.iter().any(|own| own.has(Kinds::JUMP))
        || symbols.iter().any(|own| matches!(own, Symbol::Region(_)));
    let mut around = vec![vec![]; basis.sites.len()];
    for cell in (0..mesh.cells.len()).filter(|_| is_local) {
        basis.lattice(cell).for_each(|(node, _)| around[node / basis.stride].push(cell));
    }
    let limits = bounds(mesh.points.iter().copied());
    let sample = |(site, (&place, cells)): (usize, (_, Vec<usize>))| {
        let (mut span, mut regions) = (bounds([place]), vec![]);
        let share = 1.0 / cells.len() as f64;
        for cell in cells.into_iter().map(|cell| &mesh.cells[cell]) {
            regions.extend(mesh.zones[cell.zone as usize].iter().map(|&region| (region, share)));
            for (axis, [low, high]) in bounds(mesh.vertices(cell)).into_iter().enumerate() {
                let is_inside = limits[axis][0] < place[axis] && place[axis] < limits[axis][1];
                let reach =
                    f64::from(is_inside) * share * (high - low) / (2 * system.degree()) as f64;
                span[axis] = [span[axis][0] - reach, span[axis][1] + reach];
            }
        }
        let spots = vec![Spot { place, weight: 1.0, normal: [0.0; 3], span }];
        Sample {
            nodes: vec![(site * basis.stride) as u32],
            spots,
            values: vec![1.0],
            regions,
            spacing: [0.0; 3],
        }
    };
    Table::all(basis.sites.iter().zip(around).enumerate().map(sample), &[VALUE], &symbols)
}
