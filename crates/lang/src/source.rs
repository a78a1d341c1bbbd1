//! The text of a problem file with its settings applied, and messages that point into it.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use toml::de::{DeTable, DeValue};
use toml::{Table, Value};

use crate::{Error, Fault, Place, document};

#[derive(Clone, Debug)]
pub struct Source {
    /// What messages call it: usually the file's path.
    pub name: String,
    text: String,
    settings: Vec<String>,
}

impl Source {
    pub fn new(name: impl Into<String>, text: impl Into<String>) -> Self {
        Self { name: name.into(), text: text.into(), settings: vec![] }
    }

    /// Overrides a key with `KEY=VALUE`. A value that is not TOML is taken as a string.
    pub fn set(&mut self, setting: impl Into<String>) {
        self.settings.push(setting.into());
    }

    /// The file's tables with the settings applied.
    pub fn table(&self) -> Result<Table, Error> {
        let mut table = document::parse(&self.text)?;
        for setting in &self.settings {
            let (key, value) = parse_setting(setting)?;
            let (last, parents) = key.split_last().expect("a key has a part");
            let mut inner = &mut table;
            for part in parents {
                let entry = inner.entry(part).or_insert_with(|| Table::new().into());
                let not_a_table = || Fault::Setting(setting.clone()).at(&Place::default());
                inner = entry.as_table_mut().ok_or_else(not_a_table)?;
            }
            inner.insert(last.clone(), value);
        }
        Ok(table)
    }

    /// A message that shows the line at fault.
    pub fn explain(&self, place: &Place, message: &str) -> String {
        let title = Level::ERROR.primary_title(message);
        let overrides = |setting: &&String| {
            parse_setting(setting).is_ok_and(|(key, _)| {
                place.key.starts_with(&key)
                    || key.starts_with(&place.key) && self.find(place).is_none()
            })
        };
        let report = if let Some(setting) = self.settings.iter().rfind(overrides) {
            title.element(Level::NOTE.message(format!("in --set {setting}")))
        } else if let Some(span) = self.find_nearest(place) {
            let mark = AnnotationKind::Primary.span(span);
            let mark = if place.key.is_empty() { mark } else { mark.label(place.to_string()) };
            title.element(Snippet::source(&self.text).path(&self.name).annotation(mark))
        } else {
            title.element(Level::NOTE.message(format!("in {} {place}", self.name)))
        };
        Renderer::plain().render(&[report])
    }

    fn find_nearest(&self, place: &Place) -> Option<Range<usize>> {
        let parent = |length| Place { key: place.key[..length].to_vec(), span: None };
        self.find(place).or_else(|| (1..place.key.len()).rev().find_map(|n| self.find(&parent(n))))
    }

    fn find(&self, place: &Place) -> Option<Range<usize>> {
        if place.key.is_empty() {
            return place.span.clone();
        }
        let root = DeValue::Table(DeTable::parse(&self.text).ok()?.into_inner());
        let (mut value, mut key_span, mut value_span) = (&root, 0..0, 0..0);
        for part in &place.key {
            let found = match value {
                DeValue::Table(table) => {
                    let (key, found) = table.iter().find(|(key, _)| key.get_ref() == part)?;
                    key_span = key.span();
                    found
                }
                DeValue::Array(items) => items.get(part.parse::<usize>().ok()?)?,
                _ => break,
            };
            (value, value_span) = (found.get_ref(), found.span());
        }
        let Some(span) = &place.span else { return Some(key_span) };
        // A formula with escapes, or one written as a TOML array, is marked as a whole.
        let offset = value.as_str().and_then(|text| self.text[value_span.clone()].find(text));
        Some(offset.map_or(value_span.clone(), |offset| {
            value_span.start + offset + span.start..value_span.start + offset + span.end
        }))
    }
}

fn parse_setting(setting: &str) -> Result<(Vec<String>, Value), Error> {
    // The first `=` that ends a valid key: a quoted key may hold one too.
    let split = setting.match_indices('=').take(64).find_map(|(at, _)| {
        Some((format!("{} = 0", &setting[..at]).parse::<Table>().ok()?, setting[at + 1..].trim()))
    });
    let malformed = || Fault::Setting(setting.into()).at(&Place::default());
    let (nested, value) = split.filter(|(nested, _)| !nested.is_empty()).ok_or_else(malformed)?;
    let levels =
        std::iter::successors(nested.iter().next(), |(_, inner)| inner.as_table()?.iter().next());
    let key = levels.map(|(part, _)| part.clone()).collect();
    Ok((key, document::value(value)?))
}
