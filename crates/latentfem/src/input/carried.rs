//! The filter's state at the end of a record, from which later rows carry on.

use std::sync::Arc;

use latentfem_kalman::Sparse;
use latentfem_kalman::approximate::Block;
use serde::{Deserialize, Serialize};

/// All that the readings up to some time say of the state then, given these unknowns.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Carried {
    pub unknowns: Vec<f64>,
    pub mean: Vec<f64>,
    pub covariance: Arc<Sparse>,
    pub log_likelihood: f64,
    /// In place of the covariance: its root, by rows.
    #[serde(default)]
    pub root: Option<Arc<Vec<f64>>>,
    /// How many of the root's first columns stand for what a low rank has dropped.
    #[serde(default)]
    pub shadows: usize,
    /// How much the steps have stretched an ensemble.
    #[serde(default)]
    pub stretch: f64,
}

impl Carried {
    pub fn root(&self) -> Block {
        let rows = self.mean.len();
        match &self.root {
            Some(root) => Block { rows, width: root.len() / rows, data: root.to_vec() },
            None => Block::root_of(rows, &self.covariance),
        }
    }

    pub fn lower_triangle(&self) -> Sparse {
        let Some(root) = self.root.is_some().then(|| self.root()) else {
            return self.covariance.to_vec();
        };
        let pairs = (0..root.rows).flat_map(|i| (0..=i).map(move |j| (i, j)));
        pairs.map(|(i, j)| (i, j, crate::linalg::dot(root.row(i), root.row(j)))).collect()
    }

    /// With further states, each standard normal.
    pub(super) fn with_states(&self, count: usize) -> Self {
        let (size, mut own) = (self.mean.len(), self.clone());
        own.mean.resize(size + count, 0.0);
        if let Some(root) = &self.root {
            let (width, zeros) = (root.len() / size, || std::iter::repeat(0.0));
            let old = (0..size).flat_map(|i| {
                root[i * width..][..width].iter().copied().chain(zeros().take(count))
            });
            let new =
                (0..count).flat_map(|i| (0..width + count).map(move |j| f64::from(j == width + i)));
            own.root = Some(Arc::new(old.chain(new).collect()));
        } else {
            Arc::make_mut(&mut own.covariance).extend((size..size + count).map(|i| (i, i, 1.0)));
        }
        own
    }
}
