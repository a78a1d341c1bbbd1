//! The statFEM matrices of a linear problem.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use latentfem_fem::{Discretisation, Stepping};
use latentfem_kalman::{Blend, Sparse};
use latentfem_lang::{Expr, Kernel, Kinds};

use crate::Problem;
use crate::error::{Fault, Result};
use crate::input::{Needs, Study};
use crate::output::{Grid, probes};
use crate::resolution::{Resolution, check_memory};

/// Where `method.cells` is unset.
const CELLS: usize = 32;

/// A sparse matrix.
#[derive(Clone, Debug)]
pub struct Matrix {
    pub shape: [usize; 2],
    /// (row, column, value) in order, each place once.
    pub entries: Sparse,
}

/// With x the state, as things are at the start of the first run:
///
/// ```text
/// mass dx/dt + stiffness x = load + noise
/// ```
///
/// A row with no mass is a constraint, such as a boundary's value.
#[derive(Clone, Debug)]
pub struct Matrices {
    pub mass: Matrix,
    pub stiffness: Matrix,
    pub load: Vec<f64>,
    /// Of the noise: per unit of time, but in a constraint.
    pub covariance: Matrix,
    pub initial_mean: Vec<f64>,
    pub initial_covariance: Matrix,
    /// If `method.dt` gives its length or time is discrete, and no law depends on the time.
    pub step: Option<Step>,
    /// Each axis at the places of the results: the nodes, or those of `[output]`.
    pub places: IndexMap<String, Vec<f64>>,
    /// For each field, what takes the state to its components at each of those places.
    pub fields: IndexMap<String, Matrix>,
}

/// mass x' = transition x + forcing + noise, as a [`super::LinearModel`] takes it.
#[derive(Clone, Debug)]
pub struct Step {
    pub mass: Matrix,
    pub transition: Matrix,
    pub forcing: Vec<f64>,
    pub transition_covariance: Matrix,
}

impl Matrix {
    fn new(shape: [usize; 2], entries: impl IntoIterator<Item = (usize, usize, f64)>) -> Self {
        let mut sums = BTreeMap::<_, f64>::new();
        entries.into_iter().for_each(|(i, j, value)| *sums.entry((i, j)).or_default() += value);
        let entries = sums.into_iter().filter(|sum| sum.1 != 0.0).map(|((i, j), sum)| (i, j, sum));
        Self { shape, entries: entries.collect() }
    }

    /// The whole of which this is the lower triangle.
    fn mirrored(self) -> Self {
        let upper =
            self.entries.iter().filter(|own| own.0 != own.1).map(|&(i, j, value)| (j, i, value));
        Self::new(self.shape, upper.chain(self.entries.iter().copied()))
    }
}

/// Assembles a linear problem whose parameters and noise levels are all numbers.
pub fn matrices(problem: &Problem) -> Result<Matrices> {
    let study = &Study::read(problem, Needs::Inputs)?;
    if study.is_neural() {
        return Err(Fault::Unsuited("the neural engine has no matrices; remove this key")
            .at_key(&["method", "engine"]));
    }
    if !study.system().is_linear() {
        return Err(Fault::Unsuited("only linear equations have matrices; linearise these")
            .at_key(&["fields"]));
    }
    if let Some(unknown) = study.problem().unknowns.first() {
        return Err(Fault::Unsuited("matrices are made of numbers; give this unknown a value")
            .at(&unknown.place));
    }
    let resolution = Resolution::first(study, &study.evidence.records, CELLS);
    let size = study.system().size(resolution.cells) as f64;
    let is_dense = study
        .problem()
        .noises
        .iter()
        .any(|kernel| !matches!(kernel, Kernel::White | Kernel::Pointwise | Kernel::Uniform));
    check_memory(size * (1e4 + if is_dense { 300.0 * size } else { 0.0 }))?;
    let discretisation = Discretisation::new(study.system().clone(), resolution.cells)?;
    let (space, start) = (discretisation.space(), study.evidence.records[0].start);
    let value = |expr: &Expr| expr.number().unwrap_or(f64::NAN);
    let square = |entries: &Sparse<Expr>| {
        Matrix::new([space.size; 2], entries.iter().map(|(i, j, entry)| (*i, *j, value(entry))))
    };

    let stepping = Stepping { damped_start: false, ..resolution.stepping(study) };
    let varies = study.problem().laws().any(|law| law.expr.has(Kinds::TIME));
    let has_step = !varies
        && study.system().evolves()
        && (study.method().dt.is_some() || study.problem().discrete);
    let timeline = discretisation.space().timeline(
        start,
        &Vec::from_iter(has_step.then_some(start + resolution.dt)),
        stepping,
        true,
    );
    let (model, run) =
        (discretisation.model(&timeline, 0).0, discretisation.run(&timeline, 0).map(value));
    let step = model.steps.first().map(|step| {
        let blended = |blend: &Blend, pool: &[Sparse<Expr>]| {
            let scaled = |&(index, weight): &(usize, f64)| {
                square(&pool[index])
                    .entries
                    .into_iter()
                    .map(move |(i, j, entry)| (i, j, weight * entry))
            };
            Matrix::new([space.size; 2], blend.iter().flat_map(scaled))
        };
        let mut forcing = vec![0.0; space.size];
        for (load, input) in model.loads.iter().zip(&run.inputs) {
            load.iter().for_each(|(row, weight)| forcing[*row] += value(weight) * input);
        }
        Step {
            mass: blended(&step.left, &model.operators),
            transition: blended(&step.right, &model.operators),
            forcing,
            transition_covariance: blended(&step.noise, &model.covariances).mirrored(),
        }
    });

    let places = Grid::requested(study)?.places(study, resolution.cells);
    let mut rows = probes(study, space, &places).into_iter();
    let field = |field: &latentfem_lang::Field| {
        let count = places.of(field).len() * field.components.len();
        let entries = rows
            .by_ref()
            .take(count)
            .enumerate()
            .flat_map(|(i, probe)| probe.into_iter().map(move |(j, weight)| (i, j, weight)));
        (field.name.clone(), Matrix::new([count, space.size], entries))
    };
    let (axes, balance) = (study.problem().axes.iter().enumerate(), discretisation.balance(start));
    Ok(Matrices {
        mass: square(&balance.mass),
        stiffness: square(&balance.stiffness),
        load: balance.load.iter().map(value).collect(),
        covariance: square(&balance.covariance).mirrored(),
        initial_mean: run.start,
        initial_covariance: square(&model.start).mirrored(),
        step,
        fields: study.problem().fields.iter().map(field).collect(),
        places: axes.map(|(index, axis)| (axis.name.clone(), places.coordinates(index))).collect(),
    })
}
