//! Bad readings and wrong models: they are named, and they do not drag the answer.

use std::f64::consts::TAU;

use latentfem::{Options, Outcome, Problem};

use crate::support::{Folder, assert_close, explained, interval, normals, values, warned};

const DIFFUSIVITY: f64 = 0.2;
const ROWS: usize = 150;

/// Rows of t, the surface and five depths, for a wave of period 1 that enters deep ground.
fn log(seed: u64) -> Vec<[f64; 7]> {
    let (mut normal, depth) = (normals(seed), (2.0 * DIFFUSIVITY / TAU).sqrt());
    let row = |row: usize| {
        let t = row as f64 * 0.02;
        let at = |z: f64| 10.0 + (-z / depth).exp() * (TAU * t - z / depth).sin();
        std::array::from_fn(|column| match column {
            0 => t,
            1 => at(0.0),
            _ => at(0.08 * (column - 1) as f64) + 0.01 * normal(),
        })
    };
    (0..ROWS).map(row).collect()
}

fn text(equation_noise: &str, noise: &str) -> String {
    let sensor = |i: u8| format!("observe.s{i} = 'T(z={}) + {noise}'\n", 0.08 * f64::from(i));
    format!(
        "domain.z = [0, 1.2]
        parameters.D = 'loguniform(0.01, 10)'
        fields.T.equation = 'T_t = D*T_zz {equation_noise}'
        fields.T.initial = '10 + noise(0.5, length=0.2)'
        fields.T.boundary = {{ zmin = 'T = log.top', zmax = 'T_n = 0' }}
        method.cells = 30
        [data.log]
        file = 'log.csv'
        {}",
        String::from_iter((1..=5).map(sensor))
    )
}

fn fit_as(folder: &Folder, rows: &[[f64; 7]], text: &str) -> Outcome {
    folder.table("log.csv", "t,top,s1,s2,s3,s4,s5", rows).fit(text)
}

fn fit(rows: &[[f64; 7]]) -> Outcome {
    fit_as(&Folder::new(), rows, &text("+ noise()", "noise()"))
}

#[track_caller]
fn assert_right(fit: &Outcome) {
    let [low, estimate, high] = interval(fit, "D");
    let close = (estimate / DIFFUSIVITY - 1.0).abs() < 0.02 && high - low < 0.1 * DIFFUSIVITY;
    assert!(close, "{low} {estimate} {high} {:?}", fit.summary.warnings);
}

#[test]
fn a_sound_log_fits_without_a_warning_and_beats_the_baselines() {
    let fit = fit(&log(0));
    assert_right(&fit);
    assert_eq!(fit.summary.warnings, []);
    let checks = &fit.summary.checks;
    assert!((0.92..0.98).contains(&checks["coverage"].as_f64().unwrap()), "{checks:?}");
    for key in ["held_out_sensors", "held_out_final_block"] {
        assert_eq!(checks[key].as_array().unwrap().len(), 5);
        for score in checks[key].as_array().unwrap() {
            let [own, stale] =
                ["error", "persistence_error"].map(|key| score[key].as_f64().unwrap());
            assert!(own < 0.02 && stale > 0.1, "{score}");
        }
    }
}

#[test]
fn each_hidden_fifth_of_a_lone_sensor_is_set_beside_the_last_reading_before_it() {
    let rows = (0..50).map(|row| [f64::from(row); 2]);
    let fit = Folder::new().table("log.csv", "t,y", rows).fit(
        "fields.u = { equation = 'u_t = 1 + noise(0.1)', initial = 0 }
        data.log = { file = 'log.csv', observe.y = 'u + noise(0.1)' }",
    );
    // In each fifth, the ramp rises by 1 to 10.
    let stale = fit.summary.checks["held_out_sensors"][0]["persistence_error"].as_f64().unwrap();
    assert_close(&[stale], &[38.5f64.sqrt()], 1e-9);
}

