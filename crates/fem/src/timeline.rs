//! The theta method: the steps taken from the start through the times at which estimates are
//! wanted. With F the weak form of the differential rows and C that of the algebraic ones, a step
//! of length h from x to x' solves
//!
//! ```text
//! h F(t + θh, x + θ(x' − x), (x' − x)/h) = e,     C(t + h, x') = e
//! ```
//!
//! where the noise e has covariance hG on the differential rows and G on the algebraic ones.

use std::sync::Arc;

use latentfem_lang::Expr;
use latentfem_lang::schema::Scheme;

use crate::Space;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stepping {
    pub scheme: Scheme,
    /// The longest step; in discrete time, the length of one.
    pub dt: f64,
    /// Whether the first step is taken as implicit Euler steps, so that a rough start does not ring.
    pub damped_start: bool,
}

#[derive(Clone, Debug)]
pub struct Timeline {
    pub start: f64,
    pub ticks: Vec<Tick>,
    /// How many ticks lie before each stop.
    pub stops: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub struct Tick {
    pub from: f64,
    pub to: f64,
    pub(crate) kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Kind {
    /// Solves the algebraic rows at the start, leaving the others as they are.
    Settle,
    /// One application of `next`.
    Discrete,
    /// A step of the theta method, with theta in halves. An algebraic row's noise is drawn when
    /// leaving a stop and is then `held` until the next.
    Theta { halves: u8, held: bool },
}

impl Tick {
    /// The weight of the step's end, in the differential rows.
    pub(crate) fn theta(&self) -> f64 {
        match self.kind {
            Kind::Theta { halves, .. } => f64::from(halves) / 2.0,
            _ => 0.0,
        }
    }

    /// When coefficients and sources of the differential rows are evaluated.
    pub(crate) fn middle(&self) -> f64 {
        self.from + self.theta() * (self.to - self.from)
    }

    /// The weights of the stiffness on x' and on x, and of the differential sources.
    pub(crate) fn weights(&self) -> [f64; 3] {
        let (h, theta) = (self.to - self.from, self.theta());
        match self.kind {
            Kind::Settle => [0.0; 3],
            Kind::Discrete => [0.0, -1.0, 1.0],
            Kind::Theta { .. } => [theta * h, (theta - 1.0) * h, h],
        }
    }

    /// The stretches between the sources' corners. Each takes the midpoint rule, so that no short
    /// pulse is lost.
    pub(crate) fn stretches(&self, corners: &[f64]) -> impl Iterator<Item = [f64; 2]> {
        let later = &corners[corners.partition_point(|&time| time <= self.from)..];
        let inside = later.iter().copied().take_while(|&time| time < self.to);
        let starts = [self.from].into_iter().chain(inside.clone());
        starts.zip(inside.chain([self.to])).map(<[f64; 2]>::from)
    }

    pub fn halves(&self) -> [Self; 2] {
        let middle = 0.5 * (self.from + self.to);
        let kind = match self.kind {
            Kind::Theta { halves, .. } => Kind::Theta { halves, held: true },
            other => other,
        };
        [Self { to: middle, ..*self }, Self { from: middle, kind, ..*self }]
    }

    pub(crate) fn is_held(&self) -> bool {
        matches!(self.kind, Kind::Theta { held: true, .. })
    }

    /// Whether it has this length but for the rounding of its times.
    pub(crate) fn lasts(&self, usual: f64) -> bool {
        let length = self.to - self.from;
        let rounding = 4.0 * f64::EPSILON * self.to.abs().max(self.from.abs()) + 2e-12 * length;
        (usual - length).abs() <= rounding
    }
}

/// The times of the rows of the columns that these sources look up, ascending.
pub(crate) fn corners<'a>(sources: impl Iterator<Item = &'a Expr>, run: usize) -> Vec<f64> {
    let mut series: Vec<_> = sources.flat_map(Expr::series_in_time).collect();
    series.sort_by_key(|series| Arc::as_ptr(series));
    series.dedup_by_key(|series| Arc::as_ptr(series));
    let knots = series.into_iter().flat_map(|series| series.knots(run));
    let mut times: Vec<f64> = knots.map(|knot| knot.0).collect();
    times.sort_by(f64::total_cmp);
    times.dedup();
    times
}

impl Stepping {
    /// How many steps cover an interval. A step may be a little over `dt`, which spares a second
    /// one where a logger's clock jitters in its last digits.
    pub fn count(&self, interval: f64, discrete: bool) -> f64 {
        let steps = interval / self.dt;
        if interval > 0.0 {
            if discrete { steps.round() } else { (steps - 1e-6).ceil() }.max(1.0)
        } else {
            0.0
        }
    }
}

impl Space {
    /// The steps from `start` through `times`, which ascend.
    /// Any algebraic rows are first solved at the start, and a rough one is damped, unless
    /// the record `continues` another.
    pub fn timeline(
        &self,
        start: f64,
        times: &[f64],
        stepping: Stepping,
        continues: bool,
    ) -> Timeline {
        const DAMPED_PARTS: usize = 4;
        let discrete = self.system.problem.discrete;
        let halves = match stepping.scheme {
            Scheme::ExplicitEuler => 0,
            Scheme::CrankNicolson => 1,
            Scheme::ImplicitEuler => 2,
        };
        let settle = self.has_algebraic_rows && !continues;
        let mut ticks =
            Vec::from_iter(settle.then_some(Tick { from: start, to: start, kind: Kind::Settle }));
        let (mut stops, mut now, mut damp) =
            (vec![], start, stepping.damped_start && !discrete && !continues);
        for &time in times {
            for (from, to) in divide(now, time, stepping.count(time - now, discrete) as usize) {
                let (parts, halves) =
                    if std::mem::take(&mut damp) { (DAMPED_PARTS, 2) } else { (1, halves) };
                ticks.extend(divide(from, to, parts).map(|(from, to)| {
                    let held = from > now;
                    Tick {
                        from,
                        to,
                        kind: if discrete { Kind::Discrete } else { Kind::Theta { halves, held } },
                    }
                }));
            }
            now = time;
            stops.push(ticks.len());
        }
        Timeline { start, ticks, stops }
    }
}

fn divide(from: f64, to: f64, parts: usize) -> impl Iterator<Item = (f64, f64)> {
    let at = move |part| {
        if part == parts { to } else { from + (to - from) * part as f64 / parts as f64 }
    };
    (0..parts).map(move |part| (at(part), at(part + 1)))
}
