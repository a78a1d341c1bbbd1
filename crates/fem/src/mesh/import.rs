//! From what a Gmsh file lists to a checked mesh.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::{IndexMap, IndexSet};
use latentfem_lang::Point;

use super::gmsh::{self, Element, Listing};
use super::shape::blend;
use super::{Cell, Facet, Mesh, Piece, Welded, bounds, edge, side};
use crate::error::MeshFault;

type Result<T> = std::result::Result<T, MeshFault>;

impl Listing {
    fn place(&self, tag: usize) -> Result<Point> {
        self.nodes.get(&tag).copied().ok_or(MeshFault::NoNode(tag))
    }

    /// A group with no name goes by its number. A negative tag only turns the element round.
    fn names(&self, element: &Element) -> impl Iterator<Item = String> {
        element.groups.iter().map(|group| {
            let key = (element.shape.dimension(), group.saturating_abs());
            self.names.get(&key).cloned().unwrap_or_else(|| key.1.to_string())
        })
    }

    /// How far the middle of an edge lies from that of its chord, by interpolation along it.
    fn bend(&self, element: &Element, index: usize) -> Result<Point> {
        let inner = element.order - 1;
        let first = element.shape.corners().len() + index * inner;
        let ends = element.shape.edges()[index].map(|end| element.nodes[end]);
        let weight = if inner == 1 { 1.0 } else { 9.0 / 16.0 };
        let origin = self.place(ends[0])?;
        let inside = element.nodes[first..][..inner].iter().map(|&tag| (weight, tag));
        let terms = inside.chain([(-weight * inner as f64 / 2.0, ends[1])]);
        let offset = |(weight, tag)| Ok((weight, blend([(1.0, self.place(tag)?), (-1.0, origin)])));
        Ok(blend(terms.map(offset).collect::<Result<Vec<_>>>()?))
    }
}

impl Element {
    fn corners(&self) -> &[usize] {
        &self.nodes[..self.shape.corners().len()]
    }
}

impl Mesh {
    /// Whether every number stands for something that is there, as a saved mesh's should.
    pub fn is_whole(&self) -> bool {
        let Some(first) = self.cells.first() else { return false };
        let are_points = |own: &[u32]| own.iter().all(|&n| (n as usize) < self.points.len());
        let is_cell = |cell: &Cell| {
            cell.shape.dimension() == first.shape.dimension()
                && are_points(cell.corners())
                && (cell.zone as usize) < self.zones.len()
        };
        let is_facet = |facet: &Facet| {
            self.cells.get(facet.cell).is_some_and(|cell| facet.wall < cell.shape.walls().count())
                && facet.piece < self.pieces.len()
        };
        self.cells.iter().all(is_cell)
            && self.facets.iter().all(is_facet)
            && self.bends.iter().all(|bend| are_points(&bend.0))
    }

    /// Reads the bytes of a Gmsh file. Its elements of the highest dimension become the cells.
    pub fn from_gmsh(bytes: &[u8]) -> Result<Self> {
        let listing = &gmsh::read(bytes)?;
        let dimension = listing.elements.iter().map(|element| element.shape.dimension()).max();
        let dimension = dimension.filter(|&dimension| dimension > 1).ok_or(MeshFault::NoCells)?;
        let of = |dimension| {
            listing.elements.iter().filter(move |own| own.shape.dimension() == dimension)
        };
        let tags: BTreeSet<usize> = of(dimension).flat_map(Element::corners).copied().collect();
        let numbers: HashMap<usize, u32> = tags.iter().copied().zip(0..).collect();
        let mut points = tags.iter().map(|&tag| listing.place(tag)).collect::<Result<Vec<_>>>()?;
        let extents = bounds(points.iter().copied()).map(|[low, high]| high - low);
        if dimension == 2 && extents[2] > 1e-9 * extents[0].max(extents[1]) {
            return Err(MeshFault::NotFlat);
        }
        points.iter_mut().for_each(|point| point[dimension..].fill(0.0));

        // Version 2 lists a cell again for each group that it is in.
        let (mut distinct, mut regions, mut bends) =
            (IndexMap::new(), IndexSet::new(), BTreeMap::new());
        for element in of(dimension) {
            let cell =
                Cell::new(element.shape, element.corners().iter().map(|tag| numbers[tag]), 0);
            let mut key = cell.corners().to_vec();
            key.sort_unstable();
            let (_, zone) = distinct.entry(key).or_insert((cell, BTreeSet::new()));
            zone.extend(listing.names(element).map(|name| regions.insert_full(name).0));
            for (index, &[a, b]) in
                cell.shape.edges().iter().enumerate().filter(|_| element.order > 1)
            {
                let mut bend = listing.bend(element, index)?;
                bend[dimension..].fill(0.0);
                if bend.iter().zip(extents).any(|(bend, extent)| bend.abs() > 1e-10 * extent) {
                    bends.insert(edge(cell.corners[a], cell.corners[b]), bend);
                }
            }
        }
        let mut zones = IndexSet::new();
        let zoned = |(cell, zone)| Cell { zone: zones.insert_full(zone).0 as u32, ..cell };
        let mut cells = Vec::from_iter(distinct.into_values().map(zoned));
        cells.sort_by_key(|cell| cell.shape);
        let mut mesh = Self {
            points,
            cells,
            facets: vec![],
            pieces: vec![],
            regions: regions.into_iter().collect(),
            zones: zones.into_iter().map(Vec::from_iter).collect(),
            bends: bends.into_iter().collect(),
        };
        mesh.check_cells()?;

        let mut named = HashMap::<_, BTreeSet<String>>::new();
        for element in of(dimension - 1) {
            let corners =
                element.corners().iter().map(|tag| numbers.get(tag).map_or(u32::MAX - 1, |&n| n));
            named.entry(side(corners)).or_default().extend(listing.names(element));
        }
        mesh.find_facets(named)?;
        Ok(mesh)
    }

