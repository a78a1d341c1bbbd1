//! A film's frames on the device. As many as fit are sent once and kept.

use std::ops::Range;

use rayon::prelude::*;
use wgpu::Buffer;

use super::device::{Command, Gpu, words};
use crate::backend::Batch;

pub(super) struct Stock {
    gpu: Gpu,
    /// The values in a frame.
    len: usize,
    /// The film's first frames, and whether each has been sent.
    frames: Buffer,
    sent: Vec<bool>,
    /// The frames of the chunk in hand.
    list: Buffer,
    staged: Vec<f32>,
}

impl Stock {
    pub fn new(gpu: &Gpu, len: usize, film: usize, chunk: usize) -> Self {
        let kept = film.min(gpu.room / len);
        let (frames, list) = (gpu.zeros(kept * len), gpu.zeros(chunk));
        Self { gpu: gpu.clone(), len, frames, sent: vec![false; kept], list, staged: vec![] }
    }

    /// Copies the frames of a chunk that are kept to their places in `to`.
    pub fn gather(&self, frames: usize, to: &Buffer) -> Command {
        let job = self.gpu.job(&[frames, self.len, self.sent.len()]);
        let workgroups = if self.sent.is_empty() { 0 } else { (frames * self.len).div_ceil(256) };
        let buffers = [&job, &self.list, &self.frames, to];
        self.gpu.launch(&[include_str!("shaders/gather.wgsl")], &buffers, workgroups)
    }

    /// Sends what `gather` will lack. Frames that are not kept go straight to their places in `to`.
    pub fn send(&mut self, batch: Batch, chunk: Range<usize>, to: &Buffer) {
        self.gpu.write(&self.list, 0, &words(&batch.frames[chunk.clone()]));
        let mut missing = vec![];
        for index in chunk.clone() {
            let frame = batch.frames[index];
            match self.sent.get_mut(frame).map(|sent| std::mem::replace(sent, true)) {
                Some(true) => {}
                Some(false) => missing.push((index, &self.frames, frame)),
                None => missing.push((index, to, index - chunk.start)),
            }
        }
        self.staged.resize(missing.len() * self.len, 0.0);
        let frames = self.staged.par_chunks_mut(self.len).zip(&missing);
        frames.for_each(|(values, &(index, ..))| (batch.fill)(index, values));
        let mut done = 0;
        for run in missing.chunk_by(|a, b| a.1 == b.1 && a.2 + 1 == b.2) {
            let ((_, buffer, place), len) = (run[0], run.len() * self.len);
            self.gpu.write(buffer, place * self.len, &self.staged[done..][..len]);
            done += len;
        }
    }
}
