//! The contraction behind every dense and convolutional product:
//!
//! `C[row.c + j] = finish(sum over steps of A[row.a + step.a] * B[step.b + j])`
//!
//! Tables of offsets give the rows and steps, so padding, strides and transposition cost nothing
//! here. The columns `j` are cut into panels a few vectors wide, and a tile of rows by one panel
//! is summed in registers.

use std::slice;

use fearless_simd::{Level, dispatch, prelude::*};

use crate::vector::{LINE, lanes};

/// Rows that share their steps.
pub(crate) struct Group {
    /// Offsets into A and C.
    pub rows: Vec<[u32; 2]>,
    /// Offsets into A and B.
    pub steps: Vec<[u32; 2]>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Form {
    /// The rows run over the frames, and B holds weights.
    Wide,
    /// As `Wide`, for too few columns to fill a vector. A step multiplies a whole vector of A by
    /// one of B, which holds the columns one after another.
    Narrow,
    /// The steps run over the frames, and C holds weight gradients.
    Gradient,
}

/// What becomes of a finished sum.
#[derive(Clone, Copy)]
pub(crate) enum Finish<'a> {
    Store,
    /// Adds a bias for each column, then applies a floor. The slice is padded to whole vectors.
    Bias(&'a [f32], f32),
    /// Stores it where C was positive, and zero elsewhere.
    Gate,
    /// Adds it to C. Only for `Form::Gradient`, which takes no other.
    Add,
}

/// The columns in a panel: what the registers hold.
pub(crate) fn panel_width(level: Level, columns: usize) -> usize {
    let lanes = lanes(level);
    columns.div_ceil(lanes).min(panel_vectors(lanes)) * lanes
}

const fn panel_vectors(lanes: usize) -> usize {
    if lanes == 16 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// A contraction whose reach into each operand is known.
pub(crate) struct Plan {
    level: Level,
    form: Form,
    groups: Vec<Group>,
    frames: usize,
    columns: usize,
    panel: usize,
    /// From one panel to the next in B and in C.
    strides: [usize; 2],
    /// The lengths that A, B and C must have.
    reach: [usize; 3],
}

impl Plan {
    /// The tables cover `frames` frames, one after another. The panels of the weights or of their
    /// gradients, or the columns of narrow weights, lie `stride` apart.
    pub fn new(
        level: Level,
        form: Form,
        groups: Vec<Group>,
        frames: usize,
        columns: usize,
        stride: usize,
    ) -> Self {
        let lanes = lanes(level);
        let panel = if form == Form::Narrow { lanes / 4 } else { panel_width(level, columns) };
        let strides = match form {
            Form::Wide => [stride, panel],
            Form::Narrow => [panel * stride, panel],
            Form::Gradient => [panel, stride],
        };
        let last = (columns - 1) / panel;
        let tail = (columns - last * panel).next_multiple_of(lanes);
        let last_in_b =
            if form == Form::Narrow { (columns - 1) * stride } else { last * strides[0] };
        let furthest = |table: &[[u32; 2]], i: usize| {
            table.iter().map(|offsets| offsets[i] as usize).max().unwrap_or(0)
        };
        let mut reach = [0; 3];
        for Group { rows, steps } in &groups {
            reach[0] = reach[0].max(furthest(rows, 0) + furthest(steps, 0) + lanes);
            reach[1] = reach[1].max(furthest(steps, 1) + last_in_b + tail);
            reach[2] = reach[2].max(furthest(rows, 1) + last * strides[1] + tail);
        }
        Self { level, form, groups, frames, columns, panel, strides, reach }
    }

    /// Contracts the first `frames` frames. Operands that hold frames need a vector of slack.
    pub fn run(&self, frames: usize, a: &[f32], b: &[f32], c: &mut [f32], finish: Finish) {
        assert!(a.len() >= self.reach[0] && b.len() >= self.reach[1] && c.len() >= self.reach[2]);
        assert_eq!(self.form == Form::Gradient, matches!(finish, Finish::Add));
        for Group { rows, steps } in &self.groups {
            if self.form == Form::Gradient {
                // Every tile reads the same stretch of B, which should stay in the first cache.
                let steps = &steps[..steps.len() / self.frames * frames];
                let blocks = steps.len().div_ceil((6144 / self.panel).min(128));
                for steps in steps.chunks(steps.len().div_ceil(blocks.max(1)).max(1)) {
                    self.sweep(rows, steps, a, b, c, finish);
                }
            } else {
                self.sweep(&rows[..rows.len() / self.frames * frames], steps, a, b, c, finish);
            }
        }
    }

    fn sweep(
        &self,
        rows: &[[u32; 2]],
        steps: &[[u32; 2]],
        a: &[f32],
        b: &[f32],
        c: &mut [f32],
        finish: Finish,
    ) {
        for (index, first) in (0..self.columns).step_by(self.panel).enumerate() {
            let panel = Panel {
                steps,
                a: a.as_ptr(),
                b: b[index * self.strides[0]..].as_ptr(),
                c: c[index * self.strides[1]..].as_mut_ptr(),
                columns: self.panel.min(self.columns - first),
                finish: match finish {
                    Finish::Bias(bias, floor) => Finish::Bias(&bias[first..], floor),
                    other => other,
                },
            };
            if self.form == Form::Narrow {
                let stride = self.strides[0] / self.panel;
                dispatch!(self.level, simd => panel.narrow(simd, rows, stride));
            } else {
                dispatch!(self.level, simd => panel.wide(simd, rows));
            }
        }
    }
}

/// Repeats a block for each index below a constant of at most 8. Left to the optimiser, the loops
/// over a large tile stay rolled and its sums leave the registers.
macro_rules! unroll {
    ($index:ident < $count:expr => $body:block) => {
        unroll!(@ $index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    (@ $index:ident, $count:expr, $body:block, $($value:literal)*) => {{
        $(#[allow(unconditional_panic, reason = "indices past the count are never reached")]
        if const { $value < $count } {
            let $index: usize = $value;
            $body
        };)*
    }};
}

/// One panel of a running plan. Only `Plan::sweep` makes one, from operands that `Plan::run` has
/// checked against the reach of the tables; so with those tables every access is in bounds.
#[derive(Clone, Copy)]
struct Panel<'a> {
    steps: &'a [[u32; 2]],
    a: *const f32,
    b: *const f32,
    c: *mut f32,
    columns: usize,
    finish: Finish<'a>,
}

impl Panel<'_> {
    #[inline(always)]
    fn wide<S: Simd>(self, simd: S, rows: &[[u32; 2]]) {
        match self.columns.div_ceil(S::f32s::LEN) {
            4 if const { panel_vectors(S::f32s::LEN) == 4 } => self.tiles::<S, 4>(simd, rows),
            3 if const { panel_vectors(S::f32s::LEN) == 4 } => self.tiles::<S, 3>(simd, rows),
            2 => self.tiles::<S, 2>(simd, rows),
            _ => self.tiles::<S, 1>(simd, rows),
        }
    }

    #[inline(always)]
    fn tiles<S: Simd, const V: usize>(self, simd: S, mut rows: &[[u32; 2]]) {
        // A function for each width keeps the register allocation of each simple.
        simd.vectorize(
            #[inline(always)]
            move || {
                while !rows.is_empty() {
                    // Nine to twelve rows go as two small tiles, which waste less.
                    let tall = matches!(rows.len(), 7 | 8 | 13..);
                    rows = if const { 2 * V <= panel_vectors(S::f32s::LEN) } && tall {
                        self.tile::<S, 8, V>(simd, rows)
                    } else if matches!(rows.len(), 5 | 6 | 9..) {
                        self.tile::<S, 6, V>(simd, rows)
                    } else {
                        self.tile::<S, 4, V>(simd, rows)
                    };
                }
            },
        )
    }

    /// Does up to `M` rows by `V` vectors, and returns the rows that remain.
    #[inline(always)]
    fn tile<S: Simd, const M: usize, const V: usize>(
        self,
        simd: S,
        rows: &[[u32; 2]],
    ) -> &[[u32; 2]] {
        let lanes = S::f32s::LEN;
        let zero = S::f32s::splat(simd, 0.0);
        let mut start = [zero; V];
        if let Finish::Bias(bias, _) = self.finish {
            let bias = &bias[..V * lanes];
            unroll!(v < V => { start[v] = S::f32s::from_slice(simd, &bias[v * lanes..][..lanes]) });
        }
        let mut sums = [start; M];
        let a = self.row_starts::<M>(rows);
        for &[in_a, in_b] in self.steps {
            let mut b = [zero; V];
            // SAFETY: the reach of B covers this step and the panel's whole vectors.
            unroll!(v < V => { b[v] = unsafe { read(simd, self.b, in_b as usize + v * lanes) } });
            unroll!(m < M => {
                // SAFETY: the reach of A covers any row plus any step.
                let x = S::f32s::splat(simd, unsafe { *a[m].add(in_a as usize) });
                unroll!(v < V => { sums[m][v] = x.mul_add(b[v], sums[m][v]) });
            });
        }

        // A last vector that overhangs the row must leave the next row's values as they are.
        let ragged = self.columns < V * lanes && !matches!(self.finish, Finish::Add);
        let inside = S::f32s::from_slice(simd, &LANE_NUMBERS[..lanes])
            .simd_lt((self.columns - (V - 1) * lanes) as f32);
        macro_rules! write_tile {
            (|$sum:ident, $old:ident| $new:expr) => {
                unroll!(m < M => {
                    if let Some(row) = rows.get(m) {
                        unroll!(v < V => {
                            // SAFETY: the reach of C covers this row and the panel's whole
                            // vectors, and `Plan::run` holds the only reference to C.
                            let c = unsafe {
                                let at = self.c.add(row[1] as usize + v * lanes);
                                slice::from_raw_parts_mut(at, lanes)
                            };
                            let ($sum, $old) = (sums[m][v], S::f32s::from_slice(simd, c));
                            if v + 1 == V && ragged {
                                inside.select($new, $old).store_slice(c);
                            } else {
                                $new.store_slice(c);
                            }
                        });
                    }
                })
            };
        }
        match self.finish {
            Finish::Add => write_tile!(|sum, old| old + sum),
            Finish::Gate => write_tile!(|sum, old| old.simd_gt(zero).select(sum, zero)),
            Finish::Store | Finish::Bias(..) => {
                let floor = S::f32s::splat(simd, self.floor());
                write_tile!(|sum, old| floor.max(sum))
            }
        }
        &rows[M.min(rows.len())..]
    }

    #[inline(always)]
    fn narrow<S: Simd>(self, simd: S, rows: &[[u32; 2]], stride: usize) {
        match self.columns {
            3 | 4 if const { S::f32s::LEN == 16 } => self.dots::<S, 4>(simd, rows, stride),
            2 if const { S::f32s::LEN >= 8 } => self.dots::<S, 2>(simd, rows, stride),
            _ => self.dots::<S, 1>(simd, rows, stride),
        }
    }

    /// Takes so many rows at once that their sums over `N` columns, folded, fill a vector.
    #[inline(always)]
    fn dots<S: Simd, const N: usize>(self, simd: S, rows: &[[u32; 2]], stride: usize) {
        let lanes = S::f32s::LEN;
        let (mut b, mut biases) = ([self.b; N], [0.0; LINE]);
        unroll!(n < N => { b[n] = self.b.wrapping_add(n.min(self.columns - 1) * stride) });
        if let Finish::Bias(bias, _) = self.finish {
            (0..lanes).for_each(|lane| biases[lane] = bias[lane % N]);
        }
        let biases = S::f32s::from_slice(simd, &biases[..lanes]);
        let floor = S::f32s::splat(simd, self.floor());
        let gated = matches!(self.finish, Finish::Gate);
        for rows in rows.chunks(lanes / N) {
            // Each of these holds four sums, spread over a quarter of the lanes apiece.
            let mut fours = [floor; 4];
            unroll!(i < S::f32s::LEN / 4 / N => {
                let sums = self.four_dots(simd, &rows[(4 * i).min(rows.len() - 1)..], b);
                let sums = sums.as_flattened();
                unroll!(n < N => {
                    let s = &sums[4 * n..];
                    fours[i * N + n] = fold::<S>(fold::<S>(s[0], s[1]), fold::<S>(s[2], s[3]));
                });
            });
            let sums = match lanes {
                4 => fours[0],
                8 => fold::<S>(fours[0], fours[1]),
                _ => fold::<S>(fold::<S>(fours[0], fours[1]), fold::<S>(fours[2], fours[3])),
            };
            let sums = floor.max(sums + biases);
            for (row, sums) in rows.iter().zip(sums.as_slice().as_chunks::<N>().0) {
                // SAFETY: the reach of C covers a vector at this row, and nothing else refers to C.
                let c = unsafe { slice::from_raw_parts_mut(self.c.add(row[1] as usize), N) };
                if !gated && self.columns == N {
                    c.copy_from_slice(sums);
                } else {
                    unroll!(n < N => {
                        if n < self.columns {
                            c[n] = if !gated || c[n] > 0.0 { sums[n] } else { 0.0 };
                        }
                    });
                }
            }
        }
    }

    /// The lane-by-lane products of four rows with the columns that start at `b`.
    #[inline(always)]
    fn four_dots<S: Simd, const N: usize>(
        self,
        simd: S,
        rows: &[[u32; 2]],
        b: [*const f32; N],
    ) -> [[S::f32s; N]; 4] {
        let a = self.row_starts::<4>(rows);
        let mut sums = [[S::f32s::splat(simd, 0.0); N]; 4];
        for &[in_a, in_b] in self.steps {
            unroll!(m < 4 => {
                unroll!(n < N => {
                    // SAFETY: the reaches of A and B cover a vector at any row, column and step.
                    let (x, w) =
                        unsafe { (read(simd, a[m], in_a as usize), read(simd, b[n], in_b as usize)) };
                    sums[m][n] = x.mul_add(w, sums[m][n]);
                });
            });
        }
        sums
    }

    /// Where the first `M` rows start in A. The last row stands in for any that are missing.
    #[inline(always)]
    fn row_starts<const M: usize>(self, rows: &[[u32; 2]]) -> [*const f32; M] {
        let mut starts = [self.a; M];
        if let Some(rows) = rows.first_chunk::<M>() {
            unroll!(m < M => { starts[m] = self.a.wrapping_add(rows[m][0] as usize) });
        } else {
            let last = rows.len() - 1;
            unroll!(m < M => { starts[m] = self.a.wrapping_add(rows[m.min(last)][0] as usize) });
        }
        starts
    }

    #[inline(always)]
    fn floor(self) -> f32 {
        if let Finish::Bias(_, floor) = self.finish { floor } else { f32::NEG_INFINITY }
    }
}

const LANE_NUMBERS: [f32; LINE] =
    [0., 1., 2., 3., 4., 5., 6., 7., 8., 9., 10., 11., 12., 13., 14., 15.];

/// The sums of neighbouring lanes of `a`, then those of `b`.
#[inline(always)]
fn fold<S: Simd>(a: S::f32s, b: S::f32s) -> S::f32s {
    a.unzip_low(b) + a.unzip_high(b)
}

/// # Safety
/// A whole vector must be readable at `start + offset`.
#[inline(always)]
unsafe fn read<S: Simd>(simd: S, start: *const f32, offset: usize) -> S::f32s {
    // SAFETY: the caller's promise.
    S::f32s::from_slice(simd, unsafe { slice::from_raw_parts(start.add(offset), S::f32s::LEN) })
}
