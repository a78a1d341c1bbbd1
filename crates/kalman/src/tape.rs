//! What the filter leaves for the backward pass. A long record is cut in segments: the first pass
//! keeps the belief at the start of each, and the filter replays one while the next is unwound.

use crate::error::Error;
use crate::forward::{Belief, Filter};
use crate::kernel::{LANES, Rows, padded};
use crate::matrix::Matrix;
use crate::problem::{Move, Position, Problem};
use crate::vague::{Turn, Vague};

/// A tape of up to this many numbers is kept whole.
const WHOLE: usize = 1 << 21;

/// A segment holds at least this many, to be worth handing to another thread.
const SEGMENT: usize = 1 << 17;

/// The bytes that `estimate` and `gradient` work in, beyond their inputs and outputs, for up to
/// eight runs. A start that stays vague to the end can double it.
pub fn memory(size: usize, steps: usize, stops: usize, readings: usize) -> usize {
    let (size, width) = (size as f64, size as f64 + 2.0 * LANES as f64);
    let frame = size * width + 2.0 * LANES as f64;
    let total = frame * (steps as f64 + stops as f64) + readings as f64 * (width + LANES as f64);
    let segment = segment_length(total, frame);
    let kept = if segment < total { 2.0 * segment + frame * total / segment } else { total };
    (size_of::<f64>() as f64 * (kept + 12.0 * frame)) as usize
}

/// The length that makes two segments and all the kept beliefs smallest.
fn segment_length(total: f64, belief: f64) -> f64 {
    if total <= WHOLE as f64 { total } else { (total * belief / 2.0).sqrt().max(SEGMENT as f64) }
}

/// A reading that was used.
#[derive(Clone, Copy, Default)]
pub struct Reading<'a> {
    pub gain: &'a [f64],
    pub innovations: &'a [f64],
    pub variance: f64,
    pub turn: Turn,
    /// Empty unless the start is still vague.
    pub mirror: &'a [f64],
}

/// U, of `rank` columns.
#[derive(Clone, Copy)]
pub struct Root<'a> {
    pub rows: Rows<'a>,
    pub rank: usize,
}

/// [B | a] and U.
#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub state: Rows<'a>,
    pub root: Option<Root<'a>>,
}

impl<'a> Frame<'a> {
    pub fn of(belief: &'a Belief) -> Self {
        let root =
            belief.vague.as_ref().map(|vague| Root { rows: vague.root.rows(), rank: vague.rank });
        Self { state: belief.state.rows(), root }
    }
}

/// A stack of records, each ending in a vector of scalars that tells its shape.
pub struct Tape {
    numbers: Vec<f64>,
    /// The padding that aligns the records.
    base: usize,
    size: usize,
    /// Whether beliefs are kept after steps too, and not only after stops.
    steps: bool,
}

impl Tape {
    fn new(size: usize, steps: bool, capacity: usize) -> Self {
        let mut numbers = Vec::with_capacity(capacity + LANES);
        let base = Matrix::misalignment(&numbers);
        numbers.resize(base, 0.0);
        Self { numbers, base, size, steps }
    }

    fn push_scalars<const N: usize>(&mut self, scalars: [f64; N]) {
        let mut vector = [0.0; LANES];
        vector[..N].copy_from_slice(&scalars);
        self.numbers.extend_from_slice(&vector);
    }

    pub fn after_step(&mut self, belief: &Belief) {
        if self.steps {
            self.push_belief(belief);
        }
    }

    pub fn push_belief(&mut self, belief: &Belief) {
        self.numbers.extend_from_slice(belief.state.top(self.size));
        self.push_root(belief.vague.as_ref());
    }

    pub fn push_root(&mut self, vague: Option<&Vague>) {
        if let Some(vague) = vague {
            self.numbers.extend_from_slice(vague.root.top(self.size));
        }
        self.push_scalars([vague.map_or(0, |vague| vague.rank) as f64]);
    }

    #[inline]
    pub fn push_reading(&mut self, reading: Option<Reading>) {
        let Some(Reading { gain, innovations, variance, turn, mirror }) = reading else {
            return self.push_scalars([]);
        };
        for part in [gain, innovations, mirror] {
            self.numbers.extend_from_slice(part);
        }
        self.push_scalars([
            variance,
            mirror.len() as f64,
            turn.column as f64,
            turn.seen,
            turn.shrink,
        ]);
    }
}

