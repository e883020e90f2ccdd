use std::os::unix::fs::{MetadataExt, PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use tempfile::TempDir;

use super::{Certificates, free_port};

const NOBODY: u32 = 65534;

/// A PostgreSQL of the test's own, on loopback.
pub struct PostgresServer {
    pub port: u16,
    command: Command,
    process: Child,
    _folder: TempDir,
}

impl PostgresServer {
    pub fn start() -> Self {
        Self::with_tls(None)
    }

    /// With certificates, it takes no connection that is not encrypted.
    pub fn with_tls(certificates: Option<&Certificates>) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let owner = unprivileged_owner(&folder);
        let program = |name: &str, options: &str| {
            let mut command = Command::new(name);
            command.args(options.split(' ')).current_dir(&folder);
            command.stdout(Stdio::null()).stderr(Stdio::null());
            if let Some(owner) = owner {
                command.uid(owner).gid(owner);
            }
            command
        };
        let options = "-D . -U app -A trust -E UTF8 --no-locale --no-sync";
        let made = program("initdb", options).status();
        assert!(made.expect("initdb must be on PATH").success());
        let mut options = format!(
            "-D . -h 127.0.0.1 -p {port} -F -c unix_socket_directories= -c shared_buffers=16MB"
        );
        if let Some([_, cert, key]) = certificates.map(Certificates::files) {
            for (from, name) in [(cert, "server.crt"), (key, "server.key")] {
                let to = folder.path().join(name);
                std::fs::copy(from, &to).unwrap();
                std::fs::set_permissions(&to, PermissionsExt::from_mode(0o600)).unwrap();
                chown(to, owner, owner).unwrap();
            }
            let access = "hostssl all all 127.0.0.1/32 trust\n";
            std::fs::write(folder.path().join("pg_hba.conf"), access).unwrap();
            options += " -c ssl=on";
        }
        let mut command = program("postgres", &options);
        Self {
            port,
            process: spawn(&mut command, port),
            command,
            _folder: folder,
        }
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    pub fn url_at(port: u16) -> String {
        format!("postgres://app@127.0.0.1:{port}/postgres")
    }

    /// Without a checkpoint, as in a crash.
    pub fn stop(&mut self) {
        if self.process.try_wait().unwrap().is_none() {
            super::signal(&self.process, "QUIT");
            self.process.wait().unwrap();
        }
    }

    pub fn restart(&mut self) {
        self.stop();
        self.process = spawn(&mut self.command, self.port);
    }

    /// The first column of each row.
    pub async fn column(&self, sql: &str) -> Vec<Vec<u8>> {
        let connected = tokio_postgres::connect(&self.url(), tokio_postgres::NoTls).await;
        let (client, connection) = connected.unwrap();
        tokio::spawn(connection);
        let rows = client.query(sql, &[]).await.unwrap();
        rows.iter().map(|row| row.get(0)).collect()
    }
}

/// PostgreSQL and PgBouncer refuse to run as root. If that is who we are, this gives the folder to
/// the user that they should run as.
pub(super) fn unprivileged_owner(folder: &TempDir) -> Option<u32> {
    let owner = (folder.path().metadata().unwrap().uid() == 0).then_some(NOBODY);
    chown(folder, owner, owner).unwrap();
    owner
}

pub(super) fn spawn(command: &mut Command, port: u16) -> Child {
    let process = command.spawn().unwrap_or_else(|error| {
        let program = command.get_program();
        panic!("{program:?} must be on PATH; scripts/test installs it: {error}")
    });
    let mut probe = Command::new("pg_isready");
    probe.args(format!("-q -U app -d postgres -h 127.0.0.1 -p {port}").split(' '));
    let is_ready = (0..300).any(|_| {
        std::thread::sleep(Duration::from_millis(100));
        probe.status().unwrap().success()
    });
    assert!(is_ready, "PostgreSQL did not start");
    process
}

impl Drop for PostgresServer {
    fn drop(&mut self) {
        self.stop();
    }
}
