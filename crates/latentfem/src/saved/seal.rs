//! Checksums of a run's files, so that a damaged number is never taken for a fitted one.
//!
//! They follow the state in its file, as one more MessagePack value. The earliest runs have none.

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
