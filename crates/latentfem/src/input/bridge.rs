//! Across a gap in a logged input, its straight line gains a term size(t) × s(t). The state s is an
//! Ornstein-Uhlenbeck process of unit variance. Its rate and the size are those of the errors that
//! such a line makes elsewhere in the same log.

use std::collections::HashMap;
use std::sync::Arc;

use latentfem_lang::schema::Filter;
use latentfem_lang::{Expr, Problem, Symbol};

use super::{Along, Evidence, Input, Record, Study};
use crate::error::Result;
use crate::guard::Process;
use crate::linalg::{dot, mean, quantile, variance};

/// In usual intervals: a gap, and one that matters however smooth the input is.
const SHORTEST: f64 = 3.5;
const LONG: f64 = 10.0;
/// Into which a gap is cut.
const PARTS: usize = 16;

type Knots = Vec<(f64, f64)>;

/// What a straight line misses by across so many rows.
struct Misses {
    /// At the ends of the parts.
    sizes: Vec<f64>,
    /// How many times it forgets itself on the way.
    turns: f64,
}

impl Misses {
    fn of(knots: &[(f64, f64)], rows: usize) -> Self {
        const TRIALS: usize = 400;
        let (seen, parts) = (rows.min(knots.len() / 2), rows.min(PARTS));
        let firsts = (0..knots.len() - seen).step_by((knots.len() - seen).div_ceil(TRIALS));
        let errors = |part: usize| {
            let (row, share) = (part * seen / parts, (part * seen / parts) as f64 / seen as f64);
            let line =
                |first: usize| (1.0 - share) * knots[first].1 + share * knots[first + seen].1;
            Vec::from_iter(firsts.clone().map(|first| knots[first + row].1 - line(first)))
        };
        let errors = Vec::from_iter((0..=parts).map(errors));
        let likeness = |pair: &[Vec<f64>]| {
            dot(&pair[0], &pair[1]) / (dot(&pair[0], &pair[0]) * dot(&pair[1], &pair[1])).sqrt()
        };
        let likeness = mean(errors[1..parts].windows(2).map(likeness)).max(0.3);
        // Beyond what the log can show, it is taken to wander as a random walk does.
        let size = |errors: &Vec<f64>| {
            (mean(errors.iter().map(|e| e * e)) * rows as f64 / seen as f64).sqrt()
        };
        Self {
            sizes: errors.iter().map(size).collect(),
            turns: (-likeness.ln() * parts as f64).max(2.0),
        }
    }
}

impl Input {
    /// The time between rows, if it is a regular log and not a schedule or a list of events.
    fn usual(&self, run: usize) -> Option<f64> {
        let knots = Some(self.series.knots(run))
            .filter(|own| self.along == Along::Time && own.len() > 30)?;
        let spans = knots.windows(2).map(|pair| pair[1].0 - pair[0].0);
        let usual = quantile(spans.clone().collect(), 0.5);
        let regular = spans.filter(|&span| usual < 2.0 * span && span < 2.5 * usual).count();
        (5 * regular > 4 * knots.len()).then_some(usual)
    }

    fn spans_over(&self, run: usize, length: f64) -> impl Iterator<Item = [f64; 2]> {
        let spans = self.series.knots(run).windows(2).map(|pair| [pair[0].0, pair[1].0]);
        spans.filter(move |[from, to]| to - from > length)
    }

    pub fn long_gap(&self, records: &[Record]) -> Option<[f64; 2]> {
        self.gap_within(records, LONG)
    }

    /// Whether a gap is worth a state, which may double the time of a fit.
    fn is_broken(&self, record: &Record) -> bool {
        let (knots, records) = (self.series.knots(record.run), std::slice::from_ref(record));
        let is_lively = || {
            Misses::of(knots, 8).sizes[4] > 0.2 * variance(knots.iter().map(|knot| knot.1)).sqrt()
        };
        self.gap_within(records, SHORTEST).is_some()
            && (self.long_gap(records).is_some() || is_lively())
    }

    /// The first of more than so many usual intervals.
    fn gap_within(&self, records: &[Record], intervals: f64) -> Option<[f64; 2]> {
        records.iter().find_map(|record| {
            let mut gaps = self.spans_over(record.run, intervals * self.usual(record.run)?);
            gaps.find(|&[from, to]| to > record.start && from < record.end())
        })
    }

    /// The knots of the size and of the rate, for the gaps that begin before `until`.
    fn doubt(&self, run: usize, until: f64) -> (Knots, Knots) {
        let (knots, usual) = (self.series.knots(run), self.usual(run).unwrap_or(f64::INFINITY));
        let idle = (self.spacing(run) * knots.len() as f64).recip().min(f64::MAX);
        let (mut sizes, mut rates) = (vec![(knots[0].0, 0.0)], vec![(knots[0].0, idle)]);
        let mut known = HashMap::new();
        for [from, to] in self.spans_over(run, SHORTEST * usual).filter(|gap| gap[0] < until) {
            let rows = ((to - from) / usual).round() as usize;
            let Misses { sizes: own, turns } =
                known.entry(rows).or_insert_with(|| Misses::of(knots, rows));
            let step = (to - from) / (own.len() - 1) as f64;
            sizes.extend((1..own.len() - 1).map(|part| (from + part as f64 * step, own[part])));
            sizes.extend([(from, 0.0), (to, 0.0)]);
            let (rate, ramp) = (*turns / (to - from), usual / 4.0);
            rates.extend([(from, idle), (from + ramp, rate), (to - ramp, rate), (to, idle)]);
        }
        (sizes, rates)
    }
}

impl Evidence {
    /// Adds the states, after all others.
    pub(super) fn bridge(&self, problem: &mut Problem) {
        for (name, &until) in &self.bridged {
            let Some(input) = self.inputs.iter().find(|own| own.series.name == *name) else {
                continue;
            };
            let runs = (0..input.series.runs()).map(|run| input.doubt(run, until));
            let (sizes, rates): (Vec<_>, Vec<_>) = runs.unzip();
            let [size, rate] = [sizes, rates].map(|runs| {
                Expr::lookup(
                    input.through(runs).expect("each has a knot").series,
                    Symbol::Time.into(),
                )
            });
            let process = Process { sd: Expr::ONE, rate: Some(rate) };
            let state = process.processes(problem, format!("{name}.gap"), &[1.0]).remove(0);
            let doubted = input.formula() + size * state;
            let value = &mut |own: &_| Arc::ptr_eq(own, &input.series).then(|| doubted.clone());
            problem.rewrite_terms(|term| term.substitute_inputs(value));
        }
    }
}

impl Study {
    /// The same, allowing for the gaps in its inputs.
    pub(crate) fn bridged(self) -> Result<Self> {
        let (records, mut bridged) = (&self.evidence.records, self.evidence.bridged.clone());
        let until = records.iter().map(Record::end).fold(f64::MIN, f64::max);
        let broken = self.drivers().filter(|own| records.iter().any(|run| own.is_broken(run)));
        bridged.extend(broken.map(|own| (own.series.name.clone(), until)));
        if bridged == self.evidence.bridged || self.method().guard == Some(false) {
            return Ok(self);
        }
        let added = bridged.len() - self.evidence.bridged.len();
        let mut evidence = Evidence { bridged, ..self.evidence.clone() };
        for record in &mut evidence.records {
            record.carried = record.carried.iter().map(|own| own.with_states(added)).collect();
        }
        let study = self.with(evidence)?;
        // An input that multiplies a field makes the problem non-linear.
        let is_barred = self.method().filter == Some(Filter::Exact) && !study.system().is_linear();
        Ok(if is_barred { self } else { study })
    }
}
