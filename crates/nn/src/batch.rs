//! Batches of frames through a network, in parallel.
//!
//! A batch is cut into shards by its size alone. A thread takes a shard through the stages a chunk
//! at a time, summing the shard's own gradient; the shards are then added in order. So the thread
//! count never touches the result.

use std::ops::Range;
use std::sync::Mutex;

use rayon::prelude::*;

use crate::stage::{Packed, Stage, Sums};
use crate::vector::{Buffer, LINE, add_rows};
use crate::{Likelihood, Network};

/// The most activations kept for the backward pass; the others are computed again.
const KEPT_VALUES: usize = 12 << 20;
/// The most values in all the shards' gradients, unless two copies take more.
const SUMMED_VALUES: usize = 8 << 20;

/// Buffers that one network's training calls reuse. Their size does not grow with the batch past a
/// fixed bound.
#[derive(Default)]
pub struct Trace {
    /// The version of the weights that `packed` holds for the forward pass.
    packed_version: u64,
    packed: Vec<Packed>,
    /// The version and the count of the batch whose activations the shards keep.
    kept_batch: (u64, usize),
    shards: Vec<Shard>,
    idle: Mutex<Vec<Workspace>>,
}

/// The outcome of [`Network::reconstruct`].
#[derive(Clone, Debug)]
pub struct Reconstruction {
    /// Summed over all frames and pixels.
    pub loss: f64,
    /// The gradient of the loss with respect to the inputs.
    pub d_inputs: Vec<f32>,
}

#[derive(Default)]
struct Shard {
    sums: Vec<Sums>,
    /// The outputs worth keeping of the first chunks, in the order they were made.
    kept: Vec<f32>,
}

/// One thread's chunk.
#[derive(Default)]
struct Workspace {
    /// The input of each stage, then the output of the last.
    values: Vec<Buffer>,
    target: Buffer,
    scratch: Buffer,
}

/// Consecutive ranges of at most `size` that cover `0..count`.
pub fn pieces(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |first| first..count.min(first + size))
}

impl Network {
    /// The outputs for `count` inputs; `fill(i, buffer)` writes all of input `i`.
    pub fn forward(&self, count: usize, fill: impl Fn(usize, &mut [f32]) + Sync) -> Vec<f32> {
        self.forward_keeping(count, &fill, &mut Trace::default(), 0)
    }

    /// As [`Network::forward`], leaving in `trace` what speeds up [`Network::backward`].
    pub fn forward_traced(
        &self,
        count: usize,
        fill: impl Fn(usize, &mut [f32]) + Sync,
        trace: &mut Trace,
    ) -> Vec<f32> {
        self.forward_keeping(count, &fill, trace, KEPT_VALUES)
    }

    /// Overwrites `gradient` with that of a loss whose gradient at the outputs is `d_outputs`.
    /// `fill` must give the inputs of the last [`Network::forward_traced`] on this `trace`.
    pub fn backward(
        &self,
        trace: &mut Trace,
        fill: impl Fn(usize, &mut [f32]) + Sync,
        d_outputs: &[f32],
        gradient: &mut [f32],
    ) {
        let len = self.output().len();
        assert!(d_outputs.len().is_multiple_of(len), "d_outputs must hold whole outputs");
        let count = d_outputs.len() / len;
        let traced = trace.kept_batch == (self.version, count);
        let share = self.prepare(trace, count, 1);
        let Trace { packed, shards, idle, .. } = trace;
        shards.par_iter_mut().zip(d_outputs.par_chunks(share * len)).enumerate().for_each(
            |(index, (Shard { sums, kept }, d_shard))| {
                self.clear(sums);
                let mut kept = if traced { &kept[..] } else { &[] };
                self.each_chunk(idle, index * share, d_shard.len() / len, |work, chunk| {
                    let frames = chunk.len();
                    work.fill(self, chunk.clone(), &fill);
                    for (i, stage) in self.hidden_stages() {
                        let size = frames * stage.output.len();
                        match stage.worth_keeping.then(|| kept.split_off(..size)).flatten() {
                            Some(values) => work.values[i + 1][..size].copy_from_slice(values),
                            None => work.forward(self, packed, i..i + 1, frames),
                        }
                    }
                    work.output(frames * len)
                        .copy_from_slice(&d_outputs[chunk.start * len..chunk.end * len]);
                    work.backward(self, packed, sums, frames, 1);
                });
            },
        );
        self.gather(&mut shards[..count.div_ceil(share)], gradient);
    }

