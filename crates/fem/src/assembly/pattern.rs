//! Which entries of a matrix can be other than zero. Every state of a node meets every state of its
//! neighbours, then the `[random]` variables that the laws hold. Those meet themselves alone.

use std::ops::Range;

use super::Table;
use crate::Space;

#[derive(Debug, Default)]
pub(crate) struct Pattern {
    /// Of each node, ascending, with itself among them.
    pub neighbours: Vec<Vec<u32>>,
    /// Where each row's entries begin.
    pub starts: Vec<usize>,
    pub columns: Vec<u32>,
    /// The states at a node.
    pub width: usize,
}

impl Pattern {
    pub fn new<'a>(
        space: &Space,
        tables: impl Iterator<Item = &'a Table>,
        randoms: &[u32],
    ) -> Self {
        let mut neighbours = Vec::from_iter((0..space.basis.count() as u32).map(|node| vec![node]));
        for table in tables {
            for (index, &node) in table.nodes.iter().enumerate() {
                let own = &mut neighbours[node as usize];
                for other in table.nodes.iter().skip(index % table.lanes).step_by(table.lanes) {
                    own.binary_search(other).map_err(|rank| own.insert(rank, *other)).ok();
                }
            }
        }
        Self::of(neighbours, space.width, space.size, randoms)
    }

    pub fn of(neighbours: Vec<Vec<u32>>, width: usize, size: usize, randoms: &[u32]) -> Self {
        let (mut starts, mut columns) = (vec![0], vec![]);
        let states = |&node: &u32| node * width as u32..(node + 1) * width as u32;
        for row in 0..size {
            if row < neighbours.len() * width {
                columns.extend(neighbours[row / width].iter().flat_map(states));
                columns.extend(randoms);
            } else {
                columns.push(row as u32);
            }
            starts.push(columns.len());
        }
        Self { neighbours, starts, columns, width }
    }

    pub fn size(&self) -> usize {
        self.starts.len() - 1
    }

    /// The states that belong to nodes.
    pub fn nodal(&self) -> usize {
        self.neighbours.len() * self.width
    }

    #[inline(always)]
    pub fn row(&self, row: usize) -> Range<usize> {
        self.starts[row]..self.starts[row + 1]
    }

    pub fn position(&self, row: usize, column: usize) -> usize {
        self.starts[row]
            + self.columns[self.row(row)].partition_point(|&own| (own as usize) < column)
    }

    pub fn rank(&self, node: u32, neighbour: u32) -> usize {
        self.neighbours[node as usize].partition_point(|&own| own < neighbour)
    }

    pub fn ranks<'a>(&self, table: &'a Table) -> &'a [u32] {
        table.ranks.get_or_init(|| {
            let own = table.nodes.chunks_exact(table.lanes);
            let pairs = own.clone().flat_map(|a| own.clone().flat_map(move |b| a.iter().zip(b)));
            pairs.map(|(&a, &b)| self.rank(a, b) as u32).collect()
        })
    }

    /// One row of the matrix's product with a block, a few columns at a time, whose sums stay in
    /// registers.
    #[inline(always)]
    pub fn multiply(&self, values: &[f64], row: usize, block: &[f64], out: &mut [f64]) {
        const AT_ONCE: usize = 32;
        let (width, entries) =
            (out.len(), self.columns[self.row(row)].iter().zip(&values[self.row(row)]));
        let (whole, rest) = out.as_chunks_mut::<AT_ONCE>();
        for (part, out) in whole.iter_mut().enumerate() {
            let mut sums = [0.0; AT_ONCE];
            for (&column, weight) in entries.clone() {
                let source = &block[column as usize * width + part * AT_ONCE..][..AT_ONCE];
                sums.iter_mut().zip(source).for_each(|(sum, source)| *sum += weight * source);
            }
            *out = sums;
        }
        for (&column, weight) in entries.take(if rest.is_empty() { 0 } else { usize::MAX }) {
            let source = &block[(column as usize + 1) * width - rest.len()..];
            rest.iter_mut().zip(source).for_each(|(sum, source)| *sum += weight * source);
        }
    }

    /// (row, column, value).
    pub fn entries<'a, T>(
        &'a self,
        values: &'a [T],
    ) -> impl Iterator<Item = (usize, usize, &'a T)> {
        (0..self.size()).flat_map(move |row| {
            let pairs = self.columns[self.row(row)].iter().zip(&values[self.row(row)]);
            pairs.map(move |(&column, value)| (row, column as usize, value))
        })
    }
}
