//! The tables and keys of the problem file.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::Value;

pub type Named<T> = IndexMap<String, T>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct ProblemFile {
    /// `periodic`, `t`, and `mesh` or a range for each axis.
    pub domain: Named<Texts>,
    pub parameters: Named<Text>,
    pub random: Named<Text>,
    pub fields: Named<FieldTable>,
    pub data: Named<DataTable>,
    pub output: Output,
    pub method: Method,
    /// Filled in by whoever reads `domain.mesh`.
    #[serde(skip)]
    pub outline: Option<Outline>,
}

/// What the language needs to know of a mesh.
#[derive(Clone, Debug)]
pub struct Outline {
    /// Low and high, for each axis.
    pub bounds: Vec<[f64; 2]>,
    pub boundaries: Vec<String>,
    pub regions: Vec<String>,
}

/// A formula, written as a string, a number or an array.
#[derive(Clone, Debug)]
pub struct Text(pub String);

/// One formula or a list of them.
#[derive(Clone, Debug)]
pub struct Texts(pub Vec<Text>);

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FieldTable {
    pub equation: Text,
    pub initial: Option<Text>,
    pub initial_t: Option<Text>,
    #[serde(default)]
    pub boundary: Named<Texts>,
    pub size: Option<Count>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DataTable {
    pub file: PathBuf,
    /// Our name to their header.
    #[serde(default)]
    pub rename: Named<String>,
    pub dt: Option<Positive>,
    #[serde(default)]
    pub observe: Named<Text>,
    /// For a table with a row for each sensor at each time.
    pub long: Option<Long>,
    pub date_format: Option<String>,
    pub sheet: Option<String>,
    pub decimal: Option<char>,
    pub array: Option<String>,
    pub size: Option<[Count; 2]>,
    pub crop: Option<[usize; 4]>,
    pub corners: Option<[[f64; 2]; 4]>,
    pub mask: Option<PathBuf>,
}

/// The headers of the columns that hold the sensors' names and their readings.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Long {
    pub names: String,
    pub values: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Output {
    pub filtered: bool,
    /// Values of `t` and of each axis.
    #[serde(flatten)]
    pub grid: Named<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Method {
    pub engine: Option<Engine>,
    pub cells: Option<Count>,
    pub element: Option<Element>,
    pub stabilise: Option<bool>,
    pub dt: Option<Positive>,
    pub scheme: Option<Scheme>,
    pub filter: Option<Filter>,
    pub rank: Option<Count>,
    pub members: Option<Count>,
    pub inflation: Option<Positive>,
    pub localisation: Option<Positive>,
    pub iterations: Option<Count>,
    pub checks: Option<bool>,
    pub guard: Option<bool>,
    pub posterior: Option<Sampler>,
    pub samples: Option<Count>,
    pub video: Video,
    pub neural: Neural,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    Fem,
    Neural,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Element {
    Linear,
    Quadratic,
    /// Cubic with a continuous slope, on one axis.
    Smooth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    #[default]
    CrankNicolson,
    ImplicitEuler,
    ExplicitEuler,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    Exact,
    Extended,
    LowRank,
    Ensemble,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    Laplace,
    Nuts,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Video {
    pub network: Option<Network>,
    pub epochs: Option<Count>,
    pub batch: Option<Count>,
    pub learning_rate: Option<Positive>,
    pub likelihood: Option<Likelihood>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    Mesh,
    Objects,
    Cnn,
    Mlp,
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likelihood {
    Squared,
    Bernoulli,
    Gaussian,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Neural {
    pub optimiser: Option<Optimiser>,
    pub iterations: Option<Count>,
    /// The width of each hidden layer.
    pub hidden: Option<Vec<Count>>,
    pub collocation: Option<Count>,
    pub samples: Option<Count>,
    pub entropy_weight: Option<Weight>,
    pub physics_weight: Option<Weight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Optimiser {
    GaussNewton,
    Adam,
}

/// A finite number, zero or more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight(pub f64);

/// A whole number from 1 to ten million.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count(pub usize);

/// A finite number above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positive(pub f64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::Integer(count @ 1..=10_000_000) => Ok(Self(count as usize)),
            _ => Err(D::Error::custom("this must be a whole number from 1 to 10000000")),
        }
    }
}

impl<'de> Deserialize<'de> for Positive {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = number(&Value::deserialize(input)?).filter(|&value| value > 0.0);
        value.map(Self).ok_or_else(|| D::Error::custom("this must be a number above zero"))
    }
}

impl<'de> Deserialize<'de> for Weight {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = number(&Value::deserialize(input)?).filter(|&value| value >= 0.0);
        value.map(Self).ok_or_else(|| D::Error::custom("this must be a number, zero or more"))
    }
}

/// A finite TOML number of either type.
pub fn number(value: &Value) -> Option<f64> {
    let whole = value.as_integer().map(|whole| whole as f64);
    whole.or(value.as_float()).filter(|value| value.is_finite())
}

impl Text {
    fn from_value(value: &Value) -> Result<Self, &'static str> {
        Ok(Self(match value {
            Value::String(text) => text.clone(),
            Value::Array(items) => {
                let items = items.iter().map(|item| Ok(Self::from_value(item)?.0));
                format!("[{}]", items.collect::<Result<Vec<_>, &str>>()?.join(", "))
            }
            _ => {
                let wanted = "this must be a finite number, an array, or a formula in quotes; \
                              a name that holds a dot needs quotes too";
                format!("{:?}", number(value).ok_or(wanted)?)
            }
        }))
    }
}

impl<'de> Deserialize<'de> for Text {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        Self::from_value(&Value::deserialize(input)?).map_err(D::Error::custom)
    }
}

impl<'de> Deserialize<'de> for Texts {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(input)?;
        let items = value.as_array().map_or(std::slice::from_ref(&value), Vec::as_slice);
        let texts = items.iter().map(Text::from_value).collect::<Result<_, _>>();
        texts.map(Self).map_err(D::Error::custom)
    }
}
