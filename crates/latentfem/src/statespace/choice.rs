//! Which filter a problem gets, and about how much work and memory that takes.

use latentfem_kalman::approximate::{self, Kind, Lost, Method};
use latentfem_lang::schema::Filter;
use latentfem_lang::{Kernel, Kinds, Problem, Symbol};
use latentfem_report::number;
use serde_json::{Value, json};

use super::explicit::Explicit;
use crate::Warning;
use crate::error::{Fault, Result};
use crate::input::{Record, Study};
use crate::resolution::Resolution;

/// The most states at which a dense filter is the default: on a line, whose matrices are narrow,
/// and on other meshes.
const MOST_EXACT: [usize; 2] = [5000, 1500];
/// For the others: with smooth noise, and with noise that few directions cannot hold.
const MOST_EXTENDED: [usize; 2] = [300, 800];
const MOST_ITERATED: usize = 3000;
/// A dense filter of more states than this would take many seconds for each step.
const MOST_DENSE: usize = 20_000;
const MOST_COLUMNS: usize = 4096;
const RANK: usize = 128;
const ITERATIONS: usize = 10;
/// A filter that drops more than this share of a variance is warned of.
const MOST_LOST: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Choice {
    Exact,
    Approximate(Method),
}

pub(crate) fn is_linear(study: &Study) -> bool {
    let mut sensors = study.problem().observations.iter().flat_map(|own| &own.values);
    study.system().is_linear()
        && sensors.all(|value| value.affine(Kinds::FIELD | Kinds::NOISE).is_some())
}

/// Whether a noise in the laws or the starts spreads over nearly all directions.
fn is_rough(problem: &Problem) -> bool {
    let starts = problem.starts();
    problem.laws().chain(starts).flat_map(|formula| formula.expr.symbols()).any(|symbol| {
        let Symbol::Noise { source, .. } = symbol else { return false };
        matches!(
            problem.noises[source],
            Kernel::White | Kernel::Pointwise | Kernel::Matern { order: 0, .. }
        )
    })
}

/// Roughly the seconds that one core takes to filter these records. It is zero for the exact filter
/// on a line, whose work is bounded by counts of stops.
pub(crate) fn expense(study: &Study, resolution: Resolution, records: &[Record]) -> f64 {
    let choice = Choice::of(study, resolution.cells);
    let dear = records.iter().filter(|_| is_dear(study, resolution.cells));
    dear.map(|record| choice.work(study, resolution, record)).sum()
}

/// The name of the scheme that takes the steps.
pub(crate) fn scheme(study: &Study, resolution: Resolution) -> String {
    let stated = json!(resolution.scheme);
    if Explicit::suits(study) { "runge-kutta" } else { stated.as_str().unwrap_or_default() }.into()
}

/// Whether a pass costs so much that a fit must count its passes.
pub(crate) fn is_dear(study: &Study, cells: usize) -> bool {
    study.problem().axes.len() > 1 || Choice::of(study, cells) != Choice::Exact
}

impl Choice {
    /// What `[method]` states, or else what suits the size and the non-linearity.
    pub fn of(study: &Study, cells: usize) -> Self {
        let (method, problem, size) = (study.method(), study.problem(), study.system().size(cells));
        let most_exact =
            MOST_EXACT[usize::from(problem.axes.len() > 1)] / study.system().degree().pow(2);
        let is_quiet = !problem.has_noisy_laws();
        let is_bent = !study.system().is_linear();
        let constants = problem.components.iter().filter(|own| own.equation.is_none()).count();
        let is_forced = problem.terms().any(|term| term.has(Kinds::TIME));
        let may_be_chaotic = is_bent
            && problem.axes.is_empty()
            && study.system().evolves()
            && size - constants.min(size) + usize::from(is_forced) > 2;
        // Members that fail or stray would put cliffs in the likelihood of a constant.
        let is_known = problem.unknowns.iter().all(|unknown| unknown.prior.is_noise());
        let filter = method.filter.unwrap_or(match () {
            _ if method.rank.is_some() => Filter::LowRank,
            _ if method.members.is_some() || method.localisation.is_some() => Filter::Ensemble,
            _ if is_linear(study) && size <= most_exact => Filter::Exact,
            // With no noise to cover its errors, a tangent loses track of a chaotic system.
            _ if may_be_chaotic && is_quiet && is_known => Filter::Ensemble,
            _ if size <= MOST_EXTENDED[usize::from(is_rough(problem))] => Filter::Extended,
            _ => Filter::LowRank,
        });
        let kind = match filter {
            Filter::Exact => return Self::Exact,
            Filter::Extended => Kind::Extended,
            Filter::LowRank => Kind::LowRank { rank: method.rank.map_or(RANK, |rank| rank.0) },
            Filter::Ensemble => {
                let usual = (size + 1).clamp(20, RANK);
                Kind::Ensemble { members: method.members.map_or(usual, |members| members.0) }
            }
        };
        // An ensemble that is asked for by name is the plain one of the literature.
        let iterates = match filter {
            Filter::Ensemble => method.filter.is_none() && method.members.is_none(),
            _ => size <= MOST_ITERATED || !study.system().evolves(),
        };
        let usual =
            if is_bent && iterates && method.localisation.is_none() { ITERATIONS } else { 1 };
        let inflation = method.inflation.map(|factor| factor.0);
        Self::Approximate(Method {
            kind,
            inflation: inflation.or((filter != Filter::Ensemble).then_some(1.0)),
            iterations: method.iterations.map_or(usual, |count| count.0),
        })
    }

