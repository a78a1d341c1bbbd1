//! Storing pictures as frames, and grouping the frames into clips.

use std::path::Path;

use super::levels::{BYTE_RANGE, Levels};
use super::source::{Event, Reel};
use super::view::View;
use super::{Clip, FrameOptions, Frames, Gap, Picture, pictures};
use crate::array::Element;
use crate::error::{Error, Result};
use crate::limits;

pub(super) fn collect(
    path: &Path,
    reels: &[Reel],
    is_set: bool,
    options: &FrameOptions,
) -> Result<Frames> {
    let levels = Levels::find(path, reels, options)?;
    let frames = Frames {
        has_run_axis: is_set,
        range: levels.range,
        depth: levels.depth,
        ..Frames::from_bytes([0, 0, 0, 0, 1], Vec::new())
    };
    let (values, samples) = (Vec::new(), Vec::new());
    let mut collector =
        Collector { options, levels, frames, view: None, times: None, values, samples };
    for reel in reels {
        for source in &reel.sources {
            let file = source.path();
            source.stream(options, &mut |event| match event {
                Event::Picture(picture) => collector.add(file, &picture, picture.size, false),
                Event::Scaled(picture, source) => collector.add(file, &picture, source, true),
                Event::Times(times) => {
                    collector.times = (reel.sources.len() == 1).then_some(times);
                    Ok(())
                }
                Event::EndOfRun(run) => {
                    collector.frames.has_run_axis = true;
                    let prefix = if is_set { format!("{}/", reel.name) } else { String::new() };
                    collector.end_clip(file, format!("{prefix}{run}"))
                }
            })?;
        }
        collector.end_clip(reel.sources[0].path(), reel.name.clone())?;
    }
    let mut frames = collector.frames;
    if (0..frames.len()).all(|frame| frames.is_missing(frame)) {
        let (found, accepted) =
            ("no frame with a pixel to see".to_owned(), "frames that are not all NaN");
        return Err(Error::Shape { file: path.into(), found, accepted });
    }
    if !options.timed {
        let clip =
            |frame: usize| Clip { frames: frame..frame + 1, times: None, name: frame.to_string() };
        frames.clips = (0..frames.len()).map(clip).collect();
        frames.has_run_axis |= frames.len() > 1;
    }
    frames.samples.shrink_to_fit();
    Ok(frames)
}

struct Collector<'a> {
    options: &'a FrameOptions,
    levels: Levels,
    frames: Frames,
    /// The view of the latest picture.
    view: Option<View>,
    /// The times of the clip in progress.
    times: Option<Vec<f64>>,
    values: Vec<f64>,
    samples: Vec<u8>,
}

impl Collector<'_> {
    fn add(
        &mut self,
        file: &Path,
        picture: &Picture,
        source: [usize; 2],
        scaled: bool,
    ) -> Result<()> {
        latentfem_interrupt::poll();
        limits::check_frames(file, self.frames.len())?;
        let view = match self.view.take() {
            Some(view) if view.source == source => view,
            _ => self.new_view(file, source)?,
        };
        let (scaled, colours) = (scaled || view.is_whole(), picture.colours());
        let as_stored =
            picture.element.is_byte() && self.levels.depth == 1 && self.levels.range == BYTE_RANGE;
        let gap = if as_stored && scaled && !view.is_warped() && colours == picture.channels {
            picture.bytes.clone_into(&mut self.samples);
            Gap::None
        } else {
            if scaled {
                picture.decode(0..picture.size[0] * picture.size[1], &mut self.values);
            } else {
                view.scale(picture, &mut self.values);
            }
            view.finish(colours, &mut self.values);
            self.levels.encode(&self.values, &mut self.samples);
            gap(&self.values, colours)
        };
        self.view = Some(view);
        self.frames
            .push(&self.samples, colours, gap)
            .ok_or_else(|| Error::TooLarge { file: file.into() })
    }

    fn new_view(&mut self, file: &Path, source: [usize; 2]) -> Result<View> {
        let (options, frames) = (self.options, &mut self.frames);
        let view = View::new(file, source, options)?;
        if frames.is_empty() {
            ([frames.height, frames.width], frames.source_size) = (view.size, source);
            frames.masked =
                options.mask.as_ref().map_or(Ok(Vec::new()), |mask| masked(mask, &view))?;
            return Ok(view);
        }
        // Places in source pixels mean nothing across sources of different sizes.
        let placed = options.crop.is_some() || options.corners.is_some() || options.mask.is_some();
        if placed || view.size != [frames.height, frames.width] {
            return Err(Error::MixedSizes {
                file: file.into(),
                found: source,
                expected: frames.source_size,
            });
        }
        Ok(view)
    }

    /// Makes a clip of the frames since the last one.
    fn end_clip(&mut self, file: &Path, name: String) -> Result<()> {
        let frames = &mut self.frames;
        let start = frames.clips.last().map_or(0, |clip| clip.frames.end);
        if start == frames.len() || !self.options.timed {
            return Ok(());
        }
        let end = frames.len();
        let from_first =
            |times: Vec<f64>| times[..end - start].iter().map(|time| time - times[0]).collect();
        let times: Option<Vec<f64>> = self.times.take().map(from_first);
        if times.as_ref().is_some_and(|times| !times.is_sorted_by(|a, b| a < b && b.is_finite())) {
            return Err(Error::FrameTimes { file: file.into() });
        }
        frames.clips.push(Clip { frames: start..end, times, name });
        Ok(())
    }
}

