//! Marks and the agenda on Redis.

use std::time::Duration;

use async_trait::async_trait;
use bytes::{Buf, Bytes};
use redis::{Cmd, FromRedisValue, Pipeline, ToRedisArgs, cmd, from_redis_value};

use super::keys::Keys;
use super::pool::Connection;
use super::reads::{EPOCH_BYTES, bytes_of};
use super::scripts::Script;
use super::{RedisStore, cluster, scripts};
use crate::error::{Error, Result};
use crate::model::{Head, HeldReceipt, LogKey, Mark, UserKey};
use crate::store::{Copying, Due, Marked, Visit};

/// Part of the stored format. The shards spread over a Cluster's nodes, and one user's backlog
/// holds up only one of them.
const SHARDS: u32 = 8;

impl RedisStore {
    fn agenda_key(&self, shard: u32) -> String {
        format!("{}agenda:{shard}", self.prefix)
    }

    fn shard_of(user: &UserKey) -> u32 {
        let digest = blake3::Hasher::new()
            .update(user.tenant.as_bytes())
            .update(user.id.as_bytes())
            .finalize();
        u32::from(digest.as_bytes()[0]) % SHARDS
    }

    async fn run_on_agenda<T: FromRedisValue>(
        &self,
        script: &Script,
        shard: u32,
        arguments: impl ToRedisArgs + Sync,
    ) -> Result<T> {
        let agenda = self.agenda_key(shard);
        let call = |sending| script.call(sending, 1).arg(&agenda).arg(&arguments).take();
        self.link.one("agenda", 0, call).await
    }

    fn scanned_key(&self) -> String {
        format!("{}scanned", self.prefix)
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis() as u64
}

#[async_trait]
impl Copying for RedisStore {
    fn trusted_since(&self) -> u64 {
        self.link.clock.trusted_since()
    }

    fn check_time(&self) -> u64 {
        self.trusted_since().max(self.link.clock.now())
    }

    async fn clock(&self, key: &LogKey) -> Result<u64> {
        self.time_at(&Keys::of_session(&self.prefix, key).log())
            .await
    }

    async fn heads(&self, user: &UserKey, ids: &[&str]) -> Result<Vec<Option<Head>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let keys = Keys::of_user(&self.prefix, user);
        let build = |commands: &mut Pipeline, _| {
            ids.iter()
                .for_each(|id| _ = commands.lindex(keys.log_of(id), -1));
        };
        let replies = self.link.many("list", 0, build).await?.into_iter();
        let head = |reply| bytes_of(reply).map(|head| Head::decode(&head)).transpose();
        replies.map(head).collect()
    }

    async fn mark(&self, key: &LogKey, mark: Mark, receipts: u32) -> Result<Marked> {
        type Reply = Option<(Vec<u8>, Vec<u8>, Vec<(Vec<u8>, Vec<u8>)>)>;
        self.require_migrated()?;
        let arguments = (
            mark.seen.encode(),
            mark.exact,
            mark.checked_at,
            mark.copy_number,
            receipts,
        );
        let reply: Reply = self.run("mark", &scripts::MARK, key, arguments).await?;
        let (head, record, receipts) = reply.ok_or(Error::Stale)?;
        let receipt = |(name, stored): (_, Vec<u8>)| {
            let mut stored = &stored[..];
            let lapses_at = self
                .link
                .clock
                .to_local(stored.try_get_uint(scripts::LAPSE_BYTES).ok()?);
            Some(HeldReceipt {
                name,
                value: stored.into(),
                lapses_at,
            })
        };
        Ok(Marked {
            head: Head::decode(&head)?,
            record: Bytes::from(record).split_off(EPOCH_BYTES),
            receipts: receipts.into_iter().filter_map(receipt).collect(),
        })
    }

    async fn schedule(&self, key: &LogKey, delay: Duration) -> Result<Duration> {
        let (shard, arguments) = (Self::shard_of(&key.user), (key.joined(), millis(delay)));
        let wait = self.run_on_agenda(&scripts::SCHEDULE, shard, arguments);
        wait.await.map(Duration::from_millis)
    }

    async fn unschedule(&self, key: &LogKey) -> Result<()> {
        let agenda = self.agenda_key(Self::shard_of(&key.user));
        self.link
            .one("agenda", 0, |_| Cmd::zrem(&agenda, key.joined()))
            .await
    }

    fn shards(&self) -> u32 {
        SHARDS
    }

    async fn take_due(
        &self,
        shard: u32,
        limit: u32,
        horizon: Duration,
        lease: Duration,
    ) -> Result<Due> {
        let arguments = (limit, millis(horizon), millis(lease));
        let (backlog, overdue, leased_until, logs): (u64, u64, u64, Vec<String>) = self
            .run_on_agenda(&scripts::TAKE_DUE, shard, arguments)
            .await?;
        let keys = logs.iter().filter_map(|log| LogKey::split(log));
        Ok(Due {
            taken: keys.map(|key| Visit { key, leased_until }).collect(),
            backlog,
            overdue: Duration::from_millis(overdue),
        })
    }

    async fn finish(
        &self,
        Visit { key, leased_until }: &Visit,
        next: Option<Duration>,
    ) -> Result<()> {
        let arguments = (key.joined(), leased_until, next.map(millis));
        self.run_on_agenda(&scripts::FINISH, Self::shard_of(&key.user), arguments)
            .await
    }

    /// The cursor is a slot of the primary that is being scanned, and that primary's own cursor.
    async fn scan(&self, cursor: Option<String>) -> Result<(Vec<LogKey>, Option<String>)> {
        let (slot, cursor) =
            (cursor.as_deref().and_then(|it| it.split_once(' '))).unwrap_or(("0", "0"));
        let slot: u16 = slot.parse().unwrap_or(0);
        let literal =
            String::from_iter(self.prefix.chars().flat_map(|character| ['\\', character]));
        let mut scan = cmd("SCAN");
        scan.arg(cursor)
            .arg("MATCH")
            .arg(literal + "{*}:log:*")
            .arg("COUNT")
            .arg(1000);
        let step = |connection| async move {
            let (reply, next_slot) = match connection {
                Connection::Node(mut node) => (scan.query_async(&mut node).await?, None),
                Connection::Cluster(mut nodes) => {
                    let slots = cluster::primaries(&mut nodes).await?;
                    let reply = cluster::send_to(&mut nodes, slot, scan).await?;
                    (reply, slots.into_iter().find(|&next| next > slot))
                }
            };
            Ok((from_redis_value::<(u64, Vec<String>)>(reply)?, next_slot))
        };
        let ((cursor, names), next_slot) = self.link.with_connection(step).await?;
        let keys = names
            .iter()
            .filter_map(|name| Keys::parse_log(&self.prefix, name));
        let next = match cursor {
            0 => next_slot.map(|slot| format!("{slot} 0")),
            _ => Some(format!("{slot} {cursor}")),
        };
        Ok((keys.collect(), next))
    }

    async fn scanned_for(&self) -> Result<String> {
        let key = self.scanned_key();
        let found: Option<String> = self.link.one("start", 0, |_| Cmd::get(&key)).await?;
        Ok(found.unwrap_or_default())
    }

    async fn set_scanned_for(&self, settings: &str) -> Result<()> {
        let key = self.scanned_key();
        self.link
            .one("start", 0, |_| Cmd::set(&key, settings))
            .await
    }
}
