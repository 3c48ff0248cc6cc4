//! ArcGIS Hub's download links, whose files are made on request.

use std::time::{Duration, Instant};

use craton_storage::http::backoff;
use craton_types::AccessPolicy;
use datafusion::common::{Result, plan_datafusion_err};
use url::Url;

use crate::access::{Access, AuthScheme};
use crate::client::{Client, FetchResult, Request};
use crate::options::Options;

const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

/// Whether `address` is a link of the form `https://HOST/api/download/v1/items/ID/FORMAT`.
pub(crate) fn is_hub_link(address: &str) -> bool {
    Url::parse(address).is_ok_and(|url| {
        let parts: Vec<&str> = url.path().split('/').collect();
        url.scheme().starts_with("http")
            && matches!(parts[..], [.., "api", "download", "v1", "items", _, _])
    })
}

/// The address of the file behind a Hub link, once Hub has made it. Any other path stays as it is.
pub async fn resolve_download(path: &str, policy: &AccessPolicy) -> Result<String> {
    if !is_hub_link(path) {
        return Ok(path.to_owned());
    }
    let dropped = ["redirect", "trackCacheUpdate"];
    let access = Access::new(path, &dropped, AuthScheme::Esri, &Options::default(), 1)
        .map_err(|cause| plan_datafusion_err!("ArcGIS Hub: {cause}"))?;
    let client = Client::new(&access, access.limits, policy)?;
    wait_for_file(&client).await.map_err(|error| error.into_error(access.url().as_str()))
}

async fn wait_for_file(client: &Client) -> FetchResult<String> {
    let start = Instant::now();
    let mut polls = 0;
    loop {
        let mut url = client.access.url();
        url.query_pairs_mut().append_pair("redirect", "false");
        if polls > 0 {
            url.query_pairs_mut().append_pair("trackCacheUpdate", "true");
        }
        // Waiting and failure both come as 200 or as 202, so the body decides.
        let reply = client.json(Request::get(url.clone())).await?;
        match (reply["status"].as_str(), reply["resultUrl"].as_str()) {
            (Some(status @ ("Failed" | "CompletedWithErrors")), _) => {
                return Err(format!("Hub could not make the file: its status is {status}").into());
            }
            (_, Some(link)) => {
                let file =
                    url.join(link).ok().filter(|file| matches!(file.scheme(), "http" | "https"));
                return Ok(file.ok_or("Hub's link to the file is no web address")?.into());
            }
            (None, None) => return Err("Hub's reply has neither a status nor a file".into()),
            (Some(_), None) if start.elapsed() > LONGEST_WAIT => {
                let minutes = LONGEST_WAIT.as_secs() / 60;
                return Err(format!(
                    "Hub has not made the file in {minutes} minutes\n\
                     help: try again later, or read the layer itself with arcgis(...)"
                )
                .into());
            }
            (Some(_), None) => tokio::time::sleep(backoff(polls).min(LONGEST_PAUSE)).await,
        }
        polls += 1;
    }
}
