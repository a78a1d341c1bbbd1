//! Frames in the networks' layout, and what is usual in them.

use std::cell::RefCell;

use latentfem_data::Frames;
use latentfem_lang::schema::Network;
use latentfem_report::Picture;
use serde::{Deserialize, Serialize};

use super::Design;
use crate::linalg::{mean, quantile};

/// A film's statistics come from this many of its frames.
const SAMPLE_SIZE: usize = 199;

/// What stays put in a film.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Scene {
    /// The mean frame.
    pub mean: Vec<f32>,
    /// The encoder sees gain × (frame − background).
    background: Vec<f32>,
    gain: f32,
    /// NaN for the values that the decoder is not asked for, and zero for the rest.
    blind_spots: Vec<f32>,
    pub meters: Vec<(usize, f32)>,
}

#[derive(Clone, Copy)]
pub(super) struct Pixels<'a> {
    pub design: &'a Design,
    pub frames: &'a Frames,
    /// Values of a frame that show only the light, with their usual levels.
    pub meters: &'a [(usize, f32)],
}

impl<'a> Pixels<'a> {
    pub fn new(design: &'a Design, frames: &'a Frames) -> Self {
        Self { design, frames, meters: &[] }
    }

    /// Writes a frame: in [0, 1], and NaN where it is hidden.
    pub fn fill(&self, frame: usize, values: &mut [f32]) {
        latentfem_interrupt::poll();
        self.arrange(frame, values);
        let ratios = self.meters.iter().map(|&(index, usual)| f64::from(values[index] / usual));
        let exposure = quantile(ratios.filter(|ratio| !ratio.is_nan()).collect(), 0.5) as f32;
        if exposure > 0.1 {
            values.iter_mut().for_each(|value| *value = (*value / exposure).clamp(0.0, 1.0));
        }
    }

    fn arrange(&self, frame: usize, values: &mut [f32]) {
        thread_local!(static SOURCE: RefCell<Vec<f32>> = RefCell::default());
        let &Frames { height, width, channels, .. } = self.frames;
        let (colours, tile) = (self.design.framing.colours, self.design.tile());
        if channels == colours && tile == [1, 1] {
            return self.frames.fill(frame, values);
        }
        SOURCE.with_borrow_mut(|source| {
            source.resize(height * width * channels, 0.0);
            self.frames.fill(frame, source);
            if channels != colours {
                let grey = |pixel: &[f32]| pixel.iter().sum::<f32>() / channels as f32;
                *source = source
                    .chunks(channels)
                    .flat_map(|pixel| std::iter::repeat_n(grey(pixel), colours))
                    .collect();
            }
            // Within each band of rows, the tiles' parts change places.
            let band = tile[0] * width * colours;
            for (source, values) in source.chunks(band).zip(values.chunks_mut(band)) {
                transpose(source, tile[0], tile[1] * colours, values);
            }
        });
    }

    pub fn frame(&self, frame: usize) -> Vec<f32> {
        let mut values = vec![0.0; self.design.frame().len()];
        self.fill(frame, &mut values);
        values
    }

    /// Frames from all over the film.
    pub fn sample(&self) -> Vec<usize> {
        spread_through(&Vec::from_iter(
            (0..self.frames.len()).filter(|&frame| !self.frames.is_missing(frame)),
        ))
    }

    pub fn is_still(&self) -> bool {
        let mut frames = self.sample().into_iter().map(|frame| self.frame(frame));
        frames.next().is_none_or(|first| !frames.any(|frame| squared_error(&frame, &first) > 0.0))
    }

    pub fn scene(&self) -> Scene {
        let frames: Vec<Vec<f32>> =
            self.sample().into_iter().map(|frame| self.frame(frame)).collect();
        let shape = self.design.frame();
        let seen = |index: usize| {
            frames.iter().map(move |frame| f64::from(frame[index])).filter(|value| !value.is_nan())
        };
        let each = |statistic: &dyn Fn(usize) -> f64| -> Vec<f32> {
            (0..shape.len())
                .map(statistic)
                .map(|value| if value.is_nan() { 0.5 } else { value as f32 })
                .collect()
        };
        let background = match self.design.network {
            // One background for all tiles, so that the encoder treats them alike.
            Network::Mesh => {
                let row =
                    |channel| mean((channel..shape.len()).step_by(shape.channels).flat_map(seen));
                let rows: Vec<f64> = (0..shape.channels).map(row).collect();
                each(&|index| rows[index % shape.channels])
            }
            Network::Objects => each(&|index| quantile(seen(index).collect(), 0.5)),
            _ => vec![0.0; shape.len()],
        };
        let squares = background.iter().enumerate().flat_map(|(index, &usual)| {
            seen(index).map(move |value| (value - f64::from(usual)).powi(2))
        });
        let gain = if self.design.is_geometric() {
            mean(squares).max(1e-10).sqrt().recip() as f32
        } else {
            1.0
        };
        Scene {
            mean: each(&|index| mean(seen(index))),
            background,
            gain,
            blind_spots: vec![],
            meters: vec![],
        }
    }

