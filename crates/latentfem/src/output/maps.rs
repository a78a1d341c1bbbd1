//! Fields over two or three axes, as maps.

use latentfem_report::{Block, Map, number};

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
        let axes = places.grid.as_ref()?;
        let hidden = (0..axes.len()).rev().min_by_key(|&axis| axes[axis].len());
        let hidden = hidden.filter(|_| axes.len() == 3);
        let shown = (0..axes.len()).filter(|&axis| Some(axis) != hidden && axes[axis].len() > 1);
        let [across, up] = Vec::from_iter(shown)[..] else { return None };
        let stride = |axis: usize| axes[axis + 1..].iter().map(Vec::len).product::<usize>();
        let first = hidden.map_or(0, |axis| axes[axis].len() / 2 * stride(axis));
        let row = |j| {
            (0..axes[across].len())
                .map(move |i| vec![(first + i * stride(across) + j * stride(up), 1.0)])
        };
        let position =
            |axis: usize| format!(", {} = {}", names[axis], number(places.points[first][axis], 4));
        Some(Self {
            frame: Map {
                x_label: names[across].clone(),
                y_label: names[up].clone(),
                x: axes[across].clone(),
                y: axes[up].clone(),
                ..Map::default()
            },
            position: hidden.map(position).unwrap_or_default(),
            sources: (0..axes[up].len()).flat_map(row).collect(),
        })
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
        blocks
    }
}
