//! The whole backward pass of a 1 x 1 convolution to a few channels after a ReLU, in one sweep.
//!
//! Such a layer ends a decoder. Its input `h` is the largest array there and it does little
//! arithmetic, so the sweeps over `h` are what it costs. With `g` the gradient at its output:
//! `dW[i, o] = sum h[i] g[o]`, `dh[i] = (h[i] > 0) sum W[i, o] g[o]`, and the layer before has
//! `db[i] = sum dh[i]`.

use fearless_simd::{Level, dispatch, prelude::*};

use crate::vector::{load, store};

pub(crate) const MAX_OUTPUTS: usize = 4;

/// The operands for a run of pixels, whose input channels fill whole vectors.
pub(crate) struct Pointwise<'a> {
    /// `[outputs, inputs]`.
    pub weights: &'a [f32],
    /// `h`, which becomes `dh`.
    pub input: &'a mut [f32],
    pub d_output: &'a [f32],
    /// Running sums: `[outputs, inputs]`, and one for each input channel.
    pub d_weights: &'a mut [f32],
    pub d_biases_before: &'a mut [f32],
}

impl Pointwise<'_> {
    pub fn backward(mut self, level: Level) {
        dispatch!(level, simd => match self.weights.len() / self.d_biases_before.len() {
            1 => self.sweep::<_, 1>(simd),
            2 => self.sweep::<_, 2>(simd),
            3 => self.sweep::<_, 3>(simd),
            _ => self.sweep::<_, MAX_OUTPUTS>(simd),
        })
    }

    #[inline(always)]
    fn sweep<S: Simd, const N: usize>(&mut self, simd: S) {
        // Short enough for the next block's sums to overlap this one's in the pipeline.
        const BLOCK: usize = 16;
        let (channels, lanes) = (self.d_biases_before.len(), S::f32s::LEN);
        let zero = S::f32s::splat(simd, 0.0);
        let d_blocks = self.d_output.as_chunks::<N>().0.chunks(BLOCK);
        for (block, d_block) in self.input.chunks_mut(BLOCK * channels).zip(d_blocks) {
            for i in (0..channels).step_by(lanes) {
                let (mut w, mut dw, mut db) = ([zero; N], [zero; N], zero);
                for (o, w) in w.iter_mut().enumerate() {
                    *w = load(simd, &self.weights[o * channels + i..][..lanes]);
                }
                for (pixel, g) in block.chunks_exact_mut(channels).zip(d_block) {
                    let values = &mut pixel[i..i + lanes];
                    let (h, mut dh) = (load(simd, values), zero);
                    for o in 0..N {
                        dw[o] = h.mul_add(g[o], dw[o]);
                        dh = w[o].mul_add(g[o], dh);
                    }
                    dh = h.simd_gt(zero).select(dh, zero);
                    db += dh;
                    store::<S>(dh, values);
                }
                for (o, &dw) in dw.iter().enumerate() {
                    let sums = &mut self.d_weights[o * channels + i..][..lanes];
                    store::<S>(load(simd, sums) + dw, sums);
                }
                let sums = &mut self.d_biases_before[i..i + lanes];
                store::<S>(load(simd, sums) + db, sums);
            }
        }
    }
}
