//! Numbers for points, the same for those that coincide.

use latentfem_lang::Point;

use super::bounds;

pub(crate) struct Welded {
    /// The distinct points. Where an axis is periodic, those at its low end.
    pub points: Vec<Point>,
    /// Of each point that was given.
    pub numbers: Vec<u32>,
}

impl Welded {
    /// Numbered along the axis with the most distinct values, which keeps neighbours' numbers
    /// close. If that axis is periodic, they go out from its seam both ways in turn.
    pub fn new(given: &[Point], periodic: [bool; 3]) -> Self {
        let (ranks, counts): (Vec<_>, Vec<_>) = (0..3).map(|axis| ranks(given, axis)).unzip();
        let extents = bounds(given.iter().copied()).map(|[low, high]| high - low);
        let mut axes = [0, 1, 2];
        // Scattered points are distinct along every axis, so there the longest is taken.
        let scattered =
            counts.iter().map(|&count| f64::from(count)).product::<f64>() > given.len() as f64;
        let merit = |axis: usize| if scattered { extents[axis] } else { f64::from(counts[axis]) };
        axes.sort_by(|&a, &b| merit(b).total_cmp(&merit(a)));
        let level = |axis: usize, point: usize| {
            let (rank, last) = (ranks[axis][point], counts[axis] - 1);
            match periodic[axis] {
                true if rank == last => 0,
                true if axis == axes[0] && 2 * rank < last => 2 * rank,
                true if axis == axes[0] => 2 * (last - rank) - 1,
                _ => rank,
            }
        };
        let keyed = |point: usize| {
            let wraps = (0..3).filter(|&axis| periodic[axis] && ranks[axis][point] > 0).count();
            (axes.map(|axis| level(axis, point)), wraps as u32, point as u32)
        };
        let mut keys = Vec::from_fn(given.len(), keyed);
        keys.sort_unstable();
        let mut welded = Self { points: vec![], numbers: vec![0; given.len()] };
        for same in keys.chunk_by(|a, b| a.0 == b.0) {
            same.iter().for_each(|key| welded.numbers[key.2 as usize] = welded.points.len() as u32);
            welded.points.push(given[same[0].2 as usize]);
        }
        welded
    }
}

/// The rank of each point's coordinate among those that differ by more than rounding, and their count.
fn ranks(points: &[Point], axis: usize) -> (Vec<u32>, u32) {
    let mut sorted = Vec::from_iter(points.iter().map(|point| point[axis]).zip(0u32..));
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    let [low, high] = [sorted[0].0, sorted[sorted.len() - 1].0];
    let rounding = 1e-10 * (high - low) + 16.0 * f64::EPSILON * low.abs().max(high.abs());
    let (mut ranks, mut count) = (vec![0; points.len()], 0);
    for same in sorted.chunk_by(|a, b| b.0 - a.0 <= rounding) {
        same.iter().for_each(|&(_, point)| ranks[point as usize] = count);
        count += 1;
    }
    (ranks, count)
}
