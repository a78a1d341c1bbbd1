//! Multifrontal elimination on a nested dissection. A front [A B; C D], whose own states come
//! first, keeps A⁻¹, −A⁻¹ B and C, and hands D − C A⁻¹ B to its parent. A solve for many
//! columns is then nothing but dense products. Pivots are chosen within A alone.

use faer::linalg::matmul::matmul;
use faer::linalg::solvers::DenseSolveCore;
use faer::{Accum, MatMut, MatRef, Par};

use super::dissect::{Dissection, Front};
use crate::assembly::Pattern;

/// Below this many nodes, the two halves are not worth a task each.
const SERIAL: usize = 512;

fn view(values: &[f64], rows: usize, columns: usize) -> MatRef<'_, f64> {
    MatRef::from_row_major_slice(&values[..rows * columns], rows, columns)
}

fn view_mut(values: &mut [f64], rows: usize, columns: usize) -> MatMut<'_, f64> {
    MatMut::from_row_major_slice_mut(&mut values[..rows * columns], rows, columns)
}

fn product(out: MatMut<f64>, accum: Accum, a: MatRef<f64>, b: MatRef<f64>, weight: f64) {
    matmul(out, accum, a, b, weight, Par::Seq);
}

#[inline(always)]
fn add(out: &mut [f64], more: &[f64]) {
    out.iter_mut().zip(more).for_each(|(out, more)| *out += more);
}

/// The matrix, with a factor for each row.
#[derive(Clone, Copy)]
pub(super) struct Scaled<'a> {
    pub pattern: &'a Pattern,
    pub values: &'a [f64],
    pub scales: &'a [f64],
}

impl Front {
    fn both<A: Send, R: Send>(
        &self,
        [a, b]: [A; 2],
        work: impl Fn(&Front, A) -> R + Sync,
    ) -> Vec<(&Front, R)> {
        let Some([low, high]) = self.children.as_deref() else { return vec![] };
        let results = match self.own.start - self.first {
            ..SERIAL => (work(low, a), work(high, b)),
            _ => rayon::join(|| work(low, a), || work(high, b)),
        };
        vec![(low, results.0), (high, results.1)]
    }

    /// Where the factors of its two children end.
    fn stored(&self) -> [usize; 2] {
        self.children
            .as_deref()
            .map_or([0; 2], |[low, high]| [low.storage, low.storage + high.storage])
    }

