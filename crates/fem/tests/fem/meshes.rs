//! Small meshes, written as Gmsh writes them.

use std::f64::consts::PI;

use latentfem_fem::{Mesh, Shape};
use latentfem_lang::Point;

/// Elements as (Gmsh's type, dimension, physical tag, nodes counted from one).
#[derive(Default)]
pub struct Listing {
    pub nodes: Vec<Point>,
    pub elements: Vec<(i32, usize, i32, Vec<usize>)>,
    pub names: Vec<(usize, i32, &'static str)>,
}

/// Writes numbers as text or in binary.
struct Writer(Vec<u8>, bool);

impl Writer {
    fn text(&mut self, text: &str) -> &mut Self {
        self.0.extend(text.as_bytes());
        self
    }

    fn all<T: ToString + Copy, const N: usize>(
        &mut self,
        values: &[T],
        bytes: fn(T) -> [u8; N],
    ) -> &mut Self {
        for &value in values {
            self.0.extend(if self.1 {
                bytes(value).to_vec()
            } else {
                (value.to_string() + " ").into_bytes()
            });
        }
        self
    }

    fn ints(&mut self, values: &[i32]) -> &mut Self {
        self.all(values, i32::to_le_bytes)
    }

    fn sizes(&mut self, values: &[usize]) -> &mut Self {
        self.all(values, |size| (size as u64).to_le_bytes())
    }

    fn reals(&mut self, values: &[f64]) -> &mut Self {
        self.all(values, f64::to_le_bytes)
    }
}

impl Listing {
    fn add(&mut self, kind: (i32, usize, i32), places: impl IntoIterator<Item = Point>) {
        let mut node = |place: Point| {
            let is_same =
                |other: &Point| (0..3).all(|axis| (other[axis] - place[axis]).abs() < 1e-12);
            let known = self.nodes.iter().position(is_same);
            self.nodes.extend(known.is_none().then_some(place));
            known.map_or(self.nodes.len(), |known| known + 1)
        };
        let nodes = places.into_iter().map(&mut node).collect();
        self.elements.push((kind.0, kind.1, kind.2, nodes));
    }

    pub fn bytes(&self, version: &str, binary: bool) -> Vec<u8> {
        let mut out = Writer(vec![], binary);
        out.text(&format!("$MeshFormat\n{version} {} 8\n", u8::from(binary)));
        if binary {
            out.ints(&[1]).text("\n");
        }
        out.text(&format!("$EndMeshFormat\n$PhysicalNames\n{}\n", self.names.len()));
        for (dimension, tag, name) in &self.names {
            out.text(&format!("{dimension} {tag} \"{name}\"\n"));
        }
        out.text("$EndPhysicalNames\n");
        if version == "2.2" {
            self.old(&mut out)
        } else {
            self.modern(&mut out)
        }
        out.text("\n$EndElements\n");
        out.0
    }

    fn old(&self, out: &mut Writer) {
        out.text(&format!("$Nodes\n{}\n", self.nodes.len()));
        for (node, tag) in self.nodes.iter().zip(1..) {
            out.ints(&[tag]).reals(node);
        }
        out.text(&format!("\n$EndNodes\n$Elements\n{}\n", self.elements.len()));
        for (&(code, _, group, ref nodes), tag) in self.elements.iter().zip(1..) {
            let head = if out.1 { vec![code, 1, 2, tag] } else { vec![tag, code, 2] };
            out.ints(&head)
                .ints(&[group, 1])
                .ints(&Vec::from_iter(nodes.iter().map(|&node| node as i32)));
        }
    }

    /// With an entity for each name.
    fn modern(&self, out: &mut Writer) {
        let counts = [0, 1, 2, 3]
            .map(|dimension| self.names.iter().filter(|own| own.0 == dimension).count());
        out.text("$Entities\n").sizes(&counts);
        for &(_, tag, _) in &self.names {
            out.ints(&[tag]).reals(&[0.0; 6]).sizes(&[1]).ints(&[tag]).sizes(&[0]);
        }
        let (nodes, elements) = (self.nodes.len(), self.elements.len());
        out.text("\n$EndEntities\n$Nodes\n")
            .sizes(&[1, nodes, 1, nodes])
            .ints(&[2, 1, 0])
            .sizes(&[nodes]);
        out.sizes(&Vec::from_iter(1..=nodes)).reals(self.nodes.as_flattened());
        out.text("\n$EndNodes\n$Elements\n").sizes(&[elements, elements, 1, elements]);
        for (&(code, dimension, group, ref nodes), tag) in self.elements.iter().zip(1..) {
            out.ints(&[dimension as i32, group, code]).sizes(&[1, tag]).sizes(nodes);
        }
    }

    pub fn mesh(&self) -> Mesh {
        Mesh::from_gmsh(&self.bytes("2.2", false)).unwrap()
    }
}

/// The unit square or cube in two parts a side, with its centre out of place. The regions `near`
/// and `far` meet at x = 1/2, and a square's side x = 0 is the `inlet`.
pub fn unit(shape: Shape) -> Listing {
    let (dimension, mut listing) = (shape.dimension(), Listing::default());
    let (code, cells): (i32, &[&[usize]]) = match shape {
        Shape::Triangle => (2, &[&[0, 1, 3], &[0, 2, 3]]),
        Shape::Quadrilateral => (3, &[&[0, 1, 3, 2]]),
        Shape::Hexahedron => (5, &[&[0, 1, 3, 2, 4, 5, 7, 6]]),
        _ => (
            4,
            &[
                &[0, 1, 3, 7],
                &[0, 1, 5, 7],
                &[0, 2, 3, 7],
                &[0, 2, 6, 7],
                &[0, 4, 5, 7],
                &[0, 4, 6, 7],
            ],
        ),
    };
    let place = |cube: usize, corner: usize| {
        let place = [0, 1, 2].map(|axis| ((cube >> axis & 1) + (corner >> axis & 1)) as f64 / 2.0);
        if place[..dimension].iter().all(|&x| x == 0.5) {
            [0.5, 0.58, place[2] * 0.9]
        } else {
            place
        }
    };
    for cube in 0..1 << dimension {
        for corners in cells {
            listing.add(
                (code, dimension, 1 + cube as i32 % 2),
                corners.iter().map(|&corner| place(cube, corner)),
            );
        }
        if dimension == 2 && cube % 2 == 0 {
            listing.add((1, 1, 3), [0, 2].map(|corner| place(cube, corner)));
        }
    }
    listing.names.extend((dimension == 2).then_some((1, 3, "inlet")));
    listing.names.extend([(dimension, 1, "near"), (dimension, 2, "far")]);
    listing
}

/// The unit disc, as that many triangles with a curved side each.
pub fn disc(sectors: u32) -> Mesh {
    let mut listing = Listing::default();
    for sector in (0..sectors).map(f64::from) {
        let at = |radius: f64, turn: f64| {
            let (sin, cos) = (2.0 * PI * (sector + turn) / f64::from(sectors)).sin_cos();
            [radius * cos, radius * sin, 0.0]
        };
        listing.add(
            (9, 2, 0),
            [at(0.0, 0.0), at(1.0, 0.0), at(1.0, 1.0), at(0.5, 0.0), at(1.0, 0.5), at(0.5, 1.0)],
        );
    }
    listing.mesh()
}