    fn check_cells(&self) -> Result<()> {
        let Welded { points, numbers } = Welded::new(&self.points, [false; 3]);
        let mut seen = vec![false; points.len()];
        if let Some(&twice) =
            numbers.iter().find(|&&n| std::mem::replace(&mut seen[n as usize], true))
        {
            return Err(MeshFault::Coincident(points[twice as usize]));
        }
        for cell in &self.cells {
            let (map, shape) = (self.map(cell), cell.shape);
            let extents = bounds(self.vertices(cell)).map(|[low, high]| high - low);
            let least = 1e-12 * extents[..shape.dimension()].iter().product::<f64>();
            let middle = map(shape.centre());
            let is_sound = |point: &super::shape::Abscissa| {
                map(point.at).volume * middle.volume.signum() > least
            };
            if !shape.rule(self.degree()).iter().all(is_sound) {
                return Err(MeshFault::Degenerate(middle.place));
            }
        }
        Ok(())
    }

    /// Keeps the facets that have one cell or a name. Those on the box around the mesh are also
    /// called `xmin` and so on, unless the file uses those names itself.
    fn find_facets(&mut self, named: HashMap<[u32; 4], BTreeSet<String>>) -> Result<()> {
        let mut sides = IndexMap::new();
        for (index, cell) in self.cells.iter().enumerate() {
            for wall in 0..cell.shape.walls().count() {
                sides
                    .entry(cell.side(wall))
                    .or_insert((Facet { cell: index, wall, piece: 0 }, 0))
                    .1 += 1;
            }
        }
        let taken: BTreeSet<&String> = named.values().flatten().collect();
        let (bounds, mut pieces) = (bounds(self.points.iter().copied()), IndexSet::new());
        let ends = (0..2 * self.dimension()).map(|end| {
            (
                end / 2,
                bounds[end / 2][end % 2],
                ["x", "y", "z"][end / 2].to_owned() + ["min", "max"][end % 2],
            )
        });
        let ends = Vec::from_iter(ends.filter(|end| !taken.contains(&end.2)));
        for (key, (facet, cells)) in sides {
            let mut names = Vec::from_iter(named.get(&key).into_iter().flatten().cloned());
            if cells > 2 {
                return Err(MeshFault::Overlap(self.middle(&facet)[0]));
            } else if cells == 2 && names.is_empty() {
                continue;
            }
            let corners = key.iter().filter_map(|&corner| self.points.get(corner as usize));
            let is_at = |&&(axis, at, _): &&(usize, f64, String)| {
                let slack = 1e-9 * (bounds[axis][1] - bounds[axis][0]);
                corners.clone().all(|corner| (corner[axis] - at).abs() <= slack)
            };
            names.extend(ends.iter().filter(is_at).map(|end| end.2.clone()));
            let piece = pieces.insert_full(Piece { names, inner: cells == 2 }).0;
            self.facets.push(Facet { piece, ..facet });
        }
        self.pieces = pieces.into_iter().collect();
        Ok(())
    }
}
