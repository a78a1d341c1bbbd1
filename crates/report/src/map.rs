//! Heat maps, resampled from their grid to a PNG, or to a GIF if they move.

use image::{Pixel, Rgba, RgbaImage};
use minijinja::{Value, context};

use crate::animation::encode;
use crate::axis::{Axis, extent};
use crate::picture::{data_url, png_url};
use crate::{Error, Map, Movie, Scale};

const WIDTH: u32 = 480;
const HEIGHT: u32 = 320;
const SHADES: u32 = 256;

/// The nodes that make up one pixel along an axis: their indices and weights, which sum to one.
type Stencil = Vec<(usize, f64)>;

/// A movie's frames are of this size, in `SHADES` − 2 shades, a blank and the bar's colour.
const FRAME: [u32; 2] = [300, 200];

impl Movie {
    pub(crate) fn view(&self) -> Result<Value, Error> {
        let (map, [width, height], [blank, bar]) = (&self.map, FRAME, [254, 255]);
        let palette = (0..blank).map(|shade| map.scale.colour(f64::from(shade) / 253.0).to_rgb().0);
        let palette = Vec::from_iter(palette.chain([[255; 3], [230, 80, 30]]).flatten());
        let frames = map.values.chunks((map.x.len() * map.y.len()).max(1));
        let (count, z) = (frames.len(), map.colour_axis());
        let frames = frames.zip(1..).map(|(values, frame)| {
            let shade = |value| (z.fraction(value).clamp(0.0, 1.0) * 253.0).round() as u8;
            let mut pixels =
                Vec::from_iter(map.pixels(values, FRAME).map(|own| own.map_or(blank, shade)));
            for row in pixels.chunks_mut(width as usize).take(3) {
                row[..width as usize * frame / count].fill(bar);
            }
            pixels
        });
        let size = [width as u16, height as u16];
        map.framed(data_url(
            "gif",
            &encode(size, &palette, self.seconds_per_frame, Some(blank), frames)?,
        ))
    }
}

impl Map {
    fn colour_axis(&self) -> Axis {
        let range = extent(self.values.iter().copied());
        let range = match self.scale {
            Scale::Sequential => range,
            Scale::Diverging => extent(range.into_iter().flatten().flat_map(|v| [v, -v])),
        };
        Axis::new(range, false)
    }

    /// By rows from the top.
    fn pixels<'a>(
        &'a self,
        values: &'a [f64],
        [width, height]: [u32; 2],
    ) -> impl Iterator<Item = Option<f64>> + 'a {
        let (columns, rows) = (stencils(&self.x, width), stencils(&self.y, height));
        let places =
            (0..rows.len()).rev().flat_map(move |j| (0..width as usize).map(move |i| (i, j)));
        places.map(move |(i, j)| self.sample(values, &columns[i], &rows[j]))
    }

    pub(crate) fn view(&self) -> Result<Value, Error> {
        let (z, shades, mut image) =
            (self.colour_axis(), self.scale.shades(), RgbaImage::new(WIDTH, HEIGHT));
        let shade =
            |v| shades[(z.fraction(v).clamp(0.0, 1.0) * f64::from(SHADES - 1)).round() as usize];
        for (pixel, value) in image.pixels_mut().zip(self.pixels(&self.values, [WIDTH, HEIGHT])) {
            *pixel = value.map_or(Rgba([0; 4]), shade);
        }
        self.framed(png_url(image.into())?)
    }

    /// A picture with the map's axes and colour bar.
    fn framed(&self, image: Value) -> Result<Value, Error> {
        let ([x, y], z, shades) =
            ([&self.x, &self.y].map(|own| axis(own)), self.colour_axis(), self.scale.shades());
        let bar = RgbaImage::from_fn(1, SHADES, |_, j| shades[(SHADES - 1 - j) as usize]);
        Ok(context! {
            kind => "map",
            ratio => self.is_plane.then(|| (length(&self.x) / length(&self.y)).clamp(0.6, 6.0)),
            title => self.title.as_str(),
            x_label => self.x_label.as_str(),
            y_label => self.y_label.as_str(),
            x => x.horizontal(),
            y => y.vertical(),
            z => z.vertical(),
            image,
            bar => png_url(bar.into())?,
        })
    }

    /// The weighted mean of a pixel's finite values, unless most of its weight is missing.
    fn sample(&self, values: &[f64], column: &Stencil, row: &Stencil) -> Option<f64> {
        let (mut sum, mut weight) = (0.0, 0.0);
        for (j, up) in row {
            for (i, across) in column {
                if let Some(value) = values.get(j * self.x.len() + i).filter(|v| v.is_finite()) {
                    sum += up * across * value;
                    weight += up * across;
                }
            }
        }
        (weight >= 0.5).then(|| sum / weight)
    }
}

impl Scale {
    fn shades(self) -> Vec<Rgba<u8>> {
        (0..SHADES).map(|i| self.colour(f64::from(i) / f64::from(SHADES - 1))).collect()
    }

    fn colour(self, fraction: f64) -> Rgba<u8> {
        let colour = match self {
            Scale::Sequential => colorous::VIRIDIS.eval_continuous(fraction),
            Scale::Diverging => colorous::RED_BLUE.eval_continuous(1.0 - fraction),
        };
        Rgba([colour.r, colour.g, colour.b, u8::MAX])
    }
}

fn length(coordinates: &[f64]) -> f64 {
    extent(coordinates.iter().copied())
        .map_or(1.0, |[low, high]| (high - low).max(f64::MIN_POSITIVE))
}

fn axis(coordinates: &[f64]) -> Axis {
    Axis::new(extent(coordinates.iter().copied()), false)
}

/// A pixel that holds several nodes averages them, so fine detail does not alias. Any other
/// interpolates between its neighbours.
fn stencils(coordinates: &[f64], pixels: u32) -> Vec<Stencil> {
    let axis = axis(coordinates);
    let mut nodes: Vec<(usize, f64)> =
        coordinates.iter().copied().enumerate().filter(|(_, at)| at.is_finite()).collect();
    nodes.sort_by(|a, b| a.1.total_cmp(&b.1));
    let stencil = |pixel: u32| {
        let place = |offset: f64| axis.value_at((f64::from(pixel) + offset) / f64::from(pixels));
        let [start, next, end] =
            [0.0, 0.5, 1.0].map(|offset| nodes.partition_point(|&(_, at)| at < place(offset)));
        if end > start + 1 {
            return nodes[start..end].iter().map(|n| (n.0, 1.0 / (end - start) as f64)).collect();
        }
        match (nodes[..next].last(), nodes.get(next)) {
            (Some(&(before, a)), Some(&(after, b))) => {
                let share = (place(0.5) - a) / (b - a);
                vec![(before, 1.0 - share), (after, share)]
            }
            (before, after) => before.or(after).map(|n| (n.0, 1.0)).into_iter().collect(),
        }
    };
    (0..pixels).map(stencil).collect()
}
