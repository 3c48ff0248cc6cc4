//! The calls of BigQuery's REST API that a load needs, with their retries.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use craton_storage::StoredFile;
use craton_storage::google::{GoogleCredentials, keeps_secrets};
use craton_storage::http::{
    FIRST_PAUSE, HttpError, LONGEST_PAUSE, RETRIES, asked_pause, backoff, client,
};
use reqwest::header::{CONTENT_RANGE, CONTENT_TYPE, LOCATION, RANGE};
use reqwest::{Method, StatusCode};
use serde_json::Value;
use url::Url;

const SCOPE: &str = "https://www.googleapis.com/auth/bigquery";
/// An upload is sent in pieces of this size, which must be a multiple of 256 KiB.
const CHUNK_BYTES: u64 = 16 << 20;
/// A request is tried again for this long, as by Google's own clients.
const RETRY_DEADLINE: Duration = Duration::from_secs(600);
const TRANSIENT_REASONS: [&str; 4] =
    ["rateLimitExceeded", "backendError", "internalError", "badGateway"];

pub(super) struct Client {
    endpoint: Url,
    credentials: GoogleCredentials,
    /// A host that has never answered most likely has a wrong address, and is not waited for.
    has_answered: AtomicBool,
}

/// The state of the back-off, over failures with no success between them.
#[derive(Default)]
struct RetryState {
    count: u32,
    first: Option<Instant>,
}

/// A reply that is not a transient error.
pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Value,
    /// The address of an upload that has begun, or the bytes of it that have come.
    note: Option<String>,
}

impl Reply {
    /// The reply's body, unless it is an error.
    pub fn accepted(self) -> Result<Value, HttpError> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let help = match self.reason() {
            Some("quotaExceeded") => {
                "\nhelp: run the same command once the quota is renewed, and it goes on from here"
            }
            _ => "",
        };
        Err(HttpError::Permanent(format!("{}{help}", self.error_message())))
    }

    fn reason(&self) -> Option<&str> {
        self.body["error"]["errors"][0]["reason"].as_str()
    }

    fn error_message(&self) -> String {
        format!(
            "BigQuery answered {}: {}",
            self.status,
            self.body["error"]["message"].as_str().unwrap_or("it gave no reason")
        )
    }
}

impl Client {
    pub fn new(endpoint: &str) -> Result<Self, HttpError> {
        let endpoint = Url::parse(endpoint)
            .map_err(|cause| HttpError::Permanent(format!("the endpoint is no URL: {cause}")))?;
        if !keeps_secrets(&endpoint) {
            return Err(HttpError::Permanent(
                "the endpoint must use https, unless it is on this machine".to_owned(),
            ));
        }
        let credentials = GoogleCredentials::find(&[SCOPE]).map_err(HttpError::Permanent)?;
        Ok(Self { endpoint, credentials, has_answered: AtomicBool::new(false) })
    }

    /// The address of `path`, each part of which is escaped.
    pub fn url(&self, path: &[&str], query: &[(&str, &str)]) -> Url {
        let mut url = self.endpoint.clone();
        if let Ok(mut parts) = url.path_segments_mut() {
            parts.pop_if_empty().extend(path);
        }
        query.iter().for_each(|(name, value)| _ = url.query_pairs_mut().append_pair(name, value));
        url
    }

    async fn send(
        &self,
        method: Method,
        url: &Url,
        (header, value): (reqwest::header::HeaderName, &str),
        body: Vec<u8>,
    ) -> Result<Reply, HttpError> {
        let token = self.credentials.token().await.map_err(HttpError::Permanent)?;
        let request =
            client()?.request(method, url.clone()).bearer_auth(token).header(header, value);
        let response =
            request.header(reqwest::header::CONTENT_LENGTH, body.len()).body(body).send().await?;
        self.has_answered.store(true, Relaxed);
        let pause = asked_pause(&response);
        let note = [LOCATION, RANGE]
            .iter()
            .find_map(|name| Some(response.headers().get(name)?.to_str().ok()?.to_owned()));
        let reply = Reply {
            status: response.status(),
            note,
            body: serde_json::from_slice(&response.bytes().await?).unwrap_or_default(),
        };
        let is_transient = matches!(reply.status.as_u16(), 408 | 429 | 500 | 502..=504)
            || reply.reason().is_some_and(|reason| TRANSIENT_REASONS.contains(&reason));
        if is_transient {
            Err(HttpError::Transient(reply.error_message(), pause))
        } else {
            Ok(reply)
        }
    }

