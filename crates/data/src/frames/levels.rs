//! Which values become black and white, and how many bytes a sample takes.

use std::path::Path;

use super::source::{Event, Reel};
use super::{FrameOptions, Picture};
use crate::array::Kind;
use crate::error::{Error, Result};

pub(super) const BYTE_RANGE: [f64; 2] = [0.0, 255.0];
const UNIT_RANGE: [f64; 2] = [0.0, 1.0];
/// Floats take two bytes a sample up to this many samples, and one beyond.
const MOST_FINE_SAMPLES: usize = 1 << 24;

#[derive(Clone, Copy)]
pub(super) struct Levels {
    pub range: [f64; 2],
    pub depth: usize,
}

/// What a first pass over the pictures finds.
struct Survey {
    low: f64,
    high: f64,
    floats: bool,
    bytes_only: bool,
    /// Roughly how many will be kept after scaling.
    samples: usize,
}

impl Survey {
    fn add(&mut self, picture: &Picture, most_pixels: usize, values: &mut Vec<f64>) {
        let pixels = picture.size[0] * picture.size[1];
        self.floats |= picture.element.kind == Kind::Float;
        self.bytes_only &= picture.element.is_byte();
        self.samples += pixels.min(most_pixels) * picture.colours();
        for first in (0..pixels).step_by(4096) {
            picture.decode(first..pixels.min(first + 4096), values);
            for &value in values.iter() {
                if (value < self.low || value > self.high) && value.is_finite() {
                    (self.low, self.high) = (self.low.min(value), self.high.max(value));
                }
            }
        }
    }

    fn within(&self, [low, high]: [f64; 2]) -> bool {
        low <= self.low && self.high <= high
    }
}

impl Levels {
    pub fn find(path: &Path, reels: &[Reel], options: &FrameOptions) -> Result<Self> {
        if options.range.is_some_and(|[low, high]| !(low < high && (high - low).is_finite())) {
            let problem = "must be a low value and a higher one".to_owned();
            return Err(Error::FrameOption { file: path.into(), option: "range", problem });
        }
        let (low, high) = (f64::INFINITY, f64::NEG_INFINITY);
        let mut survey = Survey { low, high, floats: false, bytes_only: true, samples: 0 };
        let [height, width] = options.size.unwrap_or([options.max_side; 2]);
        let mut values = Vec::new();
        for source in reels.iter().flat_map(|reel| &reel.sources) {
            if source.is_eight_bit()? {
                (survey.low, survey.high) = (survey.low.min(0.0), survey.high.max(255.0));
                continue;
            }
            source.stream(options, &mut |event| {
                // Once bytes have shown that they are more than 0 and 1, nothing is left to learn.
                if let Event::Picture(picture) | Event::Scaled(picture, _) = event
                    && !(picture.element.is_byte() && survey.high > 1.0)
                {
                    survey.add(&picture, height.saturating_mul(width), &mut values);
                }
                Ok(())
            })?;
        }
        let own = if survey.within(UNIT_RANGE) {
            UNIT_RANGE
        } else if survey.within(BYTE_RANGE) && !survey.floats {
            BYTE_RANGE
        } else if survey.low < survey.high {
            [survey.low, survey.high]
        } else {
            [survey.low.min(0.0), survey.high.max(0.0)]
        };
        // A run fitted to bytes may be applied to the same pictures as floats, and the reverse.
        let applies =
            |given: &[f64; 2]| !survey.bytes_only && (*given, own) != (BYTE_RANGE, UNIT_RANGE);
        let range = options.range.filter(applies).unwrap_or(own);
        let fine = match survey.floats {
            true => options.precise || survey.samples <= MOST_FINE_SAMPLES,
            false => !survey.within(BYTE_RANGE),
        };
        Ok(Self { range, depth: if fine { 2 } else { 1 } })
    }

    /// Replaces `samples` with the values' levels. Values beyond the range are clipped.
    pub fn encode(&self, values: &[f64], samples: &mut Vec<u8>) {
        let [low, high] = self.range;
        let gain = if self.depth == 1 { 255.0 } else { 65535.0 } / (high - low);
        let levels = values.iter().map(|value| (value - low) * gain + 0.5);
        samples.clear();
        if self.depth == 1 {
            samples.extend(levels.map(|level| level as u8));
        } else {
            samples.extend(levels.flat_map(|level| (level as u16).to_le_bytes()));
        }
    }
}
