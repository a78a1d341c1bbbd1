//! The extended, low-rank and ensemble filters, from the problem file.

use std::f64::consts::PI;

use latentfem::{Options, Outcome, Problem, examples};

use crate::support::{Folder, assert_close, explained, interval, normals, values, warned};

const ROD: &str = r#"
    domain.x = [0, 1]
    data.log = { file = "log.csv", observe.value = "u + noise(0.02)" }
    output.filtered = true
    [fields.u]
    equation = "u_t + 0.3*u_x = 0.05*u_xx + sin(3*t) + noise(0.2, length=0.2)"
    initial = "x + noise(0.3, length=0.3)"
    boundary = { xmin = "u = 0.1*t", xmax = "u_n = 0" }
    [method]
    cells = 20
    dt = 0.05
"#;

fn rod(folder: &Folder, name: &str, stops: std::ops::Range<u32>) {
    let row = |index: u32| {
        let (t, x) = (0.1 * f64::from(index / 3), [0.23, 0.5, 0.87][index as usize % 3]);
        [t, x, if index % 7 == 5 { f64::NAN } else { x * (2.0 * t).cos() }]
    };
    folder.table(name, "t,x,value", (3 * stops.start..3 * stops.end).map(row));
}

fn error(found: &[f64], truth: &[f64]) -> f64 {
    assert_eq!(found.len(), truth.len());
    let squares = found.iter().zip(truth).map(|(found, truth)| (found - truth).powi(2));
    (squares.sum::<f64>() / truth.len() as f64).sqrt()
}

#[track_caller]
fn assert_holds(outcome: &Outcome, name: &str, truth: f64, width: f64) {
    let [low, _, high] = interval(outcome, name);
    assert!(low < truth && truth < high && high - low < width * truth, "{name}: {low} to {high}");
}

#[test]
fn at_full_rank_they_equal_the_exact_filter() {
    let folder = Folder::new();
    rod(&folder, "log.csv", 0..20);
    let exact = folder.fit(ROD);
    assert_eq!(exact.summary.checks["filter"]["name"], "exact");
    for method in ["filter = 'extended'", "rank = 21"] {
        let found = folder.fit(&format!("{ROD}{method}"));
        for name in ["u_mean", "u_sd", "u_filtered_mean", "u_filtered_sd"] {
            assert_close(&values(&found, name), &values(&exact, name), 1e-7);
        }
        let [own, other] = [&found, &exact].map(|fit| fit.summary.log_likelihood.unwrap());
        assert_close(&[own], &[other], 1e-7);
    }
    let ensemble = folder.fit(&format!("{ROD}members = 200\ninflation = 1"));
    assert_close(&values(&ensemble, "u_mean"), &values(&exact, "u_mean"), 0.05);
    assert_close(&values(&ensemble, "u_sd"), &values(&exact, "u_sd"), 0.1);
}

#[test]
fn a_low_rank_says_how_much_variance_it_kept() {
    let folder = Folder::new();
    rod(&folder, "log.csv", 0..20);
    let [few, many] = [2, 14].map(|rank| folder.fit(&format!("{ROD}rank = {rank}")));
    let kept = |fit: &Outcome| fit.summary.checks["filter"]["variance_kept"].as_f64().unwrap();
    assert!(kept(&few) < 0.9 && kept(&many) > 0.999, "{} {}", kept(&few), kept(&many));
    assert_eq!([&few, &many].map(|fit| warned(fit, "variance-dropped").len()), [1, 0]);
}

/// On readings drawn from the model, an estimate's squared error is the exact filter's variance plus
/// its squared distance from the exact mean.
#[test]
fn a_low_rank_adds_what_it_drops_to_its_bands() {
    for (noise, rank) in [("0.3, length=0.08", 6), ("0.1", 8)] {
        let (folder, mut normal) = (Folder::new(), normals(6));
        let text = format!(
            "domain = {{ x = [0, 1], t = [0, 40] }}
            fields.u.equation = 'u_t = 0.005*u_xx - 0.5*u + noise({noise})'
            fields.u.initial = 'noise(0.3, length=0.1)'
            fields.u.boundary.all = 'u_n = 0'
            data.log = {{ file = 'log.csv', observe.value = 'u + noise(0.02)' }}
            method = {{ cells = 40, dt = 0.2, checks = false }}"
        );
        let (problem, options) =
            (folder.problem(&text), Options { draws: 1, ..Options::default() });
        let truth =
            values(&explained(&problem, latentfem::simulate(&problem, &options)), "u_draws");
        let mut row = |at: usize| {
            [0.2 * (at / 41) as f64, (at % 41) as f64 / 40.0, truth[at] + 0.02 * normal()]
        };
        folder.table(
            "log.csv",
            "t,x,value",
            (0..truth.len()).filter(|at| at % 41 % 4 == 2).map(&mut row),
        );
        let [exact, low] = [text.clone(), text.replace("cells", &format!("rank = {rank}, cells"))]
            .map(|text| folder.fit(&text));
        let size = |fit| error(&values(fit, "u_sd"), &vec![0.0; truth.len()]);
        let missed = error(&values(&low, "u_mean"), &values(&exact, "u_mean"));
        assert!(missed > 0.5 * size(&exact));
        assert_close(&[size(&low)], &[size(&exact).hypot(missed)], 0.15);
    }
}

