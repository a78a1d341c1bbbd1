//! Whether to trust a result. The worst of its checks and warnings decides.

use std::fmt;

use latentfem_report::number;
use serde::Serialize;
use serde_json::{Map, Value};

use super::Warning;
use crate::checks::TOLERABLE;
use crate::input::Study;
use crate::resolution::Resolution;

/// Fewer readings or hidden frames than this pass any test.
const FEWEST_READINGS: usize = 20;
/// The least share of held-out readings that their 95% bands must hold.
pub(crate) const LEAST_COVERAGE: f64 = 0.85;
const FEWEST_FRAMES: f64 = 10.0;
/// The most error in forecasting hidden frames: over that of a still picture, and over that of
/// their own reconstructions.
const FORECAST_ERRORS: [f64; 2] = [0.75, 1.5];
/// The relative error of a solution, up to which it is accurate, and beyond which it is wrong.
const ERRORS: [f64; 2] = [0.01, 0.1];

/// What each warning means for the result. Any other calls for care.
const CONCERNS: [(&str, Trust, &str); 34] = [
    ("model-does-not-fit", Trust::Distrust, "the model does not fit the readings"),
    ("poor-forecast", Trust::Distrust, "the model does not predict the footage"),
    ("wrong-field", Trust::Distrust, "the field read from the video is wrong"),
    ("noise-absorbs-physics", Trust::Distrust, "the noise is doing the equation's work"),
    ("at-bound", Trust::Distrust, "an estimate is at the end of its prior"),
    ("unfamiliar-footage", Trust::Distrust, "the footage is unlike that of the fit"),
    ("unstable-scheme", Trust::Distrust, "the time steps are unstable"),
    ("mode-collapse", Trust::Distrust, "the bands are far too narrow"),
    ("sampler", Trust::Distrust, "the sampler has not settled"),
    ("not-converged", Trust::Caution, "the solution has not converged"),
    ("coarse-resolution", Trust::Caution, "the mesh or the step is too coarse"),
    ("mesh-dependent-noise", Trust::Caution, "the bands depend on the mesh"),
    ("model-error", Trust::Caution, "the equation as written misses something"),
    ("correlated-errors", Trust::Caution, "the equation as written misses something"),
    ("noise-level", Trust::Caution, "the stated noise levels are off"),
    ("low-coverage", Trust::Caution, "the bands are too narrow"),
    ("variance-dropped", Trust::Caution, "the finest detail is missing"),
    ("undecided", Trust::Caution, "the data leave a constant open"),
    ("inseparable", Trust::Caution, "the data leave a constant open"),
    ("several-modes", Trust::Caution, "another answer fits as well"),
    ("unanchored", Trust::Caution, "the video does not fix the field's sign and scale"),
    ("rough-field", Trust::Caution, "the field read from the video is rough"),
    ("failing-sensor", Trust::Caution, "a sensor is failing"),
    ("few-sensors", Trust::Caution, "the sensors are too few to check each other"),
    ("late-readings", Trust::Caution, "some readings came too late to be used"),
    // The evidence speaks of these, or they do not bear on the result.
    ("unchecked", Trust::Unchecked, ""),
    ("short-footage", Trust::Unchecked, ""),
    ("step-shortened", Trust::Trust, ""),
    ("software-gpu", Trust::Trust, ""),
    ("gpu-unused", Trust::Trust, ""),
    ("gpu-failed", Trust::Trust, ""),
    ("sentinel", Trust::Trust, ""),
    ("spike", Trust::Trust, ""),
    ("input-gap", Trust::Caution, "an input is unknown for a while"),
];

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Trust {
    /// It was tested on what it had not seen, or by refinement, and passed.
    Trust,
    /// Nothing is known against it, but no such test ran.
    Unchecked,
    Caution,
    Distrust,
}

/// Whether to trust a result, in plain words.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub level: Trust,
    pub headline: &'static str,
    pub reason: String,
}

impl fmt::Display for Verdict {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{} {}", self.headline, self.reason)
    }
}

type Checks = Map<String, Value>;
/// What the checks allow at best, and what they found.
type Support = (Trust, String);

pub(crate) fn percent(share: f64) -> String {
    format!("{:.0}%", 100.0 * share)
}