    /// Decodes `inputs`, compares each output with the frame that `target(i, buffer)` writes, and
    /// overwrites `gradient` with that of the loss.
    pub fn reconstruct(
        &self,
        inputs: &[f32],
        likelihood: Likelihood,
        target: impl Fn(usize, &mut [f32]) + Sync,
        trace: &mut Trace,
        gradient: &mut [f32],
    ) -> Reconstruction {
        let (len, output, per_value) =
            (self.input().len(), self.output(), likelihood.outputs_per_value());
        assert!(inputs.len().is_multiple_of(len), "inputs must hold whole inputs");
        assert!(output.channels.is_multiple_of(per_value), "a Gaussian needs pairs of channels");
        let count = inputs.len() / len;
        let share = self.prepare(trace, count, 0);
        let Trace { packed, shards, idle, .. } = trace;
        let mut d_inputs = vec![0.0; inputs.len()];
        let tasks = shards.par_iter_mut().zip(d_inputs.par_chunks_mut(share * len)).enumerate();
        let losses = tasks.map(|(index, (Shard { sums, .. }, d_shard))| {
            self.clear(sums);
            let (first, mut loss) = (index * share, 0.0);
            self.each_chunk(idle, first, d_shard.len() / len, |work, chunk| {
                let frames = chunk.len();
                let size = frames * len;
                work.values[0][..size].copy_from_slice(&inputs[chunk.start * len..][..size]);
                work.forward(self, packed, 0..self.stages.len(), frames);
                let Workspace { values, target: frame, scratch } = work;
                frame.fit(output.len() / per_value);
                scratch.fit(output.len());
                let outputs = values[self.stages.len()].chunks_exact_mut(output.len());
                for (i, outputs) in chunk.clone().zip(outputs) {
                    target(i, frame);
                    let channels = output.channels / per_value;
                    loss += likelihood.differentiate(self.level, outputs, frame, channels, scratch);
                }
                work.backward(self, packed, sums, frames, 0);
                d_shard[(chunk.start - first) * len..][..size]
                    .copy_from_slice(&work.values[0][..size]);
            });
            loss
        });
        let loss = losses.collect::<Vec<f64>>().iter().sum();
        self.gather(&mut shards[..count.div_ceil(share)], gradient);
        Reconstruction { loss, d_inputs }
    }

    fn forward_keeping(
        &self,
        count: usize,
        fill: &(dyn Fn(usize, &mut [f32]) + Sync),
        trace: &mut Trace,
        budget: usize,
    ) -> Vec<f32> {
        let len = self.output().len();
        let share = self.prepare(trace, count, self.stages.len());
        trace.kept_batch = (self.version, count);
        let keepers = || self.hidden_stages().filter(|(_, stage)| stage.worth_keeping);
        let per_frame: usize = keepers().map(|(_, stage)| stage.output.len()).sum();
        let used = count.div_ceil(share);
        let room = (budget / used.max(1)).min(share * per_frame);
        let Trace { packed, shards, idle, .. } = trace;
        shards[used..].iter_mut().for_each(|shard| shard.kept = Vec::new());
        let mut outputs = vec![0.0; count * len];
        shards.par_iter_mut().zip(outputs.par_chunks_mut(share * len)).enumerate().for_each(
            |(index, (Shard { kept, .. }, outputs))| {
                kept.clear();
                kept.shrink_to(budget / used);
                kept.reserve_exact(room);
                let first = index * share;
                self.each_chunk(idle, first, outputs.len() / len, |work, chunk| {
                    let frames = chunk.len();
                    work.fill(self, chunk.clone(), fill);
                    work.forward(self, packed, 0..self.stages.len(), frames);
                    outputs[(chunk.start - first) * len..][..frames * len]
                        .copy_from_slice(work.output(frames * len));
                    if (chunk.end - first) * per_frame <= room {
                        for (i, stage) in keepers() {
                            kept.extend(&work.values[i + 1][..frames * stage.output.len()]);
                        }
                    }
                });
            },
        );
        outputs
    }

    /// The stages whose outputs the backward pass reads.
    fn hidden_stages(&self) -> impl Iterator<Item = (usize, &Stage)> {
        self.stages[..self.stages.len() - 1].iter().enumerate()
    }

