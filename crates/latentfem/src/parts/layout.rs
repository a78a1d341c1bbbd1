//! A [`LinearModel`] as the engine's sparse model, each entry knowing where it came from.
//!
//! The engine's sensors are independent. Correlated errors become p more states, drawn afresh at
//! each step, to which the sensors then add no noise of their own.

use faer::{Mat, Side};
use latentfem_kalman::{Blend, Model, Run, Sensor, Sparse, Step};

use super::LinearModel;
use crate::Array;
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Part {
    InitialMean,
    InitialCovariance,
    Transition,
    TransitionCovariance,
    Observation,
    ObservationCovariance,
    Forcing,
    Mass,
}

use Part::*;

impl Part {
    pub const ALL: [Self; 8] = [
        InitialMean,
        InitialCovariance,
        Transition,
        TransitionCovariance,
        Observation,
        ObservationCovariance,
        Forcing,
        Mass,
    ];

    fn name(self) -> &'static str {
        [
            "initial_mean",
            "initial_covariance",
            "transition",
            "transition_covariance",
            "observation",
            "observation_covariance",
            "forcing",
            "mass",
        ][self as usize]
    }

    fn is_covariance(self) -> bool {
        matches!(self, InitialCovariance | TransitionCovariance | ObservationCovariance)
    }

    /// The axes of one of its values.
    fn rank(self) -> usize {
        if matches!(self, InitialMean | Forcing) { 1 } else { 2 }
    }
}

macro_rules! select {
    ($model:ident, $part:ident, $($borrow:tt)+) => {
        match $part {
            InitialMean => Some($($borrow)+ $model.initial_mean),
            InitialCovariance => Some($($borrow)+ $model.initial_covariance),
            Transition => Some($($borrow)+ $model.transition),
            TransitionCovariance => Some($($borrow)+ $model.transition_covariance),
            Observation => Some($($borrow)+ $model.observation),
            ObservationCovariance => Some($($borrow)+ $model.observation_covariance),
            Forcing => ($($borrow)+ $model.forcing).into(),
            Mass => ($($borrow)+ $model.mass).into(),
        }
    };
}

impl LinearModel {
    fn part(&self, part: Part) -> Option<&Array> {
        select!(self, part, &)
    }

    pub(super) fn values_mut(&mut self, part: Part) -> &mut [f64] {
        select!(self, part, &mut).map_or(&mut [], |array| &mut array.values)
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Entry {
    value: f64,
    /// The array and the place in it, twice, or with its mirror image in a covariance.
    source: Option<(Part, [usize; 2])>,
}

const ONE: Entry = Entry { value: 1.0, source: None };

impl Entry {
    pub fn value(&self) -> f64 {
        self.value
    }

    pub fn credit(&self, slope: f64, slopes: &mut LinearModel) {
        if let Some((part, places)) = self.source {
            places.iter().for_each(|&place| slopes.values_mut(part)[place] += slope / 2.0);
        }
    }
}

pub(super) fn misshapen(name: &'static str, array: &Array, wanted: String) -> Error {
    Error::Matrix { name, fault: format!("has the shape {:?}; give it {wanted}", array.shape) }
}

pub(super) struct Layout<'a> {
    given: &'a LinearModel,
    pub states: usize,
    pub sensors: usize,
    rows: usize,
    /// Whether entries of zero are kept, for the sake of their derivatives.
    keeps_zeros: bool,
    pub is_correlated: bool,
}

impl<'a> Layout<'a> {
    pub fn sensors_of(given: &LinearModel) -> usize {
        match given.observation.shape[..] {
            [] => given.initial_mean.values.len(),
            [_] => 1,
            [.., sensors, _] => sensors,
        }
    }

    pub fn new(given: &'a LinearModel, rows: usize, keeps_zeros: bool) -> Result<Self> {
        let (states, sensors) = (given.initial_mean.values.len(), Self::sensors_of(given));
        let mut layout = Self { given, states, sensors, rows, keeps_zeros, is_correlated: false };
        Part::ALL.into_iter().try_for_each(|part| layout.check(part))?;
        let mut entries = (0..layout.count(ObservationCovariance))
            .flat_map(|row| layout.entries(ObservationCovariance, row));
        layout.is_correlated = entries.any(|(i, j, _)| i != j);
        Ok(layout)
    }

    fn sides(&self, part: Part) -> [usize; 2] {
        match part {
            InitialMean | Forcing => [1, self.states],
            Observation => [self.sensors, self.states],
            ObservationCovariance => [self.sensors; 2],
            _ => [self.states; 2],
        }
    }

