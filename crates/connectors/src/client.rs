//! The HTTP client of a scan: concurrency limits, retries with back-off, timeouts and redirects.

use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use craton_storage::http::{HttpError, asked_pause, backoff, client_builder, retry_up_to};
use craton_types::AccessPolicy;
use datafusion::common::{DataFusionError, exec_datafusion_err};
use datafusion::physical_plan::metrics::Count;
use flate2::read::MultiGzDecoder;
use reqwest::header::{ACCEPT, ACCEPT_ENCODING, CONTENT_ENCODING, CONTENT_TYPE, LOCATION};
use reqwest::{Method, Response, StatusCode, redirect};
use serde_json::Value;
use tokio::sync::Semaphore;
use tokio::time::Instant;
use url::Url;

use crate::access::{Access, Limits};
use crate::options::MAX_TIMEOUT_SECONDS;

const MAX_REPLY_BYTES: usize = 128 << 20;
/// A longer reply is not searched for an error before it is parsed.
const MAX_ERROR_BYTES: usize = 32 << 10;
const MAX_MESSAGE_CHARS: usize = 400;
const MAX_REDIRECTS: usize = 10;
const MAX_RENEWALS: u32 = 3;
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);
const CONNECT_LIMIT: Duration = Duration::from_secs(30);
/// The retries for a host that has never answered, whose address is most likely wrong.
const RETRIES_TO_CONNECT: u32 = 2;
/// The retries after a timeout. A computation that is too slow is as slow the next time.
const RETRIES_AFTER_TIMEOUT: u32 = 2;

/// Why something could not be fetched: a line of cause, and perhaps one of help.
#[derive(Debug)]
pub enum FetchError {
    /// Asking for fewer features may succeed.
    TooLarge(String),
    Other(String),
}

pub type FetchResult<T> = Result<T, FetchError>;

impl FetchError {
    pub fn into_error(self, table: &str) -> DataFusionError {
        let (Self::TooLarge(cause) | Self::Other(cause)) = self;
        exec_datafusion_err!("{table}: {cause}")
    }
}

impl<T: Into<String>> From<T> for FetchError {
    fn from(cause: T) -> Self {
        Self::Other(cause.into())
    }
}

pub struct Request {
    pub url: Url,
    /// The media type and text of a `POST`.
    pub body: Option<(&'static str, String)>,
}

impl Request {
    pub fn get(url: Url) -> Self {
        Self { url, body: None }
    }
}

pub struct Reply {
    pub text: String,
    /// Where it came from, after any redirects.
    pub url: Url,
}

/// What `EXPLAIN ANALYZE` shows.
#[derive(Default)]
pub struct Counts {
    pub requests: Count,
    pub retries: Count,
    pub bytes: Count,
}

pub struct Client {
    pub access: Access,
    pub counts: Counts,
    http: &'static reqwest::Client,
    limits: Limits,
    permits: Semaphore,
    next_start: Mutex<Instant>,
    has_connected: AtomicBool,
}

/// What the attempts at one request have in common.
struct Call<'a> {
    request: &'a Request,
    may_shrink: bool,
    renewals: AtomicU32,
    timeouts: AtomicU32,
}

fn http_client() -> Result<&'static reqwest::Client, HttpError> {
    static CLIENT: OnceLock<reqwest::Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    // Google compresses only for an agent that says so. Redirects are followed here, where it is
    // known which parts of a request are credentials.
    let client = client_builder()
        .user_agent(concat!("craton/", env!("CARGO_PKG_VERSION"), " (gzip)"))
        .redirect(redirect::Policy::none())
        .connect_timeout(CONNECT_LIMIT)
        // Each table has a timeout of its own, which must be the first to end.
        .read_timeout(Duration::from_secs(2 * MAX_TIMEOUT_SECONDS))
        .build()?;
    Ok(CLIENT.get_or_init(|| client))
}

impl Client {
    pub fn new(
        access: &Access,
        limits: Limits,
        policy: &AccessPolicy,
    ) -> Result<Self, DataFusionError> {
        policy.check_network()?;
        Ok(Self {
            access: access.clone(),
            counts: Counts::default(),
            http: http_client().map_err(|cause| exec_datafusion_err!("{cause}"))?,
            limits,
            permits: Semaphore::new(limits.concurrency.max(1)),
            next_start: Mutex::new(Instant::now()),
            has_connected: AtomicBool::new(false),
        })
    }

    pub async fn json(&self, request: Request) -> FetchResult<Value> {
        let reply = self.call(&request, false).await?;
        Ok(serde_json::from_str(&reply.text)
            .map_err(|cause| format!("the reply is not valid: {cause}"))?)
    }

    /// An optional reply, which is `None` if the request fails.
    pub async fn optional_json(&self, request: Request) -> Option<Value> {
        let reply = self.call_up_to(self.limits.retries.min(1), &request, true).await.ok()?;
        serde_json::from_str(&reply.text).ok()
    }

