//! Runs each file of `tests/sql` in a session of its own, with `tests/data` as working directory.

use sqllogictest::{AsyncDB, DBOutput, DefaultColumnType, Runner};

use crate::cluster::Cluster;
use crate::support::{root, session, try_run};

struct Database(craton::Session);

/// An error with its help, so that a test can expect either.
#[derive(Debug)]
struct Report(String);

impl std::fmt::Display for Report {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Report {}

#[async_trait::async_trait]
impl AsyncDB for Database {
    type Error = Report;
    type ColumnType = DefaultColumnType;

    async fn run(&mut self, sql: &str) -> Result<DBOutput<DefaultColumnType>, Report> {
        let rows = try_run(&self.0, sql).await.map_err(|error| {
            Report(
                error
                    .help()
                    .map_or_else(|| error.to_string(), |help| format!("{error} help: {help}")),
            )
        })?;
        if !sql.trim_start().get(..6).is_some_and(|verb| ["CREATE", "INSERT"].contains(&verb)) {
            let types = vec![DefaultColumnType::Any; rows.first().map_or(0, Vec::len)];
            return Ok(DBOutput::Rows { types, rows });
        }
        Ok(DBOutput::StatementComplete(0))
    }

    async fn shutdown(&mut self) {}
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files_pass() {
    run_files(&[""], session).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files_pass_on_a_cluster() {
    let cluster = Cluster::start();
    run_files(&[""], || cluster.session()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sql_files_that_change_tables_pass_in_a_database() {
    let folder = tempfile::tempdir().unwrap();
    let opened = std::sync::atomic::AtomicUsize::new(0);
    let session = || {
        let number = opened.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
        let path = folder.path().join(format!("{number}.ducklake"));
        craton::Session::builder().database(path).build().unwrap()
    };
    run_files(&["changes", "alterations", "numbers_columns"], session).await;
}

/// Runs the files whose names contain one of `names`. `SLT=name` picks among those in the same way.
async fn run_files(names: &[&str], session: impl Fn() -> craton::Session) {
    // Every other test uses absolute paths.
    std::env::set_current_dir(root().join("tests/data")).unwrap();
    let only = std::env::var("SLT").unwrap_or_default();
    let mut files = 0;
    let mut failures = Vec::new();
    for entry in std::fs::read_dir("../sql").unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_name().unwrap().to_string_lossy();
        if !name.contains(&only) || !names.iter().any(|wanted| name.contains(wanted)) {
            continue;
        }
        let mut runner = Runner::new(|| async { Ok(Database(session())) });
        for record in sqllogictest::parse_file(&path).unwrap() {
            failures.extend(
                runner.run_async(record).await.err().map(|error| error.display(false).to_string()),
            );
        }
        files += 1;
    }
    assert!(files > 0, "no file was run");
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
