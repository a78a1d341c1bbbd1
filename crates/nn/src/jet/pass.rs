//! One tile of points through a network and back. Each layer's values are held as
//! `[group][stream][neuron][point]`.

use fearless_simd::{Level, dispatch, prelude::*};

use super::kernel::{
    Blocks, Matrix, combine, correlate, drain_lanes, fold_onto, multiply, outer, squash,
};
use super::{Dense, Jets, Mlp};
use crate::Real;
use crate::vector::{Buffer, lanes};

/// The most points in a pass, which keeps it in the cache.
pub const TILE: usize = 64;

/// What a reverse pass leaves.
pub enum Sink<'a, T> {
    /// The gradient by the weights, summed over the points and kept until it is taken.
    Gradient,
    /// The gradients by the weights and by the inputs.
    GradientAndInputs,
    /// The gradient by the inputs alone.
    Inputs,
    /// Each point's own gradient, at `[weight * stride + point]`. A whole tile may be written.
    Rows { values: &'a mut [T], stride: usize },
}

/// The working memory for one shape of network.
pub struct Pass<T> {
    level: Level,
    layers: Vec<Dense>,
    /// The points in a group: two vectors.
    group: usize,
    groups: usize,
    streams: usize,
    /// The inputs, then each layer's outputs.
    values: Vec<Buffer<T>>,
    /// Those of the layer being done, and of the one below.
    adjoints: [Buffer<T>; 2],
    /// One group's sums, and its jets of tanh's slope.
    scratch: [Buffer<T>; 2],
    /// A vector of lanes for each weight's gradient.
    sums: Buffer<T>,
}

impl<T: Real> Pass<T> {
    pub fn new(mlp: &Mlp) -> Self {
        Self::at_level(mlp, Level::new())
    }

    pub fn at_level(mlp: &Mlp, level: Level) -> Self {
        Self {
            level,
            layers: mlp.layers().collect(),
            group: 2 * lanes(level) * size_of::<f32>() / size_of::<T>(),
            groups: 0,
            streams: 0,
            values: mlp.widths().iter().map(|_| Buffer::default()).collect(),
            adjoints: Default::default(),
            scratch: Default::default(),
            sums: Buffer::default(),
        }
    }

    /// Makes room for up to `TILE` points, with inputs and adjoints of zero.
    pub fn begin(&mut self, jets: &Jets, points: usize) {
        assert!((1..=TILE).contains(&points));
        (self.groups, self.streams) = (points.div_ceil(self.group), jets.streams().len());
        let size = self.groups * self.streams * self.group;
        for (layer, values) in self.layers.iter().zip(&mut self.values[1..]) {
            values.fit(size * layer.outputs);
        }
        let outputs = self.layers[self.layers.len() - 1].outputs;
        for (buffer, width) in
            [(&mut self.values[0], self.layers[0].inputs), (&mut self.adjoints[0], outputs)]
        {
            buffer.fit(size * width);
            buffer.fill(T::of(0.0));
        }
    }

    /// Where each group holds a stream of a neuron, in values of this length.
    fn places(
        &self,
        len: usize,
        neuron: usize,
        stream: usize,
    ) -> impl Iterator<Item = usize> + use<T> {
        let block = len / (self.groups * self.streams);
        (stream * block + neuron * self.group..len).step_by(self.streams * block)
    }

    fn read(&self, values: &[T], neuron: usize, stream: usize, out: &mut [f64]) {
        for (out, place) in
            out.chunks_mut(self.group).zip(self.places(values.len(), neuron, stream))
        {
            out.iter_mut().zip(&values[place..]).for_each(|(out, &value)| *out = value.into());
        }
    }

    fn write(places: impl Iterator<Item = usize>, group: usize, from: &[f64], values: &mut [T]) {
        for (from, place) in from.chunks(group).zip(places) {
            values[place..].iter_mut().zip(from).for_each(|(value, &from)| *value = T::of(from));
        }
    }

    pub fn set_input(&mut self, input: usize, stream: usize, values: &[f64]) {
        let places = self.places(self.values[0].len(), input, stream);
        Self::write(places, self.group, values, &mut self.values[0]);
    }

    pub fn output(&self, output: usize, stream: usize, out: &mut [f64]) {
        self.read(&self.values[self.layers.len()], output, stream, out);
    }

    /// The derivative of the loss by an output, at each point.
    pub fn set_adjoint(&mut self, output: usize, stream: usize, values: &[f64]) {
        let places = self.places(self.adjoints[0].len(), output, stream);
        Self::write(places, self.group, values, &mut self.adjoints[0]);
    }

    /// The derivative of the loss by an input's value, after a reverse pass that leaves it.
    pub fn input_adjoint(&self, input: usize, out: &mut [f64]) {
        self.read(&self.adjoints[0], input, 0, out);
    }

    pub fn forward(&mut self, jets: &Jets, weights: &[T]) {
        dispatch!(self.level, simd => self.forward_with(simd, jets, weights));
    }

    pub fn backward(&mut self, jets: &Jets, weights: &[T], sink: Sink<T>) {
        if matches!(sink, Sink::Gradient | Sink::GradientAndInputs) {
            self.sums.fit(self.layers[self.layers.len() - 1].biases.end * self.group / 2);
        }
        dispatch!(self.level, simd => self.backward_with(simd, jets, weights, sink));
    }