    /// Backs off after a transient error. It returns a permanent error, or a transient one that has
    /// outlasted the deadline.
    async fn back_off(&self, error: HttpError, retries: &mut RetryState) -> Result<(), HttpError> {
        let HttpError::Transient(cause, asked) = error else { return Err(error) };
        let is_late = retries.first.get_or_insert_with(Instant::now).elapsed() > RETRY_DEADLINE;
        if is_late || (retries.count >= RETRIES && !self.has_answered.load(Relaxed)) {
            return Err(HttpError::Permanent(format!("{cause}, in {} tries", retries.count + 1)));
        }
        let pause = asked.unwrap_or_else(|| backoff(retries.count));
        tokio::time::sleep(pause.clamp(FIRST_PAUSE, LONGEST_PAUSE)).await;
        retries.count += 1;
        Ok(())
    }

    /// A `GET`, or with a body a `POST`.
    pub async fn call(&self, url: &Url, body: Option<&Value>) -> Result<Reply, HttpError> {
        let (method, body) = body.map_or((Method::GET, Vec::new()), |body| {
            (Method::POST, body.to_string().into_bytes())
        });
        let mut retries = RetryState::default();
        loop {
            let header = (CONTENT_TYPE, "application/json");
            match self.send(method.clone(), url, header, body.clone()).await {
                Ok(reply) => return Ok(reply),
                Err(error) => self.back_off(error, &mut retries).await?,
            }
        }
    }

    /// Starts the job with the bytes of `file`, in a resumable upload. Gives the reply that ends it.
    pub async fn upload(
        &self,
        project: &str,
        job: &Value,
        file: &Arc<StoredFile>,
    ) -> Result<Reply, HttpError> {
        let start = self.url(
            &["upload", "bigquery", "v2", "projects", project, "jobs"],
            &[("uploadType", "resumable")],
        );
        for _ in 0..RETRIES {
            let begun = self.call(&start, Some(job)).await?;
            if !begun.status.is_success() {
                return Ok(begun);
            }
            // The token and the rows go wherever this says.
            let session = begun
                .note
                .and_then(|address| start.join(&address).ok())
                .filter(|session| session.origin() == start.origin());
            let session = session.ok_or_else(|| {
                HttpError::Permanent("BigQuery gave no address of its own to upload to".to_owned())
            })?;
            let ended = self.send_chunks(&session, file).await?;
            if !matches!(ended.status, StatusCode::NOT_FOUND | StatusCode::GONE) {
                return Ok(ended);
            }
        }
        Err(HttpError::Transient("BigQuery lost the upload".to_owned(), None))
    }

    async fn send_chunks(&self, session: &Url, file: &StoredFile) -> Result<Reply, HttpError> {
        let size = file.size;
        let mut position = 0;
        let mut retries = RetryState::default();
        // After a failure any part of a chunk may have arrived, so the server is asked.
        let mut must_ask = false;
        loop {
            let (range, chunk) = if must_ask {
                (format!("bytes */{size}"), Vec::new())
            } else {
                let chunk = file.read(position..position + CHUNK_BYTES).await;
                let chunk =
                    chunk.map_err(|cause| HttpError::Permanent(cause.message().into_owned()))?;
                (format!("bytes {position}-{}/{size}", position + chunk.len() as u64 - 1), chunk)
            };
            let reply = match self.send(Method::PUT, session, (CONTENT_RANGE, &range), chunk).await
            {
                Ok(reply) if reply.status == StatusCode::PERMANENT_REDIRECT => reply,
                Ok(reply) => return Ok(reply),
                Err(error) => {
                    self.back_off(error, &mut retries).await?;
                    must_ask = true;
                    continue;
                }
            };
            let last = reply.note.and_then(|range| range.rsplit('-').next()?.parse::<u64>().ok());
            let next = last.map_or(0, |last| last.saturating_add(1)).min(size - 1);
            if next > position {
                retries = RetryState::default();
            } else if !must_ask {
                let stalled = HttpError::Transient("the upload makes no progress".to_owned(), None);
                self.back_off(stalled, &mut retries).await?;
            }
            position = next;
            must_ask = false;
        }
    }
}
