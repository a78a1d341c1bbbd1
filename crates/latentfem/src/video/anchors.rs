//! What the problem's own structure says about pinning the field's values.

use std::collections::HashSet;

use latentfem_lang::{Expr, Observation, Problem, Symbol};

use crate::input::Study;

/// The components that a formula reads, inside its fluxes too.
fn components(problem: &Problem, formula: &Expr) -> Vec<usize> {
    let read = |symbol| match symbol {
        Symbol::Field(derivative) => vec![derivative.component],
        Symbol::Flux(flux) => components(problem, &problem.fluxes[flux].inside),
        _ => vec![],
    };
    formula.symbols().into_iter().flat_map(read).collect()
}

pub(super) fn read_by(problem: &Problem, observation: &Observation) -> HashSet<usize> {
    observation.values.iter().flat_map(|value| components(problem, value)).collect()
}

/// Whether some sensor reads a field that the video shows, or one that the equations tie to it.
pub(super) fn is_sensed(problem: &Problem, video: &Observation) -> bool {
    let mut tied = read_by(problem, video);
    let laws: Vec<Vec<usize>> = problem.laws().map(|law| components(problem, &law.expr)).collect();
    while let Some(law) = laws
        .iter()
        .find(|law| law.iter().any(|c| tied.contains(c)) && !law.iter().all(|c| tied.contains(c)))
    {
        tied.extend(law);
    }
    let mut sensors = problem.observations.iter().filter(|observation| !observation.decoded);
    sensors.any(|sensor| !read_by(problem, sensor).is_disjoint(&tied))
}

/// Whether the equation only carries values along. It then cannot tell them from any monotone
/// function of them, so a value is known only if an anchor has met it.
pub(super) fn is_transport(study: &Study) -> bool {
    let problem = study.problem();
    let is_first_order = problem.components.iter().all(|component| component.initial[1].is_none());
    !problem.axes.is_empty() && is_first_order && !study.system().is_diffusive()
}
