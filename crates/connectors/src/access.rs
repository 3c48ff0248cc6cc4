//! A service's address, and the credentials that are sent to it and to no other host.

use std::sync::Arc;

use craton_storage::google::keeps_secrets;
use reqwest::header::{AUTHORIZATION, HeaderName, HeaderValue};
use reqwest::{Client, Method, RequestBuilder};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::earth_engine_login::FoundCredentials;
use crate::options::Options;

/// Enough that a long read survives a third of its requests failing.
const DEFAULT_RETRIES: u32 = 12;
const DEFAULT_TIMEOUT_SECONDS: u64 = 120;

/// A shorter value in a URL's query is assumed not to be a secret, and so is left in messages.
const SHORTEST_SECRET: usize = 6;

/// A URL that can be serialized.
#[derive(Clone, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Address(pub Url);

impl TryFrom<String> for Address {
    type Error = url::ParseError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

impl From<Address> for String {
    fn from(address: Address) -> Self {
        address.0.into()
    }
}

/// How a token is presented.
#[derive(Clone, Serialize, Deserialize)]
pub enum AuthScheme {
    Bearer,
    /// In Esri's own header, which leaves `Authorization` to a web server in front.
    Esri,
    /// A Google bearer token, with the project that is billed. If no token is given, each process
    /// finds its own.
    Google(String),
}

/// The limits on concurrency, retries and time for a service's requests.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Limits {
    pub concurrency: usize,
    pub requests_per_second: Option<f64>,
    pub retries: u32,
    /// The read timeout, in seconds.
    pub timeout: u64,
}

impl Limits {
    /// The limits of one of `parts` readers that are together to keep within these.
    pub fn share(self, part: usize, parts: usize) -> Self {
        let concurrency = self.concurrency / parts + usize::from(part < self.concurrency % parts);
        let requests_per_second = self.requests_per_second.map(|rate| rate / parts as f64);
        Self { concurrency, requests_per_second, ..self }
    }
}

/// The address, credentials and limits of one service. It has no `Debug`, since it holds secrets.
#[derive(Clone, Serialize, Deserialize)]
pub struct Access {
    /// The address as it was given, with any user and password but no query.
    home: Address,
    /// The address's query, which may hold a key and so goes with each request.
    query_parameters: Vec<(String, String)>,
    token: Option<String>,
    scheme: AuthScheme,
    pub limits: Limits,
    /// The words, in lower case, by which the service says that a reply would be too large.
    pub too_large: Vec<String>,
    #[serde(skip)]
    found: Arc<FoundCredentials>,
}

impl Access {
    /// The parameters that are `dropped` from the address's query are those that requests set.
    pub fn new(
        address: &str,
        dropped: &[&str],
        scheme: AuthScheme,
        options: &Options,
        default_concurrency: usize,
    ) -> Result<Self, String> {
        let mut home =
            Url::parse(address).map_err(|cause| format!("the address is no URL: {cause}"))?;
        if !matches!(home.scheme(), "http" | "https") {
            return Err("the address must start with https:// or http://".to_owned());
        }
        let has_token = options.token.is_some() || matches!(scheme, AuthScheme::Google(_));
        if (has_token || home.password().is_some()) && !keeps_secrets(&home) {
            return Err("credentials need https, unless the server is on this machine".to_owned());
        }
        let is_kept = |name: &str| !dropped.iter().any(|other| name.eq_ignore_ascii_case(other));
        let query_parameters =
            home.query_pairs().into_owned().filter(|(name, _)| is_kept(name)).collect();
        home.set_query(None);
        home.set_fragment(None);
        let limits = Limits {
            concurrency: options.concurrency.unwrap_or(default_concurrency),
            requests_per_second: None,
            retries: options.retries.unwrap_or(DEFAULT_RETRIES),
            timeout: options.timeout.unwrap_or(DEFAULT_TIMEOUT_SECONDS),
        };
        let token = options.token.clone();
        let too_large = Vec::new();
        let found = Arc::default();
        Ok(Self { home: Address(home), query_parameters, token, scheme, limits, too_large, found })
    }

