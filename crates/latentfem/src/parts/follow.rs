//! The filter on the user's own matrices, a row at a time.

use latentfem_kalman::{Sparse, Tracker};

use super::LinearModel;
use super::layout::{Entry, Layout, misshapen, present};
use crate::Array;
use crate::error::Result;

/// The model's two steps.
const ONWARD: u32 = 0;
const STAY: u32 = 1;

/// Follows a [`LinearModel`] as its readings arrive. After an error it stands as before.
#[derive(Clone)]
pub struct KalmanFilter {
    tracker: Tracker,
    states: usize,
    sensors: usize,
    forcing: Vec<f64>,
    is_correlated: bool,
    /// Whether the row at which it stands has been read.
    has_read: bool,
    /// The log likelihood of the readings under earlier models.
    earlier: f64,
}

/// All that a [`KalmanFilter`] has learnt.
#[derive(Clone, Debug)]
pub struct Standing {
    pub mean: Vec<f64>,
    /// Row after row.
    pub covariance: Vec<f64>,
    /// Whether the row at which it stands has been read.
    pub has_read: bool,
    pub log_likelihood: f64,
}

impl KalmanFilter {
    /// It stands at the first row. The model's arrays may not vary; see [`Self::switch`].
    pub fn new(model: &LinearModel) -> Result<Self> {
        Self::starting(model, vec![])
    }

    /// Stands where another stood, whatever the model's start.
    pub fn resume(model: &LinearModel, standing: Standing) -> Result<Self> {
        let Standing { mean, covariance, has_read, log_likelihood } = standing;
        let n = mean.len();
        if covariance.len() != n * n {
            return Err(misshapen("covariance", &covariance.into(), format!("[{}]", n * n)));
        }
        // An exact reading leaves rounding where a variance was, which would fail as a user's start.
        let uncertain = (0..n).filter(|&i| covariance[i * n + i] > 0.0);
        let row = |i| uncertain.clone().take_while(move |&j| j <= i).map(move |j| (i, j));
        let lower = uncertain.clone().flat_map(row).map(|(i, j)| (i, j, covariance[i * n + j]));
        let model = LinearModel {
            initial_mean: mean.into(),
            initial_covariance: 0.0.into(),
            ..model.clone()
        };
        let filter = Self::starting(&model, lower.filter(|entry| entry.2 != 0.0).collect())?;
        Ok(Self { has_read, earlier: log_likelihood, ..filter })
    }

    /// With more entries in the lower triangle of the start's covariance.
    fn starting(model: &LinearModel, more: Sparse) -> Result<Self> {
        let forcing = Some(model.forcing.clone().unwrap_or(0.0.into()));
        let model = &LinearModel { forcing, ..model.clone() };
        let layout = Layout::new(model, 1, false)?;
        let mut numbers = layout.model().map(Entry::value);
        numbers.start.splice(..0, more);
        let tracker = Tracker::new(numbers, layout.run().map(Entry::value).start)?;
        let Layout { states, sensors, is_correlated, .. } = layout;
        let forcing = model
            .forcing
            .iter()
            .flat_map(|own| own.values.iter().copied().cycle())
            .take(states)
            .collect();
        Ok(Self { tracker, states, sensors, forcing, is_correlated, has_read: false, earlier: 0.0 })
    }

    /// Carries on from where it stands under other matrices, as for another length of step.
    pub fn switch(&mut self, model: &LinearModel) -> Result<()> {
        *self = Self::resume(model, self.standing())?;
        Ok(())
    }

    /// Moves on to the next row, with this forcing in place of the model's.
    pub fn predict(&mut self, forcing: Option<&[f64]>) -> Result<()> {
        self.advance(Some(ONWARD), forcing, None)
    }

    /// Takes a reading of each sensor at the row where it stands. NaN is missing.
    pub fn update(&mut self, readings: &[f64]) -> Result<()> {
        self.advance((self.is_correlated && self.has_read).then_some(STAY), None, Some(readings))
    }

    /// Takes the next row's readings: `predict` with the forcing if this row has been read, then `update`.
    pub fn step(&mut self, readings: &[f64], forcing: Option<&[f64]>) -> Result<()> {
        self.advance(self.has_read.then_some(ONWARD), forcing, Some(readings))
    }

    fn advance(
        &mut self,
        step: Option<u32>,
        forcing: Option<&[f64]>,
        readings: Option<&[f64]>,
    ) -> Result<()> {
        for (name, values, length) in
            [("forcing", forcing, self.states), ("readings", readings, self.sensors)]
        {
            if let Some(values) = values.filter(|values| values.len() != length) {
                return Err(misshapen(name, &values.to_vec().into(), format!("[{length}]")));
            }
        }
        let still = vec![0.0; if step == Some(STAY) { self.states } else { 0 }];
        let inputs = if step == Some(ONWARD) { forcing.unwrap_or(&self.forcing) } else { &still };
        self.tracker.advance(step.as_slice(), inputs, present(0, readings.unwrap_or_default())?)?;
        self.has_read = readings.is_some();
        Ok(())
    }

    pub fn standing(&self) -> Standing {
        let (mean, covariance) = (self.mean(), self.covariance().values);
        Standing {
            mean,
            covariance,
            has_read: self.has_read,
            log_likelihood: self.log_likelihood(),
        }
    }

    pub fn states(&self) -> usize {
        self.states
    }

    pub fn mean(&self) -> Vec<f64> {
        self.tracker.mean().take(self.states).collect()
    }

    pub fn covariance(&self) -> Array {
        Array { shape: vec![self.states; 2], values: self.tracker.covariance(self.states) }
    }

    /// Of all readings so far.
    pub fn log_likelihood(&self) -> f64 {
        self.earlier + self.tracker.log_likelihood()
    }
}
