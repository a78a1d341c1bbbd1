//! Frames as readings: each latent value is a sensor of the state-space model.

use std::ops::Range;

use latentfem_lang::schema::Network;
use rayon::prelude::*;

use super::Design;
use super::coder::Coder;
use super::pixels::Pixels;
use crate::error::{Fault, Result};
use crate::input::{Channel, Evidence, Film, Record, Study};
use crate::linalg::{dot, quantile};

/// A column is not read if its hidden rows carry more than this share of the picture's variance.
const MOST_HIDDEN: f32 = 0.1;
/// An object is taken as hidden where less than this share of its usual contrast shows.
const LEAST_VISIBLE: f64 = 0.25;

/// Where the frames are among a study's readings.
pub(super) struct Reel {
    /// The channels of the latent values, which follow the sensors'.
    pub channels: Range<usize>,
    /// For each record, the (stop, frame) of each frame in order.
    pub shots: Vec<Vec<(usize, usize)>>,
}

impl Reel {
    /// Adds a reading for each latent value of each frame: zero until it is encoded, and NaN where
    /// it cannot be seen.
    pub fn attach(evidence: &mut Evidence, film: &Film, design: &Design) -> Self {
        let (first, observation) = (evidence.channels.len(), film.observation);
        let site = |index: usize| [design.sites[index], design.ordinates.get(index).copied(), None];
        let is_inside = Vec::from_iter(
            (0..design.sites.len())
                .map(|index| design.sites[index].is_none() || film.is_on_the_mesh(site(index))),
        );
        // A tile off the mesh is never read, so any place on it will do.
        let spare = is_inside.iter().position(|&inside| inside).unwrap_or_default();
        let channel = |(index, &inside): (usize, &bool)| {
            let [x, y, z] = site(if inside { index } else { spare });
            (0..design.depth).map(move |value| Channel { observation, value, x, y, z })
        };
        evidence.channels.extend(is_inside.iter().enumerate().flat_map(channel));
        let channels = first..evidence.channels.len();
        let sight = Sight::new(Pixels::new(design, &film.frames));
        let attach = |record: &mut Record| {
            let shots = shots(record, film);
            let mut joined = record.emptied();
            let mut remaining = shots.iter().peekable();
            for (stop, &time) in record.times.iter().enumerate() {
                joined.push(time, record.copy_of(stop));
                while let Some(&(_, frame)) = remaining.next_if(|shot| shot.0 == stop) {
                    let values = sight.sites(frame).into_iter().zip(&is_inside).flat_map(
                        |(seen, &inside)| {
                            std::iter::repeat_n(
                                if seen && inside { 0.0 } else { f64::NAN },
                                design.depth,
                            )
                        },
                    );
                    joined.push(time, (first as u32..).zip(values));
                }
            }
            *record = joined.compact();
            shots
        };
        Self { shots: evidence.records.par_iter_mut().map(attach).collect(), channels }
    }

    /// For a study that holds this film's latent readings already.
    pub fn find(study: &Study, film: &Film) -> Self {
        let shots = study.evidence.records.iter().map(|record| shots(record, film)).collect();
        Self { channels: Self::channels_of(study), shots }
    }

    /// The channels of a study that holds latent readings already.
    pub fn channels_of(study: &Study) -> Range<usize> {
        let channels = &study.evidence.channels;
        let is_sensor =
            |channel: &Channel| !study.problem().observations[channel.observation].decoded;
        channels.partition_point(is_sensor)..channels.len()
    }

    /// The frames at some of a record's stops.
    pub fn frames(&self, run: usize, stops: Range<usize>) -> Vec<usize> {
        let shots = &self.shots[run];
        let [from, to] =
            [stops.start, stops.end].map(|stop| shots.partition_point(|shot| shot.0 < stop));
        shots[from..to].iter().map(|shot| shot.1).collect()
    }

    /// Refuses a film of which `domain.t` and the gaps leave fewer than this many frames.
    pub fn check(&self, film: &Film, fewest: usize) -> Result<()> {
        let mut present =
            self.shots.iter().flatten().filter(|(_, frame)| !film.frames.is_missing(*frame));
        let fault = Fault::Unsuited(
            "there are too few frames to work with; check domain.t against the frames' times",
        );
        present
            .nth(fewest - 1)
            .map(drop)
            .ok_or_else(|| fault.at_key(&["data", &film.table, "file"]))
    }

    pub fn is_latent(&self, channel: u32) -> bool {
        self.channels.contains(&(channel as usize))
    }

