//! Aligned storage and element-wise SIMD arithmetic.

use std::ops::{Deref, DerefMut};

use fearless_simd::{Level, dispatch, prelude::*};

/// The values in a cache line, and in the widest vector.
pub(crate) const LINE: usize = 16;

/// The instruction sets that this processor can run, fastest first.
pub fn simd_levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let levels = [
        best.as_avx512().map(Level::Avx512),
        best.as_avx2().map(Level::Avx2),
        best.as_sse4_2().map(Level::Sse4_2),
        best.as_sse2().map(Level::Sse2),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let levels = [Some(best)];
    levels.into_iter().flatten().collect()
}

pub(crate) fn lanes(level: Level) -> usize {
    fn of<S: Simd>(_: S) -> usize {
        S::f32s::LEN
    }
    dispatch!(level, simd => of(simd))
}

/// Reusable values that start on a cache line.
#[derive(Default)]
pub(crate) struct Buffer {
    values: Vec<f32>,
    start: usize,
    len: usize,
}

impl Buffer {
    /// Sets the length, leaving the contents unspecified.
    pub fn fit(&mut self, len: usize) {
        if self.values.len() < len + LINE {
            self.values = vec![0.0; len + LINE];
            self.start = self.values.as_ptr().align_offset(LINE * size_of::<f32>()) % LINE;
        }
        self.len = len;
    }
}

impl Deref for Buffer {
    type Target = [f32];

    fn deref(&self) -> &[f32] {
        &self.values[self.start..][..self.len]
    }
}

impl DerefMut for Buffer {
    fn deref_mut(&mut self) -> &mut [f32] {
        &mut self.values[self.start..][..self.len]
    }
}

/// The first vector of `values`, completed with NaN when they run out.
#[inline(always)]
pub(crate) fn load<S: Simd>(simd: S, values: &[f32]) -> S::f32s {
    if let Some(whole) = values.get(..S::f32s::LEN) {
        return S::f32s::from_slice(simd, whole);
    }
    let mut padded = [f32::NAN; LINE];
    padded[..values.len()].copy_from_slice(values);
    S::f32s::from_slice(simd, &padded[..S::f32s::LEN])
}

/// Writes as much of `vector` as fits at the start of `values`.
#[inline(always)]
pub(crate) fn store<S: Simd>(vector: S::f32s, values: &mut [f32]) {
    if let Some(whole) = values.get_mut(..S::f32s::LEN) {
        return vector.store_slice(whole);
    }
    let mut padded = [0.0; LINE];
    vector.store_slice(&mut padded[..S::f32s::LEN]);
    values.copy_from_slice(&padded[..values.len()]);
}

/// `exp(x)` for `x` below 80. It levels off at `exp(-25)`, so that products stay clear of the
/// slow subnormal numbers.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f32s) -> S::f32s {
    // Adding this rounds to an integer and leaves it, biased as an exponent, in the low bits.
    const ROUND: f32 = 12_582_912.0 + 127.0;
    let x = x.simd_lt(-25.0).select(S::f32s::splat(simd, -25.0), x);
    let rounded = x.mul_add(std::f32::consts::LOG2_E, ROUND);
    let rest = (rounded - ROUND).mul_add(-std::f32::consts::LN_2, x);
    let mut series = S::f32s::splat(simd, 1.0 / 720.0);
    for coefficient in [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0f32] {
        series = series.mul_add(rest, coefficient);
    }
    series * S::f32s::from_bits(rounded.to_bits() << 23)
}

/// Cuts `values` into rows as long as `sums`, the last perhaps shorter, and adds each to `sums`.
pub(crate) fn add_rows(level: Level, sums: &mut [f32], values: &[f32]) {
    dispatch!(level, _ => for row in values.chunks(sums.len()) {
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum += value;
        }
    })
}

/// Replaces the outputs of a ReLU by the gradient at its inputs.
pub(crate) fn gate(level: Level, outputs: &mut [f32], gradient: &[f32]) {
    dispatch!(level, _ => for (output, &slope) in outputs.iter_mut().zip(gradient) {
        *output = if *output > 0.0 { slope } else { 0.0 };
    })
}
