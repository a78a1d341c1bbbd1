//! One network's weights, gradient and moments on the device.

use wgpu::Buffer;

use super::device::{Command, Gpu};
use crate::adam::{DECAYS, EPSILON, unbiasing};
use crate::backend::{Restraint, State};
use crate::{Adam, Error};

pub(super) struct Weights {
    gpu: Gpu,
    len: usize,
    pub values: Buffer,
    /// In several parts, one after another, whose sum it is.
    pub gradient: Buffer,
    parts: usize,
    moments: [Buffer; 2],
    steps: u64,
    /// What changes from one step to the next.
    pace: Buffer,
    adam: Command,
}

impl Weights {
    pub fn new(gpu: &Gpu, weights: &[f32], parts: usize) -> Self {
        let len = weights.len();
        let (values, gradient) = (gpu.holding(weights), gpu.zeros(parts * len));
        let (moments, pace) = ([gpu.zeros(len), gpu.zeros(len)], gpu.job(&[0; 4]));
        let [first, second] = DECAYS;
        let constants =
            format!("const DECAYS = vec2f({first:?}f, {second:?}f); const EPSILON = {EPSILON:?}f;");
        let adam = gpu.launch(
            &[&constants, include_str!("shaders/adam.wgsl")],
            &[&gpu.job(&[len, parts]), &pace, &values, &gradient, &moments[0], &moments[1]],
            len.div_ceil(64),
        );
        Self { gpu: gpu.clone(), len, values, gradient, parts, moments, steps: 0, pace, adam }
    }

    pub fn step(&mut self, rate: f32, Restraint { last, precision }: Restraint) {
        self.steps += 1;
        let [unbias_m, unbias_v] = unbiasing(self.steps);
        let [rate, unbias_v, precision] = [rate * unbias_m, unbias_v, precision].map(f32::to_bits);
        let free = self.len.saturating_sub(last) as u32;
        self.gpu.write(&self.pace, 0, &[rate, unbias_v, precision, free]);
        self.gpu.submit([&self.adam], &[]);
    }

    pub fn gradient(&self) -> Result<Vec<f32>, Error> {
        let parts = self.gpu.read(&self.gradient, self.parts * self.len)?;
        Ok((0..self.len).map(|i| parts.iter().skip(i).step_by(self.len).sum()).collect())
    }

    pub fn save(&self) -> Result<State, Error> {
        let read = |buffer| self.gpu.read(buffer, self.len);
        let moments = [read(&self.moments[0])?, read(&self.moments[1])?];
        Ok(State { weights: read(&self.values)?, optimiser: Adam { moments, steps: self.steps } })
    }

    pub fn restore(&mut self, State { weights, optimiser }: &State) {
        assert_eq!(weights.len(), self.len, "wrong number of weights");
        self.gpu.write(&self.values, 0, weights);
        for (buffer, moment) in self.moments.iter().zip(&optimiser.moments) {
            self.gpu.write(buffer, 0, moment);
        }
        self.steps = optimiser.steps;
    }
}
