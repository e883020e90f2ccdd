//! Reads. A script reads entries of unknown size, since only there can a read stop at a number of
//! bytes. Lua is slow for large values, so the others come by plain `LRANGE`. Redis refuses `MULTI`
//! at maxmemory, and a write may land inside a pipeline, so the replies' epochs are compared.

use bytes::Bytes;
use redis::{Pipeline, Value};

use super::keys::Keys;
use super::link::parse;
use super::{RedisStore, scripts};
use crate::error::{Error, Result};
use crate::model::{Batch, Entry, Head, Listed, LogKey, OpId, Position, Seq, Side, UserKey};
use crate::store::{Tail, TailRead};

/// So few entries of a small session are read without being measured.
const FEW_ENTRIES: u32 = 4;

impl RedisStore {
    pub(super) async fn read_tail(&self, key: &LogKey, read: TailRead<'_>) -> Result<Option<Tail>> {
        let keys = Keys::of_session(&self.prefix, key);
        let slides = |head: &Head| read.touch && head.slide_is_due(self.link.clock.now());
        let from = -i64::from(read.entries) - 1;
        let bytes = read.known.map_or(0, |head| estimate(head, read.entries));

        // The usual read runs no script: it has only to confirm what this process holds.
        let is_small =
            |head: &Head| read.entries <= FEW_ENTRIES && head.bytes <= Batch::BYTES as u64;
        if read
            .known
            .is_some_and(|head| !slides(head) && (read.entries == 0 || is_small(head)))
        {
            let build = |commands: &mut Pipeline, _| {
                commands.lrange(keys.log(), from as isize, -1);
                if key.is_listed() {
                    commands.zscore(keys.active(), &*key.id);
                }
            };
            let mut replies = self.link.many("read", bytes, build).await?;
            let reachable = replies.get(1) != Some(&Value::Nil);
            match decode_tail(replies.swap_remove(0))? {
                Some(tail) if reachable && !slides(&tail.head) => return Ok(Some(tail)),
                _ => {}
            }
        }

        let build = |commands: &mut Pipeline, sending| {
            let tail = keys.session_call(&scripts::TAIL, sending);
            commands
                .add_command(tail)
                .arg((read.touch, read.entries, Batch::BYTES));
            if read.known.is_none() {
                commands.lindex(keys.log(), 0);
            }
        };
        let mut replies = self.link.many("read", bytes, build).await?.into_iter();
        let mut next = || replies.next().unwrap_or(Value::Nil);
        let mut reply = next().into_sequence().unwrap_or_default().into_iter();
        self.link
            .clock
            .set(parse(reply.next().unwrap_or(Value::Nil))?);
        let Some((head, batch)) = decode_batch(reply, Side::Before(Seq::MAX))? else {
            return Ok(None);
        };
        let record = (read.known.is_none()).then(|| record_of(&head, next()).ok_or(Error::Stale));
        Ok(Some(Tail {
            head,
            record: record.transpose()?,
            entries: batch.entries,
        }))
    }

    pub(super) async fn read_range(
        &self,
        key: &LogKey,
        head: &Head,
        side: Side,
        limit: u32,
        max_bytes: usize,
    ) -> Result<Batch> {
        let (seq, is_after) = match side {
            Side::Before(seq) => (seq.saturating_sub(1), false),
            Side::After(seq) => (seq, true),
        };
        let found = if limit == 1 && max_bytes > Batch::BYTES {
            self.read_large(key, head, seq, is_after, max_bytes).await?
        } else {
            let keys = Keys::of_session(&self.prefix, key);
            let arguments = (seq, is_after, limit, max_bytes, head.count);
            let call =
                |sending| (keys.session_call(&scripts::RANGE, sending).arg(arguments)).take();
            let reply: Vec<Value> = self.link.one("range", estimate(head, limit), call).await?;
            decode_batch(reply.into_iter(), side)?
        };
        let (now, batch) = found.ok_or(Error::Stale)?;
        if now.epoch != head.epoch || now.count < head.count || now.copy_number < head.copy_number {
            return Err(Error::Stale);
        }
        Ok(batch)
    }

    /// The one entry after a seq or up to it, which is known to take `bytes`, with the head as it is.
    async fn read_large(
        &self,
        key: &LogKey,
        head: &Head,
        seq: Seq,
        is_after: bool,
        bytes: usize,
    ) -> Result<Option<(Head, Batch)>> {
        let keys = Keys::of_session(&self.prefix, key);
        let rank: u32 = if seq == 0 || seq >= head.last_seq || head.count == head.last_seq {
            seq.min(head.count)
        } else {
            self.run("range", &scripts::RANK, key, seq).await?
        };
        // The record is element 0, so the entry of rank n is element n.
        let position = rank.min(head.count) + u32::from(is_after);
        let build = |commands: &mut Pipeline, _| {
            commands
                .lindex(keys.log(), position as isize)
                .lindex(keys.log(), -1);
        };
        let mut replies = self
            .link
            .many("range", bytes, build)
            .await?
            .into_iter()
            .map(bytes_of);
        let (Some(Some(record)), Some(Some(now))) = (replies.next(), replies.next()) else {
            return Ok(None);
        };
        let now = Head::decode(&now)?;
        // After an edit, something else may be in the entry's place.
        if now.epoch != head.epoch || now.count < position {
            return Ok(None);
        }
        let entries = vec![Entry::decode(record)?];
        Ok(Some((
            now,
            Batch {
                entries,
                next_bytes: None,
            },
        )))
    }

