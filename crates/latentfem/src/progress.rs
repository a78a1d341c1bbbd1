//! A progress bar on a terminal, a line for each stage elsewhere, and news for a listener.

use std::io::Write;
use std::sync::mpsc::Sender;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::Options;

#[derive(Clone, Debug)]
pub struct Progress {
    pub stage: String,
    /// How much of the stage is done, from 0 to 1, if that can be known.
    pub share: Option<f64>,
    pub message: String,
}

pub(crate) struct Stage {
    name: String,
    length: Option<usize>,
    bar: ProgressBar,
    listener: Option<Sender<Progress>>,
}

/// A line on stderr. If that is closed or its disk is full, the work goes on.
pub(crate) fn tell(line: &str) {
    let _ = std::io::stderr().write_all((printable(line) + "\n").as_bytes());
}

/// With control characters spelt out, so that a name in the data cannot command the terminal.
pub(crate) fn printable(text: &str) -> String {
    let shown = |sign: char| match sign.is_control() && !matches!(sign, '\n' | '\t') {
        true => sign.escape_default().to_string(),
        false => sign.into(),
    };
    text.chars().map(shown).collect()
}

fn bar(name: &str, length: Option<usize>) -> ProgressBar {
    let (bar, template) = match length {
        Some(length) => {
            (ProgressBar::new(length as u64), "{prefix} {bar:24} {percent}% {elapsed} {msg}")
        }
        None => (ProgressBar::new_spinner(), "{prefix} {spinner} {elapsed} {msg}"),
    };
    if bar.is_hidden() {
        tell(name);
    } else {
        bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
        bar.set_prefix(name.to_owned());
        bar.enable_steady_tick(Duration::from_millis(200));
    }
    bar
}

impl Stage {
    /// With no `length`, it counts without an end.
    pub fn new(options: &Options, name: &str, length: Option<usize>) -> Self {
        let bar = if options.progress { bar(name, length) } else { ProgressBar::hidden() };
        let stage = Self { name: name.into(), length, bar, listener: options.listener.clone() };
        stage.show(0, String::new());
        stage
    }

    pub fn show(&self, position: usize, message: String) {
        latentfem_interrupt::poll();
        if let Some(listener) = &self.listener {
            let share = self.length.map(|length| position as f64 / length as f64);
            // One who has stopped listening is no reason to stop.
            let _ = listener.send(Progress {
                stage: self.name.clone(),
                share,
                message: message.clone(),
            });
        }
        self.bar.set_position(position as u64);
        self.bar.set_message(message);
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
