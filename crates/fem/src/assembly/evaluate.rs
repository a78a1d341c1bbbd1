//! Formulas at a table's points: as numbers, or as formulas of the unknowns, the time and the run.

use std::ops::{AddAssign, Div, Mul, Range};
use std::sync::OnceLock;

use latentfem_lang::{Batch, Derivative, Expr, Kinds, Symbol};

use super::Table;
use crate::Space;

/// The axis of `Symbol::Span` that is time.
pub(crate) const TIME: usize = 3;

pub(crate) trait Number:
    Clone
    + Default
    + From<f64>
    + AddAssign
    + Mul<Output = Self>
    + Mul<f64, Output = Self>
    + Div<Output = Self>
{
    fn is_zero(&self) -> bool;
}

impl Number for f64 {
    #[inline(always)]
    fn is_zero(&self) -> bool {
        *self == 0.0
    }
}

impl Number for Expr {
    fn is_zero(&self) -> bool {
        Expr::is_zero(self)
    }
}

#[derive(Debug, Default)]
pub(crate) struct Formulas {
    pub exprs: Vec<Expr>,
    batch: OnceLock<Batch>,
}

/// With each `step` averaged along these axes over the box that a point stands for.
pub(crate) fn spread(expr: &Expr, axes: Range<usize>) -> Expr {
    if !expr.has(Kinds::JUMP) {
        return expr.clone();
    }
    let along = |axis| if axis == TIME { Symbol::Time } else { Symbol::Axis(axis) };
    let span = |axis| (along(axis), [false, true].map(|high| Symbol::Span { axis, high }.into()));
    expr.spread_over(&Vec::from_iter(axes.map(span)))
}

impl FromIterator<Expr> for Formulas {
    fn from_iter<I: IntoIterator<Item = Expr>>(exprs: I) -> Self {
        Self { exprs: exprs.into_iter().collect(), batch: OnceLock::new() }
    }
}

pub(crate) trait Evaluator {
    type Number: Number;

    /// The rows that are to be assembled.
    fn rows(&self) -> Range<usize> {
        0..usize::MAX
    }

    /// Each formula's values in turn, by point and then lane.
    fn evaluate(&mut self, formulas: &Formulas, table: &Table, out: &mut Vec<Self::Number>);
}

/// For formulas that hold no fields.
pub(crate) struct Symbolic;

impl Evaluator for Symbolic {
    type Number = Expr;

    fn evaluate(&mut self, formulas: &Formulas, table: &Table, out: &mut Vec<Expr>) {
        latentfem_interrupt::poll();
        out.clear();
        for formula in &formulas.exprs {
            out.extend((0..table.weights.len()).map(|point| {
                let value = &mut |symbol| Some(table.geometry(symbol)[point].into());
                formula.substitute(Kinds::SPACE | Kinds::NORMAL, value)
            }));
        }
    }
}

pub(crate) struct Numeric<'a> {
    pub space: &'a Space,
    pub unknowns: &'a [f64],
    pub run: usize,
    pub rows: Range<usize>,
    /// The stretch whose middle is the time.
    pub span: [f64; 2],
    pub state: &'a [f64],
    pub rate: &'a [f64],
    /// For the fields that the upwind weights hold.
    pub lagged: &'a [f64],
    /// The value of each noise at each site, where a start is being drawn.
    pub noises: &'a [(Symbol, Vec<f64>)],
    pub scratch: Vec<f64>,
}

impl Numeric<'_> {
    fn interpolate(&self, own: Derivative, table: &Table, out: &mut [f64]) {
        let (space, first) = (self.space, self.space.state(own, 0));
        let values = if own.site.is_some() { self.lagged } else { self.state };
        let values = if space.system.is_rate(own) { self.rate } else { values };
        if space.is_random(own.component) {
            return out.fill(values[first]);
        }
        let mut gathered = [0.0; 256];
        out.fill(0.0);
        for (nodes, function) in table.functions(own.space) {
            for (value, &node) in gathered.iter_mut().zip(nodes) {
                *value = values[first + node as usize * space.width];
            }
            for (out, function) in
                out.chunks_exact_mut(table.lanes).zip(function.chunks_exact(table.lanes))
            {
                out.iter_mut().zip(function).zip(&gathered).for_each(|((out, a), b)| *out += a * b);
            }
        }
    }
}

impl Evaluator for Numeric<'_> {
    type Number = f64;

    fn rows(&self) -> Range<usize> {
        self.rows.clone()
    }

    fn evaluate(&mut self, formulas: &Formulas, table: &Table, out: &mut Vec<f64>) {
        let (mut scratch, [from, to]) = (std::mem::take(&mut self.scratch), self.span);
        let fill = |symbol, values: &mut [f64]| match symbol {
            Symbol::Field(own) => self.interpolate(own, table, values),
            Symbol::Unknown(index) => values.fill(self.unknowns[index]),
            Symbol::Time => values.fill(from + 0.5 * (to - from)),
            Symbol::Run => values.fill(self.run as f64),
            Symbol::Span { axis: TIME, high } => values.fill(if high { to } else { from }),
            Symbol::Noise { .. } => {
                let drawn =
                    &self.noises.iter().find(|own| own.0 == symbol).expect("it was drawn").1;
                let sites = table.nodes.iter().map(|&node| node as usize / self.space.basis.stride);
                values
                    .iter_mut()
                    .zip(sites)
                    .for_each(|(value, site)| *value = drawn[site % drawn.len()]);
            }
            _ => values.copy_from_slice(table.geometry(symbol)),
        };
        let batch = formulas.batch.get_or_init(|| Batch::new(&formulas.exprs));
        out.clear();
        batch
            .evaluate(table.weights.len(), &mut scratch, fill)
            .for_each(|row| out.extend_from_slice(row));
        self.scratch = scratch;
    }
}
