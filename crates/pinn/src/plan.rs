//! A task, checked before any work, with its size and what will be done for it.

use latentfem_lang::schema::{Neural, Optimiser};
use latentfem_lang::{Expr, Kinds, Place, Problem, derivatives};

use crate::adversarial;
use crate::error::{Fault, Result};
use crate::march::ladder;
use crate::net::Frame;
use crate::readings::{Group, Reading, is_exact};
use crate::statement::{Mode, Statement};

const MOST_READINGS: usize = 50_000;
/// The Gauss-Newton matrix is dense.
const MOST_WEIGHTS: usize = 12_000;
const MOST_WEIGHTS_FOR_ADAM: usize = 1_200_000;
/// Of the Jacobian.
const MOST_ENTRIES: usize = 500_000_000;
/// Over all conditions.
const MOST_POINTS_FOR_ADAM: usize = 5_000_000;

#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub problem: &'a Problem,
    /// Of time, if the problem has any.
    pub span: Option<[f64; 2]>,
    pub runs: usize,
    pub readings: &'a [Reading],
    pub settings: &'a Neural,
    /// How many draws to take of anything random.
    pub samples: usize,
    pub seed: u64,
}

/// A task that has been checked.
pub struct Plan<'a> {
    pub(crate) task: Task<'a>,
    pub(crate) statement: Statement<'a>,
    pub(crate) groups: Vec<Group>,
    pub(crate) frame: Frame,
}

impl<'a> Task<'a> {
    pub(crate) fn is_adversarial(&self) -> bool {
        let implied = self.settings.entropy_weight.map(|_| Optimiser::Adam);
        self.settings.optimiser.or(implied) == Some(Optimiser::Adam)
    }

    pub(crate) fn is_exact(&self) -> bool {
        self.readings
            .iter()
            .all(|reading| is_exact(&self.problem.observations[reading.observation]))
    }

    /// Whether the runs differ in nothing that the problem states, so that readings alone do.
    fn pools_runs(&self) -> bool {
        let starts = self
            .problem
            .components
            .iter()
            .filter(|own| own.equation.is_some())
            .flat_map(|own| own.initial.iter().flatten());
        let differs = |formula: &Expr| {
            formula.has(Kinds::RUN | Kinds::NOISE)
                || derivatives(formula).any(|own| self.problem.field_of(own.component).random)
        };
        !self.readings.is_empty()
            && (self.is_exact() || self.is_adversarial())
            && !self.problem.terms().chain(starts.map(|start| &start.expr)).any(differs)
    }

    /// Finds, before any work, all that is wrong with it.
    pub fn plan(self) -> Result<Plan<'a>> {
        if self.readings.len() > MOST_READINGS {
            return Err(Fault::TooLarge(
                "50,000 readings; thin them, or use method.engine = \"fem\"",
            )
            .at(&Place::of(&["data"])));
        }
        if self.settings.hidden.as_ref().is_some_and(Vec::is_empty) {
            return Err(
                Fault::Unsuited("give the width of at least one layer").at_setting("hidden")
            );
        } else if self.samples < 2 {
            return Err(Fault::Unsuited("a spread needs at least 2 samples").at_setting("samples"));
        } else if self.settings.entropy_weight.is_some_and(|weight| weight.0 < 1.0) {
            return Err(Fault::Unsuited("this must be 1 or more; 1 turns the entropy bound off")
                .at_setting("entropy_weight"));
        }
        let task = Self { runs: if self.pools_runs() { 1 } else { self.runs }, ..self };
        if task.is_adversarial() && task.runs > 1 {
            return Err(Fault::Unsuited(
                "adam cannot take runs with inputs of their own; leave this unset",
            )
            .at_setting("optimiser"));
        }
        let mut statement = Statement::new(
            &task,
            if task.readings.is_empty() { Mode::Forward } else { Mode::Inverse },
        )?;
        statement.complete(!task.readings.is_empty())?;
        let groups = statement.groups(task.readings)?;
        let frame = statement.guess_levels(&groups, &mut rand::SeedableRng::seed_from_u64(0))?;
        let is_marched = groups.is_empty() && !task.is_adversarial();
        statement.check_pulses(&frame, is_marched)?;
        let plan = Plan { task, statement, groups, frame };
        plan.check_size()?;
        Ok(plan)
    }
}

impl Plan<'_> {
    /// Whether the adversarial recipe needs a fit first, for the unknowns.
    pub(crate) fn fits_first(&self) -> bool {
        !self.groups.is_empty()
            && self.task.problem.unknowns.iter().any(|unknown| !unknown.prior.is_noise())
    }

    fn widest(&self, settings: &Neural) -> Vec<usize> {
        ladder(settings, &self.frame).pop().unwrap_or_default()
    }

    /// The most that a network may come to have.
    fn weights(&self, settings: &Neural) -> usize {
        self.frame.mlp(&self.widest(settings)).size()
    }

    /// The side of the Gauss-Newton matrix, or zero if none is formed.
    fn dense_weights(&self) -> usize {
        match self.task.is_adversarial() {
            false => self.weights(self.task.settings),
            true if self.fits_first() => self.weights(&Neural::default()),
            true => 0,
        }
    }

    fn check_size(&self) -> Result<()> {
        let (settings, weights) = (self.task.settings, self.weights(self.task.settings));
        if self.dense_weights() > MOST_WEIGHTS || weights > MOST_WEIGHTS_FOR_ADAM {
            return Err(Fault::TooLarge("12,000 weights, or 1,200,000 with optimiser = \"adam\"")
                .at_setting("hidden"));
        }
        let all =
            if self.task.is_adversarial() { MOST_POINTS_FOR_ADAM } else { MOST_ENTRIES / weights };
        let most = all / self.statement.conditions.len().max(1);
        if settings.collocation.is_some_and(|count| count.0 > most) {
            return Err(Fault::TooManyPoints(most).at_setting("collocation"));
        }
        Ok(())
    }

    /// In bytes, roughly.
    pub fn memory(&self) -> f64 {
        let weights = self.dense_weights() as f64;
        let stated = self.task.settings.collocation.filter(|_| !self.task.is_adversarial());
        let rows = stated.map_or(3.0 * weights, |count| count.0 as f64);
        let linearised = if self.groups.is_empty() {
            rows
        } else {
            4.0 * rows + 2.0 * self.task.readings.len() as f64
        };
        8.0 * weights * (linearised + 3.0 * weights)
    }

    pub fn describe(&self) -> Vec<String> {
        let Task { settings, readings, .. } = self.task;
        let goal = match (readings.is_empty(), self.frame.latents) {
            (false, _) if self.frame.levels.is_empty() => {
                let sampler = if self.task.is_adversarial() { "a network" } else { "NUTS" };
                return vec![format!("the posterior of the unknowns, sampled by {sampler}")];
            }
            _ if self.task.is_adversarial() => {
                let rounds = settings.iterations.map_or(adversarial::ROUNDS, |count| count.0);
                return vec![format!("{rounds} rounds of the adversarial recipe, by Adam")];
            }
            (true, 0) => "one solution".into(),
            (true, latents) => {
                format!("a generator of solutions from {latents} standard normal inputs")
            }
            _ if self.task.is_exact() => {
                "a generator if the readings scatter, or else the posterior".into()
            }
            _ => "the posterior of the fields and the unknowns".into(),
        };
        vec![
            format!("{goal}, by Gauss-Newton"),
            format!(
                "hidden layers: up to {:?}, with {} weights",
                self.widest(settings),
                self.weights(settings)
            ),
        ]
    }
}
