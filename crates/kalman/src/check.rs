//! Refuses a model, schedule or run whose parts do not fit together.

use crate::error::Error;
use crate::model::{Model, Probe, Run, Schedule, Sparse};

fn all_fit<T>(
    part: &'static str,
    items: impl IntoIterator<Item = T>,
    mut fits: impl FnMut(T) -> bool,
) -> Result<(), Error> {
    items
        .into_iter()
        .position(|item| !fits(item))
        .map_or(Ok(()), |index| Err(Error::Shape { part, index }))
}

fn within(count: usize, entries: &[(usize, f64)]) -> bool {
    entries.iter().all(|entry| entry.0 < count)
}

pub fn check_probes(model: &Model, probes: &[Probe]) -> Result<(), Error> {
    all_fit("probe", probes, |probe| within(model.size, probe))
}

pub fn check_shapes(model: &Model, schedule: &Schedule, runs: &[&Run]) -> Result<(), Error> {
    let size = model.size;
    let lower = |&(i, j, _): &(usize, usize, f64)| j <= i && i < size;
    all_fit("start entry", &model.start, lower)?;
    all_fit("operator", &model.operators, |m| m.iter().all(|&(i, j, _)| i.max(j) < size))?;
    all_fit("covariance", &model.covariances, |m| m.iter().all(lower))?;
    all_fit("load", &model.loads, |load| within(size, load))?;
    all_fit("sensor", &model.sensors, |sensor| within(size, &sensor.probe))?;
    all_fit("step", &model.steps, |step| {
        within(model.operators.len(), &step.left)
            && within(model.operators.len(), &step.right)
            && within(model.covariances.len(), &step.noise)
    })?;
    all_fit("path entry", &schedule.path, |&step| (step as usize) < model.steps.len())?;
    let (steps, readings) = (schedule.path.len(), schedule.sensors.len());
    let mut last = Default::default();
    all_fit("stop", &schedule.stops, |&stop| {
        let before = std::mem::replace(&mut last, stop);
        (before.steps..=steps).contains(&stop.steps)
            && (before.readings..=readings).contains(&stop.readings)
    })?;
    all_fit("reading", schedule.sensors.iter().enumerate(), |(reading, &sensor)| {
        reading < last.readings && (sensor as usize) < model.sensors.len()
    })?;
    all_fit("run", runs, |run| {
        (run.start.len(), run.inputs.len(), run.readings.len())
            == (size, steps * model.loads.len(), readings)
    })
}

pub fn check_variances(model: &Model) -> Result<(), Error> {
    let negative = |variance: f64| variance < 0.0 || variance.is_nan();
    let mut sums = vec![0.0; model.size];
    let mut negative_diagonal = |lower: &Sparse| {
        let diagonal = lower.iter().filter(|entry| entry.0 == entry.1);
        diagonal.clone().for_each(|entry| sums[entry.0] += entry.2);
        diagonal.map(|entry| entry.0).find(|&i| negative(std::mem::take(&mut sums[i])))
    };
    let faults = [
        ("state", negative_diagonal(&model.start)),
        ("covariance", model.covariances.iter().position(|m| negative_diagonal(m).is_some())),
        ("sensor", model.sensors.iter().position(|sensor| negative(sensor.variance))),
        (
            "step",
            model.steps.iter().position(|step| step.noise.iter().any(|term| negative(term.1))),
        ),
    ];
    let fault = faults
        .into_iter()
        .find_map(|(part, index)| Some(Error::NegativeVariance { part, index: index? }));
    fault.map_or(Ok(()), Err)
}
