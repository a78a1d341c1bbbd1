//! Looping GIFs. All frames share one palette, which is quick and keeps still areas from flickering.

use color_quant::NeuQuant;
use image::imageops::{FilterType, resize};
use image::{Pixel, RgbImage};

use crate::{Animation, Error, Picture};

/// Pixels from which the palette is learned.
const SAMPLES: u64 = 60_000;
/// A large prime, so that the samples scatter over frames of any size.
const STRIDE: u64 = 2_654_435_761;

impl Animation {
    /// Encodes a looping GIF the size of the largest frame. The format times frames in hundredths
    /// of a second, and viewers honour no fewer than two.
    pub fn gif(&self) -> Result<Vec<u8>, Error> {
        let mut frames: Vec<RgbImage> = self.frames.iter().map(Picture::image).collect();
        let largest = frames.iter().max_by_key(|frame| frame.len()).ok_or(Error::NoFrames)?;
        let (width, height) = largest.dimensions();
        let (Ok(across), Ok(down)) = (u16::try_from(width), u16::try_from(height)) else {
            return Err(Error::FramesTooLarge { width, height });
        };
        for frame in frames.iter_mut().filter(|frame| frame.dimensions() != (width, height)) {
            *frame = resize(frame, width, height, FilterType::Nearest);
        }
        let palette = palette(&frames);
        let delay = ((self.seconds_per_frame * 100.0).round() as u16).max(2);
        let mut encoder = gif::Encoder::new(Vec::new(), across, down, &palette.color_map_rgb())?;
        encoder.set_repeat(gif::Repeat::Infinite)?;
        for frame in &frames {
            let buffer = frame.pixels().map(|p| palette.index_of(&p.to_rgba().0) as u8).collect();
            let frame = gif::Frame { width: across, height: down, delay, buffer, ..<_>::default() };
            encoder.write_frame(&frame)?;
        }
        Ok(encoder.into_inner()?)
    }
}

/// Learns 256 colours from frames of one size.
fn palette(frames: &[RgbImage]) -> NeuQuant {
    let (width, count) = (u64::from(frames[0].width()), frames.len() as u64);
    let area = width * u64::from(frames[0].height());
    let samples: Vec<u8> = (0..SAMPLES)
        .map(|i| i * STRIDE % (count * area))
        .map(|i| frames[(i / area) as usize][((i % width) as u32, (i % area / width) as u32)])
        .flat_map(|pixel| pixel.to_rgba().0)
        .collect();
    NeuQuant::new(1, 256, &samples)
}
