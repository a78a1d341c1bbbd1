//! The Gmsh file that `domain.mesh` names.

use std::path::Path;
use std::sync::Arc;

use latentfem_fem::Mesh;
use latentfem_lang::Fault as Mistake;
use toml::Value;

use crate::error::{Fault, Result};

/// The name under which a mesh's SHA-256 stands among those of the data files.
pub(crate) const MESH: &str = "domain.mesh";

/// The mesh and its SHA-256.
pub(super) fn read(name: &Value, folder: &Path) -> Result<(Arc<Mesh>, String)> {
    let fail = |fault: Fault| fault.at_key(&["domain", "mesh"]);
    let name =
        name.as_str().ok_or_else(|| fail(Mistake::MustBe("the name of a Gmsh file").into()))?;
    let path = latentfem_data::locate(folder, name.as_ref());
    let unreadable = |cause| latentfem_data::Error::Unreadable { file: path.clone(), cause };
    let bytes = std::fs::read(&path).map_err(|cause| fail(unreadable(cause).into()))?;
    let hash = latentfem_data::sha256(&path).map_err(|error| fail(error.into()))?;
    let mesh = Mesh::from_gmsh(&bytes).map_err(|fault| fail(Fault::Mesh { file: path, fault }))?;
    Ok((mesh.into(), hash))
}
