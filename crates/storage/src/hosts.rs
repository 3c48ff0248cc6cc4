//! A circuit breaker for each host, so that one which is down does not cost every file its retries.
//!
//! What is known of a host is forgotten once it answers, or soon after its last failure.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use reqwest::Response;
use reqwest::header::RETRY_AFTER;
use url::Url;

/// How long a host is taken to be down after its last failure. It exceeds every pause between retries.
const MEMORY: Duration = Duration::from_secs(10);
/// A host is down once it has refused connections for this long, unless it has answered before.
const PATIENCE_TO_CONNECT: Duration = Duration::from_secs(1);
/// Any host is down once it has failed for this long, which is about one request's retries.
const PATIENCE: Duration = Duration::from_secs(12);
/// Beyond this many hosts, those that are not failing are forgotten.
const MAX_HOSTS: usize = 1024;

#[derive(Default)]
struct Host {
    has_answered: bool,
    outage: Option<Outage>,
}

/// A run of failures with no answer between them.
struct Outage {
    first: Instant,
    last: Instant,
    /// Set if asking the host would mean a long wait, and so it is not asked at all.
    lasting_cause: Option<String>,
}

fn hosts() -> MutexGuard<'static, BTreeMap<String, Host>> {
    static HOSTS: Mutex<BTreeMap<String, Host>> = Mutex::new(BTreeMap::new());
    let mut hosts = HOSTS.lock().unwrap_or_else(PoisonError::into_inner);
    if hosts.len() > MAX_HOSTS {
        hosts.retain(|_, host| host.outage.as_ref().is_some_and(|it| it.last.elapsed() < MEMORY));
    }
    hosts
}

fn down(cause: &dyn Error) -> String {
    let root = std::iter::successors(Some(cause), |&cause| cause.source()).last().unwrap_or(cause);
    format!("its host is down: {root}")
}

/// Fails if the host is not worth asking. `origin` is a URL's scheme, host and port.
pub(crate) fn check(origin: &str) -> Result<(), String> {
    let hosts = hosts();
    let outage = hosts.get(origin).and_then(|host| host.outage.as_ref());
    let recent = outage.filter(|outage| outage.last.elapsed() < MEMORY);
    recent.and_then(|outage| outage.lasting_cause.clone()).map_or(Ok(()), Err)
}

/// Awaits a request to `url`. The outer error says that its host is down, so that no retry would help.
pub(crate) async fn watch(
    url: &Url,
    request: impl Future<Output = reqwest::Result<Response>>,
) -> Result<reqwest::Result<Response>, String> {
    let origin = url.origin().ascii_serialization();
    check(&origin)?;
    let start = Instant::now();
    let outcome = request.await;
    let mut hosts = hosts();
    let host = hosts.entry(origin).or_default();
    let (cause, is_unreachable, is_silent) = match &outcome {
        Ok(response) if is_unavailable(response) => {
            (format!("its host is down: the server answered {}", response.status()), false, false)
        }
        Err(cause) if !cause.is_builder() && !cause.is_redirect() && cause.source().is_some() => {
            // The cause of the error, unlike the error itself, does not quote the URL.
            (down(cause), cause.is_connect(), cause.is_timeout())
        }
        _ => {
            *host = Host { has_answered: true, outage: None };
            return Ok(outcome);
        }
    };
    let earlier = host.outage.take().filter(|outage| start < outage.last + MEMORY);
    let patience =
        if is_unreachable && !host.has_answered { PATIENCE_TO_CONNECT } else { PATIENCE };
    let is_down = earlier.as_ref().is_some_and(|outage| outage.last - outage.first >= patience);
    host.outage = Some(Outage {
        first: earlier.map_or(start, |outage| outage.first),
        last: Instant::now(),
        lasting_cause: (is_down && is_silent).then(|| cause.clone()),
    });
    if is_down { Err(cause) } else { Ok(outcome) }
}

/// Whether a gateway says that the server behind it is gone. One that says when to return is only busy.
fn is_unavailable(response: &Response) -> bool {
    (502..=504).contains(&response.status().as_u16())
        && !response.headers().contains_key(RETRY_AFTER)
}

/// Notes that the store at `root` is down, if `error` says that its client could not reach it. That
/// client has made its retries already.
#[cfg(feature = "cloud")]
pub(crate) fn note_store_error(root: &str, error: &object_store::Error) {
    use object_store::client::HttpErrorKind;

    let mut causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let found = causes.find_map(|cause| cause.downcast_ref::<object_store::client::HttpError>());
    let is_unreachable = |cause: &&object_store::client::HttpError| {
        matches!(cause.kind(), HttpErrorKind::Connect | HttpErrorKind::Timeout)
    };
    if let Some(cause) = found.filter(is_unreachable) {
        let now = Instant::now();
        let outage = Outage { first: now, last: now, lasting_cause: Some(down(cause)) };
        hosts().entry(root.to_owned()).or_default().outage = Some(outage);
    }
}
