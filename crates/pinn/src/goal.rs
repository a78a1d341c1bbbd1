//! One part of the loss, and the points on which it is measured.
//!
//! A region's points form a population whose weights keep the loss unbiased, while the points
//! themselves gather where they have most say: in a shock, or wherever the residual is large.

use latentfem_nn::jet::Mlp;

use crate::Random;
use crate::descent::squares;
use crate::net::{Frame, Net};
use crate::points::{Points, Region, resample};
use crate::term::Term;

/// The loss is measured on this many points for each row of the Jacobian.
const POOL: usize = 4;
/// The share of the loss that rests on points drawn afresh, and not bred.
const FRESH: f64 = 0.1;
/// Points are bred in these shares by their leverage, their residual and their volume.
const BREEDING: [f64; 3] = [0.6, 0.25, 0.15];

pub(crate) struct Goal<'a> {
    pub term: Term,
    pub source: Source<'a>,
}

type Draw<'a> = Box<dyn Fn(usize, &mut Random) -> Points + Sync + 'a>;

pub(crate) enum Source<'a> {
    /// The loss is `weight² × mean (formula - target)²`.
    Region { region: Region, weight: f64, rows: usize, target: Option<Box<Target<'a>>> },
    /// All of these, every time.
    Fixed(Points),
    /// So many points, afresh each time.
    Drawn { rows: usize, draw: Draw<'a> },
}

/// The points at which a goal is linearised.
pub(crate) struct Rows {
    pub points: Points,
    pub residuals: Vec<f64>,
    /// How much of the region each stands for.
    volumes: Vec<f64>,
}

/// Values that another network gives.
pub(crate) struct Target<'a> {
    pub net: &'a Net,
    pub term: Term,
}

/// Each value over their sum, or an equal share if they are all zero.
fn shares(values: impl Iterator<Item = f64>) -> Vec<f64> {
    let values: Vec<f64> = values.map(|value| value + f64::MIN_POSITIVE).collect();
    let total: f64 = values.iter().sum();
    values.into_iter().map(|value| value / total).collect()
}

impl Goal<'_> {
    pub fn residuals(&self, mlp: &Mlp, parameters: &[f64], points: &Points) -> Vec<f64> {
        let mut errors = self.term.values(mlp, parameters, points);
        errors.iter_mut().zip(&points.targets).for_each(|(value, target)| *value -= target);
        if !errors.iter().all(|error| error.is_finite()) {
            // A field has strayed where the formula has no value, as below zero in a root.
            let sizes = Vec::from_iter(
                errors.iter().map(|error| error.abs()).filter(|size| size.is_finite()),
            );
            let penalty = 10.0 * sizes.iter().sum::<f64>() / sizes.len() as f64;
            errors.iter_mut().filter(|error| !error.is_finite()).for_each(|error| *error = penalty);
        }
        errors.iter().zip(&points.weights).map(|(error, weight)| weight * error).collect()
    }

    /// The residual beyond which the loss grows like its size, and not its square. A kink or a
    /// corner that no network can follow then leaves the rest of the solution alone.
    pub fn knee(&self, pool: &Points, residuals: &[f64]) -> f64 {
        if !matches!(self.source, Source::Region { .. }) {
            return f64::INFINITY;
        }
        let total: f64 =
            residuals.iter().zip(&pool.weights).map(|(r, weight)| (r * weight).abs()).sum();
        3.0 * total / squares(&pool.weights).max(f64::MIN_POSITIVE) + f64::MIN_POSITIVE
    }

    /// Points on which to measure the loss, some bred from the last rows, given their leverages.
    pub fn pool(
        &self,
        frame: &Frame,
        parents: Option<(&Rows, &[f64])>,
        random: &mut Random,
    ) -> Points {
        let (region, weight, count, target) = match &self.source {
            Source::Fixed(points) => return points.clone(),
            Source::Drawn { rows, draw } => return draw(POOL * rows, random),
            Source::Region { region, weight, rows, target } => {
                (*region, *weight, POOL * rows, target)
            }
        };
        let parents = parents.filter(|_| region.dimensions(frame) > 0);
        let mut pool =
            region.draw(frame, if parents.is_some() { count / 4 } else { count }, random);
        let fresh = if parents.is_some() { FRESH } else { 1.0 };
        pool.weights.iter_mut().for_each(|own| *own *= weight * fresh.sqrt());
        if let Some((Rows { points: parents, residuals, volumes }, leverages)) = parents {
            let volumes = shares(volumes.iter().copied());

            let errors = shares(residuals.iter().zip(&parents.weights).map(|(r, w)| (r * w).abs()));
            let say = shares(leverages.iter().copied());
            let bred = (count - pool.len()) as f64;
            let [a, b, c] = BREEDING;
            let expected =
                (0..parents.len()).map(|i| bred * (a * say[i] + b * errors[i] + c * volumes[i]));
            let expected: Vec<f64> = expected.collect();
            let mut point = vec![];
            for (parent, children) in resample(&expected, random) {
                let own = weight * ((1.0 - fresh) * volumes[parent] / expected[parent]).sqrt();
                for _ in 0..children {
                    point.clear();
                    point.extend(parents.point(parent));
                    region.jitter(frame, &mut point, random);
                    pool.push(point.iter().copied(), 0.0, own);
                }
            }
        }
        if let Some(Target { net, term }) = target.as_deref() {
            pool.targets = term.values(&net.mlp, &net.parameters, &pool);
        }
        pool
    }

    /// Those of a pool that become rows of the Jacobian, with their residuals.
    pub fn rows(&self, pool: &Points, residuals: &[f64], random: &mut Random) -> Rows {
        let rows = match self.source {
            Source::Region { rows, .. } | Source::Drawn { rows, .. } if rows < pool.len() => rows,
            _ => {
                return Rows {
                    points: pool.clone(),
                    residuals: residuals.to_vec(),
                    volumes: vec![],
                };
            }
        };
        let (even, knee) = (1.0 / pool.len() as f64, self.knee(pool, residuals));
        let eased = residuals
            .iter()
            .zip(&pool.weights)
            .map(|(&r, &weight)| excess(r, weight, knee).powf(-0.5));
        let eased: Vec<f64> = eased.collect();
        let errors = shares(residuals.iter().zip(&eased).map(|(r, eased)| (r * eased).powi(2)));
        let chances: Vec<f64> = errors
            .iter()
            .map(|share| (rows as f64 * (0.7 * even + 0.3 * share)).min(1.0))
            .collect();
        let chosen: Vec<_> =
            resample(&chances, random).map(|(i, _)| (i, eased[i] / chances[i].sqrt())).collect();
        let residuals = chosen.iter().map(|&(index, factor)| residuals[index] * factor).collect();
        let volumes = chosen.iter().map(|&(i, _)| pool.weights[i].powi(2) / chances[i]).collect();
        Rows { points: pool.select(chosen), residuals, volumes }
    }
}

/// One up to the knee, and then in proportion to the residual.
fn excess(residual: f64, weight: f64, knee: f64) -> f64 {
    (residual.abs() / (weight * knee)).max(1.0)
}

/// Huber's loss of weighted residuals.
pub(crate) fn huber(residuals: &[f64], points: &Points, knee: f64) -> f64 {
    let one = |(&residual, &weight): (&f64, &f64)| {
        let share = 1.0 / excess(residual, weight, knee);
        residual * residual * share * (2.0 - share)
    };
    residuals.iter().zip(&points.weights).map(one).sum()
}
