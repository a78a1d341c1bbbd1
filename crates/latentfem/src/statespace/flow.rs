//! One record's steps and sensors at given unknowns, in the form that the approximate filters take.

use latentfem_fem::{self as fem, Gauge, Stepper, Timeline};
use latentfem_kalman::Sensor;
use latentfem_kalman::approximate::{Block, Dynamics, Failure, Root};

use super::explicit::Bench;

pub(super) struct Flow<'a> {
    pub stepper: Stepper<'a>,
    pub bench: Option<Bench<'a>>,
    pub timeline: &'a Timeline,
    /// Whether the equations hold a noise.
    pub is_noisy: bool,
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

impl Dynamics for Flow<'_> {
    fn start(&mut self, most: usize) -> Result<(Vec<f64>, Root), Failure> {
        let (mean, columns) = self.notes.note(self.stepper.start(self.timeline.start, most))?;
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
                    let mut member = Vec::from_iter((0..members.rows).map(|i| members.row(i)[j]));
                    notes.note(self.stepper.advance(tick, &mut member))?;
                    member.iter().enumerate().for_each(|(i, &value)| members.row_mut(i)[j] = value);
                }
            }
        }
        notes.noise.columns.rows = members.rows;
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

    fn forget(&mut self) {
        self.stepper.forget();
    }

    fn reads_linearly(&self) -> bool {
        self.reads_linearly
    }
}
