//! Training's state on disk, so that an interrupted fit carries on where it stopped.

use std::fs::File;
use std::io::{BufReader, BufWriter};
use std::path::Path;
use std::time::{Duration, Instant};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Options;
use crate::error::{Error, Result};
use crate::input::Study;
use crate::output::Staging;

/// Raised when training takes other steps, which an earlier checkpoint would not match.
const REVISION: u32 = 1;
const INTERVAL: Duration = Duration::from_secs(2);

pub(crate) struct Checkpoint<'a> {
    path: Option<&'a Path>,
    /// Everything that the course of training depends on.
    fingerprint: String,
    due: Instant,
}

impl<'a> Checkpoint<'a> {
    pub fn new(study: &Study, options: &'a Options) -> Self {
        let fingerprint = format!(
            "{}.{REVISION} {} {:?}\n{}",
            env!("CARGO_PKG_VERSION"),
            options.seed,
            study.hashes,
            study.table
        );
        Self { path: options.checkpoint.as_deref(), fingerprint, due: Instant::now() }
    }

    /// With one more thing that training depends on.
    pub fn with(self, setting: &impl std::fmt::Debug) -> Self {
        Self { fingerprint: format!("{} {setting:?}", self.fingerprint), ..self }
    }

    /// The state that this same fit left behind, if any.
    pub fn read<T: DeserializeOwned>(&self) -> Option<T> {
        let (fingerprint, state): (String, T) =
            rmp_serde::from_read(BufReader::new(File::open(self.path?).ok()?)).ok()?;
        (fingerprint == self.fingerprint).then_some(state)
    }

    /// Whether `write` would write.
    pub fn is_due(&self) -> bool {
        self.path.is_some() && Instant::now() >= self.due
    }

    /// Replaces the file in one move, unless it is still fresh.
    pub fn write(&mut self, state: &impl Serialize) -> Result<()> {
        let began = Instant::now();
        let Some(path) = self.path.filter(|_| self.is_due()) else { return Ok(()) };
        let write = || {
            let folder = path.parent().unwrap_or(Path::new("."));
            std::fs::create_dir_all(folder)?;
            let staging = Staging::new(folder)?;
            let staged = staging.contents().join("checkpoint");
            let mut file = BufWriter::new(File::create(&staged)?);
            rmp_serde::encode::write(&mut file, &(&self.fingerprint, state)).map_err(cause)?;
            drop(file.into_inner()?);
            std::fs::rename(staged, path)
        };
        write().map_err(Error::writing(path))?;
        // Large networks are saved less often, to keep this under a fiftieth of the time.
        self.due = Instant::now() + INTERVAL.max(50 * began.elapsed());
        Ok(())
    }
}

/// The disk's own error, which the encoder's message leaves out.
fn cause(error: rmp_serde::encode::Error) -> std::io::Error {
    match error {
        rmp_serde::encode::Error::InvalidValueWrite(error) => error.into(),
        other => std::io::Error::other(other),
    }
}
