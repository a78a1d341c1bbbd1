//! `simulate` against exact solutions: orders of convergence, default accuracy, and the prior's sd.

use std::f64::consts::{PI, TAU};

use latentfem::Outcome;

use crate::support::{Folder, assert_close, values};

/// A field `u` on [0, 1], up to t = 0.5.
struct Case {
    lines: &'static str,
    exact: fn(f64, f64) -> f64,
}

const ADVECTION: Case = Case {
    lines: "equation = 'u_t + u_x = 0'\ninitial = 'sin(2*pi*x)'",
    exact: |t, x| (TAU * (x - t)).sin(),
};
const HEAT: Case = Case {
    lines: "equation = 'u_t = 0.01*u_xx - u + t*sin(pi*x)*(3 + (1.5 + 0.015*pi^2)*t)'
            initial = 'sin(pi*x)'\nboundary.all = 'u = 0'",
    exact: |t, x| (PI * x).sin() * ((-(1.0 + 0.01 * PI * PI) * t).exp() + 1.5 * t * t),
};
const WAVE: Case = Case {
    lines: "equation = 'u_tt = u_xx'\ninitial = 'sin(3*x)'\ninitial_t = '-3*cos(3*x)'
            boundary = { xmin = 'u = sin(-3*t)', xmax = 'u_t + u_x = 0' }",
    exact: |t, x| (3.0 * (x - t)).sin(),
};
const CASES: [Case; 9] = [
    ADVECTION,
    HEAT,
    WAVE,
    Case {
        lines: "equation = 'u_t + (1 + x)*u_x = 0'\ninitial = 'sin(2 + 2*x)'
                boundary.xmin = 'u = sin(2*exp(-t))'",
        exact: |t, x| (2.0 * (1.0 + x) * (-t).exp()).sin(),
    },
    Case {
        lines: "equation = 'u_tt = u_xx'\ninitial = 'cos(2*pi*x)'\ninitial_t = 'sin(2*pi*x)'",
        exact: |t, x| (TAU * x).cos() * (TAU * t).cos() + (TAU * x).sin() * (TAU * t).sin() / TAU,
    },
    Case {
        lines: "equation = 'u_t = u_xx'\ninitial = 'cos(x)'
                boundary = { xmin = 'u_n = 0', xmax = 'u_n + tan(1)*u = 0' }",
        exact: |t, x| x.cos() * (-t).exp(),
    },
    Case {
        lines: "equation = 'u_t = div((1 + x)*grad(u)) + x^2*3*cos(3*t) - sin(3*t)*(2 + 4*x)'
                initial = 0\nboundary = { xmin = 'u = 0', xmax = 'u_x = 2*sin(3*t)' }",
        exact: |t, x| x * x * (3.0 * t).sin(),
    },
    Case {
        lines: "equation = 'u_t = (1 + t + x)*lap(u) + (t + x)*exp(-t)*sin(x + 1)'
                initial = 'sin(x + 1)'\nboundary.all = 'u = exp(-t)*sin(x + 1)'",
        exact: |t, x| (-t).exp() * (x + 1.0).sin(),
    },
    Case {
        lines: "equation = 'u_t = lap((1 + x)*u) - (1 + x)*exp(x + t) - exp(x + t)'
                initial = 'exp(x)'\nboundary.all = 'u = exp(x + t)'",
        exact: |t, x| (x + t).exp(),
    },
];

impl Case {
    fn solve(&self, rest: &str) -> Outcome {
        let periodic = if self.lines.contains("boundary") { "[]" } else { "['x']" };
        let domain = format!("domain = {{ x = [0, 1], t = [0, 0.5], periodic = {periodic} }}");
        Folder::new().simulate(&format!("{domain}\n{rest}\n[fields.u]\n{}", self.lines))
    }

    /// The relative error at the end, between the nodes too.
    fn error(&self, method: &str) -> f64 {
        let places = Vec::from_iter((0..=997).map(|i| f64::from(i) / 997.0));
        let rest = format!("output = {{ t = [0.5], x = {places:?} }}\nmethod = {{ {method} }}");
        relative_error(&self.solve(&rest), "u_mean", self.exact)
    }