#[test]
fn an_update_carries_on_from_the_root() {
    let (folder, options) = (Folder::new(), Options::default());
    let text = ROD.replace("sin(3*t)", "u - u^3") + "rank = 12";
    rod(&folder, "log.csv", 0..20);
    let whole = folder.fit(&text);
    rod(&folder, "log.csv", 0..12);
    folder.write("rod.toml", text).succeed("fit rod.toml --out first");
    rod(&folder, "log.csv", 12..20);
    let (run, nothing) =
        (latentfem::SavedRun::open(folder.path("first")).unwrap(), folder.problem(""));
    let updated = explained(&nothing, latentfem::update(&run, &nothing, None, &options));
    // What the rank drops is sketched by other draws.
    for (name, tolerance) in [("u_mean", 1e-6), ("u_sd", 1e-3)] {
        assert_close(&values(&updated, name), &values(&whole, name)[12 * 21..], tolerance);
    }
}

/// Burgers' travelling front, which is known exactly.
#[test]
fn each_filter_finds_a_viscosity() {
    let (folder, mut noise) = (Folder::new(), normals(4));
    let front = |t: f64, x: f64| 0.5 - 0.5 * ((x - 0.5 * t - 0.4) / 0.16).tanh();
    let places =
        (0..200).map(|index| (0.1 * f64::from(index / 8), 0.2 + 0.2 * f64::from(index % 8)));
    folder.table("log.csv", "t,x,value", places.map(|(t, x)| [t, x, front(t, x) + 0.01 * noise()]));
    let text = r#"
        domain.x = [-0.5, 2.5]
        parameters.nu = "loguniform(0.01, 0.3)"
        data.log = { file = "log.csv", observe.value = "u + noise(0.01)" }
        [fields.u]
        equation = "u_t + u*u_x = nu*u_xx + noise(0.003, length=0.3)"
        initial = "0.5 - 0.5*tanh((x - 0.4)/0.16) + noise(0.02, length=0.3)"
        boundary = { xmin = "u = 1", xmax = "u = 0" }
        [method]
        cells = 75
        dt = 0.1
    "#;
    for method in ["", "rank = 20", "members = 30\nchecks = false"] {
        let fit = folder.fit(&format!("{text}{method}"));
        assert_holds(&fit, "nu", 0.04, 0.2);
        assert_eq!(fit.summary.checks["verdict"], "fits");
    }
}

/// A logistic decay, read through a sensor that saturates.
#[test]
fn a_bent_sensor_is_read_back_and_forecast() {
    let (folder, mut noise) = (Folder::new(), normals(2));
    let growth = |t: f64| 1.0 / (1.0 + 19.0 * (-0.8 * t).exp());
    let times = (0..60).map(|stop| 0.1 * f64::from(stop));
    folder.table(
        "log.csv",
        "t,glow",
        times.map(|t| [t, (2.0 * growth(t)).tanh() + 0.005 * noise()]),
    );
    let fit = folder.fit(
        r#"
        parameters.r = "loguniform(0.1, 5)"
        fields.n = { equation = "n_t = r*n*(1 - n)", initial = "0.1 + noise(0.05)" }
        data.log = { file = "log.csv", observe.glow = "tanh(2*n) + noise(0.005)" }
        "#,
    );
    assert_holds(&fit, "r", 0.8, 0.05);
    let nothing = folder.problem("");
    let ahead = latentfem::predict(fit.run().unwrap(), &nothing, Some(9.0), &Options::default());
    let ahead = explained(&nothing, ahead);
    let truth = Vec::from_iter(values(&ahead, "t").into_iter().map(growth));
    assert!(truth.len() > 80 && error(&values(&ahead, "n_mean"), &truth) < 0.003);
}

fn example(folder: &Folder, name: &str, settings: &[&str]) -> Outcome {
    let (example, options) = (examples::find(name).unwrap(), Options::default());
    let problem = example.write(&folder.path(""), &options).unwrap();
    let problem = settings.iter().copied().fold(problem, Problem::set);
    explained(&problem, example.run(&problem, &options))
}

