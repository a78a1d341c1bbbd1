//! Nested dissection: the nodes are cut in two by a separator, which is eliminated last.

use std::ops::Range;

use latentfem_lang::Point;

use crate::assembly::Pattern;

/// A part of this many states is not cut further.
const LEAF: usize = 32;

/// Some nodes that are eliminated together, in the new numbers.
#[derive(Debug)]
pub(super) struct Front {
    pub own: Range<usize>,
    /// The first node of its descendants, which come just before its own.
    pub first: usize,
    /// The later nodes that they or its own meet, ascending.
    pub border: Vec<u32>,
    /// Where each of those lies among its parent's own nodes and then its border.
    pub in_parent: Vec<u32>,
    pub children: Option<Box<[Front; 2]>>,
    /// The numbers in its factors and those of its descendants.
    pub storage: usize,
}

#[derive(Debug)]
pub(crate) struct Dissection {
    pub(super) root: Front,
    /// The old number of each new one, and the reverse.
    pub(super) old: Vec<u32>,
    pub(super) new: Vec<u32>,
}

struct Cutter<'a> {
    pattern: &'a Pattern,
    places: &'a [Point],
    /// For each node: the last cut that looked at it, and its side of that.
    marks: Vec<(usize, bool)>,
    cuts: usize,
    old: Vec<u32>,
}

impl Dissection {
    pub fn new(pattern: &Pattern, places: &[Point]) -> Self {
        let count = places.len();
        let mut cutter =
            Cutter { pattern, places, marks: vec![(0, false); count], cuts: 0, old: vec![] };
        let (mut root, mut new) = (cutter.front((0..count as u32).collect()), vec![0; count]);
        cutter.old.iter().zip(0..).for_each(|(&old, own)| new[old as usize] = own);
        root.enclose(pattern, &cutter.old, &new);
        Self { root, old: cutter.old, new }
    }
}

impl Cutter<'_> {
    fn front(&mut self, nodes: Vec<u32>) -> Front {
        let (first, is_leaf) = (self.old.len(), nodes.len() * self.pattern.width <= LEAF);
        let cuts = (0..3).filter(|_| !is_leaf).filter_map(|axis| self.cut(&nodes, axis));
        let (own, children) = match cuts.min_by_key(|[_, _, separator]| separator.len()) {
            Some([low, high, separator]) => {
                (separator, Some(Box::new([low, high].map(|part| self.front(part)))))
            }
            None => (nodes, None),
        };
        let start = self.old.len();
        self.old.extend(own);
        Front {
            own: start..self.old.len(),
            first,
            border: vec![],
            in_parent: vec![],
            children,
            storage: 0,
        }
    }

    /// The two sides of the median, and between them the smaller of their edges.
    fn cut(&mut self, nodes: &[u32], axis: usize) -> Option<[Vec<u32>; 3]> {
        let at = |node: u32| self.places[node as usize][axis];
        let mut values = Vec::from_iter(nodes.iter().map(|&node| at(node)));
        let spread = values.iter().fold(0.0, |most, value| (value - values[0]).abs().max(most));
        let median =
            *values.select_nth_unstable_by(nodes.len() / 2, f64::total_cmp).1 - 1e-9 * spread;
        self.cuts += 1;
        nodes.iter().for_each(|&node| self.marks[node as usize] = (self.cuts, at(node) >= median));
        let mut parts: [[Vec<u32>; 2]; 2] = Default::default();
        for &node in nodes {
            let side = self.marks[node as usize].1;
            let mut others = self.pattern.neighbours[node as usize].iter();
            let is_edge = others.any(|&other| self.marks[other as usize] == (self.cuts, !side));
            parts[usize::from(side)][usize::from(is_edge)].push(node);
        }
        parts.sort_by_key(|[_, edge]| edge.len());
        let ([[inner, separator], other], is_even) =
            (parts.clone(), parts.iter().all(|own| own[0].len() + own[1].len() > nodes.len() / 8));
        is_even.then(|| [inner, other.concat(), separator])
    }
}

impl Front {
    fn enclose(&mut self, pattern: &Pattern, old: &[u32], new: &[u32]) {
        let met = old[self.own.clone()].iter().flat_map(|&node| &pattern.neighbours[node as usize]);
        let mut border = Vec::from_iter(met.map(|&node| new[node as usize]));
        for child in self.children.iter_mut().flat_map(|both| both.iter_mut()) {
            child.enclose(pattern, old, new);
            border.extend(&child.border);
            self.storage += child.storage;
        }
        border.retain(|&node| node as usize >= self.own.end);
        border.sort_unstable();
        border.dedup();
        self.storage += self.own.len() * (self.own.len() + 2 * border.len()) * pattern.width.pow(2);
        self.border = border;
        let mut children = self.children.take();
        for child in children.iter_mut().flat_map(|both| both.iter_mut()) {
            child.in_parent = child.border.iter().map(|&node| self.position(node) as u32).collect();
        }
        self.children = children;
    }

    /// Of one of its own nodes or of its border.
    pub fn position(&self, node: u32) -> usize {
        match node as usize {
            own if own < self.own.end => own - self.own.start,
            _ => self.own.len() + self.border.partition_point(|&other| other < node),
        }
    }
}
