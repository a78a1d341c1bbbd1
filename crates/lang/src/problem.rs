//! A problem with its names resolved and its arrays written out as scalar formulas.

use std::ops::Range;

use crate::{Argument, Expr, Kinds, Place, Symbol};

/// A coordinate for each axis, then zeros.
pub type Point = [f64; 3];

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub axes: Vec<Axis>,
    /// The names of the mesh's regions.
    pub(crate) regions: Vec<String>,
    /// `domain.t`.
    pub span: Option<[f64; 2]>,
    /// Whether the equations use `next` in place of time derivatives.
    pub discrete: bool,
    pub unknowns: Vec<Unknown>,
    pub quantities: Vec<Quantity>,
    /// Those entries that depend on fields as well, such as K(u).
    pub functions: Vec<Quantity>,
    /// The fields, then the `[random]` variables.
    pub fields: Vec<Field>,
    pub components: Vec<Component>,
    pub fluxes: Vec<Flux>,
    /// Places that a formula fixes, with a coordinate for each axis.
    pub sites: Vec<Vec<Expr>>,
    pub noises: Vec<Kernel>,
    pub observations: Vec<Observation>,
}

#[derive(Clone, Debug)]
pub struct Axis {
    pub name: String,
    pub low: f64,
    pub high: f64,
    pub periodic: bool,
}

#[derive(Clone, Debug)]
pub struct Unknown {
    pub name: String,
    pub prior: Prior,
    pub place: Place,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Prior {
    Normal {
        mean: f64,
        sd: f64,
    },
    Uniform {
        low: f64,
        high: f64,
    },
    LogUniform {
        low: f64,
        high: f64,
    },
    Gamma {
        shape: f64,
        rate: f64,
    },
    /// A point estimate with no prior.
    Learn {
        start: f64,
    },
    /// The standard deviation of a `noise()`.
    NoiseLevel,
    /// Its correlation length.
    NoiseLength,
}

/// An entry of `[parameters]` that depends on the unknowns, and perhaps on the place.
#[derive(Clone, Debug)]
pub struct Quantity {
    pub name: String,
    pub shape: Vec<usize>,
    pub values: Vec<Expr>,
}

#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub size: Option<usize>,
    pub components: Range<usize>,
    /// Drawn once for each run, and the same everywhere.
    pub random: bool,
    pub boundaries: Vec<Boundary>,
    pub place: Place,
}

#[derive(Clone, Debug)]
pub struct Component {
    pub name: String,
    /// Left side minus right side. A `[random]` variable has none.
    pub equation: Option<Formula>,
    /// The value at the start, then the velocity if one is given.
    pub initial: [Option<Formula>; 2],
    /// Lets a `[random]` variable change in time.
    pub wander: Option<Wander>,
}

/// ds/dt = -rate × s + noise.
#[derive(Clone, Debug)]
pub struct Wander {
    pub rate: Expr,
    pub noise: Expr,
}

#[derive(Clone, Debug)]
pub struct Boundary {
    /// Such as `xmin`.
    pub name: String,
    /// Left side minus right side.
    pub conditions: Vec<Formula>,
    /// Whether the components that have no condition are free.
    pub free: bool,
}

#[derive(Clone, Debug)]
pub struct Formula {
    pub expr: Expr,
    pub place: Place,
}

/// d(inside, axis), left unexpanded because `inside` may be continuous where its factors jump.
#[derive(Clone, Debug)]
pub struct Flux {
    pub axis: usize,
    /// With the fluxes within it expanded.
    pub inside: Expr,
    /// With those fluxes kept.
    pub written: Expr,
}

/// How a noise is correlated in space.
#[derive(Clone, Debug)]
pub enum Kernel {
    White,
    /// `length=0`, and any noise where there is no space.
    Pointwise,
    /// The same everywhere: a `[random]` variable.
    Uniform,
    SquaredExponential {
        length: Expr,
    },
    /// Of smoothness `order` + 1/2.
    Matern {
        length: Expr,
        order: u8,
    },
}

#[derive(Clone, Debug)]
pub struct Observation {
    pub table: String,
    pub column: String,
    /// Whether the model is `decode(values)`. Otherwise there is one value.
    pub decoded: bool,
    pub values: Vec<Expr>,
    pub place: Place,
}

