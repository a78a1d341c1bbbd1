//! The elements and the stepper, against exact solutions and finite differences.

mod files;
mod gmsh;
mod meshes;
mod orders;
mod steps;

use std::sync::Arc;

use latentfem_fem::{Choices, Dynamics, Error, Failure, Mesh, Stepping, System, Timeline};
use latentfem_lang::schema::{ProblemFile, Scheme};
use latentfem_lang::{Point, Source, Symbol, lower};

fn system(text: &str, mesh: Option<Mesh>) -> Result<Arc<System>, Box<Error>> {
    let source = Source::new("p.toml", text);
    let problem = source.table().and_then(ProblemFile::from_table).and_then(|file| {
        let file = ProblemFile { outline: mesh.as_ref().map(Mesh::outline), ..file };
        Ok((lower(&file, &mut |_, _| Ok(Symbol::Time.into()))?, file.method))
    });
    let (problem, method) = problem.unwrap_or_else(|error| panic!("{error} in {text}"));
    let choices = Choices {
        mesh: mesh.map(Arc::new),
        element: method.element,
        stabilise: method.stabilise,
        is_refined: false,
    };
    let system = System::new(problem, &choices)?;
    system.check_inflow(&[1.0; 4], 0.0)?;
    Ok(system.into())
}

fn dynamics(text: &str, mesh: Option<Mesh>, cells: usize) -> Dynamics {
    let dynamics = system(text, mesh).and_then(|system| Dynamics::new(system, cells));
    dynamics.unwrap_or_else(|error| panic!("{error} in {text}"))
}

fn timeline(dynamics: &Dynamics, end: f64, steps: u32) -> Timeline {
    let stepping =
        Stepping { scheme: Scheme::CrankNicolson, dt: end / f64::from(steps), damped_start: false };
    dynamics.space().timeline(0.0, &[end], stepping, false)
}

/// The state after that many steps, with every unknown at one.
fn solve(dynamics: &Dynamics, end: f64, steps: u32) -> Result<Vec<f64>, Failure> {
    let mut stepper = dynamics.bind(&[1.0; 4], 0);
    let (mut state, _) = stepper.start(0.0, 0)?;
    timeline(dynamics, end, steps)
        .ticks
        .iter()
        .try_for_each(|tick| stepper.advance(tick, &mut state))?;
    Ok(state)
}

fn value(dynamics: &Dynamics, state: &[f64], component: usize, point: Point) -> f64 {
    dynamics.space().probe(component, point).iter().map(|&(i, weight)| weight * state[i]).sum()
}

/// Points that fill the unit cube evenly.
fn scatter(count: u32) -> impl Iterator<Item = Point> {
    (1..=count).map(|i| {
        [0.819_172_513, 0.671_043_607, 0.549_700_478].map(|step| (step * f64::from(i)).fract())
    })
}
