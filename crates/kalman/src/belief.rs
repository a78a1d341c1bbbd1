//! What the filter knows at one position.

use std::f64::consts::TAU;
use std::sync::Arc;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::forward::State;
use crate::kernel::{mix, vectorized};
use crate::matrix::Matrix;
use crate::model::{Model, Probe};
use crate::problem::{Position, Problem};
use crate::root::root;
use crate::vague::Vague;

/// Shakes the start, the inputs and the readings by their own noise, which turns each run's
/// smoothed mean into a draw from the posterior.
#[derive(Clone)]
pub struct Shaker {
    pub rng: Xoshiro256PlusPlus,
    /// Of each covariance.
    pub roots: Arc<Vec<Vec<Probe>>>,
}

impl Shaker {
    pub fn new(model: &Model, rng: Xoshiro256PlusPlus) -> Self {
        let roots = model.covariances.iter().map(|lower| root(model.size, lower)).collect();
        Self { rng, roots: Arc::new(roots) }
    }
}

pub fn shake(
    problem: &Problem,
    state: &mut Matrix,
    root: &[Probe],
    weight: f64,
    rng: &mut impl rand::Rng,
) {
    let mut normals = vec![0.0; problem.width - problem.square];
    for column in root {
        normals[..problem.runs.len()].fill_with(|| rng.sample(StandardNormal));
        push(problem, state, column, weight.sqrt(), &normals);
    }
}

/// Moves each run's mean along `direction` by its own amount.
pub fn push(problem: &Problem, state: &mut Matrix, direction: &Probe, scale: f64, amounts: &[f64]) {
    vectorized!(simd => for &(i, value) in direction {
        mix(simd, &mut state.row_mut(i)[problem.square..], 1.0, scale * value, amounts);
    })
}

/// All that the filter needs to carry on from a position.
#[derive(Clone)]
pub struct Belief {
    pub at: Position,
    /// [B | a]
    pub state: Matrix,
    pub vague: Option<Vague>,
    pub shaker: Option<Shaker>,
    /// Σ v² / f for each run.
    pub misfits: Vec<f64>,
    /// Σ ln 2π f is `spread` + ln `factor`, which saves most logarithms.
    spread: f64,
    factor: f64,
    /// The largest term that exact readings have put in each state's mean: the scale of its
    /// rounding.
    pub terms: Vec<f64>,
}

impl Belief {
    pub fn new(problem: &Problem, mut shaker: Option<Shaker>) -> Self {
        let Model { size, ref start, .. } = *problem.model;
        let mut state = Matrix::zeros(size, problem.width);
        for (column, run) in (problem.square..).zip(&problem.runs) {
            run.start.iter().enumerate().for_each(|(i, &mean)| state[(i, column)] = mean);
        }
        if let Some(shaker) = &mut shaker {
            shake(problem, &mut state, &root(size, start), 1.0, &mut shaker.rng);
        }
        let mut vague = None;
        if !problem.schedule.sensors.is_empty() {
            vague = Vague::new(size, start);
        } else if problem.square > 0 {
            state.add_symmetric(1.0, start);
        }
        let (misfits, terms) = (vec![0.0; problem.runs.len()], vec![0.0; size]);
        Self {
            at: Position::default(),
            state,
            vague,
            shaker,
            misfits,
            spread: 0.0,
            factor: 1.0,
            terms,
        }
    }

    /// Counts a reading in the likelihood.
    pub fn score(&mut self, innovations: &[f64], variance: f64) {
        let precision = 1.0 / variance;
        let factor = self.factor * TAU * variance;
        if (1e-100..1e100).contains(&factor) {
            self.factor = factor;
        } else {
            self.spread += std::mem::replace(&mut self.factor, 1.0).ln() + (TAU * variance).ln();
        }
        self.misfits
            .iter_mut()
            .zip(innovations)
            .for_each(|(misfit, v)| *misfit += v * v * precision);
    }

    /// The means alone, as the narrowed problem has them.
    pub fn narrowed(&self, problem: &Problem) -> Self {
        let mut means = Matrix::zeros(problem.model.size, problem.runs.len());
        means.copy_columns(0, self.state.rows().from(0, problem.square), means.stride);
        self.with_state(means)
    }

    /// Such means, beside the covariance that `state` holds.
    pub fn widened(&self, problem: &Problem, mut state: Matrix) -> Self {
        state.copy_columns(problem.square, self.state.rows(), self.state.stride);
        self.with_state(state)
    }

    /// The same position and likelihood, with other columns.
    fn with_state(&self, state: Matrix) -> Self {
        let Self { at, spread, factor, .. } = *self;
        let (misfits, terms) = (self.misfits.clone(), self.terms.clone());
        Self { at, state, vague: None, shaker: None, misfits, spread, factor, terms }
    }

    /// The roots of the diagonal of B.
    pub fn sds(&self, problem: &Problem) -> impl Iterator<Item = f64> {
        (0..problem.model.size).map(|i| self.state[(i, i)].max(0.0).sqrt())
    }

    /// Its covariance is empty if none was carried.
    pub fn into_state(mut self, problem: &Problem) -> State {
        self.vague.inspect(|vague| vague.add_to(&mut self.state));
        let (state, states) = (&self.state, 0..problem.model.size);
        let mean = |run| states.clone().map(|i| state[(i, problem.square + run)]).collect();
        let covariance = (states.clone().take(problem.square))
            .flat_map(|i| (0..=i).map(move |j| (i, j)))
            .filter(|&(i, j)| state[(i, j)] != 0.0 && state[(i, i)] > 0.0 && state[(j, j)] > 0.0)
            .map(|(i, j)| (i, j, state[(i, j)]))
            .collect();
        State { means: (0..problem.runs.len()).map(mean).collect(), covariance }
    }

    pub fn log_likelihood(&self) -> Vec<f64> {
        self.misfits.iter().map(|misfit| -0.5 * (misfit + self.spread + self.factor.ln())).collect()
    }
}
