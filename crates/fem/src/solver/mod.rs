//! Solves with a step's matrix, for any number of columns, which are stored by rows.
//!
//! A line's matrix is banded. Other meshes are eliminated front by front; where that finds no good
//! pivots, faer's sparse LU takes over. The `[random]` variables depend on no field, so they are
//! solved first.

mod dissect;
mod fronts;

pub(crate) use dissect::Dissection;
use faer::MatMut;
use faer::linalg::solvers::Solve;
use faer::sparse::linalg::solvers::Lu;
use faer::sparse::{SparseColMat, Triplet};
use fronts::Scaled;
use latentfem_kalman::BandSolver;
use rayon::prelude::*;

use crate::assembly::Pattern;

/// The numbers in a task's rows.
const PART: usize = 1 << 15;

pub(crate) struct Solver<'a> {
    pattern: &'a Pattern,
    order: Option<&'a Dissection>,
    band: BandSolver,
    fronts: Vec<f64>,
    pivoted: Option<Lu<usize, f64>>,
    /// The reciprocal of each row's largest entry, off a line.
    scales: Vec<f64>,
    /// The entries in the columns of the `[random]` variables, each in its row.
    border: Vec<(usize, usize, f64)>,
    /// The right sides, in the order of elimination.
    work: Vec<f64>,
}

/// Calls `work` with each row's index and values, which begin as they were.
pub(crate) fn each_row(rows: &mut [f64], columns: usize, work: impl Fn(usize, &mut [f64]) + Sync) {
    let count = PART.div_ceil(columns);
    let part = |(part, rows): (usize, &mut [f64])| {
        fearless_simd::dispatch!(fearless_simd::Level::new(), _simd => {
            for (row, values) in (part * count..).zip(rows.chunks_exact_mut(columns)) {
                work(row, values);
            }
        })
    };
    match rows.len() {
        ..=PART => part((0, rows)),
        _ => rows.par_chunks_mut(count * columns).enumerate().for_each(part),
    }
}

impl<'a> Solver<'a> {
    pub fn new(pattern: &'a Pattern, order: Option<&'a Dissection>) -> Self {
        let (band, fronts, scales, border, work) = Default::default();
        Self { pattern, order, band, fronts, pivoted: None, scales, border, work }
    }

    /// False if the matrix is singular. One that is `like` the last is trusted to have its pivots.
    pub fn factor(&mut self, values: &[f64], like: bool) -> bool {
        let (pattern, nodal) = (self.pattern, self.pattern.nodal());
        let inner = || {
            pattern.entries(values).filter(|own| own.1 < nodal).map(|(i, j, &value)| (i, j, value))
        };
        if nodal < pattern.size() {
            self.border = pattern
                .entries(values)
                .filter(|own| own.1 >= nodal)
                .map(|(i, j, &value)| (i, j, value))
                .collect();
        }
        let Some(order) = self.order else {
            let held = || inner().filter(|own| own.2 != 0.0);
            let reach = held().fold([0; 2], |[below, above], (i, j, _)| {
                [below.max(i.saturating_sub(j)), above.max(j.saturating_sub(i))]
            });
            return nodal == 0 || self.band.factor(nodal, reach, held());
        };
        let largest = |row| {
            values[pattern.row(row)].iter().fold(f64::MIN_POSITIVE, |most, own| own.abs().max(most))
        };
        self.scales = Vec::from_fn(nodal, |row| largest(row).recip());
        if self.pivoted.take().is_none() || !like {
            self.fronts.resize(order.root.storage, 0.0);
            order.root.factor(
                order,
                Scaled { pattern, values, scales: &self.scales },
                &mut self.fronts,
            );
            if like || self.miss(values) < 1e-6 {
                return true;
            }
        }
        let entries =
            Vec::from_iter(inner().map(|(i, j, value)| Triplet::new(i, j, value * self.scales[i])));
        let matrix = SparseColMat::try_new_from_triplets(nodal, nodal, &entries).ok();
        self.pivoted = matrix.and_then(|matrix| matrix.sp_lu().ok());
        self.pivoted.is_some() && self.miss(values) < 1e-3
    }

