//! The folder that a run is written to. Files are staged beside it and moved in when all are whole.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::{RUN_FILES, handover};
use crate::error::{Error, Result};

pub struct Destination {
    path: PathBuf,
    staging: TempDir,
    replace: bool,
}

pub(super) fn names(folder: &Path) -> Vec<OsString> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.file_name()).collect()
}

fn is_run_file(name: &OsString) -> bool {
    RUN_FILES.iter().any(|file| name == file)
}

impl Destination {
    /// Checks, before any work, that the folder can be written and holds no run, unless `replace`.
    pub fn new(path: impl AsRef<Path>, replace: bool) -> Result<Self> {
        let given = path.as_ref();
        if given.is_file() {
            return Err(Error::NotAFolder(given.into()));
        }
        let _lock = handover::shared(given)?;
        if !replace && names(given).iter().any(is_run_file) {
            return Err(Error::Exists(given.into()));
        }
        let path = fs::canonicalize(given).or_else(|_| std::path::absolute(given));
        let path = path.map_err(Error::reading(given))?;
        // The nearest folder that exists is on the same disk, so the last move is a rename.
        let near = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
        let staging = tempfile::Builder::new().prefix(".latentfem-").tempdir_in(near);
        let destination = Self { staging: staging.map_err(Error::reading(given))?, path, replace };
        fs::create_dir(destination.staging()).map_err(Error::writing(given))?;
        Ok(destination)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where files wait until the run is saved.
    pub fn staging(&self) -> PathBuf {
        self.staging.path().join("run")
    }

    /// A folder on the same disk for files that stay open. It is never moved, which Windows would
    /// refuse.
    pub fn scratch(&self) -> PathBuf {
        self.staging.path().parent().expect("staging is made inside a folder").into()
    }

    /// A file beside the folder, in which training can keep its state.
    pub fn checkpoint(&self) -> PathBuf {
        self.path.with_added_extension("checkpoint")
    }

    /// Refuses now if a staged file would replace one in the folder.
    pub fn check(&self) -> Result<()> {
        let staged = names(&self.staging());
        match names(&self.path).iter().find(|name| is_run_file(name) || staged.contains(name)) {
            Some(name) if !self.replace => Err(Error::Exists(self.path.join(name))),
            _ => Ok(()),
        }
    }

    pub(super) fn commit(self) -> Result<()> {
        let (path, failed) = (&self.path, Error::writing(&self.path));
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(&failed)?;
        if !path.exists() && fs::rename(self.staging(), path).is_ok() {
            return Ok(());
        }
        let _lock = handover::alone(path).map_err(&failed)?;
        self.check()?;
        handover::replace(path, &self.staging()).map_err(&failed)
    }
}
