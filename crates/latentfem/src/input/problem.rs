//! A problem as its user states it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use latentfem_fem::Mesh;
use latentfem_lang::Source;
use toml::{Table, Value};

use super::mesh;
use crate::error::Result;
use crate::{Error, SavedRun};

/// The text of a problem file, and the folder that its data files are relative to.
#[derive(Clone, Debug)]
pub struct Problem {
    source: Source,
    folder: PathBuf,
    /// Keys that hold where the text is silent.
    defaults: Table,
    /// Likewise a mesh, with its SHA-256.
    mesh: Option<(Arc<Mesh>, String)>,
}

impl Problem {
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let text = latentfem_data::read_text(path)?;
        let problem = Self::from_text("", path.parent().unwrap_or(Path::new("")));
        Ok(Self { source: Source::new(path.display().to_string(), text), ..problem })
    }

    pub fn from_text(text: impl Into<String>, folder: impl Into<PathBuf>) -> Self {
        Self {
            source: Source::new("problem", text),
            folder: folder.into(),
            defaults: Table::new(),
            mesh: None,
        }
    }

    /// Overrides any key of the file, given as `KEY=VALUE` with a dotted key.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.source.set(setting);
        self
    }

    /// An error's message, with the line of the problem file that it is about.
    pub fn explain(&self, error: &Error) -> String {
        match error {
            Error::At { place, fault } => self.source.explain(place, &fault.to_string()),
            _ => format!("error: {error}"),
        }
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// The names of the data tables that it mentions.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let data = self.source.table()?.remove("data");
        Ok(data.iter().filter_map(Value::as_table).flat_map(Table::keys).cloned().collect())
    }

    pub(crate) fn with_defaults(&self, defaults: Table) -> Self {
        Self { defaults, ..self.clone() }
    }

    /// With these defaults, and with a run's mesh as one too.
    pub(crate) fn following(&self, defaults: Table, run: &SavedRun) -> Self {
        let hash = run.hashes.get(mesh::MESH).cloned().unwrap_or_default();
        let mesh = run.ending.recent.mesh.clone().map(|mesh| (mesh, hash));
        Self { mesh, ..self.with_defaults(defaults) }
    }

    /// The mesh and its SHA-256, if there is one.
    pub(crate) fn mesh(&self) -> Result<Option<(Arc<Mesh>, String)>> {
        let table = self.source.table()?;
        match table.get("domain").and_then(|domain| domain.get("mesh")) {
            Some(name) => mesh::read(name, &self.folder).map(Some),
            None => Ok(self.mesh.clone()),
        }
    }

    pub(crate) fn table(&self) -> Result<Table> {
        Ok(overlay(self.defaults.clone(), self.source.table()?))
    }
}

fn overlay(mut below: Table, above: Table) -> Table {
    for (key, value) in above {
        let merged = match (below.get(&key), value) {
            (Some(Value::Table(below)), Value::Table(above)) => {
                overlay(below.clone(), above).into()
            }
            (_, value) => value,
        };
        below.insert(key, merged);
    }
    below
}
