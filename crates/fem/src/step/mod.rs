//! Any problem, stepped at given unknowns, with the tangent of each step and the noise that it adds.

mod curved;
mod equations;
mod newton;
mod roots;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use equations::Equations;
use latentfem_lang::{Expr, Kinds};
pub use roots::Root;

use crate::assembly::{Assembler, TIME, Terms, spread};
use crate::error::{Cause, Failure, Result};
use crate::noise::{Laws, Modes, Source, Store};
use crate::solver::{Dissection, Solver};
use crate::timeline::Kind;
use crate::{Space, System, Tick};

/// A step is cut in half at most this many times over, and into at most this many parts.
const DEEPEST: u32 = 20;
const MOST_PARTS: usize = 4096;

type Kept<Key> = RefCell<BTreeMap<Key, Arc<Modes>>>;

pub struct Dynamics {
    assembler: Assembler,
    /// Of each form, with their jumps spread over the step.
    sources: Vec<Terms>,
    /// Of the differential and the algebraic rows.
    noises: [Laws; 2],
    order: Option<Dissection>,
    modes: Store,
    /// Whether the matrices are the same at every state and time.
    is_constant: bool,
    /// Whether a step's noise is the same at every state and time too.
    is_noise_constant: bool,
}

pub struct Stepper<'a> {
    /// The relative error at which Newton's method stops.
    pub tolerance: f64,
    /// The roots of the start and the noise end with this many columns that sketch what they leave out.
    pub sketched: usize,
    /// By kernel and number. Steppers on other threads would push these out of the shared store.
    modes: Kept<(Option<usize>, usize)>,
    /// Each source's sketch, by the number of its modes that are kept.
    sketches: Kept<(Source, usize)>,
    dynamics: &'a Dynamics,
    equations: Equations<'a>,
    solver: Solver<'a>,
    /// The step for which the solver holds factors.
    factored: Option<Tick>,
    /// The last step that was taken, and the change that it made.
    last: Option<(Tick, Vec<f64>)>,
    /// The noise's last root, if the next such step would give the same.
    root: Option<(Tick, usize, Root)>,
}

fn noise_levels_hold(system: &System, kinds: Kinds) -> bool {
    let levels = |law: &Expr| law.split(Kinds::NOISE).0.terms.into_values();
    system.problem.terms().flat_map(levels).any(|level| level.has(kinds))
}

impl Dynamics {
    pub fn new(system: Arc<System>, cells: usize) -> Result<Self> {
        let assembler = Assembler::new(Space::new(system.clone(), cells));
        let (space, forms) = (&assembler.space, &assembler.forms);
        let sources = forms.iter().map(|form| {
            let Terms { tests, formulas } = Terms::new(form.sources.clone());
            Terms {
                tests,
                formulas: formulas.exprs.iter().map(|own| spread(own, TIME..TIME + 1)).collect(),
            }
        });
        let mut entries =
            forms.iter().flat_map(|form| &form.jacobian.formulas.exprs).chain(&system.scales);
        let is_wide = system.problem.axes.len() > 1 && space.width > 0;
        let is_constant = system.is_affine && !entries.any(|own| own.has(Kinds::TIME));
        let dynamics = Self {
            sources: sources.collect(),
            order: is_wide.then(|| Dissection::new(&assembler.pattern, &space.basis.sites)),
            modes: Store::default(),
            is_constant,
            is_noise_constant: is_constant && !noise_levels_hold(&system, Kinds::TIME),
            noises: Laws::both(&assembler)?,
            assembler,
        };
        let mut means = system.start_means();
        means
            .iter_mut()
            .filter(|mean| mean.has(Kinds::ANY.except(Kinds::SPACE)))
            .for_each(|mean| *mean = Expr::ZERO);
        let known = dynamics.assembler.start(
            &means,
            &means,
            &mut Equations::new(&dynamics, &[], 0).at(0.0, &[], &[]),
        );
        dynamics.assembler.check_start(known.into_iter().map(f64::is_finite))?;
        Ok(dynamics)
    }

    pub fn space(&self) -> &Space {
        &self.assembler.space
    }

    /// Whether a noise enters a non-linear equation that has no time derivative.
    pub fn solves_noise(&self) -> bool {
        !self.space().system.is_affine && self.noises[1].symbols(&self.assembler).next().is_some()
    }

    /// Whether what a noise adds to a step differs greatly from state to state.
    pub fn noise_varies(&self) -> bool {
        self.solves_noise() || noise_levels_hold(&self.space().system, Kinds::FIELD)
    }

