//! Sensor logs for the examples, from exact solutions and finite differences.

use std::f64::consts::{PI, TAU};
use std::io;
use std::path::Path;

use faer::c64;

use crate::options::{Random, normal};

pub(super) fn write(
    path: &Path,
    header: &[&str],
    rows: impl IntoIterator<Item = Vec<f64>>,
) -> io::Result<()> {
    let mut writer = csv::Writer::from_path(path)?;
    writer.write_record(header)?;
    for row in rows {
        writer.serialize(Vec::from_iter(row.iter().map(|value| (value * 1e5).round() / 1e5)))?;
    }
    writer.flush()
}

/// T_t = D T_xx - h (T - 20), long after one end began to swing about 25.
pub(super) fn rod(folder: &Path, random: &mut Random) -> io::Result<()> {
    const LENGTH: f64 = 0.05;
    let (diffusivity, loss, frequency) = (9.7e-5, 0.02, TAU / 40.0);
    let wave = |x: f64, t: f64, frequency: f64| {
        let k = (c64::new(loss, frequency) / diffusivity).sqrt();
        ((k * (LENGTH - x)).cosh() / (k * LENGTH).cosh() * c64::cis(frequency * t)).re
    };
    let truth = |x, t| 20.0 + 5.0 * wave(x, t, 0.0) + 2.0 * wave(x, t, frequency);
    let mut zeros = [0; 5].map(|_| 0.05 * normal(random));
    let row = |index: u32| {
        let t = 0.5 * f64::from(index);
        let mut row = vec![t, truth(0.0, t)];
        for (zero, sensor) in zeros.iter_mut().zip(1..) {
            *zero += 0.002 * normal(random);
            row.push(truth(0.01 * f64::from(sensor), t) + *zero + 0.01 * normal(random));
        }
        match index {
            150..=153 => row[1] = -999.0,
            90 | 310 => row[3] += 3.0,
            _ => {}
        }
        row
    };
    write(
        &folder.join("log.csv"),
        &["t", "heater", "T1", "T2", "T3", "T4", "T5"],
        (0..480).map(row),
    )
}

pub(super) fn steady(folder: &Path, random: &mut Random) -> io::Result<()> {
    const REPEATS: u32 = 5;
    let row = |index: u32| {
        let x = f64::from(index / REPEATS + 1) / 20.0;
        let bump = 0.012 * (-((x - 0.7) / 0.1).powi(2)).exp();
        vec![x, 0.8 * x * (1.0 - x) / 2.0 + bump + 0.002 * normal(random)]
    };
    write(&folder.join("gauges.csv"), &["x", "value"], (0..19 * REPEATS).map(row))
}

pub(super) fn layers(folder: &Path, random: &mut Random) -> io::Result<()> {
    const CELLS: usize = 100;
    const STEPS: u32 = 250;
    let (dx, dt) = (1.0 / CELLS as f64, 0.05 / f64::from(STEPS));
    let conductivity = |cell: usize| 0.1 * (0.6 * (TAU * (cell as f64 + 0.5) * dx).sin()).exp();
    let (mut u, mut rows) = (vec![0.0; CELLS + 1], vec![]);
    for step in 1..=80 * STEPS {
        let flux = |cell: usize| conductivity(cell) * (u[cell + 1] - u[cell]) / dx;
        let (fluxes, t) = (Vec::from_iter((0..CELLS).map(flux)), f64::from(step) * dt);
        (1..CELLS).for_each(|node| u[node] += dt * (fluxes[node] - fluxes[node - 1]) / dx);
        (u[0], u[CELLS]) = ((TAU * t).sin(), 1.0 - (PI * t).cos());
        for node in (10..CELLS).step_by(16).filter(|_| step % STEPS == 0) {
            rows.push(vec![t, node as f64 * dx, u[node] + 0.02 * normal(random)]);
        }
    }
    write(&folder.join("log.csv"), &["t", "x", "value"], rows)
}
