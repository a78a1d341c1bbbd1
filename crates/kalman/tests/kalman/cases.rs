//! Seeded random problems.

use latentfem_kalman::{
    Estimates, Model, Probe, Run, Schedule, Sensor, Sparse, Step, Stop, Wanted, estimate,
};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;

#[derive(Clone)]
pub struct Case {
    pub model: Model,
    pub schedule: Schedule,
    pub runs: Vec<Run>,
}

pub fn units(size: usize) -> Vec<Probe> {
    (0..size).map(|i| vec![(i, 1.0)]).collect()
}

pub fn diagonal(size: usize, value: f64) -> Sparse {
    (0..size).map(|i| (i, i, value)).collect()
}

fn numbers(rng: &mut Rng, count: usize) -> Vec<f64> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn gram(rng: &mut Rng, size: usize, rank: usize) -> Sparse {
    let root: Vec<_> = (0..size).map(|_| numbers(rng, rank)).collect();
    let entry = |i: usize, j: usize| (0..rank).map(|k| root[i][k] * root[j][k] / rank as f64).sum();
    (0..size).flat_map(|i| (0..=i).map(move |j| (i, j, entry(i, j)))).collect()
}

fn band(rng: &mut Rng, size: usize, reach: usize) -> Sparse {
    let (below, above) = (rng.random_range(0..=reach), rng.random_range(0..=reach));
    let places = (0..size)
        .flat_map(|i| (i.saturating_sub(below)..size.min(i + above + 1)).map(move |j| (i, j)));
    let scale = 1.0 / ((below + above + 1) as f64).sqrt();
    places.map(|(i, j)| (i, j, scale * rng.random_range(-1.0..1.0))).collect()
}

fn probe(rng: &mut Rng, size: usize) -> Probe {
    (0..rng.random_range(1..=6))
        .map(|_| (rng.random_range(0..size), rng.random_range(0.3..1.0)))
        .collect()
}

impl Case {
    /// With uneven steps, gaps, row exchanges and an ignored sensor. A `singular` case also has
    /// covariances of low rank and an exact sensor.
    pub fn random(seed: u64, size: usize, stops: usize, singular: bool) -> Self {
        let rng = &mut Rng::seed_from_u64(seed);
        let reach = [1, 2, 4, 3 * size][seed as usize % 4];
        let rank = if singular { size.div_ceil(2) } else { 2 * size };
        let exchange = (0..size).map(|i| (i, (i ^ 1).min(size - 1), 1.5)).collect();
        let operators = vec![exchange, band(rng, size, reach), band(rng, size, reach)];
        // Small noise keeps the start vague for longer.
        let noise = [1.0, 1e-2, 1e-4][seed as usize % 3];
        let steps = (0..[3, 50][seed as usize % 2])
            .map(|index| Step {
                left: if index % 3 == 2 {
                    vec![]
                } else {
                    vec![(0, 1.0), (1, rng.random_range(0.1..0.5))]
                },
                right: vec![(0, 0.4), (2, rng.random_range(0.2..0.7))],
                noise: vec![
                    (0, noise * rng.random_range(0.5..1.0)),
                    (1, if singular { 0.0 } else { noise }),
                ],
            })
            .collect();
        let sensors = [if singular { 0.0 } else { 0.05 }, f64::INFINITY, 0.1, 0.5, 2.0]
            .map(|variance| Sensor { probe: probe(rng, size), offset: rng.random(), variance });
        let model = Model {
            size,
            start: gram(rng, size, rank),
            operators,
            covariances: vec![gram(rng, size, rank), diagonal(size, 0.2)],
            loads: vec![probe(rng, size), probe(rng, size)],
            sensors: sensors.into(),
            steps,
        };
        let mut schedule = Schedule::default();
        for _ in 0..stops {
            let steps = rng.random_range(0..3);
            schedule.path.extend((0..steps).map(|_| rng.random_range(0..model.steps.len() as u32)));
            let readings = [0, 1, 3, 17][rng.random_range(0..4)];
            schedule.sensors.extend((0..readings).map(|_| rng.random_range(1..5)));
            if steps > 0 && rng.random() {
                schedule.sensors.push(0);
            }
            schedule
                .stops
                .push(Stop { steps: schedule.path.len(), readings: schedule.sensors.len() });
        }
        let run = |_| Run {
            start: numbers(rng, size),
            inputs: numbers(rng, 2 * schedule.path.len()),
            readings: numbers(rng, schedule.sensors.len()),
        };
        let runs = (0..[1, 2, 9][seed as usize / 3 % 3]).map(run).collect();
        Self { model, schedule, runs }
    }

    /// With the wide and nearly empty bands of a plane, and with row exchanges or without.
    pub fn planar(seed: u64, exchanged: bool) -> Self {
        const SIZE: usize = 71;
        let (mut case, rng) = (Self::random(seed, SIZE, 3, false), &mut Rng::seed_from_u64(seed));
        for operator in &mut case.model.operators[1..] {
            let pairs = [0, 1, 50]
                .into_iter()
                .flat_map(|gap| (gap..SIZE).flat_map(move |i| [(i, i - gap), (i - gap, i)]));
            *operator = pairs.map(|(i, j)| (i, j, rng.random_range(-0.3..0.3))).collect();
        }
        if !exchanged {
            case.model.operators[0] = diagonal(SIZE, 1.5);
        }
        case
    }

    /// x' = F x + noise, with one step between stops. Each stop lists its (sensor, reading)s.
    pub fn plain(
        start: Sparse,
        f: Sparse,
        noise: Sparse,
        sensors: &[(Probe, f64)],
        stops: &[Vec<(u32, f64)>],
    ) -> Self {
        let size = f.iter().map(|entry| entry.0 + 1).max().unwrap();
        let sensor = |(probe, variance): &(Probe, f64)| Sensor {
            probe: probe.clone(),
            offset: 0.0,
            variance: *variance,
        };
        let model = Model {
            size,
            start,
            operators: vec![f],
            covariances: vec![noise],
            loads: vec![],
            sensors: sensors.iter().map(sensor).collect(),
            steps: vec![Step { left: vec![], right: vec![(0, 1.0)], noise: vec![(0, 1.0)] }],
        };
        let mut schedule = Schedule { path: vec![0; stops.len() - 1], ..Schedule::default() };
        let mut run = Run { start: vec![0.0; size], ..Run::default() };
        for (steps, readings) in stops.iter().enumerate() {
            schedule.sensors.extend(readings.iter().map(|reading| reading.0));
            run.readings.extend(readings.iter().map(|reading| reading.1));
            schedule.stops.push(Stop { steps, readings: run.readings.len() });
        }
        Self { model, schedule, runs: vec![run] }
    }

    /// Of every state.
    pub fn estimates(&self, smoothed: bool) -> Estimates {
        let wanted = Wanted { probes: &units(self.model.size), smoothed, variances: true };
        estimate(&self.model, &self.schedule, &self.runs, &wanted).unwrap()
    }
}
