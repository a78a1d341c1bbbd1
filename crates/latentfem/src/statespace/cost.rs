//! About how much time and memory a filter takes, from sizes alone.

use latentfem_kalman::approximate::{self, Kind};

use super::Choice;
use crate::input::{Record, Study};
use crate::resolution::Resolution;

/// Roughly the seconds that one core takes to filter these records. It is zero for the exact filter
/// on a line, whose work is bounded by counts of stops.
pub(crate) fn expense(study: &Study, resolution: Resolution, records: &[Record]) -> f64 {
    if !is_dear(study, resolution.cells) {
        return 0.0;
    }
    let choice = Choice::of(study, resolution.cells);
    records.iter().map(|record| choice.work(study, resolution, record)).sum()
}

/// Whether a pass costs so much that a fit must count its passes.
pub(crate) fn is_dear(study: &Study, cells: usize) -> bool {
    study.problem().axes.len() > 1 || Choice::of(study, cells) != Choice::Exact
}

impl Choice {
    /// Bytes for an approximate filter's mesh, solver and smoother on one record.
    pub fn memory(self, study: &Study, cells: usize, record: &Record) -> Option<f64> {
        let (size, stops) = (study.system().size(cells), record.times.len());
        let solver = size as f64 * [0.0, 2e3, 4e3, 2e4][study.problem().axes.len()];
        let rows = size + record.values.len() / stops.max(1);
        Some(solver + approximate::memory(self.kind()?, size.min(1 << 32), rows, stops) as f64)
    }

    /// Roughly the seconds that one core takes to filter a record, from sizes alone.
    fn work(self, study: &Study, resolution: Resolution, record: &Record) -> f64 {
        let (size, axes) = (study.system().size(resolution.cells), study.problem().axes.len());
        let (steps, stops) = (resolution.steps(study, record), record.times.len() as f64);
        let (readings, width, size) = (record.count() as f64, self.width(size) as f64, size as f64);
        let (solve, newton) = [(4e-9, 5e-8), (8e-9, 1.5e-6), (2e-8, 4e-6), (1e-7, 2e-5)][axes];
        let step = match self.kind() {
            None => return 5e-10 * size * size * (readings + steps * solve / 8e-10),
            Some(Kind::Ensemble { .. }) if axes > 0 => 0.3 * newton * width,
            _ => newton + solve * width,
        };
        size * steps * step + 2e-10 * width * width * (size * (stops + steps) + 2.0 * readings)
    }
}
