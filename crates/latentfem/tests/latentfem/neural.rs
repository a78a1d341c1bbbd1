//! The neural engine, against exact solutions, exact posteriors and the finite elements.

use std::f64::consts::PI;

use latentfem::{Options, Outcome, examples};

use crate::support::*;

const NEURAL: &str = "method.engine = 'neural'\n";
const ODE: &str = "
    domain.x = [-1, 1]
    fields.u.equation = 'u_xx - u^2*u_x = -pi^2*sin(pi*x) - pi*cos(pi*x)*sin(pi*x)^2'
";
/// Straight lines, read at their ends.
const LINES: &str = "
    domain.x = [0, 1]
    fields.u.equation = 'u_xx = 0'
    data.ends = { file = 'ends.csv', observe.value = 'u' }
    output.x = [0, 0.5, 1]
";

fn fit(folder: &Folder, text: &str) -> Outcome {
    folder.fit(&format!("{NEURAL}{text}"))
}

fn moments(values: &[f64]) -> [f64; 2] {
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    [mean, (squares / (values.len() - 1) as f64).sqrt()]
}

#[track_caller]
fn assert_solves(text: &str, exact: impl Fn(f64) -> f64, tolerance: f64) {
    let found = fit(&Folder::new(), text);
    let expected = Vec::from_iter(values(&found, "x").into_iter().map(exact));
    assert_close(&values(&found, "u_mean"), &expected, tolerance);
    assert!(values(&found, "u_sd").iter().all(|&sd| sd == 0.0));
    assert_eq!(found.summary.checks["uncertainty"], "none");
    assert_eq!(found.summary.warnings, []);
}

#[test]
fn deterministic_problems_are_solved_in_any_units() {
    assert_solves(&format!("{ODE}fields.u.boundary.all = 'u = 0'"), |x| (PI * x).sin(), 1e-5);
    let beam = "domain.x = [0, 2]
        [fields.u]
        equation = '2e6*u_xxxx = -48'
        boundary = { xmin = ['u = 0', 'u_x = 0'], xmax = ['u_xx = 0', 'u_xxx = 0'] }";
    assert_solves(beam, |x| -1e-6 * x * x * (24.0 - 8.0 * x + x * x), 1e-5);
    let film = "domain = { x = [0, 0.001], t = [0, 1] }
        output.t = [1]
        [fields.u]
        equation = 'u_t = 1e-7*u_xx'
        initial = '1e5*sin(1000*pi*x)'
        boundary.all = 'u = 0'";
    assert_solves(film, |x| 1e5 * (1e3 * PI * x).sin() * (-0.1 * PI * PI).exp(), 1e-5);
}

#[test]
fn pulses_roots_and_starting_values_are_kept() {
    let cases = [
        ("u_t = 10*step(t - 1)*step(1.001 - t)", 1.01),
        ("u_t = exp(-((t - 1.3)/2e-5)^2)/2e-5", 1.0 + PI.sqrt()),
        ("u_t = -u*exp(-((t - 0.7)/1e-4)^2)/1e-4", (-PI.sqrt()).exp()),
        ("u_t = -5*u^1.5", 1.0 / 36.0),
        ("u_t = -k*u", (-1f64).exp()),
        ("u_t = 7.5*u", 15f64.exp()),
    ];
    for (equation, expected) in cases {
        let rest = "domain.t = [0, 2]\noutput.t = [2]\nparameters.k = 'learn(0.5)'";
        let found = fit(
            &Folder::new(),
            &format!("{rest}\nfields.u = {{ equation = '{equation}', initial = 1 }}"),
        );
        assert_close(&values(&found, "u_mean"), &[expected], 1e-3);
    }
}

#[test]
fn a_pulse_that_a_stated_training_misses_is_named() {
    let text = "domain.t = [0, 2]
        fields.u = { equation = 'u_t = exp(-((t - 1.3)/2e-4)^2)/2e-4', initial = 1 }
        method.neural.iterations = 5";
    assert_eq!(warned(&fit(&Folder::new(), text), "not-converged").len(), 1);
}

