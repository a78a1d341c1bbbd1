//! The forms of a system, each on the tables of its cells, facets or nodes.

use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_lang::{Expr, Symbol};

use super::form::{Form, Integrands, Row, Test, geometry, orders};
use super::rows::{Condition, Pin};
use super::table::UNIT;
use super::{Class, Table};
use crate::Space;
use crate::basis::{Sample, Spot};
use crate::form::weak::Term;
use crate::form::{Order, VALUE, along, derivatives};

/// The integrands of the differential and of the algebraic equations.
fn sorted<'a>(space: &Space, terms: impl Iterator<Item = &'a Vec<Term>>) -> [Integrands; 2] {
    let mut both: [Integrands; 2] = Default::default();
    for (component, terms) in terms.enumerate() {
        let row = Row::Equation(space.row(component, 0));
        let integrand = |own: &Term| {
            (Test { row, order: own.test, scale: own.scale, by: None }, own.integrand.clone())
        };
        both[usize::from(space.system.orders[component] == 0)].extend(terms.iter().map(integrand));
    }
    both
}

fn forms(
    [differential, algebraic]: [Integrands; 2],
    tables: &Arc<[Table]>,
) -> impl Iterator<Item = Form> + use<> {
    let both = [(Class::Differential, differential), (Class::Algebraic, algebraic)];
    let tables = tables.clone();
    both.into_iter()
        .filter(|own| !own.1.is_empty())
        .map(move |(class, own)| Form::new(class, tables.clone(), own))
}

/// Quadrature in each of these cells, or on its wall.
fn samples<'a>(
    space: &'a Space,
    cells: impl Iterator<Item = (usize, Option<usize>)> + 'a,
    orders: &'a [Order],
) -> impl Iterator<Item = Sample> + 'a {
    let (basis, mut rules) = (&space.basis, IndexMap::new());
    cells.map(move |(cell, wall)| {
        let shape = basis.mesh.cells[cell].shape;
        let rule = rules.entry((shape, wall)).or_insert_with(|| basis.quadrature(shape, wall));
        let sample = basis.sample(cell, rule, orders);
        if wall.is_some() { sharpened(space, cell, sample, orders) } else { sample }
    })
}

/// At the end of a line of linear elements, a slope is extrapolated from two cells.
fn sharpened(space: &Space, cell: usize, sample: Sample, orders: &[Order]) -> Sample {
    if !space.basis.is_plain_line() || !orders.contains(&along(0)) {
        return sample;
    }
    let (slope, mut nodes) =
        (space.basis.slope(cell, sample.spots[0].place[0]), sample.nodes.clone());
    let new = slope.iter().map(|own| own.0 as u32).find(|node| !nodes.contains(node));
    nodes.extend(new);
    let mut values = sample.values[..2].to_vec();
    values.resize(nodes.len(), 0.0);
    for (index, &node) in nodes.iter().enumerate() {
        let own =
            slope.iter().filter(|own| own.0 == node as usize && !nodes[..index].contains(&node));
        values.push(own.map(|own| own.1).sum());
    }
    Sample { nodes, values, ..sample }
}

/// The cells' tables, and their forms. With no space, a noise is part of its equation's integrand.
pub(super) fn interior(space: &Space) -> (Arc<[Table]>, Vec<Form>) {
    let system = &space.system;
    let mut terms = Vec::from_iter(system.equations.iter().map(|own| own.terms.clone()));
    for (terms, equation) in
        terms.iter_mut().zip(&system.equations).filter(|_| system.problem.axes.is_empty())
    {
        let integrand = equation.noises.iter().map(|(noise, amplitude)| amplitude * *noise).sum();
        terms.push(Term { test: VALUE, scale: None, integrand });
    }
    let both = sorted(space, terms.iter());
    let (all, basis) = (both.concat(), &space.basis);
    // In the order of the nodes, a table's rows lie close together.
    let mut cells = Vec::from_iter(0..basis.mesh.cells.len());
    cells
        .sort_by_cached_key(|&cell| (basis.mesh.cells[cell].shape, basis.nodes(cell).iter().min()));
    let cells = cells.into_iter().map(|cell| (cell, None));
    let (orders, symbols) =
        (orders(&all), geometry(all.iter().map(|own| &own.1).chain(&system.scales)));
    let tables = Table::all(samples(space, cells, &orders), &orders, &symbols);
    let forms = forms(both, &tables).collect();
    (tables, forms)
}

pub(super) fn boundary(space: &Space) -> Vec<Form> {
    let (system, mut all) = (&space.system, vec![]);
    let mut walls = vec![vec![]; system.sides.len()];
    system
        .walls(&space.basis.mesh)
        .for_each(|own| walls[own.piece].push((own.cell, Some(own.wall))));
    for (side, walls) in system.sides.iter().zip(walls) {
        let both = sorted(space, side.terms.iter());
        let integrands = both.concat();
        if !integrands.is_empty() {
            let (orders, symbols) =
                (orders(&integrands), geometry(integrands.iter().map(|own| &own.1)));
            all.extend(forms(
                both,
                &Table::all(samples(space, walls.into_iter(), &orders), &orders, &symbols),
            ));
        }
    }
    all
}

pub(super) fn condition(
    space: &Space,
    Condition { formula, offset, class, pins }: Condition,
) -> Form {
    let integrands =
        vec![(Test { row: Row::Condition(offset), order: UNIT, scale: None, by: None }, formula)];
    let (basis, orders) = (&space.basis, orders(&integrands));
    let trials = &orders[..orders.len() - 1];
    let sample = |pin: Pin| {
        let rule = basis.single(basis.mesh.cells[pin.cell].shape, pin.at);
        let mut sample = sharpened(space, pin.cell, basis.sample(pin.cell, &rule, trials), trials);
        let (count, own) =
            (sample.nodes.len(), sample.nodes.iter().position(|&own| own as usize == pin.node));
        let own = own.expect("a pin's cell holds it");
        sample.values.extend((0..count).map(|node| f64::from(node == own)));
        sample.spots[0] = Spot { weight: 1.0, normal: pin.normal, ..sample.spots[0] };
        sample
    };
    let symbols = geometry(integrands.iter().map(|own| &own.1));
    Form::new(class, Table::all(pins.into_iter().map(sample), &orders, &symbols), integrands)
}

pub(super) fn randoms(space: &Space) -> Option<Form> {
    let system = &space.system;
    let law = |component| {
        let row = Row::Random(space.row(component, 0));
        (Test { row, order: VALUE, scale: None, by: None }, system.wander(component))
    };
    let integrands = Vec::from_iter((system.equations.len()..system.orders.len()).map(law));
    let spots = vec![Spot { weight: 1.0, ..Spot::default() }];
    let sample = Sample {
        nodes: vec![space.basis.count() as u32 - 1],
        spots,
        values: vec![1.0],
        ..Sample::default()
    };
    let tables = Table::all([sample].into_iter(), &[VALUE], &[]);
    (!integrands.is_empty()).then(|| Form::new(Class::Differential, tables, integrands))
}

/// The states of the `[random]` variables that the fields' rows hold.
pub(super) fn borders(space: &Space, forms: &[Form]) -> Vec<u32> {
    let tests = forms.iter().flat_map(|form| &form.jacobian.tests);
    let held = tests.filter(|test| !matches!(test.row, Row::Random(_))).filter_map(|test| test.by);
    let held = held.flat_map(|symbol: Symbol| derivatives(&Expr::from(symbol)));
    let states =
        held.filter(|own| space.is_random(own.component)).map(|own| space.state(own, 0) as u32);
    std::collections::BTreeSet::from_iter(states).into_iter().collect()
}
