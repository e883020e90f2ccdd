//! Making a list the whole transcript. Apps that save whole lists mostly add to them, so the
//! entries that open both lists stay, and with them their ids, dates, vectors, title and summary.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::append::{appended, given_ids, replacement};
use super::{Appended, Messages};
use crate::chats::input::{NewEntry, Prepared, drafts, prepare};
use crate::error::Result;
use crate::logs::{Change, Conditions, Cursor, Snapshot, Want};
use crate::message::{Facts, Kind};
use crate::model::{Dropped, Entry, LogKey, Seq, Side};
use crate::retry::retrying;

/// The stored entries that open the new list too, each with its index in that list.
type Kept = Vec<(usize, Entry)>;

impl Messages {
    /// Makes the batch the whole transcript, creating the session if it is absent.
    pub async fn replace(
        &self,
        key: &LogKey,
        batch: Vec<NewEntry>,
        conditions: Conditions<'_>,
    ) -> Result<Appended> {
        let batch = prepare(batch, &self.sessions.rules.limits).await?;
        let decide = |session: Arc<Snapshot>| {
            let batch = &batch;
            async move {
                let kept = read_kept(batch, &session).await?;
                Ok((replacing(batch, &kept, &session).await?, kept))
            }
        };
        let decided = Mutex::new(None);
        let write = || async {
            let outcome = self.mutate(key, Want::NO_ENTRIES, conditions, decide);
            let (committed, kept) = outcome.await?;
            *decided.lock() = kept;
            Ok(committed)
        };
        let committed = self
            .write_batch(key, &batch, true, conditions, write)
            .await?;
        let kept = match decided.into_inner() {
            Some(kept) => kept,
            None if committed.created => Kept::new(),
            // A repeat's receipt holds no ids, so they are read again.
            None => {
                let read = || async {
                    let session = self.logs().open(key, Want::NO_ENTRIES, false).await?;
                    read_kept(&batch, &session).await
                };
                retrying(read).await?
            }
        };
        let mut appended = appended(committed, batch);
        for (at, old) in kept.iter().filter(|it| it.1.seq <= committed.last_seq) {
            appended.ids[*at] = old.id().into();
        }
        Ok(appended)
    }
}

async fn replacing(batch: &[Prepared], kept: &Kept, session: &Snapshot) -> Result<Change> {
    let replace = (kept.iter()).filter_map(|(at, old)| replacement(&batch[*at], old));
    let replace = replace.collect();
    let (first_new, remove) = match kept.last() {
        Some((at, last)) => (
            at + 1,
            session
                .outlines(Cursor::between(last.seq, Seq::MAX))
                .await?,
        ),
        None => (0, Vec::new()),
    };
    Ok(Change {
        replace,
        remove,
        clear: kept.is_empty(),
        append: drafts(&batch[first_new..]),
        exact: true,
        ..Change::default()
    })
}

async fn read_kept(batch: &[Prepared], session: &Snapshot) -> Result<Kept> {
    let mut cursor = Cursor::new(Side::After(0), batch.len() as u32);
    let (mut stored, mut staying) = (Vec::new(), Kept::new());
    // The transcript may be far larger than the batch, so reading ends where the two part.
    while staying.len() == stored.len()
        && let Some(page) = cursor.next(session).await?
    {
        stored.extend(page);
        let bytes = stored.iter().map(Entry::answer_len).sum();
        session.reserve_for(bytes, usize::MAX).await?;
        staying = kept(batch, &stored, session.record.dropped);
    }
    Ok(staying)
}

fn kept(batch: &[Prepared], stored: &[Entry], dropped: Dropped) -> Kept {
    let can_be_pinned = |old: &&Entry| Facts::of(old).can_be_pinned();
    let pinned = stored.iter().take_while(can_be_pinned).count();
    let given: HashSet<&str> = given_ids(batch).collect();
    let is_same = |at: usize, old: &Entry| {
        batch.get(at).is_some_and(|new| match &new.entry.id {
            Some(id) => *id == old.id(),
            None => !given.contains(&*old.id()) && stands_for(new, old),
        })
    };
    let around = |gone: Range<usize>| {
        let pairs = (0..gone.start)
            .chain(gone.end..)
            .zip(stored.iter().cloned());
        Kept::from_iter(pairs.take_while(|(at, old)| is_same(*at, old)))
    };
    // Live messages can have the totals of the dropped ones, so a tie is read as no gap.
    let mut kept = around(0..0);
    let with_gap = dropped_part(batch, pinned, dropped).map(around);
    kept = with_gap.filter(|it| it.len() > kept.len()).unwrap_or(kept);
    // Any two chats of an app open with its system prompt, so that alone does not make them one.
    if kept.len() <= pinned {
        let with_ids = batch.iter().take_while(|new| new.entry.id.is_some());
        kept.truncate(with_ids.count());
    }
    kept
}

