//! The matrices L and R of a step, blended and factored when first needed.

use crate::band::{Band, Factors};
use crate::error::Error;
use crate::kernel::{mix, vectorized};
use crate::matrix::Matrix;
use crate::model::Blend;
use crate::problem::Problem;

/// A model with no more steps than this has each factored once.
const KEPT: usize = 32;

#[derive(Default)]
pub struct Transition {
    step: Option<usize>,
    pub right: Band,
    /// None for the identity.
    pub left: Option<Factors>,
}

pub struct Transitions(Vec<Transition>);

impl Transitions {
    pub fn new(problem: &Problem) -> Self {
        Self((0..problem.model.steps.len().min(KEPT)).map(|_| Transition::default()).collect())
    }

    /// `step` indexes `Model::steps`.
    pub fn get(&mut self, problem: &Problem, step: usize) -> Result<&Transition, Error> {
        let (model, slot) = (problem.model, &mut self.0[step % KEPT]);
        if slot.step.replace(step) == Some(step) {
            return Ok(slot);
        }
        let fill = |band: &mut Band, blend: &Blend| {
            for &(operator, weight) in blend {
                for &(i, j, value) in &model.operators[operator] {
                    *band.entry(i, j) += weight * value;
                }
            }
        };
        let (left, right) = (&model.steps[step].left, &model.steps[step].right);
        slot.right.reset(model.size, problem.reach(right));
        fill(&mut slot.right, right);
        if left.is_empty() {
            slot.left = None;
            return Ok(slot);
        }
        let factors = slot.left.get_or_insert_default();
        factors.reset(model.size, problem.reach(left));
        fill(&mut factors.band, left);
        if factors.factor() { Ok(slot) } else { Err(Error::Singular { step }) }
    }
}

impl Transition {
    /// x ← F x, or Fᵀ x, for F = L⁻¹ R.
    pub fn carry(&self, transposed: bool, x: &mut Matrix, spare: &mut Matrix) {
        let width = x.stride;
        if let Some(left) = self.left.as_ref().filter(|_| transposed) {
            left.solve_transposed(x, width);
        }
        self.right.multiply(transposed, x, spare, width);
        std::mem::swap(x, spare);
        if let Some(left) = self.left.as_ref().filter(|_| !transposed) {
            left.solve(x, width);
        }
    }

    /// [S | x] ← [A S Aᵀ | A x] for A = R, or Rᵀ. Leaves the old [S Aᵀ | x] in `spare`.
    pub fn multiply(
        &self,
        transposed: bool,
        problem: &Problem,
        state: &mut Matrix,
        spare: &mut Matrix,
    ) {
        let Problem { square, width, .. } = *problem;
        if square > 0 {
            self.right.multiply(transposed, state, spare, square);
            spare.transpose(square);
        }
        vectorized!(simd => for i in 0..problem.model.size {
            mix(simd, &mut spare.row_mut(i)[square..], 0.0, 1.0, &state.row(i)[square..]);
        });
        self.right.multiply(transposed, spare, state, width);
    }
}
