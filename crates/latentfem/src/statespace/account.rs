//! The filter in words, and in the summary.

use latentfem_kalman::approximate::{Kind, Lost, Method};
use latentfem_report::number;
use serde_json::{Value, json};

use super::Choice;
use super::explicit::Explicit;
use crate::Warning;
use crate::input::Study;
use crate::resolution::Resolution;

/// A filter that drops more than this share of a variance is warned of.
const MOST_LOST: f64 = 0.01;

/// The name of the scheme that takes the steps.
pub(crate) fn scheme(study: &Study, resolution: Resolution) -> String {
    let stated = json!(resolution.scheme);
    if Explicit::suits(study) { "runge-kutta" } else { stated.as_str().unwrap_or_default() }.into()
}

impl Choice {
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
