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
            Written::Missing | Written::Unchecked | Written::Conflict | Written::KnownId => {
                return Ok(None);
            }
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

    /// A delete's key outlives its session, in the user's scope, so it is tied to the session's id.
    pub(super) fn of_delete(self, id: &str) -> Self {
        let key = digest(&[b"delete", id.as_bytes(), &self.key]);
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

    /// The value of this key's receipt, if the record of a copy has it.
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{OP, config, record};

    fn key(key: &str, request: &str) -> Idempotency {
        Idempotency::new(key.as_bytes(), &[request.as_bytes()])
    }

    /// The receipt's value as a store keeps it, after a write that removed 2 and ended at seq 9.
    fn kept(key: &Idempotency) -> Vec<u8> {
        let value = write_receipt(Some(key), OP, 2, true).value;
        [&value[..], &OP.id.0.to_be_bytes(), &9u32.to_be_bytes()].concat()
    }

    #[test]
    fn a_repeat_gets_the_first_answer() {
        let key = key("k", "body");
        let first = first_answer(Some(&key), &kept(&key), Head::default()).unwrap();
        assert_eq!(
            (first.removed, first.created, first.version, first.last_seq),
            (2, true, OP.id, 9)
        );
    }

    #[test]
    fn a_key_is_refused_with_another_request() {
        let answer = first_answer(
            Some(&key("k", "other")),
            &kept(&key("k", "body")),
            Head::default(),
        );
        assert!(matches!(answer, Err(Error::KeyReused)));
    }

    #[test]
    fn a_write_that_meets_its_own_receipt_is_no_repeat() {
        let (key, limits) = (key("k", "body"), config("").limits);
        for (id, is_repeat) in [(OP.id, false), (OpId(8), true)] {
            let written = Written::Repeated {
                head: Head::default(),
                value: kept(&key),
            };
            let answer =
                Committed::of(written, Op { id, ..OP }, Some(&key), &limits, Committed::at);
            assert_eq!(answer.unwrap().unwrap().is_repeat, is_repeat);
        }
    }

    #[test]
    fn requests_differ_by_where_their_parts_end() {
        let uuid = |parts: [&str; 2]| Idempotency::new(b"k", &parts.map(str::as_bytes)).uuid();
        assert_eq!(uuid(["ab", "c"]), uuid(["ab", "c"]));
        assert_ne!(uuid(["ab", "c"]), uuid(["a", "bc"]));
    }

    #[test]
    fn a_create_and_a_later_write_may_share_a_key() {
        let key = key("k", "body");
        assert_ne!(key.of_create().receipt(&[]).name, key.receipt(&[]).name);
    }

    #[test]
    fn an_archived_receipt_counts_until_it_lapses() {
        let (key, mut record) = (key("k", "body"), record());
        let Receipt { name, value, .. } = key.receipt(b"answer");
        record.receipts.push(HeldReceipt {
            name,
            value,
            lapses_at: u64::MAX,
        });
        assert_eq!(
            key.answer_in(key.held_in(&record).unwrap()).unwrap(),
            b"answer"
        );
        record.receipts[0].lapses_at = 1;
        assert_eq!(key.held_in(&record), None);
    }
}
