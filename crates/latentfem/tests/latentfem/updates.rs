//! New rows and forecasts, against one pass over the whole record.

use std::ops::Range;

use latentfem::{Live, Options, Outcome, SavedRun};

use crate::support::{Folder, assert_close, explained, normals, values};

const ROD: &str = r#"
domain.x = [0, 1]
parameters.k = "uniform(0.01, 0.1)"
method.checks = false
[fields.u]
equation = "u_t = k*u_xx + noise(0.05, length=0.3)"
initial = "noise(1, length=0.3)"
boundary = { xmin = "u = log.edge", xmax = "u_n = 0" }
[data.log]
file = "log.csv"
observe = { a = "u(x=0.3) + noise(0.1)", b = "u(x=0.9) + noise(0.1)" }
"#;

/// Time, edge, and two sensors, at uneven steps and with gaps.
fn rows(range: Range<usize>) -> Vec<[f64; 4]> {
    let mut normal = normals(9);
    let row = |k: usize| {
        let t = k as f64 + 0.25 * (k % 3) as f64;
        let b = if k % 5 == 4 { f64::NAN } else { 0.2 * (0.3 * t - 2.0).sin() + 0.1 * normal() };
        [t, (0.3 * t).sin(), 0.6 * (0.3 * t - 0.6).sin() + 0.1 * normal(), b]
    };
    (0..range.end).map(row).collect::<Vec<_>>().split_off(range.start)
}

fn rod(range: Range<usize>) -> Folder {
    let folder = Folder::new();
    folder.table("log.csv", "t,edge,a,b", rows(range)).write("p.toml", ROD);
    folder
}

/// The run holds the last `count` times of the batch, and its likelihood.
#[track_caller]
fn assert_ends_as(folder: &Folder, run: &str, batch: &str, count: usize) {
    assert_eq!(folder.array(run, "t").len(), count);
    for name in ["t", "u_mean", "u_sd"] {
        let (own, all) = (folder.array(run, name), folder.array(batch, name));
        assert_close(&own, &all[all.len() - own.len()..], 1e-9);
    }
    let [own, all] =
        [run, batch].map(|run| folder.summary(run)["log_likelihood"].as_f64().unwrap());
    assert_close(&[own], &[all], 1e-10);
}

#[test]
fn new_rows_give_the_batch_answer_from_a_grown_file_or_a_new_one() {
    let folder = rod(0..30);
    folder.succeed("fit p.toml --out first");
    folder.table("log.csv", "t,edge,a,b", rows(0..40)).succeed("predict first p.toml --out all-40");
    // The earlier readings are not even opened.
    std::fs::rename(folder.path("first/readings.msgpack"), folder.path("aside")).unwrap();
    folder.succeed("update first --out run");
    assert_ends_as(&folder, "run", "all-40", 10);

    folder.table("new.csv", "t,edge,a,b", rows(40..41));
    folder.succeed("update run --set data.log.file=new.csv --out run --force");
    folder.table("log.csv", "t,edge,a,b", rows(0..41)).succeed("predict first p.toml --out all-41");
    assert_ends_as(&folder, "run", "all-41", 1);

    let exit = folder.run("update run p.toml --out run --force");
    assert!(
        exit.status == 2 && exit.stderr.contains("nothing new after t = 40.25"),
        "{}",
        exit.stderr
    );
    assert_ends_as(&folder, "run", "all-41", 1);
}

#[test]
fn a_slow_loggers_late_readings_count() {
    let folder = rod(0..30);
    let sensors = "observe.a = 'u(x=0.3) + noise(0.1)'
                   [data.slow]\nfile = 'slow.csv'\nobserve.b = 'u(x=0.9) + noise(0.1)'";
    folder.write("p.toml", ROD.split("observe").next().unwrap().to_owned() + sensors);
    let slow = |range| rows(range).into_iter().map(|row| [row[0] + 0.1, row[3]]);
    folder.table("slow.csv", "t,b", slow(0..20)).succeed("fit p.toml --out first");
    folder.table("log.csv", "t,edge,a,b", rows(0..40)).table("slow.csv", "t,b", slow(0..35));
    folder.succeed("predict first p.toml --out all");
    folder.succeed("update first --out run");
    assert_ends_as(&folder, "run", "all", 19 + 15);
}

#[test]
fn rows_without_times_follow_on_or_are_known_again() {
    let folder = Folder::new();
    let write = |range| folder.table("d.csv", "y", rows(range).into_iter().map(|row| [row[2]]));
    let text = "fields.u = { equation = 'next(u) = 0.9*u + noise(0.3)', initial = 'noise(1)' }
                data.d = { file = 'd.csv', observe.y = 'u + noise(0.1)' }";
    write(0..20).write("p.toml", text).succeed("fit p.toml --out run");
    for (file, end, count) in [(20..25, 25, 5), (20..28, 28, 3), (28..29, 29, 1), (0..33, 33, 4)] {
        write(file).succeed("update run --out run --force");
        write(0..end).succeed("fit p.toml --out all --force");
        assert_ends_as(&folder, "run", "all", count);
    }
}

