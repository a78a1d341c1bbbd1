//! Distributions: unknown parameters, unknown functions of space, and `[random]` variables.

use super::Lowering;
use crate::array::Array;
use crate::parse::{Form, Syntax};
use crate::{Argument, Error, Expr, Fault, Formula, Kernel, Place, Prior, budget, fourier_modes};

const MOST_MODES: usize = 200;
/// What it costs to choose a function's modes, and to tabulate a distribution's quantiles.
const MODES_COST: usize = 500_000;
const QUANTILES_COST: usize = 50_000;

pub(super) struct Distribution {
    shape: Vec<usize>,
    priors: Vec<Prior>,
    /// The arguments and the correlation length of a function.
    function: Option<(Vec<Argument>, f64)>,
}

fn prior(name: &str, arguments: &[f64]) -> Option<Prior> {
    match (name, arguments) {
        ("normal", &[mean, sd]) if sd > 0.0 => Some(Prior::Normal { mean, sd }),
        ("uniform", &[low, high]) if low < high => Some(Prior::Uniform { low, high }),
        ("loguniform", &[low, high]) if 0.0 < low && low < high => {
            Some(Prior::LogUniform { low, high })
        }
        ("gamma", &[shape, rate]) if (1e-6..=1e6).contains(&shape) && rate > 0.0 => {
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
                "normal(mean, sd) of known numbers with sd above zero; add length=L for a \
                 function of space, and u=[low, high] too for a function of the field u"
            }
            "uniform" => "uniform(low, high) of known numbers, with low below high",
            "loguniform" => "loguniform(low, high) of known numbers, with 0 < low < high",
            "gamma" => {
                "gamma(shape, rate) of known numbers above zero, with shape from 1e-6 to 1e6"
            }
            "learn" => "learn(start), with a known start",
            _ => return Ok(None),
        };
        let (mut length, mut of) = (None, vec![]);
        for (option, value) in &call.options {
            match option.as_str() {
                "length" => length = Some(self.constant(value)?),
                name => of.push(self.argument(name, value)?),
            }
        }
        if of.is_empty() {
            of.extend((0..self.problem.axes.len()).map(|axis| self.problem.argument(axis)));
        }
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
        let is_function = call.name == "normal" && shape.is_empty() && (1..=3).contains(&of.len());
        match (0..shape.iter().product()).map(item).collect::<Option<Vec<_>>>() {
            Some(priors) if call.options.is_empty() || is_function && length > Some(0.0) => {
                Ok(Some(Distribution {
                    shape,
                    priors,
                    function: length.map(|length| (of, length)),
                }))
            }
            _ => Err(self.fail(syntax, Fault::Usage(usage))),
        }
    }

    /// `name=[low, high]`: what an unknown function depends on, and over which range.
    fn argument(&mut self, name: &str, range: &Syntax) -> Result<Argument, Error> {
        let formula = self.name(name).map_err(|fault| self.fail(range, fault))?.scalar().cloned();
        let ends: Option<Vec<f64>> = self.value(range)?.items.iter().map(Expr::number).collect();
        match (formula, ends.as_deref()) {
            (Some(formula), Some(&[low, high])) if low < high => {
                Ok(Argument { formula, range: [low, high], periodic: false })
            }
            _ => Err(self.fail(range, Fault::MustBe("the range of one value, as [low, high]"))),
        }
    }

    pub(super) fn unknown(&mut self, name: &str, given: Distribution) -> Result<Array, Error> {
        let Distribution { shape, priors, function } = given;
        let room = self.room_for_unknowns(priors.len());
        room.map_err(|fault| fault.at(&self.context.place))?;
        if let Some((arguments, length)) = function {
            return Ok(priors[0]
                .of_standard(self.unknown_function(name, &arguments, length)?)
                .into());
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

    /// A Gaussian process of unit variance with a squared-exponential kernel.
    fn unknown_function(
        &mut self,
        name: &str,
        of: &[Argument],
        length: f64,
    ) -> Result<Expr, Error> {
        budget::spend(MODES_COST).map_err(|fault| fault.at(&self.context.place))?;
        let rough = || Fault::MustBe("smoother: raise `length`").at(&self.context.place);
        let modes = fourier_modes(of, (length, None), 1e-5, MOST_MODES).ok_or_else(rough)?;
        let standard = Prior::Normal { mean: 0.0, sd: 1.0 };
        let terms = modes.into_iter().enumerate();
        Ok(terms
            .map(|(k, mode)| self.add_unknown(format!("{name}.mode[{k}]"), standard) * mode)
            .sum())
    }

    pub(super) fn random_variables(&mut self) -> Result<(), Error> {
        self.file.random.keys().try_for_each(|name| self.random(name).map(drop))
    }

    /// A `[random]` variable: a field that is the same everywhere and starts from noise.
    pub(super) fn random(&mut self, name: &str) -> Result<Array, Error> {
        self.define("random", name, &self.file.random[name].0, |lowering, syntax| {
            let place = Place::of(&["random", name]);
            let unsuited = || Fault::MustBe("a distribution of a number or a vector").at(&place);
            let given = lowering.distribution(syntax)?;
            let given = given.filter(|given| given.shape.len() < 2 && given.function.is_none());
            let Distribution { shape, priors, .. } = given.ok_or_else(unsuited)?;
            let first = lowering.problem.components.len();
            lowering.add_field(place.clone(), shape.first().copied(), true)?;
            for (index, prior) in priors.into_iter().enumerate() {
                if matches!(prior, Prior::Learn { .. }) {
                    return Err(unsuited());
                }
                if matches!(prior, Prior::Gamma { .. }) {
                    budget::spend(QUANTILES_COST).map_err(|fault| fault.at(&place))?;
                }
                let expr = prior.of_standard(lowering.unit_noise(Kernel::Uniform));
                let start = Formula { expr, place: place.clone() };
                lowering.problem.components[first + index].initial[0] = Some(start);
            }
            Ok(lowering.field_value(name).expect("it was just added"))
        })
    }
}
