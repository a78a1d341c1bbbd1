//! A GPU as a back end, through wgpu.
//!
//! Each call records its launches once for a size of batch, and then sends them as one submission.
//! Every sum has a fixed order, so one GPU gives the same bits each time.

mod chain;
mod contraction;
mod device;
mod jets;
mod learner;
mod stock;
mod weights;

use std::ops::Range;

use crate::backend::{Adapter, Backend, Batch, Fill, Learner, Perceptron};
use crate::jet::{Jets, Mlp};
use crate::{Error, Network, pieces};
pub(crate) use device::Gpu;

/// While the CPU works out the loss of one share of the points, the GPU has another.
const MOST_SHARES: usize = 4;

impl Backend for Gpu {
    fn adapter(&self) -> Option<&Adapter> {
        Some(&self.adapter)
    }

    fn forward(&self, network: &Network, count: usize, fill: Fill) -> Result<Vec<f32>, Error> {
        let mut chain = chain::Chain::new(self, network, self.holding(network.weights()), 0);
        chain.forward(Batch { frames: &Vec::from_iter(0..count), fill })
    }

    fn learner(&self, network: &Network, frames: usize) -> Box<dyn Learner> {
        Box::new(learner::Trained::layers(self, network, frames))
    }

    fn shares(&self, points: usize) -> Vec<Range<usize>> {
        let shares = points.div_ceil(jets::MOST_POINTS).clamp(1, MOST_SHARES);
        pieces(points, points.div_ceil(shares).max(1)).collect()
    }

    fn perceptron(&self, mlp: &Mlp, shares: &[(&Jets, usize)]) -> Box<dyn Perceptron> {
        Box::new(learner::Trained::passes(self, mlp, shares))
    }

    fn close(&self) {
        self.destroy();
    }
}
