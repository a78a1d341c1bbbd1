//! Readers for tables, arrays and video, and writers for NumPy's formats.
//!
//! `docs/data.md` gives the rules by which each kind of file is read.

mod array;
mod error;
mod files;
mod frames;
mod origin;
mod table;

pub use array::{NpzWriter, read_npz, write_npy};
pub use error::{Cell, Error};
pub use files::sha256;
pub use frames::{Clip, FrameOptions, Frames, read_frames};
pub use origin::{Arrays, Data};
pub use table::{Table, TableOptions, Times, date, plain, read_table, read_text, seconds_of};
