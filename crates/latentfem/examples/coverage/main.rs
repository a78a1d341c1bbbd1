//! How often the 95% intervals of `fit` hold the truth, with right and wrong models.
//!
//! `cargo run --release --example coverage -- [DATA_SETS] [FIRST_SEED] [TRUTH...]`

mod trials;

use trials::{Figures, Truth, measure};

fn main() {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let number = |index: usize, default| {
        arguments.get(index).map_or(default, |text| text.parse().expect("a whole number"))
    };
    let (count, first, chosen) =
        (number(0, 200), number(1, 0), arguments.get(2..).unwrap_or_default());
    println!(
        "| Truth | D held | Width / prior's | Field held | Band width | Interval score | Physics-only score | Model extended |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for truth in
        [Truth::Forced, Truth::Quiet, Truth::Loss, Truth::Drift, Truth::Ramp, Truth::Source]
    {
        if chosen.is_empty()
            || chosen.iter().any(|name| name.eq_ignore_ascii_case(&format!("{truth:?}")))
        {
            let Figures { held, width, field_held, field_width, score, prior_score, extended } =
                measure(truth, first..first + count);
            let [held, width, field_held, extended] =
                [held, width, field_held, extended].map(|share| format!("{:.1}%", 100.0 * share));
            println!(
                "| {truth:?} | {held} | {width} | {field_held} | {field_width:.3} | {score:.3} | {prior_score:.3} | {extended} |"
            );
        }
    }
}
