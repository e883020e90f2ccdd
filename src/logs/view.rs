//! A snapshot together with the front of its transcript: what the context rules read.

use std::sync::Arc;

use super::transcript::outlines_of;
use super::{Cursor, Logs, Snapshot, Want};
use crate::context::{Counted, Load, NeedsOlder, Recap, Source, summary_tokens};
use crate::cpu::{BRIEF_BYTES, compute};
use crate::error::{Error, Result};
use crate::message::{self, Facts};
use crate::model::{
    Batch, Entry, Guard, Head, LogKey, PromptLimits, Record, Seq, Side, Summary, answer_bytes,
    message_bytes,
};
use crate::retry::retrying;

/// What every prompt of an epoch starts with. It is kept with the in-process copy.
#[derive(Clone, Debug)]
pub struct Front {
    /// Large ones are outlines.
    pub pinned: Vec<Entry>,
    /// Of the first entry after the pinned ones. Until there is one, more can be pinned.
    first_seq: Option<Seq>,
    prompt_tokens: u32,
    summary_tokens: u32,
    upcoming_tokens: u32,
}

#[derive(Clone)]
pub struct View {
    pub snapshot: Arc<Snapshot>,
    front: Arc<Front>,
    /// Where the rules had to look further back than an answer can hold: the snapshot's tail,
    /// after the outlines of older entries.
    long_tail: Option<Arc<Vec<Entry>>>,
}

#[derive(Clone, Copy)]
pub enum Reading {
    /// A caller's read.
    Asked {
        touch: bool,
    },
    /// The store has just shown this head, so a copy that matches it needs no check.
    At(Head),
    Background,
}

impl View {
    /// The seq just before the first entry that is not pinned.
    pub fn before_history(&self) -> Seq {
        (self.front.first_seq).map_or(self.snapshot.head.last_seq, |first| first - 1)
    }

    fn tail(&self) -> &[Entry] {
        self.long_tail.as_deref().unwrap_or(&self.snapshot.tail)
    }

    /// Adds outlines of older entries: as many as there are already, unless they are large.
    async fn look_further_back(&mut self) -> Result<()> {
        const STEP_BYTES: usize = 8 << 20;
        let oldest = Side::Before(self.tail().first().map_or(Seq::MAX, |entry| entry.seq));
        let mut cursor = Cursor::new(oldest, self.tail().len().max(16) as u32);
        let mut older = Vec::new();
        while message_bytes(&older) < STEP_BYTES
            && let Some(batch) = cursor.next(&self.snapshot).await?
        {
            older.splice(..0, outlines_of(batch).await);
        }
        if older.is_empty() {
            return Err(Error::damaged("transcript"));
        }
        older.extend_from_slice(self.tail());
        self.long_tail = Some(Arc::new(older));
        Ok(())
    }

    /// Reads the messages of the outlines that have these seqs, which are in order.
    pub async fn fill_in(&mut self, seqs: &[Seq]) -> Result<()> {
        for run in seqs.chunk_by(|earlier, later| later - earlier == 1) {
            let mut cursor = Cursor::between(run[0] - 1, run[run.len() - 1]);
            while let Some(batch) = cursor.next(&self.snapshot).await? {
                for entry in batch {
                    let entries = match &mut self.long_tail {
                        Some(tail)
                            if self.front.first_seq.is_some_and(|first| first <= entry.seq) =>
                        {
                            Arc::make_mut(tail)
                        }
                        _ => &mut Arc::make_mut(&mut self.front).pinned,
                    };
                    if let Ok(at) = entries.binary_search_by_key(&entry.seq, |outline| outline.seq)
                    {
                        let outline = std::mem::replace(&mut entries[at], entry);
                        entries[at].fresh_facts = outline.fresh_facts;
                    }
                }
            }
        }
        Ok(())
    }

    /// Some of its entries may be outlines.
    pub fn source(&self) -> Source<'_> {
        fn recap(summary: &Option<Summary>, tokens: u32) -> Option<Recap<'_>> {
            summary.as_ref().map(|summary| Recap {
                text: &summary.text,
                through_seq: summary.through_seq,
                tokens,
            })
        }
        let Snapshot { head, record, .. } = &*self.snapshot;
        let (front, tail) = (&*self.front, self.tail());
        let history = head.count as usize - front.pinned.len();
        let prompt = record
            .system_prompt
            .as_deref()
            .filter(|text| !text.is_empty());
        Source {
            pinned: &front.pinned,
            tail: &tail[tail.len().saturating_sub(history)..],
            first_seq: front.first_seq.unwrap_or_default(),
            stored: Load {
                messages: head.count.into(),
                tokens: head.tokens,
            },
            dropped: Load {
                messages: record.dropped.messages,
                tokens: record.dropped.tokens,
            },
            system_prompt: prompt.map(|text| Counted {
                text,
                tokens: front.prompt_tokens,
            }),
            summary: recap(&record.summary, front.summary_tokens),
            upcoming: recap(&record.upcoming, front.upcoming_tokens),
            prefix_changed_at: record.prefix_changed_at,
            reads_before_user: record.reads_before_user,
        }
    }
}

