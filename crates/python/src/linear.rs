//! The filter and smoother on the user's own matrices.

use std::num::NonZeroUsize;
use std::sync::Arc;

use latentfem::{Array, Error, LinearModel, Standing, Wanted};
use numpy::PyArray1;
use pyo3::prelude::*;
use pyo3::types::PyType;

use crate::attend::{attend, raised};
use crate::numbers::Numbers;

/// A `latentfem.LinearModel`.
#[derive(FromPyObject, IntoPyObject)]
pub struct Model {
    transition: Numbers,
    transition_covariance: Numbers,
    observation: Numbers,
    observation_covariance: Numbers,
    initial_mean: Numbers,
    initial_covariance: Numbers,
    forcing: Option<Numbers>,
    mass: Option<Numbers>,
}

macro_rules! convert {
    ($from:ident => $to:ident, $each:expr) => {
        impl From<$from> for $to {
            fn from(model: $from) -> Self {
                let each = $each;
                Self {
                    transition: each(model.transition),
                    transition_covariance: each(model.transition_covariance),
                    observation: each(model.observation),
                    observation_covariance: each(model.observation_covariance),
                    initial_mean: each(model.initial_mean),
                    initial_covariance: each(model.initial_covariance),
                    forcing: model.forcing.map(each),
                    mass: model.mass.map(each),
                }
            }
        }
    };
}

convert!(Model => LinearModel, |numbers: Numbers| numbers.0);
convert!(LinearModel => Model, Numbers);

/// A pass over a record keeps two threads busy.
const THREADS: Option<NonZeroUsize> = NonZeroUsize::new(2);

/// Starts no threads for a record that takes less time than they do.
fn pass<T: Send + 'static>(
    py: Python,
    model: Model,
    Numbers(readings): Numbers,
    work: fn(&LinearModel, &Array) -> Result<T, Error>,
) -> PyResult<T> {
    let model = LinearModel::from(model);
    let side =
        model.initial_mean.values.len() + readings.shape.iter().skip(1).product::<usize>() + 8;
    let is_short = readings.values.len() as f64 * (side as f64).powi(2) < 2e5;
    let work = move || work(&model, &readings).map_err(raised);
    if is_short { py.detach(work) } else { attend(py, THREADS, None, work) }
}

#[pyfunction]
pub fn estimate(
    py: Python,
    model: Model,
    readings: Numbers,
    filtered: bool,
    covariances: bool,
) -> PyResult<(Numbers, Numbers, Option<Numbers>, Numbers)> {
    let (model, wanted) = (LinearModel::from(model), Wanted { filtered, covariances });
    let found =
        attend(py, THREADS, None, move || model.estimate(&readings.0, wanted).map_err(raised))?;
    Ok((
        Numbers(found.mean),
        Numbers(found.variance),
        found.covariance.map(Numbers),
        Numbers(found.log_likelihood),
    ))
}

#[pyfunction]
pub fn log_likelihood(py: Python, model: Model, readings: Numbers) -> PyResult<f64> {
    pass(py, model, readings, LinearModel::log_likelihood)
}

#[pyfunction]
pub fn gradient(py: Python, model: Model, readings: Numbers) -> PyResult<(f64, Model)> {
    let (value, slopes) = pass(py, model, readings, LinearModel::gradient)?;
    Ok((value, slopes.into()))
}

/// Follows a `LinearModel` as its readings arrive. It starts at the first row, and after an error
/// it stands as before.
#[pyclass(module = "latentfem")]
#[derive(Clone)]
pub struct KalmanFilter {
    filter: latentfem::KalmanFilter,
    /// For pickling.
    model: Arc<LinearModel>,
}

/// The fields of a [`Standing`].
type State = (Numbers, Numbers, bool, f64);

fn values(numbers: &Option<Numbers>) -> Option<&[f64]> {
    numbers.as_ref().map(|numbers| &numbers.0.values[..])
}

