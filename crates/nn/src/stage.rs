//! One layer's arithmetic on a chunk of frames.
//!
//! The backward pass works in place: a stage replaces its input by the gradient there, already
//! taken through the ReLU that made the input, if one did.

use std::ops::Range;

use fearless_simd::Level;

use crate::kernel::Finish;
use crate::linear::Linear;
use crate::vector::{Buffer, LINE, add_rows, gate};
use crate::{Shape, keypoints};

pub(crate) enum Operation {
    Linear(Box<Linear>),
    Keypoints,
    /// Adds the stage's biases, if it has any.
    Offset,
}

pub(crate) struct Stage {
    pub level: Level,
    pub operation: Operation,
    pub input: Shape,
    pub output: Shape,
    /// Whether a ReLU made the input.
    pub gated: bool,
    pub relu: bool,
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
    pub fn pack_forward(&self, all: &[f32], packed: &mut Packed) {
        packed.biases.fit(self.biases.len().next_multiple_of(LINE));
        packed.biases[..self.biases.len()].copy_from_slice(&all[self.biases.clone()]);
        if let Operation::Linear(linear) = &self.operation {
            packed.forward.fit(linear.forward.packing.len());
            linear.forward.packing.pack(&all[self.weights.clone()], &mut packed.forward);
        }
    }

    pub fn pack_backward(&self, all: &[f32], packed: &mut Packed) {
        if let Operation::Linear(linear) = &self.operation {
            packed.backward.fit(linear.backward.packing.len());
            linear.backward.packing.pack(&all[self.weights.clone()], &mut packed.backward);
        }
    }

    pub fn forward(&self, packed: &Packed, frames: usize, input: &[f32], output: &mut [f32]) {
        if let Operation::Linear(linear) = &self.operation {
            let floor = if self.relu { 0.0 } else { f32::NEG_INFINITY };
            let finish = Finish::Bias(&packed.biases, floor);
            return linear.forward.plan.run(frames, input, &packed.forward, output, finish);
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

    /// Replaces `input` by its gradient.
    pub fn backward(&self, packed: &Packed, frames: usize, input: &mut [f32], d_output: &[f32]) {
        let d_frames = &d_output[..frames * self.output.len()];
        match &self.operation {
            Operation::Linear(linear) => {
                let finish = if self.gated { Finish::Gate } else { Finish::Store };
                linear.backward.plan.run(frames, d_output, &packed.backward, input, finish);
            }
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
        sums.weights.fit(match &self.operation {
            Operation::Linear(linear) => linear.gradient.packing.len(),
            _ => 0,
        });
        sums.weights.fill(0.0);
    }

    pub fn add_gradient(&self, frames: usize, input: &[f32], d_output: &[f32], sums: &mut Sums) {
        if !self.biases.is_empty() {
            add_rows(self.level, &mut sums.biases, &d_output[..frames * self.output.len()]);
        }
        if let Operation::Linear(linear) = &self.operation {
            linear.add_gradient(frames, input, d_output, &mut sums.weights);
        }
    }

    /// Writes this stage's part of the network's flat gradient.
    pub fn unpack(&self, sums: &Sums, all: &mut [f32]) {
        if !self.biases.is_empty() {
            all[self.biases.clone()].fill(0.0);
            add_rows(self.level, &mut all[self.biases.clone()], &sums.biases);
        }
        if let Operation::Linear(linear) = &self.operation {
            linear.gradient.packing.unpack(&sums.weights, &mut all[self.weights.clone()]);
        }
    }
}