    /// A reply that is a JSON object and no error. If `may_shrink`, an error that is likely to be
    /// caused by the reply's size is [`FetchError::TooLarge`] at once.
    pub async fn call(&self, request: &Request, may_shrink: bool) -> FetchResult<Reply> {
        self.call_up_to(self.limits.retries, request, may_shrink).await
    }

    async fn call_up_to(
        &self,
        retries: u32,
        request: &Request,
        may_shrink: bool,
    ) -> FetchResult<Reply> {
        // A request keeps its permit while it backs off, which eases the load on a failing server.
        let _permit = self.permits.acquire().await;
        let call =
            &Call { request, may_shrink, renewals: AtomicU32::new(0), timeouts: AtomicU32::new(0) };
        let attempt = |retry| async move {
            self.counts.retries.add(usize::from(retry > 0));
            match self.attempt(call).await {
                Err(HttpError::Transient(cause, _))
                    if retry >= RETRIES_TO_CONNECT && !self.has_connected.load(Relaxed) =>
                {
                    Err(HttpError::Permanent(cause))
                }
                Err(HttpError::Transient(cause, None)) => {
                    let pause = backoff(retry).min(LONGEST_BACKOFF);
                    Err(HttpError::Transient(
                        cause,
                        Some(pause.mul_f64(rand::random_range(0.5..1.0))),
                    ))
                }
                outcome => outcome,
            }
        };
        match retry_up_to(retries, attempt).await {
            Ok(outcome) => outcome,
            Err(HttpError::Transient(cause, _)) => Err(FetchError::Other(format!(
                "{cause} (try {0} of {0})\nhelp: lower concurrency, or raise retries",
                retries + 1
            ))),
            Err(error) => Err(error.to_string().into()),
        }
    }

    async fn attempt(&self, call: &Call<'_>) -> Result<FetchResult<Reply>, HttpError> {
        let (response, token) = self.send(call).await?;
        let status = response.status();
        let pause = asked_pause(&response);
        let url = response.url().clone();
        let Some(text) = self.text(call, response).await? else {
            let cause = format!("a reply is larger than {} MiB", MAX_REPLY_BYTES >> 20);
            return Ok(Err(FetchError::TooLarge(cause)));
        };
        let Some(ErrorReply { code, message, is_rate_limit }) = ErrorReply::of(status, &text)
        else {
            return match (text.trim_start().starts_with('{'), text.trim_end().ends_with('}')) {
                (true, true) => Ok(Ok(Reply { text, url })),
                (true, false) => Err(HttpError::Transient("the reply is cut off".to_owned(), None)),
                _ => Err(HttpError::Permanent("the reply is no JSON object".to_owned())),
            };
        };
        let message = self.access.redact(&message, token.as_deref());
        let message: String = message.chars().take(MAX_MESSAGE_CHARS).collect();
        let cause =
            format!("the server answered {code}: {}", message.replace(char::is_control, " "));
        let words = message.to_lowercase();
        let is_too_large = matches!(code, 413 | 504)
            || self.access.too_large.iter().any(|phrase| words.contains(phrase));
        match code {
            401 | 498 | 499 => match token {
                Some(token)
                    if call.renewals.fetch_add(1, Relaxed) < MAX_RENEWALS
                        && self.access.renew(&token).await =>
                {
                    Err(HttpError::Transient(cause, Some(Duration::ZERO)))
                }
                Some(_) => {
                    Err(HttpError::Permanent(format!("{cause}\nhelp: renew the credentials")))
                }
                None => Err(HttpError::Permanent(format!("{cause}\nhelp: set the option token"))),
            },
            _ if code == 429 || is_rate_limit => Err(HttpError::Transient(cause, pause)),
            _ if is_too_large && call.may_shrink && pause.is_none() => {
                Ok(Err(FetchError::TooLarge(cause)))
            }
            408 | 500 | 502..=599 => Err(HttpError::Transient(cause, pause)),
            _ => Err(HttpError::Permanent(cause)),
        }
    }

    /// Waits for the server's next bytes, for as long as the timeout allows.
    async fn with_timeout<F: Future>(
        &self,
        call: &Call<'_>,
        progress: F,
    ) -> Result<F::Output, HttpError> {
        let seconds = self.limits.timeout;
        tokio::time::timeout(Duration::from_secs(seconds), progress).await.map_err(|_| {
            let cause = format!("the server sent nothing for {seconds} s");
            if call.timeouts.fetch_add(1, Relaxed) < RETRIES_AFTER_TIMEOUT {
                return HttpError::Transient(cause, None);
            }
            HttpError::Permanent(format!("{cause}\nhelp: raise timeout, or lower chunk_size"))
        })
    }

