//! Halving the step and the cells until they no longer move the constants.

use super::gauge::Gauge;
use crate::error::Result;
use crate::infer::{Axes, covariance};
use crate::linalg::moved;
use crate::resolution::{Direction, Resolution};
use crate::statespace::is_dear;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Aim {
    /// Near enough that the encoder has no error of the scheme to make up for.
    Training,
    /// The last word on the constants.
    Intervals,
}

pub(super) struct Refined {
    pub point: Vec<f64>,
    /// Where one more halving would take the constants.
    pub better: Vec<f64>,
    pub resolution: Resolution,
    /// The posterior's shape, allowing for correlated residuals and for the error that is left.
    pub axes: Axes,
    /// Its shape by the curvature alone.
    pub curvature: Axes,
}

/// Blocks of readings whose scores are taken as independent.
const BLOCKS: usize = 20;

/// `point` is the mode at the first resolution.
pub(super) fn refine(
    gauge: &Gauge,
    mut point: Vec<f64>,
    mut resolution: Resolution,
    aim: Aim,
) -> Result<Refined> {
    // The share of a constant that may be left as error, and the growth in cost that may be paid.
    let (tolerance, growth) = if aim == Aim::Training { (2e-3, 3.0) } else { (3e-4, 4.0) };
    let (open, budget) =
        (Resolution::open_directions(&gauge.study), growth * gauge.cost(resolution));
    let constants = gauge.constants();
    loop {
        let space = gauge.space(resolution)?;
        let objective = gauge.objective(&space);
        let sensitivity = objective.sensitivity(&point)?;
        let (value, gradient) = objective.gradient_beside(&point, &sensitivity)?;
        let curvature = objective.axes(&point, &sensitivity, 1e-6);
        let (mut axes, mut errors, mut finer) =
            (sensitivity.widened(&curvature, BLOCKS), vec![], resolution);
        let mut better = point.clone();
        for direction in Resolution::directions(&gauge.study).into_iter().rev() {
            let may_refine = open.contains(&direction)
                && (aim == Aim::Intervals || direction == Direction::Time);
            if !may_refine && (aim == Aim::Training || constants.is_empty()) {
                continue;
            }
            let halved = resolution.refined(direction, 2);
            let shift = gauge.shift(&point, &curvature, &gradient, halved)?;
            better = moved(&better, &gauge.of_constants(&shift), 1.0);
            let matters = |&coordinate: &usize| {
                let (size, slope) = gauge.coordinates.free[coordinate].1.value(point[coordinate]);
                let sd = covariance(&axes, coordinate, coordinate).sqrt();
                shift[coordinate].abs() > (0.3 * sd).max(tolerance * (size / slope).abs())
            };
            // With no constant to watch, the likelihood tells whether the field itself is off.
            let readings = sensitivity.residuals.len() as f64;
            let fits_better = || {
                Ok::<_, crate::Error>(
                    gauge.objective(&gauge.space(halved)?).value(&point)? - value
                        > 0.005 * readings,
                )
            };
            let next = finer.refined(direction, 2);
            if may_refine
                && gauge.cost(next) <= budget
                && (constants.iter().any(matters) || constants.is_empty() && fits_better()?)
            {
                finer = next;
            }
            // For a scheme of second order, halving removes three quarters of the error.
            errors.push(gauge.of_constants(&shift).iter().map(|shift| shift / 0.75).collect());
        }
        if finer == resolution {
            axes.extend(errors);
            // Dear passes stop the refining early, so the constants take the move that it would bring.
            let is_moved = aim == Aim::Intervals && is_dear(&gauge.study, resolution.cells);
            let point = if is_moved { better.clone() } else { point };
            return Ok(Refined { point, better, resolution, axes, curvature });
        }
        resolution = finer;
        point = gauge.objective(&gauge.space(resolution)?).climb(&point, 1)?.point;
    }
}
