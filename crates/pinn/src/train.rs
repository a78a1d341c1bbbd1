//! Which kind of training a plan needs, and the course of each.

use latentfem_lang::Kinds;
use latentfem_lang::schema::Neural;
use latentfem_nn::Processor;

use crate::density::Density;
use crate::doubt::Doubt;
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::inverse::Inverse;
use crate::journal::{Journal, Trainer, Watcher};
use crate::march::Marched;
use crate::net::{Frame, Net};
use crate::plan::{Plan, Task};
use crate::readings::Group;
use crate::scatter::Scatter;
use crate::solution::{Diagnostics, Solution, Uncertainty};
use crate::statement::{Mode, Statement};

/// With more unknowns than this, their posterior is taken to be Gaussian.
const MOST_SAMPLED: usize = 300;

/// Markov chains: about so many draws from a density, unless they fail.
pub type Chains<'a> = &'a mut dyn FnMut(&Density, usize) -> Option<Vec<Vec<f64>>>;

/// The processor for so many steps of Adam, of so many multiply-adds each. Gauss-Newton does not
/// ask, for it needs double precision.
pub type Choose<'a> =
    &'a mut dyn FnMut(f64, usize) -> std::result::Result<Processor, latentfem_nn::Error>;

impl Plan<'_> {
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
            Err(Error::Diverged)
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
        let (mut inflation, priors) = (Some(fit.inflation()), &self.statement.priors);
        let misfit = fit.inflation() > 1.5 && fit.error() > 5e-3;
        let doubt =
            if has_network || self.task.is_exact() || !(1..=MOST_SAMPLED).contains(&priors.len()) {
                fit.doubt(trainer)?
            } else {
                let density =
                    Density::new(&fit.inverse.net, priors, &self.groups, &fit.linear.factor);
                let draws = match self.task.is_adversarial() {
                    true => trainer.sample(
                        &density,
                        settings.iterations.map(|count| count.0),
                        self.task.samples,
                    )?,
                    false => chains(&density, self.task.samples).ok_or(Error::Stopped)?,
                };
                inflation = None;
                let steps = draws.iter().map(|draw| density.step(draw)).collect();
                Doubt::drawn(fit.inverse.net.clone(), steps)
            };
        let marched = Marched { nets: vec![doubt.net.clone()], change: None };
        let mut solution = self.solution(&self.statement, Uncertainty::Posterior, marched);
        solution.diagnostics =
            Diagnostics { shift: fit.shift, inflation, misfit, ..solution.diagnostics };
        Ok(Solution { doubt: Some(doubt), ..solution })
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
        let doubt = Some(Doubt::gaussian(fit.net.clone(), &linear.factor, vec![]));
        Ok(Some(Solution { doubt, ..self.solution(&statement, Uncertainty::Variability, marched) }))
    }

    fn compete(&self, trainer: &mut Trainer, choose: Choose) -> Result<Solution> {
        let (usual, mut doubt) = (Neural::default(), None);
        if self.fits_first() {
            doubt = Some(self.fit(trainer, &usual)?.doubt(trainer)?);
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