#[test]
fn spikes_and_codes_are_named_in_sensors_and_inputs() {
    let mut rows = log(1);
    (rows[0][1], rows[70][1], rows[100][1]) = (-999.0, 9999.0, 11.5);
    (rows[30][2], rows[31][2]) = (rows[30][2] + 1.0, rows[31][2] + 1.0);
    rows[50..90].iter_mut().for_each(|row| row[4] = -999.0);
    let fit = fit(&rows);
    assert_right(&fit);
    let entries = fit.summary.checks["suspect_readings"].as_array().unwrap();
    let mut found = Vec::from_iter(
        entries
            .iter()
            .map(|e| format!("{} {} {}", e["sensor"], e["kind"], e["count"]).replace('"', "")),
    );
    found.sort();
    assert_eq!(
        found,
        ["log.s1 spike 2", "log.s3 sentinel 40", "log.top sentinel 2", "log.top spike 1"]
    );
}

#[test]
fn a_sensor_that_fails_is_named_in_whichever_way_it_fails() {
    let failures: [fn(f64, f64, f64) -> f64; 4] = [
        |t, sound, _| if t > 1.5 { 10.3 } else { sound },
        |t, sound, _| if t > 1.5 { sound + 2.0 } else { sound },
        |t, _, noise| 10.0 + 0.3 * t + 0.01 * noise,
        |_, sound, noise| if noise > 1.0 { sound - 5.0 * noise } else { sound },
    ];
    for (index, failure) in failures.into_iter().enumerate() {
        let (mut rows, mut normal) = (log(2), normals(9));
        rows.iter_mut().for_each(|row| row[3] = failure(row[0], row[3], normal()));
        let fit = fit(&rows);
        let named = warned(&fit, "failing-sensor");
        assert!(
            named.len() == 1 && named[0].starts_with("log.s2"),
            "{index}: {:?}",
            fit.summary.warnings
        );
        assert_right(&fit);
    }
}

#[test]
fn a_sound_sensor_far_from_the_others_is_not_blamed_for_being_hard_to_predict() {
    let (depths, mut normal) = ([2, 3, 4, 5, 6, 7, 10], normals(5));
    let row = |row: u8| {
        let t = f64::from(row) * 0.2 / 365.0;
        let readings = depths.map(|depth| {
            let z = f64::from(depth);
            let own = 0.1 * (-1f64).powi(depth) + 0.02 * f64::from(z < 8.0) * (100.0 * t + z).sin();
            14.0 * (-z / 3.5).exp() * (TAU * t + 1.2 - z / 3.5).sin() + own + 0.005 * normal()
        });
        [&[t][..], &readings].concat()
    };
    let sensors = depths.map(|z| format!("data.log.observe.s{z} = 'T(z={z}) + noise()'\n"));
    let text = "domain.z = [1, 10]
        parameters.D = 'loguniform(1, 1000)'
        fields.T.equation = 'T_t = D*T_zz + noise()'
        fields.T.initial = 'noise(10, length=2)'
        fields.T.boundary.all = 'T_n = noise()'
        method.cells = 18
        data.log.file = 'log.csv'\n";
    let (folder, rows) = (Folder::new(), Vec::from_iter((0..150).map(row)));
    folder.table("log.csv", "t,s2,s3,s4,s5,s6,s7,s10", rows);
    let fit = folder.fit(&(text.to_owned() + &sensors.concat()));
    assert_eq!(warned(&fit, "failing-sensor"), [""; 0]);
    let [low, _, high] = interval(&fit, "D");
    assert!((low..high).contains(&(3.5 * 3.5 * TAU / 2.0)), "{low} {high}");
}

#[test]
fn a_quick_start_is_not_taken_for_spikes() {
    let (folder, mut normal) = (Folder::new(), normals(7));
    let row = |t: f64| [t, (-0.02 * t).exp() + 0.5 * (-0.2 * t).exp() + 1e-4 * normal()];
    let fit = folder.table("y.csv", "t,y", (0..100).map(f64::from).map(row)).fit(
        "fields.u = { equation = 'u_t = -0.02*u', initial = 1 }
        data.d = { file = 'y.csv', observe.y = 'u + noise(1e-4)' }",
    );
    assert_eq!(fit.summary.checks["suspect_readings"], serde_json::json!([]));
    assert_eq!(fit.summary.checks["verdict"], "does-not-fit");
}

