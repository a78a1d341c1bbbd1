//! Fields over two or three axes, as maps.

use std::sync::Arc;

use latentfem_fem::{Locator, Mesh};
use latentfem_report::{Block, Map, Movie, number};

use super::{Fields, Places};

/// A plane through the places, and how to get its values from theirs.
pub(super) struct Plane {
    frame: Map,
    /// Where the plane lies along the axis that is not shown.
    position: String,
    /// For each value of the map, the places that make it up, with their weights.
    sources: Vec<Vec<(usize, f64)>>,
}

impl Plane {
    /// The middle of the axis with the fewest values, if there are three. A line has no plane.
    pub fn through(places: &Places, names: &[String]) -> Option<Self> {
        let Some(axes) = &places.grid else {
            let (mesh, numbers) = places.mesh.as_ref().filter(|_| names.len() > 1)?;
            return Self::across(mesh, numbers, names);
        };
        let hidden = (0..axes.len()).rev().min_by_key(|&axis| axes[axis].len());
        let hidden = hidden.filter(|_| axes.len() == 3);
        let shown = (0..axes.len()).filter(|&axis| Some(axis) != hidden && axes[axis].len() > 1);
        let [across, up] = Vec::from_iter(shown)[..] else { return None };
        let stride = |axis: usize| axes[axis + 1..].iter().map(Vec::len).product::<usize>();
        let first = hidden.map_or(0, |axis| axes[axis].len() / 2 * stride(axis));
        let row = |j| {
            (0..axes[across].len())
                .map(move |i| first + i * stride(across) + j * stride(up))
                .map(|place| Vec::from_iter((!places.is_outside(place)).then_some((place, 1.0))))
        };
        let position =
            |axis: usize| format!(", {} = {}", names[axis], number(places.points[first][axis], 4));
        Some(Self {
            frame: Map {
                x_label: names[across].clone(),
                y_label: names[up].clone(),
                x: axes[across].clone(),
                y: axes[up].clone(),
                is_plane: true,
                ..Map::default()
            },
            position: hidden.map(position).unwrap_or_default(),
            sources: (0..axes[up].len()).flat_map(row).collect(),
        })
    }

    /// An even grid across a mesh, through the middle of its thinnest axis if there are three.
    fn across(mesh: &Arc<Mesh>, numbers: &[usize], names: &[String]) -> Option<Self> {
        const POINTS: usize = 200;
        let bounds = mesh.outline().bounds;
        let extent = |&axis: &usize| bounds[axis][1] - bounds[axis][0];
        let thinnest = (0..bounds.len()).rev().min_by(|a, b| extent(a).total_cmp(&extent(b)));
        let values = |(axis, &[low, high]): (usize, &[f64; 2])| match bounds.len() == 3
            && Some(axis) == thinnest
        {
            true => vec![(low + high) / 2.0],
            false => (0..=POINTS).map(|i| low + (high - low) * i as f64 / POINTS as f64).collect(),
        };
        let grid = Places::grid(bounds.iter().enumerate().map(values).collect());
        let (mut plane, locator) = (Self::through(&grid, names)?, Locator::new(mesh.clone()));
        for sources in &mut plane.sources {
            let weights = locator.weights(grid.points[sources[0].0]).into_iter();
            *sources = weights.map(|(vertex, weight)| (numbers[vertex], weight)).collect();
        }
        Some(plane)
    }

    pub fn map(&self, title: &str, values: &[f64]) -> Map {
        let value = |sources: &Vec<(usize, f64)>| {
            let terms = sources.iter().map(|&(place, weight)| weight * values[place]);
            terms.reduce(|sum, term| sum + term).unwrap_or(f64::NAN)
        };
        let values = self.sources.iter().map(value).collect();
        Map { title: format!("{title}{}", self.position), values, ..self.frame.clone() }
    }

    /// The mean and sd of one component, which `pick` gives by layer and row.
    pub fn blocks(
        &self,
        fields: &Fields,
        name: &str,
        pick: impl Fn(&str, &[usize]) -> Vec<f64>,
    ) -> Vec<Block> {
        let times = &fields.times[0];
        let mut rows = vec![times.len() / 2, times.len().saturating_sub(1)];
        rows.dedup();
        let mut blocks = vec![];
        for row in rows.into_iter().filter(|&row| row < times.len()) {
            let when = fields.has_time.then(|| format!(" at t = {}", number(times[row], 4)));
            for (suffix, what) in [("mean", "mean"), ("sd", "standard deviation")] {
                let title = format!("{name}: {what}{}", when.as_deref().unwrap_or_default());
                let values = pick(suffix, &[row]);
                if suffix == "mean" || values.iter().any(|&sd| sd != 0.0) {
                    blocks.push(Block::Map(self.map(&title, &values)));
                }
            }
        }
        blocks.extend((times.len() > 2).then(|| self.movie(times, name, pick)));
        blocks
    }

    /// The mean, at the times that are nearest to evenly spaced ones.
    fn movie(&self, times: &[f64], name: &str, pick: impl Fn(&str, &[usize]) -> Vec<f64>) -> Block {
        const FRAMES: usize = 30;
        let ([first, last], count) = ([times[0], times[times.len() - 1]], FRAMES.min(times.len()));
        let title = format!("{name}: mean from t = {} to {}", number(first, 4), number(last, 4));
        let frame = |frame: usize| {
            let time = first + (last - first) * (frame as f64 - 0.5) / (count - 1) as f64;
            let row = if frame + 1 == count {
                times.len()
            } else {
                times.partition_point(|&own| own < time)
            };
            self.map(&title, &pick("mean", &[row.min(times.len() - 1)]))
        };
        let mut map = frame(0);
        map.values.extend((1..count).flat_map(|index| frame(index).values));
        Block::Movie(Movie { map, seconds_per_frame: 4.0 / count as f64 })
    }
}