    /// Packs the weights, for going back through the stages from `first` on too, and returns the
    /// frames in a shard.
    fn prepare(&self, trace: &mut Trace, count: usize, first: usize) -> usize {
        let stale = std::mem::replace(&mut trace.packed_version, self.version) != self.version;
        trace.packed.resize_with(self.stages.len(), Packed::default);
        for (i, (stage, packed)) in self.stages.iter().zip(&mut trace.packed).enumerate() {
            if stale {
                stage.pack_forward(self.weights(), packed);
            }
            if i >= first {
                stage.pack_backward(self.weights(), packed);
            }
        }
        // A shard should use each weight often enough to repay clearing and adding its gradient.
        let weights = self.weights().len().max(1);
        let repaid = (count.saturating_mul(self.multiply_adds()) / weights / 512).max(4);
        let shards =
            repaid.min(count / self.chunk.min(8)).min(SUMMED_VALUES / weights).clamp(2, 32);
        let shards = 1 << shards.ilog2();
        trace.shards.resize_with(trace.shards.len().max(shards), Shard::default);
        count.div_ceil(shards).max(1)
    }

    /// Calls `visit` on each chunk of `count` frames from `first`, with a borrowed workspace.
    fn each_chunk(
        &self,
        idle: &Mutex<Vec<Workspace>>,
        first: usize,
        count: usize,
        mut visit: impl FnMut(&mut Workspace, Range<usize>),
    ) {
        let pool = || idle.lock().expect("nothing panics while holding the pool");
        let mut work = pool().pop().unwrap_or_default();
        work.values.resize_with(self.stages.len() + 1, Buffer::default);
        let shapes = self.stages.iter().map(|stage| stage.input).chain([self.output()]);
        for (values, shape) in work.values.iter_mut().zip(shapes) {
            values.fit(self.chunk * shape.len() + LINE);
        }
        for chunk in pieces(count, self.chunk) {
            visit(&mut work, first + chunk.start..first + chunk.end);
        }
        pool().push(work);
    }

    fn clear(&self, sums: &mut Vec<Sums>) {
        sums.resize_with(self.stages.len(), Sums::default);
        self.stages.iter().zip(sums).for_each(|(stage, sums)| stage.clear(sums));
    }

    /// Adds up the shards' gradients.
    fn gather(&self, shards: &mut [Shard], gradient: &mut [f32]) {
        const TASK: usize = 1 << 14;
        assert_eq!(gradient.len(), self.weights().len(), "gradient must match the weights");
        let Some((total, others)) = shards.split_first_mut() else {
            return gradient.fill(0.0);
        };
        for (i, (stage, total)) in self.stages.iter().zip(&mut total.sums).enumerate() {
            total.weights.par_chunks_mut(TASK).enumerate().for_each(|(task, total)| {
                for other in &*others {
                    let part = &other.sums[i].weights[task * TASK..][..total.len()];
                    add_rows(self.level, total, part);
                }
            });
            for other in others.iter().filter(|_| !stage.biases.is_empty()) {
                add_rows(self.level, &mut total.biases, &other.sums[i].biases);
            }
            stage.unpack(total, gradient);
        }
    }
}

impl Workspace {
    fn fill(&mut self, network: &Network, chunk: Range<usize>, fill: &dyn Fn(usize, &mut [f32])) {
        let inputs = self.values[0].chunks_exact_mut(network.input().len());
        chunk.zip(inputs).for_each(|(i, input)| fill(i, input));
    }

    fn output(&mut self, len: usize) -> &mut [f32] {
        let last = self.values.len() - 1;
        &mut self.values[last][..len]
    }

    fn forward(
        &mut self,
        network: &Network,
        packed: &[Packed],
        stages: Range<usize>,
        frames: usize,
    ) {
        for i in stages {
            let (inputs, outputs) = self.values.split_at_mut(i + 1);
            network.stages[i].forward(&packed[i], frames, &inputs[i], &mut outputs[0]);
        }
    }

    /// Takes the gradient in the output back to the input of stage `first`, adding to `sums`.
    fn backward(
        &mut self,
        network: &Network,
        packed: &[Packed],
        sums: &mut [Sums],
        frames: usize,
        first: usize,
    ) {
        for (i, stage) in network.stages.iter().enumerate().rev() {
            let (inputs, outputs) = self.values.split_at_mut(i + 1);
            let sums = &mut sums[..=i];
            stage.backward(&packed[i], frames, &mut inputs[i], &outputs[0], sums, i >= first);
        }
    }
}
