//! Points at which a formula is wanted, and how they are drawn.

use latentfem_lang::normal_quantile;
use rand::RngExt;
use serde::{Deserialize, Serialize};

use crate::net::Frame;
use crate::{Random, normal};

/// Latents are drawn this much wider than standard for training, so that the tails are learned.
const LATENT_SD: f64 = 1.25;

/// At each point the residual is `weight × (formula - target)`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Points {
    /// A column for each variable, then for each latent.
    pub coordinates: Vec<Vec<f64>>,
    pub targets: Vec<f64>,
    pub weights: Vec<f64>,
}

/// Where a condition holds: the whole domain, but for one variable held at one of its ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Region {
    Inside,
    Side { variable: usize, high: bool },
}

impl Points {
    pub fn new(frame: &Frame) -> Self {
        Self { coordinates: vec![vec![]; frame.variables.len() + frame.latents], ..Self::default() }
    }

    pub fn len(&self) -> usize {
        self.weights.len()
    }

    pub fn point(&self, index: usize) -> impl Iterator<Item = f64> {
        self.coordinates.iter().map(move |column| column[index])
    }

    /// The square of that between two points, with each variable scaled to [-1, 1].
    pub fn distance(&self, frame: &Frame, [a, b]: [usize; 2]) -> f64 {
        let axes = frame.variables.iter().zip(&self.coordinates);
        axes.map(|(own, column)| ((column[a] - column[b]) / own.half()).powi(2)).sum()
    }

    /// Coordinates that are not given are zero.
    pub fn push(&mut self, point: impl IntoIterator<Item = f64>, target: f64, weight: f64) {
        let point = point.into_iter().chain(std::iter::repeat(0.0));
        self.coordinates.iter_mut().zip(point).for_each(|(column, value)| column.push(value));
        self.targets.push(target);
        self.weights.push(weight);
    }

    /// Each point with each draw of the latents, which are given by latent and draw.
    pub fn with_latents(&self, frame: &Frame, latents: &[Vec<f64>]) -> Self {
        let draws = latents.first().map_or(1, Vec::len);
        let each = |column: &Vec<f64>| {
            column.iter().flat_map(|&value| std::iter::repeat_n(value, draws)).collect()
        };
        let variables = self.coordinates[..frame.variables.len()].iter().map(each);
        let coordinates =
            variables.chain(latents.iter().map(|column| column.repeat(self.len()))).collect();
        Self { coordinates, targets: each(&self.targets), weights: each(&self.weights) }
    }

    /// These points, each with its weight multiplied.
    pub fn select(&self, chosen: impl IntoIterator<Item = (usize, f64)>) -> Self {
        let mut points =
            Self { coordinates: vec![vec![]; self.coordinates.len()], ..Self::default() };
        for (index, factor) in chosen {
            points.push(self.point(index), self.targets[index], self.weights[index] * factor);
        }
        points
    }
}

impl Region {
    pub fn start(frame: &Frame) -> Self {
        Self::Side { variable: frame.axes, high: false }
    }

    /// The value at which it holds a coordinate, if it does.
    pub fn held(self, frame: &Frame, coordinate: usize) -> Option<f64> {
        match self {
            Self::Side { variable, high } if variable == coordinate => Some(if high {
                frame.variables[variable].high
            } else {
                frame.variables[variable].low
            }),
            _ => None,
        }
    }

    /// Counting the latents.
    pub fn dimensions(self, frame: &Frame) -> usize {
        frame.variables.len() + frame.latents - usize::from(self != Self::Inside)
    }

    /// Evenly spread points whose squared weights sum to one. A single point is given once.
    pub fn draw(self, frame: &Frame, count: usize, random: &mut Random) -> Points {
        let count = if self.dimensions(frame) == 0 { 1 } else { count };
        let mut coordinates = spread(frame.variables.len() + frame.latents, count, random);
        for (coordinate, column) in coordinates.iter_mut().enumerate() {
            match (self.held(frame, coordinate), frame.variables.get(coordinate)) {
                (Some(end), _) => column.fill(end),
                (_, Some(own)) => {
                    column.iter_mut().for_each(|x| *x = own.low + *x * (own.high - own.low))
                }
                _ => column.iter_mut().for_each(|x| *x = LATENT_SD * normal_quantile(*x)),
            }
        }
        Points {
            coordinates,
            targets: vec![0.0; count],
            weights: vec![(count as f64).powf(-0.5); count],
        }
    }

    /// A neighbour of a point, at any of several scales. Evenly spread points stay so.
    pub fn jitter(self, frame: &Frame, point: &mut [f64], random: &mut Random) {
        let reach = (random.random_range(1e-3f64.ln()..0.1f64.ln())).exp();
        for (coordinate, x) in point.iter_mut().enumerate() {
            let step = reach * normal(random);
            match (self.held(frame, coordinate), frame.variables.get(coordinate)) {
                (Some(_), _) => {}
                (_, Some(own)) => {
                    let folded = ((*x - own.low) / own.half() + step).rem_euclid(4.0);
                    *x = own.low + folded.min(4.0 - folded) * own.half();
                }
                _ => *x = (1.0 - 4.0 * reach * reach).sqrt() * *x + 2.0 * LATENT_SD * step,
            }
        }
    }
}

/// Columns of a scrambled Sobol sequence, strictly within (0, 1).
fn spread(dimensions: usize, count: usize, random: &mut Random) -> Vec<Vec<f64>> {
    // The sequence has so many dimensions and points; beyond them it is scrambled anew.
    const DIMENSIONS: u32 = sobol_burley::NUM_DIMENSIONS;
    const POINTS: u32 = 1 << 16;
    let (seed, offset) = (random.random::<u32>(), 0.5f64.powi(25));
    let value = |dimension: u32, index: u32| {
        let seed = seed.wrapping_add(dimension / DIMENSIONS + 1024 * (index / POINTS));
        f64::from(sobol_burley::sample(index % POINTS, dimension % DIMENSIONS, seed)) + offset
    };
    let column = |dimension| (0..count as u32).map(|index| value(dimension, index)).collect();
    (0..dimensions as u32).map(column).collect()
}

/// Columns of standard normal values that cover their space evenly.
pub(crate) fn spread_normals(
    dimensions: usize,
    count: usize,
    random: &mut Random,
) -> Vec<Vec<f64>> {
    let mut columns = spread(dimensions, count, random);
    columns.iter_mut().flatten().for_each(|share| *share = normal_quantile(*share));
    columns
}

/// Systematic sampling: how often each index is taken, when it is `expected` so often.
pub(crate) fn resample(
    expected: &[f64],
    random: &mut Random,
) -> impl Iterator<Item = (usize, usize)> + use<> {
    let mut total: f64 = random.random();
    let counts = expected.iter().map(|expected| {
        total = total.fract() + expected;
        total as usize
    });
    Vec::from_iter(counts.enumerate().filter(|&(_, count)| count > 0)).into_iter()
}
