//! The spread of non-linear problems in forecasts and long gaps.

use crate::support::{Folder, assert_close, forecast, interval, moments, normals, orbit, values};

const WELL: &str = "
    fields.u = { equation = 'u_t = u - u^3 + noise(0.3)', initial = 'noise(0.1)' }
    data.log = { file = 'log.csv', observe.y = 'u + noise(0.05)' }";

/// The double well's smoothed mean and sd at each row, from its density on a grid.
fn on_a_grid(readings: &[f64]) -> Vec<[f64; 2]> {
    let grid = Vec::from_iter((-100..=100).map(|i| 0.02 * f64::from(i)));
    let bell = |x: f64, sd: f64| if x.is_nan() { 1.0 } else { (-0.5 * (x / sd).powi(2)).exp() };
    let from = |&x: &f64| {
        Vec::from_iter(grid.iter().map(|to| bell(to - x - 0.01 * (x - x.powi(3)), 0.03) / 3.76))
    };
    let moves = Vec::from_iter(grid.iter().map(from));
    let carry = |density: Vec<f64>, is_back: bool| {
        let entry = |i: usize, j: usize| if is_back { moves[i][j] } else { moves[j][i] };
        let step = |own: Vec<f64>, _| {
            Vec::from_iter((0..201).map(|i| (0..201).map(|j| entry(i, j) * own[j]).sum::<f64>()))
        };
        (0..10).fold(density, step)
    };
    let read = |density: &[f64], y: f64| {
        Vec::from_iter(density.iter().zip(&grid).map(|(p, x)| p * bell(y - x, 0.05)))
    };
    let (mut ahead, mut filtered) = (Vec::from_iter(grid.iter().map(|&x| bell(x, 0.1))), vec![]);
    for &y in readings {
        filtered.push(read(&ahead, y));
        ahead = carry(read(&ahead, y), false);
    }
    let (mut later, mut smoothed) = (vec![1.0; 201], vec![]);
    for (own, &y) in filtered.iter().zip(readings).rev() {
        let weights = Vec::from_iter(own.iter().zip(&later).map(|(a, b)| a * b));
        smoothed.insert(0, moments(&grid, &weights));
        later = carry(read(&later, y), true);
    }
    smoothed
}

fn logged(readings: &[f64]) -> Folder {
    let folder = Folder::new();
    folder.table("log.csv", "t,y", readings.iter().enumerate().map(|(k, &y)| [0.1 * k as f64, y]));
    folder
}

#[test]
fn a_forecast_from_the_top_of_a_double_well_spreads_over_both_wells() {
    let mut readings = vec![0.0, 0.03, -0.04, 0.02, 0.0];
    let ahead = forecast(&logged(&readings).fit(WELL), 6.0, &[]);
    readings.resize(61, f64::NAN);
    let truth = Vec::from_iter(on_a_grid(&readings).into_iter().map(|own| own[1]));
    assert_close(&values(&ahead, "u_sd"), &truth, 0.03);
}

#[test]
fn a_gap_is_smoothed_toward_the_well_in_which_it_ends() {
    let readings = [&[0.0, 0.03, -0.04][..], &[f64::NAN; 60], &[0.9, 1.0, 1.05]].concat();
    let fit = logged(&readings).fit(WELL);
    let found = values(&fit, "u_mean").into_iter().zip(values(&fit, "u_sd"));
    // A band is Gaussian, and the density within the gap is not.
    for ((mean, sd), [true_mean, true_sd]) in found.zip(on_a_grid(&readings)) {
        assert!((mean - true_mean).abs() < 0.5 * sd, "{mean} ± {sd} for {true_mean}");
        assert!((0.9..2.2).contains(&(sd / true_sd)), "{sd} for {true_sd}");
    }
}

#[test]
fn a_field_is_forecast_as_monte_carlo_has_it() {
    let text = "
        domain = { x = [0, 1], t = [0, 6] }
        data.log = { file = 'log.csv', observe.y = 'u(x=0.5) + noise(100)' }
        method = { cells = 8, dt = 0.1, samples = 500, checks = false }
        [fields.u]
        equation = 'u_t = 0.01*u_xx + u - u^3 + noise(0.1, length=0.3)'
        initial = 'noise(0.05, length=0.3)'
        boundary.all = 'u_n = 0'";
    let folder = logged(&[0.0; 3]);
    let truth = values(&folder.simulate(text), "u_sd");
    for method in ["method.filter=extended", "method.rank=5"] {
        assert_close(&values(&forecast(&folder.fit(text), 6.0, &[method]), "u_sd"), &truth, 0.1);
    }
}

#[test]
fn chaos_is_taken_up_again_after_a_gap() {
    let rate = |[x, y, z]: [f64; 3]| [10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z];
    let (truth, mut noise) = (orbit(rate, [1.5, -1.5, 25.0], (0.1, 300)), normals(3));
    let read =
        |k: usize| if (70..230).contains(&k) { f64::NAN } else { truth[k][0] + 0.3 * noise() };
    let fit = logged(&Vec::from_iter((0..300).map(read))).fit(
        "parameters.rho = 'uniform(20, 35)'
        fields.x = { equation = 'x_t = 10*(y - x) + noise(0.1)', initial = '1 + noise(1)' }
        fields.y = { equation = 'y_t = x*(rho - z) - y + noise(0.1)', initial = 'noise(2)' }
        fields.z = { equation = 'z_t = x*y - 8/3*z + noise(0.1)', initial = '25 + noise(2)' }
        data.log = { file = 'log.csv', observe.y = 'x + noise(0.3)' }
        method = { dt = 0.025, checks = false }",
    );
    let [low, _, high] = interval(&fit, "rho");
    assert!(low < 28.0 && 28.0 < high && high - low < 0.6, "{low} to {high}");
    let (means, sds) = (values(&fit, "z_mean"), values(&fit, "z_sd"));
    let held = (0..300).filter(|&k| (means[k] - truth[k][2]).abs() < 2.0 * sds[k]).count();
    // On the attractor z has an sd of 8.6, but the phase of its swings is forgotten slowly.
    assert_close(&sds[200..220], &[8.6; 20], 0.35);
    assert!(held > 270 && sds[290] < 0.5, "{held} {}", sds[290]);
}

/// Geometric Brownian motion keeps its mean, and its mean square grows as exp(σ²t).
#[test]
fn a_noise_in_proportion_to_the_state_is_taken_at_each_path() {
    let text = "fields.u = { equation = 'u_t = u*noise(0.5)', initial = 'noise(1)' }
        data.log = { file = 'log.csv', observe.y = 'u + noise(1000)' }
        method.checks = false
        method.dt = 0.1";
    let truth = [(0.25f64 * 2.0).exp().sqrt()];
    let ahead = forecast(&logged(&[0.0; 2]).fit(text), 2.0, &[]);
    assert_close(&values(&ahead, "u_sd")[20..], &truth, 0.05);
    for scheme in ["", "method.scheme = 'implicit-euler'"] {
        let fit = logged(&[0.0; 21]).fit(&format!("{text}\nmethod.members = 300\n{scheme}"));
        assert_close(&values(&fit, "u_sd")[20..], &truth, 0.12);
    }
}
