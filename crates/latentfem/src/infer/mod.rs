//! The unknowns from readings, by the filter's marginal likelihood.
//!
//! A [`Trial`] finds the mode on the first rung of a [`Ladder`] of records, refines its mesh, and
//! is carried up to the whole record, where it gives the [`Posterior`].

mod aliases;
pub(crate) mod chains;
mod coordinates;
mod horizon;
mod intervals;
mod levels;
mod nuts;
mod objective;
mod outset;
mod posterior;
mod prior;
mod refine;
mod roles;
mod search;
mod trial;
mod undecided;
mod widen;

pub(crate) use coordinates::{Coordinates, Transform};
pub(crate) use horizon::{
    Ladder, beginnings, coarsened, input_pace, longest, series, stops, thinned,
};
use latentfem_lang::schema::Sampler;
pub(crate) use levels::{levels, spread_of_readings};
pub(crate) use objective::{Axes, Objective, covariance, newton_step};
pub(crate) use posterior::{Posterior, RULED_OUT, Z95};
pub(crate) use roles::{Role, constants, physical, roles};
pub(crate) use search::{MOST_FOR_CURVATURE, Peak};
use serde_json::{Map, Value, json};
pub(crate) use trial::{Trial, Values};
pub(crate) use widen::{stretch, student};

use crate::error::Result;
use crate::input::Study;
use crate::progress::Stage;
use crate::resolution::Resolution;
use crate::{Options, Warning};

pub(crate) const FIRST_CELLS: usize = 16;

/// The outcome of estimating the unknowns.
#[derive(Clone, Debug)]
pub(crate) struct Inference {
    pub posterior: Posterior,
    pub resolution: Resolution,
    pub checks: Map<String, Value>,
    pub warnings: Vec<Warning>,
}

/// Estimates the unknowns for which `fixed` has no value, from all of the study's readings and
/// with its model as it stands.
pub(crate) fn infer(study: &Study, fixed: &[Option<f64>], options: &Options) -> Result<Inference> {
    let unknowns = study.problem().unknowns.iter().zip(fixed);
    let fixed: Values =
        unknowns.filter_map(|(unknown, &value)| Some((unknown.name.clone(), value?))).collect();
    if study.problem().unknowns.is_empty() && Resolution::open_directions(study).is_empty() {
        let records = &study.evidence.records;
        let (resolution, warning) =
            Resolution::first(study, records, FIRST_CELLS).stabilised(study, &records[0], &[])?;
        let (posterior, warnings) = (Posterior::default(), Vec::from_iter(warning));
        return Ok(Inference { posterior, resolution, checks: Map::new(), warnings });
    }
    let _stage = Stage::new(options, "fitting", None);
    let ladder = Ladder::new(study);
    ladder.ascend(ladder.first(&fixed, options)?, false, options)
}

impl Ladder<'_> {
    /// The mode on the first rung.
    pub fn first(&self, fixed: &Values, options: &Options) -> Result<Trial> {
        let study = self.study.with(self.evidence(0))?;
        let typical = Coordinates::typical(study.problem());
        let (resolution, _) =
            self.resolution().stabilised(&study, &study.evidence.records[0], &typical)?;
        let resolution = outset::resolved(&study, resolution, &typical);
        let has_unknowns = fixed.len() < typical.len();
        let coarse = if has_unknowns { self.coarsened(resolution) } else { resolution };
        let mut trial = Trial::new(study, coarse, fixed)?;
        if trial.coordinates.len() > 0 {
            trial.search(options)?;
            trial = self.with_aliases(trial, options)?;
        }
        Ok(trial)
    }

    /// Carries a trial on the first rung to the last. A `wary` one takes in readings that are
    /// closer together only while the model's errors stay white. If it is on a coarser mesh than
    /// the stated one, it leaves that last.
    pub fn ascend(&self, mut trial: Trial, wary: bool, options: &Options) -> Result<Inference> {
        let has_unknowns = trial.coordinates.len() > 0;
        let refine = |trial: &mut Trial| trial.refine(self.above(trial).next().is_some());
        let (mut remainder, mut checks) = (refine(&mut trial)?, Map::new());
        for rung in self.above(&trial).filter(|_| has_unknowns) {
            let doubtful = wary && self.is_denser(rung);
            if doubtful && std::mem::take(&mut remainder.is_rough) {
                trial.follow(remainder.shape.take().as_ref())?;
            }
            if doubtful && !trial.whiteness()?.is_adequate() {
                break;
            }
            let mut next = self.lift(&trial, rung)?;
            if doubtful && !next.whiteness()?.is_adequate() {
                break;
            }
            (remainder, trial) = (refine(&mut next)?, next);
        }
        if remainder.is_rough {
            trial.follow(remainder.shape.take().as_ref())?;
        }
        let stated = trial.resolution.unless_stated(&trial.study);
        if stated.cells != trial.resolution.cells {
            remainder.shape = trial.move_to(stated, remainder.shape.take())?;
        }
        let mut warnings = Vec::from_iter(remainder.warning(&trial.study));
        checks.insert("discretisation_error".into(), remainder.error.into());
        let (mut posterior, axes) = trial.posterior(remainder, wary, &mut warnings, options)?;
        if trial.study.method().posterior == Some(Sampler::Nuts)
            && !axes.is_empty()
            && !trial.only_adds_noise()
        {
            let diagnostics = trial.sample(&axes, &mut posterior, options)?;
            warnings.extend(diagnostics.warning("method.samples"));
            checks.insert("sampler".into(), json!(diagnostics));
        }
        if has_unknowns {
            checks.insert("readings_for_parameters".into(), trial.study.evidence.readings().into());
        }
        let (resolution, unstable) = self.finest(&trial).stabilised(
            &trial.study,
            &trial.study.evidence.records[0],
            &posterior.estimate,
        )?;
        warnings.extend(unstable);
        Ok(Inference { posterior, resolution, checks, warnings })
    }
}