    fn check(&self, part: Part) -> Result<()> {
        let Some(array) = self.given.part(part) else { return Ok(()) };
        let (name, sides) = (part.name(), &self.sides(part)[2 - part.rank()..]);
        let counts = match part {
            InitialMean | InitialCovariance => vec![],
            Observation | ObservationCovariance => vec![self.rows],
            _ => vec![self.rows - 1, self.rows],
        };
        let fits = match &array.shape[..] {
            shape if shape.len() <= sides.len() => sides.ends_with(shape),
            [count, rest @ ..] => counts.contains(count) && rest == sides,
            [] => true,
        };
        if !fits || !array.is_whole() || array.values.is_empty() {
            let varying = counts
                .first()
                .filter(|_| self.rows > 1)
                .map(|&count| format!(", or {:?} to vary it", [&[count], sides].concat()));
            return Err(misshapen(
                name,
                array,
                format!("{sides:?}{}", varying.unwrap_or_default()),
            ));
        }
        let refuse = |fault: &str| Err(Error::Matrix { name, fault: fault.into() });
        if !array.values.iter().all(|value| value.is_finite()) {
            return refuse("holds NaN or infinity; give it finite numbers");
        }
        let side = if array.shape.len() < 2 { 1 } else { sides[0] };
        if part.is_covariance()
            && !array.values.chunks(side * side).all(|own| is_covariance(own, side))
        {
            return refuse("is no covariance; make it symmetric, with no negative eigenvalue");
        }
        Ok(())
    }

    /// How many values a part has: one, unless it varies.
    fn count(&self, part: Part) -> usize {
        self.given
            .part(part)
            .map_or(0, |array| if array.shape.len() > part.rank() { array.shape[0] } else { 1 })
    }

    /// Of a covariance, the lower triangle.
    fn entries(&self, part: Part, row: usize) -> Sparse<Entry> {
        let Some(array) = self.given.part(part) else { return vec![] };
        let ([height, width], rank) = (self.sides(part), array.shape.len());
        let first = if rank > part.rank() { row * height * width } else { 0 };
        let entry = |places: [usize; 2]| Entry {
            value: array.values[places[0]],
            source: Some((part, places)),
        };
        let is_diagonal = part.rank() == 2 && rank < 2 && height == width;
        let mut entries = vec![];
        for i in 0..height {
            let columns = if is_diagonal {
                i..i + 1
            } else {
                0..if part.is_covariance() { i + 1 } else { width }
            };
            entries.extend(columns.map(|j| match rank {
                0 => (i, j, entry([0; 2])),
                1 => (i, j, entry([j; 2])),
                _ if part.is_covariance() => {
                    (i, j, entry([first + i * width + j, first + j * width + i]))
                }
                _ => (i, j, entry([first + i * width + j; 2])),
            }));
        }
        entries.retain(|entry| self.keeps_zeros || part.rank() == 1 || entry.2.value != 0.0);
        entries
    }

    fn size(&self) -> usize {
        self.states + if self.is_correlated { self.sensors } else { 0 }
    }

    /// The covariance of the states that stand for correlated errors.
    fn errors(&self, row: usize) -> Sparse<Entry> {
        let shifted = |(i, j, entry)| (self.states + i, self.states + j, entry);
        let entries = self.is_correlated.then(|| self.entries(ObservationCovariance, row));
        entries.into_iter().flatten().map(shifted).collect()
    }

    fn steps(&self) -> usize {
        let varies = |part| self.count(part) > 1;
        let varies = [Transition, TransitionCovariance, Mass].into_iter().any(varies)
            || self.is_correlated && varies(ObservationCovariance);
        if varies { self.rows - 1 } else { 1 }
    }

    /// The step that leaves a row.
    pub fn step(&self, row: usize) -> u32 {
        row.min(self.steps() - 1) as u32
    }

    fn sensor_rows(&self) -> usize {
        self.count(Observation).max(if self.is_correlated {
            1
        } else {
            self.count(ObservationCovariance)
        })
    }

