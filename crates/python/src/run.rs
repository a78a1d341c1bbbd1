//! Runs that are held as the bytes of their files.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use latentfem::{Destination, Error, Files, Interval, SavedRun};
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use crate::attend::{attend, raised};
use crate::job::Given;
use crate::numbers::Numbers;

pub type Held = BTreeMap<String, Shared>;

/// Python's own bytes, which a run keeps with no copy.
#[derive(Clone)]
pub struct Shared(Arc<PyBackedBytes>);

impl FromPyObject<'_, '_> for Shared {
    type Error = PyErr;

    fn extract(object: Borrowed<PyAny>) -> PyResult<Self> {
        Ok(Self(Arc::new(object.extract()?)))
    }
}

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

#[pyfunction]
pub fn load(py: Python, folder: PathBuf) -> PyResult<BTreeMap<String, Vec<u8>>> {
    py.detach(|| Files::read(folder).map(|files| files.0).map_err(raised))
}

#[pyfunction]
pub fn save(py: Python, files: Held, folder: PathBuf, force: bool) -> PyResult<()> {
    py.detach(|| Files(files).save(Destination::new(folder, force)?)).map_err(raised)
}

/// As the command line prints an estimate.
#[pyfunction]
pub fn describe(estimate: f64, low: f64, high: f64) -> Option<String> {
    Interval::of([estimate, low, high]).describe()
}

#[pyclass(frozen)]
pub struct Run(Arc<SavedRun>);

impl Run {
    fn ask<T: Send + 'static>(
        &self,
        py: Python,
        question: impl FnOnce(&SavedRun) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let run = self.0.clone();
        attend(py, None, None, move || question(&run).map_err(raised))
    }
}

#[pymethods]
impl Run {
    #[new]
    fn new(py: Python, files: Held) -> PyResult<Self> {
        Ok(Self(py.detach(|| SavedRun::from_files(&Files(files))).map_err(raised)?.into()))
    }

    fn draws(&self, py: Python) -> PyResult<Vec<(String, Numbers)>> {
        let draws = self.ask(py, SavedRun::draws)?;
        Ok(draws.into_iter().map(|(name, array)| (name, Numbers(array))).collect())
    }

    fn encode(&self, py: Python, video: Given) -> PyResult<(Numbers, Option<String>)> {
        let (codes, warning) = self.ask(py, |run| run.encode(&video.data(Some("frames"))?))?;
        Ok((Numbers(codes), warning.map(|warning| warning.message)))
    }

    fn decode(&self, py: Python, codes: Numbers) -> PyResult<Numbers> {
        self.ask(py, move |run| run.decode(&codes.0)).map(Numbers)
    }
}

#[pyclass(frozen)]
pub struct Live(Arc<Mutex<latentfem::Live<Arc<SavedRun>>>>);

impl Live {
    fn ask<T: Send + 'static>(
        &self,
        py: Python,
        question: impl FnOnce(&mut latentfem::Live<Arc<SavedRun>>) -> Result<T, Error> + Send + 'static,
    ) -> PyResult<T> {
        let live = self.0.clone();
        // An interrupted step changes nothing.
        let work = move || question(&mut live.lock().unwrap_or_else(PoisonError::into_inner));
        attend(py, NonZeroUsize::new(2), None, || work().map_err(raised))
    }
}

#[pymethods]
impl Live {
    #[new]
    fn new(run: &Run) -> Self {
        Self(Mutex::new(latentfem::Live::new(run.0.clone())).into())
    }

    fn step(
        &self,
        py: Python,
        time: f64,
        values: Vec<(String, f64)>,
    ) -> PyResult<Vec<(String, Numbers)>> {
        self.ask(py, move |live| {
            let values = Vec::from_iter(values.iter().map(|(name, value)| (&name[..], *value)));
            let outcome = live.step(time, &values)?;
            let named = |name: String| outcome.array(&name).map(|array| (name, Numbers(array)));
            Ok(outcome.arrays().into_iter().filter_map(named).collect())
        })
    }

    fn files(&self, py: Python) -> PyResult<Option<BTreeMap<String, Vec<u8>>>> {
        self.ask(py, |live| live.outcome().map(|outcome| Ok(outcome.files()?.0)).transpose())
    }
}
