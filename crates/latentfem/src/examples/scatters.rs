//! Scattered readings for the neural engine's examples.

use std::f64::consts::PI;
use std::io;
use std::path::Path;

use rand::RngExt;

use super::logs::write;
use crate::options::{Random, normal};

pub(super) fn ends(folder: &Path, random: &mut Random) -> io::Result<()> {
    let rows = [[-1.0; 20], [1.0; 20]].concat().into_iter().map(|x| vec![x, 0.05 * normal(random)]);
    write(&folder.join("ends.csv"), &["x", "value"], rows)
}

pub(super) fn edges(folder: &Path, random: &mut Random) -> io::Result<()> {
    let row = |index: usize| {
        let share: f64 = random.random();
        let x = 2.0 * share - 1.0;
        let delta = 0.1 * normal(random) * (-3.0 * x.abs()).exp();
        match index {
            0..100 => vec![0.0, x, delta - (PI * (x + 2.0 * delta)).sin()],
            100..150 => vec![share, -1.0, 0.0],
            _ => vec![share, 1.0, 0.0],
        }
    };
    write(&folder.join("edges.csv"), &["t", "x", "value"], (0..200).map(row))
}

/// With K = 8 exp(u / 4) and a flux of one, 32 exp(u / 4) falls by one for each unit of x.
pub(super) fn wells(folder: &Path, random: &mut Random) -> io::Result<()> {
    let row = |_| {
        let [x, y] = [(); 2].map(|()| random.random_range(0.0..10.0));
        let pressure = 4.0 * f64::ln((-2.5f64).exp() + (10.0 - x) / 32.0);
        vec![x, y, pressure + 0.08 * normal(random)]
    };
    write(&folder.join("wells.csv"), &["x", "y", "pressure"], (0..1000).map(row))
}

pub(super) fn samples(folder: &Path, random: &mut Random) -> io::Result<()> {
    let row = |_| {
        let x: f64 = random.random_range(-1.0..1.0);
        let waves =
            [(2.0, 2.0), (8.0, 1.0), (0.5, 16.0)].map(|(size, rate)| size * (rate * PI * x).sin());
        vec![x, waves.iter().sum::<f64>() + 0.3 * normal(random)]
    };
    write(&folder.join("samples.csv"), &["x", "value"], (0..100).map(row))
}
