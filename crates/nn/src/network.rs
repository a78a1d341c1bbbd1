//! A chain of layers: its weights, and the stages that compute it.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use fearless_simd::Level;
use rand::Rng;
use rand_distr::{Distribution, StandardNormal};

use crate::layer::MAX_VALUES;
use crate::linear::{Head, Linear};
use crate::stage::{Operation, Stage};
use crate::stencil::Stencil;
use crate::{Activation, Error, Layer, Padding, Shape};

/// A named part of a network's weights, in row-major order.
///
/// Layer `n`, counted from 1, has `n.weight` and `n.bias`. A dense weight is `[inputs, outputs]`,
/// and that of either convolution is `[kernel height, kernel width, inputs, outputs]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tensor {
    pub name: String,
    pub shape: Vec<usize>,
    pub range: Range<usize>,
}

#[derive(Clone)]
pub struct Network {
    input: Shape,
    output: Shape,
    weights: Vec<f32>,
    tensors: Vec<Tensor>,
    multiply_adds: usize,
    pub(crate) level: Level,
    pub(crate) stages: Arc<[Stage]>,
    /// The most frames that go through the stages together.
    pub(crate) chunk: usize,
    /// Differs whenever the weights may, which tells a trace that what it holds is stale.
    pub(crate) version: u64,
}

impl Network {
    /// Builds a network with random weights: He's scale before a ReLU and LeCun's elsewhere.
    pub fn new(input: Shape, layers: &[Layer], rng: &mut impl Rng) -> Result<Self, Error> {
        Self::with_level(Level::new(), input, layers, rng)
    }

    /// As [`Network::new`], on one of the [`simd_levels`](crate::simd_levels).
    pub fn with_level(
        level: Level,
        input: Shape,
        layers: &[Layer],
        rng: &mut impl Rng,
    ) -> Result<Self, Error> {
        if !(1..=MAX_VALUES).contains(&input.len()) {
            return Err(Error::Input(input));
        }
        let mut shapes = vec![input];
        for (i, layer) in layers.iter().enumerate() {
            shapes.push(layer.output(i + 1, shapes[i])?);
        }
        let stencils: Vec<_> =
            layers.iter().zip(shapes.windows(2)).map(|(l, s)| stencil(l, s[0], s[1])).collect();
        let mut network = Self {
            input,
            output: shapes[layers.len()],
            weights: Vec::new(),
            tensors: Vec::new(),
            multiply_adds: stencils.iter().flatten().map(|(s, _)| s.multiply_adds()).sum(),
            level,
            stages: Arc::new([]),
            chunk: chunk(&shapes, stencils.iter().flatten().map(|(stencil, _)| stencil)),
            version: next_version(),
        };

        let mut stages: Vec<Stage> = Vec::new();
        for (i, (layer, linear)) in layers.iter().zip(stencils).enumerate() {
            let mut stage = network.plain_stage(shapes[i], shapes[i + 1], stages.last());
            match (layer, linear) {
                (_, Some((stencil, activation))) => {
                    stage.relu = activation == Activation::Relu;
                    stage.operation = network.product(&stencil, stages.last_mut());
                    network.add_weights(&mut stage, i + 1, layer, &stencil, rng);
                    stage.stencil = Some(stencil);
                }
                (Layer::Keypoints, _) => {
                    stage.operation = Operation::Keypoints;
                    stage.worth_keeping = true;
                }
                (Layer::Offset, _) => {
                    let Shape { height, width, channels } = stage.input;
                    stage.biases = network.add_tensor(i + 1, "bias", vec![height, width, channels]);
                }
                _ => continue,
            }
            stages.push(stage);
        }
        // The stage after a ReLU takes the gradient through it, so there must be one.
        if stages.last().is_none_or(|stage| stage.relu) {
            stages.push(network.plain_stage(network.output, network.output, stages.last()));
        }
        network.stages = stages.into();
        Ok(network)
    }

    pub fn input(&self) -> Shape {
        self.input
    }

    pub fn output(&self) -> Shape {
        self.output
    }

    /// All weights and biases, as [`Network::tensors`] describes. Gradients have the same layout.
    pub fn weights(&self) -> &[f32] {
        &self.weights
    }

