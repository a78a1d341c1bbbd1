//! Finding, opening, listing and hashing files.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use sha2::{Digest, Sha256};

use crate::error::{Error, Result};
use crate::names;

fn unreadable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |cause| match path.to_string_lossy().contains(char::is_control) {
        // Between double quotes, TOML reads the `\t` of "logs\today.csv" as a tab.
        true => Error::Escaped { file: path.into() },
        false => Error::Unreadable { file: path.into(), cause },
    }
}

/// A path from a folder. One written on Windows, with backslashes or in another case, works anywhere.
pub fn locate(folder: &Path, path: &Path) -> PathBuf {
    let written = folder.join(path);
    if written.exists() {
        return written;
    }
    let step = |parent: PathBuf, part: &std::ffi::OsStr| {
        if parent.join(part).exists() {
            return Some(parent.join(part));
        }
        let wanted = name(part.as_ref()).to_lowercase();
        let mut alike = entries(&Path::new(".").join(&parent)).ok()?;
        alike.retain(|entry| name(entry).to_lowercase() == wanted);
        let [entry] = &alike[..] else { return None };
        Some(parent.join(entry.file_name()?))
    };
    let slashed = PathBuf::from(path.to_string_lossy().replace('\\', "/"));
    slashed.iter().try_fold(folder.into(), step).unwrap_or(written)
}

pub(crate) fn open(path: &Path) -> Result<BufReader<File>> {
    File::open(path).map(|file| BufReader::with_capacity(1 << 16, file)).map_err(unreadable(path))
}

/// The file's text: UTF-8, or what its byte-order mark says.
pub(crate) fn decoded(path: &Path) -> Result<impl BufRead + use<>> {
    let decoder = DecodeReaderBytesBuilder::new()
        .encoding(Some(encoding_rs::UTF_8))
        .bom_override(true)
        .build(open(path)?);
    Ok(BufReader::with_capacity(1 << 16, decoder))
}

/// The whole text of a file of up to 64 MB.
pub fn read_text(path: &Path) -> Result<String> {
    const LONGEST: u64 = 1 << 26;
    let (mut reader, mut text) = (decoded(path)?.take(LONGEST), String::new());
    let read = reader.read_to_string(&mut text);
    if reader.limit() == 0 {
        let remedy = "Put the data in a file of their own";
        return Err(Error::unsupported(path, "a problem file of more than 64 MB", remedy));
    }
    read.map(|_| text).map_err(unreadable(path))
}

/// The file's first bytes, `limit` at most.
pub(crate) fn head(path: &Path, limit: u64) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    open(path)?.take(limit).read_to_end(&mut bytes).map_err(unreadable(path))?;
    Ok(bytes)
}

pub(crate) fn length(path: &Path) -> Result<u64> {
    Ok(fs::metadata(path).map_err(unreadable(path))?.len())
}

pub(crate) fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|own| extensions.iter().any(|e| own.eq_ignore_ascii_case(e)))
}

pub(crate) fn name(path: &Path) -> String {
    names::composed(&path.file_name().unwrap_or(path.as_os_str()).to_string_lossy())
}

/// A folder's entries in natural order (`2.png` before `10.png`), without the hidden ones.
pub(crate) fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut named = Vec::new();
    for entry in fs::read_dir(folder).map_err(unreadable(folder))? {
        let path = entry.map_err(unreadable(folder))?.path();
        let name = name(&path);
        if !name.starts_with('.') {
            named.push((without_padding(&name), path));
        }
    }
    named.sort_by(|a, b| natord::compare_ignore_case(&a.0, &b.0).then_with(|| a.1.cmp(&b.1)));
    Ok(named.into_iter().map(|(_, path)| path).collect())
}

/// Drops leading zeros, which `natord` reads as a fraction, except after a decimal point.
fn without_padding(name: &str) -> String {
    let mut plain = String::new();
    let mut letters = name.chars().peekable();
    let digit = |c: char| c.is_ascii_digit();
    while let Some(letter) = letters.next() {
        let in_number = plain.trim_suffix('.').ends_with(digit);
        if letter != '0' || in_number || !letters.peek().is_some_and(|&next| digit(next)) {
            plain.push(letter);
        }
    }
    plain
}

/// The SHA-256 digest in hexadecimal: of a file, or of a folder's files in natural order.
pub fn sha256(path: impl AsRef<Path>) -> Result<String> {
    digest(|hasher| hash(path.as_ref(), hasher))
}

pub(crate) fn digest(feed: impl FnOnce(&mut Sha256) -> Result<()>) -> Result<String> {
    let mut hasher = Sha256::new();
    feed(&mut hasher)?;
    Ok(hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect())
}

fn hash(path: &Path, hasher: &mut Sha256) -> Result<()> {
    if path.is_dir() {
        return entries(path)?.iter().try_for_each(|entry| hash(entry, hasher));
    }
    let mut reader = open(path)?;
    loop {
        let block = reader.fill_buf().map_err(unreadable(path))?;
        if block.is_empty() {
            return Ok(());
        }
        hasher.update(block);
        let read = block.len();
        reader.consume(read);
    }
}
