//! Adam (Kingma and Ba, 2015): `w -= rate * m / (sqrt(v) + epsilon)`, where `m` and `v` are
//! bias-corrected running means of the gradient and of its square.

use fearless_simd::{Level, dispatch};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub(crate) const DECAYS: [f32; 2] = [0.9, 0.999];
pub(crate) const EPSILON: f32 = 1e-8;
/// The weights in one parallel task.
const TASK: usize = 1 << 16;

/// The optimiser's state for one vector of weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Adam {
    pub(crate) moments: [Vec<f32>; 2],
    pub(crate) steps: u64,
}

impl Adam {
    pub fn new(len: usize) -> Self {
        Self { moments: [vec![0.0; len], vec![0.0; len]], steps: 0 }
    }

    /// Moves `weights` one step down `gradient`.
    pub fn step(&mut self, weights: &mut [f32], gradient: &[f32], rate: f32) {
        let [m, v] = &mut self.moments;
        assert!(weights.len() == m.len() && gradient.len() == m.len(), "wrong number of weights");
        self.steps += 1;
        let [unbias_m, unbias_v] = unbiasing(self.steps);
        let level = Level::new();
        let moments = m.par_chunks_mut(TASK).zip(v.par_chunks_mut(TASK));
        let tasks = weights.par_chunks_mut(TASK).zip(gradient.par_chunks(TASK)).zip(moments);
        tasks.for_each(|((w, g), (m, v))| {
            dispatch!(level, _ => update(w, g, m, v, rate * unbias_m, unbias_v));
        });
    }

    pub fn steps(&self) -> u64 {
        self.steps
    }
}

/// The factors that correct the two moments for having started at zero.
pub(crate) fn unbiasing(steps: u64) -> [f32; 2] {
    DECAYS.map(|decay| (1.0 - f64::from(decay).powf(steps as f64)).recip() as f32)
}

#[inline(always)]
fn update(w: &mut [f32], g: &[f32], m: &mut [f32], v: &mut [f32], rate: f32, unbias_v: f32) {
    for (((w, &g), m), v) in w.iter_mut().zip(g).zip(m).zip(v) {
        let g = flush(g, 1e-16);
        *m = flush(DECAYS[0] * *m + (1.0 - DECAYS[0]) * g, 1e-20);
        *v = flush(DECAYS[1] * *v + (1.0 - DECAYS[1]) * g * g, 1e-36);
        *w -= rate * *m / ((*v * unbias_v).sqrt() + EPSILON);
    }
}

/// The moments of an idle weight decay towards subnormal numbers, which are slow.
#[inline(always)]
fn flush(x: f32, least: f32) -> f32 {
    if x.abs() < least { 0.0 } else { x }
}

#[test]
fn idle_moments_never_become_subnormal() {
    let (mut adam, mut weights) = (Adam::new(2), [0.0; 2]);
    adam.step(&mut weights, &[1.0, 1e-19], 0.01);
    for _ in 0..1200 {
        adam.step(&mut weights, &[0.0; 2], 0.01);
        assert!(!adam.moments.concat().iter().any(|moment| moment.is_subnormal()));
    }
}