#[test]
fn a_short_pulse_in_an_input_is_kept_if_the_sensor_responds_to_it() {
    let (folder, mut normal, mut u) = (Folder::new(), normals(4), 0.0);
    let row = |step: u32| {
        let (reading, push) =
            (u + 0.02 * normal(), if step % 60 == 20 { 5.0 } else { 0.01 * normal() });
        u = 0.9 * u + push;
        [push, reading]
    };
    let fit = folder.table("y.csv", "push,y", (0..150).map(row)).fit(
        "parameters.a = 'uniform(0, 1)'
        fields.u = { equation = 'next(u) = a*u + d.push', initial = 0 }
        data.d = { file = 'y.csv', observe.y = 'u + noise()' }",
    );
    assert_eq!(fit.summary.warnings, []);
    assert_close(&interval(&fit, "a"), &[0.9; 3], 0.002);
}

#[test]
fn a_model_with_stated_noise_is_fitted_as_written() {
    let (folder, mut rows, text) = (Folder::new(), log(3), text("", "noise(0.01)"));
    let sound = fit_as(&folder, &rows, &text).summary.log_likelihood.unwrap();
    rows[75][6] += 0.5;
    let fit = fit_as(&folder, &rows, &text);
    assert!(warned(&fit, "spike")[0].contains("used all the same"));
    // The spike is 50 sd high.
    assert_close(&[sound - fit.summary.log_likelihood.unwrap()], &[1250.0], 0.1);
}

#[test]
fn a_loggers_code_is_no_reading_even_where_the_noise_is_stated() {
    let (folder, mut rows, text) = (Folder::new(), log(3), text("", "noise(0.01)"));
    rows[75][6] = f64::NAN;
    let blank = fit_as(&folder, &rows, &text);
    rows[75][6] = -999.0;
    let fit = fit_as(&folder, &rows, &text);
    assert!(warned(&fit, "sentinel")[0].contains("left out"));
    assert_close(&interval(&fit, "D"), &interval(&blank, "D"), 1e-9);
}

#[test]
fn the_band_holds_a_curve_that_a_lone_sensor_drifts_from() {
    let text = "parameters.k = 'loguniform(0.001, 1)'
        fields.T = { equation = 'T_t = -k*(T - 20) + noise()', initial = '80 + noise(10)' }
        data.log = { file = 'log.csv', observe.T = 'T + noise()' }";
    let truth = Vec::from_iter((0..200).map(|t| 20.0 + 60.0 * (-0.02 * f64::from(t)).exp()));
    let held = |seed| {
        let (mut normal, mut zero) = (normals(seed), 0.0);
        let rows = truth.iter().zip(0..).map(|(value, t)| {
            zero += 0.05 * normal();
            [f64::from(t), value + zero + 0.1 * normal()]
        });
        let fit = Folder::new().table("log.csv", "t,T", Vec::from_iter(rows)).fit(text);
        let bands = values(&fit, "T_mean").into_iter().zip(values(&fit, "T_sd"));
        bands.zip(&truth).filter(|((mean, sd), truth)| (mean - *truth).abs() <= 1.96 * sd).count()
    };
    let share = (0..30).map(held).sum::<usize>() as f64 / (30 * truth.len()) as f64;
    assert!(share > 0.85, "{share}");
}

#[test]
fn an_equation_of_the_wrong_kind_does_not_fit() {
    let (mut rows, mut normal) = (log(4), normals(5));
    for row in &mut rows {
        let echo = |i: usize| (TAU * row[0]).sin() * (1.3 * (i - 1) as f64).cos();
        *row =
            std::array::from_fn(|i| if i < 2 { row[i] } else { 10.0 + echo(i) + 0.01 * normal() });
    }
    let fit = fit(&rows);
    assert_eq!(warned(&fit, "model-does-not-fit").len(), 1, "{:?}", fit.summary.warnings);
    assert!(fit.html().unwrap().contains("does not fit"));
}

