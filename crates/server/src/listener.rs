//! Listening for connections.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use craton::Session;
use tokio::net::TcpListener;

use crate::connection;
use crate::login::Authenticator;
use crate::options::ServerOptions;

/// The pause after a connection could not be accepted, as when the process is out of files.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// A server that is listening.
pub struct Server {
    listener: TcpListener,
    authenticator: Arc<Authenticator>,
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
        let authenticator = Arc::new(Authenticator::new(session, &options)?);
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(about(format!("cannot listen on {address}")))?;
        craton_storage::confinement::confine(folder, options.allows_writes)
            .map_err(about(format!("cannot serve {}", folder.display())))?;
        Ok(Self { listener, authenticator })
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
            let authenticator = Arc::clone(&self.authenticator);
            tokio::spawn(async move {
                if let Some(client) = authenticator.admit(socket).await {
                    connection::serve(client).await;
                }
            });
        }
    }
}
