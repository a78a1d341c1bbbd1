//! Which condition holds for each component at each end of the axis.

use latentfem_lang::{Affine, Derivative, Expr, Field, Formula, Kinds, Symbol};

use crate::System;
use crate::error::{Fault, Result};
use crate::system::{X, derivatives, pointwise};

#[derive(Clone, Debug, Default)]
pub(crate) enum Condition {
    #[default]
    Unstated,
    /// Nothing is imposed, and no diffusive flux crosses.
    Free,
    /// Neumann and Robin: the component's slope equals this.
    Slope(Affine),
    /// Dirichlet: this is zero, in place of the equation at the node.
    Value(Affine),
}

pub(crate) const NORMALS: [f64; 2] = [-1.0, 1.0];

pub(crate) fn slope_of(component: usize) -> Symbol {
    Symbol::Field(Derivative { component, space: [1, 0, 0], ..Default::default() })
}

pub(crate) fn conditions(system: &System) -> Result<Vec<[Condition; 2]>> {
    let mut conditions: Vec<[Condition; 2]> = vec![Default::default(); system.equations.len()];
    let Some(axis) = system.problem.axes.first().filter(|axis| !axis.periodic) else {
        return Ok(conditions);
    };
    for field in system.problem.fields.iter().filter(|field| !field.random) {
        for (end, (suffix, x)) in [("min", axis.low), ("max", axis.high)].into_iter().enumerate() {
            let name = axis.name.clone() + suffix;
            let stated = field.boundaries.iter().find(|boundary| boundary.name == name);
            for Formula { expr, place } in stated.iter().flat_map(|boundary| &boundary.conditions) {
                let form = pointwise(&expr.at(Symbol::Normal(0), NORMALS[end]).at(X, x), place)?;
                if derivatives(&form).any(|(d, _)| d.time > system.orders[d.component]) {
                    return Err(Fault::TimeOrder.at(place));
                }
                let open =
                    |component: usize| matches!(conditions[component][end], Condition::Unstated);
                let (component, condition) =
                    assign(field, form, open).map_err(|fault| fault.at(place))?;
                conditions[component][end] = condition;
            }
            for component in field.components.clone() {
                let condition = &mut conditions[component][end];
                match (&*condition, stated) {
                    (Condition::Unstated, Some(stated)) if stated.conditions.is_empty() => {
                        *condition = Condition::Free;
                    }
                    (Condition::Unstated, _) if system.equations[component].is_curved() => {
                        let (missing, axis) = (name, axis.name.clone());
                        let fault =
                            Fault::MissingBoundary { field: field.name.clone(), missing, axis };
                        return Err(fault.at(&field.place));
                    }
                    _ => {}
                }
            }
        }
    }
    Ok(conditions)
}

/// Gives a condition to the first open component whose slope, or else whose value, it holds.
fn assign(
    field: &Field,
    mut form: Affine,
    open: impl Fn(usize) -> bool,
) -> std::result::Result<(usize, Condition), Fault> {
    let own = derivatives(&form).map(|(derivative, _)| derivative);
    let own: Vec<_> = own.filter(|own| field.components.contains(&own.component)).collect();
    if own.is_empty() {
        return Err(Fault::Unrelated(field.name.clone()));
    }
    let candidates = own.iter().map(|own| own.component).filter(|&component| open(component));
    let sloped = |&component: &usize| form.terms.contains_key(&slope_of(component));
    let chosen = candidates.clone().find(sloped).or(candidates.into_iter().next());
    let component = chosen.ok_or(Fault::ExtraBoundary)?;
    Ok(match form.terms.remove(&slope_of(component)) {
        Some(coefficient) => (component, Condition::Slope(form.map(|term| -(term / &coefficient)))),
        None => (component, Condition::Value(form)),
    })
}

impl System {
    fn check_diffusion(&self, unknowns: &[f64], time: f64) -> Result<()> {
        let Some(axis) = self.problem.axes.first() else { return Ok(()) };
        for (component, equation) in self.equations.iter().enumerate() {
            let rate = Derivative { component, time: self.orders[component], ..Default::default() };
            let inertia = equation.local.terms.get(&Symbol::Field(rate));
            let mut inner = equation.fluxes.iter().flat_map(|(_, flux)| derivatives(flux));
            let plain = inner.all(|(inner, _)| inner.component == component && inner.time == 0);
            let Some(inertia) = inertia.filter(|_| plain && self.is_rate(rate)) else { continue };
            let curvature = equation.fluxes.iter().filter_map(|(factor, flux)| {
                flux.terms.get(&slope_of(component)).map(|coefficient| factor * coefficient)
            });
            let growth = (curvature.sum::<Expr>() * inertia).given(unknowns);
            let growth = growth.at(X, (axis.low + axis.high) / 2.0).at(Symbol::Time, time);
            if growth.number() > Some(0.0) && !self.problem.discrete {
                return Err(Fault::IllPosed.at(&equation.place));
            }
        }
        Ok(())
    }

    /// Checks that the equations are well posed: that nothing diffuses backward, and that a field
    /// which is only carried along has a value where it flows in.
    pub fn check_inflow(&self, unknowns: &[f64], time: f64) -> Result<()> {
        self.check_diffusion(unknowns, time)?;
        let Some(axis) = self.problem.axes.first().filter(|axis| !axis.periodic) else {
            return Ok(());
        };
        let held = |condition: &Condition| matches!(condition, Condition::Value(_));
        for (component, equation) in self.equations.iter().enumerate() {
            let mut carried: Vec<(Derivative, Expr)> = (derivatives(&equation.local))
                .filter(|(derivative, _)| derivative.space[0] == 1)
                .map(|(derivative, speed)| (derivative, speed.clone()))
                .collect();
            for (factor, flux) in &equation.fluxes {
                carried.extend(
                    derivatives(flux).map(|(derivative, speed)| (derivative, factor * speed)),
                );
            }
            if equation.is_curved() || carried.is_empty() {
                continue;
            }
            let alone = carried.iter().all(|(derivative, _)| derivative.component == component);
            let rate = Symbol::Field(Derivative { component, time: 1, ..Default::default() });
            let inertia = equation.local.terms.get(&rate).filter(|_| alone);
            let speed = carried.into_iter().map(|(_, speed)| speed).sum::<Expr>().given(unknowns);
            for (end, (side, x)) in [("min", axis.low), ("max", axis.high)].into_iter().enumerate()
            {
                let lacking = match inertia {
                    Some(inertia) => {
                        let speed =
                            (&speed * inertia.given(unknowns)).at(X, x).at(Symbol::Time, time);
                        let speed =
                            speed.substitute(Kinds::RUN, &mut |_| Some(Expr::ZERO)).number();
                        speed.is_some_and(|speed| speed * NORMALS[end] < 0.0)
                            && !held(&self.conditions[component][end])
                    }
                    // Which end of which field needs it depends on the characteristics.
                    None => !self.conditions.iter().flatten().any(held),
                };
                if lacking {
                    let field = self.problem.field_of(component);
                    let side = axis.name.clone() + side;
                    return Err(
                        Fault::MissingInflow { field: field.name.clone(), side }.at(&field.place)
                    );
                }
            }
        }
        Ok(())
    }
}