#[test]
fn slow_sensors_read_often_do_not_let_the_noise_absorb_the_physics() {
    // Each sensor has its own small lag and error of place, and almost no noise.
    let (mut normal, depth) = (normals(6), (2.0 * DIFFUSIVITY / TAU).sqrt());
    let flaws = [0; 7].map(|_| (0.004 * normal(), 0.004 * normal()));
    let row = |row: u32| {
        std::array::from_fn(|column| {
            let (t, (lag, slip)) = (f64::from(row) * 0.002, flaws[column]);
            let z = (0.08 * (column as f64 - 1.0) + slip) / depth;
            match column {
                0 => t,
                1 => 10.0 + (TAU * t).sin(),
                _ => 10.0 + (-z).exp() * (TAU * (t - lag) - z).sin() + 1e-4 * normal(),
            }
        })
    };
    let fit = fit(&Vec::from_iter((0..2000).map(row)));
    let [low, _, high] = interval(&fit, "D");
    assert!(low < DIFFUSIVITY && DIFFUSIVITY < high && high < 1.4 * low, "{low} {high}");
    assert_eq!(fit.summary.checks["verdict"], "approximate");
}

#[test]
fn a_saved_run_keeps_its_additions_and_its_verdict_on_each_reading() {
    let (folder, mut rows, text) = (Folder::new(), log(5), text("+ noise()", "noise()"));
    for row in &mut rows {
        (row[2], row[3], row[5]) = (row[2] + 0.05, 10.0 + 0.3 * row[0], row[5] - 0.02 * row[0]);
    }
    (rows[40][1], rows[60][4]) = (-999.0, 14.0);
    let fit = fit_as(&folder, &rows, &text);
    assert!(fit.summary.parameters.contains_key("T.drift"), "{:?}", fit.summary.warnings);
    fit.save(latentfem::Destination::new(folder.path("run"), false).unwrap()).unwrap();
    let run = latentfem::SavedRun::open(folder.path("run")).unwrap();
    for problem in [Problem::from_text("", ""), folder.problem(&text)] {
        let again =
            explained(&problem, latentfem::predict(&run, &problem, None, &Options::default()));
        for name in ["T_mean", "T_sd"] {
            assert_close(&values(&again, name), &values(&fit, name), 1e-9);
        }
    }
}

#[test]
fn a_dropout_of_several_rows_is_left_out_and_a_long_gap_is_named() {
    let mut rows = log(11);
    rows[40..44].iter_mut().for_each(|row| row[1] = 8.0);
    rows[90..96].iter_mut().for_each(|row| row[3] += 0.8);
    let dropouts = fit(&rows);
    assert_right(&dropouts);
    assert_eq!(dropouts.summary.checks["suspect_readings"].as_array().unwrap().len(), 2);

    let mut rows = log(11);
    rows[40..60].iter_mut().for_each(|row| row[1] = f64::NAN);
    assert!(fit(&rows).summary.warnings.iter().any(|warning| warning.code == "input-gap"));
}

#[test]
fn a_noisy_boundary_column_widens_the_band_beside_it() {
    let (truth, mut normal) = (log(12), normals(13));
    let rows =
        Vec::from_iter(truth.iter().map(|row| {
            std::array::from_fn(|i| row[i] + if i == 1 { 0.02 * normal() } else { 0.0 })
        }));
    let fit =
        fit_as(&Folder::new(), &rows, &format!("output.z = [0]\n{}", text("+ noise()", "noise()")));
    let bands = values(&fit, "T_mean").into_iter().zip(values(&fit, "T_sd"));
    let inside = bands.zip(&truth).filter(|((mean, sd), row)| (mean - row[1]).abs() < 1.96 * sd);
    assert!(inside.count() * 100 > 85 * ROWS);
}

#[test]
fn a_code_in_a_plan_is_not_taken_for_a_value() {
    let folder = Folder::new();
    let fit = fit_as(&folder, &log(14), &text("+ noise()", "noise()"));
    let forecast = |middle: f64| {
        folder.table("plan.csv", "t,top", [[3.0, 10.0], [3.1, middle], [3.2, 10.0]]);
        let (problem, options) = (folder.problem("data.log.file = 'plan.csv'"), Options::default());
        values(
            &explained(
                &problem,
                latentfem::predict(fit.run().unwrap(), &problem, Some(3.2), &options),
            ),
            "T_mean",
        )
    };
    assert_close(&forecast(-999.0), &forecast(10.0), 1e-9);
}
