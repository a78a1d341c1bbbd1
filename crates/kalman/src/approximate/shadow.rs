//! What a low rank drops still makes errors. A few columns at the front of the root, its shadows, are
//! random sums of all that has been dropped. They go through the steps, and readings act on them with
//! the gain of the other columns. So they move no mean, and add the variance of those errors.

use rand::{Rng, RngExt};

use super::block::Block;

/// Moves the sketch that ends a start's root to its front.
pub fn lead_with(root: &mut Block, shadows: usize) {
    (0..root.rows).for_each(|i| root.row_mut(i).rotate_right(shadows));
}

/// With shadows of nothing.
pub fn blank(block: &Block, shadows: usize) -> Block {
    let mut wider = block.resized(block.width + shadows);
    lead_with(&mut wider, shadows);
    wider
}

/// Adds the sketch that ends a noise's root to the shadows, with signs that keep steps independent.
pub fn absorb(root: &mut Block, shadows: usize, noise: &Block, rng: &mut impl Rng) {
    let signs = Vec::from_iter((0..shadows).map(|_| if rng.random() { 1.0 } else { -1.0 }));
    for i in 0..root.rows {
        let sketch = noise.row(i).iter().rev().zip(&signs);
        root.row_mut(i)
            .iter_mut()
            .zip(sketch)
            .for_each(|(own, (value, sign))| *own += sign * value);
    }
}

/// From the directions `kept` among the other columns: those with the shadows before them, and
/// the same with a sketch of the remaining directions added to the shadows.
pub fn narrowing(kept: &Block, shadows: usize, rng: &mut impl Rng) -> [Block; 2] {
    let mut sketch = Block::normal(kept.rows, shadows, rng);
    sketch.scale((shadows as f64).sqrt().recip());
    let along = Block::of(sketch.view().transpose()).times(kept.view());
    sketch.add_outer(-1.0, kept, &along);
    [0.0, 1.0].map(|share| {
        Block::from_fn(shadows + kept.rows, shadows + kept.width, |i, j| {
            match (i.checked_sub(shadows), j.checked_sub(shadows)) {
                (Some(i), Some(j)) => kept.row(i)[j],
                (Some(i), None) => share * sketch.row(i)[j],
                _ => f64::from(i == j),
            }
        })
    })
}
