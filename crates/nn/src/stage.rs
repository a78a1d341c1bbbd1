//! One layer's arithmetic on a chunk of frames.
//!
//! The backward pass works in place: a stage replaces its input by the gradient there, already
//! taken through the ReLU that made the input, if one did.

use std::ops::Range;

use fearless_simd::Level;

use crate::kernel::Finish;
use crate::linear::{Head, Linear, Product};
use crate::packing::Packing;
use crate::pointwise::Pointwise;
use crate::stencil::Stencil;
use crate::vector::{Buffer, LINE, add_rows, gate};
use crate::{Shape, keypoints};

pub(crate) enum Operation {
    Linear(Box<Linear>),
    /// A linear layer that goes back by [`Pointwise`], and sums the biases of the stage before.
    Head(Box<Head>),
    Keypoints,
    /// Adds the stage's biases, if it has any.
    Offset,
}

pub(crate) struct Stage {
    pub level: Level,
    pub operation: Operation,
    /// The joins of a layer that has weights to multiply by.
    #[cfg_attr(not(feature = "gpu"), allow(dead_code))]
    pub stencil: Option<Stencil>,
    pub input: Shape,
    pub output: Shape,
    /// Whether a ReLU made the input.
    pub gated: bool,
    pub relu: bool,
    /// Whether a head follows, and sums this stage's biases for it.
    pub before_head: bool,
    /// Whether the output is cheaper to keep for the backward pass than to compute again.
    pub worth_keeping: bool,
    /// Places in the network's flat vector.
    pub weights: Range<usize>,
    pub biases: Range<usize>,
}

/// A stage's weights as its kernels read them.
#[derive(Default)]
pub(crate) struct Packed {
    forward: Buffer,
    backward: Buffer,
    biases: Buffer,
}

/// A stage's running gradient, as its kernels write it.
#[derive(Default)]
pub(crate) struct Sums {
    pub weights: Buffer,
    /// Several rounds of the biases, so that few channels still fill whole vectors.
    pub biases: Buffer,
}

impl Stage {
    /// The forward product, and the packings of the backward weights and of their gradient.
    fn product(&self) -> Option<(&Product, Packing, Packing)> {
        match &self.operation {
            Operation::Linear(all) => {
                Some((&all.forward, all.backward.packing, all.gradient.packing))
            }
            Operation::Head(head) => Some((&head.forward, head.packing, head.packing)),
            Operation::Keypoints | Operation::Offset => None,
        }
    }

    pub fn pack_forward(&self, all: &[f32], packed: &mut Packed) {
        packed.biases.fit(self.biases.len().next_multiple_of(LINE));
        packed.biases[..self.biases.len()].copy_from_slice(&all[self.biases.clone()]);
        if let Some((forward, ..)) = self.product() {
            forward.packing.pack(&all[self.weights.clone()], &mut packed.forward);
        }
    }

    pub fn pack_backward(&self, all: &[f32], packed: &mut Packed) {
        if let Some((_, backward, _)) = self.product() {
            backward.pack(&all[self.weights.clone()], &mut packed.backward);
        }
    }

    pub fn forward(&self, packed: &Packed, frames: usize, input: &[f32], output: &mut [f32]) {
        if let Some((forward, ..)) = self.product() {
            let floor = if self.relu { 0.0 } else { f32::NEG_INFINITY };
            let finish = Finish::Bias(&packed.biases, floor);
            return forward.plan.run(frames, input, &packed.forward, output, finish);
        }
        let outputs = output.chunks_exact_mut(self.output.len());
        for (input, output) in input.chunks_exact(self.input.len()).zip(outputs).take(frames) {
            if let Operation::Keypoints = self.operation {
                keypoints::forward(self.level, self.input, input, output);
            } else {
                output.copy_from_slice(input);
                add_rows(self.level, output, &packed.biases[..self.biases.len()]);
            }
        }
    }

    /// Adds to this stage's gradient, the last of `sums`. If `onward`, it also replaces `input` by
    /// the gradient there.
    pub fn backward(
        &self,
        packed: &Packed,
        frames: usize,
        input: &mut [f32],
        d_output: &[f32],
        sums: &mut [Sums],
        onward: bool,
    ) {
        let (sums, earlier) = sums.split_last_mut().expect("every stage has its sums");
        let d_frames = &d_output[..frames * self.output.len()];
        if !self.biases.is_empty() && !self.before_head {
            add_rows(self.level, &mut sums.biases, d_frames);
        }
        match &self.operation {
            Operation::Linear(linear) => {
                linear.add_gradient(frames, input, d_output, &mut sums.weights);
                if onward {
                    let finish = if self.gated { Finish::Gate } else { Finish::Store };
                    linear.backward.plan.run(frames, d_output, &packed.backward, input, finish);
                }
            }
            Operation::Head(_) => {
                let before = earlier.last_mut().expect("a head follows a ReLU");
                let pointwise = Pointwise {
                    weights: &packed.backward,
                    input: &mut input[..frames * self.input.len()],
                    d_output: d_frames,
                    d_weights: &mut sums.weights,
                    d_biases_before: &mut before.biases[..self.input.channels],
                };
                pointwise.backward(self.level);
            }
            _ if !onward => {}
            Operation::Keypoints => {
                let inputs = input.chunks_exact_mut(self.input.len());
                for (input, d) in inputs.zip(d_frames.chunks_exact(self.output.len())) {
                    keypoints::backward(self.level, self.input, input, d, self.gated);
                }
            }
            Operation::Offset if self.gated => gate(self.level, input, d_frames),
            Operation::Offset => input[..d_frames.len()].copy_from_slice(d_frames),
        }
    }

    pub fn clear(&self, sums: &mut Sums) {
        let biases = self.biases.len();
        sums.biases.fit(if biases < 256 { biases * LINE } else { biases });
        sums.biases.fill(0.0);
        sums.weights.fit(self.product().map_or(0, |(.., gradient)| gradient.len()));
        sums.weights.fill(0.0);
    }

    /// Writes this stage's part of the network's flat gradient.
    pub fn unpack(&self, sums: &Sums, all: &mut [f32]) {
        if !self.biases.is_empty() {
            all[self.biases.clone()].fill(0.0);
            add_rows(self.level, &mut all[self.biases.clone()], &sums.biases);
        }
        if let Some((.., gradient)) = self.product() {
            gradient.unpack(&sums.weights, &mut all[self.weights.clone()]);
        }
    }
}
