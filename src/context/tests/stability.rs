//! Long conversations, asking for the prompt before each reply as an application does.

use serde_json::json;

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
