//! The settings of a server.

use std::net::SocketAddr;
use std::path::PathBuf;

/// The settings of a [`Server`](crate::Server). It has no `Debug`, because it holds the password.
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
