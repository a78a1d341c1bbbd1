//! The way back over a record, which gives the smoothed results at each stop.

use std::sync::{Mutex, PoisonError};

use rayon::prelude::*;

use crate::backward::{Adjoint, Purpose};
use crate::belief::Belief;
use crate::cycle::{Stretch, Trail, has_settled};
use crate::error::Error;
use crate::estimate::{Request, Results};
use crate::form::Form;
use crate::hindsight::Hindsight;
use crate::matrix::Matrix;
use crate::moments::{Later, Spread, correct, smooth};
use crate::problem::{Move, Position};
use crate::replay::{there_and_back, waiting_stops};
use crate::tape::{Frame, Unwinder};

/// The multiplications that are worth handing to another thread.
const TASK: usize = 1 << 19;

pub struct Smoother<'a, 'b> {
    request: &'a Request<'a>,
    results: &'a mut Results<'b>,
    adjoint: Adjoint<'a>,
    snapshots: Vec<Snapshot>,
    rooms: Vec<Spread>,
    spare: Matrix,
    /// The variances at the latest stops, by their place in the period.
    recent: Vec<Vec<f64>>,
}

/// The adjoint as it was at a stop, and the results there. Stops are independent given these.
struct Snapshot {
    adjoint: Form,
    hindsight: Option<Hindsight>,
    means: Matrix,
    variances: Vec<f64>,
}

impl<'a, 'b> Smoother<'a, 'b> {
    /// Gives the filter's last belief.
    pub fn run(
        request: &'a Request<'a>,
        start: Belief,
        results: &'a mut Results<'b>,
    ) -> Result<Belief, Error> {
        let problem = request.problem;
        let stretches = Stretch::all(problem, &start)?;
        let purpose = if request.wanted.variances { Purpose::Variances } else { Purpose::Means };
        let mut smoother = Self {
            request,
            results,
            adjoint: Adjoint::new(problem, purpose),
            snapshots: vec![],
            rooms: vec![],
            spare: Matrix::zeros(problem.runs.len(), problem.model.size),
            recent: vec![vec![]; stretches.first().map_or(1, |stretch| stretch.period)],
        };
        let after = |count: usize| match stretches[..count].last() {
            Some(stretch) => stretch.belief(problem, stretch.marks.len() - 1),
            None => start.clone(),
        };
        let end = problem.after(problem.schedule.stops.len());
        let last = smoother.span(after(stretches.len()), end)?;
        for (index, stretch) in stretches.iter().enumerate().rev() {
            smoother.stretch(stretch)?;
            smoother.span(after(index), stretch.first.at)?;
        }
        Ok(last)
    }

    /// Goes back from `end` to `start` with the whole of P and N.
    fn span(&mut self, start: Belief, end: Position) -> Result<Belief, Error> {
        there_and_back(self.request.problem, start, end, false, |tape| self.unwind(tape))
    }

    /// Goes back over laps in full until N has settled too, and over the rest with r alone.
    fn stretch(&mut self, stretch: &Stretch) -> Result<(), Error> {
        let (problem, mut laps) = (self.request.problem, (0..stretch.marks.len() - 1).rev());
        let scales = Vec::from_iter(stretch.first.sds(problem));
        while let Some(lap) = self.request.wanted.variances.then(|| laps.next()).flatten() {
            let before = self.adjoint.state.clone();
            self.span(stretch.belief(problem, lap), stretch.marks[lap + 1].at)?;
            if has_settled(&before, &self.adjoint.state, &scales) {
                break;
            }
        }
        let (narrow, tape) = (&problem.narrowed(), stretch.tape(problem)?);
        let cycle = stretch.cycle(problem, narrow, &tape).expect("it was found before");
        let (mut adjoint, mut trail) = (Adjoint::new(narrow, Purpose::Means), Trail::default());
        let mut means = Matrix::zeros(problem.model.size, narrow.width);
        adjoint.state.copy_columns(
            0,
            self.adjoint.state.rows().from(0, problem.square),
            narrow.width,
        );
        for lap in laps {
            stretch.unrun(&cycle, lap, &mut trail, &mut adjoint, |stop, parts| {
                correct(problem, parts, &mut means, &mut self.spare);
                let variances = &self.recent[stop % stretch.period];
                self.request.write(stop, means.rows(), variances, self.results);
            })?;
        }
        self.adjoint.state.copy_columns(problem.square, adjoint.state.rows(), narrow.width);
        Ok(())
    }

