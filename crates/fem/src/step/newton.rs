//! Newton's method for one step. Old factors are kept for as long as they converge quickly.

use super::Stepper;
use crate::error::Cause;
use crate::timeline::Kind;

/// Factors are renewed once an iteration leaves more than this share of the error.
const SLOW: [f64; 2] = [0.03, 0.2];

type Result<T> = std::result::Result<T, Cause>;

impl Stepper<'_> {
    /// Whether the factors are of a step of this kind and length.
    fn is_like(&self) -> bool {
        self.factored.is_some_and(|old| self.equations.is_alike(&old, &self.equations.tick))
    }

    /// Factors the matrix at the latest state.
    pub(super) fn refresh(&mut self) -> Result<()> {
        let like = self.is_like();
        if like && self.dynamics.is_constant {
            return Ok(());
        }
        self.factored = None;
        let left = self.equations.differentiate().ok_or(Cause::NotFinite)?;
        if !self.solver.factor(left, like) {
            return Err(Cause::Singular);
        }
        self.factored = Some(self.equations.tick);
        Ok(())
    }

    /// Writes the change that the factors ask for. Gives its size against that of each quantity,
    /// and against that of the largest.
    fn correct(&mut self, change: &mut Vec<f64>) -> Result<[f64; 2]> {
        latentfem_interrupt::poll();
        self.equations.residual(change);
        self.solver.load(1, |row, out| out[0] = -change[row]);
        self.solver.solve(change, 1);
        let (space, equations) = (self.dynamics.space(), &self.equations);
        let kinds = (space.width * space.basis.stride).max(1);
        let (mut sizes, mut total) = (vec![[0.0; 2]; kinds], 0.0);
        for ((x, next), change) in
            equations.begin.chunks(kinds).zip(equations.end.chunks(kinds)).zip(change.chunks(kinds))
        {
            for (((size, x), next), change) in sizes.iter_mut().zip(x).zip(next).zip(change) {
                *size =
                    [change.abs().max(size[0]), x.abs().max((next + change).abs()).max(size[1])];
                total += change;
            }
        }
        let largest =
            |which: usize| sizes.iter().fold(f64::MIN_POSITIVE, |most, own| own[which].max(most));
        let own = sizes
            .iter()
            .fold(0.0, |most, [change, size]| (change / (size + 1e-14 * largest(1))).max(most));
        if total.is_finite() { Ok([own, largest(0) / largest(1)]) } else { Err(Cause::NotFinite) }
    }

    /// The change that the tangent at the latest state asks for.
    pub(super) fn newton_step(&mut self) -> Result<Vec<f64>> {
        let mut change = vec![];
        self.refresh()?;
        self.correct(&mut change).map(|_| change)
    }

    fn shift(&mut self, share: f64, change: &[f64]) {
        self.equations
            .end
            .iter_mut()
            .zip(change)
            .for_each(|(next, change)| *next += share * change);
        self.equations.moved();
    }

    /// Solves the step that has been begun.
    pub(super) fn solve(&mut self) -> Result<()> {
        let (system, tick) = (&self.dynamics.space().system, self.equations.tick);
        if system.is_affine {
            let change = self.newton_step()?;
            self.shift(1.0, &change);
            return Ok(());
        } else if !matches!(tick.kind, Kind::Theta { .. }) || !system.evolves() {
            return self.search();
        }
        let mut change = self
            .last
            .take()
            .filter(|last| self.equations.is_alike(&last.0, &tick))
            .map_or(vec![], |last| last.1);
        self.shift(1.0, &change);
        self.iterate(&mut change)?;
        change.clear();
        change
            .extend(self.equations.end.iter().zip(&self.equations.begin).map(|(next, x)| next - x));
        self.last = Some((tick, change));
        Ok(())
    }

    /// From a good guess, which a shorter step can always give.
    fn iterate(&mut self, change: &mut Vec<f64>) -> Result<()> {
        let slow = SLOW[usize::from(self.dynamics.order.is_some())];
        let (mut renew, mut renewals, mut before) = (!self.is_like(), 0, None);
        // The iterations since the factors were made, if that was in this step.
        let mut age = usize::MAX;
        for _ in 0..40 {
            if std::mem::take(&mut renew) {
                self.refresh()?;
                (age, renewals, before) = (0, renewals + 1, None);
            }
            let [size, overall] = self.correct(change)?;
            let ratio = before.map(|before: f64| size / before);
            if ratio > Some(0.5) && age == 1 && overall < 1e-8 {
                return Ok(());
            } else if ratio > Some(1.0) && (age == 1 || renewals > 8) {
                break;
            } else if ratio > Some(1.0) {
                renew = true;
                continue;
            }
            self.shift(1.0, change);
            if size * ratio.map_or(1.0, |ratio| (2.0 * ratio).min(1.0)) <= self.tolerance {
                return Ok(());
            }
            (renew, before, age) = (ratio > Some(slow), Some(size), age.saturating_add(1));
        }
        Err(Cause::Stalled)
    }

    /// Where there is no step to cut. A field that starts flat at zero may have no derivative
    /// there, or one that sends it far astray, as radiation does; so other guesses follow.
    fn search(&mut self) -> Result<()> {
        let (mut found, assembler) = (self.descend(), &self.dynamics.assembler);
        let space = &assembler.space;
        for (level, tilt) in [(1.0, 0.0), (1.0, 1.0), (1e3, 0.0)] {
            if found.is_err() && self.equations.tick.kind == Kind::Settle {
                let slope = |state| {
                    space.place(state).map_or(0.0, |place| {
                        place
                            .iter()
                            .zip(&space.system.problem.axes)
                            .map(|(x, axis)| (x - axis.low) / (axis.high - axis.low))
                            .sum()
                    })
                };
                let is_open = |&state: &usize| {
                    space.system.orders[space.component(state)] == 0
                        && space.group(state) < space.width
                };
                self.equations.end.clone_from(&self.equations.begin);
                (0..space.size)
                    .filter(is_open)
                    .for_each(|state| self.equations.end[state] += level + tilt * slope(state));
                self.equations.moved();
                found = self
                    .descend()
                    .or_else(|cause| if cause == Cause::Stalled { Err(cause) } else { found });
            }
        }
        found
    }

    /// Each change is shortened until the next, by the same factors, is smaller.
    fn descend(&mut self) -> Result<()> {
        let length = |change: &[f64]| change.iter().map(|own| own * own).sum::<f64>();
        let (mut change, mut next) = (vec![], vec![]);
        for _ in 0..60 {
            self.refresh()?;
            let ([size, overall], from) = (self.correct(&mut change)?, self.equations.end.clone());
            let mut share = 1.0;
            loop {
                self.shift(share, &change);
                let after = self.correct(&mut next);
                if size <= self.tolerance || after.is_ok_and(|[after, _]| after <= self.tolerance) {
                    return Ok(());
                } else if after.is_ok()
                    && length(&next) < (1.0 - share / 4.0).powi(2) * length(&change)
                {
                    break;
                } else if overall < 1e-7 {
                    return Ok(());
                } else if share < 1e-6 {
                    return Err(Cause::Stalled);
                }
                self.equations.end.clone_from(&from);
                share /= 2.0;
            }
        }
        Err(Cause::Stalled)
    }
}
