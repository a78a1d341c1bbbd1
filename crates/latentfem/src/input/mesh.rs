//! The Gmsh file that `domain.mesh` names.

use std::path::Path;
use std::sync::Arc;

use latentfem_fem::Mesh;
use latentfem_lang::Fault as Mistake;
use latentfem_lang::schema::{ProblemFile, Text, Texts};

use crate::error::{Fault, Result};

/// The mesh and its SHA-256, if the problem has one.
pub(super) fn read(file: &ProblemFile, folder: &Path) -> Result<Option<(Arc<Mesh>, String)>> {
    let Some(Texts(names)) = file.domain.get("mesh") else { return Ok(None) };
    let fail = |fault: Fault| fault.at_key(&["domain", "mesh"]);
    let [Text(name)] = &names[..] else {
        return Err(fail(Mistake::MustBe("the name of one Gmsh file").into()));
    };
    let path = folder.join(name);
    let unreadable = |cause| latentfem_data::Error::Unreadable { file: path.clone(), cause };
    let bytes = std::fs::read(&path).map_err(|cause| fail(unreadable(cause).into()))?;
    let hash = latentfem_data::sha256(&path).map_err(|error| fail(error.into()))?;
    let mesh = Mesh::from_gmsh(&bytes).map_err(|fault| fail(Fault::Mesh { file: path, fault }))?;
    Ok(Some((mesh.into(), hash)))
}
