//! Each test writes its own small files and compares what is read with what was written.

mod arrays;
mod frames;
mod idx;
mod sizes;
mod tables;
mod times;
mod video;
mod workbooks;

use std::io::{Cursor, Write};
use std::path::PathBuf;

use latentfem_data::{Error, Frames, Table, TableOptions, read_table};
use tempfile::TempDir;

struct Folder(TempDir);

impl Folder {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }
}

fn read_with(bytes: impl AsRef<[u8]>, options: &TableOptions) -> Result<Table, Error> {
    read_table(Folder::new().write("log.csv", bytes), options)
}

fn read(bytes: impl AsRef<[u8]>) -> Result<Table, Error> {
    read_with(bytes, &TableOptions::default())
}

fn column(table: &Table, header: &str) -> Vec<f64> {
    let found = table.find(header).unwrap_or_else(|| panic!("{header} in {:?}", table.headers()));
    table.numbers(found).unwrap()
}

fn pixels(frames: &Frames, frame: usize) -> Vec<f64> {
    let mut values = vec![0.0; frames.height * frames.width * frames.channels];
    frames.fill(frame, &mut values);
    values.into_iter().map(f64::from).collect()
}

/// An `.npy` file, put together as NumPy's description of the format says.
fn npy(descr: &str, fortran: bool, shape: &str, values: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': {descr}, 'fortran_order': {order}, 'shape': {shape}, }}\n");
    [b"\x93NUMPY\x01\x00", &(header.len() as u16).to_le_bytes()[..], header.as_bytes(), values]
        .concat()
}

fn zipped(parts: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in parts {
        let options = zip::write::SimpleFileOptions::default().compression_level(Some(2));
        archive.start_file(*name, options).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn doubles(values: impl IntoIterator<Item = f64>) -> Vec<u8> {
    values.into_iter().flat_map(f64::to_le_bytes).collect()
}

#[track_caller]
fn assert_near(found: &[f64], expected: &[f64], tolerance: f64) {
    let near = |(a, b): (&f64, &f64)| (a - b).abs() <= tolerance || a.is_nan() && b.is_nan();
    let same = found.len() == expected.len() && found.iter().zip(expected).all(near);
    assert!(same, "{found:?} is not {expected:?}");
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T, Error>, phrases: &[&str]) {
    let message = result.unwrap_err().to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "{phrases:?} in {message}");
}
