//! The command line.

use std::ffi::OsString;
use std::io::{ErrorKind, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::builder::PossibleValue;
use clap::{Args, CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

use crate::progress::{printable, tell};
use crate::{Destination, Device, Error, Interrupt, Options, Outcome, Problem, examples};

/// Physical fields, constants and forecasts, with intervals, from an equation and your data.
#[derive(Parser)]
#[command(name = "latentfem", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Override a key of the problem file, such as method.cells=64
    #[arg(long, global = true, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// Seed of all random numbers
    #[arg(long, global = true, default_value_t = 0, value_name = "N")]
    seed: u64,
    /// Threads to use [default: one for each core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
    /// Where to compute the networks
    #[arg(long, global = true, value_enum, default_value_t)]
    device: Device,
    /// Show no progress
    #[arg(long, short, global = true)]
    quiet: bool,
}

#[derive(Subcommand)]
enum Command {
    /// List the built-in examples, or write one into a folder and run it
    Example {
        /// The example to run
        name: Option<String>,
        /// Folder for the problem file, its data and the results [default: runs/NAME]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
        /// Replace a run that is already there
        #[arg(long)]
        force: bool,
    },
    /// Print what was understood: equations, unknowns, data, size and memory
    Check {
        /// The problem file
        problem: PathBuf,
    },
    /// Solve forward with no data: the prior mean and sd
    Simulate {
        /// The problem file
        problem: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Infer fields and parameters from the data
    Fit {
        /// The problem file
        problem: PathBuf,
        #[command(flatten)]
        output: Output,
    },
    /// Apply a fitted run to a problem's data, or carry it on in time
    #[command(visible_alias = "forecast")]
    Predict(Sequel),
    /// Add new rows to a run, at the cost of those rows alone
    Update(Sequel),
    /// Print the JSON Schema of the problem file, for editors
    Schema,
    /// Print a script that completes commands, options and examples in a shell
    Completions { shell: Shell },
}

#[derive(Args)]
struct Sequel {
    /// The folder of a fitted run
    run: PathBuf,
    /// A file that states what differs from the fitted problem
    problem: Option<PathBuf>,
    /// Forecast up to this time: a number, or a date if the data had timestamps
    #[arg(long, value_name = "T", allow_negative_numbers = true)]
    until: Option<String>,
    #[command(flatten)]
    output: Output,
}

#[derive(Args)]
struct Output {
    /// Folder for the results
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Replace a run that is already there
    #[arg(long)]
    force: bool,
    /// Also save this many joint samples of the fields
    #[arg(long, default_value_t = 0, value_name = "N", value_parser = clap::value_parser!(u32).range(..=1_000_000))]
    draws: u32,
}

/// Runs a command line, the program's name first, and returns its exit status.
pub fn main(words: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = Arguments::parse_from(words);
    // An error is explained against the last problem that was opened.
    let mut problem = Problem::from_text("", "");
    let done = Interrupt::default().run(arguments.threads, || run(&arguments, &mut problem));
    match done.expect("nothing raises the interrupt").and_then(|text| print(&text)) {
        Ok(()) => 0,
        Err(error) => {
            tell(&problem.explain(&error));
            error.exit_status()
        }
    }
}

/// A closed pipe is no reason to fail.
fn print(text: &str) -> Result<(), Error> {
    let mut stdout = std::io::stdout();
    match stdout.write_all(printable(text).as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written.map_err(Error::writing(Path::new("the standard output"))),
    }
}

/// Does the command, and returns what to print.
fn run(arguments: &Arguments, problem: &mut Problem) -> Result<String, Error> {
    let with_settings = |problem: Problem| arguments.set.iter().fold(problem, Problem::set);
    let open = |path: &Path| Problem::open(path).map(with_settings);
    let options = |destination: &Destination, draws: u32| Options {
        seed: arguments.seed,
        device: arguments.device,
        draws: draws as usize,
        progress: !arguments.quiet,
        listener: None,
        checkpoint: Some(destination.checkpoint()),
        scratch: Some(destination.scratch()),
    };
    let produce = |output: &Output, work: &dyn Fn(&Options) -> Result<Outcome, Error>| {
        let destination = Destination::new(&output.out, output.force)?;
        save(&work(&options(&destination, output.draws))?, destination, &output.out)
    };
    match &arguments.command {
        Command::Example { name: None, .. } => Ok(examples::ALL
            .iter()
            .map(|example| format!("{:22}{}\n", example.name, example.about()))
            .collect()),
        Command::Example { name: Some(name), out, force } => {
            let example = examples::find(name)?;
            let out = out.clone().unwrap_or_else(|| unused_folder(name, *force));
            let destination = Destination::new(&out, *force)?;
            let options = options(&destination, 0);
            *problem = with_settings(example.write(&destination.staging(), &options)?);
            save(&example.run_staged(problem, &destination, &options)?, destination, &out)
        }
        Command::Check { problem: path } => {
            *problem = open(path)?;
            crate::check(problem)
        }
        Command::Simulate { problem: path, output } => {
            *problem = open(path)?;
            produce(output, &|options| crate::simulate(problem, options))
        }
        Command::Fit { problem: path, output } => {
            *problem = open(path)?;
            produce(output, &|options| crate::fit(problem, options))
        }
        command @ (Command::Predict(sequel) | Command::Update(sequel)) => {
            let Sequel { run, problem: path, until, output } = sequel;
            let is_update = matches!(command, Command::Update(_));
            let work = if is_update { crate::update } else { crate::predict };
            *problem = path.as_deref().map_or_else(|| Ok(with_settings(problem.clone())), open)?;
            let mut destination = Destination::new(&output.out, output.force)?;
            let run = &destination.follow(run)?;
            let until = until.as_ref().map(|until| run.time(until)).transpose()?;
            let outcome = work(run, problem, until, &options(&destination, output.draws))?;
            save(&outcome, destination, &output.out)
        }
        Command::Schema => Ok(format!("{:#}\n", latentfem_lang::schema::json_schema().as_value())),
        Command::Completions { shell } => Ok(completions(*shell)),
    }
}

fn completions(shell: Shell) -> String {
    // The parser itself takes any name, so that a misspelt one gets our own message.
    let names = examples::ALL.iter().map(|example| PossibleValue::new(example.name));
    let mut command = Arguments::command().mut_subcommand("example", |example| {
        example.mut_arg("name", |name| name.value_parser(Vec::from_iter(names)))
    });
    let mut script = vec![];
    clap_complete::generate(shell, &mut command, "latentfem", &mut script);
    String::from_utf8(script).expect("a script is text")
}

fn unused_folder(name: &str, force: bool) -> PathBuf {
    let numbered = (2..).map(|number| format!("{name}-{number}"));
    let mut folders =
        [name.to_owned()].into_iter().chain(numbered).map(|name| Path::new("runs").join(name));
    folders.find(|folder| force || !folder.exists()).expect("some number is free")
}

fn save(outcome: &Outcome, destination: Destination, out: &Path) -> Result<String, Error> {
    outcome.save(destination)?;
    for warning in &outcome.summary.warnings {
        tell(&format!("warning: {}", warning.message));
    }
    let parameters = outcome.summary.parameters.iter();
    let parameters =
        parameters.filter_map(|(name, own)| Some(format!("{name} = {}", own.describe()?)));
    // A run that is carried on only repeats its parameters.
    let is_sequel = matches!(outcome.summary.command, "predict" | "update");
    let lines = if is_sequel { outcome.answers() } else { parameters.take(40).collect() };
    let ending = [
        format!("verdict: {}", outcome.verdict()),
        format!("report: {}", out.join("report.html").display()),
    ];
    Ok(lines.into_iter().chain(ending).map(|line| line + "\n").collect())
}
