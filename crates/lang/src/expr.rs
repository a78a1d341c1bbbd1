//! Scalar formulas. Operators fold constants as they go, so arithmetic on plain numbers
//! allocates nothing and a formula holds only what is still unknown.

use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};
use std::sync::Arc;

use crate::{Fault, Kinds, Series, Symbol, budget};

#[derive(Clone, Debug)]
pub enum Expr {
    Number(f64),
    Node(Arc<Node>),
}

#[derive(Debug)]
pub struct Node {
    pub(crate) op: Op,
    pub(crate) args: [Expr; 2],
    kinds: Kinds,
    depth: u32,
    /// Operations in the formula written out in full, parts that are used twice counting twice.
    pub(crate) size: u32,
}

#[derive(Clone, Debug)]
pub(crate) enum Op {
    Symbol(Symbol),
    Add,
    Mul,
    Div,
    Pow,
    Max,
    Call(Function),
    /// The series at (place, run).
    Lookup(Arc<Series>),
    /// Its slope there.
    Slope(Arc<Series>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Function {
    Exp,
    Log,
    Sqrt,
    Abs,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Atan,
    Sinh,
    Cosh,
    Tanh,
    Erf,
    Step,
    Floor,
}

impl Function {
    pub(crate) const ALL: [(&str, Self); 16] = [
        ("exp", Self::Exp),
        ("log", Self::Log),
        ("sqrt", Self::Sqrt),
        ("abs", Self::Abs),
        ("sin", Self::Sin),
        ("cos", Self::Cos),
        ("tan", Self::Tan),
        ("asin", Self::Asin),
        ("acos", Self::Acos),
        ("atan", Self::Atan),
        ("sinh", Self::Sinh),
        ("cosh", Self::Cosh),
        ("tanh", Self::Tanh),
        ("erf", Self::Erf),
        ("step", Self::Step),
        ("floor", Self::Floor),
    ];

    fn at(self, x: f64) -> f64 {
        match self {
            Self::Exp => x.exp(),
            Self::Log => x.ln(),
            Self::Sqrt => x.sqrt(),
            Self::Abs => x.abs(),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Atan => x.atan(),
            Self::Sinh => x.sinh(),
            Self::Cosh => x.cosh(),
            Self::Tanh => x.tanh(),
            Self::Erf => libm::erf(x),
            Self::Step => f64::from(x >= 0.0),
            Self::Floor => x.floor(),
        }
    }
}

impl Op {
    #[inline]
    pub(crate) fn at(&self, a: f64, b: f64) -> f64 {
        match self {
            Self::Symbol(_) => f64::NAN,
            Self::Add => a + b,
            Self::Mul => a * b,
            Self::Div => a / b,
            Self::Pow if b == 2.0 => a * a,
            Self::Pow => a.powf(b),
            Self::Max => a.max(b),
            Self::Call(function) => function.at(a),
            Self::Lookup(series) => series.value(b as usize, a),
            Self::Slope(series) => series.slope(b as usize, a),
        }
    }

    #[inline]
    pub(crate) fn apply(&self, a: Expr, b: Expr) -> Expr {
        use Expr::Number;
        match (self, a, b) {
            (_, Number(a), Number(b)) => Number(self.at(a, b)),
            (Self::Add, Number(0.0), x) | (Self::Add, x, Number(0.0)) => x,
            (Self::Mul, Number(0.0), _) | (Self::Mul, _, Number(0.0)) => Expr::ZERO,
            (Self::Div, Number(0.0), _) => Expr::ZERO,
            (Self::Mul, Number(1.0), x) | (Self::Mul | Self::Div | Self::Pow, x, Number(1.0)) => x,
            (Self::Pow, _, Number(0.0)) => Expr::ONE,
            (_, a, b) => Expr::Node(self.node(a, b).into()),
        }
    }

    fn node(&self, a: Expr, b: Expr) -> Node {
        budget::note(budget::OPERATION);
        let own = match self {
            Self::Symbol(symbol) => symbol.kind(),
            Self::Call(Function::Step) => Kinds::JUMP,
            _ => Kinds::NONE,
        };
        let mut node = Node { op: self.clone(), args: [a, b], kinds: own, depth: 1, size: 1 };
        for arg in &node.args {
            if let Expr::Node(arg) = arg {
                node.kinds = node.kinds | arg.kinds;
                node.depth = node.depth.max(arg.depth + 1);
                node.size = node.size.saturating_add(arg.size);
            }
        }
        node
    }
}

impl Expr {
    pub const ZERO: Self = Self::Number(0.0);
    pub const ONE: Self = Self::Number(1.0);

    pub fn number(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(*value),
            Self::Node(_) => None,
        }
    }

    pub fn symbol(&self) -> Option<Symbol> {
        match self {
            Self::Node(node) if let Op::Symbol(symbol) = node.op => Some(symbol),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        self.number() == Some(0.0)
    }

    /// Whether the formula holds a symbol of any of these kinds.
    pub fn has(&self, kinds: Kinds) -> bool {
        matches!(self, Self::Node(node) if node.kinds.meets(kinds))
    }

    pub(crate) fn size(&self) -> usize {
        match self {
            Self::Number(_) => 0,
            Self::Node(node) => node.size as usize,
        }
    }

    /// Refuses a formula whose walk could overflow the stack or take long.
    pub(crate) fn check_limits(&self) -> Result<(), Fault> {
        match self {
            Self::Node(node) if node.depth > 1000 || node.size > 1_000_000 => {
                Err(Fault::TooLarge("a million operations in a formula, a thousand deep"))
            }
            _ => Ok(()),
        }
    }

    /// A symbol that counts, against the limits, as the formulas that it stands for.
    pub(crate) fn standing_for(symbol: Symbol, [a, b]: [Self; 2]) -> Self {
        let Node { depth, size, .. } = Op::Add.node(a, b);
        Self::Node(Node { depth, size, ..Op::Symbol(symbol).node(Self::ZERO, Self::ZERO) }.into())
    }

    pub fn call(self, function: Function) -> Self {
        Op::Call(function).apply(self, Self::ZERO)
    }

    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        Op::Pow.apply(self, exponent.into())
    }

    pub fn max(self, other: impl Into<Self>) -> Self {
        Op::Max.apply(self, other.into())
    }

    pub(crate) fn min(self, other: impl Into<Self>) -> Self {
        -(-self).max(-other.into())
    }

    /// The series interpolated at `place`, in the run that `Symbol::Run` stands for.
    pub fn lookup(series: Arc<Series>, place: Self) -> Self {
        let run = if series.runs() > 1 { Symbol::Run.into() } else { Self::ZERO };
        Op::Lookup(series).apply(place, run)
    }
}

impl Default for Expr {
    fn default() -> Self {
        Self::ZERO
    }
}

impl From<f64> for Expr {
    fn from(value: f64) -> Self {
        Self::Number(value)
    }
}

impl From<&Expr> for Expr {
    fn from(expr: &Expr) -> Self {
        expr.clone()
    }
}

impl From<Symbol> for Expr {
    fn from(symbol: Symbol) -> Self {
        Self::Node(Op::Symbol(symbol).node(Self::ZERO, Self::ZERO).into())
    }
}

macro_rules! operators {
    ($($name:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<T: Into<Expr>> $name<T> for Expr {
            type Output = Expr;
            #[inline]
            fn $method(self, other: T) -> Expr {
                let ($a, $b): (Expr, Expr) = (self, other.into());
                $body
            }
        }
        impl<T: Into<Expr>> $name<T> for &Expr {
            type Output = Expr;
            #[inline]
            fn $method(self, other: T) -> Expr {
                self.clone().$method(other)
            }
        }
    )*};
}

operators! {
    Add add |a, b| Op::Add.apply(a, b);
    Sub sub |a, b| Op::Add.apply(a, b.neg());
    Mul mul |a, b| Op::Mul.apply(a, b);
    Div div |a, b| Op::Div.apply(a, b);
}

impl Neg for Expr {
    type Output = Self;
    fn neg(self) -> Self {
        match &self {
            Self::Node(node)
                if matches!(node.op, Op::Mul) && node.args[0].number() == Some(-1.0) =>
            {
                node.args[1].clone()
            }
            _ => Op::Mul.apply(Self::Number(-1.0), self),
        }
    }
}

impl<T: Into<Expr>> AddAssign<T> for Expr {
    fn add_assign(&mut self, other: T) {
        *self = std::mem::take(self) + other;
    }
}

impl std::iter::Sum for Expr {
    /// Adds in pairs, so that long sums stay shallow.
    fn sum<I: Iterator<Item = Self>>(terms: I) -> Self {
        fn pairwise(terms: &[Expr]) -> Expr {
            match terms {
                [] => Expr::ZERO,
                [term] => term.clone(),
                _ => {
                    let (left, right) = terms.split_at(terms.len() / 2);
                    pairwise(left) + pairwise(right)
                }
            }
        }
        pairwise(&terms.filter(|term| !term.is_zero()).collect::<Vec<_>>())
    }
}
