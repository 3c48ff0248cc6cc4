//! Finding the credentials, endpoint and region for an S3 bucket.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use datafusion::common::{Result, plan_datafusion_err, plan_err};
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, RetryConfig};
use url::Url;

use super::{TIMEOUT, is_set, retries, variable};
use crate::http;

const GLOBAL_ENDPOINT: &str = "https://s3.amazonaws.com";
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(10);
/// How long to remember that the machine has no instance role.
const NO_ROLE_TTL: Duration = Duration::from_secs(60);
/// The settings by which a profile names an identity other than that of its access keys.
const OTHER_IDENTITIES: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

/// Configures a client for the bucket of `url`. Credentials come from the environment, then the
/// profile in AWS's files, then the machine's role. With none of these, requests are anonymous,
/// which a public bucket allows.
pub(super) async fn s3(url: &Url) -> Result<AmazonS3Builder> {
    let bucket = url.host_str().unwrap_or_default();
    let mut builder = AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retries())
        .with_config(Key::Client(ClientConfigKey::Timeout), TIMEOUT);
    if is_set("AWS_NO_SIGN_REQUEST") {
        builder = builder.with_skip_signature(true);
    }
    if variable("AWS_REQUEST_PAYER").is_some_and(|payer| payer.eq_ignore_ascii_case("requester")) {
        builder = builder.with_request_payer(true);
    }
    let is_anonymous = is_set("AWS_NO_SIGN_REQUEST") || is_set("AWS_SKIP_SIGNATURE");
    let mut profile = aws_profile()?;
    if is_anonymous || builder.get_config_value(&Key::AccessKeyId).is_some() {
        profile.retain(|name, _| !name.starts_with("aws_"));
    } else {
        check_identity(&profile)?;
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
    if !is_anonymous && !has_identity(&builder).await {
        builder = builder.with_skip_signature(true);
    }
    let endpoint = variable("AWS_ENDPOINT_URL_S3").or(builder.get_config_value(&Key::Endpoint));
    // S3 serves a bucket only through the bucket's own region, whichever the user has configured.
    if (endpoint.is_none() || builder.get_config_value(&Key::Region).is_none())
        && let Some(region) =
            region_of(bucket, endpoint.as_deref().unwrap_or(GLOBAL_ENDPOINT)).await
    {
        builder = builder.with_region(region);
    }
    if let Some(endpoint) = endpoint {
        builder = builder.with_allow_http(endpoint.starts_with("http:")).with_endpoint(endpoint);
    }
    Ok(builder)
}

/// Asks S3 for a bucket's region, which it names in every response, even a denial. The bucket goes
/// in the path, since no certificate covers a host name made from a bucket name with a dot.
async fn region_of(bucket: &str, endpoint: &str) -> Option<String> {
    let url = format!("{}/{bucket}", endpoint.trim_end_matches('/'));
    let request = http::client().ok()?.head(url).timeout(LOOKUP_TIMEOUT);
    let response = request.send().await.ok()?;
    Some(response.headers().get("x-amz-bucket-region")?.to_str().ok()?.to_owned())
}

/// Whether any credentials are configured, or else the machine has an instance role.
async fn has_identity(builder: &AmazonS3Builder) -> bool {
    static FOUND_NO_ROLE: Mutex<Option<Instant>> = Mutex::new(None);
    let found_no_role = || FOUND_NO_ROLE.lock().unwrap_or_else(PoisonError::into_inner);
    let sources = [
        Key::AccessKeyId,
        Key::SecretAccessKey,
        Key::WebIdentityTokenFile,
        Key::ContainerCredentialsRelativeUri,
        Key::ContainerCredentialsFullUri,
    ];
    if sources.iter().any(|key| builder.get_config_value(key).is_some()) {
        return true;
    }
    let is_known = found_no_role().is_some_and(|moment| moment.elapsed() < NO_ROLE_TTL);
    if is_known || is_set("AWS_EC2_METADATA_DISABLED") {
        return false;
    }
    let quick = builder.clone().with_retry(RetryConfig { max_retries: 1, ..retries() });
    // The caller builds the client again, and reports the invalid setting.
    let Ok(store) = quick.build() else { return true };
    let answer = tokio::time::timeout(LOOKUP_TIMEOUT, store.credentials().get_credential()).await;
    let has_role = matches!(answer, Ok(Ok(_)));
    *found_no_role() = (!has_role).then(Instant::now);
    has_role
}

/// Refuses a profile that needs single sign-on, a role or a credential process. Those are
/// unsupported, and going on would act as a different identity.
fn check_identity(profile: &HashMap<String, String>) -> Result<()> {
    let chosen = variable("AWS_PROFILE");
    let needs_key = chosen.is_some() || profile.contains_key("credential_process");
    let lacks_key = needs_key && !profile.contains_key("aws_access_key_id");
    if lacks_key || OTHER_IDENTITIES.iter().any(|name| profile.contains_key(*name)) {
        return plan_err!(
            "the AWS profile {} has no access key for the identity that it names\n\
             help: run eval \"$(aws configure export-credentials --format env)\", \
             or set AWS_NO_SIGN_REQUEST=yes for a public bucket",
            chosen.as_deref().unwrap_or("default")
        );
    }
    Ok(())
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
    Ok(settings)
}
