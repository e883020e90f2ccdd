//! One SQLite connection on its own thread. Writes that wait together share a transaction, and
//! so one sync; none is answered before that sync.

mod disk_space;
mod scrub;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use rusqlite::{Connection, ErrorCode, ffi};
use tokio::sync::oneshot;

use crate::error::{Error, Result};
use crate::metrics::METRICS;
use crate::migrate::Migrate;
use crate::model::{FORMAT, check_format};

const SETTINGS: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = FULL;
    PRAGMA fullfsync = ON;
    PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY;
    PRAGMA cache_size = -8192;
    PRAGMA wal_autocheckpoint = 4000;
    PRAGMA journal_size_limit = 33554432;";

/// A transaction that has run this long commits, so that long jobs don't hold up the others.
const LONGEST_BATCH: Duration = Duration::from_millis(10);
/// How long another program's lock on the file is waited for.
const LOCK_WAIT: Duration = Duration::from_secs(5);

static HAS_PANICKED: AtomicBool = AtomicBool::new(false);

/// Fails once the thread of any database has panicked. What it kept in memory may no longer match
/// the file, so only a restart is safe.
pub fn check_threads() -> Result<()> {
    (!HAS_PANICKED.load(Relaxed))
        .then_some(())
        .ok_or_else(stopped)
}

