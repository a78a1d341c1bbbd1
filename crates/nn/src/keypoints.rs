//! Spatial softmax: with `p = exp(a) / sum exp(a)` over the pixels of a channel, the keypoint is
//! `k = sum p (x, y)`, and `da = p ((x, y) - k) . dk`.
//!
//! Sums run down the frame first, a whole row abreast, so any channel count fills the vectors.

use fearless_simd::{Level, dispatch, prelude::*};

use crate::Shape;
use crate::real::exp;
use crate::vector::{load, store};

/// Writes the keypoints of one frame.
pub(crate) fn forward(level: Level, shape: Shape, frame: &[f32], points: &mut [f32]) {
    let softmax = dispatch!(level, simd => Softmax::new(simd, shape, frame));
    points.copy_from_slice(softmax.points.as_flattened());
}

/// Replaces one frame by its gradient, which is zero where a `gated` frame is not positive.
pub(crate) fn backward(level: Level, shape: Shape, frame: &mut [f32], d: &[f32], gated: bool) {
    dispatch!(level, simd => Softmax::new(simd, shape, frame).backward(simd, frame, d, gated))
}

struct Softmax {
    shape: Shape,
    /// Each channel's largest value, repeated along a row.
    peaks: Vec<f32>,
    /// Each channel's sum of `exp(a - peak)`.
    masses: Vec<f32>,
    points: Vec<[f32; 2]>,
}

impl Softmax {
    #[inline(always)]
    fn new<S: Simd>(simd: S, shape: Shape, frame: &[f32]) -> Self {
        let Shape { height, width, channels } = shape;
        let len = width * channels;
        let mut peaks = frame[..len].to_vec();
        for row in frame.chunks_exact(len) {
            raise(&mut peaks, row);
        }
        let (first, others) = peaks.split_at_mut(channels);
        for pixel in others.chunks_exact(channels) {
            raise(first, pixel);
        }
        for pixel in others.chunks_exact_mut(channels) {
            pixel.copy_from_slice(first);
        }

        let (mut columns, mut moments) = (vec![0.0; len], vec![0.0; len]);
        for (y, row) in frame.chunks_exact(len).enumerate() {
            let y = coordinate(y, height);
            for i in (0..len).step_by(S::f32s::LEN) {
                let mass = exp::<f32, S>(simd, load(simd, &row[i..]) - load(simd, &peaks[i..]));
                store::<S>(mass + load(simd, &columns[i..]), &mut columns[i..]);
                store::<S>(mass.mul_add(y, load(simd, &moments[i..])), &mut moments[i..]);
            }
        }
        let (mut masses, mut points) = (vec![0.0; channels], vec![[0.0; 2]; channels]);
        for x in 0..width {
            for c in 0..channels {
                masses[c] += columns[x * channels + c];
                points[c][0] += columns[x * channels + c] * coordinate(x, width);
                points[c][1] += moments[x * channels + c];
            }
        }
        for (point, mass) in points.iter_mut().zip(&masses) {
            *point = [point[0] / mass, point[1] / mass];
        }
        Self { shape, peaks, masses, points }
    }

    #[inline(always)]
    fn backward<S: Simd>(&self, simd: S, frame: &mut [f32], d_points: &[f32], gated: bool) {
        let Shape { height, width, channels } = self.shape;
        let len = width * channels;
        // Down a column, the factor beside `exp(a - peak)` is a straight line in y.
        let (mut levels, mut slopes) = (vec![0.0; len], vec![0.0; len]);
        for (c, (&[kx, ky], mass)) in self.points.iter().zip(&self.masses).enumerate() {
            let (dx, dy) = (d_points[2 * c] / mass, d_points[2 * c + 1] / mass);
            for x in 0..width {
                levels[x * channels + c] = (coordinate(x, width) - kx) * dx - ky * dy;
                slopes[x * channels + c] = dy;
            }
        }
        let zero = S::f32s::splat(simd, 0.0);
        let floor = if gated { 0.0 } else { f32::NEG_INFINITY };
        for (y, row) in frame.chunks_exact_mut(len).enumerate() {
            let y = coordinate(y, height);
            for i in (0..len).step_by(S::f32s::LEN) {
                let a = load(simd, &row[i..]);
                let factor = load(simd, &slopes[i..]).mul_add(y, load(simd, &levels[i..]));
                let d = exp::<f32, S>(simd, a - load(simd, &self.peaks[i..])) * factor;
                store::<S>(a.simd_gt(floor).select(d, zero), &mut row[i..]);
            }
        }
    }
}

#[inline(always)]
fn raise(peaks: &mut [f32], values: &[f32]) {
    for (peak, &value) in peaks.iter_mut().zip(values) {
        *peak = peak.max(value);
    }
}

/// From -1 to 1 along a side; 0 on a side of one pixel.
#[inline(always)]
fn coordinate(index: usize, side: usize) -> f32 {
    (2.0 * index as f32 - (side - 1) as f32) / (side - 1).max(1) as f32
}
