//! The readings beside what the fit expects of them.

use std::collections::HashSet;

use latentfem_lang::{Derivative, Expr, Kinds, Point, Symbol};
use latentfem_report::{Block, Chart, Panel, Section, Series, Style, spread};

use super::fields::Component;
use super::views::View;
use super::{Report, band, counted};
use crate::guard::is_added;
use crate::infer::Z95;
use crate::input::{Channel, describe_site};
use crate::linalg::quantile;
use crate::output::{Predicted, Predictions};

const MOST_CHARTS: usize = 12;
/// Readings at fewer times or places than this get no chart of their own.
const FEWEST_STOPS: usize = 3;
/// In a chart of all the readings.
const MOST_DOTS: usize = 4000;

/// For each channel, its place if it reads a component's own value.
pub(super) type Gauges = Vec<Option<Point>>;

/// A reading, with its place along a chart.
#[derive(Clone, Copy)]
struct Reading {
    channel: usize,
    at: f64,
    value: f64,
    mean: f64,
    sd: f64,
    left_out: f64,
}

fn column(readings: &[Reading], pick: impl Fn(&Reading) -> f64) -> Vec<f64> {
    readings.iter().map(pick).collect()
}

impl Report<'_> {
    /// A sensor's formula without its noise, and without the drift that the fit allowed it.
    fn formula(&self, channel: &Channel) -> Option<Expr> {
        let problem = self.study.problem();
        let observation =
            Some(&problem.observations[channel.observation]).filter(|own| !own.decoded)?;
        Some(observation.values[0].quiet().substitute(Kinds::FIELD, &mut |symbol| {
            let Symbol::Field(read) = symbol else { return None };
            is_added(&problem.field_of(read.component).name).then_some(Expr::ZERO)
        }))
    }

    /// Where a sensor reads a field, if that is known.
    fn place(&self, channel: &Channel, read: Derivative) -> Option<Point> {
        let mut point = channel.site().map(Option::unwrap_or_default);
        let fixed = read.site.map_or(&[][..], |site| &self.study.problem().sites[site]);
        for (axis, formula) in fixed.iter().enumerate() {
            point[axis] = formula.at_point(point).number()?;
        }
        Some(point)
    }

    /// The places of the sensors that read anything of a component.
    pub(super) fn sites(&self, own: &Component) -> impl Iterator<Item = Point> {
        self.study.evidence.channels.iter().filter_map(|channel| {
            self.formula(channel)?.symbols().into_iter().find_map(|symbol| match symbol {
                Symbol::Field(read) if read.component == own.index => self.place(channel, read),
                _ => None,
            })
        })
    }

    pub(super) fn gauges(&self, own: &Component) -> Option<Gauges> {
        let gauge = |channel| match self.formula(channel)?.symbol()? {
            Symbol::Field(read) if read.component == own.index && read.order() + read.time == 0 => {
                self.place(channel, read)
            }
            _ => None,
        };
        let channels = &self.study.evidence.channels;
        let gauges = Vec::from_iter(channels.iter().map(gauge));
        (self.predictions.is_some() && gauges.iter().any(Option::is_some)).then_some(gauges)
    }

    /// What the gauges read at one time. One field may stand for all the runs.
    pub(super) fn readings_at(&self, gauges: &Gauges, view: &View, time: f64) -> Series {
        let records = &self.study.evidence.records;
        let records =
            if self.fields.times.len() == 1 { records } else { &records[view.run..=view.run] };
        let readings = records.iter().flat_map(|record| {
            let stop = record.times.binary_search_by(|own| own.total_cmp(&time));
            stop.into_iter().flat_map(|stop| record.copy_of(stop))
        });
        let placed =
            readings.filter_map(|(channel, value)| Some((gauges[channel as usize]?[0], value)));
        let (x, y) = placed.unzip();
        Series::dots("readings", x, y)
    }

    /// Along time, or along the first axis if there is none. Frames are not among them.
    fn readings<'a>(
        &self,
        predictions: &'a Predictions,
        run: &'a Predicted,
    ) -> impl Iterator<Item = Reading> + use<'a> {
        let is_timed = self.study.is_timed();
        let all = run.record.readings().zip(run.means.iter().zip(&run.sds));
        all.filter_map(move |((stop, channel, value), (&mean, &sd))| {
            let sensor = Some(&predictions.sensors[channel]).filter(|own| !own.is_latent)?;
            let at = sensor.site[0].filter(|_| !is_timed).unwrap_or(run.record.times[stop]);
            let left_out = value.is_nan().then(|| predictions.left_out(&run.record, stop, channel));
            let left_out = left_out.flatten().unwrap_or(f64::NAN);
            Some(Reading { channel, at, value, mean, sd, left_out })
        })
    }

    pub(super) fn sensors(&self) -> Option<Section> {
        let predictions = self.predictions.filter(|_| self.study.evidence.readings() > 0)?;
        let (views, mut more) = (self.views(4), 0);
        let mut takes = Vec::from_iter(views.iter().filter_map(|view| {
            let (groups, unshown) = self.groups(predictions, predictions.runs.get(view.run)?, view);
            more = more.max(unshown);
            let charts = groups.into_iter().map(|readings| {
                let chart = self.sensor(predictions, readings);
                Panel::Charts(vec![Chart { forecast: view.forecast, ..chart }])
            });
            Some(view.take(vec![], charts.collect()))
        }));
        takes.retain(|take| !take.panels.is_empty());
        let mut text =
            "The readings, and the band in which the fit expects 95% of them.".to_owned();
        if more > 0 {
            text += &format!(" predictions.csv has {}.", counted(more, "more sensor"));
        }
        let mut blocks = vec![];
        if !takes.is_empty() {
            text += &self.other_runs(&views, "predictions.csv");
            blocks.push(Block::Player(takes));
        }
        blocks.extend(self.overview(predictions).map(Block::Chart));
        Some(Section { heading: "Data against fit".into(), text, blocks })
    }

    /// The readings of each sensor over time, or with no time, those of each column along a line.
    /// With the number of groups for which there is no room.
    fn groups(
        &self,
        predictions: &Predictions,
        run: &Predicted,
        view: &View,
    ) -> (Vec<Vec<Reading>>, usize) {
        let (channels, is_timed) = (&self.study.evidence.channels, self.study.is_timed());
        if !is_timed && self.fields.axes.len() != 1 {
            return (vec![], 0);
        }
        let group = |channel: usize| if is_timed { channel } else { channels[channel].observation };
        let readings = || self.readings(predictions, run).filter(|own| own.at >= view.from);
        let mut counts = vec![0; channels.len().max(self.study.problem().observations.len())];
        match is_timed {
            true => readings().for_each(|own| counts[own.channel] += 1),
            false => {
                let places = HashSet::<_>::from_iter(readings().map(|own| own.channel));
                places.into_iter().for_each(|channel| counts[group(channel)] += 1);
            }
        }
        let all = Vec::from_iter((0..counts.len()).filter(|&group| counts[group] >= FEWEST_STOPS));
        let shown = Vec::from_iter(spread(all.len(), MOST_CHARTS).into_iter().map(|at| all[at]));
        let mut groups = Vec::from_iter(shown.iter().map(|&own| Vec::with_capacity(counts[own])));
        for reading in readings() {
            if let Ok(chart) = shown.binary_search(&group(reading.channel)) {
                groups[chart].push(reading);
            }
        }
        (groups, all.len() - shown.len())
    }

    fn sensor(&self, predictions: &Predictions, mut readings: Vec<Reading>) -> Chart {
        readings.sort_by(|a, b| a.at.total_cmp(&b.at));
        let x = column(&readings, |own| own.at);
        let (means, sds) = (column(&readings, |own| own.mean), column(&readings, |own| own.sd));
        let mut series =
            vec![Series::dots("readings", x.clone(), column(&readings, |own| own.value))];
        if readings.iter().any(|own| !own.left_out.is_nan()) {
            // A wild value would flatten the chart, so it is drawn at the edge.
            let [low, high] = [0.0, 1.0].map(|share| quantile(means.clone(), share));
            let margin = (0.3 * (high - low)).max(4.0 * quantile(sds.clone(), 0.5));
            let shown = |own: &Reading| match own.left_out {
                value if value.is_nan() => value,
                value => value.max(low - margin).min(high + margin),
            };
            let left_out =
                Series::dots("left out (not to scale)", x.clone(), column(&readings, shown));
            series.push(Series { colour: 3, ..left_out });
        }
        series.push(band("fit and 95% band", x, means, &sds, 0));
        let sensor = &predictions.sensors[readings[0].channel];
        let (site, along) = match self.study.is_timed() {
            true => (sensor.site, "t"),
            false => ([None; 3], self.fields.axes[0].as_str()),
        };
        let title = describe_site(&sensor.column, site, &self.study.problem().axes);
        Chart::new(title, [along, &sensor.column], series)
    }

    /// The errors of all sensors and runs, where bands too thin to see still show their worth.
    fn overview(&self, predictions: &Predictions) -> [Chart; 2] {
        let all = predictions.runs.iter().flat_map(|run| self.readings(predictions, run));
        // The golden ratio keeps the sample out of step with the sensors' turns.
        let share = MOST_DOTS as f64 / self.study.evidence.readings() as f64;
        let sample = (all.filter(|own| !own.value.is_nan()).zip(0..))
            .filter(|&(_, count)| (f64::from(count) * 0.618_033_988_749_895).fract() < share);
        let readings = Vec::from_iter(sample.map(|(reading, _)| reading));
        let which = if share < 1.0 { "A sample of the" } else { "All" };
        let [values, means] =
            [column(&readings, |own| own.value), column(&readings, |own| own.mean)];
        let errors = column(&readings, |own| (own.value - own.mean) / own.sd);
        let ends = |values: &[f64]| [0.0, 1.0].map(|share| quantile(values.into(), share)).to_vec();
        let guide = |label: &str, x, y| Series {
            label: label.into(),
            x,
            y,
            style: Style::Dashed,
            ..Series::default()
        };

        let diagonal = guide("agreement", ends(&means), ends(&means));
        let parity = vec![Series::dots("readings", means.clone(), values), diagonal];
        let (x, x_label) = match self.study.is_timed() {
            true => (column(&readings, |own| own.at), "t"),
            false => (means, "fit"),
        };
        let limits = Series {
            band: Some([vec![-Z95; 2], vec![Z95; 2]]),
            ..guide("95% band", ends(&x), vec![0.0; 2])
        };
        let residuals = vec![Series::dots("readings", x, errors), limits];
        [
            Chart::new(format!("{which} readings against the fit"), ["fit", "reading"], parity),
            Chart::new(
                "Their errors, in standard deviations",
                [x_label, "(reading − fit) / sd"],
                residuals,
            ),
        ]
    }
}
