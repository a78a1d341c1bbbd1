//! Pulses in a formula that are so brief that collocation points could all miss them.
//!
//! Along a fine grid, a pulse is a short stretch whose second differences stand out and change
//! sign twice. A kink or a front shows from either side of it, and needs no search.

use latentfem_lang::{Kinds, Place};
use rand::SeedableRng;

use crate::Random;
use crate::error::{Fault, Result};
use crate::net::{Frame, Net};
use crate::statement::{Condition, Statement};
use crate::term::Term;

const GRID: usize = 1 << 16;
/// The lines along which a formula is read, where it has other variables.
const LINES: usize = 4;
/// In steps of the grid: the longest pulse, and the longest lull within one.
const LONGEST: usize = GRID / 50;
const LULL: usize = GRID / 500;
/// A network that also spans the rest of the variable cannot follow a pulse shorter than this.
const SHORTEST_FOLLOWED: usize = GRID / 500;

pub(crate) struct Pulse {
    pub ends: [f64; 2],
    /// Whether it is too brief for one network, and too strong to be left out.
    needs_its_own: bool,
    place: Place,
}

/// The first and last index of each pulse.
fn stretches(values: &[f64]) -> Vec<[usize; 2]> {
    let bends = Vec::from_iter(values.array_windows().map(|[a, b, c]| a - 2.0 * b + c));
    let largest = |values: &[f64]| {
        values.iter().filter(|own| own.is_finite()).fold(0.0, |most, own| own.abs().max(most))
    };
    let mut sizes = Vec::from_iter(bends.iter().map(|bend| bend.abs()));
    let usual = *sizes.select_nth_unstable_by(bends.len() / 2, f64::total_cmp).1;
    let least = (100.0 * usual).max(1e-7 * largest(&bends)).max(1e-10 * largest(values));
    let marked = Vec::from_iter((0..bends.len()).filter(|&index| bends[index].abs() > least));
    let pulse = |marks: &[usize]| {
        let turns = marks.array_windows().filter(|&&[a, b]| bends[a] * bends[b] < 0.0).count();
        let [first, last] = [marks[0], marks[marks.len() - 1] + 2];
        (turns >= 2 && last - first < LONGEST).then_some([first, last])
    };
    marked.chunk_by(|a, b| b - a < LULL).filter_map(pulse).collect()
}

impl Condition {
    fn pulses(&self, net: &Net, variable: usize, random: &mut Random) -> Vec<Pulse> {
        let (frame, term) = (&net.frame, Term::new(&self.formula, &net.frame));
        let own = frame.variables[variable];
        let at = |index: usize| own.low + (own.high - own.low) * (index as f64 / GRID as f64);
        let count = if self.region.dimensions(frame) > 1 { LINES } else { 1 };
        let (lines, mut values) = (self.region.draw(frame, count, random), vec![0.0; GRID + 1]);
        for line in 0..count {
            let mut points = lines.select(std::iter::repeat_n((line, 1.0), values.len()));
            points.coordinates[variable] = (0..=GRID).map(at).collect();
            let along = term.values(&net.mlp, &net.parameters, &points);
            values.iter_mut().zip(along).for_each(|(mean, value)| *mean += value / count as f64);
        }
        let size = term.size(net, self.region, random);
        let pulse = |[first, last]: [usize; 2]| {
            let level = (values[first] + values[last]) / 2.0;
            let area: f64 = values[first..last].iter().map(|value| (value - level).abs()).sum();
            Pulse {
                ends: [at(first), at(last)],
                needs_its_own: last - first < SHORTEST_FOLLOWED && area > 0.01 * size * GRID as f64,
                place: self.place.clone(),
            }
        };
        stretches(&values).into_iter().map(pulse).collect()
    }
}

impl Statement<'_> {
    /// Those along an axis or time.
    pub fn pulses(&self, frame: &Frame, variable: usize) -> Vec<Pulse> {
        let random = &mut Random::seed_from_u64(0);
        let net = Net::new(frame.clone(), &[2], &vec![0.0; self.priors.len()], random);
        let kind = if variable == frame.axes { Kinds::TIME } else { Kinds::SPACE };
        let varying = self
            .conditions
            .iter()
            .filter(|own| own.formula.has(kind) && own.region.held(frame, variable).is_none());
        varying.flat_map(|own| own.pulses(&net, variable, random)).collect()
    }

    /// Refuses a pulse that would be missed. Time may be split around one if it is `marched`.
    pub fn check_pulses(&self, frame: &Frame, marched: bool) -> Result<()> {
        let unsplit = 0..if marched { frame.axes } else { frame.variables.len() };
        let mut pulses = unsplit.flat_map(|variable| self.pulses(frame, variable));
        pulses.find(|pulse| pulse.needs_its_own).map_or(Ok(()), |pulse| {
            let what = "a pulse that fills under 1/500 of an axis, or of the time of a fit";
            Err(Fault::NeedsElements(what).at(&pulse.place))
        })
    }
}
