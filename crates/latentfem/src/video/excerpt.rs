//! The part of a film that is worth its cost in a search for the constants.

use super::coder::{Coder, Scale};
use super::pixels::squared_error;
use super::{Footage, cost};
use crate::input::{Carried, Record, Study};
use crate::resolution::Resolution;

/// The stretches of a long clip that are compared, and the frames by which each is judged.
const STRETCHES: usize = 40;
const GLANCES: usize = 8;

impl Footage<'_> {
    /// The openings of the fullest clips, which hold their anchors. A clip that is far livelier
    /// later on also gives that stretch.
    pub fn excerpt(self, coder: &Coder, resolution: Resolution, budget: f64) -> Vec<Record> {
        let mut records =
            cost::affordable(self.study, &self.study.evidence.records, resolution, budget);
        let (whole, length) =
            (&self.study.evidence.records[records[0].run], records[0].times.len());
        let liveliness = |first: usize| {
            let frames = self.reel.frames(whole.run, first..first + length);
            let glances = frames.iter().step_by(frames.len().div_ceil(GLANCES).max(1));
            let pictures: Vec<_> =
                glances.map(|&frame| coder.pixels(&self.film.frames).frame(frame)).collect();
            pictures
                .windows(2)
                .map(|pair| squared_error(&pair[0], &pair[1]))
                .filter(|change| !change.is_nan())
                .sum::<f64>()
        };
        let firsts = (length..=whole.times.len() - length)
            .step_by(length.max(whole.times.len() / STRETCHES).max(1));
        let liveliest =
            firsts.map(|first| (liveliness(first), first)).max_by(|a, b| a.0.total_cmp(&b.0));
        if let Some((_, first)) = liveliest.filter(|liveliest| liveliest.0 > 2.0 * liveliness(0)) {
            records.push(whole.stretch(first..first + length));
        }
        records
    }
}

/// A state of which nothing is known.
pub(super) fn vague_state(study: &Study, scales: &[Scale], resolution: Resolution) -> Carried {
    let size = study.system().size(resolution.cells);
    let reach = scales
        .iter()
        .fold(0.0, |reach, scale| (scale.centre.abs() + scale.spread.abs()).max(reach));
    // A tangent holds only so far from where it is taken.
    let sd = reach * if study.system().is_linear() { 100.0 } else { 1.0 };
    let covariance = Vec::from_iter((0..size).map(|index| (index, index, sd * sd))).into();
    Carried { mean: vec![0.0; size], covariance, ..Carried::default() }
}
