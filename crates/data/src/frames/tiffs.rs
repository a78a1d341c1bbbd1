//! TIFF files, of one page or a stack of them.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use tiff::ColorType;
use tiff::decoder::{Decoder, DecodingResult, Limits};
use tiff::tags::{SampleFormat, Tag};

use super::Picture;
use super::source::{Event, Sink};
use crate::array::{Element, Kind};
use crate::error::{Error, InFile, Result};
use crate::{files, limits};

pub(super) fn open(path: &Path) -> Result<Decoder<BufReader<File>>> {
    let mut room = Limits::default();
    (room.decoding_buffer_size, room.intermediate_buffer_size) =
        (limits::LARGEST_PICTURE, limits::LARGEST_PICTURE);
    Ok(Decoder::new(files::open(path)?).or_damaged(path)?.with_limits(room))
}

pub(super) fn is_eight_bit(path: &Path) -> Result<bool> {
    let (_, element) = pixels(path, &mut open(path)?)?;
    Ok(element.is_byte())
}

/// The channels and sample type of the current page.
fn pixels(path: &Path, decoder: &mut Decoder<BufReader<File>>) -> Result<(usize, Element)> {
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
    let (width, height) = decoder.dimensions().or_damaged(path)?;
    let pixel = channels as u64 * u64::from(bits / 8);
    limits::check_picture(path, (u64::from(width) * u64::from(height)).saturating_mul(pixel))?;
    let kind = match decoder.image_buffer_layout().or_damaged(path)?.sample_format {
        SampleFormat::Int => Kind::Signed,
        SampleFormat::IEEEFP if bits > 8 => Kind::Float,
        _ => Kind::Unsigned,
    };
    Ok((channels, Element::native(kind, usize::from(bits / 8))))
}

pub(super) fn stream(path: &Path, sink: Sink) -> Result<()> {
    let (mut decoder, mut buffer) = (open(path)?, DecodingResult::U8(Vec::new()));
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
            page(path, &mut decoder, &mut buffer, sink)?;
        }
        if !decoder.more_images() {
            return Ok(());
        }
        decoder.next_image().or_damaged(path)?;
    }
}

/// Sends the current page, upright and with its channels last.
fn page(
    path: &Path,
    decoder: &mut Decoder<BufReader<File>>,
    buffer: &mut DecodingResult,
    sink: Sink,
) -> Result<()> {
    let (channels, element) = pixels(path, decoder)?;
    let (width, height) = decoder.dimensions().or_damaged(path)?;
    let [height, width] = [height as usize, width as usize];
    let orientation = decoder.find_tag_unsigned::<u16>(Tag::Orientation).or_damaged(path)?;
    let orientation = orientation.filter(|own| (1..=8).contains(own)).unwrap_or(1);
    let planar = decoder.read_image_to_buffer(buffer).or_damaged(path)?.planes > 1;
    let samples = buffer.as_buffer(0);
    let bytes = samples.as_bytes().get(..height * width * channels * element.size);
    let bytes = bytes.ok_or_else(|| Error::damaged(path, "a page lacks pixels"))?;
    if orientation == 1 && !planar {
        return sink(Event::Picture(Picture { size: [height, width], channels, element, bytes }));
    }
    let size = if orientation > 4 { [width, height] } else { [height, width] };
    let stored = |index: usize| {
        let (pixel, channel) = (index / channels, index % channels);
        let (y, x) = (pixel / size[1], pixel % size[1]);
        let (row, column) = if orientation > 4 { (x, y) } else { (y, x) };
        let row = if matches!(orientation, 3 | 4 | 6 | 7) { height - 1 - row } else { row };
        let column = if matches!(orientation, 2 | 3 | 7 | 8) { width - 1 - column } else { column };
        let pixel = row * width + column;
        let at = if planar { channel * height * width + pixel } else { pixel * channels + channel };
        &bytes[at * element.size..][..element.size]
    };
    let bytes: &Vec<u8> = &(0..height * width * channels).flat_map(stored).copied().collect();
    sink(Event::Picture(Picture { size, channels, element, bytes }))
}
