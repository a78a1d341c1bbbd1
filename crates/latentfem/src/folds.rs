//! `method.fold`: a fit without one block of its readings, scored on how well it predicts them.

use std::collections::HashMap;
use std::f64::consts::TAU;

use serde_json::json;

use crate::Outcome;
use crate::error::{Fault, Result};
use crate::infer::Z95;
use crate::input::Study;
use crate::linalg::mean;

/// The values that were hidden, by run, time and channel.
pub(crate) struct Fold(HashMap<(usize, u64, usize), Vec<f64>>);

impl Fold {
    /// Each run loses a block of its readings, in order of time. Runs too short for that take turns.
    pub fn hide(study: &mut Study) -> Result<Option<Self>> {
        let Some([fold, folds]) = study.method().fold.map(|own| own.map(|count| count.0)) else {
            return Ok(None);
        };
        let refuse = |message| Err(Fault::Unsuited(message).at_key(&["method", "fold"]));
        if folds < 2 || fold > folds {
            return refuse("give the block to hold out, then the number of blocks, as in [2, 5]");
        } else if study.has_video() {
            return refuse("a video fit holds out frames of its own; remove this key");
        }
        let mut hidden = HashMap::<_, Vec<_>>::new();
        for record in &mut study.evidence.records {
            let (count, readings) = (record.count(), Vec::from_iter(record.readings()));
            let present =
                readings.into_iter().zip(&mut record.values).filter(|own| !own.1.is_nan());
            for (index, ((stop, channel, value), kept)) in present.enumerate() {
                let block = if count < folds { record.run % folds } else { index * folds / count };
                if block + 1 == fold {
                    hidden
                        .entry((record.run, record.times[stop].to_bits(), channel))
                        .or_default()
                        .push(value);
                    *kept = f64::NAN;
                }
            }
        }
        if hidden.is_empty() {
            return refuse("this block holds no readings; use fewer blocks");
        }
        Ok(Some(Self(hidden)))
    }

    /// Adds `checks.fold` to the summary, and the hidden readings to the predictions, as left out.
    pub fn score(mut self, outcome: &mut Outcome) {
        if let Some(predictions) = &mut outcome.predictions {
            predictions.rejected.extend(self.0.iter().map(|(key, values)| (*key, values[0])));
        }
        let (mut misses, mut sds) = (vec![], vec![]);
        for own in outcome.predictions.iter().flat_map(|predictions| &predictions.runs) {
            for (index, (stop, channel, _)) in own.record.readings().enumerate() {
                let key = (own.record.run, own.record.times[stop].to_bits(), channel);
                for value in self.0.remove(&key).into_iter().flatten() {
                    misses.push(value - own.means[index]);
                    sds.push(own.sds[index]);
                }
            }
        }
        let average = |of: fn(f64, f64) -> f64| {
            mean(misses.iter().zip(&sds).map(|(&miss, &sd)| of(miss, sd)))
        };
        let scores = json!({
            "readings": misses.len(),
            "rms_error": average(|miss, _| miss * miss).sqrt(),
            "coverage": average(|miss, sd| f64::from(miss.abs() <= Z95 * sd)),
            "log_score": average(|miss, sd| -0.5 * ((miss / sd).powi(2) + (TAU * sd * sd).ln())),
        });
        outcome.summary.checks.insert("fold".into(), scores);
    }
}
