//! Many formulas of the unknowns, flattened so that shared parts are evaluated once.

use std::collections::HashMap;
use std::sync::Arc;

use crate::expr::{Node, Op};
use crate::{Expr, Symbol};

#[derive(Clone, Debug, Default)]
pub struct Tape {
    instructions: Vec<(Op, [Operand; 2])>,
    /// (position among the formulas, instruction) for each formula that is not a plain number.
    outputs: Vec<(usize, usize)>,
}

#[derive(Clone, Copy, Debug)]
enum Operand {
    Number(f64),
    Result(usize),
}

impl Operand {
    fn value(self, results: &[f64]) -> f64 {
        match self {
            Self::Number(value) => value,
            Self::Result(index) => results[index],
        }
    }
}

impl Tape {
    /// Symbols other than unknowns evaluate to NaN.
    pub fn new<'a>(formulas: impl IntoIterator<Item = &'a Expr>) -> Self {
        let (mut tape, mut seen) = (Self::default(), HashMap::new());
        for (position, formula) in formulas.into_iter().enumerate() {
            if let Operand::Result(index) = tape.record(formula, &mut seen) {
                tape.outputs.push((position, index));
            }
        }
        tape
    }

    fn record(&mut self, formula: &Expr, seen: &mut HashMap<*const Node, usize>) -> Operand {
        let node = match formula {
            Expr::Number(value) => return Operand::Number(*value),
            Expr::Node(node) => node,
        };
        let shared = Arc::strong_count(node) > 1;
        if shared && let Some(&index) = seen.get(&Arc::as_ptr(node)) {
            return Operand::Result(index);
        }
        let operands = [self.record(&node.args[0], seen), self.record(&node.args[1], seen)];
        self.instructions.push((node.op.clone(), operands));
        if shared {
            seen.insert(Arc::as_ptr(node), self.instructions.len() - 1);
        }
        Operand::Result(self.instructions.len() - 1)
    }

    fn forward(&self, unknowns: &[f64]) -> Vec<f64> {
        let mut results = Vec::with_capacity(self.instructions.len());
        for (op, [a, b]) in &self.instructions {
            results.push(match op {
                Op::Symbol(Symbol::Unknown(index)) => unknowns[*index],
                _ => op.at(a.value(&results), b.value(&results)),
            });
        }
        results
    }

    /// A function that gives the value of each formula, when called on them in their order.
    pub fn evaluator(&self, unknowns: &[f64]) -> impl FnMut(&Expr) -> f64 {
        let (results, mut outputs) = (self.forward(unknowns), self.outputs.iter());
        move |formula| {
            let next = || results[outputs.next().expect("the formulas that were recorded").1];
            formula.number().unwrap_or_else(next)
        }
    }

    /// Adds the gradient of Σ weight × formula to `gradient`.
    pub fn pull_back<'a>(
        &self,
        unknowns: &[f64],
        weights: impl IntoIterator<Item = &'a f64>,
        gradient: &mut [f64],
    ) {
        let results = self.forward(unknowns);
        let mut adjoints = vec![0.0; results.len()];
        let (mut weights, mut passed) = (weights.into_iter(), 0);
        for &(position, index) in &self.outputs {
            adjoints[index] += weights.nth(position - passed).expect("a weight for each formula");
            passed = position + 1;
        }
        for (index, (op, operands)) in self.instructions.iter().enumerate().rev() {
            let adjoint = adjoints[index];
            if adjoint == 0.0 {
                continue;
            }
            if let Op::Symbol(Symbol::Unknown(unknown)) = op {
                gradient[*unknown] += adjoint;
            }
            let [a, b] = operands.map(|operand| operand.value(&results));
            for (argument, operand) in operands.iter().enumerate() {
                if let Operand::Result(source) = operand {
                    let partial = op.partial(argument, a.into(), b.into(), results[index].into());
                    adjoints[*source] += adjoint * partial.number().expect("numbers fold");
                }
            }
        }
    }
}
