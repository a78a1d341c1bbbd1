//! TOML text to tables, and those to a [`ProblemFile`], with the causes of their faults in words.

use serde::Deserialize;
use serde_path_to_error::Segment;
use toml::de::{DeTable, DeValue, Deserializer};
use toml::{Table, Value};

use crate::schema::ProblemFile;
use crate::{Error, Fault, Place};

const LONGEST: usize = 16_000_000;
/// The parser bounds brackets and dotted keys, but the two multiply.
const DEEPEST: usize = 32;

pub(crate) fn parse(text: &str) -> Result<Table, Error> {
    if text.len() > LONGEST {
        return Err(Fault::TooLarge("16 MB in a problem file").at(&Place::default()));
    }
    let invalid = |error: toml::de::Error| {
        let at = error.span().map_or(0, |span| span.start);
        let message = cause(text, at).unwrap_or(error.message());
        Fault::Toml(message.into()).at(&Place { key: vec![], span: error.span() })
    };
    let root = DeTable::parse(text).map_err(invalid)?;
    root.get_ref().values().try_for_each(|value| check_depth(value.get_ref(), 1))?;
    Table::deserialize(Deserializer::from(root)).map_err(invalid)
}

/// What is not TOML is taken as a string.
pub(crate) fn value(text: &str) -> Result<Value, Error> {
    DeValue::parse(text).iter().try_for_each(|value| check_depth(value.get_ref(), 1))?;
    Ok(text.parse().unwrap_or_else(|_| text.into()))
}

fn check_depth(value: &DeValue, depth: usize) -> Result<(), Error> {
    let inner = |value: &toml::Spanned<DeValue>| check_depth(value.get_ref(), depth + 1);
    match value {
        _ if depth > DEEPEST => {
            Err(Fault::TooLarge("32 levels of tables and arrays").at(&Place::default()))
        }
        DeValue::Table(table) => table.values().try_for_each(inner),
        DeValue::Array(items) => items.iter().try_for_each(inner),
        _ => Ok(()),
    }
}

/// What pasting or a word processor left on the line at fault, which the eye misses.
fn cause(text: &str, at: usize) -> Option<&'static str> {
    let (before, after) = text.split_at_checked(at)?;
    let (before, after) = (before.rsplit('\n').next()?, after.split('\n').next()?);
    let line = [before, after].concat();
    let code = line.split('#').next()?.trim_end_matches('\r');
    let is_bare =
        |signs: &[char]| code.split(['"', '\'']).step_by(2).any(|own| own.contains(signs));
    Some(if line.trim_end_matches('\r').contains('\r') {
        "its lines end in a lone carriage return; save it with Unix or Windows line ends"
    } else if code.trim_start().starts_with("```") {
        "remove the lines of ``` that came with the text"
    } else if is_bare(&['“', '”', '„', '‘', '’']) {
        "this line has curly quotes; retype them as straight ones (\")"
    } else if is_bare(&['\u{a0}', '\u{202f}', '\u{200b}']) {
        "this line has a no-break or zero-width space; retype its spaces"
    } else if before.rsplit('"').next()?.contains('\\') {
        "a backslash in double quotes starts an escape; put a path in single quotes, as in \
         'C:\\logs\\rod.csv'"
    } else {
        return None;
    })
}

impl ProblemFile {
    pub fn from_table(table: Table) -> Result<Self, Error> {
        serde_path_to_error::deserialize(table).map_err(|error| {
            let key = error.path().iter().filter_map(|segment| match segment {
                Segment::Map { key } => Some(key.clone()),
                _ => None,
            });
            let place = Place { key: key.collect(), span: None };
            let message = error.inner().message();
            // Serde quotes the name that it found, then those that it knows.
            let quoted: Vec<&str> = message.split('`').skip(1).step_by(2).collect();
            let fault = match (message.split(" `").next(), &quoted[..]) {
                (Some("unknown field"), [name, known @ ..]) => Fault::unknown("key", name, known),
                (Some("unknown variant"), [name, known @ ..]) => {
                    Fault::unknown("value", name, known)
                }
                (Some("missing field"), [name]) => Fault::Schema(format!("add the key `{name}`")),
                _ => Fault::Schema(message.into()),
            };
            fault.at(&place)
        })
    }
}
