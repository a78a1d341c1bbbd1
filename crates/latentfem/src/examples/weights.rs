//! The adversarial recipe under each pair of its two weights.

use latentfem_report::{Block, Table, number};
use rayon::prelude::*;

use super::add_section;
use crate::error::Result;
use crate::linalg::mean;
use crate::{Options, Outcome, Problem, fit};

const ENTROPY: [f64; 4] = [1.0, 1.5, 2.0, 5.0];
const PHYSICS: [f64; 4] = [0.0, 1.0, 2.0, 5.0];

/// KL(found ‖ reference) between normal fits to the marginals, averaged over the places.
fn divergence(found: &Outcome, reference: &Outcome) -> f64 {
    let [a, b, s, r] = [(found, "mean"), (reference, "mean"), (found, "sd"), (reference, "sd")]
        .map(|(outcome, layer)| {
            &outcome.fields.layer(layer)[0][outcome.fields.layouts[0].columns.clone()]
        });
    let one = |i: usize| {
        (r[i] / s[i]).ln() + (s[i].powi(2) + (a[i] - b[i]).powi(2)) / (2.0 * r[i].powi(2)) - 0.5
    };
    mean((0..a.len()).map(one))
}

pub(super) fn compare(problem: &Problem, options: &Options) -> Result<Outcome> {
    let mut outcome = fit(problem, options)?;
    let options = &Options { checkpoint: None, progress: false, ..options.clone() };
    let reference = fit(&Problem::from_text(super::find("ode-random")?.problem, ""), options)?;
    let pairs = Vec::from_iter(
        PHYSICS.iter().flat_map(|physics| ENTROPY.map(|entropy| (entropy, physics))),
    );
    let score = |(entropy, physics): (f64, &f64)| {
        let settings = [
            format!("method.neural.entropy_weight={entropy}"),
            format!("method.neural.physics_weight={physics}"),
        ];
        let own = fit(&settings.into_iter().fold(problem.clone(), Problem::set), options)?;
        let loss = own.summary.checks["neural"]["discriminator_loss"].as_f64();
        Ok([divergence(&own, &reference), loss.unwrap_or(f64::NAN)])
    };
    let scores: Vec<[f64; 2]> =
        pairs.into_par_iter().with_max_len(1).map(score).collect::<Result<_>>()?;
    let table = |which: usize, title: &str| {
        let header = [title.into()]
            .into_iter()
            .chain(ENTROPY.map(|weight| format!("λ = {weight}")))
            .collect();
        let row = |(weight, scores): (&f64, &[[f64; 2]])| {
            [format!("β = {weight}")]
                .into_iter()
                .chain(scores.iter().map(|own| number(own[which], 3)))
                .collect()
        };
        Block::Table(Table {
            header,
            rows: PHYSICS.iter().zip(scores.chunks(ENTROPY.len())).map(row).collect(),
        })
    };
    let text = "λ weighs the entropy bound, which 1 turns off, and β the physics. The divergence is from the \
                solution with the ends' true distribution. A discriminator that cannot tell the generator \
                from the readings has a loss of ln 4 = 1.386.";
    let blocks = vec![table(0, "Mean KL divergence"), table(1, "Discriminator's loss")];
    add_section(&mut outcome, "The two weights", text, blocks);
    outcome.summary.checks.insert(
        "weights".into(),
        serde_json::json!(scores.chunks(ENTROPY.len()).collect::<Vec<_>>()),
    );
    Ok(outcome)
}
