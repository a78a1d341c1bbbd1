//! Walks over a formula: substitution, and what it holds.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::expr::{Node, Op};
use crate::{Derivative, Expr, Function, Kinds, Point, Series, Symbol};

/// The fields that a formula holds, as it holds them.
pub fn derivatives(expr: &Expr) -> impl Iterator<Item = Derivative> + Clone + use<> {
    expr.symbols().into_iter().filter_map(|symbol| match symbol {
        Symbol::Field(derivative) => Some(derivative),
        _ => None,
    })
}

/// What a walk made of the large parts that are used more than once. Without it, definitions that
/// each use the last one twice would double the work at every level.
#[derive(Default)]
pub(crate) struct Shared<T>(BTreeMap<*const Node, T>);

impl<T: Clone> Shared<T> {
    #[inline]
    pub fn once(&mut self, node: &Arc<Node>, work: impl FnOnce(&mut Self) -> T) -> T {
        /// Smaller parts are quicker to walk again than to look up.
        const LARGE: u32 = 64;
        let is_shared = node.size >= LARGE && Arc::strong_count(node) > 1;
        if is_shared && let Some(made) = self.0.get(&Arc::as_ptr(node)) {
            return made.clone();
        }
        let made = work(self);
        if is_shared {
            self.0.insert(Arc::as_ptr(node), made.clone());
        }
        made
    }
}

impl Expr {
    /// Replaces the symbols of these kinds for which `value` gives a formula.
    pub fn substitute(&self, kinds: Kinds, value: &mut impl FnMut(Symbol) -> Option<Self>) -> Self {
        let change = &mut |part: &Self| value(part.symbol()?);
        self.rewrite(kinds, change, &mut Shared::default())
    }

    /// Replaces the values of series at the present time for which `value` gives a formula.
    pub fn substitute_inputs(&self, value: &mut impl FnMut(&Arc<Series>) -> Option<Self>) -> Self {
        let change = &mut |part: &Self| match part {
            Self::Node(node)
                if let Op::Lookup(series) = &node.op
                    && node.args[0].symbol() == Some(Symbol::Time) =>
            {
                value(series)
            }
            _ => None,
        };
        self.rewrite(Kinds::TIME, change, &mut Shared::default())
    }

    /// Offers `change` each part that holds these kinds, outermost first.
    pub(crate) fn rewrite(
        &self,
        kinds: Kinds,
        change: &mut impl FnMut(&Self) -> Option<Self>,
        shared: &mut Shared<Self>,
    ) -> Self {
        let node = match self {
            Self::Node(node) if self.has(kinds) => node,
            _ => return self.clone(),
        };
        shared.once(node, |shared| match (change(self), &node.op, &node.args) {
            (Some(changed), ..) => changed,
            (_, Op::Symbol(_), _) => self.clone(),
            (_, op, [a, b]) => {
                op.apply(a.rewrite(kinds, change, shared), b.rewrite(kinds, change, shared))
            }
        })
    }

    /// The formula with its noise at zero.
    pub fn quiet(&self) -> Self {
        self.substitute(Kinds::NOISE, &mut |_| Some(Self::ZERO))
    }

    /// Gives one symbol a value.
    pub fn at(&self, symbol: Symbol, value: impl Into<Self>) -> Self {
        let value = value.into();
        self.substitute(symbol.kind(), &mut |found| (found == symbol).then(|| value.clone()))
    }

    /// Gives the axes their values.
    pub fn at_point(&self, point: Point) -> Self {
        self.substitute(Kinds::SPACE, &mut |symbol| match symbol {
            Symbol::Axis(axis) => Some(point[axis].into()),
            _ => None,
        })
    }

    /// Gives the unknowns their values.
    pub fn given(&self, unknowns: &[f64]) -> Self {
        self.substitute(Kinds::UNKNOWN, &mut |symbol| match symbol {
            Symbol::Unknown(index) => Some(unknowns[index].into()),
            _ => None,
        })
    }

    /// The value with each symbol as given, and with every function replaced by an arbitrary smooth
    /// one. Formulas that agree here, at arbitrary values, agree everywhere.
    pub fn fingerprint(&self, value: &impl Fn(Symbol) -> f64) -> f64 {
        let node = match self {
            Self::Number(number) => return *number,
            Self::Node(node) => node,
        };
        let [a, b] = node.args.each_ref().map(|arg| arg.fingerprint(value));
        let scrambled = |salt: f64| 2.0 + (salt + a.asinh() + 0.7 * b.asinh()).sin();
        match &node.op {
            Op::Symbol(symbol) => value(*symbol),
            Op::Add | Op::Mul | Op::Div => node.op.at(a, b),
            Op::Pow if b.fract() == 0.0 => a.powf(b),
            Op::Pow => scrambled(0.1),
            Op::Max => scrambled(0.2),
            Op::Call(function) => scrambled(f64::from(*function as u8) + 0.3),
            Op::Lookup(series) => scrambled(series.digest()),
            Op::Slope(series) => scrambled(series.digest() + 0.5),
        }
    }

    fn visit<'a>(&'a self, visitor: &mut impl FnMut(&'a Node)) {
        fn walk<'a>(expr: &'a Expr, visitor: &mut impl FnMut(&'a Node), shared: &mut Shared<()>) {
            let Expr::Node(node) = expr else { return };
            shared.once(node, |shared| {
                visitor(node);
                node.args.iter().for_each(|arg| walk(arg, visitor, shared));
            });
        }
        walk(self, visitor, &mut Shared::default());
    }

    /// Every symbol in the formula, sorted, each once.
    pub fn symbols(&self) -> Vec<Symbol> {
        let mut symbols = BTreeSet::new();
        self.visit(&mut |node| {
            if let Op::Symbol(symbol) = node.op {
                symbols.insert(symbol);
            }
        });
        symbols.into_iter().collect()
    }

    /// The series that the formula looks up at a place that moves with time.
    pub fn series_in_time(&self) -> Vec<&Arc<Series>> {
        let mut found = vec![];
        self.visit(&mut |node| {
            if let Op::Lookup(series) | Op::Slope(series) = &node.op
                && node.args[0].has(Kinds::TIME)
            {
                found.push(series);
            }
        });
        found
    }

    /// The arguments of `step`: the formula jumps where one of them is zero.
    pub fn jumps(&self) -> Vec<&Self> {
        let mut arguments = vec![];
        self.visit(&mut |node| {
            if let Op::Call(Function::Step) = node.op {
                arguments.push(&node.args[0]);
            }
        });
        arguments
    }
}
