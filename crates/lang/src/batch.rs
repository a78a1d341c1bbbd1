//! Formulas evaluated at many points at once, a column of values for each distinct operation.

use std::collections::HashMap;
use std::mem::{Discriminant, discriminant};
use std::sync::Arc;

use crate::expr::{Node, Op};
use crate::{Expr, Symbol};

#[derive(Clone, Debug, Default)]
pub struct Batch {
    steps: Vec<Step>,
    /// The step that gives each formula.
    outputs: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Step {
    Number(f64),
    Symbol(Symbol),
    /// A whole power of an earlier step.
    Power(usize, i32),
    Apply(Op, [usize; 2]),
}

/// Tells steps apart, so that a part written twice is worked out once.
#[derive(PartialEq, Eq, Hash)]
enum Key {
    Number(u64),
    Symbol(Symbol),
    Apply(Discriminant<Op>, usize, [usize; 2]),
}

#[derive(Default)]
struct Recorder {
    steps: Vec<Step>,
    by_key: HashMap<Key, usize>,
    by_node: HashMap<*const Node, usize>,
}

impl Recorder {
    fn step(&mut self, key: Key, step: Step) -> usize {
        *self.by_key.entry(key).or_insert_with(|| {
            self.steps.push(step);
            self.steps.len() - 1
        })
    }

    fn record(&mut self, formula: &Expr) -> usize {
        let node = match formula {
            Expr::Number(x) => return self.step(Key::Number(x.to_bits()), Step::Number(*x)),
            Expr::Node(node) => node,
        };
        let variant = match &node.op {
            Op::Symbol(symbol) => return self.step(Key::Symbol(*symbol), Step::Symbol(*symbol)),
            Op::Call(function) => *function as usize,
            Op::Lookup(series) | Op::Slope(series) => Arc::as_ptr(series).addr(),
            _ => 0,
        };
        if let Some(&index) = self.by_node.get(&Arc::as_ptr(node)) {
            return index;
        }
        let operands = [self.record(&node.args[0]), self.record(&node.args[1])];
        let step = match (&node.op, node.args[1].number()) {
            (Op::Pow, Some(power)) if power.fract() == 0.0 && power.abs() < 32.0 => {
                Step::Power(operands[0], power as i32)
            }
            _ => Step::Apply(node.op.clone(), operands),
        };
        let index = self.step(Key::Apply(discriminant(&node.op), variant, operands), step);
        self.by_node.insert(Arc::as_ptr(node), index);
        index
    }
}

impl Batch {
    pub fn new<'a>(formulas: impl IntoIterator<Item = &'a Expr>) -> Self {
        let mut recorder = Recorder::default();
        let outputs = formulas.into_iter().map(|formula| recorder.record(formula)).collect();
        Self { steps: recorder.steps, outputs }
    }

    /// Each formula's values at `count` points, where `fill` gives those of a symbol. Some dozens
    /// of points at a time keep `scratch` in the cache.
    pub fn evaluate<'a>(
        &'a self,
        count: usize,
        scratch: &'a mut Vec<f64>,
        mut fill: impl FnMut(Symbol, &mut [f64]),
    ) -> impl Iterator<Item = &'a [f64]> + 'a {
        scratch.resize(scratch.len().max(self.steps.len() * count), 0.0);
        for (index, step) in self.steps.iter().enumerate() {
            let (done, rest) = scratch.split_at_mut(index * count);
            let (out, column) = (&mut rest[..count], |step: usize| &done[step * count..][..count]);
            match *step {
                Step::Number(value) => out.fill(value),
                Step::Symbol(symbol) => fill(symbol, out),
                Step::Power(a, 2) => combine(out, [column(a); 2], |a, _| a * a),
                Step::Power(a, 3) => combine(out, [column(a); 2], |a, _| a * a * a),
                Step::Power(a, power) => combine(out, [column(a); 2], |a, _| a.powi(power)),
                Step::Apply(Op::Add, ab) => combine(out, ab.map(column), |a, b| a + b),
                Step::Apply(Op::Mul, ab) => combine(out, ab.map(column), |a, b| a * b),
                Step::Apply(Op::Div, ab) => combine(out, ab.map(column), |a, b| a / b),
                Step::Apply(ref op, ab) => combine(out, ab.map(column), |a, b| op.at(a, b)),
            }
        }
        let scratch = &*scratch;
        self.outputs.iter().map(move |step| &scratch[step * count..][..count])
    }
}

#[inline(always)]
fn combine(out: &mut [f64], [a, b]: [&[f64]; 2], operation: impl Fn(f64, f64) -> f64) {
    for ((out, &a), &b) in out.iter_mut().zip(a).zip(b) {
        *out = operation(a, b);
    }
}
