//! How much of its contents a page shows.

/// Halves every count (of frames, pixels, points, rows, characters) this many times.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Detail(u32);

impl Detail {
    pub fn halved(self) -> Self {
        Self(self.0 + 1)
    }

    /// What is left of a limit.
    pub fn most(self, full: usize) -> usize {
        full >> self.0
    }

    /// As many items as any one list may show.
    pub fn first<T>(self, items: &[T]) -> &[T] {
        &items[..items.len().min(self.most(1024))]
    }
}

/// At most `most` indices below `count`, evenly spaced from the first to the last.
pub fn spread(count: usize, most: usize) -> Vec<usize> {
    let kept = count.min(most);
    Vec::from_fn(kept, |index| index * (count - 1) / (kept - 1).max(1))
}
