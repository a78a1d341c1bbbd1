//! From a source picture to a frame: crop, scale by area averaging, then warp if asked.

use std::path::Path;

use super::warp::{Quad, Warp};
use super::{FrameOptions, Picture};
use crate::error::{Error, Result};

/// The longest side that `size` may ask for.
const LONGEST: usize = 8192;

pub(super) struct View {
    pub source: [usize; 2],
    /// Left, top, width and height in the source.
    pub crop: [usize; 4],
    /// The height and width that the crop is scaled to.
    pub scaled: [usize; 2],
    /// The frame's height and width, which differ from `scaled` under a warp.
    pub size: [usize; 2],
    warp: Option<Warp>,
    rows: Vec<Span>,
    columns: Vec<Span>,
}

/// The source pixels that one scaled pixel covers along an axis, and its share of each.
struct Span {
    first: usize,
    shares: Vec<f64>,
}

fn spans(from: usize, to: usize) -> Vec<Span> {
    // In units of 1/to of a source pixel every edge is a whole number.
    let span = |i: usize| {
        let (low, high) = (i * from, (i + 1) * from);
        let share =
            |pixel: usize| (high.min((pixel + 1) * to) - low.max(pixel * to)) as f64 / from as f64;
        Span { first: low / to, shares: (low / to..high.div_ceil(to)).map(share).collect() }
    };
    (0..to).map(span).collect()
}

impl View {
    pub fn new(path: &Path, source: [usize; 2], options: &FrameOptions) -> Result<Self> {
        let [height, width] = source;
        let wrong = |option, problem: &str| {
            let problem = format!("{problem}. The picture is {width} wide and {height} high");
            Err(Error::FrameOption { file: path.into(), option, problem })
        };
        if source.contains(&0) {
            return Err(Error::damaged(path, "a picture has no pixels"));
        }
        if options.size.is_some_and(|size| size.iter().any(|side| !(1..=LONGEST).contains(side))) {
            return wrong("size", "must be a height and a width from 1 to 8192");
        }
        let quad = match options.corners.map(|corners| Quad::new(corners, source)) {
            Some(_) if options.crop.is_some() => {
                return wrong("corners", "crops too, so drop `crop`");
            }
            Some(None) => {
                return wrong(
                    "corners",
                    "must be four points [x, y] in the picture, in order around a convex shape: \
                     top left, top right, bottom right, bottom left",
                );
            }
            quad => quad.flatten(),
        };
        let crop =
            quad.as_ref().map(Quad::bounds).or(options.crop).unwrap_or([0, 0, width, height]);
        let inside =
            |start: usize, length: usize, side| length > 0 && start.saturating_add(length) <= side;
        if !inside(crop[0], crop[2], width) || !inside(crop[1], crop[3], height) {
            return wrong("crop", "must be [left, top, width, height] inside the picture");
        }
        let cropped = [crop[3], crop[2]];
        let natural = quad.as_ref().map_or(cropped.map(|side| side as f64), Quad::sides);
        let shrink = (options.max_side as f64 / natural[0].max(natural[1])).min(1.0);
        let size =
            options.size.unwrap_or(natural.map(|side| ((side * shrink).round() as usize).max(1)));
        let warp = quad.map(|quad| Warp::new(&quad, size));
        let scaled = warp.as_ref().map_or(size, |warp| warp.input);
        let (rows, columns) = (spans(cropped[0], scaled[0]), spans(cropped[1], scaled[1]));
        Ok(Self { source, crop, scaled, size, warp, rows, columns })
    }

    pub fn is_warped(&self) -> bool {
        self.warp.is_some()
    }

    /// Whether scaling leaves a source picture as it is.
    pub fn is_whole(&self) -> bool {
        self.scaled == self.source && [self.crop[3], self.crop[2]] == self.source
    }

    /// Crops and scales. A pixel is NaN where over half of what it covers is not finite.
    pub fn scale(&self, picture: &Picture, values: &mut Vec<f64>) {
        let ([left, top, width, _], colours) = (self.crop, picture.colours());
        let (mut row, mut sums, mut areas) = (Vec::new(), Vec::new(), Vec::new());
        values.clear();
        for span in &self.rows {
            for totals in [&mut sums, &mut areas] {
                totals.clear();
                totals.resize(width * colours, 0.0);
            }
            for (y, share) in (top + span.first..).zip(&span.shares) {
                let start = y * self.source[1] + left;
                picture.decode(start..start + width, &mut row);
                for ((sum, area), value) in sums.iter_mut().zip(&mut areas).zip(&row) {
                    let seen = value.abs() < f64::INFINITY;
                    *sum += if seen { share * value } else { 0.0 };
                    *area += if seen { *share } else { 0.0 };
                }
            }
            for span in &self.columns {
                values.extend((0..colours).map(|colour| {
                    let places =
                        (span.first * colours + colour..).step_by(colours).zip(&span.shares);
                    mean(places.map(|(x, share)| (share * sums[x], share * areas[x])))
                }));
            }
        }
    }

    /// Turns a scaled picture into the frame.
    pub fn finish(&self, colours: usize, values: &mut Vec<f64>) {
        if let Some(warp) = &self.warp {
            *values = warp.apply(values, colours);
        }
    }
}

/// The mean from weighted values and their weights, which sum to 1 if nothing is hidden.
pub(super) fn mean(parts: impl Iterator<Item = (f64, f64)>) -> f64 {
    let (sum, area) = parts.fold((0.0, 0.0), |total, part| (total.0 + part.0, total.1 + part.1));
    if area > 0.499 { sum / area } else { f64::NAN }
}
