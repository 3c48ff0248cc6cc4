//! Addresses, and the certificates by which the members of a cluster authenticate each other.

use std::error::Error;
use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use ballista_core::extension::{EndpointOverrideFn, SessionConfigExt};
use ballista_core::utils::{GrpcServerConfig, create_grpc_server};
use datafusion::common::{Result, exec_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::prelude::SessionConfig;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair,
};
use tokio::net::TcpListener;
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Server, ServerTlsConfig};
use url::{Host, Url};

/// The name in every member's certificate, so that one certificate serves at any address.
const MEMBER: &str = "member.craton.invalid";
const FILES: [&str; 3] = ["authority.pem", "member.pem", "member.key"];
const DEFAULT_PORT: u16 = 50050;
pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const NEEDS_TLS: &str =
    "help: run craton certificates FOLDER, copy the folder to each machine, and add --tls FOLDER";

/// Makes a folder of certificates for one cluster. The authority's key is not kept, so no other
/// certificate can ever be made for it.
pub fn write_certificates(folder: &Path) -> Result<()> {
    let texts = make_certificates()
        .map_err(|cause| exec_datafusion_err!("cannot make certificates: {cause}"))?;
    if let Some(name) = FILES.iter().find(|name| folder.join(name).exists()) {
        return plan_err!(
            "{} exists already\nhelp: choose a new folder",
            folder.join(name).display()
        );
    }
    let mut private = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
    private.write(true).create_new(true);
    let write = |(name, text): (&&str, &String)| {
        private.open(folder.join(name))?.write_all(text.as_bytes())
    };
    fs::create_dir_all(folder)
        .and_then(|()| FILES.iter().zip(&texts).try_for_each(write))
        .map_err(|cause| exec_datafusion_err!("cannot write {}: {cause}", folder.display()))
}

fn make_certificates() -> Result<[String; 3], rcgen::Error> {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "Craton cluster authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let mut member = CertificateParams::new([MEMBER.to_owned()])?;
    let key = KeyPair::generate()?;
    member.distinguished_name.push(DnType::CommonName, "Craton cluster member");
    member.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    Ok([authority.pem(), member.signed_by(&key, &authority)?.pem(), key.serialize_pem()])
}

/// How a process proves that it belongs to a cluster. The default proves nothing, and keeps to loopback.
#[derive(Clone, Default)]
pub struct Identity(Option<(Certificate, tonic::transport::Identity)>);

impl Identity {
    /// Reads a folder that [`write_certificates`] made, if one is given.
    pub fn read(folder: Option<&Path>) -> Result<Self> {
        let Some(folder) = folder else { return Ok(Self(None)) };
        let [authority, member, key] = FILES.map(|name| {
            let path = folder.join(name);
            fs::read(&path)
                .map_err(|cause| plan_datafusion_err!("{}: {cause}\n{NEEDS_TLS}", path.display()))
        });
        Ok(Self(Some((
            Certificate::from_pem(authority?),
            tonic::transport::Identity::from_pem(member?, key?),
        ))))
    }

    pub(crate) fn has_tls(&self) -> bool {
        self.0.is_some()
    }

    /// Readies connections to other members.
    pub(crate) fn for_endpoints(&self) -> EndpointOverrideFn {
        let tls = self.0.clone().map(|(authority, own)| {
            ClientTlsConfig::new().ca_certificate(authority).identity(own).domain_name(MEMBER)
        });
        Arc::new(move |endpoint| {
            let endpoint = endpoint
                .connect_timeout(CONNECT_TIMEOUT)
                .http2_keep_alive_interval(RESPONSE_TIMEOUT / 3)
                .keep_alive_timeout(RESPONSE_TIMEOUT);
            Ok(match &tls {
                Some(tls) => endpoint.tls_config(tls.clone())?,
                None => endpoint,
            })
        })
    }

