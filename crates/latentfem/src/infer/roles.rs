//! What each unknown does in the model.

use latentfem_lang::{Expr, Problem, Symbol};

use super::Coordinates;
use crate::guard::is_added;
use crate::input::Study;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    /// In an equation or a boundary condition: a constant of the physics.
    Law,
    /// In a start or a sensor alone.
    Setting,
    /// Only in the size, length or memory of a noise.
    Noise,
}

pub(crate) fn roles(problem: &Problem) -> Vec<Role> {
    let mut roles = vec![Role::Noise; problem.unknowns.len()];
    let mut mark = |formula: &Expr, role| {
        for symbol in formula.quiet().symbols() {
            if let Symbol::Unknown(index) = symbol {
                roles[index] = role;
            }
        }
    };
    let starts = problem.starts();
    let sensors = problem.observations.iter().flat_map(|observation| &observation.values);
    let settings =
        starts.map(|start| &start.expr).chain(sensors).chain(problem.sites.iter().flatten());
    settings.for_each(|formula| mark(formula, Role::Setting));
    let fluxes = problem.fluxes.iter().map(|flux| &flux.inside);
    problem.laws().map(|law| &law.expr).chain(fluxes).for_each(|formula| mark(formula, Role::Law));
    roles
}

/// The coordinates of the unknowns that are not noise levels or lengths.
pub(crate) fn physical(study: &Study, coordinates: &Coordinates) -> Vec<usize> {
    let roles = roles(study.problem());
    (0..coordinates.len()).filter(|&i| roles[coordinates.free[i].0] != Role::Noise).collect()
}

/// The coordinates of the constants that the user's own equations hold.
pub(crate) fn constants(study: &Study, coordinates: &Coordinates) -> Vec<usize> {
    let (roles, unknowns) = (roles(study.problem()), &study.problem().unknowns);
    let is_constant = |index: usize| roles[index] == Role::Law && !is_added(&unknowns[index].name);
    (0..coordinates.len()).filter(|&i| is_constant(coordinates.free[i].0)).collect()
}