    pub fn weights_mut(&mut self) -> &mut [f32] {
        self.version = next_version();
        &mut self.weights
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        self.tensors.clone()
    }

    /// The multiply-adds that take one frame forward through the dense and convolutional layers.
    pub fn multiply_adds(&self) -> usize {
        self.multiply_adds
    }

    /// A stage that copies its input.
    fn plain_stage(&self, input: Shape, output: Shape, before: Option<&Stage>) -> Stage {
        Stage {
            level: self.level,
            operation: Operation::Offset,
            stencil: None,
            input,
            output,
            gated: before.is_some_and(|stage| stage.relu),
            relu: false,
            before_head: false,
            worth_keeping: false,
            weights: 0..0,
            biases: 0..0,
        }
    }

    fn product(&self, stencil: &Stencil, before: Option<&mut Stage>) -> Operation {
        if let Some(before) = before
            && before.relu
            && before.output == stencil.source
            && let Some(head) = Head::new(self.level, stencil, self.chunk)
        {
            before.before_head = true;
            return Operation::Head(Box::new(head));
        }
        Operation::Linear(Box::new(Linear::new(self.level, stencil, self.chunk)))
    }

    fn add_weights(
        &mut self,
        stage: &mut Stage,
        number: usize,
        layer: &Layer,
        stencil: &Stencil,
        rng: &mut impl Rng,
    ) {
        let (inputs, outputs) = (stencil.source.channels, stencil.target.channels);
        let window = if let Layer::Dense { .. } = layer { &[][..] } else { &stencil.kernel };
        stage.weights = self.add_tensor(number, "weight", [window, &[inputs, outputs]].concat());
        stage.biases = self.add_tensor(number, "bias", vec![outputs]);

        let fan_in = (stencil.multiply_adds() as f32 / stage.output.len() as f32).max(1.0);
        // A round trip to memory costs a value about as much as this many multiply-adds.
        stage.worth_keeping = fan_in >= 32.0;
        let scale = (if stage.relu { 2.0 } else { 1.0 } / fan_in).sqrt();
        for weight in &mut self.weights[stage.weights.clone()] {
            *weight = scale * Distribution::<f32>::sample(&StandardNormal, rng);
        }
    }

    fn add_tensor(&mut self, layer: usize, role: &str, shape: Vec<usize>) -> Range<usize> {
        let range = self.weights.len()..self.weights.len() + shape.iter().product::<usize>();
        self.weights.resize(range.end, 0.0);
        self.tensors.push(Tensor { name: format!("{layer}.{role}"), shape, range: range.clone() });
        range
    }
}

/// The joins and the activation of a layer that has weights to multiply by.
fn stencil(layer: &Layer, input: Shape, output: Shape) -> Option<(Stencil, Activation)> {
    match *layer {
        Layer::Dense { activation, .. } => {
            let flat = Shape::flat(input.len());
            Some((Stencil::convolution(flat, output, [1, 1], [1, 1], Padding::Valid), activation))
        }
        Layer::Conv { kernel, stride, padding, activation, .. } => {
            Some((Stencil::convolution(input, output, kernel, stride, padding), activation))
        }
        Layer::ConvTranspose { kernel, stride, activation, .. } => {
            let reverse = Stencil::convolution(output, input, kernel, stride, Padding::Same);
            Some((reverse.transposed(), activation))
        }
        Layer::Reshape(_) | Layer::Keypoints | Layer::Offset => None,
    }
}

/// As many frames as keep their activations in the second-level cache. Weights that overflow it
/// anyway get more, to repay fetching them.
fn chunk<'a>(shapes: &[Shape], stencils: impl Iterator<Item = &'a Stencil>) -> usize {
    const CACHED_VALUES: usize = 180_000;
    let weights: usize = stencils.map(|s| s.taps() * s.source.channels * s.target.channels).sum();
    let frame: usize = shapes.iter().map(Shape::len).sum();
    match weights.clamp(CACHED_VALUES, 1 << 21) / frame {
        frames @ 24.. => frames.min(192) / 24 * 24,
        frames => frames.max(1),
    }
}

fn next_version() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
