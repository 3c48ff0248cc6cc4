//! Connecting to an object store with the credentials that its own tools would find.

mod aws;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use datafusion::common::{Result, plan_datafusion_err, plan_err};
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::client::SpawnedReqwestConnector;
use object_store::gcp::{GcpCredential, GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ClientConfigKey, CredentialProvider, ObjectStore, RetryConfig};
use url::Url;

use crate::google::{GoogleCredentials, default_google_credentials};
use crate::http::{FIRST_PAUSE, RETRIES};
use crate::redact::shown;

const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";

/// The store whose root is `url`.
pub(super) async fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let name = shown(url.as_str());
    if url.password().is_some() {
        return plan_err!(
            "{name}: credentials do not go in the URL\nhelp: put them in the environment"
        );
    }
    let http = || craton_types::network::runtime().map(SpawnedReqwestConnector::new);
    let store: object_store::Result<Arc<dyn ObjectStore>> = match url.scheme() {
        "s3" | "s3a" => aws::s3(url)
            .await?
            .with_http_connector(http()?)
            .build()
            .map(|store| Arc::new(store) as _),
        "gs" | "gcs" => {
            gcs(url)?.with_http_connector(http()?).build().map(|store| Arc::new(store) as _)
        }
        "az" | "azure" | "abfs" | "abfss" => {
            azure(url).with_http_connector(http()?).build().map(|store| Arc::new(store) as _)
        }
        "hdfs" | "viewfs" => HdfsObjectStoreBuilder::new()
            .with_url(url.as_str())
            .build()
            .map(|store| Arc::new(store) as _),
        scheme => {
            return plan_err!(
                "{scheme}:// is no known kind of location\n\
                 help: the kinds are file, http, https, s3, gs, az, abfss and hdfs"
            );
        }
    };
    store.map_err(|cause| plan_datafusion_err!("{name}: {cause}"))
}

/// Whether a store's error says that it refused the credentials. The text is matched, since the
/// errors of a listing have no kind that tells.
pub(super) fn is_denial(error: &str) -> bool {
    error.contains("403 Forbidden") || error.contains("401 Unauthorized")
}

/// The line of help for a denial by the store at `root`.
pub(super) fn help(root: &str) -> &'static str {
    match root.split(':').next() {
        Some("s3" | "s3a") => {
            "\nhelp: check the path and the AWS credentials; set AWS_NO_SIGN_REQUEST=yes for a public \
             bucket, or AWS_REQUEST_PAYER=requester for one whose readers pay"
        }
        Some("gs" | "gcs") => {
            "\nhelp: check the path and the Google credentials, or set GS_NO_SIGN_REQUEST=yes for a public bucket"
        }
        Some("hdfs" | "viewfs") => "",
        _ => {
            "\nhelp: check the path and the Azure credentials, or set AZURE_NO_SIGN_REQUEST=yes for a public container"
        }
    }
}

/// Whether a variable is set to any of the words for true that GDAL takes.
fn is_set(name: &str) -> bool {
    let value = variable(name).unwrap_or_default();
    ["yes", "true", "on", "1"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn retries() -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: FIRST_PAUSE, ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: RETRIES as usize, retry_timeout: Duration::from_secs(180) }
}

/// The timeout of a request. The library's default of 30 s is too short for a large part on a slow
/// line.
const TIMEOUT: &str = "10min";

fn gcs(url: &Url) -> Result<GoogleCloudStorageBuilder> {
    use GoogleConfigKey as Key;
    let mut builder = GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(url.host_str().unwrap_or_default())
        .with_retry(retries())
        .with_config(Key::Client(ClientConfigKey::Timeout), TIMEOUT);
    if is_set("GS_NO_SIGN_REQUEST") {
        builder = builder.with_config(Key::SkipSignature, "true");
    }
    let keys = [Key::ServiceAccount, Key::ServiceAccountKey];
    let has_account = keys.iter().any(|key| builder.get_config_value(key).is_some());
    // The store's own client knows only these two types of default credentials.
    let is_other_type = default_google_credentials()
        .is_some_and(|file| file["type"] != "service_account" && file["type"] != "authorized_user");
    if is_other_type && !has_account {
        let found = GoogleCredentials::find(&[GOOGLE_SCOPE])
            .map_err(|cause| plan_datafusion_err!("{}: {cause}", shown(url.as_str())))?;
        builder = builder.with_credentials(Arc::new(GoogleTokens(found)));
    }
    Ok(builder)
}

/// Tokens for Cloud Storage from Google's own library.
struct GoogleTokens(GoogleCredentials);

impl std::fmt::Debug for GoogleTokens {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("GoogleTokens")
    }
}

#[async_trait]
impl CredentialProvider for GoogleTokens {
    type Credential = GcpCredential;

    async fn get_credential(&self) -> object_store::Result<Arc<GcpCredential>> {
        match self.0.token().await {
            Ok(bearer) => Ok(Arc::new(GcpCredential { bearer })),
            Err(cause) => Err(object_store::Error::Generic { store: "GCS", source: cause.into() }),
        }
    }
}

fn azure(url: &Url) -> MicrosoftAzureBuilder {
    use AzureConfigKey as Key;
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_url(url.as_str())
        .with_retry(retries())
        .with_config(Key::Client(ClientConfigKey::Timeout), TIMEOUT);
    if is_set("AZURE_NO_SIGN_REQUEST") {
        builder = builder.with_config(Key::SkipSignature, "true");
    }
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    let setting = |name: &str| {
        let mut settings = connection.split(';').filter_map(|setting| setting.split_once('='));
        settings
            .find(|(own, _)| own.trim().eq_ignore_ascii_case(name))
            .map(|(_, value)| value.trim())
    };
    for (name, key) in [
        ("AccountName", Key::AccountName),
        ("AccountKey", Key::AccessKey),
        ("SharedAccessSignature", Key::SasKey),
        ("UseDevelopmentStorage", Key::UseEmulator),
    ] {
        if let Some(value) = setting(name) {
            builder = builder.with_config(key, value);
        }
    }
    // A URL that names its account has its own host, which the suffix must not override.
    let by_suffix = || {
        if !url.username().is_empty() {
            return None;
        }
        let account = setting("AccountName")?;
        let protocol = setting("DefaultEndpointsProtocol").unwrap_or("https");
        Some(format!("{protocol}://{account}.blob.{}", setting("EndpointSuffix")?))
    };
    let given = builder.get_config_value(&Key::Endpoint);
    let endpoint = setting("BlobEndpoint").map(str::to_owned);
    if let Some(endpoint) = endpoint.or_else(|| if given.is_none() { by_suffix() } else { None }) {
        builder = builder.with_allow_http(endpoint.starts_with("http:")).with_endpoint(endpoint);
    }
    builder
}
