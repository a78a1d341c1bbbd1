//! Which kind of training a problem needs, and the course of each.

use latentfem_lang::schema::{Neural, Optimiser};
use latentfem_lang::{Expr, Kinds, Place, Problem};
use latentfem_nn::Processor;

use crate::adversarial;
use crate::density::Density;
use crate::error::{Fault, Result};
use crate::fit::Fit;
use crate::inverse::Inverse;
use crate::journal::{Journal, Trainer, Watcher};
use crate::march::{Marched, ladder};
use crate::net::{Frame, Net};
use crate::readings::{Group, Reading, is_exact};
use crate::scatter::Scatter;
use crate::solution::{Diagnostics, Doubt, Solution, Spread, Uncertainty};
use crate::statement::{Mode, Statement};

const MOST_READINGS: usize = 50_000;
/// The Gauss-Newton matrix is dense.
const MOST_WEIGHTS: usize = 12_000;
const MOST_ROWS: f64 = 5e8;
/// With more unknowns than this, their posterior is taken to be Gaussian.
const MOST_SAMPLED: usize = 300;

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

/// Markov chains: about so many draws from a density, unless they fail.
pub type Chains<'a> = &'a mut dyn FnMut(&Density, usize) -> Option<Vec<Vec<f64>>>;

/// The processor for so many steps of Adam, of so many multiply-adds each. Gauss-Newton does not
/// ask, for it needs double precision.
pub type Choose<'a> =
    &'a mut dyn FnMut(f64, usize) -> std::result::Result<Processor, latentfem_nn::Error>;

/// A task that has been checked.
pub struct Plan<'a> {
    task: Task<'a>,
    statement: Statement<'a>,
    groups: Vec<Group>,
    frame: Frame,
}

impl<'a> Task<'a> {
    pub fn is_adversarial(&self) -> bool {
        let implied = self.settings.entropy_weight.map(|_| Optimiser::Adam);
        self.settings.optimiser.or(implied) == Some(Optimiser::Adam)
    }

    fn is_exact(&self) -> bool {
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
            let mut fields = crate::term::derivatives(formula).into_iter();
            formula.has(Kinds::RUN | Kinds::NOISE)
                || fields.any(|own| self.problem.field_of(own.component).random)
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
        let plan = Plan { task, statement, groups, frame };
        let weights = plan.weights();
        if weights
            > if task.is_adversarial() && !plan.fits_first() {
                100 * MOST_WEIGHTS
            } else {
                MOST_WEIGHTS
            }
        {
            return Err(Fault::TooLarge("12,000 weights, or 1,200,000 with optimiser = \"adam\"")
                .at_setting("hidden"));
        }
        let rows = task
            .settings
            .collocation
            .map_or(0.0, |count| (count.0 * plan.statement.conditions.len()) as f64);
        if rows * if task.is_adversarial() { 100.0 } else { weights as f64 } > MOST_ROWS {
            return Err(Fault::TooLarge("500 million for the points times the weights")
                .at_setting("collocation"));
        }
        Ok(plan)
    }
}

