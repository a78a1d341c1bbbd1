//! The exact filter, smoother and gradient on the user's own matrices.

use indexmap::IndexMap;
use latentfem_kalman::{self as kalman, Probe, Run, Schedule, Stop};
use rayon::prelude::*;

use super::layout::{Entry, Layout, Part, misshapen};
use crate::Array;
use crate::error::Result;
use crate::linalg::quantile;
use crate::resolution::check_memory;
use crate::statespace::in_order;

/// A state x of n numbers, read by p sensors at each of T rows:
///
/// ```text
/// x[0] ~ N(initial_mean, initial_covariance)
/// mass x[k+1] = transition x[k] + forcing + N(0, transition_covariance)
///        y[k] = observation x[k] + N(0, observation_covariance)
/// ```
///
/// A square matrix may be a number or a vector, for its diagonal. With one more axis in front, an
/// array has a value for each row, or for each of the T - 1 steps. Covariances may be singular.
///
/// ```
/// use latentfem::{Array, LinearModel, Wanted};
///
/// let level = LinearModel {
///     transition: 1.0.into(),
///     transition_covariance: 0.0.into(),
///     observation: 1.0.into(),
///     observation_covariance: 1.0.into(),
///     initial_mean: 0.0.into(),
///     initial_covariance: 1.0.into(),
///     ..LinearModel::default()
/// };
/// let readings = Array::from(vec![2.0, f64::NAN, 4.0]);
/// let smoothed = level.estimate(&readings, Wanted::default())?;
/// assert!((smoothed.mean.values[1] - 2.0).abs() < 1e-12);
/// # Ok::<(), latentfem::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct LinearModel {
    pub transition: Array,
    pub transition_covariance: Array,
    pub observation: Array,
    pub observation_covariance: Array,
    pub initial_mean: Array,
    pub initial_covariance: Array,
    pub forcing: Option<Array>,
    pub mass: Option<Array>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Wanted {
    /// Given the rows up to each one, and not all of them.
    pub filtered: bool,
    /// Whole covariances. They cost n/2 times as much as the variances.
    pub covariances: bool,
}

/// Each array begins with a run axis if the readings do.
#[derive(Clone, Debug)]
pub struct Estimate {
    /// Shaped row by state.
    pub mean: Array,
    pub variance: Array,
    pub covariance: Option<Array>,
    pub log_likelihood: Array,
}

/// Runs that miss the same readings share their covariances.
struct Readings {
    groups: IndexMap<Schedule, Vec<(usize, Vec<f64>)>>,
    /// Empty, or the number of runs.
    runs: Vec<usize>,
    rows: usize,
}

impl LinearModel {
    /// The states given readings shaped `[run,] row [, sensor]`, in which NaN is missing.
    pub fn estimate(&self, readings: &Array, wanted: Wanted) -> Result<Estimate> {
        let (layout, Readings { groups, runs, rows }) = self.arrange(readings, false)?;
        let (n, count) = (layout.states, runs.iter().product::<usize>());
        let pairs = (0..n).filter(|_| wanted.covariances).flat_map(|i| (0..i).map(move |j| (i, j)));
        check_memory(32.0 * (count * rows) as f64 * (n + pairs.clone().count()) as f64)?;
        let sizes = if wanted.covariances { self.usual_sds(readings, wanted)? } else { vec![] };
        let sums = pairs.map(|(i, j)| vec![(i, 1.0 / sizes[i]), (j, 1.0 / sizes[j])]);
        let probes: Vec<Probe> = (0..n).map(|i| vec![(i, 1.0)]).chain(sums).collect();
        let asked = kalman::Wanted { probes: &probes, smoothed: !wanted.filtered, variances: true };
        let (model, run) = (layout.model().map(Entry::value), layout.run().map(Entry::value));
        let solve = |(schedule, members): &(&Schedule, &Vec<_>)| {
            Ok(kalman::estimate(&model, schedule, &with_readings(&run, members), &asked)?)
        };
        let found = in_order(Vec::from_iter(&groups).par_iter().map(solve))?;
        let mut order = vec![(0, 0); count];
        for (group, members) in groups.values().enumerate() {
            members.iter().enumerate().for_each(|(member, own)| order[own.0] = (group, member));
        }
        let gather = |inner: &[usize], of: &dyn Fn(&kalman::Estimates, usize) -> Vec<f64>| Array {
            shape: [&runs, inner].concat(),
            values: order.iter().flat_map(|&(group, member)| of(&found[group], member)).collect(),
        };
        let states =
            |all: &[f64]| all.chunks(probes.len()).flat_map(|row| &row[..n]).copied().collect();
        let covariances = |own: &kalman::Estimates, _| {
            own.variances.chunks(probes.len()).flat_map(|row| covariance(&sizes, row)).collect()
        };
        Ok(Estimate {
            mean: gather(&[rows, n], &|own, member| states(&own.means[member])),
            variance: gather(&[rows, n], &|own, _| states(&own.variances)),
            covariance: wanted.covariances.then(|| gather(&[rows, n, n], &covariances)),
            log_likelihood: gather(&[], &|own, member| vec![own.log_likelihood[member]]),
        })
    }

