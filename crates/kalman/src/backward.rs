//! The backward pass. It carries [-m N | r], for a weight m and a column r for each run, such that
//! the smoothed mean is a + P r and the smoothed covariance P - P N P.

use crate::error::Error;
use crate::hindsight::Hindsight;
use crate::kernel::{Product, Rows, Weights, dot, mix, mix_rows, sample, vectorized};
use crate::matrix::Matrix;
use crate::problem::Problem;
use crate::tape::{Reading, Root, Unwinder};
use crate::transition::Transitions;

/// Readings that are undone in one sweep over N.
const BATCH: usize = 12;

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Means,
    Variances,
    /// Here m is the number of runs. Otherwise it is one.
    Gradient,
}

/// The stages of going back over a step, with λ = L⁻ᵀ r and M = L⁻ᵀ N L⁻¹.
pub enum Stage {
    /// [-m L⁻ᵀ N | λ]
    Left,
    /// [-m M | λ]
    Noise,
}

/// A reading that has just been undone.
pub struct Undone<'a> {
    pub index: usize,
    pub gain: &'a [f64],
    /// u = v / f - kᵀ r, for each run.
    pub surprises: &'a [f64],
    /// m (1 / f + kᵀ N k)
    pub curvature: f64,
}

pub struct Adjoint<'a> {
    problem: &'a Problem<'a>,
    weight: f64,
    purpose: Purpose,
    pub state: Matrix,
    pub hindsight: Option<Hindsight>,
    /// After a step, for a gradient: [-m M R | λ].
    pub halfway: Matrix,
    transitions: Transitions,
    gains: Matrix,
    /// A reading adds h zᵀ to the state and z hᵀ to its square, for its row z of this.
    pulls: Matrix,
}

impl<'a> Adjoint<'a> {
    pub fn new(problem: &'a Problem<'a>, purpose: Purpose) -> Self {
        let size = problem.model.size;
        let weight = if purpose == Purpose::Gradient { problem.runs.len() as f64 } else { 1.0 };
        Self {
            problem,
            weight,
            purpose,
            state: Matrix::zeros(size, problem.width),
            hindsight: None,
            halfway: Matrix::zeros(size, problem.width),
            transitions: Transitions::new(problem),
            gains: Matrix::zeros(BATCH, size),
            pulls: Matrix::zeros(BATCH, problem.width),
        }
    }

    /// Starts to follow U, if there is one and it is not followed yet.
    pub fn follow(&mut self, root: Option<Root>) {
        if let (Some(root), None) = (root, &self.hindsight) {
            self.hindsight = Some(Hindsight::new(
                self.problem,
                root,
                &self.state,
                self.purpose == Purpose::Variances,
            ));
        }
    }

    /// Goes back over the step at this place in the path, showing `watch` each stage.
    pub fn unstep(
        &mut self,
        place: usize,
        mut watch: impl FnMut(Stage, &Matrix, Option<&Hindsight>),
    ) -> Result<(), Error> {
        let (problem, state) = (self.problem, &mut self.state);
        let transition = self.transitions.get(problem, problem.schedule.path[place] as usize)?;
        if let Some(Hindsight { cross, halfway, .. }) = &mut self.hindsight {
            transition.carry(true, cross, halfway);
        }
        if let Some(left) = &transition.left {
            left.solve(true, state, problem.width);
            watch(Stage::Left, state, self.hindsight.as_ref());
            state.transpose(problem.square);
            left.solve(true, state, problem.square);
        }
        watch(Stage::Noise, state, None);
        transition.multiply(
            true,
            problem,
            state,
            &mut self.halfway,
            self.purpose == Purpose::Gradient,
        );
        Ok(())
    }

    /// Goes back over a stop whose frame is off the tape, showing `watch` each reading that was
    /// used.
    pub fn unstop(&mut self, stop: usize, tape: &mut Unwinder, mut watch: impl FnMut(Undone)) {
        let problem = self.problem;
        let (mut batch, mut count) = ([(0, Reading::default()); BATCH], 0);
        for index in problem.readings(stop).rev() {
            if let Some(reading) = tape.pop_reading() {
                if let Some(hindsight) = &mut self.hindsight {
                    hindsight.unread(&problem.sensor(index).probe, &reading, self.weight);
                }
                batch[count] = (index, reading);
                count += 1;
            }
            if count == BATCH || count > 0 && index == problem.readings(stop).start {
                self.unread(&batch[..std::mem::take(&mut count)], &mut watch);
            }
        }
        self.follow(tape.pop_root());
    }

    fn unread(&mut self, batch: &[(usize, Reading)], watch: &mut dyn FnMut(Undone)) {
        let problem = self.problem;
        let Problem { model, square, width, .. } = *problem;
        let mut probes = [&[][..]; BATCH];
        vectorized!(simd => for (j, (index, reading)) in batch.iter().enumerate() {
            probes[j] = &problem.sensor(*index).probe;
            mix(simd, self.gains.row_mut(j), 0.0, -1.0, reading.gain);
        });
        let (weights, sources) = (self.gains.rows().weights(), self.state.rows());
        let product = Product { keep: 0.0, weights, sources, terms: model.size, width };
        product.onto(self.pulls.data_mut(), width, batch.len());
        vectorized!(simd => for (j, &(index, reading)) in batch.iter().enumerate() {
            let Reading { gain, innovations, variance, .. } = reading;
            // The sweep saw N as it was before the batch: add what its readings have changed since.
            let (done, pull) = self.pulls.data_mut().split_at_mut(j * width);
            let mut overlaps = [0.0; BATCH];
            for l in 0..j {
                overlaps[l] = -sample(probes[l], gain);
            }
            let sources = Rows { data: done, stride: width };
            mix_rows(simd, &mut pull[..width], 1.0, Weights::across(&overlaps), sources, j);
            let (pull, surprises) = pull[..width].split_at_mut(square);
            mix(simd, surprises, 1.0, 1.0 / variance, innovations);
            let mut curvature = self.weight / variance + dot(simd, pull, gain);
            for l in 0..j {
                let along = dot(simd, sources.row(l), gain);
                curvature += overlaps[l] * along;
                for &(i, h) in probes[l] {
                    pull[i] -= h * along;
                }
            }
            for &(i, h) in probes[j] {
                pull[i] -= 0.5 * curvature * h;
            }
            watch(Undone { index, gain, surprises, curvature });
        });
        self.apply(&probes[..batch.len()]);
    }

    /// Adds the batch's pulls to the state.
    fn apply(&mut self, probes: &[&[(usize, f64)]]) {
        let Problem { model, square, width, .. } = *self.problem;
        let add_rows = |state: &mut Matrix, width: usize| {
            vectorized!(simd => for (j, probe) in probes.iter().enumerate() {
                for &(i, h) in *probe {
                    mix(simd, &mut state.row_mut(i)[..width], 1.0, h, self.pulls.row(j));
                }
            })
        };
        add_rows(&mut self.state, width);
        // Many columns are quicker to change as rows.
        if 4 * probes.iter().map(|probe| probe.len()).sum::<usize>() > square {
            self.state.transpose(square);
            return add_rows(&mut self.state, square);
        }
        for (j, probe) in probes.iter().enumerate() {
            for &(column, h) in *probe {
                let rows = self.state.data_mut().chunks_exact_mut(width);
                rows.zip(&self.pulls.row(j)[..model.size])
                    .for_each(|(row, z)| row[column] += h * z);
            }
        }
    }
}
