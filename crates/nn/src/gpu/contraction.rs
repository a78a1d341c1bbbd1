//! The contraction behind every dense and convolutional product, and every gradient by weights.
//!
//! A group joins *pixels* (a table, repeated for each frame) to *terms* (a table of taps, repeated
//! for each channel). With `j` running over its columns,
//!
//! - a layer's product is `C[pixel, j] = finish(Σ_term A[pixel + term] B[term, j])`, and
//! - its gradient is `C[term, j] = finish(Σ_pixel A[pixel + term] B[pixel, j])`.
//!
//! Where C is too small to fill the device, the sum is cut into slices that a second launch folds.

use std::ops::Range;

use wgpu::Buffer;

use super::device::{Command, Gpu, words};
use crate::stencil::{Class, Stencil};

/// About as many threads as a large GPU runs at once.
const THREADS: usize = 1 << 17;
/// The steps in a slice. Short sums keep their digits, and some drivers cut long loops short.
const SLICE: Range<usize> = 128..16_384;
const FINISH: &str = include_str!("shaders/finish.wgsl");

/// What becomes of a finished sum.
#[derive(Clone, Copy)]
pub(super) enum Finish {
    Store,
    Add,
    /// Stores it where C was positive, and zero elsewhere.
    Gate,
    /// Adds one of the `count` biases that lie at `start` in B.
    Bias {
        start: usize,
        count: usize,
        relu: bool,
    },
}

pub(super) struct Operands<'a> {
    pub a: &'a Buffer,
    pub b: &'a Buffer,
    pub c: &'a Buffer,
    /// Where the tables' offsets into B count from.
    pub b_start: usize,
    /// The part of C that is made.
    pub made: Range<usize>,
    pub finish: Finish,
}

#[derive(Default)]
pub(super) struct Group {
    /// Offsets into the source and the target.
    pub pixels: Vec<[usize; 2]>,
    /// How often the pixels repeat for each frame, and how far apart.
    pub repeats: usize,
    pub repeat_strides: [usize; 2],
    /// Offsets into the source and the weights.
    pub taps: Vec<[usize; 2]>,
    pub channels: usize,
    pub columns: usize,
    /// Steps in the weights from channel to channel, and from column to column.
    pub weight_strides: [usize; 2],
    /// Whether the source is taken to be 1, which gives the gradient of biases.
    pub ones: bool,
}

pub(super) struct Contraction {
    groups: Vec<Group>,
    /// Each group's pixels and then its taps.
    table: Buffer,
    is_gradient: bool,
}

/// Room for slices, which any number of launches may share since each is folded at once.
#[derive(Default)]
pub(super) struct Scratch(Option<(Buffer, usize)>);

impl Group {
    fn of(stencil: &Stencil, class: &Class, backward: bool) -> Self {
        let (channels, columns) = (stencil.source.channels, stencil.target.channels);
        let pixel = |&(pixel, base): &(usize, usize)| [base * channels, pixel * columns];
        let tap = |&(tap, pixel): &(usize, usize)| [pixel * channels, tap * channels * columns];
        Self {
            pixels: class.pixels.iter().map(pixel).collect(),
            repeats: 1,
            repeat_strides: [stencil.source.len(), stencil.target.len()],
            taps: class.taps.iter().map(tap).collect(),
            channels,
            columns,
            weight_strides: if backward { [1, channels] } else { [columns, 1] },
            ones: false,
        }
    }

    /// Sums `repeats` rows of B for each frame, from `start` on, into the biases at `place`.
    pub fn biases(start: usize, repeats: usize, columns: usize, place: usize) -> Self {
        Self {
            pixels: vec![[0, start]],
            repeats,
            repeat_strides: [0, columns],
            taps: vec![[0, place]],
            channels: 1,
            columns,
            weight_strides: [0, 1],
            ones: true,
        }
    }

    /// For the gradient of a layer's weights. No two groups share a weight.
    pub fn weights(stencil: &Stencil) -> Vec<Self> {
        if let [whole] = &stencil.classes(None)[..]
            && whole.taps.len() == stencil.taps()
        {
            return vec![Self::of(stencil, whole, false)];
        }
        let of_tap = |tap| {
            let reached = stencil.classes(Some(tap)).into_iter().find(|own| !own.taps.is_empty());
            let class = reached.unwrap_or(Class { taps: vec![(tap, 0)], pixels: vec![] });
            Self::of(stencil, &class, false)
        };
        (0..stencil.taps()).map(of_tap).collect()
    }

    fn terms(&self) -> usize {
        self.taps.len() * self.channels
    }
}

impl Contraction {
    /// Makes the stencil's target from its source. Going `backward`, the weights are transposed.
    pub fn product(gpu: &Gpu, stencil: &Stencil, backward: bool) -> Self {
        let classes = stencil.classes(None);
        Self::new(gpu, classes.iter().map(|own| Group::of(stencil, own, backward)).collect(), false)
    }

