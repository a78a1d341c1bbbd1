//! The stepper: its tangent, its noise, its solvers and its failures.

use latentfem_fem::{Cause, Discretisation, Dynamics, Root, Shape, Stepping};
use latentfem_kalman::{Schedule, Stop, Wanted};
use latentfem_lang::schema::Scheme;
use latentfem_lang::{Expr, Point};
use rand::{RngExt, SeedableRng};

use crate::meshes::unit;
use crate::{dynamics, scatter, solve, system, timeline, value};

const SQUARE: &str = "domain = { x = [0, 1], y = [0, 1] }\n";

fn covariance(root: &Root, a: usize, b: usize) -> f64 {
    let row = |i: usize| &root.values[i * root.width..][..root.width];
    row(a).iter().zip(row(b)).map(|(a, b)| a * b).sum()
}

#[test]
fn the_tangent_is_the_derivative_of_the_step() {
    let reaction = "random.r = 'normal(1, 0.1)'
        [fields.u]\nequation = 'u_t = (1 + x)*lap(u)/9 - r*u*v^2'\ninitial = 'cos(x + y)'
        boundary = { xmin = 'u^3 + u = 2 + t*r', all = 'u_n = -u^2' }
        [fields.v]\nequation = 'v - lap(v) = u^2'\nboundary.all = 'v_n = 0'";
    for text in [
        &format!("{SQUARE}{reaction}"),
        "domain = { x = [0, 6], periodic = ['x'] }\nfields.u = { equation = 'u_t + u*u_x + u_xxx = 0', initial = 'sin(x*pi/3)' }",
        "domain.x = [0, 1]\n[fields.u]\nequation = 'u_tt = u_xx - sin(u)'\ninitial = 'x'\ninitial_t = 1\nboundary.all = 'u = x + t'",
        "fields.s = { size = 2, equation = 'next(s) = [1 - 1.4*s[0]^2 + s[1], 0.3*s[0]]', initial = '[0.1, 0.2]' }",
        // This step is too long to be taken whole.
        "fields.u = { equation = 'u_t = 9*u^2*(1 - u/30)', initial = 1 }",
    ] {
        let dynamics = dynamics(text, None, 9);
        let (mut stepper, ticks) = (dynamics.bind(&[], 0), timeline(&dynamics, 0.1, 1).ticks);
        stepper.tolerance = 1e-13;
        let (start, _) = stepper.start(0.0, 0).unwrap();
        let mut block = Vec::from_iter((0..35 * start.len()).map(|i| (i as f64).powi(2).cos()));
        let [ahead, behind] = [1e-5, -1e-5].map(|step| {
            let mut state = Vec::from_iter(
                start.iter().zip(block.chunks(35)).map(|(x, row)| x + step * row[1]),
            );
            ticks.iter().for_each(|tick| stepper.advance(tick, &mut state).unwrap());
            state
        });
        let mut state = start.clone();
        ticks.iter().for_each(|tick| stepper.linearise(tick, &mut state, &mut block, 35).unwrap());
        for ((ahead, behind), row) in ahead.iter().zip(behind).zip(block.chunks(35)) {
            let slope = (ahead - behind) / 2e-5;
            assert!(
                (slope - row[1]).abs() < 1e-5 * (1.0 + slope.abs()),
                "{slope} is not {}: {text}",
                row[1]
            );
        }
    }
}

