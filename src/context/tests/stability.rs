//! Long conversations, asking for the prompt before each reply as an application does.

use std::collections::HashMap;

use serde_json::{Value, json};

use super::*;

const WIDE: u32 = 1000;

/// Once the window is full: the share of prompts that extend the one before, and of the
/// tighter limit that they use on average.
fn replay(request: Request, mut tokens: impl FnMut() -> u32) -> (f64, f64) {
    let (mut chat, mut before) = (Chat::default(), Vec::new());
    let (mut prompts, mut extending, mut used) = (0.0, 0.0, 0.0);
    for turn in 0..300 {
        chat.push(
            &json!({"role": "user", "content": format!("{turn}?")}),
            Some(tokens()),
        );
        let context = chat.context(request).unwrap();
        let messages = context["messages"].as_array().unwrap().clone();
        if context["omitted"] != 0 {
            prompts += 1.0;
            extending += f64::from(messages.starts_with(&before));
            let of_tokens = |max| context["tokens"].as_f64().unwrap() / f64::from(max);
            let of_messages = messages.len() as f64 / f64::from(request.max_messages);
            used += request.max_tokens.map_or(of_messages, of_tokens);
        }
        before = messages;
        chat.push(
            &json!({"role": "assistant", "content": format!("{turn}!")}),
            Some(tokens()),
        );
    }
    (extending / prompts, used / prompts)
}

/// Messages of 75 tokens on average, so that a turn has 150.
fn mixed(seed: u64) -> impl FnMut() -> u32 {
    let mut random = fastrand::Rng::with_seed(seed);
    move || match random.u8(..10) {
        0 => random.u32(150..=450),
        _ => random.u32(10..=90),
    }
}

#[test]
fn prompts_extend_each_other_and_use_most_of_the_budget() {
    for seed in 0..5 {
        let (extending, used) = replay(Request::within(WIDE, Some(4000)), mixed(seed));
        let (brim_extending, brim_used) = replay(brim(WIDE, Some(4000)), mixed(seed));
        println!(
            "stable {extending:.3} extend, {used:.3} used; to the brim {brim_extending:.3}, {brim_used:.3}"
        );
        assert!(extending >= 0.85 && used >= 0.75);
        assert!(brim_used > 0.95 && brim_extending < 0.6);
    }
}

#[test]
fn the_start_is_stable_under_a_count_and_under_both_limits() {
    let (extending, used) = replay(Request::within(50, None), mixed(0));
    assert!(extending >= 0.85 && used >= 0.8, "{extending} {used}");
    for seed in 0..5 {
        let (extending, used) = replay(Request::within(50, Some(4000)), mixed(seed));
        println!("with 50 messages at most: {extending:.3} extend, {used:.3} used");
        assert!(extending >= 0.85 && used >= 0.7);
    }
}

#[test]
fn turns_larger_than_a_stride_leave_the_start_stable() {
    let mut count = 0;
    let spiky = move || {
        count += 1;
        if count % 60 == 0 { 1800 } else { 40 }
    };
    let (extending, used) = replay(Request::within(WIDE, Some(4000)), spiky);
    assert!(extending >= 0.85 && used >= 0.7, "{extending} {used}");
}

#[test]
fn a_small_window_stays_more_than_half_full() {
    for limit in 2..16 {
        let mut chat = Chat::default();
        for at in 0..60 {
            let role = ["user", "assistant"][at % 2];
            chat.push(&json!({"role": role, "content": "hi"}), None);
            let length = chat.messages(Request::within(limit, None)).len();
            assert!(
                length > limit as usize / 2 || length == chat.messages(brim(limit, None)).len()
            );
        }
    }
}

/// Plays Claude, which refuses thinking whose prefix has changed. Returns how many blocks it was
/// sent, and the share of prompts that extended the one before.
fn converse_with_claude(request: Request, mut due: impl FnMut(&mut Chat)) -> (usize, f64) {
    let mut random = fastrand::Rng::with_seed(7);
    let (mut chat, mut signed, mut before) = (Chat::default(), HashMap::new(), Vec::new());
    let (mut blocks, mut extending, mut calling) = (0, 0.0, false);
    for step in 0..300 {
        let content = match calling {
            true => {
                json!([{"type": "tool_result", "tool_use_id": "a", "content": words(random.usize(1..60))}])
            }
            false => json!(format!("{step} {}", words(random.usize(1..30)))),
        };
        chat.push(&json!({"role": "user", "content": content}), None);
        due(&mut chat);
        let context = chat.context(request).unwrap();
        let messages = context["messages"].as_array().unwrap();
        let mut prefix = blake3::Hasher::new();
        prefix.update(context["system"].to_string().as_bytes());
        for message in messages {
            if let Some(signature) = message["content"][0]["signature"].as_u64() {
                assert_eq!(
                    signed[&signature],
                    prefix.finalize(),
                    "block {signature} at step {step}"
                );
                blocks += 1;
            }
            prefix.update(message.to_string().as_bytes());
        }
        let prompt: Vec<Value> = [&[context["system"].clone()], &messages[..]].concat();
        extending += f64::from(prompt.starts_with(&before));
        before = prompt;
        signed.insert(step, prefix.finalize());
        calling = random.bool();
        let said = match calling {
            true => json!({"type": "tool_use", "id": "a", "name": "f", "input": {}}),
            false => json!({"type": "text", "text": words(random.usize(1..60))}),
        };
        let thinking = json!({"type": "thinking", "thinking": words(10), "signature": step});
        chat.push(
            &json!({"role": "assistant", "content": [thinking, said]}),
            None,
        );
        due(&mut chat);
    }
    (blocks, extending / 300.0)
}

#[test]
fn thinking_is_sent_only_under_the_prefix_that_it_was_made_with() {
    for request in [Request::within(50, None), Request::within(WIDE, Some(2000))] {
        let (blocks, extending) = converse_with_claude(request, |_| ());
        assert!(blocks > 900 && extending > 0.85, "{blocks} {extending}");
        let dropping = converse_with_claude(request, |chat| chat.drop_overflow(request));
        assert_eq!(dropping, (blocks, extending));
    }
    for request in [
        brim(20, None),
        Request::within(WIDE, Some(250)),
        Request::within(3, None),
    ] {
        assert!(converse_with_claude(request, |_| ()).0 > 0);
    }
}

#[test]
fn a_summary_made_ahead_changes_the_prompt_together_with_the_start() {
    for request in [Request::within(50, None), Request::within(WIDE, Some(3000))] {
        let (blocks, extending) = converse_with_claude(request, |chat| {
            let due = due(chat.source(), request.max_messages, request.max_tokens).unwrap();
            if due.upcoming_in_use {
                chat.summary = chat.upcoming.take();
                chat.prefix_changed_at = due.prefix_changed_at;
            }
            let covered = chat.summary.as_ref().map(|summary| summary.1);
            assert!(covered >= due.left_through, "the summary was late");
            if chat.upcoming.is_none() && due.leaving_through > covered {
                chat.upcoming = due
                    .leaving_through
                    .map(|seq| (format!("{seq} {}", words(100)), seq));
            }
        });
        assert!(blocks > 900 && extending > 0.85, "{blocks} {extending}");
    }
}
