//! Lines, dots and bands as SVG paths.

use minijinja::{Value, context};

use crate::axis::{Axis, extent, percent};
use crate::detail::Detail;
use crate::page::markup;
use crate::thin::{self, Point};
use crate::{Chart, Clock, DARK_GREY, Series, Style};

/// Okabe and Ito's colours, with their yellow darkened to show on white.
const PALETTE: [&str; 7] =
    ["#0072b2", "#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#9a9216"];
/// Paths have whole coordinates on a square of this side, stretched to fill the plot.
const SIDE: f64 = 4000.0;
/// Points in one chart, and in all the frames of one, at about ten bytes each.
const BUDGETS: [usize; 2] = [5000, 50_000];
/// How many times the usual range of the data a band may need before it is cut off.
const WIDEST_BAND: f64 = 2.5;

/// Charts on common axes, with the labels of the first.
pub(crate) fn view(frames: &[&Chart], detail: Detail, clock: Option<Clock>) -> Value {
    let (chart, all) = (frames[0], frames.iter().flat_map(|frame| &frame.series));
    let x = extent(all.clone().flat_map(|s| s.x.iter().copied()));
    let has_dots = all.clone().any(|s| s.style == Style::Dots);
    let x = Axis::new(x, false).padded(if has_dots { 0.015 } else { 0.0 });
    let (x, x_label) = x.dated(&chart.x_label, clock);
    let y = Axis::new(y_extent(frames), chart.log_y).padded(0.05);
    let budget = detail.most(BUDGETS[0].min(BUDGETS[1] / frames.len()));
    let frame = |frame: &&Chart| -> Value {
        let allowance = frame.allowance(budget);
        detail.first(&frame.series).iter().map(|s| frame.paths(s, [x, y], allowance)).collect()
    };
    let legend = detail.first(&chart.series).iter().filter(|s| !s.label.is_empty()).map(|s| {
        let (label, band) = (s.label.as_str(), s.band.is_some());
        context! { label, band, style => class(s.style), colour => colour(s) }
    });
    context! {
        kind => "chart",
        title => chart.title.as_str(),
        x_label,
        y_label => chart.y_label.as_str(),
        x => x.horizontal(),
        y => y.vertical(),
        forecast => chart.forecast.map(|from| percent(x.fraction(from))),
        side => SIDE,
        frames => frames.iter().map(frame).collect::<Value>(),
        legend => legend.collect::<Value>(),
    }
}

/// Covers every line, and every band unless its widest tenth would flatten the rest.
fn y_extent(frames: &[&Chart]) -> Option<[f64; 2]> {
    let (chart, all) = (frames[0], frames.iter().flat_map(|frame| &frame.series));
    let lines = extent(all.flat_map(|s| chart.heights(&s.x, &s.y)));
    let mut usual: Vec<f64> = lines.into_iter().flatten().collect();
    let mut whole = usual.clone();
    for (index, side) in (0..chart.series.len()).flat_map(|index| [(index, 0), (index, 1)]) {
        let edges = frames.iter().filter_map(|frame| {
            let series = frame.series.get(index)?;
            Some(chart.heights(&series.x, &series.band.as_ref()?[side]))
        });
        let mut heights: Vec<f64> = edges.flatten().collect();
        heights.sort_unstable_by(f64::total_cmp);
        let n = heights.len();
        let tenth = if n > 2 { n.div_ceil(10) } else { 0 };
        usual.extend(extent(heights[tenth..n - tenth].iter().copied()).iter().flatten());
        whole.extend(extent(heights).iter().flatten());
    }
    let ([low, high], whole) = (extent(usual)?, extent(whole)?);
    let span = high - low;
    if span == 0.0 || whole[1] - whole[0] <= WIDEST_BAND * span {
        return Some(whole);
    }
    Some([whole[0].max(low - 0.2 * span), whole[1].min(high + 0.2 * span)])
}