    fn assert_order(&self, expected: f64, methods: [String; 2]) {
        let [coarse, fine] = methods.each_ref().map(|method| self.error(method));
        let order = (coarse / fine).log2();
        assert!((order - expected).abs() < 0.1 && fine < 0.03, "{order}, {fine}: {}", self.lines);
    }
}

fn relative_error(outcome: &Outcome, name: &str, exact: impl Fn(f64, f64) -> f64) -> f64 {
    let [times, places] =
        ["t", "x"].map(|axis| outcome.array(axis).map_or(vec![0.0], |a| a.values));
    let points = times.iter().flat_map(|&t| places.iter().map(move |&x| (t, x)));
    let squares =
        points.zip(values(outcome, name)).map(|((t, x), u)| (u - exact(t, x), exact(t, x)));
    let (error, size) =
        squares.fold((0.0, 0.0), |(a, b), (error, u)| (a + error * error, b + u * u));
    (error / size).sqrt()
}

#[test]
fn the_order_in_space_is_two() {
    for case in CASES {
        case.assert_order(2.0, [32, 64].map(|cells| format!("cells = {cells}, dt = 5e-4")));
    }
}

#[test]
fn crank_nicolson_is_of_order_two() {
    for case in CASES {
        case.assert_order(2.0, [0.025, 0.0125].map(|dt| format!("cells = 4096, dt = {dt}")));
    }
}

#[test]
fn the_euler_schemes_are_of_order_one() {
    let methods = |scheme: &str, cells: usize, dt: f64| {
        [dt, dt / 2.0].map(|dt| format!("scheme = '{scheme}-euler', cells = {cells}, dt = {dt}"))
    };
    CASES.iter().for_each(|case| case.assert_order(1.0, methods("implicit", 512, 0.004)));
    ADVECTION.assert_order(1.0, methods("explicit", 100, 0.001));
    HEAT.assert_order(1.0, methods("explicit", 50, 0.005));
}

#[test]
fn unset_cells_and_steps_give_four_digits() {
    for case in CASES {
        let error = relative_error(&case.solve(""), "u_mean", case.exact);
        assert!(error < 1e-4, "{error}: {}", case.lines);
    }
    assert!(HEAT.error("scheme = 'explicit-euler'") < 1e-4);
}

#[test]
fn a_boundary_value_from_a_column_keeps_second_order() {
    let folder = Folder::new();
    folder.table(
        "e.csv",
        "t,u",
        (0..=2000).map(|i| f64::from(i) / 2000.0).map(|t| [t, (2.0 * t).exp()]),
    );
    let error = |cells: u32| {
        let outcome = folder.simulate(&format!(
            "domain.x = [0, 1]\ndata.e.file = 'e.csv'\noutput.t = [1]
             method = {{ cells = {cells}, dt = {} }}
             [fields.u]\nequation = 'u_t = 2*u_xx'\ninitial = 'cosh(x)'
             boundary = {{ xmin = 'u = e.u', xmax = 'u_n = sinh(1)*e.u' }}",
            0.2 / f64::from(cells)
        ));
        relative_error(&outcome, "u_mean", |t, x| (2.0 * t).exp() * x.cosh())
    };
    let order = (error(20) / error(40)).log2();
    assert!((order - 2.0).abs() < 0.1, "{order}");
}

#[test]
fn flux_is_continuous_across_layers() {
    let solve = |conductivity: &str| {
        Folder::new().simulate(&format!(
            "domain.x = [0, 1]\nparameters.k = '{conductivity}'
             [fields.u]\nequation = '-d(k*u_x, x) = 0'\nboundary = {{ xmin = 'u = 0', xmax = 'k*u_n = 1' }}"
        ))
    };
    let two = |_, x: f64| x.min(0.37) + (x - 0.37).max(0.0) / 10.0;
    assert!(relative_error(&solve("1 + 9*step(x - 0.37)"), "u_mean", two) < 1e-9);
    // This layer is thinner than the first mesh's cells.
    let thin = |_, x: f64| x + 99.0 * (x - 0.502).clamp(0.0, 0.002);
    assert!(relative_error(&solve("1 - 0.99*step(0.001 - abs(x - 0.503))"), "u_mean", thin) < 1e-4);
}

