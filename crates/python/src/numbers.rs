//! NumPy's arrays to the library's, and back.

use latentfem::Array;
use numpy::{PyArray1, PyArrayDyn, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PyTuple};

/// Anything that NumPy can take for numbers.
pub struct Numbers(pub Array);

impl FromPyObject<'_, '_> for Numbers {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        let copy = |array: &Bound<PyArrayDyn<f64>>| {
            Ok(Self(Array { shape: array.shape().into(), values: array.to_vec()? }))
        };
        // A filter's step takes less time than a call into NumPy, so the usual cases make none.
        if object.get_type().is(object.py().get_type::<PyUntypedArray>())
            && let Ok(array) = object.cast::<PyArrayDyn<f64>>()
            && array.is_c_contiguous()
            && array.is_aligned()
        {
            return copy(&array);
        }
        let number = |item: Bound<PyAny>| item.cast::<PyFloat>().ok().map(|float| float.value());
        if let Some(value) = number(object.to_owned()) {
            return Ok(Self(value.into()));
        }
        if (object.is_exact_instance_of::<PyList>() || object.is_exact_instance_of::<PyTuple>())
            && let Some(values) =
                object.try_iter()?.map(|item| number(item.ok()?)).collect::<Option<Vec<_>>>()
        {
            return Ok(Self(values.into()));
        }
        let plain = object.py().import("latentfem._data")?.call_method1("numbers", (object,))?;
        copy(plain.cast()?)
    }
}

impl<'py> IntoPyObject<'py> for Numbers {
    type Target = PyArrayDyn<f64>;
    type Output = Bound<'py, Self::Target>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        PyArray1::from_vec(py, self.0.values).reshape(self.0.shape)
    }
}
