//! Heat maps, resampled from their grid to PNGs of 255 shades.

use minijinja::{Value, context};

use crate::axis::{Axis, extent, percent};
use crate::detail::Detail;
use crate::picture::data_url;
use crate::{Clock, Error, Map, Scale};

/// The pixels of a map alone, and of each frame among several.
const AREAS: [usize; 2] = [480 * 320, 240 * 160];
/// Shades run from 1 to 255.
const BLANK: u8 = 0;

/// The nodes that make up one pixel along an axis: their indices and weights, which sum to one.
type Stencil = Vec<(usize, f64)>;

/// Maps on the grid of the first, with one colour bar. `cursors` are a `y` for each frame.
pub(crate) fn view(
    frames: &[&Map],
    cursors: &[f64],
    detail: Detail,
    clock: Option<Clock>,
) -> Result<Value, Error> {
    let map = frames[0];
    let [x, y] = [&map.x, &map.y].map(|own| axis(own));
    let (y, y_label) = y.dated(&map.y_label, clock);
    let ratio = map.is_plane.then(|| (length(&map.x) / length(&map.y)).clamp(0.6, 6.0));
    let ratio = ratio.filter(|ratio| ratio.is_finite());
    let area = detail.most(AREAS[usize::from(frames.len() > 1)]).max(64) as f64;
    let width = (area * ratio.unwrap_or(1.5)).sqrt().round();
    let size = [width as u32, (area / width) as u32];
    let (columns, rows) = (stencils(&map.x, size[0]), stencils(&map.y, size[1]));

    let (z, is_saturated) = map.scale.axis(frames.iter().flat_map(|frame| &frame.values).copied());
    let palette = Vec::from_iter((0..=u8::MAX).flat_map(|shade| map.scale.colour(shade)));
    let shade = |value| 1 + (z.fraction(value).clamp(0.0, 1.0) * 254.0 + 0.5) as u8;
    let image = |frame: &&Map| {
        let places = rows.iter().rev().flat_map(|row| columns.iter().map(move |own| (own, row)));
        let pixels = places.map(|(column, row)| frame.sample(column, row).map_or(BLANK, shade));
        png_url(size, &palette, &Vec::from_iter(pixels))
    };
    let down = |value| percent(1.0 - y.fraction(value));
    let marks = detail.first(&map.marks).iter();
    let marks =
        marks.map(|mark| context! { x => percent(x.fraction(mark[0])), y => down(mark[1]) });
    let [red, green, blue] = map.scale.colour(u8::MAX);
    Ok(context! {
        kind => "map",
        ratio,
        title => map.title.as_str(),
        x_label => map.x_label.as_str(),
        y_label,
        z_label => map.z_label.as_str(),
        x => x.horizontal(),
        y => y.vertical(),
        z => z.vertical(),
        frames => frames.iter().map(image).collect::<Result<Value, _>>()?,
        cursors => cursors.iter().copied().map(down).collect::<Value>(),
        marks => marks.collect::<Value>(),
        bar => png_url([1, 255], &palette, &Vec::from_iter((1..=u8::MAX).rev()))?,
        overflow => is_saturated.then(|| format!("rgb({red},{green},{blue})")),
    })
}

/// From shades, by rows from the top.
fn png_url([width, height]: [u32; 2], palette: &[u8], shades: &[u8]) -> Result<Value, Error> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, width, height);
    encoder.set_color(png::ColorType::Indexed);
    encoder.set_palette(palette);
    // The opacity of the first shade, which is the blank.
    encoder.set_trns(vec![0]);
    encoder.set_deflate_compression(png::DeflateCompression::Level(3));
    encoder.set_filter(png::Filter::Up);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(shades)?;
    writer.finish()?;
    Ok(data_url("png", &bytes))
}

impl Map {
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
    /// The range of the colours, and whether some values lie above it.
    fn axis(self, values: impl Iterator<Item = f64> + Clone) -> (Axis, bool) {
        let Some([low, high]) = extent(values.clone()) else {
            return (Axis::new(None, false), false);
        };
        let range = match self {
            Scale::Sequential => [low, high],
            Scale::Diverging => [low.min(-high), high.max(-low)],
            Scale::Spread => {
                let mut values = Vec::from_iter(values.filter(|value| value.is_finite()));
                let rank = values.len() * 95 / 100;
                let usual = *values.select_nth_unstable_by(rank, f64::total_cmp).1;
                [low.min(0.0), if usual > 0.0 && high > 3.0 * usual { 1.5 * usual } else { high }]
            }
        };
        (Axis::new(Some(range), false), range[1] < high)
    }

    fn colour(self, shade: u8) -> [u8; 3] {
        let fraction = f64::from(shade.saturating_sub(1)) / 254.0;
        let colour = match self {
            Scale::Sequential => colorous::VIRIDIS.eval_continuous(fraction),
            Scale::Diverging => colorous::RED_BLUE.eval_continuous(1.0 - fraction),
            Scale::Spread => colorous::BLUE_PURPLE.eval_continuous(fraction),
        };
        colour.into_array()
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
