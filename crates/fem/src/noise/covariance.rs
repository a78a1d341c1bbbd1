//! The covariance of the rows, with every entry a formula of the unknowns.

use std::collections::{BTreeMap, HashMap};

use latentfem_kalman::{Probe, Sparse};
use latentfem_lang::Expr;

use super::kernel::{correlation, gaps};
use super::{Noises, local_variance};
use crate::assembly::Assembler;

/// The entries of each line, summed where they meet.
fn lines(entries: impl Iterator<Item = (usize, usize, Expr)>) -> BTreeMap<usize, Probe<Expr>> {
    let mut lines = BTreeMap::<usize, BTreeMap<usize, Expr>>::new();
    entries.for_each(|(line, index, value)| {
        *lines.entry(line).or_default().entry(index).or_default() += value
    });
    lines.into_iter().map(|(line, own)| (line, own.into_iter().collect())).collect()
}

/// The lower triangle.
pub(crate) fn covariance(assembler: &Assembler, noises: Noises<Expr>) -> Sparse<Expr> {
    let (problem, sites) = (&assembler.space.system.problem, &assembler.space.basis.sites);
    let mut lower = Sparse::new();
    for (source, entries) in noises {
        let kernel = source.kernel.map(|index| &problem.noises[index]);
        let variance =
            |site| kernel.map_or(Some(1.0), |kernel| local_variance(assembler, kernel, site));
        let Some(kernel) = kernel.filter(|_| variance(0).is_none()) else {
            for (site, column) in
                lines(entries.into_iter().map(|(row, site, own)| (site, row, own)))
            {
                for (index, (row, a)) in column.iter().enumerate() {
                    let a = a * variance(site).unwrap_or_default();
                    lower.extend(column[..=index].iter().map(|(other, b)| (*row, *other, &a * b)));
                }
            }
            continue;
        };
        let (rows, mut known) = (lines(entries.into_iter()), HashMap::new());
        let unit = 1e-12 * problem.axes.iter().map(|axis| axis.high - axis.low).sum::<f64>();
        let mut between = |i: usize, j: usize| {
            // An even mesh has few distinct gaps, once rounding is ignored.
            let gaps = gaps(&problem.axes, sites[i], sites[j]);
            let value = || correlation(kernel, None, &problem.axes, &gaps.map(Expr::from));
            known.entry(gaps.map(|gap| (gap / unit).round() as u64)).or_insert_with(value).clone()
        };
        for (&row, own) in &rows {
            let mut with_site = vec![None; sites.len()];
            for (&other, theirs) in rows.range(..=row) {
                let mut total = Expr::ZERO;
                for (j, b) in theirs {
                    let sum =
                        || own.iter().fold(Expr::ZERO, |sum, (i, a)| sum + a * between(*i, *j));
                    total += &*with_site[*j].get_or_insert_with(sum) * b;
                }
                lower.extend((!total.is_zero()).then_some((row, other, total)));
            }
        }
    }
    lower
}
