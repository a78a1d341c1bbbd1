//! A linear problem's matrices, as formulas of the unknowns, the time and the run. With x the
//! state, the differential and the algebraic rows read
//!
//! ```text
//! mass dx/dt + stiffness x + implicit x = loads + noise
//!                          constraint x = loads + noise
//! ```

use std::collections::BTreeMap;

use latentfem_kalman::{Probe, Sparse};
use latentfem_lang::{Expr, Kinds, Place};

use crate::assembly::{Assembler, Class, Form, Scales, Symbolic, Terms};
use crate::error::{Fault, Result};
use crate::noise::{self, Laws, covariance};

#[derive(Clone, Copy)]
pub(crate) enum Operator {
    Mass,
    Stiffness,
    /// Always taken at the end of a step: the velocity of a Dirichlet node.
    Implicit,
    Constraint,
    /// The identity on the differential rows.
    Keep,
}

/// A source on the right side: direction × input.
#[derive(Clone, Debug)]
pub(crate) struct Load {
    pub direction: Probe<Expr>,
    pub input: Expr,
    pub class: Class,
}

#[derive(Clone, Debug)]
pub(crate) struct Operators {
    /// By `Operator`.
    pub operators: [Sparse<Expr>; 5],
    /// Of the differential and the algebraic rows.
    pub covariances: [Sparse<Expr>; 2],
    pub loads: Vec<Load>,
    pub start_mean: Vec<Expr>,
    pub start_covariance: Sparse<Expr>,
}

fn is_finite(expr: &Expr) -> bool {
    expr.number().is_none_or(f64::is_finite)
}

impl Operators {
    pub fn new(assembler: &Assembler) -> Result<Self> {
        let (space, system) = (&assembler.space, &assembler.space.system);
        if !system.is_linear() {
            return Err(Fault::NotLinear.at(&Place::of(&["fields"])));
        }
        let scales = &assembler.scales(&mut Symbolic);
        let operators = operators(assembler, scales);
        let loads =
            Vec::from_iter(assembler.forms.iter().flat_map(|form| loads(assembler, form, scales)));
        let entries = operators.iter().flatten().map(|own| (own.0, &own.2));
        let pushes = loads.iter().flat_map(|load| &load.direction).map(|own| (own.0, &own.1));
        if let Some((row, _)) = entries.chain(pushes).find(|own| !is_finite(own.1)) {
            return Err(Fault::NotFinite.at(&system.equations[space.component(row)].place));
        }
        let means = system.start_means();
        let start_mean = assembler.start(&means, &means, &mut Symbolic);
        assembler.check_start(start_mean.iter().map(is_finite))?;
        let noises =
            Laws::both(assembler)?.map(|own| own.assemble(assembler, &mut Symbolic, scales));
        Ok(Self {
            operators,
            covariances: noises.map(|noises| covariance(assembler, noises)),
            loads,
            start_mean,
            start_covariance: covariance(assembler, noise::of_start(assembler, &mut Symbolic)),
        })
    }
}

fn operators(assembler: &Assembler, scales: &Scales<Expr>) -> [Sparse<Expr>; 5] {
    let mut matrices = [0, 1].map(|_| vec![Expr::ZERO; assembler.pattern.columns.len()]);
    let (both, mut operators) =
        (&mut matrices.each_mut().map(|own| &mut own[..]), <[Sparse<Expr>; 5]>::default());
    assembler.reset(0..assembler.space.size, both);
    assembler.forms.iter().for_each(|form| assembler.matrices(form, &mut Symbolic, scales, both));
    let classes = &assembler.rows.classes;
    for (matrix, is_mass) in matrices.iter().zip([true, false]) {
        for (row, column, value) in assembler.pattern.entries(matrix).filter(|own| !own.2.is_zero())
        {
            let operator = match classes[row] {
                _ if is_mass => Operator::Mass,
                Class::Differential => Operator::Stiffness,
                Class::Implicit => Operator::Implicit,
                Class::Algebraic => Operator::Constraint,
            };
            operators[operator as usize].push((row, column, value.clone()));
        }
    }
    let kept = (0..classes.len()).filter(|&row| classes[row] != Class::Algebraic);
    operators[Operator::Keep as usize] = kept.map(|row| (row, row, Expr::ONE)).collect();
    operators
}

fn loads(assembler: &Assembler, form: &Form, scales: &Scales<Expr>) -> Vec<Load> {
    let (moves, class, mut loads) = (Kinds::TIME | Kinds::RUN, form.class, vec![]);
    for (test, source) in &form.sources {
        let scale_moves =
            test.scale.is_some_and(|own| assembler.space.system.scales[own].has(moves));
        for (fixed, moving) in (-source.clone()).separate(moves) {
            // A source that does not separate needs an input for every row.
            let separates = !moving.has(Kinds::SPACE | Kinds::NORMAL) && !scale_moves;
            let terms = Terms::new(vec![(*test, if separates { fixed } else { fixed * &moving })]);
            let mut sums = BTreeMap::<usize, Expr>::new();
            assembler.vector((form, &terms), &mut Symbolic, scales, |_, row, part| {
                *sums.entry(row).or_default() += part
            });
            sums.retain(|_, sum| !sum.is_zero());
            if separates && !sums.is_empty() {
                loads.push(Load { direction: sums.into_iter().collect(), input: moving, class });
            } else {
                let unit = |(row, input)| Load { direction: vec![(row, Expr::ONE)], input, class };
                loads.extend(sums.into_iter().map(unit));
            }
        }
    }
    loads
}
