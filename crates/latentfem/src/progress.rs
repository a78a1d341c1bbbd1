//! A progress bar on a terminal, and a line for each stage elsewhere.

use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

use crate::Options;

pub(crate) struct Stage(ProgressBar);

impl Stage {
    /// With no `length`, it counts without an end.
    pub fn new(options: &Options, name: &str, length: Option<usize>) -> Self {
        if !options.progress {
            return Self(ProgressBar::hidden());
        }
        let (bar, template) = match length {
            Some(length) => {
                (ProgressBar::new(length as u64), "{prefix} {bar:24} {percent}% {elapsed} {msg}")
            }
            None => (ProgressBar::new_spinner(), "{prefix} {spinner} {elapsed} {msg}"),
        };
        if bar.is_hidden() {
            eprintln!("{name}");
        } else {
            bar.set_style(ProgressStyle::with_template(template).expect("the template is valid"));
            bar.set_prefix(name.to_owned());
            bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self(bar)
    }

    pub fn show(&self, position: usize, message: String) {
        self.0.set_position(position as u64);
        self.0.set_message(message);
    }
}

impl Drop for Stage {
    fn drop(&mut self) {
        self.0.finish_and_clear();
    }
}
