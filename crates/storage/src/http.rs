//! Reading a URL: by ranges where the server allows it, and otherwise by downloading it.

use std::io::Write;
use std::ops::Range;
use std::path::Path;
use std::sync::OnceLock;
use std::time::Duration;

use craton_types::network;
use percent_encoding::percent_decode_str;
use reqwest::header::{self, HeaderName};
use reqwest::{Client, ClientBuilder, Response, StatusCode};
use url::Url;

use crate::format::Format;

/// How many times a request is retried, with exponential backoff.
pub const RETRIES: u32 = 6;
/// The delay before the first retry. Each later one is twice as long.
pub const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// The longest delay before a retry, even if the server asks for more.
pub const LONGEST_PAUSE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const READ_TIMEOUT: Duration = Duration::from_secs(120);

/// Why a request failed. It never holds the URL.
pub enum HttpError {
    /// The server has no such resource, or will not say whether it has.
    Missing(StatusCode),
    /// Trying again may help. It holds the cause, and any delay that the server asked for.
    Transient(String, Option<Duration>),
    /// Trying again would not help.
    Permanent(String),
}

impl std::fmt::Display for HttpError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Missing(status) => write!(f, "the server answered {status}"),
            Self::Transient(cause, _) => write!(f, "{cause}, in {} tries", RETRIES + 1),
            Self::Permanent(cause) => f.write_str(cause),
        }
    }
}

impl From<reqwest::Error> for HttpError {
    fn from(error: reqwest::Error) -> Self {
        let is_permanent = error.is_builder() || error.is_redirect();
        let error = error.without_url();
        let root =
            std::iter::successors(Some(&error as &dyn std::error::Error), |cause| cause.source());
        let cause = format!("the request failed: {}", root.last().unwrap_or(&error));
        if is_permanent { Self::Permanent(cause) } else { Self::Transient(cause, None) }
    }
}

impl From<std::io::Error> for HttpError {
    fn from(error: std::io::Error) -> Self {
        Self::Permanent(format!("cannot save the download: {error}"))
    }
}

/// Retries `attempt` after each transient error, up to [`RETRIES`] times.
pub async fn with_retries<T, F: Future<Output = Result<T, HttpError>>>(
    attempt: impl Fn() -> F,
) -> Result<T, HttpError> {
    retry_up_to(RETRIES, |_| attempt()).await
}

/// Retries `attempt` after each transient error, up to `retries` times. It is given the number of
/// earlier attempts.
pub async fn retry_up_to<T, F: Future<Output = Result<T, HttpError>>>(
    retries: u32,
    attempt: impl Fn(u32) -> F,
) -> Result<T, HttpError> {
    for retry in 0..retries {
        match attempt(retry).await {
            Err(HttpError::Transient(_, asked)) => {
                let pause = asked.unwrap_or_else(|| backoff(retry));
                tokio::time::sleep(pause.min(LONGEST_PAUSE)).await;
            }
            outcome => return outcome,
        }
    }
    attempt(retries).await
}

/// The delay after a failed attempt that had `earlier` attempts before it.
pub fn backoff(earlier: u32) -> Duration {
    FIRST_PAUSE * 2_u32.saturating_pow(earlier)
}

/// The delay that `Retry-After` asks for, in seconds or as a date.
pub fn asked_pause(response: &Response) -> Option<Duration> {
    let text = text_of(response, header::RETRY_AFTER)?;
    text.parse().map(Duration::from_secs).ok().or_else(|| {
        let moment = std::time::SystemTime::from(chrono::DateTime::parse_from_rfc2822(text).ok()?);
        moment.duration_since(std::time::SystemTime::now()).ok()
    })
}

/// The settings that every client has.
pub fn client_builder() -> ClientBuilder {
    let builder = Client::builder().user_agent(concat!("craton/", env!("CARGO_PKG_VERSION")));
    // A redirect must not pass a URL's token on.
    builder.referer(false).read_timeout(READ_TIMEOUT)
}

fn text_of(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

/// The shared client for reading files.
pub fn client() -> Result<&'static Client, HttpError> {
    static CLIENT: OnceLock<Client> = OnceLock::new();
    if let Some(client) = CLIENT.get() {
        return Ok(client);
    }
    let client = client_builder().connect_timeout(CONNECT_TIMEOUT).build()?;
    Ok(CLIENT.get_or_init(|| client))
}

