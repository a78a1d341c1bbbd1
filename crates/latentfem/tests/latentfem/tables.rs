//! The same readings in any layout give the same fit.

use std::fmt::Write;

use latentfem_data::NpzWriter;

use crate::support::{Folder, assert_close, normals, values};

const MODEL: &str = r#"
domain.x = [0, 1]
method = { cells = 8, dt = 30, checks = false }
[fields.u]
equation = "u_t = 1e-3*u_xx + noise(0.1, length=0.3)"
initial = "noise(1, length=0.3)"
boundary.all = "u_n = 0"
"#;
const SENSORS: &str = "observe = { a = 'u(x=0.3) + noise(0.1)', b = 'u(x=1) + noise(0.1)' }";

/// Sensor `a` each minute, and `b` every third.
fn readings() -> Vec<(u32, f64, Option<f64>)> {
    let mut normal = normals(6);
    (0..13).map(|minute| (minute, normal(), (minute % 3 == 0).then(&mut normal))).collect()
}

fn lines(header: &str, line: impl Fn(u32, f64, Option<f64>) -> String) -> String {
    readings().into_iter().fold(header.into(), |text, (minute, a, b)| text + &line(minute, a, b))
}

fn cell(value: Option<f64>) -> String {
    value.map_or_default(|value| value.to_string())
}

fn assert_same_fit(folder: &Folder, data: &str) {
    folder.write("plain.csv", lines("t,a,b\n", |m, a, b| format!("{},{a},{}\n", 60 * m, cell(b))));
    let plain = folder.fit(&format!("{MODEL}[data.d]\nfile = 'plain.csv'\n{SENSORS}"));
    let other = folder.fit(&format!("{MODEL}{data}"));
    for name in ["t", "u_mean", "u_sd"] {
        assert_close(&values(&other, name), &values(&plain, name), 1e-10);
    }
}

#[test]
fn a_european_export_with_a_title_units_and_rows_out_of_order() {
    let row = |m, a, b| {
        format!("25.03.2024 10:{m:02};") + &format!("{a};{}\r\n", cell(b)).replace('.', ",")
    };
    let rows = lines("", row);
    let text = rows
        .split_inclusive('\n')
        .rfold("Versuch 3\r\nZeit;Fühler 1;B\r\n;°C;°C\r\n".to_owned(), |text, row| text + row);
    let data = format!("[data.d]\nfile = 'd.csv'\nrename.a = 'Fühler 1'\n{SENSORS}");
    assert_same_fit(Folder::new().write("d.csv", text), &data);
}

#[test]
fn a_log_from_windows_that_runs_into_summer_time() {
    let row = |m: u32, a, b| {
        let clock = if m < 5 { format!("1:{}", 55 + m) } else { format!("3:{:02}", m - 5) };
        format!("31.03.2024 {clock},{a},{}\r\n", cell(b))
    };
    let folder = Folder::new();
    folder.write("d.csv", lines("time,a,b\r\n", row));
    assert_same_fit(
        &folder,
        &format!("[data.d]\nfile = '.\\D.CSV'\ntimezone = 'Europe/Berlin'\n{SENSORS}"),
    );
}

#[test]
fn a_long_table_by_name_or_by_place() {
    let folder = Folder::new();
    let rows = |m, a, b: Option<f64>| format!("{0},a,0.3,{a}\n{0},b,1,{1}\n", 60 * m, cell(b));
    folder.write("d.csv", lines("time,sensor,x,value\n", rows));
    let long = "long = { names = 'sensor', values = 'value' }";
    assert_same_fit(&folder, &format!("[data.d]\nfile = 'd.csv'\n{long}\n{SENSORS}"));
    assert_same_fit(&folder, "[data.d]\nfile = 'd.csv'\nobserve.value = 'u + noise(0.1)'");
}

#[test]
fn a_sensors_name_may_change_its_case() {
    let rows =
        |m, a, b| format!("{0},{1},{a}\n{0},b,{2}\n", 60 * m, ["a", "A"][m as usize % 2], cell(b));
    let data =
        format!("[data.d]\nfile = 'd.csv'\nlong = {{ names = 'id', values = 'v' }}\n{SENSORS}");
    assert_same_fit(Folder::new().write("d.csv", lines("t,id,v\n", rows)), &data);
}

#[test]
fn a_sensor_whose_name_has_an_underscore_more_is_another() {
    let rows = |m, a, b| format!("{0},a,{a}\n{0},a_,99\n{0},b,{1}\n", 60 * m, cell(b));
    let data =
        format!("[data.d]\nfile = 'd.csv'\nlong = {{ names = 'id', values = 'v' }}\n{SENSORS}");
    assert_same_fit(Folder::new().write("d.csv", lines("t,id,v\n", rows)), &data);
}

#[test]
fn a_matrix_over_times_and_places_either_way_round() {
    let (folder, readings) = (Folder::new(), readings());
    let by_time = Vec::from_iter(readings.iter().flat_map(|&(_, a, b)| [a, b.unwrap_or(f64::NAN)]));
    let by_place = (0..26).map(|k| by_time[2 * (k % 13) + k / 13]).collect();
    for (shape, matrix) in [([2, 13], by_place), ([13, 2], by_time)] {
        let mut file = NpzWriter::new(std::fs::File::create(folder.path("d.npz")).unwrap());
        file.add("x", &[2], [0.3, 1.0]).unwrap();
        file.add("value", &shape, matrix).unwrap();
        file.add("t", &[13], readings.iter().map(|row| f64::from(60 * row.0))).unwrap();
        file.finish().unwrap();
        assert_same_fit(&folder, "[data.d]\nfile = 'd.npz'\nobserve.value = 'u + noise(0.1)'");
        let columns = "rename = { a = 'value.1', b = 'value.2' }";
        let data = format!("[data.d]\nfile = 'd.npz'\n{columns}\n{SENSORS}");
        assert_same_fit(&folder, &data);
    }
}

