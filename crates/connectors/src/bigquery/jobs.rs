//! A table, and the load jobs that fill it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use craton_storage::StoredFile;
use craton_storage::http::{FIRST_PAUSE, HttpError, RETRIES, backoff, with_retries};
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::error::DataFusionError;
use reqwest::StatusCode;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, sleep_until};
use url::Url;

use super::client::{Client, Reply};

/// A table takes this many updates in this time.
const BURST: (usize, Duration) = (5, Duration::from_secs(10));
const LONGEST_POLL: Duration = Duration::from_secs(10);
/// A job that has failed for one of these is tried again under a new id.
const TRANSIENT_REASONS: [&str; 6] = [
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

/// A job that has put its rows in the table.
pub(super) struct Loaded {
    pub job: String,
    pub rows: u64,
}

pub(super) struct Jobs {
    client: Arc<Client>,
    /// The project that runs the jobs.
    pub project: String,
    /// The table's project, dataset and name.
    pub path: [String; 3],
    location: Option<String>,
    /// When the table was created. One that was dropped and made again has had none of the old jobs.
    pub created: String,
    starts: VecDeque<Instant>,
}

pub(super) fn load_error(cause: HttpError) -> DataFusionError {
    exec_datafusion_err!("{cause}")
}

/// The project, dataset and name in `project.dataset.table`.
pub(super) fn table_path(table: &str) -> Result<[String; 3]> {
    let parts = table.trim_matches('`').rsplitn(3, ['.', ':']).filter(|part| !part.is_empty());
    let [name, dataset, project] = parts.collect::<Vec<_>>()[..] else {
        return plan_err!("{table} is not of the form project.dataset.table");
    };
    Ok([project, dataset, name].map(str::to_owned))
}

impl Jobs {
    /// Finds the table at `path`, or creates it with `fields`.
    pub async fn open(
        client: Arc<Client>,
        project: String,
        path: [String; 3],
        fields: &Value,
    ) -> Result<Self> {
        let created = String::new();
        let mut jobs =
            Self { client, project, path, location: None, created, starts: VecDeque::new() };
        let mut found = jobs.get(&[], &[]).await?;
        if found.status == StatusCode::NOT_FOUND {
            let mut new = json!({"tableReference": jobs.reference(), "schema": {"fields": fields}});
            if let Some(geography) =
                fields.as_array().into_iter().flatten().find(|field| field["type"] == "GEOGRAPHY")
            {
                new["clustering"] = json!({"fields": [geography["name"]]});
            }
            found = jobs
                .client
                .call(&jobs.tables_url(&[], &[]), Some(&new))
                .await
                .map_err(load_error)?;
            if found.status == StatusCode::CONFLICT {
                found = jobs.get(&[], &[]).await?;
            }
            jobs.starts.push_back(Instant::now());
        }
        let about = found.accepted().map_err(load_error)?;
        jobs.location = about["location"].as_str().map(str::to_owned);
        jobs.created = about["creationTime"].as_str().unwrap_or_default().to_owned();
        Ok(jobs)
    }

    /// Finds or creates the table `name` of the same dataset.
    pub async fn open_beside(&self, name: String, fields: &Value) -> Result<Self> {
        let [project, dataset, _] = self.path.clone();
        let client = Arc::clone(&self.client);
        Self::open(client, self.project.clone(), [project, dataset, name], fields).await
    }

    pub fn reference(&self) -> Value {
        let [project, dataset, name] = &self.path;
        json!({"projectId": project, "datasetId": dataset, "tableId": name})
    }

    fn tables_url(&self, below: &[&str], query: &[(&str, &str)]) -> Url {
        let [project, dataset, _] = self.path.each_ref().map(String::as_str);
        let tables = ["bigquery", "v2", "projects", project, "datasets", dataset, "tables"];
        self.client.url(&[&tables[..], below].concat(), query)
    }

    /// Fetches the table's metadata, or a resource `below` it.
    pub async fn get(&self, below: &[&str], query: &[(&str, &str)]) -> Result<Reply> {
        let url = self.tables_url(&[&[self.path[2].as_str()][..], below].concat(), query);
        self.client.call(&url, None).await.map_err(load_error)
    }

    pub async fn has_rows(&self) -> Result<bool> {
        let about = self.get(&[], &[]).await?.accepted().map_err(load_error)?;
        Ok(about["numRows"].as_str().is_some_and(|rows| rows != "0"))
    }

    /// The job of `project` that has loaded `batch`, or else the number of those that have failed to.
    ///
    /// The jobs of a batch have the ids `BATCH_0`, `BATCH_1` and so on, and each is started only once
    /// the one before it has failed. This waits for one that is running.
    pub async fn outcome(&self, project: &str, batch: &str) -> Result<Result<Loaded, u32>> {
        let mut attempt = 0;
        loop {
            let id = format!("{batch}_{attempt}");
            if self.find(project, &id).await.map_err(load_error)?.is_none() {
                return Ok(Err(attempt));
            }
            if let Ok(loaded) = self.wait_for(project, &id).await.map_err(load_error)? {
                return Ok(Ok(loaded));
            }
            attempt += 1;
        }
    }

    /// Ensures that `batch` is in the table, making its `payload` only if need be. Also gives
    /// whether another run had loaded it.
    pub async fn load(
        &mut self,
        batch: &str,
        load: &Value,
        payload: impl Future<Output = Result<Payload>>,
    ) -> Result<(Loaded, bool)> {
        let failed_before = match self.outcome(&self.project, batch).await? {
            Ok(loaded) => return Ok((loaded, true)),
            Err(count) => count,
        };
        let payload = payload.await?;
        let mut retries = 0;
        loop {
            let id = format!("{batch}_{}", failed_before + retries);
            self.start(&id, load, &payload).await.map_err(load_error)?;
            let error = match self.wait_for(&self.project, &id).await.map_err(load_error)? {
                Ok(loaded) => return Ok((loaded, false)),
                Err(error) => error,
            };
            let is_transient = TRANSIENT_REASONS.iter().any(|reason| error["reason"] == *reason);
            if retries == RETRIES || !is_transient {
                let message = error["message"].as_str().unwrap_or("it gave no reason");
                return exec_err!("job {id} failed: {message}");
            }
            sleep(backoff(retries)).await;
            retries += 1;
        }
    }

    async fn find(&self, project: &str, id: &str) -> Result<Option<Value>, HttpError> {
        let location: Vec<_> =
            self.location.iter().map(|location| ("location", location.as_str())).collect();
        let url = self.client.url(&["bigquery", "v2", "projects", project, "jobs", id], &location);
        let reply = self.client.call(&url, None).await?;
        (reply.status != StatusCode::NOT_FOUND).then(|| reply.accepted()).transpose()
    }

    async fn start(&mut self, id: &str, load: &Value, payload: &Payload) -> Result<(), HttpError> {
        if self.starts.len() == BURST.0
            && let Some(oldest) = self.starts.pop_front()
        {
            sleep_until(oldest + BURST.1).await;
        }
        let mut load = load.clone();
        load["destinationTable"] = self.reference();
        load["createDisposition"] = "CREATE_NEVER".into();
        load["writeDisposition"] = "WRITE_APPEND".into();
        if let Payload::Stored(uris) = payload {
            load["sourceUris"] = uris.clone().into();
        }
        let job = json!({"jobReference": {"projectId": self.project, "jobId": id, "location": self.location}, "configuration": {"load": load}});
        let reply = match payload {
            Payload::Upload(file) => self.client.upload(&self.project, &job, file).await?,
            Payload::Stored(_) => {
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

    /// What the job has loaded once it has ended, or its `errorResult`.
    async fn wait_for(&self, project: &str, id: &str) -> Result<Result<Loaded, Value>, HttpError> {
        let mut pause = FIRST_PAUSE;
        loop {
            // A job that has just been started may not be found yet.
            let not_found = || HttpError::Transient(format!("job {id} cannot be found"), None);
            let job =
                with_retries(|| async { self.find(project, id).await?.ok_or_else(not_found) })
                    .await?;
            if job["status"]["state"] == "DONE" {
                let error = &job["status"]["errorResult"];
                if !error.is_null() {
                    return Ok(Err(error.clone()));
                }
                let rows = job["statistics"]["load"]["outputRows"].as_str();
                let rows = rows.and_then(|rows| rows.parse().ok()).unwrap_or(0);
                return Ok(Ok(Loaded { job: id.to_owned(), rows }));
            }
            sleep(pause).await;
            pause = LONGEST_POLL.min(pause * 3 / 2);
        }
    }
}
