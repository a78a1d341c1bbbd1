//! Data for the non-linear examples, by finite differences and Runge-Kutta steps.

use std::io::Result;
use std::path::Path;

use super::logs::write;
use crate::linalg::moved;
use crate::options::{Random, normal};

/// The states at `stops` times, `interval` apart, from the start on.
fn path(
    start: Vec<f64>,
    rate: impl Fn(&[f64]) -> Vec<f64>,
    (stops, interval): (usize, f64),
    steps: u32,
) -> Vec<Vec<f64>> {
    let h = interval / f64::from(steps);
    let step = |x: Vec<f64>, _| {
        let a = rate(&x);
        let b = rate(&moved(&x, &a, h / 2.0));
        let c = rate(&moved(&x, &b, h / 2.0));
        let d = rate(&moved(&x, &c, h));
        (0..x.len()).map(|i| x[i] + h / 6.0 * (a[i] + 2.0 * (b[i] + c[i]) + d[i])).collect()
    };
    std::iter::successors(Some(start), |x| Some((0..steps).fold(x.clone(), step)))
        .take(stops)
        .collect()
}

pub(super) fn lorenz_path(start: [f64; 3], times: (usize, f64)) -> Vec<Vec<f64>> {
    let rate = |s: &[f64]| {
        vec![10.0 * (s[1] - s[0]), s[0] * (28.0 - s[2]) - s[1], s[0] * s[1] - 8.0 / 3.0 * s[2]]
    };
    path(start.into(), rate, times, 20)
}

pub(super) fn lorenz(folder: &Path, random: &mut Random) -> Result<()> {
    let states =
        lorenz_path([5.0, 5.0, 25.0].map(|usual| usual + 2.0 * normal(random)), (400, 0.05));
    let row = |(stop, state): (usize, &Vec<f64>)| {
        vec![0.05 * stop as f64, state[0] + 0.5 * normal(random)]
    };
    write(&folder.join("log.csv"), &["t", "flow"], states.iter().enumerate().map(row))
}

/// u_t + u u_x + 20 u³ u_x + 0.01 u_xxx = 0, to fourth order in space.
pub(super) fn kdv(folder: &Path, random: &mut Random) -> Result<()> {
    const NODES: usize = 500;
    let dx = 20.0 / NODES as f64;
    let rate = |u: &[f64]| {
        let flux = Vec::from_iter(u.iter().map(|u| u * u / 2.0 + 5.0 * u.powi(4)));
        let at = |i: usize| {
            let across = |f: &[f64], k: usize| f[(i + k) % NODES] - f[(i + NODES - k) % NODES];
            let third =
                (8.0 * across(u, 2) - 13.0 * across(u, 1) - across(u, 3)) / (8.0 * dx.powi(3));
            (across(&flux, 2) - 8.0 * across(&flux, 1)) / (12.0 * dx) - 0.01 * third
        };
        (0..NODES).map(at).collect()
    };
    let start = (0..NODES).map(|i| -0.3 / (i as f64 * dx - 15.0).cosh().powi(2)).collect();
    let states = path(start, rate, (101, 0.1), 50);
    let rows = |every: usize| {
        let at = move |(stop, i): (usize, usize)| [0.1 * stop as f64, i as f64 * dx];
        let places = (0..states.len())
            .flat_map(move |stop| (0..NODES).step_by(every).map(move |i| (stop, i)));
        places
            .map(move |place| (at(place), place))
            .map(|([t, x], (stop, i))| vec![t, x, states[stop][i]])
    };
    write(&folder.join("truth.csv"), &["t", "x", "u"], rows(5))?;
    let read = |row: Vec<f64>| vec![row[0], row[1], row[2] + 0.001 * normal(random)];
    write(&folder.join("log.csv"), &["t", "x", "height"], rows(NODES / 20).map(read))
}
