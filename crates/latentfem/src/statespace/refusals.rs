//! Filters that cannot work, and keys of `[method]` that contradict each other.

use latentfem_kalman::approximate::Kind;

use super::{Choice, is_linear};
use crate::error::{Fault, Result};
use crate::input::Study;

/// A dense filter of more states than this would take many seconds for each step.
const MOST_DENSE: usize = 20_000;
const MOST_COLUMNS: usize = 4096;

impl Choice {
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
}
