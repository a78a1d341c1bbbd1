//! Where data come from: a file, or arrays that are in memory already.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::array::{self, Array};
use crate::error::Result;
use crate::{FrameOptions, Frames, Table, TableOptions, files, frames, table};

#[derive(Clone, Debug)]
pub enum Data {
    /// Or a folder.
    File(PathBuf),
    Memory(Arrays),
}

/// Named arrays, which are read just as those of an `.npz` file are.
#[derive(Clone, Debug)]
pub struct Arrays {
    label: PathBuf,
    arrays: Vec<Array>,
}

impl Arrays {
    /// `label` stands for the file's name in messages.
    pub fn new(label: impl Into<PathBuf>) -> Self {
        Self { label: label.into(), arrays: vec![] }
    }

    /// Adds numbers, with the last index fastest. NaN is missing.
    pub fn with(self, name: &str, shape: &[usize], values: &[f64]) -> Result<Self> {
        let bytes = Vec::from_iter(values.iter().map(|value| value.to_le_bytes()));
        self.with_bytes(name, shape, "<f8", bytes.into_flattened())
    }

    /// Adds items of a type in NumPy's notation, such as `|u1`, `<M8[ms]` or `<U5`.
    pub fn with_bytes(
        mut self,
        name: &str,
        shape: &[usize],
        kind: &str,
        bytes: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self> {
        self.arrays.push(array::held(&self.label, name, shape, kind, Arc::new(bytes))?);
        Ok(self)
    }

    /// Names the axes of the latest array. If all have names, they are read as a NetCDF file's are.
    pub fn along(mut self, axes: Option<Vec<String>>) -> Self {
        self.arrays.last_mut().into_iter().for_each(|array| array.axes = axes.clone());
        self
    }
}

impl Data {
    /// What messages call it.
    pub fn path(&self) -> &Path {
        match self {
            Self::File(path) | Self::Memory(Arrays { label: path, .. }) => path,
        }
    }

    pub fn table(&self, options: &TableOptions) -> Result<Table> {
        match self {
            Self::File(path) => table::read_table(path, options),
            Self::Memory(own) => table::read(&own.label, Some(&own.arrays), options),
        }
    }

    pub fn frames(&self, options: &FrameOptions) -> Result<Frames> {
        match self {
            Self::File(path) => frames::read_frames(path, options),
            Self::Memory(own) => frames::of_arrays(&own.label, own.arrays.clone(), options),
        }
    }

    /// Whether it is surely pictures and no table.
    pub fn holds_frames(&self) -> bool {
        match self {
            Self::File(path) => frames::holds_frames(path),
            Self::Memory(own) => frames::any_is_a_stack(&own.arrays),
        }
    }

    /// In hexadecimal.
    pub fn sha256(&self) -> Result<String> {
        match self {
            Self::File(path) => files::sha256(path),
            Self::Memory(own) => {
                files::digest(|hasher| own.arrays.iter().try_for_each(|array| array.hash(hasher)))
            }
        }
    }
}
