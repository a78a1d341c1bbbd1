//! Batches of frames through a network's stages on the device, a chunk at a time.
//!
//! As on the CPU, the backward pass replaces each stage's input by the gradient there.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use wgpu::Buffer;

use super::contraction::{Contraction, Finish, Group, Operands, Scratch};
use super::device::{Command, Gpu, Parcel};
use super::stock::Stock;
use crate::backend::Batch;
use crate::likelihood::{LEAST_LOG_VARIANCE, LN_TAU};
use crate::stage::{Operation, Stage};
use crate::{Error, Likelihood, Network, Reconstruction, Shape, pieces};

const MOST_FRAMES: usize = 4096;
/// Clips of uneven length make batches of many sizes, whose launches are not all kept.
const MOST_PROGRAMS: usize = 256;
/// The values whose losses one workgroup sums.
const LOSS_BLOCK: usize = 1024;

pub(super) struct Chain {
    gpu: Gpu,
    stages: Arc<[Stage]>,
    /// The values in a frame at the input of each stage, then at the output of the last.
    lens: Vec<usize>,
    /// Of the output, which may be reshaped after the last stage.
    channels: usize,
    weights: Buffer,
    /// The frames in the film, and the most in a chunk.
    film: usize,
    chunk: usize,
    /// For the inputs and for the targets, by the values in a frame.
    stocks: HashMap<(bool, usize), Stock>,
    contractions: HashMap<(usize, Role), Contraction>,
    scratch: Scratch,
    work: Workspace,
    /// Whether the workspace holds the activations of the whole of the last batch.
    is_traced: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Role {
    Forward,
    Backward,
    Gradient,
}

/// A list of commands that is recorded once for each size of chunk.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Program {
    /// From the stock to the outputs.
    Encode,
    /// From the gradient that is given for the outputs to that of the weights.
    Learn,
    /// From the inputs to the loss against the stock, and all the way back.
    Reconstruct(Likelihood),
}

struct Workspace {
    frames: usize,
    values: Vec<Buffer>,
    /// For the stages that find keypoints: each channel's peak, mass and point.
    softmaxes: Vec<Buffer>,
    /// The targets, or the gradient at the outputs.
    given: Buffer,
    losses: Buffer,
    programs: HashMap<(Program, usize), Vec<Command>>,
}

impl Workspace {
    fn new(gpu: &Gpu, stages: &[Stage], lens: &[usize], frames: usize) -> Self {
        let softmax = |stage: &Stage| match stage.operation {
            Operation::Keypoints => gpu.zeros(4 * frames * stage.input.channels),
            _ => gpu.zeros(0),
        };
        let outputs = frames * lens[stages.len()];
        Self {
            frames,
            values: lens.iter().map(|len| gpu.zeros(frames * len)).collect(),
            softmaxes: stages.iter().map(softmax).collect(),
            given: gpu.zeros(outputs),
            losses: gpu.zeros(outputs.div_ceil(LOSS_BLOCK)),
            programs: HashMap::new(),
        }
    }
}

impl Chain {
    pub fn new(gpu: &Gpu, network: &Network, weights: Buffer, film: usize) -> Self {
        let stages = network.stages.clone();
        let shapes = stages.iter().map(|stage| stage.input).chain([network.output()]);
        let lens = Vec::from_iter(shapes.map(|shape| shape.len()));
        Self {
            gpu: gpu.clone(),
            chunk: (gpu.room / lens.iter().sum::<usize>()).clamp(1, MOST_FRAMES),
            work: Workspace::new(gpu, &stages, &lens, 0),
            stages,
            lens,
            channels: network.output().channels,
            weights,
            film,
            stocks: HashMap::new(),
            contractions: HashMap::new(),
            scratch: Scratch::default(),
            is_traced: false,
        }
    }

    pub fn forward(&mut self, inputs: Batch) -> Result<Vec<f32>, Error> {
        let (count, last, mut outputs) = (inputs.frames.len(), self.stages.len(), vec![]);
        let start = |this: &mut Self, chunk: Range<usize>| {
            let frames = chunk.len();
            this.send_inputs(inputs, chunk);
            let wanted = [(&this.work.values[last], 0..frames * this.lens[last])];
            this.gpu.submit(&this.work.programs[&(Program::Encode, frames)], &wanted)
        };
        let pending = self.each_chunk(count, start, |values| outputs.extend(values))?;
        outputs.extend(pending.open()?);
        self.is_traced = count <= self.chunk;
        Ok(outputs)
    }