#[test]
fn runs_go_on_stand_still_or_begin() {
    let folder = Folder::new();
    let text =
        "fields.u = { equation = 'u_t = -u + noise(1)', initial = 'noise(1)' }\nmethod.dt = 1
                data.d = { file = 'd.csv', observe.y = 'u + noise(0.5)' }";
    let old =
        "run,time,y\nb,2024-03-25 10:00:00,1\nc,2024-03-25 10:00:00,2\nc,2024-03-25 10:00:02,1\n";
    let new = "a,2024-03-25 10:00:01,4\nb,2024-03-25 10:00:01,3\n";
    folder.write("p.toml", text).write("d.csv", old).succeed("fit p.toml --out first");
    folder.write("d.csv", format!("run,time,y\n{new}")).succeed("update first --out run");
    folder.write("d.csv", format!("{old}{new}")).succeed("fit p.toml --out all");
    let [own, all] = ["run", "all"].map(|run| folder.summary(run));
    assert_eq!(own["runs"], all["runs"]);
    assert_close(
        &[own["log_likelihood"].as_f64().unwrap()],
        &[all["log_likelihood"].as_f64().unwrap()],
        1e-12,
    );
    let all = folder.array("all", "u_mean");
    assert_close(&folder.array("run", "u_mean"), &[all[1], all[3], all[4]], 1e-12);
}

fn predict(folder: &Folder, run: &SavedRun, text: &str, until: Option<f64>) -> Outcome {
    let problem = folder.problem(text);
    explained(&problem, latentfem::predict(run, &problem, until, &Options::default()))
}

#[test]
fn live_steps_give_the_batch_answer() {
    let folder = rod(0..30);
    let fitted = folder.fit(ROD);
    let mut live = Live::new(fitted.run().unwrap());
    let mut now = vec![];
    for [t, edge, a, b] in rows(30..130) {
        assert!(live.step(t, &[("log.c", a)]).is_err());
        let outcome = live.step(t, &[("log.a", a), ("log.b", b), ("log.edge", edge)]).unwrap();
        now = vec![values(outcome, "u_mean"), values(outcome, "u_sd")];
    }
    assert!(live.step(1.0, &[]).is_err());
    let batch = predict(
        folder.table("log.csv", "t,edge,a,b", rows(0..130)),
        fitted.run().unwrap(),
        ROD,
        None,
    );
    for (now, name) in now.iter().zip(["u_mean", "u_sd"]) {
        assert_close(now, &values(&batch, name)[129 * now.len()..], 1e-9);
    }
}

#[test]
fn a_forecast_asks_for_its_inputs_and_its_bands_grow() {
    let folder = rod(0..28);
    folder
        .write("p.toml", ROD.replace("checks = false", "dt = 0.25"))
        .succeed("fit p.toml --out run");
    let exit = folder.run("predict run --until 40 --out ahead");
    assert!(
        exit.status == 2 && exit.stderr.contains("--set data.log.file=FILE"),
        "{}",
        exit.stderr
    );

    folder.write("future.csv", "t,edge\n30,2\n40,2\n");
    folder.succeed("predict run --until 40 --set data.log.file=future.csv --out ahead");
    let (t, nodes) = (folder.array("ahead", "t"), folder.array("ahead", "x").len());
    let far =
        Vec::from_iter(folder.array("ahead", "u_sd").into_iter().skip(nodes - 1).step_by(nodes));
    assert!(far[27..33].is_sorted() && far[t.len() - 1] > 1.5 * far[27], "{far:?}");

    // The same as a file that goes on with blank readings.
    let future = [30.0, 40.0].map(|t| [t, 2.0, f64::NAN, f64::NAN]);
    folder.table("log.csv", "t,edge,a,b", rows(0..28).into_iter().chain(future));
    folder.succeed("predict run p.toml --out blank");
    for name in ["u_mean", "u_sd"] {
        let [own, blank] = ["ahead", "blank"].map(|run| folder.array(run, name));
        assert_close(&own[own.len() - nodes..], &blank[blank.len() - nodes..], 1e-9);
    }
}

#[test]
fn a_guarded_run_leaves_out_a_bad_live_reading_and_takes_the_next() {
    let folder = rod(0..100);
    let fitted = folder.fit(&ROD.replace("noise(0.1)", "noise()"));
    let follow = |bad: f64| {
        let (mut live, mut warned) = (Live::new(fitted.run().unwrap()), vec![]);
        let steps = rows(100..104).into_iter().enumerate().map(|(step, [t, edge, a, b])| {
            let a = if step == 1 { bad } else { a };
            let now = live.step(t, &[("log.a", a), ("log.b", b), ("log.edge", edge)]).unwrap();
            warned.push(now.summary.warnings.len() - fitted.summary.warnings.len());
            values(now, "u_mean")
        });
        (steps.collect::<Vec<_>>().concat(), warned)
    };
    let (missing, _) = follow(f64::NAN);
    for bad in [-999.0, 7.0] {
        let (means, warned) = follow(bad);
        assert_close(&means, &missing, 1e-12);
        assert_eq!(warned, [0, 1, 0, 0]);
    }
}
