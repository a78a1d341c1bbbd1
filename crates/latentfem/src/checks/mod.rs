//! Judges a fit without knowing the truth.

mod discrepancy;
mod held_out;
mod scores;
mod section;
mod whiteness;

pub(crate) use held_out::{Miss, expected, held_out, misfit};
use latentfem_report::Section;
use scores::HeldOut;
use serde::Serialize;
use serde_json::json;
pub(crate) use whiteness::Whiteness;

use crate::Warning;
use crate::error::Result;
use crate::guard::SensorId;
use crate::infer::{Inference, beginnings, stops};
use crate::input::{Record, Site, Study, describe_site};
use crate::resolution::Resolution;
use crate::statespace::{StateSpace, expense};

/// Longer records are judged on their beginning.
const MOST_STOPS: usize = 5000;
/// As stops × states².
const MOST_WORK: f64 = 5e7;
/// The seconds that a dear pass should take, and the fewest stops that it then keeps.
const PASS: f64 = 0.25;
const FEWEST_STOPS: usize = 40;
/// A model with structured errors does not fit if they exceed this share of the signal.
const TOLERABLE: f64 = 1.0 / 6.0;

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

/// The beginning on which a fit is judged, and whether there is time to hold readings out of it.
fn opening(study: &Study, resolution: Resolution) -> (Vec<Record>, bool) {
    let (stated, all) = (study.method().checks, &study.evidence.records);
    let quick = stated == Some(false) && study.problem().unknowns.is_empty();
    let states = study.system().size(resolution.cells) as f64;
    let most = ((MOST_WORK / (states * states)) as usize).clamp(200, MOST_STOPS);
    let affordable = (stops(all) as f64 * PASS / expense(study, resolution, all)) as usize;
    let most = most.min(affordable.max(FEWEST_STOPS));
    let records = beginnings(all, if quick { (stops(all) / 25).max(100).min(most) } else { most });
    let thorough = stated.unwrap_or(expense(study, resolution, &records) <= 4.0 * PASS);
    (records.iter().map(Record::present).collect(), thorough)
}

/// Adds the checks and their warnings to an inference, and puts them in words. `residuals` are those
/// of the records, if the smoother's pass gave them.
pub(crate) fn run(
    study: &Study,
    inference: &mut Inference,
    residuals: &[Vec<f64>],
) -> Result<Vec<Section>> {
    let (records, thorough) = opening(study, inference.resolution);
    let evidence = study.evidence.with_records(records);
    let is_exact = residuals.iter().all(Vec::is_empty);
    let whiteness = if is_exact {
        let space =
            StateSpace::new(study, &evidence.channels, &evidence.records, inference.resolution)?;
        Whiteness::of(&space, &evidence, &inference.posterior.estimate)?
    } else {
        Whiteness::from_residuals(&study.evidence, residuals)
    };
    let (held_out, pulls) = match thorough.then(|| hold_out(study, &evidence.records, inference)) {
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
    let verdict = match misfit {
        _ if whiteness.spread > 3.0 && !is_thinned => Verdict::DoesNotFit,
        _ if whiteness.is_adequate()
            && (evidence.additions.is_empty() || !evidence.additions.evident) =>
        {
            Verdict::Fits
        }
        Some(misfit) if misfit > TOLERABLE => Verdict::DoesNotFit,
        _ if inference.warnings.iter().any(|warning| warning.code == "at-bound") => {
            Verdict::DoesNotFit
        }
        _ => Verdict::Approximate,
    };
    let rows = stops(&evidence.records);
    let findings = section::Findings { study, whiteness, held_out, misfit, verdict, rows };
    findings.record(inference);
    Ok([findings.section(inference)].into_iter().chain(pulls).collect())
}

fn hold_out(
    study: &Study,
    records: &[Record],
    inference: &Inference,
) -> Result<(HeldOut, Section)> {
    Ok((
        HeldOut::new(study, records, inference)?,
        discrepancy::section(study, &records[0], inference)?,
    ))
}

impl section::Findings<'_> {
    fn record(&self, inference: &mut Inference) {
        let (HeldOut { sensors, final_block, .. }, checks) =
            (&self.held_out, &mut inference.checks);
        checks.insert("verdict".into(), json!(self.verdict));
        checks.insert("whiteness".into(), json!(self.whiteness));
        for (key, scores) in [("held_out_sensors", sensors), ("held_out_final_block", final_block)]
        {
            checks.extend((!scores.is_empty()).then(|| (key.into(), json!(scores))));
        }
        checks.extend(self.misfit.map(|misfit| ("misfit".into(), misfit.into())));
        checks.extend(self.held_out.coverage().map(|share| ("coverage".into(), share.into())));
        let warnings = self.warnings(inference);
        inference.warnings.splice(0..0, warnings);
    }
}