impl Problem {
    /// The equations and boundary conditions: what must hold at every time.
    pub fn laws(&self) -> impl Iterator<Item = &Formula> {
        let equations = self.components.iter().flat_map(|component| &component.equation);
        let boundaries = self.fields.iter().flat_map(|field| &field.boundaries);
        equations.chain(boundaries.flat_map(|boundary| &boundary.conditions))
    }

    /// Rewrites each of the laws, and the fluxes within them.
    pub fn rewrite_terms(&mut self, mut change: impl FnMut(&Expr) -> Expr) {
        let equations = self.components.iter_mut().flat_map(|component| &mut component.equation);
        let boundaries = self.fields.iter_mut().flat_map(|field| &mut field.boundaries);
        let laws = equations.chain(boundaries.flat_map(|boundary| &mut boundary.conditions));
        let fluxes = self.fluxes.iter_mut().flat_map(|flux| [&mut flux.inside, &mut flux.written]);
        laws.map(|law| &mut law.expr).chain(fluxes).for_each(|term| *term = change(term));
    }

    pub fn has_noisy_laws(&self) -> bool {
        self.laws().any(|law| law.expr.has(Kinds::NOISE))
    }

    /// The stated values and velocities at the start, those of `[random]` too.
    pub fn starts(&self) -> impl Iterator<Item = &Formula> {
        self.components.iter().flat_map(|component| component.initial.iter().flatten())
    }

    /// An axis, as the argument of a random function.
    pub fn argument(&self, axis: usize) -> Argument {
        let Axis { low, high, periodic, .. } = self.axes[axis];
        Argument { formula: Symbol::Axis(axis).into(), range: [low, high], periodic }
    }

    /// Whether some field has a time derivative, or steps in discrete time.
    pub fn evolves(&self) -> bool {
        let moves = |symbol: &Symbol| matches!(symbol, Symbol::Field(field) if field.time > 0);
        self.terms().any(|expr| expr.symbols().iter().any(moves))
    }

    /// Whether time enters the laws at all, if only through a coefficient or a boundary.
    pub fn has_time(&self) -> bool {
        self.terms().any(|expr| expr.has(Kinds::TIME)) || self.evolves()
    }

    /// Whether the results have a time axis.
    pub fn is_timed(&self) -> bool {
        let mut readings = self.observations.iter().flat_map(|observation| &observation.values);
        self.has_time() || readings.any(|value| value.has(Kinds::TIME))
    }

    /// The laws, and the fluxes within them.
    pub fn terms(&self) -> impl Iterator<Item = &Expr> {
        self.laws().map(|law| &law.expr).chain(self.fluxes.iter().map(|flux| &flux.inside))
    }

    /// The formula with each flux differentiated by the chain rule.
    pub fn expand(&self, expr: &Expr) -> Expr {
        expr.substitute(Kinds::FIELD, &mut |symbol| {
            let Symbol::Flux(index) = symbol else { return None };
            let Flux { axis, inside, .. } = &self.fluxes[index];
            Some(self.total_derivative(inside, Symbol::Axis(*axis)))
        })
    }

    /// The derivative along time or an axis, through the fields too, of a formula with no fluxes.
    pub fn total_derivative(&self, expr: &Expr, along: Symbol) -> Expr {
        expr.differentiate(&mut |symbol| self.rate(symbol, along))
    }

    pub(crate) fn rate(&self, symbol: Symbol, along: Symbol) -> Expr {
        match symbol {
            Symbol::Field(mut derivative) if !self.field_of(derivative.component).random => {
                let order = match along {
                    Symbol::Axis(axis) => &mut derivative.space[axis],
                    _ => &mut derivative.time,
                };
                *order = order.saturating_add(1);
                Symbol::Field(derivative).into()
            }
            _ => f64::from(symbol == along).into(),
        }
    }

    pub fn field_of(&self, component: usize) -> &Field {
        &self.fields[self.fields.partition_point(|field| field.components.end <= component)]
    }
}

impl Unknown {
    /// Whether it belongs to a `noise()` in a field's equation.
    pub fn is_in_equation(&self) -> bool {
        matches!(&self.place.key[..], [table, _, key] if table == "fields" && key == "equation")
    }
}

impl Prior {
    pub fn is_noise(self) -> bool {
        matches!(self, Self::NoiseLevel | Self::NoiseLength)
    }
}
