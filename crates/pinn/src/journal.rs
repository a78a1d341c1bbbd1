//! The course of training, kept so that an interrupted one ends where it would have.
//!
//! Training is a fixed sequence of stages. Run again, a stage that the journal holds is taken up
//! where it stopped, which for a finished one is its end.

use rand::SeedableRng;
use serde::{Deserialize, Serialize};

use crate::Random;
use crate::adversarial::Contest;
use crate::descent::Descent;
use crate::error::{Error, Result};

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    pub(crate) descents: Vec<Descent>,
    pub(crate) contest: Option<Contest>,
    #[serde(skip)]
    begun: usize,
}

/// Is shown the journal and a line of progress after each step, and says whether to go on.
pub type Watcher<'a> = &'a mut dyn FnMut(&Journal, String) -> bool;

pub(crate) struct Trainer<'a> {
    pub journal: Journal,
    pub iterations: usize,
    watcher: Watcher<'a>,
    streams: Random,
}

impl Journal {
    /// The index of the next descent, which is `fresh` unless it has been begun before.
    pub(crate) fn descent(&mut self, fresh: Descent) -> usize {
        if self.begun == self.descents.len() {
            self.descents.push(fresh);
        }
        self.begun += 1;
        self.begun - 1
    }
}

impl<'a> Trainer<'a> {
    pub fn new(seed: u64, journal: Journal, watcher: Watcher<'a>) -> Self {
        Self {
            journal: Journal { begun: 0, ..journal },
            iterations: 0,
            watcher,
            streams: Random::seed_from_u64(seed),
        }
    }

    /// A stream of its own for the next task.
    pub fn random(&mut self) -> Random {
        Random::from_rng(&mut self.streams)
    }

    pub fn report(&mut self, progress: String) -> Result<()> {
        if (self.watcher)(&self.journal, progress) { Ok(()) } else { Err(Error::Stopped) }
    }
}

#[cfg(test)]
mod tests {
    use latentfem_lang::schema::ProblemFile;
    use latentfem_lang::{Source, lower};

    use super::*;
    use crate::{Reading, Task};

    /// Stops a training after ever longer stretches, and carries on with other numbers of threads.
    fn assert_resumes(text: &str, readings: &[Reading]) {
        let file = ProblemFile::from_table(Source::new("p.toml", text).table().unwrap()).unwrap();
        let problem = &lower(&file, &mut |_, _| unreachable!("there are no inputs")).unwrap();
        let (settings, span) = (&file.method.neural, problem.span);
        let task = Task { problem, span, runs: 1, readings, settings, samples: 16, seed: 0 };
        let plan = task.plan().unwrap();
        let train = |journal: &mut Journal, mut steps: usize, threads: usize| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            let solution = pool.install(|| {
                let start = journal.clone();
                let watcher = &mut |now: &Journal, _| {
                    steps -= 1;
                    if steps == 0 {
                        *journal = now.clone();
                    }
                    steps > 0
                };
                plan.train(start, watcher, &mut |_, _| None, &mut |_, _| Ok(Default::default()))
            });
            if matches!(solution, Err(Error::Stopped)) {
                return None;
            }
            let (solution, end) = (solution.unwrap(), [(Default::default(), 1.0)]);
            let draws = solution.draws(&task).unwrap();
            Some(draws.at(&crate::term::output(0, 0), 0, end, |values| values.to_vec()))
        };
        let (whole, journal) =
            (train(&mut Journal::default(), usize::MAX, 1), &mut Journal::default());
        assert_eq!((0..).find_map(|part| train(journal, 3 << part, 1 + part % 3)), whole);
        assert!(journal.descents.len() > 2 || journal.contest.is_some());
    }

    const DECAY: &str = "domain.t = [0, 1]
        parameters.k = 'uniform(1, 3)'
        method.neural.hidden = [4]
        fields.u = { equation = 'u_t = -k*u + step(t - 0.5)', initial = 1 }
    ";

    #[test]
    fn a_march_and_a_contest_end_the_same_wherever_they_are_stopped() {
        assert_resumes(DECAY, &[]);
        let adam = "method.neural.optimiser = 'adam'\nmethod.neural.iterations = 400";
        assert_resumes(&format!("{DECAY}{adam}"), &[]);
    }

    #[test]
    fn so_do_a_posterior_and_a_generator_for_readings() {
        let random = &mut Random::seed_from_u64(1);
        let readings = Vec::from_iter((0..20).map(|index| {
            let (time, value) = (f64::from(index % 2), 1.0 + 0.3 * crate::normal(random));
            Reading { run: 0, observation: 0, place: Default::default(), time, value }
        }));
        let log = |model| format!("data.log = {{ file = 'log.csv', observe.y = '{model}' }}");
        assert_resumes(&format!("{DECAY}{}", log("u + noise(1)")), &readings);
        let lines = "domain.t = [0, 1]\nfields.u.equation = 'u_tt = 0'\nmethod.neural.hidden = [4]";
        assert_resumes(&format!("{lines}\n{}", log("u")), &readings);
    }
}
