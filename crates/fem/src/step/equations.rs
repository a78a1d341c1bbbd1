//! The equations of one step from x to x', with their derivatives: L by x', and −R by x.

use std::ops::Range;

use latentfem_lang::{Kinds, Symbol};
use rayon::prelude::*;

use super::Dynamics;
use crate::Tick;
use crate::assembly::{Assembler, Class, Numeric, Scales};
use crate::timeline::{Kind, corners};

pub(super) const CLASSES: [Class; 2] = [Class::Differential, Class::Algebraic];

/// Fewer rows than this are not worth a task.
const FEWEST_ROWS: usize = 8192;

pub(super) struct Equations<'a> {
    assembler: &'a Assembler,
    dynamics: &'a Dynamics,
    pub unknowns: Vec<f64>,
    run: usize,
    pub tick: Tick,
    /// x, and the latest x'.
    pub begin: Vec<f64>,
    pub end: Vec<f64>,
    /// Where the differential rows are evaluated.
    middle: Vec<f64>,
    rate: Vec<f64>,
    /// The part of the residual that x' does not change.
    fixed: Vec<f64>,
    /// The sources of the forms in which they stay the same.
    steady: Option<Vec<f64>>,
    corners: Vec<f64>,
    /// For each class.
    pub scales: [Scales<f64>; 2],
    /// L and R.
    matrices: [Vec<f64>; 2],
}

impl<'a> Equations<'a> {
    pub fn new(dynamics: &'a Dynamics, unknowns: &[f64], run: usize) -> Self {
        let assembler = &dynamics.assembler;
        let forms = assembler.forms.iter().filter(|form| form.class == Class::Differential);
        let (begin, end, middle, rate, fixed, scales, matrices) = Default::default();
        Self {
            assembler,
            dynamics,
            unknowns: unknowns.into(),
            run,
            tick: Tick { from: 0.0, to: 0.0, kind: Kind::Settle },
            corners: corners(forms.flat_map(|form| form.sources.iter().map(|own| &own.1)), run),
            steady: None,
            begin,
            end,
            middle,
            rate,
            fixed,
            scales,
            matrices,
        }
    }

