//! What one user was told, and what may therefore be stored.

use std::collections::{BTreeMap, BTreeSet};

/// The name under which a user's memories count as a log.
pub const MEMORIES_LOG: &str = "memories";

/// A message or a memory. Its text is `number.edit`, and no two of a user's share a number.
#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub id: String,
    pub number: u32,
    pub edit: u32,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log {
    pub archived: bool,
    pub recovered_from: Option<String>,
    pub items: Vec<Item>,
}

pub type Logs = BTreeMap<String, Log>;

/// A log's name and an item's number.
type Place = (String, u32);

#[derive(Default)]
pub struct Ledger {
    /// What is stored if Redis has lost nothing.
    pub expected: Logs,
    /// What the archive is known to have had, with the edit, and nobody has tried to delete.
    safe: BTreeMap<Place, u32>,
    /// For each deleted session, the last number that was given out before the delete.
    deleted_through: BTreeMap<String, u32>,
    /// The same for the last erase.
    erased_through: u32,
    forgotten: BTreeSet<u32>,
    /// For each fork, the last number that was given out before it.
    pub forked_at: BTreeMap<String, u32>,
}

impl Ledger {
    pub fn note_safe(&mut self, name: &str, log: &Log) {
        for item in &log.items {
            let edit = self.safe.entry((name.into(), item.number)).or_default();
            *edit = item.edit.max(*edit);
        }
    }

    pub fn note_item_deleted(&mut self, name: &str, number: u32) {
        self.safe.remove(&(name.into(), number));
        if let Some(log) = self.expected.get_mut(name) {
            log.items.retain(|item| item.number != number);
        }
        if name == MEMORIES_LOG {
            self.forgotten.insert(number);
        }
    }

    pub fn note_session_deleted(&mut self, name: &str, last_number: u32) {
        self.safe.retain(|(log, _), _| log != name);
        self.expected.remove(name);
        self.deleted_through.insert(name.into(), last_number);
    }

    pub fn note_erased(&mut self, last_number: u32) {
        self.safe.clear();
        self.expected.clear();
        self.erased_through = last_number;
    }

    /// These hold whatever Redis has lost.
    pub fn assert_allows(&self, stored: &Logs) {
        for ((name, number), edit) in &self.safe {
            let holds = |(own_name, log): (&String, &Log)| {
                let is_it = |item: &Item| item.number == *number && item.edit >= *edit;
                (own_name == name || log.recovered_from.as_ref() == Some(name))
                    && log.items.iter().any(is_it)
            };
            assert!(
                stored.iter().any(holds),
                "{number}.{edit} of {name} is lost"
            );
        }
        for (name, log) in stored {
            let numbers = Vec::from_iter(log.items.iter().map(|item| item.number));
            let is_in_order = numbers.is_sorted_by(|earlier, later| earlier < later);
            assert!(is_in_order, "{name} is doubled or out of order");
            for number in numbers {
                assert!(
                    !self.is_gone(name, log, number),
                    "{number} is back in {name}"
                );
            }
        }
    }

    fn is_gone(&self, name: &str, log: &Log, number: u32) -> bool {
        // While the archive is down, an erased session that Redis brought back can be forked. The
        // fork is then a new session, with the old text.
        let origin = log.recovered_from.as_deref().unwrap_or(name);
        let is_a_later_fork = self.forked_at.get(origin) > Some(&self.erased_through);
        (number <= self.erased_through && !is_a_later_fork)
            || self.deleted_through.get(name) >= Some(&number)
            || self.forgotten.contains(&number)
    }

    /// Starts afresh from what is stored, all of which the archive has.
    pub fn settle(&mut self, stored: Logs) {
        self.safe.clear();
        for (name, log) in &stored {
            self.note_safe(name, log);
        }
        self.expected = stored;
    }
}