    /// The scheduler at `text`, which is a URL or just a host, with or without a port.
    pub(crate) fn scheduler(&self, text: &str) -> Result<Endpoint> {
        let bad = |cause: &dyn std::fmt::Display| {
            plan_datafusion_err!("{text} is not a scheduler's address: {cause}")
        };
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        // Under a scheme that has no usual port, port 80 or 443 is not dropped.
        let url = Url::parse(&format!("craton://{rest}")).map_err(|cause| bad(&cause))?;
        let host = Host::parse(url.host_str().unwrap_or_default()).map_err(|cause| bad(&cause))?;
        let is_loopback = match &host {
            Host::Domain(name) => name == "localhost",
            Host::Ipv4(address) => address.is_loopback(),
            Host::Ipv6(address) => address.is_loopback(),
        };
        if !["http", "https"].contains(&scheme) {
            return Err(bad(&"it must start with http:// or https://"));
        }
        if !self.has_tls() && (scheme == "https" || !is_loopback) {
            return plan_err!("reaching {text} needs the cluster's certificates\n{NEEDS_TLS}");
        }
        let scheme = if self.has_tls() { "https" } else { "http" };
        let endpoint = Endpoint::from_shared(format!(
            "{scheme}://{host}:{}",
            url.port().unwrap_or(DEFAULT_PORT)
        ));
        let endpoint = endpoint.map_err(|cause| bad(&cause))?.timeout(RESPONSE_TIMEOUT);
        self.for_endpoints()(endpoint).map_err(|cause| bad_certificates(&*cause))
    }

    /// A server and its connections, which turns away whoever lacks the certificate.
    pub(crate) async fn listen(
        &self,
        address: SocketAddr,
    ) -> Result<(Server, TcpIncoming, SocketAddr)> {
        let mut server = create_grpc_server(&GrpcServerConfig::default());
        match self.0.clone() {
            Some((authority, own)) => {
                let tls = ServerTlsConfig::new().identity(own).client_ca_root(authority);
                server = server.tls_config(tls).map_err(|cause| bad_certificates(&cause))?;
            }
            None if address.ip().is_loopback() => {}
            None => return plan_err!("listening on {address} needs certificates\n{NEEDS_TLS}"),
        }
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .map_err(|cause| exec_datafusion_err!("cannot listen on {address}: {cause}"))?;
        let address = listener.local_addr()?;
        Ok((server, TcpIncoming::from(listener).with_nodelay(Some(true)), address))
    }

    /// Ballista's own settings, which are the same for every query.
    pub(crate) fn ballista_config(&self) -> SessionConfig {
        SessionConfig::new_with_ballista()
            .with_ballista_use_tls(self.has_tls())
            .with_ballista_override_create_grpc_client_endpoint(self.for_endpoints())
            .set_usize("ballista.client.grpc_max_message_size", MAX_MESSAGE_BYTES)
            .set_usize("ballista.scheduler.max_partitions_per_task", 1)
            .set_usize("ballista.client.io_retry_wait_time_ms", 500)
            // Coordinates hardly compress.
            .set_str("ballista.shuffle.compression.codec", "none")
    }
}

fn bad_certificates(cause: &(dyn Error + 'static)) -> DataFusionError {
    plan_datafusion_err!("the certificates cannot be used: {}", root_cause(cause))
}

/// The last of a chain of errors. For a network error, that is the only one that says what
/// happened.
pub(crate) fn root_cause(error: &(dyn Error + 'static)) -> String {
    let last =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error);
    last.downcast_ref::<tonic::Status>()
        .map_or_else(|| last.to_string(), |status| status.message().to_owned())
}

pub(crate) fn unreachable(scheduler: &Endpoint, cause: &(dyn Error + 'static)) -> DataFusionError {
    exec_datafusion_err!(
        "cannot reach the scheduler at {}: {}\nhelp: check that craton scheduler runs there, and that both have the same --tls",
        scheduler.uri().to_string().trim_end_matches('/'),
        root_cause(cause)
    )
}
