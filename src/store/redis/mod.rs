//! The store on Redis 6.2 or later, with no modules. The Lua files describe the keys.

mod clock;
mod cluster;
mod copying;
mod endpoint;
mod keys;
mod link;
mod migrate;
mod pool;
mod reads;
mod scripts;
mod sentinel;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use redis::{Cmd, FromRedisValue, ToRedisArgs, Value, cmd};

use self::keys::Keys;
use self::link::Link;
use self::reads::bytes_of;
use self::scripts::Script;
use self::writes::{guard_bytes, receipt_arguments};
use super::{Changes, Claim, Scope, Store, Tail, TailRead};
use crate::error::{Error, Result};
use crate::model::{
    Batch, Guard, Head, Image, Listed, LogKey, Position, Receipt, Seq, Side, UserKey, Write,
    Written,
};
use crate::store::Settings;

pub struct RedisStore {
    link: Arc<Link>,
    prefix: String,
    is_migrated: AtomicBool,
}

impl RedisStore {
    pub fn new(config: &Settings) -> Result<Self> {
        Ok(Self {
            link: Link::new(config)?,
            prefix: config.prefix.clone(),
            is_migrated: AtomicBool::new(false),
        })
    }

    pub async fn connect(config: &Settings) -> Result<Arc<Self>> {
        let store = Arc::new(Self::new(config)?);
        store.link.follow_failovers();
        match store.migrate().await {
            Ok(()) | Err(Error::StoreFull(_)) => store.keep_migrated(),
            Err(Error::Unavailable(cause)) => {
                let what = format!("cannot use Redis at {}", store.link.address);
                return Err(Error::Internal(format!("{what}: {cause}")));
            }
            Err(error) => return Err(error),
        }
        store
            .link
            .clock
            .set(store.time_at(&store.format_key()).await? / 1000);
        Ok(store)
    }

    /// Runs a session's script, with `arguments` from `ARGV[2]` on.
    async fn run<T: FromRedisValue>(
        &self,
        operation: &'static str,
        script: &Script,
        key: &LogKey,
        arguments: impl ToRedisArgs + Sync,
    ) -> Result<T> {
        let keys = Keys::of_session(&self.prefix, key);
        let call = |sending| keys.session_call(script, sending).arg(&arguments).take();
        self.link.one(operation, 0, call).await
    }

    /// The time in microseconds on the node that holds `key`.
    async fn time_at(&self, key: &str) -> Result<u64> {
        let call = |sending| scripts::CLOCK.call(sending, 1).arg(key).take();
        self.link.one("clock", 0, call).await
    }

