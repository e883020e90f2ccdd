//! The embedded store: SQLite in WAL mode, in a file or in memory.

mod copying;
mod recent;
mod rows;
mod sweep;
mod writes;

use std::sync::{Arc, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rusqlite::{Connection, params};

use self::recent::Recent;
use self::rows::Row;
use super::{Changes, Claim, Scope, Store, Tail, TailRead};
use crate::error::{Error, Result};
use crate::migrate::Migrate;
use crate::model::{
    Batch, Entry, Guard, Head, Image, Listed, LogKey, Position, Receipt, Seq, Side, UserKey, Write,
    Written, now_ms,
};
use crate::sqlite::{Access, Database};

const SWEEP_EVERY: Duration = Duration::from_secs(1);
const MIGRATIONS: [&str; 3] = [
    include_str!("migrations/1_tables.sql"),
    include_str!("migrations/2_agenda.sql"),
    include_str!("migrations/3_counts.sql"),
];

pub struct SqliteStore {
    database: Database,
    recent: Arc<Recent>,
    /// The file may have been put back from a backup at any time before this one.
    started_at: u64,
}

impl SqliteStore {
    pub async fn start(database: Database) -> Result<Arc<Self>> {
        (database.migrate("store", &MIGRATIONS.map(String::from))).await?;
        (database.run("start", Access::Write, writes::retire_staged)).await?;
        let recent = Arc::new(Recent::new());
        let store = Arc::new(Self {
            database,
            recent,
            started_at: now_ms(),
        });
        tokio::spawn(keep_sweeping(Arc::downgrade(&store)));
        Ok(store)
    }

    /// Runs `work` on the session's row, if it has one.
    async fn with_row<T: Send + 'static>(
        &self,
        operation: &'static str,
        access: Access,
        key: &LogKey,
        work: impl Fn(&Connection, Row) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        let key = key.clone();
        let found =
            move |db: &Connection| rows::find(db, &key)?.map(|row| work(db, row)).transpose();
        self.database.run(operation, access, found).await
    }

    /// After a failure, has the sweep remove the staged rows, which an erase cannot find by name.
    async fn or_unstage<T>(&self, staged: Option<i64>, outcome: Result<T>) -> Result<T> {
        if let (Some(session), Err(_)) = (staged, &outcome) {
            let retire = move |db: &Connection| writes::retire(db, session);
            let _ = self.database.run("publish", Access::Write, retire).await;
        }
        outcome
    }

    /// What to do once a write is synced.
    fn on_written(&self, key: &LogKey) -> impl FnOnce(&Written) + Send + use<> {
        let (recent, key) = (self.recent.clone(), key.clone());
        move |written| {
            if let Written::Applied { head, .. } = written {
                recent.changed(key, Some(*head));
            }
        }
    }

    async fn read_tail(
        &self,
        key: &LogKey,
        read: TailRead<'_>,
        access: Access,
    ) -> Result<Option<Tail>> {
        let (limit, with_record, found) = (read.entries, read.known.is_none(), key.clone());
        let work = move |db: &Connection| {
            let Some(row) = rows::find(db, &found)? else {
                return Ok(None);
            };
            let mut head = row.head;
            if access == Access::Write {
                head.slide(now_ms());
                writes::store_head(db, &found, &row, &head)?;
            }
            let record = with_record.then(|| rows::record(db, row.id));
            Ok(Some(Tail {
                head,
                record: record.transpose()?.flatten(),
                entries: rows::entries(db, &row, Side::Before(Seq::MAX), limit, Batch::BYTES)?
                    .entries,
            }))
        };
        let (recent, key) = (self.recent.clone(), key.clone());
        let then = move |tail: &Option<Tail>| recent.saw(key, tail.as_ref().map(|tail| tail.head));
        self.database.run_then("read", access, work, then).await
    }
}

async fn keep_sweeping(store: Weak<SqliteStore>) {
    while let Some(database) = store.upgrade().map(|store| store.database.clone()) {
        if let Err(error) = sweep::sweep(&database).await {
            tracing::warn!(%error, "expired sessions could not be swept");
        }
        drop(database);
        tokio::time::sleep(SWEEP_EVERY).await;
    }
}

