//! The runs, and the stretches of them, that a reader can choose among.

use latentfem_report::{Panel, Take};

use super::{Lead, Report};
use crate::input::Study;

pub(super) struct View {
    pub run: usize,
    /// The earliest time that is shown.
    pub from: f64,
    /// The time of the last reading, if the results go on beyond it.
    pub forecast: Option<f64>,
    name: String,
}

pub(crate) fn run_name(study: &Study, run: usize) -> String {
    let name = study.evidence.runs.as_ref().map_or(run.to_string(), |names| names[run].clone());
    format!("{} {name}", if study.has_video() { "Clip" } else { "Run" })
}

impl View {
    /// Its still is the middle frame, or the end of a forecast.
    pub fn take(&self, times: Vec<f64>, panels: Vec<Panel>) -> Take {
        let still = if self.forecast.is_some() { times.len() } else { times.len() / 2 };
        Take { name: self.name.clone(), times, still, forecast: self.forecast, panels }
    }
}

impl Report<'_> {
    pub(super) fn forecast(&self, run: usize) -> Option<f64> {
        let (record, times) = (self.study.evidence.records.get(run)?, self.fields.times.get(run)?);
        let reading = record.values.iter().rposition(|value| !value.is_nan())?;
        let last = record.times[record.ends.partition_point(|&end| end <= reading)];
        // A fit whose readings merely thin out towards its end makes no forecast.
        let least = if self.summary.command == "fit" { 0.1 * (last - times.first()?) } else { 0.0 };
        (self.lead == Lead::Posterior && times.last()? - last > least.max(0.0)).then_some(last)
    }

    /// Of the first runs. A forecast that its record would dwarf gets a closer look first.
    pub(super) fn views(&self, most: usize) -> Vec<View> {
        let mut views = vec![];
        let runs = self.fields.times.iter().enumerate().filter(|(_, times)| !times.is_empty());
        for (run, times) in runs.take(most.max(1)) {
            let (forecast, is_alone) = (self.forecast(run), self.fields.times.len() == 1);
            let name = if is_alone { "All times".into() } else { run_name(self.study, run) };
            let (first, end) = (times[0], times[times.len() - 1]);
            let near = forecast.map(|last| last - 3.0 * (end - last));
            if let Some(from) = near.filter(|from| {
                is_alone && self.summary.command != "fit" && from - first > end - from
            }) {
                views.push(View { run, from, forecast, name: "The forecast".into() });
            }
            views.push(View { run, from: f64::NEG_INFINITY, forecast, name });
        }
        views
    }

    /// Says what these views leave out, if anything.
    pub(super) fn other_runs(&self, views: &[View], file: &str) -> String {
        let (shown, all) = (views.len(), self.fields.times.len());
        match shown {
            _ if shown >= all => String::new(),
            1 => format!(" This is the first of {all} runs; {file} has them all."),
            _ => format!(" These are the first {shown} of {all} runs; {file} has them all."),
        }
    }
}
