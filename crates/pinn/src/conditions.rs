//! An equation, start or boundary as a residual. Its noise becomes a few standard normal variables
//! if so few span it, and otherwise loosens a start or a boundary.

use std::f64::consts::TAU;

use latentfem_lang::{Expr, Formula, Kernel, Kinds, Place, Symbol, derivatives, fourier_modes};

use crate::error::{Fault, Result};
use crate::points::Region;
use crate::statement::{Condition, Mode, Statement, derive, is_noise};

const MOST_MODES: usize = 128;
/// Noise that is new at each point or instant counts as so many independent values.
const ROUGH_VALUES: f64 = 100.0;

impl Statement<'_> {
    pub fn add_condition(
        &mut self,
        Formula { expr, place }: &Formula,
        region: Region,
        run: usize,
    ) -> Result<()> {
        let is_start = region == Region::start(&self.frame);
        if derivatives(&self.problem.expand(expr)).any(|own| own.site.is_some()) {
            return Err(Fault::NeedsElements("a field's value from another place").at(place));
        }
        let (mut noises, mut variance) = (vec![], Expr::ZERO);
        for symbol in expr.symbols().into_iter().filter(is_noise) {
            let sd = expr.derivative(symbol).quiet();
            let is_learned = |own| matches!(own, Symbol::Unknown(i) if self.problem.unknowns[i].prior.is_noise());
            let is_learned = sd.symbols().into_iter().any(is_learned);
            if is_learned && is_start {
                // A start that may be wrong by any amount says nothing.
                return Ok(());
            }
            match self.modes(symbol, region).filter(|_| !is_learned) {
                Some(modes) => noises.push((
                    symbol,
                    modes.into_iter().map(|mode| mode * self.random()).sum::<Expr>(),
                )),
                None if self.mode == Mode::Forward || region == Region::Inside && !is_learned => {
                    return Err(Fault::RoughNoise.at(place));
                }
                None if sd.has(Kinds::UNKNOWN) => {}
                None => {
                    variance += self.translate(&sd, run).pow(2.0) / self.independent_values(symbol)
                }
            }
        }
        let mut fluxes = vec![];
        for symbol in expr.symbols() {
            let Symbol::Flux(index) = symbol else { continue };
            let flux = &self.problem.fluxes[index];
            if flux.inside.has(Kinds::JUMP) {
                // The flux is continuous where its factors jump, so it is an output of its own.
                let own = self.new_output();
                let formula = &own - self.translate(&flux.inside, run);
                self.conditions.push(Condition {
                    formula,
                    region,
                    slack: None,
                    place: place.clone(),
                });
                fluxes.push((index, derive(&own, Symbol::Axis(flux.axis))));
            }
        }
        let flux = |index| {
            fluxes
                .iter()
                .find(|own| own.0 == index)
                .map_or_else(|| self.flux(index, run), |own| own.1.clone())
        };
        let noise = |symbol| {
            noises.iter().find(|own| own.0 == symbol).map_or(Expr::ZERO, |own| own.1.clone())
        };
        let formula = self.translate_with(expr, run, &flux, &noise).substitute(
            Kinds::NORMAL,
            &mut |symbol| {
                let Region::Side { variable, high } = region else { return None };
                Some(
                    (f64::from(symbol == Symbol::Normal(variable)) * if high { 1.0 } else { -1.0 })
                        .into(),
                )
            },
        );
        self.check_orders(&formula, place)?;
        let slack = (!variance.is_zero()).then(|| variance.pow(0.5));
        self.conditions.push(Condition { formula, region, slack, place: place.clone() });
        Ok(())
    }

    pub fn check_orders(&self, formula: &Expr, place: &Place) -> Result<()> {
        match derivatives(formula).any(|own| own.order() + own.time > 4) {
            true => Err(Fault::TooLarge("fourth derivatives").at(place)),
            false => Ok(()),
        }
    }

    pub fn kernel(&self, noise: Symbol) -> &Kernel {
        let Symbol::Noise { source, .. } = noise else { unreachable!("it is a noise") };
        &self.problem.noises[source]
    }

    /// A few functions that span a noise over a region, if so few do.
    fn modes(&self, noise: Symbol, region: Region) -> Option<Vec<Expr>> {
        let lasts = self.frame.time().is_some() && region != Region::start(&self.frame);
        let kernel = match self.kernel(noise) {
            _ if region.dimensions(&self.frame) == self.frame.latents => {
                return Some(vec![Expr::ONE]);
            }
            Kernel::SquaredExponential { length } if !lasts => (length.number()?, None),
            Kernel::Matern { length, order } if !lasts => (length.number()?, Some(*order)),
            _ => return None,
        };
        let axes = Vec::from_iter((0..self.frame.axes).map(|axis| self.problem.argument(axis)));
        fourier_modes(&axes, kernel, if kernel.1.is_some() { 0.01 } else { 1e-3 }, MOST_MODES)
    }

    /// By how much the variance of a unit noise falls when it is averaged over a side.
    fn independent_values(&self, noise: Symbol) -> f64 {
        let extents =
            self.frame.variables[..self.frame.axes].iter().map(|variable| 2.0 * variable.half());
        match self.kernel(noise) {
            Kernel::White => extents.product(),
            Kernel::SquaredExponential { length } | Kernel::Matern { length, .. } => {
                let reach = TAU.sqrt() * length.number().unwrap_or(f64::INFINITY);
                extents.map(|extent| (extent / reach).max(1.0)).product()
            }
            _ => ROUGH_VALUES,
        }
    }
}