    fn unwind(&mut self, tape: &mut Unwinder) -> Result<(), Error> {
        let (problem, mut waiting) = (self.request.problem, Vec::new());
        let frame = problem.model.size * problem.width;
        let most = if self.work() < TASK / 256 { 1 } else { waiting_stops(frame) };
        while let Some(made) = tape.pop_move() {
            match made {
                Move::Step(place) => self.adjoint.unstep(place, |_, _, _| {})?,
                Move::Stop(stop) => {
                    let frame = tape.pop_frame();
                    self.adjoint.follow(frame.root);
                    self.snap(waiting.len(), frame);
                    waiting.push((stop, frame));
                    self.adjoint.unstop(stop, tape, |_| {});
                }
            }
            if waiting.len() == most {
                self.resolve(&mut waiting);
            }
        }
        self.resolve(&mut waiting);
        Ok(())
    }

    /// Works out a stop's means, and keeps what its variances need.
    fn snap(&mut self, slot: usize, frame: Frame) {
        let (problem, Adjoint { state, hindsight, .. }) = (self.request.problem, &self.adjoint);
        let size = problem.model.size;
        if self.snapshots.len() == slot {
            let (adjoint, means) = (Form::new(size), Matrix::zeros(size, problem.runs.len()));
            self.snapshots.push(Snapshot { adjoint, hindsight: None, means, variances: vec![] });
        }
        let own = &mut self.snapshots[slot];
        let later = Later { adjoint: state, hindsight: hindsight.as_ref() };
        smooth(problem, frame, later, &mut own.means, &mut self.spare);
        if self.request.wanted.variances {
            own.adjoint.fill(state);
            own.hindsight.clone_from(hindsight);
        }
    }

    /// The multiplications that the wanted variances take at one stop.
    fn work(&self) -> usize {
        let Request { problem, wanted, .. } = self.request;
        usize::from(wanted.variances) * wanted.probes.len() * problem.model.size.pow(2)
    }

    /// Works out the waiting stops' variances, on as many threads as are worth using.
    fn resolve(&mut self, waiting: &mut Vec<(usize, Frame)>) {
        let (request, worth) =
            (self.request, (waiting.len() * self.work() / TASK).min(waiting.len()));
        let threads = if worth > 1 { worth.min(rayon::current_num_threads()) } else { 1 };
        let rooms = &mut self.rooms;
        rooms.resize_with(rooms.len().max(threads), || Spread::new(request.problem.model.size));
        let queue = Mutex::new(waiting.iter().zip(&mut self.snapshots));
        let next = || queue.lock().unwrap_or_else(PoisonError::into_inner).next();
        let drain = |spread: &mut Spread| {
            while let Some((&(stop, frame), own)) = next() {
                let later = (&own.adjoint, own.hindsight.as_ref());
                request.variances(stop, frame, Some(later), spread, &mut own.variances);
            }
        };
        if threads == 1 {
            drain(&mut rooms[0])
        } else {
            rooms.par_iter_mut().for_each(drain)
        }
        for ((stop, _), own) in waiting.drain(..).zip(&mut self.snapshots) {
            request.write(stop, own.means.rows(), &own.variances, self.results);
            let place = stop % self.recent.len();
            std::mem::swap(&mut self.recent[place], &mut own.variances);
        }
    }
}
