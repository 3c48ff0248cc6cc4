//! The PostgreSQL wire protocol.
//!
//! `pgwire` supplies the messages, TLS and SCRAM. The loop over the messages is Craton's own, since
//! that of `pgwire` holds a prepared statement's whole result in memory, and cannot cancel a query
//! once its rows have begun.

mod backend;
mod catalog;
mod command;
mod connection;
mod error;
mod login;
mod numerics;
mod prepared;
mod served;
mod settings;
mod values;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use craton::Session;
use tokio::net::TcpListener;

use crate::login::Gate;

pub use login::random_password;

/// The pause after a connection could not be accepted, as when the process is out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// The settings of a [`Server`]. It has no `Debug`, for it holds the password.
pub struct ServerOptions {
    /// Where to listen. Any address but loopback needs `tls`.
    pub address: SocketAddr,
    /// The only folder whose files clients can reach.
    pub folder: PathBuf,
    /// Whether clients may write files there.
    pub allows_writes: bool,
    /// The password of every user.
    pub password: String,
    /// With these, every connection must use TLS.
    pub tls: Option<TlsFiles>,
}

/// The PEM files by which a server proves its name.
#[derive(Debug)]
pub struct TlsFiles {
    /// Its certificate, then any intermediate ones.
    pub certificate: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// A server that is listening.
pub struct Server {
    listener: TcpListener,
    gate: Arc<Gate>,
}

impl Server {
    /// Listens, and keeps the whole process to the folder for good. Each connection will get a
    /// sibling of `session`.
    pub async fn bind(session: Session, options: ServerOptions) -> io::Result<Self> {
        let ServerOptions { address, folder, .. } = &options;
        if options.tls.is_none() && !address.ip().is_loopback() {
            return Err(io::Error::other(format!(
                "{address} can be reached from other machines, so it needs TLS\n\
                 help: give --certificate and --key, or listen on 127.0.0.1"
            )));
        }
        let about = |subject: String| move |cause| io::Error::other(format!("{subject}: {cause}"));
        let gate = Arc::new(Gate::new(session, &options)?);
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(about(format!("cannot listen on {address}")))?;
        craton_storage::confinement::confine(folder, options.allows_writes)
            .map_err(about(format!("cannot serve {}", folder.display())))?;
        Ok(Self { listener, gate })
    }

    /// Its address, with the port that was chosen if 0 was asked for.
    pub fn address(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Answers clients, and never returns.
    pub async fn run(self) {
        loop {
            let Ok((socket, _)) = self.listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let gate = Arc::clone(&self.gate);
            tokio::spawn(async move {
                if let Some(client) = gate.admit(socket).await {
                    connection::serve(client).await;
                }
            });
        }
    }
}
