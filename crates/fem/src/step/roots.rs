//! The start and the noise of a step: as roots of their covariances, or as draws.

use std::sync::Arc;

use latentfem_lang::{Expr, Kernel, Symbol};

use super::Stepper;
use super::equations::CLASSES;
use crate::Tick;
use crate::assembly::Class;
use crate::error::{Cause, Failure};
use crate::noise::{self, Modes, Noises, Source};
use crate::solver::each_row;

/// The most modes that a draw of a smooth noise is made from.
const MOST_DRAWN: usize = 512;
/// A sketch reaches three times as far into the modes as a root does, and this far at least.
const FEWEST_SKETCHED: usize = 128;

/// The leading columns of a covariance's root.
#[derive(Clone, Debug, Default)]
pub struct Root {
    /// By rows.
    pub values: Vec<f64>,
    pub width: usize,
    /// The least share of a noise's variance that they hold.
    pub kept: f64,
}

/// The columns that some noises add to the rows.
struct Columns {
    /// Each source's modes, with its first column and the end of its columns.
    sources: Vec<(Arc<Modes>, usize, usize)>,
    /// (row, source, site, amplitude), ascending, and where each row's begin.
    entries: Vec<(usize, usize, usize, f64)>,
    starts: Vec<usize>,
    width: usize,
    kept: f64,
}

impl Columns {
    #[inline(always)]
    fn add(&self, row: usize, out: &mut [f64]) {
        for &(_, source, site, amplitude) in &self.entries[self.starts[row]..self.starts[row + 1]] {
            let (modes, first, end) = &self.sources[source];
            modes.add(site, amplitude, &mut out[*first..*end]);
        }
    }
}

