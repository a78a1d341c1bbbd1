//! The report's contents.

use latentfem_report::{
    Block, Chart, DARK_GREY, Level, Map, Notice, Page, Scale, Section, Series, Style, Table, number,
};
use serde_json::Value;

use super::fields::Layout;
use super::maps::Plane;
use super::{Fields, Interval, Places, Predictions, Summary};
use crate::guard::is_added;
use crate::infer::{Role, Z95, roles};
use crate::input::{Study, describe_site, key};
use crate::linalg::quantile;

const MOST_CHARTS: usize = 12;

/// `findings` are further sections, placed after the fields.
pub(crate) fn page(
    study: &Study,
    summary: &Summary,
    fields: &Fields,
    predictions: Option<&Predictions>,
    findings: Vec<Section>,
) -> Page {
    let (checks, findings): (Vec<_>, Vec<_>) =
        findings.into_iter().partition(|section| section.heading == "Checks");
    let layouts = fields.layouts.iter().filter(|layout| !is_added(&layout.name));
    let mut sections = vec![parameters(summary, fields)];
    sections.extend(checks);
    sections.extend(layouts.clone().take(MOST_CHARTS).map(|layout| field(fields, layout, study)));
    sections.extend(predictions.map(|predictions| sensors(predictions, study)));
    sections.extend(findings);
    sections.push(provenance(study, summary));
    sections.retain(|section| !section.blocks.is_empty() || section.heading == "Checks");
    let notice = |warning: &crate::Warning| Notice {
        level: if warning.code == "model-does-not-fit" { Level::Bad } else { Level::Caution },
        text: sentence(&warning.message),
    };
    let fits = summary.checks.get("verdict").is_some_and(|verdict| verdict == "fits");
    let good =
        fits.then(|| Notice { level: Level::Good, text: "The model fits the readings.".into() });
    let names: Vec<&str> = layouts.map(|layout| &layout.name[..]).collect();
    let action = match summary.command {
        "simulate" => "Simulation",
        "fit" => "Fit",
        "update" => "Update",
        _ => "Prediction",
    };
    Page {
        title: format!("{action} of {}", names.join(", ")),
        lead: lead(study, summary),
        notices: good.into_iter().chain(summary.warnings.iter().map(notice)).collect(),
        sections,
    }
}

/// A message may begin with a name, whose case must be kept.
fn sentence(message: &str) -> String {
    message.strip_prefix("the ").map_or(format!("{message}."), |rest| format!("The {rest}."))
}

impl Interval {
    /// A single number with its interval, in words.
    pub fn describe(&self) -> Option<String> {
        let [estimate, low, high] = self.texts()?;
        Some(if low.is_empty() { estimate } else { format!("{estimate} (95%: {low} to {high})") })
    }

    /// With enough digits to tell the bounds apart.
    fn texts(&self) -> Option<[String; 3]> {
        let estimate = self.estimate.as_f64()?;
        let width = self.high.as_f64().zip(self.low.as_f64()).map(|(high, low)| high - low);
        let digits = width
            .map_or(4.0, |width| (estimate.abs() / width).log10() + 2.5)
            .clamp(3.0, 9.0) as usize;
        let text =
            |value: &Value| value.as_f64().map_or(String::new(), |value| number(value, digits));
        Some([&self.estimate, &self.low, &self.high].map(text))
    }
}

fn lead(study: &Study, summary: &Summary) -> String {
    // The constants of the equations are the answer, if there are any.
    let unknowns = study.problem().unknowns.iter().zip(roles(study.problem()));
    let (constants, others): (Vec<_>, Vec<_>) = unknowns
        .filter(|(unknown, _)| study.file.parameters.contains_key(&unknown.name))
        .partition(|(_, role)| *role == Role::Law);
    let is_minor =
        |name: &String| !constants.is_empty() && others.iter().any(|other| other.0.name == *name);
    let stated = (summary.parameters.iter())
        .filter(|(name, _)| study.file.parameters.contains_key(*name) && !is_minor(name));
    let values =
        stated.filter_map(|(name, interval)| Some(format!("{name} = {}", interval.describe()?)));
    let values: Vec<String> = values.take(3).collect();
    match summary.command {
        "simulate" => {
            "The equation solved forward with no data. Bands hold 95% of its outcomes.".into()
        }
        _ if values.is_empty() => "The fields given the data, with 95% bands.".into(),
        _ => values.join("; ") + ".",
    }
}

/// A line with its 95% band.
pub(crate) fn band(
    label: &str,
    x: Vec<f64>,
    means: Vec<f64>,
    sds: &[f64],
    colour: usize,
) -> Series {
    let edge = |side: f64| means.iter().zip(sds).map(|(mean, sd)| mean + side * Z95 * sd).collect();
    Series {
        label: label.into(),
        x,
        band: Some([edge(-1.0), edge(1.0)]),
        y: means,
        style: Style::Line,
        colour,
    }
}

