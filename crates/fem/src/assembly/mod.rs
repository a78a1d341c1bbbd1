//! The weak form on a mesh: its residual, and its derivatives by the rates (the mass matrix) and by
//! the states (the stiffness). The same loops serve numbers and formulas.

mod evaluate;
mod form;
mod layout;
mod pattern;
mod rows;
mod sites;
mod table;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use evaluate::{Evaluator, Formulas, Number, Numeric, Symbolic, TIME, spread};
pub(crate) use form::{Form, Terms, Test};
use form::{Row, geometry};
use latentfem_lang::{Expr, Symbol};
pub(crate) use pattern::Pattern;
pub(crate) use rows::Class;
use rows::Rows;
use sites::Sites;
use table::Table;

use crate::Space;
use crate::error::{Fault, Result};
use crate::form::VALUE;

#[derive(Debug)]
pub(crate) struct Assembler {
    pub space: Space,
    pub rows: Rows,
    pub forms: Vec<Form>,
    pub pattern: Pattern,
    pub sites: Sites,
    cells: Arc<[Table]>,
    scales: Formulas,
}

/// The harmonic mean of each scale around each node.
pub(crate) type Scales<T> = Vec<Vec<T>>;

/// out += Σ over the points of a × b, in each lane.
#[inline(always)]
fn contract<T: Number>(out: &mut [T], a: &[T], b: &[f64]) {
    let lanes = out.len();
    for (a, b) in a.chunks_exact(lanes).zip(b.chunks_exact(lanes)) {
        out.iter_mut().zip(a).zip(b).for_each(|((out, a), &b)| *out += a.clone() * b);
    }
}

#[inline(always)]
fn multiply<T: Number>(out: &mut Vec<T>, a: &[T], b: &[f64]) {
    out.clear();
    out.extend(a.iter().zip(b).map(|(a, &b)| a.clone() * b));
}

#[inline(always)]
fn zeros<T: Number>(out: &mut Vec<T>, count: usize) {
    out.clear();
    out.resize(count, T::default());
}

impl Assembler {
    pub fn new(mut space: Space) -> Self {
        let (rows, conditions) = Rows::new(&space);
        space.has_algebraic_rows = rows.classes.contains(&Class::Algebraic);
        let (cells, mut forms) = layout::interior(&space);
        forms.extend(layout::boundary(&space));
        forms.extend(conditions.into_iter().map(|own| layout::condition(&space, own)));
        forms.extend(layout::randoms(&space));
        let others = forms.iter().filter(|form| !Arc::ptr_eq(&form.tables, &cells));
        let tables = cells.iter().chain(others.flat_map(|form| form.tables.iter()));
        Self {
            pattern: Pattern::new(&space, tables, &layout::borders(&space, &forms)),
            sites: Sites::new(&space, &cells),
            scales: space.system.scales.iter().map(|scale| spread(scale, 0..TIME)).collect(),
            space,
            rows,
            forms,
            cells,
        }
    }

    pub fn scales<E: Evaluator>(&self, evaluator: &mut E) -> Scales<E::Number> {
        let mut sums =
            vec![vec![E::Number::default(); self.space.basis.count()]; self.scales.exprs.len()];
        let mut values = vec![];
        for table in self.cells.iter().filter(|_| !self.scales.exprs.is_empty()) {
            evaluator.evaluate(&self.scales, table, &mut values);
            for (sums, values) in sums.iter_mut().zip(values.chunks(table.weights.len())) {
                for (nodes, function) in table.functions(VALUE) {
                    let shares = function
                        .iter()
                        .zip(&table.weights)
                        .map(|(value, weight)| value.abs() * weight);
                    let terms =
                        nodes.iter().cycle().zip(shares.zip(values)).filter(|own| own.1.0 > 0.0);
                    terms.for_each(|(&node, (share, value))| {
                        sums[node as usize] += E::Number::from(share) / value.clone()
                    });
                }
            }
        }
        let means = |sums: Vec<_>| {
            sums.into_iter()
                .zip(&self.sites.bulks)
                .map(|(sum, &bulk)| E::Number::from(bulk) / sum)
                .collect()
        };
        sums.into_iter().map(means).collect()
    }