#[test]
fn a_system_with_a_mixed_derivative_is_solved_on_a_plane() {
    let text = "domain = { x = [0, 1], y = [0, 1] }
        output = { x = [0.3], y = [0.2, 0.7] }
        fields.u = { equation = 'lap(u) + u_xy = v', boundary.all = 'u = exp(x*y)' }
        fields.v.equation = 'v = (x^2 + y^2 + x*y + 1)*u'";
    let found = fit(&Folder::new(), text);
    assert_close(&values(&found, "u_mean"), &[0.06f64.exp(), 0.21f64.exp()], 1e-5);
}

#[test]
fn stated_random_inputs_give_exact_moments_quantiles_and_joint_draws() {
    let text = "domain.t = [0, 1]
        random.k = 'uniform(1, 3)'
        fields.u = { equation = 'u_t = -k*u', initial = 1 }
        output.t = [1]";
    let folder = Folder::new();
    folder.write("p.toml", format!("{NEURAL}{text}")).succeed("simulate p.toml --draws 9 --out a");
    let power = |p: f64| ((-p).exp() - (-3.0 * p).exp()) / (2.0 * p);
    let sd = (power(2.0) - power(1.0).powi(2)).sqrt();
    let expected = [power(1.0), sd, (-2.95f64).exp(), (-2f64).exp(), (-1.05f64).exp()];
    let found =
        ["mean", "sd", "low", "median", "high"].map(|of| folder.array("a", &format!("u_{of}"))[0]);
    assert_close(&found, &expected, 0.01);
    let decayed = Vec::from_iter(folder.array("a", "k_draws").iter().map(|k| (-k).exp()));
    assert_close(&folder.array("a", "u_draws"), &decayed, 0.01);
    assert_eq!(folder.summary("a")["checks"]["uncertainty"], "random-inputs");
    assert_eq!(folder.summary("a")["warnings"], serde_json::json!([]));
}

#[test]
fn readings_that_scatter_give_a_generator_with_independent_ends() {
    let (folder, mut normal) = (Folder::new(), normals(1));
    let ends = [0.2, 0.1].map(|sd| Vec::from_iter((0..200).map(|_| sd * normal())));
    let rows = (0..400).map(|i| [(i / 200) as f64, (i / 200) as f64 + ends[i / 200][i % 200]]);
    folder.table("ends.csv", "x,value", rows).write("p.toml", format!("{NEURAL}{LINES}"));
    folder.succeed("fit p.toml --out a");
    let [left, right] = ends.each_ref().map(|end| moments(end));
    let means = [left[0], (left[0] + right[0] + 1.0) / 2.0, right[0] + 1.0];
    assert_close(&folder.array("a", "u_mean"), &means, 0.01);
    assert_close(
        &folder.array("a", "u_sd"),
        &[left[1], left[1].hypot(right[1]) / 2.0, right[1]],
        0.04,
    );
    assert_eq!(folder.summary("a")["checks"]["uncertainty"], "variability");

    // The latents of a new reading are as many sds from zero as it is from the mean.
    folder.table("new.csv", "x,value", [[0.0, left[0] + 1.5 * left[1]]]);
    folder.succeed("predict a --set data.ends.file=new.csv --out b");
    let text = std::fs::read_to_string(folder.path("b/predictions.csv")).unwrap();
    assert!(text.lines().next().unwrap().ends_with("latent_1,latent_2"));
    let last = text.lines().nth(1).unwrap().rsplit(',').take(2);
    let length = last.map(|cell| cell.parse::<f64>().unwrap()).fold(0.0, f64::hypot);
    assert_close(&[length], &[1.5], 0.15);
}

