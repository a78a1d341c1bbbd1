mod approximate;
mod cases;
mod chaos;
mod extremes;
mod oracle;
mod posterior;
mod refusals;
mod slopes;

/// Within `tolerance` of the truth, or of its size if that is above one.
#[track_caller]
fn assert_close(found: f64, truth: f64, tolerance: f64) {
    assert!(
        (found - truth).abs() <= tolerance * truth.abs().max(1.0),
        "{found:e} is not {truth:e}"
    );
}