    /// Adds the gradient that has been summed since the last call.
    pub fn take_gradient(&mut self, gradient: &mut [T]) {
        dispatch!(self.level, simd => drain_lanes(simd, &mut self.sums, gradient));
    }

    #[inline(always)]
    fn forward_with<S: Simd>(&mut self, simd: S, jets: &Jets, weights: &[T]) {
        let (streams, [sums, slopes]) = (self.streams, &mut self.scratch);
        for (index, layer) in self.layers.iter().enumerate() {
            let (below, above) = self.values.split_at_mut(index + 1);
            let [narrow, block] = [layer.inputs, layer.outputs].map(|width| width * self.group);
            let matrix =
                Matrix { values: &weights[layer.matrix.clone()], row: layer.inputs, term: 1 };
            let biases = &weights[layer.biases.clone()];
            sums.fit(streams * block);
            slopes.fit(streams * block);
            let groups = below[index].chunks_exact(streams * narrow);
            for (inputs, h) in groups.zip(above[0].chunks_exact_mut(streams * block)) {
                multiply_streams(simd, matrix, inputs, sums, streams);
                if index + 1 == self.layers.len() {
                    h.copy_from_slice(sums);
                    for (values, &bias) in h.chunks_exact_mut(self.group).zip(biases) {
                        values.iter_mut().for_each(|value| *value += bias);
                    }
                    continue;
                }
                squash(simd, &sums[..block], biases, &mut h[..block]);
                for k in 0..streams {
                    if k > 0 {
                        combine(
                            simd,
                            &jets.forward[k],
                            [sums, slopes],
                            0.0,
                            &mut h[k * block..][..block],
                        );
                    }
                    if k < jets.needed_forward {
                        let slope = &mut slopes[k * block..][..block];
                        combine(simd, &jets.slope[k], [h, h], f64::from(k == 0), slope);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn backward_with<S: Simd>(&mut self, simd: S, jets: &Jets, weights: &[T], mut sink: Sink<T>) {
        let (streams, group, [sums, slopes]) = (self.streams, self.group, &mut self.scratch);
        for (index, layer) in self.layers.iter().enumerate().rev() {
            let [own, below] = &mut self.adjoints;
            let [block, wide] = [layer.inputs, layer.outputs].map(|width| width * group);
            let left = Blocks { values: own, width: layer.outputs };
            let right = Blocks { values: &self.values[index], width: layer.inputs };
            let values_of_groups = own.chunks_exact(wide).step_by(streams);
            match &mut sink {
                Sink::Gradient | Sink::GradientAndInputs => {
                    let (matrix, biases) = self.sums[layer.matrix.start * group / 2..]
                        .split_at_mut(layer.matrix.len() * group / 2);
                    simd.vectorize(
                        #[inline(always)]
                        || correlate(simd, left, right, matrix),
                    );
                    for values in values_of_groups {
                        fold_onto(simd, values, biases);
                    }
                }
                Sink::Rows { values: rows, stride } => {
                    outer(
                        simd,
                        [left, right],
                        streams,
                        &mut rows[layer.matrix.start * *stride..],
                        *stride,
                    );
                    for (first, values) in (0..).step_by(group).zip(values_of_groups) {
                        for (bias, values) in layer.biases.clone().zip(values.chunks_exact(group)) {
                            rows[bias * *stride + first..][..group].copy_from_slice(values);
                        }
                    }
                }
                Sink::Inputs => {}
            }
            if index == 0 && matches!(sink, Sink::Gradient | Sink::Rows { .. }) {
                return;
            }
            let matrix =
                Matrix { values: &weights[layer.matrix.clone()], row: 1, term: layer.inputs };
            below.fit(right.values.len());
            sums.fit(streams * block);
            slopes.fit(streams * block);
            let groups =
                own.chunks_exact(streams * wide).zip(right.values.chunks_exact(streams * block));
            for ((adjoints, h), out) in groups.zip(below.chunks_exact_mut(streams * block)) {
                multiply_streams(simd, matrix, adjoints, sums, streams);
                if index == 0 {
                    out.copy_from_slice(sums);
                    continue;
                }
                for (k, slope) in slopes.chunks_exact_mut(block).enumerate() {
                    combine(simd, &jets.slope[k], [h, h], f64::from(k == 0), slope);
                }
                for (products, out) in jets.backward.iter().zip(out.chunks_exact_mut(block)) {
                    combine(simd, products, [sums, slopes], 0.0, out);
                }
            }
            self.adjoints.swap(0, 1);
        }
    }
}

#[inline(always)]
fn multiply_streams<T: Real, S: Simd>(
    simd: S,
    matrix: Matrix<T>,
    source: &[T],
    out: &mut [T],
    streams: usize,
) {
    let (from, to) = (source.len() / streams, out.len() / streams);
    // A function of its own keeps the register allocation simple.
    simd.vectorize(
        #[inline(always)]
        || {
            for (source, out) in source.chunks_exact(from).zip(out.chunks_exact_mut(to)) {
                multiply(simd, matrix, source, out);
            }
        },
    );
}