#[test]
fn runs_show_what_moves_together_and_the_generator_keeps_two_modes() {
    let (folder, mut normal) = (Folder::new(), normals(2));
    let tilts = (0..300).map(|run| [f64::from(run), f64::from(run % 2 * 2 - 1) + 0.1 * normal()]);
    let rows = tilts.flat_map(|[run, tilt]| [[run, 0.0, -tilt], [run, 1.0, tilt]]);
    folder.table("ends.csv", "run,x,value", rows).write("p.toml", format!("{NEURAL}{LINES}"));
    folder.succeed("fit p.toml --draws 500 --out a");
    assert_close(&folder.array("a", "u_sd"), &[1.0, 0.0, 1.0], 0.08);
    let between = folder.array("a", "u_draws").iter().step_by(3).filter(|u| u.abs() < 0.4).count();
    assert!(between < 90, "{between} of 500, where a normal distribution has 155");
}

#[test]
fn the_posterior_agrees_with_the_finite_elements() {
    let (folder, mut normal) = (Folder::new(), normals(3));
    let places =
        (1..=10).flat_map(|t| (1..5).map(move |x| [f64::from(t) / 10.0, f64::from(x) / 5.0]));
    let truth = |t: f64, x: f64| (PI * x).sin() * (-0.1 * PI * PI * t).exp();
    folder.table(
        "log.csv",
        "t,x,value",
        places.map(|[t, x]| [t, x, truth(t, x) + 0.02 * normal()]),
    );
    let text = "domain = { x = [0, 1], t = [0, 1] }
        parameters = { D = 'loguniform(0.01, 1)', a = 'normal(1, 1)' }
        fields.u = { equation = 'u_t = D*u_xx', initial = 'a*sin(pi*x)', boundary.all = 'u = 0' }
        data.log = { file = 'log.csv', observe.value = 'u + noise(0.02)' }
        output = { x = [0.25, 0.5], t = [0.1, 1] }";
    let (found, exact) = (fit(&folder, text), folder.fit(text));
    for name in ["D", "a"] {
        let centred = |own| interval(own, name).map(|value| value - interval(&exact, name)[1]);
        assert_close(&centred(&found), &centred(&exact), 0.12);
    }
    assert_close(&values(&found, "u_mean"), &values(&exact, "u_mean"), 2e-3);
    assert_close(&values(&found, "u_sd"), &values(&exact, "u_sd"), 0.1);
    assert_eq!(found.summary.checks["uncertainty"], "posterior");
}

#[test]
fn intervals_cover_a_constant_with_no_start_or_noise_level_given() {
    let text = "domain.t = [0, 2]
        parameters.r = 'loguniform(0.1, 10)'
        fields.u.equation = 'u_t = r*u*(1 - u)'
        data.log = { file = 'log.csv', observe.value = 'u + noise()' }
        output.t = [1]";
    let mut normal = normals(4);
    let score = |_| {
        let (folder, times) = (Folder::new(), (0..20).map(|i| f64::from(i) / 10.0));
        folder.table(
            "log.csv",
            "t,value",
            times.map(|t| [t, 1.0 / (1.0 + 9.0 * (-2.5 * t).exp()) + 0.03 * normal()]),
        );
        let [low, estimate, high] = interval(&fit(&folder, text), "r");
        (estimate - 2.5) / (high - low) * 3.92
    };
    let [bias, spread] = moments(&Vec::from_iter((0..8).map(score)));
    assert!(bias.abs() < 0.8 && (0.5..1.5).contains(&spread), "{bias} {spread}");
}

