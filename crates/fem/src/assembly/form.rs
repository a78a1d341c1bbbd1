//! Integrals over the cells, a piece of the boundary or some nodes, with their derivatives.

use std::collections::BTreeSet;
use std::sync::Arc;

use latentfem_lang::{Expr, Kinds, Symbol};

use super::evaluate::{Formulas, TIME, spread};
use super::{Class, Table};
use crate::form::{Order, VALUE, derivatives};

/// The rows that an integrand goes to, by their place among a node's or in the state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Row {
    Equation(usize),
    Condition(usize),
    Random(usize),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Test {
    pub row: Row,
    pub order: Order,
    pub scale: Option<usize>,
    /// The field or the noise by which the integrand was differentiated.
    pub by: Option<Symbol>,
}

pub(crate) type Integrands = Vec<(Test, Expr)>;

/// Integrands that are ready to be evaluated.
#[derive(Debug, Default)]
pub(crate) struct Terms {
    pub tests: Vec<Test>,
    pub formulas: Formulas,
}

#[derive(Debug)]
pub(crate) struct Form {
    pub class: Class,
    pub tables: Arc<[Table]>,
    /// The part that holds no field.
    pub sources: Integrands,
    /// The rest.
    pub residual: Terms,
    pub jacobian: Terms,
    /// The amplitudes of the noises that are the same all over it.
    pub noises: Terms,
}

impl Terms {
    pub fn new(integrands: Integrands) -> Self {
        let kept = integrands.into_iter().filter(|own| !own.1.is_zero());
        let (tests, exprs): (_, Vec<_>) =
            kept.map(|(test, expr)| (test, spread(&expr, 0..TIME))).unzip();
        Self { tests, formulas: exprs.into_iter().collect() }
    }
}

/// The derivatives of the basis that these integrands need.
pub(super) fn orders(integrands: &Integrands) -> Vec<Order> {
    let trials = integrands.iter().flat_map(|own| derivatives(&own.1).map(|own| own.space));
    let all = integrands.iter().map(|own| own.0.order).chain(trials).chain([VALUE]);
    BTreeSet::from_iter(all).into_iter().collect()
}

/// The symbols of the geometry that these formulas need.
pub(crate) fn geometry<'a>(exprs: impl Iterator<Item = &'a Expr>) -> Vec<Symbol> {
    let placed = exprs.filter(|expr| expr.has(Kinds::SPACE | Kinds::NORMAL));
    let symbols = BTreeSet::from_iter(
        placed.flat_map(|expr| [expr.symbols(), spread(expr, 0..TIME).symbols()].concat()),
    );
    symbols.into_iter().filter(|&own| Expr::from(own).has(Kinds::SPACE | Kinds::NORMAL)).collect()
}

impl Form {
    pub fn new(class: Class, tables: Arc<[Table]>, integrands: Integrands) -> Self {
        let [mut sources, mut residual, mut jacobian, mut noises]: [Integrands; 4] =
            Default::default();
        for (test, integrand) in integrands {
            let by = |(symbol, expr)| (Test { by: Some(symbol), ..test }, expr);
            let amplitudes = integrand.split(Kinds::NOISE).0.terms;
            noises.extend(amplitudes.into_iter().map(by));
            let (mut linear, rest) = integrand.quiet().split(Kinds::FIELD);
            sources.push((test, std::mem::take(&mut linear.constant)));
            residual.push((test, linear.formula() + &rest));
            for own in derivatives(&rest).map(Symbol::Field) {
                *linear.terms.entry(own).or_default() += rest.derivative(own);
            }
            let is_live =
                |own: &(Symbol, Expr)| matches!(own.0, Symbol::Field(own) if own.site.is_none());
            jacobian.extend(linear.terms.into_iter().filter(is_live).map(by));
        }
        sources.retain(|own| !own.1.is_zero());
        jacobian.sort_by_key(|own| own.0.block());
        let [residual, jacobian, noises] = [residual, jacobian, noises].map(Terms::new);
        Self { class, tables, sources, residual, jacobian, noises }
    }
}

impl Test {
    /// What terms must share to be summed in each cell before they are scattered.
    pub fn block(&self) -> (Row, Option<usize>, Option<Symbol>) {
        let plain = |symbol| match symbol {
            Symbol::Field(own) => Symbol::Field(latentfem_lang::Derivative { space: VALUE, ..own }),
            other => other,
        };
        (self.row, self.scale, self.by.map(plain))
    }
}