fn chart(title: impl Into<String>, x_label: &str, y_label: &str, series: Vec<Series>) -> Block {
    Block::Chart(Chart {
        title: title.into(),
        x_label: x_label.into(),
        y_label: y_label.into(),
        log_y: false,
        series,
    })
}

fn parameters(summary: &Summary, fields: &Fields) -> Section {
    const LARGEST_SHOWN: usize = 600;
    let (mut rows, mut blocks) = (vec![], vec![]);
    for (name, interval) in &summary.parameters {
        let list = |value: &Value| {
            Some(value.as_array()?.iter().map(|x| x.as_f64().unwrap_or(f64::NAN)).collect())
        };
        let lists = list(&interval.estimate).zip(list(&interval.low)).zip(list(&interval.high));
        if let Some(texts) = interval.texts() {
            rows.push([name.clone()].into_iter().chain(texts).collect());
        } else if interval.y.is_some() {
            let axes = [&interval.x, &interval.y, &interval.z].into_iter().flatten();
            let places = Places::grid(axes.cloned().collect());
            let [estimate, low, high] =
                [&interval.estimate, &interval.low, &interval.high].map(flat);
            let widths = Vec::from_iter(high.iter().zip(low).map(|(high, low)| high - low));
            let plane = Plane::through(&places, &fields.axes);
            if let Some(plane) = plane.filter(|_| estimate.len() == places.points.len()) {
                let title = format!("{name}: width of the 95% interval");
                blocks.extend(
                    [plane.map(name, &estimate), plane.map(&title, &widths)].map(Block::Map),
                );
            }
        } else if let (Some(x), Some(((y, low), high))) =
            (interval.x.as_ref().or(interval.at.as_ref()), lists)
        {
            let series = Series { x: x.clone(), y, band: Some([low, high]), ..Series::default() };
            blocks.push(chart(
                name,
                interval.of.as_ref().unwrap_or_else(|| &fields.axes[0]),
                name,
                vec![series],
            ));
        } else if let text = rounded(&interval.estimate)
            && text.len() < LARGEST_SHOWN
        {
            blocks.push(Block::Code(format!("{name} = {text}")));
        }
    }
    if !rows.is_empty() {
        let header = ["Name", "Estimate", "95% from", "to"].map(Into::into).into();
        blocks.insert(0, Block::Table(Table { header, rows }));
    }
    Section { heading: "Parameters".into(), text: String::new(), blocks }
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

fn field(fields: &Fields, layout: &Layout, study: &Study) -> Section {
    let (times, size) = (&fields.times[0], layout.size.unwrap_or(1));
    let plane = Plane::through(&fields.places, &fields.axes).filter(|_| layout.spatial);
    let along = fields.places.shape().iter().position(|&count| count > 1).unwrap_or_default();
    let (axis, x) =
        (fields.axes.get(along).map_or("", |name| name), fields.places.coordinates(along));
    // A picture has no room for more rows than this.
    let stride = if layout.spatial { times.len().div_ceil(2000).max(1) } else { 1 };
    let shown: Vec<usize> = (0..times.len()).step_by(stride).collect();
    let mut blocks = vec![];
    for component in 0..size.min(MOST_CHARTS / 2) {
        let name =
            layout.size.map_or(layout.name.clone(), |_| format!("{}[{component}]", layout.name));
        let pick = |suffix: &str, rows: &[usize]| -> Vec<f64> {
            let (run, columns) =
                (&fields.layer(suffix)[0], layout.columns.clone().skip(component).step_by(size));
            rows.iter()
                .flat_map(|row| columns.clone().map(move |column| run[row * fields.width + column]))
                .collect()
        };
        let line = |label: &str, x, rows: &[usize], colour| {
            let normal = band(label, x, pick("mean", rows), &pick("sd", rows), colour);
            match fields.layers.iter().any(|layer| layer.0 == "low") {
                true => Series { band: Some([pick("low", rows), pick("high", rows)]), ..normal },
                false => normal,
            }
        };
        let t: Vec<f64> = shown.iter().map(|&row| times[row]).collect();
        if let Some(plane) = &plane {
            blocks.extend(plane.blocks(fields, &name, pick));
        } else if layout.spatial && x.len() > 1 {
            for (suffix, title) in [("mean", "mean"), ("sd", "standard deviation")] {
                if t.len() > 1 && x.is_sorted() {
                    let (title, x, values) =
                        (format!("{name}: {title}"), x.clone(), pick(suffix, &shown));
                    let (x_label, y_label) = (axis.into(), "t".into());
                    blocks.push(Block::Map(Map {
                        title,
                        x_label,
                        y_label,
                        x,
                        y: t.clone(),
                        values,
                        scale: Scale::Sequential,
                        is_plane: false,
                    }));
                }
            }
            let mut rows = vec![0, times.len() / 2, times.len().saturating_sub(1)];
            rows.dedup();
            let profile = |(colour, row): (usize, usize)| {
                let label = if study.is_timed() {
                    format!("t = {}", number(times[row], 4))
                } else {
                    String::new()
                };
                line(&label, x.clone(), &[row], colour)
            };
            let series = rows
                .into_iter()
                .filter(|&row| row < times.len())
                .enumerate()
                .map(profile)
                .collect();
            blocks.push(chart(format!("{name} with its 95% band"), axis, &name, series));
        } else if t.len() > 1 {
            let series = line("", t, &shown, 0);
            blocks.push(chart(format!("{name} with its 95% band"), "t", &name, vec![series]));
        }
    }
    let text = match &study.evidence.runs {
        Some(runs) if runs.len() > 1 => {
            format!("The first of {} runs. All are in fields.npz.", runs.len())
        }
        _ => String::new(),
    };
    Section { heading: format!("Field {}", layout.name), text, blocks }
}

fn sensors(predictions: &Predictions, study: &Study) -> Section {
    let mut lines = indexmap::IndexMap::<_, [Vec<f64>; 5]>::new();
    let axis = study.problem().axes.first().map_or("", |axis| &axis.name);
    let along_space = predictions.runs.first().is_some_and(|run| run.record.times.len() == 1);
    for run in predictions.runs.iter().take(1) {
        for ((stop, channel, value), (mean, sd)) in
            run.record.readings().zip(run.means.iter().zip(&run.sds))
        {
            let sensor = &predictions.sensors[channel];
            let own = (&sensor.column, key(if along_space { [None; 3] } else { sensor.site }));
            if !sensor.is_latent && (lines.len() < MOST_CHARTS || lines.contains_key(&own)) {
                let place =
                    sensor.site[0].filter(|_| along_space).unwrap_or(run.record.times[stop]);
                let line = lines.entry(own).or_default();
                let left_out = predictions.left_out(&run.record, stop, channel).unwrap_or(f64::NAN);
                line.iter_mut()
                    .zip([place, value, *mean, *sd, left_out])
                    .for_each(|(list, item)| list.push(item));
            }
        }
    }
    let blocks =
        lines.into_iter().filter(|(_, line)| line[0].len() > 1).map(|((column, site), line)| {
            let mut order: Vec<usize> = (0..line[0].len()).collect();
            order.sort_by(|&a, &b| line[0][a].total_cmp(&line[0][b]));
            let [places, readings, means, sds, left_out] =
                line.map(|list| order.iter().map(|&i| list[i]).collect::<Vec<_>>());
            let dots = Series {
                label: "readings".into(),
                x: places.clone(),
                y: readings,
                band: None,
                style: Style::Dots,
                colour: DARK_GREY,
            };
            // A wild value would flatten the chart, so it is drawn at the edge.
            let [low, high] = [0.0, 1.0].map(|share| quantile(means.clone(), share));
            let margin = (high - low).max(4.0 * quantile(sds.clone(), 0.5));
            let y: Vec<f64> =
                left_out.iter().map(|y| y.clamp(low - margin, high + margin)).collect();
            let any = y.iter().any(|y| !y.is_nan());
            let left_out =
                any.then(|| Series { label: "left out".into(), y, colour: 3, ..dots.clone() });
            let title =
                describe_site(column, site.map(|at| at.map(f64::from_bits)), &study.problem().axes);
            chart(
                title,
                if along_space { axis } else { "t" },
                "",
                [dots]
                    .into_iter()
                    .chain(left_out)
                    .chain([band("fit", places, means, &sds, 0)])
                    .collect(),
            )
        });
    let text = "The readings, and the band in which the fitted model expects 95% of them.".into();
    Section { heading: "Sensors".into(), text, blocks: blocks.collect() }
}

fn provenance(study: &Study, summary: &Summary) -> Section {
    let mut rows = vec![[
        "Program".into(),
        format!("latentfem {} {}, seed {}", summary.version, summary.command, summary.seed),
    ]];
    if let Some(resolution) = summary.resolution {
        let problem = study.problem();
        rows.extend(
            (!problem.axes.is_empty()).then(|| ["Cells".into(), resolution.cells.to_string()]),
        );
        let element = serde_json::json!(summary.element);
        rows.extend(element.as_str().map(|element| ["Element".into(), element.into()]));
        rows.extend(problem.evolves().then(|| ["Longest step".into(), number(resolution.dt, 3)]));
    }
    rows.extend(summary.log_likelihood.map(|value| ["Log likelihood".into(), number(value, 7)]));
    rows.push(["Time".into(), format!("{} s", number(summary.timing["total"], 3))]);
    rows.extend(
        summary.data.iter().map(|(name, hash)| [format!("SHA-256 of {name}"), hash.clone()]),
    );
    let table = Table { header: vec![], rows: rows.into_iter().map(Into::into).collect() };
    let blocks = vec![Block::Code(summary.problem.to_string()), Block::Table(table)];
    Section { heading: "How this was made".into(), text: String::new(), blocks }
}