impl Plan<'_> {
    /// Whether the adversarial recipe needs a fit first, for the unknowns.
    fn fits_first(&self) -> bool {
        !self.groups.is_empty()
            && self.task.problem.unknowns.iter().any(|unknown| !unknown.prior.is_noise())
    }

    fn widest(&self) -> Vec<usize> {
        ladder(self.task.settings, &self.frame).pop().unwrap_or_default()
    }

    /// The most that a network may come to have.
    pub fn weights(&self) -> usize {
        self.frame.mlp(&self.widest()).size()
    }

    /// In bytes, roughly.
    pub fn memory(&self) -> f64 {
        let weights = if self.task.is_adversarial() && !self.fits_first() {
            0.0
        } else {
            self.weights() as f64
        };
        let rows = self.task.settings.collocation.map_or(3.0 * weights, |count| count.0 as f64);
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
            format!("hidden layers: up to {:?}, with {} weights", self.widest(), self.weights()),
        ]
    }

    /// Trains, or carries on from the journal of the same task.
    pub fn train(
        &self,
        journal: Journal,
        watcher: Watcher,
        chains: Chains,
        choose: Choose,
    ) -> Result<Solution> {
        let trainer = &mut Trainer::new(self.task.seed, journal, watcher);
        let mut solution = match self.groups.is_empty() {
            _ if self.task.is_adversarial() && !self.frame.levels.is_empty() => {
                self.compete(trainer, choose)
            }
            true => self.forward(trainer),
            false => self.infer(trainer, chains),
        }?;
        solution.diagnostics.iterations = trainer.iterations;
        if solution.nets.iter().flat_map(|net| &net.parameters).all(|value| value.is_finite()) {
            Ok(solution)
        } else {
            Err(crate::Error::Diverged)
        }
    }

    fn solution(
        &self,
        statement: &Statement,
        uncertainty: Uncertainty,
        Marched { nets, change }: Marched,
    ) -> Solution {
        let diagnostics =
            Diagnostics { residual: statement.residual(&nets), change, ..Default::default() };
        Solution {
            uncertainty,
            diagnostics,
            nets,
            mode: statement.mode,
            runs: statement.components.len(),
            doubt: None,
        }
    }

    fn forward(&self, trainer: &mut Trainer) -> Result<Solution> {
        let marched = trainer.march(&self.statement, &self.frame, self.task.settings)?;
        let uncertainty =
            if self.frame.latents > 0 { Uncertainty::RandomInputs } else { Uncertainty::None };
        Ok(self.solution(&self.statement, uncertainty, marched))
    }

    fn fit<'a>(&'a self, trainer: &mut Trainer, settings: &'a Neural) -> Result<Fit<'a>> {
        Inverse::new(&self.statement, &self.groups, self.frame.clone(), settings, trainer.random())
            .solve(trainer)
    }

    fn infer(&self, trainer: &mut Trainer, chains: Chains) -> Result<Solution> {
        let Task { readings, settings, .. } = self.task;
        let (has_network, usual) = (!self.frame.levels.is_empty(), Neural::default());
        let mut fit = self.fit(trainer, if has_network { settings } else { &usual })?;
        let has_runs = readings.iter().any(|reading| reading.run > 0);
        let scatters = fit.error() > 1e-3 && (has_runs || fit.correlation < 0.5);
        if has_network
            && self.task.is_exact()
            && self.task.runs == 1
            && scatters
            && let Some(solution) = self.variability(trainer, &fit)?
        {
            return Ok(solution);
        }
        let (mut inflation, mut net, priors) =
            (Some(fit.inflation()), fit.inverse.net.clone(), &self.statement.priors);
        let misfit = fit.inflation() > 1.5 && fit.error() > 5e-3;
        let spread =
            if has_network || self.task.is_exact() || !(1..=MOST_SAMPLED).contains(&priors.len()) {
                fit.gaussian(trainer)?
            } else {
                let density =
                    Density::new(&fit.inverse.net, priors, &self.groups, &fit.linear.factor);
                let draws = match self.task.is_adversarial() {
                    true => trainer.sample(
                        &density,
                        settings.iterations.map(|count| count.0),
                        self.task.samples,
                    )?,
                    false => chains(&density, self.task.samples).ok_or(crate::Error::Stopped)?,
                };
                inflation = None;
                Spread::about_mean(&mut net, draws.iter().map(|draw| density.step(draw)).collect())
            };
        let marched = Marched { nets: vec![net.clone()], change: None };
        let mut solution = self.solution(&self.statement, Uncertainty::Posterior, marched);
        solution.diagnostics =
            Diagnostics { shift: fit.shift, inflation, misfit, ..solution.diagnostics };
        Ok(Solution { doubt: Some(Doubt { net, spread }), ..solution })
    }

    /// The problem for a population of realisations, with the unknowns as a fit has them.
    fn population(&self, fit: Option<&Net>) -> Result<(Statement<'_>, Vec<f64>)> {
        let mut statement = Statement::new(
            &self.task,
            if self.groups.is_empty() { Mode::Forward } else { Mode::Population },
        )?;
        statement.complete(!self.groups.is_empty())?;
        let count = statement.priors.len();
        let unknowns = fit.map_or(vec![0.0; count], |fit| fit.unknowns()[..count].to_vec());
        statement.conditions.iter_mut().for_each(|own| own.formula = own.formula.given(&unknowns));
        Ok((statement, unknowns))
    }

    fn groups_given(&self, statement: &Statement, unknowns: &[f64]) -> Result<Vec<Group>> {
        let given = |group: Group| Group { formula: group.formula.given(unknowns), ..group };
        Ok(statement.groups(self.task.readings)?.into_iter().map(given).collect())
    }

    /// A generator of the realisations that the readings came from, if they can have come from several.
    fn variability(&self, trainer: &mut Trainer, fit: &Fit) -> Result<Option<Solution>> {
        let Task { readings, settings, .. } = self.task;
        let Fit { inverse: fit, linear, .. } = fit;
        let (mut statement, unknowns) = self.population(Some(&fit.net))?;
        let is_stated = statement.conditions.iter().any(|own| own.formula.has(Kinds::NOISE));
        let mut marched = if is_stated && statement.complete(false).is_ok() {
            let frame = Frame { levels: fit.net.frame.levels.clone(), ..statement.frame.clone() };
            trainer.march(&statement, &frame, settings)?
        } else {
            let Some(scatter) = Scatter::new(fit, linear, readings, &mut trainer.random()) else {
                return Ok(None);
            };
            statement.add_latents(scatter.latents());
            let groups = self.groups_given(&statement, &unknowns)?;
            scatter.generate(trainer, fit, &statement, &groups, settings)?
        };
        for net in &mut marched.nets {
            net.parameters.splice(net.mlp.size().., unknowns.iter().copied());
        }
        let doubt =
            Some(Doubt { net: fit.net.clone(), spread: Spread::Gaussian(linear.factor.rows()) });
        Ok(Some(Solution { doubt, ..self.solution(&statement, Uncertainty::Variability, marched) }))
    }

    fn compete(&self, trainer: &mut Trainer, choose: Choose) -> Result<Solution> {
        let (usual, mut doubt) = (Neural::default(), None);
        if self.fits_first() {
            let mut fit = self.fit(trainer, &usual)?;
            doubt = Some(Doubt { spread: fit.gaussian(trainer)?, net: fit.inverse.net });
        }
        let (mut statement, unknowns) = self.population(doubt.as_ref().map(|doubt| &doubt.net))?;
        let is_stated = statement.frame.latents > 0;
        statement.add_latents(usize::from(!is_stated));
        let levels = self.frame.levels.iter().map(|level| level.rounded()).collect();
        let frame = Frame { levels, latent_scale: 1.0, ..statement.frame.clone() };
        let groups = self.groups_given(&statement, &unknowns)?;
        let lessons = statement.lessons(
            &frame,
            &groups,
            &unknowns,
            self.task.settings,
            &mut trainer.random(),
        );
        let (net, losses) =
            trainer.compete(lessons, frame, &unknowns, self.task.settings, choose)?;
        let uncertainty = if is_stated && groups.is_empty() {
            Uncertainty::RandomInputs
        } else {
            Uncertainty::Variability
        };
        // The generator's latents are its own, so stated values are met only in distribution.
        statement.conditions.retain(|own| own.region == crate::points::Region::Inside);
        let mut solution =
            self.solution(&statement, uncertainty, Marched { nets: vec![net], change: None });
        solution.diagnostics.losses = losses;
        Ok(Solution { doubt, ..solution })
    }
}
