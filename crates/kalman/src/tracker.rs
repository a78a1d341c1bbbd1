//! The filter a move at a time, for readings that arrive one by one.

use crate::belief::Belief;
use crate::error::Error;
use crate::forward::Filter;
use crate::model::{Model, Run, Schedule, Stop};
use crate::problem::{Position, Problem};

#[derive(Clone)]
pub struct Tracker {
    model: Model,
    belief: Belief,
    /// Of the latest move, kept for their room.
    schedule: Schedule,
    run: Run,
}

impl Tracker {
    pub fn new(model: Model, start: Vec<f64>) -> Result<Self, Error> {
        // With a reading to come, a vague start is kept apart.
        let readings = model.sensors.len().min(1);
        let stops = vec![Stop { steps: 0, readings }];
        let schedule = Schedule { path: vec![], sensors: vec![0; readings], stops };
        let run = Run { start, inputs: vec![], readings: vec![0.0; readings] };
        let belief = Belief::new(&Problem::new(&model, &schedule, [&run], true)?, None);
        Ok(Self { model, belief, schedule, run })
    }

    /// Takes these steps, with an input for each step and load, then these (sensor, reading).
    /// After an error it stands as before.
    pub fn advance(
        &mut self,
        path: &[u32],
        inputs: &[f64],
        readings: impl IntoIterator<Item = (u32, f64)>,
    ) -> Result<(), Error> {
        let Self { model, belief, schedule, run } = self;
        path.clone_into(&mut schedule.path);
        inputs.clone_into(&mut run.inputs);
        schedule.sensors.clear();
        run.readings.clear();
        for (sensor, reading) in readings {
            schedule.sensors.push(sensor);
            run.readings.push(reading);
        }
        schedule.stops[0] = Stop { steps: path.len(), readings: run.readings.len() };
        let problem = Problem::new(model, schedule, [&*run], true)?;
        belief.at = Position::default();
        let mut filter = Filter::new(&problem, belief.clone());
        while filter.advance(None)?.is_some() {}
        *belief = filter.belief;
        Ok(())
    }

    pub fn mean(&self) -> impl Iterator<Item = f64> {
        let size = self.model.size;
        (0..size).map(move |i| self.belief.state[(i, crate::kernel::padded(size))])
    }

    /// The rows and columns of the first `count` states.
    pub fn covariance(&self, count: usize) -> Vec<f64> {
        let mut whole = self.belief.state.clone();
        self.belief.vague.iter().for_each(|vague| vague.add_to(&mut whole));
        let entry = |at: usize| whole[((at / count).max(at % count), (at / count).min(at % count))];
        (0..count * count).map(entry).collect()
    }

    /// Of all readings so far.
    pub fn log_likelihood(&self) -> f64 {
        self.belief.log_likelihood()[0]
    }
}
