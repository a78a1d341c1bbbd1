//! How well training went, and what kind of uncertainty the result holds.

use latentfem_lang::{Problem, Unknown};
use latentfem_pinn::{Losses, Solution, UNSOLVED, Uncertainty};
use latentfem_report::{Block, Chart, DARK_GREY, Section, Series, Style, Table, number};
use serde_json::{Map, Value, json};

use crate::infer::{Posterior, Z95};
use crate::input::Study;
use crate::linalg::mean;
use crate::output::{Lead, Predictions};
use crate::{Summary, Warning};

pub(super) fn lead(uncertainty: Uncertainty) -> Lead {
    match uncertainty {
        Uncertainty::None | Uncertainty::RandomInputs => Lead::Solution,
        Uncertainty::Posterior => Lead::Posterior,
        Uncertainty::Variability => Lead::Variability,
    }
}

/// The share of the readings that lie within their bands, widened by a share of the readings' own
/// sd, if there are enough to tell.
fn coverage(predictions: &Predictions, slack: f64) -> Option<f64> {
    let rows = predictions
        .runs
        .iter()
        .flat_map(|run| run.record.values.iter().zip(&run.means).zip(&run.sds));
    let rows = Vec::from_iter(rows.filter(|((value, _), _)| !value.is_nan()));
    let size = crate::linalg::variance(rows.iter().map(|((value, _), _)| **value)).sqrt();
    let inside = rows
        .iter()
        .map(|&((value, mean), sd)| f64::from((value - mean).abs() <= Z95 * sd + slack * size));
    (rows.len() >= 10 && size > 0.0).then(|| mean(inside))
}

pub(super) fn checks(
    solution: &Solution,
    predictions: Option<&Predictions>,
) -> (Map<String, Value>, Vec<Warning>) {
    let (found, coverage) = (&solution.diagnostics, |slack| coverage(predictions?, slack));
    let late = &found.losses[found.losses.len() * 9 / 10..];
    let neural = json!({
        "iterations": found.iterations,
        "weights": solution.nets.iter().map(|net| net.mlp.size()).sum::<usize>(),
        "time_windows": solution.nets.len(),
        "residual": found.residual,
        "change": found.change,
        "shift": found.shift,
        "inflation": found.inflation,
        "coverage": coverage(0.0),
        "discriminator_loss": mean(late.iter().map(|own| own.discriminator)),
    });
    let mut warnings = vec![];
    let signs = [
        (Some(found.residual), UNSOLVED, "the equations' residual, over their terms, is"),
        (found.change, 0.05, "the last widening changed the fields by a share of"),
        (found.shift, 5.0, "the last widening moved the result, in standard deviations, by"),
    ];
    let failed = |(value, limit, sign): (Option<f64>, f64, &'static str)| {
        Some((value.filter(|&own| own > limit)?, sign))
    };
    if let Some((value, sign)) = signs.into_iter().find_map(failed) {
        let message = format!(
            "the networks had not settled when training ended: {sign} {}; give larger method.neural.hidden and iterations, or use method.engine = \"fem\"",
            number(value, 2)
        );
        warnings.push(Warning::new("not-converged", message));
    }
    if found.misfit {
        let message = "the readings depart from the model by more than noise; look for a missing term, or use method.engine = \"fem\", which allows for model error";
        warnings.push(Warning::new("model-does-not-fit", message));
    }
    if let Some(share) = coverage(0.02)
        .filter(|&share| share < 0.7 && solution.uncertainty == Uncertainty::Variability)
    {
        let remedy = match found.losses.is_empty() {
            true => "if they are noisy readings of one solution, add `+ noise()` to their model",
            false => "leave method.neural.optimiser and entropy_weight unset",
        };
        let message = format!(
            "the generator's band holds only {:.0}% of the readings; {remedy}",
            100.0 * share
        );
        warnings.push(Warning::new("mode-collapse", message));
    }
    let checks = [("uncertainty".into(), json!(solution.uncertainty)), ("neural".into(), neural)];
    (checks.into_iter().collect(), warnings)
}