async fn get(url: &Url, range: Option<&Range<u64>>) -> Result<Response, HttpError> {
    let mut request = client()?.get(url.clone());
    if let Some(Range { start, end }) = range {
        request = request.header(header::RANGE, format!("bytes={start}-{}", end - 1));
    }
    let sent = network::run(async { request.send().await });
    let response = crate::hosts::watch(url, sent).await.map_err(HttpError::Permanent)??;
    let status = response.status();
    let cause = format!("the server answered {status}");
    match status.as_u16() {
        200 | 206 | 416 => Ok(response),
        403 | 404 | 410 => Err(HttpError::Missing(status)),
        202 | 408 | 429 | 500 | 502..=504 => {
            Err(HttpError::Transient(cause, asked_pause(&response)))
        }
        _ => Err(HttpError::Permanent(cause)),
    }
}

/// The size and the ETag or modification date, which identify one version of a file.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Version {
    pub size: u64,
    pub tag: Option<String>,
}

impl Version {
    /// The version that a response states, if it holds exactly `range`.
    fn of(response: &Response, range: &Range<u64>) -> Option<Self> {
        let held = format!("bytes {}-{}/", range.start, range.end - 1);
        let size = text_of(response, header::CONTENT_RANGE)?.strip_prefix(&held)?.parse().ok()?;
        let tag = text_of(response, header::ETAG).or(text_of(response, header::LAST_MODIFIED));
        (response.status() == StatusCode::PARTIAL_CONTENT)
            .then(|| Self { size, tag: tag.map(str::to_owned) })
    }
}

/// What the first request for a URL gave.
pub(crate) struct Opened {
    /// `Some` if the server supports ranges. Otherwise the file has been downloaded.
    pub version: Option<Version>,
    /// The name that the server suggests for the file.
    pub file_name: Option<String>,
}

/// The first name of a known format in `Content-Disposition` (RFC 6266), or else at the end of any
/// redirects. Failing that, the name in `Content-Disposition`.
fn suggested_name(response: &Response) -> Option<String> {
    // Servers put UTF-8 in this header, though it should be ASCII.
    let disposition = response.headers().get(header::CONTENT_DISPOSITION);
    let disposition = String::from_utf8_lossy(disposition.map_or(&[][..], |it| it.as_bytes()));
    let extended = parameter(&disposition, "filename*").and_then(|value| {
        let (charset, rest) = value.split_once('\'')?;
        let (_language, escaped) = rest.split_once('\'')?;
        let bytes: Vec<u8> = percent_decode_str(escaped).collect();
        let encoding = encoding_rs::Encoding::for_label(charset.as_bytes())?;
        Some(encoding.decode(&bytes).0.into_owned())
    });
    let plain = parameter(&disposition, "filename").map(str::to_owned);
    let last_part = response.url().path().rsplit('/').next().unwrap_or_default();
    let redirected = percent_decode_str(last_part).decode_utf8_lossy().into_owned();
    let declared: Vec<String> = extended.into_iter().chain(plain).collect();
    let known = declared.iter().chain([&redirected]).find(|it| Format::of_path(it).is_some());
    known.or(declared.first()).cloned()
}

/// The value of the parameter `name` in a header, without its quotes.
fn parameter<'a>(header: &'a str, name: &str) -> Option<&'a str> {
    let mut is_quoted = false;
    let parts = header.split(move |letter: char| {
        is_quoted ^= letter == '"';
        letter == ';' && !is_quoted
    });
    let mut pairs = parts.filter_map(|part| part.split_once('='));
    let (_, value) = pairs.find(|(own, _)| own.trim().eq_ignore_ascii_case(name))?;
    Some(value.trim().trim_matches('"'))
}

/// Probes `url` by asking for its first byte, if `may_range`. If the server sends the whole file
/// instead, that is saved to `path`.
pub(crate) async fn open(url: &Url, may_range: bool, path: &Path) -> Result<Opened, HttpError> {
    with_retries(|| async move {
        let first_byte = 0..1;
        let mut response = get(url, may_range.then_some(&first_byte)).await?;
        let file_name = suggested_name(&response);
        let version = Version::of(&response, &first_byte);
        if version.is_none() {
            if response.status() != StatusCode::OK {
                response = get(url, None).await?.error_for_status()?;
            }
            let mut file = std::io::BufWriter::new(std::fs::File::create(path)?);
            while let Some(chunk) = response.chunk().await? {
                file.write_all(&chunk)?;
            }
            file.flush()?;
        }
        Ok(Opened { version, file_name })
    })
    .await
}

/// The bytes in `range`, which is not empty, or `None` if the file is no longer at `version`.
pub(crate) async fn read(
    url: &Url,
    version: &Version,
    range: &Range<u64>,
) -> Result<Option<Vec<u8>>, HttpError> {
    with_retries(|| async move {
        let response = get(url, Some(range)).await?;
        if Version::of(&response, range).as_ref() != Some(version) {
            return Ok(None);
        }
        Ok(Some(response.bytes().await?.into()))
    })
    .await
}
