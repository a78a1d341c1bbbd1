//! The matrices of an equation, as the fields of `latentfem.Matrices`.

use latentfem::Matrix;
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::job::Statement;
use crate::numbers::Numbers;

/// With those of a step, if there is one.
#[pyfunction]
pub fn matrices(
    py: Python,
    statement: Statement,
) -> PyResult<(Bound<PyDict>, Option<Bound<PyDict>>)> {
    let found = statement.ask(py, latentfem::matrices)?;
    let matrices = [
        ("mass", found.mass),
        ("stiffness", found.stiffness),
        ("covariance", found.covariance),
        ("initial_covariance", found.initial_covariance),
    ];
    let parts = named(py, matrices, [("load", found.load), ("initial_mean", found.initial_mean)])?;
    parts.set_item("places", named(py, [], found.places)?)?;
    parts.set_item("fields", named(py, found.fields, [])?)?;
    let step = found.step.map(|step| {
        let matrices = [
            ("mass", step.mass),
            ("transition", step.transition),
            ("transition_covariance", step.transition_covariance),
        ];
        named(py, matrices, [("forcing", step.forcing)])
    });
    Ok((parts, step.transpose()?))
}

fn named<'py, Name: IntoPyObject<'py>>(
    py: Python<'py>,
    matrices: impl IntoIterator<Item = (Name, Matrix)>,
    vectors: impl IntoIterator<Item = (Name, Vec<f64>)>,
) -> PyResult<Bound<'py, PyDict>> {
    let all = PyDict::new(py);
    for (name, matrix) in matrices {
        all.set_item(name, sparse(py, matrix)?)?;
    }
    for (name, values) in vectors {
        all.set_item(name, Numbers(values.into()))?;
    }
    Ok(all)
}

/// As a `latentfem.Sparse`.
fn sparse(py: Python, Matrix { shape, entries }: Matrix) -> PyResult<Bound<PyAny>> {
    let rows = PyArray1::from_iter(py, entries.iter().map(|entry| entry.0 as isize));
    let columns = PyArray1::from_iter(py, entries.iter().map(|entry| entry.1 as isize));
    let values = PyArray1::from_iter(py, entries.iter().map(|entry| entry.2));
    py.import("latentfem._matrices")?
        .call_method1("Sparse", ((shape[0], shape[1]), rows, columns, values))
}
