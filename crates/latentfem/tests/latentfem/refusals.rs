//! Bad input through the program: exit status 2, a message at the place, and nothing written.

use crate::support::Folder;

const ROD: &str = r#"[domain]
x = [0, 1]
[parameters]
k = 0.5
[fields.u]
equation = "u_t = k*u_xx + noise(0.1)"
initial = "0"
boundary.xmin = "u = log.a"
boundary.xmax = "u_n = 0"
[data.log]
file = "log.csv"
observe.b = "u(x=0.5) + noise(0.1)"
"#;

fn rod() -> Folder {
    let folder = Folder::new();
    folder.table("log.csv", "t,a,b", (0..20).map(f64::from).map(|t| [t, t.sin(), t.cos()]));
    folder.write("p.toml", ROD);
    folder
}

fn entries(folder: &Folder) -> usize {
    std::fs::read_dir(folder.path("")).unwrap().count()
}

#[test]
fn each_mistake_is_named_at_its_line() {
    let method = |keys: &str| format!("[method]\n{keys}\n[data.log]");
    let explicit = method("scheme = 'explicit-euler'\ndt = 1");
    let cases = [
        ("equation", "equaton", 6, "unknown key `equaton`; did you mean `equation`?"),
        ("k*u_xx", "c*u_xx", 6, "unknown name `c`; the choices are k, u, x, t, pi"),
        ("noise(0.1)", "noise(0.1)^2", 6, "noise must be added as a term"),
        ("k*u_xx", "-u_xxxx", 5, "needs 2 conditions at xmin"),
        ("k*u_xx", "-k*u_xx", 6, "ripples grow"),
        ("k*u_xx", "k*u_xx + sqrt(x - 2)", 6, "not finite"),
        ("k*u_xx", "k*u_x", 5, "the flow enters at xmax"),
        ("noise(0.1)", "noise(0.1, length=0)", 6, "it is for `initial` alone"),
        ("u_t =", "u_tt =", 5, "`initial_t` is missing"),
        ("\"0\"", "\"1/x\"", 7, "not finite"),
        ("boundary.xmax", "#", 5, "needs a condition at xmax"),
        ("xmax", "right", 9, "unknown boundary `right`; the choices are xmin, xmax, all"),
        ("0.5\n", "'uniform(2, 1)'\n", 4, "low below high"),
        ("log.a", "log.z", 8, "log.csv has no column `z`; the choices are t, a, b"),
        ("log.csv", "lost.csv", 11, "lost.csv: cannot be read"),
        ("\"log.csv\"", "log.csv", 11, "not valid TOML"),
        ("observe.b", "crop = [0, 0, 1, 1]\nobserve.b", 12, "this key is for a video"),
        ("x=0.5", "x=1.5", 12, "the sensor at x = 1.5 lies outside the domain [0, 1]"),
        ("(x=0.5)", "", 12, "say where the sensor is"),
        ("[0, 1]", "[0, 1]\nt = [-5, 5]", 12, "`log.a` is known from t = 0 to 19"),
        ("[data.log]", &method("cells = 10000000"), 11, "GB of memory"),
        ("[data.log]", &explicit, 11, "explicit Euler is unstable at dt = 1"),
    ];
    let folder = rod();
    for (old, new, line, message) in cases {
        folder.write("p.toml", ROD.replacen(old, new, 1));
        for command in ["check p.toml", "fit p.toml --out runs/rod"] {
            let exit = folder.run(command);
            let named =
                exit.stderr.contains(message) && exit.stderr.contains(&format!("p.toml:{line}:"));
            assert!(exit.status == 2 && named, "{command} with {new}: {}", exit.stderr);
            assert_eq!(entries(&folder), 2, "{new} left files behind");
        }
    }
}

#[test]
fn a_damaged_table_is_named_with_its_line() {
    let folder = rod();
    for (text, message) in [
        ("t,a,b\n0,1,2\n1,1,2\n2,1,oops\n3,1,2\n", "line 4"),
        ("t,a,b\n0,1,2\n1,1,2\n2,1,2\n3,1", "line 5"),
        ("t,a,b\n0,1,2\n1,1,2\n,1,2\n3,1,2\n", "line 4 has a reading but no time"),
        ("t,a,b\n01/02/2024,1,2\n01/03/2024,1,2\n", "date_format"),
        ("n,a,b\n0,1,2\n1,1,2\n", "has no time column"),
        ("run,t,a,b\nnorth,0,1,2\nNorth,1,1,2\n", "`north` and `North` are spelt almost alike"),
        ("", "log.csv"),
    ] {
        let exit = folder.write("log.csv", text).run("fit p.toml --out run");
        assert!(exit.status == 2 && exit.stderr.contains(message), "{text}: {}", exit.stderr);
        assert_eq!(entries(&folder), 2);
    }
}

#[test]
fn a_run_is_replaced_only_on_request_and_only_by_a_whole_one() {
    let folder = rod();
    folder.succeed("fit p.toml --out run");
    let first = folder.write("run/notes.txt", "mine").summary("run");
    let exit = folder.run("fit p.toml --out run --set parameters.k=1");
    assert!(exit.status == 2 && exit.stderr.contains("--force"), "{}", exit.stderr);
    assert_eq!(folder.run("fit p.toml --out run --force --set parameters.k=q").status, 2);
    assert_eq!(folder.summary("run"), first);

    folder.succeed("fit p.toml --out run --force --set parameters.k=1");
    assert_eq!(folder.summary("run")["problem"]["parameters"]["k"], 1);
    assert_eq!(std::fs::read_to_string(folder.path("run/notes.txt")).unwrap(), "mine");
    assert_eq!(folder.run("fit p.toml --out log.csv --force").status, 2);
}

#[test]
fn only_a_whole_run_can_be_carried_on() {
    let folder = rod();
    folder.succeed("fit p.toml --out run");
    for (arguments, message) in [
        ("predict nowhere --out next", "not a whole latentfem run"),
        ("predict run --until 5 --out next", "not after the last reading"),
    ] {
        let exit = folder.run(arguments);
        assert!(exit.status == 2 && exit.stderr.contains(message), "{}", exit.stderr);
    }
    let state = std::fs::read(folder.path("run/state.msgpack")).unwrap();
    let exit =
        folder.write("run/state.msgpack", &state[..state.len() / 2]).run("predict run --out next");
    assert!(exit.status == 2 && exit.stderr.contains("state.msgpack"), "{}", exit.stderr);
}
