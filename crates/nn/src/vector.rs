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
pub(crate) struct Buffer<T = f32> {
    values: Vec<T>,
    start: usize,
    len: usize,
}

impl<T: Copy + Default> Buffer<T> {
    /// Sets the length, leaving the contents unspecified.
    pub fn fit(&mut self, len: usize) {
        if self.values.len() < len + LINE {
            self.values = vec![T::default(); len + LINE];
            self.start = self.values.as_ptr().align_offset(LINE * size_of::<f32>()) % LINE;
        }
        self.len = len;
    }
}

impl<T> Deref for Buffer<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values[self.start..][..self.len]
    }
}

impl<T> DerefMut for Buffer<T> {
    fn deref_mut(&mut self) -> &mut [T] {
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
