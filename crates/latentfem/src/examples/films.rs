//! The examples' footage, drawn from exact solutions. `truth.npz` holds the field that was drawn.

use std::f64::consts::{PI, TAU};
use std::fs::File;
use std::io::{BufWriter, Result, Write};
use std::path::Path;

use latentfem_data::{NpzWriter, write_npy};
use rand::RngExt;

use crate::options::{Random, normal};

const SIDE: usize = 32;
const FRAMES: usize = 40;
const CLIPS: usize = 500;
const FEW_CLIPS: usize = 40;

/// A field at the picture's columns, for each frame of each clip.
struct Profiles(Vec<[f64; SIDE]>);

impl Profiles {
    /// Writes each clip's `starts`, under a header, and the values of `field(start, t, x)`.
    fn new<const N: usize>(
        folder: &Path,
        (header, starts): (&str, &[[f64; N]]),
        (dt, places): (f64, [f64; SIDE]),
        field: impl Fn([f64; N], f64, f64) -> f64,
    ) -> Result<Self> {
        write_starts(folder, header, starts)?;
        let frames = starts
            .iter()
            .flat_map(|&start| (0..FRAMES).map(move |frame| (start, frame as f64 * dt)));
        let profiles = Self(frames.map(|(start, t)| places.map(|x| field(start, t, x))).collect());
        let mut truth = NpzWriter::new(BufWriter::new(File::create(folder.join("truth.npz"))?));
        truth.add("x", &[SIDE], places)?;
        truth.add("u", &[starts.len(), FRAMES, SIDE], profiles.0.as_flattened().iter().copied())?;
        truth.finish()?;
        Ok(profiles)
    }

    /// The grey of every pixel, from a profile, a row and a column.
    fn pixels(
        &self,
        grey: impl Fn(&[f64; SIDE], usize, usize) -> f64 + Copy,
    ) -> impl Iterator<Item = f64> {
        self.0.iter().flat_map(move |profile| {
            (0..SIDE * SIDE).map(move |pixel| grey(profile, pixel / SIDE, pixel % SIDE))
        })
    }

    /// White below the curve. The picture's height runs from `bottom` to 1.
    fn side_view(&self, bottom: f64) -> impl Iterator<Item = f64> {
        self.pixels(move |profile, row, column| {
            f64::from(profile[column] > 1.0 - (1.0 - bottom) * (row as f64 + 0.5) / SIDE as f64)
        })
    }

    fn shape(&self) -> [usize; 4] {
        [self.0.len() / FRAMES, FRAMES, SIDE, SIDE]
    }
}

fn write_starts<const N: usize>(folder: &Path, header: &str, starts: &[[f64; N]]) -> Result<()> {
    let mut table = BufWriter::new(File::create(folder.join("starts.csv"))?);
    writeln!(table, "run,{header}")?;
    for (run, start) in starts.iter().enumerate() {
        writeln!(table, "{run},{}", start.map(|value| value.to_string()).join(","))?;
    }
    table.flush()
}

fn write(path: &Path, shape: &[usize], pixels: impl Iterator<Item = f64>) -> Result<()> {
    write_npy(
        File::create(path)?,
        shape,
        &Vec::from_iter(pixels.map(|grey| (255.0 * grey).round() as u8)),
    )
}

/// A bump carried round a ring of length 3, as its height decays.
fn bumps(
    folder: &Path,
    random: &mut Random,
    clips: usize,
    [speed, decay]: [f64; 2],
) -> Result<Profiles> {
    let starts: Vec<[f64; 1]> = (0..clips).map(|_| [random.random()]).collect();
    let places = std::array::from_fn(|column| 3.0 * column as f64 / SIDE as f64);
    Profiles::new(folder, ("m", &starts), (0.01, places), |[m], t, x| {
        (-((x - m - speed * t + 1.5).rem_euclid(3.0) - 1.5).powi(2) / 0.1 - decay * t).exp()
    })
}

fn from_the_side(folder: &Path, profiles: Profiles, bottom: f64) -> Result<()> {
    write(&folder.join("clips.npy"), &profiles.shape(), profiles.side_view(bottom))
}

pub(super) fn wave(folder: &Path, random: &mut Random) -> Result<()> {
    from_the_side(folder, bumps(folder, random, CLIPS, [4.0, 0.0])?, 0.0)
}

pub(super) fn fading_wave(folder: &Path, random: &mut Random) -> Result<()> {
    from_the_side(folder, bumps(folder, random, CLIPS, [4.4, 1.5])?, 0.0)
}

pub(super) fn one_wave(folder: &Path, random: &mut Random) -> Result<()> {
    let profiles = bumps(folder, random, 1, [4.0, 0.0])?;
    write(&folder.join("clips.npy"), &profiles.shape()[1..], profiles.side_view(0.0))
}

