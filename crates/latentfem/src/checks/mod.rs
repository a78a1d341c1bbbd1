//! Judges a fit without knowing the truth.

mod discrepancy;
mod findings;
pub(crate) mod folds;
mod held_out;
mod sample;
mod scores;
mod section;
mod whiteness;

use findings::Findings;
use held_out::Misfit;
pub(crate) use held_out::{Miss, expected, held_out, misfit};
use latentfem_report::Section;
use sample::{Sample, is_within_reach};
use scores::HeldOut;
use serde::Serialize;
pub(crate) use whiteness::Whiteness;

use crate::Warning;
use crate::error::Result;
use crate::guard::SensorId;
use crate::infer::Inference;
use crate::input::{Record, Site, Study, describe_site};
use crate::statespace::StateSpace;

/// A model with structured errors does not fit if they exceed this share of the signal.
pub(crate) const TOLERABLE: f64 = 1.0 / 6.0;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
enum Verdict {
    Fits,
    Approximate,
    DoesNotFit,
}

fn sensor_label(study: &Study, name: &str, site: Site) -> String {
    describe_site(name, site, &study.problem().axes)
}

pub(crate) fn sensor_name(study: &Study, channel: usize) -> String {
    let SensorId { table, column, x, y, z } = SensorId::of(study, channel);
    sensor_label(study, &format!("{table}.{column}"), [x, y, z])
}

/// Adds the checks and their warnings to an inference, and puts them in words. The smoother's pass
/// gave the records' `log_likelihood`, and perhaps their `residuals`.
pub(crate) fn run(
    study: &Study,
    inference: &mut Inference,
    log_likelihood: f64,
    residuals: &[Vec<f64>],
) -> Result<Vec<Section>> {
    let resolution = inference.resolution;
    let (beginning, is_whole) =
        (Sample::beginning(study, resolution), is_within_reach(study, resolution));
    let thorough = study.method().checks.unwrap_or(beginning.is_cheap(study));
    let is_exact = residuals.iter().all(Vec::is_empty);
    let whiteness = if is_exact {
        let all = || study.evidence.records.iter().map(Record::present).collect();
        let evidence =
            study.evidence.with_records(if is_whole { all() } else { beginning.records.clone() });
        let space = StateSpace::new(study, &evidence.channels, &evidence.records, resolution)?;
        Whiteness::of(&space, &evidence, &inference.posterior.estimate)?
    } else {
        Whiteness::from_residuals(&study.evidence, residuals)
    };
    let sample =
        || if is_whole { Sample::spread(study, inference, log_likelihood) } else { Ok(beginning) };
    let (held_out, pulls) = match thorough.then(|| hold_out(study, &sample()?, inference)) {
        Some(Err(error)) if is_exact => return Err(error),
        Some(Ok((held_out, pulls))) => (held_out, Some(pulls)),
        Some(Err(error)) => {
            let message = format!("no readings could be held out, for without them {error}");
            inference.warnings.push(Warning::new("unchecked", message));
            Default::default()
        }
        None => Default::default(),
    };
    if !thorough && study.method().checks.is_none() {
        let message = "no readings were held out, as that would take about 30 passes of the filter; set method.checks = true to do so, or false to silence this";
        inference.warnings.push(Warning::new("unchecked", message));
    }
    let misfit = held_out.misfit();
    // Noise levels from a thinned record say little of the rows between.
    let is_thinned = inference.checks.contains_key("constants_from");
    let additions = &study.evidence.additions;
    let verdict = match misfit {
        _ if whiteness.spread > 3.0 && !is_thinned => Verdict::DoesNotFit,
        _ if whiteness.is_adequate() && (additions.is_empty() || !additions.evident) => {
            Verdict::Fits
        }
        Some(Misfit { share, .. }) if share > TOLERABLE => Verdict::DoesNotFit,
        _ if inference.warnings.iter().any(|warning| warning.code == "at-bound") => {
            Verdict::DoesNotFit
        }
        _ => Verdict::Approximate,
    };
    let findings = Findings { study, whiteness, held_out, misfit, verdict };
    findings.record(inference);
    Ok([findings.section(inference)].into_iter().chain(pulls).collect())
}

fn hold_out(study: &Study, sample: &Sample, inference: &Inference) -> Result<(HeldOut, Section)> {
    let values = &inference.posterior.estimate;
    let (held_out, pulls) = rayon::join(
        || HeldOut::new(study, sample, values),
        || discrepancy::section(study, sample, values),
    );
    Ok((held_out?, pulls?))
}