    /// Of each state. A sum of two states tells their covariance only if neither swamps the other.
    fn usual_sds(&self, readings: &Array, wanted: Wanted) -> Result<Vec<f64>> {
        let variances = self.estimate(readings, Wanted { covariances: false, ..wanted })?.variance;
        let n = self.initial_mean.values.len();
        let usual = |i: usize| {
            let own = variances.values[i..].iter().step_by(n).copied().filter(|&own| own > 0.0);
            Some(quantile(own.collect(), 0.5).sqrt()).filter(|sd| sd.is_normal()).unwrap_or(1.0)
        };
        Ok((0..n).map(usual).collect())
    }

    /// Of all runs together.
    pub fn log_likelihood(&self, readings: &Array) -> Result<f64> {
        let (layout, Readings { groups, .. }) = self.arrange(readings, false)?;
        let (model, run) = (layout.model().map(Entry::value), layout.run().map(Entry::value));
        let each = groups.iter().map(|(schedule, members)| {
            let found = kalman::filter(&model, schedule, &with_readings(&run, members))?;
            Ok(found.log_likelihood.iter().sum::<f64>())
        });
        each.sum()
    }

    /// The same with its exact derivatives, in the shapes of this model's arrays. That for a
    /// covariance is symmetric.
    pub fn gradient(&self, readings: &Array) -> Result<(f64, Self)> {
        let (layout, Readings { groups, .. }) = self.arrange(readings, true)?;
        let (model, run) = (layout.model(), layout.run());
        let (mut total, mut slopes) = (0.0, self.clone());
        Part::ALL.iter().for_each(|&part| slopes.values_mut(part).fill(0.0));
        let numbers = model.map(Entry::value);
        for (schedule, members) in &groups {
            let runs = with_readings(&run.map(Entry::value), members);
            let found = kalman::gradient(&numbers, schedule, &runs)?;
            total += found.log_likelihood.iter().sum::<f64>();
            let of_runs = found.runs.iter().flat_map(|own| run.numbers().zip(own.numbers()));
            for (entry, slope) in model.numbers().zip(found.model.numbers()).chain(of_runs) {
                entry.credit(*slope, &mut slopes);
            }
        }
        Ok((total, slopes))
    }

    fn arrange(&self, readings: &Array, keeps_zeros: bool) -> Result<(Layout<'_>, Readings)> {
        let sensors = Layout::sensors_of(self);
        let (runs, rows) = match readings.shape[..] {
            [rows] if sensors == 1 => (vec![], rows),
            [rows, last] if last == sensors => (vec![], rows),
            [runs, rows, last] if last == sensors => (vec![runs], rows),
            _ => (vec![], 0),
        };
        if rows == 0 || readings.values.is_empty() || !readings.is_whole() {
            let wanted = format!("(rows, {sensors}) or (runs, rows, {sensors})");
            return Err(misshapen("readings", readings, wanted));
        }
        let (layout, mut groups) =
            (Layout::new(self, rows, keeps_zeros)?, IndexMap::<_, Vec<_>>::new());
        let path = Vec::from_iter((1..rows).map(|row| layout.step(row - 1)));
        for (run, record) in readings.values.chunks(rows * sensors).enumerate() {
            let (mut schedule, mut present) =
                (Schedule { path: path.clone(), ..Schedule::default() }, vec![]);
            for (row, values) in record.chunks(sensors).enumerate() {
                for (sensor, value) in layout.present(row, values)? {
                    schedule.sensors.push(sensor);
                    present.push(value);
                }
                schedule.stops.push(Stop { steps: row, readings: present.len() });
            }
            groups.entry(schedule).or_default().push((run, present));
        }
        Ok((layout, Readings { groups, runs, rows }))
    }
}

fn with_readings(run: &Run, members: &[(usize, Vec<f64>)]) -> Vec<Run> {
    members.iter().map(|(_, readings)| Run { readings: readings.clone(), ..run.clone() }).collect()
}

/// From the variances of the states, then of the sum of each with every earlier one, in `sizes`.
fn covariance(sizes: &[f64], variances: &[f64]) -> Vec<f64> {
    let n = sizes.len();
    let own = |i: usize| variances[i] / sizes[i].powi(2);
    let entry = |at: usize| match ((at / n).max(at % n), (at / n).min(at % n)) {
        (i, j) if i == j => variances[i],
        (i, j) => {
            (variances[n + i * (i - 1) / 2 + j] - own(i) - own(j)) / 2.0 * sizes[i] * sizes[j]
        }
    };
    (0..n * n).map(entry).collect()
}
