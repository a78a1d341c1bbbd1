//! The built-in examples.

mod films;
mod flows;
mod logs;
mod samplers;
mod scatters;
mod schemes;
mod structures;
mod weights;

use std::path::Path;

use latentfem_report::{Block, Section};

use crate::error::{Error, Result};
use crate::options::Random;
use crate::{Destination, Options, Outcome, Problem};

/// A problem file, with the data that it reads.
pub struct Example {
    pub name: &'static str,
    /// Its first line is a comment that says what it shows.
    problem: &'static str,
    /// None if the user brings the data, or it needs none.
    data: Option<Data>,
}

type Data = fn(&Path, &mut Random) -> std::io::Result<()>;

macro_rules! example {
    ($name:literal, $data:expr) => {
        Example {
            name: $name,
            problem: include_str!(concat!("problems/", $name, ".toml")),
            data: $data,
        }
    };
}

pub const ALL: &[Example] = &[
    example!("wave", Some(films::wave)),
    example!("rod", Some(logs::rod)),
    example!("steady", Some(logs::steady)),
    example!("layers", Some(logs::layers)),
    example!("kdv", Some(flows::kdv)),
    example!("lorenz", Some(flows::lorenz)),
    example!("plate", Some(structures::plate)),
    example!("beam", Some(structures::beam)),
    example!("reaction-diffusion", Some(structures::reaction)),
    example!("wave-noisy", Some(films::noisy_wave)),
    example!("wave-one-clip", Some(films::one_wave)),
    example!("wave-above", Some(films::wave_from_above)),
    example!("wave-misspecified", Some(films::fading_wave)),
    example!("heat", Some(films::heat)),
    example!("string", Some(films::string)),
    example!("pendulum", Some(films::pendulum)),
    example!("heat-above", Some(films::heat_from_above)),
    example!("kdv-video", Some(films::solitons)),
    example!("lorenz-video", Some(films::lorenz)),
    example!("ball", Some(films::ball)),
    example!("mnist", None),
    example!("circling", Some(films::circling)),
    example!("wave-published", Some(films::wave)),
    example!("wave-speed", Some(films::wave)),
    example!("wave-uninformed", Some(films::wave)),
    example!("wave-above-published", Some(films::wave_from_above)),
    example!("wave-above-linear", Some(films::wave_from_above)),
    example!("wave-schemes", None),
    example!("ode", Some(scatters::ends)),
    example!("ode-exact", None),
    example!("ode-random", None),
    example!("ode-published", Some(scatters::ends)),
    example!("ode-weights", Some(scatters::ends)),
    example!("burgers", None),
    example!("burgers-random", None),
    example!("burgers-readings", Some(scatters::edges)),
    example!("burgers-published", Some(scatters::edges)),
    example!("allen-cahn", None),
    example!("random-wall", None),
    example!("darcy", Some(scatters::wells)),
    example!("bayesian-network", Some(scatters::samples)),
];

pub fn find(name: &str) -> Result<&'static Example> {
    ALL.iter().find(|example| example.name == name).ok_or_else(|| {
        let names: Vec<_> = ALL.iter().map(|example| example.name).collect();
        Error::NoExample { name: name.into(), choices: latentfem_lang::choices(name, &names) }
    })
}

/// Puts an example's own findings in its report, straight after the equations.
fn add_section(outcome: &mut Outcome, heading: &str, text: &str, blocks: Vec<Block>) {
    let section = Section { heading: heading.into(), text: text.into(), blocks };
    outcome.page.sections.insert(1, section);
}

impl Example {
    pub fn about(&self) -> &str {
        self.problem.lines().next().unwrap_or_default().trim_start_matches("# ")
    }

    /// Writes `problem.toml` and its data into a folder.
    pub fn write(&self, folder: &Path, options: &Options) -> Result<Problem> {
        let random = &mut options.random(crate::options::Purpose::Example, 0);
        let written = std::fs::write(folder.join("problem.toml"), self.problem);
        let written = written.and_then(|()| self.data.map_or(Ok(()), |data| data(folder, random)));
        written.map_err(Error::writing(folder))?;
        Ok(Problem::from_text(self.problem, self.data.map_or(Path::new(""), |_| folder)))
    }

    /// As [`Self::run`], for a problem that was written in the destination's staging folder. The
    /// run notes where its files will be, for `update`.
    pub fn run_staged(
        &self,
        problem: &Problem,
        destination: &Destination,
        options: &Options,
    ) -> Result<Outcome> {
        destination.check()?;
        let (mut outcome, staging) = (self.run(problem, options)?, destination.staging());
        for file in outcome.run.iter_mut().flat_map(|run| run.ending.recent.files.values_mut()) {
            if let Ok(name) = Path::new(file).strip_prefix(&staging) {
                *file = destination.path().join(name).to_string_lossy().into();
            }
        }
        Ok(outcome)
    }

    /// Fits the problem. Some examples compare several ways to solve theirs.
    pub fn run(&self, problem: &Problem, options: &Options) -> Result<Outcome> {
        match self.name {
            "wave-schemes" => schemes::compare(problem, options),
            "bayesian-network" => samplers::compare(problem, options),
            "ode-weights" => weights::compare(problem, options),
            _ => crate::fit(problem, options),
        }
    }
}
