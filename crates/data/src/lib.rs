//! Readers for tables, arrays and video.
