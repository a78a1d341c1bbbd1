//! Names and operators.

use std::f64::consts::PI;

use super::{Lowering, Role};
use crate::array::Array;
use crate::parse::{self, Form, Syntax};
use crate::{Derivative, Error, Expr, Fault, Flux, Kinds, Place, Symbol, budget};

/// Of operators and calls, through abbreviations too. It bounds the stack.
const DEEPEST: usize = 300;
const HIGHEST_DERIVATIVE: usize = 4;

impl Lowering<'_> {
    pub(super) fn fail(&self, syntax: &Syntax, fault: Fault) -> Error {
        fault.at(&self.context.place.within(syntax.span.clone()))
    }

    pub(super) fn value(&mut self, syntax: &Syntax) -> Result<Array, Error> {
        if self.depth == DEEPEST {
            return Err(self.fail(syntax, Fault::TooLarge("300 levels through abbreviations")));
        }
        self.depth += 1;
        let value = match &syntax.form {
            Form::Number(value) => Ok((*value).into()),
            Form::Name(name) if self.file.parameters.contains_key(name) => {
                Ok(self.parameter(name)?)
            }
            Form::Name(name) if self.file.random.contains_key(name) => Ok(self.random(name)?),
            Form::Name(name) => self.name(name),
            Form::Column(table, name)
                if table == "region" && !self.file.data.contains_key(table) =>
            {
                self.region(name)
            }
            Form::Column(table, column) => (self.columns)(table, column).map(Into::into),
            Form::Negative(inner) => self.value(inner)?.map(|item| -item.clone()),
            Form::Chain(first, rest) => Ok(self.chain(first, rest)?),
            Form::Call(call) => Ok(self.call(call, syntax)?),
            Form::List(items) => {
                Array::stack(items.iter().map(|item| self.value(item)).collect::<Result<_, _>>()?)
            }
            Form::Index(array, indices) => {
                let mut array = self.value(array)?;
                for index in indices {
                    let (position, outside) =
                        (self.whole(index)?, "an index in range, counted from 0");
                    let inner = array.index(position);
                    array = inner.ok_or_else(|| self.fail(index, Fault::MustBe(outside)))?;
                }
                Ok(array)
            }
        };
        self.depth -= 1;
        value.and_then(checked).map_err(|fault| self.fail(syntax, fault))
    }

    pub(super) fn scalar(&mut self, syntax: &Syntax) -> Result<Expr, Error> {
        let scalar = self.value(syntax)?.scalar().cloned();
        scalar.ok_or_else(|| self.fail(syntax, Fault::MustBe("a single number")))
    }

    pub(super) fn constant(&mut self, syntax: &Syntax) -> Result<f64, Error> {
        let number = self.scalar(syntax)?.number();
        number.ok_or_else(|| self.fail(syntax, Fault::MustBe("a known number")))
    }

    pub(super) fn whole(&mut self, syntax: &Syntax) -> Result<usize, Error> {
        match self.constant(syntax)? {
            value if value >= 0.0 && value.fract() == 0.0 => Ok(value as usize),
            _ => Err(self.fail(syntax, Fault::MustBe("a whole number"))),
        }
    }

    fn chain(&mut self, first: &Syntax, rest: &[(char, Syntax)]) -> Result<Array, Error> {
        let mut total = self.value(first)?;
        for (operator, operand) in rest {
            let value = self.value(operand)?;
            let result = match operator {
                '+' => total.zip(value, |a, b| a + b),
                '-' => total.zip(value, |a, b| a - b),
                '*' => total.zip(value, |a, b| a * b),
                '/' if value.items.iter().any(Expr::is_zero) => Err(Fault::NotFinite),
                '/' => total.zip(value, |a, b| a / b),
                '^' => total.zip(value, Expr::pow),
                _ => total.multiply(value),
            };
            let place = || self.context.place.within(first.span.start..operand.span.end);
            total = result.and_then(checked).map_err(|fault| fault.at(&place()))?;
        }
        Ok(total)
    }

    pub(super) fn parameter(&mut self, name: &str) -> Result<Array, Error> {
        self.define("parameters", name, &self.file.parameters[name].0, |lowering, syntax| {
            match lowering.distribution(syntax)? {
                Some(distribution) => lowering.unknown(name, distribution),
                None => lowering.value(syntax),
            }
        })
    }

    /// Works out a named value, once, when it is first needed.
    pub(super) fn define(
        &mut self,
        table: &str,
        name: &str,
        text: &str,
        meaning: impl FnOnce(&mut Self, &Syntax) -> Result<Array, Error>,
    ) -> Result<Array, Error> {
        if let Some(value) = self.parameters.get(name) {
            budget::note(value.items.len() * budget::ENTRY);
            return Ok(value.clone());
        }
        let place = Place::of(&[table, name]);
        if self.open.iter().any(|open| open == name) {
            return Err(Fault::Circular(name.into()).at(&place));
        }
        let syntax = parse::formula(text, &place)?;
        self.open.push(name.into());
        let outer = self.enter(place, Role::Parameter);
        let value = meaning(self, &syntax)?;
        self.context = outer;
        self.open.pop();
        self.parameters.insert(name.into(), value.clone());
        Ok(value)
    }

    /// The symbols of a field's components.
    pub(super) fn field_value(&self, name: &str) -> Option<Array> {
        let field = self.problem.fields.iter().find(|field| field.name == name)?;
        let symbol =
            |component| Symbol::Field(Derivative { component, ..Default::default() }).into();
        let items = field.components.clone().map(symbol).collect();
        Some(Array { shape: Vec::from_iter(field.size), items })
    }

    /// A coordinate, a constant, a field, or a derivative such as `u_xx`.
    pub(super) fn name(&mut self, name: &str) -> Result<Array, Fault> {
        match name {
            "t" => return Ok(Symbol::Time.into()),
            "pi" | "π" => return Ok(PI.into()),
            _ if let Some(axis) = self.find_axis(name) => return Ok(Symbol::Axis(axis).into()),
            _ if let Some(field) = self.field_value(name) => return Ok(field),
            "n" if !self.problem.axes.is_empty() => {
                let axes = 0..self.problem.axes.len();
                return Ok(Array::vector(axes.map(|axis| Symbol::Normal(axis).into()).collect()));
            }
            _ => {}
        }
        let split = name.rsplit_once('_').filter(|(_, suffix)| !suffix.is_empty());
        let Some((mut value, suffix)) =
            split.and_then(|(field, suffix)| Some((self.field_value(field)?, suffix)))
        else {
            let axes = self.problem.axes.iter().map(|axis| &axis.name);
            let file = self.file;
            let names = file.parameters.keys().chain(file.random.keys()).chain(file.fields.keys());
            let known: Vec<&str> =
                names.chain(axes).map(|name| &name[..]).chain(["t", "pi"]).collect();
            return Err(Fault::unknown("name", name, &known));
        };
        if suffix.chars().count() > HIGHEST_DERIVATIVE {
            return Err(Fault::TooLarge("fourth derivatives"));
        }
        for letter in suffix.chars() {
            value = match letter {
                't' => self.derive(&value, Symbol::Time)?,
                'n' if !self.problem.axes.is_empty() => self.sum_over_axes(|lowering, axis| {
                    let slope = lowering.derive(&value, Symbol::Axis(axis))?;
                    slope.map(|slope| slope * Symbol::Normal(axis))
                })?,
                _ => self.derive(&value, Symbol::Axis(self.axis(&letter.to_string())?))?,
            };
        }
        Ok(value)
    }

    pub(super) fn sum_over_axes(
        &mut self,
        term: impl Fn(&mut Self, usize) -> Result<Array, Fault>,
    ) -> Result<Array, Fault> {
        if self.problem.axes.is_empty() {
            let remedy = "declare an axis in [domain]";
            return Err(Fault::Misplaced { what: "a derivative in space", remedy });
        }
        (0..self.problem.axes.len())
            .try_fold(0.0.into(), |total: Array, axis| total.zip(term(self, axis)?, |a, b| a + b))
    }

    /// The total derivative along time or an axis.
    pub(super) fn derive(&mut self, value: &Array, along: Symbol) -> Result<Array, Fault> {
        if value.items.iter().any(|item| item.has(Kinds::NOISE)) {
            let remedy = "add the noise outside the derivative";
            return Err(Fault::Misplaced { what: "noise", remedy });
        }
        self.uses_time_derivatives |= along == Symbol::Time;
        budget::spend(value.items.iter().map(Expr::size).fold(0, usize::saturating_add))?;
        value.map(|item| self.derive_scalar(item, along))
    }

    fn derive_scalar(&mut self, expr: &Expr, along: Symbol) -> Expr {
        let plain = matches!(expr.symbol(), Some(Symbol::Field(_)));
        let in_equation = matches!(self.context.role, Role::Equation | Role::Parameter);
        if let Symbol::Axis(axis) = along
            && !plain
            && in_equation
            && expr.has(Kinds::FIELD)
        {
            return self.flux(axis, expr.clone());
        }
        expr.differentiate(&mut |symbol| match symbol {
            Symbol::Flux(index) => {
                let Flux { axis, written, .. } = self.problem.fluxes[index].clone();
                let written = self.derive_scalar(&written, along);
                self.flux(axis, written)
            }
            _ => self.problem.rate(symbol, along),
        })
    }

    fn flux(&mut self, axis: usize, written: Expr) -> Expr {
        let inside = self.problem.expand(&written);
        let forms = [self.problem.total_derivative(&inside, Symbol::Axis(axis)), written.clone()];
        self.problem.fluxes.push(Flux { axis, inside, written });
        Expr::standing_for(Symbol::Flux(self.problem.fluxes.len() - 1), forms)
    }

    fn region(&self, name: &str) -> Result<Array, Fault> {
        let regions = &self.problem.regions;
        let index = regions.iter().position(|region| region == name);
        Ok(Symbol::Region(index.ok_or_else(|| Fault::unknown("region", name, regions))?).into())
    }
}

fn checked(value: Array) -> Result<Array, Fault> {
    if value.items.iter().filter_map(Expr::number).any(|number| !number.is_finite()) {
        return Err(Fault::NotFinite);
    }
    budget::spend(1)?;
    value.items.iter().try_for_each(Expr::check_limits).map(|()| value)
}
