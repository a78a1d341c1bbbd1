//! A hidden folder for files that are not yet whole. One that a killed process left is cleared
//! when the next is made beside it.
//!
//! Its owner holds a lock on a file in it, which the system releases however the process ends.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

const PREFIX: &str = ".latentfem-staging-";
const OWNER: &str = "owner";
const CONTENTS: &str = "contents";

pub(crate) struct Staging {
    folder: PathBuf,
    _owner: File,
}

impl Staging {
    pub fn new(near: &Path) -> io::Result<Self> {
        clear_abandoned(near);
        loop {
            let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(near)?.keep();
            match claim(&folder) {
                Ok(_owner) => return Ok(Self { folder, _owner }),
                // A rival cleared it before it was locked.
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => {
                    let _ = clear(&folder);
                    return Err(error);
                }
            }
        }
    }

    /// An empty folder at first, which may be moved away.
    pub fn contents(&self) -> PathBuf {
        self.folder.join(CONTENTS)
    }

    /// The folder that it was made in.
    pub fn near(&self) -> &Path {
        self.folder.parent().expect("it is made inside a folder")
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = clear(&self.folder);
    }
}

fn claim(folder: &Path) -> io::Result<File> {
    let owner = File::create(folder.join(OWNER))?;
    // On a disk with no locks, no rival can take this one either.
    let _ = owner.lock();
    fs::create_dir(folder.join(CONTENTS)).map(|()| owner)
}

/// The owner's file goes last, so that a kill meanwhile leaves the rest to the next process.
fn clear(folder: &Path) -> io::Result<()> {
    match fs::remove_dir_all(folder.join(CONTENTS)) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(error),
        _ => fs::remove_dir_all(folder),
    }
}

pub(super) fn clear_abandoned(parent: &Path) {
    let is_staging = |entry: &fs::DirEntry| {
        entry.file_name().to_string_lossy().starts_with(PREFIX)
            && entry.file_type().is_ok_and(|kind| kind.is_dir())
    };
    for entry in fs::read_dir(parent).into_iter().flatten().flatten().filter(is_staging) {
        let folder = entry.path();
        // Another user's is theirs to clear.
        let _ = match File::options().write(true).open(folder.join(OWNER)) {
            Ok(owner) if owner.try_lock().is_ok() => clear(&folder),
            Ok(_) => Ok(()),
            Err(_) => fs::remove_dir(&folder),
        };
    }
}
