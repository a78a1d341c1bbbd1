//! Which filter a problem gets.

use latentfem_kalman::approximate::{Kind, Method};
use latentfem_lang::schema::Filter;
use latentfem_lang::{Kernel, Kinds, Problem, Symbol};

use crate::input::Study;

/// The most states at which a dense filter is the default: on a line, whose matrices are narrow,
/// and on other meshes.
const MOST_EXACT: [usize; 2] = [5000, 1500];
/// For the others: with smooth noise, and with noise that few directions cannot hold.
const MOST_EXTENDED: [usize; 2] = [300, 800];
const MOST_ITERATED: usize = 3000;
const RANK: usize = 128;
const ITERATIONS: usize = 10;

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
fn has_wide_noise(problem: &Problem) -> bool {
    let starts = problem.starts();
    problem.laws().chain(starts).flat_map(|formula| formula.expr.symbols()).any(|symbol| {
        let Symbol::Noise { source, .. } = symbol else { return false };
        matches!(
            problem.noises[source],
            Kernel::White | Kernel::Pointwise | Kernel::Matern { order: 0, .. }
        )
    })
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
            _ if size <= MOST_EXTENDED[usize::from(has_wide_noise(problem))] => Filter::Extended,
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

    pub(super) fn kind(self) -> Option<Kind> {
        match self {
            Self::Exact => None,
            Self::Approximate(method) => Some(method.kind),
        }
    }

    pub(super) fn width(self, size: usize) -> usize {
        self.kind().map_or(size, |kind| kind.width(size))
    }
}