#[test]
fn a_rate_that_is_bounded_on_one_side_keeps_the_rest_of_its_prior() {
    let (folder, rows) = (Folder::new(), [[4.0, 0.01], [5.0, -0.015], [6.0, 0.005]]);
    let text = "domain.t = [0, 6]
        parameters.k = 'loguniform(0.01, 10)'
        fields.u = { equation = 'u_t = -k*u', initial = 1 }
        data.log = { file = 'log.csv', observe.value = 'u + noise(0.02)' }";
    let [low, _, high] = interval(&fit(folder.table("log.csv", "t,value", rows), text), "k");
    let rates = Vec::from_iter((0..3000).map(|i| 0.01 * 10f64.powf(f64::from(i) / 1000.0)));
    let mut total = 0.0;
    let below = Vec::from_iter(rates.iter().map(|k| {
        let squares: f64 = rows.iter().map(|[t, y]| (((-k * t).exp() - y) / 0.02).powi(2)).sum();
        total += (-squares / 2.0).exp();
        total
    }));
    for (found, share) in [(low, 0.025), (high, 0.975)] {
        assert_close(&[found], &[rates[below.partition_point(|&own| own < share * total)]], 0.1);
    }
}

#[test]
fn constants_that_the_readings_cannot_separate_or_that_press_on_a_prior_are_named() {
    let (folder, mut normal) = (Folder::new(), normals(7));
    let times = (1..=20).map(|i| f64::from(i) / 10.0);
    folder.table("log.csv", "t,value", times.map(|t| [t, (-t).exp() + 0.005 * normal()]));
    let text = "domain.t = [0, 2]
        parameters = { k = 'loguniform(0.1, 10)', c = 'loguniform(0.1, 10)' }
        fields.u = { equation = 'u_t = -k/c*u', initial = 1 }
        data.log = { file = 'log.csv', observe.value = 'u + noise(0.005)' }";
    let found = fit(&folder, text);
    assert!(warned(&found, "inseparable")[0].contains("k and c"), "{:?}", found.summary.warnings);
    // Along k = c, each is as its prior.
    let [low, _, high] = interval(&found, "k").map(f64::log10);
    assert_close(&[low, high], &[-0.95, 0.95], 0.2);
    let found = fit(&folder, &text.replace("c = 'loguniform(0.1, 10)'", "c = 10.5"));
    assert!(warned(&found, "at-bound")[0].starts_with("k "), "{:?}", found.summary.warnings);
}

#[test]
fn a_constant_whose_sign_is_unseen_has_each_sign_by_its_prior() {
    let (folder, times) = (Folder::new(), (1..=20).map(|i| f64::from(i) / 10.0));
    let text = "domain.t = [0, 2]
        parameters.k = 'normal(-0.5, 1)'
        fields.u = { equation = 'u_t = -k^2*u', initial = 1 }
        data.log = { file = 'log.csv', observe.value = 'u + noise(0.02)' }";
    let found = fit(folder.table("log.csv", "t,value", times.map(|t| [t, (-t).exp()])), text);
    assert_close(&interval(&found, "k"), &[-1.0, -1.0, 1.0], 0.03);
    assert_eq!(warned(&found, "several-modes").len(), 1);
    // Here the prior's odds on the other sign are exp(-6).
    let found = fit(&folder, &text.replace("-0.5", "3"));
    assert_close(&interval(&found, "k"), &[1.0; 3], 0.03);
    assert_eq!(found.summary.warnings, []);
}

#[test]
fn the_interval_of_a_frequency_spans_its_aliases() {
    let (folder, times) = (Folder::new(), (1..=8).map(f64::from));
    let text = "domain.t = [0, 8]
        parameters.w = 'uniform(0.5, 8)'
        fields.u = { equation = 'u_tt = -w^2*u', initial = 1, initial_t = 0 }
        data.log = { file = 'log.csv', observe.value = 'u + noise(0.05)' }";
    let found = fit(folder.table("log.csv", "t,value", times.map(|t| [t, t.cos()])), text);
    let again =
        latentfem::predict(found.run().unwrap(), &folder.problem(""), None, &Options::default());
    for found in [&found, &again.unwrap()] {
        let [low, _, high] = interval(found, "w");
        assert_close(&[low, high], &[1.0, 2.0 * PI + 1.0], 0.01);
        assert_eq!(warned(found, "several-modes").len(), 1);
    }
}

