//! Named arrays in NumPy, MATLAB and IDX files. Listing them reads the headers alone.

mod element;
mod idx;
mod mat;
mod npy;
mod write;

use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flate2::bufread::{GzDecoder, ZlibDecoder};
use sha2::{Digest, Sha256};

pub(crate) use element::{Element, Kind};
pub use write::{NpzWriter, write_npy};

use crate::error::{Error, InFile, Result};
use crate::files;

/// Deflate expands its input at most this many times.
const MOST_INFLATION: u64 = 1032;

type Bytes = Arc<dyn AsRef<[u8]> + Send + Sync>;

/// How the stream that holds an array is reached in its file.
#[derive(Clone)]
enum Packing {
    Memory(Bytes),
    Plain,
    Gzip,
    Zlib { start: u64 },
    Zip { entry: usize },
}

/// One part of each item of an array. Only record arrays have several, with names.
#[derive(Clone)]
pub(crate) struct Field {
    pub name: String,
    pub element: Element,
}

#[derive(Clone)]
pub(crate) struct Array {
    pub file: PathBuf,
    pub name: String,
    pub shape: Vec<usize>,
    /// Their names, where they have any.
    pub axes: Option<Vec<String>>,
    pub fields: Vec<Field>,
    /// Whether the first index varies fastest.
    pub fortran: bool,
    packing: Packing,
    /// Where the items begin in the unpacked stream.
    offset: u64,
}

impl std::fmt::Debug for Array {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.describe())
    }
}

/// An array in memory, whose type is in NumPy's notation.
pub(crate) fn held(
    label: &Path,
    name: &str,
    shape: &[usize],
    kind: &str,
    bytes: Bytes,
) -> Result<Array> {
    let fields = npy::typed(label, &format!("'{kind}'"))?;
    let (file, name, shape, packing) =
        (label.into(), name.into(), shape.into(), Packing::Memory(bytes));
    let array = Array { file, name, shape, axes: None, fields, fortran: false, packing, offset: 0 };
    array.check_size().map(|()| array)
}

/// The arrays in a file, or `None` if it is no array file.
pub(crate) fn list(path: &Path) -> Result<Option<Vec<Array>>> {
    let head = files::head(path, 128)?;
    let arrays = if head.starts_with(npy::MAGIC) || files::has_extension(path, &["npy"]) {
        vec![npy::array(path, Packing::Plain, String::new(), &mut files::open(path)?)?]
    } else if files::has_extension(path, &["npz"]) {
        npy::archive(path)?
    } else if head.starts_with(b"MATLAB") || files::has_extension(path, &["mat"]) {
        mat::variables(path, &head)?
    } else if let Some(array) = idx::array(path, &head)? {
        vec![array]
    } else {
        return Ok(None);
    };
    arrays.iter().try_for_each(Array::check_size)?;
    Ok(Some(arrays))
}

/// The numeric arrays of an `.npz` file: name, shape, and values with the last index fastest.
#[expect(clippy::type_complexity)]
pub fn read_npz(path: impl AsRef<Path>) -> Result<Vec<(String, Vec<usize>, Vec<f64>)>> {
    let arrays = npy::archive(path.as_ref())?.into_iter().filter(|array| array.numeric().is_some());
    arrays
        .map(|array| {
            array.check_size()?;
            let values = array.numbers(0)?;
            Ok((array.name, array.shape, values))
        })
        .collect()
}

impl Array {
    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    /// The type of the items, if they are plain numbers.
    pub fn numeric(&self) -> Option<Element> {
        match self.fields[..] {
            [Field { element, .. }] if !element.is_text() => Some(element),
            _ => None,
        }
    }

    /// Name and shape, for messages.
    pub fn describe(&self) -> String {
        format!("{} {:?}", self.name, self.shape).trim_start().to_owned()
    }

    fn item_size(&self) -> usize {
        self.fields.iter().map(|field| field.element.size).sum()
    }

    /// Refuses a header that claims more than the file can hold, before anything is allocated.
    fn check_size(&self) -> Result<()> {
        let room = match &self.packing {
            Packing::Memory(bytes) => (**bytes).as_ref().len() as u64,
            Packing::Plain => files::length(&self.file)?.saturating_sub(self.offset),
            _ => files::length(&self.file)?.saturating_mul(MOST_INFLATION),
        };
        let sides = self.shape.iter().filter(|&&side| side > 0);
        match sides.into_iter().try_fold(self.item_size(), |bytes, &side| bytes.checked_mul(side)) {
            Some(bytes) if bytes as u64 <= room || self.len() == 0 => Ok(()),
            _ => Err(Error::damaged(&self.file, format!("too short for {}", self.describe()))),
        }
    }

