//! The options that every command shares, and the runtime that it runs on.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Args;
use craton::{Session, parse_size};

use crate::Failure;
use crate::console::Console;
use crate::signals::Stop;

/// Planning recurses once for each operator of an expression, and generated SQL has thousands.
const STACK_BYTES: usize = 64 << 20;
/// After Ctrl-C, drafts of files get this long to be removed.
const GRACE: Duration = Duration::from_secs(1);
const MAX_THREADS: u16 = 1024;

#[derive(Args)]
#[command(next_help_heading = "Engine options")]
pub struct EngineOptions {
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
    pub fn run<F>(self, command: impl FnOnce(Session, Console) -> F) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        self.run_until(Stop::ALL, command)
    }

    /// Like [`Self::run`], for a command that answers all signals but `stops` itself.
    pub fn run_until<F>(
        self,
        stops: &[Stop],
        command: impl FnOnce(Session, Console) -> F,
    ) -> Result<(), Failure>
    where
        F: Future<Output = Result<(), Failure>> + Send + 'static,
    {
        let mut session = Session::builder();
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        if let Some(threads) = self.threads.and_then(|threads| NonZeroUsize::new(threads.into())) {
            session = session.threads(threads);
            runtime.worker_threads(threads.get());
        }
        if let Some(bytes) = self.memory_limit {
            session = session.memory_limit(bytes);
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
        let no_threads = |cause| Failure::Other(format!("cannot start threads: {cause}"));
        let runtime =
            runtime.thread_stack_size(STACK_BYTES).enable_all().build().map_err(no_threads)?;
        // This thread waits for Ctrl-C, since all the others may be deep in one long call.
        let watch = tokio::runtime::Builder::new_current_thread()
            .enable_io()
            .build()
            .map_err(no_threads)?;
        let session = session.build()?;
        let disk = Arc::downgrade(&session.datafusion().runtime_env().disk_manager);
        let outcome = watch.block_on(async {
            let stop = Stop::first_of(stops)?;
            let task = runtime.spawn(command(session.clone(), Console::new(session, self.quiet)));
            tokio::select! {
                outcome = task => outcome.unwrap_or_else(|cause| Err(Failure::Other(format!("internal error: {cause}")))),
                stop = stop => Err(Failure::Stopped(stop)),
            }
        });
        runtime.shutdown_timeout(GRACE);
        // A thread that is still in its long call holds on to these, and will not live to remove them.
        craton_storage::staging::discard_all();
        for folder in disk.upgrade().iter().flat_map(|disk| disk.temp_dir_paths()) {
            let _ = std::fs::remove_dir_all(folder);
        }
        outcome
    }
}
