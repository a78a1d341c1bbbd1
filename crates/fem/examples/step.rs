//! Times the stepper on two reacting fields: `cargo run --release --example step [CELLS]`.

use std::error::Error;
use std::time::Instant;

use latentfem_fem::{Choices, Dynamics, Stepping, System};
use latentfem_lang::schema::{ProblemFile, Scheme};
use latentfem_lang::{Expr, Source, lower};

const COLUMNS: usize = 128;
const PROBLEM: &str = "domain = { x = [0, 1], y = [0, 1] }
    [fields.u]
    equation = 'u_t = 1e-3*lap(u) + 1 - 4*u + u^2*v + noise(0.02, length=0.1)'
    initial = '1 + 0.3*cos(7*x)*cos(9*y)'
    boundary.all = 'u_n = 0'
    [fields.v]
    equation = 'v_t = 8e-3*lap(v) + 3*u - u^2*v + noise(0.02, length=0.1)'
    initial = 3
    boundary.all = 'v_n = 0'";

fn main() -> Result<(), Box<dyn Error>> {
    let cells = std::env::args().nth(1).map_or(Ok(256), |cells| cells.parse())?;
    let file = ProblemFile::from_table(Source::new("problem", PROBLEM).table()?)?;
    let system = System::new(lower(&file, &mut |_, _| Ok(Expr::ZERO))?, &Choices::default())?;
    let mut since = Instant::now();
    let mut lap = || std::mem::replace(&mut since, Instant::now()).elapsed().as_secs_f64();
    let dynamics = Dynamics::new(system.into(), cells)?;
    println!("{} states, set up in {:.2} s", dynamics.space().size, lap());
    let stepping = Stepping { scheme: Scheme::CrankNicolson, dt: 0.05, damped_start: false };
    let mut stepper = dynamics.bind(&[], 0);
    let (mut state, mut root) = stepper.start(0.0, 0)?;
    let mut block = Vec::from_fn(state.len() * COLUMNS, |i| (i % 7) as f64);
    lap();
    for tick in &dynamics.space().timeline(0.0, &[0.3], stepping, false).ticks {
        stepper.linearise(tick, &mut state, &mut block, COLUMNS)?;
        let tangent = lap();
        root = stepper.noise(tick, COLUMNS, root.values);
        println!("step and tangent {tangent:.2} s, {} columns of noise {:.2} s", root.width, lap());
    }
    Ok(())
}
