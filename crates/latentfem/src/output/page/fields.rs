//! The fields: curves in time, profiles along a line and maps of a plane.

use latentfem_report::{Block, Chart, Map, Panel, Scale, Section, Series, Table, Take, spread};

use super::plane::Plane;
use super::views::View;
use super::{Lead, Report, band, run_name};
use crate::guard::is_added;
use crate::output::fields::Layout;
use crate::output::{Fields, Interval};

/// Components over space, and those without, that are shown.
const MOST_SPREAD: usize = 6;
const MOST_CURVES: usize = 12;
/// The frames of a profile, and of a map.
const FRAMES: [usize; 2] = [120, 40];
/// A picture has no room for more times or places than this.
const MOST_NODES: usize = 1000;

/// One component of a field.
#[derive(Clone, Copy)]
pub(super) struct Component<'a> {
    pub name: &'a str,
    /// Among all the problem's components, and among those of its field.
    pub index: usize,
    offset: usize,
    pub is_random: bool,
    layout: &'a Layout,
    fields: &'a Fields,
}

impl Component<'_> {
    pub fn is_spread(&self) -> bool {
        self.layout.spatial && self.fields.places.points.len() > 1
    }

    /// Row after row, at these places.
    fn values(&self, layer: &str, run: usize, rows: &[usize], places: &[usize]) -> Vec<f64> {
        let (values, size) = (&self.fields.layer(layer)[run], self.layout.size.unwrap_or(1));
        let first = |row: &usize| row * self.fields.width + self.layout.columns.start + self.offset;
        let row = |first: usize| places.iter().map(move |place| values[first + place * size]);
        rows.iter().map(first).flat_map(row).collect()
    }

    /// With quantiles for its band where there are any.
    fn line(&self, x: Vec<f64>, run: usize, rows: &[usize], places: &[usize]) -> Series {
        let values = |layer| self.values(layer, run, rows, places);
        let line = band("mean and 95% band", x, values("mean"), &values("sd"), 0);
        match self.fields.layers.iter().any(|layer| layer.0 == "low") {
            true => Series { band: Some([values("low"), values("high")]), ..line },
            false => line,
        }
    }

    /// Of a component that is not spread over space.
    pub fn interval(&self, run: usize, row: usize) -> Interval {
        let line = self.line(vec![], run, &[row], &[0]);
        let [low, high] = line.band.expect("a line has a band");
        Interval::of([line.y[0], low[0], high[0]])
    }
}

/// At most `most` of a view's rows, at about evenly spaced times.
fn rows(times: &[f64], view: &View, most: usize) -> Vec<usize> {
    let (first, last) = (times.partition_point(|&time| time < view.from), times.len() - 1);
    if last - first < most {
        return (first..=last).collect();
    }
    let time = |step| times[first] + (times[last] - times[first]) * step as f64 / (most - 1) as f64;
    let row = |step| times.partition_point(|&own| own < time(step)).min(last);
    let mut rows = Vec::from_iter((0..most).map(row));
    rows.dedup();
    rows
}

impl<'a> Report<'a> {
    /// Without those that the fit added.
    pub(super) fn components(&self) -> impl Iterator<Item = Component<'a>> + use<'a> {
        let (problem, fields) = (self.study.problem(), self.fields);
        let own = problem.fields.iter().zip(&fields.layouts).filter(|own| !is_added(&own.0.name));
        own.flat_map(move |(field, layout)| {
            field.components.clone().enumerate().map(move |(offset, index)| {
                let name = &problem.components[index].name;
                Component { name, index, offset, is_random: field.random, layout, fields }
            })
        })
    }

    /// Whether nothing is random or unknown.
    pub(super) fn is_exact(&self) -> bool {
        self.fields.layer("sd").iter().flatten().all(|&sd| sd == 0.0)
    }

