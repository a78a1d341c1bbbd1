//! The unknowns' optimiser: Adam, with a pace for each that adapts as in Rprop.
//!
//! A wave's speed is known to a thousandth while a damping may be off a hundredfold, so no one
//! learning rate suits both.

use latentfem_lang::{Prior, Problem, Unknown};
use latentfem_nn::Adam;
use serde::{Deserialize, Serialize};

use super::is_model_noise;

/// The steps over which a direction is judged.
const STRETCH: usize = 10;
/// The range of the paces, as multiples of the weights' learning rate.
const PACES: [f64; 2] = [0.1, 30.0];

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Walker {
    /// The unknowns' coordinates.
    pub point: Vec<f64>,
    adam: Adam,
    /// None for an entry of `learn`, which is trained as a weight is.
    gaits: Vec<Option<Gait>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Gait {
    pace: f64,
    /// The distance gone in this stretch, and in the one before.
    gone: [f64; 2],
    /// Whether it is a level of model noise.
    loosens: bool,
}

impl Walker {
    pub fn new(problem: &Problem, point: Vec<f64>) -> Self {
        let gait = |unknown: &Unknown| {
            let loosens = unknown.prior == Prior::NoiseLevel && is_model_noise(unknown);
            (!matches!(unknown.prior, Prior::Learn { .. })).then_some(Gait {
                pace: 1.0,
                gone: [0.0; 2],
                loosens,
            })
        };
        Self {
            adam: Adam::new(point.len()),
            point,
            gaits: problem.unknowns.iter().map(gait).collect(),
        }
    }

    /// Goes one step up a gradient. While `strict`, model noise may not rise above its first level.
    pub fn climb(&mut self, gradient: &[f64], rate: f64, strict: bool) {
        let mut descent = vec![0.0; gradient.len()];
        self.adam.step(
            &mut descent,
            &Vec::from_iter(gradient.iter().map(|&slope| slope as f32)),
            rate as f32,
        );
        let stretch_ends = (self.adam.steps() as usize).is_multiple_of(STRETCH);
        for ((coordinate, descent), gait) in self.point.iter_mut().zip(descent).zip(&mut self.gaits)
        {
            let step = -f64::from(descent) * gait.map_or(1.0, |gait| gait.pace);
            *coordinate += step;
            let Some(Gait { pace, gone, loosens }) = gait else { continue };
            if strict && *loosens && *coordinate > 0.0 {
                *coordinate = 0.0;
                continue;
            }
            gone[0] += step;
            if stretch_ends {
                *pace = (*pace * if gone[0] * gone[1] < 0.0 { 0.4 } else { 1.3 })
                    .clamp(PACES[0], PACES[1]);
                *gone = [0.0, gone[0]];
            }
        }
    }
}
