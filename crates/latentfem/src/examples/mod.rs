//! The built-in examples.

use std::path::Path;

use crate::error::{Error, Result};
use crate::options::Random;
use crate::{Options, Outcome, Problem};

/// A problem file, with the data that it reads.
pub struct Example {
    pub name: &'static str,
    /// Its first line is a comment that says what it shows.
    problem: &'static str,
    data: fn(&Path, &mut Random) -> std::io::Result<()>,
}

pub const ALL: &[Example] = &[];

pub fn find(name: &str) -> Result<&'static Example> {
    ALL.iter().find(|example| example.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|example| example.name).collect();
        Error::NoExample { name: name.into(), choices: latentfem_lang::choices(name, &names) }
    })
}

impl Example {
    pub fn about(&self) -> &str {
        self.problem.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// Writes `problem.toml` and its data into a folder.
    pub fn write(&self, folder: &Path, options: &Options) -> Result<Problem> {
        let random = &mut options.random(crate::options::Purpose::Example, 0);
        let written = std::fs::write(folder.join("problem.toml"), self.problem);
        written.and_then(|()| (self.data)(folder, random)).map_err(Error::writing(folder))?;
        Ok(Problem::from_text(self.problem, folder))
    }

    /// Fits the problem, or simulates it if it has no data.
    pub fn run(&self, problem: &Problem, options: &Options) -> Result<Outcome> {
        match problem.table()?.contains_key("data") {
            true => crate::fit(problem, options),
            false => crate::simulate(problem, options),
        }
    }
}