impl Warning {
    /// The best that a result with this warning can be, and why in a few words.
    pub(super) fn concern(&self, checks: &Checks) -> (Trust, &'static str) {
        let known = CONCERNS.iter().find(|concern| concern.0 == self.code);
        let suspects = checks.get("suspect_readings").and_then(Value::as_array);
        let were_used = suspects.into_iter().flatten().any(|own| own["left_out"] == false);
        match known {
            Some(("sentinel" | "spike", ..)) if were_used => {
                (Trust::Caution, "suspect readings were used")
            }
            // Elements say how far off they are, and networks cannot.
            Some(("not-converged", _, why)) if checks.contains_key("neural") => {
                (Trust::Distrust, why)
            }
            Some(&(_, level, why)) => (level, why),
            None => (Trust::Caution, "there is a warning to read"),
        }
    }
}

impl Verdict {
    pub(super) fn new(command: &str, study: &Study, checks: &Checks, warnings: &[Warning]) -> Self {
        let has_data = command != "simulate" && study.evidence.readings() > 0;
        let (best, found) = match command {
            "predict" | "update" if has_data || !study.is_neural() => {
                let found = "It rests on an earlier fit, and carries any warnings from that. It was not itself tested.";
                (Trust::Unchecked, found.into())
            }
            _ if study.is_neural() => of_networks(&checks["neural"], has_data),
            "simulate" => of_elements(study, checks),
            _ if study.has_video() => of_video(checks),
            _ => of_sensors(checks, study.evidence.readings()),
        };
        let mut concerns = Vec::from_iter(warnings.iter().map(|warning| warning.concern(checks)));
        concerns.sort_by_key(|&(level, _)| std::cmp::Reverse(level));
        let level = concerns.first().map_or(best, |worst| worst.0.max(best));
        let whys = concerns.iter().map(|concern| concern.1).filter(|why| !why.is_empty());
        let whys = Vec::from_iter(indexmap::IndexSet::<_>::from_iter(whys).into_iter().take(3));
        let found = match warnings.iter().any(|warning| warning.code == "unanchored") {
            true => {
                format!("{} {found}", crate::video::what_scale_affects(study)).trim_start().into()
            }
            false => found,
        };
        let reason = match whys.join("; ") {
            whys if whys.is_empty() => found,
            whys => format!("{}{}. {found}", whys[..1].to_uppercase(), &whys[1..]),
        };
        let headline = match level {
            Trust::Trust if has_data => "This result can be trusted.",
            Trust::Trust => "This solution of the equation can be trusted.",
            Trust::Unchecked => "This result is not fully checked.",
            Trust::Caution => "Use this result with care.",
            Trust::Distrust => "Do not trust this result.",
        };
        Self { level, headline, reason }
    }
}

/// Of some things that were hidden.
fn by_coverage(share: f64, things: &str) -> Support {
    let (level, only) =
        if share >= LEAST_COVERAGE { (Trust::Trust, "") } else { (Trust::Caution, "only ") };
    (level, format!("Of the {things}, {only}{} fell in their 95% bands.", percent(share)))
}

fn by_error(error: f64) -> Trust {
    match error {
        _ if error <= ERRORS[0] => Trust::Trust,
        _ if error <= ERRORS[1] => Trust::Caution,
        _ => Trust::Distrust,
    }
}

fn of_sensors(checks: &Checks, readings: usize) -> Support {
    let (level, errors) = match checks.get("verdict").and_then(Value::as_str) {
        Some("fits") if readings >= FEWEST_READINGS => {
            (Trust::Trust, "The model's errors look like noise.")
        }
        Some("approximate") => {
            (Trust::Caution, "The model is approximate, and the intervals allow for that.")
        }
        Some("does-not-fit") => {
            let misfit = checks.get("misfit").and_then(Value::as_f64);
            let found = match misfit.filter(|&share| share > TOLERABLE) {
                Some(share) => {
                    format!("Hidden readings were off by {} of how much they vary.", percent(share))
                }
                None => "Its errors are more than noise.".into(),
            };
            return (Trust::Distrust, found);
        }
        _ => return (Trust::Unchecked, "There are too few readings to test the model.".into()),
    };
    let scores =
        ["held_out_sensors", "held_out_final_block"].map(|key| checks.get(key)?.as_array());
    let scores = scores.into_iter().flatten().flatten();
    let count: u64 = scores.filter_map(|score| score["readings"].as_u64()).sum();
    let (hidden, found) = match checks.get("coverage").and_then(Value::as_f64) {
        Some(share) => by_coverage(share, &format!("{count} readings hidden as a test")),
        None => (Trust::Unchecked, "It was not tested on hidden readings.".into()),
    };
    (level.max(hidden), format!("{errors} {found}"))
}

