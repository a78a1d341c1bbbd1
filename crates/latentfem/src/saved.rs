//! A fitted run, as `predict` and `update` take it up again.

use std::fs::File;
use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use indexmap::IndexMap;
use latentfem_pinn::Solution;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::infer::{Inference, Posterior};
use crate::input::{Carried, Ending, Evidence, Study};
use crate::output::{FORMAT, READINGS, STATE, SUMMARY, WEIGHTS, write_file};
use crate::resolution::Resolution;
use crate::video::Trained;
use crate::{Problem, Warning};

/// All that is needed of a fit. It holds the readings, so it works without the data files.
#[derive(Serialize, Deserialize)]
pub struct SavedRun {
    /// As TOML.
    problem: String,
    pub(crate) hashes: IndexMap<String, String>,
    /// The names of the unknowns, and of the observed columns.
    pub(crate) unknowns: Vec<String>,
    pub(crate) sensors: Vec<String>,
    pub(crate) posterior: Posterior,
    pub(crate) resolution: Resolution,
    pub(crate) warnings: Vec<Warning>,
    pub(crate) trained: Option<Trained>,
    #[serde(default)]
    pub(crate) networks: Option<Solution>,
    pub(crate) ending: Ending,
    /// Read from `folder` when first needed, which an update seldom does.
    #[serde(skip)]
    evidence: OnceLock<Evidence>,
    #[serde(skip)]
    folder: PathBuf,
}

fn broken(folder: &Path, name: &str, reason: impl ToString) -> Error {
    Error::NotARun { path: folder.into(), reason: format!("{name}: {}", reason.to_string()) }
}

fn open(folder: &Path, name: &str) -> Result<BufReader<File>> {
    File::open(folder.join(name)).map(BufReader::new).map_err(|error| broken(folder, name, error))
}

fn unpack<T: DeserializeOwned>(folder: &Path, name: &str) -> Result<T> {
    rmp_serde::from_read(open(folder, name)?).map_err(|error| broken(folder, name, error))
}

fn pack(folder: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    write_file(folder, name, |file| {
        rmp_serde::encode::write_named(file, value).map_err(std::io::Error::other)
    })
}

impl SavedRun {
    pub(crate) fn new(
        study: Study,
        inference: Inference,
        trained: Option<Trained>,
        ends: Vec<Vec<Carried>>,
    ) -> Self {
        let Inference { posterior, resolution, warnings, .. } = inference;
        let (unknowns, sensors) = study.names();
        Self {
            problem: study.table.to_string(),
            hashes: study.hashes,
            unknowns,
            sensors,
            posterior,
            resolution,
            warnings,
            trained,
            networks: None,
            ending: Ending::new(&study.evidence, ends),
            evidence: study.evidence.into(),
            folder: PathBuf::new(),
        }
    }

    pub(crate) fn with_networks(self, networks: Solution) -> Self {
        Self { networks: Some(networks), ..self }
    }

    /// Reads a folder that `fit`, `predict` or `update` wrote.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        let summary: serde_json::Value = serde_json::from_reader(open(folder, SUMMARY)?)
            .map_err(|error| broken(folder, SUMMARY, error))?;
        match summary["format"].as_u64() {
            Some(FORMAT) => {}
            Some(found) if found > FORMAT => {
                return Err(Error::NewerFormat { path: folder.into(), found });
            }
            _ => return Err(broken(folder, SUMMARY, "it has no format")),
        }
        let mut run = Self { folder: folder.into(), ..unpack(folder, STATE)? };
        if let Some(trained) = &mut run.trained {
            let weights = std::fs::read(folder.join(WEIGHTS));
            let weights = weights.map_err(|error| broken(folder, WEIGHTS, error))?;
            trained.load(&weights).map_err(|error| broken(folder, WEIGHTS, error))?;
        }
        Ok(run)
    }

    pub(crate) fn write(&self, folder: &Path) -> Result<()> {
        if let Some(trained) = &self.trained {
            let weights = trained.weights()?;
            write_file(folder, WEIGHTS, |file| file.write_all(&weights))?;
        }
        if let Some(networks) = &self.networks {
            let nets = networks.nets.iter().map(|net| (&net.mlp, net.weights()));
            let weights = latentfem_nn::save_perceptrons(nets)?;
            write_file(folder, WEIGHTS, |file| file.write_all(&weights))?;
        }
        pack(folder, READINGS, self.evidence()?)?;
        pack(folder, STATE, self)
    }

    pub(crate) fn evidence(&self) -> Result<&Evidence> {
        if let Some(evidence) = self.evidence.get() {
            return Ok(evidence);
        }
        let evidence = unpack(&self.folder, READINGS)?;
        Ok(self.evidence.get_or_init(|| evidence))
    }

    pub(crate) fn table(&self) -> Result<toml::Table> {
        Problem::from_text(&self.problem, "").table()
    }
}
