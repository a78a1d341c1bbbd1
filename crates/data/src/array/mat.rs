//! MATLAB's level 5 files (`-v6` and `-v7`): real arrays, also inside a structure.
//!
//! A file is a header and a series of tagged elements. A variable is a matrix element, perhaps
//! compressed, whose parts are its flags, sides, name and values.

use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use flate2::bufread::ZlibDecoder;

use super::{Array, Element, Field, Kind, Packing, read_bytes, read_header, skip};
use crate::error::{Error, InFile, Result};
use crate::files;

const HEADER: u64 = 128;
const MATRIX: u32 = 14;
const COMPRESSED: u32 = 15;
const STRUCTURE: u32 = 2;
const NUMERIC: std::ops::RangeInclusive<u32> = 6..=15;
const COMPLEX: u32 = 0x800;
const DEEPEST: usize = 8;

pub(super) fn variables(path: &Path, head: &[u8]) -> Result<Vec<Array>> {
    let big_endian = match head.get(124..128) {
        Some(b"\x00\x01IM") => false,
        Some(b"\x01\x00MI") => true,
        _ => {
            let remedy = "Convert it in MATLAB with `save('data.mat', '-v7')`";
            return Err(Error::unsupported(path, "a MAT file of version 7.3 or 4", remedy));
        }
    };
    let (mut file, length) = (files::open(path)?, files::length(path)?);
    let (mut arrays, mut start) = (Vec::new(), HEADER);
    while start < length {
        file.seek(SeekFrom::Start(start)).or_damaged(path)?;
        let (packing, reader) = (Packing::Plain, &mut file);
        let mut walk = Walk { path, reader, big_endian, packing, at: start, arrays: &mut arrays };
        let tag = walk.tag().or_damaged(path)?;
        let body = walk.at;
        start = body + tag.length;
        if start > length {
            return Err(Error::damaged(path, "a variable runs past its end"));
        }
        if tag.code == COMPRESSED {
            let (packing, reader) =
                (Packing::Zlib { start: body }, &mut ZlibDecoder::new(&mut file));
            let mut walk = Walk { path, reader, big_endian, packing, at: 0, arrays: &mut arrays };
            walk.tag().and_then(|tag| walk.matrix(&tag, "", 0)).or_damaged(path)?;
        } else {
            walk.matrix(&tag, "", 0).or_damaged(path)?;
        }
    }
    Ok(arrays)
}

struct Tag {
    code: u32,
    length: u64,
    /// Where the next element begins.
    end: u64,
}

struct Walk<'a> {
    path: &'a Path,
    reader: &'a mut dyn Read,
    big_endian: bool,
    packing: Packing,
    at: u64,
    arrays: &'a mut Vec<Array>,
}

impl Walk<'_> {
    fn word(&self, bytes: [u8; 4]) -> u32 {
        if self.big_endian { u32::from_be_bytes(bytes) } else { u32::from_le_bytes(bytes) }
    }

    fn next_word(&mut self) -> io::Result<u32> {
        self.at += 4;
        read_bytes(self.reader).map(|bytes| self.word(bytes))
    }

    fn tag(&mut self) -> io::Result<Tag> {
        let first = self.next_word()?;
        // Up to four bytes share their length's word with the code.
        if first >> 16 != 0 {
            return Ok(Tag {
                code: first & 0xffff,
                length: (first >> 16).into(),
                end: self.at + 4,
            });
        }
        let length = u64::from(self.next_word()?);
        Ok(Tag { code: first, length, end: self.at + length.next_multiple_of(8) })
    }

    fn leave(&mut self, tag: &Tag) -> io::Result<()> {
        let rest = tag.end.checked_sub(self.at).ok_or(io::ErrorKind::InvalidData)?;
        self.at = tag.end;
        skip(self.reader, rest)
    }

    fn bytes(&mut self) -> io::Result<Vec<u8>> {
        let tag = self.tag()?;
        let bytes = read_header(self.reader, tag.length as usize)?;
        self.at += tag.length;
        self.leave(&tag)?;
        Ok(bytes)
    }

    fn words(&mut self) -> io::Result<Vec<u32>> {
        Ok(self.bytes()?.as_chunks().0.iter().map(|&bytes| self.word(bytes)).collect())
    }

    fn matrix(&mut self, tag: &Tag, prefix: &str, depth: usize) -> io::Result<()> {
        if tag.code != MATRIX || tag.length == 0 || depth > DEEPEST {
            return Ok(());
        }
        let flags = self.words()?.first().copied().unwrap_or(0);
        let class = flags & 0xff;
        if flags & COMPLEX != 0 || !(class == STRUCTURE || NUMERIC.contains(&class)) {
            return Ok(());
        }
        let shape: Vec<usize> = self.words()?.into_iter().map(|side| side as usize).collect();
        let name = format!("{prefix}{}", String::from_utf8_lossy(&self.bytes()?));
        if class == STRUCTURE {
            return if shape == [1, 1] { self.structure(&name, depth) } else { Ok(()) };
        }
        let values = self.tag()?;
        let element = self.element(values.code).ok_or(io::ErrorKind::InvalidData)?;
        let bytes = shape.iter().fold(element.size, |bytes, &side| bytes.saturating_mul(side));
        if bytes as u64 != values.length {
            return Err(io::ErrorKind::InvalidData.into());
        }
        // MATLAB keeps the insides of its objects in an array with no name.
        if !name.is_empty() {
            let (file, fields) = (self.path.into(), Field::plain(element));
            let (packing, offset) = (self.packing.clone(), self.at);
            self.arrays.push(Array {
                file,
                name,
                shape,
                axes: None,
                fields,
                fortran: true,
                packing,
                offset,
            });
        }
        Ok(())
    }

    fn structure(&mut self, name: &str, depth: usize) -> io::Result<()> {
        let width = self.words()?.first().map_or(1, |&width| width.max(1) as usize);
        for field in self.bytes()?.chunks_exact(width) {
            let field = String::from_utf8_lossy(field);
            let tag = self.tag()?;
            self.matrix(&tag, &format!("{name}.{}", field.trim_end_matches('\0')), depth + 1)?;
            self.leave(&tag)?;
        }
        Ok(())
    }

    fn element(&self, code: u32) -> Option<Element> {
        let (kind, size) = match code {
            1 => (Kind::Signed, 1),
            2 => (Kind::Unsigned, 1),
            3 => (Kind::Signed, 2),
            4 => (Kind::Unsigned, 2),
            5 => (Kind::Signed, 4),
            6 => (Kind::Unsigned, 4),
            7 => (Kind::Float, 4),
            9 => (Kind::Float, 8),
            12 => (Kind::Signed, 8),
            13 => (Kind::Unsigned, 8),
            _ => return None,
        };
        Element::new(kind, size, self.big_endian)
    }
}
