//! One run in place of another, in a folder that may hold the user's own files too.
//!
//! That takes many moves, so the new run first enters the folder whole, under a hidden name.
//! Whoever finds it there finishes the moves. The summary goes first and comes last: a folder that
//! has one holds a whole run.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;
use std::time::Duration;

use super::destination::names;
use super::{RUN_FILES, SUMMARY};
use crate::error::{Error, Result};

const LOCK: &str = ".latentfem-lock";
const TURN: &str = ".latentfem-turn";
/// The new run while the old one is cleared away, and then while it moves in.
const WAITING: &str = ".latentfem-waiting";
const MOVING: &str = ".latentfem-moving";

/// Keeps other processes out of a folder that is settled, for as long as the file is held.
pub(super) fn alone(folder: &Path) -> io::Result<File> {
    let lock = File::create(folder.join(LOCK))?;
    lock.lock()?;
    finish(folder).map(|()| lock)
}

/// Waits for others who are reading the folder's run in order to replace it. That may take long,
/// so it keeps no reader out and can be interrupted.
pub(super) fn turn(folder: &Path) -> io::Result<File> {
    let lock = File::create(folder.join(TURN))?;
    loop {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => latentfem_interrupt::poll(),
            taken => return Ok(taken.map(|()| lock)?),
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Reads a folder while no run is moving into it.
pub(crate) fn settled<T>(folder: &Path, read: impl Fn() -> Result<T>) -> Result<T> {
    let lock = shared(folder)?;
    let found = read();
    // The first replacement makes the lock, and may have begun meanwhile.
    if lock.is_none()
        && let Some(_lock) = shared(folder)?
    {
        return read();
    }
    found
}

/// Keeps writers out. A folder whose run was never replaced has no lock, and may be read-only.
fn shared(folder: &Path) -> Result<Option<File>> {
    let Ok(lock) = File::open(folder.join(LOCK)) else { return Ok(None) };
    lock.lock_shared().map_err(Error::reading(folder))?;
    if [WAITING, MOVING].iter().any(|name| folder.join(name).exists()) {
        drop(lock);
        return alone(folder).map(Some).map_err(Error::writing(folder));
    }
    Ok(Some(lock))
}

/// For the holder of [`alone`].
pub(super) fn replace(folder: &Path, staged: &Path) -> io::Result<()> {
    fs::rename(staged, folder.join(WAITING))?;
    finish(folder)
}

fn finish(folder: &Path) -> io::Result<()> {
    let (waiting, moving) = (folder.join(WAITING), folder.join(MOVING));
    if waiting.exists() {
        for old in RUN_FILES.iter().map(|name| folder.join(name)).filter(|old| old.exists()) {
            if old.is_dir() { fs::remove_dir_all(old) } else { fs::remove_file(old) }?;
        }
        fs::rename(waiting, &moving)?;
    }
    if moving.exists() {
        let mut staged = names(&moving);
        staged.sort_by_key(|name| name == SUMMARY);
        staged.iter().try_for_each(|name| fs::rename(moving.join(name), folder.join(name)))?;
        fs::remove_dir(moving)?;
    }
    Ok(())
}
