//! Data for the examples of solids and of fields on a plane.

use std::f64::consts::TAU;
use std::fmt::Write;
use std::io;
use std::path::Path;

use super::logs::write;
use crate::options::{Random, normal};
use crate::{Options, Problem};

/// A plate of 20 by 10 cm with a round hole, in rings of curved triangles, as Gmsh's version 2.2.
fn plate_mesh() -> Result<String, std::fmt::Error> {
    const RINGS: usize = 6;
    const SECTORS: usize = 24;
    // Nodes are counted in half cells, since the middles of the edges are listed too.
    let (rows, turns) = (2 * RINGS + 1, 2 * SECTORS);
    let tag = |[row, turn]: [usize; 2]| 1 + row * turns + turn % turns;
    let mut text = String::from("$MeshFormat\n2.2 0 8\n$EndMeshFormat\n$PhysicalNames\n4\n");
    text += "1 1 \"heater\"\n1 2 \"rim\"\n2 3 \"steel\"\n2 4 \"brass\"\n$EndPhysicalNames\n";
    writeln!(text, "$Nodes\n{}", rows * turns)?;
    for (row, turn) in (0..rows).flat_map(|row| (0..turns).map(move |turn| (row, turn))) {
        // The rim is walked in units of 2.5 cm, from the middle of its top.
        let walked = |lead: f64| {
            ((24.0 * turn as f64 / turns as f64 + lead + 12.0).rem_euclid(24.0) - 12.0).abs()
        };
        let rim = [
            (6.0 - walked(6.0)).clamp(-4.0, 4.0) * -0.025,
            (6.0 - walked(0.0)).clamp(-2.0, 2.0) * 0.025,
        ];
        let (sin, cos) = (TAU * turn as f64 / turns as f64).sin_cos();
        let share = row as f64 / (rows - 1) as f64;
        let [x, y] = [(sin, rim[0]), (cos, rim[1])]
            .map(|(unit, rim)| 0.02 * unit * (1.0 - share) + rim * share);
        writeln!(text, "{} {x:.9} {y:.9} 0", tag([row, turn]))?;
    }
    let mut elements = vec![];
    for turn in (0..turns).step_by(2) {
        for (group, row) in [(1, 0), (2, rows - 1)] {
            elements.push((8, group, vec![[row, turn], [row, turn + 2], [row, turn + 1]]));
        }
        for row in (0..rows - 1).step_by(2) {
            for steps in [
                [[0, 0], [0, 2], [2, 2], [0, 1], [1, 2], [1, 1]],
                [[0, 0], [2, 2], [2, 0], [1, 1], [2, 1], [1, 0]],
            ] {
                let nodes = steps.map(|[out, round]| [row + out, turn + round]);
                elements.push((9, if turn < SECTORS { 4 } else { 3 }, nodes.into()));
            }
        }
    }
    writeln!(text, "$EndNodes\n$Elements\n{}", elements.len())?;
    for ((code, group, nodes), index) in elements.into_iter().zip(1..) {
        let tags = Vec::from_iter(nodes.into_iter().map(|node| tag(node).to_string()));
        writeln!(text, "{index} {code} 2 {group} {group} {}", tags.join(" "))?;
    }
    Ok(text + "$EndElements\n")
}

/// Logs a field on a grid of sensors, from a fine solution of the folder's problem with the truth
/// in place of its unknowns.
fn log(
    folder: &Path,
    truth: &[&str],
    [t, x, y]: [Vec<f64>; 3],
    (field, sd): (&str, f64),
    random: &mut Random,
) -> io::Result<()> {
    let grid =
        [("t", &t), ("x", &x), ("y", &y)].map(|(axis, values)| format!("output.{axis}={values:?}"));
    let settings = truth.iter().map(|&own| own.into()).chain(grid);
    let problem =
        Problem::open(folder.join("problem.toml")).map(|own| settings.fold(own, Problem::set));
    let outcome = problem
        .and_then(|own| crate::simulate(&own, &Options::default()))
        .map_err(io::Error::other)?;
    let values = outcome.array(&format!("{field}_mean")).into_iter().flat_map(|own| own.values);
    let y = &y;
    let places =
        t.iter().flat_map(|&t| x.iter().flat_map(move |&x| y.iter().map(move |&y| [t, x, y])));
    let rows =
        places.zip(values).map(|([t, x, y], value)| vec![t, x, y, value + sd * normal(random)]);
    write(&folder.join("log.csv"), &["t", "x", "y", field], rows)
}

fn even(first: f64, step: f64, count: u32) -> Vec<f64> {
    (0..count).map(|index| first + step * f64::from(index)).collect()
}

pub(super) fn plate(folder: &Path, random: &mut Random) -> io::Result<()> {
    std::fs::write(folder.join("plate.msh"), plate_mesh().map_err(io::Error::other)?)?;
    let truth = [
        "parameters.k_steel=45",
        "parameters.k_brass=120",
        "parameters.h=60",
        "method.cells=3",
        "method.dt=0.5",
    ];
    let grid = [even(20.0, 20.0, 15), even(-0.09, 0.06, 4), even(-0.04, 0.04, 3)];
    log(folder, &truth, grid, ("T", 0.1), random)
}

pub(super) fn reaction(folder: &Path, random: &mut Random) -> io::Result<()> {
    let truth = [
        "parameters.b=2.5",
        "fields.u.initial=1 + 0.4*cos(pi*x)*cos(pi*y)",
        "fields.v.initial=2.4 + 0.3*cos(pi*y)",
        "method.element=quadratic",
        "method.cells=16",
        "method.dt=0.02",
    ];
    log(
        folder,
        &truth,
        [even(0.25, 0.25, 24), even(0.1, 0.2, 5), even(0.1, 0.2, 5)],
        ("u", 0.02),
        random,
    )
}

/// The strain on top is the bending moment times half the depth, over EI.
pub(super) fn beam(folder: &Path, random: &mut Random) -> io::Result<()> {
    const REPEATS: u32 = 5;
    let stiffness = 200e9 * 0.05 * 0.06f64.powi(3) / 12.0;
    let row = |index: u32| {
        let x = 0.1 + 0.25 * f64::from(index / REPEATS);
        let moment = 800.0 * (2.0 - x) + 300.0 * (2.0 - x).powi(2) / 2.0;
        vec![x, 1e6 * 0.03 * moment / stiffness + normal(random)]
    };
    write(&folder.join("gauges.csv"), &["x", "microstrain"], (0..8 * REPEATS).map(row))
}
