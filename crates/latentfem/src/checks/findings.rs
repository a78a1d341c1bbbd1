//! What the checks found, as entries and warnings of the summary.

use indexmap::IndexMap;
use latentfem_report::number;
use serde_json::json;

use super::held_out::Misfit;
use super::scores::HeldOut;
use super::{TOLERABLE, Verdict, Whiteness};
use crate::Warning;
use crate::guard::is_added;
use crate::infer::{Inference, Role, roles};
use crate::input::Study;
use crate::output::percent;

pub(super) struct Findings<'a> {
    pub study: &'a Study,
    pub whiteness: Whiteness,
    pub held_out: HeldOut,
    pub misfit: Option<Misfit>,
    pub verdict: Verdict,
}

impl Misfit {
    /// With a decimal where it is small.
    pub fn percent(self) -> String {
        if self.share < 0.1 { format!("{:.1}%", 100.0 * self.share) } else { percent(self.share) }
    }

    pub fn in_words(self) -> String {
        format!("off by {}, {} of how much they vary", number(self.error, 2), self.percent())
    }
}

impl Findings<'_> {
    pub fn record(&self, inference: &mut Inference) {
        let (HeldOut { sensors, final_block, .. }, checks) =
            (&self.held_out, &mut inference.checks);
        checks.insert("verdict".into(), json!(self.verdict));
        checks.insert("whiteness".into(), json!(self.whiteness));
        for (key, scores) in [("held_out_sensors", sensors), ("held_out_final_block", final_block)]
        {
            checks.extend((!scores.is_empty()).then(|| (key.into(), json!(scores))));
        }
        checks.extend(self.misfit.map(|misfit| ("misfit".into(), misfit.share.into())));
        checks.extend(self.held_out.coverage().map(|share| ("coverage".into(), share.into())));
        let warnings = self.warnings(inference);
        inference.warnings.splice(0..0, warnings);
    }

    fn warnings(&self, inference: &Inference) -> Vec<Warning> {
        let (Whiteness { spread, white, calibrated, .. }, mut warnings) = (self.whiteness, vec![]);
        let mut warn = |code, message: String| warnings.push(Warning::new(code, message));
        if self.verdict == Verdict::DoesNotFit {
            let evidence = match self.misfit.filter(|misfit| misfit.share > TOLERABLE) {
                Some(misfit) => format!("hidden readings were {}", misfit.in_words()),
                None if spread > 3.0 => {
                    format!("its errors are {} times what its noise allows", number(spread, 2))
                }
                None => {
                    "its errors have a pattern, and a parameter is driven to the end of its prior"
                        .into()
                }
            };
            let suspects = match self.study.problem().axes.is_empty() {
                true => "the start and the sensors' formulas",
                false => "the boundaries and the sensors' places",
            };
            warn(
                "model-does-not-fit",
                format!(
                    "the model does not fit: {evidence}; treat its constants with caution, and check the equation, {suspects}"
                ),
            );
        }
        let added = self.additions(inference);
        if !added.is_empty() && self.verdict != Verdict::Fits {
            warn(
                "model-error",
                format!(
                    "the readings call for more than the model as written, so the fit allows for {}",
                    added.join("; ")
                ),
            );
        } else if !white {
            warn("correlated-errors", "the model's errors are not white, so something is missing from it; intervals of parameters are widened to allow for that".into());
        }
        let (problem, roles) = (self.study.problem(), roles(self.study.problem()));
        let guarded = inference.checks.contains_key("constants_from");
        let missed = self.held_out.missed_alone().filter(|&share| share > 0.3 && !guarded);
        if let Some(share) = missed
            .filter(|_| !white && roles.contains(&Role::Law) && self.verdict != Verdict::DoesNotFit)
        {
            warn(
                "noise-absorbs-physics",
                format!(
                    "the equation, solved alone with these constants, misses the readings by {} of their variation; the noise is doing its work, so the constants may be wrong",
                    percent(share)
                ),
            );
        }
        if !calibrated && !problem.unknowns.iter().any(|unknown| unknown.prior.is_noise()) {
            warn(
                "noise-level",
                format!(
                    "the errors are {} times what the noise levels say; write `noise()` to have them estimated",
                    number(spread, 2)
                ),
            );
        }
        if let Some(share) =
            self.held_out.coverage().filter(|&share| share < 0.8 && self.verdict != Verdict::Fits)
        {
            warn(
                "low-coverage",
                format!(
                    "only {} of held-out readings lie in their 95% bands, so the bands are too narrow",
                    percent(share)
                ),
            );
        }
        warnings
    }

    /// Each addition to the model, with its size.
    pub fn additions(&self, inference: &Inference) -> Vec<String> {
        let (problem, values) = (self.study.problem(), &inference.posterior.estimate);
        let quantities =
            problem.quantities.iter().map(|own| (&own.name, own.values[0].given(values).number()));
        let unknowns =
            problem.unknowns.iter().zip(values).map(|(own, &value)| (&own.name, Some(value)));
        let sizes: IndexMap<_, _> =
            quantities.chain(unknowns).filter(|(name, _)| is_added(name)).collect();
        let describe = |(name, value): (&String, Option<f64>)| {
            let ((field, kind), size) = (name.rsplit_once('.')?, number(value?, 2));
            Some(match kind {
                "loss" => format!("a loss from {field} at the rate {size}"),
                "discrepancy" => format!("a smooth error in {field} of about {size}"),
                "drift" => format!("offset or drift of about {size} in each sensor of {field}"),
                _ => return None,
            })
        };
        sizes.into_iter().filter_map(describe).collect()
    }
}