impl Stepper<'_> {
    fn shared_modes(&self, source: Source, most: usize) -> Arc<Modes> {
        let Self { dynamics, equations, .. } = self;
        dynamics.modes.get(&dynamics.assembler, source.kernel, &equations.unknowns, most)
    }

    fn modes(&self, source: Source, most: usize) -> Arc<Modes> {
        let mut kept = self.modes.borrow_mut();
        kept.entry((source.kernel, most)).or_insert_with(|| self.shared_modes(source, most)).clone()
    }

    /// Of a source's `modes` after the first `count`.
    fn sketch(&self, source: Source, modes: &Arc<Modes>, count: usize) -> Arc<Modes> {
        let [kept, known] =
            [&modes.shares[..count], &modes.shares].map(|own| own.iter().sum::<f64>());
        let (mut sketches, sites) =
            (self.sketches.borrow_mut(), self.dynamics.space().basis.sites.len());
        let salt = sketches.len();
        let new = || match 1.0 - known > (0.25 * (1.0 - kept)).max(1e-9) {
            true => self
                .shared_modes(source, (3 * count).max(FEWEST_SKETCHED).min(sites - 1).max(1))
                .sketch(count, self.sketched, salt),
            false => modes.sketch(count, self.sketched, salt),
        };
        sketches.entry((source, count)).or_insert_with(|| new().into()).clone()
    }

    /// The sources share `most` columns, which go to the modes that hold most of their variances.
    /// Each gets one at least, and all that it has if `most` reaches the size of the state.
    fn columns(&self, noises: Noises<f64>, most: usize) -> Columns {
        let size = self.dynamics.space().size;
        let modes = Vec::from_iter(noises.keys().map(|&source| self.modes(source, most)));
        let later = |(source, own): (usize, &Arc<Modes>)| {
            Vec::from_iter(own.shares[1..].iter().map(|&share| (share, source)))
        };
        let mut ranked = Vec::from_iter(modes.iter().enumerate().flat_map(later));
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
        ranked.truncate(if most < size { most.saturating_sub(modes.len()) } else { usize::MAX });
        let mut counts = vec![1; modes.len()];
        ranked.iter().for_each(|own| counts[own.1] += 1);
        let mut columns = Columns {
            sources: vec![],
            entries: vec![],
            starts: vec![0; size + 1],
            width: 0,
            kept: 1.0,
        };
        let total: usize = counts.iter().sum();
        for ((modes, count), (source, entries)) in modes.into_iter().zip(counts).zip(noises) {
            columns.kept = columns.kept.min(modes.shares[..count].iter().sum());
            let sketch = (self.sketched > 0).then(|| self.sketch(source, &modes, count));
            let sketch = sketch.map(|own| (own, total, total + self.sketched));
            for part in [(modes, columns.width, columns.width + count)].into_iter().chain(sketch) {
                let index = columns.sources.len();
                columns.sources.push(part);
                columns
                    .entries
                    .extend(entries.iter().map(|&(row, site, size)| (row, index, site, size)));
            }
            columns.width += count;
        }
        columns.width += self.sketched;
        columns.entries.sort_by_key(|entry| entry.0);
        columns.entries.iter().for_each(|entry| columns.starts[entry.0 + 1] += 1);
        (0..size).for_each(|row| columns.starts[row + 1] += columns.starts[row]);
        columns
    }

    pub(super) fn checked(&self, time: f64, values: &[f64]) -> Result<(), Failure> {
        if values.iter().all(|own| own.is_finite()) {
            Ok(())
        } else {
            Err(self.failure(time, Cause::NotFinite))
        }
    }

    /// The mean at the start, and a root of its covariance.
    pub fn start(&mut self, time: f64, most: usize) -> Result<(Vec<f64>, Root), Failure> {
        self.start_without(time, most, &[])
    }

    /// With no columns for these noises.
    pub(super) fn start_without(
        &mut self,
        time: f64,
        most: usize,
        without: &[Symbol],
    ) -> Result<(Vec<f64>, Root), Failure> {
        let (assembler, evaluator) =
            (&self.dynamics.assembler, &mut self.equations.at(time, &[], &[]));
        let means = assembler.space.system.start_means();
        let mean = assembler.start(&means, &means, evaluator);
        let mut noises =
            if most > 0 { noise::of_start(assembler, evaluator) } else { Noises::new() };
        noises.retain(|source, _| !without.contains(&source.symbol));
        let columns = self.columns(noises, most);
        // No step needs the start's modes.
        self.modes.take();
        let mut values = vec![0.0; mean.len() * columns.width];
        each_row(&mut values, columns.width.max(1), |row, out| columns.add(row, out));
        self.checked(time, &mean).and(self.checked(time, &values))?;
        Ok((mean, Root { values, width: columns.width, kept: columns.kept }))
    }

    /// One draw of the start, from standard normal numbers.
    pub fn draw_start(
        &mut self,
        time: f64,
        normal: &mut dyn FnMut() -> f64,
    ) -> Result<Vec<f64>, Failure> {
        let (assembler, space) = (&self.dynamics.assembler, self.dynamics.space());
        let formulas = Vec::from_iter(space.system.each_start().map(|own| own.2.formula.clone()));
        let symbols = formulas
            .iter()
            .flat_map(Expr::symbols)
            .filter(|own| matches!(own, Symbol::Noise { .. }));
        let symbols = std::collections::BTreeSet::from_iter(symbols).into_iter();
        let drawn =
            Vec::from_iter(symbols.map(|own| (own, self.draw(Source::inside(space, own), normal))));
        let smooth = Vec::from_iter(formulas.iter().map(Expr::quiet));
        let state = assembler.start(&formulas, &smooth, &mut self.equations.at(time, &[], &drawn));
        self.checked(time, &state).map(|()| state)
    }

    fn draw(&self, source: Source, normal: &mut dyn FnMut() -> f64) -> Vec<f64> {
        let noises = &self.dynamics.space().system.problem.noises;
        let is_local = |own: usize| matches!(noises[own], Kernel::White | Kernel::Pointwise);
        self.modes(
            source,
            if source.kernel.is_some_and(is_local) { usize::MAX } else { MOST_DRAWN },
        )
        .draw(normal)
    }

    /// The noise in the rows over a step. Its level is taken where the step begins, as Itô has it.
    fn noises(&self, tick: &Tick, state: &[f64]) -> Noises<f64> {
        let (equations, mut all) = (&self.equations, Noises::new());
        let weights = [tick.weights()[2].sqrt(), f64::from(!equations.is_held(tick))];
        for (class, weight) in CLASSES.into_iter().zip(weights).filter(|own| own.1 > 0.0) {
            let time = if class == Class::Algebraic { tick.to } else { tick.middle() };
            let (evaluator, scales) =
                (&mut equations.at(time, state, &[]), &equations.scales[class as usize]);
            let mut noises = self.dynamics.noises[class as usize].assemble(
                &self.dynamics.assembler,
                evaluator,
                scales,
            );
            noises.values_mut().flatten().for_each(|entry| entry.2 *= weight);
            all.append(&mut noises);
        }
        all
    }

    pub(super) fn draw_push(
        &mut self,
        tick: &Tick,
        state: &[f64],
        normal: &mut dyn FnMut() -> f64,
    ) -> Option<Vec<f64>> {
        self.equations.tick = *tick;
        self.equations.rescale();
        let (noises, mut push) = (self.noises(tick, state), vec![0.0; state.len()]);
        for (&source, entries) in &noises {
            let drawn = self.draw(source, normal);
            entries.iter().for_each(|&(row, site, amplitude)| push[row] += amplitude * drawn[site]);
        }
        (!noises.is_empty()).then_some(push)
    }

    /// A root of the covariance that the step just linearised adds to the state. It is written
    /// into `room`, such as the last root's values.
    pub fn noise(&mut self, tick: &Tick, most: usize, mut room: Vec<f64>) -> Root {
        let is_same = |own: &&(Tick, usize, Root)| {
            own.1 == most
                && own.0.is_held() == tick.is_held()
                && self.equations.is_alike(&own.0, tick)
        };
        if let Some((.., root)) = self.root.as_ref().filter(is_same) {
            room.clone_from(&root.values);
            return Root { values: room, ..*root };
        }
        let equations = &self.equations;
        let state =
            if self.dynamics.space().system.evolves() { &equations.begin } else { &equations.end };
        let (columns, size) = (self.columns(self.noises(tick, state), most), state.len());
        room.resize(size * columns.width, 0.0);
        let mut root = Root { values: room, width: columns.width, kept: columns.kept };
        if root.width > 0 {
            self.solver.load(
                root.width,
                #[inline(always)]
                |row, out| columns.add(row, out),
            );
            self.solver.solve(&mut root.values, root.width);
        }
        if self.dynamics.is_noise_constant {
            self.root = Some((*tick, most, root.clone()));
        }
        root
    }
}
