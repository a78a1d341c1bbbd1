//! The backward pass. It carries [-m N | r], for a weight m and a column r for each run, such that
//! the smoothed mean is a + P r and the smoothed covariance P - P N P.

use crate::error::Error;
use crate::kernel::{Product, Weights, dot, mix, vectorized};
use crate::matrix::Matrix;
use crate::model::Probe;
use crate::problem::Problem;
use crate::tape::{Reading, Root};
use crate::transition::Transitions;
use crate::vague::Hindsight;

/// The stages of going back over a step, with λ = L⁻ᵀ r and M = L⁻ᵀ N L⁻¹.
pub enum Stage {
    /// [-m L⁻ᵀ N | λ]
    Left,
    /// [-m M | λ]
    Noise,
}

pub struct Adjoint<'a> {
    problem: &'a Problem<'a>,
    weight: f64,
    pub state: Matrix,
    pub hindsight: Option<Hindsight>,
    /// After a reading: [m N k | u], with the N that came after it.
    pub pull: Matrix,
    /// After a step: [-m M R | λ].
    pub halfway: Matrix,
    transitions: Transitions,
    spare_cross: Matrix,
}

impl<'a> Adjoint<'a> {
    pub fn new(problem: &'a Problem<'a>, weight: f64) -> Self {
        let state = Matrix::zeros(problem.model.size, problem.width);
        Self {
            problem,
            weight,
            halfway: state.clone(),
            state,
            hindsight: None,
            pull: Matrix::zeros(1, problem.width),
            transitions: Transitions::new(problem),
            spare_cross: Matrix::zeros(0, 0),
        }
    }

    /// Starts to follow U, if there is one and it is not followed yet.
    pub fn follow(&mut self, root: Option<Root>) {
        if let (Some(Root { rows, rank }), None) = (root, &self.hindsight) {
            let size = self.problem.model.size;
            self.hindsight =
                Some(Hindsight::new(rows, [size, rank, self.problem.runs.len()], &self.state));
            self.spare_cross = Matrix::zeros(size, rank);
        }
    }

    /// Goes back over the step at this place in the path, showing `watch` each stage.
    pub fn unstep(
        &mut self,
        place: usize,
        mut watch: impl FnMut(Stage, &Matrix),
    ) -> Result<(), Error> {
        let (problem, state) = (self.problem, &mut self.state);
        let transition = self.transitions.get(problem, problem.schedule.path[place] as usize)?;
        if let Some(left) = &transition.left {
            left.solve_transposed(state, problem.width);
            watch(Stage::Left, state);
            state.transpose(problem.square);
            left.solve_transposed(state, problem.square);
        }
        watch(Stage::Noise, state);
        transition.multiply(true, problem, state, &mut self.halfway);
        state.symmetrize(problem.square);
        if let Some(hindsight) = &mut self.hindsight {
            transition.carry(true, &mut hindsight.cross, &mut self.spare_cross);
        }
        Ok(())
    }

    /// Goes back over a reading. Returns m D, where D = 1 / f + kᵀ N k.
    pub fn unread(&mut self, probe: &Probe, reading: &Reading) -> f64 {
        let Problem { model, square, width, .. } = *self.problem;
        let (state, pull, precision) =
            (&mut self.state, self.pull.row_mut(0), 1.0 / reading.variance);
        if let Some(hindsight) = &mut self.hindsight {
            hindsight.unread(probe, reading);
        }
        vectorized!(simd => {
            let (weights, sources) = (Weights::across(reading.gain), state.rows());
            Product { keep: 0.0, weights, sources, terms: model.size, width }.strip::<_, 1>(simd, pull, width, 0);
            let (column, surprises) = pull.split_at_mut(square);
            mix(simd, surprises, -1.0, precision, reading.innovations);
            mix(simd, column, -1.0, 0.0, reading.gain);
            let curvature = self.weight * precision + dot(simd, column, reading.gain);
            for &(i, h) in probe {
                mix(simd, state.row_mut(i), 1.0, h, pull);
            }
            let data = state.data_mut();
            for &(j, h) in probe {
                for (i, value) in pull[..model.size].iter().enumerate() {
                    data[i * width + j] += h * value;
                }
                for &(i, other) in probe {
                    data[i * width + j] -= curvature * h * other;
                }
            }
            curvature
        })
    }
}
