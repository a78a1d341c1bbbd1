//! Estimates and draws of probes: the links are followed back from the last stop.
//!
//! The filter's notes are kept for as many stops as memory allows. Earlier stretches are filtered
//! again, from checkpoints.

use rayon::prelude::*;

use super::block::{Block, PART};
use super::note::{Note, Part};
use super::sweep::Sweep;
use super::{Cloud, Dynamics, Found, Kind, Task};
use crate::kernel::sample;
use crate::{Error, Keep, Probe, Wanted};

/// The bytes of notes that are held, unless a square root of the stops needs more.
const BUDGET: usize = 2 << 30;

pub struct Smoothed {
    pub end: Cloud,
    /// Of the start's coefficients, in each patch.
    pub means: Vec<Vec<f64>>,
    covariances: Vec<Block>,
}

struct Plan {
    /// Whether the notes' rows are kept in single precision, to spare filtering them again.
    coarse: bool,
    /// The stops in a stretch.
    stretch: usize,
    /// Of their notes and the checkpoints.
    bytes: usize,
}

fn plan(width: usize, size: usize, rows: usize, patches: usize, stops: usize) -> Plan {
    let bytes = |each: usize| (each * width + 16) * rows + 16 * (width + 1) * width * patches + 256;
    let coarse = bytes(8).saturating_mul(stops) > BUDGET / 2;
    let note = bytes(if coarse { 4 } else { 8 });
    let stretch = (BUDGET / note).max(stops.isqrt()).clamp(1, stops.max(1));
    let checkpoints = (stops.div_ceil(stretch).max(1) - 1) * 8 * size * (width + 1);
    Plan { coarse, stretch, bytes: stretch * note + checkpoints }
}

/// About how many bytes the smoother needs, for this many probes and readings at each stop.
pub fn memory(kind: Kind, size: usize, rows: usize, stops: usize) -> usize {
    let width = kind.width(size);
    plan(width, size, rows, 1, stops).bytes + 8 * 6 * width * (size + 4 * width)
}

/// Filtered or smoothed estimates of every reading's signal, and of the probes, which go to `keep`
/// a stop at a time. Smoothed ones come in reverse.
pub fn stream(
    dynamics: &mut dyn Dynamics,
    task: &Task,
    wanted: &Wanted,
    keep: Keep,
) -> Result<Found, Error> {
    let (count, readings) = (wanted.probes.len(), task.readings.len());
    let mut reading_means = vec![0.0; readings];
    let mut reading_variances = vec![0.0; if wanted.variances { readings } else { 0 }];
    let mut write = |stop: usize, means: &[f64], variances: &[f64]| {
        reading_means[task.read(stop)].copy_from_slice(&means[count..]);
        if wanted.variances {
            reading_variances[task.read(stop)].copy_from_slice(&variances[count..]);
        }
        keep(stop, &means[..count], if wanted.variances { &variances[..count] } else { &[] });
    };
    let mut sweep = Sweep::new(dynamics, task);
    let end = if wanted.smoothed && readings > 0 {
        sweep.smooth(wanted, write)?.end
    } else {
        let mut cloud = sweep.start()?;
        for stop in 0..task.stops.len() {
            sweep.visit(stop, &mut cloud, false)?;
            let variances = |part: Part| part.into_rows().variances();
            let (note, variances) = sweep.note(stop, &cloud, wanted.probes, false, variances);
            write(stop, &note.means, &variances.concat());
        }
        cloud
    };
    Ok(Found { reading_means, reading_variances, ..sweep.finish(end) })
}

/// The mean and sd of each of the start's coefficients, given the readings. Not for an ensemble.
pub fn hindsight(dynamics: &mut dyn Dynamics, task: &Task) -> Result<Vec<[f64; 2]>, Error> {
    let wanted = Wanted { probes: &[], smoothed: true, variances: true };
    let Smoothed { means, covariances, .. } =
        Sweep::new(dynamics, task).smooth(&wanted, |_, _, _| {})?;
    let sd = |i: usize| covariances[0].row(i)[i].max(0.0).sqrt();
    Ok(means.concat().into_iter().enumerate().map(|(i, mean)| [mean, sd(i)]).collect())
}

/// Joint draws from the posterior, each shaped stop by probe.
pub fn draw(
    dynamics: &mut dyn Dynamics,
    task: &Task,
    probes: &[Probe],
    count: usize,
    rng: &mut impl rand::Rng,
) -> Result<Vec<Vec<f64>>, Error> {
    let (mut draws, mut coefficients) =
        (vec![vec![0.0; task.stops.len() * probes.len()]; count], vec![]);
    Sweep::new(dynamics, task).unwind(probes, |stop, note| {
        if stop + 1 == task.stops.len() {
            coefficients = vec![Block::normal(note.width, count, rng); note.links.len()];
        }
        let parts = Vec::from_iter(note.parts.into_iter().map(Part::into_rows));
        for probe in 0..probes.len() {
            let home = note.homes.get(probe).copied().unwrap_or(0);
            let offsets = coefficients[home].pull(parts[probe / PART].row(probe % PART));
            for (draw, offset) in draws.iter_mut().zip(offsets) {
                draw[stop * probes.len() + probe] = note.means[probe] + offset;
            }
        }
        let white = Block::normal(note.links[0].shift.len(), count, rng);
        for (own, link) in coefficients.iter_mut().zip(&note.links) {
            *own = link.draws_before(own, &white);
        }
    })?;
    Ok(draws)
}

