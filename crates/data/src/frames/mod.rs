//! Video and pictures, scaled down as they are read and held as bytes.

mod collect;
mod ffmpeg;
mod levels;
mod pictures;
mod source;
mod stack;
mod tiffs;
mod view;
mod warp;

use std::ops::Range;
use std::path::{Path, PathBuf};

pub(crate) use source::{any_is_a_stack, holds_frames};

use crate::array::{Array, Element};
use crate::error::Result;

#[derive(Clone, Debug)]
pub struct FrameOptions {
    /// Whether frames follow each other in time. If not, each picture is a clip of one frame.
    pub timed: bool,
    /// The exact height and width to scale to.
    pub size: Option<[usize; 2]>,
    /// Without `size`, frames are scaled down, keeping their aspect, until no side exceeds this.
    pub max_side: usize,
    /// Left, top, width and height, in source pixels.
    pub crop: Option<[usize; 4]>,
    /// The x and y in source pixels of a rectangle seen at an angle: top left, top right, bottom
    /// right, bottom left. The whole picture runs from (0, 0) to (width, height).
    pub corners: Option<[[f64; 2]; 4]>,
    /// A picture the size of the source, whose black pixels are hidden.
    pub mask: Option<PathBuf>,
    /// Which array of an `.npz` or `.mat` file holds the frames.
    pub array: Option<String>,
    /// The values that map to black and white, in place of the data's own. 8-bit data ignore it.
    pub range: Option<[f64; 2]>,
    /// Whether floats keep 16 bits however many there are.
    pub precise: bool,
}

impl Default for FrameOptions {
    fn default() -> Self {
        Self {
            timed: true,
            size: None,
            max_side: 64,
            crop: None,
            corners: None,
            mask: None,
            array: None,
            range: None,
            precise: false,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Clip {
    pub frames: Range<usize>,
    /// Each frame's own timestamp, in seconds from the clip's first.
    pub times: Option<Vec<f64>>,
    pub name: String,
}

/// What a frame lacks, besides the masked pixels.
#[derive(Clone)]
enum Gap {
    None,
    /// A bit for each pixel, set where it is hidden.
    Pixels(Box<[u64]>),
    Whole,
}

#[derive(Clone)]
pub struct Frames {
    pub height: usize,
    pub width: usize,
    /// 1 or 3. Frames whose pixels are all grey have 1.
    pub channels: usize,
    pub clips: Vec<Clip>,
    /// Whether the data are a set of clips, even a set of one.
    pub has_run_axis: bool,
    /// The source's height and width, upright.
    pub source_size: [usize; 2],
    /// The source's values that were mapped to 0 and 1.
    pub range: [f64; 2],
    samples: Vec<u8>,
    /// Bytes a sample: 1, or 2 with the low byte first.
    depth: usize,
    gaps: Vec<Gap>,
    /// The pixels that the mask hides.
    masked: Vec<usize>,
}

impl std::fmt::Debug for Frames {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let shape = [self.len(), self.height, self.width, self.channels];
        write!(f, "Frames {shape:?} in {} clips", self.clips.len())
    }
}

/// One frame as its source stores it: row by row, with channels last.
#[derive(Clone, Copy)]
struct Picture<'a> {
    size: [usize; 2],
    /// Grey, grey and alpha, RGB or RGBA.
    channels: usize,
    element: Element,
    bytes: &'a [u8],
}

impl Picture<'_> {
    fn colours(&self) -> usize {
        if self.channels < 3 { 1 } else { 3 }
    }

    /// The values in a span of pixels, counted row by row, without alpha.
    fn decode(&self, pixels: Range<usize>, values: &mut Vec<f64>) {
        let (step, colours) = (self.channels * self.element.size, self.colours());
        values.resize(pixels.len() * self.channels, 0.0);
        self.element.decode(&self.bytes[pixels.start * step..pixels.end * step], values);
        if colours < self.channels {
            for pixel in 0..pixels.len() {
                let start = pixel * self.channels;
                values.copy_within(start..start + colours, pixel * colours);
            }
            values.truncate(pixels.len() * colours);
        }
    }
}

