//! Distributions: unknown parameters, unknown functions of space, and `[random]` variables.

use std::f64::consts::{PI, TAU};

use super::Lowering;
use crate::array::Array;
use crate::parse::{Form, Syntax};
use crate::{Error, Expr, Fault, Formula, Function, Kernel, Place, Prior, Symbol};

const MOST_UNKNOWNS: usize = 100_000;
const MOST_MODES: usize = 200;

pub(super) struct Distribution {
    shape: Vec<usize>,
    priors: Vec<Prior>,
    /// The correlation length of a function of space.
    length: Option<f64>,
}

fn prior(name: &str, arguments: &[f64]) -> Option<Prior> {
    match (name, arguments) {
        ("normal", &[mean, sd]) if sd > 0.0 => Some(Prior::Normal { mean, sd }),
        ("uniform", &[low, high]) if low < high => Some(Prior::Uniform { low, high }),
        ("loguniform", &[low, high]) if 0.0 < low && low < high => {
            Some(Prior::LogUniform { low, high })
        }
        ("gamma", &[shape, rate]) if shape > 0.0 && rate > 0.0 => {
            Some(Prior::Gamma { shape, rate })
        }
        ("learn", &[start]) => Some(Prior::Learn { start }),
        _ => None,
    }
}

impl Lowering<'_> {
    /// The distribution that a whole formula states, if it states one.
    pub(super) fn distribution(&mut self, syntax: &Syntax) -> Result<Option<Distribution>, Error> {
        let Form::Call(call) = &syntax.form else { return Ok(None) };
        let usage = match call.name.as_str() {
            "normal" => {
                "normal(mean, sd) of known numbers with sd above zero, and length=L \
                         for a function of one axis"
            }
            "uniform" => "uniform(low, high) of known numbers, with low below high",
            "loguniform" => "loguniform(low, high) of known numbers, with 0 < low < high",
            "gamma" => "gamma(shape, rate) of known numbers above zero",
            "learn" => "learn(start), with a known start",
            _ => return Ok(None),
        };
        let length = match &call.options[..] {
            [] => None,
            [(option, length)] if option == "length" && call.name == "normal" => {
                Some(self.constant(length)?)
            }
            _ => return Err(self.fail(syntax, Fault::Usage(usage))),
        };
        let arguments = call.arguments.iter().map(|argument| self.value(argument));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let largest = arguments.iter().max_by_key(|array| (array.items.len(), array.shape.len()));
        let shape = largest.map_or(vec![], |array| array.shape.clone());
        let arguments = arguments.into_iter().map(|argument| argument.broadcast(&shape));
        let arguments =
            arguments.collect::<Result<Vec<_>, _>>().map_err(|fault| self.fail(syntax, fault))?;
        let item = |index: usize| {
            let numbers = arguments.iter().map(|argument| argument.items[index].number());
            prior(&call.name, &numbers.collect::<Option<Vec<_>>>()?)
        };
        let suits = |length: f64| length > 0.0 && shape.is_empty() && self.problem.axes.len() == 1;
        match (0..shape.iter().product()).map(item).collect::<Option<Vec<_>>>() {
            Some(priors) if length.is_none_or(suits) => {
                Ok(Some(Distribution { shape, priors, length }))
            }
            _ => Err(self.fail(syntax, Fault::Usage(usage))),
        }
    }

    pub(super) fn unknown(&mut self, name: &str, given: Distribution) -> Result<Array, Error> {
        let Distribution { shape, priors, length } = given;
        if self.problem.unknowns.len() + priors.len() > MOST_UNKNOWNS {
            return Err(Fault::TooLarge("100,000 unknowns").at(&self.context.place));
        }
        if let (Some(length), Prior::Normal { mean, sd }) = (length, priors[0]) {
            return Ok((self.unknown_function(name, length)? * sd + mean).into());
        }
        let items = priors.into_iter().enumerate().map(|(index, prior)| {
            let name = match shape[..] {
                [] => name.into(),
                [_, columns] => format!("{name}[{},{}]", index / columns, index % columns),
                _ => format!("{name}[{index}]"),
            };
            self.add_unknown(name, prior)
        });
        Ok(Array { items: items.collect(), shape })
    }

    /// A Gaussian process of unit variance with a squared-exponential kernel, as a Fourier series
    /// with standard normal weights. The period leaves room for the two ends to be independent.
    fn unknown_function(&mut self, name: &str, length: f64) -> Result<Expr, Error> {
        let axis = self.problem.axes[0].clone();
        let period = axis.high - axis.low + if axis.periodic { 0.0 } else { 4.0 * length };
        // Frequencies beyond 4/length hold less than 1e-4 of the variance.
        let highest = (4.0 / length * period / TAU).ceil() as usize;
        if highest > MOST_MODES / 2 {
            let fault = Fault::MustBe("smoother: make `length` at least a hundredth of the domain");
            return Err(fault.at(&self.context.place));
        }
        let power = |k: usize| (-0.5 * (TAU * k as f64 * length / period).powi(2)).exp();
        let total = 1.0 + 2.0 * (1..=highest).map(power).sum::<f64>();
        let modes = (0..=2 * highest).map(|mode| {
            let k = mode.div_ceil(2);
            let amplitude = (power(k) * if k == 0 { 1.0 } else { 2.0 } / total).sqrt();
            let angle = (Expr::from(Symbol::Axis(0)) - axis.low) * (TAU * k as f64 / period);
            let wave = (angle - (mode % 2) as f64 * PI / 2.0).call(Function::Cos);
            let standard = Prior::Normal { mean: 0.0, sd: 1.0 };
            self.add_unknown(format!("{name}.mode[{mode}]"), standard) * (wave * amplitude)
        });
        Ok(modes.sum())
    }

    pub(super) fn random_variables(&mut self) -> Result<(), Error> {
        self.file.random.keys().try_for_each(|name| self.random(name).map(drop))
    }

    /// A `[random]` variable: a field that is the same everywhere and starts from noise.
    pub(super) fn random(&mut self, name: &str) -> Result<Array, Error> {
        self.define("random", name, &self.file.random[name].0, |lowering, syntax| {
            let place = Place::of(&["random", name]);
            let unsuited = || Fault::MustBe("normal(mean, sd), of a number or a vector").at(&place);
            let given = lowering.distribution(syntax)?;
            let given = given.filter(|given| given.shape.len() < 2 && given.length.is_none());
            let Distribution { shape, priors, .. } = given.ok_or_else(unsuited)?;
            let first = lowering.problem.components.len();
            lowering.add_field(place.clone(), shape.first().copied(), true)?;
            for (index, prior) in priors.into_iter().enumerate() {
                let Prior::Normal { mean, sd } = prior else { return Err(unsuited()) };
                let expr = lowering.unit_noise(Kernel::Uniform) * sd + mean;
                let start = Formula { expr, place: place.clone() };
                lowering.problem.components[first + index].initial[0] = Some(start);
            }
            Ok(lowering.field_value(name).expect("it was just added"))
        })
    }
}
