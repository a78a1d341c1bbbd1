use latentfem_kalman::{Run, Step, Wanted, draw, estimate, filter};
use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::assert_close;
use crate::cases::{Case, diagonal, units};
use crate::oracle::Joint;

fn cases() -> impl Iterator<Item = Case> {
    let random =
        |seed| Case::random(seed, [1, 2, 5, 8, 11, 19, 37][seed as usize % 7], 6, seed % 5 < 3);
    (0..72).map(random).chain((0..4).map(|seed| Case::planar(seed, seed < 2)))
}

#[test]
fn filter_matches_the_oracle() {
    for Case { model, schedule, runs } in cases() {
        let (found, units) = (filter(&model, &schedule, &runs).unwrap(), units(model.size));
        let (run, last) = (runs.len() - 1, schedule.stops.len() - 1);
        let truth = Joint::new(&model, &schedule, &runs[run], last + 1);
        assert_close(found.log_likelihood[run], truth.log_likelihood, 1e-9);
        for (reading, &(innovation, variance)) in truth.innovations.iter().enumerate() {
            assert_close(found.innovations[run][reading], innovation, 1e-9);
            assert_close(found.innovation_variances[reading], variance, 1e-9);
        }
        for (i, unit) in units.iter().enumerate() {
            assert_close(found.end.means[run][i], truth.mean(last, unit), 1e-9);
            for (j, other) in units[..=i].iter().enumerate() {
                let entry = found.end.covariance.iter().find(|entry| (entry.0, entry.1) == (i, j));
                let covariance = truth.covariance((last, unit), (last, other));
                assert_close(entry.map_or(0.0, |entry| entry.2), covariance, 1e-9);
            }
        }
    }
}

#[test]
fn estimates_match_the_oracle() {
    for Case { model, schedule, runs } in cases() {
        let probes =
            &[units(model.size), units(model.size), vec![vec![], model.loads[0].clone()]].concat();
        for smoothed in [false, true] {
            let found =
                estimate(&model, &schedule, &runs, &Wanted { probes, smoothed, variances: true })
                    .unwrap();
            let (run, mut reading) = (runs.len() - 1, 0);
            for (stop, end) in schedule.stops.iter().enumerate() {
                let known = if smoothed { schedule.stops.len() } else { stop + 1 };
                let truth = Joint::new(&model, &schedule, &runs[run], known);
                for (place, probe) in (stop * probes.len()..).zip(probes) {
                    assert_close(found.means[run][place], truth.mean(stop, probe), 1e-9);
                    assert_close(
                        found.variances[place],
                        truth.covariance((stop, probe), (stop, probe)),
                        1e-9,
                    );
                    assert!(found.variances[place] >= 0.0);
                }
                while reading < end.readings {
                    let sensor = &model.sensors[schedule.sensors[reading] as usize];
                    let at = (stop, &sensor.probe);
                    assert_close(
                        found.reading_means[run][reading],
                        truth.mean(stop, at.1) + sensor.offset,
                        1e-9,
                    );
                    assert_close(found.reading_variances[reading], truth.covariance(at, at), 1e-9);
                    reading += 1;
                }
            }
        }
    }
}

#[test]
fn means_alone_are_carried_past_the_last_reading_that_counts() {
    const IGNORED: u32 = 1;
    for (index, Case { model, mut schedule, runs }) in cases().enumerate().step_by(5) {
        let (stops, probes) = (schedule.stops.len(), &units(model.size));
        schedule.sensors[schedule.stops[index % 3].readings..].fill(IGNORED);
        let wanted = Wanted { probes, smoothed: false, variances: false };
        let found = estimate(&model, &schedule, &runs, &wanted).unwrap();
        let (run, last) = (runs.len() - 1, (stops - 1) * probes.len());
        let truth = Joint::new(&model, &schedule, &runs[run], stops);
        assert_close(found.log_likelihood[run], truth.log_likelihood, 1e-9);
        for (i, probe) in probes.iter().enumerate() {
            assert_close(found.means[run][last + i], truth.mean(stops - 1, probe), 1e-9);
            assert_close(found.end.means[run][i], truth.mean(stops - 1, probe), 1e-9);
        }
    }
}

