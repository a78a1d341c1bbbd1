//! `fit` on problem files against the dense oracle, whose matrices are written out by hand.

use latentfem::{Options, Outcome};

use crate::dense::{Gaussian, Matrix, Reading};
use crate::support::{Folder, assert_close, explained, normals, values};

fn assert_matches(outcome: &Outcome, (posterior, log_likelihood): (Gaussian, f64)) {
    assert_close(&values(outcome, "u_mean"), &posterior.means(), 1e-9);
    let variances: Vec<f64> = values(outcome, "u_sd").iter().map(|sd| sd * sd).collect();
    assert_close(&variances, &posterior.variances(), 1e-9);
    assert_close(&[outcome.summary.log_likelihood.unwrap()], &[log_likelihood], 1e-9);
}

/// Random readings of two sensors, each with gaps, and both missing in one row.
fn rows(times: &[f64]) -> Vec<[f64; 3]> {
    let mut normal = normals(4);
    let mut value = |missing: bool| if missing { f64::NAN } else { normal() };
    times.iter().zip(0..).map(|(&t, row)| [t, value(row % 3 == 1), value(row % 4 == 0)]).collect()
}

fn readings(rows: &[[f64; 3]], stops: &[usize], sensors: [(&[f64], f64); 2]) -> Vec<Reading> {
    let of_row = |(row, &stop): (&[f64; 3], &usize)| {
        [0, 1].map(|i| Reading {
            stop,
            weights: sensors[i].0.into(),
            sd: sensors[i].1,
            value: row[i + 1],
        })
    };
    rows.iter().zip(stops).flat_map(of_row).collect()
}

#[test]
fn a_matrix_model_with_singular_noise_an_exact_sensor_and_absent_rows() {
    let stops = [0, 2, 4, 5, 7, 9, 11, 14];
    let (folder, rows) = (Folder::new(), rows(&stops.map(|stop| stop as f64)));
    let outcome = folder.table("d.csv", "t,a,b", &rows).fit(
        r#"
        parameters.F = [[0.9, 0.3, 0], [-0.2, 0.8, 0.1], [0, 0.5, 0.4]]
        [fields.u]
        size = 3
        equation = "next(u) = F@u + [0, 0.1*t, 1] + [[0.5], [0.2], [0]]@noise(1)"
        initial = "[1, 2, 3] + noise([2, 1, 0])"
        [data.d]
        file = "d.csv"
        observe = { a = "[1, 0, 0]@u", b = "u[1] - u[2] + noise(0.3)" }
        "#,
    );
    let step = Matrix::of(&[[0.9, 0.3, 0.0], [-0.2, 0.8, 0.1], [0.0, 0.5, 0.4]]);
    let noise = Matrix::column(&[0.5, 0.2, 0.0]).around(&Matrix::diagonal(&[1.0]));
    let mut prior = Gaussian::new(&[1.0, 2.0, 3.0], Matrix::diagonal(&[4.0, 1.0, 0.0]));
    for t in 0..14 {
        prior = prior.then(&step, &Gaussian::new(&[0.0, 0.1 * f64::from(t), 1.0], noise.clone()));
    }
    let sensors = [(&[1.0, 0.0, 0.0][..], 0.0), (&[0.0, 1.0, -1.0], 0.3)];
    let (posterior, log_likelihood) = prior.given(&readings(&rows, &stops, sensors));
    assert_matches(&outcome, (posterior.at(&stops, 3), log_likelihood));
}

#[test]
fn heat_with_a_measured_boundary_forcing_kernel_noise_and_uneven_steps() {
    let times = [0.0, 0.1, 0.15, 0.4, 0.43, 0.6, 0.9];
    let (folder, rows, edge) = (Folder::new(), rows(&times), times.map(|t: f64| (5.0 * t).sin()));
    folder.table("d.csv", "t,a,b", &rows);
    folder.table("e.csv", "t,edge", times.iter().zip(edge).map(|(&t, edge)| [t, edge]));
    let (n, h) = (5, 0.25);
    let tridiagonal = |middle: f64, side: f64| {
        Matrix::new(n, n, |i, j| match i.abs_diff(j) {
            _ if i == 0 => 0.0,
            0 if i == n - 1 => middle / 2.0,
            0 => middle,
            distance => f64::from(distance == 1) * side,
        })
    };
    let (mass, stiffness) = (tridiagonal(4.0 * h / 6.0, h / 6.0), tridiagonal(0.6 / h, -0.3 / h));
    let volumes = [0.0, h, h, h, h / 2.0];
    let kernel = Matrix::new(n, n, |i, j| (-0.5 * (i.abs_diff(j) as f64 * h / 0.4).powi(2)).exp());
    let noise = Matrix::diagonal(&volumes).around(&kernel).scaled(0.25);
    for (scheme, theta) in [("crank-nicolson", 0.5), ("implicit-euler", 1.0)] {
        let outcome = folder.fit(&format!(
            r#"
            domain.x = [0, 1]
            method = {{ cells = 4, dt = 1, scheme = "{scheme}" }}
            [fields.u]
            equation = "u_t = 0.3*u_xx + 2 + noise(0.5, length=0.4)"
            initial = "x + x*noise(1, length=0)"
            boundary = {{ xmin = "u = e.edge", xmax = "u_n = 0" }}
            [data]
            e.file = "e.csv"
            d.file = "d.csv"
            d.observe = {{ a = "u(x=0.3) + noise(0.1)", b = "u(x=1) + noise(0.2)" }}
            "#
        ));
        let nodes = [0.0, 0.25, 0.5, 0.75, 1.0];
        let mut prior = Gaussian::new(&nodes, Matrix::diagonal(&nodes.map(|x| x * x)));
        for stop in 1..times.len() {
            let dt = times[stop] - times[stop - 1];
            let mut left = &mass + &stiffness.scaled(theta * dt);
            let mut load = volumes.map(|volume| 2.0 * volume * dt);
            (left.0[0][0], load[0]) = (1.0, edge[stop]);
            let (inverse, right) =
                (left.inverse().0, &mass + &stiffness.scaled((theta - 1.0) * dt));
            let push = Gaussian::new(&load, noise.scaled(dt)).mapped(&inverse);
            prior = prior.then(&(&inverse * &right), &push);
        }
        let sensors = [(&[0.0, 0.8, 0.2, 0.0, 0.0][..], 0.1), (&[0.0, 0.0, 0.0, 0.0, 1.0], 0.2)];
        let stops = Vec::from_iter(0..times.len());
        assert_matches(&outcome, prior.given(&readings(&rows, &stops, sensors)));
    }
}

