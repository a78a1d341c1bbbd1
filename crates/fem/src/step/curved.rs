//! A start that is not linear in some random numbers w, such as those of `[random]`. Over a belief
//! w ~ N(centre, sd²) it is expanded in Hermite's polynomials of each. The first is linear in w, and
//! the others become noises of their own, which vanish as the belief narrows.

use std::collections::BTreeSet;

use latentfem_lang::Symbol;

use super::{Dynamics, Root, Stepper};
use crate::error::Failure;
use crate::form::start::quadrature;
use crate::noise::Source;

const ORDERS: usize = 3;
/// A narrower belief would leave its slopes to rounding.
const NARROWEST: f64 = 1e-6;

/// Each of unit variance.
fn hermite(z: f64) -> [f64; ORDERS] {
    [z, (z * z - 1.0) / 2f64.sqrt(), z * (z * z - 3.0) / 6f64.sqrt()]
}

impl Dynamics {
    fn curved(&self) -> Vec<Symbol> {
        let starts = self.space().system.each_start().filter(|own| !own.2.is_gaussian);
        let noises = starts.flat_map(|own| own.2.form.terms.keys().copied());
        let numbers = noises.filter(|&own| Source::inside(self.space(), own).kernel.is_none());
        BTreeSet::from_iter(numbers).into_iter().collect()
    }

    /// How many such numbers there are.
    pub fn curved_numbers(&self) -> usize {
        self.curved().len()
    }
}

impl Stepper<'_> {
    /// As `start`, given a centre and sd for each of the numbers. The first columns are theirs.
    pub fn start_near(
        &mut self,
        time: f64,
        most: usize,
        beliefs: &[[f64; 2]],
    ) -> Result<(Vec<f64>, Root), Failure> {
        let (symbols, count) = (self.dynamics.curved(), beliefs.len());
        let (plain, rest) = self.start_without(time, most, &symbols)?;
        if symbols.is_empty() {
            return Ok((plain, rest));
        }
        let centre = Vec::from_iter(symbols.into_iter().zip(beliefs.iter().map(|own| own[0])));
        let (middle, width) = (self.start_given(time, &centre), ORDERS * count + rest.width);
        let (mut mean, mut values) = (middle.clone(), vec![0.0; middle.len() * width]);
        for (index, &[at, sd]) in beliefs.iter().enumerate() {
            let (sd, mut moved) = (sd.max(NARROWEST), centre.clone());
            for (z, weight) in quadrature() {
                moved[index].1 = at + sd * z;
                let (other, mut shapes) = (self.start_given(time, &moved), hermite(z));
                shapes[0] /= sd;
                for (state, row) in values.chunks_mut(width).enumerate() {
                    let change = weight * (other[state] - middle[state]);
                    mean[state] += change * (1.0 - at * shapes[0]);
                    (0..ORDERS)
                        .for_each(|order| row[order * count + index] += change * shapes[order]);
                }
            }
        }
        for (row, rest) in values.chunks_mut(width).zip(rest.values.chunks(rest.width.max(1))) {
            row[ORDERS * count..].copy_from_slice(rest);
        }
        self.checked(time, &mean).and(self.checked(time, &values))?;
        Ok((mean, Root { values, width, kept: rest.kept }))
    }

    fn start_given(&self, time: f64, values: &[(Symbol, f64)]) -> Vec<f64> {
        let assembler = &self.dynamics.assembler;
        let starts = assembler.space.system.each_start();
        let means = Vec::from_iter(starts.map(|own| own.2.mean_given(values)));
        assembler.start(&means, &means, &mut self.equations.at(time, &[], &[]))
    }
}
