//! Google's Application Default Credentials, through Google's own library.

use google_cloud_auth::credentials::{AccessTokenCredentials, Builder};

const SCOPE: &str = "https://www.googleapis.com/auth/bigquery";

pub(super) struct Credentials(AccessTokenCredentials);

fn describe(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |cause| cause.source()).last().unwrap_or(error);
    format!(
        "no Google credentials: {root}\nhelp: run gcloud auth application-default login, or set GOOGLE_APPLICATION_CREDENTIALS"
    )
}

impl Credentials {
    pub fn find() -> Result<Self, String> {
        // It fails only if the program has chosen a provider already, which serves as well.
        #[allow(deprecated, reason = "the object stores use ring, and one TLS library is enough")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        Builder::default()
            .with_scopes([SCOPE])
            .build_access_token_credentials()
            .map(Self)
            .map_err(|cause| describe(&cause))
    }

    /// A token that is still good. The library renews it.
    pub async fn token(&self) -> Result<String, String> {
        self.0.access_token().await.map(|access| access.token).map_err(|cause| describe(&cause))
    }
}
