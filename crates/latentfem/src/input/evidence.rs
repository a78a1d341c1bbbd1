//! The readings and known inputs, in the form that the filter takes and that a run saves.

use std::sync::Arc;

use indexmap::IndexMap;
use latentfem_lang::{Axis, Expr, Fault as Mistake};
use latentfem_report::number;
use serde::{Deserialize, Serialize};

use super::{Input, Record};
use crate::guard::{Additions, Rejected};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Evidence {
    /// The runs' names, if the data have a run axis.
    pub runs: Option<Vec<String>>,
    /// The timestamp that is t = 0, in seconds since 1970.
    pub origin: Option<f64>,
    pub inputs: Vec<Input>,
    /// Where each table's file was read.
    pub files: IndexMap<String, String>,
    /// The first and the latest file of each table that has no times of its own.
    pub counts: Vec<Counted>,
    pub channels: Vec<Channel>,
    /// One for each run.
    pub records: Vec<Record>,
    /// What the fit added to the model.
    #[serde(default)]
    pub additions: Additions,
    /// The inputs whose gaps add a state to the model, and the time up to which they are sought.
    #[serde(default)]
    pub bridged: IndexMap<String, f64>,
    /// The readings that the fit left out, which are missing from the records.
    #[serde(default)]
    pub rejected: Vec<Rejected>,
    /// Of an ensemble's draws.
    #[serde(default)]
    pub seed: u64,
    #[serde(default)]
    pub mesh: Option<Arc<latentfem_fem::Mesh>>,
}

/// How the rows of a file were given times, so that a later file can follow or extend it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Counted {
    pub table: String,
    /// Its first rows, by which it is known again.
    pub opening: Vec<String>,
    /// For each run, the rows before its own, and those up to its end.
    pub rows: Vec<[usize; 2]>,
}

/// One sensor: a formula of the problem's observations, at a place if the data give one.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Channel {
    pub observation: usize,
    pub value: usize,
    /// Along the first, second and third axis, whatever their names.
    pub x: Option<f64>,
    #[serde(default)]
    pub y: Option<f64>,
    #[serde(default)]
    pub z: Option<f64>,
}

/// The coordinates that the data give, by axis.
pub(crate) type Site = [Option<f64>; 3];

/// A site as the key of a map.
pub(crate) fn key(site: Site) -> [Option<u64>; 3] {
    site.map(|at| at.map(f64::to_bits))
}

/// Such as `T at x = 1, y = 2`.
pub(crate) fn describe_site(name: &str, site: Site, axes: &[Axis]) -> String {
    let part =
        |(axis, at): (&Axis, Option<f64>)| Some(format!("{} = {}", axis.name, number(at?, 6)));
    let parts = Vec::from_iter(axes.iter().zip(site).filter_map(part));
    if parts.is_empty() { name.into() } else { format!("{name} at {}", parts.join(", ")) }
}

impl Channel {
    pub fn site(&self) -> Site {
        [self.x, self.y, self.z]
    }
}

impl Evidence {
    pub fn input(&self, table: &str, column: &str) -> Result<Expr, Mistake> {
        let name = format!("{table}.{column}");
        let names: Vec<&str> = self.inputs.iter().map(|input| &input.series.name[..]).collect();
        let found = names.iter().position(|known| *known == name);
        Ok(self.inputs[found.ok_or_else(|| Mistake::unknown("saved input", &name, &names))?]
            .formula())
    }

    /// The same sensors, inputs and additions, with other records.
    pub fn with_records(&self, records: Vec<Record>) -> Self {
        Self {
            runs: self.runs.clone(),
            origin: self.origin,
            inputs: self.inputs.clone(),
            files: self.files.clone(),
            counts: self.counts.clone(),
            channels: self.channels.clone(),
            records,
            additions: self.additions.clone(),
            bridged: self.bridged.clone(),
            rejected: vec![],
            seed: self.seed,
            mesh: self.mesh.clone(),
        }
    }

    pub fn readings(&self) -> usize {
        self.records.iter().map(Record::count).sum()
    }
}