impl Chart {
    fn paths(&self, series: &Series, axes: [Axis; 2], allowance: usize) -> Value {
        let points = |low: &[f64], high: &[f64]| self.points(&series.x, [low, high], axes);
        let mut centre = points(&series.y, &series.y);
        centre.retain(|p| self.height(series.y[p.index]).is_finite());
        let runs = match series.style {
            Style::Dots => thin::dots(&centre, allowance).iter().map(|&p| vec![p]).collect(),
            _ => thin::runs(&centre, allowance),
        };
        let band = series.band.iter().flat_map(|[l, h]| thin::runs(&points(l, h), allowance));
        let style = match (series.style, centre.len()) {
            (Style::Dots, ..50) => "dots sparse",
            (Style::Dots, 600..) => "dots dense",
            (style, _) => class(style),
        };
        context! {
            style,
            colour => colour(series),
            path => markup(runs.iter().map(|run| line_path(run)).collect::<String>()),
            band => markup(band.map(|run| band_path(&run)).collect::<String>()),
        }
    }

    /// A value in the units of the y axis. On a log axis, zero and below lie infinitely far down.
    fn height(&self, value: f64) -> f64 {
        match self.log_y {
            true if value <= 0.0 => f64::NEG_INFINITY,
            true => value.log10(),
            false => value,
        }
    }

    /// The finite heights of those values that have a place along x.
    fn heights(&self, x: &[f64], values: &[f64]) -> impl Iterator<Item = f64> {
        let placed = x.iter().zip(values).filter(|(x, _)| x.is_finite());
        placed.map(|(_, &v)| self.height(v)).filter(|v| v.is_finite())
    }

    /// The most points that one line or band may keep; short ones leave their share to the rest.
    fn allowance(&self, budget: usize) -> usize {
        let cost = |most: usize, series: &Series| {
            let line = if series.style == Style::Dots { 13 } else { 10 };
            let band = if series.band.is_some() { 20 } else { 0 };
            series.x.len().min(most) * (line + band) / 10
        };
        let fits =
            |&most: &usize| self.series.iter().map(|s| cost(most, s)).sum::<usize>() <= budget;
        (8..=budget).rev().step_by(8).find(fits).unwrap_or(8)
    }

    fn points(&self, xs: &[f64], [low, high]: [&[f64]; 2], [x, y]: [Axis; 2]) -> Vec<Point> {
        // Clamping far outside the plot leaves the visible slope of a cut-off band nearly true.
        let up = |value: f64| y.fraction(self.height(value)).clamp(-20.0, 20.0);
        (xs.iter().zip(low).zip(high).enumerate())
            .filter(|(_, ((at, low), high))| at.is_finite() && !low.is_nan() && !high.is_nan())
            .map(|(index, ((&at, &low), &high))| Point {
                x: x.fraction(at).clamp(0.0, 1.0),
                low: up(low),
                high: up(high),
                index,
            })
            .collect()
    }
}

fn class(style: Style) -> &'static str {
    match style {
        Style::Line => "line",
        Style::Dashed => "dashed",
        Style::Dots => "dots",
    }
}

fn colour(series: &Series) -> &'static str {
    if series.colour == DARK_GREY { "#3d434b" } else { PALETTE[series.colour % PALETTE.len()] }
}

fn polyline(places: impl Iterator<Item = (f64, f64)>) -> String {
    let whole = |fraction: f64| (fraction * SIDE).round() as i32;
    let places: Vec<_> = places.map(|(x, y)| format!("{},{}", whole(x), whole(1.0 - y))).collect();
    format!("M{}", places.join(" "))
}

/// A lone point is a stroke of no length, which its round cap shows as a dot.
fn line_path(run: &[Point]) -> String {
    polyline(run.iter().map(|p| (p.x, p.low))) + if run.len() == 1 { "h0" } else { "" }
}

fn band_path(run: &[Point]) -> String {
    let back = run.iter().rev().map(|p| (p.x, p.low));
    polyline(run.iter().map(|p| (p.x, p.high)).chain(back)) + "z"
}