    fn format_key(&self) -> String {
        format!("{}format", self.prefix)
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn tail(&self, key: &LogKey, mut read: TailRead<'_>) -> Result<Option<Tail>> {
        // A slide writes the head.
        read.touch &= self.is_migrated.load(Relaxed);
        self.read_tail(key, read).await
    }

    async fn range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch> {
        self.read_range(key, head, side, limit, max_bytes).await
    }

    async fn locate(&self, key: &LogKey, ids: &[&str]) -> Result<Vec<Option<Seq>>> {
        let seqs: Vec<Seq> = self.run("locate", &scripts::LOCATE, key, ids).await?;
        let found = |seq| (seq != 0).then_some(seq);
        Ok(seqs.into_iter().map(found).collect())
    }

    async fn write(&self, key: &LogKey, write: Write) -> Result<Written> {
        self.apply(key, &write).await
    }

    async fn publish(
        &self,
        key: &LogKey,
        image: Image,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<Written> {
        self.stage_and_publish(key, &image, overwrite, receipt.as_ref())
            .await
    }

    async fn delete(&self, key: &LogKey, guard: Guard) -> Result<bool> {
        let [epoch, version] = [guard.epoch, guard.version].map(guard_bytes);
        let arguments = (&epoch, &version, &*key.id);
        match self.run("delete", &scripts::DELETE, key, arguments).await? {
            -1 => Err(Error::Stale),
            deleted => Ok(deleted == 1i64),
        }
    }

    async fn list(
        &self,
        user: &UserKey,
        _archived: Option<bool>,
        after: Option<&Position>,
        limit: u32,
    ) -> Result<Vec<Listed>> {
        self.read_list(user, after.cloned(), limit).await
    }

    async fn claim(
        &self,
        scope: Scope<'_>,
        receipt: Receipt,
        mode: Claim,
    ) -> Result<Option<Vec<u8>>> {
        let (scope, keys) = match scope {
            Scope::User(user) => ("user", Keys::of_user(&self.prefix, user)),
            Scope::Absent(user) => ("absent", Keys::of_user(&self.prefix, user)),
            Scope::Session(key) => ("session", Keys::of_session(&self.prefix, key)),
        };
        let mode = match mode {
            Claim::ReadOnly => "read",
            Claim::IfAbsent => "absent",
            Claim::Overwrite => "overwrite",
        };
        let arguments = (scope, mode, receipt_arguments(&receipt));
        let call = |sending| {
            (keys
                .session_call_with(&scripts::CLAIM, sending, &[["absent", ""]])
                .arg(arguments))
            .take()
        };
        let mut reply: Vec<Value> = self.link.one("claim", 0, call).await?;
        match reply.first() {
            Some(Value::Int(1)) => reply.drain(1..).next().map(link::parse).transpose(),
            _ => Err(Error::SessionNotFound),
        }
    }

    async fn attach(&self, key: &LogKey, head: &Head, values: Vec<(Seq, Bytes)>) -> Result<()> {
        let keys = Keys::of_session(&self.prefix, key);
        let call = |sending| {
            let mut call = keys.session_call(&scripts::ATTACH, sending);
            call.arg(&guard_bytes(Some(head.epoch))).arg(&*key.id);
            for (seq, value) in &values {
                call.arg(seq).arg(&value[..]);
            }
            call
        };
        let bytes = values.iter().map(|(_, value)| value.len()).sum();
        let stands: bool = self.link.one("attach", bytes, call).await?;
        stands.then_some(()).ok_or(Error::Stale)
    }

    async fn attachments(&self, key: &LogKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
        const TYPICAL_BYTES: usize = 4096;
        if seqs.is_empty() {
            return Ok(Vec::new());
        }
        let aux = Keys::of_session(&self.prefix, key).aux();
        let fields: Vec<_> = seqs.iter().map(|seq| format!("a{seq}")).collect();
        let call = |_| cmd("HMGET").arg(&aux).arg(&fields).take();
        let bytes = seqs.len() * TYPICAL_BYTES;
        let values: Vec<Value> = self.link.one("attachments", bytes, call).await?;
        Ok(values.into_iter().map(bytes_of).collect())
    }

    async fn changes(&self, user: &UserKey, cursor: Option<&str>) -> Result<Changes> {
        let keys = Keys::of_user(&self.prefix, user);
        let cursor = cursor.unwrap_or_default();
        let call = |sending| (keys.user_call(&scripts::CHANGES, sending).arg(cursor)).take();
        let reply: Vec<String> = self.link.one("changes", 0, call).await?;
        let mut reply = reply.into_iter();
        let cursor = reply.next().unwrap_or_default();
        let followed = reply.next().is_some_and(|followed| followed == "1");
        Ok(Changes {
            cursor,
            sessions: followed.then(|| reply.collect()),
        })
    }

    async fn announce(&self, key: &LogKey) -> Result<()> {
        (self.run("announce", &scripts::ANNOUNCE, key, &*key.id)).await
    }

    async fn erase(&self, user: &UserKey) -> Result<()> {
        let keys = Keys::of_user(&self.prefix, user).beside_sessions();
        self.link.one("erase", 0, |_| Cmd::unlink(&keys)).await
    }

    async fn ping(&self) -> Result<()> {
        let key = self.format_key();
        self.link.one("ping", 0, |_| Cmd::exists(&key)).await
    }
}