/// Reads a video, an array, a picture, a stack of pictures, or a folder of any of these.
pub fn read_frames(path: impl AsRef<Path>, options: &FrameOptions) -> Result<Frames> {
    let (clips, is_set) = source::clips(path.as_ref(), options)?;
    collect::collect(path.as_ref(), &clips, is_set, options)
}

pub(crate) fn of_arrays(
    label: &Path,
    arrays: Vec<Array>,
    options: &FrameOptions,
) -> Result<Frames> {
    let sources =
        vec![source::Source::Stack(stack::Stack::choose(label, arrays, options, false)?.into())];
    collect::collect(
        label,
        &[source::Reel { name: crate::files::name(label), sources }],
        false,
        options,
    )
}

impl Frames {
    /// Clips of equal length from bytes shaped run, t, row, column, channel.
    ///
    /// # Panics
    /// If the shape does not match the bytes, or there are not 1 or 3 channels.
    pub fn from_bytes(shape: [usize; 5], samples: Vec<u8>) -> Self {
        let [runs, length, height, width, channels] = shape;
        assert!(samples.len() == shape.iter().product() && matches!(channels, 1 | 3));
        let clip = |run: usize| Clip {
            frames: run * length..(run + 1) * length,
            times: None,
            name: run.to_string(),
        };
        Self {
            height,
            width,
            channels,
            clips: (0..runs).map(clip).collect(),
            has_run_axis: runs > 1,
            source_size: [height, width],
            range: levels::BYTE_RANGE,
            samples,
            depth: 1,
            gaps: vec![Gap::None; runs * length],
            masked: Vec::new(),
        }
    }

    /// The number of frames in all clips.
    pub fn len(&self) -> usize {
        self.gaps.len()
    }

    pub fn is_empty(&self) -> bool {
        self.gaps.is_empty()
    }

    /// Frees the pixels of all but the first clips. The others' frames become missing.
    pub fn keep_clips(&mut self, count: usize) {
        let end = self.clips.get(count).map_or(self.len(), |clip| clip.frames.start);
        self.gaps[end..].fill(Gap::Whole);
        self.samples.truncate(end * self.frame_bytes());
        self.samples.shrink_to_fit();
    }

    /// The memory that the pixels take.
    pub fn bytes(&self) -> usize {
        self.samples.len()
    }

    pub fn is_missing(&self, frame: usize) -> bool {
        matches!(self.gaps[frame], Gap::Whole)
    }

    /// Whether any frame that is not missing has hidden pixels.
    pub fn has_hidden_pixels(&self) -> bool {
        !self.masked.is_empty() || self.gaps.iter().any(|gap| matches!(gap, Gap::Pixels(_)))
    }

    /// Writes a frame by row, column and channel, from the top: in [0, 1], and NaN where hidden.
    pub fn fill(&self, frame: usize, values: &mut [f32]) {
        assert_eq!(values.len(), self.height * self.width * self.channels);
        if self.is_missing(frame) {
            return values.fill(f32::NAN);
        }
        let samples = &self.samples[frame * self.frame_bytes()..][..self.frame_bytes()];
        if self.depth == 1 {
            values
                .iter_mut()
                .zip(samples)
                .for_each(|(value, &byte)| *value = f32::from(byte) / 255.0);
        } else {
            let pairs = values.iter_mut().zip(samples.as_chunks().0);
            pairs.for_each(|(value, &pair)| *value = f32::from(u16::from_le_bytes(pair)) / 65535.0);
        }
        let mut hide =
            |pixel: usize| values[pixel * self.channels..][..self.channels].fill(f32::NAN);
        self.masked.iter().copied().for_each(&mut hide);
        let pixels = 0..self.height * self.width;
        match &self.gaps[frame] {
            Gap::None | Gap::Whole => {}
            Gap::Pixels(bits) => {
                pixels.filter(|i| bits[i / 64] >> (i % 64) & 1 == 1).for_each(hide)
            }
        }
    }

    fn frame_bytes(&self) -> usize {
        self.height * self.width * self.channels * self.depth
    }
}