    pub fn present<'v>(
        &self,
        row: usize,
        values: &'v [f64],
    ) -> Result<impl Iterator<Item = (u32, f64)> + use<'v>> {
        present(row.min(self.sensor_rows() - 1) * self.sensors, values)
    }

    /// Its last step stays at a row, and only draws the correlated errors afresh.
    pub fn model(&self) -> Model<Entry> {
        let (mut operators, mut covariances) = (vec![], vec![]);
        // Adds matrices to a pool, and gives the blend for each row.
        let pooled =
            |pool: &mut Vec<Sparse<Entry>>, count: usize, make: &dyn Fn(usize) -> Sparse<Entry>| {
                let first = pool.len();
                pool.extend((0..count).map(make));
                move |row: usize| {
                    Blend::from_iter(count.checked_sub(1).map(|last| (first + row.min(last), 1.0)))
                }
            };
        let identity =
            |states: std::ops::Range<usize>| Sparse::from_iter(states.map(|i| (i, i, ONE)));
        let mass = |row| [self.entries(Mass, row), identity(self.states..self.size())].concat();
        let left = pooled(&mut operators, self.count(Mass), &mass);
        let right =
            pooled(&mut operators, self.count(Transition), &|row| self.entries(Transition, row));
        let stay = pooled(&mut operators, 1, &|_| identity(0..self.states));
        let noise = pooled(&mut covariances, self.count(TransitionCovariance), &|row| {
            self.entries(TransitionCovariance, row)
        });
        let count = if self.is_correlated { self.count(ObservationCovariance) } else { 0 };
        let errors = pooled(&mut covariances, count, &|row| self.errors(row));
        let step = |row| Step {
            left: left(row),
            right: right(row),
            noise: [noise(row), errors(row + 1)].concat(),
        };
        let stay = Step { left: vec![], right: stay(0), noise: errors(0) };
        let loads = (0..self.states).filter(|_| self.given.forcing.is_some());
        Model {
            size: self.size(),
            start: [self.entries(InitialCovariance, 0), self.errors(0)].concat(),
            operators,
            covariances,
            loads: loads.map(|i| vec![(i, ONE)]).collect(),
            sensors: (0..self.sensor_rows()).flat_map(|row| self.sensors_at(row)).collect(),
            steps: (0..self.steps()).map(step).chain([stay]).collect(),
        }
    }

    fn sensors_at(&self, row: usize) -> Vec<Sensor<Entry>> {
        let mut sensors = vec![Sensor::default(); self.sensors];
        self.entries(Observation, row)
            .into_iter()
            .for_each(|(i, j, entry)| sensors[i].probe.push((j, entry)));
        if self.is_correlated {
            sensors
                .iter_mut()
                .zip(self.states..)
                .for_each(|(sensor, state)| sensor.probe.push((state, ONE)));
        } else {
            self.entries(ObservationCovariance, row)
                .into_iter()
                .for_each(|(i, _, entry)| sensors[i].variance = entry);
        }
        sensors
    }

    pub fn run(&self) -> Run<Entry> {
        let vector = |part, row| self.entries(part, row).into_iter().map(|entry| entry.2);
        let mut start = Vec::from_iter(vector(InitialMean, 0));
        start.resize(self.size(), Entry::default());
        let inputs = (1..self.rows).flat_map(|row| vector(Forcing, row - 1)).collect();
        Run { start, inputs, readings: vec![] }
    }
}

/// The readings that are not missing, each with its sensor, counted from `first`.
pub(super) fn present(
    first: usize,
    values: &[f64],
) -> Result<impl Iterator<Item = (u32, f64)> + use<'_>> {
    if values.iter().any(|value| value.is_infinite()) {
        let fault = "hold infinity; mark a missing one with NaN".into();
        return Err(Error::Matrix { name: "readings", fault });
    }
    Ok((first as u32..).zip(values.iter().copied()).filter(|(_, value)| !value.is_nan()))
}

/// Up to rounding, and in any units.
fn is_covariance(values: &[f64], side: usize) -> bool {
    const ROUNDING: f64 = 1e-6;
    let at = |i: usize, j: usize| values[i * side + j];
    let scale = |i: usize, j: usize| at(i, i).sqrt() * at(j, j).sqrt();
    let mut pairs = (0..side).flat_map(|i| (0..=i).map(move |j| (i, j)));
    let is_diagonal = pairs.clone().all(|(i, j)| i == j || at(i, j) == 0.0);
    let correlation = |i, j| match (i == j, at(i, j)) {
        (true, _) => 1.0 + ROUNDING,
        (_, 0.0) => 0.0,
        (_, value) => value / scale(i, j),
    };
    pairs.all(|(i, j)| (at(i, j) - at(j, i)).abs() <= ROUNDING * scale(i, j))
        && (is_diagonal || Mat::from_fn(side, side, correlation).llt(Side::Lower).is_ok())
}
