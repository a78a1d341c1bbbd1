//! A mesh with every edge cut into equal parts.

use std::collections::{BTreeMap, HashMap, HashSet};

use latentfem_lang::Point;

use super::shape::{blend, mean};
use super::{Cell, Facet, Mesh, Shape, Welded, edge};

impl Mesh {
    pub(crate) fn refined(&self, parts: usize) -> Self {
        let mut patterns = HashMap::new();
        let (mut cells, mut facets, mut corners, mut bends) = (vec![], vec![], vec![], vec![]);
        for (index, parent) in self.cells.iter().enumerate() {
            let (shape, map) = (parent.shape, self.map(parent));
            let first = self.facets.partition_point(|facet| facet.cell < index);
            let outer = self.facets[first..].iter().take_while(|facet| facet.cell == index);
            for child in patterns.entry(shape).or_insert_with(|| shape.children(parts)) {
                for facet in outer.clone() {
                    let lies_on = |&wall: &usize| {
                        shape
                            .corners_on(wall)
                            .all(|corner| shape.wall(facet.wall).holds(child[corner]))
                    };
                    let wall = (0..shape.walls().count()).find(lies_on);
                    facets.extend(wall.map(|wall| Facet { cell: cells.len(), wall, ..*facet }));
                }
                let first = corners.len();
                cells.push(Cell::new(shape, first as u32.., parent.zone));
                corners.extend(child.iter().map(|&corner| map(corner).place));
                for &ends in shape.edges().iter().filter(|_| self.degree() > 1) {
                    let middle = map(mean(ends.map(|end| child[end]).into_iter())).place;
                    let [a, b] = ends.map(|end| first + end);
                    bends.push((
                        [a, b],
                        blend([(1.0, middle), (-0.5, corners[a]), (-0.5, corners[b])]),
                    ));
                }
            }
        }
        let Welded { points, numbers } = Welded::new(&corners, [false; 3]);
        let renumbered = |cell: &Cell| {
            Cell::new(
                cell.shape,
                cell.corners().iter().map(|&corner| numbers[corner as usize]),
                cell.zone,
            )
        };
        let bends = bends.into_iter().map(|([a, b], bend)| (edge(numbers[a], numbers[b]), bend));
        let bends: BTreeMap<[u32; 2], Point> = bends.collect();
        let cells = cells.iter().map(renumbered).collect();
        Self { points, cells, facets, bends: bends.into_iter().collect(), ..self.clone() }
    }

    /// How many vertices, edges, faces and cells there are of each shape.
    pub(crate) fn census(&self, periodic: [bool; 3]) -> [usize; 6] {
        let (mut middles, mut seen) = (HashMap::<Shape, Vec<Point>>::new(), HashSet::new());
        for cell in &self.cells {
            let mut add = |shape, corners: &[usize]| {
                let key = super::side(corners.iter().map(|&corner| cell.corners[corner]));
                if shape == cell.shape || seen.insert(key) {
                    let places =
                        corners.iter().map(|&corner| self.points[cell.corners[corner] as usize]);
                    middles.entry(shape).or_default().push(mean(places));
                }
            };
            add(cell.shape, &Vec::from_iter(0..cell.corners().len()));
            cell.shape.edges().iter().for_each(|ends| add(Shape::Line, ends));
            for wall in (0..cell.shape.walls().count()).filter(|_| self.dimension() == 3) {
                let corners = Vec::from_iter(cell.shape.corners_on(wall));
                add(
                    if corners.len() == 3 { Shape::Triangle } else { Shape::Quadrilateral },
                    &corners,
                );
            }
        }
        // The vertices go along, to mark where the periodic axes end.
        let vertices = Welded::new(&self.points, periodic).points.len();
        let mut counts = [vertices, 0, 0, 0, 0, 0];
        for (shape, middles) in middles {
            let all = [&self.points[..], &middles].concat();
            counts[shape as usize] = Welded::new(&all, periodic).points.len() - vertices;
        }
        counts
    }
}
