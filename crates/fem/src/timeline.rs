//! The steps taken from the start through the times at which estimates are wanted.

use latentfem_lang::schema::Scheme;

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
    pub(crate) start: f64,
    pub(crate) ticks: Vec<Tick>,
    /// How many ticks lie before each stop.
    pub stops: Vec<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tick {
    pub from: f64,
    pub to: f64,
    pub kind: Kind,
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
    pub fn theta(&self) -> f64 {
        match self.kind {
            Kind::Theta { halves, .. } => f64::from(halves) / 2.0,
            _ => 0.0,
        }
    }

    /// When coefficients and sources of the differential rows are evaluated.
    pub fn middle(&self) -> f64 {
        self.from + self.theta() * (self.to - self.from)
    }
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

impl Timeline {
    /// `times` ascend from `start`. With `settle`, the algebraic rows are first solved there.
    pub(crate) fn new(
        start: f64,
        times: &[f64],
        stepping: Stepping,
        discrete: bool,
        settle: bool,
    ) -> Self {
        const DAMPED_PARTS: usize = 4;
        let halves = match stepping.scheme {
            Scheme::ExplicitEuler => 0,
            Scheme::CrankNicolson => 1,
            Scheme::ImplicitEuler => 2,
        };
        let mut ticks =
            Vec::from_iter(settle.then_some(Tick { from: start, to: start, kind: Kind::Settle }));
        let (mut stops, mut now, mut damp) = (vec![], start, stepping.damped_start && !discrete);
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
        Self { start, ticks, stops }
    }
}

fn divide(from: f64, to: f64, parts: usize) -> impl Iterator<Item = (f64, f64)> {
    let at = move |part| {
        if part == parts { to } else { from + (to - from) * part as f64 / parts as f64 }
    };
    (0..parts).map(move |part| (at(part), at(part + 1)))
}
