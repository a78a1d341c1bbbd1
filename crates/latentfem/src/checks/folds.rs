//! `method.fold`: a fit without one block of its readings, scored on how well it predicts them.

use std::collections::HashMap;
use std::f64::consts::TAU;

use serde_json::json;

use super::held_out::{Guess, Trace, rms};
use crate::Outcome;
use crate::error::{Fault, Result};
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
        let mut trace = Trace::default();
        for own in outcome.predictions.iter().flat_map(|predictions| &predictions.runs) {
            for (index, (stop, channel, _)) in own.record.readings().enumerate() {
                let (record, time) = (own.record.run, own.record.times[stop]);
                let (mean, sd) = (own.means[index], own.sds[index]);
                let hidden = self.0.remove(&(record, time.to_bits(), channel)).unwrap_or_default();
                let guess =
                    |reading| Guess { record, index, time, reading, mean, sd, ..Guess::default() };
                trace.0.extend(hidden.into_iter().map(guess));
            }
        }
        let log_density = |&Guess { reading, mean, sd, .. }: &Guess| {
            -0.5 * (((reading - mean) / sd).powi(2) + (TAU * sd * sd).ln())
        };
        let scores = json!({
            "readings": trace.0.len(),
            "rms_error": rms(trace.errors()),
            "coverage": trace.coverage(),
            "log_score": mean(trace.0.iter().map(log_density)),
        });
        outcome.summary.checks.insert("fold".into(), scores);
    }
}