impl Sweep<'_> {
    /// Hands `write` the smoothed means and variances at each stop, from the last.
    pub fn smooth(
        &mut self,
        wanted: &Wanted,
        mut write: impl FnMut(usize, &[f64], &[f64]),
    ) -> Result<Smoothed, Error> {
        let stops = self.task.stops.len();
        let (mut means, mut covariances) = (vec![], vec![]);
        let end = self.unwind(wanted.probes, |stop, mut note| {
            if stop + 1 == stops {
                let (width, patches) = (note.width, note.links.len());
                means = vec![vec![0.0; width]; patches];
                covariances = vec![Block::identity(width); patches * usize::from(wanted.variances)];
            }
            let variances = note.moments(&means, &covariances);
            write(stop, &note.means, &variances);
            for (mean, link) in means.iter_mut().zip(&note.links) {
                *mean = link.mean_before(mean);
            }
            for (covariance, link) in covariances.iter_mut().zip(&note.links) {
                *covariance = link.covariance_before(covariance);
            }
        })?;
        Ok(Smoothed { end, means, covariances })
    }

    /// Of the probes and then the readings' signals. What `then` makes of its parts comes beside it.
    fn note<T: Send>(
        &mut self,
        stop: usize,
        cloud: &Cloud,
        probes: &[Probe],
        coarse: bool,
        then: impl Fn(Part) -> T + Sync,
    ) -> (Note, Vec<T>) {
        let task = self.task;
        let mut means = Vec::from_iter(probes.iter().map(|probe| sample(probe, &cloud.mean)));
        let (mut entries, mut ends) = (vec![], vec![0]);
        for reading in task.read(stop) {
            let sensor = self.dynamics.sensor(reading, &cloud.mean);
            means.push(sample(&sensor.probe, &cloud.mean) + sensor.offset);
            entries.extend_from_slice(&sensor.probe);
            ends.push(entries.len());
        }
        let probe = |index: usize| match index.checked_sub(probes.len()) {
            Some(reading) => &entries[ends[reading]..ends[reading + 1]],
            None => &probes[index][..],
        };
        let homes = task.patches.map(|all| (0..means.len()).map(|i| all.home(probe(i))).collect());
        let count = means.len();
        let part = |first: usize| {
            then(Part::new(&cloud.root, (first..count.min(first + PART)).map(probe), coarse))
        };
        let parts = match count {
            1..=PART => vec![part(0)],
            _ => (0..count).into_par_iter().step_by(PART).map(part).collect(),
        };
        let (width, homes) = (cloud.root.width, homes.unwrap_or_default());
        (Note { means, width, homes, links: vec![], parts: vec![] }, parts)
    }

    /// Shows each stop's note to `back`, from the last to the first. Gives the last cloud.
    fn unwind(
        &mut self,
        probes: &[Probe],
        mut back: impl FnMut(usize, Note),
    ) -> Result<Cloud, Error> {
        let (task, stops) = (self.task, self.task.stops.len());
        let rows = probes.len() + task.readings.len() / stops.max(1);
        let (width, patches) =
            (task.method.kind.width(task.size()), task.patches.map_or(1, |all| all.len()));
        let Plan { coarse, stretch, .. } = plan(width, task.size(), rows, patches, stops);
        // Stretches are counted from the end, since the last is the one that is filtered once.
        let mut firsts = Vec::from_iter(
            (1..=stops).rev().step_by(stretch).map(|end| end.saturating_sub(stretch)),
        );
        firsts.reverse();
        let (mut cloud, mut checkpoints) = (self.start()?, vec![]);
        for pair in firsts.windows(2) {
            self.dynamics.forget();
            checkpoints.push((pair[0] > 0).then(|| cloud.clone()));
            // An iterated pass follows its links, so only a linked one is the same as its replay.
            let linked = task.method.iterations > 1;
            (pair[0]..pair[1])
                .try_for_each(|stop| self.visit(stop, &mut cloud, linked).map(drop))?;
        }
        checkpoints.push(Some(cloud));
        let (mut end, mut last) = (stops, None);
        for (first, checkpoint) in firsts.into_iter().zip(checkpoints).rev() {
            let mut cloud = checkpoint.map_or_else(|| self.start(), Ok)?;
            self.dynamics.forget();
            let notes = (first..end).map(|stop| {
                let links = self.visit(stop, &mut cloud, true)?;
                let (note, parts) = self.note(stop, &cloud, probes, coarse, |part| part);
                Ok(Note { links, parts, ..note })
            });
            let notes = notes.collect::<Result<Vec<_>, Error>>()?;
            (first..end).zip(notes).rev().for_each(|(stop, note)| back(stop, note));
            last.get_or_insert(cloud);
            end = first;
        }
        last.map_or_else(|| self.start(), Ok)
    }
}
