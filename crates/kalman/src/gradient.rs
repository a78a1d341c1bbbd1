//! The gradient of the log likelihood. Most of its entries are the dot product of a row of the
//! adjoint, at some stage, with a row of [P | x̂]: the filter's covariance and the smoothed means.

use fearless_simd::SimdBase;

use crate::backward::{Adjoint, Purpose, Stage, Undone};
use crate::band::Band;
use crate::belief::Belief;
use crate::error::Error;
use crate::hindsight::Hindsight;
use crate::kernel::{Product, Rows, dot, gather, lanewise, mix, vectorized};
use crate::matrix::Matrix;
use crate::model::{Blend, Model, Run, Schedule, Sparse, Step};
use crate::moments::{Later, smooth};
use crate::problem::{Move, Problem};
use crate::replay::there_and_back;
use crate::tape::Frame;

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
    let start = Belief::new(problem, None);
    let mut adjoint = Adjoint::new(problem, Purpose::Gradient);
    let mut sums = Sums::new(problem);
    let end = problem.after(schedule.stops.len());
    let last = there_and_back(problem, start.clone(), end, true, |tape| {
        while let Some(made) = tape.pop_move() {
            let frame = tape.pop_frame();
            sums.arrive(frame, &mut adjoint);
            match made {
                Move::Step(place) => sums.step(place, frame, &mut adjoint)?,
                Move::Stop(stop) => {
                    sums.select(stop, frame, &adjoint);
                    adjoint.unstop(stop, tape, |undone| sums.reading(undone));
                }
            }
        }
        Ok(())
    })?;
    let log_likelihood = last.log_likelihood();
    sums.arrive(Frame::of(&start), &mut adjoint);
    Ok(Gradient { log_likelihood, ..sums.finish(&adjoint.state) })
}

