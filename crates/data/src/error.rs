//! What can be wrong with a data file, and what to do about it.

use std::fmt::{self, Display};
use std::io;
use std::path::{Path, PathBuf};

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// A fault in the user's data. Each message names the file, the place and the remedy.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{file}: cannot be read: {cause}. Check the path and its permissions")]
    Unreadable { file: PathBuf, cause: io::Error },
    #[error("{file:?}: there is no such file. Put a path that has backslashes in single quotes")]
    Escaped { file: PathBuf },
    #[error("{file}: the file is damaged or cut short ({reason}). Copy or export it again")]
    Damaged { file: PathBuf, reason: String },
    #[error("{file}: {what} cannot be read. {remedy}")]
    Unsupported { file: PathBuf, what: String, remedy: &'static str },
    #[error("{file}: the data do not fit in memory. Use a smaller `size` or a shorter record")]
    TooLarge { file: PathBuf },

    #[error("{file}: no rows of numbers were found. A table has one row a line, in columns")]
    NoRows { file: PathBuf },
    #[error(
        "{file}, line {line}: {found} values where the table has {expected} columns. Mend the \
         line: write NaN for a missing value, put quotes around one that holds the separator, or \
         put # before a line that holds no readings"
    )]
    Ragged { file: PathBuf, line: usize, found: usize, expected: usize },
    #[error(
        "{file}, line {line}: the last line is cut short, so the file is probably truncated. \
         Copy it again, or delete that line"
    )]
    Truncated { file: PathBuf, line: usize },
    #[error("{0} is not a number. Correct it, or leave it blank if the reading is missing")]
    NotANumber(Cell),
    #[error(
        "{0} depends on the decimal mark, which the file does not settle. \
         Set `decimal = \".\"` or `decimal = \",\"`"
    )]
    AmbiguousDecimal(Cell),
    #[error("{0} does not follow the column's decimal mark `{1}`. Correct it, or set `decimal`")]
    OtherDecimal(Cell, char),
    #[error("{file}: `decimal` is `{mark}`. Set it to \".\" or \",\"")]
    BadDecimal { file: PathBuf, mark: char },
    #[error(
        "{0} is not a time that fits the column. Correct it, or set `date_format` \
         to the column's strftime codes, such as \"%d/%m/%Y %H:%M\""
    )]
    NotATime(Cell),
    #[error("{cell} does not fit `date_format` \"{format}\" ({reason}). Correct one of them")]
    DateFormat { cell: Box<Cell>, format: String, reason: String },
    #[error("{0} reads as more than one date. Set `date_format` to {1}")]
    AmbiguousDate(Cell, String),
    #[error(
        "{0} follows a jump of an hour, on a night when clocks change. Set `timezone` to the \
         clock's, such as \"Europe/Berlin\", or to \"UTC\" if it keeps no summer time"
    )]
    ClockChange(Cell),
    #[error(
        "{0} lies in the hour that the clocks of `timezone` skip. \
         If this clock keeps no summer time, remove that key"
    )]
    SkippedTime(Cell),
    #[error(
        "{file}: there is no `timezone` \"{name}\". \
         Give one such as \"Europe/Berlin\", \"America/Chicago\" or \"UTC\""
    )]
    UnknownZone { file: PathBuf, name: String },
    #[error(
        "{0} starts the times again under a repeated header. Add a `run` column to tell the logs \
         apart, or make the times run on"
    )]
    Restart(Cell),
    #[error("{0} is not in UTF-8. Save the file as \"CSV UTF-8\"")]
    Illegible(Cell),
    #[error("{file}: {problem}. Set `sheet` to one of: {}", sheets.join(", "))]
    Sheet { file: PathBuf, problem: String, sheets: Vec<String> },

    #[error("{file}: {problem}. Set `array` to one of: {}", arrays.join(", "))]
    Array { file: PathBuf, problem: String, arrays: Vec<String> },
    #[error("{file}: found {found}. Accepted: {accepted}")]
    Shape { file: PathBuf, found: String, accepted: &'static str },
    #[error("{file}: `{option}` {problem}")]
    FrameOption { file: PathBuf, option: &'static str, problem: String },
    #[error(
        "{file}: a picture of {} by {} pixels among others of {} by {}. Give them one size",
        found[1], found[0], expected[1], expected[0]
    )]
    MixedSizes { file: PathBuf, found: [usize; 2], expected: [usize; 2] },
    #[error("{file}: the folder holds {found}. Fill it with pictures alone, or with clips alone")]
    Folder { file: PathBuf, found: String },
    #[error("{file}: `t` must give one increasing time for each frame of a clip. Correct it")]
    FrameTimes { file: PathBuf },
    #[error(
        "{file}: reading video needs the ffmpeg program, which could not be started ({cause}). \
         Install it with `apt install ffmpeg`, `brew install ffmpeg` or `winget install ffmpeg`"
    )]
    NoFfmpeg { file: PathBuf, cause: io::Error },
    #[error(
        "{file}: not a video, or damaged or cut short (ffmpeg: {reason}). Copy it again, or keep \
         what is sound with `ffmpeg -i FILE mended.mp4`"
    )]
    Video { file: PathBuf, reason: String },
}

/// The place and text of a table's cell.
#[derive(Debug)]
pub struct Cell {
    pub file: PathBuf,
    pub line: usize,
    pub column: String,
    pub text: String,
}

impl Display for Cell {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, line, column, text } = self;
        write!(f, "{}, line {line}, column `{column}`: `{text:.60}`", file.display())
    }
}

impl Error {
    pub(crate) fn damaged(file: &Path, reason: impl Display) -> Self {
        Self::Damaged { file: file.into(), reason: reason.to_string() }
    }

    pub(crate) fn unsupported(file: &Path, what: impl Display, remedy: &'static str) -> Self {
        Self::Unsupported { file: file.into(), what: what.to_string(), remedy }
    }
}

/// Puts a file's name on another library's error.
pub(crate) trait InFile<T> {
    fn or_damaged(self, file: &Path) -> Result<T>;
}

impl<T, E: Display> InFile<T> for std::result::Result<T, E> {
    fn or_damaged(self, file: &Path) -> Result<T> {
        self.map_err(|reason| Error::damaged(file, reason))
    }
}
