//! The top of the page: what was done, the answer, and whether to trust it.

use latentfem_lang::Typesetter;
use latentfem_report::{Answer, Level, MathMl, Notice, Page};

use super::{Report, clock, counted, moment};
use crate::infer::{Role, Z95, roles};
use crate::input::describe_site;
use crate::output::{Interval, Summary, Trust};

const MOST_ANSWERS: usize = 6;
const MOST_WARNINGS: usize = 8;
const MOST_NAMES: usize = 4;

/// What a result is, and so what its bands mean.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Lead {
    /// Of the equation alone, over any random inputs.
    Solution,
    /// What the data leave unknown of one true field.
    Posterior,
    /// How realisations differ, as the readings show it.
    Variability,
}

fn level(trust: Trust) -> Level {
    match trust {
        Trust::Trust => Level::Good,
        Trust::Unchecked => Level::Unknown,
        Trust::Caution => Level::Caution,
        Trust::Distrust => Level::Bad,
    }
}

/// Such as `u, v and w`.
pub(crate) fn listed(names: &[&str]) -> String {
    match names {
        [] | [_] => names.concat(),
        _ if names.len() > MOST_NAMES => {
            format!("{} and {} more", names[..MOST_NAMES].join(", "), names.len() - MOST_NAMES)
        }
        [others @ .., last] => format!("{} and {last}", others.join(", ")),
    }
}

/// With the decimals of its bounds, so that `2.500` does not pass for a rough `2.5`.
fn padded(texts: [String; 3]) -> [String; 3] {
    let decimals = |text: &String| text.split_once('.').map_or(0, |parts| parts.1.len());
    let fewest = decimals(&texts[1]).min(decimals(&texts[2]));
    match texts[0].parse::<f64>() {
        Ok(value) if !texts.concat().contains('e') && decimals(&texts[0]) < fewest => {
            [format!("{value:.fewest$}"), texts[1].clone(), texts[2].clone()]
        }
        _ => texts,
    }
}

fn answer(name: &str, interval: &Interval, when: &str) -> Option<Answer> {
    let [value, low, high] = padded(interval.texts()?);
    let range = (low != high).then(|| format!("95% interval {low} to {high}"));
    let note = Vec::from_iter((!when.is_empty()).then(|| when.to_owned()).into_iter().chain(range));
    Some(Answer {
        name: MathMl(Typesetter::name(name)),
        label: name.into(),
        value,
        note: note.join("\n"),
    })
}

