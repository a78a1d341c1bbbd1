//! What a measured input brings with it: noise of its own, and gaps.

use latentfem_lang::{Expr, Formula, Kinds, Symbol};

use super::additions::Additions;
use super::roughness;
use crate::Warning;
use crate::error::Result;
use crate::infer::{Inference, beginnings};
use crate::input::{Input, Record, Study};
use crate::linalg::quantile;
use crate::output::moment;
use crate::statespace::StateSpace;

/// The rows on which a boundary's noise is judged.
const MOST_ROWS: usize = 2000;

impl Inference {
    /// The log likelihood of these records at the estimates.
    pub(super) fn judge(&self, study: &Study, records: &[Record]) -> Result<f64> {
        StateSpace::new(study, &study.evidence.channels, records, self.resolution)?
            .log_likelihood(&self.posterior.estimate)
    }
}

/// A boundary taken from a column is no more exact than that column. Its noise hardly moves the
/// constants, but near the boundary it is most of the field's error.
pub(super) fn with_noisy_boundaries(study: Study, inference: &Inference) -> Result<Study> {
    let boundaries = study.problem().fields.iter().flat_map(|field| &field.boundaries);
    let noise = |condition: &Formula| {
        let series = condition
            .expr
            .series_in_time()
            .first()
            .copied()
            .filter(|_| !condition.expr.has(Kinds::NOISE))?
            .clone();
        let given = condition.expr.given(&inference.posterior.estimate);
        let source = given.substitute(Kinds::FIELD | Kinds::RUN, &mut |_| Some(Expr::ZERO));
        let knots = series.knots(0).iter().take(MOST_ROWS);
        let values = knots
            .map(|&(time, _)| Some((time, source.at(Symbol::Time, time).number()?)))
            .collect::<Option<Vec<_>>>()?;
        let sd = quantile(roughness(&values), 0.5);
        (values.len() >= 30 && sd > 0.0).then(|| (condition.place.key.clone(), sd))
    };
    let boundary_noise: Vec<_> =
        boundaries.flat_map(|boundary| &boundary.conditions).filter_map(noise).collect();
    if boundary_noise.is_empty() {
        return Ok(study);
    }
    let additions = Additions { boundary_noise, ..study.evidence.additions.clone() };
    let noisy = study.with(study.evidence.clone())?.adding(&additions)?;
    // A column that is rough because it changes fast is no noisier for that.
    let records = &beginnings(&study.evidence.records, MOST_ROWS);
    let exact = inference.judge(&study, records)?;
    Ok(if inference.judge(&noisy, records).is_ok_and(|found| found > exact - 3.0) {
        noisy
    } else {
        study
    })
}

/// Names the first long stretch over which each driving input has no value.
pub(super) fn gaps(study: &Study) -> Vec<Warning> {
    let gap = |input: &Input| {
        let name = &input.series.name;
        let [from, to] = input.long_gap(&study.evidence.records)?.map(|time| moment(study, time));
        let to = to.trim_start_matches("t = ");
        let bands = match study.evidence.bridged.contains_key(name) {
            true => "the bands allow for it to vary there as it does elsewhere",
            false => "a straight line stands in for it and the bands there are too narrow",
        };
        let message = format!(
            "{name} has no values between {from} and {to}, so {bands}; fill it in, or cut the record with domain.t"
        );
        Some(Warning::new("input-gap", message))
    };
    study.drivers().filter_map(gap).collect()
}
