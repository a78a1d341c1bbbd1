//! Pictures, and strips of them, embedded as data URLs.

use base64::prelude::{BASE64_STANDARD, Engine};
use image::codecs::jpeg::JpegEncoder;
use image::codecs::png::{CompressionType, FilterType, PngEncoder};
use image::{DynamicImage, Rgb, RgbImage};
use minijinja::{Value, context};

use crate::detail::Detail;
use crate::page::markup;
use crate::{Error, Picture, Strip};

/// Slightly blue, so that it is no shade of a grey picture.
const HIDDEN: Rgb<u8> = Rgb([203, 213, 228]);
/// Pictures are shrunk to about this many pixels.
const LARGEST_AREA: usize = 360 * 360;
/// A picture that takes more bytes than this as a PNG, as noisy footage does, becomes a JPEG.
const LARGEST_PNG: usize = 3000;

/// Pictures that show one at a time, in the shape of the largest.
pub(crate) fn view(title: &str, frames: &[&Picture], detail: Detail) -> Result<Value, Error> {
    let largest = frames.iter().max_by_key(|frame| frame.pixels.len()).unwrap_or(&frames[0]);
    Ok(context! {
        kind => "pictures",
        title,
        ratio => largest.width.max(1) as f64 / largest.height.max(1) as f64,
        crisp => largest.is_small(),
        frames => frames.iter().map(|frame| frame.url(detail)).collect::<Result<Value, _>>()?,
    })
}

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
    fn is_small(&self) -> bool {
        self.width <= 128
    }

    fn url(&self, detail: Detail) -> Result<Value, Error> {
        let mut image = DynamicImage::from(self.image());
        let (width, height) = (f64::from(image.width()), f64::from(image.height()));
        let scale = (detail.most(LARGEST_AREA) as f64 / (width * height)).sqrt();
        let scale = scale.min(f64::from(u16::MAX) / width.max(height));
        if scale < 1.0 {
            let [width, height] = [width, height].map(|side| (side * scale).max(1.0) as u32);
            image = image.thumbnail_exact(width, height);
        }
        let (mut bytes, effort) = (Vec::new(), CompressionType::Default);
        image.write_with_encoder(PngEncoder::new_with_quality(
            &mut bytes,
            effort,
            FilterType::Up,
        ))?;
        if bytes.len() <= LARGEST_PNG {
            return Ok(data_url("png", &bytes));
        }
        bytes.clear();
        image.write_with_encoder(JpegEncoder::new_with_quality(&mut bytes, 85))?;
        Ok(data_url("jpeg", &bytes))
    }
}

impl Strip {
    pub(crate) fn view(&self, detail: Detail) -> Result<Value, Error> {
        let picture =
            |own: &Picture| Ok(context! { url => own.url(detail)?, crisp => own.is_small() });
        let rows = detail.first(&self.rows).iter().map(|(label, pictures)| {
            let pictures =
                detail.first(pictures).iter().map(picture).collect::<Result<Value, Error>>()?;
            Ok(context! { label => label.as_str(), pictures })
        });
        let across = self.rows.iter().map(|row| row.1.len()).fold(self.columns.len(), usize::max);
        Ok(context! {
            kind => "strip",
            title => self.title.as_str(),
            columns => detail.first(&self.columns).iter().map(String::as_str).collect::<Value>(),
            rows => rows.collect::<Result<Value, Error>>()?,
            across => across.max(1),
            down => self.rows.len().max(1),
        })
    }
}

/// Base64 needs no escaping inside an attribute.
pub(crate) fn data_url(format: &str, bytes: &[u8]) -> Value {
    markup(format!("data:image/{format};base64,{}", BASE64_STANDARD.encode(bytes)))
}
