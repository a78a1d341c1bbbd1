//! Whether the filter's innovations are the white noise that a right model leaves.

use indexmap::IndexMap;
use serde::Serialize;

use crate::error::Result;
use crate::input::Evidence;
use crate::linalg::{dot, mean};
use crate::statespace::{Innovations, StateSpace, residuals};

const LAGS: usize = 10;
const BLOCKS: usize = 10;
/// A test fails below this probability, if the flaw is also large enough to matter.
const UNLIKELY: f64 = 0.002;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub(crate) struct Whiteness {
    /// The rms of the standardised innovations, which should be one.
    pub spread: f64,
    /// Their correlation with the next of the same sensor.
    pub correlation: f64,
    /// Of Ljung and Box's test, pooled over the sensors.
    pub p_value: f64,
    /// Of a test that the means of long blocks are zero.
    pub slow_p_value: f64,
    pub white: bool,
    /// Whether the spread is as the model says.
    pub calibrated: bool,
}

/// A sum of squared standard normals.
#[derive(Default)]
struct ChiSquare {
    sum: f64,
    count: f64,
}

impl ChiSquare {
    fn add(&mut self, square: f64) {
        (self.sum, self.count) = (self.sum + square, self.count + 1.0);
    }

    /// The chance of a larger sum (Wilson and Hilferty).
    fn tail(&self) -> f64 {
        if self.count == 0.0 {
            return 1.0;
        }
        let variance = 2.0 / (9.0 * self.count);
        libm::erfc(((self.sum / self.count).cbrt() - 1.0 + variance) / (2.0 * variance).sqrt())
            / 2.0
    }
}

impl Whiteness {
    /// `space` is that of the evidence's records.
    pub fn of(space: &StateSpace, evidence: &Evidence, values: &[f64]) -> Result<Self> {
        Ok(Self::from_innovations(evidence, &space.filter(values, &space.all())?))
    }

    pub fn from_innovations(evidence: &Evidence, found: &[Innovations]) -> Self {
        let each = found.iter().map(|own| residuals(&own.errors, &own.variances));
        Self::from_residuals(evidence, &Vec::from_iter(each))
    }

    /// From each record's innovations, in their standard deviations.
    pub fn from_residuals(evidence: &Evidence, residuals: &[Vec<f64>]) -> Self {
        let mut counts = vec![0; evidence.channels.len()];
        evidence
            .records
            .iter()
            .flat_map(|record| &record.channels)
            .for_each(|&c| counts[c as usize] += 1);
        let mut series = IndexMap::<_, Vec<f64>>::new();
        for (record, residuals) in evidence.records.iter().zip(residuals) {
            for ((_, channel, value), &residual) in record.readings().zip(residuals) {
                // Places that are seldom read make one series for their column.
                let key = (
                    evidence.channels[channel].observation,
                    (counts[channel] >= 20).then_some(channel),
                );
                let standard = (!value.is_nan() && residual.is_finite()).then_some(residual);
                series.entry(key).or_default().extend(standard);
            }
        }
        Self::new(&Vec::from_iter(series.into_values()))
    }

    fn new(all: &[Vec<f64>]) -> Self {
        let [mut size, mut quick, mut slow] = std::array::from_fn(|_| ChiSquare::default());
        let (mut neighbours, mut weight) = (0.0, 0.0);
        for series in all {
            series.iter().for_each(|e| size.add(e * e));
            let (count, total) = (series.len() as f64, dot(series, series));
            for lag in (1..=LAGS.min(series.len() / 5)).filter(|_| total > 0.0) {
                let correlation = dot(series, &series[lag..]) / total;
                quick.add(count * (count + 2.0) / (count - lag as f64) * correlation * correlation);
                neighbours += if lag == 1 { count * correlation } else { 0.0 };
                weight += count;
            }
            for block in
                series.chunks(series.len().div_ceil(BLOCKS).max(10)).filter(|_| total > 0.0)
            {
                slow.add(mean(block.iter().copied()).powi(2) * block.len() as f64 * count / total);
            }
        }
        let (spread, tail) = ((size.sum / size.count).sqrt(), size.tail());
        let slight = quick.sum - quick.count < 0.04f64.powi(2) * weight;
        Self {
            spread,
            correlation: neighbours / size.count,
            p_value: quick.tail(),
            slow_p_value: slow.tail(),
            white: (quick.tail() > UNLIKELY || slight) && slow.tail() > UNLIKELY,
            calibrated: (0.8..1.25).contains(&spread)
                || tail.min(1.0 - tail) > UNLIKELY
                || size.count == 0.0,
        }
    }

    /// Errors that are smaller than the model says leave its intervals safe.
    pub fn is_adequate(&self) -> bool {
        self.white && (self.calibrated || self.spread < 1.0)
    }
}
