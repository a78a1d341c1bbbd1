//! How the last stop's coefficients depend on the present ones, given the readings so far:
//!
//! ```text
//! z_last = shift + gain · z + N(0, residual)
//! ```
//!
//! The smoother follows these links back. It inverts nothing and needs no adjoint of the dynamics.

use faer::Side;

use super::block::{Block, add};

#[derive(Clone, Debug, Default)]
pub struct Link {
    pub shift: Vec<f64>,
    pub gain: Block,
    pub residual: Block,
}

impl Link {
    /// Unless it is `whole` it has no residual, and serves for means alone.
    pub fn identity(width: usize, whole: bool) -> Self {
        let side = if whole { width } else { 0 };
        Self {
            shift: vec![0.0; width],
            gain: Block::identity(width),
            residual: Block::zeros(side, side),
        }
    }

    pub fn is_whole(&self) -> bool {
        self.residual.rows > 0
    }

    /// After z ← shift + transform · z.
    pub fn follow(&mut self, shift: &[f64], transform: &Block) {
        self.gain.push(1.0, shift, &mut self.shift);
        self.gain = self.gain.times(transform.view());
    }

    /// After z is cut down to its parts along these orthonormal columns.
    pub fn project(&mut self, onto: &Block) {
        let kept = self.gain.times(onto.view());
        let mut dropped = std::mem::replace(&mut self.gain, kept);
        if self.is_whole() {
            dropped.add_outer(-1.0, &self.gain, onto);
            self.residual.add_outer(1.0, &dropped, &dropped);
        }
    }

    /// Starts anew, from the covariance of the two stops' coefficients.
    pub fn regress(&mut self, gain: Block) {
        if self.is_whole() {
            self.residual = Block::identity(gain.rows);
            self.residual.add_outer(-1.0, &gain, &gain);
        }
        self.gain = gain;
    }

    /// For earlier coefficients whose correlation with those that it leads to is `share`.
    pub fn fade(&mut self, share: f64) {
        if share < 1.0 {
            self.shift.iter_mut().for_each(|value| *value *= share);
            self.gain.scale(share);
            self.residual.scale(share * share);
            (0..self.residual.rows)
                .for_each(|i| self.residual.row_mut(i)[i] += 1.0 - share * share);
        }
    }

    pub fn mean_before(&self, mean: &[f64]) -> Vec<f64> {
        let mut before = self.shift.clone();
        self.gain.push(1.0, mean, &mut before);
        before
    }

    pub fn covariance_before(&self, covariance: &Block) -> Block {
        let mut before = self.residual.clone();
        before.add_outer(1.0, &self.gain.times(covariance.view()), &self.gain);
        before
    }

    /// From draws in columns, and as many of white noise. The residual's root is the symmetric
    /// one, so that neighbouring patches make the same of one noise.
    pub fn draws_before(&self, draws: &Block, white: &Block) -> Block {
        let mut before = self.gain.times(draws.view());
        if let Ok(parts) = self.residual.view().self_adjoint_eigen(Side::Lower) {
            let mut turned = Block::of(parts.U().transpose()).times(white.view());
            for i in 0..turned.rows {
                turned.row_mut(i).iter_mut().for_each(|z| *z *= parts.S()[i].max(0.0).sqrt());
            }
            add(&mut before.data, 1.0, &Block::of(parts.U()).times(turned.view()).data);
        }
        for (i, shift) in self.shift.iter().enumerate() {
            before.row_mut(i).iter_mut().for_each(|z| *z += shift);
        }
        before
    }
}
