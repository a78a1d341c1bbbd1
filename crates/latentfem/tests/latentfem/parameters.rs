//! Estimates and intervals, against closed forms and known truths.

use std::f64::consts::TAU;

use latentfem::{Options, Outcome, examples};

use crate::support::{Folder, assert_close, explained, interval, normals, values, warned};

/// Readings of a constant, and a problem that is given their `level` and `noise`.
fn constant(folder: &Folder, readings: &[f64], level: &str, noise: &str, more: &str) -> Outcome {
    folder.table("y.csv", "y", readings.iter().map(|&y| [y]));
    folder.fit(&format!(
        "parameters = {{ m = '{level}', s = '{noise}' }}
        fields.u = {{ equation = 'next(u) = u', initial = 'm' }}
        data.d = {{ file = 'y.csv', observe.y = 'u + noise(s)' }}
        {more}"
    ))
}

fn sample(count: usize, mean: f64, sd: f64) -> (Vec<f64>, f64, f64) {
    let mut normal = normals(3);
    let readings: Vec<f64> = (0..count).map(|_| mean + sd * normal()).collect();
    let mean = readings.iter().sum::<f64>() / count as f64;
    let squares = readings.iter().map(|y| (y - mean).powi(2)).sum();
    (readings, mean, squares)
}

#[test]
fn flat_priors_give_the_maximum_of_the_likelihood_in_any_units() {
    let (folder, (readings, mean, squares)) = (Folder::new(), sample(20, 7.8e8, 1e8));
    let priors = [
        ("uniform(0, 1e11)", "uniform(0, 1e12)"),
        ("loguniform(1, 1e12)", "loguniform(1e-3, 1e10)"),
        ("learn(1e8)", "learn(1e9)"),
        ("learn(1)", "learn(1)"),
    ];
    for (level, noise) in priors {
        let fit = constant(&folder, &readings, level, noise, "");
        assert_close(&[interval(&fit, "m")[1]], &[mean], 1e-4);
        assert_close(&[interval(&fit, "s")[1]], &[(squares / 20.0).sqrt()], 1e-3);
    }
}

#[test]
fn the_sampler_finds_students_interval_where_a_gaussian_is_too_narrow() {
    let (folder, (readings, mean, squares)) = (Folder::new(), sample(6, 3.0, 1.0));
    let method = "method = { posterior = 'nuts', samples = 12000 }";
    let fit = constant(&folder, &readings, "uniform(-50, 50)", "loguniform(1e-3, 1e3)", method);
    let ([low, _, high], reach) = (interval(&fit, "m"), 2.5706 * (squares / 30.0).sqrt());
    assert_close(&[high - low], &[2.0 * reach], 0.08);
    assert!((high + low - 2.0 * mean).abs() < 0.2 * reach, "{low} {high}");
    let sampler = &fit.summary.checks["sampler"];
    assert!(sampler["r_hat"].as_f64().unwrap() < 1.01, "{sampler}");
    assert!(
        (1500.0..20000.0).contains(&sampler["effective_samples"].as_f64().unwrap()),
        "{sampler}"
    );
}

/// u = 1 - exp(-0.5 t), fitted with this rate and these parameters.
fn warming(parameters: &str, rate: &str, interval: f64) -> Outcome {
    let (folder, mut normal) = (Folder::new(), normals(1));
    let times = (1..=60).map(|row| f64::from(row) * interval);
    folder.table("y.csv", "t,y", times.map(|t| [t, 1.0 - (-0.5 * t).exp() + 0.01 * normal()]));
    folder.fit(&format!(
        "domain.t = [0, {}]
        parameters = {{ {parameters} }}
        fields.u = {{ equation = 'u_t = {rate}*(1 - u)', initial = 0 }}
        data.d = {{ file = 'y.csv', observe.y = 'u + noise()' }}",
        60.0 * interval
    ))
}

#[test]
fn a_ratio_that_alone_is_known_is_named() {
    let fit =
        warming("k = 'loguniform(0.01, 100)', c = 'loguniform(0.01, 100)', r = 'k/c'", "r", 0.1);
    assert!(warned(&fit, "inseparable")[0].contains("only k/c"), "{:?}", fit.summary.warnings);
    let ([low, _, high], [least, _, most]) = (interval(&fit, "r"), interval(&fit, "k"));
    assert!(low < 0.5 && 0.5 < high && high < 1.1 * low, "{low} {high}");
    assert!(most > 100.0 * least, "{least} {most}");
}

#[test]
fn an_interval_runs_to_the_end_of_the_prior_on_the_side_that_the_data_leave_open() {
    let fit = warming("k = 'loguniform(0.01, 100)'", "k", 20.0);
    let [low, _, high] = interval(&fit, "k");
    assert!(low < 0.5 && high > 30.0, "{low} {high}");
}

#[test]
fn a_prior_that_excludes_the_truth_is_reported() {
    let fit = warming("k = 'uniform(0.6, 2)'", "k", 0.1);
    assert_eq!(warned(&fit, "at-bound").len(), 1, "{:?}", fit.summary.warnings);
}

