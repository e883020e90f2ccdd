//! Holds each store, and so `write.lua`, to `Head::apply` on generated writes.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use fastrand::Rng;
use threadkeep::model::{
    Draft, Duties, Entry, Fields, Guard, Head, Image, Life, LogKey, Mark, Op, OpId, Receipt,
    Removal, Rewrite, Seq, UserKey, Write, Written, now_ms,
};
use threadkeep::store::{Store, TailRead};

use crate::support::*;

const IDS: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "é"];
/// A slide is due once the grace is over: here at once, or long after the test.
const GRACE_MS: [u16; 3] = [0, 60_000, 65_000];

/// What a session should hold.
#[derive(Default)]
struct Expected {
    head: Head,
    record: Vec<u8>,
    entries: Vec<Entry>,
    receipts: HashMap<Vec<u8>, Vec<u8>>,
}

fn draft(random: &mut Rng, id: Option<&str>) -> Draft {
    let (message, tokens) = (&*"m".repeat(random.usize(1..30)), random.u32(..9));
    Draft::new(Fields {
        id,
        tokens,
        message,
        ..Fields::default()
    })
}

impl Expected {
    fn seq_of(&self, id: &str) -> Option<Seq> {
        let entry = self.entries.iter().find(|it| it.given_id() == Some(id));
        entry.map(|entry| entry.seq)
    }

    fn some_rewrite(&self, random: &mut Rng) -> Rewrite {
        let count = self.entries.len();
        let (start, end) = match random.u8(..5) {
            0 => (0, count),
            _ => (random.usize(..=count), random.usize(..=count)),
        };
        let gone = self.entries.get(start..end).unwrap_or_default();
        let kept = (self.entries.iter()).filter(|it| gone.iter().all(|gone| gone.seq != it.seq));
        let edited = Vec::from_iter(kept.filter(|_| random.u8(..6) == 0));
        let edit = |old: &&Entry| draft(random, old.given_id()).stamped(old.stamp());
        let replace = Vec::from_iter(edited.iter().map(edit));
        let change = |size: fn(&Entry) -> i64| {
            replace.iter().map(size).sum::<i64>()
                - gone.iter().chain(edited.clone()).map(size).sum::<i64>()
        };
        let named = gone.iter().filter(|_| gone.len() < count);
        let given_ids = Vec::from_iter(named.filter_map(Entry::given_id).map(String::from));
        let seconds = [0, 3600, 7200, self.head.life.seconds][random.usize(..6).min(3)];
        Rewrite {
            record: format!("record {}", random.u16(..)).into(),
            life: Life {
                seconds,
                grace_ms: GRACE_MS[random.usize(..3)],
            },
            duties: Duties(random.u8(..10)),
            changes_text: !replace.is_empty() && random.bool(),
            archived: (random.u8(..3) == 0).then(|| random.bool()),
            tokens: change(|entry| entry.tokens.into()),
            bytes: change(|entry| entry.message_len() as i64),
            remove: gone.last().map(|last| Removal {
                first: gone[0].seq,
                last: last.seq,
                count: gone.len() as u32,
                given_ids,
            }),
            replace,
        }
    }

    fn some_write(&self, random: &mut Rng) -> Write {
        let rewrite = (random.u8(..3) == 0).then(|| self.some_rewrite(random));
        let mut guard = |current, is_needed: bool| match random.u8(..12) {
            0 => Some(OpId(1)),
            roll => (is_needed || roll < 6).then_some(current),
        };
        let guard = Guard {
            epoch: guard(self.head.epoch, rewrite.is_some()),
            version: guard(self.head.version, false),
        };
        let mut ids = IDS;
        random.shuffle(&mut ids);
        let new = ids[..random.usize(..4)].iter().map(|&id| {
            let id = (random.u8(..3) == 0).then_some(id);
            draft(random, id)
        });
        let (append, mut op) = (Vec::from_iter(new), Op::begin());
        // Replicas' clocks differ.
        op.micros -= random.u64(..50_000);
        op.micros += u64::from(random.u8(..10) == 0) * 3_600_000_000;
        let receipt = (random.u8(..4) == 0).then(|| Receipt {
            name: vec![random.u8(..20)],
            value: vec![random.u8(..)],
            life: Duration::from_secs(500),
        });
        Write {
            op,
            guard,
            receipt,
            rewrite,
            append,
            background: random.u8(..4) == 0,
            needs_check: random.u8(..8) == 0,
            max_messages: random.u32(4..30),
            max_bytes: random.u64(60..600),
        }
    }

    fn some_mark(&self, random: &mut Rng, checked_at: u64) -> Mark {
        let mut seen = self.head;
        match random.u8(..6) {
            0 => seen.born_at += 1,
            1 => seen.copy_number += 1,
            2 => seen.version = OpId(1),
            _ => {}
        }
        Mark {
            seen,
            exact: random.bool(),
            checked_at,
            copy_number: random.u64(..9),
        }
    }

