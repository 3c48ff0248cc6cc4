//! The options that every command shares, and the threads that it runs on.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use craton::{Session, TransactionState, parse_size};
use craton_types::{Executor, network};
use datafusion::error::DataFusionError;
use futures::future::BoxFuture;

use crate::console::{self, Console};
use crate::error::CommandError;
use crate::signals::StopSignal;

/// When a command ends or is stopped, its tasks get this long to remove their staged files.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_millis(700);
const MAX_THREADS: u16 = 1024;

/// Where a command itself runs.
#[derive(Clone, Copy)]
pub enum Threads {
    /// On the same threads as its queries.
    Query,
    /// On the network's threads, which no query can hold up.
    Network,
}

impl Threads {
    /// Starts `work`. Dropping the future of its outcome stops it.
    fn spawn<T: Send + 'static>(
        self,
        executor: &Executor,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<BoxFuture<'static, Result<T, DataFusionError>>, DataFusionError> {
        Ok(match self {
            Self::Query => executor.begin()?.into_task(work),
            Self::Network => network::spawn(work)?,
        })
    }
}

#[derive(Args)]
#[command(next_help_heading = "Engine options")]
pub struct EngineOptions {
    /// Keep tables and views in this database, which is created if need be
    #[arg(long, global = true, value_name = "FILE")]
    database: Option<PathBuf>,

    /// Where a new database keeps its data: a folder or an object store's URL [default: FILE.files]
    #[arg(long, global = true, value_name = "FOLDER", requires = "database")]
    data_path: Option<String>,

    /// Threads to run on [default: one for each core]
    #[arg(long, global = true, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=i64::from(MAX_THREADS)))]
    threads: Option<u16>,

    /// Memory for joins, sorts and aggregates, such as 512MB or 2GB [default: 75% of the memory]
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    memory_limit: Option<usize>,

    /// Where to test points against polygons [default: auto]
    #[arg(long, global = true, value_parser = ["auto", "cpu", "gpu"], ignore_case = true)]
    device: Option<String>,

    /// Run on the cluster whose scheduler is at this URL
    #[arg(long, global = true, value_name = "URL")]
    pub cluster: Option<String>,

    /// The folder of a cluster's certificates, made by `craton certificates`
    #[arg(long, global = true, value_name = "FOLDER")]
    pub tls: Option<PathBuf>,

    /// Show no progress and no notes
    #[arg(short, long, global = true)]
    quiet: bool,
}

impl EngineOptions {
    /// Runs `command` in a new session, on no more threads than were asked for.
    pub fn run<F>(self, command: impl FnOnce(Session, Console) -> F) -> Result<(), CommandError>
    where
        F: Future<Output = Result<(), CommandError>> + Send + 'static,
    {
        self.run_until(StopSignal::ALL, Threads::Query, command)
    }

    /// Like [`Self::run`], but only `signals` stop the command. It handles any others itself.
    pub fn run_until<F>(
        self,
        signals: &[StopSignal],
        threads: Threads,
        command: impl FnOnce(Session, Console) -> F,
    ) -> Result<(), CommandError>
    where
        F: Future<Output = Result<(), CommandError>> + Send + 'static,
    {
        let mut session = Session::builder();
        if let Some(threads) = self.threads.and_then(|threads| NonZeroUsize::new(threads.into())) {
            session = session.threads(threads);
        }
        if let Some(bytes) = self.memory_limit {
            session = session.memory_limit(bytes);
        }
        if let Some(path) = &self.database {
            session = session.database(path);
        }
        if let Some(address) = &self.data_path {
            session = session.data_path(address);
        }
        if let Some(device) = &self.device {
            session = session.setting("device", device);
        }
        if let Some(url) = &self.cluster {
            session = session.cluster(url);
        }
        if let Some(folder) = &self.tls {
            session = session.tls(folder);
        }
        let spawn_error = |cause| CommandError::Other(format!("cannot start threads: {cause}"));
        // The main thread waits for signals, since every worker thread may be inside one long call.
        let signal_runtime = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .map_err(spawn_error)?;
        let session = session.build()?;
        let executor = session.executor();
        let disk = Arc::downgrade(&session.datafusion().runtime_env().disk_manager);
        let outcome = signal_runtime.block_on(async {
            let stop = StopSignal::first_of(signals).map_err(CommandError::other)?;
            let work = command(session.clone(), Console::new(session.clone(), self.quiet));
            let task = threads.spawn(&executor, work).map_err(craton::Error::from)?;
            tokio::select! {
                outcome = task => outcome.map_err(craton::Error::from)?,
                signal = stop => Err(CommandError::Stopped(signal)),
            }
        });
        if outcome.is_ok() && session.transaction_state() != TransactionState::Idle {
            console::print_message(
                "warning",
                "the transaction had no COMMIT, so it was rolled back",
            );
        }
        // This removes the files that an unfinished transaction has written.
        let _ = session.rollback();
        executor.shut_down(SHUTDOWN_TIMEOUT);
        // A thread that is still inside such a call ends with the process, and never runs the destructors
        // that would remove its staged files and spill files.
        craton_storage::staging::discard_all();
        for folder in disk.upgrade().iter().flat_map(|disk| disk.temp_dir_paths()) {
            let _ = std::fs::remove_dir_all(folder);
        }
        outcome
    }
}
