//! The CPU as a back end.

use std::ops::Range;

use crate::backend::{
    Adapter, Backend, Batch, Fill, Learner, Perceptron, Restraint, State, Trainee,
};
use crate::jet::{Bound, Jets, Mlp, Pass, Sweep, TILE};
use crate::{Adam, Error, Likelihood, Network, Reconstruction, Trace};

pub(crate) struct Cpu;

struct Layers {
    network: Network,
    trace: Trace,
    gradient: Vec<f32>,
    optimiser: Adam,
}

struct Passes {
    state: State,
    /// Each with its own gradient.
    shares: Vec<(Jets, Pass<f32>, Vec<f32>)>,
}

impl Backend for Cpu {
    fn adapter(&self) -> Option<&Adapter> {
        None
    }

    fn forward(&self, network: &Network, count: usize, fill: Fill) -> Result<Vec<f32>, Error> {
        Ok(network.forward(count, fill))
    }

    fn learner(&self, network: &Network, _: usize) -> Box<dyn Learner> {
        let len = network.weights().len();
        let (network, trace) = (network.clone(), Trace::default());
        Box::new(Layers { network, trace, gradient: vec![0.0; len], optimiser: Adam::new(len) })
    }

    /// They shrink towards the end, so that threads which take them in turn finish together.
    fn shares(&self, points: usize) -> Vec<Range<usize>> {
        let mut first = 0;
        Vec::from_iter(std::iter::from_fn(|| {
            let size = ((points - first) / 6).min(32 * TILE).max(points / 64 + 1);
            let range = first..points.min(first + size.next_multiple_of(TILE));
            first = range.end;
            (!range.is_empty()).then_some(range)
        }))
    }

    fn perceptron(&self, mlp: &Mlp, shares: &[(&Jets, usize)]) -> Box<dyn Perceptron> {
        let zeros = vec![0.0; mlp.size()];
        let shares = shares.iter().map(|&(jets, _)| (jets.clone(), Pass::new(mlp), zeros.clone()));
        Box::new(Passes { shares: shares.collect(), state: State::new(zeros) })
    }
}

impl Restraint {
    fn add(self, weights: &[f32], gradient: &mut [f32]) {
        let pairs = gradient.iter_mut().zip(weights).rev().take(self.last);
        pairs.for_each(|(slope, weight)| *slope += self.precision * weight);
    }
}

impl Trainee for Layers {
    fn step(&mut self, rate: f32, restraint: Restraint) {
        restraint.add(self.network.weights(), &mut self.gradient);
        self.optimiser.step(self.network.weights_mut(), &self.gradient, rate);
    }

    fn gradient(&self) -> Result<Vec<f32>, Error> {
        Ok(self.gradient.clone())
    }

    fn save(&self) -> Result<State, Error> {
        Ok(State { weights: self.network.weights().into(), optimiser: self.optimiser.clone() })
    }

    fn restore(&mut self, state: &State) {
        self.network.weights_mut().copy_from_slice(&state.weights);
        self.optimiser.clone_from(&state.optimiser);
    }
}

impl Learner for Layers {
    fn forward(&mut self, inputs: Batch) -> Result<Vec<f32>, Error> {
        Ok(self.network.forward_traced(inputs.frames.len(), inputs.fill, &mut self.trace))
    }

    fn backward(&mut self, inputs: Batch, d_outputs: &[f32]) -> Result<(), Error> {
        self.network.backward(&mut self.trace, inputs.fill, d_outputs, &mut self.gradient);
        Ok(())
    }

    fn reconstruct(
        &mut self,
        inputs: &[f32],
        likelihood: Likelihood,
        targets: Batch,
        meanwhile: &mut (dyn FnMut() + Send),
    ) -> Result<Reconstruction, Error> {
        let Self { network, trace, gradient, .. } = self;
        let work = || network.reconstruct(inputs, likelihood, targets.fill, trace, gradient);
        Ok(rayon::join(meanwhile, work).1)
    }
}

impl Passes {
    fn total(&self) -> Vec<f32> {
        let mut total = vec![0.0; self.state.weights.len()];
        for (.., gradient) in &self.shares {
            total.iter_mut().zip(gradient).for_each(|(sum, own)| *sum += own);
        }
        total
    }
}

impl Trainee for Passes {
    fn step(&mut self, rate: f32, restraint: Restraint) {
        let mut total = self.total();
        self.shares.iter_mut().for_each(|(.., gradient)| gradient.fill(0.0));
        restraint.add(&self.state.weights, &mut total);
        self.state.optimiser.step(&mut self.state.weights, &total, rate);
    }

    fn gradient(&self) -> Result<Vec<f32>, Error> {
        Ok(self.total())
    }

    fn save(&self) -> Result<State, Error> {
        Ok(self.state.clone())
    }

    fn restore(&mut self, state: &State) {
        self.state.clone_from(state);
    }
}

impl Perceptron for Passes {
    fn sweeps(&mut self) -> Vec<Box<dyn Sweep<f32> + '_>> {
        let weights = &self.state.weights;
        let shares = self.shares.iter_mut();
        shares
            .map(|(jets, pass, gradient)| Box::new(Bound { pass, jets, weights, gradient }) as _)
            .collect()
    }
}

#[test]
fn any_number_of_points_is_cut_into_few_shares() {
    for points in [1, 150, 10_000, 5_000_000] {
        let shares = Cpu.shares(points);
        assert!(shares.len() <= 64 && shares.into_iter().flatten().eq(0..points), "{points}");
    }
}