    /// The error in solving for a known vector, whose parts all weigh alike in the rows.
    fn miss(&mut self, values: &[f64]) -> f64 {
        let (pattern, nodal) = (self.pattern, self.pattern.nodal());
        let mut largest = vec![f64::MIN_POSITIVE; nodal];
        for (i, j, value) in pattern.entries(values).filter(|own| own.1 < nodal) {
            largest[j] = largest[j].max(value.abs() * self.scales[i]);
        }
        let known =
            |j: usize| largest.get(j).map_or(0.0, |largest| (2.0 + (j as f64).sin()) / largest);
        let (mut right, mut found) = (vec![0.0; pattern.size()], vec![0.0; pattern.size()]);
        pattern.entries(values).for_each(|(i, j, value)| right[i] += value * known(j));
        self.load(1, |row, out| out[0] = right[row]);
        self.solve(&mut found, 1);
        let errors = (0..nodal).map(|j| (found[j] / known(j) - 1.0).abs());
        errors.fold(0.0, |most, error| if error.is_nan() { f64::INFINITY } else { error.max(most) })
    }

    /// Takes the right sides, for which `fill` adds each row to zeros.
    pub fn load(&mut self, columns: usize, fill: impl Fn(usize, &mut [f64]) + Sync) {
        let (size, nodal, width) = (self.pattern.size(), self.pattern.nodal(), self.pattern.width);
        if self.work.len() < size * columns {
            self.work = vec![0.0; size * columns];
        }
        let (rows, randoms) = self.work[..size * columns].split_at_mut(nodal * columns);
        let (border, diagonal) = self.border.split_at(self.border.len() - (size - nodal));
        for (out, &(row, _, value)) in randoms.chunks_exact_mut(columns).zip(diagonal) {
            out.fill(0.0);
            fill(row, out);
            out.iter_mut().for_each(|own| *own /= value);
        }
        let (scales, held) = (&self.scales, border.len() / nodal.max(1));
        let order = self.order.filter(|_| self.pivoted.is_none());
        let load = |first: usize, rows: &mut [f64]| {
            each_row(
                rows,
                columns,
                #[inline(always)]
                |row, out| {
                    let row = order.map_or(row, |order| {
                        order.old[first + row / width] as usize * width + row % width
                    });
                    fill(row, out);
                    for &(_, random, value) in &border[row * held..][..held] {
                        let random = &randoms[(random - nodal) * columns..];
                        out.iter_mut().zip(random).for_each(|(own, random)| *own -= value * random);
                    }
                    if let Some(scale) = scales.get(row) {
                        out.iter_mut().for_each(|value| *value *= scale);
                    }
                },
            )
        };
        match order {
            Some(order) => drop(order.root.forward(&self.fronts, rows, &load, [width, columns])),
            None => {
                rows.fill(0.0);
                load(0, rows);
            }
        }
    }

    /// Writes the solution for the right sides that were last loaded.
    pub fn solve(&self, out: &mut [f64], columns: usize) {
        latentfem_interrupt::poll();
        let (nodal, width) = (self.pattern.nodal(), self.pattern.width);
        let (rows, randoms) = self.work[..out.len()].split_at(nodal * columns);
        let (out, rest) = out.split_at_mut(nodal * columns);
        rest.copy_from_slice(randoms);
        if let Some(order) = self.order.filter(|_| self.pivoted.is_none()) {
            let mut nodes = Vec::from_iter(order.old.iter().map(|_| <&mut [f64]>::default()));
            out.chunks_exact_mut(width * columns)
                .zip(&order.new)
                .for_each(|(own, &new)| nodes[new as usize] = own);
            return order.root.backward(&self.fronts, (rows, &[]), &mut nodes, [width, columns]);
        }
        out.copy_from_slice(rows);
        match &self.pivoted {
            Some(pivoted) => {
                pivoted.solve_in_place(MatMut::from_row_major_slice_mut(out, nodal, columns))
            }
            None if nodal > 0 => self.band.solve(out, columns),
            None => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The fallback would hide a fault in the fronts from every other test.
    #[test]
    fn the_fronts_solve_a_grid_by_themselves() {
        let places = Vec::from_iter(
            (0..30 * 23).map(|node| [f64::from(node / 23), f64::from(node % 23), 0.0]),
        );
        let near = |a: &[f64; 3]| {
            let is_near = |b: &[f64; 3]| (a[0] - b[0]).abs().max((a[1] - b[1]).abs()) < 1.5;
            Vec::from_iter((0..places.len() as u32).filter(|&node| is_near(&places[node as usize])))
        };
        let pattern = Pattern::of(places.iter().map(near).collect(), 2, 2 * places.len(), &[]);
        let entry =
            |(i, j, _): (usize, usize, _)| f64::from(i == j) * 20.0 + ((i * 7 + j) as f64).sin();
        let values = Vec::from_iter(pattern.entries(&pattern.columns).map(entry));
        let order = Dissection::new(&pattern, &places);
        let mut solver = Solver::new(&pattern, Some(&order));
        assert!(solver.factor(&values, false) && solver.pivoted.is_none());
        assert!(solver.miss(&values) < 1e-12);
    }
}
