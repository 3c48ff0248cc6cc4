//! Connecting to an object store with the credentials that its own tools would find.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use hdfs_native_object_store::HdfsObjectStoreBuilder;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey, resolve_bucket_region};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::{BackoffConfig, ClientConfigKey, ClientOptions, ObjectStore, RetryConfig};
use url::Url;

use super::http::{FIRST_PAUSE, RETRIES};
use super::shown;

/// The store whose root is `url`.
pub(super) async fn connect(url: &Url) -> Result<Arc<dyn ObjectStore>> {
    let name = shown(url.as_str());
    if url.password().is_some() {
        return plan_err!(
            "{name}: credentials do not go in the URL\nhelp: put them in the environment"
        );
    }
    let store: object_store::Result<Arc<dyn ObjectStore>> = match url.scheme() {
        "s3" | "s3a" => s3(url).await?.build().map(|store| Arc::new(store) as _),
        "gs" | "gcs" => gcs(url).build().map(|store| Arc::new(store) as _),
        "az" | "azure" | "abfs" | "abfss" => azure(url).build().map(|store| Arc::new(store) as _),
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

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn retries() -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: FIRST_PAUSE, ..BackoffConfig::default() };
    RetryConfig { backoff, max_retries: RETRIES as usize, retry_timeout: Duration::from_secs(180) }
}

/// The library's own limit of 30 s is too short for a large part on a slow line.
const TIMEOUT: &str = "10min";

/// The environment comes first, then the profile in AWS's files, then the machine's role.
async fn s3(url: &Url) -> Result<AmazonS3Builder> {
    use AmazonS3ConfigKey as Key;
    let bucket = url.host_str().unwrap_or_default();
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries())
        .with_config(Key::Client(ClientConfigKey::Timeout), TIMEOUT);
    let mut profile = aws_profile()?;
    if builder.get_config_value(&Key::AccessKeyId).is_some() {
        profile.retain(|name, _| !name.starts_with("aws_"));
    }
    for (name, key) in [
        ("aws_access_key_id", Key::AccessKeyId),
        ("aws_secret_access_key", Key::SecretAccessKey),
        ("aws_session_token", Key::Token),
        ("region", Key::Region),
        ("endpoint_url", Key::Endpoint),
    ] {
        if let (None, Some(value)) = (builder.get_config_value(&key), profile.get(name)) {
            builder = builder.with_config(key, value);
        }
    }
    if variable("AWS_NO_SIGN_REQUEST").is_some_and(|value| value.eq_ignore_ascii_case("yes")) {
        builder = builder.with_skip_signature(true);
    }
    let endpoint = variable("AWS_ENDPOINT_URL_S3").or(builder.get_config_value(&Key::Endpoint));
    Ok(match endpoint {
        Some(endpoint) => {
            builder.with_allow_http(endpoint.starts_with("http:")).with_endpoint(endpoint)
        }
        // S3 does not serve a bucket through another region.
        None => match resolve_bucket_region(bucket, &ClientOptions::new()).await {
            Ok(region) => builder.with_region(region),
            Err(_) => builder,
        },
    })
}

/// The settings of the chosen profile, from `~/.aws/config` and `~/.aws/credentials`.
fn aws_profile() -> Result<HashMap<String, String>> {
    let chosen = variable("AWS_PROFILE");
    let name = chosen.as_deref().unwrap_or("default");
    let mut settings = HashMap::new();
    for (moved, file) in
        [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")]
    {
        let usual = || Some(std::env::home_dir()?.join(".aws").join(file));
        let Some(path) =
            variable(moved).map(PathBuf::from).or_else(usual).filter(|path| path.exists())
        else {
            continue;
        };
        let sections = ini::Ini::load_from_file_noescape(&path)
            .map_err(|cause| plan_datafusion_err!("{}: {cause}", path.display()))?;
        for title in [name.to_owned(), format!("profile {name}")] {
            let entries =
                sections.section(Some(title)).into_iter().flat_map(|section| section.iter());
            settings.extend(entries.map(|(key, value)| (key.to_owned(), value.to_owned())));
        }
    }
    // Going on would act as another identity than the one that was asked for.
    if chosen.is_some()
        && !settings.contains_key("aws_access_key_id")
        && variable("AWS_ACCESS_KEY_ID").is_none()
    {
        return plan_err!(
            "the AWS profile {name} has no access key\n\
             help: for single sign-on or a role, run eval \"$(aws configure export-credentials --format env)\""
        );
    }
    Ok(settings)
}

fn gcs(url: &Url) -> GoogleCloudStorageBuilder {
    GoogleCloudStorageBuilder::from_env()
        .with_bucket_name(url.host_str().unwrap_or_default())
        .with_retry(retries())
        .with_config(object_store::gcp::GoogleConfigKey::Client(ClientConfigKey::Timeout), TIMEOUT)
}

fn azure(url: &Url) -> MicrosoftAzureBuilder {
    use AzureConfigKey as Key;
    let mut builder = MicrosoftAzureBuilder::from_env()
        .with_url(url.as_str())
        .with_retry(retries())
        .with_config(Key::Client(ClientConfigKey::Timeout), TIMEOUT);
    let connection = variable("AZURE_STORAGE_CONNECTION_STRING").unwrap_or_default();
    for (name, value) in connection.split(';').filter_map(|setting| setting.split_once('=')) {
        builder = match name {
            "AccountName" => builder.with_config(Key::AccountName, value),
            "AccountKey" => builder.with_config(Key::AccessKey, value),
            "SharedAccessSignature" => builder.with_config(Key::SasKey, value),
            "BlobEndpoint" => builder
                .with_allow_http(value.starts_with("http:"))
                .with_config(Key::Endpoint, value),
            _ => builder,
        };
    }
    builder
}