    pub fn bind<'a>(&'a self, unknowns: &[f64], run: usize) -> Stepper<'a> {
        Stepper {
            tolerance: 1e-10,
            sketched: 0,
            modes: RefCell::default(),
            sketches: RefCell::default(),
            dynamics: self,
            equations: Equations::new(self, unknowns, run),
            solver: Solver::new(&self.assembler.pattern, self.order.as_ref()),
            factored: None,
            last: None,
            root: None,
        }
    }
}

impl Stepper<'_> {
    /// Takes a state through a step without noise.
    pub fn advance(&mut self, tick: &Tick, state: &mut [f64]) -> Result<(), Failure> {
        self.cut(tick, state, None, &mut |_| Ok(()))
    }

    /// Takes a state through a step, with its noise drawn from standard normal numbers.
    pub fn shake(
        &mut self,
        tick: &Tick,
        state: &mut [f64],
        normal: &mut dyn FnMut() -> f64,
    ) -> Result<(), Failure> {
        let push = self.draw_push(tick, state, normal);
        self.cut(tick, state, push.as_deref(), &mut |_| Ok(()))
    }

    /// Takes a state through a step without noise, and `width` columns through its tangent.
    pub fn linearise(
        &mut self,
        tick: &Tick,
        state: &mut [f64],
        block: &mut [f64],
        width: usize,
    ) -> Result<(), Failure> {
        self.cut(tick, state, None, &mut |stepper| {
            stepper.refresh().map(|()| stepper.carry(block, width))
        })
    }

    /// The same, with the step's equations replaced by their tangent at this `end`.
    pub fn linearise_at(
        &mut self,
        tick: &Tick,
        end: &[f64],
        state: &mut [f64],
        block: &mut [f64],
        width: usize,
    ) -> Result<(), Failure> {
        self.equations.begin(tick, state, None);
        self.equations.end.copy_from_slice(end);
        self.equations.moved();
        let change = self.newton_step().map_err(|cause| self.failure(tick.from, cause))?;
        state.iter_mut().zip(end).zip(change).for_each(|((x, end), change)| *x = end + change);
        self.carry(block, width);
        Ok(())
    }

    /// Takes columns through the tangent that has been factored.
    fn carry(&mut self, block: &mut [f64], width: usize) {
        if width > 0 {
            let (pattern, right, columns) =
                (&self.dynamics.assembler.pattern, self.equations.right(), &*block);
            self.solver.load(
                width,
                #[inline(always)]
                |row, out| pattern.multiply(right, row, columns, out),
            );
            self.solver.solve(block, width);
        }
    }

    fn failure(&self, time: f64, cause: Cause) -> Failure {
        let problem = &self.dynamics.space().system.problem;
        Failure {
            time: problem.has_time().then_some(time),
            cause,
            has_mesh: !problem.axes.is_empty(),
        }
    }

    /// Drops what was kept from earlier steps to speed up the next, which is then the same to the
    /// last bit however it was reached.
    pub fn forget(&mut self) {
        self.factored.take_if(|_| !self.dynamics.is_constant);
        self.last = None;
    }

    /// Takes a step, in halves wherever it fails, and calls `then` after each part.
    fn cut(
        &mut self,
        tick: &Tick,
        state: &mut [f64],
        push: Option<&[f64]>,
        then: &mut dyn FnMut(&mut Self) -> Result<(), Cause>,
    ) -> Result<(), Failure> {
        let size = |state: &[f64]| state.iter().fold(0.0, |most, own| own.abs().max(most));
        let (mut pending, mut parts, first) = (vec![(*tick, 0)], 0, size(state));
        let system = &self.dynamics.space().system;
        while let Some((part, depth)) = pending.pop() {
            self.equations.begin(&part, state, push.map(|push| (push, tick)));
            parts += 1;
            let Err(cause) = self.solve().and_then(|()| then(self)) else {
                state.copy_from_slice(&self.equations.end);
                continue;
            };
            (self.factored, self.last) = (None, None);
            let can_cut = matches!(part.kind, Kind::Theta { .. }) && system.evolves();
            if can_cut && !system.is_affine && depth < DEEPEST && parts < MOST_PARTS {
                pending.extend(part.halves().into_iter().rev().map(|half| (half, depth + 1)));
                continue;
            }
            let cause = match cause {
                _ if size(state) > 1e100
                    || size(state) > 3.0 * first && depth > 0 && first > 0.0 =>
                {
                    Cause::BlowUp(size(state))
                }
                Cause::Stalled if !can_cut => Cause::NoRoot,
                other => other,
            };
            return Err(self.failure(part.from, cause));
        }
        Ok(())
    }
}
