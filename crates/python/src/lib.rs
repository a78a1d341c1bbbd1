//! `latentfem._native`. It converts and waits; `python/latentfem/_native.pyi` describes it.

mod attend;
mod job;
mod linear;
mod matrices;
mod numbers;
mod run;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use super::*;

    #[pymodule_export]
    use crate::job::{check, examples, perform, read_text, to_toml};
    #[pymodule_export]
    use crate::linear::{KalmanFilter, estimate, gradient, log_likelihood};
    #[pymodule_export]
    use crate::matrices::matrices;
    #[pymodule_export]
    use crate::run::{Live, Run, describe, load, save};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn main(py: Python, words: Vec<std::ffi::OsString>) -> u8 {
        py.detach(|| latentfem::cli::main(words))
    }
}
