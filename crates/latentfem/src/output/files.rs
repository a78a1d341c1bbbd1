//! A run's files, in a folder or in memory.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufWriter, Cursor, Seek, Write};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use super::{Destination, RUN_FILES, SUMMARY, handover, vtk};
use crate::error::{Error, Result};
use crate::saved::check_format;

/// The bytes of each of a run's files, by its path within the run's folder.
#[derive(Clone, Debug, Default)]
pub struct Files<Bytes = Vec<u8>>(pub BTreeMap<String, Bytes>);

impl Files {
    /// Reads a run, and nothing else that its folder holds.
    pub fn read(folder: impl AsRef<Path>) -> Result<Self> {
        let folder = folder.as_ref();
        handover::settled(folder, || Self::read_settled(folder))
    }

    fn read_settled(folder: &Path) -> Result<Self> {
        check_format(folder, &fetch(folder, SUMMARY)?)?;
        let steps = fs::read_dir(folder.join(vtk::FOLDER)).into_iter().flatten().flatten();
        let steps = steps.map(|entry| format!("{}/{}", vtk::FOLDER, entry.file_name().display()));
        let names = RUN_FILES.map(String::from).into_iter().chain(steps);
        let read = |name: String| fetch(folder, &name).map(|bytes| (name, bytes.into()));
        Ok(Self(names.filter(|name| folder.join(name).is_file()).map(read).collect::<Result<_>>()?))
    }
}

impl<Bytes: AsRef<[u8]>> Files<Bytes> {
    /// Writes all of them or none.
    pub fn save(&self, destination: Destination) -> Result<()> {
        let mut files = self.0.iter();
        destination
            .fill(|store| files.try_for_each(|(name, bytes)| store.put(name, bytes.as_ref())))
    }
}

/// One file of a run's folder.
pub(crate) fn fetch(folder: &Path, name: &str) -> Result<Cow<'static, [u8]>> {
    fs::read(folder.join(name)).map(Cow::Owned).map_err(Error::not_a_run(folder, name))
}

pub(crate) trait Sink: Write + Seek {}

impl<T: Write + Seek> Sink for T {}

/// Where files are written.
#[derive(Clone, Copy)]
pub(crate) enum Store<'a> {
    /// Errors name the folder that is `shown`.
    Folder {
        staging: &'a Path,
        shown: &'a Path,
    },
    Memory(&'a Mutex<Files>),
}

impl Store<'_> {
    pub fn put(self, name: &str, bytes: &[u8]) -> Result<()> {
        self.write(name, |file| file.write_all(bytes))
    }

    pub fn write(
        self,
        name: &str,
        write: impl FnOnce(&mut dyn Sink) -> io::Result<()>,
    ) -> Result<()> {
        latentfem_interrupt::poll();
        match self {
            Self::Folder { staging, shown } => {
                let path = staging.join(name);
                let written = || {
                    fs::create_dir_all(path.parent().unwrap_or(staging))?;
                    let mut file = BufWriter::with_capacity(1 << 18, File::create(&path)?);
                    write(&mut file)?;
                    file.into_inner()?.sync_all()
                };
                written().map_err(Error::writing(&shown.join(name)))
            }
            Self::Memory(files) => {
                let mut bytes = Cursor::new(vec![]);
                write(&mut bytes).map_err(Error::writing(Path::new(name)))?;
                let mut files = files.lock().unwrap_or_else(PoisonError::into_inner);
                files.0.insert(name.into(), bytes.into_inner());
                Ok(())
            }
        }
    }
}
