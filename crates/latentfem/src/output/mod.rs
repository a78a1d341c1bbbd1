//! One result type for every command, and the files and the report that are made from it.

mod destination;
mod draws;
mod estimates;
mod fields;
mod files;
mod grid;
pub(crate) mod handover;
mod page;
mod places;
mod predictions;
mod sheet;
mod spill;
mod staging;
mod summary;
mod verdict;
mod vtk;

use std::sync::{Mutex, PoisonError};

pub use destination::Destination;
pub(crate) use estimates::{Estimates, Request};
pub(crate) use fields::{Fields, Layer};
pub use files::Files;
pub(crate) use files::{Store, fetch};
pub(crate) use grid::{Grid, probes};
use latentfem_report::Page;
pub(crate) use page::{Findings, Lead, band, listed, moment, page, run_name};
pub(crate) use places::Places;
pub(crate) use predictions::{CLIPS_KEPT, Predicted, Predictions};
pub(crate) use staging::Staging;
pub(crate) use summary::{FORMAT, Timer};
pub use summary::{Interval, Summary, Warning};
pub(crate) use verdict::{LEAST_COVERAGE, percent};
pub use verdict::{Trust, Verdict};

use rayon::prelude::*;

use crate::error::Result;
use crate::{Array, SavedRun};

pub(crate) const SUMMARY: &str = "summary.json";
pub(crate) const STATE: &str = "state.msgpack";
pub(crate) const READINGS: &str = "readings.msgpack";
pub(crate) const WEIGHTS: &str = "weights.safetensors";
pub(crate) const ANIMATION: &str = "animation.gif";
const FIELDS: &str = "fields.npz";
const PREDICTIONS: &str = "predictions.csv";
const REPORT: &str = "report.html";

/// Every file that a run may hold.
const RUN_FILES: [&str; 10] = [
    SUMMARY,
    STATE,
    READINGS,
    WEIGHTS,
    ANIMATION,
    FIELDS,
    PREDICTIONS,
    REPORT,
    vtk::SERIES,
    vtk::FOLDER,
];

/// What `simulate`, `fit` and `predict` return.
pub struct Outcome {
    pub summary: Summary,
    pub(crate) fields: Fields,
    pub(crate) predictions: Option<Predictions>,
    pub(crate) page: Page,
    pub(crate) animation: Option<Vec<u8>>,
    pub(crate) run: Option<SavedRun>,
}

impl Outcome {
    /// One of the arrays of `fields.npz`.
    pub fn array(&self, name: &str) -> Option<Array> {
        let stream = self.fields.arrays().into_iter().find(|stream| stream.name == name)?;
        Some(Array { shape: stream.shape, values: stream.values.collect() })
    }

    /// The names of those arrays.
    pub fn arrays(&self) -> Vec<String> {
        self.fields.arrays().into_iter().map(|stream| stream.name).collect()
    }

    /// The fitted run, for `predict`. A simulation has none.
    pub fn run(&self) -> Option<&SavedRun> {
        self.run.as_ref()
    }

    /// Whether to trust the result and why, in the words that open the report.
    pub fn verdict(&self) -> String {
        self.summary.verdict.to_string()
    }

    /// The numbers with which the report opens, a line for each.
    pub fn answers(&self) -> Vec<String> {
        let line = |own: &latentfem_report::Answer| {
            let words = [format!("{} = {}", own.label, own.value), own.note.replace('\n', "; ")];
            words.join(if own.note.is_empty() { "" } else { ", " })
        };
        self.page.answers.iter().map(line).collect()
    }

    /// The report as one self-contained page.
    pub fn html(&self) -> Result<String> {
        Ok(self.page.render()?)
    }

    /// Adds a warning that has no bearing on the verdict.
    pub(crate) fn warn(&mut self, warning: Warning) {
        self.summary.warnings.push(warning);
        self.page.notices = page::notices(&self.summary);
    }

    /// Writes the run's files, all of them or none.
    pub fn save(&self, destination: Destination) -> Result<()> {
        destination.fill(|store| self.write(store))
    }

    /// The same files in memory.
    pub fn files(&self) -> Result<Files> {
        let files = Mutex::default();
        self.write(Store::Memory(&files))?;
        Ok(files.into_inner().unwrap_or_else(PoisonError::into_inner))
    }

    /// Side by side, so that one file is made while the disk takes another.
    fn write(&self, store: Store) -> Result<()> {
        let mut summary = serde_json::json!(self.summary);
        summary["dimensions"] = self.fields.dimensions();
        let jobs: [&(dyn Fn() -> Result<()> + Sync); 7] = [
            &|| store.put(REPORT, self.html()?.as_bytes()),
            &|| store.write(FIELDS, |file| self.fields.write(file)),
            &|| vtk::write(&self.fields, store),
            &|| {
                self.predictions
                    .iter()
                    .try_for_each(|own| store.write(PREDICTIONS, |file| sheet::write(own, file)))
            },
            &|| self.animation.iter().try_for_each(|own| store.put(ANIMATION, own)),
            &|| self.run.iter().try_for_each(|run| run.write(store)),
            &|| store.put(SUMMARY, format!("{summary:#}").as_bytes()),
        ];
        jobs.par_iter().try_for_each(|job| job())
    }
}
