//! A fitted run, as `predict` and `update` take it up again.

mod seal;
mod whole;

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, BufWriter, Cursor, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use indexmap::IndexMap;
use latentfem_pinn::Solution;
use seal::{Seal, Sum, Summing};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::Warning;
use crate::error::{Error, Result};
use crate::infer::{Inference, Posterior};
use crate::input::{Carried, Ending, Evidence, Study};
use crate::output::{FORMAT, Files, READINGS, STATE, SUMMARY, Store, WEIGHTS, fetch, handover};
use crate::resolution::Resolution;
use crate::video::Trained;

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
    /// Read when first needed, which an update seldom does.
    #[serde(skip)]
    evidence: OnceLock<Evidence>,
    /// Held open, in case the folder is given another run meanwhile.
    #[serde(skip)]
    readings: Option<Mutex<Box<dyn Source>>>,
    #[serde(skip)]
    folder: PathBuf,
    #[serde(skip)]
    seal: Option<Seal>,
}

trait Source: Read + Seek + Send {}

impl<T: Read + Seek + Send> Source for T {}

fn held(source: impl Source + 'static) -> Mutex<Box<dyn Source>> {
    Mutex::new(Box::new(source))
}

/// Refuses a summary of a format that this program does not know.
pub(crate) fn check_format(folder: &Path, summary: &[u8]) -> Result<()> {
    let summary: serde_json::Value =
        serde_json::from_slice(summary).map_err(Error::not_a_run(folder, SUMMARY))?;
    match summary["format"].as_u64() {
        Some(FORMAT) => Ok(()),
        Some(found) if found > FORMAT => Err(Error::NewerFormat { path: folder.into(), found }),
        _ => Err(Error::not_a_run(folder, SUMMARY)("it has no format")),
    }
}

fn verify(folder: &Path, name: &str, bytes: &[u8], sum: Option<Sum>) -> Result<()> {
    let is_broken = sum.is_some_and(|sum| sum != Sum::of(bytes));
    if is_broken { Err(Error::not_a_run(folder, name)(seal::BROKEN)) } else { Ok(()) }
}

fn unpack<T: DeserializeOwned>(folder: &Path, name: &str, bytes: &[u8]) -> Result<T> {
    let mut input = rmp_serde::Deserializer::from_read_ref(bytes);
    input.set_max_depth(64);
    T::deserialize(&mut input).map_err(Error::not_a_run(folder, name))
}

/// Straight into the file, since the readings may be most of the memory in use.
fn pack(value: &impl Serialize, file: impl Write) -> io::Result<Sum> {
    let mut file = BufWriter::with_capacity(1 << 16, Summing::new(file));
    rmp_serde::encode::write_named(&mut file, value).map_err(|error| match error {
        rmp_serde::encode::Error::InvalidValueWrite(cause) => cause.into(),
        other => io::Error::other(other),
    })?;
    Ok(file.into_inner()?.sum())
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
            readings: None,
            folder: PathBuf::new(),
            seal: None,
        }
    }

    pub(crate) fn with_networks(self, networks: Solution) -> Self {
        Self { networks: Some(networks), ..self }
    }

    /// Reads a folder that `fit`, `predict` or `update` wrote.
    pub fn open(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        handover::settled(folder, || {
            let run = Self::assemble(folder, |name| fetch(folder, name))?;
            Ok(Self { readings: File::open(folder.join(READINGS)).ok().map(held), ..run })
        })
    }

    /// The same from files in memory.
    pub fn from_files(files: &Files<impl AsRef<[u8]> + Clone + Send + 'static>) -> Result<Self> {
        let label = Path::new("this result");
        let fetch = |name: &str| {
            let bytes = files
                .0
                .get(name)
                .ok_or("a simulation has none")
                .map_err(Error::not_a_run(label, name));
            bytes.map(|bytes| Cow::Borrowed(bytes.as_ref()))
        };
        let run = Self::assemble(label, fetch)?;
        Ok(Self { readings: files.0.get(READINGS).cloned().map(Cursor::new).map(held), ..run })
    }

    fn assemble<'a>(folder: &Path, fetch: impl Fn(&str) -> Result<Cow<'a, [u8]>>) -> Result<Self> {
        check_format(folder, &fetch(SUMMARY)?)?;
        let file = fetch(STATE)?;
        let (state, seal) = Seal::split(&file);
        verify(folder, STATE, state, seal.map(|seal| seal.state))?;
        let mut run = Self { folder: folder.into(), seal, ..unpack(folder, STATE, state)? };
        if seal.is_none() && !run.is_whole() {
            return Err(Error::not_a_run(folder, STATE)(whole::UNFIT));
        }
        if let Some(trained) = &mut run.trained {
            let weights = fetch(WEIGHTS)?;
            verify(folder, WEIGHTS, &weights, seal.map(|seal| seal.weights))?;
            trained.load(&weights).map_err(Error::not_a_run(folder, WEIGHTS))?;
        }
        Ok(run)
    }

    pub(crate) fn write(&self, store: Store) -> Result<()> {
        let put = |name, bytes: &[u8]| store.put(name, bytes).map(|()| Sum::of(bytes));
        let weights = match (&self.trained, &self.networks) {
            (Some(trained), _) => put(WEIGHTS, &trained.weights()?)?,
            (_, Some(networks)) => {
                let nets = networks.nets.iter().map(|net| (&net.mlp, net.weights()));
                put(WEIGHTS, &latentfem_nn::save_perceptrons(nets)?)?
            }
            _ => Sum::of(&[]),
        };
        let (evidence, mut readings) = (self.evidence()?, Sum::of(&[]));
        store.write(READINGS, |file| pack(evidence, file).map(|sum| readings = sum))?;
        store.write(STATE, |file| {
            let state = pack(self, &mut *file)?;
            file.write_all(&Seal { state, readings, weights }.bytes())
        })
    }

    pub(crate) fn evidence(&self) -> Result<&Evidence> {
        if let Some(evidence) = self.evidence.get() {
            return Ok(evidence);
        }
        let file = self.readings.as_ref().ok_or("it cannot be opened");
        let file = file.map_err(Error::not_a_run(&self.folder, READINGS))?;
        let (mut file, mut bytes) = (file.lock().unwrap_or_else(PoisonError::into_inner), vec![]);
        let read = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
        read.map_err(Error::not_a_run(&self.folder, READINGS))?;
        verify(&self.folder, READINGS, &bytes, self.seal.map(|seal| seal.readings))?;
        let evidence = Some(unpack(&self.folder, READINGS, &bytes)?);
        let evidence = evidence.filter(|own| self.seal.is_some() || self.fits(own));
        let evidence =
            evidence.ok_or(whole::UNFIT).map_err(Error::not_a_run(&self.folder, READINGS))?;
        Ok(self.evidence.get_or_init(|| evidence))
    }

    pub(crate) fn table(&self) -> Result<toml::Table> {
        Ok(latentfem_lang::Source::new("problem", &self.problem).table()?)
    }
}
