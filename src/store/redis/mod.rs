//! The store on Redis 6.2 or later, with no modules. The Lua files describe the keys.

mod endpoint;
mod keys;
mod link;
mod reads;
mod scripts;
mod sentinel;
mod topology;
mod writes;

use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use redis::{Cmd, Value, cmd};

use self::keys::Keys;
use self::link::{Link, parse};
use self::reads::bytes_of;
use self::writes::{add_receipt, guard_bytes};
use super::{Changes, Claim, Listed, Position, Scope, Side, Store, Tail, TailRead};
use crate::error::{Error, Result};
use crate::model::entry::{Entry, Seq};
use crate::model::head::{FORMAT, Head, check_format};
use crate::model::ids::{SessionKey, UserKey};
use crate::model::op::now_ms;
use crate::model::record::HeldReceipt;
use crate::model::write::{Guard, Image, Receipt, Write, Written};
use crate::store::Settings;

pub struct RedisStore {
    link: Arc<Link>,
    prefix: String,
    /// How far Redis's clock was ahead of ours when it last told the time, in milliseconds.
    skew: AtomicI64,
}

impl RedisStore {
    pub fn new(config: &Settings) -> Result<Self> {
        Ok(Self {
            link: Link::new(config)?,
            prefix: config.prefix.clone(),
            skew: AtomicI64::new(0),
        })
    }

    pub async fn connect(config: &Settings) -> Result<Self> {
        let store = Self::new(config)?;
        store.link.follow_failovers();
        match store.mark_format().await {
            Ok(()) => Ok(store),
            Err(Error::Unavailable(cause)) => Err(Error::Internal(format!(
                "cannot use Redis at {}: {cause}",
                store.link.address
            ))),
            Err(error) => Err(error),
        }
    }

    async fn mark_format(&self) -> Result<()> {
        let key = self.format_key();
        let found: Option<i64> = self.link.one("start", 0, |_| Cmd::get(&key)).await?;
        if let Some(format) = found {
            return check_format(format);
        }
        match self
            .link
            .one("start", 0, |_| Cmd::set_nx(&key, FORMAT))
            .await
        {
            // Each session's head has the mark too, and a full Redis must not stop reads.
            Err(Error::StoreFull(_)) => Ok(()),
            outcome => outcome,
        }
    }

    fn format_key(&self) -> String {
        format!("{}format", self.prefix)
    }

    /// Redis's time, without asking it.
    fn now(&self) -> u64 {
        now_ms().saturating_add_signed(self.skew.load(Relaxed))
    }
}

#[async_trait]
impl Store for RedisStore {
    async fn tail(&self, key: &SessionKey, read: TailRead<'_>) -> Result<Option<Tail>> {
        self.read_tail(key, read).await
    }

    async fn range(
        &self,
        key: &SessionKey,
        head: &Head,
        side: Side,
        limit: u32,
    ) -> Result<Vec<Entry>> {
        self.read_range(key, head, side, limit).await
    }

    async fn locate(&self, key: &SessionKey, ids: &[&str]) -> Result<Vec<Option<Seq>>> {
        let keys = Keys::of_session(&self.prefix, key);
        let call = |sending| keys.session_call(&scripts::LOCATE, sending).arg(ids).take();
        let seqs: Vec<Value> = self.link.one("locate", 0, call).await?;
        let seq = |reply| Ok(Some(parse::<Seq>(reply)?).filter(|&seq| seq != 0));
        seqs.into_iter().map(seq).collect()
    }

    async fn write(&self, key: &SessionKey, write: Write) -> Result<Written> {
        self.apply(key, &write).await
    }

    async fn publish(
        &self,
        key: &SessionKey,
        image: Image,
        overwrite: bool,
        receipt: Option<Receipt>,
    ) -> Result<Written> {
        self.stage_and_publish(key, &image, overwrite, receipt.as_ref())
            .await
    }

    async fn delete(&self, key: &SessionKey, guard: Guard) -> Result<bool> {
        let keys = Keys::of_session(&self.prefix, key);
        let call = |sending| {
            let mut call = keys.session_call(&scripts::DELETE, sending);
            call.arg(&guard_bytes(guard.epoch))
                .arg(&guard_bytes(guard.version));
            call.arg(&*key.id).take()
        };
        match self.link.one("delete", 0, call).await? {
            -1 => Err(Error::Stale),
            deleted => Ok(deleted == 1i64),
        }
    }

    async fn list(
        &self,
        user: &UserKey,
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
            Scope::Session(key) => ("session", Keys::of_session(&self.prefix, key)),
        };
        let mode = match mode {
            Claim::Peek => "peek",
            Claim::IfAbsent => "absent",
            Claim::Overwrite => "overwrite",
        };
        let call = |sending| {
            let mut call = keys.session_call(&scripts::CLAIM, sending);
            add_receipt(call.arg(scope).arg(mode), &receipt);
            call
        };
        let mut reply: Vec<Value> = self.link.one("claim", 0, call).await?;
        match reply.first() {
            Some(Value::Int(1)) => reply.drain(1..).next().map(parse).transpose(),
            _ => Err(Error::SessionNotFound),
        }
    }

    async fn attach(&self, key: &SessionKey, head: &Head, values: Vec<(Seq, Bytes)>) -> Result<()> {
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

    async fn attachments(&self, key: &SessionKey, seqs: &[Seq]) -> Result<Vec<Option<Bytes>>> {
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
        let call = |sending| {
            keys.user_call(&scripts::CHANGES, sending)
                .arg(cursor)
                .take()
        };
        let reply: Vec<String> = self.link.one("changes", 0, call).await?;
        let mut reply = reply.into_iter();
        let cursor = reply.next().unwrap_or_default();
        let followed = reply.next().is_some_and(|followed| followed == "1");
        Ok(Changes {
            cursor,
            sessions: followed.then(|| reply.collect()),
        })
    }

    async fn announce(&self, key: &SessionKey) -> Result<()> {
        let keys = Keys::of_session(&self.prefix, key);
        let call = |sending| {
            let mut call = keys.session_call(&scripts::ANNOUNCE, sending);
            call.arg(&*key.id).take()
        };
        self.link.one("announce", 0, call).await
    }

    async fn receipts(&self, key: &SessionKey) -> Result<Vec<HeldReceipt>> {
        let hash = Keys::of_session(&self.prefix, key).receipts();
        let fields: Vec<(Vec<u8>, Vec<u8>)> = self
            .link
            .one("receipts", 0, |_| Cmd::hgetall(&hash))
            .await?;
        let receipt = |(name, stored): (_, Vec<u8>)| {
            let mut stored = &stored[..];
            let lapses_at = stored.try_get_uint(7).ok()?;
            Some(HeldReceipt {
                name,
                value: stored.into(),
                lapses_at: lapses_at.saturating_add_signed(-self.skew.load(Relaxed)),
            })
        };
        Ok(fields.into_iter().filter_map(receipt).collect())
    }

    async fn erase(&self, user: &UserKey) -> Result<()> {
        let keys = Keys::of_user(&self.prefix, user).beside_the_index();
        self.link.one("erase", 0, |_| Cmd::unlink(&keys)).await
    }

    async fn ping(&self) -> Result<()> {
        let key = self.format_key();
        self.link.one("ping", 0, |_| Cmd::exists(&key)).await
    }
}
