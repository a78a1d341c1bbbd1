//! Single solutions, stepped by Newton's method.

use latentfem_fem::{Dynamics, Stepper, Timeline};
use latentfem_kalman::Probe;
use latentfem_lang::Kernel;
use latentfem_lang::schema::Element;
use rayon::prelude::*;

use crate::error::Result;
use crate::input::Study;
use crate::output::{Layer, Places, probes};
use crate::resolution::Resolution;

/// Far below what refinement aims for, even summed over many steps.
const NEWTON_TOLERANCE: f64 = 1e-8;

pub(super) struct Paths<'a> {
    study: &'a Study,
    dynamics: Dynamics,
    probes: Vec<Probe>,
    /// For each record.
    timelines: Vec<Timeline>,
}

/// Roughly the seconds that one core takes over a path of each record.
pub(super) fn work(study: &Study, resolution: Resolution) -> f64 {
    let (system, records) = (study.system(), &study.evidence.records);
    let (size, axes) = (system.size(resolution.cells) as f64, study.problem().axes.len());
    let steps: f64 = records.iter().map(|record| resolution.steps(study, record)).sum();
    // For each state: to set up and factor, and to work out a residual and solve.
    let setup = [0.0, 1e-6, 5e-6, 2e-5 + 1.5e-9 * size][axes];
    let round =
        [2e-7, 5e-8, 3e-7, 2e-6][axes] * if system.element == Element::Smooth { 1.5 } else { 1.0 };
    match (system.is_linear(), system.evolves()) {
        (true, _) => size * (setup + steps * round),
        (false, true) => size * (setup + steps * (4.0 * round + 0.05 * setup)) + 2e-6 * steps,
        (false, false) => size * steps * 4.0 * (setup + round),
    }
}

pub(super) fn memory(study: &Study, resolution: Resolution, outputs: usize) -> f64 {
    let own = |record| {
        32.0 * resolution.steps(study, record) + 32.0 * (outputs * record.times.len()) as f64
    };
    study.system().memory(resolution.cells)
        + 150.0 * outputs as f64
        + study.evidence.records.iter().map(own).sum::<f64>()
}

/// Whether all that is random is a few numbers that are drawn at the start, the same on any mesh.
pub(super) fn is_finite(study: &Study) -> bool {
    let problem = study.problem();
    let starts = problem.starts();
    let is_number = |symbol| match symbol {
        latentfem_lang::Symbol::Noise { source, .. } => {
            matches!(problem.noises[source], Kernel::Uniform) || problem.axes.is_empty()
        }
        _ => true,
    };
    !problem.has_noisy_laws() && starts.flat_map(|start| start.expr.symbols()).all(is_number)
}

impl<'a> Paths<'a> {
    pub fn new(study: &'a Study, resolution: Resolution, places: &Places) -> Result<Self> {
        let dynamics = Dynamics::new(study.system().clone(), resolution.cells)?;
        let (records, stepping) = (study.evidence.records.iter(), resolution.stepping(study));
        let timelines = records
            .map(|own| dynamics.space().timeline(own.start, &own.times, stepping, false))
            .collect();
        Ok(Self { study, probes: probes(study, dynamics.space(), places), timelines, dynamics })
    }

    fn stepper(&self, unknowns: &[f64], record: usize) -> Stepper<'_> {
        let mut stepper = self.dynamics.bind(unknowns, self.study.evidence.records[record].run);
        stepper.tolerance = NEWTON_TOLERANCE;
        stepper
    }

    /// The probes at each stop, from a start on.
    fn follow(
        &self,
        stepper: &mut Stepper,
        record: usize,
        mut state: Vec<f64>,
        mut normal: Option<&mut dyn FnMut() -> f64>,
    ) -> Result<Vec<f64>> {
        let Timeline { ticks, stops, .. } = &self.timelines[record];
        let (mut rows, mut taken) = (Vec::with_capacity(stops.len() * self.probes.len()), 0);
        for &stop in stops {
            for tick in &ticks[std::mem::replace(&mut taken, stop)..stop] {
                match &mut normal {
                    Some(normal) => stepper.shake(tick, &mut state, normal)?,
                    None => stepper.advance(tick, &mut state)?,
                }
            }
            rows.extend(
                self.probes
                    .iter()
                    .map(|probe| probe.iter().map(|&(i, weight)| weight * state[i]).sum::<f64>()),
            );
        }
        Ok(rows)
    }

    /// With no noise, which for a linear problem gives the mean. Otherwise random numbers at the
    /// start lie one sd out, since at their means the solution may be flat.
    pub fn typical(&self, unknowns: &[f64]) -> Result<Layer> {
        let path = |record: usize| {
            let (stepper, time) =
                (&mut self.stepper(unknowns, record), self.timelines[record].start);
            let start = match !self.study.system().is_linear() && is_finite(self.study) {
                true => stepper.draw_start(time, &mut || 1.0)?,
                false => stepper.start(time, 0)?.0,
            };
            self.follow(stepper, record, start, None)
        };
        (0..self.timelines.len())
            .into_par_iter()
            .map(path)
            .collect::<Vec<_>>()
            .into_iter()
            .collect()
    }

    /// One draw of each record.
    pub fn draw(&self, unknowns: &[f64], normal: &mut dyn FnMut() -> f64) -> Result<Layer> {
        let path = |record: usize| {
            let stepper = &mut self.stepper(unknowns, record);
            let start = stepper.draw_start(self.timelines[record].start, normal)?;
            self.follow(stepper, record, start, Some(normal))
        };
        (0..self.timelines.len()).map(path).collect()
    }
}
