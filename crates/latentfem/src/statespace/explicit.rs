//! Classical Runge-Kutta steps of x' = f(x, t) + G noise, on all of a block's columns at once.
//!
//! With no mesh, Newton's method would cost many times more than the formulas themselves.

use std::ops::Range;

use latentfem_fem::{Space, Tick};
use latentfem_kalman::approximate::Block;
use latentfem_lang::{Batch, Derivative, Expr, Symbol};

use crate::input::Study;

/// A step is left to the implicit scheme once its length times a rate of decay passes this.
const STIFF: f64 = 2.5;

pub(super) struct Explicit {
    rates: Batch,
    /// The rates, then their changes along a direction.
    tangents: Batch,
    /// G, by rows.
    noises: Batch,
    sources: usize,
    /// The state of each component's value and velocity.
    states: Vec<[usize; 2]>,
}

/// What the formulas are evaluated with, and room to do so.
pub(super) struct Bench<'a> {
    explicit: &'a Explicit,
    unknowns: &'a [f64],
    run: usize,
    scratch: Vec<f64>,
    slopes: [Vec<f64>; 4],
    trial: Vec<f64>,
}

/// A direction is written as a field with a site, which no equation without space has.
fn direction(of: Derivative) -> Expr {
    Symbol::Field(Derivative { site: Some(0), ..of }).into()
}

impl Explicit {
    pub fn suits(study: &Study) -> bool {
        let is_open = study.method().scheme.is_none() && !study.problem().discrete;
        is_open && !study.system().is_linear() && study.system().rates().is_some()
    }

    pub fn new(study: &Study, space: &Space) -> Option<Self> {
        let noisy = study.system().rates().filter(|_| Self::suits(study))?;
        let rates = Vec::from_iter(noisy.iter().map(Expr::quiet));
        let (mut states, mut sources) = (vec![[0; 2]; study.problem().components.len()], vec![]);
        for symbol in noisy.iter().flat_map(Expr::symbols) {
            match symbol {
                Symbol::Field(own) => {
                    states[own.component][usize::from(own.time)] = space.state(own, 0)
                }
                Symbol::Noise { .. } if !sources.contains(&symbol) => sources.push(symbol),
                _ => {}
            }
        }
        let change = |rate: &Expr| {
            let term = |symbol| match symbol {
                Symbol::Field(own) => rate.derivative(symbol) * direction(own),
                _ => Expr::ZERO,
            };
            rate.symbols().into_iter().map(term).sum::<Expr>()
        };
        let changes = Vec::from_iter(rates.iter().map(change));
        let noises =
            noisy.iter().flat_map(|rate| sources.iter().map(|&own| rate.derivative(own).quiet()));
        Some(Self {
            tangents: Batch::new(rates.iter().chain(&changes)),
            noises: Batch::new(&Vec::from_iter(noises)),
            rates: Batch::new(&rates),
            sources: sources.len(),
            states,
        })
    }

    pub fn bind<'a>(&'a self, unknowns: &'a [f64], run: usize) -> Bench<'a> {
        let (scratch, slopes, trial) = Default::default();
        Bench { explicit: self, unknowns, run, scratch, slopes, trial }
    }
}

