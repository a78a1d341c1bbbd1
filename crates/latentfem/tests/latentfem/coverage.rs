//! A small part of the coverage study in `examples/coverage`.

#[path = "../../examples/coverage/trials.rs"]
#[allow(dead_code)]
mod trials;

use trials::{Truth, measure};

#[test]
fn intervals_and_bands_hold_the_truth_whether_or_not_the_model_is_right() {
    for (truth, sets, least) in
        [(Truth::Forced, 24, 0.87), (Truth::Loss, 12, 0.8), (Truth::Drift, 12, 0.8)]
    {
        let found = measure(truth, 5000..5000 + sets);
        assert!(found.held > least && found.field_held > least, "{truth:?}: {found:?}");
        assert!(
            found.width < 0.05 && found.score < found.prior_score / 3.0,
            "{truth:?}: {found:?}"
        );
        assert_eq!(found.extended > 0.5, truth != Truth::Forced, "{truth:?}: {found:?}");
    }
}