fn of_video(checks: &Checks) -> Support {
    let figure = |key: &str| checks.get("held_out_frames")?[key].as_f64();
    let keys = ["frames", "forecast", "persistence", "mean_frame", "reconstruction", "coverage"];
    let figures = keys.map(figure);
    let [Some(frames), Some(forecast), Some(last), Some(mean), Some(floor), Some(coverage)] =
        figures
    else {
        return (Trust::Unchecked, "No frames were hidden and forecast as a test.".into());
    };
    let ratio = forecast / last.min(mean);
    let (skill, remark) = match ratio {
        1.0.. => (Trust::Distrust, ""),
        _ if ratio > FORECAST_ERRORS[0] => (Trust::Caution, ", which proves little"),
        _ if forecast > FORECAST_ERRORS[1] * floor => {
            (Trust::Caution, ", but the equation leaves part of the motion unexplained")
        }
        _ if frames < FEWEST_FRAMES => (Trust::Unchecked, ", but they are too few to tell much"),
        _ => (Trust::Trust, ""),
    };
    let (level, inside) = by_coverage(coverage, "values read from them");
    let found = format!(
        "Frames hidden from the fit were forecast with an error {} as large as that of guessing that nothing moves{remark}. {inside}",
        percent(ratio)
    );
    (level.max(skill), found)
}

const NO_DATA: &str = "No data test the equation itself.";

fn of_elements(study: &Study, checks: &Checks) -> Support {
    let error = checks.get("discretisation_error").and_then(|error| error["mean"].as_f64());
    let is_refined = Resolution::open_directions(study) == Resolution::directions(study);
    match error {
        Some(error) if is_refined => {
            let size = number(error, 1);
            (by_error(error), format!("Refinement puts its relative error near {size}. {NO_DATA}"))
        }
        _ if is_refined => (Trust::Unchecked, format!("Its error was not measured. {NO_DATA}")),
        _ => {
            let found = format!("The error of the stated mesh or step was not measured. {NO_DATA}");
            (error.map_or(Trust::Unchecked, by_error).max(Trust::Unchecked), found)
        }
    }
}

fn of_networks(found: &Value, has_data: bool) -> Support {
    let residual = number(found["residual"].as_f64().unwrap_or(f64::NAN), 1);
    let solved = format!("The equations' residual is {residual} of the size of their terms");
    match found["change"].as_f64() {
        _ if has_data => {
            (Trust::Unchecked, format!("{solved}. No readings were hidden as a test."))
        }
        Some(change) => {
            let size = number(change, 1);
            let found = format!(
                "{solved}, and wider networks changed the fields by {size} of theirs. {NO_DATA}"
            );
            (by_error(change), found)
        }
        None => (
            Trust::Unchecked,
            format!("{solved}. No wider network was tried, which would show the error. {NO_DATA}"),
        ),
    }
}

#[test]
fn a_video_is_trusted_only_if_its_forecast_nears_the_best_that_the_networks_can_draw() {
    let cases = [
        ([160.0, 0.07, 0.95], Trust::Trust),
        ([4.0, 0.07, 0.95], Trust::Unchecked),
        ([160.0, 0.07, 0.7], Trust::Caution),
        ([160.0, 0.15, 0.95], Trust::Caution),
        ([160.0, 0.31, 0.95], Trust::Distrust),
    ];
    for ([frames, forecast, coverage], level) in cases {
        let checks = serde_json::json!({ "held_out_frames": {
            "frames": frames, "forecast": forecast, "coverage": coverage,
            "persistence": 0.4, "mean_frame": 0.3, "reconstruction": 0.06,
        }});
        assert_eq!(of_video(checks.as_object().unwrap()).0, level, "{checks}");
    }
    assert_eq!(of_video(&Checks::new()).0, Trust::Unchecked);
}
