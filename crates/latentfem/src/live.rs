//! A run that takes its readings one row at a time.

use std::borrow::Borrow;

use indexmap::IndexMap;
use latentfem_lang::choices;

use crate::error::{Error, Result};
use crate::input::{Along, Channel, Record};
use crate::output::Timer;
use crate::update::Sequel;
use crate::{Options, Outcome, SavedRun};

/// Follows a fitted run as its readings arrive. Each step costs the same, however many went before.
///
/// ```
/// use latentfem::{Live, Options, Problem};
///
/// # let folder = tempfile::tempdir()?;
/// # std::fs::write(folder.path().join("log.csv"), "t,level\n0,2\n1,4\n")?;
/// let text = r#"
///     fields.u = { equation = "u_t = 0", initial = "noise(1)" }
///     data.log = { file = "log.csv", observe.level = "u + noise(1)" }
/// "#;
/// let fitted = latentfem::fit(&Problem::from_text(text, folder.path()), &Options::default())?;
/// let mut live = Live::new(fitted.run().expect("a fit gives a run"));
/// let now = live.step(2.0, &[("log.level", 6.0)])?;
/// assert!((now.array("u_mean").expect("u is a field").values[0] - 3.0).abs() < 1e-12);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Live<Run> {
    first: Run,
    latest: Option<Outcome>,
}

impl<Run: Borrow<SavedRun>> Live<Run> {
    pub fn new(run: Run) -> Self {
        Self { first: run, latest: None }
    }

    /// The run as it stands, for `predict` or `update`.
    pub fn run(&self) -> &SavedRun {
        self.latest.as_ref().and_then(Outcome::run).unwrap_or(self.first.borrow())
    }

    /// What the latest step gave.
    pub fn outcome(&self) -> Option<&Outcome> {
        self.latest.as_ref()
    }

    /// Takes the sensors' readings and the inputs at a later time, each named `table.column`, and
    /// gives the estimates then, which can be saved. Of several runs, it continues the last. After
    /// an error it stands as before.
    pub fn step(&mut self, time: f64, values: &[(&str, f64)]) -> Result<&Outcome> {
        let run = self.run();
        let (recent, table) = (&run.ending.recent, run.open_ended()?);
        let last = recent.records.len() - 1;
        if !(time > recent.records[last].end() && time.is_finite()) {
            return Err(Error::NothingNew(recent.records[last].end()));
        }
        let mut fresh = recent.clone();
        fresh
            .records
            .iter_mut()
            .for_each(|own| *own = Record { run: own.run, ..Record::default() });
        let name_of = |channel: &Channel| {
            (channel.site() == [None; 3]).then(|| &run.sensors[channel.observation])
        };
        let mut readings = vec![f64::NAN; recent.channels.len()];
        for &(name, value) in values {
            let value = if value.is_finite() { value } else { f64::NAN };
            let channel =
                recent.channels.iter().position(|own| name_of(own).is_some_and(|own| own == name));
            channel.into_iter().for_each(|channel| readings[channel] = value);
            let mut inputs = fresh.inputs.iter_mut().filter(|input| input.along == Along::Time);
            if let Some(input) = inputs.find(|input| input.series.name == name) {
                let mut runs = vec![vec![]; input.series.runs()];
                runs[last.min(input.series.runs() - 1)]
                    .extend((!value.is_nan()).then_some((time, value)));
                *input = input.continued(runs).expect("it keeps its own rows");
            } else if channel.is_none() {
                let inputs = recent.inputs.iter().map(|input| &input.series.name);
                let known =
                    Vec::from_iter(recent.channels.iter().filter_map(name_of).chain(inputs));
                return Err(Error::NoSensor { name: name.into(), choices: choices(name, &known) });
            }
        }
        fresh.records[last].push(time, (0..).zip(readings));
        let sequel = Sequel { run, table, fresh, hashes: IndexMap::new() };
        let outcome = sequel.solve(None, Timer::start(), &Options::default())?;
        Ok(self.latest.insert(outcome))
    }
}
