//! Standard error: progress on a terminal, notes, warnings and errors.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

use craton::Session;
use indicatif::{ProgressBar, ProgressStyle};

const STEPS: u64 = 1000;
const TICK: Duration = Duration::from_millis(200);

/// Prints a line. If standard error is closed, the exit code is all that is left to say.
pub fn say(kind: &str, text: &str) {
    let _ = writeln!(io::stderr(), "{kind}: {text}");
}

pub fn say_time(start: Instant) {
    say("time", &format!("{:.6} s", start.elapsed().as_secs_f64()));
}

pub fn with_help(error: &craton::Error) -> String {
    error.help().map_or_else(|| error.to_string(), |help| format!("{error}\nhelp: {help}"))
}

pub struct Console {
    session: Session,
    is_quiet: bool,
    bar: Option<ProgressBar>,
}

impl Console {
    pub fn new(session: Session, is_quiet: bool) -> Self {
        Self { session, is_quiet, bar: None }
    }

    /// Another on the same session, for a task that may be dropped.
    pub fn fork(&self) -> Self {
        Self::new(self.session.clone(), self.is_quiet)
    }

    /// Shows how far the session has read, until the next call.
    pub fn show_progress(&mut self, label: &str) {
        self.clear_progress();
        if self.is_quiet || !io::stderr().is_terminal() {
            return;
        }
        let style = ProgressStyle::with_template("{msg} [{wide_bar}] {percent}% {elapsed}");
        let style = style.unwrap_or_else(|_| ProgressStyle::default_bar()).progress_chars("=> ");
        let bar = self
            .bar
            .insert(ProgressBar::new(STEPS).with_style(style).with_message(label.to_owned()));
        let bar = bar.downgrade();
        let session = self.session.clone();
        // A thread of its own, since the engine's are all busy. A quick job never shows a bar.
        std::thread::spawn(move || {
            loop {
                std::thread::sleep(TICK);
                let Some(bar) = bar.upgrade().filter(|bar| !bar.is_finished()) else { break };
                bar.set_position((session.progress() * STEPS as f64) as u64);
            }
        });
    }

    pub fn clear_progress(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }

    /// Says something that is not a fault, unless asked to be quiet.
    pub fn note(&mut self, kind: &str, text: &str) {
        self.clear_progress();
        if !self.is_quiet {
            say(kind, text);
        }
    }

    /// Says what the session has to warn of. They tell of data that has changed, so nothing hides them.
    pub fn warn(&mut self) {
        self.clear_progress();
        self.session.take_warnings().iter().for_each(|warning| say("warning", warning));
    }
}

impl Drop for Console {
    fn drop(&mut self) {
        self.clear_progress();
    }
}
