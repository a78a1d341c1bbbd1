//! The filter: a forecast and an analysis at each stop.

use std::f64::consts::TAU;

use rand::SeedableRng;
use rand_xoshiro::Xoshiro256PlusPlus;

use super::analysis::{Analysis, Readings, rotation};
use super::block::{Block, dot};
use super::forecast::{Guess, sample};
use super::link::Link;
use super::{Cloud, Dynamics, Failure, Found, Kind, Patches, Task, diverged, shadow};
use crate::Error;

/// A cloud's `stretch` passes this, a millionfold in its width, only if it grows without end.
const CHAOTIC: f64 = 28.0;

/// The likelihood, the innovations and the last state.
pub fn filter(dynamics: &mut dyn Dynamics, task: &Task) -> Result<Found, Error> {
    let mut sweep = Sweep::new(dynamics, task);
    let mut cloud = sweep.start()?;
    for stop in 0..task.stops.len() {
        sweep.visit(stop, &mut cloud, false)?;
    }
    Ok(sweep.finish(cloud))
}

pub struct Sweep<'a> {
    pub dynamics: &'a mut dyn Dynamics,
    pub task: &'a Task<'a>,
    pub found: Found,
    pub spare: Block,
    /// Of each stop, so that a stop may be visited again.
    log_likelihoods: Vec<f64>,
    /// What each stop's root is multiplied by, if it has used a reading.
    inflations: Vec<Option<f64>>,
}

/// What a random stream is for.
#[derive(Clone, Copy)]
pub enum Stream {
    Start,
    MemberNoise,
    Rotation,
    SwarmStart,
    SwarmNoise,
    ForecastShadows,
    AnalysisShadows,
}

/// A forecast, with what the stop's readings say of it.
pub struct Attempt {
    pub cloud: Cloud,
    /// To the last stop, before the readings.
    pub link: Option<Link>,
    /// The correlation that an ensemble's noise leaves between the two stops.
    pub share: f64,
    pub readings: Readings,
    /// One for each patch.
    pub analyses: Vec<Analysis>,
}

impl<'a> Sweep<'a> {
    pub fn new(dynamics: &'a mut dyn Dynamics, task: &'a Task<'a>) -> Self {
        let (zeros, stops) = (vec![0.0; task.readings.len()], task.stops.len());
        let (innovations, rounds) = (zeros.clone(), vec![0; stops]);
        let found = Found { innovations, innovation_variances: zeros, rounds, ..Found::default() };
        let (log_likelihoods, inflations) = (vec![0.0; stops], vec![None; stops]);
        Self { dynamics, task, found, spare: Block::default(), log_likelihoods, inflations }
    }

    /// A stream for each stop and purpose, so that a second visit repeats the first.
    pub fn random(&self, stop: usize, purpose: Stream) -> Xoshiro256PlusPlus {
        let base = self.task.seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
        Xoshiro256PlusPlus::seed_from_u64(base ^ ((purpose as u64) << 60) ^ stop as u64)
    }

    pub fn start(&mut self) -> Result<Cloud, Error> {
        let (task, kind) = (self.task, self.task.method.kind);
        let mut cloud = match task.start {
            Some(cloud) => cloud.clone(),
            None => {
                let start = self.dynamics.start(kind.sources(task.size()));
                let (mean, mut root) = start.map_err(diverged(0))?;
                self.found.lost.start = root.lost;
                let shadows = self.dynamics.shadows();
                shadow::lead_with(&mut root.columns, shadows);
                Cloud { mean, root: root.columns, shadows, ..Cloud::default() }
            }
        };
        if let Kind::Ensemble { members } = kind {
            let is_centred = |i| {
                let row = cloud.root.row(i);
                row.iter().sum::<f64>().powi(2) <= 1e-12 * dot(row, row)
            };
            if cloud.root.width != members || !(0..task.size()).all(is_centred) {
                cloud.root = sample(&cloud.root, members, &mut self.random(0, Stream::Start));
            }
        }
        Ok(cloud)
    }

