//! Gmsh files, and the conditions that their names take.

use latentfem_fem::{Mesh, Shape};

use crate::meshes::{disc, unit};
use crate::system;

const FORMATS: [(&str, bool); 4] = [("2.2", false), ("2.2", true), ("4.1", false), ("4.1", true)];

#[test]
fn every_format_gives_the_same_mesh() {
    let listing = unit(Shape::Triangle);
    for (version, binary) in FORMATS {
        let mesh = Mesh::from_gmsh(&listing.bytes(version, binary)).unwrap();
        assert_eq!((&mesh.points, mesh.cells.len()), (&listing.nodes, 8));
        let mut outline = mesh.outline();
        outline.boundaries.sort();
        assert_eq!(outline.boundaries, ["inlet", "xmax", "xmin", "ymax", "ymin"]);
        assert_eq!(outline.regions, ["near", "far"]);
    }
}

#[test]
fn a_curved_side_reaches_beyond_its_vertices() {
    // No vertex of a hexagon with one at (1, 0) lies at the circle's top.
    let dynamics = crate::dynamics(
        "method.element = 'quadratic'\nfields.u.equation = 'u = y'",
        Some(disc(6)),
        1,
    );
    let state = crate::solve(&dynamics, 0.0, 1).unwrap();
    assert!((crate::value(&dynamics, &state, 0, [0.0, 0.99, 0.0]) - 0.99).abs() < 1e-9);
}

#[test]
fn a_damaged_file_is_refused_or_read_but_never_panics() {
    for (version, binary) in FORMATS {
        let bytes = unit(Shape::Triangle).bytes(version, binary);
        assert!((0..bytes.len() - 1).all(|end| Mesh::from_gmsh(&bytes[..end]).is_err()));
        for (index, byte) in
            (0..bytes.len()).flat_map(|index| [b'9', b'-', 0xff].map(|byte| (index, byte)))
        {
            let mut changed = bytes.clone();
            changed[index] = byte;
            assert!(Mesh::from_gmsh(&changed).ok().is_none_or(|mesh| !mesh.cells.is_empty()));
        }
    }
}

#[test]
fn a_mesh_that_cannot_be_used_says_why() {
    type Change = fn(&mut crate::meshes::Listing);
    let cases: [(Change, &str); 6] = [
        (|own| own.nodes[2][2] = 0.3, "does not lie in a plane"),
        (|own| own.nodes[2] = [0.25, 0.0, 0.0], "flat or folded"),
        (|own| own.nodes[2] = own.nodes[8], "two nodes lie at"),
        (|own| own.elements[0].3[0] = 77, "uses node 77"),
        (|own| own.elements[0].0 = 6, "Gmsh's type 6"),
        (|own| own.elements.retain(|element| element.1 == 1), "no surface or volume"),
    ];
    for (change, message) in cases {
        let mut listing = unit(Shape::Triangle);
        change(&mut listing);
        let fault = Mesh::from_gmsh(&listing.bytes("2.2", false)).unwrap_err().to_string();
        assert!(fault.contains(message), "{fault}");
    }
}

#[test]
fn a_missing_or_surplus_condition_is_named() {
    let kdv = "domain.x = [0, 1]\n[fields.u]\nequation = 'u_t + u*u_x + u_xxx = 0'\ninitial = 0\n";
    for (text, message) in [
        (
            "[fields.u]\nequation = '-lap(u) = 1'\nboundary.inlet = 'u = 0'".into(),
            "needs a condition at ymin",
        ),
        (
            "[fields.u]\nequation = 'u_t + u_y = 0'\ninitial = 0\nboundary.inlet = 'u = 0'".into(),
            "enters at ymin",
        ),
        ("[fields.u]\nequation = 'lap(lap(u)) = 1'".into(), "write a system"),
        (
            "fields.u = { size = 2, equation = 'lap(u) = grad(p)' }\nfields.p.equation = 'div(u) = 0'".into(),
            "div(u) = a*lap(p)",
        ),
        (format!("{kdv}boundary.all = 'u = 0'"), "needs 2 conditions at xmax"),
        (format!("{kdv}boundary.all = ['u = 0', 'u_x = 0']"), "one condition too many"),
    ] {
        let mesh = (!text.contains("domain")).then(|| unit(Shape::Triangle).mesh());
        let fault = system(&text, mesh).unwrap_err().to_string();
        assert!(fault.contains(message), "{fault}");
    }
}

#[test]
fn the_size_is_known_without_building_the_mesh() {
    for shape in [Shape::Triangle, Shape::Quadrilateral, Shape::Tetrahedron, Shape::Hexahedron] {
        let text =
            "domain.periodic = ['y']\nmethod.element = 'quadratic'\n[fields.u]\nequation = 'u = x'";
        let expected = system(text, Some(unit(shape).mesh())).unwrap().size(3);
        assert_eq!(crate::dynamics(text, Some(unit(shape).mesh()), 3).space().size, expected);
        assert_eq!(expected, 12 * 13usize.pow(shape.dimension() as u32 - 1));
    }
}
