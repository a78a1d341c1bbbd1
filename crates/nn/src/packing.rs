//! The kernels' layouts of a weight tensor `[taps, inputs, outputs]`.
//!
//! A product sums over `depth` channels to make `columns` channels: inputs and outputs going
//! forward, and the reverse going backward.

use crate::stencil::Stencil;
use crate::vector::Buffer;

#[derive(Clone, Copy)]
pub(crate) struct Packing {
    taps: usize,
    depth: usize,
    columns: usize,
    /// Steps in the tensor along the depth and along the columns.
    strides: [usize; 2],
    layout: Layout,
}

#[derive(Clone, Copy)]
pub(crate) enum Layout {
    /// `[panel, tap, depth, column]`, with panels of this many columns.
    Panels(usize),
    /// `[column, tap, depth]`, with the depth in vectors of this many lanes. The last vector is
    /// moved back to end with the depth, and is zero where it repeats the one before.
    Columns(usize),
}

impl Packing {
    pub fn new(stencil: &Stencil, backward: bool, layout: Layout) -> Self {
        let (depth, columns) = (stencil.source.channels, stencil.target.channels);
        let strides = if backward { [1, depth] } else { [columns, 1] };
        Self { taps: stencil.taps(), depth, columns, strides, layout }
    }

    /// The distance between panels, or between columns.
    pub fn stride(&self) -> usize {
        match self.layout {
            Layout::Panels(width) => self.taps * self.depth * width,
            Layout::Columns(lanes) => self.taps * self.depth.next_multiple_of(lanes),
        }
    }

    pub fn len(&self) -> usize {
        match self.layout {
            Layout::Panels(width) => self.stride() * self.columns.div_ceil(width),
            Layout::Columns(_) => self.stride() * self.columns,
        }
    }

    /// The steps through one tap: a source channel, and the place of its weights in a panel.
    pub fn steps(&self, tap: usize) -> impl Iterator<Item = (usize, usize)> + use<> {
        let (channels, size) = match self.layout {
            Layout::Panels(width) => (1, width),
            Layout::Columns(lanes) => (lanes, lanes),
        };
        let (count, last) = (self.depth.div_ceil(channels), self.depth - channels);
        (0..count).map(move |i| ((i * channels).min(last), (tap * count + i) * size))
    }

    pub fn pack(&self, tensor: &[f32], packed: &mut Buffer) {
        packed.fit(self.len());
        let packed = &mut packed[..];
        if let Layout::Columns(_) = self.layout {
            packed.fill(0.0);
        }
        self.for_each_run(|from, stride, to, len| {
            let run = &mut packed[to..][..len];
            if stride == 1 {
                run.copy_from_slice(&tensor[from..][..len]);
            } else {
                run.iter_mut().enumerate().for_each(|(i, x)| *x = tensor[from + i * stride]);
            }
        });
    }

    pub fn unpack(&self, packed: &[f32], tensor: &mut [f32]) {
        self.for_each_run(|to, stride, from, len| {
            let run = &packed[from..][..len];
            if stride == 1 {
                tensor[to..][..len].copy_from_slice(run);
            } else {
                run.iter().enumerate().for_each(|(i, &x)| tensor[to + i * stride] = x);
            }
        });
    }

    /// Visits each packed run: its start and stride in the tensor, its packed start, its length.
    fn for_each_run(&self, mut visit: impl FnMut(usize, usize, usize, usize)) {
        let [down, across] = self.strides;
        let width = if let Layout::Panels(width) = self.layout { width } else { 1 };
        for (panel, column) in (0..self.columns).step_by(width).enumerate() {
            for tap in 0..self.taps {
                for (channel, place) in self.steps(tap) {
                    let start = tap * self.depth * self.columns + channel * down + column * across;
                    let place = panel * self.stride() + place;
                    if let Layout::Columns(lanes) = self.layout {
                        let repeated = channel.next_multiple_of(lanes) - channel;
                        visit(start + repeated * down, down, place + repeated, lanes - repeated);
                    } else {
                        visit(start, across, place, width.min(self.columns - column));
                    }
                }
            }
        }
    }
}