    fn apply(&mut self, write: &Write, now: u64, trusted_since: u64) -> Written {
        let held = (write.receipt.as_ref()).and_then(|it| self.receipts.get(&it.name).cloned());
        let ids = write.append.iter().filter_map(Draft::given_id);
        let taken = Vec::from_iter(ids.filter_map(|id| self.seq_of(id)));
        let written = self.head.apply(write, now, trusted_since, held, &taken);
        let Written::Applied { head, .. } = written else {
            return written;
        };
        if let Some(rewrite) = &write.rewrite {
            self.record = rewrite.record.to_vec();
            for new in &rewrite.replace {
                *self
                    .entries
                    .iter_mut()
                    .find(|it| it.seq == new.seq)
                    .unwrap() = new.clone();
            }
        }
        if let Some(gone) = write.removal() {
            self.entries
                .retain(|it| !(gone.first..=gone.last).contains(&it.seq));
        }
        if let Some(Receipt { name, value, .. }) = &write.receipt {
            let (version, seq) = (head.version.0.to_be_bytes(), head.last_seq.to_be_bytes());
            self.receipts
                .insert(name.clone(), [&value[..], &version, &seq].concat());
        }
        self.entries.extend(write.appended(&head));
        self.head = head;
        written
    }

    async fn assert_stored(&self, store: &dyn Store, key: &LogKey, step: &str) {
        let read = TailRead {
            entries: 100,
            known: None,
            touch: false,
        };
        let tail = store.tail(key, read).await.unwrap().unwrap();
        let records =
            |entries: &[Entry]| Vec::from_iter(entries.iter().map(|it| it.record().clone()));
        assert_eq!(tail.head, self.head, "{step}");
        assert_eq!(tail.record.unwrap(), self.record, "{step}");
        assert_eq!(records(&tail.entries), records(&self.entries), "{step}");
        let seqs = store.locate(key, &IDS).await.unwrap();
        assert_eq!(seqs, IDS.map(|id| self.seq_of(id)), "{step}");
    }
}

async fn agrees_with_the_rules(url: &str) {
    let store = open_store(url).await;
    let (tenant, id) = ("default".into(), "ada".into());
    let (user, mut outcomes) = (UserKey { tenant, id }, HashSet::new());
    for seed in 0..20 {
        let (mut random, key) = (Rng::with_seed(seed), user.session(&seed.to_string()));
        let mut expected = Expected {
            record: b"record".into(),
            ..Expected::default()
        };
        (expected.head.epoch, expected.head.version) = (OpId(2), OpId(2));
        let image = Image {
            op: OpId(2),
            head: expected.head,
            record: "record".into(),
            entries: Vec::new(),
            max_sessions: u32::MAX,
        };
        let Written::Applied { head, .. } = store.publish(&key, image, false, None).await.unwrap()
        else {
            panic!("seed {seed}")
        };
        expected.head.born_at = head.born_at;
        for step in 0..60 {
            let (step, write) = (
                format!("seed {seed}, step {step}"),
                expected.some_write(&mut random),
            );
            let before = now_ms();
            let written = store.write(&key, write.clone()).await.unwrap();
            // The store reads its own clock, whose time shows in an expiry that has moved.
            let now = match written {
                Written::Applied { head, .. }
                    if head
                        .expiry()
                        .is_some_and(|at| at != expected.head.expires_at) =>
                {
                    head.expires_at
                        - u64::from(head.life.seconds) * 1000
                        - u64::from(head.life.grace_ms)
                }
                _ => before,
            };
            assert!((before..=now_ms()).contains(&now), "{step}");
            assert_eq!(
                written,
                expected.apply(&write, now, store.trusted_since()),
                "{step}"
            );
            if random.u8(..20) == 0 {
                let mark = expected.some_mark(&mut random, store.check_time());
                let marked = store.mark(&key, mark, 0).await.ok().map(|it| it.head);
                assert_eq!(marked, mark.applied_to(expected.head), "{step}");
                expected.head = marked.unwrap_or(expected.head);
            }
            let read = Instant::now();
            expected.assert_stored(&*store, &key, &step).await;
            if expected.head.slide_is_due(now_ms() + 1000) {
                // The Redis store's idea of the time may lag by as long as that read took.
                tokio::time::sleep(read.elapsed() + Duration::from_millis(3)).await;
            }
            outcomes.insert(std::mem::discriminant(&written));
        }
    }
    // Applied, repeated, conflict, known id and full; and unchecked, if the store can go back in time.
    assert_eq!(outcomes.len(), 5 + usize::from(store.trusted_since() > 0));
}

#[tokio::test]
async fn the_embedded_store_follows_the_write_rules() {
    agrees_with_the_rules("memory:").await;
}

#[tokio::test]
#[ignore = "needs Redis"]
async fn the_script_follows_the_write_rules() {
    agrees_with_the_rules(&Backend::redis().url).await;
}
