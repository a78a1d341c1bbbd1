use latentfem_kalman::{filter, gradient};

use crate::cases::Case;
use crate::oracle::Joint;

fn numbers(Case { model, runs, .. }: &Case) -> Vec<f64> {
    let of_runs = runs.iter().flat_map(|run| run.numbers().chain(&run.readings));
    model.numbers().chain(of_runs).copied().collect()
}

fn nudged(case: &Case, index: usize, by: f64) -> Case {
    let mut count = 0;
    let mut nudge = |value: &f64| {
        count += 1;
        if count == index + 1 { value + by } else { *value }
    };
    let model = case.model.map(&mut nudge);
    let runs = case.runs.iter().map(|run| {
        let mut run = run.map(&mut nudge);
        run.readings = run.readings.iter().map(&mut nudge).collect();
        run
    });
    Case { model, schedule: case.schedule.clone(), runs: runs.collect() }
}

/// Compares every `stride`th slope with a central difference of `likelihood`.
fn check(case: &Case, stride: usize, likelihood: impl Fn(&Case) -> f64) {
    let found = gradient(&case.model, &case.schedule, &case.runs).unwrap();
    let value = likelihood(case);
    crate::assert_close(found.log_likelihood.iter().sum(), value, 1e-9);
    let slopes =
        numbers(&Case { model: found.model, runs: found.runs, schedule: case.schedule.clone() });
    for (index, slope) in slopes.into_iter().enumerate().step_by(stride) {
        let central = |h: f64| {
            (likelihood(&nudged(case, index, h)) - likelihood(&nudged(case, index, -h))) / (2.0 * h)
        };
        let agrees = |h: f64| {
            (slope - central(h)).abs() <= 1e-5 * slope.abs() + 1e-14 * value.abs() / h + 1e-7
        };
        assert!(
            agrees(1e-5) || agrees(1e-7) || agrees(1e-9),
            "number {index}: {slope:e} is not {:e}",
            central(1e-6)
        );
    }
}

fn filtered(case: &Case) -> f64 {
    filter(&case.model, &case.schedule, &case.runs).unwrap().log_likelihood.iter().sum()
}

#[test]
fn slopes_hold_on_long_records() {
    for seed in 0..6 {
        check(&Case::random(seed, [1, 4, 10][seed as usize % 3], 100, false), 1, filtered);
    }
}

#[test]
fn slopes_hold_across_segments() {
    check(&Case::random(1, 20, 3000, false), 499, filtered);
}

#[test]
fn slopes_hold_with_singular_covariances_and_exact_sensors() {
    for seed in 0..9 {
        check(&Case::random(seed, 4, 5, true), 1, |Case { model, schedule, runs }| {
            runs.iter().map(|run| Joint::new(model, schedule, run, 5).log_likelihood).sum()
        });
    }
}

#[test]
fn slopes_hold_on_wide_bands() {
    (0..4).for_each(|seed| check(&Case::planar(seed, seed < 2), 53, filtered));
}
