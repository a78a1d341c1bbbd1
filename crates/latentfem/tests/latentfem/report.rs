//! The verdict, on problems whose faults are known, and the report's size.

use latentfem::{Options, Outcome, Trust};

use crate::support::{Folder, explained, normals};

const DECAY: &str = r#"
parameters.k = "uniform(0.1, 2)"
fields.u = { equation = "u_t = -k*u", initial = 5 }
data.log = { file = "log.csv", observe.y = "u + noise(0.05)" }
"#;

fn logged(rows: u32, truth: fn(f64) -> f64) -> Folder {
    let (folder, mut noise) = (Folder::new(), normals(4));
    let times = (0..rows).map(|row| 4.0 * f64::from(row) / f64::from(rows));
    folder.table("log.csv", "t,y", times.map(|t| [t, truth(t) + 0.05 * noise()]));
    folder
}

fn decay(t: f64) -> f64 {
    5.0 * (-0.5 * t).exp()
}

#[track_caller]
fn assert_verdict(outcome: &Outcome, level: Trust, words: &str) {
    assert_eq!(outcome.summary.verdict.level, level, "{}", outcome.verdict());
    assert!(outcome.verdict().contains(words), "{}", outcome.verdict());
    assert!(outcome.html().unwrap().contains(outcome.summary.verdict.headline));
}

#[test]
fn a_fit_is_trusted_only_if_it_was_tested_and_passed() {
    let folder = logged(200, decay);
    assert_verdict(&folder.fit(DECAY), Trust::Trust, "hidden as a test");
    let untested = format!("{DECAY}method.checks = false");
    assert_verdict(&folder.fit(&untested), Trust::Unchecked, "not tested");
    assert_verdict(&logged(12, decay).fit(DECAY), Trust::Unchecked, "too few readings");
    let tied = DECAY.replace("-k*u", "-k*m*u") + "parameters.m = 'uniform(0.1, 2)'";
    assert_verdict(&folder.fit(&tied), Trust::Caution, "leave a constant open");
}

#[test]
fn a_forecast_is_no_better_than_its_fit() {
    let wrong: fn(f64) -> f64 = |t| decay(t) + (3.0 * t).sin();
    for (truth, level, words) in
        [(wrong, Trust::Distrust, "does not fit"), (decay, Trust::Unchecked, "earlier fit")]
    {
        let folder = logged(200, truth);
        let (fit, problem) = (folder.fit(DECAY), folder.problem(""));
        let ahead =
            latentfem::predict(fit.run().unwrap(), &problem, Some(6.0), &Options::default());
        assert_verdict(&explained(&problem, ahead), level, words);
    }
}

#[test]
fn a_fit_that_ends_just_after_its_readings_shows_no_forecast() {
    let shown = |end: f64| {
        let problem = format!("{DECAY}domain.t = [0, {end}]\noutput.t = [0, 1, 2, 3, {end}]");
        logged(200, decay).fit(&problem).html().unwrap().contains(">forecast<")
    };
    assert!(!shown(4.0) && shown(6.0));
}

#[test]
fn a_simulation_is_trusted_only_if_its_error_was_measured() {
    let problem = "domain.t = [0, 1]\nfields.u = { equation = 'u_t = -u^2', initial = 1 }\n";
    assert_verdict(&Folder::new().simulate(problem), Trust::Trust, "No data test the equation");
    let stated = Folder::new().simulate(&format!("{problem}method.dt = 0.5"));
    assert_verdict(&stated, Trust::Unchecked, "not measured");
}

#[test]
fn many_runs_sensors_and_components_give_a_small_page_that_says_what_it_omits() {
    let (folder, mut noise) = (Folder::new(), normals(5));
    let columns = Vec::from_iter((0..14).map(|sensor| format!("y{sensor}")));
    let row = |row: u32| {
        let readings = Vec::from_iter((0..14).map(|_| noise()));
        [vec![f64::from(row / 1500), f64::from(row % 1500)], readings].concat()
    };
    folder.table("log.csv", &format!("run,t,{}", columns.join(",")), (0..7500).map(row));
    let observe =
        columns.iter().enumerate().map(|(i, y)| format!("observe.{y} = 's[{i}] + noise(1)'"));
    let fit = folder.fit(&format!(
        "method.checks = false
        fields.s = {{ size = 14, equation = 'next(s) = 0.5*s + noise(1)', initial = 'noise(1)' }}
        [data.log]\nfile = 'log.csv'\n{}",
        Vec::from_iter(observe).join("\n")
    ));
    let html = fit.html().unwrap();
    assert!(html.len() < 10_000_000, "{} bytes", html.len());
    for words in ["105,000 readings", "first 4 of 5 runs", "2 more sensors", "2 more components"] {
        assert!(html.contains(words), "{words}");
    }
}