    pub(super) fn field_sections(&self) -> Vec<Section> {
        let (spread, others): (Vec<_>, Vec<_>) = self.components().partition(Component::is_spread);
        let (curves, values): (Vec<_>, Vec<_>) = others.into_iter().partition(|own| {
            !own.is_random && self.fields.times.iter().any(|times| times.len() > 1)
        });
        let plane = Plane::through(&self.fields.places, &self.fields.axes);
        let views = self.views(if plane.is_some() { 2 } else { 4 } / spread.len().max(1));
        let section = |own: &Component| {
            let take = |view| match &plane {
                Some(plane) => self.maps(own, view, plane),
                None => self.profiles(own, view),
            };
            let text = self.caption(&views);
            let blocks = vec![Block::Player(views.iter().map(take).collect())];
            Section { heading: format!("Field {}", own.name), text, blocks }
        };
        let mut sections = Vec::from_iter(spread.iter().take(MOST_SPREAD).map(section));
        if let Some(last) = sections.get_mut(MOST_SPREAD - 1).filter(|_| spread.len() > MOST_SPREAD)
        {
            last.blocks.push(more_components(spread.len() - MOST_SPREAD));
        }
        sections.extend([self.curves(&curves), self.values(&values)]);
        sections
    }

    fn caption(&self, views: &[View]) -> String {
        let is_unanchored = self.summary.warnings.iter().any(|own| own.code == "unanchored");
        let scale = match is_unanchored.then(|| self.study.system().is_linear()) {
            None => "",
            Some(true) => {
                "The scale and sign of these values are arbitrary, as the video does not fix them."
            }
            Some(false) => {
                "The scale and sign of these values are arbitrary, unless the equation's non-linear terms fix them."
            }
        };
        format!("{scale}{}", self.other_runs(views, "fields.npz")).trim_start().into()
    }

    /// The field along its line at each time, and over all times at once.
    fn profiles(&self, own: &Component, view: &View) -> Take {
        let (places, times) = (&self.fields.places, &self.fields.times[view.run]);
        let along = places.shape().iter().position(|&count| count > 1).unwrap_or_default();
        let (axis, all) = (self.fields.axes[along].as_str(), places.coordinates(along));
        let mut order = Vec::from_iter(0..all.len());
        order.sort_by(|&a, &b| all[a].total_cmp(&all[b]));
        let coordinates = |places: &[usize]| Vec::from_iter(places.iter().map(|&place| all[place]));
        let at = |rows: &[usize]| Vec::from_iter(rows.iter().map(|&row| times[row]));

        let frames = rows(times, view, FRAMES[0]);
        let gauges = self.gauges(own).filter(|_| self.fields.axes.len() == 1);
        let is_exact = self.is_exact();
        let profile = |&row: &usize| {
            let line = own.line(coordinates(&order), view.run, &[row], &order);
            let readings = gauges.as_ref().map(|gauges| self.readings_at(gauges, view, times[row]));
            let series = [bare(line, is_exact)].into_iter().chain(readings).collect();
            Chart::new(format!("{} along {axis}", own.name), [axis, own.name], series)
        };
        let mut panels = vec![Panel::Charts(frames.iter().map(profile).collect())];

        let rows = rows(times, view, MOST_NODES);
        let nodes = Vec::from_iter(spread(order.len(), MOST_NODES).iter().map(|&node| order[node]));
        let history = |layer: &Layer| {
            let (x_label, y_label) = (axis.into(), "t".into());
            let values = own.values(layer.key, view.run, &rows, &nodes);
            let (x, y) = (coordinates(&nodes), at(&rows));
            Panel::History(
                layer.label(own, Map { x_label, y_label, x, y, values, ..Map::default() }),
            )
        };
        panels.extend(self.layers().iter().filter(|_| rows.len() > 1).map(history));
        view.take(at(&frames), panels)
    }

    fn maps(&self, own: &Component, view: &View, plane: &Plane) -> Take {
        let times = &self.fields.times[view.run];
        let frames = rows(times, view, FRAMES[1]);
        let places = Vec::from_iter(0..self.fields.places.points.len());
        let marks = plane.marks(self.sites(own));
        let panel = |layer: &Layer| {
            let map = |&row: &usize| plane.map(&own.values(layer.key, view.run, &[row], &places));
            let mut maps = Vec::from_iter(frames.iter().map(map));
            maps[0] = layer.label(own, Map { marks: marks.clone(), ..maps[0].clone() });
            maps[0].title += if marks.is_empty() { "" } else { " (rings are sensors)" };
            Panel::Maps(maps)
        };
        let panels = self.layers().iter().map(panel).collect();
        view.take(frames.iter().map(|&row| times[row]).collect(), panels)
    }

