//! Keeping a connection's task free to hear a cancel request, and telling the client truly what was stopped.

use std::time::{Duration, Instant};

use craton::Session;
use craton_types::QueryContext;

use crate::error::{CANCELED, Result, ServerError};

/// How long a statement that has begun to commit is given to report that it is done.
const COMMIT_TIMEOUT: Duration = Duration::from_secs(5);
const COMMIT_INTERVAL: Duration = Duration::from_millis(10);
/// The SQLSTATE of a statement whose outcome is not known.
const COMPLETION_UNKNOWN: &str = "40003";
/// A longer text takes milliseconds to parse.
const SHORT_TEXT_BYTES: usize = 16 << 10;

/// Waits for a cancel request or the timeout, stops the session's statement, and gives its error.
/// A change that has begun to commit cannot be stopped, so then this waits for its answer instead.
pub async fn when_stopped(
    session: &Session,
    request: impl Future<Output = bool>,
    timeout: Option<Duration>,
) -> ServerError {
    let cause = tokio::select! {
        true = request => "user request",
        () = tokio::time::sleep(timeout.unwrap_or_default()), if timeout.is_some() => "statement timeout",
        else => std::future::pending().await,
    };
    let context = QueryContext::of(session.datafusion().state_ref().read().config());
    let start = Instant::now();
    while !context.interrupt_latest() {
        if start.elapsed() >= COMMIT_TIMEOUT {
            let message = "the statement had begun to commit, so its changes may have been kept\n\
                           help: check the table before running it again";
            return ServerError::new(COMPLETION_UNKNOWN, message);
        }
        tokio::time::sleep(COMMIT_INTERVAL).await;
    }
    ServerError::new(CANCELED, format!("canceling statement due to {cause}"))
}

/// Applies `parse` to a client's text, on the session's threads if that is long.
pub async fn parsed<T: Send + 'static>(
    session: &Session,
    text: String,
    parse: impl FnOnce(&str) -> Result<T> + Send + 'static,
) -> Result<T> {
    if text.len() <= SHORT_TEXT_BYTES {
        return parse(&text);
    }
    session.executor().begin()?.into_task(async move { parse(&text) }).await?
}
