//! Listening for connections.

use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use craton::Session;
use craton_types::AccessPolicy;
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
    folder: PathBuf,
}

impl Server {
    /// Listens. Each connection will get a sibling of `session` that is confined to the folder.
    ///
    /// The GDAL drivers that its clients may not use are removed from the whole process, for good.
    pub async fn bind(session: Session, options: ServerOptions) -> io::Result<Self> {
        let ServerOptions { address, folder, .. } = &options;
        if options.tls.is_none() && !address.ip().is_loopback() {
            return Err(io::Error::other(format!(
                "{address} can be reached from other machines, so it needs TLS\n\
                 help: give --certificate and --key, or listen on 127.0.0.1"
            )));
        }
        let about = |subject: String| move |cause| io::Error::other(format!("{subject}: {cause}"));
        let access = AccessPolicy::confined_to(folder, options.allows_writes)
            .map_err(about(format!("cannot serve {}", folder.display())))?;
        let session = session.sibling_with(access.clone()).map_err(io::Error::other)?;
        let authenticator = Arc::new(Authenticator::new(session, &options)?);
        let listener = TcpListener::bind(address).await;
        let listener = listener.map_err(about(format!("cannot listen on {address}")))?;
        craton_storage::confinement::remove_refused_drivers(&access);
        let folder = access.folder().unwrap_or(folder).to_owned();
        Ok(Self { listener, authenticator, folder })
    }

    /// The absolute path of the folder that it serves.
    pub fn folder(&self) -> &Path {
        &self.folder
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
