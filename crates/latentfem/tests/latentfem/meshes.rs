//! Problems on a plane and on beams, from their files to their results.

use latentfem::{Options, Outcome, examples};

use crate::support::{Folder, assert_close, explained, interval, values};

fn example(name: &str, settings: &[&str]) -> Outcome {
    let folder = Folder::new();
    let (example, options) = (examples::find(name).unwrap(), Options::default());
    let problem = example.write(&folder.path(""), &options).unwrap();
    let problem = settings.iter().fold(problem, |problem, &setting| problem.set(setting));
    explained(&problem, example.run(&problem, &options))
}

/// Writes the plate's mesh, problem and log.
fn plate() -> Folder {
    let folder = Folder::new();
    examples::find("plate").unwrap().write(&folder.path(""), &Options::default()).unwrap();
    folder
}

/// The interval holds the truth, and reaches no further than this share of it.
#[track_caller]
fn assert_found([low, _, high]: [f64; 3], truth: f64, share: f64) {
    let is_near = truth * (1.0 - share) < low && high < truth * (1.0 + share);
    assert!(low < truth && truth < high && is_near, "{low} to {high} for {truth}");
}

#[test]
fn a_plate_is_fitted_and_carried_on_without_its_mesh_file() {
    let folder = plate();
    assert!(folder.succeed("check problem.toml").contains("regions: brass, steel"));
    folder.succeed("fit problem.toml --out run --set method.cells=1 --set method.checks=false");
    let parameters = &folder.summary("run")["parameters"];
    for (name, truth, share) in
        [("k_steel", 45.0, 0.03), ("k_brass", 120.0, 0.03), ("h", 60.0, 0.1)]
    {
        assert_found(
            ["low", "estimate", "high"].map(|key| parameters[name][key].as_f64().unwrap()),
            truth,
            share,
        );
    }
    std::fs::remove_file(folder.path("plate.msh")).unwrap();
    folder.succeed("predict run --until 340 --out later");
    let (fitted, later) = (folder.array("run", "T_mean"), folder.array("later", "T_mean"));
    assert_eq!((fitted.len(), later.len()), (15 * 624, 17 * 624));
    assert_close(&later[..fitted.len()], &fitted, 1e-6);
    folder.table("more.csv", "t,x,y,T", [[320.0, 0.03, 0.0, 55.0]]);
    folder.succeed("update run --set data.log.file=more.csv --set domain.t=[0,400] --out more");
    assert_close(&folder.array("more", "T_mean"), &later[15 * 624..16 * 624], 2e-3);
    folder.succeed("predict run --set data.log.file=log.csv --set domain.t=[0,300] --out again");
    assert_close(&folder.array("again", "T_mean"), &fitted, 1e-9);
}

#[test]
fn strain_gauges_give_a_beams_loads_and_deflection() {
    let fit = example("beam", &[]);
    assert_found(interval(&fit, "P"), 800.0, 0.05);
    assert_found(interval(&fit, "q"), 300.0, 0.2);
    let tip = -(800.0 * 8.0 / 3.0 + 300.0 * 16.0 / 8.0) / 180e3;
    assert_close(&values(&fit, "w_mean").split_off(values(&fit, "x").len() - 1), &[tip], 3e-3);
}

#[test]
fn a_reaction_rate_is_found_from_one_of_two_chemicals() {
    let fit = example("reaction-diffusion", &["method.cells=4", "method.checks=false"]);
    assert_found(interval(&fit, "b"), 2.5, 0.02);
}

#[test]
fn a_slender_solid_bends_as_a_beam_does() {
    let folder = Folder::new();
    // With no Poisson effect, the fibre on top stretches by 6 P (L - x) / (E h²).
    folder.table("log.csv", "x,strain", [0.3, 0.5, 0.7].map(|x| [x, 6.0 * 0.1 * (1.0 - x) / 0.7]));
    let fit = folder.fit(
        "domain = { x = [0, 1], y = [0, 0.1] }\nparameters.E = 'loguniform(10, 300)'
         data.log = { file = 'log.csv', observe.strain = 'u_x(y=0.1)[0] + noise(0.002)' }
         [fields.u]\nsize = 2\nequation = 'div(E/2*(grad(u) + transpose(grad(u)))) = 0'
         boundary.xmin = 'u = 0'\nboundary.all = 'free'
         boundary.xmax = 'E/2*(grad(u) + transpose(grad(u)))@n = [0, -1]'",
    );
    assert_found(interval(&fit, "E"), 70.0, 0.01);
    assert!(fit.summary.warnings.is_empty(), "{:?}", fit.summary.warnings);
}

const RAMP: &str = "domain = { mesh = 'plate.msh', t = [0, 1] }\noutput.t = [0.25, 0.5, 1]
    fields.u = { equation = 'u_t = [x, 2*y]', initial = 0, size = 2 }";

#[test]
fn places_outside_a_mesh_are_blank_and_sensors_there_are_refused() {
    let folder = plate();
    let outcome = folder.simulate(&format!("output.x = [0, 0.05]\noutput.y = [0.01]\n{RAMP}"));
    let last = values(&outcome, "u_mean").split_off(8);
    assert!(last[0].is_nan() && last[1].is_nan());
    assert_close(&last[2..], &[0.05, 0.02], 1e-9);
    folder.table("log.csv", "t,x,y,T", [[20.0, 0.0, 0.01, 25.0]]);
    let exit = folder.run("fit problem.toml --out run");
    assert!(
        exit.status == 2 && exit.stderr.contains("(0, 0.01) lies outside the mesh"),
        "{exit:?}"
    );
    let exit = folder.write("plate.msh", "$MeshFormat\n4.0 0 8\n").run("check problem.toml");
    assert!(exit.status == 2 && exit.stderr.contains("save it as version 4.1 or 2.2"), "{exit:?}");
}

#[test]
fn the_vtk_series_holds_the_fields_at_the_meshs_vertices() {
    let folder = plate();
    folder.write("p.toml", RAMP).succeed("simulate p.toml --out run");
    folder.succeed("simulate p.toml --out run --force");
    let series = std::fs::read_to_string(folder.path("run/fields.pvd")).unwrap();
    assert!(series.contains(r#"timestep="0.5" part="0" file="fields_vtk/00001.vtu""#));
    let file = std::fs::read(folder.path("run/fields_vtk/00001.vtu")).unwrap();
    let start = file.windows(2).position(|pair| pair == b"\n_").unwrap() + 2;
    let array = |name: &str| {
        let head = str::from_utf8(&file[..start]).unwrap();
        let line = head.lines().find(|line| line.contains(&format!("Name=\"{name}\""))).unwrap();
        let (words, _) =
            file[start + line.rsplit('"').nth(1).unwrap().parse::<usize>().unwrap()..].as_chunks();
        Vec::from_iter(
            words[1..=u64::from_le_bytes(words[0]) as usize / 8]
                .iter()
                .map(|&word| f64::from_le_bytes(word)),
        )
    };
    let expected =
        Vec::from_iter(array("points").chunks(3).flat_map(|at| [0.5 * at[0], at[1], 0.0]));
    assert_close(&array("u_mean"), &expected, 1e-9);
    assert!(
        std::fs::read_to_string(folder.path("run/report.html")).unwrap().contains("type=\"range\"")
    );
}
