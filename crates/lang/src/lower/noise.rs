//! `noise(...)`, and the unknown levels and lengths that `noise()` leaves to the data.

use std::collections::HashMap;

use super::{Lowering, Role};
use crate::array::Array;
use crate::parse::{Call, Syntax};
use crate::{Error, Expr, Fault, Kernel, Kinds, Prior, Symbol, Unknown, budget};

const USAGE: &str = "noise(), noise(sd), noise(sd, length=L) or noise(sd, length=L, matern=1.5)";

impl Lowering<'_> {
    pub(super) fn noise(&mut self, call: &Call, syntax: &Syntax) -> Result<Array, Error> {
        if self.context.role == Role::Parameter {
            let remedy = "write it where it enters: in an equation, a start or a reading";
            return Err(self.fail(syntax, Fault::Misplaced { what: "noise", remedy }));
        }
        let (mut sd, mut length, mut order) = (call.arguments.first(), None, None);
        for (option, value) in &call.options {
            match option.as_str() {
                "sd" if sd.is_none() => sd = Some(value),
                "length" => length = Some(self.length(value)?),
                "matern" => order = Some(self.matern_order(value)?),
                _ => return Err(self.fail(syntax, Fault::Usage(USAGE))),
            }
        }
        if call.arguments.len() > 1 || order.is_some() && sd.is_some() && length.is_none() {
            return Err(self.fail(syntax, Fault::Usage(USAGE)));
        }
        let spatial = !self.problem.axes.is_empty()
            && matches!(self.context.role, Role::Equation | Role::Initial);
        let kernel = match length {
            Some(length) if length.is_zero() && self.context.role == Role::Equation && spatial => {
                let remedy = "it is for `initial` alone: give a length, or none for white noise";
                return Err(self.fail(syntax, Fault::Misplaced { what: "length=0", remedy }));
            }
            Some(length) if !length.is_zero() && !spatial => {
                let remedy = "it is for the equation or the start of a field in space";
                return Err(self.fail(syntax, Fault::Misplaced { what: "a length", remedy }));
            }
            Some(length) if length.is_zero() => Kernel::Pointwise,
            _ if !spatial => Kernel::Pointwise,
            None if sd.is_some() => Kernel::White,
            // A zero length stands for one that is still to be given its unknown.
            length => match (length.unwrap_or_default(), order) {
                (length, None) => Kernel::SquaredExponential { length },
                (length, Some(order)) => Kernel::Matern { length, order },
            },
        };
        let Some(sd) = sd else { return Ok(self.learned_noise(kernel).into()) };
        let level = self.value(sd)?;
        let invalid = |sd: &Expr| sd.has(Kinds::NOISE) || sd.number().is_some_and(|sd| sd < 0.0);
        if level.items.iter().any(invalid) {
            return Err(self.fail(sd, Fault::MustBe("a standard deviation, zero or more")));
        }
        let noise = self.unit_noise(kernel);
        level.zip(noise.into(), |sd, noise| sd * noise).map_err(|fault| self.fail(syntax, fault))
    }

    fn length(&mut self, syntax: &Syntax) -> Result<Expr, Error> {
        let length = self.scalar(syntax)?;
        if length.has(Kinds::ANY.except(Kinds::UNKNOWN))
            || length.number() < Some(0.0) && !length.has(Kinds::UNKNOWN)
        {
            return Err(self.fail(syntax, Fault::MustBe("a number or a parameter, zero or more")));
        }
        Ok(length)
    }

    fn matern_order(&mut self, syntax: &Syntax) -> Result<u8, Error> {
        let smoothness = self.constant(syntax)?;
        let order = (0..3).find(|&order| f64::from(order) + 0.5 == smoothness);
        order.ok_or_else(|| self.fail(syntax, Fault::MustBe("0.5, 1.5 or 2.5")))
    }

    pub(super) fn unit_noise(&mut self, kernel: Kernel) -> Expr {
        self.problem.noises.push(kernel);
        Symbol::Noise { source: self.problem.noises.len() - 1, element: None }.into()
    }

    fn learned_noise(&mut self, kernel: Kernel) -> Expr {
        self.learned.push(self.problem.noises.len());
        self.unit_noise(kernel)
    }

    /// The argument of `decode`, which has a noise of its own unless one is written.
    pub(super) fn decoded(&mut self, call: &Call, syntax: &Syntax) -> Result<Array, Error> {
        if call.arguments.is_empty() || !call.options.is_empty() {
            return Err(self.fail(syntax, Fault::Usage("decode(u) or decode(u, v)")));
        }
        let mut items = vec![];
        for argument in &call.arguments {
            items.extend(self.value(argument)?.items);
        }
        let evolves = !self.file.fields.is_empty();
        for item in items.iter_mut().filter(|item| evolves && !item.has(Kinds::NOISE)) {
            *item += self.learned_noise(Kernel::Pointwise);
        }
        Ok(Array::vector(items))
    }

    /// Multiplies each element of each `noise()` by an unknown level of its own.
    pub(super) fn learn_noise_levels(
        &mut self,
        value: &Array,
        owner: &str,
    ) -> Result<Array, Fault> {
        let learned = std::mem::take(&mut self.learned);
        let name = |source: usize| match learned.binary_search(&source).ok() {
            Some(0) => Some(format!("{owner}.noise")),
            position => position.map(|position| format!("{owner}.noise{}", position + 1)),
        };
        for &source in &learned {
            let mut kernel = self.problem.noises[source].clone();
            if let Kernel::SquaredExponential { length } | Kernel::Matern { length, .. } =
                &mut kernel
                && length.is_zero()
                && let Some(name) = name(source)
            {
                *length = self.add_unknown(format!("{name}_length"), Prior::NoiseLength);
            }
            self.problem.noises[source] = kernel;
        }
        let mut levels = HashMap::new();
        let value = value.map(|item| {
            item.substitute(Kinds::NOISE, &mut |symbol| {
                let Symbol::Noise { source, element } = symbol else { return None };
                let index = element.map_or_default(|element| format!("[{element}]"));
                let level =
                    levels.entry(name(source)? + &index).or_insert_with_key(|name: &String| {
                        self.add_unknown(name.clone(), Prior::NoiseLevel)
                    });
                Some(&*level * symbol)
            })
        })?;
        self.room_for_unknowns(0).map(|()| value)
    }

    pub(super) fn room_for_unknowns(&self, more: usize) -> Result<(), Fault> {
        let fits = self.problem.unknowns.len() + more <= 100_000;
        fits.ok_or(Fault::TooLarge("100,000 unknowns"))
    }

    pub(super) fn add_unknown(&mut self, name: String, prior: Prior) -> Expr {
        budget::note(8 * budget::OPERATION);
        self.problem.unknowns.push(Unknown { name, prior, place: self.context.place.clone() });
        Symbol::Unknown(self.problem.unknowns.len() - 1).into()
    }
}
