//! The folder that a run is written to. Files are staged beside it and moved in when all are whole.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::staging::clear_abandoned;
use super::{RUN_FILES, Staging, Store, handover};
use crate::SavedRun;
use crate::error::{Error, Result};

pub struct Destination {
    path: PathBuf,
    staging: Staging,
    replace: bool,
    /// Held from the reading of the folder's run until its sequel has replaced it.
    turn: Option<File>,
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
        if handover::settled(given, || Ok(names(given).iter().any(is_run_file)))? && !replace {
            return Err(Error::Exists(given.into()));
        }
        let path = fs::canonicalize(given).or_else(|_| std::path::absolute(given));
        let path = path.map_err(Error::reading(given))?;
        // The nearest folder that exists is on the same disk, so the last move is a rename.
        let near = path.ancestors().find(|folder| folder.exists()).unwrap_or(&path);
        let staging = Staging::new(near).map_err(|error| match error.kind() {
            ErrorKind::StorageFull | ErrorKind::QuotaExceeded => Error::writing(given)(error),
            _ => Error::reading(given)(error),
        })?;
        let destination = Self { path, staging, replace, turn: None };
        // A fit that was killed may have staged further up, before its checkpoint made the folders.
        if destination.checkpoint().exists() {
            destination.staging.near().ancestors().skip(1).for_each(clear_abandoned);
        }
        Ok(destination)
    }

    /// Opens the run that the new one will follow. If that is also the run to be replaced, others
    /// who do the same wait until this is saved or dropped, so that no update is lost.
    pub fn follow(&mut self, run: impl AsRef<Path>) -> Result<SavedRun> {
        if self.turn.is_none() && fs::canonicalize(&run).is_ok_and(|run| run == self.path) {
            self.turn = Some(handover::turn(&self.path).map_err(Error::writing(&self.path))?);
        }
        SavedRun::open(run)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Where files wait until the run is saved.
    pub fn staging(&self) -> PathBuf {
        self.staging.contents()
    }

    /// A folder on the same disk for files that stay open. It is never moved, which Windows would
    /// refuse.
    pub fn scratch(&self) -> PathBuf {
        self.staging.near().into()
    }

    /// A file beside the folder, in which training can keep its state. Saving the run removes it.
    pub fn checkpoint(&self) -> PathBuf {
        self.path.with_added_extension("checkpoint")
    }

    /// Refuses now if a staged file would replace one in the folder.
    pub(crate) fn check(&self) -> Result<()> {
        let staged = names(&self.staging());
        match names(&self.path).iter().find(|name| is_run_file(name) || staged.contains(name)) {
            Some(name) if !self.replace => Err(Error::Exists(self.path.join(name))),
            _ => Ok(()),
        }
    }

    /// Keeps all that `write` stores, or none of it.
    pub(super) fn fill(self, write: impl FnOnce(Store) -> Result<()>) -> Result<()> {
        write(Store::Folder { staging: &self.staging(), shown: &self.path })?;
        self.commit()?;
        // Most runs have none.
        let _ = fs::remove_file(self.checkpoint());
        Ok(())
    }

    fn commit(&self) -> Result<()> {
        let (path, failed) = (&self.path, Error::writing(&self.path));
        fs::create_dir_all(path.parent().unwrap_or(path)).map_err(&failed)?;
        if !path.exists() {
            let moved = fs::rename(self.staging(), path);
            // Unless a rival's run has just taken the place.
            if moved.is_ok() || !path.exists() {
                return moved.map_err(&failed);
            }
        }
        let _lock = handover::alone(path).map_err(&failed)?;
        self.check()?;
        handover::replace(path, &self.staging()).map_err(&failed)
    }
}
