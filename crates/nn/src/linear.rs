//! The three products of a dense or convolutional layer, as kernel plans.
//!
//! With `q(p, t)` the input pixel that tap `t` joins to output pixel `p`:
//! forward `Y[p, o] = sum X[q, i] W[t, i, o]`, backward `dX[q, i] = sum dY[p, o] W[t, i, o]`,
//! and `dW[t, i, o] = sum X[q, i] dY[p, o]`.

use fearless_simd::Level;

use crate::kernel::{Finish, Form, Group, Plan, panel_width};
use crate::packing::{Layout, Packing};
use crate::pointwise::MAX_OUTPUTS;
use crate::stencil::{Class, Stencil};
use crate::vector::lanes;

/// A plan, and the layout of the weights that it reads or of the gradient that it sums.
pub(crate) struct Product {
    pub plan: Plan,
    pub packing: Packing,
}

pub(crate) struct Linear {
    pub forward: Product,
    pub backward: Product,
    pub gradient: Product,
    /// Whether the gradient's vectors run along the input channels, not the output channels.
    along_inputs: bool,
}

impl Linear {
    pub fn new(level: Level, stencil: &Stencil, frames: usize) -> Self {
        let transposed = stencil.transposed();
        // The fewest vector operations, and then the side with the more regular pixels.
        let cost = |Stencil { source, target, .. }: &Stencil| {
            (target.channels.div_ceil(lanes(level)) * source.channels, target.pixels())
        };
        let along_inputs = cost(&transposed) < cost(stencil);
        let side = if along_inputs { &transposed } else { stencil };
        Self {
            forward: Product::apply(level, stencil, false, frames),
            backward: Product::apply(level, &transposed, true, frames),
            gradient: Product::gradient(level, side, along_inputs, frames),
            along_inputs,
        }
    }

    pub fn add_gradient(&self, frames: usize, input: &[f32], d_output: &[f32], sums: &mut [f32]) {
        let (a, b) = if self.along_inputs { (d_output, input) } else { (input, d_output) };
        self.gradient.plan.run(frames, a, b, sums, Finish::Add);
    }
}

/// A layer that goes back by [`Pointwise`](crate::pointwise::Pointwise).
pub(crate) struct Head {
    pub forward: Product,
    /// `[outputs, inputs]`, for the weights and their gradient alike.
    pub packing: Packing,
}

impl Head {
    /// `None` unless the stencil is pointwise, from whole vectors to a few channels.
    pub fn new(level: Level, stencil: &Stencil, frames: usize) -> Option<Self> {
        let Stencil { source, target, .. } = stencil;
        let suits = stencil.is_pointwise()
            && source.channels.is_multiple_of(lanes(level))
            && target.channels <= MAX_OUTPUTS;
        suits.then(|| Self {
            forward: Product::apply(level, stencil, false, frames),
            packing: Packing::new(stencil, false, Layout::Columns(lanes(level))),
        })
    }
}

impl Product {
    /// Makes the stencil's target from its source.
    fn apply(level: Level, stencil: &Stencil, backward: bool, frames: usize) -> Self {
        let (lanes, columns) = (lanes(level), stencil.target.channels);
        let (depth, taps) = (stencil.source.channels, stencil.taps());
        // Vector operations for a pixel; folding a dot product takes about five.
        let narrow = columns * (taps * depth.div_ceil(lanes) + 5);
        let (form, layout) = if 2 * columns <= lanes && lanes <= depth && narrow < taps * depth {
            (Form::Narrow, Layout::Columns(lanes))
        } else {
            (Form::Wide, Layout::Panels(panel_width(level, columns)))
        };
        let packing = Packing::new(stencil, backward, layout);
        let groups = stencil.classes(None).into_iter().map(|class| Group {
            rows: pixel_offsets(stencil, &class, frames),
            steps: weight_offsets(stencil, &class, &packing),
        });
        let plan = Plan::new(level, form, groups.collect(), frames, columns, packing.stride());
        Self { plan, packing }
    }

    /// Sums the source times the target over the pixels: `apply` with rows and steps exchanged.
    fn gradient(level: Level, stencil: &Stencil, backward: bool, frames: usize) -> Self {
        let columns = stencil.target.channels;
        let packing = Packing::new(stencil, backward, Layout::Panels(panel_width(level, columns)));
        let mut classes = stencil.classes(None);
        // In a small frame the edges make many short sums; a tap by itself has one long one.
        if classes.len() > 1 && stencil.source.channels >= 16 && stencil.target.pixels() <= 256 {
            classes = (0..stencil.taps()).flat_map(|tap| stencil.classes(Some(tap))).collect();
        }
        let groups = classes.iter().filter(|class| !class.taps.is_empty()).map(|class| Group {
            rows: weight_offsets(stencil, class, &packing),
            steps: pixel_offsets(stencil, class, frames),
        });
        let plan =
            Plan::new(level, Form::Gradient, groups.collect(), frames, columns, packing.stride());
        Self { plan, packing }
    }
}

/// Where each pixel of a class lies in the source and in the target, frame after frame.
fn pixel_offsets(stencil: &Stencil, class: &Class, frames: usize) -> Vec<[u32; 2]> {
    let Stencil { source, target, .. } = stencil;
    let in_frame = |frame: usize| {
        class.pixels.iter().map(move |(pixel, base)| {
            let from = frame * source.len() + base * source.channels;
            [from as u32, (frame * target.len() + pixel * target.channels) as u32]
        })
    };
    (0..frames).flat_map(in_frame).collect()
}

/// Where each tap and channel of a class lies in the source and in the packed weights.
fn weight_offsets(stencil: &Stencil, class: &Class, packing: &Packing) -> Vec<[u32; 2]> {
    let in_tap = |&(tap, pixel): &(usize, usize)| {
        let start = pixel * stencil.source.channels;
        packing.steps(tap).map(move |(channel, place)| [(start + channel) as u32, place as u32])
    };
    class.taps.iter().flat_map(in_tap).collect()
}
