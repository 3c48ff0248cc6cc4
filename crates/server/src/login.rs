//! Logging in: from a new socket to a client that has given the password.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use async_trait::async_trait;
use craton::Session;
use futures::{SinkExt, StreamExt};
use pgwire::api::auth::sasl::SASLAuthStartupHandler;
use pgwire::api::auth::sasl::scram::{SCRAM_ITERATIONS, ScramAuth, gen_salted_password};
use pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use pgwire::api::{ClientInfo, ConnectionHandle, ConnectionManager, PgWireConnectionState};
use pgwire::error::{PgWireError, PgWireResult};
use pgwire::messages::{PgWireBackendMessage, PgWireFrontendMessage};
use pgwire::tokio::server::{MaybeTls, PgWireMessageServerCodec, negotiate_tls};
use rand::distr::{Alphanumeric, SampleString};
use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ServerConfig, crypto};
use tokio_util::codec::Framed;

use crate::backend::Backend;
use crate::catalog::Shared;
use crate::error::{Result, ServerError};
use crate::options::{ServerOptions, TlsFiles};
use crate::settings::{DATE_STYLE, SERVER_VERSION};

const MAX_CLIENTS: usize = 100;
const LOGIN_TIMEOUT: Duration = Duration::from_secs(30);
/// No message of a login is longer, and a stranger must not make the server buffer one that is.
const MAX_LOGIN_BYTES: usize = 16 << 10;

pub type Socket = Framed<MaybeTls, PgWireMessageServerCodec<()>>;

/// A password of about 140 bits.
pub fn random_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), 24)
}

/// Negotiates TLS, checks the password, and limits the number of clients.
pub struct Authenticator {
    session: Session,
    shared: Arc<Shared>,
    password: Arc<OnePassword>,
    tls: Option<TlsAcceptor>,
    cancellations: Arc<ConnectionManager>,
    permits: Arc<Semaphore>,
}

/// A connection that has logged in.
pub struct Client {
    pub socket: Socket,
    pub backend: Backend,
    /// The handle by which another connection cancels this one's statement.
    pub handle: Arc<ConnectionHandle>,
    pub permit: OwnedSemaphorePermit,
}

/// The salted hash of the password that every user has.
#[derive(Debug)]
struct OnePassword(Password);

#[async_trait]
impl AuthSource for OnePassword {
    async fn get_password(&self, _: &LoginInfo) -> PgWireResult<Password> {
        Ok(self.0.clone())
    }
}

impl Authenticator {
    pub fn new(session: Session, options: &ServerOptions) -> io::Result<Self> {
        if options.password.is_empty() {
            return Err(io::Error::other(
                "the password is empty\nhelp: give none to have one made",
            ));
        }
        let salt = rand::random::<[u8; 16]>().to_vec();
        let hash = gen_salted_password(&options.password, &salt, SCRAM_ITERATIONS);
        Ok(Self {
            shared: Arc::new(Shared::new(session.clone())),
            session,
            password: Arc::new(OnePassword(Password::new(Some(salt), hash))),
            tls: options.tls.as_ref().map(|files| acceptor(files, &options.folder)).transpose()?,
            cancellations: Arc::default(),
            permits: Arc::new(Semaphore::new(MAX_CLIENTS)),
        })
    }

    /// Logs a client in. It gives `None` if the client fails, is too slow, or came only to cancel
    /// another's statement.
    pub async fn admit(&self, socket: TcpStream) -> Option<Client> {
        let login = async {
            let mut socket = negotiate_tls(socket, self.tls.clone()).await.ok()??;
            match self.authenticate(&mut socket).await {
                Ok(true) => {}
                Ok(false) => return None,
                Err(error) => return reject(socket, error).await,
            }
            let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() else {
                return reject(socket, too_many_clients()).await;
            };
            let handle = socket.session_extensions().get::<Arc<ConnectionHandle>>()?;
            match self.session.sibling() {
                Ok(session) => {
                    let backend =
                        Backend::new(session, Arc::clone(&self.shared), socket.metadata());
                    Some(Client { socket, backend, handle: Arc::clone(&*handle), permit })
                }
                Err(error) => reject(socket, error.into()).await,
            }
        };
        tokio::time::timeout(LOGIN_TIMEOUT, login).await.ok()?
    }

    async fn authenticate(&self, socket: &mut Socket) -> Result<bool> {
        let mut parameters = DefaultServerParameterProvider::default();
        parameters.server_version = SERVER_VERSION.to_owned();
        parameters.date_style = DATE_STYLE.to_owned();
        parameters.is_superuser = false;
        let scram = SASLAuthStartupHandler::new(Arc::new(parameters))
            .with_scram(ScramAuth::new(Arc::clone(&self.password) as _))
            .with_connection_manager(Arc::clone(&self.cancellations));
        while !matches!(socket.state(), PgWireConnectionState::ReadyForQuery) {
            let next = std::future::poll_fn(|context| match socket.poll_next_unpin(context) {
                Poll::Pending if socket.read_buffer().len() > MAX_LOGIN_BYTES => Poll::Ready(None),
                polled => polled,
            });
            match next.await.transpose()? {
                // Most clients send this without TLS, whatever their own connection uses.
                Some(PgWireFrontendMessage::CancelRequest(request)) => {
                    self.cancellations.cancel(request.pid, &request.secret_key).await;
                    return Ok(false);
                }
                Some(_) if self.tls.is_some() && !socket.is_secure() => {
                    return Err(ServerError::fatal(
                        "28000",
                        "this server needs TLS\nhelp: set sslmode",
                    ));
                }
                Some(_) if self.permits.available_permits() == 0 => return Err(too_many_clients()),
                Some(
                    message @ (PgWireFrontendMessage::Startup(_)
                    | PgWireFrontendMessage::PasswordMessageFamily(_)),
                ) => scram.on_startup(socket, message).await.map_err(|cause| match cause {
                    PgWireError::InvalidPassword(_) => {
                        ServerError::fatal("28P01", "password authentication failed")
                    }
                    other => other.into(),
                })?,
                _ => return Ok(false),
            }
        }
        Ok(true)
    }
}

fn too_many_clients() -> ServerError {
    ServerError::fatal("53300", &format!("the server has {MAX_CLIENTS} clients already"))
}

async fn reject(mut socket: Socket, ServerError(report): ServerError) -> Option<Client> {
    socket.send(PgWireBackendMessage::ErrorResponse((*report).into())).await.ok()?;
    None
}

fn acceptor(TlsFiles { certificate, key }: &TlsFiles, folder: &Path) -> io::Result<TlsAcceptor> {
    let error = |path: &Path, cause: &dyn std::fmt::Display| {
        io::Error::other(format!("{}: {cause}", path.display()))
    };
    let chain = CertificateDer::pem_file_iter(certificate).and_then(Iterator::collect);
    let chain: Vec<_> = chain.map_err(|cause| error(certificate, &cause))?;
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| error(key, &cause))?;
    if folder
        .canonicalize()
        .is_ok_and(|folder| key.canonicalize().is_ok_and(|key| key.starts_with(folder)))
    {
        return Err(error(
            key,
            &"clients could read this key\nhelp: move it out of the served folder",
        ));
    }
    #[allow(deprecated, reason = "the object stores use ring, and one TLS library is enough")]
    let provider = Arc::new(crypto::ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, secret))
        .map_err(|cause| error(certificate, &format!("it cannot be used with its key: {cause}")))?;
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok(TlsAcceptor::from(Arc::new(config)))
}
