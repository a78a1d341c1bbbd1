//! One record's steps and sensors at given unknowns, in the form that the approximate filters take.

use latentfem_fem::{self as fem, Gauge, Stepper, Timeline};
use latentfem_kalman::Sensor;
use latentfem_kalman::approximate::{self, Block, Dynamics, Failure, Kind, Method, Root, Task};

use super::explicit::Bench;

/// A member's Runge-Kutta step is halved this often before the far dearer implicit one is taken.
const HALVINGS: u32 = 3;

pub(super) struct Flow<'a> {
    pub stepper: Stepper<'a>,
    pub bench: Option<Bench<'a>>,
    pub timeline: &'a Timeline,
    /// Whether the equations hold a noise.
    pub is_noisy: bool,
    pub noise_varies: bool,
    pub solves_noise: bool,
    pub reads_linearly: bool,
    /// Each with its sensor as last linearised.
    pub gauges: Vec<(Gauge, Option<Sensor>)>,
    /// For each reading: its gauge, and whether it is missing.
    pub sources: &'a [(u32, bool)],
    pub notes: Notes,
}

#[derive(Default)]
pub(super) struct Notes {
    /// The variance of each reading's noise.
    pub noises: Vec<f64>,
    /// Why the stepper last failed.
    pub failure: Option<fem::Failure>,
    /// The mean and sd of each random number on which the start is not linear.
    pub beliefs: Vec<[f64; 2]>,
    noise: Root,
    sensor: Sensor,
    /// The ensemble's mean before the step just taken, if the stepper has not been linearised there.
    centre: Option<Vec<f64>>,
    /// Whether the bench took that step, and so has left its noise.
    is_explicit: bool,
}

impl Notes {
    fn note<T>(&mut self, result: Result<T, fem::Failure>) -> Result<T, Failure> {
        result.map_err(|failure| self.failure = Some(failure)).map_err(|()| Failure)
    }
}

fn root(rows: usize, fem::Root { values, width, kept }: fem::Root) -> Root {
    Root { columns: Block { rows, width, data: values }, lost: (1.0 - kept).max(0.0) }
}

fn centre(members: &Block) -> Vec<f64> {
    (0..members.rows).map(|i| members.row(i).iter().sum::<f64>() / members.width as f64).collect()
}

impl Flow<'_> {
    /// A task's first stops, of which this many have readings.
    pub fn opening<'a>(&self, task: &Task<'a>, sets: usize) -> Task<'a> {
        task.opening(sets, |reading| !self.sources[reading].1)
    }

    /// Linearises the start over what the first readings say of its random numbers, until that settles.
    pub fn fit_start(&mut self, task: &Task, numbers: usize) {
        const ROUNDS: usize = 12;
        const READ_STOPS: usize = 100;
        self.notes.beliefs = vec![[0.0, 1.0]; numbers];
        if numbers == 0 {
            return;
        }
        let kind = match task.method.kind {
            Kind::Ensemble { members } => Kind::LowRank { rank: members },
            kind => kind,
        };
        let method = Method { kind, inflation: Some(1.0), ..task.method };
        let opening = Task {
            method,
            patches: None,
            gaps: Default::default(),
            ..self.opening(task, READ_STOPS)
        };
        for _ in (0..ROUNDS).filter(|_| !opening.stops.is_empty()) {
            let Ok(mut next) = approximate::hindsight(self, &opening) else { break };
            next.truncate(numbers);
            let is_settled = next.iter().zip(&self.notes.beliefs).all(|(next, last)| {
                (next[0] - last[0]).abs().max((next[1] - last[1]).abs()) <= 0.02 * next[1]
            });
            self.notes.beliefs = next;
            if is_settled {
                break;
            }
        }
    }
}

