//! Standard error: progress on a terminal, notes, warnings and errors.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use craton::Session;
use indicatif::{ProgressBar, ProgressStyle};

const PROGRESS_STEPS: u64 = 1000;
const REFRESH_INTERVAL: Duration = Duration::from_millis(200);

/// Prints `label: text` on standard error. If that is closed, there is nowhere to report it.
pub fn print_message(label: &str, text: impl Display) {
    let _ = writeln!(io::stderr(), "{label}: {text}");
}

pub fn print_elapsed(start: Instant) {
    print_message("time", format_args!("{:.6} s", start.elapsed().as_secs_f64()));
}

pub fn print_error(error: impl Display) {
    print_message("error", error);
}

/// Shows a session's progress, notes and warnings, without letting the bar and the text mix.
pub struct Console {
    session: Session,
    is_quiet: bool,
    bar: Option<ProgressBar>,
}

impl Console {
    pub fn new(session: Session, is_quiet: bool) -> Self {
        Self { session, is_quiet, bar: None }
    }

    /// A second console on the same session. Dropping it, as a cancelled task does, clears only its own bar.
    pub fn fork(&self) -> Self {
        Self::new(self.session.clone(), self.is_quiet)
    }

    /// Shows a bar of how much of its input the session has read, until any other method is called.
    pub fn show_progress(&mut self, label: &str) {
        self.clear_progress();
        if self.is_quiet || !io::stderr().is_terminal() {
            return;
        }
        let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent}% {elapsed}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = self.bar.insert(
            ProgressBar::new(PROGRESS_STEPS).with_style(style).with_message(label.to_owned()),
        );
        let bar = bar.downgrade();
        let session = self.session.clone();
        // The bar has its own thread, since the engine's may all be busy. That thread sleeps before it
        // first draws, so a quick job shows no bar.
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(REFRESH_INTERVAL);
                let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) else { break };
                bar.set_position((session.progress() * PROGRESS_STEPS as f64) as u64);
            }
        });
    }

    pub fn clear_progress(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    /// Prints a message that is neither an error nor a warning, unless `--quiet` was given.
    pub fn note(&mut self, label: &str, text: &str) {
        self.clear_progress();
        if !self.is_quiet {
            print_message(label, text);
        }
    }

    /// Logs each query that this process serves from now on, unless `--quiet` was given.
    pub fn log_queries(&self) {
        if !self.is_quiet {
            crate::log::start();
        }
    }

    /// Prints the session's new warnings. They report changes to data, so `--quiet` does not hide them.
    pub fn print_warnings(&mut self) {
        self.clear_progress();
        self.session.take_warnings().iter().for_each(|warning| print_message("warning", warning));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.clear_progress();
    }
}