    /// The address without secrets, or a slash at the end.
    pub fn url(&self) -> Url {
        let mut url = url_under(&self.home.0, &[]);
        let _ = (url.set_username(""), url.set_password(None));
        url
    }

    /// Takes `part` off the end of the address, if it is there.
    pub fn strip(&mut self, part: &str) {
        let url = self.url();
        let path = url.path().strip_suffix(part).and_then(|path| path.strip_suffix('/'));
        self.home.0.set_path(path.unwrap_or(url.path()));
    }

    /// The names in the address's query.
    pub fn query_names(&self) -> impl Iterator<Item = &str> {
        self.query_parameters.iter().map(|(name, _)| name.as_str())
    }

    fn is_home(&self, url: &Url) -> bool {
        let home = &self.home.0;
        let is_upgrade = url.scheme() == "https" && url.port().or(home.port()).is_none();
        url.origin() == home.origin() || (is_upgrade && url.host() == home.host())
    }

    /// A request to `url`, and the token in it. One to another host has no credentials, even those
    /// that the service itself has put in the link.
    pub async fn request(
        &self,
        client: &Client,
        method: Method,
        mut url: Url,
    ) -> Result<(RequestBuilder, Option<String>), String> {
        if !self.is_home(&url) {
            let is_secret = |value: &str| self.secrets().any(|secret| value.contains(secret));
            let mut pairs: Vec<_> = url.query_pairs().into_owned().collect();
            if pairs
                .extract_if(.., |pair| is_secret(&pair.1) || self.query_parameters.contains(pair))
                .count()
                > 0
            {
                url.query_pairs_mut().clear().extend_pairs(pairs);
            }
            let _ = (url.set_username(""), url.set_password(None));
            return Ok((client.request(method, url), None));
        }
        let present: Vec<_> = url.query_pairs().map(|(name, _)| name.into_owned()).collect();
        for (name, value) in
            self.query_parameters.iter().filter(|(name, _)| !present.contains(name))
        {
            url.query_pairs_mut().append_pair(name, value);
        }
        // The HTTP client turns the user and password into basic authentication.
        let _ =
            (url.set_username(self.home.0.username()), url.set_password(self.home.0.password()));
        let mut request = client.request(method, url);
        let mut token = self.token.clone();
        let mut header = AUTHORIZATION;
        match &self.scheme {
            AuthScheme::Bearer => {}
            AuthScheme::Esri => header = HeaderName::from_static("x-esri-authorization"),
            AuthScheme::Google(project) => {
                request = request.header("x-goog-user-project", project);
                if token.is_none() {
                    token = Some(self.found.token().await?);
                }
            }
        }
        if let Some(token) = &token {
            let mut value = HeaderValue::try_from(format!("Bearer {token}"))
                .map_err(|_| "the token cannot go in a header")?;
            value.set_sensitive(true);
            request = request.header(header, value);
        }
        Ok((request, token))
    }

    /// Ensures that a token which was `rejected` is not used again. Returns false if no other can
    /// be had.
    pub async fn renew(&self, rejected: &str) -> bool {
        let is_found = self.token.is_none();
        if is_found {
            self.found.forget(rejected).await;
        }
        is_found
    }

    fn secrets(&self) -> impl Iterator<Item = &str> {
        let query_parameters = self.query_parameters.iter().map(|(_, value)| value.as_str());
        let query_parameters = query_parameters.filter(|value| value.len() >= SHORTEST_SECRET);
        query_parameters.chain(self.token.as_deref()).chain(self.home.0.password())
    }

    /// A server's message, with the secrets that it was sent redacted.
    pub fn redact(&self, said: &str, token: Option<&str>) -> String {
        self.secrets().chain(token).fold(said.to_owned(), |text, secret| {
            let escaped: String = url::form_urlencoded::byte_serialize(secret.as_bytes()).collect();
            text.replace(secret, "***").replace(&escaped, "***")
        })
    }
}

/// The address of `path` under `url`. Each part is escaped.
pub fn url_under(url: &Url, path: &[&str]) -> Url {
    let mut url = url.clone();
    if let Ok(mut parts) = url.path_segments_mut() {
        parts.pop_if_empty().extend(path);
    }
    url
}