#[test]
fn draws_have_the_joint_moments() {
    for seed in 0..6 {
        let Case { model, mut schedule, mut runs } = Case::random(seed, 3, 4, seed % 2 == 0);
        if seed >= 4 {
            schedule.sensors.clear();
            schedule.stops.iter_mut().for_each(|stop| stop.readings = 0);
            runs[0].readings.clear();
        }
        let (probes, count, rng) = (units(3), 20_000, &mut Xoshiro256PlusPlus::seed_from_u64(seed));
        let draws = draw(&model, &schedule, &runs[0], &probes, count, rng).unwrap();
        let truth = Joint::new(&model, &schedule, &runs[0], 4);
        let at = |place: usize| (place / 3, &probes[place % 3]);
        let error = |draw: &[f64], place: usize| draw[place] - truth.mean(at(place).0, at(place).1);
        let deviation = |place| truth.covariance(at(place), at(place)).abs().sqrt() + 1e-7;
        let tolerance = 6.0 / (count as f64).sqrt();
        for a in 0..12 {
            let bias = draws.iter().map(|draw| error(draw, a)).sum::<f64>() / count as f64;
            assert!(bias.abs() < tolerance * deviation(a));
            for b in 0..=a {
                let moment = draws.iter().map(|draw| error(draw, a) * error(draw, b)).sum::<f64>()
                    / count as f64;
                assert!(
                    (moment - truth.covariance(at(a), at(b))).abs()
                        < tolerance * deviation(a) * deviation(b)
                );
            }
        }
    }
}

/// The same record with every step under a name of its own shows no pattern, so it is the truth.
#[test]
fn settled_stretches_give_what_the_full_recursion_gives() {
    let size: usize = 13;
    // Two states turn a quarter at each step, unseen. Their variances never change, but their
    // covariance changes sign. Only the first step gives them noise.
    let turn = [(0, 1, 1.0), (1, 0, -1.0)];
    let spread = (2..size).flat_map(|i| [(i, i, 0.5), (i, (i + 1).min(size - 1), 0.3)]);
    let step: Vec<_> = spread.chain(turn).collect();
    let sensors =
        [(vec![(9, 1.0)], 0.0), (vec![(3, 0.4), (4, 0.6)], 0.1), (vec![(5, 1.0)], f64::INFINITY)];
    for (period, turning) in [(3, true), (4, true), (7, false), (1, false)] {
        let readings = |stop: u32| match (f64::from(stop).sin(), stop % period) {
            _ if (700..710).contains(&stop) || stop.is_multiple_of(1350) => vec![],
            (y, 0) => vec![(0, y), (2, 0.0), (1, y * y)],
            (y, 1) => vec![(1, y)],
            _ => vec![],
        };
        let (noise, stops) =
            (diagonal(size, 0.1).split_off(2), Vec::from_iter((0..2400).map(readings)));
        let mut case = Case::plain(vec![(7, 7, 1e6)], step.clone(), noise, &sensors, &stops);
        let Case { model, schedule, runs } = &mut case;
        model.covariances.push(vec![(0, 0, 1.0), (1, 1, 1.0), (1, 0, 0.5)]);
        model.steps.push(Step {
            noise: vec![(0, 1.0), (1, f64::from(turning))],
            ..model.steps[0].clone()
        });
        model.loads.push(vec![(6, 1.0)]);
        schedule.path[0] = 1;
        runs[0].inputs = (1..2400).map(|step| f64::from(step).cos()).collect();
        runs.push(Run { start: vec![1.0; size], ..runs[0].clone() });

        let mut plain = case.clone();
        plain.model.steps = case
            .schedule
            .path
            .iter()
            .map(|&step| case.model.steps[step as usize].clone())
            .collect();
        plain.schedule.path = (0..2399).collect();
        for variances in [true, false] {
            let [found, truth] = [&case, &plain].map(|Case { model, schedule, runs }| {
                let wanted = Wanted { probes: &units(size), smoothed: true, variances };
                let all = estimate(model, schedule, runs, &wanted).unwrap();
                let own = [all.log_likelihood, all.variances, all.reading_variances];
                let ahead = filter(model, schedule, runs).unwrap();
                let filtered = [ahead.log_likelihood, ahead.innovation_variances];
                [
                    [&all.means[..], &all.reading_means, &all.end.means, &own].concat().concat(),
                    [&ahead.innovations[..], &ahead.end.means, &filtered].concat().concat(),
                ]
                .concat()
            });
            assert_eq!(found.len(), truth.len());
            found
                .into_iter()
                .zip(truth)
                .for_each(|(found, truth)| assert_close(found, truth, 1e-10));
        }
    }
}
