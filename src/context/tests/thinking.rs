//! Conversations with a model that refuses thinking whose prefix has changed, as Claude does.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::*;

const WIDE: u32 = 1000;

/// When the application asks for a prompt.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Order {
    /// After it has stored the user's message, and after each result.
    WriteThenRead,
    /// Once for each turn, before the user's message.
    ReadThenWrite,
    /// Before the user's message, and after each result.
    ReadThenEachStep,
}

impl Order {
    /// Where the start moves in the middle of a turn that was read before, the next turn leaves out
    /// all of that turn's thinking, which is a second change.
    fn least_extending(self) -> f64 {
        match self {
            Self::ReadThenEachStep => 0.8,
            _ => 0.85,
        }
    }
}

const ORDERS: [Order; 3] = [
    Order::WriteThenRead,
    Order::ReadThenWrite,
    Order::ReadThenEachStep,
];

#[derive(Default)]
struct Claude {
    prefixes: HashMap<u64, blake3::Hash>,
    last_prompt: Vec<Value>,
    blocks_read: usize,
    extending: u32,
}

impl Claude {
    /// Checks the prompt, whose first element is `system`, and signs a block for its reply.
    fn think(&mut self, prompt: &[Value]) -> Value {
        let (mut prefix, signature) = (blake3::Hasher::new(), self.prefixes.len() as u64);
        for message in prompt {
            if let Some(block) = message["content"][0]["signature"].as_u64() {
                let is_valid = self.prefixes[&block] == prefix.finalize();
                assert!(is_valid, "block {block} in call {signature}");
                self.blocks_read += 1;
            }
            prefix.update(message.to_string().as_bytes());
        }
        self.prefixes.insert(signature, prefix.finalize());
        self.extending += u32::from(prompt.starts_with(&self.last_prompt));
        self.last_prompt = prompt.into();
        json!({"type": "thinking", "thinking": words(10), "signature": signature})
    }
}

/// Holds 100 turns, running `background` after each message is stored. Returns how many blocks
/// the model was sent, and the share of prompts that extended the one before.
fn converse(order: Order, request: Request, background: impl Fn(&mut Chat)) -> (usize, f64) {
    let (mut random, mut claude) = (fastrand::Rng::with_seed(7), Claude::default());
    let mut chat = Chat {
        reads_before_user: order != Order::WriteThenRead,
        ..Chat::default()
    };
    let read = |chat: &Chat, before_user| {
        let context = chat
            .context(Request {
                before_user,
                ..request
            })
            .unwrap();
        [
            &[context["system"].clone()],
            &context["messages"].as_array().unwrap()[..],
        ]
        .concat()
    };
    let add = |chat: &mut Chat, prompt: &mut Vec<Value>, role: &str, content: Value| {
        let message = json!({"role": role, "content": content});
        chat.push(&message, None);
        background(chat);
        prompt.push(message);
    };
    for turn in 0..100 {
        let mut prompt = read(&chat, order != Order::WriteThenRead);
        let said = format!("{turn} {}", words(random.usize(1..30)));
        add(&mut chat, &mut prompt, "user", said.into());
        if order == Order::WriteThenRead {
            prompt = read(&chat, false);
        }
        let calls = if turn % 40 == 20 { 30 } else { random.u32(..3) };
        for call in 0..calls {
            let id = format!("{turn}-{call}");
            let call = json!({"type": "tool_use", "id": id, "name": "f", "input": {}});
            let reply = json!([claude.think(&prompt), call]);
            add(&mut chat, &mut prompt, "assistant", reply);
            let result = json!([{"type": "tool_result", "tool_use_id": id, "content": words(random.usize(1..60))}]);
            add(&mut chat, &mut prompt, "user", result);
            if order != Order::ReadThenWrite {
                prompt = read(&chat, false);
            }
        }
        let text = json!({"type": "text", "text": words(random.usize(1..60))});
        let reply = json!([claude.think(&prompt), text]);
        add(&mut chat, &mut prompt, "assistant", reply);
    }
    let share = f64::from(claude.extending) / claude.prefixes.len() as f64;
    (claude.blocks_read, share)
}

fn roomy_windows() -> [Request<'static>; 2] {
    [Request::within(50, None), Request::within(WIDE, Some(2000))]
}

#[test]
fn thinking_is_sent_only_under_the_prefix_that_it_was_made_with() {
    for order in ORDERS {
        for request in roomy_windows() {
            let (blocks, extending) = converse(order, request, |_| ());
            assert!(
                blocks > 750 && extending > order.least_extending(),
                "{order:?} {blocks} {extending}"
            );
        }
        for request in [
            brim(20, None),
            Request::within(WIDE, Some(250)),
            Request::within(3, None),
        ] {
            assert!(converse(order, request, |_| ()).0 > 0);
        }
    }
}

#[test]
fn dropping_overflow_keeps_the_same_thinking() {
    for order in ORDERS {
        for request in roomy_windows() {
            let dropping = converse(order, request, |chat| chat.drop_overflow(request));
            assert_eq!(dropping, converse(order, request, |_| ()), "{order:?}");
        }
    }
}

#[test]
fn a_summary_made_ahead_changes_the_prompt_together_with_the_start() {
    for order in ORDERS {
        for request in [Request::within(50, None), Request::within(WIDE, Some(3000))] {
            let write = |seq| format!("{seq} {}", words(100));
            let (blocks, extending) =
                converse(order, request, |chat| chat.summarize(request, write));
            assert!(
                blocks > 750 && extending > order.least_extending(),
                "{order:?} {blocks} {extending}"
            );
        }
    }
}
