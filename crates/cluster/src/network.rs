//! Addresses, and the certificates by which the members of a cluster authenticate each other.
//!
//! Every connection uses mutual TLS. A process that is given no certificates uses its user's own,
//! which only that user can read, and keeps to loopback.

use std::error::Error;
use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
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
/// Where the user's own certificates are kept, within their home folder.
const OWN_FOLDER: &str = ".craton/cluster";
const DEFAULT_PORT: u16 = 50050;
pub(crate) const MAX_MESSAGE_BYTES: usize = 1 << 30;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(30);
const NEEDS_TLS: &str =
    "help: run craton certificates FOLDER, copy the folder to each machine, and add --tls FOLDER";

const NO_OWN_FOLDER: &str =
    "help: set HOME, or run craton certificates FOLDER and add --tls FOLDER";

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

/// The folder of the user's own certificates, which are made on first use.
fn own_certificates(home: &Path) -> Result<PathBuf> {
    let folder = home.join(OWN_FOLDER);
    let cannot_write =
        |cause| exec_datafusion_err!("cannot write {}: {cause}\n{NO_OWN_FOLDER}", folder.display());
    if !folder.exists() {
        let parent = folder.parent().unwrap_or(home);
        fs::create_dir_all(parent).map_err(cannot_write)?;
        // A scheduler and a worker may start together. One rename succeeds, and both use its result.
        let mut private = tempfile::Builder::new();
        #[cfg(unix)]
        private.permissions(std::os::unix::fs::PermissionsExt::from_mode(0o700));
        let staged = private.tempdir_in(parent).map_err(cannot_write)?;
        write_certificates(staged.path())?;
        if let Err(cause) = fs::rename(staged.path(), &folder)
            && !folder.exists()
        {
            return Err(cannot_write(cause));
        }
    }
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        let key = folder.join(FILES[2]);
        if fs::metadata(&key).is_ok_and(|key| key.permissions().mode() & 0o077 != 0) {
            return plan_err!(
                "other users have access to {}\nhelp: remove its folder, and start the cluster again",
                key.display()
            );
        }
    }
    Ok(folder)
}

/// The certificates by which a process proves that it belongs to a cluster.
#[derive(Clone)]
pub struct Identity {
    authority: Certificate,
    member: tonic::transport::Identity,
    /// Whether these are the user's own certificates, which no other machine has.
    is_loopback_only: bool,
}

impl Identity {
    /// Reads a folder that [`write_certificates`] made. Without one, it reads the user's own
    /// certificates in `~/.craton/cluster`, and first makes them if there are none.
    pub fn read(folder: Option<&Path>) -> Result<Self> {
        if let Some(folder) = folder {
            return Self::read_folder(folder, false);
        }
        let Some(home) = std::env::home_dir() else {
            return plan_err!(
                "there is no home folder to keep the cluster's certificates in\n{NO_OWN_FOLDER}"
            );
        };
        Self::read_folder(&own_certificates(&home)?, true)
    }

    fn read_folder(folder: &Path, is_loopback_only: bool) -> Result<Self> {
        let [authority, member, key] = FILES.map(|name| {
            let path = folder.join(name);
            fs::read(&path)
                .map_err(|cause| plan_datafusion_err!("{}: {cause}\n{NEEDS_TLS}", path.display()))
        });
        let authority = Certificate::from_pem(authority?);
        Ok(Self {
            authority,
            member: tonic::transport::Identity::from_pem(member?, key?),
            is_loopback_only,
        })
    }

