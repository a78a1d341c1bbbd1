//! Heated rods simulated by finite differences, and how often `fit` holds the truth.
//!
//! The model that is fitted is always u_t = D u_xx + noise(), read by four sensors with noise().

use std::f64::consts::{PI, TAU};
use std::fmt::Write;

use latentfem::{Options, Outcome, Problem};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use rayon::prelude::*;

const CELLS: usize = 50;
const ROWS: usize = 100;
const INTERVAL: f64 = 0.03;
const SENSORS: [usize; 4] = [10, 20, 30, 40];
const PLACES: [usize; 5] = [5, 15, 25, 35, 45];
const PRIOR: [f64; 2] = [0.01, 1.0];
const FORCING: f64 = 0.05;
const LENGTH: f64 = 0.25;

/// How the truth departs from the bare equation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Truth {
    /// Noise in the equation, as the model says.
    Forced,
    /// No noise in the equation.
    Quiet,
    /// Forced, and with a term -h u that the model lacks.
    Loss,
    /// Forced, and each sensor's zero takes a random walk.
    Drift,
    /// Quiet, and each sensor's zero moves at a steady rate.
    Ramp,
    /// Forced, and with a heat source in one place that the model lacks.
    Source,
}

/// Means over the data sets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Figures {
    pub held: f64,
    /// Of the interval, as a share of the prior's range.
    pub width: f64,
    pub field_held: f64,
    pub field_width: f64,
    /// Interval scores of the field's band, and of the band that no data have narrowed.
    pub score: f64,
    pub prior_score: f64,
    /// How often the fit added to the model.
    pub extended: f64,
}

struct Rod {
    diffusivity: f64,
    csv: String,
    /// Row by place.
    field: Vec<f64>,
}

fn rod(truth: Truth, seed: u64) -> Rod {
    const STEPS: usize = 100;
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    let (diffusivity, flaw) = (0.05 * 8f64.powf(random.random()), random.random_range(0.2..1.0));
    let mut normal = || random.sample::<f64, _>(rand_distr::StandardNormal);
    let (dx, dt) = (1.0 / CELLS as f64, INTERVAL / STEPS as f64);
    // Bumps of width L/√2 with independent weights have the squared-exponential kernel of length L.
    let bump = |centre: i32| {
        let height = |i| (-((i as f64 * dx - 0.125 * f64::from(centre)) / LENGTH).powi(2)).exp();
        (0..=CELLS).map(|i| height(i) * (0.125 / LENGTH * (2.0 / PI).sqrt()).sqrt()).collect()
    };
    let is_forced = !matches!(truth, Truth::Quiet | Truth::Ramp);
    let bumps: Vec<Vec<f64>> = (-4..=12).filter(|_| is_forced).map(bump).collect();
    let (mut u, mut zeros, rates) =
        (vec![0.0; CELLS + 1], [0.0; 4], [0; 4].map(|_| 0.04 * normal()));
    let (mut csv, mut field) = ("t,a,b,c,d\n".to_owned(), vec![]);
    for row in 1..=ROWS {
        for step in 1..=STEPS {
            let old = u.clone();
            for i in 1..=CELLS {
                let curvature =
                    (old[i - 1] - 2.0 * old[i] + old[CELLS - CELLS.abs_diff(i + 1)]) / (dx * dx);
                let missing = match truth {
                    Truth::Loss => -flaw * old[i],
                    Truth::Source => flaw * (-((i as f64 * dx - 0.65) / 0.15).powi(2)).exp(),
                    _ => 0.0,
                };
                u[i] += dt * (diffusivity * curvature + missing);
            }
            for bump in &bumps {
                let weight = FORCING * dt.sqrt() * normal();
                u.iter_mut().zip(bump).for_each(|(u, height)| *u += weight * height);
            }
            u[0] = 1.0 - (TAU * dt * ((row - 1) * STEPS + step) as f64).cos();
        }
        write!(csv, "{}", row as f64 * INTERVAL).unwrap();
        for ((zero, rate), node) in zeros.iter_mut().zip(rates).zip(SENSORS) {
            *zero += match truth {
                Truth::Drift => 0.01 * normal(),
                Truth::Ramp => rate * INTERVAL,
                _ => 0.0,
            };
            write!(csv, ",{}", u[node] + *zero + 0.02 * normal()).unwrap();
        }
        csv.push('\n');
        field.extend(PLACES.map(|node| u[node]));
    }
    Rod { diffusivity, csv, field }
}