#[test]
fn a_table_with_no_header_and_no_times() {
    let text = lines("", |_, a, b| format!("{a}\t{}\n", b.unwrap_or(f64::NAN)));
    let data =
        format!("[data.d]\nfile = 'd.txt'\ndt = 60\nrename = {{ a = '1', b = '2' }}\n{SENSORS}");
    assert_same_fit(Folder::new().write("d.txt", text), &data);
}

#[test]
fn two_loggers_at_different_rates_in_different_zones() {
    let folder = Folder::new();
    folder.write("a.csv", lines("time,a\n", |m, a, _| format!("2024-03-25T10:{m:02}:00Z,{a}\n")));
    let slow = |m, _, b: Option<f64>| b.map_or_default(|b| format!("03/25/24 11:{m:02} AM,{b}\n"));
    folder.write("b.csv", lines("\"Time, GMT+01:00\",b\n", slow));
    let data = "[data]\nfast = { file = 'a.csv', observe.a = 'u(x=0.3) + noise(0.1)' }
                slow = { file = 'b.csv', observe.b = 'u(x=1) + noise(0.1)' }";
    assert_same_fit(&folder, data);
}

#[test]
fn runs_share_parameters_and_have_their_own_starts() {
    let (folder, mut normal, mut text) = (Folder::new(), normals(7), "run,t,y\n".to_owned());
    for (run, start) in [("warm", 3.0), ("cold", -1.0)] {
        for t in (0..15).map(|row| f64::from(row) / 10.0) {
            writeln!(text, "{run},{t},{}", start * (-2.0 * t).exp() + 0.01 * normal()).unwrap();
        }
    }
    let outcome = folder.write("d.csv", text).write("s.csv", "run,u\ncold,-1\nwarm,3\n").fit(
        "parameters.k = 'uniform(0, 5)'\nfields.u = { equation = 'u_t = -k*u', initial = 's.u' }
         [data]\nd = { file = 'd.csv', observe.y = 'u + noise(0.01)' }\ns.file = 's.csv'",
    );
    assert!((outcome.summary.parameters["k"].estimate.as_f64().unwrap() - 2.0).abs() < 0.03);
    let u = outcome.array("u_mean").unwrap();
    assert_eq!((u.shape, u.values[0], u.values[15]), (vec![2, 15], 3.0, -1.0));
}

#[test]
fn a_problem_file_from_a_windows_editor_is_read() {
    let text = "\u{feff}# Kühlung\r\n[fields.u]\r\nequation = \"u_t = -u\"\r\ninitial = 1\r\n";
    let wide: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let western: Vec<u8> = text.chars().skip(1).map(|letter| letter as u8).collect();
    for bytes in [text.as_bytes(), &wide, &western] {
        assert!(
            Folder::new().write("p.toml", bytes).succeed("check p.toml").contains("u_t + u = 0")
        );
    }
}

fn code_page(text: &str) -> Vec<u8> {
    text.chars().map(|letter| letter as u8).collect()
}

#[test]
fn a_code_page_is_refused_only_where_a_lost_letter_matters() {
    let row = |m: u32, a, b| {
        let t = 60 * m;
        format!("{t},a,{a}\n{t},Süd,1\n{t},Söd,2\n{t},b,{}\n", cell(b))
    };
    let folder = Folder::new();
    folder.write("d.csv", code_page(&lines("t,name,T (°C)\n", row)));
    let long = "long = { names = 'name', values = 'T (°C)' }";
    let data = format!("[data.d]\nfile = 'd.csv'\n{long}\n{SENSORS}\n");
    assert_same_fit(&folder, &data);

    let assert_refused = |arguments: &str, phrase: &str| {
        let message = folder.run(arguments).stderr;
        assert!(message.contains(phrase) && message.contains("UTF-8"), "{arguments}: {message}");
    };
    folder.write("p.toml", format!("{MODEL}{data}"));
    assert_refused("check p.toml --set data.d.rename.a=Süd", "`Süd`");
    assert_refused("check p.toml --set data.d.dt=60", "line 3");

    // In a later file, a name that cannot be read is not taken for absent.
    folder.write("first.csv", "t,name,T (°C)\n-120,Süd,1\n-60,b,2\n");
    folder.succeed("fit p.toml --out run --set data.d.rename.a=Süd --set data.d.file=first.csv");
    assert_refused("update run --set data.d.file=d.csv --out next", "`Süd`");

    let plain = format!("{MODEL}[data.d]\nfile = 'plain.csv'\n{SENSORS} # in °C\n");
    folder.write("p.toml", code_page(&plain)).succeed("check p.toml");
    for line in ["rename.a = 'Süd'", "rename.'ä' = 'a'", "dt\u{a0}= 60"] {
        folder.write("p.toml", code_page(&format!("{plain}{line}")));
        assert_refused("check p.toml", "p.toml:11");
    }
}
