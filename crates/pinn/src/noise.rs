//! The readings' noise: its level by Fisher scoring, and whether the residuals look like it.
//!
//! A reading with leverage h leaves a residual of variance (1 - h) sd², so the score of a level is
//! `Σ (r² / sd² - (1 - h)) ∂ log sd`.

use rayon::prelude::*;

use crate::descent::squares;
use crate::net::Net;
use crate::readings::{Group, holds_unknown};
use crate::scales::mean;
use crate::statement::Statement;
use crate::term::Term;

/// No network is closer than this to a field, as a share of its size.
pub(crate) const FLOOR: f64 = 1e-5;

/// The residuals, leverages and so on are for all the groups, one after another.
pub(crate) struct Noise<'a> {
    groups: &'a [Group],
    /// The coordinates that set a level and nothing else, and whether each has a prior.
    pub coordinates: Vec<(usize, bool)>,
    /// For each reading, how much its formula typically varies.
    pub sizes: Vec<f64>,
    /// Factors on the sd, for a scatter that differs from place to place.
    profile: Vec<f64>,
}

impl<'a> Noise<'a> {
    pub fn new(statement: &Statement, groups: &'a [Group], net: &Net) -> Self {
        let formulas = groups
            .iter()
            .map(|own| &own.formula)
            .chain(statement.conditions.iter().map(|own| &own.formula));
        let is_level = |&(coordinate, _): &(usize, bool)| {
            groups.iter().any(|own| holds_unknown(&own.sd, coordinate))
                && !formulas.clone().any(|formula| holds_unknown(formula, coordinate))
        };
        let coordinates = statement.priors.iter().copied().enumerate().filter(is_level).collect();
        let size = |own: &Group| {
            vec![Term::new(&own.formula, &net.frame).size_at(net, &own.points); own.points.len()]
        };
        let sizes = Vec::from_iter(groups.iter().flat_map(size));
        Self { groups, coordinates, profile: vec![1.0; sizes.len()], sizes }
    }

    fn stated(&self, net: &Net) -> Vec<f64> {
        let own = |group: &Group| {
            Term::new(&group.sd, &net.frame).values(&net.mlp, &net.parameters, &group.points)
        };
        self.groups.iter().flat_map(own).collect()
    }

    pub fn sds(&self, net: &Net) -> Vec<f64> {
        let parts = self.stated(net).into_iter().zip(&self.profile).zip(&self.sizes);
        parts.map(|((sd, factor), size)| (sd * factor).hypot(FLOOR * size)).collect()
    }

    /// Lets the scatter of exact readings follow that of their neighbours, where it clearly differs.
    pub fn localise(&mut self, net: &Net, residuals: &[f64], leverages: &[f64]) {
        const NEAREST: usize = 12;
        let (pooled, mut first) = (self.stated(net), 0);
        let square = |i: usize| (residuals[i] / pooled[i]).powi(2) / (1.0 - leverages[i]).max(0.05);
        let is_white = self.correlation(net, residuals) < 0.5;
        for Group { points, is_exact, .. } in self.groups {
            let factor = |a: usize| {
                let others = (0..points.len()).step_by(points.len().div_ceil(2000));
                let mut others =
                    Vec::from_iter(others.map(|b| (points.distance(&net.frame, [a, b]), b)));
                let reach =
                    others.select_nth_unstable_by(NEAREST - 1, |x, y| x.0.total_cmp(&y.0)).1.0;
                let near = others
                    .iter()
                    .filter(|other| other.0 <= reach)
                    .map(|other| square(first + other.1));
                let ratio = mean(&Vec::from_iter(near));
                if (0.3..2.0).contains(&ratio) { 1.0 } else { ratio.sqrt().max(0.1) }
            };
            let own = &mut self.profile[first..][..points.len()];
            own.fill(1.0);
            if *is_exact && is_white && points.len() > 2 * NEAREST {
                own.par_iter_mut().enumerate().for_each(|(a, own)| *own = factor(a));
            }
            first += points.len();
        }
    }

    /// Sets the levels, and returns the information on each.
    pub fn learn(&self, net: &mut Net, residuals: &[f64], leverages: &[f64]) -> Vec<f64> {
        const STEP: f64 = 1e-4;
        let mut information = vec![0.0; self.coordinates.len()];
        for _ in 0..100 {
            let mut largest = 0.0f64;
            for (&(coordinate, has_prior), information) in
                self.coordinates.iter().zip(&mut information)
            {
                let (at, prior) = (net.mlp.size() + coordinate, f64::from(has_prior));
                let sds = self.stated(net);
                net.parameters[at] += STEP;
                let mut score = -prior * net.parameters[at];
                *information = 0.0;
                for (i, moved) in self.stated(net).into_iter().enumerate() {
                    let (slope, spare) =
                        ((moved / sds[i]).ln() / STEP, (1.0 - leverages[i]).max(1e-6));
                    let square =
                        residuals[i].powi(2) + spare * (0.3 * FLOOR * self.sizes[i]).powi(2);
                    if slope.is_finite() {
                        score += (square / sds[i].powi(2) - spare) * slope;
                        *information += 2.0 * spare * slope * slope;
                    }
                }
                let change = (score / (*information + prior + 1e-12)).clamp(-2.0, 0.45);
                net.parameters[at] += change - STEP;
                largest = largest.max(change.abs());
            }
            if largest < 1e-3 {
                break;
            }
        }
        information
    }

    /// The correlation of each standardised residual with that of the nearest other reading of its
    /// group, less what chance could give.
    pub fn correlation(&self, net: &Net, standardised: &[f64]) -> f64 {
        const PAIRS: usize = 1000;
        let (mut pairs, mut first) = (vec![], 0);
        for Group { points, .. } in self.groups {
            for a in (0..points.len()).step_by(standardised.len().div_ceil(PAIRS)) {
                // Among readings at one place, each takes the next.
                let others = (a + 1..points.len())
                    .chain(0..a)
                    .map(|b| (points.distance(&net.frame, [a, b]), b));
                let nearest = others.min_by(|x, y| x.0.total_cmp(&y.0));
                pairs.extend(
                    nearest.map(|(_, b)| [standardised[first + a], standardised[first + b]]),
                );
            }
            first += points.len();
        }
        let products = Vec::from_iter(pairs.iter().map(|[a, b]| a * b));
        let variance = squares(pairs.as_flattened()) / (2 * pairs.len()) as f64;
        let chance = 3.0 * (2.0 * squares(&products)).sqrt() / pairs.len() as f64;
        let found = mean(&products);
        if found > chance.max(0.1 * variance) { found / variance } else { 0.0 }
    }
}
