//! Networks in training on the device.

use super::chain::Chain;
use super::device::Gpu;
use super::jets::Pass;
use super::weights::Weights;
use crate::backend::{Batch, Learner, Perceptron, Restraint, State, Trainee};
use crate::jet::{Jets, Mlp, Sweep};
use crate::{Error, Likelihood, Network, Reconstruction};

/// Weights, and the work that gives their gradient.
pub(super) struct Trained<Work> {
    weights: Weights,
    work: Work,
}

impl Trained<Chain> {
    pub fn layers(gpu: &Gpu, network: &Network, frames: usize) -> Self {
        let weights = Weights::new(gpu, network.weights(), 1);
        Self { work: Chain::new(gpu, network, weights.values.clone(), frames), weights }
    }
}

impl Trained<Vec<Pass>> {
    pub fn passes(gpu: &Gpu, mlp: &Mlp, shares: &[(&Jets, usize)]) -> Self {
        let weights = Weights::new(gpu, &vec![0.0; mlp.size()], shares.len());
        let pass = |(part, &(jets, points))| Pass::new(gpu, mlp, jets, points, &weights, part);
        Self { work: shares.iter().enumerate().map(pass).collect(), weights }
    }
}

impl<Work: Send> Trainee for Trained<Work> {
    fn step(&mut self, rate: f32, restraint: Restraint) {
        self.weights.step(rate, restraint);
    }

    fn gradient(&self) -> Result<Vec<f32>, Error> {
        self.weights.gradient()
    }

    fn save(&self) -> Result<State, Error> {
        self.weights.save()
    }

    fn restore(&mut self, state: &State) {
        self.weights.restore(state);
    }
}

impl Learner for Trained<Chain> {
    fn forward(&mut self, inputs: Batch) -> Result<Vec<f32>, Error> {
        self.work.forward(inputs)
    }

    fn backward(&mut self, inputs: Batch, d_outputs: &[f32]) -> Result<(), Error> {
        self.work.backward(inputs, d_outputs, &self.weights.gradient)
    }

    fn reconstruct(
        &mut self,
        inputs: &[f32],
        likelihood: Likelihood,
        targets: Batch,
        meanwhile: &mut (dyn FnMut() + Send),
    ) -> Result<Reconstruction, Error> {
        self.work.reconstruct(inputs, likelihood, targets, &self.weights.gradient, meanwhile)
    }
}

impl Perceptron for Trained<Vec<Pass>> {
    fn sweeps(&mut self) -> Vec<Box<dyn Sweep<f32> + '_>> {
        self.work.iter_mut().map(|pass| Box::new(pass) as _).collect()
    }
}
