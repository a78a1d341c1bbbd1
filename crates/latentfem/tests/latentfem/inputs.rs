//! Inputs that have gaps, or that a forecast changes.

use crate::support::{Folder, assert_close, forecast, normals, values};

const TANK: &str = "
    parameters.power = 1
    fields.u = { equation = 'u_t = power*log.feed - u + noise(0.01)', initial = 'noise(1)' }
    data.log = { file = 'log.csv', observe.y = 'u + noise(0.01)' }
    method = { dt = 0.01, checks = false }";

#[test]
fn a_changed_law_or_input_holds_from_the_last_reading_on() {
    let folder = Folder::new();
    folder.table("log.csv", "t,feed,y", (0..=20).map(|k| [0.1 * f64::from(k), 1.0, 1.0]));
    folder.table("plan.csv", "t,feed", [[0.0, 3.0], [9.0, 3.0]]);
    folder.write("p.toml", TANK).succeed("fit p.toml --out fit");
    let plan = "--set data.log.file=plan.csv";
    for (settings, level) in [
        (plan.to_owned(), 3.0),
        (format!("{plan} --set parameters.power=2"), 6.0),
        ("--set fields.u.equation=u_t=-u".into(), 0.0),
    ] {
        folder.succeed(&format!("predict fit --until 4 --draws 2 --out run --force {settings}"));
        let [means, sds, draws] =
            ["u_mean", "u_sd", "u_draws"].map(|name| folder.array("run", name));
        assert_close(&means[..21], &folder.array("fit", "u_mean"), 1e-9);
        assert_close(&sds[..21], &folder.array("fit", "u_sd"), 1e-9);
        let truth = (0..=20).map(|k| level + (1.0 - level) * (-0.1 * f64::from(k)).exp());
        assert_close(&means[20..], &Vec::from_iter(truth), 1e-4);
        assert_close(&draws[41..], &means, 0.03);
    }
}

#[test]
fn a_boundary_may_change_its_kind_for_a_forecast() {
    let folder = Folder::new();
    folder.table("log.csv", "t,edge,y", (0..=20).map(|k| [0.1 * f64::from(k), 1.0, 0.5]));
    let fit = folder.fit(
        "domain.x = [0, 1]
        fields.u.equation = 'u_t = u_xx'
        fields.u.initial = '1 - x + noise(0.1, length=0.3)'
        fields.u.boundary = { xmin = 'u = log.edge', xmax = 'u = 0' }
        data.log = { file = 'log.csv', observe.y = 'u(x=0.5) + noise(0.01)' }
        output.x = [0.1, 0.8]",
    );
    let insulated = ["fields.u.boundary.xmin=u_n = 0", "fields.u.boundary.xmax=u_n = 0"];
    let means = values(&forecast(&fit, 4.0, &insulated), "u_mean");
    assert_close(&means[..42], &values(&fit, "u_mean"), 1e-9);
    assert_close(&means[80..], &[0.5, 0.5], 1e-3);
}

/// Rows of a tank whose feed wanders, with a gap in all columns in each hundred, and the truth.
fn outages(count: usize) -> (Vec<[f64; 3]>, Vec<f64>) {
    let (mut noise, mut rows, mut truth) = (normals(5), vec![], vec![]);
    let (mut feed, mut level) = (0.0, 0.0);
    for k in 0..count {
        let blank = if (50..80).contains(&(k % 100)) { f64::NAN } else { 0.0 };
        rows.push([0.1 * k as f64, feed + blank, level + 0.01 * noise() + blank]);
        truth.push(level);
        let next = 0.98 * feed + 0.1 * noise();
        level = (0.95 * level + 0.05 * (feed + next) + 0.003 * noise()) / 1.05;
        feed = next;
    }
    (rows, truth)
}

#[test]
fn a_gap_in_an_input_widens_the_bands_by_what_it_hides() {
    let (folder, (rows, truth)) = (Folder::new(), outages(4000));
    let fit = folder.table("log.csv", "t,feed,y", &rows).fit(&TANK.replace("0.01, c", "0.1, c"));
    let (means, sds) = (values(&fit, "u_mean"), values(&fit, "u_sd"));
    for is_gap in [false, true] {
        let rows = (0..4000).filter(|&k| rows[k][1].is_nan() == is_gap);
        let squares = Vec::from_iter(rows.map(|k| ((means[k] - truth[k]) / sds[k]).powi(2)));
        let spread = (squares.iter().sum::<f64>() / squares.len() as f64).sqrt();
        assert_close(&[spread], &[1.0], 0.25);
    }
}

#[test]
fn an_update_may_bring_an_inputs_first_gap() {
    for method in ["exact", "extended"] {
        let (folder, (rows, _)) = (Folder::new(), outages(100));
        folder.table("log.csv", "t,feed,y", &rows[..45]).write("p.toml", TANK);
        folder.succeed(&format!("fit p.toml --out first --set method.filter={method}"));
        folder.table("log.csv", "t,feed,y", &rows).succeed("update first --out run");
        folder.succeed("fit p.toml --out whole");
        for name in ["u_mean", "u_sd"] {
            assert_close(&folder.array("run", name), &folder.array("whole", name)[45..], 1e-6);
        }
    }
}