    /// Sets the latent readings of these records, or stretches, to the encoder's means.
    pub fn encode(&self, records: &mut [Record], coder: &Coder, film: &Film) -> Result<()> {
        for records in records.chunks_mut(256) {
            let frames: Vec<usize> =
                records.iter().flat_map(|record| frames_of(record, film)).collect();
            let readings = records
                .iter_mut()
                .flat_map(|record| record.values.iter_mut().zip(&record.channels));
            let latent = readings.filter(|(_, channel)| self.is_latent(**channel));
            for ((value, _), code) in latent.zip(coder.encode(&film.frames, &frames)?) {
                *value = if value.is_nan() { f64::NAN } else { code };
            }
        }
        Ok(())
    }
}

/// The frames of a record, or of a stretch of it.
pub(super) fn frames_of(record: &Record, film: &Film) -> Vec<usize> {
    shots(record, film).into_iter().map(|(_, frame)| frame).collect()
}

fn shots(record: &Record, film: &Film) -> Vec<(usize, usize)> {
    let frames = film.frames.clips[record.run].frames.clone().zip(&film.times[record.run]);
    let mut shots: Vec<_> =
        frames.filter_map(|(frame, &time)| Some((stop_at(record, time)?, frame))).collect();
    shots.sort_unstable();
    shots
}

/// The stop at this time, unless `domain.t` leaves it out.
fn stop_at(record: &Record, time: f64) -> Option<usize> {
    let slack = 1e-12 * record.start.abs().max(record.end().abs());
    let stop = record.times.partition_point(|&own| own < time - slack);
    record.times.get(stop).is_some_and(|&own| own <= time + slack).then_some(stop)
}

/// Judges which sites of a frame can be read when some of its pixels are hidden.
struct Sight<'a> {
    pixels: Pixels<'a>,
    rule: Rule,
}

enum Rule {
    Everything,
    /// The share of the variance in each of a column's values.
    Columns(Vec<f32>),
    Contrast {
        scene: super::pixels::Scene,
        least: f64,
    },
}

impl<'a> Sight<'a> {
    fn new(pixels: Pixels<'a>) -> Self {
        let sample = || pixels.sample().into_iter().map(|frame| pixels.frame(frame));
        let rule = match pixels.design.network {
            _ if !pixels.frames.has_hidden_pixels() => Rule::Everything,
            Network::Mesh => {
                let (mean, mut shares) =
                    (pixels.scene().mean, vec![0.0; pixels.design.frame().channels]);
                for frame in sample() {
                    for (index, (value, mean)) in
                        frame.iter().zip(&mean).enumerate().filter(|(_, pair)| !pair.0.is_nan())
                    {
                        let row = index % shares.len();
                        shares[row] += (value - mean).powi(2);
                    }
                }
                let total: f32 = shares.iter().sum();
                Rule::Columns(
                    shares.iter().map(|share| share / total.max(f32::MIN_POSITIVE)).collect(),
                )
            }
            Network::Objects => {
                let scene = pixels.scene();
                let least = LEAST_VISIBLE
                    * quantile(sample().map(|frame| contrast(&scene, frame)).collect(), 0.75);
                Rule::Contrast { scene, least }
            }
            _ => Rule::Everything,
        };
        Self { pixels, rule }
    }

    fn sites(&self, frame: usize) -> Vec<bool> {
        let all = |seen| vec![seen; self.pixels.design.sites.len()];
        match &self.rule {
            _ if self.pixels.frames.is_missing(frame) => all(false),
            Rule::Everything => all(true),
            Rule::Columns(shares) => {
                let hidden = |column: &[f32]| {
                    column
                        .iter()
                        .zip(shares)
                        .filter(|(value, _)| value.is_nan())
                        .map(|(_, share)| share)
                        .sum::<f32>()
                };
                self.pixels
                    .frame(frame)
                    .chunks(shares.len())
                    .map(|column| hidden(column) <= MOST_HIDDEN)
                    .collect()
            }
            Rule::Contrast { scene, least } => {
                all(contrast(scene, self.pixels.frame(frame)) >= *least)
            }
        }
    }
}

/// Fourth powers, so that one object outweighs the noise in all the other pixels.
fn contrast(scene: &super::pixels::Scene, mut frame: Vec<f32>) -> f64 {
    scene.standardise(&mut frame);
    let squares: Vec<f64> = frame.iter().map(|&value| f64::from(value * value)).collect();
    dot(&squares, &squares)
}
