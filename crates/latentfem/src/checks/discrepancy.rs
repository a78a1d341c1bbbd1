//! Pictures of where the readings pull the fields away from the equation.

use latentfem_kalman::{Probe, Wanted};
use latentfem_report::{Block, Chart, Map, Scale, Section, Series};

use super::sample::Sample;
use super::scores::opening;
use super::sensor_label;
use crate::error::Result;
use crate::guard::{field_probe, without_losses};
use crate::input::Study;
use crate::linalg::moved;
use crate::output::band;
use crate::statespace::StateSpace;

const PLACES: usize = 41;
const MOST_COMPONENTS: usize = 4;
const MOST_ROWS: usize = 1000;

pub(super) fn section(study: &Study, sample: &Sample, values: &[f64]) -> Result<Section> {
    let record = &sample.records[0];
    let (problem, times) = (study.problem(), &record.times);
    if problem.axes.len() > 1 {
        return Ok(Section::default());
    }
    let space_of =
        |record| StateSpace::new(study, &study.evidence.channels, &[record], sample.resolution);
    let space = space_of(record.clone())?;
    let axis = problem.axes.first();
    let places: Vec<f64> = axis.map_or(vec![0.0], |axis| {
        let share = |i: usize| i as f64 / (PLACES - 1) as f64;
        (0..PLACES).map(|i| axis.low + share(i) * (axis.high - axis.low)).collect()
    });
    let own = (0..problem.components.len()).filter(|&c| !problem.field_of(c).random);
    let own: Vec<usize> = own.take(MOST_COMPONENTS).collect();
    let groups = study.evidence.additions.drift_groups(problem);
    let drifts = problem.fields.iter().filter(|field| groups.contains_key(&field.name));
    let sites = own.iter().flat_map(|&component| places.iter().map(move |&x| (component, x)));
    let states = drifts.flat_map(|field| field.components.clone()).map(|state| (state, places[0]));
    let probe = |(component, x)| field_probe(problem, space.space(), component, [x, 0.0, 0.0]);
    let probes: Vec<Probe> = sites.chain(states).map(probe).collect();
    let wanted = Wanted { probes: &probes, smoothed: true, variances: times.len() == 1 };
    let fitted = space.estimate(values, &wanted)?.remove(0);
    let alone =
        space_of(opening(record))?.estimate(&without_losses(problem, values), &wanted)?.remove(0);

    let stride = times.len().div_ceil(MOST_ROWS);
    let t: Vec<f64> = times.iter().step_by(stride).copied().collect();
    let pick = |values: &[f64], first: usize, count: usize| -> Vec<f64> {
        let rows = values.chunks(probes.len()).step_by(stride);
        rows.flat_map(|row| &row[first..first + count]).copied().collect()
    };
    let pulls = moved(&fitted.means, &alone.means, -1.0);
    let chart = |title: String, x_label: &str, series| {
        Block::Chart(Chart::new(title, [x_label, "difference"], series))
    };
    let mut blocks = vec![];
    for (index, &component) in own.iter().enumerate() {
        let title =
            format!("{}: the fit minus the equation alone", problem.components[component].name);
        let values = pick(&pulls, index * places.len(), places.len());
        match (axis, t.len()) {
            // With no noise in the equation or the start, the readings cannot pull.
            _ if values.iter().all(|&pull| pull == 0.0) => {}
            (None, 1) => {}
            (None, _) => {
                blocks.push(chart(
                    title,
                    "t",
                    vec![Series { x: t.clone(), y: values, ..Series::default() }],
                ));
            }
            (Some(axis), 1) => {
                let variances = pick(&fitted.variances, index * PLACES, PLACES);
                let sds: Vec<f64> = variances.into_iter().map(f64::sqrt).collect();
                blocks.push(chart(
                    title,
                    &axis.name,
                    vec![band("", places.clone(), values, &sds, 0)],
                ));
            }
            (Some(axis), _) => {
                let (x_label, y_label, x, y) =
                    (axis.name.clone(), "t".into(), places.clone(), t.clone());
                blocks.push(Block::Map(Map {
                    title,
                    x_label,
                    y_label,
                    x,
                    y,
                    values,
                    scale: Scale::Diverging,
                    z_label: "difference".into(),
                    ..Map::default()
                }));
            }
        }
    }
    let mut columns = own.len() * places.len()..;
    for (name, sensors) in groups.iter().filter(|_| t.len() > 1) {
        let lines =
            sensors.iter().zip(&mut columns).enumerate().map(|(colour, ((_, sensor), column))| {
                Series {
                    label: sensor_label(study, &sensor.column, [sensor.x, sensor.y, sensor.z]),
                    x: t.clone(),
                    y: pick(&fitted.means, column, 1),
                    colour,
                    ..Series::default()
                }
            });
        blocks.push(chart(
            format!("{name}: what each sensor adds of its own"),
            "t",
            lines.collect(),
        ));
    }
    let text = "How far the readings pull the fields from what the equation gives alone. Noise is patchy; a pattern that lasts or repeats shows where something is missing from the model.";
    let is_part = sample.records.get(1).is_some_and(|next| next.continues);
    let part = if is_part { " This is the first of the stretches that were tested." } else { "" };
    Ok(Section {
        heading: "Where the readings depart from the equation".into(),
        text: if blocks.is_empty() { String::new() } else { format!("{text}{part}") },
        blocks,
    })
}
