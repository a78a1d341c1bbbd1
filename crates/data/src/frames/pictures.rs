//! Picture files: PNG, JPEG, BMP, GIF, TIFF stacks, and grids of numbers as text.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use image::codecs::gif::GifDecoder;
use image::{AnimationDecoder, DynamicImage, ImageDecoder, ImageReader, Limits};
use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult};
use tiff::tags::{SampleFormat, Tag};

use super::Picture;
use super::source::{Event, Sink};
use crate::array::{Element, Kind};
use crate::error::{Error, InFile, Result};
use crate::{TableOptions, files, read_table};

fn decoder(path: &Path) -> Result<impl ImageDecoder> {
    let reader = ImageReader::new(files::open(path)?).with_guessed_format().or_damaged(path)?;
    let decoder = reader.into_decoder().or_damaged(path)?;
    Limits::default().reserve(decoder.total_bytes()).or_damaged(path)?;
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

/// The decoder makes up what a JPEG lacks. In a whole one, a marker follows the last scan.
fn is_cut_jpeg(bytes: &[u8]) -> bool {
    let is_marker = |pair: &[u8]| pair[0] == 0xff && !matches!(pair[1], 0 | 0xd0..=0xd7);
    let last_marker = || bytes.windows(2).rfind(|pair| is_marker(pair));
    bytes.starts_with(&[0xff, 0xd8]) && last_marker().is_some_and(|pair| pair[1] == 0xda)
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

fn gif_frames(path: &Path) -> Result<image::Frames<'static>> {
    let mut decoder = GifDecoder::new(files::open(path)?).or_damaged(path)?;
    decoder.set_limits(Limits::default()).or_damaged(path)?;
    Ok(decoder.into_frames())
}

pub(super) fn is_animated(path: &Path) -> Result<bool> {
    Ok(gif_frames(path)?.nth(1).is_some())
}

pub(super) fn gif(path: &Path, sink: Sink) -> Result<()> {
    let mut milliseconds = vec![0.0];
    for frame in gif_frames(path)? {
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

pub(super) fn open_tiff(path: &Path) -> Result<Decoder<BufReader<File>>> {
    Decoder::new(files::open(path)?).or_damaged(path)
}

pub(super) fn tiff_is_eight_bit(path: &Path) -> Result<bool> {
    let (_, element) = tiff_pixels(path, &mut open_tiff(path)?)?;
    Ok(element.is_byte())
}

/// The channels and sample type of the current page.
fn tiff_pixels(path: &Path, decoder: &mut Decoder<BufReader<File>>) -> Result<(usize, Element)> {
    let (channels, bits) = match decoder.colortype() {
        Ok(ColorType::Gray(bits @ (8 | 16 | 32 | 64))) => (1, bits),
        Ok(ColorType::GrayA(bits @ (8 | 16))) => (2, bits),
        Ok(ColorType::RGB(bits @ (8 | 16 | 32 | 64))) => (3, bits),
        Ok(ColorType::RGBA(bits @ (8 | 16 | 32 | 64))) => (4, bits),
        _ => {
            let remedy = "Save it as grey or RGB, with 8, 16 or 32 bits and no palette";
            return Err(Error::unsupported(path, "this TIFF's type of pixel", remedy));
        }
    };
    let kind = match decoder.image_buffer_layout().or_damaged(path)?.sample_format {
        SampleFormat::Int => Kind::Signed,
        SampleFormat::IEEEFP if bits > 8 => Kind::Float,
        _ => Kind::Unsigned,
    };
    Ok((channels, Element::native(kind, usize::from(bits / 8))))
}

pub(super) fn tiff(path: &Path, sink: Sink) -> Result<()> {
    let (mut decoder, mut buffer) = (open_tiff(path)?, DecodingResult::U8(Vec::new()));
    // ImageJ describes only the first page of a stack over 4 GB.
    let description = decoder.get_tag_ascii_string(Tag::ImageDescription).unwrap_or_default();
    let is_stack =
        description.lines().any(|line| line.starts_with("images=") && line != "images=1");
    if is_stack && !decoder.more_images() {
        let remedy = "Save it as a sequence of pictures, or as BigTIFF";
        return Err(Error::unsupported(path, "a stack that lists only its first page", remedy));
    }
    loop {
        let role = decoder.find_tag_unsigned::<u32>(Tag::NewSubfileType).or_damaged(path)?;
        let is_thumbnail = role.is_some_and(|role| role & 1 == 1);
        if !is_thumbnail {
            let (channels, element) = tiff_pixels(path, &mut decoder)?;
            let (width, height) = decoder.dimensions().or_damaged(path)?;
            let size = [height as usize, width as usize];
            let planes = decoder.read_image_to_buffer(&mut buffer).or_damaged(path)?.planes;
            let samples = buffer.as_buffer(0);
            let plane = size[0] * size[1] * element.size;
            let bytes = samples.as_bytes().get(..plane * channels);
            let mut bytes = bytes.ok_or_else(|| Error::damaged(path, "a page lacks pixels"))?;
            let interleaved: Vec<u8>;
            if planes > 1 {
                let starts = (0..plane)
                    .step_by(element.size)
                    .flat_map(|at| (0..channels).map(move |c| c * plane + at));
                interleaved =
                    starts.flat_map(|at| &bytes[at..at + element.size]).copied().collect();
                bytes = &interleaved;
            }
            sink(Event::Picture(Picture { size, channels, element, bytes }))?;
        }
        if !decoder.more_images() {
            return Ok(());
        }
        decoder.next_image().or_damaged(path)?;
    }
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