#[test]
fn a_wrong_model_is_named() {
    let folder = Folder::new();
    folder.table("ends.csv", "x,value", (0..50).map(|i| f64::from(i) / 49.0).map(|x| [x, x * x]));
    let found = fit(&folder, &LINES.replace("= 'u' }", "= 'u + noise()' }"));
    assert_eq!(warned(&found, "model-does-not-fit").len(), 1);
}

fn example(name: &str, settings: &[&str]) -> Outcome {
    let (example, options, folder) =
        (examples::find(name).unwrap(), Options::default(), Folder::new());
    let problem = settings
        .iter()
        .fold(example.write(&folder.path(""), &options).unwrap(), |own, &more| own.set(more));
    explained(&problem, example.run(&problem, &options))
}

#[test]
fn the_darcy_example_learns_its_conductivity() {
    let found = example("darcy", &[]);
    let k = &found.summary.parameters["K"];
    let truth = Vec::from_iter(k.at.iter().flatten().map(|u| 8.0 * (u / 4.0).exp()));
    let estimate: Vec<f64> = serde_json::from_value(k.estimate.clone()).unwrap();
    assert_close(&estimate, &truth, 0.08);
}

#[test]
fn both_samplers_match_an_exact_posterior() {
    // With a gamma prior on the precision and a known mean, the posterior is a gamma too.
    let (folder, mut normal) = (Folder::new(), normals(5));
    let rows = Vec::from_iter((0..8).map(|i| [f64::from(i) / 7.0, 0.5 * normal()]));
    let rate = 5.0 + rows.iter().map(|row| row[1] * row[1]).sum::<f64>() / 2.0;
    let text = "domain.x = [0, 1]
        parameters.p = 'gamma(5, 5)'
        fields.g.equation = 'g = 0'
        data.log = { file = 'log.csv', observe.value = 'g + noise(1/sqrt(p))' }
        method.neural.samples = 4000";
    folder.table("log.csv", "x,value", rows);
    for optimiser in ["gauss-newton", "adam"] {
        let [low, _, high] = interval(
            &fit(&folder, &format!("{text}\nmethod.neural.optimiser = '{optimiser}'")),
            "p",
        );
        // The 2.5% and 97.5% points of χ² with 18 degrees of freedom.
        assert_close(&[low, high], &[8.231, 31.526].map(|value| value / 2.0 / rate), 0.07);
    }
}

#[test]
fn the_published_recipe_ends_where_its_discriminator_is_at_a_loss() {
    let (folder, mut normal) = (Folder::new(), normals(6));
    folder.table(
        "ends.csv",
        "x,value",
        (0..64).map(|i| [f64::from(i % 2), f64::from(i % 2) + 0.1 * normal()]),
    );
    let settings = "method.neural = { optimiser = 'adam', iterations = 6000, hidden = [24, 24, 24], collocation = 16 }";
    let found = fit(&folder, &format!("{LINES}{settings}"));
    assert_close(&values(&found, "u_mean"), &[0.0, 0.5, 1.0], 0.15);
    let neural = &found.summary.checks["neural"];
    assert_eq!(neural["iterations"], 6000);
    assert_close(&[neural["discriminator_loss"].as_f64().unwrap()], &[4f64.ln()], 0.05);
}

#[test]
fn every_example_trains_for_exactly_its_iterations() {
    let small =
        ["method.neural={ iterations = 5, hidden = [6, 6], samples = 16, collocation = 64 }"];
    for name in [
        "ode",
        "ode-exact",
        "ode-random",
        "ode-published",
        "burgers",
        "burgers-random",
        "burgers-readings",
        "burgers-published",
        "allen-cahn",
        "random-wall",
    ] {
        let found = example(name, &small);
        let taken = found.summary.checks["neural"]["iterations"].as_u64().unwrap();
        assert!(
            taken == 5 || found.summary.checks["uncertainty"] == "variability" && taken == 10,
            "{name}: {taken}"
        );
        assert!(found.html().unwrap().contains("Training"));
    }
    let settings = ["method.neural.iterations=2", "method.neural.samples=16"];
    assert!(example("ode-weights", &settings).html().unwrap().contains("The two weights"));
}

