//! Where a periodic axis joins the two ends of a domain.

use std::collections::BTreeSet;

use latentfem_lang::{Place, Point};

use crate::error::{Fault, Result};
use crate::mesh::{Facet, Welded};
use crate::{Mesh, System};

impl System {
    pub fn periodic(&self) -> [bool; 3] {
        [0, 1, 2].map(|axis| self.problem.axes.get(axis).is_some_and(|axis| axis.periodic))
    }

    /// Whether a point lies at the low and at the high end of a periodic axis.
    fn seams(&self, axis: usize, point: Point) -> [bool; 2] {
        let own = &self.problem.axes[axis];
        [own.low, own.high]
            .map(|end| own.periodic && (point[axis] - end).abs() <= 1e-9 * (own.high - own.low))
    }

    pub(crate) fn check_seams(&self, mesh: &Mesh) -> Result<()> {
        for (axis, own) in self.problem.axes.iter().enumerate().filter(|axis| axis.1.periodic) {
            let Welded { numbers, .. } = Welded::new(&mesh.points, self.periodic());
            let [low, high] = [0, 1].map(|end| {
                let points = mesh.points.iter().zip(&numbers);
                BTreeSet::from_iter(
                    points.filter(|own| self.seams(axis, *own.0)[end]).map(|own| own.1),
                )
            });
            if low != high {
                return Err(Fault::Seam(own.name.clone()).at(&Place::of(&["domain", "periodic"])));
            }
        }
        Ok(())
    }

    /// The facets that no periodic axis joins to another.
    pub(crate) fn walls<'a>(&'a self, mesh: &'a Mesh) -> impl Iterator<Item = &'a Facet> {
        let is_joined = |facet: &Facet| {
            let (place, mut axes) = (mesh.middle(facet)[0], 0..self.problem.axes.len());
            axes.any(|axis| self.seams(axis, place).contains(&true))
        };
        mesh.facets.iter().filter(move |facet| self.periodic() == [false; 3] || !is_joined(facet))
    }
}