fn stopped() -> Error {
    Error::Unavailable("the database has stopped, and the service needs a restart".into())
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Access {
    /// Runs between transactions, and so sees only what is synced.
    Read,
    Write,
}

#[derive(Clone)]
pub struct Database(Arc<Worker>);

struct Worker {
    jobs: Option<mpsc::Sender<(Access, Job)>>,
    thread: Option<JoinHandle<()>>,
    /// The file, open to overwrite. Like the other handle, it is closed after the connection.
    to_scrub: Option<Arc<File>>,
}

/// Is told to run, perhaps twice, and then to finish.
type Job = Box<dyn FnMut(Order<'_>) -> Result<()> + Send>;

enum Order<'a> {
    Run(&'a Connection),
    /// With the outcome of the job's last run, or of its commit.
    Finish(Result<()>),
}

/// In this order: closing any handle of the file drops SQLite's locks on it.
struct Open {
    connection: Connection,
    file: Option<File>,
}

impl Drop for Worker {
    /// Lets SQLite fold its log into the file before the process ends.
    fn drop(&mut self) {
        self.jobs = None;
        self.thread.take().map(JoinHandle::join);
    }
}

/// The file that a `sqlite://PATH` URL names.
pub fn path_in(url: &str) -> Option<&str> {
    let path = url.trim().strip_prefix("sqlite:")?;
    (!path.trim_matches('/').is_empty()).then(|| path.strip_prefix("//").unwrap_or(path))
}

pub fn is_url(url: &str) -> bool {
    path_in(url).is_some() || url.trim().starts_with("memory:")
}

impl Database {
    /// Opens `sqlite://PATH` or `memory:`. Unless `is_exclusive`, other replicas may open it too.
    pub fn open(url: &str, is_exclusive: bool) -> Result<Self> {
        let path = path_in(url);
        let cannot_open = |cause: &dyn std::fmt::Display| {
            Error::Internal(format!("cannot open {}: {cause}", path.unwrap_or(url)))
        };
        let open_files = |path: &Path| {
            let file = create(path)?;
            let lock = is_exclusive.then(|| lock(path)).transpose()?;
            let to_scrub = OpenOptions::new().read(true).write(true).open(path)?;
            std::io::Result::Ok(((lock, file), Arc::new(to_scrub)))
        };
        let files = path.map(Path::new).map(open_files).transpose();
        let (files, to_scrub) = files.map_err(|error| cannot_open(&error))?.unzip();
        let connection = connect(path).map_err(|error| match error {
            Error::Unavailable(cause) => cannot_open(&cause),
            other => cannot_open(&other),
        })?;
        let (jobs, queue) = mpsc::channel();
        let thread = std::thread::Builder::new()
            .name("sqlite".into())
            .spawn(move || {
                let (lock, file) = files.unzip();
                let work = AssertUnwindSafe(|| serve(&Open { connection, file }, &queue));
                HAS_PANICKED.fetch_or(catch_unwind(work).is_err(), Relaxed);
                drop(lock);
            });
        Ok(Self(Arc::new(Worker {
            jobs: Some(jobs),
            thread: Some(thread.map_err(|error| cannot_open(&error))?),
            to_scrub,
        })))
    }

    /// Wipes what deleted rows have left in the file and its log, a step at a time.
    pub async fn scrub(&self) -> Result<()> {
        let Some(file) = &self.0.to_scrub else {
            return Ok(());
        };
        self.scrub_step(scrub::empty_log).await?;
        for offset in (0..).map(|step| step * scrub::STEP_BYTES) {
            let file = file.clone();
            let step = move |db: &Connection| scrub::wipe(db, &file, offset);
            if !self.scrub_step(step).await? {
                break;
            }
        }
        self.scrub_step(scrub::empty_log).await
    }

    /// Waits for other programs here, rather than on the database's thread.
    async fn scrub_step<T: Send + 'static>(
        &self,
        step: impl Fn(&Connection) -> Result<T> + Clone + Send + 'static,
    ) -> Result<T> {
        let started = Instant::now();
        loop {
            match self.run("scrub", Access::Read, step.clone()).await {
                Err(Error::Busy(_)) if started.elapsed() < LOCK_WAIT => {}
                outcome => return outcome,
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Runs `work` on the database's thread. A write's may run twice, after a rollback.
    pub async fn run<T: Send + 'static>(
        &self,
        operation: &'static str,
        access: Access,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.run_then(operation, access, work, |_| ()).await
    }

    /// Like [`Self::run`]. Once the work is synced, and before any other job or answer, `then`
    /// runs on the same thread, even if the caller has gone.
    pub async fn run_then<T: Send + 'static>(
        &self,
        operation: &'static str,
        access: Access,
        work: impl Fn(&Connection) -> Result<T> + Send + 'static,
        then: impl FnOnce(&T) + Send + 'static,
    ) -> Result<T> {
        let started = Instant::now();
        let (reply, answer) = oneshot::channel();
        let (mut value, mut ending) = (None, Some((then, reply)));
        let job: Job = Box::new(move |order| match order {
            Order::Run(connection) => work(connection).map(|made| value = Some(made)),
            Order::Finish(outcome) => {
                let (then, reply) = ending.take().expect("a job finishes once");
                let outcome = outcome.map(|()| value.take().expect("the job ran"));
                let _ = reply.send(outcome.inspect(then));
                Ok(())
            }
        });
        // If the thread is gone, so is `reply`, and that is reported below.
        let _ = self.0.jobs.as_ref().map(|jobs| jobs.send((access, job)));
        let outcome = answer.await.unwrap_or_else(|_| Err(stopped()));
        METRICS.store_call(operation, started, &outcome);
        outcome
    }
}

#[async_trait]
impl Migrate for Database {
    async fn steps_done(&self, part: &'static str) -> Result<i64> {
        let count = move |db: &Connection| {
            let sql = "SELECT count(*) FROM threadkeep_migrations WHERE part = ?";
            let exists = db.table_exists(None, "threadkeep_migrations")?;
            let count = exists.then(|| db.query_one(sql, [part], |row| row.get(0)));
            Ok(count.unwrap_or(Ok(0))?)
        };
        self.run("start", Access::Read, count).await
    }

    async fn transact(&self, sql: String) -> Result<()> {
        let work =
            move |db: &Connection| mark_format(db).and_then(|()| Ok(db.execute_batch(&sql)?));
        self.run("start", Access::Write, work).await
    }
}

fn require_known_format(db: &Connection) -> Result<()> {
    check_format(db.pragma_query_value(None, "user_version", |row| row.get(0))?)
}

/// Keeps older releases off the file. It never lowers the mark of a newer one.
fn mark_format(db: &Connection) -> Result<()> {
    require_known_format(db)?;
    Ok(db.pragma_update(None, "user_version", FORMAT)?)
}

/// Opens a file to append. If it is new, it is private to the service's user.
fn create(path: &Path) -> std::io::Result<File> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut private = OpenOptions::new();
    private.create(true).append(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut private, 0o600);
    private.open(path)
}

/// Heads are cached in process, so a second service on the file would serve stale ones. The lock
/// is on a file of its own, which leaves the database open to backup tools.
fn lock(path: &Path) -> std::io::Result<File> {
    let lock = create(&path.with_added_extension("lock"))?;
    lock.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            std::io::Error::other("another threadkeep is using it; replicas need Redis")
        }
        TryLockError::Error(error) => error,
    })?;
    Ok(lock)
}

