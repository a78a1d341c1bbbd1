//! A checked model, schedule and runs, with what every pass over them needs.

use std::ops::Range;

use crate::band::Reach;
use crate::check::{check_shapes, check_variances};
use crate::error::Error;
use crate::kernel::padded;
use crate::matrix::Matrix;
use crate::model::{Blend, Model, Run, Schedule, Sensor, Sparse};

pub struct Problem<'a> {
    pub model: &'a Model,
    pub schedule: &'a Schedule,
    pub runs: Vec<&'a Run>,
    /// Columns that the covariance takes, ahead of the runs' means: none if it is not carried.
    pub square: usize,
    /// Columns of covariance and means together.
    pub width: usize,
    /// Of each operator.
    pub reaches: Vec<Reach>,
    /// Those covariances that are full enough to add faster as dense matrices.
    pub dense: Vec<Option<Matrix>>,
}

/// A place between moves: so many steps taken and so many stops made.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Position {
    pub steps: usize,
    pub stops: usize,
}

#[derive(Clone, Copy)]
pub enum Move {
    /// By its place in the path.
    Step(usize),
    Stop(usize),
}

impl<'a> Problem<'a> {
    pub fn new(
        model: &'a Model,
        schedule: &'a Schedule,
        runs: impl IntoIterator<Item = &'a Run>,
        covariance: bool,
    ) -> Result<Self, Error> {
        let runs: Vec<_> = runs.into_iter().collect();
        check_shapes(model, schedule, &runs)?;
        check_variances(model)?;
        let size = model.size;
        let square = if covariance || !schedule.sensors.is_empty() { padded(size) } else { 0 };
        let reach = |operator: &Sparse| {
            operator.iter().fold(Reach::default(), |reach, &(i, j, _)| {
                reach.max(Reach { below: i.saturating_sub(j), above: j.saturating_sub(i) })
            })
        };
        let dense = |lower: &Sparse| {
            (square > 0 && 16 * lower.len() > square * square).then(|| {
                let mut matrix = Matrix::zeros(size, size);
                matrix.add_symmetric(1.0, lower);
                matrix
            })
        };
        Ok(Self {
            model,
            schedule,
            square,
            width: square + padded(runs.len()),
            runs,
            reaches: model.operators.iter().map(reach).collect(),
            dense: model.covariances.iter().map(dense).collect(),
        })
    }

    /// For carrying the means alone.
    pub fn narrowed(&self) -> Self {
        let (runs, reaches) = (self.runs.clone(), self.reaches.clone());
        let dense = vec![None; self.dense.len()];
        Self { square: 0, width: self.width - self.square, runs, reaches, dense, ..*self }
    }

    /// The position once this many stops are made.
    pub fn after(&self, stops: usize) -> Position {
        let steps = stops.checked_sub(1).map_or(0, |last| self.schedule.stops[last].steps);
        Position { steps, stops }
    }

    pub fn reach(&self, blend: &Blend) -> Reach {
        blend.iter().fold(Reach::default(), |reach, term| reach.max(self.reaches[term.0]))
    }

    #[inline(always)]
    pub fn readings(&self, stop: usize) -> Range<usize> {
        let stops = &self.schedule.stops;
        stop.checked_sub(1).map_or(0, |last| stops[last].readings)..stops[stop].readings
    }

    #[inline(always)]
    pub fn sensor(&self, reading: usize) -> &'a Sensor {
        &self.model.sensors[self.schedule.sensors[reading] as usize]
    }

    /// Moves `at` on. Steps after the last stop are never taken.
    pub fn next(&self, at: &mut Position) -> Option<Move> {
        if at.steps < self.schedule.stops.get(at.stops)?.steps {
            at.steps += 1;
            Some(Move::Step(at.steps - 1))
        } else {
            at.stops += 1;
            Some(Move::Stop(at.stops - 1))
        }
    }

    /// Moves `at`, which is past the start, back.
    pub fn previous(&self, at: &mut Position) -> Move {
        if at.stops > 0 && self.schedule.stops[at.stops - 1].steps == at.steps {
            at.stops -= 1;
            Move::Stop(at.stops)
        } else {
            at.steps -= 1;
            Move::Step(at.steps)
        }
    }
}
