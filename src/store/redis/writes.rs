//! The arguments and replies of `write.lua` and `publish.lua`.

use redis::{Cmd, Value};

use super::keys::Keys;
use super::link::parse;
use super::reads::bytes_of;
use super::{RedisStore, scripts};
use crate::error::{Error, Result};
use crate::model::{Head, Image, LogKey, OpId, Receipt, Rewrite, Write, Written, pack};
use crate::store::Copying;

/// Of the fixed fields, which share one argument because that costs Redis less than many.
pub const WRITE_LAYOUT: &str = "c8I7I7c8c8I4i7i7i7I4I7I1I1I1I1I1I1I1I6";
/// For the `archived` flag, beside 0 and 1.
pub const FLAG_STAYS: u64 = 2;
pub const REWRITE_LAYOUT: &str = "I4I2I1I4I4I4I4I4";

impl RedisStore {
    pub(super) async fn apply(&self, key: &LogKey, write: &Write) -> Result<Written> {
        self.require_migrated()?;
        let keys = Keys::of_session(&self.prefix, key);
        let replaced = write.rewrite.iter().flat_map(|rewrite| &rewrite.replace);
        let bytes = (write.append.iter().map(|draft| draft.bytes.len()))
            .chain(replaced.map(|entry| entry.record().len()))
            .sum();
        let call = |sending| {
            let mut call = keys.session_call(&scripts::WRITE, sending);
            // Asked again for each attempt, since the one before may have lost the connection.
            let trusted_since = if write.needs_check {
                self.trusted_since()
            } else {
                0
            };
            let fixed = fixed_fields(write, self.link.clock.now(), trusted_since);
            call.arg(&fixed[..]).arg(write.op.micros).arg(&*key.id);
            if let Some(receipt) = &write.receipt {
                call.arg(receipt_arguments(receipt));
            }
            if let Some(rewrite) = &write.rewrite {
                add_rewrite(&mut call, rewrite);
            }
            for draft in &write.append {
                call.arg(&draft.bytes[..]);
            }
            call
        };
        decode_written(self.link.one("write", bytes, call).await?, write.op.id)
    }

    pub(super) async fn stage_and_publish(
        &self,
        key: &LogKey,
        image: &Image,
        overwrite: bool,
        receipt: Option<&Receipt>,
    ) -> Result<Written> {
        self.require_migrated()?;
        let keys = Keys::of_session(&self.prefix, key);
        let record = [&image.head.epoch.0.to_be_bytes()[..], &image.record].concat();
        let head = image.head.encode();
        let mut chunks = image.chunks().peekable();
        let mut staged = 0;
        loop {
            let entries = chunks.next().unwrap_or_default().iter();
            let elements: Vec<&[u8]> = ((staged == 0).then_some(&record[..]).into_iter())
                .chain(entries.map(|entry| &entry.record()[..]))
                .collect();
            let bytes = elements.iter().map(|element| element.len()).sum();
            let is_last = chunks.peek().is_none();
            let call = |sending| {
                let mut call = keys.staging_call(&scripts::PUBLISH, sending, image.op);
                call.arg(staged).arg(if is_last { &head[..] } else { &[] });
                call.arg(overwrite).arg(&*key.id);
                call.arg(receipt.map(receipt_arguments).unwrap_or_default());
                call.arg(image.max_sessions).arg(&elements).take()
            };
            let reply = self.link.one("publish", bytes, call).await?;
            if is_last {
                return decode_written(reply, image.head.version);
            }
            staged += elements.len();
        }
    }
}

/// No write has the id zero, so the scripts read it as "any".
pub(super) fn guard_bytes(expected: Option<OpId>) -> [u8; 8] {
    expected.unwrap_or_default().0.to_be_bytes()
}

/// The name, value and life.
pub(super) fn receipt_arguments(receipt: &Receipt) -> (&[u8], &[u8], u64) {
    let life = receipt.life.as_millis() as u64;
    (&receipt.name, &receipt.value, life)
}

fn fixed_fields(write: &Write, now: u64, trusted_since: u64) -> Vec<u8> {
    let growth = write.growth();
    let fields = [
        write.op.id.0,
        write.op.micros,
        now,
        write.guard.epoch.unwrap_or_default().0,
        write.guard.version.unwrap_or_default().0,
        write.append.len() as u64,
        growth.count as u64,
        growth.tokens as u64,
        growth.bytes as u64,
        write.max_messages.into(),
        write.max_bytes.min(1 << 52),
        write.receipt.is_some().into(),
        write.rewrite.is_some().into(),
        write.append.iter().any(|it| it.given_id().is_some()).into(),
        write.moves_version().into(),
        write.background.into(),
        write.moves_activity().into(),
        write.sets_archived().map_or(FLAG_STAYS, u64::from),
        trusted_since,
    ];
    pack(WRITE_LAYOUT, &fields)
}

fn add_rewrite(call: &mut Cmd, rewrite: &Rewrite) {
    let (life, removal) = (rewrite.life, rewrite.remove.as_ref());
    let ids = removal.map_or(&[][..], |removal| &removal.given_ids);
    let settings = [life.seconds, life.grace_ms.into(), rewrite.duties.0.into()];
    let removed = removal.map_or([0; 3], |gone| [gone.first, gone.last, gone.count]);
    let (replaced, removed_ids) = ([rewrite.replace.len() as u32], [ids.len() as u32]);
    let fields = [&settings[..], &replaced, &removed, &removed_ids].concat();
    let fields = Vec::from_iter(fields.into_iter().map(u64::from));
    (call.arg(pack(REWRITE_LAYOUT, &fields))).arg(&rewrite.record[..]);
    for entry in &rewrite.replace {
        call.arg(&entry.record()[..]);
    }
    call.arg(ids);
}

fn decode_written(reply: Value, version: OpId) -> Result<Written> {
    let mut parts = reply.into_sequence().unwrap_or_default().into_iter();
    let mut next = || parts.next().unwrap_or(Value::Nil);
    let (outcome, head, detail) = (bytes_of(next()).unwrap_or_default(), next(), next());
    let head = || Head::decode(&bytes_of(head).unwrap_or_default());
    Ok(match &outcome[..] {
        b"applied" => Written::Applied {
            head: head()?,
            follows: OpId(u64::from_be_bytes(parse(detail)?)),
        },
        b"repeated" => Written::Repeated {
            head: head()?,
            value: parse(detail)?,
        },
        b"resent" => Written::Resent {
            head: head()?,
            version,
            last_seq: parse(detail)?,
        },
        b"missing" => Written::Missing,
        b"unchecked" => Written::Unchecked,
        b"conflict" => Written::Conflict,
        b"known" => Written::KnownId,
        b"full" => Written::Full,
        _ => return Err(Error::damaged("Redis value")),
    })
}
