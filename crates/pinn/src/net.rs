//! A network with the scales that make its inputs and outputs of order one.

use std::f64::consts::{FRAC_PI_2, PI};

use latentfem_nn::jet::{Combination, Mlp};
use serde::{Deserialize, Serialize};

use crate::Random;
use crate::points::Points;

/// An axis, or time.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub low: f64,
    pub high: f64,
    pub periodic: bool,
}

/// A field is `centre + scale × output`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Level {
    pub centre: f64,
    pub scale: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Frame {
    /// The axes, then time if there is any.
    pub variables: Vec<Variable>,
    pub axes: usize,
    /// How many standard normal inputs follow the variables.
    pub latents: usize,
    /// The network sees each of those times this.
    pub latent_scale: f64,
    /// One for each output.
    pub levels: Vec<Level>,
}

/// An input of the network: a function of one coordinate.
#[derive(Clone, Copy)]
pub(crate) struct Feature {
    pub coordinate: usize,
    centre: f64,
    rate: f64,
    /// A periodic axis enters as a cosine and a sine, so every derivative joins up.
    phase: Option<f64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Net {
    pub(crate) frame: Frame,
    pub mlp: Mlp,
    /// The weights, then the unknowns' coordinates.
    pub(crate) parameters: Vec<f64>,
}

impl Variable {
    pub fn half(self) -> f64 {
        (self.high - self.low) / 2.0
    }
}

impl Frame {
    pub(crate) fn time(&self) -> Option<Variable> {
        self.variables.get(self.axes).copied()
    }

    pub(crate) fn during(&self, [low, high]: [f64; 2]) -> Self {
        let mut frame = self.clone();
        frame.variables[self.axes] = Variable { low, high, periodic: false };
        frame
    }

    pub(crate) fn mlp(&self, hidden: &[usize]) -> Mlp {
        Mlp::new(self.features().len().max(1), hidden, self.levels.len().max(1))
    }

    pub(crate) fn features(&self) -> Vec<Feature> {
        let mut features = vec![];
        for (coordinate, &variable) in self.variables.iter().enumerate() {
            let (centre, rate) = (variable.low + variable.half(), 1.0 / variable.half());
            let phases: &[_] =
                if variable.periodic { &[Some(0.0), Some(-FRAC_PI_2)] } else { &[None] };
            features.extend(phases.iter().map(|&phase| Feature {
                coordinate,
                centre,
                rate,
                phase,
            }));
        }
        let latent =
            |coordinate| Feature { coordinate, centre: 0.0, rate: self.latent_scale, phase: None };
        features.extend((self.variables.len()..).take(self.latents).map(latent));
        features
    }
}

impl Feature {
    pub fn values(self, points: &Points) -> Vec<f64> {
        let mut column = vec![0.0; points.len()];
        self.stream(&vec![([0; 4], 1.0)], &points.coordinates[self.coordinate], &mut column);
        column
    }

    /// Sets one stream at these values of the coordinate, unless it is zero. Derivatives are by
    /// the variables scaled to [-1, 1].
    pub fn stream(self, stream: &Combination, values: &[f64], out: &mut [f64]) -> bool {
        let mut is_set = false;
        for &(orders, coefficient) in stream {
            let order = orders.get(self.coordinate).copied().unwrap_or(0);
            if order != orders.iter().sum::<u8>() || self.phase.is_none() && order > 1 {
                continue;
            }
            if !std::mem::replace(&mut is_set, true) {
                out.fill(0.0);
            }
            let pairs =
                out.iter_mut().zip(values.iter().map(|value| (value - self.centre) * self.rate));
            match self.phase {
                None if order == 0 => pairs.for_each(|(out, x)| *out += coefficient * x),
                None => pairs.for_each(|(out, _)| *out += coefficient),
                Some(phase) => {
                    let (size, phase) =
                        (coefficient * PI.powi(order.into()), phase + f64::from(order) * FRAC_PI_2);
                    pairs.for_each(|(out, x)| *out += size * (PI * x + phase).cos());
                }
            }
        }
        is_set
    }
}

impl Net {
    /// With random weights, and outputs near their centres.
    pub(crate) fn new(
        frame: Frame,
        hidden: &[usize],
        unknowns: &[f64],
        random: &mut Random,
    ) -> Self {
        let mlp = frame.mlp(hidden);
        let mut parameters = mlp.start(0.3, random);
        let layers: Vec<_> = mlp.layers().collect();
        let first = &layers[0];
        // Glorot's rule would leave the first layer almost linear, since it has few inputs.
        let gain =
            ((first.inputs + first.outputs) as f64 / 2.0 / frame.variables.len().max(1) as f64)
                .sqrt();
        parameters[first.matrix.clone()].iter_mut().for_each(|weight| *weight *= gain);
        parameters[layers[layers.len() - 1].matrix.clone()]
            .iter_mut()
            .for_each(|weight| *weight *= 0.1);
        parameters.extend(unknowns);
        Self { frame, mlp, parameters }
    }

    pub fn weights(&self) -> &[f64] {
        &self.parameters[..self.mlp.size()]
    }

    pub(crate) fn unknowns(&self) -> &[f64] {
        &self.parameters[self.mlp.size()..]
    }

    /// The same function from wider layers, and perhaps with more latents, which it ignores.
    pub(crate) fn grown(&self, frame: Frame, hidden: &[usize], random: &mut Random) -> Self {
        let mut grown = Self::new(frame, hidden, self.unknowns(), random);
        grown.mlp.embed(&mut grown.parameters, &self.mlp, &self.parameters);
        grown
    }

    /// The same function under other levels.
    pub(crate) fn relevel(&mut self, levels: Vec<Level>) {
        let last = self.mlp.layers().last().expect("a network has a layer");
        for (output, (old, new)) in self.frame.levels.iter().zip(&levels).enumerate() {
            let row =
                &mut self.parameters[last.matrix.start + output * last.inputs..][..last.inputs];
            row.iter_mut().for_each(|weight| *weight *= old.scale / new.scale);
            let bias = &mut self.parameters[last.biases.start + output];
            *bias = (old.centre + old.scale * *bias - new.centre) / new.scale;
        }
        self.frame.levels = levels;
    }
}
