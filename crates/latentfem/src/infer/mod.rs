//! The unknowns from readings, by the filter's marginal likelihood.

mod coordinates;
mod levels;
mod objective;
mod posterior;
mod prior;
mod search;

pub(crate) use coordinates::{Coordinates, Transform};
pub(crate) use levels::{levels, spread_of_readings};
pub(crate) use objective::{Axes, Objective};
pub(crate) use posterior::{Posterior, Z95};
pub(crate) use search::MOST_FOR_CURVATURE;

use crate::error::Result;
use crate::input::{Record, Study};
use crate::linalg::dot;
use crate::options::Purpose;
use crate::progress::Stage;
use crate::resolution::{Resolution, check_memory};
use crate::statespace::StateSpace;
use crate::{Options, Warning};

pub(crate) const FIRST_CELLS: usize = 16;

/// The outcome of estimating the unknowns.
#[derive(Clone, Debug)]
pub(crate) struct Inference {
    pub posterior: Posterior,
    pub resolution: Resolution,
    pub checks: serde_json::Map<String, serde_json::Value>,
    pub warnings: Vec<Warning>,
}

/// The coordinates of the unknowns that are not noise levels or lengths.
pub(crate) fn physical(study: &Study, coordinates: &Coordinates) -> Vec<usize> {
    let is_physical =
        |&i: &usize| !study.problem().unknowns[coordinates.free[i].0].prior.is_noise();
    (0..coordinates.len()).filter(is_physical).collect()
}

/// Estimates the unknowns for which `fixed` has no value, from the study's records.
pub(crate) fn infer(study: &Study, fixed: &[Option<f64>], options: &Options) -> Result<Inference> {
    let channels = &study.evidence.channels;
    let records: Vec<Record> = study.evidence.records.iter().map(Record::present).collect();
    let first = Resolution::first(study, &records, FIRST_CELLS);
    check_memory(first.memory(study, &records, 0, true))?;
    let typical = Coordinates::typical(study.problem());
    let (mut resolution, warning) = first.stabilised(study, &records[0], &typical)?;
    let spread = spread_of_readings(&records, channels.len());
    let levels = levels(study, channels, &records, resolution, 0.1 * spread)?;
    let coordinates = &Coordinates::new(study.problem(), &levels).fixing(|index| fixed[index]);
    let physical = physical(study, coordinates);

    let _stage = Stage::new(options, "fitting", None);
    let mut space = StateSpace::new(study, channels, &records, resolution)?;
    let objective = Objective { space: &space, coordinates };
    let centre = vec![0.0; coordinates.len()];
    let starts = objective.scan(&centre, &physical, 16, &mut options.random(Purpose::Starts, 0))?;
    let mut point = objective.climb(&starts[0].point, 10)?.point;
    let mut axes = vec![];
    if (1..=MOST_FOR_CURVATURE).contains(&point.len()) {
        for _ in 0..4 {
            let objective = Objective { space: &space, coordinates };
            let sensitivity = objective.sensitivity(&point)?;
            axes = sensitivity.widened(&objective.axes(&point, &sensitivity, 1e-6), 30);
            let mut finer = resolution;
            for direction in Resolution::open_directions(study) {
                let space =
                    StateSpace::new(study, channels, &records, resolution.refined(direction, 2))?;
                let (_, gradient) = Objective { space: &space, coordinates }.gradient(&point)?;
                if objective
                    .axes(&point, &sensitivity, 1e-6)
                    .iter()
                    .any(|axis| dot(axis, &gradient).abs() > 1.0)
                {
                    finer = finer.refined(direction, 2);
                }
            }
            if finer == resolution || finer.cells > 64 {
                break;
            }
            resolution = finer;
            space = StateSpace::new(study, channels, &records, resolution)?;
            point = Objective { space: &space, coordinates }.climb(&point, 3)?.point;
        }
    }
    let posterior = Posterior::gaussian(
        coordinates,
        &point,
        &axes,
        &physical,
        &mut options.random(Purpose::Posterior, 0),
    );
    Ok(Inference {
        posterior,
        resolution,
        checks: Default::default(),
        warnings: Vec::from_iter(warning),
    })
}
