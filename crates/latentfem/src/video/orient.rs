//! Which way a picture's motions lie to the arguments of `decode`.
//!
//! The first codes are principal components, so they are any rotation of the values. A non-linear
//! equation tells its values apart, and training would not get from one rotation to another.

use std::f64::consts::TAU;

use super::coder::Coder;
use super::{Footage, Guess};
use crate::Options;
use crate::error::Result;
use crate::infer::{Objective, physical};
use crate::input::Record;
use crate::options::Purpose;
use crate::statespace::StateSpace;

const ANGLES: u32 = 16;
/// The points of the priors that are tried at each.
const SCAN: usize = 12;

/// Turns and mirrors each pair of values, to where these records are likeliest.
pub(super) fn orient(
    footage: Footage,
    records: &[Record],
    coder: &mut Coder,
    guess: &Guess,
    options: &Options,
) -> Result<()> {
    let (study, depth) = (footage.study, coder.design.depth);
    let open = physical(study, &guess.coordinates);
    let score = |coder: &Coder| {
        let mut records = records.to_vec();
        footage.reel.encode(&mut records, coder, footage.film)?;
        let space = StateSpace::new(study, &study.evidence.channels, &records, guess.resolution)?;
        let objective = Objective { space: &space, coordinates: &guess.coordinates };
        let peaks =
            objective.scan(&guess.point, &open, SCAN, &mut options.random(Purpose::Starts, 2));
        Ok::<_, crate::Error>(peaks.map_or(f64::NEG_INFINITY, |peaks| peaks[0].value))
    };
    for pair in (0..depth).flat_map(|second| (0..second).map(move |first| [first, second])) {
        let mut best = (f64::NEG_INFINITY, coder.clone());
        for (step, mirror) in (0..ANGLES).flat_map(|step| [(step, 1.0), (step, -1.0)]) {
            let (sin, cos) = (TAU * f64::from(step) / f64::from(ANGLES)).sin_cos();
            let turned = coder.mixed(pair, [[cos, sin], [-mirror * sin, mirror * cos]]);
            best = Some((score(&turned)?, turned)).filter(|own| own.0 > best.0).unwrap_or(best);
        }
        *coder = best.1;
    }
    Ok(())
}

impl Coder {
    /// With two of the encoder's means mixed by a matrix.
    fn mixed(&self, [a, b]: [usize; 2], matrix: [[f64; 2]; 2]) -> Self {
        let mut mixed = self.clone();
        if let [.., weights, biases] = &self.networks[0].tensors()[..] {
            // The biases follow the weights, as one more row.
            let last = &mut mixed.networks[0].weights_mut()[weights.range.start..biases.range.end];
            for row in last.chunks_mut(biases.range.len()) {
                [row[a], row[b]] = matrix.map(|[p, q]| p as f32 * row[a] + q as f32 * row[b]);
            }
        }
        mixed
    }
}