    /// The rows of its two children, and its own, with `step` numbers for each node.
    fn split<'a, T>(&self, rows: &'a mut [T], step: usize) -> ([&'a mut [T]; 2], &'a mut [T]) {
        let middle = self.children.as_deref().map_or(self.first, |[_, high]| high.first);
        let (children, own) = rows.split_at_mut((self.own.start - self.first) * step);
        (children.split_at_mut((middle - self.first) * step).into(), own)
    }

    /// Gives the whole front, whose last rows and columns are for its parent.
    pub fn factor(&self, order: &Dissection, matrix: Scaled, storage: &mut [f64]) -> Vec<f64> {
        latentfem_interrupt::poll();
        let ([middle, end], width) = (self.stored(), matrix.pattern.width);
        let (children, storage) = storage.split_at_mut(end);
        let updates = self.both(children.split_at_mut(middle).into(), |child, own| {
            child.factor(order, matrix, own)
        });
        let [own, border] = [self.own.len(), self.border.len()].map(|nodes| nodes * width);
        let (size, mut front) = (own + border, vec![0.0; (own + border).pow(2)]);
        self.gather(order, matrix, &mut front, size);
        for (child, update) in updates {
            let states = child
                .in_parent
                .iter()
                .flat_map(|&node| node as usize * width..(node as usize + 1) * width);
            let (states, first) = (Vec::from_iter(states), child.own.len() * width);
            for (&row, update) in
                states.iter().zip(update.chunks_exact((first + states.len()).max(1)).skip(first))
            {
                let row = &mut front[row * size..][..size];
                states
                    .iter()
                    .zip(&update[first..])
                    .for_each(|(&column, value)| row[column] += value);
            }
        }
        if own > 0 {
            let (a, b, c, d) = view_mut(&mut front, size, size).split_at_mut(own, own);
            let (inverse, rest) = storage.split_at_mut(own * own);
            let (upper, lower) = rest.split_at_mut(own * border);
            view_mut(inverse, own, own)
                .transpose_mut()
                .copy_from(a.transpose().partial_piv_lu().inverse());
            view_mut(lower, border, own).copy_from(&c);
            product(
                view_mut(upper, own, border),
                Accum::Replace,
                view(inverse, own, own),
                b.as_ref(),
                -1.0,
            );
            product(d, Accum::Add, view(lower, border, own), view(upper, own, border), 1.0);
        }
        front
    }

    /// Copies the entries of its own rows and columns that no descendant has taken.
    fn gather(
        &self,
        order: &Dissection,
        Scaled { pattern, values, scales }: Scaled,
        front: &mut [f64],
        size: usize,
    ) {
        let width = pattern.width;
        let mut copy = |node: u32, rank: usize, [i, j]: [usize; 2]| {
            for (offset, row) in (node as usize * width..).take(width).enumerate() {
                let pairs = front[(i * width + offset) * size + j * width..]
                    .iter_mut()
                    .zip(&values[pattern.starts[row] + rank * width..][..width]);
                pairs.for_each(|(out, value)| *out = value * scales[row]);
            }
        };
        for (i, &node) in order.old[self.own.clone()].iter().enumerate() {
            for (rank, &other) in pattern.neighbours[node as usize].iter().enumerate() {
                let new = order.new[other as usize];
                if new as usize >= self.own.start {
                    let j = self.position(new);
                    copy(node, rank, [i, j]);
                    if j >= self.own.len() {
                        copy(other, pattern.rank(other, node), [j, i]);
                    }
                }
            }
        }
    }

    /// Has `load` fill its rows and its descendants', by their first node, and eliminates them
    /// while they are in the cache. Gives its front, whose last rows are to be added to its parent's.
    pub fn forward(
        &self,
        storage: &[f64],
        rows: &mut [f64],
        load: &(dyn Fn(usize, &mut [f64]) + Sync),
        [width, columns]: [usize; 2],
    ) -> Vec<f64> {
        let ([middle, end], step) = (self.stored(), width * columns);
        let ([low, high], rows) = self.split(rows, step);
        let parts = [(storage, low), (&storage[middle..], high)];
        let updates = self.both(parts, |child, (storage, rows)| {
            child.forward(storage, rows, load, [width, columns])
        });
        let [own, border] = [self.own.len(), self.border.len()].map(|nodes| nodes * width);
        let mut front = vec![0.0; (own + border) * columns];
        load(self.own.start, &mut front[..rows.len()]);
        for (child, more) in updates {
            let mores = more.chunks_exact(step).skip(child.own.len());
            child
                .in_parent
                .iter()
                .zip(mores)
                .for_each(|(&node, more)| add(&mut front[node as usize * step..], more));
        }
        let (inverse, lower) = (
            view(&storage[end..], own, own),
            view(&storage[end + own * (own + border)..], border, own),
        );
        let (right, update) = front.split_at_mut(rows.len());
        product(
            view_mut(rows, own, columns),
            Accum::Replace,
            inverse,
            view(right, own, columns),
            1.0,
        );
        product(
            view_mut(update, border, columns),
            Accum::Add,
            lower,
            view(rows, own, columns),
            -1.0,
        );
        front
    }

    /// Writes the solution at each of its nodes and its descendants', from all the eliminated rows
    /// and the solution on its parent's front.
    pub fn backward(
        &self,
        storage: &[f64],
        (rows, parent): (&[f64], &[f64]),
        nodes: &mut [&mut [f64]],
        [width, columns]: [usize; 2],
    ) {
        let ([middle, end], step) = (self.stored(), width * columns);
        let ([low, high], nodes) = self.split(nodes, 1);
        let (own, border) = (self.own.len() * width, self.border.len() * width);
        let mut front = Vec::with_capacity((own + border) * columns);
        front.extend_from_slice(&rows[self.own.start * step..self.own.end * step]);
        self.in_parent
            .iter()
            .for_each(|&node| front.extend_from_slice(&parent[node as usize * step..][..step]));
        let (upper, (solved, known)) =
            (view(&storage[end + own * own..], own, border), front.split_at_mut(own * columns));
        product(
            view_mut(solved, own, columns),
            Accum::Add,
            upper,
            view(known, border, columns),
            1.0,
        );
        nodes
            .iter_mut()
            .zip(solved.chunks_exact(step))
            .for_each(|(out, own)| out.copy_from_slice(own));
        let parts = [(storage, low), (&storage[middle..], high)];
        self.both(parts, |child, (storage, nodes)| {
            child.backward(storage, (rows, &front), nodes, [width, columns])
        });
    }
}
