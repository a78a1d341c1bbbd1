//! Known inputs: the columns that formulas look up.

use std::sync::Arc;

use latentfem_lang::{Expr, Series, Symbol};
use serde::{Deserialize, Serialize};

use super::Record;
use crate::error::{Fault, Result};

/// A column that a formula looks up.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Input {
    pub series: Arc<Series>,
    pub along: Along,
    /// Which one, if it is along space.
    #[serde(default)]
    pub axis: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) enum Along {
    Time,
    Space,
    Nothing,
}

impl Input {
    pub fn formula(&self) -> Expr {
        let place = match self.along {
            Along::Time => Symbol::Time.into(),
            Along::Space => Symbol::Axis(self.axis).into(),
            Along::Nothing => Expr::ZERO,
        };
        Expr::lookup(self.series.clone(), place)
    }

    pub fn table(&self) -> &str {
        self.series.name.split('.').next().unwrap_or_default()
    }

    /// The mean time between its rows.
    pub fn spacing(&self, run: usize) -> f64 {
        let knots = self.series.knots(run);
        (knots[knots.len() - 1].0 - knots[0].0) / (knots.len() - 1).max(1) as f64
    }

    /// Loggers at different rates start and stop a row apart, so that much may be lacking.
    pub fn check_covers(&self, record: &Record, discrete: bool) -> Result<()> {
        let knots = self.series.knots(record.run);
        let known = [knots[0].0, knots[knots.len() - 1].0];
        let needed = [record.start, record.end()];
        let spacing = self.spacing(record.run);
        let slack = if knots.len() > 10 || discrete { spacing } else { 0.0 } + 1e-6 * spacing;
        if self.along != Along::Time
            || known[0] - slack <= needed[0] && needed[1] <= known[1] + slack
        {
            return Ok(());
        }
        let (name, table) = (self.series.name.clone(), self.table().to_owned());
        Err(Fault::Uncovered { name, table, known, needed }.at_key(&["data", self.table(), "file"]))
    }

    pub fn runs(&self) -> Vec<Vec<(f64, f64)>> {
        (0..self.series.runs()).map(|run| self.series.knots(run).to_vec()).collect()
    }

    /// Without the rows that no later time depends on, but for `spare` to screen against.
    pub(super) fn since(&self, time: f64, spare: usize) -> Self {
        let mut runs = self.runs();
        for knots in runs.iter_mut().filter(|_| self.along == Along::Time) {
            knots.drain(..knots.partition_point(|knot| knot.0 < time).saturating_sub(spare));
        }
        self.through(runs).expect("each run keeps a row")
    }

    /// With these rows for each run, after those of its own that come earlier in time. A run with
    /// no new rows stays as it was.
    pub fn continued(&self, mut runs: Vec<Vec<(f64, f64)>>) -> Option<Self> {
        let known = if self.series.runs() == 1 { runs.len() } else { self.series.runs() };
        for (run, knots) in runs.iter_mut().enumerate().take(known) {
            if self.along == Along::Time || knots.is_empty() {
                let first = knots.iter().map(|knot| knot.0).fold(f64::INFINITY, f64::min);
                knots.extend(self.series.knots(run).iter().filter(|knot| knot.0 < first));
            }
        }
        self.through(runs)
    }

    /// As it was until `early` before each record's end, and then as planned.
    pub fn followed_by(&self, plan: Self, records: &[Record], early: f64) -> Self {
        let splice = |Record { run, .. }: &Record, end: f64| {
            let [own, planned] = [self, &plan].map(|input| input.series.knots(*run));
            let past =
                |knots| <[_]>::iter(knots).copied().take_while(|knot: &(f64, f64)| knot.0 <= end);
            if past(own).eq(past(planned)) {
                return planned.to_vec();
            }
            let soon = end + 1e-6 * self.spacing(*run) + 1e-12 * end.abs();
            let seam =
                [(self, end), (&plan, soon)].map(|(own, at)| (at, own.series.value(*run, at)));
            past(own)
                .chain(seam)
                .chain(planned.iter().copied().filter(|knot| knot.0 > soon))
                .collect()
        };
        let mut runs = Vec::from_iter(records.iter().map(|own| splice(own, own.end() - early)));
        if runs.iter().all(|knots| *knots == runs[0]) {
            runs.truncate(1);
        }
        self.through(runs).filter(|_| self.along == Along::Time).unwrap_or(plan)
    }

    pub(super) fn through(&self, runs: Vec<Vec<(f64, f64)>>) -> Option<Self> {
        let series = Arc::new(Series::new(self.series.name.clone(), runs)?);
        Some(Self { series, along: self.along, axis: self.axis })
    }
}