/// Whether `new`, which has no id, is the entry `old` sent again.
fn stands_for(new: &Prepared, old: &Entry) -> bool {
    // Apps write the date or the user's profile into their system prompt on each turn.
    let is_prompt = || old.seq == 1 && [new.kind(), Facts::of(old).kind()] == [Kind::System; 2];
    new.entry.created_at.is_none_or(|at| at == old.created_at)
        && (old.message_is(new.entry.message.as_str()) || is_prompt())
}

/// Where the batch holds what `overflow: "drop"` has deleted. Only its totals are left to tell by.
fn dropped_part(batch: &[Prepared], pinned: usize, dropped: Dropped) -> Option<Range<usize>> {
    let part = pinned..pinned.saturating_add(dropped.messages as usize);
    let tokens = batch.get(part.clone())?.iter();
    let tokens: u64 = tokens.map(|new| u64::from(new.draft.tokens)).sum();
    (tokens == dropped.tokens).then_some(part)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::{new_entry, stored};

    /// An entry for each word. One in capitals is a system message, and `id=text` has an id.
    fn batch(words: &str) -> Vec<Prepared> {
        let entry = |word: &str| {
            let (id, text) = (word.split_once('=')).map_or((None, word), |it| (Some(it.0), it.1));
            let role = if text == text.to_uppercase() {
                "system"
            } else {
                "user"
            };
            Prepared::new(new_entry(id, role, text))
        };
        words.split(' ').map(entry).collect()
    }

    /// The places in `new` of the entries of `old` that stay, after `dropped` went from it.
    fn staying(old: &str, dropped: &str, new: &str) -> Vec<usize> {
        let old = (batch(old).into_iter().zip(1..)).map(|(old, seq)| stored(&old.draft, seq));
        let dropped = Vec::from_iter(dropped.split_whitespace().flat_map(batch));
        let dropped = Dropped {
            messages: dropped.len() as u64,
            tokens: dropped.iter().map(|it| u64::from(it.draft.tokens)).sum(),
        };
        let kept = kept(&batch(new), &Vec::from_iter(old), dropped);
        kept.into_iter().map(|(at, _)| at).collect()
    }

    #[test]
    fn bare_messages_stay_up_to_the_first_that_differs() {
        assert_eq!(staying("a b", "", "a b c"), [0, 1]);
        assert_eq!(staying("a b c", "", "a x c"), [0]);
        assert_eq!(staying("i=a b j=c", "", "a b j=x"), [0, 1, 2]);
        assert!(staying("a b", "", "b").is_empty());
    }

    #[test]
    fn a_bare_message_does_not_take_an_id_that_the_list_gives_to_another() {
        assert!(staying("i=a", "", "a i=b").is_empty());
    }

    #[test]
    fn a_system_prompt_may_change_but_does_not_stay_alone() {
        assert_eq!(staying("MONDAY a b", "", "TUESDAY a b c"), [0, 1, 2]);
        assert!(staying("MONDAY a b", "", "MONDAY x").is_empty());
        assert_eq!(staying("s=MONDAY a", "", "s=MONDAY x"), [0]);
    }

    #[test]
    fn live_messages_do_not_pass_for_dropped_ones() {
        let live = "next blue next green";
        assert_eq!(
            staying(live, "next red", &format!("{live} bye")),
            [0, 1, 2, 3]
        );
    }

    #[test]
    fn messages_that_were_dropped_do_not_come_back() {
        assert_eq!(staying("S c d", "a b", "S a b c d e"), [0, 3, 4]);
        assert_eq!(staying("S c d", "a b", "S c d e"), [0, 1, 2]);
        assert!(staying("S c d", "a b", "S a b,changed c d").is_empty());
    }
}
