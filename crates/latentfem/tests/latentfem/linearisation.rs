//! Non-linear problems whose readings lie far from where the prior alone would linearise them.

use crate::support::{Folder, moments, normals, orbit, values};

fn standard_grid() -> Vec<f64> {
    (-5000..=5000).map(|i| 1e-3 * f64::from(i)).collect()
}

/// The posterior mean and sd of `shown(w)`, for a standard normal w and this sum of squared errors.
fn posterior(shown: impl Fn(f64) -> f64, misfit: impl Fn(f64) -> f64) -> [f64; 2] {
    let weights = standard_grid().into_iter().map(|w| (-0.5 * (w * w + misfit(w))).exp());
    moments(&Vec::from_iter(standard_grid().into_iter().map(shown)), &Vec::from_iter(weights))
}

#[track_caller]
fn assert_posterior(fit: &latentfem::Outcome, name: &str, row: usize, [mean, sd]: [f64; 2]) {
    let [found, spread] = ["mean", "sd"].map(|part| values(fit, &format!("{name}_{part}"))[row]);
    let is_close = (found - mean).abs() < 0.2 * sd && (spread / sd - 1.0).abs() < 0.05;
    assert!(is_close, "{name}: {found} ± {spread} is not {mean} ± {sd}");
}

/// With a noise that is the same everywhere, u = asinh(w x (1 - x)) exactly.
#[test]
fn a_steady_problem_takes_its_noise_at_the_solution() {
    let folder = Folder::new();
    folder.table("log.csv", "x,y", [[0.5, 2.0]]);
    let fit = folder.fit(
        "domain.x = [0, 1]
        fields.u = { equation = '-d(cosh(u)*u_x, x) = noise(20, length=1000)', boundary.all = 'u = 0' }
        data.log = { file = 'log.csv', observe.y = 'u + noise(0.02)' }
        output.x = [0.125]
        method.cells = 128",
    );
    let field = |x: f64| move |w: f64| (10.0 * w * x * (1.0 - x)).asinh();
    let truth = posterior(field(0.125), |w| ((field(0.5)(w) - 2.0) / 0.02).powi(2));
    assert_posterior(&fit, "u", 0, truth);
}

#[test]
fn a_start_may_be_any_formula_of_random_numbers() {
    let (folder, mut noise) = (Folder::new(), normals(1));
    let mode = |t: f64, k: f64| (0.7 * k).sin() * (-t).exp();
    let rows = Vec::from_iter(
        (1..10).map(|k| 0.1 * f64::from(k)).map(|t| [t, mode(t, 1.5) + 0.01 * noise()]),
    );
    folder.table("log.csv", "t,y", &rows);
    let misfit = |w: f64| {
        rows.iter().map(|&[t, y]| ((y - mode(t, (0.4 * w).exp())) / 0.01).powi(2)).sum::<f64>()
    };
    // The prior leaves a second mode, beyond the sine's top, too little weight to matter.
    let misfit = |w: f64| if w < 2.0 { misfit(w) } else { f64::MAX };
    for (random, start) in [("random.a = 'normal(0, 0.4)'", "a"), ("", "noise(0.4)")] {
        let fit = folder.fit(&format!(
            "domain.t = [0, 1]
            {random}
            fields.u = {{ equation = 'u_t = -u', initial = 'sin(0.7*exp({start}))' }}
            data.log = {{ file = 'log.csv', observe.y = 'u + noise(0.01)' }}"
        ));
        assert_posterior(&fit, "u", 0, posterior(|w| mode(0.1, (0.4 * w).exp()), misfit));
        if !random.is_empty() {
            assert_posterior(&fit, "a", 0, posterior(|w| 0.4 * w, misfit));
        }
    }
}

/// Euler's equations of a free rigid body, which are not chaotic.
#[test]
fn late_readings_narrow_the_first_bands_as_far_as_they_should() {
    let rate = |[a, b, c]: [f64; 3]| [b * c, -a * c, -0.5 * a * b];
    let path = |w: f64| orbit(rate, [0.0, 1.0, 1.0 + 0.2 * w], (0.1, 150));
    let (folder, mut noise) = (Folder::new(), normals(2));
    let readings = Vec::from_iter(path(1.5).into_iter().map(|x| x[0] + 0.05 * noise()));
    folder.table("log.csv", "t,y", readings.iter().enumerate().map(|(k, &y)| [0.1 * k as f64, y]));
    let paths = Vec::from_iter((-40..=40).map(|i| 1.5 + 1e-3 * f64::from(i)).map(|w| (w, path(w))));
    let weight = |(w, path): &(f64, Vec<[f64; 3]>)| {
        let errors = path.iter().zip(&readings).map(|(x, y)| ((x[0] - y) / 0.05).powi(2));
        (-0.5 * (w * w + errors.sum::<f64>())).exp()
    };
    let weights = Vec::from_iter(paths.iter().map(weight));
    for (method, name) in [("", "ensemble"), ("method.filter = 'extended'", "extended")] {
        let fit = folder.fit(&format!(
            "fields.a = {{ equation = 'a_t = b*c', initial = '0' }}
            fields.b = {{ equation = 'b_t = -a*c', initial = '1' }}
            fields.c = {{ equation = 'c_t = -0.5*a*b', initial = '1 + noise(0.2)' }}
            data.log = {{ file = 'log.csv', observe.y = 'a + noise(0.05)' }}
            {method}"
        ));
        assert_eq!(fit.summary.checks["filter"]["name"], name);
        for row in [0, 10, 149] {
            let states = Vec::from_iter(paths.iter().map(|own| own.1[row][2]));
            assert_posterior(&fit, "c", row, moments(&states, &weights));
        }
    }
}

#[test]
fn a_failure_without_a_mesh_names_no_mesh() {
    let folder = Folder::new();
    for equation in ["u_t = u^2", "u_t = -1/u"] {
        let text =
            format!("domain.t = [0, 2]\nfields.u = {{ equation = '{equation}', initial = '1' }}");
        let exit = folder.write("p.toml", text).run("simulate p.toml --out run");
        assert!(exit.status == 1 && exit.stderr.contains("method.dt"), "{exit:?}");
        assert!(!exit.stderr.contains("cells") && !exit.stderr.contains("diffusion"), "{exit:?}");
    }
}
