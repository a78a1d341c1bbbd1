//! Picks the points of a long series that show at the size of a chart.

/// 2^32 over the golden ratio, whose multiples scatter evenly.
const GOLDEN: u32 = 0x9e37_79b9;

/// A place as fractions of the axes. On a line or a dot, `low` equals `high`.
#[derive(Clone, Copy)]
pub(crate) struct Point {
    pub x: f64,
    pub low: f64,
    pub high: f64,
    /// The place in the series; a jump marks missing values.
    pub index: usize,
}

/// Unbroken runs of about `budget` points in all. Each slice of the x axis keeps its lowest and
/// highest point, and only gaps narrower than a slice are closed.
pub(crate) fn runs(points: &[Point], budget: usize) -> Vec<Vec<Point>> {
    let joined = |a: &Point, b: &Point| a.index + 1 == b.index;
    if points.len() <= budget {
        return points.chunk_by(joined).map(<[Point]>::to_vec).collect();
    }
    // A path that doubles back, such as a phase portrait, is sliced along its length.
    let ascending = points.is_sorted_by(|a, b| a.x <= b.x);
    let length = (points[points.len() - 1].index + 1) as f64;
    let along = |p: &Point| if ascending { p.x } else { p.index as f64 / length };
    let mut count = budget.saturating_sub(2) / 2;
    loop {
        let slice_of = |p: &Point| (along(p) * count as f64) as usize;
        let runs: Vec<Vec<Point>> = points
            .chunk_by(|a, b| joined(a, b) || slice_of(a) == slice_of(b))
            .map(|run| {
                let slices = run.chunk_by(|a, b| slice_of(a) == slice_of(b));
                in_order(slices.flat_map(extremes).chain([run[0], run[run.len() - 1]]))
            })
            .collect();
        // Each run costs its two ends and about one point's worth of drawing commands.
        if count == 0 || runs.iter().map(|run| run.len() + 1).sum::<usize>() <= budget + 1 {
            return runs;
        }
        count /= 2;
    }
}

/// About `budget` dots: one from each occupied cell of a grid, so that outliers stay.
pub(crate) fn dots(points: &[Point], budget: usize) -> Vec<Point> {
    let mut kept = points.to_vec();
    // Taken in order, each cell's first dot would lie on its left edge and draw stripes.
    kept.sort_by_cached_key(|p| (p.index as u32).wrapping_mul(GOLDEN));
    let mut cells = 512.0;
    while kept.len() > budget.max(1) {
        let side = cells as usize + 1;
        let mut seen = vec![false; side * side];
        kept.retain(|p| {
            let [i, j] = [p.x, p.low].map(|v| ((v * cells) as usize).min(side - 1));
            !std::mem::replace(&mut seen[i * side + j], true)
        });
        cells *= 0.8;
    }
    in_order(kept.into_iter().chain(extremes(points)))
}

fn extremes(points: &[Point]) -> impl Iterator<Item = Point> {
    let lowest = points.iter().min_by(|a, b| a.low.total_cmp(&b.low));
    let highest = points.iter().max_by(|a, b| a.high.total_cmp(&b.high));
    lowest.into_iter().chain(highest).copied()
}

fn in_order(points: impl Iterator<Item = Point>) -> Vec<Point> {
    let mut points: Vec<Point> = points.collect();
    points.sort_by_key(|p| p.index);
    points.dedup_by_key(|p| p.index);
    points
}
