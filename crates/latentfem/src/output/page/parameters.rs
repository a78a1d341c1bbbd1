//! The parameters: a table of the numbers, and figures of the functions.

use latentfem_report::{Block, Chart, Map, Scale, Section, Series, Table, number};
use serde_json::Value;

use super::plane::Plane;
use super::{Lead, Report, counted};
use crate::output::{Interval, Places};

pub(super) const HEADER: [&str; 4] = ["Name", "Estimate", "95% from", "to"];
const MOST_ROWS: usize = 60;
const MOST_FIGURES: usize = 12;
/// The characters of an array that is written out.
const LONGEST_ARRAY: usize = 600;

/// By what follows the last dot of a name.
const MEANINGS: [(&str, &str); 8] = [
    ("noise_length", "correlation length"),
    ("noise", "standard deviation"),
    ("loss", "added: rate of a loss"),
    ("source", "added: a steady source"),
    ("drift_memory", "added: how long an error lasts"),
    ("drift", "added: each sensor's offset or drift"),
    ("discrepancy_memory", "added: how long an error lasts"),
    ("discrepancy", "added: a smooth error in the field"),
];

/// With its meaning, unless the problem file gave the name.
fn explained(name: &str) -> String {
    let kind = name.rsplit_once('.').map_or("", |parts| parts.1);
    let meaning = MEANINGS.iter().find(|entry| kind.starts_with(entry.0));
    meaning.map_or(name.into(), |entry| format!("{name} ({})", entry.1))
}

fn flat(value: &Value) -> Vec<f64> {
    match value.as_array() {
        Some(items) => items.iter().flat_map(flat).collect(),
        None => vec![value.as_f64().unwrap_or(f64::NAN)],
    }
}

fn rounded(value: &Value) -> String {
    match value.as_array() {
        Some(items) => format!("[{}]", items.iter().map(rounded).collect::<Vec<_>>().join(", ")),
        None => number(value.as_f64().unwrap_or(f64::NAN), 3),
    }
}

impl Report<'_> {
    fn priors_only(&self) -> String {
        let text = "No data bear on these, so they are as their priors have them.";
        if self.lead == Lead::Solution { text.into() } else { String::new() }
    }

    pub(super) fn parameters(&self) -> Section {
        let all = self.summary.parameters.iter().filter(|(_, own)| !own.is_function());
        let (mut rows, mut arrays, mut more) = (vec![], vec![], 0);
        for (name, interval) in all {
            let array = || format!("{name} = {}", rounded(&interval.estimate));
            match interval.texts() {
                _ if rows.len() + arrays.len() == MOST_ROWS => more += 1,
                Some(texts) => rows.push([explained(name)].into_iter().chain(texts).collect()),
                None if array().len() < LONGEST_ARRAY => arrays.push(array()),
                None => more += 1,
            }
        }
        let header = HEADER.map(String::from).into();
        let blocks = [
            (!rows.is_empty()).then_some(Block::Table(Table { header, rows })),
            (!arrays.is_empty()).then(|| Block::Code(arrays.join("\n"))),
            (more > 0).then(|| {
                Block::Text(format!("summary.json has {}.", counted(more, "more parameter")))
            }),
        ];
        let blocks = blocks.into_iter().flatten().collect();
        Section { heading: "Parameters".into(), text: self.priors_only(), blocks }
    }

    /// The parameters that vary with the place or with a field.
    pub(super) fn functions(&self) -> Section {
        let figures =
            self.summary.parameters.iter().flat_map(|(name, own)| self.function(name, own));
        let blocks = figures.take(MOST_FIGURES).collect();
        Section { heading: "Unknown functions".into(), text: self.priors_only(), blocks }
    }

    fn function(&self, name: &str, interval: &Interval) -> Vec<Block> {
        let Some(x) = interval.x.as_ref().or(interval.at.as_ref()) else { return vec![] };
        let [y, low, high] = [&interval.estimate, &interval.low, &interval.high].map(flat);
        if interval.y.is_none() {
            let along = interval.of.as_ref().unwrap_or_else(|| &self.fields.axes[0]);
            let (label, band) = ("estimate and 95% band".into(), Some([low, high]));
            let series = Series { label, x: x.clone(), y, band, ..Series::default() };
            let is_scalar = series.y.len() == x.len();
            let chart = Chart::new(format!("{name}({along})"), [along, name], vec![series]);
            return Vec::from_iter(is_scalar.then_some(Block::Chart(chart)));
        }
        let axes = [&interval.x, &interval.y, &interval.z].into_iter().flatten();
        let places = Places::grid(axes.cloned().collect());
        let plane = Plane::through(&places, &self.fields.axes);
        let Some(plane) = plane.filter(|_| y.len() == places.points.len()) else { return vec![] };
        let widths = Vec::from_iter(high.iter().zip(low).map(|(high, low)| high - low));
        let map = |title: &str, z_label: &str, values, scale| {
            let map = plane.map(values);
            Block::Map(Map {
                title: format!("{title}{}", map.title),
                z_label: z_label.into(),
                scale,
                ..map
            })
        };
        vec![
            map(name, name, &y, Scale::Sequential),
            map(&format!("Width of the 95% interval of {name}"), "width", &widths, Scale::Spread),
        ]
    }
}