#[test]
fn a_linear_problem_is_stepped_as_the_exact_filter_steps_it() {
    let heat = "parameters.k = 'uniform(0, 2)'\nrandom.r = 'normal(1, 0.3)'
        [fields.u]\nequation = 'u_t = k*(1 + x + t)*lap(u)/9 + r*x + step(t - 0.13) + (1 + x)*noise(0.3, length=0.4) + noise(0.05)'
        initial = 'x + noise(0.2, length=k/2, matern=1.5)'
        boundary = { xmin = 'u = t + noise(0.1)', all = 'u_n = noise(0.2) - u' }";
    let wave = "domain.x = [0, 1]\n[fields.u]\nequation = 'u_tt = u_xx + noise(1, length=0.3)'\ninitial = 'x'
        initial_t = 'noise(1, length=0)'\nboundary.all = 'u = x + t^2'";
    let line = |element| format!("domain.x = [0, 1]\nmethod.element = '{element}'\n{heat}");
    for text in
        [line("linear"), line("quadratic"), line("smooth"), format!("{SQUARE}{heat}"), wave.into()]
    {
        let (dynamics, exact) = (
            dynamics(&text, None, 6),
            Discretisation::new(system(&text, None).unwrap(), 6).unwrap(),
        );
        let stepping = Stepping { scheme: Scheme::CrankNicolson, dt: 0.05, damped_start: true };
        let (timeline, size) =
            (exact.space().timeline(0.0, &[0.1, 0.2], stepping, false), exact.space().size);
        let ((model, path), number) =
            (exact.model(&timeline, 0), |own: &Expr| own.given(&[1.0]).number().unwrap());
        let schedule = Schedule {
            stops: vec![Stop { steps: path.len(), readings: 0 }],
            path,
            sensors: vec![],
        };
        let probes = &Vec::from_iter((0..size).map(|i| vec![(i, 1.0)]));
        let wanted = Wanted { probes, smoothed: false, variances: true };
        let runs = [exact.run(&timeline, 0).map(number)];
        let expected =
            latentfem_kalman::estimate(&model.map(number), &schedule, &runs, &wanted).unwrap();

        let mut stepper = dynamics.bind(&[1.0], 0);
        let (mut state, mut root) = stepper.start(0.0, size).unwrap();
        for tick in &timeline.ticks {
            stepper.linearise(tick, &mut state, &mut root.values, root.width).unwrap();
            let noise = stepper.noise(tick, size, vec![]);
            let row =
                |i| [&root, &noise].map(|own| &own.values[i * own.width..][..own.width]).concat();
            root = Root {
                values: (0..size).flat_map(row).collect(),
                width: root.width + noise.width,
                kept: 1.0,
            };
        }
        for (i, (mean, variance)) in expected.means[0].iter().zip(&expected.variances).enumerate() {
            assert!((state[i] - mean).abs() < 1e-9, "{} is not {mean}: {text}", state[i]);
            assert!(
                (covariance(&root, i, i) - variance).abs() < 1e-9 * (1.0 + variance),
                "{} is not {variance}: {text}",
                covariance(&root, i, i)
            );
        }
    }
}

#[test]
fn threads_change_no_number() {
    let text = format!(
        "{SQUARE}random.r = 'normal(1, 1)'\n[fields.u]\nequation = 'u_tt = lap(u) - r*u^3'
        initial = 'cos(3*x*y)'\ninitial_t = 0\nboundary.all = 'u = 1'"
    );
    let dynamics = dynamics(&text, None, 70);
    let [one, three] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| solve(&dynamics, 0.1, 2).unwrap())
    });
    assert!(one == three);
}

#[test]
fn a_few_modes_hold_a_kernel_and_say_how_much_they_keep() {
    let text = |noise: &str| {
        format!(
            "domain = {{ x = [0, 1], y = [0, 1], periodic = ['y'] }}\nfields.u = {{ equation = 'u_t = 0', initial = '{noise}' }}"
        )
    };
    let smooth = dynamics(&text("noise(2, length=0.15)"), None, 40);
    let (mean, root) = smooth.bind(&[], 0).start(0.0, 128).unwrap();
    assert!(root.width <= 128 && root.kept > 0.9999);
    for (a, b) in
        (0..mean.len()).step_by(37).flat_map(|a| (0..mean.len()).step_by(41).map(move |b| (a, b)))
    {
        let [p, q] = [a, b].map(|own| smooth.space().place(own).unwrap());
        let image = |turn: f64| {
            4.0 * (-((p[0] - q[0]).powi(2) + (p[1] - q[1] + turn).powi(2)) / 0.045).exp()
        };
        assert!(
            (covariance(&root, a, b) - [-1.0, 0.0, 1.0].map(image).iter().sum::<f64>()).abs()
                < 1e-3
        );
    }
    let (_, root) = dynamics(&text("noise(1, length=0.05, matern=0.5)"), None, 40)
        .bind(&[], 0)
        .start(0.0, 64)
        .unwrap();
    let held = (0..mean.len()).map(|i| covariance(&root, i, i)).sum::<f64>() / mean.len() as f64;
    assert!(root.kept < 0.8 && (held - root.kept).abs() < 0.01, "{held}, {}", root.kept);
}

