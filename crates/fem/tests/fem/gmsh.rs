//! Files that Gmsh itself wrote (`tests/meshes`), and what else its formats allow.

use latentfem_fem::Mesh;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

const SQUARES: [&str; 5] = [
    "squares-2.2-text",
    "squares-2.2-binary",
    "squares-4.1-text",
    "squares-4.1-binary",
    "partitioned-2.2",
];

fn bytes(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/meshes/{name}.msh", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn text(name: &str) -> String {
    String::from_utf8(bytes(name)).unwrap()
}

fn assert_is_the_squares(bytes: &[u8]) {
    let mesh = Mesh::from_gmsh(bytes).unwrap();
    let mut outline = mesh.outline();
    outline.boundaries.sort();
    assert_eq!(outline.boundaries, ["7", "hot wall", "xmax", "xmin", "ymax", "ymin"]);
    assert_eq!(outline.regions, ["béton armé", "whole"]);
    assert_eq!(outline.bounds, [[0.0, 2.0], [0.0, 1.0]]);
    assert_eq!((mesh.points.len(), mesh.cells.len()), (15, 16));
    for cell in &mesh.cells {
        let [a, b, c] = Vec::from_iter(mesh.vertices(cell))[..] else { panic!("no triangle") };
        let area = ((b[0] - a[0]) * (c[1] - a[1]) - (c[0] - a[0]) * (b[1] - a[1])) / 2.0;
        assert!((area.abs() - 0.125).abs() < 1e-9);
    }
}

/// They have parametric nodes and overlapping groups, and in 4.1 sparse, descending numbers.
#[test]
fn gmsh_s_own_files_give_its_mesh() {
    SQUARES.iter().for_each(|name| assert_is_the_squares(&bytes(name)));
    for name in ["squares-2.2-text", "squares-4.1-text"] {
        let unknown = "$EndMeshFormat\n$Mine\n$Nodes\n$EndMine\n";
        let changed = text(name).replace("$EndMeshFormat\n", unknown).replace('\n', "\r\n");
        assert_is_the_squares(changed.as_bytes());
    }
    // The arc's middle is a node of no cell, so only the bend reaches it.
    let locator = latentfem_fem::Locator::new(Mesh::from_gmsh(&bytes("wedge")).unwrap().into());
    assert!(!locator.weights([0.69, 0.69, 0.5]).is_empty());
    assert!(locator.weights([0.72, 0.72, 0.5]).is_empty());
}

#[test]
fn big_endian_files_with_sparse_numbers_are_read() {
    let ints = |all: &[i32]| all.iter().flat_map(|own| own.to_be_bytes()).collect::<Vec<_>>();
    let reals = |all: &[f64]| all.iter().flat_map(|own| own.to_be_bytes()).collect::<Vec<_>>();
    let nodes = [(900, [2.0, 0.0, 0.0]), (5, [0.0; 3]), (i32::MAX, [0.0, 3.0, 0.0])];
    let tags = nodes.map(|node| node.0);
    let old = [
        b"3\n".into(),
        nodes.iter().flat_map(|(tag, at)| [ints(&[*tag]), reals(at)].concat()).collect(),
        b"\n$EndNodes\n$Elements\n1\n".into(),
        ints(&[2, 1, 2, 77, 0, 1]),
    ];
    let modern = [
        [ints(&[1, 3, 5, i32::MAX, 2, 1, 0, 3]), ints(&tags)].concat(),
        reals(nodes.map(|node| node.1).as_flattened()),
        b"\n$EndNodes\n$Elements\n".into(),
        ints(&[1, 1, 77, 77, 2, 1, 2, 1, 77]),
    ];
    for (format, body) in [("2.2 1 8", old), ("4.1 1 4", modern)] {
        let head = format!("$MeshFormat\n{format}\n\0\0\0\x01\n$EndMeshFormat\n$Nodes\n");
        let file = [head.into(), body.concat(), ints(&tags), b"\n$EndElements\n".into()].concat();
        let mesh = Mesh::from_gmsh(&file).unwrap();
        assert_eq!(Vec::from_iter(mesh.vertices(&mesh.cells[0])), nodes.map(|node| node.1));
    }
}

#[test]
fn what_cannot_be_trusted_is_refused() {
    let old = text("squares-2.2-text");
    for (file, message) in [
        (text("partitioned-4.1"), "partitioned"),
        (old.replace("\n15\n", "\n16\n2 9 9 0 0 1\n"), "$ParametricNodes is damaged"),
        (old.replace("\n15\n", "\n18446744073709551615\n"), "$ParametricNodes is damaged"),
        (old.replace("\n28\n", "\n27\n"), "$Elements is damaged"),
        (old.replace("whole", &"w".repeat(257)), "past the limit"),
    ] {
        let fault = Mesh::from_gmsh(file.as_bytes()).unwrap_err().to_string();
        assert!(fault.contains(message), "{fault}");
    }
}

#[test]
fn a_damaged_file_is_refused_or_gives_a_whole_mesh() {
    let random = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    for whole in SQUARES.into_iter().chain(["wedge"]).map(bytes) {
        assert!((0..whole.len() - 1).step_by(7).all(|end| Mesh::from_gmsh(&whole[..end]).is_err()));
        for _ in 0..1000 {
            let mut changed = whole.clone();
            let [to, from] = [0; 2].map(|_| random.random_range(0..whole.len()));
            changed[to] = if random.random() { whole[from] } else { random.random() };
            assert!(Mesh::from_gmsh(&changed).ok().is_none_or(|mesh| mesh.is_whole()));
        }
    }
}
