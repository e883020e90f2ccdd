use std::process::Command;

use super::{RedisServer, free_port};

/// A private CA, and one certificate that it signed for 127.0.0.1.
pub struct Certificates(tempfile::TempDir);

impl Certificates {
    pub fn new() -> Self {
        let folder = tempfile::TempDir::new().unwrap();
        for rest in [
            "-subj /CN=ca -keyout ca.key -out ca.pem",
            "-subj /CN=redis -keyout own.key -out own.pem -CA ca.pem -CAkey ca.key \
             -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE",
        ] {
            let new = "req -x509 -nodes -days 2 -newkey ec -pkeyopt ec_paramgen_curve:P-256";
            let words = new.split(' ').chain(rest.split(' '));
            let made = Command::new("openssl")
                .args(words)
                .current_dir(&folder)
                .output();
            assert!(made.unwrap().status.success());
        }
        Self(folder)
    }

    /// The CA's certificate, then the signed one and its key.
    pub fn files(&self) -> [String; 3] {
        ["ca.pem", "own.pem", "own.key"].map(|name| self.0.path().join(name).display().to_string())
    }

    /// A Redis with these lines of configuration, and the port on which it also speaks TLS.
    pub fn serve(&self, lines: &str, options: &[&str]) -> (RedisServer, u16) {
        let ([ca, cert, key], port) = (self.files(), free_port());
        let tls = format!("tls-ca-cert-file {ca}\ntls-cert-file {cert}\ntls-key-file {key}");
        let lines = format!("{tls}\ntls-port {port}\n{lines}");
        (RedisServer::configured(&lines, options), port)
    }
}
