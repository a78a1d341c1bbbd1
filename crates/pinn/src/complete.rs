//! Whether the stated conditions are enough, and not too many, to solve a problem with no readings.

use latentfem_lang::{Derivative, Expr, Symbol, derivatives};

use crate::error::{Fault, Result};
use crate::points::Region;
use crate::statement::{Condition, Statement};

impl Statement<'_> {
    /// The highest order of an output along a variable, in these conditions.
    pub fn order<'a>(
        &self,
        conditions: impl Iterator<Item = &'a Condition>,
        output: usize,
        variable: usize,
    ) -> u8 {
        let inside = conditions.filter(|condition| condition.region == Region::Inside);
        let found = inside.flat_map(|condition| derivatives(&condition.formula));
        let order = |own: Derivative| {
            if variable == self.frame.axes { own.time } else { own.space[variable] }
        };
        found.filter(|own| own.component == output).map(order).max().unwrap_or(0)
    }

    /// Refuses more conditions along an axis than the equations' orders leave room for.
    fn check_surplus(&self) -> Result<()> {
        for (variable, axis) in self.problem.axes.iter().enumerate() {
            let sides = [false, true].map(|high| Region::Side { variable, high });
            // Across time or another axis, a flow may enter by either side.
            let least = if self.frame.variables.len() > 1 { 2 } else { 0 };
            let room = |output| self.order(self.conditions.iter(), output, variable).max(least);
            let most = (0..self.frame.levels.len()).map(room).map(usize::from).sum();
            let stated = self.conditions.iter().filter(|own| sides.contains(&own.region));
            if let Some(extra) = stated.clone().nth(most) {
                let (axis, runs) = (axis.name.clone(), self.components.len());
                let fault =
                    Fault::Surplus { axis, count: stated.count() / runs, most: most / runs };
                return Err(fault.at(&extra.place));
            }
        }
        Ok(())
    }

    /// Refuses a problem that lacks a start or a boundary. As in the finite elements, nothing
    /// diffuses across a `"free"` side, unless the other side has conditions enough.
    pub fn complete(&mut self, has_readings: bool) -> Result<()> {
        // With readings, a further condition may be what decides an unknown.
        if !has_readings {
            self.check_surplus()?;
        }
        let (problem, mut natural) = (self.problem, vec![]);
        for (index, formula) in self.components.iter().flat_map(|run| run.iter().enumerate()) {
            let (field, component) = (problem.field_of(index), &problem.components[index]);
            let Some(Symbol::Field(own)) = formula.symbol() else { continue };
            let missing = |wanted: String| {
                Fault::Missing { field: field.name.clone(), wanted }.at(&field.place)
            };
            let in_time = self.order(self.conditions.iter(), own.component, self.frame.axes);
            for (key, start) in
                ["initial", "initial_t"].iter().zip(&component.initial).take(in_time.into())
            {
                if start.is_none() && !has_readings {
                    return Err(missing(format!("`{key}`")));
                }
            }
            let equation = component.equation.as_ref().map(|equation| &equation.place);
            for (variable, axis) in
                problem.axes.iter().enumerate().filter(|(_, axis)| !axis.periodic)
            {
                let own_laws =
                    self.conditions.iter().filter(|condition| Some(&condition.place) == equation);
                let order = usize::from(self.order(own_laws, own.component, variable));
                let sides = ["min", "max"].map(|end| axis.name.clone() + end);
                let stated =
                    field.boundaries.iter().filter(|boundary| sides.contains(&boundary.name));
                let mut count =
                    stated.clone().map(|boundary| boundary.conditions.len()).sum::<usize>()
                        / field.components.len();
                for free in stated.filter(|boundary| boundary.conditions.is_empty()) {
                    if order == 2 && count < order {
                        let mut slope = own;
                        slope.space[variable] = 1;
                        let (formula, region) =
                            (Expr::from(Symbol::Field(slope)), self.side(&free.name));
                        natural.push(Condition {
                            formula,
                            region,
                            slack: None,
                            place: field.place.clone(),
                        });
                        count += 1;
                    }
                }
                // In a system, a first derivative may be held by another field's condition.
                let is_alone =
                    problem.components.iter().filter(|own| own.equation.is_some()).count() == 1;
                let flows = order == 1
                    && is_alone
                    && (in_time > 0 || problem.axes.len() == 1)
                    && field.boundaries.is_empty();
                if count < order && (order > 1 || flows) && !has_readings {
                    let [low, high] = sides;
                    let conditions = if order == 1 {
                        "a condition".into()
                    } else {
                        format!("{order} conditions")
                    };
                    return Err(missing(format!(
                        "{conditions} among boundary.{low} and boundary.{high}, and has {count}"
                    )));
                }
            }
        }
        self.conditions.extend(natural);
        Ok(())
    }
}