    /// Hands the items' bytes to `consume`, then verifies the stream's checksum if it has one.
    pub fn stream(&self, consume: &mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()> {
        let path = &self.file;
        let mut unpacked = |reader: &mut dyn Read| {
            skip(reader, self.offset).or_damaged(path)?;
            consume(reader)?;
            skip(reader, u64::MAX).or_damaged(path)
        };
        let from = |start| {
            let mut file = files::open(path)?;
            file.seek(SeekFrom::Start(start)).or_damaged(path).map(|_| file)
        };
        match self.packing {
            Packing::Memory(ref bytes) => consume(&mut (**bytes).as_ref()),
            Packing::Plain => consume(&mut from(self.offset)?),
            Packing::Gzip => unpacked(&mut GzDecoder::new(from(0)?)),
            Packing::Zlib { start } => unpacked(&mut ZlibDecoder::new(from(start)?)),
            Packing::Zip { entry } => {
                let mut archive = zip::ZipArchive::new(from(0)?).or_damaged(path)?;
                unpacked(&mut archive.by_index(entry).or_damaged(path)?)
            }
        }
    }

    /// Of an array of plain items.
    pub fn hash(&self, hasher: &mut Sha256) -> Result<()> {
        hasher.update(self.describe());
        self.blocks(0, |bytes| hasher.update(bytes))
    }

    /// Visits one field's bytes, a block of items at a time, in the file's order.
    fn blocks(&self, field: usize, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let (item, size) = (self.item_size(), self.fields[field].element.size);
        let start: usize = self.fields[..field].iter().map(|field| field.element.size).sum();
        let step = (1 << 16) / item + 1;
        self.stream(&mut |reader| {
            let mut block = Vec::new();
            for first in (0..self.len()).step_by(step) {
                let count = step.min(self.len() - first);
                read_exactly(reader, count * item, &mut block).or_damaged(&self.file)?;
                if size < item {
                    for i in 0..count {
                        block.copy_within(i * item + start..i * item + start + size, i * size);
                    }
                }
                visit(&block[..count * size]);
            }
            Ok(())
        })
    }

    /// One field's values, with the last index fastest.
    pub fn numbers(&self, field: usize) -> Result<Vec<f64>> {
        let element = self.fields[field].element;
        let mut values = Vec::new();
        self.blocks(field, |bytes| {
            let start = values.len();
            values.resize(start + bytes.len() / element.size, 0.0);
            element.decode(bytes, &mut values[start..]);
        })?;
        if self.fortran && self.shape.len() > 1 {
            values = (0..values.len()).map(|i| values[fortran_index(i, &self.shape)]).collect();
        }
        Ok(values)
    }

    /// One text field's values, in the file's order.
    pub fn strings(&self, field: usize) -> Result<Vec<String>> {
        let element = self.fields[field].element;
        let mut strings = Vec::new();
        self.blocks(field, |bytes| {
            strings.extend(bytes.chunks_exact(element.size).map(|item| element.text(item)));
        })?;
        Ok(strings)
    }
}

impl Field {
    fn plain(element: Element) -> Vec<Self> {
        vec![Self { name: String::new(), element }]
    }
}

/// Where an item, counted with the last index fastest, lies when the first index is fastest.
pub(crate) fn fortran_index(mut index: usize, shape: &[usize]) -> usize {
    shape.iter().rev().fold(0, |place, &side| {
        let along = index % side;
        index /= side;
        place * side + along
    })
}

/// Replaces `buffer` with the next `count` bytes. It grows only as bytes really arrive.
pub(crate) fn read_exactly(
    reader: &mut dyn Read,
    count: usize,
    buffer: &mut Vec<u8>,
) -> io::Result<()> {
    if buffer.len() == count {
        return reader.read_exact(buffer);
    }
    buffer.clear();
    if reader.take(count as u64).read_to_end(buffer)? < count {
        return Err(io::ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

fn read_bytes<const N: usize>(reader: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn skip(reader: &mut dyn Read, count: u64) -> io::Result<()> {
    io::copy(&mut reader.take(count), &mut io::sink()).map(drop)
}