/// Takes a tape's records off in reverse.
pub struct Unwinder<'a> {
    problem: &'a Problem<'a>,
    numbers: &'a [f64],
}

impl<'a> Unwinder<'a> {
    #[inline(always)]
    fn pop(&mut self, count: usize) -> &'a [f64] {
        let (rest, top) = self.numbers.split_at(self.numbers.len() - count);
        self.numbers = rest;
        top
    }

    fn pop_rows(&mut self, stride: usize) -> Rows<'a> {
        Rows { data: self.pop(self.problem.model.size * stride), stride }
    }

    pub fn pop_frame(&mut self) -> Frame<'a> {
        let root = self.pop_root();
        Frame { root, state: self.pop_rows(self.problem.width) }
    }

    pub fn pop_root(&mut self) -> Option<Root<'a>> {
        let rank = self.pop(LANES)[0] as usize;
        (rank > 0).then(|| Root { rows: self.pop_rows(padded(rank)), rank })
    }

    #[inline]
    pub fn pop_reading(&mut self) -> Option<Reading<'a>> {
        let (scalars, Problem { square, width, .. }) = (self.pop(LANES), self.problem);
        (scalars[0] != 0.0).then(|| Reading {
            variance: scalars[0],
            turn: Turn { column: scalars[2] as usize, seen: scalars[3], shrink: scalars[4] },
            mirror: self.pop(scalars[1] as usize),
            innovations: self.pop(width - square),
            gain: self.pop(*square),
        })
    }
}

/// Filters, then hands `undo` every move from the last to the first. Returns the log likelihoods.
pub fn there_and_back(
    problem: &Problem,
    start: Belief,
    steps: bool,
    mut undo: impl FnMut(Move, &mut Unwinder) -> Result<(), Error> + Send,
) -> Result<Vec<f64>, Error> {
    let (size, schedule) = (problem.model.size, problem.schedule);
    let frame = size * problem.width + 2 * LANES;
    let length = |at: Position| {
        let readings = at.stops.checked_sub(1).map_or(0, |stop| schedule.stops[stop].readings);
        frame * (at.stops + usize::from(steps) * at.steps) + readings * (problem.width + LANES)
    };
    let last_step = schedule.stops.last().map_or(0, |stop| stop.steps);
    let end = Position { steps: last_step, stops: schedule.stops.len() };
    let segment = segment_length(length(end) as f64, frame as f64) as usize;
    let vague = start.vague.as_ref().map_or(0, |vague| size * padded(vague.rank));
    let capacity = (segment + frame) * (frame + vague) / frame + vague;

    let (mut filter, mut tape) = (Filter::new(problem, start), Tape::new(size, steps, capacity));
    let mut kept = Vec::new();
    while length(end) - length(filter.belief.at) > segment {
        kept.push(filter.belief.clone());
        let limit = length(filter.belief.at) + segment;
        while length(filter.belief.at) < limit {
            filter.advance(None)?;
        }
    }
    let (mut first, mut at) = (filter.belief.at, end);
    while filter.advance(Some(&mut tape))?.is_some() {}
    let log_likelihood = filter.belief.log_likelihood();

    let mut unwind = |tape: &Tape, first: Position| {
        let mut unwinder = Unwinder { problem, numbers: &tape.numbers };
        while at != first {
            undo(problem.previous(&mut at), &mut unwinder)?;
        }
        Ok(())
    };
    let mut earlier = Tape::new(size, steps, if kept.is_empty() { 0 } else { capacity });
    while let Some(belief) = kept.pop() {
        let from = belief.at;
        filter.belief = belief;
        earlier.numbers.truncate(earlier.base);
        let replay = || {
            while filter.belief.at != first {
                filter.advance(Some(&mut earlier))?;
            }
            Ok(())
        };
        let (unwound, replayed) = rayon::join(|| unwind(&tape, first), replay);
        unwound.and(replayed)?;
        std::mem::swap(&mut tape, &mut earlier);
        first = from;
    }
    unwind(&tape, first)?;
    Ok(log_likelihood)
}
