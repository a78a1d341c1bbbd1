//! Where results are wanted: `[output]`, or else the mesh's nodes at the data's times.

use latentfem_fem::Space;
use latentfem_kalman::Probe;
use latentfem_lang::Fault as Mistake;
use latentfem_lang::schema::number;

use super::Places;
use crate::error::{Fault, Result};
use crate::guard::field_probe;
use crate::input::{Record, Study};
use crate::resolution::usual_interval;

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

    /// The record with the times that are wanted, up to `until`, and the stop of each of those.
    pub(super) fn extended(
        &self,
        study: &Study,
        record: &Record,
        until: Option<f64>,
    ) -> (Record, Vec<usize>) {
        let mut times = match &self.t {
            Some(times) => {
                let begun = |&time: &f64| time >= record.start - 1e-9 * time.abs();
                times.iter().copied().filter(begun).collect()
            }
            None if until.is_some() => record.times.clone(),
            None => return (record.clone(), (0..record.times.len()).collect()),
        };
        let last = times.last().copied().unwrap_or(f64::MIN);
        let ahead = until.into_iter().flat_map(|until| forecast_times(study, record, until));
        times.extend(ahead.filter(|&time| time > last));
        let sensors: indexmap::IndexSet<u32> = record.channels.iter().copied().collect();
        let mut sensors = Vec::from_iter(sensors);
        sensors.sort_unstable();
        // Sensors that move have no known place in the future.
        let stay = (0..record.times.len()).any(|stop| 2 * record.at(stop).len() >= sensors.len())
            || sensors.len() <= 256;
        record.with_times(&times, if stay { &sensors } else { &[] })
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

/// Steps as long as the record's usual one, up to `until`.
fn forecast_times(study: &Study, record: &Record, until: f64) -> Vec<f64> {
    const MOST: f64 = 100_000.0;
    let (last, usual) = (record.end(), usual_interval(std::slice::from_ref(record)));
    let step = usual.unwrap_or(if study.problem().discrete { 1.0 } else { (until - last) / 100.0 });
    let step = step * ((until - last) / step / MOST).ceil().max(1.0);
    let inner = (1..)
        .map(|count| last + f64::from(count) * step)
        .take_while(|&time| time < until - 1e-3 * step);
    inner.chain((until > last).then_some(until)).collect()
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
