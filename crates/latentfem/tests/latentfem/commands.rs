//! The program as a user runs it.

use crate::support::{Folder, assert_close, normals, values};

const DECAY: &str = r#"
[parameters]
k = "uniform(0.1, 5)"
[fields.u]
equation = "u_t = -k*u"
initial = 1
[data.log]
file = "log.csv"
observe.y = "u + noise(0.01)"
"#;

fn decay() -> Folder {
    let (folder, mut normal) = (Folder::new(), normals(1));
    let times = (0..40).map(|row| f64::from(row) / 20.0);
    folder.table("log.csv", "t,y", times.map(|t| [t, (-2.0 * t).exp() + 0.01 * normal()]));
    folder.write("p.toml", DECAY);
    folder
}

#[test]
fn the_program_and_the_library_find_the_same_rate() {
    let folder = decay();
    folder.succeed("fit p.toml --out run");
    let rate = folder.summary("run")["parameters"]["k"]["estimate"].as_f64().unwrap();
    assert!((rate - 2.0).abs() < 0.05, "{rate}");
    assert_eq!(folder.fit(DECAY).summary.parameters["k"].estimate, rate);
}

#[test]
fn a_simulation_takes_its_times_from_the_data() {
    let outcome = decay().simulate(&DECAY.replace("\"uniform(0.1, 5)\"", "2"));
    let exact = values(&outcome, "t").into_iter().map(|t| (-2.0 * t).exp());
    assert_close(&values(&outcome, "u_mean"), &Vec::from_iter(exact), 1e-4);
}

#[test]
fn check_echoes_what_was_understood() {
    let expected = "\
Equations
  u_t + k*u = 0
    at the start: u = 1
Unknowns
  k: uniform(0.1, 5)
Data
  log.y = u + noise(0.01): 40 readings, 0 missing
  runs: 1; times: 40, from t = 0 to 1.95
Method
  engine: fem";
    let printed = decay().succeed("check p.toml");
    assert!(printed.starts_with(expected), "{printed}");
}

#[test]
fn check_notes_noise_that_depends_on_the_mesh_and_a_step_that_is_mended() {
    let notes = |equation: &str, scheme: &str| {
        let text = format!(
            "domain = {{ x = [0, 1], periodic = ['x'] }}\nmethod.scheme = '{scheme}'
             fields.u = {{ equation = '{equation}', initial = 0 }}
             data.log = {{ file = 'log.csv', observe.y = 'u(x=0) + noise(1)' }}"
        );
        let printed = decay().write("p.toml", text).succeed("check p.toml");
        ["depends on the mesh", "the step was shortened"].map(|note| printed.contains(note))
    };
    assert_eq!(notes("u_t + u_x = noise(1)", "implicit-euler"), [true, false]);
    assert_eq!(notes("u_t = u_xx + noise(1)", "explicit-euler"), [false, true]);
}

#[test]
fn one_seed_repeats_and_another_differs() {
    let folder = decay();
    let draws = |arguments: &str| {
        folder.succeed(&format!("fit p.toml --out run --force --draws 4 {arguments}"));
        std::fs::read(folder.path("run/fields.npz")).unwrap()
    };
    assert!(draws("--seed 1 --threads 1") == draws("--seed 1 --threads 3"));
    assert!(draws("--seed 1") != draws("--seed 2"));
}

#[test]
fn a_command_leaves_alone_the_files_that_a_living_rival_has_staged() {
    let folder = decay();
    let rival = latentfem::Destination::new(folder.path("slow"), false).unwrap();
    std::fs::write(rival.staging().join("notes.txt"), "staged").unwrap();
    folder.succeed("fit p.toml --out quick");
    folder.fit(DECAY).save(rival).unwrap();
    assert_eq!(std::fs::read_to_string(folder.path("slow/notes.txt")).unwrap(), "staged");
}

#[test]
fn what_a_killed_fit_staged_is_cleared_beside_the_run_and_above_its_checkpoint() {
    let folder = Folder::new();
    let left = [".latentfem-staging-a", "runs/.latentfem-staging-b"];
    for name in left {
        std::fs::create_dir_all(folder.path(name).join("contents")).unwrap();
        folder.write(&format!("{name}/owner"), "");
    }
    let remaining = || {
        latentfem::Destination::new(folder.path("runs/one"), false).unwrap();
        left.map(|name| folder.path(name).exists())
    };
    assert_eq!(remaining(), [true, false]);
    folder.write("runs/one.checkpoint", "");
    assert_eq!(remaining(), [false, false]);
}

#[test]
fn predictions_give_each_reading_its_date_and_keep_names_as_text() {
    let (folder, rows) = (Folder::new(), 0..1500);
    let date = |row| format!("2026-05-01 00:{:02}:{:02}", row / 60, row % 60);
    let lines = String::from_iter(rows.clone().map(|row| format!("{},{row},,-0.25\n", date(row))));
    folder.write("log.csv", format!("t,\"a, b\",=c,d\n{lines}"));
    let outcome = folder.fit(
        "fields.u = { equation = 'u_t = 0', initial = 2 }\nmethod.checks = false
         [data.log]\nfile = 'log.csv'
         observe = { 'a, b' = 'u + noise(1)', '=c' = 'u + noise(1)', d = 'u + noise(1)' }",
    );
    let sheet = &outcome.files().unwrap().0["predictions.csv"];
    let mut reader = csv::Reader::from_reader(&sheet[..]);
    let header = reader.headers().unwrap().clone();
    let columns = ["t", "time", "column", "reading", "mean", "sd"]
        .map(|name| header.iter().position(|own| own == name).unwrap());
    let found = reader.records().map(|row| columns.map(|at| &row.as_ref().unwrap()[at]).join("|"));
    let expected = rows.flat_map(|row| {
        let cells = [format!("a, b|{row}.0"), "'=c|".into(), "d|-0.25".into()];
        cells.map(|cells| format!("{row}.0|{}|{cells}|2.0|1.0", date(row)))
    });
    assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
}

#[test]
fn a_saved_run_forecasts_from_anywhere_without_its_files() {
    let folder = decay();
    folder.succeed("fit p.toml --out run");
    let elsewhere = Folder::new();
    std::fs::rename(folder.path("run"), elsewhere.path("copy")).unwrap();
    drop(folder);
    elsewhere.succeed("predict copy --until 3 --out ahead");
    assert_eq!(elsewhere.summary("ahead")["parameters"], elsewhere.summary("copy")["parameters"]);
    let exit = elsewhere.run("predict copy --set output.t=[1e15] --out far");
    assert!(exit.status == 2 && exit.stderr.contains("GB of memory"), "{}", exit.stderr);
    assert_eq!(elsewhere.array("ahead", "t").last(), Some(&3.0));
    assert_close(&elsewhere.array("ahead", "u_mean")[60..], &[(-6f64).exp()], 0.15);
}
