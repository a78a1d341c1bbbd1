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
