//! Where results are wanted: `[output]`, or else the mesh's nodes at the data's times.

use latentfem_fem::Discretisation;
use latentfem_kalman::Probe;
use latentfem_lang::schema::number;
use latentfem_lang::{Fault as Mistake, Field};

use crate::error::{Fault, Result};
use crate::guard::field_probe;
use crate::input::Study;

#[derive(Clone, Debug, Default)]
pub(crate) struct Grid {
    /// Ascending.
    pub t: Option<Vec<f64>>,
    pub x: Option<Vec<f64>>,
}

impl Grid {
    pub fn requested(study: &Study) -> Result<Self> {
        let (mut grid, axis) = (Self::default(), study.problem().axes.first());
        for (key, value) in &study.file.output.grid {
            let fail = |fault: Fault| fault.at_key(&["output", key]);
            let mut known = vec!["filtered"];
            known.extend(
                study.is_timed().then_some("t").into_iter().chain(axis.map(|axis| &axis.name[..])),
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
            let [low, high] = match axis {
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
            if key != "t" {
                grid.x = Some(values);
            } else if values.is_sorted_by(|a, b| a < b) {
                grid.t = Some(values);
            } else {
                return Err(fail(Mistake::MustBe("in ascending order").into()));
            }
        }
        Ok(grid)
    }

    /// The places at which fields are given on a mesh of this many cells.
    pub fn places(&self, study: &Study, cells: usize) -> Vec<f64> {
        self.x.clone().unwrap_or_else(|| study.system.mesh(cells).nodes)
    }

    /// How many numbers that makes at each time, without building the mesh.
    pub fn outputs(&self, study: &Study, cells: usize) -> usize {
        let places = if study.problem().axes.is_empty() {
            1
        } else {
            self.x.as_ref().map_or(cells + 1, Vec::len)
        };
        places * study.problem().components.len()
    }
}

/// The places at which a field is given: a `[random]` variable has one value.
pub(crate) fn places_of<'a>(field: &Field, places: &'a [f64]) -> &'a [f64] {
    if field.random { &places[..1] } else { places }
}

/// A probe for each field, place and component, in that order.
pub(crate) fn probes(study: &Study, discretisation: &Discretisation, places: &[f64]) -> Vec<Probe> {
    let mut probes = vec![];
    for field in &study.problem().fields {
        for &x in places_of(field, places) {
            let probe = |component| field_probe(study.problem(), discretisation, component, x);
            probes.extend(field.components.clone().map(probe));
        }
    }
    probes
}
