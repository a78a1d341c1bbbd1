//! Recognising what a path holds: one file, a folder of pictures, or a folder of clips.

use std::path::{Path, PathBuf};

use super::ffmpeg::Video;
use super::stack::Stack;
use super::view::View;
use super::{FrameOptions, Picture, pictures, tiffs};
use crate::error::{Error, Result};
use crate::{array, files};

const STILLS: &[&str] = &["png", "jpg", "jpeg", "bmp"];
const TIFFS: &[&str] = &["tif", "tiff"];
/// What else counts in a folder. A file named by itself may be anything that ffmpeg reads.
const CLIPS: &[&str] = &[
    "gif", "npy", "npz", "mat", "mp4", "m4v", "mov", "avi", "mkv", "webm", "mpg", "mpeg", "wmv",
    "mts", "m2ts", "ts", "ogv", "flv", "3gp", "y4m",
];
const GRIDS: &[&str] = &["txt", "csv", "tsv", "dat", "asc"];

/// One file of frames.
pub(super) enum Source {
    Stack(Box<Stack>),
    Video(Video),
    /// A GIF, or a PNG of several frames.
    Animation(PathBuf),
    Tiff(PathBuf),
    Still(PathBuf),
    /// A text file with a number for each pixel.
    Grid(PathBuf),
}

/// The files of one clip, or the one array that holds several.
pub(super) struct Reel {
    pub name: String,
    pub sources: Vec<Source>,
}

/// What a source sends, in order.
pub(super) enum Event<'a> {
    Picture(Picture<'a>),
    /// A picture of the given size that is already cropped and scaled by its [`View`].
    Scaled(Picture<'a>, [usize; 2]),
    /// The times of the pictures sent since the last clip ended.
    Times(Vec<f64>),
    /// Ends one of the several clips in an array.
    EndOfRun(usize),
}

pub(super) type Sink<'a> = &'a mut dyn FnMut(Event) -> Result<()>;

/// Whether a path is surely pictures and no table.
pub(crate) fn holds_frames(path: &Path) -> bool {
    match array::list(path) {
        _ if path.is_dir() => true,
        Ok(Some(arrays)) => any_is_a_stack(&arrays),
        _ => files::has_extension(path, &[STILLS, TIFFS, CLIPS].concat()),
    }
}

pub(crate) fn any_is_a_stack(arrays: &[array::Array]) -> bool {
    arrays.iter().any(|array| array.shape.len() > 2)
}

/// The reels under a path, and whether they are a set of clips.
pub(super) fn clips(path: &Path, options: &FrameOptions) -> Result<(Vec<Reel>, bool)> {
    let reel = |path: &Path, sources| Reel { name: files::name(path), sources };
    if !path.is_dir() {
        return Ok((vec![reel(path, vec![Source::open(path, options, false)?])], false));
    }
    let (mut stills, mut reels) = (Vec::new(), Vec::new());
    for entry in contents(path, options)? {
        if entry.is_dir() {
            let inner = clips(&entry, options)?;
            let nested =
                |own: Reel| Reel { name: format!("{}/{}", files::name(&entry), own.name), ..own };
            reels.extend(inner.0.into_iter().map(|own| if inner.1 { nested(own) } else { own }));
            continue;
        }
        let source = Source::open(&entry, options, true)?;
        if source.is_still()? {
            stills.push(source)
        } else {
            reels.push(reel(&entry, vec![source]))
        }
    }
    let found = match (stills.first(), reels.first()) {
        (Some(_), None) => return Ok((vec![reel(path, stills)], false)),
        (None, Some(_)) => return Ok((reels, true)),
        (None, None) => "no pictures, videos or arrays".to_owned(),
        (Some(still), Some(clip)) => {
            format!("both pictures ({}) and clips ({})", files::name(still.path()), clip.name)
        }
    };
    Err(Error::Folder { file: path.into(), found })
}

/// A folder's media and subfolders, without the mask. Failing those, its numbered text files.
fn contents(folder: &Path, options: &FrameOptions) -> Result<Vec<PathBuf>> {
    let mask = options.mask.as_ref().and_then(|mask| mask.canonicalize().ok());
    let mut entries = files::entries(folder)?;
    entries.retain(|entry| mask.is_none() || entry.canonicalize().ok() != mask);
    let (media, mut rest): (Vec<_>, Vec<_>) = entries.into_iter().partition(|entry| {
        entry.is_dir() || files::has_extension(entry, &[STILLS, TIFFS, CLIPS].concat())
    });
    rest.retain(|entry| {
        files::has_extension(entry, GRIDS)
            && files::name(entry).contains(|c: char| c.is_ascii_digit())
    });
    Ok(if media.is_empty() { rest } else { media })
}

impl Source {
    fn open(path: &Path, options: &FrameOptions, in_folder: bool) -> Result<Self> {
        if let Some(arrays) = array::list(path)? {
            return Ok(Self::Stack(Stack::choose(path, arrays, options, in_folder)?.into()));
        }
        let is = |extensions: &[&str]| files::has_extension(path, extensions);
        if is(&["nc", "nc4", "h5", "hdf5"]) {
            let remedy = "Save the frames as an array, as with NumPy's `save`";
            return Err(Error::unsupported(path, "frames in NetCDF or HDF5", remedy));
        }
        Ok(if is(GRIDS) {
            Self::Grid(path.into())
        } else if is(&["gif"]) || is(&["png"]) && pictures::is_apng(path)? {
            Self::Animation(path.into())
        } else if is(STILLS) {
            Self::Still(path.into())
        } else if is(TIFFS) {
            Self::Tiff(path.into())
        } else {
            Self::Video(Video::probe(path)?)
        })
    }

    pub fn path(&self) -> &Path {
        match self {
            Self::Stack(stack) => stack.path(),
            Self::Video(video) => &video.path,
            Self::Animation(path) | Self::Tiff(path) | Self::Still(path) | Self::Grid(path) => path,
        }
    }

    fn is_still(&self) -> Result<bool> {
        match self {
            Self::Stack(stack) => Ok(stack.is_still()),
            Self::Video(_) => Ok(false),
            Self::Animation(path) => Ok(!pictures::is_animated(path)?),
            Self::Tiff(path) => Ok(!tiffs::open(path)?.more_images()),
            Self::Still(_) | Self::Grid(_) => Ok(true),
        }
    }

    /// Whether the format itself says that values run from 0 to 255.
    pub fn is_eight_bit(&self) -> Result<bool> {
        match self {
            Self::Stack(_) | Self::Grid(_) => Ok(false),
            Self::Video(video) => Ok(!video.is_deep()),
            Self::Animation(_) => Ok(true),
            Self::Tiff(path) => tiffs::is_eight_bit(path),
            Self::Still(path) => pictures::still_is_eight_bit(path),
        }
    }

    pub fn stream(&self, options: &FrameOptions, sink: Sink) -> Result<()> {
        match self {
            Self::Stack(stack) => stack.stream(sink),
            Self::Video(video) => video.stream(&View::new(&video.path, video.size, options)?, sink),
            Self::Animation(path) => pictures::animation(path, sink),
            Self::Tiff(path) => tiffs::stream(path, sink),
            Self::Still(path) => pictures::still(path, sink),
            Self::Grid(path) => pictures::grid(path, sink),
        }
    }
}
