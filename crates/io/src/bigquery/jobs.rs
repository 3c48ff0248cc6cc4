//! The table, and the load jobs that fill it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::error::DataFusionError;
use reqwest::StatusCode;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::time::{Instant, sleep, sleep_until};

use super::BigQueryLoad;
use super::client::Client;
use crate::location::StoredFile;
use crate::location::http::{FIRST_PAUSE, Failure, RETRIES, with_retries};

const ENDPOINT: &str = "https://bigquery.googleapis.com";
/// A table takes this many updates in this time.
const BURST: (usize, Duration) = (5, Duration::from_secs(10));
const LONGEST_POLL: Duration = Duration::from_secs(10);
/// A job that has failed for one of these is tried again under a new id.
const PASSING_REASONS: [&str; 6] = [
    "jobBackendError",
    "jobInternalError",
    "jobRateLimitExceeded",
    "backendError",
    "internalError",
    "rateLimitExceeded",
];

/// The rows of one job.
pub(super) enum Payload {
    /// Files in Cloud Storage.
    Stored(Vec<String>),
    Upload(Arc<StoredFile>),
}

pub(super) struct Jobs {
    client: Client,
    project: String,
    table: Value,
    location: Option<String>,
    /// What the id of each job starts with.
    prefix: String,
    /// Whether the table has rows that must be shown to be this source's.
    needs_proof: bool,
    starts: VecDeque<Instant>,
}

fn fault(cause: Failure) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

impl Jobs {
    /// Finds or creates the table. `hash` has been given the source.
    pub async fn open(load: &BigQueryLoad, fields: &Value, mut hash: Sha256) -> Result<Self> {
        let parts: Vec<&str> = load
            .table
            .trim_matches('`')
            .rsplitn(3, ['.', ':'])
            .filter(|part| !part.is_empty())
            .collect();
        let [name, dataset, project] = parts[..] else {
            return plan_err!("{} is not of the form project.dataset.table", load.table);
        };
        let client = Client::new(load.endpoint.as_deref().unwrap_or(ENDPOINT)).map_err(fault)?;
        let table = json!({"projectId": project, "datasetId": dataset, "tableId": name});
        let path = ["bigquery", "v2", "projects", project, "datasets", dataset, "tables", name];
        let find = || async { client.call(&client.url(&path, &[]), None).await.map_err(fault) };
        let (mut found, mut starts) = (find().await?, VecDeque::new());
        if found.status == StatusCode::NOT_FOUND {
            let mut new = json!({"tableReference": table, "schema": {"fields": fields}});
            if let Some(geography) =
                fields.as_array().into_iter().flatten().find(|field| field["type"] == "GEOGRAPHY")
            {
                new["clustering"] = json!({"fields": [geography["name"]]});
            }
            found = client.call(&client.url(&path[..7], &[]), Some(&new)).await.map_err(fault)?;
            if found.status == StatusCode::CONFLICT {
                found = find().await?;
            }
            starts.push_back(Instant::now());
        }
        let about = found.accepted().map_err(fault)?;
        // A table that was dropped and made again has had none of the old one's jobs.
        hash.update(format!("{table} {}", about["creationTime"]));
        Ok(Self {
            project: load.project.clone().unwrap_or(project.to_owned()),
            location: about["location"].as_str().map(str::to_owned),
            prefix: format!("craton_{}", hex::encode(&hash.finalize()[..16])),
            needs_proof: !load.appends && about["numRows"].as_str().is_some_and(|rows| rows != "0"),
            client,
            table,
            starts,
        })
    }

    /// Sees that batch `number` is in the table, making its `payload` only if need be. Gives the
    /// job's id, its rows, and whether an earlier run had started it.
    pub async fn load(
        &mut self,
        number: usize,
        load: &Value,
        payload: impl Future<Output = Result<Payload>>,
    ) -> Result<(String, u64, bool)> {
        let (mut unmade, mut payload, mut retries) = (Some(payload), None, 0);
        let mut attempt = 0;
        loop {
            let id = format!("{}_{number}_{attempt}", self.prefix);
            let was_started = self.find(&id).await.map_err(fault)?.is_some();
            if !was_started {
                if self.needs_proof {
                    return exec_err!(
                        "the table has rows that did not come from these files as they are now\n\
                         help: name only files that are not in it yet, with --append, or drop the table to load it afresh"
                    );
                }
                if let Some(unmade) = unmade.take() {
                    payload = Some(unmade.await?);
                }
                self.start(&id, load, payload.as_ref()).await.map_err(fault)?;
            }
            let job = self.wait_for(&id).await.map_err(fault)?;
            let failure = &job["status"]["errorResult"];
            if failure.is_null() {
                self.needs_proof = false;
                let rows = job["statistics"]["load"]["outputRows"]
                    .as_str()
                    .and_then(|rows| rows.parse().ok());
                return Ok((id, rows.unwrap_or(0), was_started));
            }
            if !was_started {
                if retries == RETRIES
                    || !PASSING_REASONS.iter().any(|reason| failure["reason"] == *reason)
                {
                    return exec_err!(
                        "job {id} failed: {}",
                        failure["message"].as_str().unwrap_or("it gave no reason")
                    );
                }
                sleep(FIRST_PAUSE * 2_u32.pow(retries)).await;
                retries += 1;
            }
            attempt += 1;
        }
    }

    async fn find(&self, id: &str) -> Result<Option<Value>, Failure> {
        let location: Vec<_> =
            self.location.iter().map(|location| ("location", location.as_str())).collect();
        let reply = self
            .client
            .call(
                &self
                    .client
                    .url(&["bigquery", "v2", "projects", &self.project, "jobs", id], &location),
                None,
            )
            .await?;
        (reply.status != StatusCode::NOT_FOUND).then(|| reply.accepted()).transpose()
    }

    async fn start(
        &mut self,
        id: &str,
        load: &Value,
        payload: Option<&Payload>,
    ) -> Result<(), Failure> {
        if self.starts.len() == BURST.0
            && let Some(oldest) = self.starts.pop_front()
        {
            sleep_until(oldest + BURST.1).await;
        }
        let mut load = load.clone();
        (load["destinationTable"], load["createDisposition"], load["writeDisposition"]) =
            (self.table.clone(), "CREATE_NEVER".into(), "WRITE_APPEND".into());
        if let Some(Payload::Stored(uris)) = payload {
            load["sourceUris"] = uris.clone().into();
        }
        let job = json!({"jobReference": {"projectId": self.project, "jobId": id, "location": self.location}, "configuration": {"load": load}});
        let reply = match payload {
            Some(Payload::Upload(file)) => self.client.upload(&self.project, &job, file).await?,
            _ => {
                self.client
                    .call(
                        &self
                            .client
                            .url(&["bigquery", "v2", "projects", &self.project, "jobs"], &[]),
                        Some(&job),
                    )
                    .await?
            }
        };
        self.starts.push_back(Instant::now());
        // A conflict means that a try whose reply was lost had started it.
        if reply.status == StatusCode::CONFLICT { Ok(()) } else { reply.accepted().map(drop) }
    }

    async fn wait_for(&self, id: &str) -> Result<Value, Failure> {
        let mut pause = FIRST_PAUSE;
        loop {
            // A job that has just been started may not be found yet.
            let unseen = || Failure::Passing(format!("job {id} cannot be found"), None);
            let job = with_retries(|| async { self.find(id).await?.ok_or_else(unseen) }).await?;
            if job["status"]["state"] == "DONE" {
                return Ok(job);
            }
            sleep(pause).await;
            pause = LONGEST_POLL.min(pause * 3 / 2);
        }
    }
}