    pub fn gradient(gpu: &Gpu, groups: Vec<Group>) -> Self {
        Self::new(gpu, groups, true)
    }

    fn new(gpu: &Gpu, groups: Vec<Group>, is_gradient: bool) -> Self {
        let entries = groups.iter().flat_map(|group| group.pixels.iter().chain(&group.taps));
        let table = gpu.holding(&words(&Vec::from_iter(entries.flatten().copied())));
        Self { groups, table, is_gradient }
    }

    pub fn launch(
        &self,
        gpu: &Gpu,
        frames: usize,
        operands: &Operands,
        scratch: &mut Scratch,
    ) -> Vec<Command> {
        let pixels = |group: &Group| group.pixels.len() * group.repeats * frames;
        let rows_and_steps = |group: &Group| match self.is_gradient {
            true => (group.terms(), pixels(group)),
            false => (pixels(group), group.terms()),
        };
        // A task is a workgroup's tile, or a thread's one row where a tile would be mostly empty.
        let is_tiled = self.groups.iter().any(|group| group.columns > 4 && group.terms() >= 8);
        let (tall, wide, threads, kernel) = match is_tiled {
            true => {
                (32 << usize::from(!self.is_gradient), 32, 64, include_str!("shaders/tiled.wgsl"))
            }
            false => (1, 4, 1, include_str!("shaders/direct.wgsl")),
        };
        let tiles = |own: &Group| rows_and_steps(own).0.div_ceil(tall) * own.columns.div_ceil(wide);
        let longest = self.groups.iter().map(|group| rows_and_steps(group).1).max().unwrap_or(0);
        let (busy, len) =
            (threads * self.groups.iter().map(tiles).sum::<usize>(), operands.made.len());
        let wanted = (THREADS / busy).min(longest / SLICE.start).min(gpu.room / len);
        let slices = wanted.max(longest.div_ceil(SLICE.end)).max(1);

        let (mut fields, mut tasks, mut entry) = (vec![], 0, 0);
        for group in &self.groups {
            let (rows, steps) = rows_and_steps(group);
            tasks += tiles(group) * slices;
            fields.extend([tasks, rows, steps, group.columns, entry, group.pixels.len()]);
            fields.extend(group.repeat_strides.into_iter().chain(group.weight_strides));
            fields.extend([group.channels, usize::from(group.ones)]);
            entry += group.pixels.len() + group.taps.len();
        }
        let constants = format!(
            "const GRADIENT = {}; const TALL = {tall}u; const WIDE = {wide}u;",
            self.is_gradient
        );
        let source = [&constants, FINISH, include_str!("shaders/tasks.wgsl"), kernel];
        let contract = |operands: &Operands| {
            let (job, groups) = (operands.job(gpu, tasks, slices), gpu.holding(&words(&fields)));
            let buffers = [&job, operands.a, operands.b, operands.c, &groups, &self.table];
            gpu.launch(&source, &buffers, (tasks * threads).div_ceil(64))
        };
        if slices == 1 {
            return vec![contract(operands)];
        }
        let (parts, made) = (scratch.fit(gpu, slices * len), operands.made.clone());
        vec![
            contract(&Operands { c: parts, made: 0..len, finish: Finish::Store, ..*operands }),
            Operands { a: parts, made, ..*operands }.fold(gpu, slices),
        ]
    }
}

impl Operands<'_> {
    /// `C = finish(Σ_slice A[slice])`.
    pub fn fold(&self, gpu: &Gpu, slices: usize) -> Command {
        // So many threads share each sum.
        let lanes = (slices / 8).next_power_of_two().min(64);
        let buffers = [&self.job(gpu, lanes, slices), self.a, self.b, self.c];
        let workgroups = self.made.len().div_ceil(256 / lanes);
        gpu.launch(&[FINISH, include_str!("shaders/fold.wgsl")], &buffers, workgroups)
    }

    fn job(&self, gpu: &Gpu, tasks: usize, slices: usize) -> Buffer {
        let [finish, start, count] = match self.finish {
            Finish::Store => [0, 0, 1],
            Finish::Add => [1, 0, 1],
            Finish::Gate => [2, 0, 1],
            Finish::Bias { start, count, relu } => [3 + usize::from(relu), start, count],
        };
        let Self { b_start, made, .. } = self;
        gpu.job(&[tasks, slices, *b_start, made.start, made.len(), finish, start, count])
    }
}

impl Scratch {
    fn fit(&mut self, gpu: &Gpu, len: usize) -> &Buffer {
        self.0.take_if(|(_, held)| *held < len);
        &self.0.get_or_insert_with(|| (gpu.zeros(len), len)).0
    }
}
