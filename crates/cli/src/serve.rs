//! `craton serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};

use clap::Args;
use craton::Session;
use craton_server::{Server, ServerOptions, TlsFiles, random_password};

use crate::console::{self, Console};
use crate::error::CommandError;

const PASSWORD_VARIABLE: &str = "CRATON_PASSWORD";

#[derive(Args)]
pub struct ServeCommand {
    /// The only folder whose files clients can reach. Hidden files and folders are refused
    folder: PathBuf,

    /// Any address but loopback needs --certificate and --key. Port 0 is any free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:5432", value_parser = resolve_address)]
    listen: SocketAddr,

    /// Other users of the machine can see this option, so prefer CRATON_PASSWORD [default: a new one, which is printed]
    #[arg(long)]
    password: Option<String>,

    /// Let clients write and replace files in the folder
    #[arg(long)]
    allow_writes: bool,

    /// The server's certificate chain, in PEM. With it, every client must use TLS
    #[arg(long, value_name = "FILE", requires = "key")]
    certificate: Option<PathBuf>,

    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "certificate")]
    key: Option<PathBuf>,
}

fn resolve_address(text: &str) -> Result<SocketAddr, &'static str> {
    let first = text.to_socket_addrs().ok().and_then(|mut addresses| addresses.next());
    first.ok_or("expected a host and a port, as in 127.0.0.1:5432")
}

impl ServeCommand {
    /// Refuses to serve a folder from which clients could read the cluster's certificates.
    pub fn check_apart_from(&self, certificates: Option<&Path>) -> Result<(), CommandError> {
        let Some(certificates) = certificates else { return Ok(()) };
        let real = |path: &Path| path.canonicalize().ok();
        let paths = real(certificates).zip(real(&self.folder));
        if paths.is_some_and(|(certificates, served)| certificates.starts_with(served)) {
            return Err(CommandError::Other(format!(
                "{}: clients could read the cluster's key\nhelp: move it out of the served folder",
                certificates.display()
            )));
        }
        Ok(())
    }

    pub async fn run(self, session: Session, mut console: Console) -> Result<(), CommandError> {
        let given = self.password.or_else(|| std::env::var(PASSWORD_VARIABLE).ok());
        let password = given.clone().unwrap_or_else(random_password);
        let options = ServerOptions {
            address: self.listen,
            folder: self.folder,
            allows_writes: self.allow_writes,
            password: password.clone(),
            tls: self
                .certificate
                .zip(self.key)
                .map(|(certificate, key)| TlsFiles { certificate, key }),
        };
        let server = Server::bind(session, options).await.map_err(CommandError::other)?;
        let address = server.address().map_err(CommandError::other)?;
        let folder = server.folder();
        if given.is_none() {
            console::print_message("password", &password);
        }
        let access = if self.allow_writes { "to read and write" } else { "read-only" };
        console.note("serving", &format!("{}, {access}", folder.display()));
        console.note("connect", &format!("psql postgresql://{address}/craton"));
        console.log_queries();
        server.run().await;
        Ok(())
    }
}