/// Equation (2.11) of the statFEM-KVAE report has log p(x | u) + log p(u) - log p(u | x), for a
/// draw u from the smoothing posterior. That is the likelihood on which the networks train.
#[test]
fn the_state_terms_of_the_published_bound_sum_to_the_likelihood() {
    let (n, h, dt, stops) = (6, 0.5, 0.05, 5);
    let (folder, mut normal) = (Folder::new(), normals(5));
    let encoded: Vec<f64> = (0..n * stops).map(|_| 0.2 * normal()).collect();
    let row = |(k, &value): (usize, &f64)| [(k / n) as f64 * dt, (k % n) as f64 * h, value];
    let problem = folder.table("x.csv", "t,x,code", encoded.iter().enumerate().map(row)).problem(
        r#"
        domain = { x = [0, 3], periodic = ["x"] }
        fields.u = { equation = "u_t + 4*u_x = noise(0.05)", initial = "noise(0.1, length=0)" }
        data.x = { file = "x.csv", observe.code = "u + noise(sqrt(0.03))" }
        method = { cells = 6, dt = 0.05 }
        "#,
    );
    let outcome =
        explained(&problem, latentfem::fit(&problem, &Options { draws: 3, ..Options::default() }));

    let ring = |[before, own, after]: [f64; 3]| {
        Matrix::new(n, n, |i, j| [own, after, 0.0, 0.0, 0.0, before][(n + j - i) % n])
    };
    let (mass, half) = (ring([h / 6.0, 4.0 * h / 6.0, h / 6.0]), ring([-dt, 0.0, dt]));
    let inverse = (&mass + &half).inverse().0;
    let lumped = Gaussian::new(&[0.0; 6], Matrix::diagonal(&[0.05 * 0.05 * h * dt; 6]));
    let mut prior = Gaussian::new(&[0.0; 6], Matrix::diagonal(&[0.01; 6]));
    for _ in 1..stops {
        prior = prior.then(&(&inverse * &(&mass + &half.scaled(-1.0))), &lumped.mapped(&inverse));
    }
    let reading = |(k, &value): (usize, &f64)| {
        let weights = (0..n).map(|node| f64::from(node == k % n)).collect();
        Reading { stop: k / n, weights, sd: 0.03f64.sqrt(), value }
    };
    let (posterior, evidence) =
        prior.given(&Vec::from_iter(encoded.iter().enumerate().map(reading)));
    let draws = values(&outcome, "u_draws");
    assert_eq!(draws.len(), 3 * n * stops);
    for u in draws.chunks(n * stops) {
        let emission = Gaussian::new(u, Matrix::diagonal(&vec![0.03; n * stops]));
        let terms =
            emission.log_density(&encoded) + prior.log_density(u) - posterior.log_density(u);
        assert_close(&[terms], &[outcome.summary.log_likelihood.unwrap()], 1e-9);
    }
    assert_matches(&outcome, (posterior, evidence));
}

#[test]
fn a_sensor_that_is_present_counts_when_another_is_missing() {
    let outcome = Folder::new().write("d.csv", "t,a,b\n0,1,\n").fit(
        r#"
        fields.u = { size = 2, equation = "next(u) = u", initial = "chol([[1, 0.5], [0.5, 1]])@noise(1)" }
        data.d = { file = "d.csv", observe = { a = "u[0] + noise(1)", b = "u[1] + noise(1)" } }
        "#,
    );
    assert_close(&values(&outcome, "u_mean"), &[0.5, 0.25], 1e-12);
}

#[test]
fn a_sharp_sensor_after_a_vague_start_leaves_its_own_variance() {
    let outcome = Folder::new().write("d.csv", "t,y\n0,3\n").fit(
        r#"
        fields.u = { equation = "u_t = 0", initial = "noise(1e4)" }
        data.d = { file = "d.csv", observe.y = "u + noise(sqrt(1e-9))" }
        "#,
    );
    assert_close(&values(&outcome, "u_sd"), &[1e-9f64.sqrt()], 1e-9);
}

#[test]
fn filtered_estimates_use_the_readings_so_far() {
    let outcome = Folder::new().write("d.csv", "t,y\n0,2\n1,4\n2,6\n").fit(
        r#"
        fields.u = { equation = "u_t = 0", initial = "noise(1)" }
        data.d = { file = "d.csv", observe.y = "u + noise(1)" }
        output.filtered = true
        "#,
    );
    assert_close(&values(&outcome, "u_filtered_mean"), &[1.0, 2.0, 3.0], 1e-12);
    assert_close(
        &values(&outcome, "u_filtered_sd"),
        &[2.0, 3.0, 4.0f64].map(|n| n.powf(-0.5)),
        1e-12,
    );
    assert_close(&values(&outcome, "u_mean"), &[3.0; 3], 1e-12);
}
