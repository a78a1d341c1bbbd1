//! Rough costs of work, from sizes alone, so that a seed gives the same fit on any machine.
//! The unit is about a second of one core.

use super::coder::Coder;
use crate::input::{Record, Study};
use crate::resolution::Resolution;

/// Training both networks on one frame.
pub(super) fn frame(coder: &Coder) -> f64 {
    let products: usize = coder.networks.iter().map(|network| network.multiply_adds()).sum();
    3.0 * products as f64 / 5e10 + 4e-9 * coder.design.frame().len() as f64
}

/// The likelihood's gradient for each record in turn. One that repeats the times and gaps of the
/// record before shares its covariances.
pub(super) fn gradients<'a>(
    study: &'a Study,
    records: &'a [Record],
    resolution: Resolution,
) -> impl Iterator<Item = f64> {
    let size = study.system.size(resolution.cells) as f64;
    let read = |record: &'a Record| record.values.iter().map(|value| value.is_nan());
    records.iter().enumerate().map(move |(index, record)| {
        let before = index.checked_sub(1).map(|before| &records[before]);
        let repeats = before.is_some_and(|before| {
            !record.continues && before.times == record.times && read(before).eq(read(record))
        });
        let updates = read(record).filter(|missing| !missing).count() as f64
            + 32.0 * resolution.steps(study, record);
        updates * if repeats { 1.5e-9 * (size + 10.0) } else { 6e-10 * (size * size + 100.0) }
    })
}

/// The first records, and if need be only the first part of one, whose gradient costs about `budget`.
pub(super) fn affordable(
    study: &Study,
    records: &[Record],
    resolution: Resolution,
    budget: f64,
) -> Vec<Record> {
    const FEWEST_STOPS: usize = 32;
    let (mut left, mut chosen) = (budget, vec![]);
    for (record, cost) in records.iter().zip(gradients(study, records, resolution)) {
        let stops = record.times.len();
        if cost > left {
            if chosen.is_empty() {
                chosen.push(record.stretch(
                    0..((stops as f64 * left / cost) as usize).max(FEWEST_STOPS).min(stops),
                ));
            }
            break;
        }
        left -= cost;
        chosen.push(record.clone());
    }
    chosen
}
