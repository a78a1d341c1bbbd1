//! What the filter leaves for the backward pass.

use crate::belief::Belief;
use crate::kernel::{LANES, Rows, padded};
use crate::matrix::Matrix;
use crate::problem::{Move, Position, Problem};
use crate::vague::{Turn, Vague};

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
    pub fn new(size: usize, steps: bool, capacity: usize) -> Self {
        let mut numbers = Vec::with_capacity(capacity + LANES);
        let base = Matrix::misalignment(&numbers);
        numbers.resize(base, 0.0);
        Self { numbers, base, size, steps }
    }

    pub fn clear(&mut self) {
        self.numbers.truncate(self.base);
    }

    /// To go back over the moves from `first` to `at`, which are those on the tape.
    pub fn unwind<'a>(
        &'a self,
        problem: &'a Problem,
        first: Position,
        at: Position,
    ) -> Unwinder<'a> {
        Unwinder { problem, numbers: &self.numbers, at, first }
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
    at: Position,
    first: Position,
}

impl<'a> Unwinder<'a> {
    /// The move whose records are next, until the segment is used up.
    pub fn pop_move(&mut self) -> Option<Move> {
        latentfem_interrupt::poll();
        (self.at != self.first).then(|| self.problem.previous(&mut self.at))
    }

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
