//! The verdict, on problems whose faults are known, and the report's size.

use latentfem::{Options, Outcome, Trust};

use crate::support::{Folder, explained, forecast, normals};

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

const LAG: &str = r#"
fields.u = { equation = "u_t = log.air - u", initial = 0 }
data.log = { file = "log.csv", observe.y = "u + noise(0.02)" }
"#;

/// A body that follows the air, which is still at first. Its reading is off by `fault(t)`.
fn lagging(rows: u32, step: f64, fault: impl Fn(f64) -> f64) -> Outcome {
    let mut noise = normals(5);
    let row = |row: u32| {
        let t = f64::from(row) * step;
        let since = (t - 5.0).max(0.0);
        let body = (since.sin() - since.cos() + (-since).exp()) / 2.0;
        [t, since.sin(), body + fault(t) + 0.02 * noise()]
    };
    Folder::new().table("log.csv", "t,air,y", (0..rows).map(row)).fit(LAG)
}

#[test]
fn a_long_record_is_judged_on_all_its_length() {
    // The first is thinned, and the second is too lively for that and is cut into stretches.
    for (rows, step) in [(8000, 0.005), (16_000, 0.2)] {
        let late = 0.7 * f64::from(rows) * step;
        let judged = |fault: &dyn Fn(f64) -> f64| {
            let fit = lagging(rows, step, fault);
            assert!(fit.html().unwrap().contains(&format!("spread over all {rows}")));
            let checks = &fit.summary.checks;
            let variation = checks["held_out_final_block"][0]["variation"].as_f64().unwrap();
            assert!((0.4..0.6).contains(&variation), "{variation}");
            (checks["verdict"].clone(), checks["misfit"].as_f64().unwrap())
        };
        let (verdict, misfit) = judged(&|_| 0.0);
        assert!(verdict == "fits" && misfit < 0.05, "{verdict} {misfit}");
        let (verdict, misfit) = judged(&|t| if t > late { 0.3 * (0.8 * t).sin() } else { 0.0 });
        assert!(verdict == "does-not-fit" && misfit > 0.2, "{verdict} {misfit}");
    }
}

#[test]
fn timestamps_come_out_as_dates() {
    let (folder, mut noise) = (Folder::new(), normals(4));
    let row = |day: u32| format!("2024-02-{day:02} 00:00:00,{}\n", 5.0 + 0.05 * noise());
    folder.write("log.csv", format!("time,y\n{}", String::from_iter((1..=25).map(row))));
    let fit = folder.fit(&DECAY.replace("uniform(0.1, 2)", "uniform(-1e-7, 1e-7)"));
    let html = forecast(&fit, 30.0 * 86_400.0, &[]).html().unwrap();
    for words in [
        "over 2024-02-01 00:00:00 to 2024-02-25 00:00:00, and forecast to 2024-03-02 00:00:00",
        "at 2024-03-02 00:00:00",
        "seconds from 2024-02-01 00:00:00",
        ">15 Feb<",
    ] {
        assert!(html.contains(words), "{words}");
    }
}
