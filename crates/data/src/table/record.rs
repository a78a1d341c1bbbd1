//! Cutting text into rows of cells.

use std::io::BufRead;
use std::path::Path;

use super::number::is_missing;
use super::stamp::Stamp;
use crate::error::{Error, InFile, Result};
use crate::limits::LONGEST_LINE;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Separator {
    Byte(u8),
    /// Any run of spaces and tabs. With `stamps`, a date keeps the time that follows it.
    Spaces {
        stamps: bool,
    },
    /// Tabs and runs of two spaces or more, so that a cell may hold several words.
    Gaps,
}

/// One row of a file, its cells trimmed and unquoted.
#[derive(Clone, Default)]
pub(super) struct Record {
    text: String,
    spans: Vec<(usize, usize)>,
    pub line: usize,
    pub comment: bool,
    /// The file ends in this row, with no line end.
    pub unterminated: bool,
    /// The file ends inside this row's quotes.
    pub unclosed: bool,
}

impl Record {
    pub fn from_cells(line: usize, cells: impl Iterator<Item = String>) -> Self {
        let mut record = Self { line, ..Self::default() };
        cells.for_each(|cell| record.append(&cell));
        record
    }

    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// The number of cells up to the last that is not blank.
    pub fn extent(&self) -> usize {
        self.spans.iter().rposition(|(start, end)| start < end).map_or(0, |last| last + 1)
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> + Clone {
        self.spans.iter().map(|&(start, end)| &self.text[start..end])
    }

    /// Blank past the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.spans.get(column).map_or("", |&(start, end)| &self.text[start..end])
    }

    pub fn repeats(&self, other: &Self) -> bool {
        self.cells().take(self.extent()).eq(other.cells().take(other.extent()))
    }

    /// Adds a cell that is no plain slice of the line.
    fn append(&mut self, cell: &str) {
        let start = self.text.len();
        self.text
            .extend(cell.trim().chars().map(|c| if matches!(c, '\n' | '\r') { ' ' } else { c }));
        self.spans.push((start, self.text.len()));
    }

    fn push(&mut self, start: usize, end: usize) {
        let cell = &self.text[start..end];
        let plain = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
        if plain(cell.as_bytes().first()) && plain(cell.as_bytes().last()) {
            return self.spans.push((start, end));
        }
        let padding = |letter: char| letter.is_whitespace() || letter.is_control();
        let start = end - cell.trim_start_matches(padding).len();
        self.spans.push((start, start + cell.trim_matches(padding).len()));
    }

    /// Finds the cells in the first `length` bytes. False if a quote is left open.
    fn split(&mut self, length: usize, separator: Separator) -> bool {
        self.text.truncate(length);
        self.spans.clear();
        let mut at = self.after_comment_mark(separator);
        self.comment = at > 0;
        loop {
            let line = &self.text.as_bytes()[..length];
            let padding = |&&b: &&u8| is_space(b) && separator != Separator::Byte(b);
            at += line[at..].iter().take_while(padding).count();
            if at == length && !matches!(separator, Separator::Byte(_)) {
                return true;
            }
            let mut end = at;
            if line.get(at) == Some(&b'"') && !self.comment {
                let Some(closing) = closing_quote(line, at) else { return false };
                end = closing + 1;
            }
            let quoted = end > at;
            let stop = end + separator.find(&line[end..]);
            if quoted && line[end..stop].iter().all(|&b| is_space(b)) {
                let cell = &self.text[at + 1..end - 1];
                if cell.contains(['"', '\n']) {
                    self.append(&cell.replace("\"\"", "\""));
                } else {
                    self.push(at + 1, end - 1);
                }
            } else if self.continues_cell(at, stop, separator) {
                let (start, _) = self.spans.pop().unwrap_or((at, at));
                self.push(start, stop);
            } else if self.text[at..stop].contains('\n') {
                return false;
            } else {
                self.push(at, stop);
            }
            if stop == length {
                return true;
            }
            at = stop + 1;
        }
    }

    /// Where the text starts after a leading `#`, `%` or `//`; zero if the line is no comment.
    fn after_comment_mark(&self, separator: Separator) -> usize {
        let line = self.text.trim_start_matches(' ');
        let text = line.strip_prefix("//").unwrap_or_else(|| line.trim_start_matches(['#', '%']));
        if text.len() == line.len() {
            return 0;
        }
        // "#" heads a column of row numbers, and "#N/A" is a value.
        let end = separator.find(line.as_bytes());
        let first = line[..end].trim_end();
        let is_header =
            first.len() == 1 && end < line.len() && matches!(separator, Separator::Byte(_));
        if is_header || is_missing(first) { 0 } else { self.text.len() - text.len() }
    }

