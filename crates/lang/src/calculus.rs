//! Derivatives of formulas, and their division into linear terms and separate factors.

use std::collections::BTreeMap;
use std::f64::consts::FRAC_2_SQRT_PI;

use crate::expr::Op;
use crate::walk::Shared;
use crate::{Expr, Function, Kinds, Symbol};

/// constant + Σ coefficient × symbol.
#[derive(Clone, Debug, Default)]
pub struct Affine {
    pub constant: Expr,
    pub terms: BTreeMap<Symbol, Expr>,
}

impl Op {
    /// The derivative with respect to argument 0 or 1. Folding makes it serve for numbers too.
    #[inline]
    pub(crate) fn partial(&self, argument: usize, a: Expr, b: Expr, result: Expr) -> Expr {
        use Function as F;
        match (self, argument) {
            (Self::Add, _) => Expr::ONE,
            (Self::Mul, 0) => b,
            (Self::Mul, _) => a,
            (Self::Div, 0) => Expr::ONE / b,
            (Self::Div, _) => -result / b,
            (Self::Pow, 0) => a.pow(&b - 1.0) * b,
            (Self::Pow, _) => result * a.max(f64::MIN_POSITIVE).call(F::Log),
            (Self::Max, 0) => (a - b).call(F::Step),
            (Self::Max, _) => Expr::ONE - (a - b).call(F::Step),
            (Self::Lookup(series), 0) => Self::Slope(series.clone()).apply(a, b),
            (Self::Call(function), 0) => match function {
                F::Exp => result,
                F::Log => Expr::ONE / a,
                F::Sqrt => Expr::from(0.5) / result,
                F::Abs => a.call(F::Step) * 2.0 - 1.0,
                F::Sin => a.call(F::Cos),
                F::Cos => -a.call(F::Sin),
                F::Tan => result.pow(2.0) + 1.0,
                F::Asin => (Expr::ONE - a.pow(2.0)).pow(-0.5),
                F::Acos => -(Expr::ONE - a.pow(2.0)).pow(-0.5),
                F::Atan => Expr::ONE / (a.pow(2.0) + 1.0),
                F::Sinh => a.call(F::Cosh),
                F::Cosh => a.call(F::Sinh),
                F::Tanh => Expr::ONE - result.pow(2.0),
                F::Erf => (-a.pow(2.0)).call(F::Exp) * FRAC_2_SQRT_PI,
                F::Step | F::Floor => Expr::ZERO,
            },
            _ => Expr::ZERO,
        }
    }
}

impl Expr {
    /// The chain rule, given the derivative of each symbol.
    pub fn differentiate(&self, rate: &mut impl FnMut(Symbol) -> Expr) -> Expr {
        self.chain_rule(rate, &mut Shared::default())
    }

    fn chain_rule(&self, rate: &mut impl FnMut(Symbol) -> Expr, shared: &mut Shared<Expr>) -> Expr {
        let Self::Node(node) = self else { return Self::ZERO };
        shared.once(node, |shared| {
            if let Op::Symbol(symbol) = node.op {
                return rate(symbol);
            }
            let [a, b] = &node.args;
            let mut total = Self::ZERO;
            for (index, arg) in node.args.iter().enumerate() {
                let inner = arg.chain_rule(rate, shared);
                if !inner.is_zero() {
                    total += node.op.partial(index, a.clone(), b.clone(), self.clone()) * inner;
                }
            }
            total
        })
    }

    /// The partial derivative with respect to one symbol.
    pub fn derivative(&self, symbol: Symbol) -> Expr {
        self.differentiate(&mut |found| f64::from(found == symbol).into())
    }

    /// Replaces each `step` with the share of an interval of `along` on which it is one. A jump is
    /// then felt wherever it falls, and has a derivative for its own place.
    pub fn spread_jumps(&self, along: Symbol, span: [f64; 2]) -> Expr {
        if !self.has(Kinds::JUMP) {
            return self.clone();
        }
        self.spread_over(&[(along, span.map(Expr::from))])
    }

    /// The same over a box, from the ends of its middle lines. Jumps in a field stay sharp.
    pub fn spread_over(&self, spans: &[(Symbol, [Expr; 2])]) -> Expr {
        let kind = spans.first().map_or(Kinds::NONE, |span| span.0.kind());
        let change = &mut |part: &Self| match part {
            Self::Node(node) if part.has(kind) => {
                let [argument, _] = &node.args;
                let is_jump = matches!(node.op, Op::Call(Function::Step));
                (is_jump && !argument.has(Kinds::FIELD))
                    .then(|| argument.share_above_zero(spans).unwrap_or_else(|| part.clone()))
            }
            _ => Some(part.clone()),
        };
        self.rewrite(Kinds::JUMP, change, &mut Shared::default())
    }

