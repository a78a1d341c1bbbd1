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
use crate::{files, limits};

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

/// One field of all the items.
pub(crate) enum Values {
    /// With the last index fastest.
    Numbers(Vec<f64>),
    /// In the file's order.
    Strings(Vec<String>),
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
            let values = array.numbers()?;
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

    /// Hands the items' bytes to `consume`, which reads them all.
    pub fn stream(&self, consume: &mut dyn FnMut(&mut dyn Read) -> Result<()>) -> Result<()> {
        stream_all(&[self], &mut |_, reader| consume(reader))
    }

    pub fn hash(&self, hasher: &mut Sha256) -> Result<()> {
        hasher.update(self.describe());
        self.stream(&mut |reader| self.blocks(reader, |bytes| hasher.update(bytes)))
    }

    /// Of each field.
    pub fn values(&self) -> Result<Vec<Values>> {
        let mut own = Vec::new();
        read_all(&[self], &mut |_, values| own = values)?;
        Ok(own)
    }

    /// The values of its first field; none if that is text.
    pub fn numbers(&self) -> Result<Vec<f64>> {
        Ok(match self.values()?.swap_remove(0) {
            Values::Numbers(values) => values,
            Values::Strings(_) => vec![],
        })
    }

    /// Visits the bytes a block of whole items at a time.
    fn blocks(&self, reader: &mut dyn Read, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let (item, mut block) = (self.item_size(), Vec::new());
        let step = (1 << 20) / item + 1;
        for first in (0..self.len()).step_by(step) {
            let count = step.min(self.len() - first);
            read_exactly(reader, count * item, &mut block).or_damaged(&self.file)?;
            visit(&block);
        }
        Ok(())
    }

    fn decode(&self, reader: &mut dyn Read) -> Result<Vec<Values>> {
        let too_large = |_| Error::TooLarge { file: self.file.clone() };
        let (item, mut all, mut own) = (self.item_size(), Vec::new(), Vec::new());
        // Long text counts as the numbers that would fit in its place.
        limits::check_table(&self.file, 0, (self.len() * item / 8) as u64)?;
        for field in &self.fields {
            let (mut numbers, mut strings) = (Vec::new(), Vec::new());
            all.push(if field.element.is_text() {
                strings.try_reserve_exact(self.len()).map_err(too_large)?;
                Values::Strings(strings)
            } else {
                numbers.try_reserve_exact(self.len()).map_err(too_large)?;
                Values::Numbers(numbers)
            });
        }
        self.blocks(reader, |block| {
            let mut start = 0;
            for (&Field { element, .. }, values) in self.fields.iter().zip(&mut all) {
                let bytes = if element.size == item {
                    block
                } else {
                    own.clear();
                    block
                        .chunks_exact(item)
                        .for_each(|it| own.extend(&it[start..][..element.size]));
                    &own
                };
                values.extend(element, bytes);
                start += element.size;
            }
        })?;
        for values in all.iter_mut().filter(|_| self.fortran && self.shape.len() > 1) {
            if let Values::Numbers(values) = values {
                *values =
                    (0..values.len()).map(|i| values[fortran_index(i, &self.shape)]).collect();
            }
        }
        Ok(all)
    }
}

impl Values {
    fn extend(&mut self, element: Element, bytes: &[u8]) {
        match self {
            Self::Numbers(values) => {
                let start = values.len();
                values.resize(start + bytes.len() / element.size, 0.0);
                element.decode(bytes, &mut values[start..]);
            }
            Self::Strings(strings) => {
                strings.extend(bytes.chunks_exact(element.size).map(|item| element.text(item)));
            }
        }
    }
}

/// Hands over the values of each field of some arrays of one file, in one pass over it.
pub(crate) fn read_all(arrays: &[&Array], take: &mut dyn FnMut(&Array, Vec<Values>)) -> Result<()> {
    stream_all(arrays, &mut |array, reader| array.decode(reader).map(|values| take(array, values)))
}

/// Hands each array's bytes to `consume`, which reads them all, and verifies any checksum.
fn stream_all(
    arrays: &[&Array],
    consume: &mut dyn FnMut(&Array, &mut dyn Read) -> Result<()>,
) -> Result<()> {
    // The fields of a MATLAB structure follow each other in one stream.
    let share_a_stream = |a: &&Array, b: &&Array| matches!((&a.packing, &b.packing), (Packing::Zlib { start: a }, Packing::Zlib { start: b }) if a == b);
    let mut archive = None;
    for together in arrays.chunk_by(share_a_stream) {
        let (first, path) = (together[0], &together[0].file);
        let mut unpack = |reader: &mut dyn Read| {
            let mut at = 0;
            for array in together {
                skip(reader, array.offset.saturating_sub(at)).or_damaged(path)?;
                consume(array, reader)?;
                at = array.offset + (array.len() * array.item_size()) as u64;
            }
            skip(reader, u64::MAX).or_damaged(path)
        };
        let from = |start| {
            let mut file = files::open(path)?;
            file.seek(SeekFrom::Start(start)).or_damaged(path).map(|_| file)
        };
        match first.packing {
            Packing::Memory(ref bytes) => consume(first, &mut (**bytes).as_ref()),
            Packing::Plain => consume(first, &mut from(first.offset)?),
            Packing::Gzip => unpack(&mut GzDecoder::new(from(0)?)),
            Packing::Zlib { start } => unpack(&mut ZlibDecoder::new(from(start)?)),
            Packing::Zip { entry } => {
                let archive = match &mut archive {
                    Some(archive) => archive,
                    none => none.insert(zip::ZipArchive::new(from(0)?).or_damaged(path)?),
                };
                unpack(&mut archive.by_index(entry).or_damaged(path)?)
            }
        }?;
    }
    Ok(())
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

fn read_header(reader: &mut dyn Read, count: usize) -> io::Result<Vec<u8>> {
    if count > limits::LONGEST_LINE {
        return Err(io::Error::other("a header of more than a megabyte"));
    }
    let mut bytes = Vec::new();
    read_exactly(reader, count, &mut bytes).map(|()| bytes)
}

fn read_bytes<const N: usize>(reader: &mut dyn Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    reader.read_exact(&mut bytes)?;
    Ok(bytes)
}

fn skip(reader: &mut dyn Read, count: u64) -> io::Result<()> {
    io::copy(&mut reader.take(count), &mut io::sink()).map(drop)
}