#[test]
fn noise_has_its_stated_size_on_every_element() {
    for (shape, element) in [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron]
        .into_iter()
        .flat_map(|own| [(own, "linear"), (own, "quadratic")])
    {
        // Over a unit of time and of volume, white noise gives the field's mean a unit of variance.
        for (noise, points) in [("noise(1)", 20_000), ("noise(1, length=2)", 1)] {
            let text = format!(
                "method.element = '{element}'\nfields.u = {{ equation = 'u_t = {noise}', initial = 0 }}"
            );
            let dynamics =
                dynamics(&text, Some(unit(shape).mesh()), if points > 1 { 1 } else { 3 });
            let (mut stepper, tick, size) = (
                dynamics.bind(&[], 0),
                timeline(&dynamics, 1.0, 1).ticks[0],
                dynamics.space().size,
            );
            stepper.linearise(&tick, &mut vec![0.0; size], &mut [], 0).unwrap();
            let (root, mut mean) = (stepper.noise(&tick, size.min(200), vec![]), vec![0.0; size]);
            let weights = scatter(points).flat_map(|point| dynamics.space().probe(0, point));
            weights.for_each(|(i, weight)| mean[i] += weight / f64::from(points));
            let held = Vec::from_iter((0..size).filter(|&i| mean[i] != 0.0));
            let pairs = held.iter().flat_map(|&a| held.iter().map(move |&b| (a, b)));
            let variance: f64 =
                pairs.map(|(a, b)| mean[a] * mean[b] * covariance(&root, a, b)).sum();
            assert!((variance - 1.0).abs() < 0.02, "{variance}: {shape:?}, {text}");
        }
    }
}

#[test]
fn draws_follow_geometric_brownian_motion_from_a_uniform_start() {
    let dynamics = dynamics(
        "random.a = 'uniform(1, 3)'\nfields.u = { equation = 'u_t = u*noise(0.4)', initial = 'a' }",
        None,
        1,
    );
    let (mut stepper, ticks) = (dynamics.bind(&[], 0), timeline(&dynamics, 1.0, 20).ticks);
    let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
    let normal = &mut || random.sample(rand_distr::StandardNormal);
    let ends = Vec::from_iter((0..8000).map(|_| {
        let mut state = stepper.draw_start(0.0, normal).unwrap();
        ticks.iter().for_each(|tick| stepper.shake(tick, &mut state, normal).unwrap());
        state[0]
    }));
    let [mean, square] =
        [1, 2].map(|power| ends.iter().map(|end| end.powi(power)).sum::<f64>() / 8000.0);
    assert!(
        (mean - 2.0).abs() < 0.04 && (square / (13.0 / 3.0 * 0.16f64.exp()) - 1.0).abs() < 0.04,
        "{mean}, {square}"
    );
}

#[test]
fn a_layer_that_the_cells_cannot_resolve_does_not_ring() {
    let extreme = |stabilise: &str| {
        let text = format!(
            "{SQUARE}{stabilise}\n[fields.u]\nequation = 'u_x = 1e-3*lap(u)'\nboundary = {{ xmin = 'u = 0', xmax = 'u = 1', all = 'u_n = 0' }}"
        );
        solve(&dynamics(&text, None, 20), 0.0, 1).unwrap().into_iter().fold(0.0, f64::min)
    };
    assert!(extreme("") > -1e-9 && extreme("method.stabilise = false") < -0.5);
}

#[test]
fn a_matrix_with_no_pivots_within_its_fronts_is_still_solved() {
    // Central differences leave the diagonal empty.
    let text = format!("{SQUARE}[fields.u]\nequation = 'u_x = 1 + y'\nboundary.xmin = 'u = y'");
    let dynamics = dynamics(&text, None, 15);
    let state = solve(&dynamics, 0.0, 1).unwrap();
    let is_right = |point @ [x, y, _]: Point| {
        (value(&dynamics, &state, 0, point) - y - x * (1.0 + y)).abs() < 1e-9
    };
    assert!(scatter(50).all(is_right));
}

#[test]
fn a_steady_problem_is_solved_from_a_guess_at_which_it_has_no_derivative() {
    let text =
        "domain.x = [0, 1]\n[fields.u]\nequation = 'd(u*u_x, x) = 0'\nboundary.all = 'u = 1 + x'";
    let dynamics = dynamics(text, None, 10);
    assert!(
        (value(&dynamics, &solve(&dynamics, 0.0, 1).unwrap(), 0, [0.5; 3]) - 2.5f64.sqrt()).abs()
            < 1e-9
    );
}

#[test]
fn a_heated_slab_radiates_what_it_gains() {
    let text = "domain.x = [0, 0.1]\n[fields.u]\nequation = '50*u_xx = -1e6'
        boundary.all = '50*u_n = 5.67e-8*(300^4 - u^4)'";
    let state = solve(&dynamics(text, None, 10), 0.0, 1).unwrap();
    assert!((5.67e-8 * (state[0].powi(4) - 300f64.powi(4)) / 5e4 - 1.0).abs() < 1e-9);
}

