//! The matrices L and R of a step, blended and factored when first needed.

use crate::band::{Band, Columns};
use crate::error::Error;
use crate::factors::Factors;
use crate::kernel::{LANES, mix, vectorized};
use crate::matrix::Matrix;
use crate::model::Blend;
use crate::problem::Problem;
use crate::stencil::Stencil;

/// A model with no more steps than this has each factored once.
const KEPT: usize = 32;

#[derive(Default)]
pub struct Transition {
    step: Option<usize>,
    pub right: Band,
    /// R and Rᵀ, if they are tridiagonal.
    stencils: Option<[Stencil; 2]>,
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
        slot.right.list_entries();
        if (slot.right.reach.below, slot.right.reach.above) == (1, 1) {
            let [plain, transposed] = slot.stencils.get_or_insert_default();
            plain.fill(&slot.right, false);
            transposed.fill(&slot.right, true);
        } else {
            slot.stencils = None;
        }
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
            left.solve(true, x, width);
        }
        self.right.multiply(transposed, x, spare, Columns { upper: false, margin: width, width });
        std::mem::swap(x, spare);
        if let Some(left) = self.left.as_ref().filter(|_| !transposed) {
            left.solve(false, x, width);
        }
    }

    /// [S | x] ← [A S Aᵀ | A x] for A = R, or Rᵀ. By symmetry only a triangle of S Aᵀ is needed,
    /// but with `whole` all of [S Aᵀ | x] is left in `spare`.
    pub fn multiply(
        &self,
        transposed: bool,
        problem: &Problem,
        state: &mut Matrix,
        spare: &mut Matrix,
        whole: bool,
    ) {
        let Problem { square, width, .. } = *problem;
        if let Some(stencils) = self.stencils.as_ref().filter(|_| 0 < square && square < width) {
            stencils[usize::from(transposed)].apply(problem.model.size, state, spare, whole);
            return state.symmetrize(square);
        }
        if square > 0 {
            let margin = if whole { square } else { self.right.breadth() + LANES };
            self.right.multiply(
                transposed,
                state,
                spare,
                Columns { upper: false, margin, width: square },
            );
            spare.transpose(square);
        }
        let (from, to) = (state.data(), spare.data_mut());
        vectorized!(simd => for i in 0..problem.model.size {
            let at = i * width + square;
            mix(simd, &mut to[at..at + width - square], 0.0, 1.0, &from[at..]);
        });
        self.right.multiply(
            transposed,
            spare,
            state,
            Columns { upper: square > 0, margin: width, width },
        );
        state.symmetrize(square);
    }
}
