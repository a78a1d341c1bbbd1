//! Rough costs of work, from sizes alone, so that a seed gives the same fit on any machine.
//! The unit is about a second of one core.

use super::coder::Coder;
use crate::input::{Record, Study};
use crate::resolution::Resolution;
use crate::statespace::{Choice, expense, is_dear};

/// Training both networks on one frame.
pub(super) fn frame(coder: &Coder) -> f64 {
    multiply_adds(coder) / 5e10 + 4e-9 * coder.design.frame().len() as f64
}

fn multiply_adds(coder: &Coder) -> f64 {
    3.0 * coder.networks.iter().map(|network| network.multiply_adds()).sum::<usize>() as f64
}

/// The multiply-adds that a GPU spares the CPU in training on one frame of a film this long.
pub(super) fn spared_training(coder: &Coder, film: usize) -> f64 {
    let is_resident = film * coder.design.frame().len() <= latentfem_nn::RESIDENT_VALUES;
    multiply_adds(coder) - if is_resident { 0.0 } else { sending(coder) }
}

/// The same in encoding one frame.
pub(super) fn spared_reading(coder: &Coder) -> f64 {
    coder.networks[0].multiply_adds() as f64 - sending(coder)
}

/// What a CPU of many cores could do while a frame is sent.
fn sending(coder: &Coder) -> f64 {
    1000.0 * coder.design.frame().len() as f64
}

/// The likelihood's gradient for each record in turn. One that repeats the times and gaps of the
/// record before shares its covariances.
pub(super) fn gradients<'a>(
    study: &'a Study,
    records: impl IntoIterator<Item = &'a Record>,
    resolution: Resolution,
) -> impl Iterator<Item = f64> {
    let (size, mut before) = (study.system().size(resolution.cells) as f64, None::<&Record>);
    let gaps = |record: &'a Record| record.values.iter().map(|value| value.is_nan());
    let is_exact = Choice::of(study, resolution.cells) == Choice::Exact;
    records.into_iter().map(move |record| {
        if !is_exact {
            // About a pass for each unknown.
            return 3.0 * expense(study, resolution, std::slice::from_ref(record));
        }
        let repeats = before.replace(record).is_some_and(|before| {
            !record.continues && before.times == record.times && gaps(before).eq(gaps(record))
        });
        let updates = record.count() as f64 + 32.0 * resolution.steps(study, record);
        updates * if repeats { 1.5e-9 * (size + 10.0) } else { 6e-10 * (size * size + 100.0) }
    })
}

/// The fullest records, or the opening of the fullest, whose gradient costs about `budget`.
pub(super) fn affordable<'a>(
    study: &Study,
    records: impl IntoIterator<Item = &'a Record>,
    resolution: Resolution,
    budget: f64,
) -> Vec<Record> {
    const FEWEST_READ: usize = 32;
    /// Where even one clip is dear, the budgets are this much larger.
    const PATIENCE: f64 = 10.0;
    let mut records = Vec::from_iter(records);
    records.sort_by_cached_key(|record| std::cmp::Reverse(record.count()));
    let budget = match gradients(study, records.first().copied(), resolution).next() {
        // Further clips that share the first one's covariances cost little.
        Some(first) if is_dear(study, resolution.cells) => {
            let is_short = records[0].times.len() <= 2 * FEWEST_READ;
            (PATIENCE * budget).max(if is_short { 1.2 * first } else { 0.0 })
        }
        _ => budget,
    };
    let (mut left, mut chosen) = (budget, vec![]);
    for (record, cost) in records.iter().zip(gradients(study, records.iter().copied(), resolution))
    {
        if cost <= left {
            chosen.push(Record::clone(record));
        } else if chosen.is_empty() {
            let is_read =
                |&stop: &usize| record.values[record.at(stop)].iter().any(|value| !value.is_nan());
            let wanted = ((record.times.len() as f64 * left / cost) as usize).max(FEWEST_READ);
            let last = (0..record.times.len()).filter(is_read).nth(wanted - 1);
            chosen.push(record.stretch(0..last.map_or(record.times.len(), |last| last + 1)));
        }
        left -= cost;
    }
    chosen
}