    /// `None` if it varies along none of the spans.
    fn share_above_zero(&self, spans: &[(Symbol, [Expr; 2])]) -> Option<Expr> {
        let ends = |(along, [from, to]): &(Symbol, [Expr; 2])| {
            // Just inside, since the argument may itself jump at an end.
            let inset = (to - from) * 1e-9;
            [from + &inset, to - inset].map(|end| self.at(*along, end))
        };
        let symbols = self.symbols();
        let crossed = spans.iter().filter(|span| symbols.contains(&span.0));
        let ends = Vec::from_iter(crossed.flat_map(ends));
        if ends.is_empty() {
            return None;
        }
        let above: Expr = ends.iter().map(|end| end.clone().max(0.0)).sum();
        let whole: Expr = ends.into_iter().map(|end| end.call(Function::Abs)).sum();
        // The addend makes step(0) one.
        Some((above + 1e-150) / (whole + 1e-150))
    }

    /// The formula as an affine function of the symbols of these kinds, if it is one.
    pub fn affine(&self, kinds: Kinds) -> Option<Affine> {
        let (form, rest) = self.split(kinds);
        rest.is_zero().then_some(form)
    }

    /// The terms that are affine in the symbols of these kinds, and the sum of the others.
    pub fn split(&self, kinds: Kinds) -> (Affine, Expr) {
        let node = match self {
            Self::Node(node) if self.has(kinds) => node,
            _ => return (Affine { constant: self.clone(), terms: BTreeMap::new() }, Self::ZERO),
        };
        let [a, b] = &node.args;
        let mapped = |(form, rest): (Affine, Expr), change: &dyn Fn(&Expr) -> Expr| {
            (form.map(change), change(&rest))
        };
        match node.op {
            Op::Symbol(symbol) => {
                (Affine { constant: Self::ZERO, terms: [(symbol, Self::ONE)].into() }, Self::ZERO)
            }
            Op::Add => {
                let (left, right) = (a.split(kinds), b.split(kinds));
                (left.0.plus(right.0), left.1 + right.1)
            }
            Op::Mul if !a.has(kinds) => mapped(b.split(kinds), &|term| a * term),
            Op::Mul | Op::Div if !b.has(kinds) => {
                mapped(a.split(kinds), &|term| node.op.apply(term.clone(), b.clone()))
            }
            _ => (Affine::default(), self.clone()),
        }
    }

    /// The formula as Σ fixed × moving, where only `moving` holds symbols of these kinds and
    /// holds as little else as multiplying out can achieve.
    pub fn separate(&self, kinds: Kinds) -> Vec<(Expr, Expr)> {
        /// Multiplying out stops here, since it grows exponentially.
        const MOST_TERMS: usize = 32;
        let node = match self {
            _ if self.is_zero() => return vec![],
            Self::Node(node) if self.has(kinds) => node,
            _ => return vec![(self.clone(), Self::ONE)],
        };
        let [a, b] = &node.args;
        let terms = match node.op {
            _ if !self.has(Kinds::ANY.except(kinds)) => vec![],
            Op::Add => [a.separate(kinds), b.separate(kinds)].concat(),
            Op::Mul | Op::Div => {
                let (left, right) = (a.separate(kinds), b.separate(kinds));
                let op = |a: &Expr, b: &Expr| node.op.apply(a.clone(), b.clone());
                let pairs = left.iter().flat_map(|a| right.iter().map(move |b| (a, b)));
                let distributes = matches!(node.op, Op::Mul) || right.len() == 1;
                pairs
                    .filter(|_| distributes)
                    .map(|(a, b)| (op(&a.0, &b.0), op(&a.1, &b.1)))
                    .collect()
            }
            _ => vec![],
        };
        if (1..=MOST_TERMS).contains(&terms.len()) {
            terms
        } else {
            vec![(Self::ONE, self.clone())]
        }
    }
}

impl Affine {
    fn map(&self, change: impl Fn(&Expr) -> Expr) -> Self {
        let terms = self.terms.iter().map(|(symbol, term)| (*symbol, change(term)));
        let terms = terms.filter(|(_, term)| !term.is_zero()).collect();
        Self { constant: change(&self.constant), terms }
    }

    pub fn formula(&self) -> Expr {
        self.terms.iter().map(|(symbol, term)| term * *symbol).sum::<Expr>() + &self.constant
    }

    fn plus(mut self, other: Self) -> Self {
        self.constant += other.constant;
        for (symbol, term) in other.terms {
            let sum = self.terms.remove(&symbol).unwrap_or_default() + term;
            if !sum.is_zero() {
                self.terms.insert(symbol, sum);
            }
        }
        self
    }
}
