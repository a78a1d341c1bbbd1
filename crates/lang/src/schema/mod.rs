//! The tables and keys of the problem file. Editors show their comments, through [`json_schema`].

mod json;

use std::path::PathBuf;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error as _};
use toml::Value;

pub use json::json_schema;

pub type Named<T> = IndexMap<String, T>;

/// Equations, their unknowns and their data.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(title = "latentfem problem")]
pub struct ProblemFile {
    /// Space and time. Omit it where there is no space.
    #[schemars(schema_with = "json::domain")]
    pub domain: Named<Texts>,
    /// Constants that all runs share. A number is known; `normal(mean, sd)`, `uniform(low, high)`,
    /// `loguniform(low, high)` or `gamma(shape, rate)` is unknown, with that prior; `learn(start)`
    /// is a point estimate; any other formula is an abbreviation.
    pub parameters: Named<Text>,
    /// Variables that are drawn afresh for each run, such as `eps = "normal(0, 0.1)"`.
    pub random: Named<Text>,
    /// The functions that are solved for, each under its name.
    pub fields: Named<FieldTable>,
    /// The tables and videos, each under a name of your choice.
    pub data: Named<DataTable>,
    /// Where and when fields are wanted; by default at the mesh's nodes and the data's times.
    pub output: Output,
    /// Numerics only. Every key has a default.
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

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FieldTable {
    /// Such as `T_t = D*T_xx + noise()`. A bare `noise()` is worked out from the data.
    pub equation: Text,
    /// The value at the start, such as `20 + noise(2, length=0.01)`.
    pub initial: Option<Text>,
    /// The velocity at the start, for second order in time.
    pub initial_t: Option<Text>,
    /// For `xmin`, `xmax` and so on, a Gmsh name, or `all`: an equation such as `T_n = 0`, a list
    /// of them, or `free`.
    #[serde(default)]
    pub boundary: Named<Texts>,
    /// The number of components of a vector field, up to 1,024.
    pub size: Option<Count>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DataTable {
    /// A table, an array, a video or a folder of pictures, from the problem file's folder.
    pub file: PathBuf,
    /// Our name to their header, as in `rename.t = "Elapsed (s)"`.
    #[serde(default)]
    pub rename: Named<String>,
    /// The time between rows or frames. It overrides the file's own times.
    pub dt: Option<Positive>,
    /// The model of each column, such as `T(x=0.02) + noise()`. A video's is `frames`, as in
    /// `decode(u)`.
    #[serde(default)]
    pub observe: Named<Text>,
    /// For a table with a row for each sensor at each time.
    pub long: Option<Long>,
    /// Codes of strftime such as `%d/%m/%Y %H:%M`; `%s` for seconds since 1970; or `excel`.
    pub date_format: Option<String>,
    /// The zone of timestamps that state none, such as `Europe/Berlin`.
    pub timezone: Option<String>,
    /// A workbook's sheet, by its name or its number from 1.
    #[serde(default, deserialize_with = "name_or_number")]
    #[schemars(extend("type" = ["string", "integer"]))]
    pub sheet: Option<String>,
    /// The decimal mark.
    #[schemars(extend("enum" = [".", ","]))]
    pub decimal: Option<char>,
    /// Which array of an `.npz` or `.mat` file holds the frames.
    pub array: Option<String>,
    /// The `[height, width]` to which frames are scaled.
    pub size: Option<[Count; 2]>,
    /// The `[left, top, width, height]` to keep, in source pixels.
    pub crop: Option<[usize; 4]>,
    /// The `[x, y]` of the top left, top right, bottom right and bottom left of a rectangle that is
    /// seen at an angle.
    pub corners: Option<[[f64; 2]; 4]>,
    /// A picture the size of the source, whose black pixels are hidden.
    pub mask: Option<PathBuf>,
}

#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Long {
    /// The header of the column that holds the sensors' names.
    pub names: String,
    /// The header of the column that holds their readings.
    pub values: String,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(transform = json::grid)]
pub struct Output {
    /// Adds the estimates from the readings up to each time.
    pub filtered: bool,
    /// Values of `t` and of each axis.
    #[serde(flatten)]
    #[schemars(skip)]
    pub grid: Named<Value>,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Method {
    /// What solves the problem.
    pub engine: Option<Engine>,
    /// The number of elements along each axis, or along each edge of a mesh file's cells. Unset, it
    /// is refined until it no longer matters.
    pub cells: Option<Count>,
    /// The finite element, which all fields share.
    pub element: Option<Element>,
    /// Whether advection is upwinded (SUPG). Unset, it is where the cells are too large.
    pub stabilise: Option<bool>,
    /// The longest step, which subdivides the data's steps. Unset, it is refined until it no longer
    /// matters. In discrete time, the length of one step.
    pub dt: Option<Positive>,
    /// How a step in time is taken.
    pub scheme: Option<Scheme>,
    /// By default it follows from the size and the non-linearity.
    pub filter: Option<Filter>,
    /// The columns that a low-rank filter keeps. It implies `low-rank`.
    pub rank: Option<Count>,
    /// The size of the ensemble. It implies `ensemble`.
    pub members: Option<Count>,
    /// Multiplies the spread after each time that has a reading.
    pub inflation: Option<Positive>,
    /// The distance at which a reading's weight has fallen to a fifth. It implies `ensemble`.
    pub localisation: Option<Positive>,
    /// The most times that the way from one reading to the next is linearised.
    pub iterations: Option<Count>,
    /// `false` skips the held-out checks; `true` runs them however long they take.
    pub checks: Option<bool>,
    /// `false` fits the model as written, even where noise levels are estimated.
    pub guard: Option<bool>,
    /// `[k, n]` leaves out the k-th of n blocks of the readings, and scores their prediction.
    pub fold: Option<[Count; 2]>,
    /// How the unknowns' intervals are found.
    pub posterior: Option<Sampler>,
    /// The draws of `nuts`, or the paths of a Monte Carlo `simulate`.
    pub samples: Option<Count>,
    /// The encoder and decoder, and their training.
    pub video: Video,
    /// The networks of the neural engine, and their training.
    pub neural: Neural,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Engine {
    /// Statistical finite elements and a Kalman smoother: the default.
    Fem,
    /// Physics-informed networks.
    Neural,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Element {
    /// Linear, bilinear or trilinear.
    Linear,
    /// With nodes at the middles too.
    Quadratic,
    /// Cubic with a continuous slope, on one axis.
    Smooth,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Scheme {
    /// Of second order: the default.
    #[default]
    CrankNicolson,
    /// Of first order, and damping.
    ImplicitEuler,
    /// Of first order, and stable for short steps only.
    ExplicitEuler,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Filter {
    /// For linear problems.
    Exact,
    /// A full root of the covariance, along the tangent.
    Extended,
    /// The leading columns of that root.
    LowRank,
    /// Members, each through the equations.
    Ensemble,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Sampler {
    /// A Gaussian about the mode, widened where that is not enough: the default.
    Laplace,
    /// Draws from the whole posterior.
    Nuts,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Video {
    /// By default it follows from what is decoded.
    pub network: Option<Network>,
    /// Exactly this many. Unset, training stops by itself.
    pub epochs: Option<Count>,
    /// The clips in one step of training.
    pub batch: Option<Count>,
    /// Adam's rate. It falls to zero over the last third.
    pub learning_rate: Option<Positive>,
    /// The pixels' loss, taken as written. Unset, it is balanced against the physics.
    pub likelihood: Option<Likelihood>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Network {
    /// Reads a field's value in each column, or on a plane in each block of pixels.
    Mesh,
    /// Follows things that move.
    Objects,
    /// Three strided convolutions, as published.
    Cnn,
    /// Dense layers, as published.
    Mlp,
    /// One matrix each way.
    Linear,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Likelihood {
    /// The squared error.
    Squared,
    /// The cross-entropy.
    Bernoulli,
    /// With a learned variance for each pixel.
    Gaussian,
}

#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Neural {
    /// How the networks are trained.
    pub optimiser: Option<Optimiser>,
    /// Exactly this many, from one start.
    pub iterations: Option<Count>,
    /// The width of each hidden layer.
    pub hidden: Option<Vec<Count>>,
    /// The number of points at which each equation is imposed.
    pub collocation: Option<Count>,
    /// The draws behind each moment and quantile.
    pub samples: Option<Count>,
    /// The published recipe's λ, at least 1. Giving it selects `adam`.
    pub entropy_weight: Option<Weight>,
    /// β, the factor on the equations' residual.
    pub physics_weight: Option<Weight>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Optimiser {
    /// Needs no tuning: the default.
    GaussNewton,
    /// The published adversarial recipe.
    Adam,
}

/// A finite number, zero or more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight(pub f64);

const LARGEST_COUNT: i64 = 10_000_000;

/// A whole number from 1 to ten million.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Count(pub usize);

/// A finite number above zero.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Positive(pub f64);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        match Value::deserialize(input)? {
            Value::Integer(count @ 1..=LARGEST_COUNT) => Ok(Self(count as usize)),
            _ => Err(D::Error::custom(format!(
                "this must be a whole number from 1 to {LARGEST_COUNT}"
            ))),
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

fn name_or_number<'de, D: Deserializer<'de>>(input: D) -> Result<Option<String>, D::Error> {
    match Value::deserialize(input)? {
        Value::String(name) => Ok(Some(name)),
        Value::Integer(number) => Ok(Some(number.to_string())),
        _ => Err(D::Error::custom("this must be a name in quotes, or a whole number")),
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
