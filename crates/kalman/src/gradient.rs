//! The gradient of the log likelihood. Most of its entries are the dot product of a row of the
//! adjoint, at some stage, with a row of [P | x̂]: the filter's covariance and the smoothed means.

use crate::backward::{Adjoint, Stage};
use crate::band::Band;
use crate::error::Error;
use crate::forward::Belief;
use crate::kernel::{Product, Rows, Weights, dot, gather, mix, vectorized};
use crate::matrix::Matrix;
use crate::model::{Blend, Model, Run, Schedule, Sparse};
use crate::problem::{Move, Problem};
use crate::tape::{Frame, Unwinder, there_and_back};

/// Derivatives of the runs' summed log likelihood, in the shape of the model and the runs.
#[derive(Clone, Debug, Default)]
pub struct Gradient {
    /// For each run.
    pub log_likelihood: Vec<f64>,
    /// An entry below a covariance's diagonal stands for both of its symmetric places.
    pub model: Model,
    pub runs: Vec<Run>,
}

/// The log likelihood and its exact gradient.
pub fn gradient(model: &Model, schedule: &Schedule, runs: &[Run]) -> Result<Gradient, Error> {
    let problem = &Problem::new(model, schedule, runs, true)?;
    let mut adjoint = Adjoint::new(problem, runs.len() as f64);
    let mut sums = Sums::new(problem);
    let log_likelihood =
        there_and_back(problem, Belief::new(problem, None), true, |made, tape| match made {
            Move::Step(place) => sums.step(place, tape.pop_frame(), &mut adjoint),
            Move::Stop(stop) => {
                sums.stop(stop, tape, &mut adjoint);
                Ok(())
            }
        })?;
    Ok(Gradient { log_likelihood, ..sums.finish(&adjoint.state) })
}

struct Sums<'a> {
    problem: &'a Problem<'a>,
    gradient: Gradient,
    /// Σ (λ λᵀ - m M) for each dense covariance.
    dense: Vec<Option<Matrix>>,
    /// [P | x̂] where the adjoint stands, and before the step that it is going back over.
    here: Matrix,
    before: Matrix,
    /// Whether `here` holds its smoothed means yet.
    smoothed: bool,
    band: Band,
    spare: Matrix,
    amounts: Vec<f64>,
}

impl<'a> Sums<'a> {
    fn new(problem: &'a Problem<'a>) -> Self {
        let (size, runs) = (problem.model.size, problem.runs.len());
        let zero = |run: &&Run| Run { readings: vec![0.0; run.readings.len()], ..run.map(|_| 0.0) };
        let model = problem.model.map(|_| 0.0);
        Self {
            problem,
            gradient: Gradient {
                model,
                runs: problem.runs.iter().map(zero).collect(),
                log_likelihood: Vec::new(),
            },
            dense: problem
                .dense
                .iter()
                .map(|dense| dense.as_ref().map(|_| Matrix::zeros(size, size)))
                .collect(),
            here: Matrix::zeros(size, problem.width),
            before: Matrix::zeros(size, problem.width),
            smoothed: false,
            band: Band::default(),
            spare: Matrix::zeros(size.max(runs), size),
            amounts: vec![0.0; problem.width - problem.square],
        }
    }

    fn stop(&mut self, stop: usize, tape: &mut Unwinder, adjoint: &mut Adjoint) {
        let problem = self.problem;
        let (size, square, count) = (problem.model.size, problem.square, problem.runs.len());
        let frame = tape.pop_frame();
        if !std::mem::replace(&mut self.smoothed, true) {
            load(problem, frame, &mut self.here, &mut self.spare);
        }
        for index in problem.readings(stop).rev() {
            let Some(reading) = tape.pop_reading() else { continue };
            let curvature = adjoint.unread(&problem.sensor(index).probe, &reading);
            let sensor = &mut self.gradient.model.sensors[problem.schedule.sensors[index] as usize];
            let pull = adjoint.pull.row(0);
            sensor.variance -= 0.5 * curvature;
            for (run, u) in self.gradient.runs.iter_mut().zip(&pull[square..]) {
                run.readings[index] = -u;
                sensor.offset += u;
                sensor.variance += 0.5 * u * u;
            }
            let scaled = self.spare.row_mut(0);
            vectorized!(simd => {
                for (i, slope) in &mut sensor.probe {
                    *slope += dot(simd, pull, self.here.row(*i)) - count as f64 * reading.gain[*i];
                }
                mix(simd, scaled, 0.0, reading.variance, reading.gain);
            });
            self.here.add(Weights::down(reading.gain), self.spare.rows(), [size, 1, square]);
        }
        tape.pop_root();
    }

