//! A PostgreSQL URL's `sslmode` and `sslrootcert`, with the meaning that libpq gives them.
//! tokio-postgres knows neither the verifying modes nor the file.

use std::sync::Arc;

use percent_encoding::percent_decode_str;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::verify_server_cert_signed_by_trust_anchor;
use rustls::crypto::{
    CryptoProvider, WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature,
};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{Error, Result};

/// The URL as tokio-postgres takes it, and the TLS that the original asks for.
pub fn take_from(url: &str) -> Result<(String, MakeRustlsConnect)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (mut kept, mut mode, mut root_cert) = (Vec::new(), None, None);
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        match parameter.split_once('=') {
            Some(("sslmode", value)) => mode = Some(value),
            Some(("sslrootcert", path)) => {
                root_cert = Some(percent_decode_str(path).decode_utf8_lossy());
            }
            _ => kept.push(parameter),
        }
    }
    let ca_file = root_cert.as_deref().filter(|path| *path != "system");
    let (mode, check) = meaning(mode, root_cert.is_some(), ca_file.is_some());
    let mode = format!("sslmode={mode}");
    kept.push(&mode);
    let provider = CryptoProvider::get_default().expect("`install_tls` has run");
    let builder = ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .expect("the provider has cipher suites for them");
    let builder = if check == Check::IssuerAndName {
        builder.with_root_certificates(roots(ca_file)?)
    } else {
        let verifier = AnyName {
            issuers: (check == Check::Issuer)
                .then(|| roots(ca_file))
                .transpose()?,
            algorithms: provider.signature_verification_algorithms,
        };
        (builder.dangerous()).with_custom_certificate_verifier(Arc::new(verifier))
    };
    let tls = MakeRustlsConnect::new(builder.with_no_client_auth());
    Ok((format!("{address}?{}", kept.join("&")), tls))
}

/// What is checked of the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Check {
    Nothing,
    Issuer,
    IssuerAndName,
}

/// The mode as tokio-postgres knows it, and the check.
fn meaning(mode: Option<&str>, has_root_cert: bool, has_ca_file: bool) -> (&str, Check) {
    // Anyone can get a certificate from one of the system's CAs, so with those the name counts.
    let verifying = if has_ca_file {
        Check::Issuer
    } else {
        Check::IssuerAndName
    };
    let if_root_cert = if has_root_cert {
        verifying
    } else {
        Check::Nothing
    };
    match mode {
        Some("verify-full") => ("require", Check::IssuerAndName),
        Some("verify-ca") => ("require", verifying),
        Some("require") => ("require", if_root_cert),
        // libpq would take a file alone as `prefer`, which an impostor can turn into no TLS at all.
        None if has_root_cert => ("require", Check::IssuerAndName),
        None | Some("prefer" | "allow") => ("prefer", if_root_cert),
        Some(other) => (other, Check::Nothing),
    }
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

/// Takes a certificate for any host, and without `issuers` one from anybody.
#[derive(Debug)]
struct AnyName {
    issuers: Option<RootCertStore>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for AnyName {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        _: &ServerName<'_>,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if let Some(issuers) = &self.issuers {
            let (parsed, algorithms) = (
                ParsedCertificate::try_from(certificate)?,
                self.algorithms.all,
            );
            verify_server_cert_signed_by_trust_anchor(
                &parsed,
                issuers,
                intermediates,
                now,
                algorithms,
            )?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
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
            ("sslmode=allow&port=1", "port=1&sslmode=prefer"),
            ("sslmode=require", "sslmode=require"),
            ("port=1&sslmode=verify-full", "port=1&sslmode=require"),
            ("sslmode=disable&sslrootcert=absent.pem", "sslmode=disable"),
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
