//! A problem restated for a network: formulas of its outputs, of standard normal latents and of
//! the unknowns' coordinates, each with the region where it must vanish.

use latentfem_lang::{Expr, Formula, Kinds, Place, Prior, Problem, Symbol};

use crate::Task;
use crate::error::{Fault, Result};
use crate::net::{Frame, Level, Variable};
use crate::points::Region;
use crate::readings::is_exact;
use crate::term::{latent, output};

const MOST_OUTPUTS: usize = 64;
const MOST_VARIABLES: usize = 1000;

/// What becomes of the quantities that have a distribution.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Mode {
    /// All are latents.
    Forward,
    /// All are unknowns, and each run has outputs of its own.
    Inverse,
    /// Parameters are unknowns. What differs between runs is latent, and the runs are pooled.
    Population,
}

#[derive(Clone)]
pub(crate) struct Condition {
    pub formula: Expr,
    pub region: Region,
    /// Where noise loosens it, the sd of the formula's mean over the region.
    pub slack: Option<Expr>,
    pub place: Place,
}

#[derive(Clone)]
pub(crate) struct Statement<'a> {
    pub problem: &'a Problem,
    pub mode: Mode,
    /// With levels of one.
    pub frame: Frame,
    /// For each coordinate, whether it has a prior, which is standard normal.
    pub priors: Vec<bool>,
    /// The formula of each of the problem's unknowns.
    pub unknowns: Vec<Expr>,
    /// For each run, the formula of each component.
    pub components: Vec<Vec<Expr>>,
    pub conditions: Vec<Condition>,
    /// In a fit, the unknown scatter of each observation that states no noise.
    pub scatters: Vec<Option<Expr>>,
}

pub(crate) fn is_noise(symbol: &Symbol) -> bool {
    matches!(symbol, Symbol::Noise { .. })
}

/// The total derivative along an axis or time.
pub(crate) fn derive(formula: &Expr, along: Symbol) -> Expr {
    formula.differentiate(&mut |symbol| match (symbol, along) {
        (Symbol::Field(mut own), _) => {
            *if let Symbol::Axis(axis) = along { &mut own.space[axis] } else { &mut own.time } += 1;
            Symbol::Field(own).into()
        }
        _ => f64::from(symbol == along).into(),
    })
}

impl<'a> Statement<'a> {
    pub fn new(task: &Task<'a>, mode: Mode) -> Result<Self> {
        let problem = task.problem;
        if problem.discrete {
            return Err(Fault::NeedsElements("discrete time").at(&Place::of(&["fields"])));
        }
        let variables = Self::variables(task);
        let frame = Frame {
            variables,
            axes: problem.axes.len(),
            latents: 0,
            latent_scale: 1.0,
            levels: vec![],
        };
        let mut statement = Self {
            problem,
            mode,
            frame,
            priors: vec![],
            unknowns: vec![],
            components: vec![],
            conditions: vec![],
            scatters: vec![],
        };
        for unknown in &problem.unknowns {
            if unknown.prior.is_noise()
                && mode == Mode::Forward
                && !unknown.place.key.starts_with(&["data".into()])
            {
                return Err(Fault::UnknownNoise.at(&unknown.place));
            }
            let has_prior =
                !unknown.prior.is_noise() && !matches!(unknown.prior, Prior::Learn { .. });
            let standard = match mode {
                Mode::Forward if !has_prior => Expr::ZERO,
                _ => statement.variable(mode == Mode::Forward, has_prior),
            };
            statement.unknowns.push(unknown.prior.of_standard(standard));
        }
        for run in 0..if mode == Mode::Population { 1 } else { task.runs } {
            statement.add_run(run)?;
            let excess = if statement.frame.levels.len() > MOST_OUTPUTS {
                "64 fields, counting each component and each run"
            } else if statement.frame.latents + statement.priors.len() > MOST_VARIABLES {
                "1,000 unknown and random numbers"
            } else {
                continue;
            };
            return Err(Fault::TooLarge(excess).at(&Place::of(&["fields"])));
        }
        for observation in problem.observations.iter().filter(|_| mode == Mode::Inverse) {
            let scatter = is_exact(observation)
                .then(|| Prior::NoiseLevel.of_standard(statement.variable(false, false)));
            statement.scatters.push(scatter);
        }
        statement.add_latents(0);
        Ok(statement)
    }

    pub fn variables(task: &Task) -> Vec<Variable> {
        let axes = task.problem.axes.iter().map(|axis| Variable {
            low: axis.low,
            high: axis.high,
            periodic: axis.periodic,
        });
        axes.chain(task.span.map(|[low, high]| Variable { low, high, periodic: false })).collect()
    }

    /// The same with every latent at zero.
    pub fn central(&self) -> Self {
        let mut central = self.clone();
        for own in &mut central.conditions {
            (own.formula, own.slack) = (own.formula.quiet(), own.slack.as_ref().map(Expr::quiet));
        }
        central.frame.latents = 0;
        central
    }

