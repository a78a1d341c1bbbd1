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

use crate::error::Result;
use crate::guard::SensorId;
use crate::infer::{Inference, beginnings};
use crate::input::{Record, Site, Study, describe_site};
use crate::statespace::StateSpace;

/// Longer records are judged on their beginning.
const MOST_STOPS: usize = 5000;
/// As stops × states².
const MOST_WORK: f64 = 5e7;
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

/// Adds the checks and their warnings to an inference, and puts them in words.
pub(crate) fn run(study: &Study, inference: &mut Inference) -> Result<Vec<Section>> {
    let (thorough, all) = (study.method().checks != Some(false), &study.evidence.records);
    let stops: usize = all.iter().map(|record| record.times.len()).sum();
    let quick = !thorough && study.problem().unknowns.is_empty();
    let states = study.system().size(inference.resolution.cells) as f64;
    let most = ((MOST_WORK / (states * states)) as usize).clamp(200, MOST_STOPS);
    let records = beginnings(all, if quick { (stops / 25).clamp(100, most) } else { most });
    let evidence = study.evidence.with_records(records.iter().map(Record::present).collect());
    let space =
        StateSpace::new(study, &evidence.channels, &evidence.records, inference.resolution)?;
    let whiteness = Whiteness::of(&space, &evidence, &inference.posterior.estimate)?;
    let held_out = match thorough {
        true => HeldOut::new(study, &evidence.records, inference)?,
        false => HeldOut::default(),
    };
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
    let findings = section::Findings { study, whiteness, held_out, misfit, verdict };
    findings.record(inference);
    let mut sections = vec![findings.section(inference)];
    if thorough {
        sections.push(discrepancy::section(study, &evidence.records[0], inference)?);
    }
    Ok(sections)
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
