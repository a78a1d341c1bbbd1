//! Suspect readings in words, and in the summary.

use indexmap::IndexMap;
use latentfem_report::number;
use serde_json::{Value, json};

use super::suspects::{Item, Kind, Source, Suspects};
use crate::Warning;
use crate::checks::sensor_name;
use crate::infer::Inference;
use crate::input::Study;
use crate::output::moment;

/// The key of `checks` that lists them.
pub(super) const LIST: &str = "suspect_readings";

impl Suspects {
    /// Adds these to the suspects that an inference names.
    pub(super) fn report(&self, study: &Study, left_out: bool, inference: &mut Inference) {
        let (warnings, entries) = self.describe(study, left_out);
        inference.warnings.retain(|known| !warnings.contains(known));
        inference.warnings.splice(0..0, warnings);
        if let Value::Array(list) = inference.checks.entry(LIST).or_insert(json!([])) {
            list.extend(entries);
        }
    }

    /// A warning and an entry of `checks` for each column and kind of fault.
    pub(super) fn describe(&self, study: &Study, left_out: bool) -> (Vec<Warning>, Vec<Value>) {
        let mut groups = IndexMap::<_, Vec<Item>>::new();
        for (&(source, kind), items) in &self.0 {
            let erratic = kind == Kind::Spike && self.0.contains_key(&(source, Kind::Erratic));
            let name = match source {
                Source::Input(input) => study.evidence.inputs[input].series.name.clone(),
                Source::Channel(channel) => sensor_name(study, channel),
            };
            let key = (
                name,
                matches!(source, Source::Input(_)),
                if erratic { Kind::Erratic } else { kind },
            );
            groups.entry(key).or_default().extend(items);
        }
        let describe = |((name, is_input, kind), mut items): ((String, bool, Kind), Vec<Item>)| {
            items.sort_by(|a, b| a.time.total_cmp(&b.time));
            let (count, value) = (items.len(), number(items[0].value, 5));
            let when = match study.is_timed() {
                true => format!(" at {}", moment(study, items[0].time)),
                false => String::new(),
            };
            let (code, fault) = match kind {
                Kind::Sentinel => (
                    "sentinel",
                    format!("has values far from all its others, the first {value}{when}"),
                ),
                Kind::Spike => ("spike", format!("has spikes, the first {value}{when}")),
                Kind::Stuck => ("failing-sensor", format!("sticks at {value}{when}")),
                Kind::Erratic => {
                    ("failing-sensor", "is failing: it jumps about erratically".into())
                }
                Kind::Discordant => (
                    "failing-sensor",
                    "contradicts the other sensors: it is failing or misplaced, or the model is wrong near it".into(),
                ),
            };
            let action = match (left_out, is_input) {
                (true, true) => "replaced by interpolation",
                (true, false) => "left out",
                (false, _) => "used all the same, because the model is fitted as written",
            };
            let readings = if count == 1 { "reading was" } else { "readings were" };
            let times: Vec<f64> = items.iter().take(100).map(|item| item.time).collect();
            (
                Warning::new(code, format!("{name} {fault}; {count} {readings} {action}")),
                json!({ "sensor": name, "kind": kind, "count": count, "first_times": times, "left_out": left_out }),
            )
        };
        groups.into_iter().map(describe).unzip()
    }
}