    pub fn finish(self, end: Cloud) -> Found {
        Found { log_likelihood: self.log_likelihoods.iter().sum(), end, ..self.found }
    }

    /// Takes the cloud from the stop before to this one. If `linked`, gives each patch's link.
    pub fn visit(
        &mut self,
        stop: usize,
        cloud: &mut Cloud,
        linked: bool,
    ) -> Result<Vec<Link>, Error> {
        latentfem_interrupt::poll();
        let method = self.task.method;
        let carried = self.task.start.and(method.inflation);
        let inflation =
            stop.checked_sub(1).map_or(carried, |last| self.inflations[last]).unwrap_or(1.0);
        if inflation != 1.0 {
            cloud.root.scale(inflation);
        }
        if cloud.swarm.is_none() {
            cloud.swarm = self.launch(stop, cloud);
        }
        let iterates = method.iterations > 1
            && cloud.swarm.is_none()
            && !self.is_guided(stop)
            && self.task.gaps.forecast(stop).is_none()
            && self.task.rounds.is_none_or(|rounds| rounds[stop] > 0)
            && self.task.patches.is_none()
            && !self.task.steps(stop).is_empty()
            && !self.task.read(stop).is_empty();
        let spread = self.is_judged().then(|| dot(&cloud.root.data, &cloud.root.data));
        let mut attempt = match iterates {
            true => self.iterate(stop, cloud, linked)?,
            false => {
                let link = linked.then(|| Link::identity(cloud.root.width, true));
                self.attempt(stop, std::mem::take(cloud), None, link)?
            }
        };
        if let Some(before) = spread.filter(|&spread| spread > 0.0) {
            let Cloud { root, stretch, .. } = &mut attempt.cloud;
            *stretch = (*stretch + (dot(&root.data, &root.data) / before).ln()).max(0.0);
        }
        self.record(stop, &attempt);
        let mut links;
        (*cloud, links) = self.accept(stop, attempt, linked).map_err(diverged(stop))?;
        links.iter_mut().for_each(|link| link.fade(1.0 / inflation));
        let total = cloud.mean.iter().sum::<f64>() + self.log_likelihoods[stop];
        if total.is_finite() { Ok(links) } else { Err(Error::Diverged { stop }) }
    }

    fn is_guided(&self, stop: usize) -> bool {
        stop + 1 < self.task.guide.len()
    }

    pub fn is_ensemble(&self) -> bool {
        matches!(self.task.method.kind, Kind::Ensemble { .. })
    }

    /// Whether inflation waits for signs of chaos. Members that span every state lose nothing
    /// until then, and inflating them would make the smoother forget what later readings say.
    fn is_judged(&self) -> bool {
        let Task { method, patches, groups, .. } = self.task;
        let is_full = method.kind.width(groups.len()) > groups.len();
        method.inflation.is_none() && is_full && patches.is_none()
    }

    pub fn attempt(
        &mut self,
        stop: usize,
        mut cloud: Cloud,
        guess: Option<&Guess>,
        mut link: Option<Link>,
    ) -> Result<Attempt, Error> {
        let share = match (cloud.swarm.take(), self.task.gaps.forecast(stop)) {
            (Some(swarm), _) => {
                self.carry_swarm(stop, swarm, &mut cloud, link.as_mut()).map(|()| 1.0)
            }
            (_, Some(known)) => {
                cloud.clone_from(known);
                Ok(1.0)
            }
            _ if self.is_guided(stop) => {
                self.carry_guided(stop, &mut cloud, link.as_mut()).map(|()| 1.0)
            }
            _ if self.is_ensemble() => self.carry_members(
                stop,
                &mut cloud,
                guess,
                &mut self.random(stop, Stream::MemberNoise),
            ),
            _ => self.carry_root(stop, &mut cloud, guess, link.as_mut()).map(|()| 1.0),
        };
        let share = share.map_err(diverged(stop))?;
        let at = self.task.guide.get(stop + 1).unwrap_or(&cloud.mean);
        let readings = Readings::new(self.dynamics, self.task, stop, &cloud, at);
        let analyses = match self.task.patches {
            Some(patches) => readings.analyse_locally(patches)?,
            None => vec![readings.analyse()?],
        };
        let mut attempt = Attempt { cloud, link, share, readings, analyses };
        if !self.dynamics.reads_linearly() && self.task.patches.is_none() && !self.is_guided(stop) {
            self.reread(stop, &mut attempt)?;
        }
        Ok(attempt)
    }