impl KalmanFilter {
    fn advance(
        &mut self,
        py: Python,
        work: impl FnOnce(&mut latentfem::KalmanFilter) -> Result<(), Error> + Send,
    ) -> PyResult<()> {
        // A small model's step takes less time than getting the GIL back from another thread.
        let is_small = self.filter.states() <= 32;
        if is_small { work(&mut self.filter) } else { py.detach(|| work(&mut self.filter)) }
            .map_err(raised)
    }
}

#[pymethods]
impl KalmanFilter {
    #[new]
    fn new(model: Model) -> PyResult<Self> {
        let model = Arc::new(model.into());
        Ok(Self { filter: latentfem::KalmanFilter::new(&model).map_err(raised)?, model })
    }

    /// Takes the next row's readings, and returns the mean: `predict` with the forcing if this
    /// row has been read, then `update`.
    #[pyo3(signature = (readings, forcing = None))]
    fn step<'py>(
        &mut self,
        py: Python<'py>,
        readings: Numbers,
        forcing: Option<Numbers>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        self.advance(py, |filter| filter.step(&readings.0.values, values(&forcing)))?;
        Ok(self.mean(py))
    }

    /// Moves on to the next row, with this forcing in place of the model's.
    #[pyo3(signature = (forcing = None))]
    fn predict(&mut self, py: Python, forcing: Option<Numbers>) -> PyResult<()> {
        self.advance(py, |filter| filter.predict(values(&forcing)))
    }

    /// Takes a reading of each sensor at the row where it stands. NaN is missing.
    fn update(&mut self, py: Python, readings: Numbers) -> PyResult<()> {
        self.advance(py, |filter| filter.update(&readings.0.values))
    }

    /// Carries on from where it stands under other matrices, as for another length of step.
    fn switch(&mut self, py: Python, model: Model) -> PyResult<()> {
        let model = Arc::new(model.into());
        self.advance(py, |filter| filter.switch(&model))?;
        self.model = model;
        Ok(())
    }

    fn __reduce__<'py>(
        &self,
        py: Python<'py>,
    ) -> PyResult<(Bound<'py, PyType>, (Bound<'py, PyAny>,), State)> {
        let Standing { mean, covariance, has_read, log_likelihood } = self.filter.standing();
        // After a switch, the model's own start need not fit it.
        let (initial_mean, initial_covariance) = (mean.clone().into(), 0.0.into());
        let model = LinearModel { initial_mean, initial_covariance, ..(*self.model).clone() };
        let arrays = Model::from(model).into_pyobject(py)?;
        let model =
            py.import("latentfem._linear")?.call_method("LinearModel", (), Some(&arrays))?;
        let state = (Numbers(mean.into()), Numbers(covariance.into()), has_read, log_likelihood);
        Ok((py.get_type::<Self>(), (model,), state))
    }

    fn __setstate__(&mut self, state: State) -> PyResult<()> {
        let (Numbers(mean), Numbers(covariance), has_read, log_likelihood) = state;
        let standing =
            Standing { mean: mean.values, covariance: covariance.values, has_read, log_likelihood };
        self.filter = latentfem::KalmanFilter::resume(&self.model, standing).map_err(raised)?;
        Ok(())
    }

    fn __copy__(&self) -> Self {
        self.clone()
    }

    #[pyo3(signature = (_memo, /))]
    fn __deepcopy__(&self, _memo: Bound<PyAny>) -> Self {
        self.__copy__()
    }

    #[getter]
    fn mean<'py>(&self, py: Python<'py>) -> Bound<'py, PyArray1<f64>> {
        PyArray1::from_slice(py, &self.filter.mean())
    }

    #[getter]
    fn covariance(&self) -> Numbers {
        Numbers(self.filter.covariance())
    }

    /// Of all readings so far.
    #[getter]
    fn log_likelihood(&self) -> f64 {
        self.filter.log_likelihood()
    }
}
