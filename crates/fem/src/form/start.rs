//! The fields at the start.

use latentfem_lang::{Affine, Derivative, Expr, Formula, Kinds, Place, Problem, Symbol};

use crate::error::{Fault, Result};

/// A component's value or velocity. For an equation with no time derivative, a first guess.
#[derive(Clone, Debug)]
pub(crate) struct Start {
    pub formula: Expr,
    /// The nearest that is linear in the noise.
    pub form: Affine,
    pub is_gaussian: bool,
    pub place: Place,
}

impl Start {
    /// Those of a component of this order in time.
    pub fn of(
        problem: &Problem,
        component: usize,
        order: u8,
        may_guess: bool,
    ) -> Result<Vec<Self>> {
        let given = &problem.components[component].initial;
        let count = usize::from(order).max(usize::from(may_guess && given[0].is_some()));
        if let Some(extra) = given[count..].iter().flatten().next() {
            return Err(Fault::ExtraStart.at(&extra.place));
        }
        let start = |(formula, key): (&Option<Formula>, _)| {
            let missing = || Fault::MissingStart { key }.at(&problem.field_of(component).place);
            let Formula { expr, place } = formula.as_ref().ok_or_else(missing)?;
            let formula =
                problem.expand(expr).substitute(Kinds::FIELD, &mut |own| borrowed(problem, own));
            if formula.has(Kinds::FIELD) {
                return Err(Fault::CircularStart.at(place));
            }
            let form = formula.affine(Kinds::NOISE);
            let (is_gaussian, form) =
                (form.is_some(), form.unwrap_or_else(|| regression(&formula)));
            Ok(Self { formula, form, is_gaussian, place: place.clone() })
        };
        given[..count].iter().zip(["initial", "initial_t"]).map(start).collect()
    }

    /// Its mean where some of its noises have these values.
    pub fn mean_given(&self, values: &[(Symbol, f64)]) -> Expr {
        let value = &mut |symbol| Some(values.iter().find(|own| own.0 == symbol)?.1.into());
        let formula = self.formula.substitute(Kinds::NOISE, value);
        formula.affine(Kinds::NOISE).unwrap_or_else(|| regression(&formula)).constant
    }
}

/// The starting value of a field or of its slope, for use in another start.
fn borrowed(problem: &Problem, symbol: Symbol) -> Option<Expr> {
    let Symbol::Field(Derivative { component, time: 0, space, .. }) = symbol else { return None };
    let start = &problem.components[component].initial[0].as_ref()?.expr;
    let smooth = space == [0; 3] || !start.has(Kinds::NOISE | Kinds::FIELD);
    let axes = (0..3).flat_map(|axis| std::iter::repeat_n(Symbol::Axis(axis), space[axis].into()));
    smooth.then(|| axes.fold(start.clone(), |expr, axis| expr.derivative(axis)))
}

/// Gauss and Hermite's seven places and weights for a standard normal number, but for that at zero.
pub(crate) fn quadrature() -> impl Iterator<Item = (f64, f64)> {
    const RULE: [(f64, f64); 3] = [
        (1.154_405_394_739_968, 0.240_123_178_605_012_7),
        (2.366_759_410_734_541, 0.030_757_123_967_586_5),
        (3.750_439_717_725_742, 0.000_548_268_855_972_2),
    ];
    RULE.into_iter().flat_map(|(at, weight)| [(at, weight), (-at, weight)])
}

/// The regression on each noise with the others at zero.
fn regression(formula: &Expr) -> Affine {
    let centre = formula.quiet();
    let mut form = Affine { constant: centre.clone(), ..Affine::default() };
    for noise in formula.symbols().into_iter().filter(|own| matches!(own, Symbol::Noise { .. })) {
        for (at, weight) in quadrature() {
            let change = (formula.at(noise, at).quiet() - &centre) * weight;
            *form.terms.entry(noise).or_default() += &change * at;
            form.constant += change;
        }
    }
    form
}
