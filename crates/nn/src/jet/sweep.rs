//! Points through a perceptron and back, on any processor.

use super::{Jets, Pass, Sink, TILE};
use crate::Real;

/// One network's jets at a tile of points. A column holds a value for each point.
pub trait Sweep<T>: Send {
    /// The most points in a tile.
    fn tile(&self) -> usize;
    /// Starts a tile, with inputs and adjoints of zero.
    fn begin(&mut self, points: usize);
    fn set_input(&mut self, input: usize, stream: usize, column: &[f64]);
    fn forward(&mut self);
    fn output(&mut self, output: usize, stream: usize, column: &mut [f64]);
    /// The derivative of the loss by an output.
    fn set_adjoint(&mut self, output: usize, stream: usize, column: &[f64]);
    /// [`Sink::Rows`] is for the CPU alone.
    fn backward(&mut self, sink: Sink<T>);
    /// The derivative of the loss by an input's value, after a reverse pass that leaves it.
    fn input_adjoint(&mut self, input: usize, column: &mut [f64]);
    /// Hands the gradient of the tiles so far to the network.
    fn finish(&mut self);
}

/// A pass on the CPU, with what it computes.
pub struct Bound<'a, T> {
    pub(crate) pass: &'a mut Pass<T>,
    pub(crate) jets: &'a Jets,
    pub(crate) weights: &'a [T],
    pub(crate) gradient: &'a mut [T],
}

impl<T> Pass<T> {
    /// As a sweep whose gradient is not wanted.
    pub fn with<'a>(&'a mut self, jets: &'a Jets, weights: &'a [T]) -> Bound<'a, T> {
        Bound { pass: self, jets, weights, gradient: &mut [] }
    }
}

impl<T: Real> Sweep<T> for Bound<'_, T> {
    fn tile(&self) -> usize {
        TILE
    }

    fn begin(&mut self, points: usize) {
        self.pass.begin(self.jets, points);
    }

    fn set_input(&mut self, input: usize, stream: usize, column: &[f64]) {
        self.pass.set_input(input, stream, column);
    }

    fn forward(&mut self) {
        self.pass.forward(self.jets, self.weights);
    }

    fn output(&mut self, output: usize, stream: usize, column: &mut [f64]) {
        self.pass.output(output, stream, column);
    }

    fn set_adjoint(&mut self, output: usize, stream: usize, column: &[f64]) {
        self.pass.set_adjoint(output, stream, column);
    }

    fn backward(&mut self, sink: Sink<T>) {
        self.pass.backward(self.jets, self.weights, sink);
    }

    fn input_adjoint(&mut self, input: usize, column: &mut [f64]) {
        self.pass.input_adjoint(input, column);
    }

    fn finish(&mut self) {
        self.pass.take_gradient(self.gradient);
    }
}
