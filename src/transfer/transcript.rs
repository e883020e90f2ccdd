//! An imported transcript, checked and counted an entry at a time.

use std::collections::HashSet;

use bytes::Bytes;

use crate::chats::input::{NewEntry, Prepared};
use crate::error::{Error, Result};
use crate::json::{self, Object};
use crate::limits::Limits;
use crate::model::{Entry, Op, Seq, Stamp, check_id, parse_minted_id};

/// Leaves a session as many seqs again for its future.
pub const HIGHEST_SEQ: Seq = Seq::MAX / 2;

pub struct Transcript<'a> {
    limits: &'a Limits,
    op: Op,
    /// The date of an entry that has none: that of the one before, or else the session's.
    date: Option<u64>,
    ids: HashSet<String>,
    bytes: u64,
    pub entries: Vec<Entry>,
    /// The first and last of the dates that were given.
    pub dates: Option<(u64, u64)>,
    /// Of what the file said, whatever its layout. It names a session that has no id.
    pub digest: blake3::Hasher,
}

impl<'a> Transcript<'a> {
    pub fn new(limits: &'a Limits, op: Op, created_at: Option<u64>) -> Self {
        Self {
            limits,
            op,
            date: created_at,
            ids: HashSet::new(),
            bytes: 0,
            entries: Vec::new(),
            dates: None,
            digest: blake3::Hasher::new(),
        }
    }

    /// For forms in which an id may be empty or come twice. Such an entry gets a minted one.
    pub fn usable_id(&self, id: Option<String>) -> Option<String> {
        id.filter(|id| !id.is_empty() && !self.ids.contains(id))
    }

    pub fn push(&mut self, mut entry: NewEntry, seq: Option<Seq>) -> Result<()> {
        let previous = self.entries.last().map_or(0, |entry| entry.seq);
        let seq = seq.unwrap_or(previous + 1);
        if seq <= previous || seq > HIGHEST_SEQ {
            return Err(Error::invalid(format!(
                "`seq` must be from {} to {HIGHEST_SEQ}, since seqs rise; or omit it",
                previous + 1
            )));
        }
        self.check(&entry)?;
        self.note(&entry);
        entry.created_at = self.date;
        let minted = entry.id.as_deref().and_then(parse_minted_id);
        let minted = minted.filter(|&(_, minted_seq)| minted_seq == seq);
        entry.id.take_if(|_| minted.is_some());
        self.entries.push(Prepared::new(entry).draft.stamped(Stamp {
            seq,
            op: minted.map_or(self.op.id, |(op, _)| op),
            micros: self.op.micros,
        }));
        Ok(())
    }

    fn check(&mut self, entry: &NewEntry) -> Result<()> {
        let limits = self.limits;
        self.bytes += entry.message.as_str().len() as u64;
        let (messages, bytes) = (limits.max_session_messages, limits.max_session_bytes);
        if self.entries.len() >= messages as usize || self.bytes > bytes {
            return Err(Error::SessionFull { messages, bytes });
        }
        if let Some(id) = &entry.id {
            check_id("id", id, limits.max_message_id_bytes)?;
            if !self.ids.insert(id.clone()) {
                return Err(Error::invalid("`id` is that of an earlier entry"));
            }
        }
        if let Some(meta) = &entry.meta {
            limits.check_size("meta", meta.as_str().len())?;
            check_depth(meta, limits)?;
        }
        check_depth(&entry.message, limits)
    }

    fn note(&mut self, entry: &NewEntry) {
        self.digest.update(entry.message.as_str().as_bytes());
        self.digest
            .update(entry.id.as_deref().unwrap_or_default().as_bytes());
        if let Some(date) = entry.created_at {
            self.digest.update(&date.to_le_bytes());
            let (first, last) = self.dates.unwrap_or((date, date));
            self.dates = Some((first.min(date), last.max(date)));
            self.date = Some(date);
        }
    }
}

/// The limit holds for each of the caller's objects and not for the file, whose own levels differ
/// from form to form: what came in by one form must come in again by ours.
pub fn check_depth(object: &Object, limits: &Limits) -> Result<()> {
    let json = object.as_str().as_bytes();
    if memchr::memchr2_iter(b'{', b'[', json).count() > limits.max_depth {
        json::sanitize(Bytes::copy_from_slice(json), limits.max_depth)?;
    }
    Ok(())
}