impl Dynamics for Flow<'_> {
    fn start(&mut self, most: usize) -> Result<(Vec<f64>, Root), Failure> {
        let start = self.stepper.start_near(self.timeline.start, most, &self.notes.beliefs);
        let (mean, columns) = self.notes.note(start)?;
        self.notes.noise.columns.rows = mean.len();
        let columns = root(mean.len(), columns);
        Ok((mean, columns))
    }

    fn linearise(
        &mut self,
        step: usize,
        state: &mut [f64],
        block: &mut Block,
    ) -> Result<(), Failure> {
        let (tick, notes) = (&self.timeline.ticks[step], &mut self.notes);
        (notes.centre, notes.noise.columns.rows) = (None, state.len());
        notes.is_explicit =
            self.bench.as_mut().is_some_and(|bench| bench.linearise(tick, state, block));
        match &mut self.bench {
            Some(bench) if notes.is_explicit => bench.noise(tick, state, &mut notes.noise.columns),
            _ => notes.note(self.stepper.linearise(tick, state, &mut block.data, block.width))?,
        }
        Ok(())
    }

    fn linearise_at(
        &mut self,
        step: usize,
        end: &[f64],
        state: &mut [f64],
        block: &mut Block,
    ) -> Result<(), Failure> {
        let tick = &self.timeline.ticks[step];
        self.notes.centre = None;
        self.notes.note(self.stepper.linearise_at(tick, end, state, &mut block.data, block.width))
    }

    fn advance(&mut self, step: usize, members: &mut Block) -> Result<(), Failure> {
        let (tick, notes) = (&self.timeline.ticks[step], &mut self.notes);
        notes.is_explicit = self.bench.as_mut().is_some_and(|bench| bench.advance(tick, members));
        match &mut self.bench {
            Some(_) if notes.is_explicit && !self.is_noisy => {}
            Some(bench) if notes.is_explicit => {
                bench.noise(tick, &centre(members), &mut notes.noise.columns)
            }
            _ => {
                notes.centre = self.is_noisy.then(|| centre(members));
                for j in 0..members.width {
                    let mut member = members.column(j);
                    notes.note(self.stepper.advance(tick, &mut member))?;
                    members.set_column(j, &member);
                }
            }
        }
        notes.noise.columns.rows = members.rows;
        Ok(())
    }

    fn shake(
        &mut self,
        step: usize,
        members: &mut Block,
        normal: &mut dyn FnMut() -> f64,
    ) -> Result<(), Failure> {
        let tick = &self.timeline.ticks[step];
        latentfem_interrupt::poll();
        let left = self.bench.as_mut().map(|bench| bench.shake(tick, members, normal, HALVINGS));
        for j in left.unwrap_or_else(|| (0..members.width).collect()) {
            let mut member = members.column(j);
            if member[0].is_nan()
                || self.notes.note(self.stepper.shake(tick, &mut member, normal)).is_err()
            {
                member.fill(f64::NAN);
            }
            members.set_column(j, &member);
        }
        Ok(())
    }

    fn noise(&mut self, step: usize, most: usize) -> Result<&Root, Failure> {
        let (tick, notes) = (&self.timeline.ticks[step], &mut self.notes);
        if self.is_noisy && !notes.is_explicit {
            if let Some(mut centre) = notes.centre.take() {
                notes.note(self.stepper.linearise(tick, &mut centre, &mut [], 0))?;
            }
            let room = std::mem::take(&mut notes.noise.columns.data);
            notes.noise = root(notes.noise.columns.rows, self.stepper.noise(tick, most, room));
        }
        Ok(&notes.noise)
    }

    fn sensor(&mut self, reading: usize, state: &[f64]) -> &Sensor {
        let (gauge, is_missing) = self.sources[reading];
        let (gauge, known) = &mut self.gauges[gauge as usize];
        known.take_if(|_| !gauge.is_linear());
        let sensor = known.get_or_insert_with(|| {
            let (value, probe, variance) = gauge.read(state);
            let offset = value - probe.iter().map(|&(i, weight)| weight * state[i]).sum::<f64>();
            Sensor { probe, offset, variance }
        });
        self.notes.noises[reading] = sensor.variance;
        if is_missing {
            self.notes.sensor = Sensor { variance: f64::INFINITY, ..sensor.clone() };
            return &self.notes.sensor;
        }
        sensor
    }

    fn shadows(&self) -> usize {
        self.stepper.sketched
    }

    fn noise_varies(&self) -> bool {
        self.noise_varies
    }

    fn solves_noise(&self) -> bool {
        self.solves_noise
    }

    fn forget(&mut self) {
        self.stepper.forget();
    }

    fn reads_linearly(&self) -> bool {
        self.reads_linearly
    }
}