fn connect(path: Option<&str>) -> Result<Connection> {
    let connection = path.map_or_else(Connection::open_in_memory, Connection::open)?;
    require_known_format(&connection)?;
    // When two replicas turn a new file to WAL mode at once, SQLite fails one without waiting.
    let started = Instant::now();
    while let Err(error) = connection.execute_batch(SETTINGS) {
        let is_busy = error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy);
        if !is_busy || started.elapsed() > LOCK_WAIT {
            return Err(error.into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

fn serve(open: &Open, queue: &mpsc::Receiver<(Access, Job)>) {
    let read = |mut job: Job| {
        let outcome = job(Order::Run(&open.connection));
        let _ = job(Order::Finish(outcome));
    };
    while let Ok(first) = queue.recv() {
        let started = Instant::now();
        let (mut reads, mut writes, mut outcome) = (Vec::new(), Vec::new(), Ok(()));
        for (access, mut job) in [first].into_iter().chain(queue.try_iter()) {
            if access == Access::Write {
                outcome = run_write(&open.connection, &mut job);
                writes.push(job);
            } else if writes.is_empty() {
                read(job);
            } else {
                reads.push(job);
            }
            if outcome.is_err() || started.elapsed() > LONGEST_BATCH {
                break;
            }
        }
        if !writes.is_empty() {
            finish_batch(open, writes, outcome);
        }
        reads.into_iter().for_each(read);
    }
}

fn finish_batch(open: &Open, writes: Vec<Job>, outcome: Result<()>) {
    let (connection, mut outcome) = (&open.connection, end(open, outcome));
    let is_full = matches!(outcome, Err(Error::StoreFull(_)));
    // One job's failure, such as a message too large for the disk, must not fail the rest.
    let run_singly = is_full || (outcome.is_err() && writes.len() > 1);
    for mut job in writes {
        if run_singly {
            let reused = disk_space::reuse_log(connection);
            outcome = end(open, reused.and_then(|()| run_write(connection, &mut job)));
        }
        let _ = job(Order::Finish(outcome.clone()));
    }
}

/// Runs a job in the open transaction, or in a new one.
fn run_write(connection: &Connection, job: &mut Job) -> Result<()> {
    if connection.is_autocommit() {
        connection.prepare_cached("BEGIN IMMEDIATE")?.execute([])?;
    }
    job(Order::Run(connection))
}

fn end(Open { connection, file }: &Open, outcome: Result<()>) -> Result<()> {
    let outcome = outcome.and_then(|()| {
        (file.iter()).try_for_each(|file| disk_space::reserve(connection, file))?;
        connection.prepare_cached("COMMIT")?.execute([])?;
        Ok(())
    });
    if !connection.is_autocommit() {
        connection.execute_batch("ROLLBACK")?;
    }
    outcome
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        // A quota or a file size limit comes as a failed write rather than as a full disk.
        match error.sqlite_error().map(|error| error.extended_code.get()) {
            Some(ffi::SQLITE_FULL | ffi::SQLITE_IOERR_WRITE | ffi::SQLITE_IOERR_SHMSIZE) => {
                Self::StoreFull(format!("SQLite: {error}"))
            }
            _ => Self::Unavailable(format!("SQLite: {error}")),
        }
    }
}
