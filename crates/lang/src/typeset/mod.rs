//! A problem as its author wrote it, in MathML.
//!
//! A statement is a row of `<math>` elements, because browsers break lines only between them.
//! Whatever is estimated has the class `estimated`.

mod formula;
mod markup;

use std::collections::HashSet;

use markup::{COMMA, fenced, infix, name, number, words};

use crate::schema::{Named, ProblemFile, Text, Texts};
use crate::{Place, Problem, parse};

/// A statement with more bytes of markup than this is shown as its first characters.
const LARGEST: usize = 30_000;
const LONGEST_EXCERPT: usize = 120;

/// Sets a file, given the problem that was lowered from it.
pub struct Typesetter<'a> {
    file: &'a ProblemFile,
    problem: &'a Problem,
    /// The entries of `[parameters]` that state a prior.
    unknown: HashSet<&'a str>,
}

impl<'a> Typesetter<'a> {
    pub fn new(file: &'a ProblemFile, problem: &'a Problem) -> Self {
        let keys = problem.unknowns.iter().map(|unknown| &unknown.place.key);
        let unknown = keys.filter(|key| key[0] == "parameters").map(|key| key[1].as_str());
        Self { file, problem, unknown: unknown.collect() }
    }

    /// One name.
    pub fn name(text: &str) -> String {
        line(vec![name(text)], text)
    }

    pub fn equations(&self) -> impl Iterator<Item = String> {
        self.file.fields.values().map(move |field| self.equation(&field.equation.0, None))
    }

    pub fn domain(&self) -> impl Iterator<Item = String> {
        let ranges = self.file.domain.iter().filter(|(key, _)| key.chars().count() == 1);
        ranges.map(move |(key, Texts(ends))| {
            let ends = Vec::from_iter(ends.iter().map(|end| self.formula(&end.0).concat()));
            let is_periodic = self.problem.axes.iter().any(|own| own.name == *key && own.periodic);
            let range = name(key) + &infix("∈") + &fenced(["[", "]"], &ends.join(COMMA));
            line([range].into_iter().chain(is_periodic.then(|| words(", periodic"))).collect(), key)
        })
    }

    pub fn starts(&self) -> impl Iterator<Item = String> {
        self.file.fields.iter().flat_map(move |(field, table)| {
            let starts =
                [(field.clone(), &table.initial), (format!("{field}_t"), &table.initial_t)];
            starts.into_iter().filter_map(move |(left, text)| {
                Some(self.relation(self.formula(&left).concat(), "=", &text.as_ref()?.0))
            })
        })
    }

    pub fn boundaries(&self) -> impl Iterator<Item = String> {
        self.file.fields.iter().flat_map(move |(field, table)| {
            let conditions = table.boundary.iter();
            let conditions =
                conditions.flat_map(|(side, all)| all.0.iter().map(move |own| (side, own)));
            conditions.map(move |(side, Text(text))| match text.trim() {
                "free" => line(vec![name(field), words(" is free"), self.side(side)], text),
                _ => self.equation(text, Some(self.side(side))),
            })
        })
    }

    /// The entries of `[parameters]` that state a prior.
    pub fn unknowns(&self) -> impl Iterator<Item = String> {
        self.entries(&self.file.parameters, "∼", true)
    }

    /// The other entries of `[parameters]`.
    pub fn definitions(&self) -> impl Iterator<Item = String> {
        self.entries(&self.file.parameters, "=", false)
    }

    pub fn random(&self) -> impl Iterator<Item = String> {
        self.entries(&self.file.random, "∼", false)
    }

    pub fn observations(&self) -> impl Iterator<Item = String> {
        self.file.data.iter().flat_map(move |(table, data)| {
            let left = move |column| words(&format!("{table}.{column}"));
            data.observe.iter().map(move |(column, text)| self.relation(left(column), "=", &text.0))
        })
    }

    fn entries(
        &self,
        table: &Named<Text>,
        sign: &str,
        unknown: bool,
    ) -> impl Iterator<Item = String> {
        let entries =
            table.iter().filter(move |(key, _)| self.unknown.contains(key.as_str()) == unknown);
        entries.map(move |(key, text)| self.relation(self.symbol(key), sign, &text.0))
    }

    fn symbol(&self, text: &str) -> String {
        match self.unknown.contains(text) {
            true => format!(r#"<mrow class="estimated">{}</mrow>"#, name(text)),
            false => name(text),
        }
    }

    /// Where a boundary is.
    fn side(&self, side: &str) -> String {
        let mut ends = self.problem.axes.iter().flat_map(|axis| {
            [("min", axis.low), ("max", axis.high)].map(|(end, at)| (&axis.name, end, at))
        });
        match ends.find(|(axis, end, _)| side.strip_prefix(*axis) == Some(*end)) {
            Some((axis, _, at)) => {
                let rounded = format!("{at:.5e}").parse().unwrap_or(at);
                words(" at ") + &name(axis) + &infix("=") + &number(rounded)
            }
            None if side == "all" => words(" on the boundary"),
            None => words(&format!(" on {side}")),
        }
    }

    fn formula(&self, text: &str) -> Vec<String> {
        parse::formula(text, &Place::default()).map_or(vec![words(text)], |own| self.terms(&own))
    }

    fn relation(&self, left: String, sign: &str, right: &str) -> String {
        line(joined(vec![left], sign, self.formula(right)), right)
    }

    fn equation(&self, text: &str, place: Option<String>) -> String {
        let mut parts = match parse::equation(text, &Place::default()) {
            Ok([left, right]) => joined(self.terms(&left), "=", self.terms(&right)),
            Err(_) => vec![words(text)],
        };
        parts.extend(place);
        line(parts, text)
    }
}

fn joined(mut left: Vec<String>, sign: &str, mut right: Vec<String>) -> Vec<String> {
    right[0].insert_str(0, &infix(sign));
    left.append(&mut right);
    left
}

fn line(mut parts: Vec<String>, written: &str) -> String {
    if parts.iter().map(String::len).sum::<usize>() > LARGEST {
        parts = vec![words(&String::from_iter(written.chars().take(LONGEST_EXCERPT).chain(['…'])))];
    }
    let element = |part| format!(r#"<math displaystyle="true"><mrow>{part}</mrow></math>"#);
    Vec::from_iter(parts.iter().map(element)).join("<wbr>")
}
