//! One result type for every command, and the files and the report that are made from it.

mod destination;
mod estimates;
mod fields;
mod grid;
mod maps;
mod page;
mod places;
mod predictions;
mod spill;
mod summary;
mod vtk;

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;

pub use destination::Destination;
pub(crate) use estimates::{Estimates, Request};
pub use fields::Array;
pub(crate) use fields::{Fields, Layer};
pub(crate) use grid::{Grid, probes};
use latentfem_report::Page;
pub(crate) use page::{band, page};
pub(crate) use places::Places;
pub(crate) use predictions::{CLIPS_KEPT, Predicted, Predictions};
pub(crate) use summary::{FORMAT, Timer, interval};
pub use summary::{Interval, Summary, Warning};

use crate::SavedRun;
use crate::error::{Error, Result};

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

    /// The fitted run, for `predict`. A simulation has none.
    pub fn run(&self) -> Option<&SavedRun> {
        self.run.as_ref()
    }

    /// The report as one self-contained page.
    pub fn html(&self) -> Result<String> {
        Ok(self.page.render()?)
    }

    /// Writes the run's files, all of them or none.
    pub fn save(&self, destination: Destination) -> Result<()> {
        let folder = &destination.staging();
        let html = self.html()?;
        write_file(folder, REPORT, |file| file.write_all(html.as_bytes()))?;
        write_file(folder, FIELDS, |file| self.fields.write(file))?;
        vtk::write(&self.fields, folder)?;
        if let Some(predictions) = &self.predictions {
            write_file(folder, PREDICTIONS, |file| predictions.write(file))?;
        }
        if let Some(animation) = &self.animation {
            write_file(folder, ANIMATION, |file| file.write_all(animation))?;
        }
        if let Some(run) = &self.run {
            run.write(folder)?;
        }
        write_file(folder, SUMMARY, |file| Ok(serde_json::to_writer_pretty(file, &self.summary)?))?;
        destination.commit()
    }
}

pub(crate) fn write_file(
    folder: &Path,
    name: &str,
    write: impl FnOnce(&mut BufWriter<File>) -> std::io::Result<()>,
) -> Result<()> {
    let path = folder.join(name);
    let written = File::create(&path).and_then(|file| {
        let mut file = BufWriter::with_capacity(1 << 18, file);
        write(&mut file)?;
        file.into_inner()?.sync_all()
    });
    written.map_err(Error::writing(&path))
}