#[test]
fn one_gauge_gives_the_constants_of_chaos() {
    let fit = example(&Folder::new(), "lorenz", &[]);
    for (name, truth) in [("sigma", 10.0), ("rho", 28.0), ("beta", 8.0 / 3.0)] {
        assert_holds(&fit, name, truth, 0.1);
    }
}

#[test]
fn a_thermal_camera_needs_no_decoder() {
    let (folder, mut noise) = (Folder::new(), normals(1));
    // Hotter toward the top, so that a picture read upside down would show.
    let heat = |t: f64, x: f64, y: f64| {
        let mode = |k: f64, at: f64| (k * at).cos() * (-0.05 * k * k * t).exp();
        40.0 + 10.0 * mode(PI / 2.0, x) - 6.0 * mode(PI, y)
    };
    std::fs::create_dir(folder.path("frames")).unwrap();
    for frame in 0..12 {
        let mut pixel = |row: u32, column: u32| {
            let (x, y) = ((f64::from(column) + 0.5) / 6.0, 1.0 - (f64::from(row) + 0.5) / 8.0);
            format!("{:.3}", heat(0.25 * f64::from(frame), x, y) + 0.1 * noise())
        };
        let rows =
            (0..8).map(|row| Vec::from_iter((0..12).map(|column| pixel(row, column))).join("\t"));
        folder.write(&format!("frames/{frame}.txt"), Vec::from_iter(rows).join("\n"));
    }
    let fit = folder.fit(
        r#"
        domain = { x = [0, 2], y = [0, 1] }
        parameters.D = "loguniform(0.005, 0.5)"
        fields.T = { equation = "T_t = D*lap(T)", initial = "40 + noise(10, length=0.6)", boundary.all = "T_n = 0" }
        data.camera = { file = "frames", dt = 0.25, observe.frames = "T + noise(0.1)" }
        output = { t = [1.5], x = [0.3], y = [0.2, 0.9] }
        method.cells = 12
        "#,
    );
    assert!((interval(&fit, "D")[1] / 0.05 - 1.0).abs() < 0.02);
    assert_close(&values(&fit, "T_mean"), &[0.2, 0.9].map(|y| heat(1.5, 0.3, y)), 0.003);
}

#[test]
fn impossible_requests_stop_early_with_the_remedy() {
    let folder = Folder::new();
    rod(&folder, "log.csv", 0..20);
    folder.write("rod.toml", ROD).write("bent.toml", ROD.replace("sin(3*t)", "30*u^3"));
    let huge = "rod.toml --set method.cells=200000";
    assert!(folder.succeed(&format!("check {huge}")).contains("low-rank Kalman filter"));
    for (arguments, status, remedy) in [
        (&format!("{huge} --set method.filter=extended")[..], 2, "use `low-rank` or `ensemble`"),
        (&format!("{huge} --set method.filter=exact"), 2, "use `low-rank` or `ensemble`"),
        ("bent.toml --set method.filter=exact", 2, "needs linear equations"),
        ("rod.toml --set method.filter=extended --set method.rank=5", 2, "remove one of the two"),
        ("rod.toml --set method.members=2", 2, "from 3 to"),
        ("bent.toml", 1, "t = "),
    ] {
        let exit = folder.run(&format!("fit {arguments} --out run"));
        assert!(exit.status == status && exit.stderr.contains(remedy), "{arguments}: {exit:?}");
        assert!(!folder.path("run").exists());
    }
}

#[test]
fn a_stiff_state_at_rest_keeps_its_stationary_spread() {
    let folder = Folder::new();
    folder.table("log.csv", "t,y", (1..=20).map(|step| [f64::from(step) / 20.0, 0.0]));
    let fitted = folder.fit(
        "domain.t = [0, 1]
        fields.u = { equation = 'u_t = -100*u - u^3 + noise(1)', initial = 'noise(0.07)' }
        data.log = { file = 'log.csv', observe.y = 'u + noise(100)' }",
    );
    assert_close(&values(&fitted, "u_sd")[19..], &[200f64.powf(-0.5)], 0.05);
}

#[test]
fn a_steady_problem_is_iterated_on() {
    let folder = Folder::new();
    folder.table("log.csv", "x,y", [[0.5, 0.125 / 2.5]]);
    let fitted = folder.fit(
        "domain.x = [0, 1]
        random.k = 'normal(2, 0.5)'
        fields.u = { equation = '-k*u_xx = 1', boundary.all = 'u = 0' }
        data.log = { file = 'log.csv', observe.y = 'u + noise(1e-4)' }
        method.cells = 16",
    );
    assert_close(&values(&fitted, "k_mean"), &[2.5], 0.005);
}