    /// Further latents, on which no formula depends.
    pub fn add_latents(&mut self, count: usize) {
        self.frame.latents += count;
        self.frame.latent_scale = 0.4 / (self.frame.latents.max(1) as f64).sqrt();
    }

    fn variable(&mut self, is_latent: bool, has_prior: bool) -> Expr {
        if is_latent {
            self.frame.latents += 1;
            return latent(self.frame.latents - 1);
        }
        self.priors.push(has_prior);
        Symbol::Unknown(self.priors.len() - 1).into()
    }

    /// A standard normal variable that each run draws afresh.
    pub fn random(&mut self) -> Expr {
        self.variable(self.mode != Mode::Inverse, true)
    }

    pub fn new_output(&mut self) -> Expr {
        self.frame.levels.push(Level { centre: 0.0, scale: 1.0 });
        output(self.frame.levels.len() - 1, 0)
    }

    /// A formula of the problem, less its noise, in the network's terms.
    pub fn translate(&self, formula: &Expr, run: usize) -> Expr {
        self.translate_with(formula, run, &|index| self.flux(index, run), &|_| Expr::ZERO)
    }

    pub fn flux(&self, index: usize, run: usize) -> Expr {
        let flux = &self.problem.fluxes[index];
        derive(&self.translate(&flux.inside, run), Symbol::Axis(flux.axis))
    }

    pub fn translate_with(
        &self,
        formula: &Expr,
        run: usize,
        flux: &dyn Fn(usize) -> Expr,
        noise: &dyn Fn(Symbol) -> Expr,
    ) -> Expr {
        formula.substitute(Kinds::ANY, &mut |symbol| match symbol {
            Symbol::Run => Some((run as f64).into()),
            Symbol::Unknown(index) => Some(self.unknowns[index].clone()),
            Symbol::Noise { .. } => Some(noise(symbol)),
            Symbol::Flux(index) => Some(flux(index)),
            Symbol::Field(own) => {
                let orders = own
                    .space
                    .into_iter()
                    .zip((0..).map(Symbol::Axis))
                    .chain([(own.time, Symbol::Time)]);
                let steps =
                    orders.flat_map(|(order, along)| std::iter::repeat_n(along, order.into()));
                let value =
                    self.components[run.min(self.components.len() - 1)][own.component].clone();
                Some(steps.fold(value, |value, along| derive(&value, along)))
            }
            _ => None,
        })
    }

    /// The formula that a component's equation gives for it outright, if it does.
    fn explicit(&self, index: usize) -> Option<Expr> {
        let (problem, own) = (self.problem, output(index, 0).symbol()?);
        let equation = &problem.components[index].equation.as_ref()?.expr;
        let is_free = |symbol: &Symbol| match symbol {
            Symbol::Field(other) => problem.field_of(other.component).random,
            _ => !matches!(symbol, Symbol::Flux(_)) && !is_noise(symbol),
        };
        let slope = equation.derivative(own).number().filter(|&slope| slope != 0.0)?;
        let rest = equation.at(own, 0.0);
        (equation.symbols().iter().all(|symbol| *symbol == own || is_free(symbol)))
            .then(|| rest / -slope)
    }

    fn add_run(&mut self, run: usize) -> Result<()> {
        let problem = self.problem;
        let explicit =
            Vec::from_iter((0..problem.components.len()).map(|index| self.explicit(index)));
        let mut components = vec![];
        for (component, explicit) in problem.components.iter().zip(&explicit) {
            components.push(match (&component.equation, &component.initial[0], explicit) {
                (None, Some(start), _) => {
                    let standard = self.random();
                    start.expr.substitute(Kinds::NOISE, &mut |_| Some(standard.clone()))
                }
                (.., Some(_)) => Expr::ZERO,
                _ => self.new_output(),
            });
        }
        self.components.push(components);
        for (index, (component, explicit)) in problem.components.iter().zip(explicit).enumerate() {
            if let Some(formula) = explicit {
                self.components[run][index] = self.translate(&formula, run);
            } else if let Some(equation) = &component.equation {
                self.add_condition(equation, Region::Inside, run)?;
                for (order, start) in component.initial.iter().enumerate() {
                    let Some(Formula { expr, place }) = start else { continue };
                    if self.frame.time().is_none() {
                        return Err(
                            Fault::Unsuited("this problem has no time; remove its start").at(place)
                        );
                    }
                    let start =
                        Formula { expr: output(index, order as u8) - expr, place: place.clone() };
                    self.add_condition(&start, Region::start(&self.frame), run)?;
                }
            }
        }
        for field in &problem.fields {
            for boundary in &field.boundaries {
                let region = self.side(&boundary.name);
                boundary
                    .conditions
                    .iter()
                    .try_for_each(|own| self.add_condition(own, region, run))?;
            }
        }
        Ok(())
    }

    /// `xmin`, `xmax`, ...
    pub fn side(&self, name: &str) -> Region {
        let variable = self.problem.axes.iter().position(|axis| name.starts_with(&axis.name));
        Region::Side { variable: variable.unwrap_or(0), high: name.ends_with("max") }
    }
}
