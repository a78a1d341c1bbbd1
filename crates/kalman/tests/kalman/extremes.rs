//! Vague starts, sharp sensors, odd units, and long or large problems.

use latentfem_kalman::{Probe, Stop, Wanted, estimate, filter, gradient, memory};

use crate::assert_close;
use crate::cases::{Case, diagonal, units};
use crate::oracle::{apply, inverse};

#[test]
fn a_sharp_sensor_leaves_its_own_variance() {
    for weight in [1.0, 0.3] {
        let (sensors, vague) =
            ([(vec![(0, weight)], 1e-9)], vec![(0, 0, 1e8), (1, 0, 3e7), (1, 1, 1e8)]);
        let stops = [vec![], vec![(0, 2.0)], vec![]];
        let from_start = Case::plain(vague.clone(), diagonal(2, 1.0), vec![], &sensors, &stops);
        let from_noise = Case::plain(vec![], diagonal(2, 1.0), vague, &sensors, &stops);
        for smoothed in [false, true] {
            for case in [&from_start, &from_noise] {
                let found = case.estimates(smoothed);
                assert_close(found.reading_variances[0] / 1e-9, 1.0, 1e-9);
                assert_close(found.variances[3] / 0.91e8, 1.0, 1e-9);
            }
        }
        assert_close(from_start.estimates(true).variances[0] * weight * weight / 1e-9, 1.0, 1e-9);
    }
}

/// A level with a slope and a cycle, read through one sum after a gap, and a state never read.
fn trend(vagueness: f64) -> Case {
    let f = vec![(0, 0, 1.0), (0, 1, 1.0), (1, 1, 1.0), (2, 2, -0.8), (3, 3, 1.0)];
    let stop = |t: u32| if t < 3 || t == 4 { vec![] } else { vec![(0, f64::from(t * t % 7))] };
    let stops: Vec<_> = (0..12).map(stop).collect();
    Case::plain(
        diagonal(4, vagueness),
        f,
        diagonal(4, 0.5),
        &[(vec![(0, 1.0), (2, 0.7)], 0.25)],
        &stops,
    )
}

/// The truth comes from the precision matrix of all states, to which a vague start adds almost
/// nothing.
#[test]
fn a_vague_start_costs_no_digits() {
    for vagueness in [1e2, 1e4, 1e6, 1e9, 1e13] {
        let case = trend(vagueness);
        let (mut precision, mut pull) = (vec![vec![0.0; 36]; 36], vec![0.0; 36]);
        let mut observe = |terms: Probe, value: f64, variance: f64| {
            for &(i, a) in &terms {
                pull[i] += a * value / variance;
                terms.iter().for_each(|&(j, b)| precision[i][j] += a * b / variance);
            }
        };
        for i in 0..3 {
            observe(vec![(i, 1.0)], 0.0, vagueness);
            for t in 1..12 {
                let row = case.model.operators[0].iter().filter(|entry| entry.0 == i);
                let terms = row.map(|&(_, j, f)| (3 * t - 3 + j, f)).chain([(3 * t + i, -1.0)]);
                observe(terms.collect(), 0.0, 0.5);
            }
        }
        for (t, &value) in [3].into_iter().chain(5..12).zip(&case.runs[0].readings) {
            observe(vec![(3 * t, 1.0), (3 * t + 2, 0.7)], value, 0.25);
        }
        let (covariance, found) = (inverse(precision), case.estimates(true));
        for (place, mean) in apply(&covariance, &pull).into_iter().enumerate() {
            assert_close(found.means[0][place / 3 * 4 + place % 3], mean, 1e-9);
            assert_close(
                found.variances[place / 3 * 4 + place % 3],
                covariance[place][place],
                1e-9,
            );
        }
        assert_close(found.variances[3], vagueness, 1e-9);
    }
}

#[test]
fn slopes_settle_as_the_start_grows_vague() {
    let slopes = |Case { model, schedule, runs }| gradient(&model, &schedule, &runs).unwrap().model;
    for (found, limit) in slopes(trend(1e13)).numbers().zip(slopes(trend(1e9)).numbers()) {
        assert_close(*found, *limit, 1e-6);
    }
}

#[test]
fn units_do_not_matter() {
    for seed in 0..12 {
        let case = Case::random(seed, 7, 8, seed % 2 == 0);
        let (state, row) = (|i: usize| [1e5, 1e-5, 1.0][i % 3], |i: usize| [1e-10, 1.0][i % 2]);
        let mut scaled = case.clone();
        let model = &mut scaled.model;
        model.operators.push(diagonal(7, 1.0));
        model
            .steps
            .iter_mut()
            .filter(|step| step.left.is_empty())
            .for_each(|step| step.left.push((3, 1.0)));
        model.start.iter_mut().for_each(|(i, j, value)| *value *= state(*i) * state(*j));
        model
            .operators
            .iter_mut()
            .flatten()
            .for_each(|(i, j, value)| *value *= row(*i) / state(*j));
        model
            .covariances
            .iter_mut()
            .flatten()
            .for_each(|(i, j, value)| *value *= row(*i) * row(*j));
        model.loads.iter_mut().flatten().for_each(|(i, value)| *value *= row(*i));
        model
            .sensors
            .iter_mut()
            .flat_map(|sensor| &mut sensor.probe)
            .for_each(|(i, h)| *h /= state(*i));
        scaled.runs[0].start.iter_mut().enumerate().for_each(|(i, mean)| *mean *= state(i));
        let (found, truth) = (scaled.estimates(true), case.estimates(true));
        assert_close(found.log_likelihood[0], truth.log_likelihood[0], 1e-9);
        for place in 0..56 {
            assert_close(found.means[0][place] / state(place % 7), truth.means[0][place], 1e-9);
            assert_close(
                found.variances[place] / state(place % 7).powi(2),
                truth.variances[place],
                1e-9,
            );
        }
    }
}

