//! One `tracing` event for each statement.
//!
//! SQL may hold passwords and signed URLs, and an error's message may quote it. So an event has
//! neither, and an error is logged as its SQLSTATE.

use std::net::SocketAddr;
use std::time::Instant;

/// A statement that has started. It is logged when it is dropped, however it ends.
pub struct LogEntry {
    client: SocketAddr,
    start: Instant,
    /// The rows that have been sent to the client.
    pub rows: usize,
    error: Option<String>,
}

impl LogEntry {
    pub fn start(client: SocketAddr) -> Self {
        // This stands if the client disconnects, or closes a portal before its last row.
        let error = Some("abandoned".to_owned());
        Self { client, start: Instant::now(), rows: 0, error }
    }

    pub fn succeed(mut self) {
        self.error = None;
    }

    pub fn fail(mut self, sqlstate: &str) {
        self.error = Some(sqlstate.to_owned());
    }
}

impl Drop for LogEntry {
    fn drop(&mut self) {
        tracing::info!(
            target: "craton::query",
            client = %self.client,
            milliseconds = self.start.elapsed().as_millis(),
            rows = self.rows,
            error = %self.error.as_deref().unwrap_or("none"),
        );
    }
}
