//! The checks' section of the report.

use latentfem_report::{Block, Chart, Level, Notice, Section, Series, Style, Table, number};

use super::findings::Findings;
use super::held_out::{Guess, Misfit};
use super::scores::Score;
use super::{TOLERABLE, Verdict, Whiteness};
use crate::infer::{Inference, stops};
use crate::output::{LEAST_COVERAGE, band, percent};
use crate::statespace::Choice;

const MOST_ROWS: usize = 24;

impl Findings<'_> {
    /// Each test, passed or not.
    fn tests(&self, inference: &Inference) -> Vec<Notice> {
        let Whiteness { spread, correlation, white, calibrated, .. } = self.whiteness;
        let failed = if self.verdict == Verdict::DoesNotFit { Level::Bad } else { Level::Caution };
        let test = |passed, heading: &str, text| Notice {
            level: if passed { Level::Good } else { failed },
            heading: heading.into(),
            text,
        };
        let added = self.additions(inference);
        let has = if white { "no pattern" } else { "a pattern" };
        let with = if added.is_empty() { "They" } else { "With the added terms they" };
        let safe = match spread < 1.0 && !calibrated {
            true => " Smaller errors do no harm: the bands are then wider than they need be.",
            false => "",
        };
        let mut tests = vec![
            test(
                calibrated || spread < 1.0,
                "Size of the errors.",
                format!(
                    "In predicting the next reading, they are {spread:.2} times what the model expects.{safe}"
                ),
            ),
            test(
                white,
                "Pattern in the errors.",
                format!(
                    "{with} show {has}; the correlation from one to the next is {correlation:.2}."
                ),
            ),
        ];
        if !added.is_empty() {
            let need = if self.verdict == Verdict::Fits { "hint at" } else { "call for" };
            let text =
                format!("The readings {need} more, so the fit allows for {}.", added.join("; "));
            tests.push(test(self.verdict == Verdict::Fits, "The equation as written.", text));
        }
        tests.extend(self.misfit.map(|misfit| {
            let is_small = misfit.share <= TOLERABLE;
            let remark = match self.verdict {
                _ if is_small => format!("up to {} passes", percent(TOLERABLE)),
                Verdict::Fits => "the model's own noise accounts for that".into(),
                _ => format!("more than {} fails", percent(TOLERABLE)),
            };
            let text = format!(
                "At a typical sensor they were {}, apart from noise and a steady offset; {remark}.",
                misfit.in_words()
            );
            test(is_small || self.verdict == Verdict::Fits, "Error on hidden readings.", text)
        }));
        let heading = "Bands on hidden readings.";
        tests.push(match self.held_out.coverage() {
            Some(share) => {
                let text = format!("{} fell in their 95% bands. This shows whether the bands are wide enough, and says nothing of how large the errors are.", percent(share));
                test(share >= LEAST_COVERAGE, heading, text)
            }
            None => Notice { level: Level::Unknown, ..test(false, heading, "This test was not run.".into()) },
        });
        tests
    }

    /// The rows from which readings were hidden.
    fn extent(&self) -> String {
        match (self.held_out.rows, stops(&self.study.evidence.records)) {
            (rows, all) if rows >= all => "over the whole record".into(),
            (rows, all) if self.held_out.is_beginning => {
                format!("in the first {rows} of the {all} rows")
            }
            (rows, all) => format!("in {rows} rows spread over all {all}"),
        }
    }

    /// What else bears on how the estimates should be read.
    fn remarks(&self, inference: &Inference) -> Vec<String> {
        let mut lines = vec![];
        let choice = Choice::of(self.study, inference.resolution.cells);
        if choice != Choice::Exact {
            let kept =
                inference.checks["filter"]["variance_kept"].as_f64().filter(|&kept| kept < 1.0);
            let kept = kept.map(|kept| {
                format!(" No truncation kept less than {:.2}% of a variance.", 100.0 * kept)
            });
            lines.push(format!(
                "The estimates come from {}.{}",
                choice.describe(self.study),
                kept.unwrap_or_default()
            ));
        }
        let (used, all) = (
            inference.checks.get("readings_for_parameters").and_then(|used| used.as_u64()),
            self.study.evidence.readings(),
        );
        if let Some(used) = used.filter(|&used| 3 * used < 2 * all as u64) {
            lines.push(format!("The parameters come from {used} of the {all} readings, spaced at the pace of the signal or cut short for time. The fields use them all."));
        }
        if inference.checks.contains_key("constants_from") {
            lines.push("Noise in the equation could hide wrong constants, so they are those with which the equation, solved alone, best follows the readings. Their intervals allow for how far the sensors disagree.".into());
        }
        if let Some(sampler) = inference.checks.get("sampler") {
            let figure = |key: &str| number(sampler[key].as_f64().unwrap_or(f64::NAN), 4);
            lines.push(format!(
                "Intervals come from {} draws of the No-U-Turn sampler: R-hat at most {}, at least {} effective samples, {} divergences.",
                sampler["samples"], figure("r_hat"), figure("effective_samples"), sampler["divergences"]
            ));
        }
        lines
    }

    pub fn section(&self, inference: &Inference) -> Section {
        let each =
            if self.held_out.is_lone { "Each middle fifth hidden" } else { "Each sensor hidden" };
        let parts =
            [(each, &self.held_out.sensors), ("The last fifth hidden", &self.held_out.final_block)];
        let parts = parts.into_iter().filter(|(_, scores)| !scores.is_empty());
        let mut blocks = vec![Block::Notices(self.tests(inference))];
        if parts.clone().next().is_some() {
            let text = format!(
                "Readings were hidden {}, and predicted with the parameters kept. The tables give their rms errors beside two baselines: the equation alone, started from the first tenth of the record, and a reading that never changes. The misfit is the error as a share of how much the sensor varies, apart from noise and a steady offset.",
                self.extent()
            );
            blocks.push(Block::Text(text));
        }
        blocks.extend(parts.clone().map(|(title, scores)| table(title, scores)));
        blocks.extend(parts.filter_map(|(title, scores)| self.worst(title, scores)));
        Section { heading: "Checks".into(), text: self.remarks(inference).join("\n"), blocks }
    }

    /// A chart of the sensor that is predicted worst.
    fn worst(&self, title: &str, scores: &[Score]) -> Option<Block> {
        let share = |score: &Score| score.error / score.variation;
        let score = scores.iter().max_by(|a, b| share(a).total_cmp(&share(b)))?;
        let guesses = score.trace.0.chunk_by(|a, b| a.record == b.record).next()?;
        let column = |pick: &dyn Fn(&Guess) -> f64| Vec::from_iter(guesses.iter().map(pick));
        let x = Some(column(&|guess| guess.time))
            .filter(|x| x.len() > 1 && x.is_sorted_by(|a, b| a < b))?;
        let alone = Series::dots("equation alone", x.clone(), column(&|guess| guess.alone));
        let series = vec![
            Series::dots("readings", x.clone(), column(&|guess| guess.reading)),
            Series { style: Style::Dashed, colour: 1, ..alone },
            band(
                "predicted",
                x.clone(),
                column(&|guess| guess.mean),
                &column(&|guess| guess.sd),
                0,
            ),
        ];
        let title = format!("{title}, at worst: {}", score.sensor);
        Some(Block::Chart(Chart::new(title, ["t", &score.sensor], series)))
    }
}

fn table(title: &str, scores: &[Score]) -> Block {
    let row = |score: &Score| {
        let errors = [score.error, score.physics_only_error, score.persistence_error];
        let errors =
            errors.map(|error| if error.is_nan() { String::new() } else { number(error, 2) });
        let misfit = score.misfit.map(Misfit::percent).unwrap_or_default();
        [&[score.sensor.clone()][..], &errors, &[misfit, percent(score.coverage)]].concat()
    };
    let title = match scores.len() {
        ..=MOST_ROWS => title.into(),
        all => format!("{title} (the first {MOST_ROWS} of {all})"),
    };
    let header = [title.as_str(), "Fit", "Equation alone", "No change", "Misfit", "In the band"]
        .map(Into::into)
        .into();
    Block::Table(Table { header, rows: scores.iter().take(MOST_ROWS).map(row).collect() })
}