/// The value of the unknown that sets another answer furthest apart from the estimate.
fn difference(problem: &Problem, posterior: &Posterior, other: &[f64]) -> Option<String> {
    let apart = |index: usize| {
        let [low, high] =
            posterior.intervals[index].filter(|_| !problem.unknowns[index].prior.is_noise())?;
        Some((index, (other[index] - posterior.estimate[index]).abs() / (high - low)))
    };
    let (index, _) = (0..other.len()).filter_map(apart).max_by(|a, b| a.1.total_cmp(&b.1))?;
    Some(format!("{} = {}", problem.unknowns[index].name, number(other[index], 3)))
}

/// The codes of the warnings that `of_constants` gives.
pub(super) const OF_CONSTANTS: [&str; 3] = ["at-bound", "inseparable", "several-modes"];

/// What the readings leave open of the constants. An `alias` is an answer with other fields.
pub(super) fn of_constants(
    study: &Study,
    solution: &Solution,
    posterior: &Posterior,
    alias: Option<Vec<f64>>,
) -> Vec<Warning> {
    let (problem, draws) = (study.problem(), posterior.sample.iter().enumerate());
    let (rivals, own): (Vec<_>, Vec<_>) = draws.partition(|draw| solution.is_rival(draw.0));
    let mut warnings = posterior.at_bounds(problem);
    let message = if let Some(alias) = alias {
        difference(problem, posterior, &alias).map(|other| format!(
            "the data fit about as well or better with {other}; the intervals of the constants span both answers, but the fields hold only the estimate's; narrow the prior, or add readings between these"
        ))
    } else {
        // A lesser share leaves a 95% interval as it was.
        let rival = rivals.first().filter(|_| rivals.len() > own.len() / 50);
        let sample = own.into_iter().map(|draw| draw.1.clone()).collect();
        let is_named = |own: &Unknown| study.file.parameters.contains_key(&own.name);
        warnings.extend(Posterior { sample, ..Posterior::default() }.tied(problem, is_named));
        rival.and_then(|rival| difference(problem, posterior, rival.1)).map(|other| format!(
            "the data fit about as well with {other}; the intervals span both answers, and a narrower prior would choose one"
        ))
    };
    warnings.extend(message.map(|message| Warning::new("several-modes", message)));
    warnings
}

fn losses(losses: &[Losses]) -> [Block; 2] {
    let x = Vec::from_iter(losses.iter().map(|own| own.round as f64));
    let series = |label: &str, colour, value: fn(&Losses) -> f64| Series {
        label: label.into(),
        x: x.clone(),
        y: losses.iter().map(value).collect(),
        colour,
        ..Series::default()
    };
    let chart = |title: &str, log_y, series| {
        Block::Chart(Chart { log_y, ..Chart::new(title, ["round", "loss"], series) })
    };
    let ideal = Series { style: Style::Dashed, ..series("ln 4", DARK_GREY, |_| 4f64.ln()) };
    let of_generator =
        vec![series("physics", 1, |own| own.physics), series("encoder", 2, |own| own.encoder)];
    [
        chart(
            "The discriminator's loss",
            false,
            vec![series("discriminator", 0, |own| own.discriminator), ideal],
        ),
        chart("The generator's other losses", true, of_generator),
    ]
}

pub(super) fn section(solution: &Solution, summary: &Summary) -> Section {
    let labels = [
        ("weights", "Weights"),
        ("iterations", "Iterations"),
        ("time_windows", "Stretches of time, each with its network"),
        ("residual", "Residual of the equations, over the size of their terms"),
        ("change", "Relative change at the last widening"),
        ("shift", "Change at the last widening, in standard deviations"),
        ("inflation", "Factor on the intervals, for residuals unlike noise"),
        ("coverage", "Share of the readings within their bands"),
        ("discriminator_loss", "The discriminator's last loss (ideally ln 4 = 1.386)"),
    ];
    let row = |(key, label): (&str, &str)| {
        let value = &summary.checks["neural"][key];
        Some(vec![
            label.into(),
            if value.is_u64() { value.to_string() } else { number(value.as_f64()?, 4) },
        ])
    };
    let mut blocks = vec![Block::Table(Table {
        header: vec![],
        rows: labels.into_iter().filter_map(row).collect(),
    })];
    if solution.diagnostics.losses.len() > 1 {
        blocks.extend(losses(&solution.diagnostics.losses));
    }
    Section { heading: "Training and checks".into(), text: String::new(), blocks }
}
