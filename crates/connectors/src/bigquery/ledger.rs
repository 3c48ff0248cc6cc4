//! The record of which files are in a table. It is a table too, in the same dataset.
//!
//! It is a write-ahead log. A batch's files are recorded before its job starts, and again with the
//! job's id once that has succeeded. So if a run dies between the two, the next knows which jobs to
//! ask about.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use craton_storage::{SourceFile, StoredFile};
use craton_types::AccessPolicy;
use datafusion::common::{Result, exec_datafusion_err, exec_err};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::identity::{Identity, hash_of};
use super::jobs::{Jobs, Loaded, Payload, load_error};

/// The fields of an [`Entry`], each of which is a column of text.
const COLUMNS: [&str; 11] = [
    "address",
    "name",
    "layer",
    "version",
    "digest",
    "table_created",
    "project",
    "batch",
    "recorded",
    "job",
    "batch_rows",
];
/// BigQuery forgets a job after six months.
const JOB_MEMORY: Duration = Duration::from_secs(180 * 86_400);

/// One file of one batch.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    #[serde(flatten)]
    pub file: Identity,
    table_created: String,
    /// The project that runs the batch's jobs.
    project: String,
    /// What the ids of those jobs start with.
    pub batch: String,
    /// In seconds since 1970.
    recorded: String,
    /// The job that has loaded the batch. It is empty in the entry that comes before the job.
    pub job: String,
    pub batch_rows: String,
}

pub(super) struct Ledger {
    jobs: Jobs,
    /// The entries of the table as it is now, and not of one that was dropped.
    entries: Vec<Entry>,
    /// How many of them BigQuery has.
    saved: usize,
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()
}

fn fields() -> Value {
    COLUMNS.iter().map(|name| json!({"name": name, "type": "STRING"})).collect()
}

