//! A resolution from which a non-linear problem can be searched.
//!
//! A mesh that is far too coarse does not just blur such a solution: it makes another, whose
//! likelihood peaks elsewhere. So the equation is first solved alone, until refining changes little.

use latentfem_kalman::Wanted;
use latentfem_kalman::approximate::Kind;

use super::horizon::longest;
use super::refine::{BUDGET, glimpses};
use crate::input::Study;
use crate::linalg::{mean, variance};
use crate::resolution::Resolution;
use crate::statespace::{Choice, StateSpace, expense};

/// The change that may remain, as a share of the solution's variation.
const ALLOWED: f64 = 0.02;
/// The stops that are solved for. Over many more, chaos would part any two solutions.
const STOPS: usize = 10;

pub(super) fn resolved(study: &Study, mut resolution: Resolution, unknowns: &[f64]) -> Resolution {
    let directions = Resolution::open_directions(study);
    if study.system().is_linear() || directions.is_empty() {
        return resolution;
    }
    let records = &study.evidence.records;
    let opening = longest(records).stretch(0..longest(records).times.len().min(STOPS));
    let opening = [opening.hiding(|_, _| true).present()];
    let solve = |resolution| {
        let choice = Choice::plain(Kind::LowRank { rank: 1 });
        let space = StateSpace::under(choice, study, &[], &opening, resolution).ok()?;
        let (probes, _) = glimpses(study, &space);
        let wanted = Wanted { probes: &probes, smoothed: false, variances: false };
        Some(space.estimate(unknowns, &wanted).ok()?.remove(0).means)
    };
    // The search takes many more passes than the climbs that follow it.
    let affords =
        |finer| expense(study, finer, records) * (1 + unknowns.len()) as f64 <= BUDGET / 2.0;
    while let Some(own) = solve(resolution) {
        let change = |&direction| {
            let finer = resolution.refined(direction, 2);
            let other = affords(finer).then(|| solve(finer))??;
            Some((mean(own.iter().zip(other).map(|(a, b)| (a - b).powi(2))), finer))
        };
        match directions.iter().filter_map(change).max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((square, finer)) if square > ALLOWED * ALLOWED * variance(own.iter().copied()) => {
                resolution = finer
            }
            _ => break,
        }
    }
    resolution
}