    fn step(&mut self, place: usize, frame: Frame, adjoint: &mut Adjoint) -> Result<(), Error> {
        let problem = self.problem;
        let step = &problem.model.steps[problem.schedule.path[place] as usize];
        load(problem, frame, &mut self.before, &mut self.spare);
        adjoint.unstep(place, |stage, state| match stage {
            Stage::Left => self.operators(&step.left, -1.0, state),
            Stage::Noise => {
                self.noise(&step.noise, state);
                self.loads(place, state.rows().from(0, problem.square));
            }
        })?;
        std::mem::swap(&mut self.here, &mut self.before);
        smooth(problem, &mut self.here, &adjoint.state, &mut self.before);
        self.operators(&step.right, 1.0, &adjoint.halfway);
        Ok(())
    }

    fn operators(&mut self, blend: &Blend, sign: f64, adjoint: &Matrix) {
        let (band, size) = (&mut self.band, self.problem.model.size);
        band.reset(size, self.problem.reach(blend));
        vectorized!(simd => for i in 0..size {
            for j in band.columns(i) {
                *band.entry(i, j) = dot(simd, adjoint.row(i), self.here.row(j));
            }
        });
        for &(operator, weight) in blend {
            for (i, j, slope) in &mut self.gradient.model.operators[operator] {
                *slope += sign * weight * band.get(*i, *j);
            }
        }
    }

    fn noise(&mut self, blend: &Blend, adjoint: &Matrix) {
        let Problem { model, square, ref runs, .. } = *self.problem;
        for &(noise, weight) in blend {
            let Some(sum) = &mut self.dense[noise] else {
                add_covariance(
                    &mut self.gradient.model.covariances[noise],
                    weight,
                    adjoint,
                    square,
                );
                continue;
            };
            vectorized!(simd => for i in 0..model.size {
                mix(simd, sum.row_mut(i), 1.0, weight, adjoint.row(i));
            });
            sum.add_gram(
                weight,
                adjoint.rows().from(0, square),
                model.size,
                runs.len(),
                &mut self.spare,
            );
        }
    }

    fn loads(&mut self, place: usize, lambda: Rows) {
        let (Problem { model, runs, .. }, amounts) = (self.problem, &mut self.amounts);
        vectorized!(simd => for (index, load) in model.loads.iter().enumerate() {
            let input = place * model.loads.len() + index;
            gather(simd, amounts, load, lambda);
            for (run, amount) in amounts[..runs.len()].iter_mut().enumerate() {
                self.gradient.runs[run].inputs[input] = std::mem::replace(amount, runs[run].inputs[input]);
            }
            for (i, slope) in &mut self.gradient.model.loads[index] {
                *slope += dot(simd, amounts, lambda.from(*i, 0).data);
            }
        })
    }

    fn finish(mut self, adjoint: &Matrix) -> Gradient {
        let (Gradient { model, runs, .. }, square) = (&mut self.gradient, self.problem.square);
        add_covariance(&mut model.start, 1.0, adjoint, square);
        for (lower, sum) in model.covariances.iter_mut().zip(&self.dense) {
            sum.iter().for_each(|sum| add_covariance(lower, 1.0, sum, square));
        }
        for (column, run) in (square..).zip(runs) {
            run.start.iter_mut().enumerate().for_each(|(i, slope)| *slope = adjoint[(i, column)]);
        }
        self.gradient
    }
}

/// Puts [B + U Uᵀ | a] in `out`.
fn load(problem: &Problem, frame: Frame, out: &mut Matrix, spare: &mut Matrix) {
    out.data_mut()[..frame.state.data.len()].copy_from_slice(frame.state.data);
    if let Some(root) = frame.root {
        out.add_gram(1.0, root.rows, problem.model.size, root.rank, spare);
    }
}

/// Turns [P | a] into [P | a + P r].
fn smooth(problem: &Problem, state: &mut Matrix, adjoint: &Matrix, spare: &mut Matrix) {
    let (&Problem { square, width, .. }, size) = (problem, problem.model.size);
    let (weights, sources) = (state.rows().weights(), adjoint.rows().from(0, square));
    Product { keep: 0.0, weights, sources, terms: size, width: width - square }.onto(
        spare.data_mut(),
        width,
        size,
    );
    vectorized!(simd => for i in 0..size {
        mix(simd, &mut state.row_mut(i)[square..], 1.0, 1.0, spare.row(i));
    })
}

/// Adds the slopes ½ (S + λ λᵀ) of a covariance, given [S | λ].
fn add_covariance(lower: &mut Sparse, weight: f64, adjoint: &Matrix, square: usize) {
    vectorized!(simd => for (i, j, slope) in lower.iter_mut() {
        let runs = dot(simd, &adjoint.row(*i)[square..], &adjoint.row(*j)[square..]);
        *slope += weight * (adjoint[(*i, *j)] + runs) * if i == j { 0.5 } else { 1.0 };
    })
}