    /// A frame's usual Bernoulli loss against the mean frame, and against itself.
    pub fn loss_range(&self, scene: &Scene) -> [f64; 2] {
        let loss = |y: f32, p: f32| {
            let (y, p) = (f64::from(y), f64::from(p).clamp(1e-6, 1.0 - 1e-6));
            -y * p.ln() - (1.0 - y) * (1.0 - p).ln()
        };
        let (sample, mut range) = (self.sample(), [0.0; 2]);
        for mut values in sample.iter().map(|&frame| self.frame(frame)) {
            scene.mask(&mut values);
            for (&value, &mean) in values.iter().zip(&scene.mean).filter(|pair| !pair.0.is_nan()) {
                range = [range[0] + loss(value, mean), range[1] + loss(value, value)];
            }
        }
        range.map(|total| total / sample.len() as f64)
    }
}

impl Scene {
    /// Leaves these values out of the decoder's target, and measures each frame's exposure by them.
    pub fn ignore(&mut self, values: &[usize]) {
        let meters =
            spread_through(values).into_iter().map(|index| (index, self.background[index]));
        self.meters = meters.filter(|meter| (0.1..0.9).contains(&meter.1)).collect();
        if self.meters.len() < SAMPLE_SIZE / 4 {
            self.meters.clear();
        }
        self.blind_spots = vec![0.0; self.mean.len()];
        values.iter().for_each(|&index| self.blind_spots[index] = f32::NAN);
    }

    /// Turns a frame into the decoder's target.
    pub fn mask(&self, values: &mut [f32]) {
        values.iter_mut().zip(&self.blind_spots).for_each(|(value, spot)| *value += spot);
    }

    /// Turns a frame into the encoder's input. Hidden pixels show the background.
    pub fn standardise(&self, values: &mut [f32]) {
        for (value, usual) in values.iter_mut().zip(&self.background) {
            *value = if value.is_nan() { 0.0 } else { (*value - usual) * self.gain };
        }
    }
}

impl Design {
    /// A frame in the networks' layout, upright again.
    pub(super) fn picture(&self, values: &[f32]) -> Picture {
        let ([height, width], channels) = (self.framing.size, self.framing.colours);
        let mut pixels = vec![0.0; values.len()];
        let ([tall, wide], tiles) = (self.tile(), self.frame().width);
        let band = tall * width * channels;
        for (values, pixels) in values.chunks(band).zip(pixels.chunks_mut(band)) {
            transpose(values, tiles, wide * channels, pixels);
        }
        Picture { height, width, channels, pixels }
    }
}

/// A sample of these indices. The golden ratio keeps it out of step with any period.
pub(super) fn spread_through(frames: &[usize]) -> Vec<usize> {
    if frames.len() <= SAMPLE_SIZE {
        return frames.to_vec();
    }
    let share = |count: usize| (count as f64 * 0.618_033_988_749_895).fract();
    (0..SAMPLE_SIZE).map(|count| frames[(share(count) * frames.len() as f64) as usize]).collect()
}

/// The mean over the pixels that are not hidden.
pub(super) fn squared_error(frame: &[f32], guess: &[f32]) -> f64 {
    mean(
        frame
            .iter()
            .zip(guess)
            .map(|(a, b)| f64::from(a - b).powi(2))
            .filter(|square| !square.is_nan()),
    )
}

/// Of a matrix whose entries are runs of `length` values.
fn transpose(source: &[f32], rows: usize, length: usize, target: &mut [f32]) {
    fn pixels<const LENGTH: usize>(source: &[f32], rows: usize, target: &mut [f32]) {
        let (source, target) = (source.as_chunks::<LENGTH>().0, target.as_chunks_mut::<LENGTH>().0);
        let columns = source.len() / rows;
        for (column, line) in target.chunks_exact_mut(rows).enumerate() {
            line.iter_mut()
                .zip(source.chunks_exact(columns))
                .for_each(|(pixel, row)| *pixel = row[column]);
        }
    }
    match length {
        1 => pixels::<1>(source, rows, target),
        2 => pixels::<2>(source, rows, target),
        3 => pixels::<3>(source, rows, target),
        _ => pixels::<6>(source, rows, target),
    }
}
