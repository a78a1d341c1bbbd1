//! The posterior about a fit to readings, as it is saved and drawn from.

use std::f64::consts::GOLDEN_RATIO;

use faer::Mat;
use serde::{Deserialize, Serialize};

use crate::Random;
use crate::jacobian::Factor;
use crate::net::Net;
use crate::points::spread_normals;
use crate::profile::Profile;
use crate::scales::mean;

/// Where there are several modes, so many equally likely draws are shared among them.
const SHARED: usize = 512;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Doubt {
    pub net: Net,
    spread: Spread,
    /// Of the unknowns that a Gaussian spread does not describe.
    #[serde(default)]
    profiles: Vec<Profile>,
    /// The coordinates of those of the shared draws that fall in other modes, the likeliest first.
    #[serde(default)]
    rivals: Vec<Vec<f64>>,
}

#[derive(Clone, Serialize, Deserialize)]
enum Spread {
    /// The lower triangle of the precision's factor, by rows.
    Gaussian(Vec<f64>),
    /// Steps in the unknowns alone.
    Drawn(Vec<Vec<f64>>),
}

/// One of the modes that have the same fields.
pub(crate) struct Answer {
    doubt: Doubt,
    /// Minus twice the logarithm of its mass, less a constant.
    cost: f64,
    /// The coordinates, by unknown and draw.
    draws: Vec<Vec<f64>>,
}

impl Answer {
    pub fn new(doubt: Doubt, cost: f64, random: &mut Random) -> Self {
        let mut draws = doubt.steps(SHARED, random).1;
        for (steps, centre) in draws.iter_mut().zip(doubt.net.unknowns()) {
            steps.iter_mut().for_each(|step| *step += centre);
        }
        Self { doubt, cost, draws }
    }

    /// Whether its draws reach to either side of each of these parameters' unknowns.
    pub fn holds(&self, parameters: &[f64]) -> bool {
        parameters[self.doubt.net.mlp.size()..].iter().zip(&self.draws).all(|(value, draws)| {
            draws.iter().any(|draw| draw <= value) && draws.iter().any(|draw| draw >= value)
        })
    }
}

impl Doubt {
    pub fn gaussian(net: Net, factor: &Factor, profiles: Vec<Profile>) -> Self {
        Self { net, spread: Spread::Gaussian(factor.rows()), profiles, rivals: vec![] }
    }

    /// From drawn steps in the unknowns. These move to their mean, since a mode may lie far from it.
    pub fn drawn(mut net: Net, mut steps: Vec<Vec<f64>>) -> Self {
        let first = net.mlp.size();
        for (index, value) in net.parameters[first..].iter_mut().enumerate() {
            let centre = mean(&Vec::from_iter(steps.iter().map(|step| step[index])));
            steps.iter_mut().for_each(|step| step[index] -= centre);
            *value += centre;
        }
        Self { net, spread: Spread::Drawn(steps), profiles: vec![], rivals: vec![] }
    }

    /// The likeliest answer, with the others for its rivals.
    pub fn mixed(mut answers: Vec<Answer>) -> Self {
        answers.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let Answer { mut doubt, cost, .. } = answers.remove(0);
        let odds = |other: &Answer| (0.5 * (cost - other.cost)).exp();
        let total = 1.0 + answers.iter().map(odds).sum::<f64>();
        for other in &answers {
            let count = (SHARED as f64 * odds(other) / total) as usize;
            let draw = |draw: usize| other.draws.iter().map(|own| own[draw]).collect();
            doubt.rivals.extend((0..count).map(draw));
        }
        doubt
    }

    /// The coordinates of this draw, if it falls in another mode.
    pub fn rival(&self, draw: usize) -> Option<&Vec<f64>> {
        // The golden ratio's multiples give any first few draws their share of each mode.
        self.rivals.get(((draw as f64 * GOLDEN_RATIO).fract() * SHARED as f64) as usize)
    }

    /// Steps away from the fit: in all the parameters, with a column for each draw, for formulas
    /// that are linearised; and by unknown and draw, for those that need not be.
    pub fn steps(&self, count: usize, random: &mut Random) -> (Mat<f64>, Vec<Vec<f64>>) {
        let (first, size) = (self.net.mlp.size(), self.net.parameters.len());
        let all = match &self.spread {
            Spread::Gaussian(rows) => {
                let white = spread_normals(size, count, random);
                let mut steps = Mat::from_fn(size, count, |row, draw| white[row][draw]);
                Factor::from_rows(size, rows).colour(steps.as_mut());
                steps
            }
            Spread::Drawn(draws) => Mat::from_fn(size, count, |row, draw| {
                row.checked_sub(first).map_or(0.0, |unknown| draws[draw % draws.len()][unknown])
            }),
        };
        let row = |row: usize| Vec::from_iter(all.row(row).iter().copied());
        let mut unknowns = Vec::from_iter((first..size).map(row));
        self.profiles.iter().for_each(|own| own.reshape(&mut unknowns[own.coordinate]));
        for draw in 0..count {
            let Some(rival) = self.rival(draw) else { continue };
            for ((steps, value), centre) in unknowns.iter_mut().zip(rival).zip(self.net.unknowns())
            {
                steps[draw] = value - centre;
            }
        }
        (all, unknowns)
    }
}