    /// For formulas of the state at one time.
    pub fn at<'b>(
        &'b self,
        time: f64,
        state: &'b [f64],
        noises: &'b [(Symbol, Vec<f64>)],
    ) -> Numeric<'b> {
        let (space, unknowns, run, rate) =
            (&self.assembler.space, &self.unknowns[..], self.run, &self.rate[..]);
        Numeric {
            space,
            unknowns,
            run,
            rows: 0..space.size,
            span: [time; 2],
            state,
            rate,
            lagged: state,
            noises,
            scratch: vec![],
        }
    }

    pub fn evaluator(&self, class: Class) -> Numeric<'_> {
        match class {
            Class::Differential => {
                Numeric { lagged: &self.begin, ..self.at(self.tick.middle(), &self.middle, &[]) }
            }
            _ => self.at(self.tick.to, &self.end, &[]),
        }
    }

    /// Whether the algebraic rows keep the noise that they were left with.
    pub fn is_held(&self, tick: &Tick) -> bool {
        tick.is_held() && self.dynamics.noises[1].symbols(self.assembler).next().is_some()
    }

    /// Whether two steps differ in nothing but their times.
    pub fn is_alike(&self, a: &Tick, b: &Tick) -> bool {
        let kind = |own: &Tick| (std::mem::discriminant(&own.kind), own.theta(), self.is_held(own));
        kind(a) == kind(b) && b.lasts(a.to - a.from)
    }

    /// The classes whose forms count in this step, each with its weight.
    fn classes(&self) -> impl Iterator<Item = (Class, f64)> + use<> {
        CLASSES.into_iter().zip([self.tick.weights()[2], 1.0]).filter(|own| own.1 != 0.0)
    }

    /// Sets up a step, with x' = x. `push` is the noise in the rows over the whole of a step.
    pub fn begin(&mut self, tick: &Tick, state: &[f64], push: Option<(&[f64], &Tick)>) {
        self.tick = *tick;
        for own in [&mut self.begin, &mut self.end, &mut self.fixed] {
            own.clear();
            own.extend_from_slice(state);
        }
        self.moved();
        self.rescale();
        let mut fixed = std::mem::take(&mut self.fixed);
        self.sources(&mut fixed);
        if self.is_held(tick) {
            let mut before = self.at(tick.from, state, &[]);
            let (forms, scales) = (
                self.assembler.forms.iter().zip(&self.dynamics.sources),
                self.assembler.scales(&mut before),
            );
            for (form, sources) in forms.filter(|own| own.0.class == Class::Algebraic) {
                for terms in [&form.residual, sources] {
                    self.assembler.vector((form, terms), &mut before, &scales, |_, row, part| {
                        fixed[row] -= part
                    });
                }
            }
        }
        if let Some((push, whole)) = push {
            let share = if whole.to > whole.from {
                (tick.to - tick.from) / (whole.to - whole.from)
            } else {
                1.0
            };
            let shares = [share, f64::from(!self.is_held(tick)), share];
            let rows = fixed.iter_mut().zip(push).zip(&self.assembler.rows.classes);
            rows.for_each(|((fixed, push), &class)| *fixed += shares[class as usize] * push);
        }
        self.fixed = fixed;
    }

    pub fn rescale(&mut self) {
        let scales = &self.assembler.space.system.scales;
        if self.scales[0].len() < scales.len() || scales.iter().any(|own| own.has(Kinds::TIME)) {
            self.scales = CLASSES.map(|class| self.assembler.scales(&mut self.evaluator(class)));
        }
    }

    fn sources(&mut self, out: &mut [f64]) {
        let (assembler, tick) = (self.assembler, self.tick);
        let scales_move = assembler.space.system.scales.iter().any(|own| own.has(Kinds::TIME));
        let forms = assembler.forms.iter().zip(&self.dynamics.sources);
        let moves = |own: &(&crate::assembly::Form, _)| {
            scales_move || own.0.sources.iter().any(|own| own.1.has(Kinds::TIME))
        };
        let steady = self.steady.take().unwrap_or_else(|| {
            let mut sums = vec![0.0; out.len()];
            for own in forms.clone().filter(|own| !moves(own)) {
                assembler.vector(
                    own,
                    &mut self.evaluator(own.0.class),
                    &self.scales[0],
                    |_, row, part| sums[row] += part,
                );
            }
            sums
        });
        let weights = [tick.weights()[2], 1.0, 0.0];
        let rows = out.iter_mut().zip(&steady).zip(&assembler.rows.classes);
        rows.for_each(|((out, steady), &class)| *out = weights[class as usize] * steady);
        self.steady = Some(steady);
        for (class, weight) in self.classes() {
            let mut evaluator = self.evaluator(class);
            let stretches = match class == Class::Differential && tick.theta() == 0.5 {
                true => {
                    tick.stretches(&self.corners).map(|span| (span, span[1] - span[0])).collect()
                }
                false => vec![(evaluator.span, weight)],
            };
            for (span, weight) in stretches {
                evaluator.span = span;
                for own in forms.clone().filter(|own| own.0.class == class && moves(own)) {
                    assembler.vector(
                        own,
                        &mut evaluator,
                        &self.scales[class as usize],
                        |_, row, part| out[row] += weight * part,
                    );
                }
            }
        }
    }

    /// Follows a change to x'.
    pub fn moved(&mut self) {
        let (theta, h, pairs) =
            (self.tick.theta(), self.tick.weights()[2], self.begin.iter().zip(&self.end));
        let carried = f64::from(self.tick.kind != Kind::Discrete);
        let pace = if h > 0.0 { h.recip() } else { 0.0 };
        self.middle.clear();
        self.middle.extend(pairs.clone().map(|(x, next)| x + theta * (next - x)));
        self.rate.clear();
        self.rate.extend(pairs.map(|(x, next)| (next - carried * x) * pace));
    }

    /// The rows in each task. Every sum is taken in the same order however many tasks there are.
    fn share(&self) -> usize {
        self.assembler.space.size.div_ceil(rayon::current_num_threads()).max(FEWEST_ROWS)
    }

    pub fn residual(&self, out: &mut Vec<f64>) {
        let (assembler, h, share) = (self.assembler, self.tick.weights()[2], self.share());
        out.clone_from(&self.fixed);
        out.par_chunks_mut(share).enumerate().for_each(|(task, out)| {
            let first = task * share;
            for (class, weight) in self.classes() {
                let mut evaluator =
                    Numeric { rows: first..first + out.len(), ..self.evaluator(class) };
                for form in assembler.forms.iter().filter(|form| form.class == class) {
                    let add = |_, row: usize, part| out[row - first] += weight * part;
                    assembler.vector(
                        (form, &form.residual),
                        &mut evaluator,
                        &self.scales[class as usize],
                        add,
                    );
                }
            }
        });
        for &[row, value, velocity] in &assembler.rows.links {
            let speeds = if assembler.rows.classes[row] == Class::Implicit {
                &self.end
            } else {
                &self.middle
            };
            out[row] = h * (self.rate[value] - speeds[velocity]);
        }
        for (row, &class) in
            assembler.rows.classes.iter().enumerate().filter(|_| self.tick.kind == Kind::Settle)
        {
            out[row] =
                if class == Class::Algebraic { out[row] } else { self.end[row] - self.begin[row] };
        }
    }

    /// Works out L and R at the latest x', and gives L if it is finite.
    pub fn differentiate(&mut self) -> Option<&[f64]> {
        let (pattern, share, mut matrices) =
            (&self.assembler.pattern, self.share(), std::mem::take(&mut self.matrices));
        matrices.iter_mut().for_each(|own| own.resize(pattern.columns.len(), 0.0));
        let mut rest = matrices.each_mut().map(|own| &mut own[..]);
        let task = |first: usize| {
            let rows = first..pattern.size().min(first + share);
            let count = pattern.starts[rows.end] - pattern.starts[first];
            (
                rows,
                rest.each_mut()
                    .map(|own| own.split_off_mut(..count).expect("the rows have entries")),
            )
        };
        let tasks = Vec::from_iter((0..pattern.size()).step_by(share).map(task));
        let is_finite = tasks.into_par_iter().all(|(rows, mut both)| {
            fearless_simd::dispatch!(fearless_simd::Level::new(), _simd => self.fill(rows, &mut both));
            both[0].iter().all(|value| value.is_finite())
        });
        self.matrices = matrices;
        is_finite.then_some(&self.matrices[0])
    }

    #[inline(always)]
    fn fill(&self, rows: Range<usize>, matrices: &mut [&mut [f64]; 2]) {
        let (assembler, pattern) = (self.assembler, &self.assembler.pattern);
        assembler.reset(rows.clone(), matrices);
        for (class, _) in self.classes() {
            let mut evaluator = Numeric { rows: rows.clone(), ..self.evaluator(class) };
            for form in assembler.forms.iter().filter(|form| form.class == class) {
                assembler.matrices(form, &mut evaluator, &self.scales[class as usize], matrices);
            }
        }
        let ([left, right, h], [mass, stiffness]) = (self.tick.weights(), matrices);
        let (carried, held) =
            (f64::from(self.tick.kind != Kind::Discrete), f64::from(self.is_held(&self.tick)));
        let skipped = pattern.starts[rows.start];
        for row in rows {
            let (class, entries) = (
                assembler.rows.classes[row],
                pattern.starts[row] - skipped..pattern.starts[row + 1] - skipped,
            );
            let [left, right] = [[left, right], [1.0, held], [h, 0.0]][class as usize];
            if self.tick.kind == Kind::Settle && class != Class::Algebraic {
                mass[entries.clone()].fill(0.0);
                mass[pattern.position(row, row) - skipped] = 1.0;
            }
            for (m, k) in mass[entries.clone()].iter_mut().zip(&mut stiffness[entries]) {
                (*m, *k) = (*m + left * *k, carried * *m + right * *k);
            }
        }
    }

    pub fn right(&self) -> &[f64] {
        &self.matrices[1]
    }
}
