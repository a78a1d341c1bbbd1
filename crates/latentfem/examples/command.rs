//! One command through the library, which `benchmarks/survey.py` times.
//!
//! `cargo run --release --example command -- COMMAND THREADS PROBLEM OUT [RUN [UNTIL]]`

use latentfem::{Destination, Options, Problem, SavedRun};

const USAGE: &str = "usage: command COMMAND THREADS PROBLEM OUT [RUN [UNTIL]]";

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [command, threads, problem, out, rest @ ..] = &arguments[..] else {
        return Err(USAGE.into());
    };
    rayon::ThreadPoolBuilder::new().num_threads(threads.parse()?).build_global()?;
    let (problem, options) = (&Problem::open(problem)?, &Options::default());
    let outcome = match (command.as_str(), rest) {
        ("check", []) => {
            println!("{}", latentfem::check(problem)?);
            return Ok(());
        }
        ("simulate", []) => latentfem::simulate(problem, options),
        ("fit", []) => latentfem::fit(problem, options),
        ("predict", [run, until]) => {
            latentfem::predict(&SavedRun::open(run)?, problem, Some(until.parse()?), options)
        }
        ("update", [run]) => latentfem::update(&SavedRun::open(run)?, problem, None, options),
        _ => return Err(USAGE.into()),
    };
    let outcome = outcome.map_err(|error| problem.explain(&error))?;
    outcome.save(Destination::new(std::path::Path::new(out), true)?)?;
    Ok(())
}
