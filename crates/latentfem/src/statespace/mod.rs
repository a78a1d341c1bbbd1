//! The state-space model of a set of records, as a function of the unknowns, under any filter.

mod account;
mod approximate;
mod care;
mod choice;
mod cost;
mod exact;
mod explicit;
mod flow;
#[cfg(test)]
mod gradients;
mod outlook;
mod refusals;

use std::sync::Arc;

pub(crate) use account::scheme;
use approximate::{Approximate, Course};
pub(crate) use care::Aim;
use care::Care;
pub(crate) use choice::{Choice, is_linear};
pub(crate) use cost::{expense, is_dear};
use exact::Exact;
use latentfem_fem::Space;
use latentfem_kalman::approximate::Lost;
use latentfem_kalman::{self as kalman, Keep, Probe, Wanted};
use latentfem_lang::{Kinds, Problem};
pub(crate) use outlook::Outlook;
use rayon::prelude::*;

use crate::error::{Error, Fault, Result};
use crate::input::{Carried, Channel, Record, Study};
use crate::options::Random;
use crate::resolution::Resolution;

pub(crate) enum StateSpace {
    Exact(Box<Exact>),
    Approximate(Box<Approximate>),
}

/// What the filter finds in one record.
pub(crate) struct Innovations {
    pub log_likelihood: f64,
    pub errors: Vec<f64>,
    pub variances: Vec<f64>,
    pub end: Carried,
    course: Course,
}

pub(crate) struct Score {
    pub log_likelihood: f64,
    pub by_unknown: Vec<f64>,
    /// For each record that was asked for.
    pub by_reading: Vec<Vec<f64>>,
}

/// Estimates for one record: at the probes (stop by probe), and of each reading.
#[derive(Clone, Default)]
pub(crate) struct Moments {
    pub end: Carried,
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    pub reading_means: Vec<f64>,
    /// Of the signal alone.
    pub reading_variances: Vec<f64>,
    /// The variance of the sensor's own noise in each reading.
    pub reading_noises: Vec<f64>,
    /// Each reading's innovation in its standard deviations. The exact filter gives none.
    pub residuals: Vec<f64>,
    pub lost: Lost,
}

/// Where a record starts, if not from `initial`.
struct Origin {
    given: Option<Carried>,
    carried: Arc<[Carried]>,
}

impl Origin {
    fn of(record: &Record, size: usize) -> Result<Self> {
        if let Some(other) = record.carried.iter().find(|other| other.mean.len() != size) {
            let [trained, given] = [other.mean.len(), size].map(|n| format!("{n} states"));
            return Err(Fault::Differs { trained, given }.at_key(&["method", "cells"]));
        }
        Ok(Self { given: None, carried: record.carried.clone() })
    }

    fn exists(&self) -> bool {
        self.given.is_some() || !self.carried.is_empty()
    }

    /// What was carried under these unknowns, or else under the estimate.
    fn carried(&self, unknowns: &[f64]) -> Option<&Carried> {
        self.carried.iter().find(|carried| carried.unknowns == unknowns).or(self.carried.first())
    }

    fn start(&self, unknowns: &[f64]) -> Option<&Carried> {
        self.given.as_ref().or(self.carried(unknowns))
    }

    /// As yet without a covariance.
    fn ending(&self, unknowns: &[f64], mean: Vec<f64>, gained: f64) -> Carried {
        let log_likelihood = gained + self.carried(unknowns).map_or(0.0, |own| own.log_likelihood);
        Carried { unknowns: unknowns.into(), mean, log_likelihood, ..Carried::default() }
    }
}

/// Innovations in their standard deviations. Those of no variance are not finite.
pub(crate) fn residuals(errors: &[f64], variances: &[f64]) -> Vec<f64> {
    errors.iter().zip(variances).map(|(error, variance)| error / variance.sqrt()).collect()
}

/// Whether a sensor's formula or place holds any of these kinds.
fn holds(problem: &Problem, channel: &Channel, kinds: Kinds) -> bool {
    let formula = &problem.observations[channel.observation].values[channel.value];
    problem.sites.iter().flatten().chain([formula]).any(|expr| expr.has(kinds))
}

/// Whether the steps add a noise.
fn is_noisy(problem: &Problem) -> bool {
    let wanders = problem.components.iter().any(|component| component.wander.is_some());
    wanders || problem.terms().any(|term| term.has(Kinds::NOISE))
}

/// Calls a method that both kinds have.
macro_rules! either {
    ($space:expr, $own:ident => $call:expr) => {
        match $space {
            StateSpace::Exact($own) => $call,
            StateSpace::Approximate($own) => $call,
        }
    };
}

impl StateSpace {
    pub fn new(
        study: &Study,
        channels: &[Channel],
        records: &[Record],
        resolution: Resolution,
    ) -> Result<Self> {
        Self::serving(Aim::Likelihood, study, channels, records, resolution)
    }

