//! Which pixels a convolution joins, seen from either of its two sides.

use std::collections::BTreeMap;

use crate::{Padding, Shape};

/// For each coordinate along one side: the kernel taps that reach it, and where each comes from.
type Axis = Vec<Vec<(usize, usize)>>;

/// The pixels of `target`, each joined through kernel taps to pixels of `source`.
pub(crate) struct Stencil {
    pub source: Shape,
    pub target: Shape,
    pub kernel: [usize; 2],
    axes: [Axis; 2],
}

/// Target pixels whose taps lie alike.
pub(crate) struct Class {
    /// Each tap, and its source pixel counted from the base.
    pub taps: Vec<(usize, usize)>,
    /// Each target pixel, and its base among the source pixels.
    pub pixels: Vec<(usize, usize)>,
}

impl Stencil {
    pub fn convolution(
        source: Shape,
        target: Shape,
        kernel: [usize; 2],
        stride: [usize; 2],
        padding: Padding,
    ) -> Self {
        let axes = [0, 1].map(|i| {
            let (from, to) = (source.sides()[i], target.sides()[i]);
            let margin = ((to - 1) * stride[i] + kernel[i]).saturating_sub(from) / 2;
            let locate = |at: usize| match padding {
                Padding::Wrap if i == 1 => Some((at + from - margin % from) % from),
                _ => at.checked_sub(margin).filter(|&at| at < from),
            };
            let taps =
                |at| (0..kernel[i]).filter_map(move |tap| Some((tap, locate(at + tap)?))).collect();
            (0..to).map(|at| taps(at * stride[i])).collect()
        });
        Self { source, target, kernel, axes }
    }

    /// The same joins, seen from the source.
    pub fn transposed(&self) -> Self {
        let axes = [0, 1].map(|i| {
            let mut axis = vec![Vec::new(); self.source.sides()[i]];
            for (to, taps) in self.axes[i].iter().enumerate() {
                for &(tap, from) in taps {
                    axis[from].push((tap, to));
                }
            }
            axis.iter_mut().for_each(|taps| taps.sort_unstable());
            axis
        });
        Self { source: self.target, target: self.source, kernel: self.kernel, axes }
    }

    pub fn taps(&self) -> usize {
        self.kernel[0] * self.kernel[1]
    }

    /// Whether each pixel is joined to the one in the same place, and to no other.
    pub fn is_pointwise(&self) -> bool {
        let straight = |axis: &Axis| axis.iter().enumerate().all(|(at, taps)| taps == &[(0, at)]);
        self.taps() == 1
            && self.source.sides() == self.target.sides()
            && self.axes.iter().all(straight)
    }

    pub fn multiply_adds(&self) -> usize {
        let joins = self.axes.iter().map(|axis| axis.iter().map(Vec::len).sum::<usize>());
        joins.product::<usize>() * self.source.channels * self.target.channels
    }

    /// Sorts the target pixels into classes, by all their taps or by `only` one.
    pub fn classes(&self, only: Option<usize>) -> Vec<Class> {
        let mut classes = BTreeMap::<_, Vec<_>>::new();
        for (y, rows) in self.axes[0].iter().enumerate() {
            for (x, columns) in self.axes[1].iter().enumerate() {
                let mut taps = Vec::new();
                for (down, row) in rows {
                    taps.extend(columns.iter().map(|(across, column)| {
                        (down * self.kernel[1] + across, row * self.source.width + column)
                    }));
                }
                taps.retain(|&(tap, _)| only.is_none_or(|only| tap == only));
                let base = taps.iter().map(|&(_, pixel)| pixel).min().unwrap_or(0);
                taps.iter_mut().for_each(|(_, pixel)| *pixel -= base);
                classes.entry(taps).or_default().push((y * self.target.width + x, base));
            }
        }
        classes.into_iter().map(|(taps, pixels)| Class { taps, pixels }).collect()
    }
}
