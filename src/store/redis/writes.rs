//! The arguments and replies of `write.lua` and `publish.lua`.

use bytes::{Buf, BufMut};
use redis::{Cmd, Value};

use super::keys::Keys;
use super::link::parse;
use super::reads::bytes_of;
use super::{RedisStore, scripts};
use crate::error::{Error, Result};
use crate::model::head::Head;
use crate::model::ids::SessionKey;
use crate::model::op::OpId;
use crate::model::write::{Image, Receipt, Rewrite, Write, Written};

impl RedisStore {
    pub(super) async fn apply(&self, key: &SessionKey, write: &Write) -> Result<Written> {
        let keys = Keys::of_session(&self.prefix, key);
        let fixed = fixed_fields(write, self.now());
        let replaced = write.rewrite.iter().flat_map(|rewrite| &rewrite.replace);
        let bytes = (write.append.iter().map(|draft| draft.bytes.len()))
            .chain(replaced.map(|entry| entry.record().len()))
            .sum();
        let call = |sending| {
            let mut call = keys.session_call(&scripts::WRITE, sending);
            call.arg(&fixed[..]).arg(write.op.micros).arg(&*key.id);
            if let Some(receipt) = &write.receipt {
                add_receipt(&mut call, receipt);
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
        key: &SessionKey,
        image: &Image,
        overwrite: bool,
        receipt: Option<&Receipt>,
    ) -> Result<Written> {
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
                let mut call =
                    keys.staging_call(&scripts::PUBLISH, sending, Some(image.head.epoch));
                call.arg(staged).arg(if is_last { &head[..] } else { &[] });
                call.arg(overwrite).arg(&*key.id);
                match receipt {
                    Some(receipt) => add_receipt(&mut call, receipt),
                    None => drop(call.arg(&["", "", ""])),
                }
                call.arg(&elements);
                call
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

pub(super) fn add_receipt(call: &mut Cmd, receipt: &Receipt) {
    let life = receipt.life.as_millis() as u64;
    call.arg(&receipt.name).arg(&receipt.value).arg(life);
}

/// One packed argument costs Redis less than sixteen.
fn fixed_fields(write: &Write, now: u64) -> Vec<u8> {
    let growth = write.growth();
    let mut out = Vec::with_capacity(80);
    out.put_u64(write.op.id.0);
    out.put_uint(write.op.micros, 7);
    out.put_uint(now, 7);
    out.put_slice(&guard_bytes(write.guard.epoch));
    out.put_slice(&guard_bytes(write.guard.version));
    out.put_u32(write.append.len() as u32);
    for change in [growth.count, growth.tokens, growth.bytes] {
        out.put_int(change, 7);
    }
    out.put_u32(write.max_messages);
    out.put_uint(write.max_bytes.min(1 << 52), 7);
    out.extend(
        [
            write.receipt.is_some(),
            write.rewrite.is_some(),
            write.append.iter().any(|draft| draft.given_id().is_some()),
            write.moves_version(),
            write.background,
        ]
        .map(u8::from),
    );
    out
}

fn add_rewrite(call: &mut Cmd, rewrite: &Rewrite) {
    let removal = rewrite.remove.as_ref();
    let ids = removal.map_or(&[][..], |removal| &removal.given_ids);
    let mut fixed = Vec::new();
    fixed.put_u32(rewrite.life.seconds);
    fixed.put_u16(rewrite.life.grace_ms);
    fixed.put_u8(rewrite.duties.0);
    fixed.put_u32(rewrite.replace.len() as u32);
    for number in removal.map_or([0; 3], |removal| {
        [removal.first, removal.last, removal.count]
    }) {
        fixed.put_u32(number);
    }
    fixed.put_u32(ids.len() as u32);
    call.arg(fixed).arg(&rewrite.record[..]);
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
            follows: OpId(
                bytes_of(detail)
                    .unwrap_or_default()
                    .try_get_u64()
                    .unwrap_or(0),
            ),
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
        b"conflict" => Written::Conflict,
        b"known" => Written::KnownId,
        b"full" => Written::Full,
        _ => return Err(Error::damaged("Redis value")),
    })
}