    fn record(&mut self, stop: usize, Attempt { cloud, readings, analyses, .. }: &Attempt) {
        let (first, mut sum) = (self.task.read(stop).start, 0.0);
        let is_calm = self.is_judged() && cloud.stretch < CHAOTIC;
        let stated = self.task.method.inflation.or(is_calm.then_some(1.0));
        let inflation = stated.unwrap_or_else(|| suggested(analyses));
        for &(index, error, variance) in analyses.iter().flat_map(|own| &own.innovations) {
            self.found.innovations[first + index] = error;
            self.found.innovation_variances[first + index] = variance;
            if readings.noises[index] != f64::INFINITY && variance != 0.0 {
                sum -= 0.5 * (error * error / variance + (TAU * variance).ln());
                self.inflations[stop] = Some(inflation);
            }
        }
        self.log_likelihoods[stop] = sum;
    }

    fn accept(
        &mut self,
        stop: usize,
        Attempt { mut cloud, link, share, mut analyses, .. }: Attempt,
        linked: bool,
    ) -> Result<(Cloud, Vec<Link>), Failure> {
        let mut link = link.filter(|_| linked);
        if let Some(link) = link.as_mut().filter(|_| share < 1.0) {
            self.loosen(link, &cloud.root, share)?;
        }
        let mut links = link.map_or(vec![], |link| vec![link; analyses.len()]);
        if self.is_ensemble() && self.inflations[stop].is_some() {
            let turn = rotation(cloud.root.width, &mut self.random(stop, Stream::Rotation));
            analyses.iter_mut().for_each(|own| own.transform = own.transform.times(turn.view()));
        }
        links
            .iter_mut()
            .zip(&analyses)
            .for_each(|(link, own)| link.follow(&own.shift, &own.transform));
        if let Some(patches) = self.task.patches {
            update_locally(&mut cloud, patches, &analyses);
        } else {
            cloud.root.push(1.0, &analyses[0].shift, &mut cloud.mean);
            let (root, rng) =
                ((&mut cloud.root, cloud.shadows), &mut self.random(stop, Stream::AnalysisShadows));
            self.narrow(root, Some(&analyses[0].transform), links.first_mut(), rng)?;
        }
        Ok((cloud, links))
    }
}

/// The inflation that an update calls for. A long one shows that few columns understate the spread,
/// as in Bocquet's finite-size filter. It is applied a stop late, so predictions stay predictions.
fn suggested(analyses: &[Analysis]) -> f64 {
    // A patch sees few of the readings that move the state as a whole.
    let gain = if analyses.len() > 1 { 1.5 } else { 0.6 };
    let moved: f64 = analyses.iter().map(|own| dot(&own.shift, &own.shift)).sum();
    let columns = analyses.len() * analyses[0].shift.len().max(1);
    (1.0 + (gain * moved / columns as f64).min(1.0)).sqrt()
}

fn update_locally(Cloud { mean, root, .. }: &mut Cloud, patches: &Patches, analyses: &[Analysis]) {
    for (states, Analysis { shift, transform, .. }) in patches.states.iter().zip(analyses) {
        let own = root.picked(states);
        let updated = own.times(transform.view());
        for (i, &state) in states.iter().enumerate() {
            mean[state] += dot(own.row(i), shift);
            root.row_mut(state).copy_from_slice(updated.row(i));
        }
    }
}
