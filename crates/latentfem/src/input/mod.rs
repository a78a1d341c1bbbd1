//! From a problem file and its data files to a [`Study`].

mod bridge;
mod carried;
mod ending;
mod evidence;
mod film;
mod gather;
mod known;
mod mesh;
mod problem;
mod record;
mod sheet;
mod tables;

use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_fem::{Choices, Mesh, System};
use latentfem_lang::schema::{Engine, Method, ProblemFile};
use latentfem_lang::{Expr, lower};

pub(crate) use carried::Carried;
pub(crate) use ending::Ending;
pub(crate) use evidence::{Channel, Evidence, Site, describe_site};
pub(crate) use film::{Film, Framing, cropping};
pub(crate) use known::{Along, Input};
pub use problem::Problem;
pub(crate) use record::Record;
use tables::Tables;

use crate::error::{Fault, Result};

/// A problem with its data read.
pub(crate) struct Study {
    /// The problem file's tables, with the settings applied.
    pub table: toml::Table,
    pub file: ProblemFile,
    pub model: Model,
    pub evidence: Evidence,
    pub film: Option<Film>,
    /// The SHA-256 of each table's file.
    pub hashes: IndexMap<String, String>,
    /// The same under the laws that hold after the readings, if those are others.
    pub ahead: Option<Box<Study>>,
}

/// The lowered problem, in the form that its engine takes.
pub(crate) enum Model {
    Elements(Arc<System>),
    Neural(Box<latentfem_lang::Problem>),
}

impl Model {
    fn new(
        file: &ProblemFile,
        mesh: &Option<Arc<Mesh>>,
        problem: latentfem_lang::Problem,
    ) -> Result<Self> {
        let Method { element, stabilise, cells, .. } = file.method;
        let choices =
            Choices { mesh: mesh.clone(), element, stabilise, is_refined: cells.is_none() };
        Ok(match file.method.engine {
            Some(Engine::Neural) if mesh.is_some() => {
                let remedy =
                    "the neural engine takes a box; give its axes, or use engine = \"fem\"";
                return Err(Fault::Unsuited(remedy).at_key(&["domain", "mesh"]));
            }
            Some(Engine::Neural) => Self::Neural(problem.into()),
            _ => Self::Elements(System::new(problem, &choices)?.into()),
        })
    }

    fn problem(&self) -> &latentfem_lang::Problem {
        match self {
            Self::Elements(system) => &system.problem,
            Self::Neural(problem) => problem,
        }
    }
}

/// Which of the data files to read.
#[derive(Clone, Copy)]
pub(crate) enum Needs<'a> {
    /// Those that the equations look up, and the rest only if they must give the times.
    Inputs,
    /// All. A video is brought to the framing that a network was trained on, if there is one.
    Readings(Option<&'a Framing>),
    /// The tables of these names, which follow a saved run and share its clock, runs and sensors.
    Sequel(&'a Evidence, &'a [String]),
}

impl Study {
    pub fn read(problem: &Problem, needs: Needs) -> Result<Self> {
        let table = problem.table()?;
        let mut tables = table.get("data").and_then(toml::Value::as_table).into_iter().flatten();
        if tables.any(|own| own.1.get("file").is_none()) {
            // Its data may have been given under a misspelt name.
            problem.check_given(&[])?;
        }
        let mut file = ProblemFile::from_table(table.clone())?;
        if file.fields.is_empty() && file.random.is_empty() {
            let remedy = "add a table such as [fields.u] with an `equation`";
            return Err(Fault::from(latentfem_lang::Fault::Missing("fields", remedy)).at_key(&[]));
        }
        let (mesh, hash) = problem.mesh()?.unzip();
        file.outline = mesh.as_deref().map(Mesh::outline);
        // A first pass finds the mistakes in the text, and which files are needed, at no cost.
        let mut inputs = vec![];
        let draft = lower(&file, &mut |table, column| {
            inputs.push((table.to_owned(), column.to_owned()));
            Tables::placeholder(&file, table)
        })?;
        problem.check_given(&inputs)?;
        let draft = Model::new(&file, &mesh, draft)?;
        let draft = draft.problem();
        let has_times = draft.span.is_some() || file.output.grid.contains_key("t");
        if matches!(needs, Needs::Inputs) && (has_times || !draft.has_time()) {
            file.data.retain(|name, _| inputs.iter().any(|(table, _)| table == name));
            file.data.values_mut().for_each(|table| table.observe.clear());
        }
        let framing = if let Needs::Readings(framing) = needs { framing } else { None };
        let (mut wanted, mut earlier) = (file.clone(), None);
        if let Needs::Sequel(evidence, names) = needs {
            wanted.data.retain(|name, _| names.contains(name));
            earlier = Some(evidence);
        }
        let film = Film::read(&wanted, draft, problem, framing, mesh.as_ref())?;
        let mut tables = Tables::read(&wanted, draft, problem, film.as_ref(), earlier)?;
        let lowered = lower(&file, &mut |table, column| tables.input(table, column))?;
        let model = Model::new(&file, &mesh, lowered)?;
        let mut hashes = tables.hashes()?;
        hashes.extend(hash.map(|hash| (mesh::MESH.into(), hash)));
        let evidence = Evidence { mesh, ..gather::gather(model.problem(), tables, film.as_ref())? };
        let film = film.filter(|film| model.problem().observations[film.observation].decoded);
        Ok(Self { table, file, model, evidence, film, hashes, ahead: None })
    }

