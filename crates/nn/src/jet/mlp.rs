//! The shape of a multilayer perceptron with tanh units and a linear last layer.

use std::ops::Range;

use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

/// Its weights are one list: for each layer a matrix, `[output][input]`, and then the biases.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mlp {
    /// From the inputs to the outputs.
    widths: Vec<usize>,
}

/// Where one layer lies among the weights.
#[derive(Clone, Debug)]
pub struct Dense {
    pub inputs: usize,
    pub outputs: usize,
    pub matrix: Range<usize>,
    pub biases: Range<usize>,
}

impl Mlp {
    pub fn new(inputs: usize, hidden: &[usize], outputs: usize) -> Self {
        let widths = [&[inputs], hidden, &[outputs]].concat();
        assert!(!widths.contains(&0), "a layer has no neurons");
        Self { widths }
    }

    pub fn widths(&self) -> &[usize] {
        &self.widths
    }

    pub fn layers(&self) -> impl Iterator<Item = Dense> {
        self.widths.array_windows().scan(0, |next, &[inputs, outputs]| {
            let matrix = *next..*next + inputs * outputs;
            *next = matrix.end + outputs;
            Some(Dense { inputs, outputs, biases: matrix.end..*next, matrix })
        })
    }

    /// The number of weights.
    pub fn size(&self) -> usize {
        self.layers().last().map_or(0, |layer| layer.biases.end)
    }

    /// Glorot's normal start, with biases of this standard deviation in the hidden layers.
    pub fn start(&self, bias_sd: f64, random: &mut impl Rng) -> Vec<f64> {
        let mut weights = vec![0.0; self.size()];
        for Dense { inputs, outputs, matrix, biases } in self.layers() {
            let bias_sd = if biases.end == weights.len() { 0.0 } else { bias_sd };
            for (range, sd) in
                [(matrix, (2.0 / (inputs + outputs) as f64).sqrt()), (biases, bias_sd)]
            {
                weights[range]
                    .fill_with(|| sd * random.sample::<f64, _>(rand_distr::StandardNormal));
            }
        }
        weights
    }

    /// Writes a network that is as deep and no wider into `weights`, which then compute the same
    /// function. The neurons that it lacks keep their incoming weights, ready to be used.
    pub fn embed(&self, weights: &mut [f64], smaller: &Self, its_weights: &[f64]) {
        for (layer, part) in self.layers().zip(smaller.layers()) {
            let rows = weights[layer.matrix].chunks_mut(layer.inputs);
            for (row, own) in rows.zip(its_weights[part.matrix].chunks(part.inputs)) {
                row.fill(0.0);
                row[..own.len()].copy_from_slice(own);
            }
            weights[layer.biases][..part.outputs].copy_from_slice(&its_weights[part.biases]);
        }
    }
}
