//! The context rules, on transcripts that are written once and rendered in every shape.

mod cases;
mod checker;
mod long_turns;
mod properties;
mod providers;
mod repairs;
mod shapes;
mod stability;
mod thinking;

use serde_json::Value;

use super::*;
use crate::message::{self, Facts};
use crate::model::{Draft, Fields, OpId, Stamp};

/// A session in memory.
#[derive(Clone, Default)]
struct Chat {
    entries: Vec<Entry>,
    dropped: Load,
    system_prompt: Option<&'static str>,
    summary: Option<(String, Seq)>,
    upcoming: Option<(String, Seq)>,
    prefix_changed_at: Seq,
    reads_before_user: bool,
}

impl Chat {
    fn of(messages: &[Value]) -> Self {
        let mut chat = Self::default();
        for message in messages {
            chat.push_in(OpId(0), message, None);
        }
        chat
    }

    /// Appends in a write of its own.
    fn push(&mut self, message: &Value, tokens: Option<u32>) {
        self.push_in(
            OpId(self.entries.last().map_or(1, |last| last.seq.into())),
            message,
            tokens,
        );
    }

    /// The entry's id is its seq.
    fn push_in(&mut self, op: OpId, message: &Value, tokens: Option<u32>) {
        let seq = self.entries.last().map_or(1, |last| last.seq + 1);
        let (id, message) = (seq.to_string(), message.to_string());
        let analysis = message::analyze(&message);
        let draft = Draft::new(Fields {
            id: Some(&id),
            tokens: tokens.unwrap_or(analysis.tokens),
            facts: &analysis.facts,
            message: &message,
            ..Fields::default()
        });
        let micros = 0;
        self.entries.push(draft.stamped(Stamp { seq, op, micros }));
    }

    fn pinned(&self) -> usize {
        let can_be_pinned = |entry: &&Entry| Facts::of(entry).can_be_pinned();
        self.entries.iter().take_while(can_be_pinned).count()
    }

    fn source(&self) -> Source<'_> {
        let (pinned, tail) = self.entries.split_at(self.pinned());
        fn recap(summary: &Option<(String, Seq)>) -> Option<Recap<'_>> {
            summary.as_ref().map(|(text, through_seq)| Recap {
                text,
                tokens: summary_tokens(text),
                through_seq: *through_seq,
            })
        }
        Source {
            pinned,
            tail,
            first_seq: tail.first().map_or(0, |first| first.seq),
            stored: total(&self.entries),
            dropped: self.dropped,
            system_prompt: self.system_prompt.map(|text| Counted {
                text,
                tokens: message::MESSAGE_TOKENS + message::count_tokens(text),
            }),
            summary: recap(&self.summary),
            upcoming: recap(&self.upcoming),
            prefix_changed_at: self.prefix_changed_at,
            reads_before_user: self.reads_before_user,
        }
    }

    /// The context, or the tokens needed. The tail is read in growing pieces, as asked for.
    fn context(&self, request: Request) -> Result<Value, u64> {
        let whole = self.source();
        let lengths = (0..).map(|power| (1 << power).min(whole.tail.len()));
        let mut plans = lengths.map(|length| {
            let tail = &whole.tail[whole.tail.len() - length..];
            plan(Source { tail, ..whole }, request)
        });
        let plan = plans.by_ref().take(20).find_map(Result::ok).unwrap();
        if let Some(needed) = plan.needed_tokens() {
            return Err(needed);
        }
        let mut out = Vec::new();
        plan.write("v", &mut out);
        Ok(serde_json::from_slice(&out).unwrap())
    }

    fn messages(&self, request: Request) -> Vec<Value> {
        let mut context = self.context(request).unwrap();
        serde_json::from_value(context["messages"].take()).unwrap()
    }

    /// Does what is due as a model that answers at once would. `write` gives the text of a summary
    /// through a seq.
    fn summarize(&mut self, request: Request, write: impl Fn(Seq) -> String) {
        loop {
            let due = due(self.source(), request).unwrap();
            let covered = |summary: &Option<(String, Seq)>| summary.as_ref().map(|it| it.1);
            let through = |seq: Option<Seq>| seq.map(|seq| (write(seq), seq));
            if due.upcoming_in_use {
                self.summary = self.upcoming.take();
                self.prefix_changed_at = due.prefix_changed_at;
            } else if due.left_through > covered(&self.summary) {
                (self.summary, self.upcoming) = (through(due.left_through), None);
                self.prefix_changed_at = self.entries.last().unwrap().seq + 1;
            } else if due.leaving_through > covered(&self.summary).max(covered(&self.upcoming)) {
                self.upcoming = through(due.leaving_through);
            } else {
                return;
            }
        }
    }

    fn drop_overflow(&mut self, request: Request) {
        let due = due(self.source(), request).unwrap();
        let end = (self.entries).partition_point(|entry| Some(entry.seq) <= due.droppable_through);
        let pinned = self.pinned();
        let gone: Vec<Entry> = self.entries.drain(pinned..end.max(pinned)).collect();
        self.dropped = self.dropped + total(&gone);
        self.prefix_changed_at = due.prefix_changed_at;
    }
}

impl Request<'_> {
    fn within(max_messages: u32, max_tokens: Option<u32>) -> Self {
        Self::under(PromptLimits {
            max_messages: Some(max_messages),
            max_tokens,
            max_result_tokens: None,
        })
    }
}

fn total(entries: &[Entry]) -> Load {
    Load {
        messages: entries.len() as u64,
        tokens: entries.iter().map(|entry| u64::from(entry.tokens)).sum(),
    }
}

fn brim(max_messages: u32, max_tokens: Option<u32>) -> Request<'static> {
    Request {
        stable: false,
        ..Request::within(max_messages, max_tokens)
    }
}

fn words(count: usize) -> String {
    vec!["word"; count].join(" ")
}

fn repairs(context: &Value) -> String {
    let repairs = context["repairs"].as_array().unwrap().iter();
    let each: Vec<String> = repairs
        .map(|r| format!("{} {}", r["id"], r["reason"]))
        .collect();
    each.join(", ").replace('"', "")
}