impl Ledger {
    /// Reads the ledger of `table`, which is created if need be.
    pub async fn open(table: &Jobs) -> Result<Self> {
        let name = format!("_craton_{}", table.path[2].replace('$', "_"));
        let jobs = table.open_beside(name, &fields()).await?;
        let mut entries = Vec::new();
        let mut token: Option<String> = None;
        loop {
            let query: Vec<_> = token.iter().map(|token| ("pageToken", token.as_str())).collect();
            let page = jobs.get(&["data"], &query).await?.accepted().map_err(load_error)?;
            for row in page["rows"].as_array().into_iter().flatten() {
                let cell = |(index, name): (usize, &&str)| {
                    ((*name).to_owned(), row["f"][index]["v"].clone())
                };
                let cells: Map<String, Value> = COLUMNS.iter().enumerate().map(cell).collect();
                let entry: Entry = serde_json::from_value(cells.into()).map_err(|_| {
                    exec_datafusion_err!("the table {} is no ledger of Craton's", jobs.path[2])
                })?;
                entries.extend((entry.table_created == table.created).then_some(entry));
            }
            token = page["pageToken"].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            if token.is_none() {
                return Ok(Self { jobs, saved: entries.len(), entries });
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub async fn identify(&self, sources: &[SourceFile], layer: &str) -> Result<Vec<Identity>> {
        let mut digests = HashMap::new();
        for Entry { file, .. } in &self.entries {
            digests.insert((file.address.as_str(), file.version.as_str()), file.digest.as_str());
        }
        let mut files = Vec::new();
        for source in sources {
            files.push(Identity::of(source, layer, &digests).await?);
        }
        Ok(files)
    }

    /// Finds what became of the batches that may hold one of `files`, and whose end was not recorded.
    pub async fn settle(&mut self, files: &[Identity], table: &Jobs) -> Result<()> {
        let open = self.open_batches(files);
        for (batch, first) in open {
            let recorded = Duration::from_secs(first.recorded.parse().unwrap_or(0));
            match table.outcome(&first.project, &batch).await? {
                Ok(loaded) => self.note_loaded(&batch, &loaded),
                Err(_) if now().saturating_sub(recorded) > JOB_MEMORY => {
                    return exec_err!(
                        "a load of {} was stopped over six months ago, and BigQuery no longer knows whether it ended\n\
                         help: drop the table to load it afresh, or leave the file out",
                        first.file.address
                    );
                }
                Err(_) => {}
            }
        }
        Ok(())
    }

    /// One entry of each batch that [`settle`](Self::settle) must ask about.
    fn open_batches(&self, files: &[Identity]) -> BTreeMap<String, Entry> {
        let names: HashSet<&str> = files.iter().map(|file| file.name.as_str()).collect();
        let mut loaded = HashSet::new();
        for Entry { file, .. } in self.entries.iter().filter(|entry| !entry.job.is_empty()) {
            loaded.insert((&file.address, &file.layer));
        }
        let mut open = BTreeMap::new();
        for entry in &self.entries {
            let file = &entry.file;
            if names.contains(file.name.as_str()) && !loaded.contains(&(&file.address, &file.layer))
            {
                open.insert(entry.batch.clone(), entry.clone());
            }
        }
        open
    }

    /// For each of `files`, the entry that shows it to be in the table, if it is.
    ///
    /// A file that has other contents than were loaded from its address is an error.
    pub fn find(&self, files: &[Identity]) -> Result<Vec<Option<Entry>>> {
        let addresses: HashSet<&String> = files.iter().map(|file| &file.address).collect();
        let mut by_address = HashMap::new();
        let mut moved = HashMap::new();
        for entry in self.entries.iter().filter(|entry| !entry.job.is_empty()) {
            let file = &entry.file;
            by_address.insert((&file.address, &file.layer), entry);
            if !addresses.contains(&file.address) {
                moved.insert((&file.name, &file.layer, &file.digest), entry);
            }
        }
        let mut found = Vec::new();
        for file in files {
            let at_address = by_address.get(&(&file.address, &file.layer)).copied();
            if at_address.is_some_and(|entry| entry.file.digest != file.digest) {
                return exec_err!(
                    "{} has changed since it was loaded, and its old rows are still in the table\n\
                     help: drop the table to load it afresh, or rename the file if all its rows are new",
                    file.address
                );
            }
            let elsewhere = moved.get(&(&file.name, &file.layer, &file.digest)).copied();
            found.push(at_address.or(elsewhere).cloned());
        }
        Ok(found)
    }

    /// Whether an earlier run had set out to load all of `files`.
    pub fn expects(&self, files: &[&Identity]) -> bool {
        let mut expected = HashSet::new();
        for Entry { file, .. } in &self.entries {
            expected.insert((&file.name, &file.layer, &file.digest));
        }
        files.iter().all(|file| expected.contains(&(&file.name, &file.layer, &file.digest)))
    }

    /// Notes that jobs of `table` are about to load `files` as `batch`.
    pub fn note_planned(&mut self, batch: &str, files: &[&Identity], table: &Jobs) {
        if self.entries.iter().any(|entry| entry.batch == batch) {
            return;
        }
        self.entries.extend(files.iter().map(|file| Entry {
            file: (*file).clone(),
            table_created: table.created.clone(),
            project: table.project.clone(),
            batch: batch.to_owned(),
            recorded: now().as_secs().to_string(),
            job: String::new(),
            batch_rows: String::new(),
        }));
    }

    pub fn note_loaded(&mut self, batch: &str, loaded: &Loaded) {
        let planned = self.entries.iter().filter(|entry| entry.batch == batch);
        let ended = planned.map(|entry| Entry {
            recorded: now().as_secs().to_string(),
            job: loaded.job.clone(),
            batch_rows: loaded.rows.to_string(),
            ..entry.clone()
        });
        let ended: Vec<Entry> = ended.collect();
        self.entries.extend(ended);
    }

    /// Sends BigQuery what has been noted, in one job.
    pub async fn save(&mut self) -> Result<()> {
        let lines: String =
            self.entries[self.saved..].iter().map(|entry| format!("{}\n", json!(entry))).collect();
        if lines.is_empty() {
            return Ok(());
        }
        let batch = format!("craton_ledger_{}", hash_of(&format!("{} {lines}", self.jobs.created)));
        let folder = Arc::new(craton_storage::ScratchFolder::new()?);
        let path = folder.path().join("ledger.jsonl");
        std::fs::write(&path, lines)?;
        let payload = Payload::Upload(Arc::new(StoredFile::on_disk(
            &path,
            Some(folder),
            &AccessPolicy::UNRESTRICTED,
        )?));
        let load =
            json!({"sourceFormat": "NEWLINE_DELIMITED_JSON", "schema": {"fields": fields()}});
        self.jobs.load(&batch, &load, std::future::ready(Ok(payload))).await?;
        self.saved = self.entries.len();
        Ok(())
    }
}
