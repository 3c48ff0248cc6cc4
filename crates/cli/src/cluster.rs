//! The commands that make a cluster.

use std::net::SocketAddr;
use std::path::PathBuf;

use clap::Subcommand;
use craton::cluster::{Identity, Scheduler, Worker, write_certificates};
use futures::FutureExt;

use crate::engine::{EngineOptions, Threads};
use crate::error::CommandError;
use crate::signals::StopSignal;

#[derive(Subcommand)]
pub enum ClusterCommand {
    /// Run the scheduler of a cluster
    Scheduler {
        /// The address to listen on. Any but loopback needs --tls
        #[arg(long, value_name = "IP:PORT", default_value = "127.0.0.1:50050")]
        listen: SocketAddr,
    },
    /// Run a worker of a cluster
    Worker {
        /// The scheduler's URL
        #[arg(long, value_name = "URL", default_value = "http://127.0.0.1:50050")]
        scheduler: String,
        /// The address to listen on [default: a free port, on the address that reaches the scheduler]
        #[arg(long, value_name = "IP:PORT")]
        listen: Option<SocketAddr>,
    },
    /// Make the certificates by which the members of a cluster know each other
    Certificates {
        /// A new folder, to be copied to every machine and named with --tls
        folder: PathBuf,
    },
}

impl ClusterCommand {
    pub fn run(self, engine: EngineOptions) -> Result<(), CommandError> {
        if engine.cluster.is_some() {
            return Err(CommandError::Other(
                "--cluster is for clients\nhelp: a worker takes --scheduler".to_owned(),
            ));
        }
        let tls = engine.tls.clone();
        let identity = move || Identity::read(tls.as_deref()).map_err(craton::Error::from);
        engine.run_until(&[], Threads::Network, |session, mut console| async move {
            let outcome = match self {
                Self::Certificates { folder } => write_certificates(&folder),
                Self::Scheduler { listen } => {
                    let stop = stop_signal()?;
                    let scheduler = Scheduler::listen(listen, &identity()?)
                        .await
                        .map_err(craton::Error::from)?;
                    console.note("listening", scheduler.url());
                    console.log_queries();
                    tokio::select! {
                        outcome = scheduler.run() => outcome,
                        () = stop => Ok(()),
                    }
                }
                Self::Worker { scheduler, listen } => {
                    let worker = Worker {
                        scheduler,
                        listen,
                        identity: identity()?,
                        state: session.datafusion().state(),
                    };
                    console.log_queries();
                    let on_ready =
                        |address: SocketAddr| console.note("listening", &address.to_string());
                    worker.run(on_ready, stop_signal()?).await
                }
            };
            Ok(outcome.map_err(craton::Error::from)?)
        })
    }
}

/// A future that ends at the first SIGINT or SIGTERM.
fn stop_signal() -> Result<impl Future<Output = ()>, CommandError> {
    Ok(StopSignal::first_of(StopSignal::ALL).map_err(CommandError::other)?.map(drop))
}