    /// The study of a saved run, which needs none of its files.
    pub fn restore(table: toml::Table, evidence: Evidence) -> Result<Self> {
        let outline = evidence.mesh.as_deref().map(Mesh::outline);
        let file = ProblemFile { outline, ..ProblemFile::from_table(table.clone())? };
        let mut lowered = lower(&file, &mut |table, column| evidence.input(table, column))?;
        evidence.additions.apply(&mut lowered);
        evidence.bridge(&mut lowered);
        let model = Model::new(&file, &evidence.mesh, lowered)?;
        Ok(Self { table, file, model, evidence, film: None, hashes: IndexMap::new(), ahead: None })
    }

    /// The same problem on other evidence.
    pub fn with(&self, evidence: Evidence) -> Result<Self> {
        Ok(Self { hashes: self.hashes.clone(), ..Self::restore(self.table.clone(), evidence)? })
    }

    pub fn problem(&self) -> &latentfem_lang::Problem {
        self.model.problem()
    }

    /// Replaces the lowered problem.
    pub fn restate(&mut self, problem: latentfem_lang::Problem) -> Result<()> {
        self.model = Model::new(&self.file, &self.evidence.mesh, problem)?;
        Ok(())
    }

    pub fn is_neural(&self) -> bool {
        matches!(self.model, Model::Neural(_))
    }

    /// For a run of the finite elements that is taken up again.
    pub fn refuse_networks(&self) -> Result<()> {
        let fault =
            Fault::Unsuited("this run is of the finite elements; fit anew to change engine");
        if self.is_neural() { Err(fault.at_key(&["method", "engine"])) } else { Ok(()) }
    }

    /// The equations as the finite elements take them. The neural engine never asks.
    pub fn system(&self) -> &Arc<System> {
        match &self.model {
            Model::Elements(system) => system,
            Model::Neural(_) => unreachable!("a neural study has no finite elements"),
        }
    }

    pub fn method(&self) -> &Method {
        &self.file.method
    }

    /// Of the unknowns, and of the observed columns.
    pub fn names(&self) -> (Vec<String>, Vec<String>) {
        let problem = self.problem();
        let sensors =
            problem.observations.iter().map(|own| format!("{}.{}", own.table, own.column));
        (problem.unknowns.iter().map(|unknown| unknown.name.clone()).collect(), sensors.collect())
    }

    pub fn has_video(&self) -> bool {
        self.problem().observations.iter().any(|observation| observation.decoded)
    }

    /// Whether the results have a time axis.
    pub fn is_timed(&self) -> bool {
        self.problem().is_timed()
    }

    /// The inputs that the equations and boundaries need at every time.
    pub fn drivers(&self) -> impl Iterator<Item = &Input> {
        let used: Vec<_> = self.problem().terms().flat_map(Expr::series_in_time).collect();
        let inputs = self.evidence.inputs.iter();
        inputs.filter(move |input| used.iter().any(|series| Arc::ptr_eq(series, &input.series)))
    }

    /// Checks that every input in time is known for as long as it is needed.
    pub fn check_inputs(&self, records: &[Record]) -> Result<()> {
        let discrete = self.problem().discrete;
        for input in self.drivers() {
            records.iter().try_for_each(|record| input.check_covers(record, discrete))?;
        }
        Ok(())
    }
}