    /// Those of a form's tables that reach these rows. The last node's reach the `[random]` variables.
    fn tables<'a>(
        &'a self,
        form: &'a Form,
        terms: &'a Terms,
        rows: &'a Range<usize>,
    ) -> impl Iterator<Item = &'a Table> {
        let (width, last) = (self.space.width, self.space.nodal().saturating_sub(1));
        let reaches = move |&[low, high]: &[usize; 2]| {
            low * width < rows.end && (high + 1) * width.max(1) > rows.start.min(last)
        };
        form.tables.iter().filter(move |table| !terms.tests.is_empty() && reaches(&table.extremes))
    }

    /// Calls `add` with each row that a node's integral enters, and its value there.
    #[inline(always)]
    fn scatter<T: Number>(
        &self,
        (test, rows): (&Test, &Range<usize>),
        scales: &Scales<T>,
        node: u32,
        value: &T,
        mut add: impl FnMut(usize, T),
    ) {
        let first = node as usize * self.space.width;
        let mut add = |row, value| {
            if rows.contains(&row) {
                add(row, value);
            }
        };
        let value = test.scale.map_or_else(
            || value.clone(),
            |own| value.clone() * scales[own][node as usize].clone(),
        );
        match test.row {
            Row::Equation(offset) => {
                self.rows.enter(first + offset, |row, weight| add(row, value.clone() * weight))
            }
            Row::Condition(_) if value.is_zero() => {}
            Row::Condition(offset) => add(first + offset, value),
            Row::Random(row) => add(row, value),
        }
    }

    /// Calls `add` with the symbol that a term is `by`, a row, and a part of the term's integral there.
    pub fn vector<E: Evaluator>(
        &self,
        (form, terms): (&Form, &Terms),
        evaluator: &mut E,
        scales: &Scales<E::Number>,
        mut add: impl FnMut(Option<Symbol>, usize, E::Number),
    ) {
        let rows = evaluator.rows();
        let [mut values, mut weighted, mut local]: [Vec<E::Number>; 3] = Default::default();
        for table in self.tables(form, terms, &rows) {
            evaluator.evaluate(&terms.formulas, table, &mut values);
            let mut values = values.chunks_exact(table.weights.len());
            for block in terms.tests.chunk_by(|a, b| a.block() == b.block()) {
                zeros(&mut local, table.nodes.len());
                for (test, values) in block.iter().zip(&mut values) {
                    multiply(&mut weighted, values, &table.weights);
                    for (out, (_, function)) in
                        local.chunks_exact_mut(table.lanes).zip(table.functions(test.order))
                    {
                        contract(out, &weighted, function);
                    }
                }
                for (&node, value) in table.nodes.iter().zip(&local) {
                    self.scatter((&block[0], &rows), scales, node, value, |row, value| {
                        add(block[0].by, row, value)
                    });
                }
            }
        }
    }

    /// Adds a form's part of the mass and the stiffness, laid out by the pattern from the first
    /// of the evaluator's rows.
    #[inline(always)]
    pub fn matrices<E: Evaluator>(
        &self,
        form: &Form,
        evaluator: &mut E,
        scales: &Scales<E::Number>,
        [mass, stiffness]: &mut [&mut [E::Number]; 2],
    ) {
        let (rows, skipped) = (evaluator.rows(), self.pattern.starts[evaluator.rows().start]);
        let (space, pattern, terms) = (&self.space, &self.pattern, &form.jacobian);
        let trial = |test: &Test| match test.by {
            Some(Symbol::Field(own)) => own,
            _ => unreachable!("a Jacobian is by the fields"),
        };
        let [mut values, mut weighted, mut tested, mut local]: [Vec<E::Number>; 4] =
            Default::default();
        for table in self.tables(form, terms, &rows) {
            evaluator.evaluate(&terms.formulas, table, &mut values);
            let (mut values, lanes) = (values.chunks_exact(table.weights.len()), table.lanes);
            for block in terms.tests.chunk_by(|a, b| a.block() == b.block()) {
                zeros(&mut local, table.nodes.len().pow(2) / lanes);
                for (test, values) in
                    block.iter().zip(&mut values).filter(|own| !own.1.iter().all(Number::is_zero))
                {
                    multiply(&mut weighted, values, &table.weights);
                    for (row, (_, function)) in
                        local.chunks_exact_mut(table.nodes.len()).zip(table.functions(test.order))
                    {
                        multiply(&mut tested, &weighted, function);
                        // The basis sums to one, so a `[random]` variable needs no function of its own.
                        for (out, (_, function)) in
                            row.chunks_exact_mut(lanes).zip(table.functions(trial(test).space))
                        {
                            contract(out, &tested, function);
                        }
                    }
                }
                let (own, count) = (trial(&block[0]), table.nodes.len());
                let (matrix, first) = (
                    if space.system.is_rate(own) { &mut **mass } else { &mut **stiffness },
                    space.state(own, 0),
                );
                let (is_random, ranks) = (space.is_random(own.component), pattern.ranks(table));
                for (pair, (values, ranks)) in
                    local.chunks_exact(lanes).zip(ranks.chunks_exact(lanes)).enumerate()
                {
                    let nodes = &table.nodes[pair * lanes / count * lanes..];
                    for ((value, &rank), &node) in values.iter().zip(ranks).zip(nodes) {
                        if !is_random {
                            let offset = rank as usize * space.width + first;
                            self.scatter((&block[0], &rows), scales, node, value, |row, value| {
                                matrix[pattern.starts[row] + offset - skipped] += value
                            });
                        } else if pair.is_multiple_of(space.basis.stride) {
                            self.scatter((&block[0], &rows), scales, node, value, |row, value| {
                                matrix[pattern.position(row, first) - skipped] += value
                            });
                        }
                    }
                }
            }
        }
    }

    /// A mass and a stiffness that hold the links between values and velocities alone.
    pub fn reset<T: Number>(&self, rows: Range<usize>, matrices: &mut [&mut [T]; 2]) {
        matrices.iter_mut().for_each(|matrix| matrix.fill(T::default()));
        let position =
            |row, column| self.pattern.position(row, column) - self.pattern.starts[rows.start];
        for &[row, value, velocity] in self.rows.links.iter().filter(|link| rows.contains(&link[0]))
        {
            matrices[0][position(row, value)] = 1.0.into();
            matrices[1][position(row, velocity)] = (-1.0).into();
        }
    }

    /// The state at the start, from a formula for each component and level in turn. A smooth
    /// element's slopes are those of `smooth`, plus differences of what is left.
    pub fn start<E: Evaluator>(
        &self,
        formulas: &[Expr],
        smooth: &[Expr],
        evaluator: &mut E,
    ) -> Vec<E::Number> {
        let (space, sites) = (&self.space, &self.sites);
        let mut at_sites = |exprs: &[Expr], order: usize| {
            let derived = |expr: &Expr| {
                (0..order).fold(expr.clone(), |expr, _| expr.derivative(Symbol::Axis(0)))
            };
            sites.evaluate(
                &exprs.iter().map(|expr| spread(&derived(expr), 0..TIME)).collect(),
                evaluator,
            )
        };
        let (values, mut state) = (at_sites(formulas, 0), vec![E::Number::default(); space.size]);
        let slopes = (space.basis.stride == 2).then(|| [0, 1].map(|order| at_sites(smooth, order)));
        for (index, (component, level, _)) in space.system.each_start().enumerate() {
            for &(node, site, weight) in sites.interpolant.iter().take(self.extent(component)) {
                let own = &mut state[space.index(component, level, node)];
                *own += values[index][site].clone() * weight;
                if let Some([smooth, _]) = slopes.as_ref().filter(|_| node % 2 == 1) {
                    *own += smooth[index][site].clone() * -weight;
                }
            }
            let slopes = slopes.iter().filter(|_| !space.is_random(component));
            for (site, slope) in slopes.flat_map(|[_, slopes]| slopes[index].iter().enumerate()) {
                state[space.index(component, level, 2 * site + 1)] += slope.clone();
            }
        }
        state
    }

    /// Blames the start of the first state that is not finite.
    pub fn check_start(&self, mut finite: impl Iterator<Item = bool>) -> Result<()> {
        let (space, Some(row)) = (&self.space, finite.position(|is_finite| !is_finite)) else {
            return Ok(());
        };
        let component = space.component(row);
        let level = (row - space.index(component, 0, 0)) % space.width.max(1);
        Err(Fault::NotFinite.at(&space.system.starts[component][level].place))
    }

    /// How many of the interpolant's entries a component takes.
    pub fn extent(&self, component: usize) -> usize {
        if self.space.is_random(component) { 1 } else { usize::MAX }
    }
}
