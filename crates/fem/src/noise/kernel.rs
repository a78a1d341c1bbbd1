//! The correlation of a noise between two places.

use latentfem_lang::{Axis, Expr, Function, Kernel, Point};

/// Along each axis, the shorter way round if it is periodic.
#[inline]
pub(super) fn gaps(axes: &[Axis], a: Point, b: Point) -> Point {
    let mut gaps = [0.0; 3];
    for (index, axis) in axes.iter().enumerate() {
        let gap = (a[index] - b[index]).abs();
        gaps[index] = if axis.periodic { gap.min(axis.high - axis.low - gap) } else { gap };
    }
    gaps
}

/// A kernel's length, if it has one, and its order if it is Matérn's.
pub(super) fn shape(kernel: &Kernel) -> Option<(&Expr, Option<u8>)> {
    match kernel {
        Kernel::SquaredExponential { length } => Some((length, None)),
        Kernel::Matern { length, order } => Some((length, Some(*order))),
        _ => None,
    }
}

/// On a ring, the kernel of the shorter distance is not a covariance; the sum over all turns is.
pub(super) fn correlation(
    kernel: &Kernel,
    unknowns: Option<&[f64]>,
    axes: &[Axis],
    gaps: &[Expr],
) -> Expr {
    let (length, order) = shape(kernel).expect("the other kernels are local");
    let length = &unknowns.map_or(length.clone(), |unknowns| length.given(unknowns));
    let rings = axes.iter().filter(|axis| axis.periodic).count();
    // The squared gaps to each image, in lengths.
    let images = |axis: &Axis, gap: &Expr| {
        let period = axis.high - axis.low;
        let reach = length.number().map_or(1.0, |own| own / period)
            * if order.is_some() { 36.0 } else { 9.0 };
        let most = if order.is_some() { [0.0, 1e3, 6.0, 2.0][rings] } else { 1e3 };
        let turns = if axis.periodic { (reach + 0.5).min(most) as i32 } else { 0 };
        Vec::from_iter(
            (-turns..=turns).map(|turn| ((gap + f64::from(turn) * period) / length).pow(2.0)),
        )
    };
    let total = |gaps: &[Expr]| {
        let images = axes.iter().zip(gaps).map(|(axis, gap)| images(axis, gap));
        let bell = |square: &Expr| (square * -0.5).call(Function::Exp);
        let (single, many): (Vec<_>, Vec<_>) = images.partition(|own| own.len() == 1);
        let fixed: Expr = single.into_iter().flatten().sum();
        let Some(order) = order else {
            return many
                .iter()
                .fold(bell(&fixed), |all, own| all * own.iter().map(bell).sum::<Expr>());
        };
        let wider = |squares: Vec<Expr>, own: &Vec<Expr>| {
            squares.iter().flat_map(|a| own.iter().map(move |b| a + b)).collect()
        };
        many.iter().fold(vec![fixed], wider).into_iter().map(|square| matern(order, square)).sum()
    };
    total(gaps) / total(&[Expr::ZERO; 3])
}

fn matern(order: u8, square: Expr) -> Expr {
    let r = (square * f64::from(2 * order + 1)).call(Function::Sqrt);
    let terms = [Expr::ONE, r.clone(), &r * &r / 3.0];
    terms.into_iter().take(usize::from(order) + 1).sum::<Expr>() * (-r).call(Function::Exp)
}