    pub(super) async fn read_list(
        &self,
        user: &UserKey,
        mut after: Option<Position>,
        limit: u32,
    ) -> Result<Vec<Listed>> {
        let keys = Keys::of_user(&self.prefix, user);
        let mut listed = Vec::new();
        while !Listed::is_full(listed.iter(), limit) {
            let wanted = limit as usize - listed.len();
            let positions = self.index_page(&keys, after.as_ref(), wanted).await?;
            if positions.is_empty() {
                break;
            }
            let describe = |sending| {
                let mut call = scripts::DESCRIBE.call(sending, positions.len());
                (positions.iter()).for_each(|position| _ = call.arg(keys.log_of(&position.id)));
                call.arg(Listed::PAGE_BYTES).take()
            };
            let replies: Vec<Value> = self.link.one("list", 0, describe).await?;
            let is_last_page = positions.len() < wanted && replies.len() == 2 * positions.len();
            let mut replies = replies.into_iter().map(bytes_of);
            for position in positions.into_iter().take(replies.len() / 2) {
                match (replies.next().flatten(), replies.next().flatten()) {
                    (Some(head), Some(record)) if record.len() > EPOCH_BYTES => {
                        listed.push(Listed {
                            position: position.clone(),
                            head: Head::decode(&head)?,
                            record: record.slice(EPOCH_BYTES..),
                        })
                    }
                    // The session was evicted, and a touch takes it out of the index.
                    _ => {
                        self.run("list", &scripts::TOUCH, &user.session(&position.id), false)
                            .await?
                    }
                }
                after = Some(position);
            }
            if is_last_page {
                break;
            }
        }
        Ok(listed)
    }

    async fn index_page(
        &self,
        keys: &Keys<'_>,
        after: Option<&Position>,
        wanted: usize,
    ) -> Result<Vec<Position>> {
        let arguments = (wanted, after.map(|after| (after.active_at, &after.id)));
        let page = |sending| (keys.user_call(&scripts::LIST, sending).arg(arguments)).take();
        let members: Vec<(String, f64)> = self.link.one("list", 0, page).await?;
        let positions = members.into_iter().map(|(id, score)| Position {
            active_at: score as u64,
            id,
        });
        let follows = |position: &Position| after.is_none_or(|after| position < after);
        Ok(positions.filter(follows).take(wanted).collect())
    }
}

/// The stored record starts with the epoch that wrote it.
pub(super) const EPOCH_BYTES: usize = size_of::<OpId>();

fn record_of(head: &Head, reply: Value) -> Option<Bytes> {
    let stored = bytes_of(reply)?;
    (stored.starts_with(&head.epoch.0.to_be_bytes())).then(|| stored.slice(EPOCH_BYTES..))
}

/// A head, followed by what `batch.lua` adds.
fn decode_batch(
    mut reply: impl Iterator<Item = Value>,
    side: Side,
) -> Result<Option<(Head, Batch)>> {
    let (Some(head), Some(next_bytes)) = (reply.next().and_then(bytes_of), reply.next()) else {
        return Ok(None);
    };
    let records = reply.map(|value| bytes_of(value).unwrap_or_default());
    let mut batch = Batch::of(
        side,
        usize::MAX,
        records.map(|record| Ok((record.len(), record))),
    )?;
    batch.next_bytes = Some(parse(next_bytes)?).filter(|&bytes| bytes > 0);
    Ok(Some((Head::decode(&head)?, batch)))
}

fn decode_tail(reply: Value) -> Result<Option<Tail>> {
    let mut elements = elements(reply);
    let Some(head) = elements.next_back() else {
        return Ok(None);
    };
    let head = Head::decode(&head)?;
    // A range longer than the transcript starts with the record.
    let record = elements.len().saturating_sub(head.count as usize);
    let mut entries = Vec::with_capacity(elements.len());
    for element in elements.skip(record) {
        entries.push(Entry::decode(element)?);
    }
    Ok(Some(Tail {
        head,
        record: None,
        entries,
    }))
}

fn elements(reply: Value) -> impl DoubleEndedIterator<Item = Bytes> + ExactSizeIterator {
    let values = reply.into_sequence().unwrap_or_default();
    (values.into_iter()).map(|value| bytes_of(value).unwrap_or_default())
}

pub(super) fn bytes_of(reply: Value) -> Option<Bytes> {
    match reply {
        Value::BulkString(bytes) => Some(bytes.into()),
        _ => None,
    }
}

/// The likely size of `entries` of the session's entries.
fn estimate(head: &Head, entries: u32) -> usize {
    (head.bytes / u64::from(head.count.max(1)) * u64::from(entries.min(head.count))) as usize
}
