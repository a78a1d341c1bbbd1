//! The posterior density of the unknowns, where every field is given outright.

use faer::{ColRef, Mat};
use latentfem_nn::jet::{Pass, Sink, TILE};
use latentfem_nn::pieces;

use crate::jacobian::Factor;
use crate::net::Net;
use crate::readings::Group;
use crate::term::{Term, Work};

/// Its coordinates are those that the Laplace approximation makes round.
pub struct Density<'a> {
    net: &'a Net,
    priors: &'a [bool],
    /// Each group, with its formula and its sd.
    groups: Vec<(&'a Group, [Term; 2])>,
    /// From the round coordinates to the steps away from the mode.
    root: Mat<f64>,
}

impl<'a> Density<'a> {
    pub(crate) fn new(
        net: &'a Net,
        priors: &'a [bool],
        groups: &'a [Group],
        factor: &Factor,
    ) -> Self {
        let mut root = Mat::identity(net.parameters.len(), net.parameters.len());
        factor.colour(root.as_mut());
        let root = root.get(net.mlp.size().., net.mlp.size()..).to_owned();
        let terms = |group: &'a Group| {
            (group, [&group.formula, &group.sd].map(|own| Term::new(own, &net.frame)))
        };
        Self { net, priors, groups: groups.iter().map(terms).collect(), root }
    }

    /// Minus its logarithm, and the gradient of that.
    fn energy(&self, unknowns: &[f64]) -> (f64, Vec<f64>) {
        let pull = |(value, &has_prior): (&f64, &bool)| value * if has_prior { 1.0 } else { 1e-6 };
        let mut gradient = Vec::from_iter(unknowns.iter().zip(self.priors).map(pull));
        let mut energy: f64 =
            gradient.iter().zip(unknowns).map(|(pull, value)| pull * value / 2.0).sum();
        let [(first, model), (second, noise)] =
            &mut [(); 2].map(|()| (Pass::new(&self.net.mlp), Work::default()));
        for (Group { points, .. }, [formula, sd]) in &self.groups {
            let of_model = &mut first.with(&formula.jets, self.net.weights());
            let of_noise = &mut second.with(&sd.jets, self.net.weights());
            for tile in pieces(points.len(), TILE) {
                let at = (points, tile.clone());
                let values = formula.forward((&mut *of_model, unknowns), at.clone(), true, model);
                let sds = sd.forward((&mut *of_noise, unknowns), at, true, noise);
                let mut factors = [[0.0; TILE]; 2];
                for (i, target) in points.targets[tile].iter().enumerate() {
                    let residual = (values[i] - target) / sds[i];
                    energy += residual * residual / 2.0 + sds[i].ln();
                    (factors[0][i], factors[1][i]) =
                        (residual / sds[i], (1.0 - residual * residual) / sds[i]);
                }
                let mut add = |unknown: usize, column: &[f64]| {
                    gradient[unknown] += column.iter().sum::<f64>()
                };
                formula.backward(of_model, &factors[0], Sink::Inputs, model, &mut add);
                sd.backward(of_noise, &factors[1], Sink::Inputs, noise, add);
            }
        }
        (energy, gradient)
    }

    pub fn size(&self) -> usize {
        self.priors.len()
    }

    /// The step from the mode that these coordinates stand for.
    pub(crate) fn step(&self, position: &[f64]) -> Vec<f64> {
        (&self.root * ColRef::from_slice(position)).iter().copied().collect()
    }

    /// Its logarithm, less a constant, with the gradient of that.
    pub fn log(&self, position: &[f64]) -> (f64, Vec<f64>) {
        let unknowns =
            self.net.unknowns().iter().zip(self.step(position)).map(|(mode, step)| mode + step);
        let (energy, gradient) = self.energy(&Vec::from_iter(unknowns));
        (
            -energy,
            (self.root.transpose() * ColRef::from_slice(&gradient))
                .iter()
                .map(|slope| -slope)
                .collect(),
        )
    }
}