    /// Returns while the device still works.
    pub fn backward(
        &mut self,
        inputs: Batch,
        d_outputs: &[f32],
        gradient: &Buffer,
    ) -> Result<(), Error> {
        let (len, is_traced) = (self.lens[self.stages.len()], std::mem::take(&mut self.is_traced));
        assert_eq!(d_outputs.len(), inputs.frames.len() * len, "d_outputs must match the inputs");
        let mut clear = Some(Command::Clear(gradient.clone()));
        let start = |this: &mut Self, chunk: Range<usize>| {
            let frames = chunk.len();
            this.gpu.write(&this.work.given, 0, &d_outputs[chunk.start * len..chunk.end * len]);
            this.record(Program::Learn, frames, Some(gradient));
            if !is_traced {
                this.send_inputs(inputs, chunk);
            }
            let programs = [Program::Encode, Program::Learn].into_iter().skip(is_traced.into());
            let commands = programs.flat_map(|program| &this.work.programs[&(program, frames)]);
            // One value to wait for keeps a long batch from being sent faster than it is done.
            this.gpu.submit(clear.take().iter().chain(commands), &[(gradient, 0..1)])
        };
        self.each_chunk(inputs.frames.len(), start, drop)?;
        self.send_if_left(clear);
        Ok(())
    }

    pub fn reconstruct(
        &mut self,
        inputs: &[f32],
        likelihood: Likelihood,
        targets: Batch,
        gradient: &Buffer,
        meanwhile: &mut dyn FnMut(),
    ) -> Result<Reconstruction, Error> {
        let (len, count) = (self.lens[0], targets.frames.len());
        assert_eq!(inputs.len(), count * len, "inputs must match the targets");
        self.is_traced = false;
        let target_len = self.lens[self.stages.len()] / likelihood.outputs_per_value();
        let mut clear = Some(Command::Clear(gradient.clone()));
        let start = |this: &mut Self, chunk: Range<usize>| {
            let (frames, program) = (chunk.len(), Program::Reconstruct(likelihood));
            this.gpu.write(&this.work.values[0], 0, &inputs[chunk.start * len..chunk.end * len]);
            this.record(program, frames, Some(gradient));
            let given = this.work.given.clone();
            this.stock(true, target_len).send(targets, chunk, &given);
            let Workspace { values, losses, programs, .. } = &this.work;
            let blocks = (frames * target_len).div_ceil(LOSS_BLOCK);
            let wanted = [(&values[0], 0..frames * len), (losses, 0..blocks)];
            this.gpu.submit(clear.take().iter().chain(&programs[&(program, frames)]), &wanted)
        };
        let (mut found, most) = (Reconstruction { loss: 0.0, d_inputs: vec![] }, self.chunk * len);
        let mut take = |values: Vec<f32>| {
            let (d_inputs, losses) = values.split_at(most.min(inputs.len() - found.d_inputs.len()));
            found.d_inputs.extend(d_inputs);
            found.loss += losses.iter().copied().map(f64::from).sum::<f64>();
        };
        let pending = self.each_chunk(count, start, &mut take)?;
        self.send_if_left(clear);
        meanwhile();
        take(pending.open()?);
        Ok(found)
    }

    /// An empty batch has no first chunk to carry the command.
    fn send_if_left(&self, command: Option<Command>) {
        if let Some(command) = command {
            self.gpu.submit([&command], &[]);
        }
    }

    /// Starts each chunk before it takes the results of the one before. The last is left pending.
    fn each_chunk(
        &mut self,
        count: usize,
        mut start: impl FnMut(&mut Self, Range<usize>) -> Parcel,
        mut take: impl FnMut(Vec<f32>),
    ) -> Result<Parcel, Error> {
        if self.work.frames < count.min(self.chunk) {
            self.work = Workspace::new(&self.gpu, &self.stages, &self.lens, count.min(self.chunk));
        }
        let mut chunks = pieces(count, self.chunk);
        let Some(first) = chunks.next() else { return Ok(self.gpu.submit([], &[])) };
        let mut pending = start(self, first);
        for chunk in chunks {
            take(std::mem::replace(&mut pending, start(self, chunk)).open()?);
        }
        Ok(pending)
    }

    fn stock(&mut self, of_targets: bool, len: usize) -> &mut Stock {
        let fresh = || Stock::new(&self.gpu, len, self.film, self.chunk);
        self.stocks.entry((of_targets, len)).or_insert_with(fresh)
    }

    fn send_inputs(&mut self, inputs: Batch, chunk: Range<usize>) {
        self.record(Program::Encode, chunk.len(), None);
        let to = self.work.values[0].clone();
        self.stock(false, self.lens[0]).send(inputs, chunk, &to);
    }