fn model(noise: &str) -> String {
    let places = PLACES.map(|node| node as f64 / CELLS as f64);
    format!(
        r#"domain = {{ x = [0, 1], t = [0, 3] }}
        parameters.D = "loguniform({}, {})"
        fields.u.equation = "u_t = D*u_xx + {noise}"
        fields.u.initial = 0
        fields.u.boundary = {{ xmin = "u = 1 - cos(2*pi*t)", xmax = "u_n = 0" }}
        output.x = {places:?}
        "#,
        PRIOR[0], PRIOR[1]
    )
}

/// The share of the truth inside the 95% band, its mean width, and its interval score.
fn judge(outcome: &Outcome, truth: &[f64]) -> [f64; 3] {
    let [means, sds] = ["u_mean", "u_sd"].map(|name| outcome.array(name).unwrap().values);
    assert_eq!(means.len(), truth.len());
    let mut sums = [0.0; 3];
    for ((mean, sd), truth) in means.iter().zip(sds).zip(truth) {
        let (beyond, width) = ((truth - mean).abs() - 1.96 * sd, 2.0 * 1.96 * sd);
        let own = [f64::from(beyond <= 0.0), width, width + 40.0 * beyond.max(0.0)];
        sums.iter_mut().zip(own).for_each(|(sum, own)| *sum += own);
    }
    sums.map(|sum| sum / truth.len() as f64)
}

pub fn measure(truth: Truth, seeds: std::ops::Range<u64>) -> Figures {
    let times = Vec::from_iter((1..=ROWS).map(|row| row as f64 * INTERVAL));
    let text = model(&format!("noise({FORCING}, length={LENGTH})"))
        + &format!("output.t = {times:?}\nmethod = {{ cells = 25, dt = 0.015 }}");
    let prior = latentfem::simulate(&Problem::from_text(text, "."), &Options::default()).unwrap();
    let mut text = model("noise()") + "method.checks = false\n[data.log]\nfile = 'log.csv'\n";
    for (name, node) in "abcd".chars().zip(SENSORS) {
        writeln!(text, "observe.{name} = 'u(x={}) + noise()'", node as f64 / CELLS as f64).unwrap();
    }
    let one = |seed: u64| {
        let (rod, folder) = (rod(truth, seed), tempfile::tempdir().unwrap());
        std::fs::write(folder.path().join("log.csv"), &rod.csv).unwrap();
        let fit =
            latentfem::fit(&Problem::from_text(&text, folder.path()), &Options::default()).unwrap();
        let found = &fit.summary.parameters["D"];
        let [low, high] = [&found.low, &found.high].map(|end| end.as_f64().unwrap());
        let [field_held, field_width, score] = judge(&fit, &rod.field);
        let extended = fit.summary.warnings.iter().any(|warning| warning.code == "model-error");
        let (held, width) =
            ((low..=high).contains(&rod.diffusivity), (high - low) / (PRIOR[1] - PRIOR[0]));
        [
            held.into(),
            width,
            field_held,
            field_width,
            score,
            judge(&prior, &rod.field)[2],
            extended.into(),
        ]
    };
    let all: Vec<[f64; 7]> = seeds.into_par_iter().map(one).collect();
    let [held, width, field_held, field_width, score, prior_score, extended] =
        std::array::from_fn(|k| all.iter().map(|own| own[k]).sum::<f64>() / all.len() as f64);
    Figures { held, width, field_held, field_width, score, prior_score, extended }
}
