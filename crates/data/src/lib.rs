//! Readers for tables, arrays and video, and writers for NumPy's formats.
//!
//! `docs/data.md` gives the rules by which each kind of file is read.

mod array;
mod error;
mod files;
mod frames;
mod limits;
mod names;
mod origin;
mod table;

pub use array::{NpzWriter, read_npz, write_npy};
pub use error::{Cell, Error};
pub use files::{locate, read_text, sha256};
pub use frames::{Clip, FrameOptions, Frames, read_frames};
pub use names::{is_illegible, plain};
pub use origin::{Arrays, Data};
pub use table::{Table, TableOptions, Times, date, read_table, seconds_of};
