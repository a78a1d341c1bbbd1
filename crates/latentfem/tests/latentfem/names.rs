//! Names that users choose stay text wherever they are written.

use crate::support::Folder;

const NAMES: [&str; 8] = ["<script>", "</style>", "\"'&", "=1+1", "@x", "+x", "-x", "../x"];
/// As a key of TOML. It ends in the code that clears a terminal.
const TABLE: &str = r#"data."=<script>\u001b[2J""#;

#[test]
fn a_column_a_table_a_run_or_a_file_may_have_any_name() {
    let folder = Folder::new();
    let quoted = NAMES.map(|name| format!("\"{}\"", name.replace('"', "\"\"")));
    let mut log = format!("run,t,{}\n", quoted.join(","));
    for (run, time) in quoted[..4].iter().flat_map(|run| (0..3).map(move |time| (run, time))) {
        log += &format!("{run},{time}{}\n", ",1.5".repeat(NAMES.len()));
    }
    let mut problem = "fields.u = { equation = 'u_t = noise(1)', initial = 'noise(9)' }".to_owned();
    problem += &format!("\n[{TABLE}]\nfile = '-&=1+1.csv'\n");
    for name in NAMES {
        problem += &format!("observe.{} = 'u + noise(1)'\n", serde_json::json!(name));
    }
    folder.write("-&=1+1.csv", log).write("@&p.toml", problem);

    let wrong = &format!("check @&p.toml --set {TABLE}.observe.absent=u");
    for arguments in ["check @&p.toml", "fit @&p.toml --out run", wrong] {
        let exit = folder.run(arguments);
        let said = exit.stdout + &exit.stderr;
        assert_eq!(exit.status == 0, arguments != wrong, "{said}");
        assert!(!said.contains(|sign: char| sign.is_control() && sign != '\n'), "{said:?}");
    }

    let page = std::fs::read_to_string(folder.path("run/report.html")).unwrap();
    assert!(page.contains("&lt;script&gt;"));
    assert_eq!(["<script", "</style"].map(|tag| page.matches(tag).count()), [1, 1]);

    let mut rows = csv::Reader::from_path(folder.path("run/predictions.csv")).unwrap();
    let rows = Vec::from_iter(rows.records().map(Result::unwrap));
    let cells = Vec::from_iter(rows.iter().flatten());
    let is_formula = |cell: &str| cell.starts_with(['=', '+', '-', '@']);
    assert!(cells.iter().all(|cell| !is_formula(cell) || cell.parse::<f64>().is_ok()));
    for name in NAMES {
        assert!(cells.contains(&&*format!("{}{name}", if is_formula(name) { "'" } else { "" })));
    }

    let arrays = latentfem_data::read_npz(folder.path("run/fields.npz")).unwrap();
    let is_plain = |sign: char| sign.is_alphanumeric() || sign == '_';
    assert!(arrays.iter().all(|(name, ..)| name.chars().all(is_plain)));
}

/// These alone name the arrays of `.npz` and VTK files.
#[test]
fn a_field_a_parameter_or_an_axis_needs_a_plain_name() {
    let folder = Folder::new();
    for name in NAMES.into_iter().chain(["<", "="]).map(|name| serde_json::json!(name)) {
        for line in [
            format!("fields.{name}.equation = '0 = 0'"),
            format!("parameters.{name} = 1"),
            format!("random.{name} = 'normal(0, 1)'"),
            format!("domain.{name} = [0, 1]"),
        ] {
            let problem = folder.problem(&format!("fields.u.equation = 'u = 1'\n{line}"));
            let error = latentfem::check(&problem).unwrap_err().to_string();
            assert!(error.contains("cannot be a name") || error.contains("unknown key"), "{error}");
        }
    }
}