#[async_trait]
impl Store for SqliteStore {
    async fn tail(&self, key: &LogKey, read: TailRead<'_>) -> Result<Option<Tail>> {
        let slides = |head: &Head| read.touch && head.slide_is_due(now_ms());
        let current = (self.recent.head(key)).filter(|&head| Row { id: 0, head }.is_live());
        let unchanged = |head: &Head| read.known.is_some_and(|it| Guard::exactly(it).admits(head));
        let tail = match current.filter(unchanged) {
            Some(head) => Some(Tail {
                head,
                record: None,
                entries: Vec::new(),
            }),
            None => self.read_tail(key, read, Access::Read).await?,
        };
        if !tail.as_ref().is_some_and(|tail| slides(&tail.head)) {
            return Ok(tail);
        }
        match self.read_tail(key, read, Access::Write).await {
            // A full disk must not stop reads.
            Err(Error::StoreFull(_)) => Ok(tail),
            slid => slid,
        }
    }

    async fn range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch> {
        let head = *head;
        let read = move |db: &Connection, row: Row| {
            let entries = || rows::entries(db, &Row { head, ..row }, side, limit, max_bytes);
            (row.head.epoch == head.epoch).then(entries).transpose()
        };
        let entries = self.with_row("range", Access::Read, key, read).await?;
        entries.flatten().ok_or(Error::Stale)
    }

    async fn locate(&self, key: &LogKey, ids: &[&str]) -> Result<Vec<Option<Seq>>> {
        let owned: Vec<String> = ids.iter().map(|&id| id.into()).collect();
        let read = move |db: &Connection, row: Row| {
            (owned.iter().map(|id| rows::seq_of(db, row.id, id))).collect()
        };
        let seqs = self.with_row("locate", Access::Read, key, read).await?;
        Ok(seqs.unwrap_or_else(|| vec![None; ids.len()]))
    }

    async fn write(&self, key: &LogKey, write: Write) -> Result<Written> {
        let (then, key) = (self.on_written(key), key.clone());
        let trusted_since = self.started_at;
        let work = move |db: &Connection| writes::apply(db, &key, &write, trusted_since);
        self.database
            .run_then("write", Access::Write, work, then)
            .await
    }

