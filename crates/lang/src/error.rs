//! What can be wrong with a problem file, and where.

use std::ops::Range;

/// A key of the problem file, and perhaps a part of the formula that it holds.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub key: Vec<String>,
    pub span: Option<Range<usize>>,
}

impl Place {
    pub fn of(key: &[&str]) -> Self {
        Self { key: key.iter().map(|&part| part.into()).collect(), span: None }
    }

    pub fn child(&self, part: impl ToString) -> Self {
        Self { key: [&self.key[..], &[part.to_string()]].concat(), span: None }
    }

    pub(crate) fn within(&self, span: Range<usize>) -> Self {
        Self { key: self.key.clone(), span: Some(span) }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}", self.key.join("."))
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{place}: {fault}")]
pub struct Error {
    pub place: Place,
    pub fault: Box<Fault>,
}

#[derive(Debug, thiserror::Error)]
pub enum Fault {
    #[error("this is not valid TOML: {0}")]
    Toml(String),
    #[error("{0}")]
    Schema(String),
    #[error("write a setting as KEY=VALUE, such as method.cells=64, not `{0}`")]
    Setting(String),
    #[error("expected {0}")]
    Expected(&'static str),
    #[error("this is past the limit of {0}; split or shorten it")]
    TooLarge(&'static str),
    #[error("unknown {what} `{name}`; {choices}")]
    Unknown { what: &'static str, name: String, choices: String },
    #[error("`{0}` cannot be a name: use letters, digits and _, starting with a letter")]
    BadName(String),
    #[error("`{0}` already names {1}; choose another name")]
    Taken(String, &'static str),
    #[error("`{0}` is defined in terms of itself")]
    Circular(String),
    #[error("write it as {0}")]
    Usage(&'static str),
    #[error("the shapes {0:?} and {1:?} do not fit together; `@` multiplies matrices")]
    Shapes(Vec<usize>, Vec<usize>),
    #[error("this must be {0}")]
    MustBe(&'static str),
    #[error("{what} cannot be used here; {remedy}")]
    Misplaced { what: &'static str, remedy: &'static str },
    #[error("this is not a finite number; look for a division by zero or the root of a negative")]
    NotFinite,
    #[error("`{0}` is missing; {1}")]
    Missing(&'static str, &'static str),
    /// From whoever reads the data files.
    #[error("{0}")]
    Column(Box<dyn std::error::Error + Send + Sync>),
}

impl Fault {
    pub(crate) fn at(self, place: &Place) -> Error {
        Error { place: place.clone(), fault: Box::new(self) }
    }

    pub fn unknown<S: AsRef<str>>(what: &'static str, name: &str, known: &[S]) -> Self {
        Self::Unknown { what, name: name.into(), choices: choices(name, known) }
    }
}

/// The remedy for a misspelt name: the nearest one, and those that exist.
pub fn choices<S: AsRef<str>>(name: &str, known: &[S]) -> String {
    const MOST_LISTED: usize = 40;
    const LONGEST_COMPARED: usize = 100;
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    if known.is_empty() {
        return "none is defined".into();
    }
    let distance =
        |other: &&str| strsim::damerau_levenshtein(&name.to_lowercase(), &other.to_lowercase());
    // The distance takes the product of the lengths, in time and in memory.
    let near = |other: &&str| {
        let length = name.len().max(other.len());
        length <= LONGEST_COMPARED && distance(other) * 3 <= length
    };
    let nearest = known.iter().copied().filter(near).min_by_key(distance);
    let guess = nearest.map_or_default(|near| format!("did you mean `{near}`? "));
    let more = if known.len() > MOST_LISTED { ", ..." } else { "" };
    // A logger's headers may hold commas of their own.
    let quote = if known.iter().any(|name| name.contains(',')) { "`" } else { "" };
    let listed = known[..known.len().min(MOST_LISTED)].join(&format!("{quote}, {quote}"));
    format!("{guess}the choices are {quote}{listed}{quote}{more}")
}
