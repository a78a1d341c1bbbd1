//! Going back over a long record in little memory. The first pass keeps the belief at the start of
//! each segment, and the filter replays one segment onto a tape while the next is unwound. A very
//! long record is first cut in chapters, each cut in segments when its turn comes.

use crate::belief::Belief;
use crate::error::Error;
use crate::forward::Filter;
use crate::kernel::{LANES, padded};
use crate::problem::{Position, Problem};
use crate::tape::{Tape, Unwinder};

/// A tape of up to this many numbers is kept whole.
const WHOLE: usize = 1 << 21;

/// A segment holds at least this many, to be worth handing to another thread.
const SHORTEST: f64 = (1 << 17) as f64;

/// Segments longer than this are avoided with chapters, at the cost of one more forward pass.
const LONGEST: f64 = (1 << 22) as f64;

/// The bytes that `estimate` and `gradient` work in at most, beyond their inputs and outputs, for
/// up to eight runs. A start that stays vague to the end can double it.
pub fn memory(size: usize, steps: usize, stops: usize, readings: usize) -> usize {
    let (size, width) = (size as f64, size as f64 + 2.0 * LANES as f64);
    let frame = size * width + 2.0 * LANES as f64;
    let tapes = |frames: f64| {
        let total = frame * frames + readings as f64 * (width + LANES as f64);
        let Cuts { segment, chapter } = Cuts::new(total, frame);
        if segment < total {
            2.0 * segment + frame * (total / chapter + chapter / segment)
        } else {
            total
        }
    };
    let smoother = tapes(stops as f64) + frame * waiting_stops(frame as usize).min(stops) as f64;
    let smoother = smoother + crate::cycle::kept(frame, stops);
    let numbers = smoother.max(tapes(steps as f64 + stops as f64)) + 10.0 * frame;
    (size_of::<f64>() as f64 * numbers) as usize
}

/// How many stops, with frames of this length, wait to have their variances worked out together.
pub fn waiting_stops(frame: usize) -> usize {
    (WHOLE / frame.max(1)).clamp(2, 256)
}

/// Lengths of tape.
struct Cuts {
    segment: f64,
    chapter: f64,
}

impl Cuts {
    /// The lengths that make two segments and all the kept beliefs smallest.
    fn new(total: f64, belief: f64) -> Self {
        let segment =
            if total <= WHOLE as f64 { total } else { (total * belief / 2.0).sqrt().max(SHORTEST) };
        if segment <= LONGEST.max(4.0 * belief) {
            return Self { segment, chapter: total };
        }
        let segment = (belief * (total / belief / 4.0).cbrt()).max(SHORTEST);
        Self { segment, chapter: (total * segment).sqrt() }
    }
}

struct Replayer<'a> {
    problem: &'a Problem<'a>,
    filter: Filter<'a>,
    /// Whether the tape takes a frame after each step too.
    steps: bool,
    segment: usize,
    /// The beliefs still to go back to, each with whether it starts a chapter.
    kept: Vec<(Belief, bool)>,
}

fn frame_length(problem: &Problem) -> usize {
    problem.model.size * problem.width + 2 * LANES
}

/// The tape's length at a position, without a vague start's share.
pub fn length(problem: &Problem, steps: bool, at: Position) -> usize {
    let readings = at.stops.checked_sub(1).map_or(0, |stop| problem.readings(stop).end);
    frame_length(problem) * (at.stops + usize::from(steps) * at.steps)
        + readings * (problem.width + LANES)
}

impl Replayer<'_> {
    /// Filters until `end` is within `hop`, keeping a belief at each hop.
    fn approach(&mut self, end: Position, hop: usize, chapters: bool) -> Result<(), Error> {
        let length = |at| length(self.problem, self.steps, at);
        while length(end) - length(self.filter.belief.at) > hop {
            self.kept.push((self.filter.belief.clone(), chapters));
            let limit = length(self.filter.belief.at) + hop;
            while length(self.filter.belief.at) < limit {
                self.filter.advance(None)?;
            }
        }
        Ok(())
    }

    /// Filters to `end`, and puts the last segment on `tape`. Returns where that starts.
    fn record(&mut self, end: Position, chapter: bool, tape: &mut Tape) -> Result<Position, Error> {
        if chapter {
            self.approach(end, self.segment, false)?;
        }
        let first = self.filter.belief.at;
        tape.clear();
        self.filter.run_to(end, Some(tape))?;
        Ok(first)
    }
}

/// Filters to `end`, then hands `undo` every segment from the last to the first. Returns the last
/// belief. With `steps` the tape holds a frame after each step, and not only after each stop.
pub fn there_and_back(
    problem: &Problem,
    start: Belief,
    mut end: Position,
    steps: bool,
    mut undo: impl FnMut(&mut Unwinder) -> Result<(), Error> + Send,
) -> Result<Belief, Error> {
    let (size, frame) = (problem.model.size, frame_length(problem));
    let total = length(problem, steps, end) - length(problem, steps, start.at);
    let cuts = Cuts::new(total as f64, frame as f64);
    let segment = cuts.segment as usize;
    let root = start.vague.as_ref().map_or(0, |vague| size * padded(vague.rank));
    let blank = || Tape::new(size, steps, (segment / frame + 3) * (frame + root));
    let mut replayer =
        Replayer { problem, filter: Filter::new(problem, start), steps, segment, kept: Vec::new() };
    let (mut tape, mut spare) = (blank(), None);
    replayer.approach(end, cuts.chapter as usize, true)?;
    let mut first = replayer.record(end, true, &mut tape)?;
    let last = replayer.filter.belief.clone();
    while let Some((belief, chapter)) = replayer.kept.pop() {
        replayer.filter.belief = belief;
        let earlier = spare.get_or_insert_with(blank);
        let (undone, recorded) = rayon::join(
            || undo(&mut tape.unwind(problem, first, end)),
            || replayer.record(first, chapter, earlier),
        );
        (end, first) = (first, undone.and(recorded)?);
        std::mem::swap(&mut tape, earlier);
    }
    undo(&mut tape.unwind(problem, first, end))?;
    Ok(last)
}
