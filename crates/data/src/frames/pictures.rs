//! Picture files: PNG, JPEG, BMP, GIF, and grids of numbers as text.

use std::path::Path;

use image::codecs::gif::GifDecoder;
use image::codecs::png::PngDecoder;
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageReader, Limits};

use super::Picture;
use super::source::{Event, Sink};
use crate::array::{Element, Kind};
use crate::error::{Error, InFile, Result};
use crate::{TableOptions, files, limits, read_table};

fn decoder(path: &Path) -> Result<impl ImageDecoder> {
    let reader = ImageReader::new(files::open(path)?).with_guessed_format().or_damaged(path)?;
    let decoder = reader.into_decoder().or_damaged(path)?;
    limits::check_picture(path, decoder.total_bytes())?;
    Ok(decoder)
}

/// A picture, turned upright as its camera recorded.
pub(super) fn load(path: &Path) -> Result<DynamicImage> {
    let mut decoder = decoder(path)?;
    if is_cut_jpeg(&files::head(path, u64::MAX)?) {
        return Err(Error::damaged(path, "the picture has no end"));
    }
    let orientation = decoder.orientation().or_damaged(path)?;
    let mut image = DynamicImage::from_decoder(decoder).or_damaged(path)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// The decoder makes up what a JPEG lacks. In a whole one the segments lead to an end marker,
/// after which a phone may put a short video.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let Some(mut rest) = bytes.strip_prefix(&[0xff, 0xd8]) else { return false };
    let is_marker = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | 0xd0..=0xd7 | 0xff);
    loop {
        match rest.windows(2).position(is_marker).map(|at| &rest[at + 1..]) {
            Some([0xd9, ..]) => return false,
            Some(segment @ &[_, high, low, ..]) => {
                let length = usize::from(u16::from_be_bytes([high, low]));
                rest = segment.get(1 + length..).unwrap_or_default();
            }
            _ => return true,
        }
    }
}

pub(super) fn still_is_eight_bit(path: &Path) -> Result<bool> {
    let colour = decoder(path)?.color_type();
    Ok(colour.bytes_per_pixel() == colour.channel_count())
}

fn send(image: &DynamicImage, sink: Sink) -> Result<()> {
    let channels = usize::from(image.color().channel_count());
    let depth = usize::from(image.color().bytes_per_pixel()) / channels;
    let element = Element::native(if depth == 4 { Kind::Float } else { Kind::Unsigned }, depth);
    let size = [image.height() as usize, image.width() as usize];
    sink(Event::Picture(Picture { size, channels, element, bytes: image.as_bytes() }))
}

pub(super) fn still(path: &Path, sink: Sink) -> Result<()> {
    send(&load(path)?, sink)
}

pub(super) fn is_apng(path: &Path) -> Result<bool> {
    Ok(PngDecoder::new(files::open(path)?).and_then(|own| own.is_apng()).unwrap_or(false))
}

fn frames(path: &Path) -> Result<image::Frames<'static>> {
    let (width, height) = decoder(path)?.dimensions();
    limits::check_picture(path, (u64::from(width) * u64::from(height)).saturating_mul(4))?;
    let file = files::open(path)?;
    let frames = match is_apng(path)? {
        true => PngDecoder::new(file).and_then(PngDecoder::apng).map(|own| own.into_frames()),
        false => GifDecoder::new(file)
            .and_then(|mut own| own.set_limits(Limits::default()).map(|()| own.into_frames())),
    };
    frames.or_damaged(path)
}

pub(super) fn is_animated(path: &Path) -> Result<bool> {
    Ok(frames(path)?.nth(1).is_some())
}

pub(super) fn animation(path: &Path, sink: Sink) -> Result<()> {
    let mut milliseconds = vec![0.0];
    for frame in frames(path)? {
        let frame = frame.or_damaged(path)?;
        let (numerator, denominator) = frame.delay().numer_denom_ms();
        let delay = f64::from(numerator) / f64::from(denominator);
        milliseconds.push(milliseconds[milliseconds.len() - 1] + delay);
        send(&frame.into_buffer().into(), sink)?;
    }
    milliseconds.pop();
    // A delay of zero leaves the pace to the viewer, so it tells no time.
    if milliseconds.is_sorted_by(|a, b| a < b) {
        sink(Event::Times(milliseconds.into_iter().map(|time| time / 1e3).collect()))?;
    }
    Ok(())
}

pub(super) fn grid(path: &Path, sink: Sink) -> Result<()> {
    let table = read_table(path, &TableOptions::default())?;
    let size = [table.rows(), table.headers().len()];
    let columns = (0..size[1]).map(|column| table.numbers(column)).collect::<Result<Vec<_>>>()?;
    let rows = (0..size[0]).flat_map(|row| columns.iter().map(move |column| column[row]));
    let bytes: Vec<u8> = rows.flat_map(f64::to_ne_bytes).collect();
    let element = Element::native(Kind::Float, 8);
    sink(Event::Picture(Picture { size, channels: 1, element, bytes: &bytes }))
}
