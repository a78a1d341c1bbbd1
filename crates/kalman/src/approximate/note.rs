//! What the smoother keeps of one stop: some probes, as means + rows · z.

use rayon::prelude::*;

use super::block::{Block, PART, add, dot};
use super::link::Link;

pub struct Note {
    pub means: Vec<f64>,
    pub width: usize,
    /// The patch of each probe, if there are patches.
    pub homes: Vec<usize>,
    pub links: Vec<Link>,
    pub parts: Vec<Part>,
}

/// Up to [`PART`] rows.
pub enum Part {
    Fine(Block),
    /// In single precision, as multiples of each row's length.
    Coarse(Vec<f64>, Vec<f32>),
}

impl Part {
    /// probe · root, for each of these probes.
    pub fn new<'a>(
        root: &Block,
        probes: impl ExactSizeIterator<Item = &'a [(usize, f64)]>,
        coarse: bool,
    ) -> Self {
        let (count, width) = (probes.len(), root.width);
        let (mut fine, mut sizes, mut short) =
            (Vec::with_capacity(count * width * usize::from(!coarse)), vec![], vec![]);
        short.reserve_exact(count * width * usize::from(coarse));
        let mut row = vec![0.0; width];
        for probe in probes {
            row.fill(0.0);
            probe.iter().for_each(|&(i, weight)| add(&mut row, weight, root.row(i)));
            if coarse {
                let size = dot(&row, &row).sqrt().max(1e-300);
                let inverse = size.recip();
                sizes.push(size);
                short.extend(row.iter().map(|value| (value * inverse) as f32));
            } else {
                fine.extend_from_slice(&row);
            }
        }
        if coarse {
            Self::Coarse(sizes, short)
        } else {
            Self::Fine(Block { rows: count, width, data: fine })
        }
    }

    pub fn into_rows(self) -> Block {
        let (sizes, short) = match self {
            Self::Fine(rows) => return rows,
            Self::Coarse(sizes, short) => (sizes, short),
        };
        let (rows, width) = (sizes.len(), short.len() / sizes.len());
        let mut data = Vec::with_capacity(short.len());
        for (row, size) in short.chunks(width.max(1)).zip(sizes) {
            data.extend(row.iter().map(|&value| size * f64::from(value)));
        }
        Block { rows, width, data }
    }
}

impl Note {
    /// Moves the probes' means, and gives their variances, for coefficients with these means and
    /// covariances in each patch. With no covariances there are no variances.
    pub fn moments(&mut self, means: &[Vec<f64>], covariances: &[Block]) -> Vec<f64> {
        let homes = &self.homes;
        let part = |(index, (part, found)): (usize, (Part, &mut [f64]))| {
            let (rows, home) =
                (part.into_rows(), |i: usize| homes.get(index * PART + i).copied().unwrap_or(0));
            found
                .iter_mut()
                .enumerate()
                .for_each(|(i, found)| *found += dot(rows.row(i), &means[home(i)]));
            let spread = (covariances.len() == 1).then(|| rows.times(covariances[0].view()));
            let variance = |i: usize| match &spread {
                Some(spread) => dot(rows.row(i), spread.row(i)),
                None => dot(rows.row(i), &covariances[home(i)].pull(rows.row(i))),
            };
            Vec::from_iter(
                (0..rows.rows).filter(|_| !covariances.is_empty()).map(|i| variance(i).max(0.0)),
            )
        };
        match self.parts.len() {
            1 => part((0, (self.parts.remove(0), &mut self.means))),
            _ => self
                .parts
                .par_drain(..)
                .zip(self.means.par_chunks_mut(PART))
                .enumerate()
                .flat_map_iter(part)
                .collect(),
        }
    }
}
