//! What is done where a non-linear problem's state is too uncertain for the filter's own tangent:
//! members cross the gaps, and a guide is found for the first stops. Also, what a low rank
//! drops is added back to its bands.

use std::ops::Range;

use latentfem_kalman::approximate::{Crossing, Gaps};
use latentfem_lang::Kinds;

use super::explicit::Explicit;
use super::{Choice, is_noisy};
use crate::input::{Record, Study};
use crate::resolution::{Resolution, usual_interval};

/// A wait of more than this many usual intervals is a gap.
const LONG: f64 = 4.0;
const GUIDED: [usize; 2] = [20, 200];
const SHADOWS: usize = 16;
const MEMBERS: [usize; 2] = [128, 2048];

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Aim {
    Results,
    /// Bands at readings that are hidden. They take many passes, and so get no guide.
    Checks,
    /// Members make it dear and a little rough, so they serve only where the tangent is useless.
    Likelihood,
}

#[derive(Default)]
pub(super) struct Care {
    /// For each record.
    stops: Vec<Vec<Range<usize>>>,
    members: usize,
    bend: f64,
    /// The columns that stand for what a low rank drops.
    pub shadows: usize,
    /// How many of the first stops with readings get a guide.
    pub guided: Option<usize>,
}

impl Care {
    pub fn new(aim: Aim, study: &Study, records: &[Record], resolution: Resolution) -> Self {
        let (problem, system) = (study.problem(), study.system());
        let is_plain = study.method().iterations.is_some_and(|count| count.0 == 1);
        let (size, choice) = (system.size(resolution.cells), Choice::of(study, resolution.cells));
        let drops = aim != Aim::Likelihood && choice.drops(size) && !problem.axes.is_empty();
        let shadows = if drops { SHADOWS } else { 0 };
        if system.is_linear() || !system.evolves() || is_plain {
            return Self { shadows, ..Self::default() };
        }
        let is_vague = problem.starts().any(|own| own.expr.has(Kinds::NOISE));
        let is_sampled = !choice.is_random() && (is_vague || is_noisy(problem));
        let has_tangent = choice.iterates() && !(choice.is_random() && is_noisy(problem));
        let is_guided = aim == Aim::Results && is_vague && has_tangent && !study.has_video();
        // Runge-Kutta steps are cheap enough for many members.
        let (numbers, bend) = match aim {
            Aim::Likelihood => (512, 1.0),
            _ => (if Explicit::suits(study) { 8192 } else { 2048 }, 0.1),
        };
        let members = (numbers / size).clamp(MEMBERS[0], MEMBERS[1]);
        // A few members give each state's spread, but not the covariances that a reading needs.
        let is_ample = members >= 2 * size;
        let crossed = |record: &Record| {
            let (mut gaps, forecast) = stops(record);
            gaps.retain(|_| is_ample);
            gaps.extend((aim != Aim::Likelihood && !forecast.is_empty()).then_some(forecast));
            gaps
        };
        Self {
            stops: records.iter().filter(|_| is_sampled).map(crossed).collect(),
            members,
            bend,
            shadows,
            guided: is_guided.then(|| (4000 / size).clamp(GUIDED[0], GUIDED[1])),
        }
    }

    pub fn gaps<'a>(&'a self, record: usize, crossed: Option<&'a [Crossing]>) -> Gaps<'a> {
        let stops = self.stops.get(record).map_or(&[][..], Vec::as_slice);
        Gaps { stops, members: self.members, bend: self.bend, crossed }
    }
}

/// The stops that lead from one reading to the next, where some have none or the wait is long,
/// and those after the last reading.
fn stops(record: &Record) -> (Vec<Range<usize>>, Range<usize>) {
    let usual = usual_interval(std::slice::from_ref(record)).unwrap_or(f64::INFINITY);
    let is_read = |stop: usize| record.values[record.at(stop)].iter().any(|value| !value.is_nan());
    let (mut gaps, mut first, mut since) = (vec![], 0, record.start);
    for stop in (0..record.times.len()).filter(|&stop| is_read(stop)) {
        let time = record.times[stop];
        gaps.extend((stop > first || time - since > LONG * usual).then_some(first..stop + 1));
        (first, since) = (stop + 1, time);
    }
    (gaps, first..record.times.len())
}
