//! A tile of points through a perceptron on the device: one launch for all its layers each way, and
//! one contraction for all their gradients. Each layer's values are held as `[stream][point][neuron]`.

use std::collections::HashMap;
use std::fmt::Write;
use std::ops::Range;

use wgpu::Buffer;

use super::contraction::{Contraction, Finish, Group, Operands, Scratch};
use super::device::{Command, Gpu, Parcel, words};
use super::weights::Weights;
use crate::jet::algebra::Product;
use crate::jet::{Dense, Jets, Mlp, Sink, Sweep};

pub(super) const MOST_POINTS: usize = 16_384;

pub(super) struct Pass {
    gpu: Gpu,
    layers: Vec<Dense>,
    streams: usize,
    /// The kernel's source, but for its direction.
    kernel: String,
    tile: usize,
    points: usize,
    weights: Buffer,
    /// The network's gradient, and this pass's part of it.
    gradient: (Buffer, Range<usize>),
    values: Buffer,
    /// Where the values and the adjoints of the inputs lie, and then those of each layer's outputs.
    starts: Vec<[usize; 2]>,
    contraction: Contraction,
    scratch: Scratch,
    /// By the points in the tile.
    programs: HashMap<usize, Program>,
    inputs: Vec<f32>,
    adjoints: Vec<f32>,
    outputs: Awaited,
    input_adjoints: Awaited,
}

struct Program {
    forward: Command,
    /// As far as the first layer's outputs, and as far as its inputs.
    backward: [Command; 2],
    gradient: Vec<Command>,
}

/// Values that are waited for only if they are read.
#[derive(Default)]
struct Awaited {
    parcel: Option<Parcel>,
    values: Vec<f32>,
}

impl Awaited {
    /// After a failure the column is NaN, and the network reports why when it is next saved.
    fn read(&mut self, start: usize, stride: usize, column: &mut [f64]) {
        if let Some(parcel) = self.parcel.take() {
            self.values = parcel.open().unwrap_or_default();
        }
        let Some(values) = self.values.get(start..).filter(|values| !values.is_empty()) else {
            return column.fill(f64::NAN);
        };
        column.iter_mut().zip(values.chunks(stride)).for_each(|(out, row)| *out = row[0].into());
    }
}

fn write(column: &[f64], values: &mut [f32], stride: usize) {
    values.chunks_mut(stride).zip(column).for_each(|(row, &value)| row[0] = value as f32);
}

/// The kernel for these jets. A line with `#s` is repeated for each stream and one with `#p` for
/// each four of them, so that all their values stay in registers.
fn kernel(jets: &Jets) -> String {
    let streams = jets.streams().len();
    let packs = streams.div_ceil(4);
    let mut source = format!("const STREAMS = {streams}; const PACKS = {packs};\n");
    for line in include_str!("shaders/jets.wgsl").lines() {
        let mut marks = [("#s", streams), ("#p", packs)].into_iter();
        let (mark, count) = marks.find(|(mark, _)| line.contains(mark)).unwrap_or(("#s", 1));
        source.extend((0..count).map(|i| line.replace(mark, &i.to_string()) + "\n"));
    }
    let sum = |constant: bool, products: &[Product], [left, right]: [&str; 2]| {
        let mut sum = format!("vec4f({})", u8::from(constant));
        for Product { coefficient, streams: [i, j] } in products {
            let _ = write!(sum, " + {:?}f * {left}[{i}] * {right}[{j}]", *coefficient as f32);
        }
        sum
    };
    let slope = |k: usize| format!("s[{k}] = {};\n", sum(k == 0, &jets.slope[k], ["h", "h"]));
    let value = |k: usize| format!("h[{k}] = {};\n", sum(false, &jets.forward[k], ["z", "s"]));
    let adjoint = |k: usize| format!("h[{k}] = {};\n", sum(false, &jets.backward[k], ["z", "s"]));
    let forward = String::from_iter((1..streams).map(|k| slope(k - 1) + &value(k)));
    let backward = String::from_iter((0..streams).map(slope).chain((0..streams).map(adjoint)));
    format!("{source}fn forward_rule() {{\n{forward}}}\nfn backward_rule() {{\n{backward}}}\n")
}

impl Pass {
    pub fn new(
        gpu: &Gpu,
        mlp: &Mlp,
        jets: &Jets,
        points: usize,
        weights: &Weights,
        part: usize,
    ) -> Self {
        let (layers, streams) = (Vec::from_iter(mlp.layers()), jets.streams().len());
        let per_point = 2 * streams * mlp.widths().iter().sum::<usize>();
        let tile = (gpu.room / 2 / per_point).min(points).clamp(1, MOST_POINTS);
        let (mut starts, mut end) = (vec![], 0);
        for size in mlp.widths().iter().map(|width| streams * tile * width) {
            starts.push([end, end + size]);
            end += 2 * size;
        }
        let groups = layers.iter().zip(starts.array_windows()).flat_map(|(layer, [below, own])| {
            let matrix = Group {
                pixels: vec![[own[1], below[0]]],
                repeats: streams,
                repeat_strides: [layer.outputs, layer.inputs],
                taps: vec![[0, layer.matrix.start]],
                channels: layer.outputs,
                columns: layer.inputs,
                weight_strides: [layer.inputs, 1],
                ones: false,
            };
            [matrix, Group::biases(own[1], 1, layer.outputs, layer.biases.start)]
        });
        Self {
            gpu: gpu.clone(),
            contraction: Contraction::gradient(gpu, groups.collect()),
            layers,
            streams,
            kernel: kernel(jets),
            tile,
            points: 0,
            weights: weights.values.clone(),
            gradient: (weights.gradient.clone(), part * mlp.size()..(part + 1) * mlp.size()),
            values: gpu.zeros(end),
            starts,
            scratch: Scratch::default(),
            programs: HashMap::new(),
            inputs: vec![],
            adjoints: vec![],
            outputs: Awaited::default(),
            input_adjoints: Awaited::default(),
        }
    }