#[test]
fn a_failure_gives_its_time_and_its_cause() {
    let failure = |text: &str, end| solve(&dynamics(text, None, 12), end, 200).unwrap_err();
    let blown = failure("fields.u = { equation = 'u_t = u^2', initial = 1 }", 2.0);
    assert!(
        matches!(blown.cause, Cause::BlowUp(_)) && (blown.time.unwrap() - 1.0).abs() < 0.02,
        "{blown}"
    );
    let drained = failure("fields.u = { equation = 'u_t = -1 - sqrt(u)', initial = 1 }", 2.0);
    assert!(
        drained.cause == Cause::NotFinite && (drained.time.unwrap() - 0.614).abs() < 0.01,
        "{drained}"
    );
    let steady = |law: &str, side: &str| {
        format!("{SQUARE}[fields.u]\nequation = '{law}'\nboundary.all = '{side}'")
    };
    assert_eq!(failure(&steady("-lap(u) = 1", "u_n = 0"), 0.0).cause, Cause::Singular);
    assert_eq!(failure(&steady("-lap(u) = 9*exp(u)", "u = 0"), 0.0).cause, Cause::NoRoot);
}

#[test]
fn a_sensor_at_an_unknown_place_goes_round_a_ring() {
    let text = "domain = { x = [1, 3], periodic = ['x'] }\nparameters.p = 'uniform(-2, 6)'
        fields.u = { equation = 'u_t = 0', initial = 'sin(pi*x)' }
        data.d = { file = 'd.csv', observe.y = 'u(x=p) + noise(1)' }";
    let system = system(text, None).unwrap();
    let (exact, sensor) =
        (Discretisation::new(system.clone(), 200).unwrap(), &system.problem.observations[0]);
    let sensor = exact.sensor(&sensor.values[0], &sensor.place, (0.0, 0, [None; 3])).unwrap();
    let state = solve(&dynamics(text, None, 200), 1.0, 1).unwrap();
    for place in [-1.7, 0.9, 1.3, 3.0, 3.4, 5.55] {
        let term =
            |(i, weight): &(usize, Expr)| weight.given(&[place]).number().unwrap() * state[*i];
        let read: f64 = sensor.probe.iter().map(term).sum();
        assert!((read - (std::f64::consts::PI * place).sin()).abs() < 1e-3, "{read} at {place}");
    }
}

/// The mean of `covariance` over the pairs of nodes that are this far apart along x.
fn at_lag(dynamics: &Dynamics, lag: f64, covariance: impl Fn(usize, usize) -> f64) -> f64 {
    let space = dynamics.space();
    let pairs = Vec::from_iter((0..space.size).filter_map(|a| {
        let [x, y, z] = space.place(a).filter(|place| place[0] + lag < 1.0)?;
        let near = space.probe(0, [x + lag, y, z]).into_iter().find(|own| own.1 > 0.5);
        Some(covariance(a, near?.0))
    }));
    pairs.iter().sum::<f64>() / pairs.len() as f64
}

#[test]
fn a_noise_too_fine_for_its_modes_keeps_its_covariance() {
    const CELLS: usize = 27;
    let bell: fn(f64) -> f64 = |cells| (-0.5 * (cells / 0.54f64).powi(2)).exp();
    for (kernel, truth) in [
        ("length=0.02", bell),
        ("length=0.1, matern=0.5", |cells| (-cells / 2.7).exp()),
        ("length=0", |cells| f64::from(cells == 0.0)),
    ] {
        let text = format!(
            "domain = {{ x = [0, 1], y = [0, 1], periodic = ['y'] }}
            fields.u = {{ equation = 'u_t = 0', initial = 'noise(1, {kernel})' }}"
        );
        let dynamics = dynamics(&text, None, CELLS);
        let mut stepper = dynamics.bind(&[], 0);
        stepper.sketched = 16;
        let (_, root) = stepper.start(0.0, 64).unwrap();
        let mut random = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0);
        let normal = &mut || random.sample(rand_distr::StandardNormal);
        let draws = Vec::from_iter((0..100).map(|_| stepper.draw_start(0.0, normal).unwrap()));
        for cells in [0.0, 1.0, 3.0] {
            let lag = cells / CELLS as f64;
            let drawn =
                at_lag(&dynamics, lag, |a, b| draws.iter().map(|u| u[a] * u[b] / 100.0).sum());
            for found in [drawn, at_lag(&dynamics, lag, |a, b| covariance(&root, a, b))] {
                assert!((found - truth(cells)).abs() < 0.05, "{found} at {cells} cells: {kernel}");
            }
        }
    }
}
