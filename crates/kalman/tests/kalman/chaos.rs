//! Twin experiments on the Lorenz systems, against the field's standard results.

use latentfem_kalman::approximate::{Block, Dynamics, Failure, Kind, Method, Patches, Root, Task};
use latentfem_kalman::{Sensor, Stop};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

use crate::approximate::estimates;

struct Lorenz {
    start: Vec<f64>,
    /// The length of a step, and the steps between stops.
    steps: (f64, usize),
    sensor: Sensor,
    silence: Root,
}

impl Lorenz {
    fn new(start: Vec<f64>, steps: (f64, usize), variance: f64) -> Self {
        let sensor = Sensor { probe: vec![(0, 1.0)], offset: 0.0, variance };
        Self { start, steps, sensor, silence: Root::default() }
    }

    fn of_63() -> Self {
        Self::new(vec![1.509, -1.531, 25.46], (0.025, 10), 2.0)
    }

    fn of_96() -> Self {
        let mut own = Self::new((0..40).map(|i| f64::from(i == 0)).collect(), (0.05, 1), 1.0);
        own.start = (0..500).fold(own.start.clone(), |x, _| own.step(&x));
        own
    }

    fn step(&self, x: &[f64]) -> Vec<f64> {
        let rate = |x: Vec<f64>| match x[..] {
            [x, y, z] => vec![10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z],
            _ => (0..40)
                .map(|i| (x[(i + 1) % 40] - x[(i + 38) % 40]) * x[(i + 39) % 40] - x[i] + 8.0)
                .collect(),
        };
        let (h, moved) =
            (self.steps.0, |k: &[f64], h: f64| x.iter().zip(k).map(|(x, k)| x + h * k).collect());
        let a = rate(x.to_vec());
        let b = rate(moved(&a, h / 2.0));
        let c = rate(moved(&b, h / 2.0));
        let d = rate(moved(&c, h));
        moved(&Vec::from_iter((0..x.len()).map(|i| a[i] + 2.0 * (b[i] + c[i]) + d[i])), h / 6.0)
    }

    /// The mean error after burn-in, and the errors in their standard deviations, of the filter
    /// and then the smoother.
    fn errors(
        mut self,
        method: Method,
        patches: Option<&Patches>,
        count: usize,
    ) -> [(f64, f64); 2] {
        let (size, rng) = (self.start.len(), &mut Rng::seed_from_u64(5));
        let (mut x, mut truth) = (self.start.clone(), Vec::<f64>::new());
        for _ in 0..count {
            x = (0..self.steps.1).fold(x, |x, _| self.step(&x));
            truth.extend(&x);
        }
        let sd = self.sensor.variance.sqrt();
        let readings =
            Vec::from_iter(truth.iter().map(|x| x + sd * rng.sample::<f64, _>(StandardNormal)));
        let stops = Vec::from_iter(
            (1..=count).map(|i| Stop { steps: i * self.steps.1, readings: i * size }),
        );
        let groups = &vec![0; size];
        let task = Task {
            method,
            stops: &stops,
            readings: &readings,
            groups,
            patches,
            gaps: Default::default(),
            guide: &[],
            start: None,
            seed: 0,
            rounds: None,
        };
        [false, true].map(|smoothed| {
            let (_, [means, variances]) = estimates(&mut self, &task, smoothed);
            let average = |square: &dyn Fn(usize) -> f64| {
                let rms = |stop| {
                    ((stop * size..(stop + 1) * size).map(square).sum::<f64>() / size as f64).sqrt()
                };
                (100..count).map(rms).sum::<f64>() / (count - 100) as f64
            };
            let square = |i: usize| (means[i] - truth[i]).powi(2);
            (average(&square), average(&|i| square(i) / variances[i]))
        })
    }
}

fn map_columns(block: &mut Block, map: impl Fn(&[f64]) -> Vec<f64>) {
    for j in 0..block.width {
        let column = map(&Vec::from_iter((0..block.rows).map(|i| block.row(i)[j])));
        column.into_iter().enumerate().for_each(|(i, value)| block.row_mut(i)[j] = value);
    }
}

impl Dynamics for Lorenz {
    fn start(&mut self, _: usize) -> Result<(Vec<f64>, Root), Failure> {
        let size = self.start.len();
        let columns = Block::from_fn(size, size, |i, j| 0.1 * f64::from(i == j));
        Ok((self.start.clone(), Root { columns, lost: 0.0 }))
    }

    fn linearise(&mut self, _: usize, x: &mut [f64], block: &mut Block) -> Result<(), Failure> {
        let next = self.step(x);
        map_columns(block, |column| {
            let near = self.step(&Vec::from_iter(x.iter().zip(column).map(|(x, d)| x + 1e-6 * d)));
            near.iter().zip(&next).map(|(near, next)| (near - next) / 1e-6).collect()
        });
        x.copy_from_slice(&next);
        Ok(())
    }

    fn advance(&mut self, _: usize, members: &mut Block) -> Result<(), Failure> {
        map_columns(members, |x| self.step(x));
        Ok(())
    }

    fn noise(&mut self, _: usize, _: usize) -> Result<&Root, Failure> {
        Ok(&self.silence)
    }

    fn sensor(&mut self, reading: usize, x: &[f64]) -> &Sensor {
        self.sensor.probe[0].0 = reading % x.len();
        &self.sensor
    }

    fn reads_linearly(&self) -> bool {
        true
    }
}

#[track_caller]
fn assert_tracks([filtered, smoothed]: [(f64, f64); 2], most: f64) {
    assert!(filtered.0 < most && smoothed.0 < 0.8 * filtered.0, "{filtered:?} {smoothed:?}");
    assert!(
        [filtered.1, smoothed.1].iter().all(|z| (0.5..1.5).contains(z)),
        "{filtered:?} {smoothed:?}"
    );
}

fn method(kind: Kind, iterations: usize) -> Method {
    let inflation = (!matches!(kind, Kind::Ensemble { .. })).then_some(1.08);
    Method { kind, inflation, iterations }
}

#[test]
fn ensembles_track_lorenz_96() {
    let ensemble = |members| method(Kind::Ensemble { members }, 1);
    assert_tracks(Lorenz::of_96().errors(ensemble(24), None, 1500), 0.189);
    let ring = Vec::from_iter((0..40).map(|i| Some([f64::from(i), 0.0, 0.0])));
    let patches = Patches::new(&ring, [40.0, f64::INFINITY, f64::INFINITY], 7.0);
    assert_tracks(Lorenz::of_96().errors(ensemble(8), Some(&patches), 1500), 0.24);
}

#[test]
fn tangents_track_lorenz_96() {
    for kind in [Kind::Extended, Kind::LowRank { rank: 24 }] {
        assert_tracks(Lorenz::of_96().errors(method(kind, 5), None, 1500), 0.25);
    }
}

#[test]
fn iterating_halves_the_error_on_lorenz_63() {
    let ensemble = Kind::Ensemble { members: 10 };
    assert_tracks(Lorenz::of_63().errors(method(ensemble, 1), None, 6000), 0.63);
    assert_tracks(Lorenz::of_63().errors(method(ensemble, 10), None, 3000), 0.33);
    assert_tracks(Lorenz::of_63().errors(method(Kind::Extended, 10), None, 3000), 0.4);
}
