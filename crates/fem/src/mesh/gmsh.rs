//! Gmsh's MSH files, versions 2.2 and 4.1, as text or binary.

use std::collections::HashMap;
use std::rc::Rc;
use std::str::FromStr;

use latentfem_lang::Point;

use super::Shape;
use crate::error::MeshFault;

type Result<T> = std::result::Result<T, MeshFault>;

/// Each element takes the names of its groups, so these bound what a byte of the file can cost.
const LONGEST_NAME: usize = 256;
const MOST_GROUPS: usize = 256;

/// What a file lists.
#[derive(Default)]
pub(super) struct Listing {
    pub nodes: HashMap<usize, Point>,
    pub elements: Vec<Element>,
    /// Of the physical groups, by dimension and tag.
    pub names: HashMap<(usize, i32), String>,
}

pub(super) struct Element {
    pub shape: Shape,
    pub order: usize,
    /// The corners, then those inside each edge in turn, then any others.
    pub nodes: Vec<usize>,
    pub groups: Rc<[i32]>,
}

/// The shape, order and number of nodes of a type of element.
fn kind(code: i32) -> Result<(Shape, usize, usize)> {
    use Shape::{Hexahedron, Line, Quadrilateral, Tetrahedron, Triangle};
    Ok(match code {
        15 => (Shape::Point, 1, 1),
        1 => (Line, 1, 2),
        8 => (Line, 2, 3),
        26 => (Line, 3, 4),
        2 => (Triangle, 1, 3),
        9 => (Triangle, 2, 6),
        20 => (Triangle, 3, 9),
        21 => (Triangle, 3, 10),
        3 => (Quadrilateral, 1, 4),
        16 => (Quadrilateral, 2, 8),
        10 => (Quadrilateral, 2, 9),
        39 => (Quadrilateral, 3, 12),
        36 => (Quadrilateral, 3, 16),
        4 => (Tetrahedron, 1, 4),
        11 => (Tetrahedron, 2, 10),
        137 => (Tetrahedron, 3, 16),
        29 => (Tetrahedron, 3, 20),
        5 => (Hexahedron, 1, 8),
        17 => (Hexahedron, 2, 20),
        12 => (Hexahedron, 2, 27),
        99 => (Hexahedron, 3, 32),
        92 => (Hexahedron, 3, 64),
        _ => return Err(MeshFault::Element(code)),
    })
}

struct Reader<'a> {
    rest: &'a [u8],
    section: String,
    /// The bytes in a count, if the numbers are binary.
    binary: Option<usize>,
    swapped: bool,
    listing: Listing,
    /// The physical groups of each entity, by dimension and tag.
    entities: HashMap<(i32, i32), Rc<[i32]>>,
}

pub(super) fn read(bytes: &[u8]) -> Result<Listing> {
    let rest = bytes.trim_prefix(b"\xef\xbb\xbf");
    let (listing, entities) = Default::default();
    let mut reader =
        Reader { rest, section: String::new(), binary: None, swapped: false, listing, entities };
    let mut modern = None;
    while !reader.rest.trim_ascii_start().is_empty() {
        let line = reader.line();
        let name = line.strip_prefix('$').filter(|name| name.len() <= LONGEST_NAME);
        reader.section = name.ok_or(MeshFault::NotGmsh)?.into();
        match (reader.section.as_str(), modern) {
            ("MeshFormat", _) => modern = Some(reader.format()?),
            ("Comments", _) => {}
            (_, None) => return Err(MeshFault::NotGmsh),
            ("PhysicalNames", _) => reader.names()?,
            ("Entities", Some(true)) => reader.entities()?,
            ("PartitionedEntities", _) => return Err(MeshFault::Partitioned),
            ("Nodes", Some(true)) => reader.nodes()?,
            ("Nodes", Some(false)) => reader.old_nodes(false)?,
            ("ParametricNodes", Some(false)) => reader.old_nodes(true)?,
            ("Elements", Some(true)) => reader.elements()?,
            ("Elements", Some(false)) => reader.old_elements()?,
            _ => {}
        }
        reader.close()?;
    }
    Ok(reader.listing)
}