#[test]
fn threads_and_interruptions_change_no_number() {
    for optimiser in ["gauss-newton", "adam"] {
        let folder = Folder::new();
        let settings = format!(
            "method.neural = {{ optimiser = '{optimiser}', iterations = 120, hidden = [12, 12] }}"
        );
        let text = format!("{NEURAL}{ODE}fields.u.boundary.all = 'u = noise(0.1)'\n{settings}");
        folder.write("p.toml", &text).succeed("fit p.toml --threads 1 --out a");
        // A checkpoint is written after the first step, so the second fit starts from one.
        let options = Options { checkpoint: Some(folder.path("checkpoint")), ..Options::default() };
        for _ in 0..2 {
            let found = latentfem::fit(&folder.problem(&text), &options).unwrap();
            assert_eq!(values(&found, "u_sd"), folder.array("a", "u_sd"));
            assert!(folder.path("checkpoint").exists());
        }
    }
}

#[test]
fn a_run_is_read_elsewhere_and_carried_on() {
    let folder = Folder::new();
    let text =
        "domain.t = [0, 1]\nfields.u = { equation = 'u_tt = -u', initial = 1, initial_t = 0 }";
    folder.write("p.toml", format!("{NEURAL}{text}")).succeed("fit p.toml --out a");
    folder.succeed("predict a --set output.t=[0.123] --out b");
    assert_close(&folder.array("b", "u_mean"), &[0.123f64.cos()], 1e-5);
    folder.succeed("predict b --until 7 --out c");
    assert_close(&folder.array("c", "u_mean")[1000..], &[7f64.cos()], 1e-4);
    for command in ["predict a --set fields.u.initial=2 --out d", "update a --out d"] {
        let exit = folder.run(command);
        assert!(exit.status == 2 && exit.stderr.contains("anew"), "{exit:?}");
    }
}

#[test]
fn what_the_networks_cannot_take_is_refused_with_the_remedy() {
    let heat = "domain = { x = [0, 1], t = [0, 1] }\n[fields.u]\nequation = 'u_t = u_xx'\n";
    let whole = format!("{heat}initial = 0\nboundary.all = 'u = 1'\n");
    let cases = [
        (format!("{heat}boundary.all = 'u = 0'"), "needs `initial`"),
        (format!("{heat}initial = 0"), "boundary.xmin and boundary.xmax"),
        (whole.replace("'u = 1'", "['u = 1', 'u_x = 0']"), "4 conditions"),
        (
            "domain.x = [0, 1]\nfields.u = { equation = 'u_x = 1', boundary.all = 'u = 0' }".into(),
            "room for 1",
        ),
        (whole.replace("u_xx", "u_xx + 1e5*exp(-((x - 0.3)/1e-4)^2)"), "a pulse"),
        (format!("method.neural.entropy_weight = 0.5\n{whole}"), "1 or more"),
        (whole.replace("u_xx", "u_xx + noise(1)"), "[random]"),
        (whole.replace("u_xx", "u_xx + log(x - 2)"), "not a finite number"),
        (whole.replace(", t = [0, 1]", ""), "domain.t"),
        (format!("method.neural.hidden = [500, 500]\n{whole}"), "12,000 weights"),
        (format!("method.neural.collocation = 10000000\n{whole}"), "collocation"),
        (
            format!("method.neural = {{ optimiser = 'adam', collocation = 2000000 }}\n{whole}"),
            "at most 1250000 points",
        ),
        (
            "fields.s = { equation = 'next(s) = s', initial = 1 }\ndomain.t = [0, 3]".into(),
            "discrete time",
        ),
    ];
    for (text, wanted) in cases {
        let exit = Folder::new().write("p.toml", format!("{NEURAL}{text}")).run("check p.toml");
        assert!(exit.status == 2 && exit.stderr.contains(wanted), "{wanted}: {exit:?}");
    }
}
