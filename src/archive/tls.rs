//! A PostgreSQL URL's `sslmode` and `sslrootcert`, with the meaning that libpq gives them.
//! tokio-postgres knows neither the verifying modes nor the file.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// The URL as tokio-postgres takes it, and the TLS that the original asks for.
pub fn take_from(url: &str) -> Result<(String, MakeRustlsConnect)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut kept, mut verifies, mut ca_file) = (Vec::new(), false, None);
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", "verify-ca" | "verify-full")) => verifies = true,
            Some(("sslmode", "allow")) => {}
            Some(("sslrootcert", "system")) => verifies = true,
            Some(("sslrootcert", path)) => {
                (verifies, ca_file) = (true, Some(percent_decode_str(path).decode_utf8_lossy()));
            }
            _ => kept.push(parameter),
        }
    }
    let provider = CryptoProvider::get_default().expect("`install_tls` has run");
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider has cipher suites for them");
    let builder = if verifies {
        // First, so that an `sslmode` of the URL's own overrides it.
        kept.insert(0, "sslmode=require");
        builder.with_root_certificates(roots(ca_file.as_deref())?)
    } else {
        let algorithms = provider.signature_verification_algorithms;
        (builder.dangerous()).with_custom_certificate_verifier(Arc::new(AnyCertificate(algorithms)))
    };
    let tls = MakeRustlsConnect::new(builder.with_no_client_auth());
    Ok((format!("{address}?{}", kept.join("&")), tls))
}

fn roots(ca_file: Option<&str>) -> Result<RootCertStore> {
    let certificates = match ca_file {
        None => rustls_native_certs::load_native_certs().certs,
        Some(path) => (CertificateDer::pem_file_iter(path).and_then(Iterator::collect))
            .map_err(|error| Error::invalid(format!("sslrootcert {path}: {error}")))?,
    };
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(certificates);
    Ok(roots)
}

/// Encrypts without asking who the server is, as `prefer` and `require` do in every client.
#[derive(Debug)]
struct AnyCertificate(WebPkiSupportedAlgorithms);

impl ServerCertVerifier for AnyCertificate {
    fn verify_server_cert(
        &self,
        _: &CertificateDer<'_>,
        _: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.0)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.0)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.0.supported_schemes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libpqs_tls_parameters_become_ones_that_the_client_knows() {
        crate::install_tls();
        let rewritten = |query| take_from(&format!("postgres://h/d?{query}")).map(|(url, _)| url);
        for (query, kept) in [
            ("sslmode=allow&port=1", "port=1"),
            ("sslmode=require", "sslmode=require"),
            ("port=1&sslmode=verify-full", "sslmode=require&port=1"),
            ("sslrootcert=system", "sslmode=require"),
        ] {
            assert_eq!(rewritten(query).unwrap(), format!("postgres://h/d?{kept}"));
        }
        let said = rewritten("sslrootcert=no%20such.pem")
            .unwrap_err()
            .to_string();
        assert!(said.contains("no such.pem"), "{said}");
    }
}