impl Reader<'_> {
    fn damaged(&self) -> MeshFault {
        MeshFault::Damaged(self.section.chars().take(40).collect())
    }

    /// The next line that is not blank.
    fn line(&mut self) -> String {
        let rest = self.rest.trim_ascii_start();
        let end = rest.iter().position(|&byte| byte == b'\n').map_or(rest.len(), |end| end + 1);
        self.rest = &rest[end..];
        String::from_utf8_lossy(&rest[..end]).trim().into()
    }

    fn close(&mut self) -> Result<()> {
        let mark = format!("$End{}", self.section);
        // What is left of a section that was read shows that its counts were wrong.
        let is_read = ["Nodes", "ParametricNodes", "Elements"].contains(&self.section.as_str());
        let found = self.rest.windows(mark.len()).position(|window| window == mark.as_bytes());
        let end = found.filter(|&end| !is_read || self.rest[..end].trim_ascii().is_empty());
        self.rest = &self.rest[end.ok_or_else(|| self.damaged())? + mark.len()..];
        Ok(())
    }

    fn word<T: FromStr>(&mut self) -> Result<T> {
        let rest = self.rest.trim_ascii_start();
        let word;
        (word, self.rest) =
            rest.split_at(rest.iter().position(u8::is_ascii_whitespace).unwrap_or(rest.len()));
        str::from_utf8(word).ok().and_then(|word| word.parse().ok()).ok_or_else(|| self.damaged())
    }

    /// A line of text that holds a count, even in a binary file.
    fn heading(&mut self) -> Result<usize> {
        self.line().parse().map_err(|_| self.damaged())
    }

    fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (&(mut bytes), rest) = self.rest.split_first_chunk().ok_or_else(|| self.damaged())?;
        self.rest = rest;
        if self.swapped {
            bytes.reverse();
        }
        Ok(bytes)
    }

    fn int(&mut self) -> Result<i32> {
        if self.binary.is_some() { self.bytes().map(i32::from_le_bytes) } else { self.word() }
    }

    fn size(&mut self) -> Result<usize> {
        match self.binary {
            None => self.word(),
            Some(4) => Ok(u32::from_le_bytes(self.bytes()?) as usize),
            Some(_) => Ok(u64::from_le_bytes(self.bytes()?) as usize),
        }
    }

    fn real(&mut self) -> Result<f64> {
        if self.binary.is_some() { self.bytes().map(f64::from_le_bytes) } else { self.word() }
    }

    /// Grows as it reads, so a damaged count costs no memory.
    fn list<T>(&mut self, count: usize, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }

    fn node(&mut self, tag: usize) -> Result<()> {
        let point = [self.real()?, self.real()?, self.real()?];
        let is_unique = self.listing.nodes.insert(tag, point).is_none_or(|other| other == point);
        if is_unique && point.iter().all(|x| x.abs() < 1e100) {
            Ok(())
        } else {
            Err(self.damaged())
        }
    }

    /// Whether it is version 4.1.
    fn format(&mut self) -> Result<bool> {
        let line = self.line();
        let [version, binary, size] = Vec::from_iter(line.split_whitespace())[..] else {
            return Err(self.damaged());
        };
        if !["2", "2.0", "2.1", "2.2", "4.1"].contains(&version) {
            return Err(MeshFault::Version(version.chars().take(8).collect()));
        }
        if binary == "1" {
            // Version 2 counts in ints, and states the size of its reals.
            self.binary = Some(if version == "4.1" && size == "8" { 8 } else { 4 });
            self.swapped = self.int()? != 1;
        }
        Ok(version == "4.1")
    }

    fn names(&mut self) -> Result<()> {
        for _ in 0..self.heading()? {
            let key = (self.word()?, self.word()?);
            let name = self.line().trim_matches('"').to_owned();
            if name.len() > LONGEST_NAME {
                return Err(MeshFault::TooLarge("256 bytes in a group's name"));
            }
            self.listing.names.insert(key, name);
        }
        Ok(())
    }

    fn entities(&mut self) -> Result<()> {
        for (count, dimension) in self.list(4, Self::size)?.into_iter().zip(0..) {
            for _ in 0..count {
                let tag = self.int()?;
                self.list(if dimension == 0 { 3 } else { 6 }, Self::real)?;
                let groups = self.size()?;
                let groups = self.list(groups, Self::int)?;
                if groups.len() > MOST_GROUPS {
                    return Err(MeshFault::TooLarge("256 physical groups for one entity"));
                }
                self.entities.insert((dimension, tag), groups.into());
                let bounding = if dimension == 0 { 0 } else { self.size()? };
                self.list(bounding, Self::int)?;
            }
        }
        Ok(())
    }

    fn nodes(&mut self) -> Result<()> {
        for _ in 0..self.list(4, Self::size)?[0] {
            let (dimension, _, parametric, count) =
                (self.int()?, self.int()?, self.int()?, self.size()?);
            for tag in self.list(count, Self::size)? {
                self.node(tag)?;
                self.list(if parametric == 1 { dimension as usize } else { 0 }, Self::real)?;
            }
        }
        Ok(())
    }

    fn old_nodes(&mut self, parametric: bool) -> Result<()> {
        for _ in 0..self.heading()? {
            self.size().and_then(|tag| self.node(tag))?;
            // The dimension and tag of its entity, then its place on a curve or a surface.
            let entity = self.list(if parametric { 2 } else { 0 }, Self::size)?;
            self.list(entity.first().map_or(0, |dimension| dimension % 3), Self::real)?;
        }
        Ok(())
    }

    fn element(&mut self, code: i32, groups: Rc<[i32]>) -> Result<()> {
        let (shape, order, count) = kind(code)?;
        let nodes = self.list(count, Self::size)?;
        self.listing.elements.push(Element { shape, order, nodes, groups });
        Ok(())
    }

    fn elements(&mut self) -> Result<()> {
        for _ in 0..self.list(4, Self::size)?[0] {
            let (entity, code, count) = ((self.int()?, self.int()?), self.int()?, self.size()?);
            let groups = self.entities.get(&entity).cloned().unwrap_or_default();
            (0..count)
                .try_for_each(|_| self.size().and_then(|_| self.element(code, groups.clone())))?;
        }
        Ok(())
    }

    fn old_elements(&mut self) -> Result<()> {
        // A binary file gives the type and the number of tags once for a run of elements.
        let (mut code, mut left, mut tags) = (0, 0, 0);
        for _ in 0..self.heading()? {
            if self.binary.is_some() && left == 0 {
                (code, left, tags) = (self.int()?, self.size()?, self.size()?);
            }
            left = left.saturating_sub(1);
            self.size()?;
            if self.binary.is_none() {
                (code, tags) = (self.int()?, self.size()?);
            }
            let physical = self.list(tags, Self::int)?.into_iter().take(1);
            self.element(code, physical.filter(|&group| group != 0).collect())?;
        }
        Ok(())
    }
}