    /// Between spaces, a unit in brackets, AM or PM, and perhaps a time belong to the cell before.
    fn continues_cell(&self, start: usize, end: usize, separator: Separator) -> bool {
        let Separator::Spaces { stamps } = separator else { return false };
        let Some(&(from, to)) = self.spans.last().filter(|&&(_, to)| to < start) else {
            return false;
        };
        let (before, word) = (&self.text[from..to], &self.text[start..end]);
        let adjoins = self.text.as_bytes()[to..start].iter().all(|&b| is_space(b));
        if !adjoins || before.len() > LONGEST_PHRASE {
            return false;
        }
        if word.starts_with(|c: char| c.is_ascii_digit() || c == '-') {
            let is_date = || Stamp::parse(before).is_some_and(|stamp| stamp.clock.is_none());
            return stamps && word.contains(':') && is_date();
        }
        let is_half = ["am", "pm"].iter().any(|half| word.eq_ignore_ascii_case(half));
        let in_brackets = word.starts_with(['[', '(']) || before.contains(['[', '(']);
        in_brackets && !before.contains([']', ')']) || is_half && before.contains(':')
    }
}

fn is_space(byte: u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

fn closing_quote(line: &[u8], opening: usize) -> Option<usize> {
    let mut at = opening + 1;
    loop {
        at += memchr::memchr(b'"', &line[at..])?;
        if line.get(at + 1) != Some(&b'"') {
            return Some(at);
        }
        at += 2;
    }
}

impl Separator {
    /// The length of the first cell.
    fn find(self, line: &[u8]) -> usize {
        let is_gap = |i: usize| {
            is_space(line[i]) && (line[i] == b'\t' || line.get(i + 1).is_some_and(|&b| is_space(b)))
        };
        let found = match self {
            Self::Byte(separator) => memchr::memchr(separator, line),
            Self::Spaces { .. } => memchr::memchr2(b' ', b'\t', line),
            Self::Gaps => (0..line.len()).find(|&i| is_gap(i)),
        };
        found.unwrap_or(line.len())
    }
}

/// An unclosed bracket gathers words up to this many bytes.
const LONGEST_PHRASE: usize = 80;
/// A quoted cell spans this many lines at most.
const MOST_LINES: usize = 50;

pub(super) struct Records<'a, R> {
    file: &'a Path,
    reader: R,
    separator: Separator,
    line: usize,
    /// Lines read ahead in search of a closing quote, last first, each with whether it had an end.
    ahead: Vec<(String, bool)>,
    bytes: Vec<u8>,
}

impl<'a, R: BufRead> Records<'a, R> {
    pub fn new(file: &'a Path, reader: R, separator: Separator) -> Self {
        Self { file, reader, separator, line: 0, ahead: Vec::new(), bytes: Vec::new() }
    }

    /// Reads the next row into `record`. False at the end of the file.
    pub fn read(&mut self, record: &mut Record) -> Result<bool> {
        record.text.clear();
        let Some(ended) = self.next_line(&mut record.text)? else { return Ok(false) };
        self.line += 1;
        (record.line, record.unterminated, record.unclosed) = (self.line, !ended, false);
        let length = record.text.len();
        if !record.split(length, self.separator) && !self.close_quote(record, length)? {
            // A stray quote is dropped, so that it cannot swallow the rows below.
            record.text.truncate(length);
            record.text.retain(|letter| letter != '"');
            record.split(record.text.len(), self.separator);
            record.unclosed = !ended;
        }
        Ok(true)
    }

    /// Extends the row over the next lines if they close its quote; else leaves them unread.
    fn close_quote(&mut self, record: &mut Record, mut length: usize) -> Result<bool> {
        let mut taken = Vec::new();
        while taken.len() < MOST_LINES {
            let mut line = String::new();
            let Some(ended) = self.next_line(&mut line)? else { break };
            record.text.truncate(length);
            record.text.extend(["\n", &line]);
            length = record.text.len();
            let may_close = line.contains('"');
            taken.push((line, ended));
            if may_close && record.split(length, self.separator) {
                self.line += taken.len();
                record.unterminated = !ended;
                return Ok(true);
            }
        }
        self.ahead.extend(taken.into_iter().rev());
        Ok(false)
    }

    /// Appends a line to `text` and tells whether CR, LF or CRLF ended it.
    fn next_line(&mut self, text: &mut String) -> Result<Option<bool>> {
        if let Some((line, ended)) = self.ahead.pop() {
            text.push_str(&line);
            return Ok(Some(ended));
        }
        self.bytes.clear();
        let end = loop {
            let block = self.reader.fill_buf().or_damaged(self.file)?;
            let found = memchr::memchr2(b'\n', b'\r', block);
            let length = found.unwrap_or(block.len());
            let end = found.map(|at| block[at]);
            self.bytes.extend_from_slice(&block[..length]);
            self.reader.consume(length + usize::from(end.is_some()));
            if self.bytes.len() > LONGEST_LINE {
                let what = format!("line {}, of more than a megabyte,", self.line + 1);
                return Err(Error::unsupported(
                    self.file,
                    what,
                    "Give each time a line of its own",
                ));
            }
            if end.is_some() || length == 0 {
                break end;
            }
        };
        if end == Some(b'\r')
            && self.reader.fill_buf().or_damaged(self.file)?.first() == Some(&b'\n')
        {
            self.reader.consume(1);
        }
        // Files that were joined keep their byte-order marks.
        text.push_str(String::from_utf8_lossy(&self.bytes).trim_start_matches('\u{feff}'));
        Ok((end.is_some() || !self.bytes.is_empty()).then_some(end.is_some()))
    }
}