/// The record is replayed in segments. Its states are constants, so each has a closed form.
#[test]
fn a_long_record_is_smoothed_to_its_start() {
    let (size, count) = (24, 6000);
    let sensors: Vec<_> = units(size).into_iter().map(|probe| (probe, 2.0)).collect();
    let stops: Vec<_> = (0..count).map(|t| vec![(t % 24, f64::from(t % 24))]).collect();
    let found = Case::plain(diagonal(size, 1e9), diagonal(size, 1.0), vec![], &sensors, &stops)
        .estimates(true);
    for (place, (mean, variance)) in found.means[0].iter().zip(&found.variances).enumerate() {
        assert_close(*mean, (place % size) as f64, 1e-9);
        assert_close(*variance, 2.0 / 250.0, 1e-12);
    }
}

/// Long enough to be cut in chapters. The first state walks at random and is read exactly at both
/// ends, which makes it a Brownian bridge.
#[test]
fn a_very_long_record_is_smoothed_to_its_start() {
    let (size, steps) = (400, 1500);
    let mut stops = vec![vec![]; steps + 1];
    (stops[0], stops[steps]) = (vec![(0, 0.0)], vec![(0, steps as f64)]);
    let Case { model, schedule, runs } = Case::plain(
        diagonal(1, 1.0),
        diagonal(size, 1.0),
        diagonal(1, 1.0),
        &[(vec![(0, 1.0)], 0.0)],
        &stops,
    );
    let wanted = Wanted { probes: &units(1), smoothed: true, variances: true };
    let found = estimate(&model, &schedule, &runs, &wanted).unwrap();
    for t in 0..=steps {
        assert_close(found.means[0][t], t as f64, 1e-9);
        assert_close(found.variances[t], (t * (steps - t)) as f64 / steps as f64, 1e-9);
    }
    // 100 MB for the tapes, and 70 for the covariances of settled stretches.
    assert!(memory(100, 1_000_000, 1_000_000, 10_000_000) < 170_000_000);
}

#[test]
fn a_record_can_be_continued_from_its_end() {
    let Case { mut model, mut schedule, mut runs } = Case::random(4, 6, 12, true);
    let whole = filter(&model, &schedule, &runs).unwrap().log_likelihood[0];
    let (cut, mut later, mut later_runs) = (schedule.stops[5], schedule.clone(), runs.clone());
    let shift = |stop: &Stop| Stop {
        steps: stop.steps - cut.steps,
        readings: stop.readings - cut.readings,
    };
    later.stops = schedule.stops.split_off(6).iter().map(shift).collect();
    later.path = schedule.path.split_off(cut.steps);
    later.sensors = schedule.sensors.split_off(cut.readings);
    for (run, later) in runs.iter_mut().zip(&mut later_runs) {
        later.inputs = run.inputs.split_off(2 * cut.steps);
        later.readings = run.readings.split_off(cut.readings);
    }
    let first = filter(&model, &schedule, &runs).unwrap();
    model.start = first.end.covariance;
    later_runs.iter_mut().zip(first.end.means).for_each(|(run, mean)| run.start = mean);
    let second = filter(&model, &later, &later_runs).unwrap();
    assert_close(first.log_likelihood[0] + second.log_likelihood[0], whole, 1e-9);
}

/// A covariance of this size would take 720 GB.
#[test]
fn means_alone_need_no_covariance() {
    let size = 300_000;
    let Case { model, schedule, mut runs } = Case::plain(
        diagonal(size, 1.0),
        diagonal(size, 0.5),
        diagonal(size, 1.0),
        &[],
        &[vec![], vec![], vec![]],
    );
    runs[0].start[7] = 8.0;
    let wanted = Wanted { probes: &[vec![(7, 1.0)]], smoothed: true, variances: false };
    assert_eq!(estimate(&model, &schedule, &runs, &wanted).unwrap().means, [[8.0, 4.0, 2.0]]);
}

#[test]
fn a_step_without_memory_forgets_the_start() {
    let stops = [vec![], vec![(0, 3.0); 5000]];
    let mut case = Case::plain(
        diagonal(1, 1e6),
        diagonal(1, 2.0),
        diagonal(1, 4.0),
        &[(vec![(0, 1.0)], 1.0)],
        &stops,
    );
    let step = &mut case.model.steps[0];
    std::mem::swap(&mut step.left, &mut step.right);
    let found = case.estimates(true);
    assert_close(found.variances[0], 1e6, 1e-12);
    assert_close(found.variances[1], 1.0 / 5001.0, 1e-12);
    assert_close(found.means[0][1], 3.0 * 5000.0 / 5001.0, 1e-12);
}