impl Frames {
    /// Appends a frame. Frames stay grey until the first with colour. `None` if memory runs out.
    fn push(&mut self, samples: &[u8], colours: usize, gap: Gap) -> Option<()> {
        let depth = self.depth;
        let is_grey = |pixel: &[u8]| pixel[depth..].iter().zip(pixel).all(|(a, b)| a == b);
        if self.channels < colours && !samples.chunks_exact(3 * depth).all(is_grey) {
            let count = self.samples.len() / depth;
            self.samples.try_reserve(2 * count * depth).ok()?;
            self.samples.resize(3 * count * depth, 0);
            for place in (0..3 * count).rev() {
                self.samples.copy_within(place / 3 * depth..(place / 3 + 1) * depth, place * depth);
            }
            self.channels = 3;
        }
        self.samples.try_reserve(self.frame_bytes()).ok()?;
        if colours == self.channels {
            self.samples.extend_from_slice(samples);
        } else {
            for pixel in samples.chunks_exact(colours * depth) {
                (0..self.channels).for_each(|_| self.samples.extend(&pixel[..depth]));
            }
        }
        self.gaps.push(gap);
        Some(())
    }
}

fn gap(values: &[f64], colours: usize) -> Gap {
    let hidden = values.iter().filter(|value| !value.is_finite()).count();
    if hidden == 0 {
        return Gap::None;
    }
    if hidden == values.len() {
        return Gap::Whole;
    }
    let mut bits = vec![0; (values.len() / colours).div_ceil(64)];
    for pixel in (0..values.len()).filter(|&i| !values[i].is_finite()).map(|i| i / colours) {
        bits[pixel / 64] |= 1 << (pixel % 64);
    }
    Gap::Pixels(bits.into())
}

/// The frame's pixels that draw on any black pixel of the mask.
fn masked(path: &Path, view: &View) -> Result<Vec<usize>> {
    let wrong = |problem| Err(Error::FrameOption { file: path.into(), option: "mask", problem });
    let mask = pictures::load(path)?.into_rgb8();
    let size = [mask.height() as usize, mask.width() as usize];
    if size != view.source {
        let ([height, width], [own_height, own_width]) = (view.source, size);
        return wrong(format!(
            "is {own_width} by {own_height} pixels. Make it {width} by {height}, as the frames are"
        ));
    }
    // Black is judged against the brightest pixel, so that JPEG noise and masks of 0 and 1 both work.
    let black = mask.iter().max().map_or(0, |brightest| brightest / 8);
    let bytes: Vec<u8> =
        mask.pixels().map(|pixel| u8::from(pixel.0.iter().all(|&c| c <= black))).collect();
    let mut cover = Vec::new();
    view.scale(&Picture { size, channels: 1, element: Element::BYTE, bytes: &bytes }, &mut cover);
    view.finish(1, &mut cover);
    let hidden: Vec<usize> = (0..cover.len()).filter(|&pixel| cover[pixel] > 1e-6).collect();
    if hidden.len() == cover.len() {
        return wrong("hides every pixel. Paint the part to keep white".to_owned());
    }
    Ok(hidden)
}