/// Each row is the profile, shifted sideways by a cosine of the row.
pub(super) fn wave_from_above(folder: &Path, random: &mut Random) -> Result<()> {
    let profiles = bumps(folder, random, CLIPS, [4.0, 0.0])?;
    let shifts: [usize; SIDE] =
        std::array::from_fn(|row| (SIDE as f64 - 3.0 * (0.1 * row as f64).cos()).round() as usize);
    write(
        &folder.join("clips.npy"),
        &profiles.shape(),
        profiles.pixels(|profile, row, column| profile[(column + shifts[row]) % SIDE]),
    )
}

/// Blotches that repeat nowhere in the picture, between 0.05 and 0.55.
fn texture(row: usize, column: usize) -> f64 {
    let (y, x) = (row as f64, column as f64);
    0.3 + 0.15 * (0.9 * x + 0.3 * y).sin() * (0.7 * y - 0.2 * x).cos()
        + 0.1 * (0.31 * x - 0.23 * y).sin()
}

/// Missing frames need NaN, so these are not bytes.
pub(super) fn noisy_wave(folder: &Path, random: &mut Random) -> Result<()> {
    let profiles = bumps(folder, random, CLIPS / 2, [4.0, 0.0])?;
    let mut missing = false;
    let pixels = profiles.side_view(0.0).zip((0..SIDE * SIDE).cycle()).map(|(lit, pixel)| {
        missing = if pixel == 0 { random.random_bool(0.25) } else { missing };
        let grey =
            0.9 * lit + (1.0 - lit) * texture(pixel / SIDE, pixel % SIDE) + 0.2 * normal(random);
        if missing { f64::NAN } else { grey.clamp(0.0, 1.0) }
    });
    let mut file = NpzWriter::new(BufWriter::new(File::create(folder.join("clips.npz"))?));
    file.add("frames", &profiles.shape(), pixels)?;
    file.finish().map(drop)
}

/// Two sine modes on [0, 1] with random heights, each scaled by `history(mode, t)`.
fn modes(
    folder: &Path,
    random: &mut Random,
    second: f64,
    history: impl Fn(f64, f64) -> f64,
) -> Result<Profiles> {
    let starts: Vec<_> = (0..CLIPS / 2)
        .map(|_| [random.random_range(0.4..0.75), random.random_range(-0.12..0.24)])
        .collect();
    let places = std::array::from_fn(|column| (column as f64 + 0.5) / SIDE as f64);
    let mode = |number: f64, t: f64, x: f64| history(PI * number, t) * (PI * number * x).sin();
    Profiles::new(folder, ("a,b", &starts), (0.025, places), |[a, b], t, x| {
        a * mode(1.0, t, x) + b * mode(second, t, x)
    })
}

pub(super) fn heat(folder: &Path, random: &mut Random) -> Result<()> {
    from_the_side(folder, modes(folder, random, 3.0, |k, t| (-0.1 * k * k * t).exp())?, 0.0)
}

pub(super) fn string(folder: &Path, random: &mut Random) -> Result<()> {
    from_the_side(folder, modes(folder, random, 2.0, |k, t| (2.0 * k * t).cos())?, -1.0)
}

/// Of u_t + 6 u u_x + 0.025 u_xxx = 0, round a ring of length 3.
pub(super) fn solitons(folder: &Path, random: &mut Random) -> Result<()> {
    let start = |_| {
        let height: f64 = random.random_range(0.5..0.95);
        [height, (20.0 * height).sqrt(), random.random_range(0.0..3.0)]
    };
    let (starts, places) = (
        Vec::from_iter((0..FEW_CLIPS).map(start)),
        std::array::from_fn(|column| 3.0 * column as f64 / SIDE as f64),
    );
    let soliton = |[h, k, m]: [f64; 3], t: f64, x: f64| {
        h / (k * ((x - m - 2.0 * h * t + 1.5).rem_euclid(3.0) - 1.5)).cosh().powi(2)
    };
    from_the_side(
        folder,
        Profiles::new(folder, ("h,k,m", &starts), (0.025, places), soliton)?,
        -0.1,
    )
}

