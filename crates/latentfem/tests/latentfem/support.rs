//! A scratch folder in which problems are written and run.

use std::fmt::Write;
use std::path::PathBuf;
use std::process::Command;

use latentfem::{Options, Outcome, Problem};
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;

pub struct Folder(tempfile::TempDir);

/// What the program did.
#[derive(Debug)]
pub struct Exit {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        std::fs::write(self.path(name), contents).unwrap();
        self
    }

    /// Writes a CSV file. NaN becomes a blank.
    pub fn table<Row: AsRef<[f64]>>(
        &self,
        name: &str,
        header: &str,
        rows: impl IntoIterator<Item = Row>,
    ) -> &Self {
        let cell = |value: &f64| if value.is_nan() { String::new() } else { format!("{value:?}") };
        let mut text = format!("{header}\n");
        for row in rows {
            writeln!(text, "{}", Vec::from_iter(row.as_ref().iter().map(cell)).join(",")).unwrap();
        }
        self.write(name, text)
    }

    /// A problem whose data files are in this folder.
    pub fn problem(&self, text: &str) -> Problem {
        Problem::from_text(text, self.0.path())
    }

    pub fn fit(&self, text: &str) -> Outcome {
        let problem = self.problem(text);
        explained(&problem, latentfem::fit(&problem, &Options::default()))
    }

    pub fn simulate(&self, text: &str) -> Outcome {
        let problem = self.problem(text);
        explained(&problem, latentfem::simulate(&problem, &Options::default()))
    }

    /// Runs the program here. The arguments are split at spaces.
    pub fn run(&self, arguments: &str) -> Exit {
        self.run_with(&[], arguments)
    }

    pub fn run_with(&self, environment: &[(&str, &str)], arguments: &str) -> Exit {
        let mut command = Command::new(env!("CARGO_BIN_EXE_latentfem"));
        command.envs(environment.iter().copied());
        let output = command.args(arguments.split(' ')).current_dir(&self.0).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        let status = output.status.code().unwrap();
        Exit { status, stdout: text(output.stdout), stderr: text(output.stderr) }
    }

    /// Runs the program, which must succeed, and returns what it printed.
    pub fn succeed(&self, arguments: &str) -> String {
        let exit = self.run(arguments);
        assert_eq!(exit.status, 0, "{arguments}: {}", exit.stderr);
        exit.stdout
    }

    /// The values of one of the arrays that a run has saved.
    pub fn array(&self, run: &str, name: &str) -> Vec<f64> {
        let arrays = latentfem_data::read_npz(self.path(run).join("fields.npz")).unwrap();
        arrays.into_iter().find(|array| array.0 == name).unwrap().2
    }

    pub fn summary(&self, run: &str) -> serde_json::Value {
        serde_json::from_slice(&std::fs::read(self.path(run).join("summary.json")).unwrap())
            .unwrap()
    }
}

/// Unwraps a result, failing with the message that a user would see.
pub fn explained<T>(problem: &Problem, result: Result<T, latentfem::Error>) -> T {
    result.unwrap_or_else(|error| panic!("{}", problem.explain(&error)))
}

/// The values of one of the arrays of `fields.npz`.
pub fn values(outcome: &Outcome, name: &str) -> Vec<f64> {
    outcome.array(name).unwrap_or_else(|| panic!("there is no array {name}")).values
}

/// A seeded source of standard normal numbers.
pub fn normals(seed: u64) -> impl FnMut() -> f64 {
    let mut random = Xoshiro256PlusPlus::seed_from_u64(seed);
    move || random.sample(rand_distr::StandardNormal)
}

/// Every value is within `tolerance` times the largest that is expected.
#[track_caller]
pub fn assert_close(found: &[f64], expected: &[f64], tolerance: f64) {
    assert_eq!(found.len(), expected.len(), "the lengths differ");
    let scale = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    for (index, (found, expected)) in found.iter().zip(expected).enumerate() {
        assert!(
            (found - expected).abs() <= tolerance * scale,
            "{index}: {found} is not {expected}"
        );
    }
}

/// A scalar parameter's lower bound, estimate and upper bound.
pub fn interval(outcome: &Outcome, name: &str) -> [f64; 3] {
    let found = &outcome.summary.parameters[name];
    [&found.low, &found.estimate, &found.high].map(|value| value.as_f64().unwrap())
}

/// The messages of the warnings with this code.
pub fn warned<'a>(outcome: &'a Outcome, code: &str) -> Vec<&'a str> {
    let warnings = outcome.summary.warnings.iter().filter(|warning| warning.code == code);
    warnings.map(|warning| &warning.message[..]).collect()
}

/// A fit carried on to a later time, with these settings.
pub fn forecast(fit: &Outcome, until: f64, settings: &[&str]) -> Outcome {
    let problem = settings.iter().copied().fold(Problem::from_text("", ""), Problem::set);
    let found = latentfem::predict(fit.run().unwrap(), &problem, Some(until), &Options::default());
    explained(&problem, found)
}

/// The mean and sd of values with these weights.
pub fn moments(values: &[f64], weights: &[f64]) -> [f64; 2] {
    let [total, sum, squares] = [0, 1, 2].map(|power| {
        values.iter().zip(weights).map(|(x, weight)| weight * x.powi(power)).sum::<f64>()
    });
    [sum / total, (squares / total - (sum / total).powi(2)).sqrt()]
}

/// The states of x' = rate(x) at so many times `dt` apart, by the midpoint rule in short steps.
pub fn orbit<const N: usize>(
    rate: impl Fn([f64; N]) -> [f64; N],
    start: [f64; N],
    (dt, count): (f64, usize),
) -> Vec<[f64; N]> {
    let moved = |x: [f64; N], by: [f64; N], h: f64| std::array::from_fn(|i| x[i] + h * by[i]);
    let step = |x, _| moved(x, rate(moved(x, rate(x), dt / 200.0)), dt / 100.0);
    std::iter::successors(Some(start), |&x| Some((0..100).fold(x, step))).take(count).collect()
}
