use latentfem_kalman::{Error, Model, Run, Schedule, Stop, filter, gradient};

use crate::cases::{Case, diagonal};

fn likelihood(Case { model, schedule, runs }: &Case) -> Result<f64, Error> {
    filter(model, schedule, runs).map(|filtered| filtered.log_likelihood[0])
}

/// Two exact readings fix the state at (0, 3). More follow, of which the last is `last`.
fn pinned(from_noise: bool, last: &[(u32, f64)]) -> Case {
    let probes = [vec![(0, 0.3), (1, 0.7)], vec![(0, 1.1), (1, -0.2)], vec![(0, 1.0)]];
    let (sensors, prior) =
        (probes.map(|probe| (probe, 0.0)), vec![(0, 0, 1.7), (1, 0, 0.4), (1, 1, 0.9)]);
    let stops = [vec![], [&[(0, 2.1), (1, -0.6)], last].concat()];
    let (start, noise) = if from_noise { (vec![], prior) } else { (prior, vec![]) };
    Case::plain(start, diagonal(2, 1.0), noise, &sensors, &stops)
}

#[test]
fn an_exact_reading_of_a_known_state_must_agree() {
    for from_noise in [false, true] {
        let agreeing = pinned(from_noise, &[(0, 2.1), (2, 0.0)]);
        assert_eq!(likelihood(&agreeing).unwrap(), likelihood(&pinned(from_noise, &[])).unwrap());
        let contradicting = pinned(from_noise, &[(0, 2.1), (2, 1e-4)]);
        assert_eq!(likelihood(&contradicting), Err(Error::Contradiction { reading: 3 }));
    }
}

#[test]
fn faults_are_named() {
    let fault = |spoil: fn(&mut Case)| {
        let stops = [vec![(0, 1.0)], vec![], vec![(0, 1.0)]];
        let mut case = Case::plain(
            diagonal(2, 1.0),
            diagonal(2, 1.0),
            diagonal(2, 1.0),
            &[(vec![(0, 1.0)], 1.0)],
            &stops,
        );
        spoil(&mut case);
        likelihood(&case).unwrap_err()
    };
    let singular = |case: &mut Case| {
        case.model.operators.push(vec![(0, 0, 0.1), (0, 1, 0.3), (1, 0, 0.7), (1, 1, 2.1)]);
        case.model.steps[0].left = vec![(1, 1.0)];
    };
    assert_eq!(fault(singular), Error::Singular { step: 0 });
    assert_eq!(fault(|case| case.model.operators[0][1].2 = 1e100), Error::Diverged { stop: 2 });
    let shape = |part, index| Error::Shape { part, index };
    assert_eq!(fault(|case| case.model.start.push((0, 1, 0.1))), shape("start entry", 2));
    assert_eq!(fault(|case| case.schedule.stops[1].steps = 3), shape("stop", 1));
    assert_eq!(fault(|case| case.schedule.sensors[1] = 1), shape("reading", 1));
    assert_eq!(fault(|case| case.runs[0].readings.clear()), shape("run", 0));
    let negative = |part, index| Error::NegativeVariance { part, index };
    assert_eq!(fault(|case| case.model.sensors[0].variance = -1.0), negative("sensor", 0));
    assert_eq!(fault(|case| case.model.start.push((1, 1, -2.0))), negative("state", 1));
}

#[test]
fn empty_problems_are_solved() {
    let Case { mut model, mut schedule, runs } = Case::random(0, 3, 4, false);
    assert!(gradient(&model, &schedule, &[]).unwrap().model.numbers().all(|&slope| slope == 0.0));
    let run = Run { start: runs[0].start.clone(), ..Run::default() };
    assert_eq!(gradient(&model, &Schedule::default(), &[run]).unwrap().log_likelihood, [0.0]);

    model.sensors[2].probe.clear();
    model = Model {
        sensors: model.sensors[2..3].into(),
        steps: vec![Default::default()],
        ..Model::default()
    };
    schedule =
        Schedule { path: vec![0], sensors: vec![0], stops: vec![Stop { steps: 1, readings: 1 }] };
    let runs = vec![Run { readings: vec![model.sensors[0].offset + 1.0], ..Run::default() }];
    crate::assert_close(
        gradient(&model, &schedule, &runs).unwrap().model.sensors[0].offset,
        10.0,
        1e-12,
    );
    assert_eq!(Case { model, schedule, runs }.estimates(true).reading_variances, [0.0]);
}
