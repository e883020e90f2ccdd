//! Memories that have diverged from their copy are merged with it by id.

use std::collections::HashMap;

use super::Tiers;
use crate::error::{Error, Result};
use crate::logs::{Change, Check, Snapshot};
use crate::model::{Entry, Head, Memory, Record, Seq};

impl Tiers {
    /// Makes the hot log hold all that `copy` does. Answers with it as it then is.
    pub(super) async fn merge_memories(&self, copy: &Snapshot) -> Result<Snapshot> {
        let copied = copy.between(0, Seq::MAX).await?;
        loop {
            let mut hot = self
                .hot
                .read_uncached(&copy.key)
                .await?
                .ok_or(Error::Stale)?;
            let is_same_log = hot.record.incarnation == copy.record.incarnation;
            let entries = hot.between(0, Seq::MAX).await?;
            hot.check = Check::Waived;
            if let Some(change) = next_change(&entries, &copied, is_same_log.then_some(&copy.head))
            {
                self.hot.commit(&hot, change, None).await?;
                continue;
            }
            // The two give their seqs to different memories. This is stored, so that whichever
            // attempt makes the next copy makes it whole.
            let mut record = Record::clone(&hot.record);
            record.edits.note_all_since(copy.record.edits.count);
            let change = Change {
                exact: true,
                background: true,
                ..Change::of_record(record.clone())
            };
            let head = self.hot.commit(&hot, change, None).await?.head;
            return Ok(self.hot.snapshot(&copy.key, head, record, Vec::new()));
        }
    }
}

/// The next step of a merge, or `None` once it is done. `ancestor` is the copy's head, if both
/// come from one log.
fn next_change(hot: &[Entry], copied: &[Entry], ancestor: Option<&Head>) -> Option<Change> {
    let mut missing: HashMap<_, _> = copied.iter().map(|entry| (entry.id(), entry)).collect();
    let mut change = Change {
        exact: true,
        ..Change::default()
    };
    for entry in hot {
        match missing.remove(&entry.id()) {
            Some(theirs)
                if !theirs.same_message(entry)
                    && Memory::saved_at(theirs) > Memory::saved_at(entry) =>
            {
                change.replace.push((entry.clone(), theirs.to_draft()));
            }
            Some(_) => {}
            // It was saved before the copy was made, so the copy lacks it because it was deleted.
            // A change removes neighbours only, so each takes a step of its own.
            None if change.remove.is_empty()
                && ancestor
                    .is_some_and(|copy| Memory::saved_at(entry) <= copy.written_at / 1000) =>
            {
                change.remove.push(entry.clone());
            }
            None => {}
        }
    }
    let lost = copied
        .iter()
        .filter(|entry| missing.contains_key(&entry.id()));
    change.append = lost.map(Entry::to_draft).collect();
    let is_done = change.append.is_empty() && change.replace.is_empty() && change.remove.is_empty();
    (!is_done).then_some(change)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{OpId, Stamp};
    use crate::samples::parsed;

    fn memory(id: &str, text: &str, saved_at: u64) -> Entry {
        let memory: Memory = parsed(serde_json::json!({"id": id, "text": text}));
        memory.draft(Some(saved_at)).stamped(Stamp {
            seq: 1,
            op: OpId(1),
            micros: 0,
        })
    }

    #[test]
    fn a_merge_keeps_the_later_of_each_and_brings_back_no_deleted_one() {
        let copy = Head {
            written_at: 20_000,
            ..Head::default()
        };
        let copied = [
            memory("edited", "new", 15),
            memory("kept", "old", 10),
            memory("lost", "x", 20),
        ];
        let hot = [
            memory("edited", "old", 10),
            memory("kept", "new", 30),
            memory("deleted", "x", 10),
            memory("added", "x", 30),
        ];
        let change = next_change(&hot, &copied, Some(&copy)).unwrap();
        assert_eq!(
            Vec::from_iter(change.append.iter().map(|draft| draft.given_id())),
            [Some("lost")]
        );
        assert_eq!(
            Vec::from_iter(change.replace.iter().map(|(old, _)| old.id())),
            ["edited"]
        );
        assert_eq!(
            Vec::from_iter(change.remove.iter().map(Entry::id)),
            ["deleted"]
        );
        assert!(next_change(&hot, &copied, None).unwrap().remove.is_empty());
        assert!(next_change(&copied, &copied, Some(&copy)).is_none());
    }
}