    fn layers(&self) -> &'static [Layer] {
        if self.is_exact() { &[VALUE] } else { &[MEAN, SD] }
    }

    fn curves(&self, components: &[Component]) -> Section {
        let (views, is_exact) = (self.views(4), self.is_exact());
        let take = |view: &View| {
            let times = &self.fields.times[view.run];
            let rows = Vec::from_iter(times.partition_point(|&time| time < view.from)..times.len());
            let chart = |own: &Component| {
                let line = own.line(times[rows[0]..].into(), view.run, &rows, &[0]);
                let series = vec![bare(line, is_exact)];
                let chart = Chart::new(format!("{} over time", own.name), ["t", own.name], series);
                Panel::Charts(vec![Chart { forecast: view.forecast, ..chart }])
            };
            view.take(vec![], components.iter().take(MOST_CURVES).map(chart).collect())
        };
        let player =
            (!components.is_empty()).then(|| Block::Player(views.iter().map(take).collect()));
        let more =
            components.get(MOST_CURVES).map(|_| more_components(components.len() - MOST_CURVES));
        let text = self.caption(&views);
        Section { heading: "Fields".into(), text, blocks: player.into_iter().chain(more).collect() }
    }

    /// What has one value in each run. Random inputs that no data bear on are as they were stated.
    fn values(&self, components: &[Component]) -> Section {
        const MOST_ROWS: usize = 24;
        let (times, has_runs) = (&self.fields.times, self.fields.times.len() > 1);
        let is_found = self.lead == Lead::Posterior && !self.study.has_video();
        let components = Vec::from_iter(components.iter().filter(|own| is_found || !own.is_random));
        let row = |(run, own): (usize, &Component)| {
            let texts = own.interval(run, times[run].len().checked_sub(1)?).texts()?;
            let run = has_runs.then(|| run_name(self.study, run));
            Some(run.into_iter().chain([own.name.into()]).chain(texts).collect())
        };
        let all = (0..times.len()).flat_map(|run| components.iter().map(move |&own| (run, own)));
        let rows = Vec::from_iter(all.filter_map(row).take(MOST_ROWS));
        let header = has_runs.then_some("Run").into_iter().chain(super::parameters::HEADER);
        let is_cut = times.len() * components.len() > MOST_ROWS;
        let text = if is_cut { "These are the first; fields.npz has them all." } else { "" }.into();
        let table = Table { header: header.map(Into::into).collect(), rows };
        let blocks = Vec::from_iter((!table.rows.is_empty()).then_some(Block::Table(table)));
        Section { heading: "Values".into(), text, blocks }
    }
}

/// One statistic of a field, as a map shows it.
struct Layer {
    key: &'static str,
    title: &'static str,
    bar: &'static str,
    scale: Scale,
}

const VALUE: Layer = Layer { key: "mean", title: "Map of ", bar: "", scale: Scale::Sequential };
const MEAN: Layer = Layer { title: "Mean of ", ..VALUE };
const SD: Layer =
    Layer { key: "sd", title: "Standard deviation of ", bar: "sd of ", scale: Scale::Spread };

impl Layer {
    /// The map's own title, such as the place of a slice, comes last.
    fn label(&self, own: &Component, map: Map) -> Map {
        let title = format!("{}{}{}", self.title, own.name, map.title);
        Map { title, z_label: format!("{}{}", self.bar, own.name), scale: self.scale, ..map }
    }
}

/// An exact solution needs no band and no legend.
fn bare(line: Series, is_exact: bool) -> Series {
    if is_exact { Series { label: String::new(), band: None, ..line } } else { line }
}

fn more_components(count: usize) -> Block {
    Block::Text(format!("fields.npz has {}.", super::counted(count, "more component")))
}
