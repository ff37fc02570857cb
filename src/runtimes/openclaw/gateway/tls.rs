//! TLS to a gateway on loopback. Its certificate is usually self-signed and has no name that we
//! could check, so the gateway must show exactly the certificate in its own file.

use std::net::Ipv4Addr;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, ClientConnection, DigitallySignedStruct, Error, SignatureScheme};

use crate::support::{files, tls};

const MAX_CERTIFICATE_BYTES: u64 = 1 << 20;

/// A client that accepts only the first certificate in this PEM file.
pub fn client(certificate_file: &Path) -> Result<ClientConnection> {
    let pem = files::read_bytes(certificate_file, MAX_CERTIFICATE_BYTES)
        .context("gateway.tls is on, so the gateway's certificate is needed")?;
    let provider = tls::crypto_provider();
    let verifier = PinnedCertificate {
        certificate: CertificateDer::from_pem_slice(&pem)
            .with_context(|| format!("{} holds no certificate", certificate_file.display()))?,
        algorithms: provider.signature_verification_algorithms,
    };
    let config = ClientConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(verifier))
        .with_no_client_auth();
    let name = ServerName::from(Ipv4Addr::LOCALHOST);
    Ok(ClientConnection::new(Arc::new(config), name)?)
}

#[derive(Debug)]
struct PinnedCertificate {
    certificate: CertificateDer<'static>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for PinnedCertificate {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer,
        _intermediates: &[CertificateDer],
        _name: &ServerName,
        _ocsp_response: &[u8],
        _now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if *shown != self.certificate {
            let why = "the server shows another certificate than the gateway's file holds";
            return Err(Error::General(why.into()));
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