/// Three modes of a square plate, whose brightness rises ever more slowly with its heat.
pub(super) fn heat_from_above(folder: &Path, random: &mut Random) -> Result<()> {
    let starts = Vec::from_iter(
        (0..FEW_CLIPS)
            .map(|_| [0.4..0.8, -0.2..0.2, -0.2..0.2].map(|range| random.random_range(range))),
    );
    write_starts(folder, "a,b,c", &starts)?;
    let centre = |index: usize| (index as f64 + 0.5) / SIDE as f64;
    let grey = |index: usize| {
        let ([a, b, c], t) = (
            starts[index / (FRAMES * SIDE * SIDE)],
            0.05 * (index / (SIDE * SIDE) % FRAMES) as f64,
        );
        let (x, y) = (PI * centre(index % SIDE), PI * (1.0 - centre(index / SIDE % SIDE)));
        let mode = |i: f64, j: f64| {
            (i * x).sin() * (j * y).sin() * (-0.02 * PI * PI * (i * i + j * j) * t).exp()
        };
        let heat = a * mode(1.0, 1.0) + b * mode(2.0, 1.0) + c * mode(1.0, 2.0);
        0.15 + 0.85 * (1.2 * heat).tanh() + 0.02 * normal(random)
    };
    let shape = [FEW_CLIPS, FRAMES, SIDE, SIDE];
    write(&folder.join("clips.npy"), &shape, (0..shape.iter().product()).map(grey))
}

pub(super) fn lorenz(folder: &Path, random: &mut Random) -> Result<()> {
    let path = super::flows::lorenz_path([1.0 + normal(random), 1.0, 25.0], (20 + FEW_CLIPS, 1.3));
    let starts = Vec::from_iter(path[20..].iter().map(|state| [state[0], state[1], state[2]]));
    write_starts(folder, "x0,y0,z0", &starts)?;
    let states = starts.iter().flat_map(|&start| super::flows::lorenz_path(start, (FRAMES, 0.025)));
    let bead =
        |state: Vec<f64>| disc([SIDE; 2], [15.5 + 0.6 * state[0], 29.5 - 0.55 * state[2]], 2.5);
    let pixels = states.flat_map(bead).map(|depth| (depth + 0.5).clamp(0.0, 1.0));
    write(&folder.join("clips.npy"), &[FEW_CLIPS, FRAMES, SIDE, SIDE], pixels)
}

/// How far inside a disc each pixel of a picture lies.
fn disc([height, width]: [usize; 2], [x, y]: [f64; 2], radius: f64) -> impl Iterator<Item = f64> {
    (0..height * width)
        .map(move |pixel| radius - ((pixel % width) as f64 - x).hypot((pixel / width) as f64 - y))
}

fn ball_at(centre: [f64; 2]) -> impl Iterator<Item = f64> {
    disc([SIDE; 2], centre, 3.0).map(|depth| f64::from(depth > 0.0))
}

pub(super) fn ball(folder: &Path, random: &mut Random) -> Result<()> {
    const PICTURES: usize = 6000;
    let pixels =
        (0..PICTURES).flat_map(|_| ball_at([(); 2].map(|()| random.random_range(3.0..28.0))));
    write(&folder.join("pictures.npy"), &[PICTURES, SIDE, SIDE], pixels)
}

pub(super) fn circling(folder: &Path, random: &mut Random) -> Result<()> {
    let pixels = (0..CLIPS / 2).flat_map(|_| {
        let (radius, phase) = (random.random_range(6.0..12.0), random.random_range(0.0..TAU));
        let angles = (0..FRAMES).map(move |frame| phase + 0.2 * frame as f64);
        angles.flat_map(move |angle| {
            ball_at([angle.cos(), angle.sin()].map(|part| 15.5 + radius * part))
        })
    });
    write(&folder.join("clips.npy"), &[CLIPS / 2, FRAMES, SIDE, SIDE], pixels)
}

/// A blue bob before a brown wall, at 25 frames a second.
pub(super) fn pendulum(folder: &Path, random: &mut Random) -> Result<()> {
    const SHAPE: [usize; 4] = [300, 24, 48, 3];
    let (phase, mut pixels) = (random.random_range(0.0..TAU), vec![]);
    for t in (0..SHAPE[0]).map(|frame| 0.04 * frame as f64) {
        let angle = 0.15 * (-0.02 * t).exp() * ((9.81f64 / 0.5).sqrt() * t + phase).cos();
        let centre = [23.5 + 110.0 * angle.sin(), 110.0 * angle.cos() - 96.0];
        for (pixel, depth) in disc([SHAPE[1], SHAPE[2]], centre, 3.0).enumerate() {
            let (cover, wall) =
                ((depth + 0.5).clamp(0.0, 1.0), 0.7 + texture(pixel / SHAPE[2], pixel % SHAPE[2]));
            let colours = [(0.1, 0.7), (0.25, 0.55), (0.6, 0.4)];
            pixels.extend(colours.map(|(bob, brown)| {
                cover * bob + (1.0 - cover) * wall * brown + 0.02 * normal(random)
            }));
        }
    }
    write(&folder.join("clips.npy"), &SHAPE, pixels.into_iter())
}