impl Report<'_> {
    pub(super) fn opening(&self) -> Page {
        let verdict = &self.summary.verdict;
        let (heading, text) = (verdict.headline.into(), verdict.reason.clone());
        Page {
            title: self.title(),
            lead: self.lead(),
            answers: self.answers(),
            verdict: Notice { level: level(verdict.level), heading, text },
            notices: notices(self.summary),
            sections: vec![],
            clock: clock(self.study),
        }
    }

    fn title(&self) -> String {
        let own = self.study.file.fields.keys();
        let own =
            own.chain(self.study.file.random.keys().filter(|_| self.study.file.fields.is_empty()));
        let names = listed(&Vec::from_iter(own.map(String::as_str)));
        let data = if self.study.has_video() { "video" } else { "readings" };
        match self.summary.command {
            _ if self.lead == Lead::Solution => format!("Solution for {names}"),
            "fit" if self.study.has_video() && !self.study.is_timed() => {
                format!("Fit of {names} to pictures")
            }
            "fit" => format!("Fit of {names} to {data}"),
            "update" => format!("Update of {names}"),
            _ if self.forecast(0).is_some() => format!("Forecast of {names}"),
            _ => format!("Estimate of {names} from {data}"),
        }
    }

    /// The times that the data cover, and how far a forecast goes beyond them.
    fn span(&self) -> Option<String> {
        let all = || self.fields.times.iter().enumerate().filter(|_| self.study.is_timed());
        let first = all().filter_map(|(_, times)| times.first().copied()).reduce(f64::min)?;
        let end = all().filter_map(|(_, times)| times.last().copied()).reduce(f64::max)?;
        let read = all().filter_map(|(run, times)| self.forecast(run).or(times.last().copied()));
        let last = read.reduce(f64::max)?;
        let [from, to, until] = [first, last, end].map(|time| moment(self.study, time));
        let mut span = String::new();
        if first < last {
            span += &format!(", over {from} to {}", to.trim_start_matches("t = "));
        }
        if last < end {
            span += &format!(", and forecast to {until}");
        }
        Some(span)
    }

    fn lead(&self) -> String {
        let (study, runs) = (self.study, self.study.evidence.records.len());
        let span = self.span().unwrap_or_default();
        let readings = counted(study.evidence.readings(), "reading");
        let data = match study.has_video() {
            true if !study.is_timed() => counted(runs, "picture"),
            true => counted(runs, "clip"),
            false if self.summary.command == "update" => format!("an earlier run and {readings}"),
            false if runs > 1 => format!("{readings} in {}", counted(runs, "run")),
            false => readings,
        };
        let functions = self.summary.parameters.iter().filter(|(_, own)| own.is_function());
        let estimated = match &Vec::from_iter(functions.map(|(name, _)| name.as_str()))[..] {
            [] => "Estimated".into(),
            [name] => format!("Estimated, with the function {name},"),
            names => format!("Estimated, with the functions {},", listed(names)),
        };
        match self.lead {
            Lead::Solution if self.is_exact() => {
                format!("Solved with no readings{span}. Nothing is random, so there are no bands.")
            }
            Lead::Solution => format!(
                "Solved with no readings{span}. Bands hold 95% of the outcomes of what is random or unknown."
            ),
            Lead::Variability => format!(
                "{estimated} from {data}{span}. Bands hold 95% of the realisations, as the readings' scatter shows them, and are no posterior for any one."
            ),
            Lead::Posterior => format!(
                "{estimated} from {data}{span}. Intervals and bands hold the truth with 95% probability, if the model is right."
            ),
        }
    }

    /// A fit is for its constants, and the other commands for where things stand at the end.
    fn answers(&self) -> Vec<Answer> {
        let mut choices = [self.constants(), vec![], vec![]];
        if self.study.is_timed() && self.fields.times.len() == 1 {
            choices[1] = self.final_values();
            if self.summary.command != "fit" {
                choices[2] = self.final_readings();
                choices.rotate_left(1);
            }
        }
        choices.into_iter().find(|answers| !answers.is_empty()).unwrap_or_default()
    }

    /// Those of the equations, if there are any, and else the other stated unknowns.
    fn constants(&self) -> Vec<Answer> {
        if self.lead == Lead::Solution {
            return vec![];
        }
        let (problem, stated) = (self.study.problem(), &self.study.file.parameters);
        let unknowns = problem.unknowns.iter().zip(roles(problem));
        let (laws, others): (Vec<_>, Vec<_>) = unknowns
            .filter(|(unknown, _)| stated.contains_key(&unknown.name))
            .partition(|(_, role)| *role == Role::Law);
        let is_minor = |name| !laws.is_empty() && others.iter().any(|other| other.0.name == name);
        let shown = (self.summary.parameters.iter())
            .filter(|(name, _)| stated.contains_key(*name) && !is_minor(name.as_str()));
        shown.filter_map(|(name, interval)| answer(name, interval, "")).take(MOST_ANSWERS).collect()
    }

    /// Of the fields that are not spread over space.
    fn final_values(&self) -> Vec<Answer> {
        let Some(&time) = self.fields.times[0].last() else { return vec![] };
        let (row, when) =
            (self.fields.times[0].len() - 1, format!("at {}", moment(self.study, time)));
        let own = self.components().filter(|own| !own.is_spread() && !own.is_random);
        own.filter_map(|own| answer(own.name, &own.interval(0, row), &when))
            .take(MOST_ANSWERS)
            .collect()
    }

    /// What the sensors are expected to read.
    fn final_readings(&self) -> Vec<Answer> {
        let Some(predictions) = self.predictions else { return vec![] };
        let run = &predictions.runs[0];
        let Some(stop) = run.record.times.len().checked_sub(1) else { return vec![] };
        let when = format!("expected at {}", moment(self.study, run.record.times[stop]));
        let expected = |index: usize| {
            let sensor = &predictions.sensors[run.record.channels[index] as usize];
            let name = describe_site(&sensor.column, sensor.site, &self.study.problem().axes);
            let values = [0.0, -Z95, Z95].map(|z| run.means[index] + z * run.sds[index]);
            answer(&name, &Interval::of(values), &when).filter(|_| !sensor.is_latent)
        };
        run.record.at(stop).filter_map(expected).take(MOST_ANSWERS).collect()
    }
}

/// The warnings, the gravest first.
pub(in crate::output) fn notices(summary: &Summary) -> Vec<Notice> {
    let weigh = |warning: &crate::Warning| warning.concern(&summary.checks).0;
    let mut warnings = Vec::from_iter(&summary.warnings);
    warnings.sort_by_key(|warning| std::cmp::Reverse(weigh(warning)));
    let notice = |trust, text| Notice { level: level(trust), heading: String::new(), text };
    let shown = warnings.iter().take(MOST_WARNINGS).map(|warning| match weigh(warning) {
        Trust::Trust => notice(Trust::Caution, sentence(&warning.message)),
        trust => notice(trust, sentence(&warning.message)),
    });
    let rest = warnings.get(MOST_WARNINGS).map(|_| {
        let more = counted(warnings.len() - MOST_WARNINGS, "more warning");
        notice(Trust::Caution, format!("summary.json has {more}."))
    });
    shown.chain(rest).collect()
}

/// A message may begin with a name, whose case must be kept.
fn sentence(message: &str) -> String {
    let words =
        ["the ", "these ", "no ", "nothing ", "only ", "refining ", "refinement ", "explicit "];
    match words.iter().any(|word| message.starts_with(word)) {
        true => format!("{}{}.", message[..1].to_uppercase(), &message[1..]),
        false => format!("{message}."),
    }
}