    fn record(&mut self, program: Program, frames: usize, gradient: Option<&Buffer>) {
        if self.work.programs.contains_key(&(program, frames)) {
            return;
        } else if self.work.programs.len() >= MOST_PROGRAMS {
            self.work.programs.retain(|&(_, own), _| own == frames);
        }
        let (last, given) = (self.stages.len(), self.work.given.clone());
        let [input, output] = [0, last].map(|i| self.work.values[i].clone());
        let mut commands = vec![match program {
            Program::Encode => self.stock(false, self.lens[0]).gather(frames, &input),
            Program::Learn => {
                Command::Copy { from: given, to: output, len: frames * self.lens[last] }
            }
            Program::Reconstruct(likelihood) => {
                let len = self.lens[last] / likelihood.outputs_per_value();
                self.stock(true, len).gather(frames, &given)
            }
        }];
        if program != Program::Learn {
            commands.extend((0..last).flat_map(|i| self.ahead(i, frames)));
        }
        if let Program::Reconstruct(likelihood) = program {
            commands.push(self.loss(likelihood, frames));
        }
        if let Some(gradient) = gradient {
            for i in (0..last).rev() {
                commands.extend(self.learn(i, frames, gradient));
                if i > 0 || program != Program::Learn {
                    commands.extend(self.back(i, frames));
                }
            }
        }
        self.work.programs.insert((program, frames), commands);
    }

    /// Takes a stage forward.
    fn ahead(&mut self, i: usize, frames: usize) -> Vec<Command> {
        let Stage { biases, relu, .. } = &self.stages[i];
        let finish = match biases.len() {
            0 => Finish::Store,
            count => Finish::Bias { start: biases.start, count, relu: *relu },
        };
        self.carry(i, Role::Forward, frames, finish)
    }

    /// Takes the gradient at a stage's output back to its input.
    fn back(&mut self, i: usize, frames: usize) -> Vec<Command> {
        let finish = if self.stages[i].gated { Finish::Gate } else { Finish::Store };
        self.carry(i, Role::Backward, frames, finish)
    }

    fn carry(&mut self, i: usize, role: Role, frames: usize, finish: Finish) -> Vec<Command> {
        let (gpu, stage, backward) = (&self.gpu, &self.stages[i], role == Role::Backward);
        let [from, to] = if backward { [i + 1, i] } else { [i, i + 1] };
        let (a, b, c) = (&self.work.values[from], &self.weights, &self.work.values[to]);
        let (b_start, made) = (stage.weights.start, 0..frames * self.lens[to]);
        let operands = Operands { a, b, c, b_start, made, finish };
        if let Some(stencil) = &stage.stencil {
            let product = self.contractions.entry((i, role)).or_insert_with(|| match backward {
                true => Contraction::product(gpu, &stencil.transposed(), true),
                false => Contraction::product(gpu, stencil, false),
            });
            return product.launch(gpu, frames, &operands, &mut self.scratch);
        }
        let Operation::Keypoints = stage.operation else { return vec![operands.fold(gpu, 1)] };
        let Shape { height, width, channels } = stage.input;
        let job = gpu.job(&[frames, height, width, channels, stage.gated.into()]);
        let (kernel, workgroups) = match backward {
            true => (include_str!("shaders/softmax_back.wgsl"), operands.made.len().div_ceil(256)),
            false => (include_str!("shaders/softmax.wgsl"), frames * channels.div_ceil(8)),
        };
        let source = [include_str!("shaders/keypoints.wgsl"), kernel];
        vec![gpu.launch(&source, &[&job, a, c, &self.work.softmaxes[i]], workgroups)]
    }

    /// Adds to the gradient of a stage's weights and biases, which lie side by side.
    fn learn(&mut self, i: usize, frames: usize, gradient: &Buffer) -> Vec<Command> {
        let Stage { stencil, output, weights, biases, .. } = &self.stages[i];
        if biases.is_empty() {
            return vec![];
        }
        let contraction = self.contractions.entry((i, Role::Gradient)).or_insert_with(|| {
            let mut groups = stencil.as_ref().map_or(vec![], Group::weights);
            groups.push(Group::biases(0, output.len() / biases.len(), biases.len(), weights.len()));
            Contraction::gradient(&self.gpu, groups)
        });
        let (a, b) = (&self.work.values[i], &self.work.values[i + 1]);
        let made = biases.start - weights.len()..biases.end;
        let operands = Operands { a, b, c: gradient, b_start: 0, made, finish: Finish::Add };
        contraction.launch(&self.gpu, frames, &operands, &mut self.scratch)
    }

    /// Sums the losses in blocks, and replaces the outputs by their gradient.
    fn loss(&self, likelihood: Likelihood, frames: usize) -> Command {
        let (last, per_value) = (self.stages.len(), likelihood.outputs_per_value());
        let count = frames * self.lens[last] / per_value;
        let constants = format!(
            "const BLOCK = {LOSS_BLOCK}u; const LEAST_LOG_VARIANCE = {LEAST_LOG_VARIANCE:?}f; \
             const LN_TAU = {LN_TAU:?}f;"
        );
        let job = self.gpu.job(&[count, self.channels / per_value, likelihood as usize]);
        let buffers = [&job, &self.work.given, &self.work.values[last], &self.work.losses];
        let source = [&constants, include_str!("shaders/loss.wgsl")];
        self.gpu.launch(&source, &buffers, count.div_ceil(LOSS_BLOCK))
    }
}
