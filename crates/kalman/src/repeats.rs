//! On a regular record P and N settle into a cycle, and the smoothed variances repeat with them.
//! A stop whose P and N match an earlier one's to rounding takes its variances, at the cost of n²
//! in place of n³.

use std::collections::VecDeque;
use std::sync::{Arc, OnceLock};

use crate::kernel::{Rows, dot, padded, vectorized};

/// The longest cycle that is noticed, in stops.
const KEPT: usize = 64;

/// Matrices match within this share of the states' variances.
const TOLERANCE: f64 = 1e-12;

/// The variances at a stop, once they have been worked out.
pub type Shared = Arc<OnceLock<Vec<f64>>>;

struct Seen<'a> {
    sensors: &'a [u32],
    /// Of P, then of N.
    diagonals: Vec<f64>,
    /// P z, then N z, for a fixed z. It is empty unless the diagonals had been seen before.
    sketch: Vec<f64>,
    variances: Shared,
}

#[derive(Default)]
pub struct Repeats<'a>(VecDeque<Seen<'a>>);

impl<'a> Repeats<'a> {
    /// The variances of a stop that reads these sensors, and whether an earlier stop provides them.
    pub fn find(&mut self, sensors: &'a [u32], [p, n]: [Rows; 2], size: usize) -> (Shared, bool) {
        // N is scaled by the states' variances, which leaves it without units.
        let variances = (0..size).map(|i| p.row(i)[i]);
        let scaled = variances.clone().enumerate().map(|(i, variance)| variance * n.row(i)[i]);
        let diagonals: Vec<f64> = variances.chain(scaled).collect();
        let alike = |seen: &&Seen| {
            let mut pairs = seen.diagonals.iter().zip(&diagonals).enumerate();
            pairs.all(|(i, (a, b))| (a - b).abs() <= TOLERANCE * if i < size { *b } else { 1.0 })
                && seen.sensors == sensors
        };
        let mut candidates = self.0.iter().filter(alike).peekable();
        let sketch = candidates.peek().map_or(vec![], |_| sketch([p, n], &diagonals[..size]));
        let same = |seen: &&Seen| {
            let mut pairs = seen.sketch.iter().zip(&sketch);
            !seen.sketch.is_empty() && pairs.all(|(a, b)| (a - b).abs() <= TOLERANCE)
        };
        if let Some(seen) = candidates.find(same) {
            return (seen.variances.clone(), true);
        }
        let variances = Shared::default();
        self.0.truncate(KEPT - 1);
        self.0.push_front(Seen { sensors, diagonals, sketch, variances: variances.clone() });
        (variances, false)
    }
}

/// Both matrices, in units of the states' sds, times a vector that no model is aligned with.
fn sketch([p, n]: [Rows; 2], variances: &[f64]) -> Vec<f64> {
    let size = variances.len();
    let sds: Vec<f64> = variances.iter().map(|variance| variance.max(0.0).sqrt()).collect();
    let inverses = sds.iter().map(|&sd| if sd > 0.0 { 1.0 / sd } else { 0.0 }).collect();
    let (mut sketch, mut z) = (Vec::with_capacity(2 * size), vec![0.0; padded(size)]);
    for (matrix, scales) in [(p, &inverses), (n, &sds)] {
        for (i, (z, scale)) in z.iter_mut().zip(scales).enumerate() {
            let scrambled = ((i + 1) as u64).pow(2).wrapping_mul(0x9e37_79b9_7f4a_7c15) as i64;
            *z = scale * scrambled as f64 / i64::MAX as f64;
        }
        vectorized!(simd => for (i, scale) in scales.iter().enumerate() {
            sketch.push(scale * dot(simd, matrix.row(i), &z));
        });
    }
    sketch
}