    pub fn serving(
        aim: Aim,
        study: &Study,
        channels: &[Channel],
        records: &[Record],
        resolution: Resolution,
    ) -> Result<Self> {
        let choice = Choice::of(study, resolution.cells);
        choice.check(study, resolution.cells)?;
        let mut space = Self::under(choice, study, channels, records, resolution)?;
        if let Self::Approximate(own) = &mut space {
            own.care = Care::new(aim, study, records, resolution);
        }
        Ok(space)
    }

    pub fn under(
        choice: Choice,
        study: &Study,
        channels: &[Channel],
        records: &[Record],
        resolution: Resolution,
    ) -> Result<Self> {
        Ok(match choice {
            Choice::Exact => Self::Exact(Exact::new(study, channels, records, resolution)?.into()),
            Choice::Approximate(method) => Self::Approximate(
                Approximate::new(study, channels, records, resolution, method)?.into(),
            ),
        })
    }

    pub fn space(&self) -> &Space {
        match self {
            Self::Exact(own) => own.discretisation.space(),
            Self::Approximate(own) => own.dynamics.space(),
        }
    }

    /// The exact filter alone has the likelihood's gradient.
    pub fn exact(&self) -> Option<&Exact> {
        if let Self::Exact(own) = self { Some(own) } else { None }
    }

    pub fn readings_mut(&mut self, record: usize) -> &mut [f64] {
        match self {
            Self::Exact(own) => &mut own.members[record].run.readings,
            Self::Approximate(own) => &mut own.members[record].readings,
        }
    }

    pub fn set_start(&mut self, record: usize, start: Carried) {
        either!(self, own => own.members[record].origin.given = Some(start));
    }

    /// Gives an ensemble other draws.
    pub fn reseed(&mut self) {
        if let Self::Approximate(own) = self {
            own.seed = !own.seed;
        }
    }

    pub fn all(&self) -> Vec<usize> {
        (0..either!(self, own => own.members.len())).collect()
    }

    pub fn filter(&self, unknowns: &[f64], records: &[usize]) -> Result<Vec<Innovations>> {
        match self {
            Self::Exact(own) => own.filter(unknowns, records),
            Self::Approximate(own) => own.filter(unknowns, records, None),
        }
    }

    /// All the records, at unknowns close to those that gave `found`. The filter iterates just as
    /// it did then, so that the differences are derivatives.
    pub fn filter_near(&self, unknowns: &[f64], found: &[Innovations]) -> Result<Vec<Innovations>> {
        match self {
            Self::Exact(own) => own.filter(unknowns, &self.all()),
            Self::Approximate(own) => own.filter(unknowns, &self.all(), Some(found)),
        }
    }

    pub fn log_likelihood(&self, unknowns: &[f64]) -> Result<f64> {
        Ok(self.filter(unknowns, &self.all())?.iter().map(|record| record.log_likelihood).sum())
    }

    /// Where each record's readings leave the state.
    pub fn ends(&self, unknowns: &[f64]) -> Result<Vec<Carried>> {
        Ok(self.filter(unknowns, &self.all())?.into_iter().map(|found| found.end).collect())
    }

    pub fn estimate(&self, unknowns: &[f64], wanted: &Wanted) -> Result<Vec<Moments>> {
        either!(self, own => own.estimate(unknowns, wanted))
    }

    /// As `estimate`, for the first record, with the probes' results handed to `keep`.
    pub fn stream(&self, unknowns: &[f64], wanted: &Wanted, keep: Keep) -> Result<Moments> {
        either!(self, own => own.stream(unknowns, 0, wanted, keep))
    }

    /// Joint draws for one record, each stop by probe.
    pub fn draw(
        &self,
        unknowns: &[f64],
        record: usize,
        probes: &[Probe],
        count: usize,
        random: &mut Random,
    ) -> Result<Vec<Vec<f64>>> {
        either!(self, own => own.draw(unknowns, record, probes, count, random))
    }

    /// The size of the state after a record's steps from `start`, with no sources and no noise.
    pub fn free_response(&self, unknowns: &[f64], start: &[f64]) -> Result<f64> {
        either!(self, own => own.free_response(unknowns, start))
    }
}

/// The first failure is the one reported, whichever thread met it.
pub(crate) fn in_order<T: Send>(
    results: impl ParallelIterator<Item = Result<T>>,
) -> Result<Vec<T>> {
    results.collect::<Vec<_>>().into_iter().collect()
}

/// Some of the filter's failures are faults of the problem as it is stated.
fn blame(error: kalman::Error) -> Error {
    match error {
        kalman::Error::Singular { .. } => Fault::Singular.at_key(&["fields"]),
        kalman::Error::Contradiction { .. } => Fault::Contradiction.at_key(&["data"]),
        other => other.into(),
    }
}