    /// The response at the end of any redirects, and the token that was sent for it.
    async fn send(&self, call: &Call<'_>) -> Result<(Response, Option<String>), HttpError> {
        let mut url = call.request.url.clone();
        let mut body = call.request.body.as_ref();
        for _ in 0..=MAX_REDIRECTS {
            let method = if body.is_some() { Method::POST } else { Method::GET };
            let (mut builder, token) = self
                .access
                .request(self.http, method, url.clone())
                .await
                .map_err(HttpError::Permanent)?;
            if let Some((media_type, text)) = body {
                builder = builder.header(CONTENT_TYPE, *media_type).body(text.clone());
            }
            let builder = builder
                .header(ACCEPT, "application/geo+json, application/schema+json, application/json")
                .header(ACCEPT_ENCODING, "gzip");
            self.wait_for_turn().await;
            self.counts.requests.add(1);
            let response =
                self.with_timeout(call, craton_types::network::run(builder.send())).await?;
            if !response.as_ref().is_err_and(reqwest::Error::is_connect) {
                self.has_connected.store(true, Relaxed);
            }
            let response = response?;
            let location = response.headers().get(LOCATION).and_then(|value| value.to_str().ok());
            let next = if response.status().is_redirection() { location } else { None };
            let Some(next) = next.and_then(|location| url.join(location).ok()) else {
                return Ok((response, token));
            };
            url = next;
            if response.status() == StatusCode::SEE_OTHER {
                body = None;
            }
        }
        Err(HttpError::Permanent(format!("the server redirects more than {MAX_REDIRECTS} times")))
    }

    async fn wait_for_turn(&self) {
        let Some(rate) = self.limits.requests_per_second else { return };
        let start = {
            let mut next = self.next_start.lock().unwrap_or_else(PoisonError::into_inner);
            let start = Instant::now().max(*next);
            *next = start + Duration::from_secs_f64(1.0 / rate);
            start
        };
        tokio::time::sleep_until(start).await;
    }

    /// The body, or `None` if it is too large.
    async fn text(
        &self,
        call: &Call<'_>,
        mut response: Response,
    ) -> Result<Option<String>, HttpError> {
        let is_packed = response.headers().get(CONTENT_ENCODING).is_some_and(|name| name == "gzip");
        let length = response.content_length().unwrap_or(0).min(MAX_REPLY_BYTES as u64);
        let mut bytes = Vec::with_capacity(length as usize);
        while let Some(chunk) = self.with_timeout(call, response.chunk()).await?? {
            if bytes.len() + chunk.len() > MAX_REPLY_BYTES {
                return Ok(None);
            }
            bytes.extend_from_slice(&chunk);
        }
        self.counts.bytes.add(bytes.len());
        if is_packed {
            let packed = std::mem::take(&mut bytes);
            let mut text = MultiGzDecoder::new(&packed[..]).take(MAX_REPLY_BYTES as u64 + 1);
            text.read_to_end(&mut bytes).map_err(|cause| {
                HttpError::Transient(format!("the reply is damaged: {cause}"), None)
            })?;
        }
        if bytes.starts_with("\u{feff}".as_bytes()) {
            bytes.drain(..3);
        }
        match String::from_utf8(bytes) {
            Ok(text) => Ok((text.len() <= MAX_REPLY_BYTES).then_some(text)),
            Err(cause) if cause.as_bytes().len() > MAX_REPLY_BYTES => Ok(None),
            Err(_) if !response.status().is_success() => Ok(Some(String::new())),
            Err(_) => Err(HttpError::Permanent("the reply is not UTF-8".to_owned())),
        }
    }
}

/// An error in any of the services' forms.
struct ErrorReply {
    code: u16,
    message: String,
    is_rate_limit: bool,
}

impl ErrorReply {
    /// ArcGIS reports its errors, with their codes, inside an HTTP 200.
    fn of(status: StatusCode, text: &str) -> Option<Self> {
        let is_short = text.len() <= MAX_ERROR_BYTES;
        let may_be_error = is_short && (!status.is_success() || text.contains("\"error\""));
        let body: Value =
            serde_json::from_str(if may_be_error { text } else { "" }).unwrap_or_default();
        let error = &body["error"];
        let code = match error["code"].as_u64().and_then(|code| u16::try_from(code).ok()) {
            _ if !status.is_success() => status.as_u16(),
            _ if error.is_null() => return None,
            code => code.unwrap_or(status.as_u16()),
        };
        let details = error["details"].as_array().into_iter().flatten();
        let parts = [error, &error["message"], &body["description"], &body["detail"]];
        let mut parts: Vec<_> =
            parts.into_iter().chain(details).filter_map(Value::as_str).collect();
        parts.retain(|part| !part.is_empty());
        parts.dedup();
        let reason = error["errors"][0]["reason"].as_str();
        Some(Self {
            code,
            message: if parts.is_empty() {
                status.canonical_reason().unwrap_or("it gave no reason").to_owned()
            } else {
                parts.join(" ")
            },
            is_rate_limit: matches!(reason, Some("rateLimitExceeded" | "userRateLimitExceeded")),
        })
    }
}
