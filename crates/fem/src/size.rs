//! How large a discretisation will be, before any of it is built.

use latentfem_lang::schema::Element;

use crate::System;

impl System {
    /// The vertices of the mesh of this many cells, without building it.
    pub fn vertices(&self, cells: usize) -> usize {
        let (parts, inner) = (cells as f64, cells as f64 - 1.0);
        let faces = inner * (inner - 1.0) / 2.0;
        let inside = [1.0, inner, faces, inner.powi(2), faces * (inner - 2.0) / 3.0, inner.powi(3)];
        let count: f64 = match self.file {
            Some(_) => {
                self.census.iter().zip(inside).map(|(&count, each)| count as f64 * each).sum()
            }
            None => {
                self.problem.axes.iter().map(|axis| parts + f64::from(!axis.periodic)).product()
            }
        };
        count.round().min(1e13) as usize
    }

    /// The size of the state on a mesh of this many cells.
    pub fn size(&self, cells: usize) -> usize {
        let nodes =
            self.vertices(cells * self.degree()) << usize::from(self.element == Element::Smooth);
        nodes * self.width() + self.orders.len() - self.equations.len()
    }

    /// Roughly the bytes that a stepper takes, most of them in its factors and its basis.
    pub fn memory(&self, cells: usize) -> f64 {
        let (size, width) = (self.size(cells) as f64, self.width() as f64);
        let (nodes, degree) = (size / width.max(1.0), self.degree() as f64);
        size * match self.problem.axes.len() {
            0 => 100.0 * width,
            1 => 500.0 + 300.0 * width * degree,
            2 => 700.0 + (250.0 + 40.0 * nodes.log2()) * width * degree.sqrt(),
            _ => 5e3 + (700.0 + 190.0 * nodes.cbrt()) * width * degree.sqrt(),
        }
    }
}