#[test]
fn two_answers_that_fit_alike_are_both_inside_the_interval() {
    let fit = warming("k = 'uniform(-2, 2)'", "k^2", 0.1);
    let [low, _, high] = interval(&fit, "k");
    assert!(low < -0.7 && 0.7 < high, "{low} {high}");
    assert_eq!(warned(&fit, "several-modes").len(), 1);
}

#[test]
fn a_frequency_is_found_among_many_false_modes_and_the_step_is_refined() {
    let (folder, mut normal) = (Folder::new(), normals(2));
    let swing = |t: f64| 0.1 * (-0.02 * t).exp() * (TAU * t + 0.4).cos();
    let times = (0..600).map(|row| f64::from(row) / 15.0);
    folder.table("y.csv", "t,y", times.map(|t| [t, swing(t) + 0.005 * normal()]));
    let fit = folder.fit(
        "parameters = { L = 'loguniform(0.01, 10)', g = 'loguniform(1e-4, 1)' }
        fields.a = { equation = 'a_tt = -9.81/L*a - g*a_t + noise()', initial = 'noise(1)', initial_t = 'noise(5)' }
        data.d = { file = 'y.csv', observe.y = 'a + noise()' }",
    );
    for (name, truth, width) in [("L", 9.81 / (TAU * TAU + 0.0004), 3e-3), ("g", 0.04, 0.3)] {
        let [low, _, high] = interval(&fit, name);
        assert!(low < truth && truth < high && high - low < width * truth, "{name}: {low} {high}");
    }
    assert_eq!(fit.summary.checks["verdict"], "fits");
}

fn example(name: &str, seed: u64) -> Outcome {
    let (folder, options) = (Folder::new(), Options { seed, ..Options::default() });
    let example = examples::find(name).unwrap();
    let problem = example.write(&folder.path(""), &options).unwrap();
    explained(&problem, example.run(&problem, &options))
}

#[test]
fn the_rod_example_finds_its_diffusivity_and_the_loss_that_its_equation_lacks() {
    let fit = example("rod", 0);
    for (name, truth, width) in [("D", 9.7e-5, 0.05), ("T.loss", 0.02, 0.3)] {
        let [low, _, high] = interval(&fit, name);
        assert!(low < truth && truth < high && high - low < width * truth, "{name}: {low} {high}");
    }
}

#[test]
fn a_coefficient_that_varies_in_space_lies_in_its_band() {
    let k = &example("layers", 0).summary.parameters["k"];
    let (places, mut inside) = (k.x.as_ref().unwrap(), 0);
    for (i, x) in places.iter().enumerate() {
        let [low, high] = [&k.low, &k.high].map(|bound| bound[i].as_f64().unwrap());
        inside += usize::from((low..high).contains(&(0.1 * (0.6 * (TAU * x).sin()).exp())));
        assert!(high < 2.0 * low, "{x}: {low} {high}");
    }
    assert!(inside as f64 > 0.85 * places.len() as f64, "{inside}");
}

#[test]
fn steady_readings_give_the_scale_factor_and_the_discrepancy() {
    let fit = example("steady", 0);
    let [low, _, high] = interval(&fit, "rho");
    assert!(low < 0.8 && 0.8 < high && high - low < 0.4, "{low} {high}");
    let (x, d) = (values(&fit, "x"), values(&fit, "d_mean"));
    let peak = (0..x.len()).max_by(|&a, &b| d[a].total_cmp(&d[b])).unwrap();
    assert!(
        (x[peak] - 0.7).abs() < 0.06 && (0.006..0.015).contains(&d[peak]),
        "{} {}",
        x[peak],
        d[peak]
    );
    assert_eq!(fit.summary.checks["verdict"], "fits");
}

#[test]
fn a_frequency_is_found_from_sparse_readings_and_its_aliases_are_spanned() {
    let folder = Folder::new();
    let fit = |times: &[f64], frequency: f64| {
        let text = "parameters.w = 'uniform(0.5, 8)'
            fields.u = { equation = 'u_tt = -w^2*u', initial = 1, initial_t = 0 }
            data.log = { file = 'log.csv', observe.value = 'u + noise(0.05)' }";
        let rows = times.iter().map(|&t| [t, (frequency * t).cos()]);
        folder.table("log.csv", "t,value", rows).fit(text)
    };
    let ragged = Vec::from_fn(30, |i| i as f64 + 0.4 * ((i * i) as f64).sin());
    for (times, frequency) in [(ragged, 5.28), (Vec::from_fn(60, |i| 0.3 * i as f64), 6.9)] {
        let found = fit(&times, frequency);
        assert_close(&interval(&found, "w"), &[frequency; 3], 2e-3);
        assert!(warned(&found, "several-modes").is_empty());
    }
    let found = fit(&Vec::from_fn(9, |i| i as f64), 1.0);
    let [low, _, high] = interval(&found, "w");
    assert_close(&[low, high], &[1.0, 1.0 + TAU], 0.01);
    assert_eq!(warned(&found, "several-modes").len(), 1);
}
