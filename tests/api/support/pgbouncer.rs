use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use super::postgres_server::{spawn, unprivileged_owner};
use super::{PostgresServer, free_port};

/// A PgBouncer in transaction mode, whose clients share two connections to PostgreSQL.
pub struct PgBouncer {
    port: u16,
    process: Child,
    _folder: TempDir,
}

impl PgBouncer {
    pub fn before(postgres: &PostgresServer) -> Self {
        let (folder, port) = (TempDir::new().unwrap(), free_port());
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} user=app\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n\
             auth_type = any\npool_mode = transaction\ndefault_pool_size = 2\n\
             server_round_robin = 1\n",
            postgres.port
        );
        std::fs::write(folder.path().join("pgbouncer.ini"), settings).unwrap();
        let mut command = Command::new("pgbouncer");
        command.arg("pgbouncer.ini").current_dir(&folder);
        command.stderr(Stdio::null());
        if let Some(owner) = unprivileged_owner(&folder) {
            command.uid(owner).gid(owner);
        }
        Self {
            port,
            process: spawn(&mut command, port),
            _folder: folder,
        }
    }

    pub fn signal(&self, name: &str) {
        super::signal(&self.process, name);
    }

    pub fn url(&self) -> String {
        PostgresServer::url_at(self.port)
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
