//! What the problem's own structure says about pinning the field's values.

use std::collections::HashSet;

use latentfem_lang::{Expr, Kinds, Observation, Problem, Symbol};

use crate::infer::{Role, roles};
use crate::input::Study;
use crate::output::listed;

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

/// Says which unknowns hold whatever the field's sign and scale, and which may not. The first are
/// those that only multiply a lone field in a linear law.
pub(crate) fn what_scale_affects(study: &Study) -> String {
    let problem = study.problem();
    let is_plain = study.system().is_linear() && problem.components.len() == 1;
    let source = |term: &Expr| term.substitute(Kinds::FIELD, &mut |_| Some(Expr::ZERO));
    let sensors = problem.observations.iter().flat_map(|observation| &observation.values);
    let settings = problem.starts().map(|start| &start.expr).chain(sensors).cloned();
    let sized = problem.terms().map(source).chain(settings);
    let sized = Vec::from_iter(sized.flat_map(|formula| formula.symbols()));
    let (mut free, mut tied) = (vec![], vec![]);
    for (index, (unknown, role)) in problem.unknowns.iter().zip(roles(problem)).enumerate() {
        if role != Role::Noise && study.file.parameters.contains_key(&unknown.name) {
            let is_free = is_plain && role == Role::Law && !sized.contains(&Symbol::Unknown(index));
            if is_free { &mut free } else { &mut tied }.push(unknown.name.as_str());
        }
    }
    let sentences = [(free, "do not affect"), (tied, "may affect")].into_iter();
    let sentences = sentences.filter(|(names, _)| !names.is_empty());
    let say = |(names, verb): (Vec<_>, _)| format!("Its sign and scale {verb} {}.", listed(&names));
    Vec::from_iter(sentences.map(say)).join(" ")
}

/// Whether the equation only carries values along. It then cannot tell them from any monotone
/// function of them, so a value is known only if an anchor has met it.
pub(super) fn is_transport(study: &Study) -> bool {
    let problem = study.problem();
    let is_first_order = problem.components.iter().all(|component| component.initial[1].is_none());
    !problem.axes.is_empty() && is_first_order && !study.system().is_diffusive()
}