#[test]
fn a_pulse_between_steps_is_not_lost() {
    let folder = Folder::new();
    folder.table(
        "q.csv",
        "t,q",
        [[0.0, 0.0], [0.5001, 0.0], [0.5002, 200.0], [0.5003, 0.0], [1.0, 0.0]],
    );
    for source in ["100*step(t - 0.5001)*step(0.5003 - t)", "q.q"] {
        let outcome = folder.simulate(&format!(
            "domain.t = [0, 1]\ndata.q.file = 'q.csv'\noutput.t = [1]
             fields.u = {{ equation = 'u_t = {source}', initial = 0 }}"
        ));
        assert_close(&values(&outcome, "u_mean"), &[0.02], 1e-6);
    }
}

#[test]
fn noise_is_per_square_root_of_time() {
    let outcome = Folder::new().simulate(
        "domain.t = [0, 2]\nfields.u = { equation = '2*u_t = -4*u + noise(0.6)', initial = 0 }",
    );
    let sd = |t: f64, _| 0.3 * ((1.0 - (-4.0 * t).exp()) / 4.0).sqrt();
    assert!(relative_error(&outcome, "u_sd", sd) < 1e-4);
}

#[test]
fn white_noise_under_diffusion_converges_to_a_brownian_bridge() {
    let case = Case {
        lines: "equation = 'u_t = 2*u_xx + noise(0.3)'\ninitial = 0\nboundary.all = 'u = 0'",
        exact: |_, x| 0.3 * (x * (1.0 - x) / 4.0).sqrt(),
    };
    let error = |cells: u32| {
        let rest = format!("output.t = [0.5]\nmethod = {{ cells = {cells}, dt = 2e-4 }}");
        relative_error(&case.solve(&rest), "u_sd", case.exact)
    };
    let (coarse, fine) = (error(16), error(32));
    assert!(fine < 0.03 && fine < 0.6 * coarse, "{coarse}, {fine}");
}

#[test]
fn kernel_noise_has_its_stated_sd_on_any_mesh() {
    let exact = |t: f64, _| (0.09 * t + 0.01).sqrt();
    for lines in [
        "equation = 'u_t + u_x = noise(0.3, length=0.2)'\ninitial = 'noise(0.1, length=0.3)'",
        "equation = 'u_t = noise(0.3, length=0.2, matern=2.5)'\ninitial = 'noise(0.1, length=0)'",
    ] {
        let outcome = Case { lines, exact }.solve("method = { cells = 128, dt = 0.005 }");
        assert!(relative_error(&outcome, "u_sd", exact) < 5e-4, "{lines}");
    }
}

#[test]
fn a_steady_field_has_the_sd_of_its_greens_function() {
    let outcome = Folder::new().simulate(
        "domain.x = [0, 1]\noutput.x = [0.5]
         fields.u = { equation = '-u_xx = 1 + noise(0.1, length=0.2)', boundary.all = 'u = 0' }",
    );
    let places = Vec::from_iter((0..500).map(|i| (f64::from(i) + 0.5) / 500.0));
    let green = |x: f64| x.min(1.0 - x) / 2.0 / 500.0;
    let term = |x: f64, y: f64| green(x) * green(y) * (-(x - y).powi(2) / 0.08).exp();
    let variance: f64 = places.iter().flat_map(|&x| places.iter().map(move |&y| term(x, y))).sum();
    assert_close(&values(&outcome, "u_sd"), &[0.1 * variance.sqrt()], 1e-4);
    assert_close(&values(&outcome, "u_mean"), &[0.125], 1e-9);
}