    /// The number of the network's inputs, and of its outputs.
    fn ends(&self) -> [usize; 2] {
        [self.layers[0].inputs, self.layers[self.layers.len() - 1].outputs]
    }

    fn record(&mut self) -> Program {
        let (gpu, count) = (&self.gpu, self.layers.len());
        let layers = || self.layers.iter().zip(self.starts.array_windows()).enumerate();
        let ahead = layers().flat_map(|(i, (layer, [below, own]))| {
            let (Dense { inputs, outputs, matrix, biases }, is_hidden) = (layer, i + 1 < count);
            [below[0], *inputs, own[0], *outputs, matrix.start, biases.start, is_hidden.into()]
        });
        let back = layers().rev().flat_map(|(i, (layer, [below, own]))| {
            let Dense { inputs, outputs, matrix, .. } = layer;
            [own[1], *outputs, below[1], *inputs, matrix.start, below[0], (i > 0).into()]
        });
        let [ahead, back] =
            [Vec::from_iter(ahead), back.collect()].map(|own| gpu.holding(&words(&own)));
        let launch = |backward: bool, layers: &Buffer, count: usize| {
            let buffers = [&gpu.job(&[self.points, count]), layers, &self.weights, &self.values];
            let source = [&format!("const BACKWARD = {backward};")[..], &self.kernel];
            gpu.launch(&source, &buffers, self.points.div_ceil(16))
        };
        let (a, (c, made)) = (&self.values, self.gradient.clone());
        let operands = Operands { a, b: a, c: &c, b_start: 0, made, finish: Finish::Add };
        Program {
            forward: launch(false, &ahead, count),
            backward: [count - 1, count].map(|count| launch(true, &back, count)),
            gradient: self.contraction.launch(gpu, self.points, &operands, &mut self.scratch),
        }
    }
}

impl Sweep<f32> for &mut Pass {
    fn tile(&self) -> usize {
        self.tile
    }

    fn begin(&mut self, points: usize) {
        assert!((1..=self.tile).contains(&points));
        self.points = points;
        if !self.programs.contains_key(&points) {
            let program = self.record();
            self.programs.insert(points, program);
        }
        let [inputs, outputs] = self.ends().map(|width| self.streams * points * width);
        for (values, len) in [(&mut self.inputs, inputs), (&mut self.adjoints, outputs)] {
            values.clear();
            values.resize(len, 0.0);
        }
    }

    fn set_input(&mut self, input: usize, stream: usize, column: &[f64]) {
        let ([width, _], points) = (self.ends(), self.points);
        write(column, &mut self.inputs[stream * points * width + input..], width);
    }

    fn forward(&mut self) {
        self.gpu.write(&self.values, self.starts[0][0], &self.inputs);
        let [start, _] = self.starts[self.layers.len()];
        let wanted = [(&self.values, start..start + self.adjoints.len())];
        self.outputs.parcel =
            Some(self.gpu.submit([&self.programs[&self.points].forward], &wanted));
    }

    fn output(&mut self, output: usize, stream: usize, column: &mut [f64]) {
        let ([_, width], points) = (self.ends(), self.points);
        self.outputs.read(stream * points * width + output, width, column);
    }

    fn set_adjoint(&mut self, output: usize, stream: usize, column: &[f64]) {
        let ([_, width], points) = (self.ends(), self.points);
        write(column, &mut self.adjoints[stream * points * width + output..], width);
    }

    fn backward(&mut self, sink: Sink<f32>) {
        let (learns, to_inputs) = match sink {
            Sink::Gradient => (true, false),
            Sink::GradientAndInputs => (true, true),
            Sink::Inputs => (false, true),
            Sink::Rows { .. } => unreachable!("Gauss-Newton stays on the CPU"),
        };
        self.gpu.write(&self.values, self.starts[self.layers.len()][1], &self.adjoints);
        let Program { backward, gradient, .. } = &self.programs[&self.points];
        let gradient = gradient.iter().filter(|_| learns);
        let commands = std::iter::once(&backward[usize::from(to_inputs)]).chain(gradient);
        let [_, start] = self.starts[0];
        let wanted =
            to_inputs.then_some((&self.values, start..start + self.points * self.ends()[0]));
        self.input_adjoints.parcel = Some(self.gpu.submit(commands, wanted.as_slice()));
    }

    fn input_adjoint(&mut self, input: usize, column: &mut [f64]) {
        let [width, _] = self.ends();
        self.input_adjoints.read(input, width, column);
    }

    /// Each tile's gradient is there already.
    fn finish(&mut self) {}
}