struct Sums<'a> {
    problem: &'a Problem<'a>,
    gradient: Gradient,
    /// Σ (λ λᵀ - m M) for each dense covariance.
    dense: Vec<Option<Matrix>>,
    /// x̂ where the adjoint stands, once `begun`. Only steps change it.
    means: Matrix,
    begun: bool,
    /// The step just undone, whose R still waits for the belief before it.
    waiting: Option<&'a Step>,
    /// The states that a stop's sensors see, each with the first reading that does.
    seen: Vec<(usize, usize)>,
    /// For each state, its place in `seen`.
    slots: Vec<usize>,
    /// The rows of -m P N for the states in `seen`.
    products: Matrix,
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
            means: Matrix::zeros(size, runs),
            begun: false,
            waiting: None,
            seen: Vec::new(),
            slots: vec![0; size],
            products: Matrix::zeros(size, size),
            band: Band::default(),
            spare: Matrix::zeros(size.max(runs), size),
            amounts: vec![0.0; problem.width - problem.square],
        }
    }

    /// Meets the filter's belief at the place where the adjoint stands.
    fn arrive(&mut self, frame: Frame, adjoint: &mut Adjoint) {
        adjoint.follow(frame.root);
        if self.waiting.is_some() || !std::mem::replace(&mut self.begun, true) {
            let later = Later { adjoint: &adjoint.state, hindsight: adjoint.hindsight.as_ref() };
            smooth(self.problem, frame, later, &mut self.means, &mut self.spare);
        }
        if let Some(step) = self.waiting.take() {
            self.operators(&step.right, 1.0, frame, &adjoint.halfway, adjoint.hindsight.as_ref());
        }
    }

    /// Fills `seen` and `products` for a stop.
    fn select(&mut self, stop: usize, frame: Frame, adjoint: &Adjoint) {
        let Self { problem, seen, slots, products, spare, .. } = self;
        let (size, width) = (problem.model.size, problem.square);
        seen.clear();
        vectorized!(simd => for reading in problem.readings(stop) {
            for &(i, _) in &problem.sensor(reading).probe {
                if seen.get(slots[i]).is_none_or(|entry| entry.0 != i) {
                    slots[i] = seen.len();
                    mix(simd, spare.row_mut(seen.len()), 0.0, 1.0, frame.state.row(i));
                    seen.push((i, reading));
                }
            }
        });
        let (weights, sources) = (spare.rows().weights(), adjoint.state.rows());
        Product { keep: 0.0, weights, sources, terms: size, width }.onto(
            products.data_mut(),
            width,
            seen.len(),
        );
        if let Some((hindsight, root)) = adjoint.hindsight.as_ref().zip(frame.root) {
            vectorized!(simd => for (slot, &(i, _)) in seen.iter().enumerate() {
                for j in 0..size {
                    products[(slot, j)] += dot(simd, hindsight.cross.row(j), root.rows.row(i));
                }
            });
        }
    }

    fn reading(&mut self, Undone { index, gain, surprises, curvature }: Undone) {
        let Self { problem, gradient, seen, slots, products, means, spare, .. } = self;
        let sensor = &mut gradient.model.sensors[problem.schedule.sensors[index] as usize];
        sensor.variance -= 0.5 * curvature;
        for (run, u) in gradient.runs.iter_mut().zip(surprises) {
            run.readings[index] = -u;
            sensor.offset += u;
            sensor.variance += 0.5 * u * u;
        }
        while seen.pop_if(|entry| entry.1 > index).is_some() {}
        // P N before the reading is P N + (k - P N k) hᵀ.
        let (changes, probe) = (spare.data_mut(), &problem.sensor(index).probe);
        vectorized!(simd => {
            for (slot, &(i, _)) in seen.iter().enumerate() {
                let row = products.row_mut(slot);
                changes[slot] = -(problem.runs.len() as f64) * gain[i] - dot(simd, row, gain);
                for &(j, h) in probe {
                    row[j] += changes[slot] * h;
                }
            }
            for (i, slope) in &mut sensor.probe {
                *slope += dot(simd, surprises, means.row(*i)) + changes[slots[*i]];
            }
        })
    }

    fn step(&mut self, place: usize, frame: Frame, adjoint: &mut Adjoint) -> Result<(), Error> {
        let problem = self.problem;
        let step = &problem.model.steps[problem.schedule.path[place] as usize];
        self.waiting = Some(step);
        adjoint.unstep(place, |stage, state, hindsight| match stage {
            Stage::Left => self.operators(&step.left, -1.0, frame, state, hindsight),
            Stage::Noise => {
                self.noise(&step.noise, state);
                self.loads(place, state.rows().from(0, problem.square));
            }
        })
    }

    fn operators(
        &mut self,
        blend: &Blend,
        sign: f64,
        frame: Frame,
        adjoint: &Matrix,
        hindsight: Option<&Hindsight>,
    ) {
        let (band, size) = (&mut self.band, self.problem.model.size);
        band.reset(size, self.problem.reach(blend));
        let is_marked = band.is_wide();
        if is_marked {
            let entries = blend.iter().flat_map(|term| &self.problem.model.operators[term.0]);
            entries.for_each(|&(i, j, _)| *band.entry(i, j) = 1.0);
        }
        let vague = hindsight.zip(frame.root);
        vectorized!(simd => for i in 0..size {
            let (square, lambda) = adjoint.row(i).split_at(self.problem.square);
            for j in band.columns(i) {
                if is_marked && band.get(i, j) == 0.0 {
                    continue;
                }
                let mut sum = lanewise(simd, square, frame.state.row(j));
                sum += lanewise(simd, lambda, self.means.row(j));
                if let Some((hindsight, root)) = vague {
                    sum += lanewise(simd, hindsight.halfway.row(i), root.rows.row(j));
                }
                *band.entry(i, j) = sum.reduce_sum();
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
                self.gradient.runs[run].inputs[input] = *amount;
                *amount = runs[run].inputs[input];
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

/// Adds the slopes ½ (S + λ λᵀ) of a covariance, given [S | λ].
fn add_covariance(lower: &mut Sparse, weight: f64, adjoint: &Matrix, square: usize) {
    vectorized!(simd => for (i, j, slope) in lower.iter_mut() {
        let runs = dot(simd, &adjoint.row(*i)[square..], &adjoint.row(*j)[square..]);
        *slope += weight * (adjoint[(*i, *j)] + runs) * if i == j { 0.5 } else { 1.0 };
    })
}