    async fn publish(
        &self,
        key: &LogKey,
        mut image: Image,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<Written> {
        let mut chunks: Vec<_> = image.chunks().map(<[Entry]>::to_vec).collect();
        image.entries.clear();
        let (last, mut staged) = (chunks.pop().unwrap_or_default(), None);
        let stage = |staged: Option<i64>, chunk: Vec<Entry>| {
            let user = key.user.clone();
            move |db: &Connection| {
                let session = staged.map_or_else(|| writes::stage(db, &user), Ok)?;
                writes::insert_entries(db, session, &chunk).map(|()| session)
            }
        };
        for chunk in chunks {
            let more = (self.database).run("publish", Access::Write, stage(staged, chunk));
            staged = Some(self.or_unstage(staged, more.await).await?);
        }
        let (last, name) = (stage(staged, last), key.clone());
        let work = move |db: &Connection| {
            writes::publish(db, last(db)?, &name, &image, overwrite, receipt.as_ref())
        };
        let then = self.on_written(key);
        let then = |(written, _): &(Written, _)| then(written);
        let published = self.database.run_then("publish", Access::Write, work, then);
        let (written, retired) = self.or_unstage(staged, published.await).await?;
        if let Some(session) = retired {
            // The session stands whatever happens here, and the sweep takes what is left.
            let _ = sweep::clear(&self.database, session).await;
        }
        Ok(written)
    }

    async fn delete(&self, key: &LogKey, guard: Guard) -> Result<bool> {
        let found = key.clone();
        // The outcome, and the session if it has more rows than one step clears.
        let work = move |db: &Connection| match rows::find(db, &found)? {
            None => Ok((Ok(false), None)),
            Some(row) if !guard.admits(&row.head) => Ok((Err(Error::Stale), None)),
            Some(Row { id, .. }) => {
                writes::retire(db, id)?;
                Ok((Ok(true), (!sweep::clear_some(db, id)?).then_some(id)))
            }
        };
        let (recent, key) = (self.recent.clone(), key.clone());
        let then = move |_: &_| recent.changed(key, None);
        let deleted = self.database.run_then("delete", Access::Write, work, then);
        let (outcome, uncleared) = deleted.await?;
        if let Some(session) = uncleared {
            sweep::clear(&self.database, session).await?;
        }
        outcome
    }

    async fn list(
        &self,
        user: &UserKey,
        archived: Option<bool>,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<Listed>> {
        let (user, after) = (user.clone(), after.cloned());
        let read = move |db: &Connection| rows::list(db, &user, archived, after.as_ref(), limit);
        self.database.run("list", Access::Read, read).await
    }

    async fn claim(
        &self,
        scope: Scope<'_>,
        receipt: Receipt,
        mode: Claim,
    ) -> Result<Option<Vec<u8>>> {
        let access = match mode {
            Claim::ReadOnly => Access::Read,
            _ => Access::Write,
        };
        let user = match scope {
            Scope::User(user) | Scope::Absent(user) => user.clone(),
            Scope::Session(key) => key.user.clone(),
        };
        let claim = move |db: &Connection, session: i64| {
            let held = rows::held(db, &user, session, Some(&receipt))?;
            if mode == Claim::Overwrite || (mode == Claim::IfAbsent && held.is_none()) {
                writes::keep_receipt(db, &user, session, &receipt)?;
            }
            Ok(held)
        };
        match scope {
            Scope::User(_) | Scope::Absent(_) => {
                (self.database.run("claim", access, move |db| claim(db, 0))).await
            }
            Scope::Session(key) => {
                let held = self.with_row("claim", access, key, move |db, row| claim(db, row.id));
                held.await?.ok_or(Error::SessionNotFound)
            }
        }
    }

    async fn attach(&self, key: &LogKey, head: &Head, values: Vec<(Seq, Bytes)>) -> Result<()> {
        let epoch = head.epoch;
        let work = move |db: &Connection, row: Row| {
            for (seq, value) in values.iter().filter(|_| row.head.epoch == epoch) {
                let values = params![rows::slot(row.id, *seq), &value[..]];
                rows::execute(db, "REPLACE INTO attachments VALUES (?, ?)", values)?;
            }
            Ok(row.head.epoch)
        };
        let found = self.with_row("attach", Access::Write, key, work).await?;
        self.recent.announce(key);
        (found == Some(epoch)).then_some(()).ok_or(Error::Stale)
    }

    async fn attachments(&self, key: &LogKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
        let owned = seqs.to_vec();
        let read = move |db: &Connection, row: Row| {
            (owned.iter().map(|&seq| rows::attachment(db, row.id, seq))).collect()
        };
        let values = self.with_row("attachments", Access::Read, key, read);
        Ok(values.await?.unwrap_or_else(|| vec![None; seqs.len()]))
    }

    async fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Result<Changes> {
        Ok(self.recent.changes(user, cursor))
    }

    async fn announce(&self, key: &LogKey) -> Result<()> {
        self.recent.announce(key);
        Ok(())
    }

    async fn erase(&self, user: &UserKey) -> Result<()> {
        let owner = rows::owner(user);
        let work = move |db: &Connection| {
            rows::execute(db, "DELETE FROM receipts WHERE owner = ?", [&owner])
        };
        self.database.run("erase", Access::Write, work).await?;
        self.recent.forget(user);
        // Sessions that expired a moment ago are in no list, but still have their rows.
        sweep::sweep(&self.database).await?;
        self.database.scrub().await
    }

    async fn ping(&self) -> Result<()> {
        self.database.run("ping", Access::Read, |_| Ok(())).await
    }
}
