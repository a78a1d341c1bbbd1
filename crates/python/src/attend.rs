//! Work on other threads, while Python's own watches for Ctrl-C and passes progress on.

use std::num::NonZeroUsize;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use latentfem::{Error, Interrupt, Problem, Progress};
use pyo3::prelude::*;

pyo3::import_exception!(latentfem._errors, InputError);
pyo3::import_exception!(latentfem._errors, ComputationError);

const GLANCE: Duration = Duration::from_millis(100);
/// Interrupted work is given this long to reach its next poll, and then ends unattended.
const GRACE: Duration = Duration::from_millis(500);

/// The command line's options that messages name, each with what it is in Python.
const OPTIONS: [(&str, &str); 4] = [
    (" --force", " force=True"),
    (" --until", " `until`"),
    (" --device cpu", " device=\"cpu\""),
    (" --set ", " the setting "),
];

/// With the command line's message, which may point into the problem.
pub fn explained(problem: &Problem, error: Error) -> PyErr {
    let reword = |message: String, (option, own)| message.replace(option, own);
    let message = OPTIONS.into_iter().fold(problem.explain(&error), reword);
    let message = message.trim_prefix("error: ").to_owned();
    match error.exit_status() {
        2 => InputError::new_err(message),
        _ => ComputationError::new_err(message),
    }
}

pub fn raised(error: impl Into<Error>) -> PyErr {
    explained(&Problem::from_text("", ""), error.into())
}

/// Progress, and the function that is told of it.
pub type Audience<'py> = (Receiver<Progress>, Bound<'py, PyAny>);

pub fn attend<T: Send + 'static>(
    py: Python,
    threads: Option<NonZeroUsize>,
    audience: Option<Audience>,
    work: impl FnOnce() -> PyResult<T> + Send + 'static,
) -> PyResult<T> {
    let (interrupt, (sender, mut receiver)) = (Interrupt::default(), mpsc::channel());
    let own = interrupt.clone();
    std::thread::spawn(move || drop(sender.send(own.run(threads, work))));
    let mut wait = |time| {
        let receiver = &mut receiver;
        py.detach(move || receiver.recv_timeout(time))
    };
    loop {
        let answer = wait(GLANCE);
        if let Err(stop) = py.check_signals().and_then(|()| audience.iter().try_for_each(tell)) {
            interrupt.raise();
            drop(wait(GRACE));
            return Err(stop);
        }
        match answer {
            Ok(done) => return done.expect("it was not interrupted"),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => {
                return Err(ComputationError::new_err(
                    "latentfem has a bug; see the panic on stderr",
                ));
            }
        }
    }
}

/// The latest news of each stage.
fn tell((news, listener): &Audience) -> PyResult<()> {
    let news = Vec::from_iter(news.try_iter());
    for stage in news.chunk_by(|a, b| a.stage == b.stage) {
        let Progress { stage, share, message } = &stage[stage.len() - 1];
        listener.call1((stage, share, message))?;
    }
    Ok(())
}