impl Logs {
    /// Reads further back in the session until `decide` has seen enough. `asked` hints
    /// at how much that is.
    pub async fn view<T>(
        &self,
        key: &LogKey,
        reading: Reading,
        asked: PromptLimits,
        decide: impl Fn(&View) -> Result<T, NeedsOlder>,
    ) -> Result<(View, T)> {
        let open = async |want| match reading {
            Reading::Asked { touch } => self.open(key, want, touch).await,
            _ => self.open_hot(key, want, false).await,
        };
        let first_want = Want::Prompt(asked);
        retrying(|| async {
            let (mut snapshot, mut wanted) = match self.copy_at(key, reading) {
                Some(copy) => (copy, 0),
                None => {
                    let snapshot = open(first_want).await?;
                    let wanted = first_want.count(&snapshot.record);
                    (snapshot, wanted)
                }
            };
            loop {
                refresh_facts(&snapshot).await;
                let front = match &snapshot.front {
                    Some(front) => front.clone(),
                    None => Box::pin(self.read_front(&snapshot)).await?,
                };
                let (length, count) = (snapshot.tail.len() as u32, snapshot.head.count);
                let mut view = View {
                    snapshot,
                    front,
                    long_tail: None,
                };
                loop {
                    match decide(&view) {
                        Ok(decided) => return Ok((view, decided)),
                        // A tail that is shorter than was asked for can grow no more.
                        Err(NeedsOlder) if length < wanted || length >= count => {
                            Box::pin(view.look_further_back()).await?
                        }
                        Err(NeedsOlder) => break,
                    }
                }
                wanted = first_want.count(&view.snapshot.record).max(2 * length);
                drop(view);
                snapshot = Box::pin(open(Want::LongPrompt(wanted))).await?;
            }
        })
        .await
    }

    fn copy_at(&self, key: &LogKey, reading: Reading) -> Option<Arc<Snapshot>> {
        let Reading::At(head) = reading else {
            return None;
        };
        let copy = self.hot.cache.get(key)?.snapshot;
        Guard::exactly(&head).admits(&copy.head).then_some(copy)
    }

    async fn read_front(&self, snapshot: &Snapshot) -> Result<Arc<Front>> {
        let (mut pinned, mut first_seq) = (Vec::<Entry>::new(), None);
        let mut bytes = 0;
        while first_seq.is_none() && pinned.len() < snapshot.head.count as usize {
            let after = Side::After(pinned.last().map_or(0, |entry| entry.seq));
            let (mut cursor, mut page) = (Cursor::new(after, 2 + pinned.len() as u32), Vec::new());
            while page.is_empty() {
                page =
                    (cursor.next(snapshot).await?).ok_or_else(|| Error::damaged("transcript"))?;
            }
            bytes += answer_bytes(&page);
            let can_be_pinned = |entry: &&Entry| Facts::of(entry).can_be_pinned();
            let leading = page.iter().take_while(can_be_pinned).count();
            first_seq = page.get(leading).map(|entry| entry.seq);
            page.truncate(leading);
            pinned.extend(if bytes > 2 * Batch::BYTES {
                outlines_of(page).await
            } else {
                page
            });
        }
        let record = snapshot.record.clone();
        let front = compute(counted_bytes(&record), move || {
            let cost =
                |summary: &Option<Summary>| summary.as_ref().map_or(0, |s| summary_tokens(&s.text));
            let prompt = record.system_prompt.as_deref().unwrap_or_default();
            Front {
                pinned,
                first_seq,
                prompt_tokens: message::MESSAGE_TOKENS + message::count_tokens(prompt),
                summary_tokens: cost(&record.summary),
                upcoming_tokens: cost(&record.upcoming),
            }
        });
        let front = Arc::new(front.await);
        if let Some(first_seq) = first_seq {
            let holds_it = |copy: &Snapshot| {
                copy.head.epoch == snapshot.head.epoch && copy.head.last_seq >= first_seq
            };
            (self.hot.cache).update(&snapshot.key, holds_it, |copy| {
                copy.front = Some(front.clone())
            });
        }
        Ok(front)
    }
}

/// Works out facts of an older parser ahead of the context rules, which run on an async worker.
async fn refresh_facts(snapshot: &Arc<Snapshot>) {
    let outdated = snapshot
        .tail
        .iter()
        .filter(|entry| Facts::are_outdated(entry));
    let bytes = outdated.map(Entry::message_len).sum();
    if bytes > BRIEF_BYTES {
        let snapshot = snapshot.clone();
        compute(bytes, move || {
            snapshot.tail.iter().map(Facts::of).for_each(drop)
        })
        .await;
    }
}

fn counted_bytes(record: &Record) -> usize {
    let summaries = record.summary.iter().chain(&record.upcoming);
    let texts = summaries
        .map(|summary| &summary.text)
        .chain(&record.system_prompt);
    texts.map(String::len).sum()
}
