//! `simulate` on non-linear problems and on a plane, with everything left to its defaults.

use std::f64::consts::PI;

use crate::support::{Folder, assert_close, values};

#[test]
fn burgers_shock_agrees_with_cole_and_hopf() {
    let places = Vec::from_iter((0..256).map(|i| f64::from(i) / 127.5 - 1.0));
    let outcome = Folder::new().simulate(&format!(
        "domain = {{ x = [-1, 1], t = [0, 1] }}\noutput = {{ t = [0.3, 0.5, 0.99], x = {places:?} }}
         fields.u = {{ equation = 'u_t + u*u_x = 0.01/pi*u_xx', initial = '-sin(pi*x)', boundary.all = 'u = 0' }}"
    ));
    let exact = |t: f64, x: f64| {
        let starts = (-1000..=1000).map(|i| x + f64::from(i) * 2e-3);
        let weight = |y: f64| (-50.0 * (PI * y).cos() - 25.0 * PI * (x - y).powi(2) / t).exp();
        starts.clone().map(|y| (x - y) / t * weight(y)).sum::<f64>()
            / starts.map(weight).sum::<f64>()
    };
    let pairs = [0.3, 0.5, 0.99].into_iter().flat_map(|t| places.iter().map(move |&x| exact(t, x)));
    let pairs = pairs.zip(values(&outcome, "u_mean"));
    let sums =
        pairs.fold([0.0; 2], |[error, size], (a, b)| [error + (a - b).powi(2), size + a * a]);
    assert!((sums[0] / sums[1]).sqrt() < 1e-4);
}

#[test]
fn a_square_has_the_mean_and_sd_of_its_sine_series() {
    let outcome = Folder::new().simulate(
        "domain = { x = [0, 1], y = [0, 1] }\noutput = { x = [0.5], y = [0.5] }
         fields.u = { equation = '-lap(u) = 1 + noise(0.1, length=0.3)', boundary.all = 'u = 0' }",
    );
    let (odd, places) = (
        || (0..20).map(|k| f64::from(2 * k + 1)),
        || (0..200).map(|i| (f64::from(i) + 0.5) / 200.0),
    );
    // The kernel between two sines, each taken with its value at the centre.
    let link = |m: f64, n: f64| {
        let term = |x: f64, y: f64| {
            (m * PI * x).sin() * (n * PI * y).sin() * (-(x - y).powi(2) / 0.18).exp()
        };
        places().flat_map(|x| places().map(move |y| term(x, y))).sum::<f64>() / 1e4
            * (m * PI / 2.0).sin()
            * (n * PI / 2.0).sin()
    };
    let links = Vec::from_iter(odd().flat_map(|m| odd().map(move |n| (m * m, n * n, link(m, n)))));
    let terms =
        links.iter().flat_map(|a| links.iter().map(move |b| a.2 * b.2 / (a.0 + b.0) / (a.1 + b.1)));
    assert_close(&values(&outcome, "u_sd"), &[0.1 * terms.sum::<f64>().sqrt() / (PI * PI)], 3e-4);
    assert_close(&values(&outcome, "u_mean"), &[0.073_671_353], 1e-4);
}

#[test]
fn a_random_rate_gives_the_moments_of_a_lognormal() {
    let outcome = Folder::new().simulate(
        "domain.t = [0, 1]\noutput.t = [1]\nrandom.k = 'normal(1, 0.3)'
         fields.u = { equation = 'u_t = -k*u', initial = 1 }",
    );
    let mean = (-1.0f64 + 0.045).exp();
    assert_close(&values(&outcome, "u_mean"), &[mean], 3e-4);
    assert_close(&values(&outcome, "u_sd"), &[mean * 0.09f64.exp_m1().sqrt()], 3e-3);
}

/// A random walk of level s has the variance t E[s²], and a shift of its start adds its own.
#[test]
fn a_prior_on_a_noise_level_gives_the_mixture_of_its_spreads() {
    for (level, square) in [("s", (1.0 - 1e-4) / (2.0 * 100f64.ln())), ("0.5", 0.25)] {
        let outcome = Folder::new().simulate(&format!(
            "domain.t = [0, 4]\noutput.t = [4]
             parameters = {{ s = 'loguniform(0.01, 1)', b = 'uniform(0, 1)' }}
             fields.u = {{ equation = 'u_t = noise({level})', initial = 'b + 0*s' }}"
        ));
        assert_close(&values(&outcome, "u_sd"), &[f64::sqrt(4.0 * square + 1.0 / 12.0)], 0.02);
    }
}

#[test]
fn a_low_rank_simulation_keeps_the_whole_variance() {
    let [exact, low] = ["filter = 'exact'", "rank = 4"].map(|filter| {
        let outcome = Folder::new().simulate(&format!(
            "domain = {{ x = [0, 1], t = [0, 2] }}\nmethod = {{ cells = 40, dt = 0.1, {filter} }}
             [fields.u]\nequation = 'u_t = 0.001*u_xx - u + noise(1, length=0.04)'
             initial = 0\nboundary.all = 'u_n = 0'"
        ));
        values(&outcome, "u_sd").iter().map(|sd| sd * sd).sum::<f64>().sqrt()
    });
    assert_close(&[low], &[exact], 0.1);
}

#[test]
fn a_noisy_well_settles_to_its_stationary_spread_at_any_thread_count() {
    let folder = Folder::new();
    folder.write("p.toml", "domain.t = [0, 6]\nmethod.samples = 1500\nfields.u = { equation = 'u_t = noise(1) - u^3', initial = 0 }");
    let [one, two] = [1, 2].map(|threads| {
        folder.succeed(&format!("simulate p.toml --out run --force --draws 2 --threads {threads}"));
        [folder.array("run", "u_sd"), folder.array("run", "u_draws")]
    });
    assert_eq!(one, two);
    // The density is exp(-u⁴/2), whose variance is √2 Γ(3/4)/Γ(1/4).
    assert_close(&[one[0][60..].iter().sum::<f64>() / 41.0], &[0.691_37], 0.02);
}

#[test]
fn a_blow_up_and_a_huge_mesh_stop_with_cause_and_remedy() {
    let folder = Folder::new();
    for (text, status, message) in [
        ("domain.t = [0, 2]\nfields.u = { equation = 'u_t = u^2', initial = 1 }", 1, "at t = 0.99"),
        ("domain.t = [0, 900]\nfields.u = { equation = 'u_t = u', initial = 1 }", 1, "blows up"),
        (
            "domain = { x = [0, 1], t = [0, 1] }
             fields.u = { equation = 'u_t = u_xx + u^3', initial = '9*sin(pi*x)', boundary.all = 'u = 0' }",
            1,
            "end domain.t earlier",
        ),
        (
            "domain = { x = [0, 1], y = [0, 1], z = [0, 1] }\nmethod.cells = 900
             fields.u = { equation = 'lap(u) = u^2', boundary.all = 'u = 1' }",
            2,
            "lower method.cells",
        ),
    ] {
        let exit = folder.write("p.toml", text).run("simulate p.toml --out run");
        assert!(exit.status == status && exit.stderr.contains(message), "{text}: {exit:?}");
        assert!(!folder.path("run").exists());
    }
}
