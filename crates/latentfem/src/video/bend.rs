//! What is left of an encoder's bend after training, and its removal.
//!
//! In lessons the codes and the constants drift together, for an equation follows bent codes with
//! other constants. Only the anchors resist, and lessons meet few of those.

use serde::{Deserialize, Serialize};

use crate::linalg::{mean, quantiles};

/// The true values are cut into at most this many levels.
const LEVELS: f64 = 12.0;
const FEWEST_AT_A_LEVEL: usize = 16;

/// A rising broken line through [code, truth] points, which goes on at a slope of one.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Bend(Vec<[f64; 2]>);

impl Bend {
    /// Through the mean code at each level of the truth, so that a reading's error has no mean.
    pub fn through(mut pairs: Vec<[f64; 2]>) -> Self {
        let truths = pairs.iter().map(|pair| pair[1]);
        let [low, high] = quantiles(truths.collect(), [0.0, 1.0]);
        let mut knots = Vec::<[f64; 2]>::new();
        for level in levels(&mut pairs, |pair| pair[1], FEWEST_AT_A_LEVEL, (high - low) / LEVELS) {
            let knot = [0, 1].map(|side| mean(level.iter().map(|pair| pair[side])));
            if knots.last().is_none_or(|last| last[0] < knot[0] && last[1] < knot[1]) {
                knots.push(knot);
            }
        }
        Self(knots)
    }

    pub fn straightened(&self, code: f64) -> f64 {
        self.across(code, 0)
    }

    pub fn bent(&self, value: f64) -> f64 {
        self.across(value, 1)
    }

    fn across(&self, value: f64, from: usize) -> f64 {
        let gap = |knot: &[f64; 2]| knot[1 - from] - knot[from];
        let (below, above) = self.0.split_at(self.0.partition_point(|knot| knot[from] < value));
        match (below.last(), above.first()) {
            (Some(low), Some(high)) => {
                let share = (value - low[from]) / (high[from] - low[from]);
                value + gap(low) + share * (gap(high) - gap(low))
            }
            (low, high) => value + low.or(high).map_or(0.0, gap),
        }
    }
}

/// Sorts points by their value, and cuts them into levels. Each has at least `fewest` of them, unless
/// it is the only one, and starts at least `width` above the one before.
pub(super) fn levels<T>(
    points: &mut [T],
    value: fn(&T) -> f64,
    fewest: usize,
    width: f64,
) -> Vec<&[T]> {
    points.sort_by(|a, b| value(a).total_cmp(&value(b)));
    let (mut rest, mut levels) = (&*points, vec![]);
    while let Some(first) = rest.first() {
        let count = rest.partition_point(|point| value(point) < value(first) + width).max(fewest);
        let count = if count + fewest > rest.len() { rest.len() } else { count };
        levels.extend(rest.split_off(..count));
    }
    levels
}
