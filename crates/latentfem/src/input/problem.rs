//! A problem as its user states it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_data::{Data, is_illegible, locate};
use latentfem_fem::Mesh;
use latentfem_lang::schema::ProblemFile;
use latentfem_lang::{Fault as Mistake, Place, Source};
use toml::{Table, Value};

use super::mesh;
use crate::error::{Fault, Result};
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
    /// What stands in for the files of these tables.
    given: IndexMap<String, Data>,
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
            given: IndexMap::new(),
        }
    }

    /// Overrides any key of the file, given as `KEY=VALUE` with a dotted key.
    pub fn set(mut self, setting: impl Into<String>) -> Self {
        self.source.set(setting);
        self
    }

    /// Calls it this in messages.
    pub fn named(mut self, name: impl Into<String>) -> Self {
        self.source.name = name.into();
        self
    }

    /// Gives a table its data, in place of its `file`.
    pub fn with_data(mut self, table: impl Into<String>, data: Data) -> Self {
        self.given.insert(table.into(), data);
        self
    }

    /// Gives the data to the one table that the problem, or else the run that it follows, observes.
    pub fn with_readings(self, data: Data, run: Option<&SavedRun>) -> Result<Self> {
        let observed = |table: Table| {
            let tables = table.get("data").and_then(Value::as_table).into_iter().flatten();
            Vec::from_iter(
                tables.filter(|own| own.1.get("observe").is_some()).map(|own| own.0.clone()),
            )
        };
        let mut names = observed(self.written()?);
        if let Some(run) = run.filter(|_| names.is_empty()) {
            names = observed(run.table()?);
        }
        match &names[..] {
            [name] => Ok(self.with_data(name, data)),
            [] => Err(Fault::NoReadings.at_key(&["data"])),
            _ => Err(Fault::WhichTable(names.join(", ")).at_key(&["data"])),
        }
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

    pub(crate) fn data(&self, table: &str, file: &ProblemFile) -> Data {
        let named = || Data::File(locate(&self.folder, &file.data[table].file));
        self.given.get(table).cloned().unwrap_or_else(named)
    }

    /// Refuses data that were given under a name which the problem neither states nor looks up.
    pub(crate) fn check_given(&self, inputs: &[(String, String)]) -> Result<()> {
        if self.given.is_empty() {
            return Ok(());
        }
        let known = Self { given: IndexMap::new(), ..self.clone() }.table()?.remove("data");
        let known = known.iter().filter_map(Value::as_table).flat_map(Table::keys);
        let known = Vec::from_iter(known.chain(inputs.iter().map(|input| &input.0)));
        let stray = self.given.keys().find(|name| !known.contains(name));
        stray.map_or(Ok(()), |name| {
            Err(Fault::from(Mistake::unknown("data table", name, &known)).at_key(&["data"]))
        })
    }

    /// The text's tables. Only its comments may have lost letters by not being in UTF-8.
    fn written(&self) -> Result<Table> {
        let place = match self.source.table() {
            Ok(table) => match illegible_key(&table, &Place::default()) {
                Some(place) => place,
                None => return Ok(table),
            },
            Err(error) if is_illegible(&self.source.explain(&error.place, "")) => error.place,
            Err(error) => return Err(error.into()),
        };
        Err(Fault::Unsuited("this is not in UTF-8; save the problem file as UTF-8").at(&place))
    }

    /// The text's tables, in which the data that were given are named.
    fn stated(&self) -> Result<Table> {
        let single = |key: &str, value: Value| Table::from_iter([(key.to_owned(), value)]);
        let name = |stated, (name, data): (&String, &Data)| {
            let file = single("file", data.path().to_string_lossy().as_ref().into());
            overlay(stated, single("data", single(name, file.into()).into()))
        };
        Ok(self.given.iter().fold(self.written()?, name))
    }

    /// The names of the data tables that it mentions.
    pub(crate) fn tables(&self) -> Result<Vec<String>> {
        let data = self.stated()?.remove("data");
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
        let table = self.written()?;
        match table.get("domain").and_then(|domain| domain.get("mesh")) {
            Some(name) => mesh::read(name, &self.folder).map(Some),
            None => Ok(self.mesh.clone()),
        }
    }

    pub(crate) fn table(&self) -> Result<Table> {
        Ok(overlay(self.defaults.clone(), self.stated()?))
    }
}

fn illegible_key(table: &Table, place: &Place) -> Option<Place> {
    table.iter().find_map(|(key, value)| match value {
        _ if is_illegible(key) => Some(place.child(key)),
        Value::Table(inner) => illegible_key(inner, &place.child(key)),
        _ => is_illegible(&value.to_string()).then(|| place.child(key)),
    })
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
