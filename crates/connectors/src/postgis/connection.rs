//! One connection to a database, and its errors.

use std::error::Error;
use std::ops::Deref;

use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use rand::seq::SliceRandom;
use tokio_postgres::config::SslMode;
use tokio_postgres::error::SqlState;
use tokio_postgres::{Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::address::{Address, Server};
use super::password_file::password_for;
use super::tls;

/// The parameters that are applied here, and not handed to the client library.
const OWN_PARAMETERS: [&str; 9] = [
    "host",
    "hostaddr",
    "port",
    "passfile",
    "sslmode",
    "sslrootcert",
    "sslcrl",
    "sslcert",
    "sslkey",
];

/// A transaction that sees one state of the database, and in which no statement can change anything.
pub const BEGIN_READING: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY";

/// A connection. Dropping it closes the socket, which rolls back its transaction.
pub struct Connection {
    client: Client,
    _socket: SpawnedTask<()>,
}

impl Deref for Connection {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Connection {
    /// Connects to the first of the address's servers that will do.
    pub async fn open(address: &Address) -> Result<Self> {
        let mut servers = address.servers();
        if address.get("load_balance_hosts") == Some("random") {
            servers.shuffle(&mut rand::rng());
        }
        let mut causes = Vec::new();
        for server in &servers {
            match Self::open_at(address, server).await {
                Ok(connection) => return Ok(connection),
                Err(cause) => causes.push(cause),
            }
        }
        Err(exec_datafusion_err!("cannot connect: {}", causes.join("; ")))
    }

    async fn open_at(address: &Address, server: &Server<'_>) -> Result<Self, String> {
        let mut config = config(address, server).map_err(|cause| with_causes(&cause))?;
        let (use_of_tls, tls) = tls::settings(address).map_err(|cause| cause.to_string())?;
        config.ssl_mode(if server.host.starts_with('/') { SslMode::Disable } else { use_of_tls });
        let mut help =
            "check the user and password, in the address, PGPASSWORD or ~/.pgpass".to_owned();
        if config.get_password().is_none() {
            match password_for(address, server) {
                Ok(Some(password)) => _ = config.password(password),
                Ok(None) => {}
                Err(why_ignored) => help = why_ignored,
            }
        }
        let tls = MakeRustlsConnect::new(tls);
        let mut opened = config.connect(tls.clone()).await;
        if use_of_tls == SslMode::Prefer && opened.as_ref().is_err_and(is_refusal_of_tls) {
            let plain = config.ssl_mode(SslMode::Disable).connect(tls).await;
            opened = plain.or(opened);
        }
        let (client, socket) = opened.map_err(|cause| {
            let is_unreachable = cause.source().is_some_and(|it| it.is::<std::io::Error>());
            let is_wrong_password = cause.code() == Some(&SqlState::INVALID_PASSWORD);
            let may_lack_password =
                config.get_password().is_none() && cause.code().is_none() && !is_unreachable;
            if is_wrong_password || may_lack_password {
                format!("{}\nhelp: {help}", describe(&cause))
            } else {
                describe(&cause)
            }
        })?;
        // The client's calls report a broken socket.
        let socket = SpawnedTask::spawn(async move { _ = socket.await });
        // This has the server stop a statement once its client has gone. Some servers lack the setting.
        _ = client.batch_execute("SET client_connection_check_interval = 500").await;
        Ok(Self { client, _socket: socket })
    }

    /// Runs statements that give no rows.
    pub async fn run(&self, statements: &str) -> Result<()> {
        self.batch_execute(statements).await.map_err(database_error)
    }
}

fn config(address: &Address, server: &Server<'_>) -> Result<Config, tokio_postgres::Error> {
    let location = [("host", server.host), ("hostaddr", server.hostaddr), ("port", server.port)];
    let others = address.parameters().filter(|(name, _)| !OWN_PARAMETERS.contains(name));
    let pairs = location.into_iter().chain(others).filter(|(_, value)| !value.is_empty());
    let quoted = |(name, value): (&str, &str)| {
        format!("{name}='{}' ", value.replace('\\', "\\\\").replace('\'', "\\'"))
    };
    pairs.map(quoted).collect::<String>().parse()
}

/// Whether the handshake failed, or the server admits this client only without TLS.
fn is_refusal_of_tls(error: &tokio_postgres::Error) -> bool {
    let io = error.source().and_then(|cause| cause.downcast_ref::<std::io::Error>());
    io.and_then(std::io::Error::get_ref).is_some_and(|cause| cause.is::<rustls::Error>())
        || error.code() == Some(&SqlState::INVALID_AUTHORIZATION_SPECIFICATION)
}

/// An error of the database or of the connection, as a query's error.
pub fn database_error(error: tokio_postgres::Error) -> DataFusionError {
    DataFusionError::Execution(describe(&error))
}

/// The error with the name of the database or table that it is about before it.
pub fn about(name: &str, error: &DataFusionError) -> DataFusionError {
    exec_datafusion_err!("{name}: {}", error.message())
}

fn describe(error: &tokio_postgres::Error) -> String {
    let Some(reported) = error.as_db_error() else { return with_causes(error) };
    let mut text = reported.message().to_owned();
    for more in [reported.detail(), reported.where_()].into_iter().flatten() {
        text += &format!(" ({})", more.trim_end_matches('.').replace('\n', "; "));
    }
    text.extend(reported.hint().map(|hint| format!("\nhelp: {hint}")));
    text
}

fn with_causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
