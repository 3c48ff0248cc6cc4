//! What libpq's `sslmode` and its certificate files mean, in rustls's terms.

use std::error::Error;
use std::path::PathBuf;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    WebPkiSupportedAlgorithms, ring, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{
    CertificateDer, CertificateRevocationListDer, PrivateKeyDer, ServerName, UnixTime,
};
use rustls::server::ParsedCertificate;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme,
};
use tokio_postgres::config::SslMode;

use super::address::{Address, in_home};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

/// The value of `sslrootcert` that stands for the authorities which the system trusts.
const SYSTEM: &str = "system";

/// Whether to use TLS, and how to check the server and prove the client.
pub fn settings(address: &Address) -> Result<(SslMode, ClientConfig)> {
    let trusts_system = address.get("sslrootcert") == Some(SYSTEM);
    let mode =
        address.get("sslmode").unwrap_or(if trusts_system { "verify-full" } else { "prefer" });
    let use_of_tls = match mode {
        "verify-full" => SslMode::Require,
        // Anyone can get a certificate from a public authority, so only its name proves anything.
        _ if trusts_system => return Err("sslrootcert=system needs sslmode=verify-full".into()),
        "disable" => SslMode::Disable,
        "allow" | "prefer" => SslMode::Prefer,
        "require" | "verify-ca" => SslMode::Require,
        _ => {
            return Err(
                "sslmode must be disable, allow, prefer, require, verify-ca or verify-full".into(),
            );
        }
    };
    #[allow(deprecated, reason = "the object stores use ring, and one TLS library is enough")]
    let provider = Arc::new(ring::default_provider());
    let mut verifier = Verifier {
        trusted: Vec::new(),
        chains: None,
        checks_name: mode == "verify-full",
        algorithms: provider.signature_verification_algorithms,
    };
    if use_of_tls == SslMode::Require {
        verifier.trusted = match file(address, "sslrootcert", "root.crt") {
            _ if trusts_system => rustls_native_certs::load_native_certs().certs,
            Some(path) => read_all(&path)?,
            None if mode == "require" => Vec::new(),
            None => {
                return Err(format!("sslmode={mode} needs sslrootcert: a file, or {SYSTEM}").into());
            }
        };
        if mode != "require" || !verifier.trusted.is_empty() {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(verifier.trusted.clone());
            let revoked = file(address, "sslcrl", "root.crl").map(|path| read_all(&path));
            let revoked: Vec<CertificateRevocationListDer> =
                revoked.transpose()?.unwrap_or_default();
            let chains =
                WebPkiServerVerifier::builder_with_provider(roots.into(), Arc::clone(&provider));
            verifier.chains = Some(chains.with_crls(revoked).build()?);
        }
    }
    let builder = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier));
    let mut config = match file(address, "sslcert", "postgresql.crt") {
        Some(path) if use_of_tls != SslMode::Disable => {
            let key = file(address, "sslkey", "postgresql.key").ok_or("sslcert needs sslkey")?;
            let key = read_all::<PrivateKeyDer>(&key)?.remove(0);
            builder.with_client_auth_cert(read_all(&path)?, key)?
        }
        _ => builder.with_no_client_auth(),
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    Ok((use_of_tls, config))
}

/// The file that a parameter names, or else libpq's default for it if that exists.
fn file(address: &Address, parameter: &str, default_name: &str) -> Option<PathBuf> {
    let default = || in_home(&format!(".postgresql/{default_name}")).filter(|path| path.exists());
    address.get(parameter).map(PathBuf::from).or_else(default)
}

/// The objects of one kind in a PEM file, of which there must be some.
fn read_all<T: PemObject>(path: &std::path::Path) -> Result<Vec<T>> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<std::result::Result<Vec<T>, _>>) {
        Ok(objects) if objects.is_empty() => {
            Err(format!("{} is not the PEM file that is needed", path.display()).into())
        }
        Ok(objects) => Ok(objects),
        Err(cause) => Err(format!("cannot read {}: {cause}", path.display()).into()),
    }
}

#[derive(Debug)]
struct Verifier {
    trusted: Vec<CertificateDer<'static>>,
    /// It is `None` in the modes that encrypt without asking who the server is.
    chains: Option<Arc<WebPkiServerVerifier>>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> std::result::Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other};
        let Some(chains) = &self.chains else { return Ok(ServerCertVerified::assertion()) };
        match chains.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // The name is checked last, so all else is in order.
            Err(rustls::Error::InvalidCertificate(
                NotValidForName | NotValidForNameContext { .. },
            )) if !self.checks_name => {}
            // PostgreSQL's manual makes a self-signed certificate that is marked as an authority's.
            // The library refuses that mark on a server, after it has checked the dates.
            Err(rustls::Error::InvalidCertificate(Other(_)))
                if self.trusted.contains(certificate) =>
            {
                if self.checks_name {
                    rustls::client::verify_server_name(
                        &ParsedCertificate::try_from(certificate)?,
                        name,
                    )?;
                }
            }
            outcome => return outcome,
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> std::result::Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
