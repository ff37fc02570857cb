//! A server on loopback that speaks TLS.

use std::net::TcpListener;
use std::sync::Arc;

use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ServerConfig, ServerConnection, StreamOwned};

use super::super::wire::Wire;
use super::*;

/// A self-signed certificate for the Ed25519 key whose 32 bytes are all 7.
const CERTIFICATE: &str = include_str!("certificate.pem");
const ED25519_KEY_PREFIX: &str = "302e020100300506032b657004220420";

/// The first frame that a client gets if its file holds this certificate.
fn first_frame(pinned: &str) -> Result<Value> {
    let key = hex::decode(ED25519_KEY_PREFIX.to_owned() + &"07".repeat(32))?;
    let certificate = CertificateDer::from_pem_slice(CERTIFICATE.as_bytes())?;
    let config = ServerConfig::builder_with_provider(crate::support::tls::crypto_provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(vec![certificate], PrivateKeyDer::Pkcs8(key.into()))?;
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    std::thread::spawn(move || {
        let tls = ServerConnection::new(Arc::new(config)).unwrap();
        let stream = StreamOwned::new(tls, listener.accept().unwrap().0);
        if let Ok(mut socket) = tungstenite::accept(stream) {
            socket.send("42".into()).unwrap();
        }
    });
    let file = tempfile::NamedTempFile::new()?;
    std::fs::write(&file, pinned)?;
    Wire::open(port, Some(file.path()), Duration::from_secs(60))?.receive()
}

#[test]
fn only_the_certificate_in_the_gateways_file_is_accepted() {
    assert_eq!(first_frame(CERTIFICATE).unwrap(), 42);
    let other = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    let refusal = format!("{:#}", first_frame(other).unwrap_err());
    assert!(refusal.contains("another certificate"), "{refusal}");
}
