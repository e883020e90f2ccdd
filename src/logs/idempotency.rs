//! `Idempotency-Key`: the receipt that a write leaves, and what a repeat learns from it.

use bytes::Buf;

use crate::error::{Error, Result};
use crate::limits::Limits;
use crate::model::{
    Head, HeldReceipt, LONGEST_RECEIPT, Op, OpId, Receipt, Record, Seq, Written, now_ms,
};

const DIGEST_BYTES: usize = 16;

/// Digests of a key and of the request that it came with. Neither holds any text.
#[derive(Clone, Copy)]
pub struct Idempotency {
    key: [u8; DIGEST_BYTES],
    request: [u8; DIGEST_BYTES],
}

/// What a write answers with. For a repeat, all but `head` is the first answer.
#[derive(Clone, Copy, Debug)]
pub struct Committed {
    pub head: Head,
    pub version: OpId,
    pub last_seq: Seq,
    pub removed: u32,
    pub created: bool,
    /// An earlier request with the same key made the write.
    pub is_repeat: bool,
}

impl Committed {
    pub(super) fn at(head: Head) -> Self {
        Self {
            head,
            version: head.version,
            last_seq: head.last_seq,
            removed: 0,
            created: false,
            is_repeat: false,
        }
    }

    /// The answer to the write `op`, from the store's. `None` if the log was not as it expected.
    pub(super) fn of(
        written: Written,
        op: Op,
        key: Option<&Idempotency>,
        limits: &Limits,
        applied: impl FnOnce(Head) -> Self,
    ) -> Result<Option<Self>> {
        Ok(Some(match written {
            Written::Applied { head, .. } => applied(head),
            Written::Repeated { head, value } => {
                let first = first_answer(key, &value, head)?;
                // The receipt may be this very write's, sent again after its reply was lost.
                Self {
                    is_repeat: key.is_some() && first.version != op.id,
                    ..first
                }
            }
            Written::Resent {
                head,
                version,
                last_seq,
            } => Self {
                version,
                last_seq,
                ..applied(head)
            },
            Written::Missing | Written::Conflict | Written::KnownId => return Ok(None),
            Written::Full => return Err(limits.session_full()),
        }))
    }
}

fn digest(parts: &[&[u8]]) -> [u8; DIGEST_BYTES] {
    let mut hasher = blake3::Hasher::new();
    for part in parts {
        hasher
            .update(&(part.len() as u64).to_le_bytes())
            .update(part);
    }
    let mut digest = [0; DIGEST_BYTES];
    hasher.finalize_xof().fill(&mut digest);
    digest
}

impl Idempotency {
    /// `request` is the method, the path with its query, and the body.
    pub fn new(key: &[u8], request: &[&[u8]]) -> Self {
        Self {
            key: digest(&[key]),
            request: digest(request),
        }
    }

    /// A create's key is scoped to the user, so it must not meet the same key of a later write.
    pub fn of_create(self) -> Self {
        let key = digest(&[b"create", &self.key]);
        Self { key, ..self }
    }

    /// The same for every repeat of the request.
    pub fn uuid(&self) -> uuid::Uuid {
        uuid::Builder::from_random_bytes(digest(&[&self.key, &self.request])).into_uuid()
    }

    pub(super) fn receipt(&self, answer: &[u8]) -> Receipt {
        Receipt {
            name: self.key.into(),
            value: [&self.request, answer].concat(),
            life: LONGEST_RECEIPT,
        }
    }

    /// The value of this key's receipt, if an archived session's record has it.
    pub(super) fn held_in<'a>(&self, record: &'a Record) -> Option<&'a [u8]> {
        let mut live = record
            .receipts
            .iter()
            .filter(|held| is_idempotency_record(held));
        live.find(|held| held.name == self.key)
            .map(|held| &*held.value)
    }

    /// What follows the request's digest in a receipt's value.
    pub(super) fn any_answer_in(value: &[u8]) -> &[u8] {
        value.get(DIGEST_BYTES..).unwrap_or_default()
    }

    /// The same, if the receipt is of this very request.
    pub(super) fn answer_in<'a>(&self, value: &'a [u8]) -> Result<&'a [u8]> {
        value.strip_prefix(&self.request).ok_or(Error::KeyReused)
    }
}

/// The receipt of a write, under the caller's key or, briefly, under the write's own id: a client
/// library may send a write again after its reply is lost.
pub(super) fn write_receipt(
    key: Option<&Idempotency>,
    op: Op,
    removed: u32,
    created: bool,
) -> Receipt {
    let answer = [&removed.to_be_bytes()[..], &[created.into()]].concat();
    match key {
        Some(key) => key.receipt(&answer),
        None => Receipt {
            name: op.id.0.to_be_bytes().into(),
            value: answer,
            life: std::time::Duration::from_secs(10),
        },
    }
}

/// Tells a live receipt of a caller's key from a lease, and from that of a write's own id.
pub(super) fn is_idempotency_record(held: &HeldReceipt) -> bool {
    held.name.len() == DIGEST_BYTES && held.lapses_at > now_ms()
}

/// The first answer to a write, from its receipt. `head` is the session's now.
pub(super) fn first_answer(
    key: Option<&Idempotency>,
    value: &[u8],
    head: Head,
) -> Result<Committed> {
    let mut answer = key.map_or(Ok(value), |key| key.answer_in(value))?;
    let mut read = || -> Result<_, bytes::TryGetError> {
        Ok(Committed {
            removed: answer.try_get_u32()?,
            created: answer.try_get_u8()? != 0,
            version: OpId(answer.try_get_u64()?),
            last_seq: answer.try_get_u32()?,
            head,
            is_repeat: true,
        })
    };
    read().map_err(|_| Error::damaged("idempotency record"))
}
