//! Heat maps, resampled from their grid to a PNG.

use image::{Rgba, RgbaImage};
use minijinja::{Value, context};

use crate::axis::{Axis, extent};
use crate::picture::png_url;
use crate::{Error, Map, Scale};

const WIDTH: u32 = 480;
const HEIGHT: u32 = 320;
const SHADES: u32 = 256;

/// The nodes that make up one pixel along an axis: their indices and weights, which sum to one.
type Stencil = Vec<(usize, f64)>;

impl Map {
    pub(crate) fn view(&self) -> Result<Value, Error> {
        let (x, columns) = stencils(&self.x, WIDTH);
        let (y, rows) = stencils(&self.y, HEIGHT);
        let range = extent(self.values.iter().copied());
        let range = match self.scale {
            Scale::Sequential => range,
            Scale::Diverging => extent(range.into_iter().flatten().flat_map(|v| [v, -v])),
        };
        let z = Axis::new(range, false);
        let top = f64::from(SHADES - 1);
        let shades: Vec<_> = (0..SHADES).map(|i| self.scale.colour(f64::from(i) / top)).collect();
        let image = RgbaImage::from_fn(WIDTH, HEIGHT, |i, j| {
            let value = self.sample(&columns[i as usize], &rows[(HEIGHT - 1 - j) as usize]);
            let shade = |v| shades[(z.fraction(v).clamp(0.0, 1.0) * top).round() as usize];
            value.map_or(Rgba([0; 4]), shade)
        });
        let bar = RgbaImage::from_fn(1, SHADES, |_, j| shades[(SHADES - 1 - j) as usize]);
        Ok(context! {
            kind => "map",
            title => self.title.as_str(),
            x_label => self.x_label.as_str(),
            y_label => self.y_label.as_str(),
            x => x.horizontal(),
            y => y.vertical(),
            z => z.vertical(),
            image => png_url(image.into())?,
            bar => png_url(bar.into())?,
        })
    }

    /// The weighted mean of a pixel's finite values, unless most of its weight is missing.
    fn sample(&self, column: &Stencil, row: &Stencil) -> Option<f64> {
        let (mut sum, mut weight) = (0.0, 0.0);
        for (j, up) in row {
            for (i, across) in column {
                if let Some(value) = self.values.get(j * self.x.len() + i).filter(|v| v.is_finite())
                {
                    sum += up * across * value;
                    weight += up * across;
                }
            }
        }
        (weight >= 0.5).then(|| sum / weight)
    }
}

impl Scale {
    fn colour(self, fraction: f64) -> Rgba<u8> {
        let colour = match self {
            Scale::Sequential => colorous::VIRIDIS.eval_continuous(fraction),
            Scale::Diverging => colorous::RED_BLUE.eval_continuous(1.0 - fraction),
        };
        Rgba([colour.r, colour.g, colour.b, u8::MAX])
    }
}

/// A pixel that holds several nodes averages them, so fine detail does not alias. Any other
/// interpolates between its neighbours.
fn stencils(coordinates: &[f64], pixels: u32) -> (Axis, Vec<Stencil>) {
    let axis = Axis::new(extent(coordinates.iter().copied()), false);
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
    (axis, (0..pixels).map(stencil).collect())
}
