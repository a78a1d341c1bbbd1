//! A Gmsh file, and the search for points in its mesh.

#![no_main]

use latentfem_fem::{Locator, Mesh};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| match Mesh::from_gmsh(bytes) {
    Ok(mesh) => {
        assert!(mesh.is_whole() && mesh.outline().bounds.len() == mesh.dimension());
        let (points, _) = mesh.joined([true, false, false]);
        Locator::new(mesh.into()).weights(points[0]);
    }
    Err(fault) => assert!(!fault.to_string().is_empty()),
});