impl Bench<'_> {
    /// `rows` holds the states and then any directions, each `width` long.
    fn evaluate(
        &mut self,
        batch: &Batch,
        time: f64,
        rows: &[f64],
        width: usize,
        out: &mut Vec<f64>,
    ) {
        let (states, unknowns, run) = (&self.explicit.states, self.unknowns, self.run);
        let fill = |symbol, values: &mut [f64]| match symbol {
            Symbol::Field(Derivative { component, time, site, .. }) => {
                let first = if site.is_some() { rows.len() / 2 } else { 0 };
                let state = states[component][usize::from(time)];
                values.copy_from_slice(&rows[first + state * width..][..width]);
            }
            Symbol::Unknown(index) => values.fill(unknowns[index]),
            Symbol::Run => values.fill(run as f64),
            _ => values.fill(time),
        };
        out.clear();
        batch.evaluate(width, &mut self.scratch, fill).for_each(|row| out.extend_from_slice(row));
    }

    /// Works out the four slopes of a step.
    fn stages(&mut self, batch: &Batch, tick: &Tick, rows: &[f64], width: usize) {
        let (mut slopes, mut trial) =
            (std::mem::take(&mut self.slopes), std::mem::take(&mut self.trial));
        let h = tick.to - tick.from;
        // A source that switches at either end counts on this side of it alone.
        self.evaluate(batch, tick.from + 1e-9 * h, rows, width, &mut slopes[0]);
        for (stage, share) in [(1, 0.5), (2, 0.5), (3, 1.0)] {
            trial.clear();
            trial.extend(rows.iter().zip(&slopes[stage - 1]).map(|(x, k)| x + share * h * k));
            let time = tick.from + h * share.min(1.0 - 1e-9);
            self.evaluate(batch, time, &trial, width, &mut slopes[stage]);
        }
        (self.slopes, self.trial) = (slopes, trial);
    }

    /// Whether the slopes show no stiffness at the `states` among `rows`, nor in the directions
    /// that follow those.
    fn is_mild(&self, tick: &Tick, rows: &[f64], width: usize, states: Range<usize>) -> bool {
        let ([a, b, c, _], mut sizes) = (&self.slopes, [0.0; 2]);
        let (h, judged) = (tick.to - tick.from, states.end);
        // c − b = (h/2) J (b − a), in units of each state's own size.
        for i in states.step_by(width) {
            let weight =
                (rows[i].abs() + h * (a[i].abs() + b[i].abs()) + f64::MIN_POSITIVE).recip();
            sizes =
                [sizes[0] + (b[i] - a[i]).abs() * weight, sizes[1] + (c[i] - b[i]).abs() * weight];
        }
        // A state at rest shows no stiffness, but its directions do.
        let mut turns = [0.0; 2];
        for row in (judged..rows.len()).step_by(width).map(|first| first..first + width) {
            let sum = |of: &dyn Fn(usize) -> f64| row.clone().map(of).sum::<f64>();
            let size = sum(&|i| rows[i].abs() + h * (a[i].abs() + b[i].abs() + c[i].abs()));
            let own = [sum(&|i| (b[i] - a[i]).abs()), sum(&|i| (c[i] - b[i]).abs())];
            turns = [0, 1].map(|k| turns[k] + own[k] / (size + f64::MIN_POSITIVE));
        }
        [sizes, turns].iter().all(|[first, second]| 2.0 * second <= STIFF * first)
    }

    fn follow_slopes(&self, tick: &Tick, rows: &mut [f64]) {
        let ([a, b, c, d], h) = (&self.slopes, tick.to - tick.from);
        for ((((x, a), b), c), d) in rows.iter_mut().zip(a).zip(b).zip(c).zip(d) {
            *x += h / 6.0 * (a + 2.0 * (b + c) + d);
        }
    }

    /// Leaves `rows` as they were, and says so, if the step is stiff. The first `judged` values are states.
    fn step(
        &mut self,
        batch: &Batch,
        tick: &Tick,
        rows: &mut [f64],
        width: usize,
        judged: usize,
    ) -> bool {
        self.stages(batch, tick, rows, width);
        let is_mild = self.is_mild(tick, rows, width, 0..judged);
        if is_mild {
            self.follow_slopes(tick, rows);
        }
        is_mild
    }

    /// Steps each member, with a noise at its own level. Gives those for which the step is stiff
    /// after so many `halvings`, which are left as they were.
    pub fn shake(
        &mut self,
        tick: &Tick,
        members: &mut Block,
        normal: &mut dyn FnMut() -> f64,
        halvings: u32,
    ) -> Vec<usize> {
        let (before, width) = (members.clone(), members.width);
        self.stages(&self.explicit.rates, tick, &before.data, width);
        let is_stiff = |&j: &usize| !self.is_mild(tick, &before.data, width, j..before.data.len());
        let stiff = Vec::from_iter((0..width).filter(is_stiff));
        self.follow_slopes(tick, &mut members.data);
        if self.explicit.sources > 0 {
            let middles = before.data.iter().zip(&members.data).map(|(a, b)| 0.5 * (a + b));
            let kicks = self.kicks(tick, middles.collect(), width, normal);
            members.data.iter_mut().zip(kicks).for_each(|(x, kick)| *x += kick);
        }
        let (mut again, mut left) = (before.columns(&stiff), Vec::from_iter(0..stiff.len()));
        if halvings > 0 && !stiff.is_empty() {
            let mut half = |half: &Tick| self.shake(half, &mut again, normal, halvings - 1);
            let [first, second] = tick.halves();
            left = half(&first);
            if left.len() < stiff.len() {
                left.extend(half(&second));
                left.sort_unstable();
                left.dedup();
            }
        }
        stiff.iter().enumerate().for_each(|(own, &j)| members.set_column(j, &again.column(own)));
        left.iter_mut().for_each(|own| *own = stiff[*own]);
        left.iter().for_each(|&j| members.set_column(j, &before.column(j)));
        left
    }

    /// A draw of the noise for each column of the states that `rows` has halfway through a step.
    fn kicks(
        &mut self,
        tick: &Tick,
        mut rows: Vec<f64>,
        width: usize,
        normal: &mut dyn FnMut() -> f64,
    ) -> Vec<f64> {
        let (mut levels, mut kicks) = (vec![], vec![0.0; rows.len()]);
        self.evaluate(
            &self.explicit.noises,
            0.5 * (tick.from + tick.to),
            &rows,
            width,
            &mut levels,
        );
        let white = Vec::from_iter((0..self.explicit.sources * width).map(|_| normal()));
        for (kicks, levels) in kicks.chunks_mut(width).zip(levels.chunks(white.len())) {
            for (levels, white) in levels.chunks(width).zip(white.chunks(width)) {
                let terms = levels.iter().zip(white).map(|(level, z)| level * z);
                kicks.iter_mut().zip(terms).for_each(|(kick, term)| *kick += term);
            }
        }
        rows.extend(&kicks);
        self.ripen(tick, &rows, width, &mut kicks);
        kicks
    }

    /// Takes the noise's rates, which `rows` holds below the states, to what they add to a step.
    fn ripen(&mut self, tick: &Tick, rows: &[f64], width: usize, noise: &mut [f64]) {
        let (h, middle, mut changes) = (tick.to - tick.from, 0.5 * (tick.from + tick.to), vec![]);
        self.evaluate(&self.explicit.tangents, middle, rows, width, &mut changes);
        let pairs = noise.iter_mut().zip(&changes[rows.len() / 2..]);
        pairs.for_each(|(value, change)| *value = h.sqrt() * (*value + 0.5 * h * change));
    }

    /// Whether the step could be taken.
    pub fn advance(&mut self, tick: &Tick, members: &mut Block) -> bool {
        let judged = members.data.len();
        self.step(&self.explicit.rates, tick, &mut members.data, members.width, judged)
    }

    /// The state in every column, above the directions.
    fn stacked(state: &[f64], block: &Block) -> Vec<f64> {
        let copies = state.iter().flat_map(|&x| std::iter::repeat_n(x, block.width));
        copies.chain(block.data.iter().copied()).collect()
    }

    pub fn linearise(&mut self, tick: &Tick, state: &mut [f64], block: &mut Block) -> bool {
        if block.width == 0 {
            return self.step(&self.explicit.rates, tick, state, 1, state.len());
        }
        let (mut rows, half) = (Self::stacked(state, block), block.data.len());
        let is_mild = self.step(&self.explicit.tangents, tick, &mut rows, block.width, half);
        state.iter_mut().zip(rows.iter().step_by(block.width)).for_each(|(x, new)| *x = *new);
        block.data.copy_from_slice(&rows[half..]);
        is_mild
    }

    /// The noise of a step that ends at `state`, as it stands after half of the step.
    pub fn noise(&mut self, tick: &Tick, state: &[f64], root: &mut Block) {
        let middle = 0.5 * (tick.from + tick.to);
        (root.rows, root.width) = (state.len(), self.explicit.sources);
        self.evaluate(&self.explicit.noises, middle, state, 1, &mut root.data);
        if root.width > 0 {
            self.ripen(tick, &Self::stacked(state, root), root.width, &mut root.data);
        }
    }
}
