//! Writing `.npy` and `.npz` files.

use std::io::{self, Seek, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::npy::MAGIC;

/// Writes an array of bytes, with the last index fastest.
pub fn write_npy(mut writer: impl Write, shape: &[usize], values: &[u8]) -> io::Result<()> {
    check_count(shape, values.len())?;
    write_header(&mut writer, "|u1", shape)?;
    writer.write_all(values)?;
    writer.flush()
}

/// Streams arrays of `f64` into an uncompressed `.npz` file.
pub struct NpzWriter<W: Write + Seek>(ZipWriter<W>);

impl<W: Write + Seek> NpzWriter<W> {
    pub fn new(writer: W) -> Self {
        Self(ZipWriter::new(writer))
    }

    /// Adds an array, with the last index fastest. An empty shape holds one value.
    pub fn add(
        &mut self,
        name: &str,
        shape: &[usize],
        values: impl IntoIterator<Item = f64>,
    ) -> io::Result<()> {
        let stored = SimpleFileOptions::default().compression_method(CompressionMethod::Stored);
        self.0.start_file(format!("{name}.npy"), stored.large_file(true))?;
        write_header(&mut self.0, "<f8", shape)?;
        let (mut values, mut block, mut count) = (values.into_iter(), Vec::new(), 0);
        loop {
            block.clear();
            block.extend(values.by_ref().take(1 << 14).map(f64::to_le_bytes));
            if block.is_empty() {
                return check_count(shape, count);
            }
            count += block.len();
            self.0.write_all(block.as_flattened())?;
        }
    }

    /// Completes the file and flushes it.
    pub fn finish(self) -> io::Result<W> {
        let mut writer = self.0.finish()?;
        writer.flush()?;
        Ok(writer)
    }
}

fn check_count(shape: &[usize], count: usize) -> io::Result<()> {
    if count == shape.iter().product() {
        return Ok(());
    }
    Err(io::Error::new(io::ErrorKind::InvalidInput, format!("{count} values for shape {shape:?}")))
}

fn write_header(writer: &mut impl Write, descr: &str, shape: &[usize]) -> io::Result<()> {
    let sides: String = shape.iter().map(|side| format!("{side}, ")).collect();
    let header = format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': ({sides}), }}");
    // The values start on a multiple of 64 bytes, after ten of preamble and a line end.
    let width = (header.len() + 11).next_multiple_of(64) - 11;
    writer.write_all(&[MAGIC, &[1, 0], &(width as u16 + 1).to_le_bytes()].concat())?;
    writeln!(writer, "{header:width$}")
}
