//! Times the smoother or the gradient on the stochastic heat equation and prints one line of JSON.
//!
//! `speed smooth|ragged|gradient|uneven STATES SENSORS STOPS RUNS REPEATS`. `ragged` is the smoother
//! with gaps in no pattern, and `uneven` the gradient with every step of another length.
//! `benchmarks/smoother_peers.py` builds the same model.

use std::error::Error;
use std::time::Instant;

use latentfem_kalman::{Model, Run, Schedule, Sensor, Step, Stop, Wanted, estimate, gradient};

const DT: f64 = 1e-3;
const DIFFUSIVITY: f64 = 0.1;
const NOISE: f64 = 0.05;

/// Linear elements and Crank-Nicolson steps, of `lengths` different lengths.
fn heat(size: usize, sensors: usize, lengths: usize) -> Model {
    let h = 1.0 / (size + 1) as f64;
    let tridiagonal = |middle: f64, side: f64| -> Vec<_> {
        let sides = (1..size).flat_map(|i| [(i, i - 1, side), (i - 1, i, side)]);
        (0..size).map(|i| (i, i, middle)).chain(sides).collect()
    };
    let mass = tridiagonal(4.0 * h / 6.0, h / 6.0);
    let sensor = |index| {
        let node = (2 * index + 1) * size / (2 * sensors);
        Sensor { probe: vec![(node, 1.0)], offset: 0.0, variance: 1e-4 }
    };
    let step = |index| {
        let dt = DT * (1.0 + index as f64 / lengths as f64);
        Step {
            left: vec![(0, 1.0), (1, dt / 2.0)],
            right: vec![(0, 1.0), (1, -dt / 2.0)],
            noise: vec![(0, dt * NOISE * NOISE)],
        }
    };
    Model {
        size,
        start: (0..size).map(|i| (i, i, 1.0)).collect(),
        covariances: vec![mass.iter().copied().filter(|&(i, j, _)| j <= i).collect()],
        operators: vec![mass, tridiagonal(2.0 * DIFFUSIVITY / h, -DIFFUSIVITY / h)],
        loads: Vec::new(),
        sensors: (0..sensors).map(sensor).collect(),
        steps: (0..lengths).map(step).collect(),
    }
}

/// A tenth of the stops have no readings: every tenth, or else `ragged` ones.
fn record(model: &Model, stops: usize, ragged: bool) -> (Schedule, Run) {
    let path = (1..stops).map(|step| (step % model.steps.len()) as u32).collect();
    let mut schedule = Schedule { path, ..Schedule::default() };
    let mut run = Run { start: vec![0.0; model.size], ..Run::default() };
    for stop in 0..stops {
        let turn = if ragged { stop * stop % 10_007 } else { stop };
        for sensor in (0..model.sensors.len()).filter(|_| turn % 10 != 0) {
            schedule.sensors.push(sensor as u32);
            run.readings.push(0.01 * (0.1 * stop as f64 + sensor as f64).sin());
        }
        schedule.stops.push(Stop { steps: stop, readings: run.readings.len() });
    }
    (schedule, run)
}

fn main() -> Result<(), Box<dyn Error>> {
    const USAGE: &str =
        "usage: speed smooth|ragged|gradient|uneven STATES SENSORS STOPS RUNS REPEATS";
    let mut arguments = std::env::args().skip(1);
    let work = arguments.next().ok_or(USAGE)?;
    let counts = arguments.map(|count| count.parse()).collect::<Result<Vec<usize>, _>>()?;
    let [states @ (1..), sensors, stops @ (1..), runs @ (1..), repeats @ (1..)] = counts[..] else {
        return Err(USAGE.into());
    };
    let model = heat(states, sensors, if work == "uneven" { stops } else { 1 });
    let (schedule, run) = record(&model, stops, work == "ragged");
    let runs = vec![run; runs];
    let probes: Vec<_> = (0..states).map(|i| vec![(i, 1.0)]).collect();
    let wanted = Wanted { probes: &probes, smoothed: true, variances: true };
    let (mut seconds, mut results) = (f64::INFINITY, String::new());
    for _ in 0..repeats {
        let began = Instant::now();
        results = match work.as_str() {
            "smooth" | "ragged" => {
                let found = estimate(&model, &schedule, &runs, &wanted)?;
                let middle = stops / 2 * states + states / 2;
                let (mean, variance) = (found.means[0][middle], found.variances[middle]);
                let likelihood = found.log_likelihood[0];
                format!(
                    r#""log_likelihood": {likelihood}, "mean": {mean:e}, "variance": {variance:e}"#
                )
            }
            "gradient" | "uneven" => {
                let likelihood = gradient(&model, &schedule, &runs)?.log_likelihood[0];
                format!(r#""log_likelihood": {likelihood}"#)
            }
            _ => return Err(USAGE.into()),
        };
        seconds = seconds.min(began.elapsed().as_secs_f64());
    }
    println!(r#"{{"seconds": {seconds}, {results}}}"#);
    Ok(())
}
