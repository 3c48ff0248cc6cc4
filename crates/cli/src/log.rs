//! The log of the server, the scheduler and the workers: one line on standard error for each query.

use std::fmt::{Debug, Write as _};
use std::io::{self, Write as _};
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::SystemTime;

use chrono::{DateTime, SecondsFormat, Utc};
use tracing::field::Field;
use tracing::span::{Attributes, Id, Record};
use tracing::{Event, Metadata, Subscriber};

/// The `tracing` target under which the server and the cluster log their queries.
const TARGET: &str = "craton::query";
/// Once this many lines are waiting, further ones are dropped. A log that nobody reads must not stop queries.
const MAX_WAITING_LINES: usize = 4096;

/// Prints a line for each query from now on.
pub fn start() {
    let (sender, lines) = sync_channel::<String>(MAX_WAITING_LINES);
    std::thread::spawn(move || {
        lines.iter().try_for_each(|line| io::stderr().write_all(line.as_bytes()))
    });
    // This fails only if the process has a subscriber already, which then gets the events.
    let _ = tracing::subscriber::set_global_default(Lines(sender));
}

/// Formats each event as `name=value` pairs after its time. It records no spans.
struct Lines(SyncSender<String>);

impl Subscriber for Lines {
    /// Other events are left out, since they may hold URLs and headers.
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.is_event() && metadata.target() == TARGET
    }

    fn event(&self, event: &Event<'_>) {
        let now = DateTime::<Utc>::from(SystemTime::now());
        let mut line = format!("query: at={}", now.to_rfc3339_opts(SecondsFormat::Millis, true));
        event.record(&mut |field: &Field, value: &dyn Debug| {
            let _ = write!(line, " {field}={value:?}");
        });
        let _ = self.0.try_send(line + "\n");
    }

    fn new_span(&self, _: &Attributes<'_>) -> Id {
        Id::from_u64(1)
    }

    fn record(&self, _: &Id, _: &Record<'_>) {}

    fn record_follows_from(&self, _: &Id, _: &Id) {}

    fn enter(&self, _: &Id) {}

    fn exit(&self, _: &Id) {}
}
