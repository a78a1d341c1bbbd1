//! The equations, boundaries and starts as integrands, before any mesh is chosen.

pub(crate) mod boundary;
mod natural;
mod posed;
pub(crate) mod start;
pub(crate) mod upwind;
pub(crate) mod weak;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub(crate) use latentfem_lang::derivatives;
use latentfem_lang::{Derivative, Expr, Kinds, Symbol};

/// How often something is differentiated along each axis.
pub(crate) type Order = [u8; 3];

pub(crate) const VALUE: Order = [0; 3];

pub(crate) fn along(axis: usize) -> Order {
    [0, 1, 2].map(|other| u8::from(other == axis))
}

pub(crate) fn field(component: usize, time: u8, space: Order) -> Symbol {
    Symbol::Field(Derivative { component, time, space, site: None })
}

/// The highest order in space of a formula with no fluxes.
pub(crate) fn order(expr: &Expr) -> u8 {
    derivatives(expr).map(Derivative::order).max().unwrap_or_default()
}

/// With the derivatives in space above this order set to zero.
fn up_to(expr: &Expr, most: u8) -> Expr {
    let is_high = |symbol| matches!(symbol, Symbol::Field(own) if own.order() > most);
    expr.substitute(Kinds::FIELD, &mut |symbol| is_high(symbol).then_some(Expr::ZERO))
}

/// An arbitrary value for a symbol, between one and two.
fn arbitrary(symbol: Symbol, salt: u8) -> f64 {
    let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((symbol, salt));
    1.0 + hash as f64 / u64::MAX as f64
}

pub(crate) fn fingerprint(expr: &Expr) -> f64 {
    expr.fingerprint(&|symbol| arbitrary(symbol, 0))
}