    /// The same, but for an ensemble: variances are then in proportion to the noise, however loud.
    pub fn tangent(self) -> Self {
        match self.kind() {
            Some(Kind::Ensemble { members }) => Self::plain(Kind::LowRank { rank: members }),
            _ => self,
        }
    }

    /// Neither inflated nor iterated.
    pub fn plain(kind: Kind) -> Self {
        Self::Approximate(Method { kind, inflation: Some(1.0), iterations: 1 })
    }

    /// Whether it is of a rank below this many states.
    pub fn drops(self, size: usize) -> bool {
        matches!(self.kind(), Some(Kind::LowRank { rank }) if rank < size)
    }

    pub fn iterates(self) -> bool {
        matches!(self, Self::Approximate(method) if method.iterations > 1)
    }

    /// Whether its results vary with the seed.
    pub fn is_random(self) -> bool {
        matches!(self.kind(), Some(Kind::Ensemble { .. }))
    }

    /// Refuses a filter that cannot work, and a key that the filter would ignore.
    pub fn check(self, study: &Study, cells: usize) -> Result<()> {
        let (method, size) = (study.method(), study.system().size(cells));
        let refuse = |key, remedy| Err(Fault::Unsuited(remedy).at_key(&["method", key]));
        let kind = self.kind();
        let (is_low, members) = match kind {
            Some(Kind::Ensemble { members }) => (false, Some(members)),
            _ => (matches!(kind, Some(Kind::LowRank { .. })), None),
        };
        let is_noisy = study.problem().has_noisy_laws();
        match () {
            _ if members.is_some()
                && is_noisy
                && method.iterations.is_some_and(|count| count.0 > 1) =>
            {
                refuse(
                    "iterations",
                    "an ensemble is iterated only where the equations have no noise; leave this key out, or use `extended`",
                )
            }
            _ if kind.is_none() && !is_linear(study) => refuse(
                "filter",
                "the exact filter needs linear equations and sensors; leave this key out, or use \
                 `extended`, `low-rank` or `ensemble`",
            ),
            _ if !is_low && members.is_none() && size > MOST_DENSE => {
                let needed = 8e-9 * (size as f64).powi(2);
                Err(Fault::DenseFilter { states: size, needed }.at_key(&["method", "filter"]))
            }
            _ if method.rank.is_some() && !is_low => {
                refuse("rank", "only `filter = \"low-rank\"` has a rank; remove one of the two")
            }
            _ if method.members.is_some() && members.is_none() => {
                refuse("members", "only `filter = \"ensemble\"` has members; remove one of the two")
            }
            _ if members.is_some_and(|members| !(3..=MOST_COLUMNS).contains(&members)) => {
                refuse("members", "an ensemble has from 3 to 4096 members; 20 to 100 are usual")
            }
            _ if is_low && self.width(size) > MOST_COLUMNS => {
                refuse("rank", "the rank may be at most 4096; 32 to 256 are usual")
            }
            _ if method.localisation.is_some() && members.is_none() => refuse(
                "localisation",
                "only `filter = \"ensemble\"` is localised; remove one of the two",
            ),
            _ if method.localisation.is_some() && method.iterations.is_some_and(|n| n.0 > 1) => {
                refuse("iterations", "a localised ensemble is not iterated; remove one of the two")
            }
            _ if method.inflation.is_some_and(|factor| !(1.0..=2.0).contains(&factor.0)) => refuse(
                "inflation",
                "this multiplies the spread at each reading, so it lies from 1 to 2; 1.02 is usual",
            ),
            _ if method.inflation.is_some() && kind.is_none() => refuse(
                "inflation",
                "the exact filter is not inflated; remove this key, or choose another filter",
            ),
            _ => Ok(()),
        }
    }

