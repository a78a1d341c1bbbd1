//! The mesh and the time step, and whether the machine and the scheme can bear them.

use latentfem_fem::Stepping;
use latentfem_lang::Kernel;
use latentfem_lang::schema::{Element, Scheme};
use serde::{Deserialize, Serialize};

use crate::Warning;
use crate::error::{Fault, Result};
use crate::input::{Record, Study};
use crate::linalg::quantile;
use crate::statespace::{Choice, StateSpace};

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Resolution {
    pub cells: usize,
    /// The longest step; in discrete time, the length of one.
    pub dt: f64,
    pub scheme: Scheme,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Direction {
    Space,
    Time,
}

fn intervals(records: &[Record]) -> Vec<f64> {
    let gaps =
        records.iter().flat_map(|record| record.times.windows(2).map(|pair| pair[1] - pair[0]));
    let from_start = records
        .iter()
        .filter(|record| record.times.len() == 1)
        .map(|record| record.end() - record.start);
    gaps.chain(from_start).filter(|&gap| gap > 0.0).collect()
}

/// The usual time between the records' stops.
pub(crate) fn usual_interval(records: &[Record]) -> Option<f64> {
    let gaps = intervals(records);
    // The lower median, so that one step beside one gap counts as the step.
    (!gaps.is_empty()).then(|| quantile(gaps, 0.4999))
}

/// The length of a step in discrete time. Most rows may follow a gap, so it is the largest part of
/// the usual interval that measures every interval, if there is one.
fn common_step(records: &[Record], usual: f64) -> f64 {
    let gaps = intervals(records);
    let measures =
        |step: &f64| gaps.iter().all(|gap| (gap / step - (gap / step).round()).abs() < 1e-6);
    (1..=12).map(|parts| usual / f64::from(parts)).find(measures).unwrap_or(usual)
}

impl Resolution {
    /// What `[method]` states, or else a coarse start with a step for each of the records' times.
    /// A mesh file is taken as it is.
    pub(crate) fn first(study: &Study, records: &[Record], cells: usize) -> Self {
        let cells = match study.problem().axes.len() {
            _ if study.evidence.mesh.is_some() => 1,
            2 => cells.div_ceil(study.system().degree()),
            3 => cells.min(4),
            _ => cells,
        };
        let usual = usual_interval(records).unwrap_or(1.0);
        // The margin leaves a jittering clock at one step for each reading.
        let dt = if study.problem().discrete { common_step(records, usual) } else { 1.5 * usual };
        Self { cells, dt, scheme: Scheme::default() }.unless_stated(study)
    }

    /// The same, but for what `[method]` states.
    pub(crate) fn unless_stated(self, study: &Study) -> Self {
        let method = study.method();
        Self {
            cells: method.cells.map_or(self.cells, |cells| cells.0),
            dt: method.dt.map_or(self.dt, |dt| dt.0),
            scheme: method.scheme.unwrap_or_default(),
        }
    }

    /// The directions in which the model is discretised.
    pub(crate) fn directions(study: &Study) -> Vec<Direction> {
        let problem = study.problem();
        let space = (!problem.axes.is_empty()).then_some(Direction::Space);
        let time = (study.system().evolves() && !problem.discrete).then_some(Direction::Time);
        space.into_iter().chain(time).collect()
    }

    /// The keys that state them, for a remedy.
    pub(crate) fn keys(study: &Study) -> String {
        let key =
            |direction| if direction == Direction::Space { "method.cells" } else { "method.dt" };
        Vec::from_iter(Self::directions(study).into_iter().map(key)).join(" and ")
    }

    /// Those that `[method]` leaves open to refinement.
    pub(crate) fn open_directions(study: &Study) -> Vec<Direction> {
        let is_open = |direction: &Direction| match direction {
            Direction::Space => study.method().cells.is_none(),
            Direction::Time => study.method().dt.is_none(),
        };
        Self::directions(study).into_iter().filter(is_open).collect()
    }

    pub(crate) fn refined(self, direction: Direction, factor: usize) -> Self {
        match direction {
            Direction::Space => Self { cells: self.cells * factor, ..self },
            Direction::Time => Self { dt: self.dt / factor as f64, ..self },
        }
    }

    /// The finer of two in each direction.
    pub(crate) fn finest(self, other: Self) -> Self {
        Self { cells: self.cells.max(other.cells), dt: self.dt.min(other.dt), ..self }
    }

    pub(crate) fn stepping(self, study: &Study) -> Stepping {
        let method = study.method();
        let as_written = method.scheme.is_some() || method.dt.is_some();
        let damped_start = !as_written && study.system().is_diffusive();
        Stepping { scheme: self.scheme, dt: self.dt, damped_start }
    }

    /// The steps that one record takes.
    pub(crate) fn steps(self, study: &Study, record: &Record) -> f64 {
        let (stepping, discrete) = (self.stepping(study), study.problem().discrete);
        let starts = [&record.start].into_iter().chain(&record.times);
        starts
            .zip(&record.times)
            .map(|(from, to)| stepping.count(to - from, discrete))
            .sum::<f64>()
            .max(1.0)
    }

    /// Bytes needed to estimate `outputs` numbers at each stop of the records.
    pub(crate) fn memory(
        self,
        study: &Study,
        records: &[Record],
        outputs: usize,
        covariances: bool,
    ) -> f64 {
        const BYTES_PER_ENTRY: f64 = 300.0;
        const BYTES_PER_STEP: f64 = 100.0;
        let size = study.system().size(self.cells);
        let choice = Choice::of(study, self.cells);
        let local = |kernel: &Kernel| matches!(kernel, Kernel::White | Kernel::Pointwise);
        let dense = !study.problem().noises.iter().all(local);
        let exact = f64::from(choice == Choice::Exact);
        // On the richer elements each row's noise is a sum over its neighbours.
        let is_lumped = study.system().element == Element::Linear;
        let terms =
            if is_lumped { 1.0 } else { [1.0, 5.0, 25.0, 60.0][study.problem().axes.len()] };
        let assembly = exact
            * terms
            * size as f64
            * (20.0 + if dense { size as f64 / 2.0 } else { 0.0 })
            * BYTES_PER_ENTRY;
        let own = |record: &Record| {
            let results = 16 * outputs * record.times.len() + 50 * record.values.len();
            self.steps(study, record) * BYTES_PER_STEP + results as f64
        };
        let filter = |record: &Record| {
            let steps = self.steps(study, record).min(1e12) as usize;
            choice.memory(study, self.cells, record).unwrap_or_else(|| {
                latentfem_kalman::memory(
                    size.min(1 << 17),
                    steps,
                    record.times.len(),
                    record.values.len(),
                ) as f64
            })
        };
        let longest =
            records.iter().max_by_key(|record| record.times.len()).filter(|_| covariances);
        let threads = records.len().min(rayon::current_num_threads()) as f64;
        assembly + records.iter().map(own).sum::<f64>() + threads * longest.map_or(0.0, filter)
    }

    /// Makes an explicit scheme stable if `dt` is open, and otherwise refuses it or warns.
    pub(crate) fn stabilised(
        mut self,
        study: &Study,
        record: &Record,
        unknowns: &[f64],
    ) -> Result<(Self, Option<Warning>)> {
        if self.scheme != Scheme::ExplicitEuler || study.problem().discrete {
            return Ok((self, None));
        }
        let (open, first) = (Self::open_directions(study).contains(&Direction::Time), self.dt);
        loop {
            let growth = self.spurious_growth(study, record, unknowns)?;
            if growth < 10.0 {
                let message = "the step was shortened until explicit Euler was stable; \
                               crank-nicolson is stable at any step";
                return Ok((
                    self,
                    (self.dt < first).then(|| Warning::new("step-shortened", message)),
                ));
            } else if open && self.steps(study, record) < 1e7 {
                self = self.refined(Direction::Time, 2);
            } else if growth < 1e6 {
                let message = format!(
                    "explicit Euler amplifies rough errors about {growth:.0} times over this span; lower method.dt or use crank-nicolson"
                );
                return Ok((self, Some(Warning::new("unstable-scheme", message))));
            } else {
                return Err(Fault::Unstable(self.dt).at_key(&["method", "scheme"]));
            }
        }
    }

    /// How much more a rough state grows over the record than it does under Crank-Nicolson,
    /// judged from the first few hundred steps.
    fn spurious_growth(self, study: &Study, record: &Record, unknowns: &[f64]) -> Result<f64> {
        let steps = self.steps(study, record);
        let (step, tried) = ((record.end() - record.start) / steps, steps.min(300.0));
        let mut trial = Record { run: record.run, start: record.start, ..Record::default() };
        trial.push(record.start + tried * step, []);
        let rough: Vec<f64> =
            (0..study.system().size(self.cells)).map(|i| (i as f64).powi(2).cos()).collect();
        let response = |scheme| {
            let resolution = Self { dt: step, scheme, ..self };
            StateSpace::new(study, &[], std::slice::from_ref(&trial), resolution)?
                .free_response(unknowns, &rough)
        };
        let ratio = response(Scheme::ExplicitEuler)? / response(Scheme::CrankNicolson)?.max(1.0);
        Ok(ratio.powf(steps / tried))
    }
}

/// The bytes that `ulimit -v` allows, on Linux.
fn address_space() -> Option<u64> {
    let limits = std::fs::read_to_string("/proc/self/limits").ok()?;
    limits.split_once("Max address space")?.1.split_whitespace().next()?.parse().ok()
}

/// Refuses work that would not fit in the memory that is free.
pub(crate) fn check_memory(needed: f64) -> Result<()> {
    const ALWAYS_THERE: f64 = 2e8;
    if needed < ALWAYS_THERE {
        return Ok(());
    }
    let Ok(mut machine) = sysinfo::System::new() else { return Ok(()) };
    machine.refresh_memory();
    let limit = machine.cgroup_limits().map_or(u64::MAX, |limits| limits.total_memory);
    match machine.available_memory().min(limit).min(address_space().unwrap_or(u64::MAX)) as f64 {
        available if 0.0 < available && available < needed => {
            Err(Fault::Memory { needed: needed / 1e9, available: available / 1e9 }
                .at_key(&["method", "cells"]))
        }
        _ => Ok(()),
    }
}
