//! Google's credentials, through Google's own library.

use google_cloud_auth::build_errors::Error as BuildError;
use google_cloud_auth::credentials::{AccessTokenCredentials, Builder, user_account};
use url::Url;

/// A source of access tokens.
pub struct GoogleCredentials(AccessTokenCredentials);

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error);
    format!(
        "no Google credentials: {root}\nhelp: run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS"
    )
}

impl GoogleCredentials {
    /// The Application Default Credentials.
    pub fn find(scopes: &[&str]) -> Result<Self, String> {
        let builder = Builder::default().with_scopes(scopes.iter().copied());
        Self::new(|| builder.build_access_token_credentials())
    }

    /// A user's credentials, from an object with a client's id and secret and a refresh token.
    pub fn of_user(mut user: serde_json::Map<String, serde_json::Value>) -> Result<Self, String> {
        user.insert("type".into(), "authorized_user".into());
        Self::new(|| user_account::Builder::new(user.into()).build_access_token_credentials())
    }

    fn new(
        build: impl FnOnce() -> Result<AccessTokenCredentials, BuildError>,
    ) -> Result<Self, String> {
        // This fails only if the program has already chosen a provider, which serves as well.
        #[allow(deprecated, reason = "the object stores use ring, and one TLS library is enough")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        build().map(Self).map_err(|cause| describe(&cause))
    }

    /// An unexpired access token. The library refreshes it as needed.
    pub async fn token(&self) -> Result<String, String> {
        self.0.access_token().await.map(|access| access.token).map_err(|cause| describe(&cause))
    }
}

/// The contents of the file of Application Default Credentials, if there is one that can be read.
pub fn default_google_credentials() -> Option<serde_json::Value> {
    let path = match std::env::var_os("GOOGLE_APPLICATION_CREDENTIALS") {
        Some(path) => path.into(),
        None => std::env::home_dir()?.join(".config/gcloud/application_default_credentials.json"),
    };
    serde_json::from_slice(&std::fs::read(path).ok()?).ok()
}

/// Whether what is sent to `url` is safe from eavesdroppers: it uses TLS, or stays on this machine.
pub fn keeps_secrets(url: &Url) -> bool {
    let is_loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    url.scheme() == "https" || (url.scheme() == "http" && is_loopback)
}