    fn kind(self) -> Option<Kind> {
        match self {
            Self::Exact => None,
            Self::Approximate(method) => Some(method.kind),
        }
    }

    fn width(self, size: usize) -> usize {
        self.kind().map_or(size, |kind| kind.width(size))
    }

    /// Bytes for an approximate filter's mesh, solver and smoother on one record.
    pub fn memory(self, study: &Study, cells: usize, record: &Record) -> Option<f64> {
        let (size, stops) = (study.system().size(cells), record.times.len());
        let solver = size as f64 * [0.0, 2e3, 4e3, 2e4][study.problem().axes.len()];
        let rows = size + record.values.len() / stops.max(1);
        Some(solver + approximate::memory(self.kind()?, size.min(1 << 32), rows, stops) as f64)
    }

    /// Roughly the seconds that one core takes to filter a record, from sizes alone.
    fn work(self, study: &Study, resolution: Resolution, record: &Record) -> f64 {
        let (size, axes) = (study.system().size(resolution.cells), study.problem().axes.len());
        let (steps, stops) = (resolution.steps(study, record), record.times.len() as f64);
        let (readings, width, size) = (record.count() as f64, self.width(size) as f64, size as f64);
        let (solve, newton) = [(4e-9, 5e-8), (8e-9, 1.5e-6), (2e-8, 4e-6), (1e-7, 2e-5)][axes];
        let step = match self.kind() {
            None => return 5e-10 * size * size * (readings + steps * solve / 8e-10),
            Some(Kind::Ensemble { .. }) if axes > 0 => 0.3 * newton * width,
            _ => newton + solve * width,
        };
        size * steps * step + 2e-10 * width * width * (size * (stops + steps) + 2.0 * readings)
    }

    pub fn name(self) -> &'static str {
        match self.kind() {
            None => "exact",
            Some(Kind::Extended) => "extended",
            Some(Kind::LowRank { .. }) => "low-rank",
            Some(Kind::Ensemble { .. }) => "ensemble",
        }
    }

    pub fn describe(self, study: &Study) -> String {
        let mut parts = vec![format!("the {} Kalman filter and smoother", self.name())];
        let Self::Approximate(Method { kind, inflation, iterations }) = self else {
            return parts.remove(0);
        };
        parts.extend(match kind {
            Kind::Extended => None,
            Kind::LowRank { rank } => Some(format!("rank {rank}")),
            Kind::Ensemble { members } => Some(format!("{members} members")),
        });
        parts.extend(match inflation {
            None => Some("adaptive inflation".into()),
            Some(factor) => (factor > 1.0).then(|| format!("inflation {factor}")),
        });
        let radius = study.method().localisation;
        parts.extend(radius.map(|radius| format!("localised within {}", number(radius.0, 4))));
        parts.extend((iterations > 1).then(|| "iterated where needed".into()));
        parts.join(", ")
    }

    /// The entry `checks.filter` of a summary, and a warning if much variance was dropped.
    pub fn report(self, study: &Study, lost: Lost) -> (Value, Option<Warning>) {
        let mut entry = json!({ "name": self.name() });
        let Self::Approximate(Method { kind, inflation, iterations }) = self else {
            return (entry, None);
        };
        (entry["inflation"], entry["iterations"]) = (json!(inflation), json!(iterations));
        if Explicit::suits(study) {
            entry["scheme"] = json!("runge-kutta");
        }
        let key = match kind {
            Kind::Extended => return (entry, None),
            Kind::LowRank { .. } => "rank",
            Kind::Ensemble { .. } => "members",
        };
        let parts = [("state", lost.state), ("noise", lost.noise), ("start", lost.start)];
        let (part, most) = parts.into_iter().fold(parts[0], |a, b| if b.1 > a.1 { b } else { a });
        entry[key] = json!(kind.width(usize::MAX));
        entry["variance_kept"] = json!(1.0 - most);
        entry["variance_kept_of"] =
            parts.map(|(part, lost)| (part, 1.0 - lost)).into_iter().collect();
        let message = format!(
            "the filter kept as little as {:.1}% of the {part}'s variance, so the estimates lack the finest detail and the bands are rough; raise method.{key}, or give the noise a longer `length`",
            100.0 * (1.0 - most)
        );
        (entry, (most > MOST_LOST).then(|| Warning::new("variance-dropped", message)))
    }
}
