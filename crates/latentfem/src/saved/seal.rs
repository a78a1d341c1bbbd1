//! Checksums of a run's files, so that a damaged number is never taken for a fitted one.
//!
//! They follow the state in its file, as one more MessagePack value. The earliest runs have none.

use std::io::{self, Write};

/// The head of a binary value of 17 bytes, and the first five of those.
const MARK: &[u8] = b"\xc4\x11crc32";

pub(super) const BROKEN: &str = "it is damaged, or is of another run";

/// A CRC-32 for each file.
#[derive(Clone, Copy)]
pub(super) struct Seal {
    pub state: Sum,
    pub readings: Sum,
    pub weights: Sum,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) struct Sum([u8; 4]);

impl Sum {
    pub fn of(bytes: &[u8]) -> Self {
        Self(crc32fast::hash(bytes).to_le_bytes())
    }
}

/// Sums what is written through it.
pub(super) struct Summing<W>(W, crc32fast::Hasher);

impl<W> Summing<W> {
    pub fn new(file: W) -> Self {
        Self(file, crc32fast::Hasher::new())
    }

    pub fn sum(self) -> Sum {
        Sum(self.1.finalize().to_le_bytes())
    }
}

impl<W: Write> Write for Summing<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|&count| self.1.update(&bytes[..count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl Seal {
    pub fn bytes(self) -> Vec<u8> {
        [MARK, &self.state.0, &self.readings.0, &self.weights.0].concat()
    }

    /// The state and its seal, from the bytes of their file.
    pub fn split(file: &[u8]) -> (&[u8], Option<Self>) {
        let sealed = || {
            let (rest, sums) = file.split_last_chunk::<12>()?;
            let [state, readings, weights] = [0, 1, 2].map(|index| Sum(sums.as_chunks().0[index]));
            Some((rest.strip_suffix(MARK)?, Some(Self { state, readings, weights })))
        };
        sealed().unwrap_or((file, None))
    }
}
