//! The noise that enters a set of rows. Each source adds Σ amplitude(row, site) ξ(site) to them,
//! where ξ has the covariance of its kernel, or is a single number.

mod covariance;
mod kernel;
mod modes;
mod rest;
mod store;

use std::collections::BTreeMap;

pub(crate) use covariance::covariance;
use latentfem_kalman::Sparse;
use latentfem_lang::{Kernel, Place, Symbol};
pub(crate) use modes::Modes;
pub(crate) use store::Store;

use crate::Space;
use crate::assembly::{Assembler, Class, Evaluator, Formulas, Number, Scales, TIME, spread};
use crate::error::{Fault, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Source {
    pub symbol: Symbol,
    /// Its index among the problem's noises, unless it is the same everywhere.
    pub kernel: Option<usize>,
}

/// (row, site, amplitude) for each source.
pub(crate) type Noises<T> = BTreeMap<Source, Sparse<T>>;

impl Source {
    /// One that an equation or a start holds.
    pub fn inside(space: &Space, symbol: Symbol) -> Self {
        let Symbol::Noise { source, .. } = symbol else { unreachable!("it is a noise") };
        let problem = &space.system.problem;
        let varies = !problem.axes.is_empty() && !matches!(problem.noises[source], Kernel::Uniform);
        Self { symbol, kernel: varies.then_some(source) }
    }

    fn add<T: Number>(self, noises: &mut Noises<T>, (row, site, amplitude): (usize, usize, T)) {
        if !amplitude.is_zero() {
            noises.entry(self).or_default().push((row, self.kernel.map_or(0, |_| site), amplitude));
        }
    }
}

/// The noise of the laws in the rows of one class.
pub(crate) struct Laws {
    class: Class,
    /// The component and the source of each amplitude.
    owners: Vec<(usize, Source)>,
    amplitudes: Formulas,
}

impl Laws {
    /// For the differential and the algebraic rows.
    pub fn both(assembler: &Assembler) -> Result<[Self; 2]> {
        let both =
            [Class::Differential, Class::Algebraic].map(|class| Self::new(&assembler.space, class));
        let algebraic = Vec::from_iter(both[1].symbols(assembler));
        if both[0].symbols(assembler).any(|own| algebraic.contains(&own)) {
            return Err(Fault::SharedNoise.at(&Place::of(&["fields"])));
        }
        Ok(both)
    }

    fn new(space: &Space, class: Class) -> Self {
        let system = &space.system;
        let is_own = |&own: &usize| (system.orders[own] == 0) == (class == Class::Algebraic);
        let components =
            (0..system.equations.len()).filter(is_own).filter(|_| !system.problem.axes.is_empty());
        let noises = components
            .flat_map(|own| system.equations[own].noises.iter().map(move |noise| (own, noise)));
        Self {
            class,
            owners: noises
                .clone()
                .map(|(own, noise)| (own, Source::inside(space, noise.0)))
                .collect(),
            amplitudes: noises.map(|own| spread(&own.1.1, 0..TIME)).collect(),
        }
    }

    pub fn symbols<'a>(&'a self, assembler: &'a Assembler) -> impl Iterator<Item = Symbol> + 'a {
        let forms = assembler.forms.iter().filter(|form| form.class == self.class);
        let uniform = forms.flat_map(|form| &form.noises.tests).filter_map(|test| test.by);
        self.owners.iter().map(|own| own.1.symbol).chain(uniform)
    }

    pub fn assemble<E: Evaluator>(
        &self,
        assembler: &Assembler,
        evaluator: &mut E,
        scales: &Scales<E::Number>,
    ) -> Noises<E::Number> {
        let (mut noises, sites) = (Noises::new(), &assembler.sites);
        for (&(component, source), amplitudes) in
            self.owners.iter().zip(sites.evaluate(&self.amplitudes, evaluator))
        {
            for &(node, site, weight) in &sites.loading {
                assembler.rows.enter(assembler.space.row(component, node), |row, share| {
                    source
                        .add(&mut noises, (row, site, amplitudes[site].clone() * (weight * share)));
                });
            }
        }
        for form in assembler.forms.iter().filter(|form| form.class == self.class) {
            assembler.vector((form, &form.noises), evaluator, scales, |by, row, amplitude| {
                let symbol = by.expect("an amplitude has its noise");
                Source { symbol, kernel: None }.add(&mut noises, (row, 0, amplitude));
            });
        }
        noises
    }
}

/// The noise of the state at the start.
pub(crate) fn of_start<E: Evaluator>(
    assembler: &Assembler,
    evaluator: &mut E,
) -> Noises<E::Number> {
    let (space, sites, mut noises) = (&assembler.space, &assembler.sites, Noises::new());
    for (component, level, start) in space.system.each_start() {
        let amplitudes = start.form.terms.values().map(|own| spread(own, 0..TIME)).collect();
        for (&symbol, amplitudes) in
            start.form.terms.keys().zip(sites.evaluate(&amplitudes, evaluator))
        {
            let source = Source::inside(space, symbol);
            for &(node, site, weight) in sites.interpolant.iter().take(assembler.extent(component))
            {
                source.add(
                    &mut noises,
                    (space.index(component, level, node), site, amplitudes[site].clone() * weight),
                );
            }
        }
    }
    noises
}

/// The variance of a noise that is independent at each site, if it is one.
fn local_variance(assembler: &Assembler, kernel: &Kernel, site: usize) -> Option<f64> {
    let sites = &assembler.sites;
    match kernel {
        Kernel::White => Some(sites.whiteness / sites.bulks[site * assembler.space.basis.stride]),
        Kernel::Pointwise => Some(1.0),
        _ => None,
    }
}