    /// Configures connections to other members.
    pub(crate) fn for_endpoints(&self) -> EndpointOverrideFn {
        let tls = ClientTlsConfig::new()
            .ca_certificate(self.authority.clone())
            .identity(self.member.clone())
            .domain_name(MEMBER);
        Arc::new(move |mut endpoint| {
            // Ballista's scheduler addresses workers by `http://` even when it is told to use TLS,
            // and tonic would then connect in the clear. No cancellation would reach them.
            if endpoint.uri().scheme_str() == Some("http")
                && let Some(authority) = endpoint.uri().authority()
            {
                endpoint = Endpoint::from_shared(format!("https://{authority}"))?
                    .timeout(RESPONSE_TIMEOUT);
            }
            let endpoint = endpoint
                .connect_timeout(CONNECT_TIMEOUT)
                .http2_keep_alive_interval(RESPONSE_TIMEOUT / 3)
                .keep_alive_timeout(RESPONSE_TIMEOUT);
            Ok(endpoint.tls_config(tls.clone())?)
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
        if self.is_loopback_only && !is_loopback {
            return plan_err!("reaching {text} needs the cluster's certificates\n{NEEDS_TLS}");
        }

        let endpoint =
            Endpoint::from_shared(format!("https://{host}:{}", url.port().unwrap_or(DEFAULT_PORT)));
        let endpoint = endpoint.map_err(|cause| bad(&cause))?.timeout(RESPONSE_TIMEOUT);
        self.for_endpoints()(endpoint).map_err(|cause| bad_certificates(&*cause))
    }

    /// A server and its connections, which turns away whoever lacks the certificate.
    pub(crate) async fn listen(
        &self,
        address: SocketAddr,
    ) -> Result<(Server, TcpIncoming, SocketAddr)> {
        if self.is_loopback_only && !address.ip().is_loopback() {
            return plan_err!("listening on {address} needs certificates\n{NEEDS_TLS}");
        }
        let tls = ServerTlsConfig::new()
            .identity(self.member.clone())
            .client_ca_root(self.authority.clone());
        let server = create_grpc_server(&GrpcServerConfig::default())
            .tls_config(tls)
            .map_err(|cause| bad_certificates(&cause))?;
        let listener = TcpListener::bind(address).await;
        let listener = listener
            .map_err(|cause| exec_datafusion_err!("cannot listen on {address}: {cause}"))?;
        let address = listener.local_addr()?;
        // These notice a machine that has gone. A suspended process still answers them.
        let connections = TcpIncoming::from(listener)
            .with_nodelay(Some(true))
            .with_keepalive(Some(CONNECT_TIMEOUT))
            .with_keepalive_interval(Some(CONNECT_TIMEOUT))
            .with_keepalive_retries(Some(5));
        Ok((server, connections, address))
    }

    /// Ballista's own settings, which are the same for every query.
    pub(crate) fn ballista_config(&self) -> SessionConfig {
        SessionConfig::new_with_ballista()
            .with_ballista_use_tls(true)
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
        "cannot reach the scheduler at {}: {}\nhelp: check that craton scheduler runs there, as the same user or with the same --tls",
        scheduler.uri().to_string().trim_end_matches('/'),
        root_cause(cause)
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key_in(home: &Path) -> Vec<u8> {
        fs::read(own_certificates(home).unwrap().join(FILES[2])).unwrap()
    }

    #[test]
    fn members_that_start_together_get_the_same_certificates() {
        let home = tempfile::tempdir().unwrap();
        let keys = std::thread::scope(|scope| {
            [(); 4]
                .map(|()| scope.spawn(|| key_in(home.path())))
                .map(|member| member.join().unwrap())
        });
        assert!(keys.iter().all(|key| *key == keys[0]));
        assert_eq!(fs::read_dir(home.path().join(".craton")).unwrap().count(), 1);
        assert_ne!(keys[0], key_in(tempfile::tempdir().unwrap().path()));
    }

    #[cfg(unix)]
    #[test]
    fn a_key_that_others_can_read_is_refused() {
        use std::os::unix::fs::PermissionsExt;
        let home = tempfile::tempdir().unwrap();
        let key = own_certificates(home.path()).unwrap().join(FILES[2]);
        fs::set_permissions(key, fs::Permissions::from_mode(0o644)).unwrap();
        assert!(own_certificates(home.path()).unwrap_err().message().starts_with("other users"));
    }

    /// Addresses are only parsed here. Nothing connects.
    #[test]
    fn a_users_own_certificates_serve_only_on_loopback() {
        let home = tempfile::tempdir().unwrap();
        let identity =
            Identity::read_folder(&own_certificates(home.path()).unwrap(), true).unwrap();
        let uri = |text| identity.scheduler(text).map(|endpoint| endpoint.uri().to_string());
        assert_eq!(uri("localhost").unwrap(), "https://localhost:50050/");
        assert_eq!(uri("http://127.0.0.1:80").unwrap(), "https://127.0.0.1:80/");
        assert!(uri("https://head.invalid").unwrap_err().message().contains("needs the cluster's"));
        assert!(uri("ftp://localhost").is_err());
    }
}
