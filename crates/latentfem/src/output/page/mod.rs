//! The report's contents, from the answer down to how it was made.

mod equations;
mod fields;
mod opening;
mod parameters;
mod plane;
mod provenance;
mod sensors;
mod views;

use latentfem_report::{Clock, Page, Section, Series, Style, number};
pub(super) use opening::notices;
pub(crate) use opening::{Lead, listed};
pub(crate) use views::run_name;

use super::{Fields, Predictions, Summary};
use crate::infer::Z95;
use crate::input::Study;

/// The sections that an engine adds.
#[derive(Default)]
pub(crate) struct Findings {
    /// Before the fields.
    pub footage: Vec<Section>,
    /// After the readings.
    pub checks: Vec<Section>,
}

/// What the sections are made from.
#[derive(Clone, Copy)]
struct Report<'a> {
    study: &'a Study,
    summary: &'a Summary,
    fields: &'a Fields,
    predictions: Option<&'a Predictions>,
    lead: Lead,
}

/// The equations are its first section.
pub(crate) fn page(
    study: &Study,
    summary: &Summary,
    fields: &Fields,
    predictions: Option<&Predictions>,
    lead: Lead,
    findings: Findings,
) -> Page {
    let report = Report { study, summary, fields, predictions, lead };
    let mut sections = vec![equations::section(study), report.functions()];
    sections.extend(findings.footage);
    sections.extend(report.field_sections());
    sections.extend(report.sensors());
    sections.extend(findings.checks);
    sections.extend([report.parameters(), provenance::section(study, summary)]);
    sections.retain(|section| !section.blocks.is_empty());
    Page { sections, ..report.opening() }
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

/// If the data had timestamps.
fn clock(study: &Study) -> Option<Clock> {
    study.evidence.origin.map(|origin| Clock { origin, date: latentfem_data::date })
}

/// Such as `2016-08-01 06:00:00`, or with no timestamps `t = 21600`.
pub(crate) fn moment(study: &Study, time: f64) -> String {
    clock(study).map_or(format!("t = {}", number(time, 7)), |clock| clock.at(time, 1e3))
}

/// Such as `1 reading` and `2,400 readings`.
fn counted(count: usize, noun: &str) -> String {
    let mut digits = count.to_string();
    for place in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(place, ',');
    }
    format!("{digits} {noun}{}", if count == 1 { "" } else { "s" })
}
