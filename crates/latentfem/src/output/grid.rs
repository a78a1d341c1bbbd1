//! Where results are wanted: `[output]`, or else the mesh's nodes at the data's times.

use latentfem_fem::Space;
use latentfem_kalman::Probe;
use latentfem_lang::Fault as Mistake;
use latentfem_lang::schema::number;

use super::Places;
use crate::error::{Fault, Result};
use crate::guard::field_probe;
use crate::input::Study;

#[derive(Clone, Debug, Default)]
pub(crate) struct Grid {
    /// Ascending.
    pub t: Option<Vec<f64>>,
    /// Axes that are not listed beside one that is are divided evenly.
    pub places: Option<Places>,
}

impl Grid {
    pub fn requested(study: &Study) -> Result<Self> {
        const UNLISTED_CELLS: usize = 32;
        const MOST_PLACES: f64 = 2e7;
        let (mut grid, axes) = (Self::default(), &study.problem().axes);
        let mut listed = vec![None; axes.len()];
        for (key, value) in &study.file.output.grid {
            let fail = |fault: Fault| fault.at_key(&["output", key]);
            let axis = axes.iter().position(|axis| axis.name == *key);
            let mut known = vec!["filtered"];
            known.extend(
                study
                    .is_timed()
                    .then_some("t")
                    .into_iter()
                    .chain(axes.iter().map(|axis| &axis.name[..])),
            );
            if !known.contains(&&key[..]) {
                return Err(fail(Mistake::unknown("key", key, &known).into()));
            }
            let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
            let values = items
                .iter()
                .map(number)
                .collect::<Option<Vec<_>>>()
                .filter(|values| !values.is_empty());
            let values = values.ok_or_else(|| fail(Mistake::MustBe("a list of numbers").into()))?;
            let [low, high] = match axis.map(|axis| &axes[axis]) {
                _ if key == "t" => {
                    let starts = study.evidence.records.iter().map(|record| record.start);
                    [starts.fold(f64::INFINITY, f64::min), f64::INFINITY]
                }
                Some(axis) if !axis.periodic => [axis.low, axis.high],
                _ => [f64::NEG_INFINITY, f64::INFINITY],
            };
            let slack = 1e-9 * values.iter().fold(0.0, |largest, value| value.abs().max(largest));
            if let Some(&value) =
                values.iter().find(|value| !(low - slack..=high + slack).contains(value))
            {
                return Err(fail(Fault::OutsideDomain { value, low, high }));
            }
            if let Some(axis) = axis {
                listed[axis] = Some(values);
            } else if values.is_sorted_by(|a, b| a < b) {
                grid.t = Some(values);
            } else {
                return Err(fail(Mistake::MustBe("in ascending order").into()));
            }
        }
        if listed.iter().any(Option::is_some) {
            let or_even = |(values, axis): (Option<_>, _)| {
                values.unwrap_or_else(|| Places::along(axis, UNLISTED_CELLS))
            };
            let values: Vec<Vec<f64>> = listed.into_iter().zip(axes).map(or_even).collect();
            if values.iter().map(|values| values.len() as f64).product::<f64>() > MOST_PLACES {
                return Err(Fault::from(Mistake::TooLarge("20 million places")).at_key(&["output"]));
            }
            grid.places = Some(Places::grid(values).within(study.evidence.mesh.clone()));
        }
        Ok(grid)
    }

    /// The parts into which the nodes that are shown cut each axis, or each edge of a mesh file.
    /// Refinement that was not asked for leaves a file's nodes as they are.
    fn parts(study: &Study, cells: usize) -> usize {
        let is_open = study.evidence.mesh.is_some() && study.method().cells.is_none();
        if is_open { 1 } else { cells * study.system().degree() }
    }

    /// The places at which fields are given on a mesh of this many cells.
    pub fn places(&self, study: &Study, cells: usize) -> Places {
        let system = study.system();
        let nodes = || Places::vertices(system.mesh(Self::parts(study, cells)), system.periodic());
        self.places.clone().unwrap_or_else(nodes)
    }

    /// How many numbers that makes at each time, without building the mesh.
    pub fn outputs(&self, study: &Study, cells: usize) -> usize {
        let nodes = || study.system().vertices(Self::parts(study, cells));
        let places = self.places.as_ref().map_or_else(nodes, |places| places.points.len());
        places * study.problem().components.len()
    }
}

/// A probe for each field, place and component, in that order.
pub(crate) fn probes(study: &Study, space: &Space, places: &Places) -> Vec<Probe> {
    let mut probes = vec![];
    for field in &study.problem().fields {
        for &point in places.of(field) {
            let probe = |component| field_probe(study.problem(), space, component, point);
            probes.extend(field.components.clone().map(probe));
        }
    }
    probes
}
