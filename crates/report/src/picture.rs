//! Pictures, and strips of them, embedded as data URLs.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, Rgb, RgbImage};
use minijinja::{Value, context};

use crate::{Error, Picture, Strip};

/// Slightly blue, so that it is no shade of a grey picture.
const HIDDEN: Rgb<u8> = Rgb([203, 213, 228]);
/// A strip's pictures are shrunk to this many pixels a side.
const LARGEST_IN_STRIP: u32 = 480;

impl Picture {
    fn is_well_formed(&self) -> bool {
        let size = self.height.saturating_mul(self.width).saturating_mul(self.channels);
        matches!(self.channels, 1 | 3) && size > 0 && size == self.pixels.len()
    }

    pub(crate) fn image(&self) -> RgbImage {
        if !self.is_well_formed() {
            return RgbImage::from_pixel(1, 1, HIDDEN);
        }
        RgbImage::from_fn(self.width as u32, self.height as u32, |x, y| {
            let start = (y as usize * self.width + x as usize) * self.channels;
            let pixel = &self.pixels[start..start + self.channels];
            if pixel.iter().any(|v| v.is_nan()) {
                return HIDDEN;
            }
            Rgb([0, 1, 2].map(|c| (pixel[c % self.channels] * 255.0).round() as u8))
        })
    }

    /// Whether the page scales it up, when its pixels should stay crisp.
    pub(crate) fn is_small(&self) -> bool {
        self.width <= 128
    }

    fn view(&self) -> Result<Value, Error> {
        let mut image = DynamicImage::from(self.image());
        if image.width().max(image.height()) > LARGEST_IN_STRIP {
            image = image.thumbnail(LARGEST_IN_STRIP, LARGEST_IN_STRIP);
        }
        Ok(context! { url => png_url(image)?, crisp => self.is_small() })
    }
}

impl Strip {
    pub(crate) fn view(&self) -> Result<Value, Error> {
        let rows = self.rows.iter().map(|(label, pictures)| {
            let pictures = pictures.iter().map(Picture::view).collect::<Result<Value, _>>()?;
            Ok(context! { label => label.as_str(), pictures })
        });
        let across = self.rows.iter().map(|row| row.1.len()).fold(self.columns.len(), usize::max);
        Ok(context! {
            kind => "strip",
            title => self.title.as_str(),
            columns => self.columns.iter().map(String::as_str).collect::<Value>(),
            rows => rows.collect::<Result<Value, Error>>()?,
            across => across.max(1),
            down => self.rows.len().max(1),
        })
    }
}

pub(crate) fn png_url(image: DynamicImage) -> Result<Value, Error> {
    let mut bytes = Vec::new();
    let encoder =
        PngEncoder::new_with_quality(&mut bytes, CompressionType::Default, FilterType::Adaptive);
    image.write_with_encoder(encoder)?;
    Ok(data_url("png", &bytes))
}

/// Base64 needs no escaping inside an attribute.
pub(crate) fn data_url(format: &str, bytes: &[u8]) -> Value {
    Value::from_safe_string(format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(bytes)))
}
