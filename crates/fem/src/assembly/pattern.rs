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
        let (width, mut starts, mut columns) = (space.width as u32, vec![0], vec![]);
        for row in 0..space.size {
            match neighbours.get(row / space.width.max(1)).filter(|_| row < space.nodal()) {
                Some(nodes) => {
                    columns.extend(nodes.iter().flat_map(|node| node * width..(node + 1) * width));
                    columns.extend(randoms);
                }
                None => columns.push(row as u32),
            }
            starts.push(columns.len());
        }
        Self { neighbours, starts, columns, width: space.width }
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
