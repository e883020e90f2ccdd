use serde_json::{Value, json};

use super::checker::{check, opens_on_user};
use super::shapes::{Event, SHAPES, Shape, events, render};
use super::*;

const WIDE: u32 = 1000;

fn written(shape: Shape, notation: &str) -> (Chat, Vec<Value>) {
    let stored = render(shape, &events(notation));
    (Chat::of(&stored), stored)
}

#[test]
fn calls_results_and_reasoning_stay_or_go_together_at_every_limit() {
    for shape in SHAPES {
        for notation in [
            "U A{ab} T{ab} A U",
            "U A{a} T{a} A U",
            "U R{a} T{a} RA U",
            "U R{a} T{a} R{a} T{a} RA",
        ] {
            let (chat, stored) = written(shape, notation);
            let by_count = (1..10).map(|limit| Request::within(limit, None));
            let by_tokens = (1..120).map(|limit| Request::within(WIDE, Some(limit)));
            for context in by_count
                .chain(by_tokens)
                .flat_map(|request| chat.context(request))
            {
                let messages = context["messages"].as_array().unwrap();
                check(shape, messages).unwrap();
                assert!(opens_on_user(shape, messages));
            }
            assert_eq!(chat.messages(Request::within(WIDE, None)), stored);
        }
    }
}

#[test]
fn the_leading_prompt_is_pinned_and_a_later_note_is_history() {
    for shape in SHAPES {
        let (chat, stored) = written(shape, &format!("S U A S{}", " U A".repeat(9)));
        let context = chat.context(Request::within(4, None)).unwrap();
        assert_eq!(
            context["messages"],
            json!([stored[0], stored[20], stored[21]])
        );
        assert_eq!(
            context["unsummarized"],
            json!({"fromSeq": 2, "throughSeq": 20})
        );
    }
}

#[test]
fn a_long_turn_keeps_its_user_message_and_last_steps() {
    let mut all = events("S U");
    for _ in 0..6 {
        all.extend([
            events("A{a}").remove(0),
            Event::Results("a".into(), words(390)),
        ]);
    }
    let stored = render(Shape::Chat, &all);
    let chat = Chat::of(&stored);
    let context = chat.context(Request::within(2, Some(1000))).unwrap();
    assert_eq!(
        context["messages"],
        json!([&stored[..2], &stored[10..]].concat())
    );
    assert_eq!(
        context["unsummarized"],
        json!({"fromSeq": 3, "throughSeq": 10})
    );
    assert_eq!(chat.context(Request::within(2, Some(300))), Err(414));

    let clipped = Request {
        max_result_tokens: Some(30),
        ..Request::within(2, Some(300))
    };
    let context = chat.context(clipped).unwrap();
    assert_eq!(context["omitted"], 0);
    assert!(repairs(&context).starts_with("4 clipped_result, 6 clipped_result"));
}

#[test]
fn what_a_provider_would_refuse_is_left_out_and_listed() {
    for (shape, notation, kept, listed) in [
        (Shape::Chat, "U A{ab} T{a} U", 4, "2 abandoned_call"),
        (Shape::Responses, "U A{ab} T{a} U", 4, "3 abandoned_call"),
        (Shape::Ui, "U A{a} U", 2, "2 abandoned_call"),
        (Shape::Chat, "U A{a} U T{a}", 4, "4 moved"),
        (Shape::Chat, "U A U T{a}", 3, "4 orphaned_result"),
        (Shape::Chat, "U A{a} T{aa}", 3, "4 orphaned_result"),
        (Shape::Responses, "U R U", 2, "2 stranded_reasoning"),
        (
            Shape::Responses,
            "U R{a} U",
            2,
            "2 stranded_reasoning, 3 abandoned_call",
        ),
        (
            Shape::Anthropic,
            "U R{a} A",
            2,
            "2 abandoned_call, 2 stranded_reasoning",
        ),
        (Shape::Gemini, "A U", 1, "1 before_first_user_message"),
        (Shape::Chat, "A U", 2, ""),
        (Shape::Chat, "U A{ab} T{a}", 3, ""),
        (Shape::Ui, "U A{a}", 2, ""),
    ] {
        let context = written(shape, notation)
            .0
            .context(brim(WIDE, None))
            .unwrap();
        let messages = context["messages"].as_array().unwrap();
        assert_eq!(
            (messages.len(), &*repairs(&context)),
            (kept, listed),
            "{notation}"
        );
        check(shape, messages).unwrap();
    }
}

#[test]
fn before_a_user_message_the_last_turn_is_an_old_one() {
    let before_user = |max_tokens| Request {
        before_user: true,
        ..Request::within(WIDE, max_tokens)
    };
    // In Bedrock's shape the caller must merge its message with a last one of the user's role.
    for shape in SHAPES.into_iter().filter(|&shape| shape != Shape::Bedrock) {
        let (chat, stored) = written(shape, "U A U R{ab} T{a}");
        let next = render(shape, &events("U"));
        let after = Chat::of(&[&stored[..], &next].concat()).messages(brim(WIDE, None));
        let before = chat.messages(before_user(None));
        assert_eq!([before, next.clone()].concat(), after);
        for budget in 1..80 {
            let messages = chat.messages(before_user(Some(budget)));
            check(shape, &[&messages[..], &next].concat()).unwrap();
        }
    }
    assert!(Chat::default().messages(before_user(Some(1))).is_empty());
}

#[test]
fn approvals_go_with_their_call() {
    let user = json!({"role": "user", "content": "Delete it"});
    let asked = json!({"role": "assistant", "content": [
        {"type": "tool-call", "toolCallId": "a", "toolName": "rm", "input": {}},
        {"type": "tool-approval-request", "approvalId": "p", "toolCallId": "a"}]});
    let approved = json!({"role": "tool", "content": [{"type": "tool-approval-response", "approvalId": "p", "approved": true}]});
    let running = [user.clone(), asked, approved];
    let mut chat = Chat::of(&running);
    assert_eq!(chat.messages(brim(WIDE, None)), running);
    chat.push(&user, None);
    assert_eq!(chat.messages(brim(WIDE, None)), [user.clone(), user]);
}

#[test]
fn a_message_of_no_known_shape_is_a_turn() {
    let stored: Vec<Value> = (0..9).map(|n| json!({"n": n})).collect();
    assert_eq!(Chat::of(&stored).messages(brim(4, None)), stored[5..]);
}

#[test]
fn a_transcript_without_a_user_message_still_has_a_context() {
    assert!(Chat::default().messages(brim(4, Some(1))).is_empty());
    let (chat, stored) = written(Shape::Gemini, "S A A A");
    assert_eq!(chat.messages(brim(2, None)), stored);
    assert_eq!(
        chat.messages(brim(2, Some(14))),
        [stored[0].clone(), stored[3].clone()]
    );
    assert_eq!(
        written(Shape::Chat, "S").0.context(brim(2, Some(1))),
        Err(7)
    );
}

#[test]
fn old_turns_yield_first_then_recalled_items_then_steps_then_the_summary() {
    let mut chat = Chat::default();
    for message in render(Shape::Chat, &events("U A U A A")) {
        chat.push(&message, Some(40));
    }
    chat.summary = Some((words(50), 0));
    let hit = |text| Recalled {
        json: crate::json::to_raw(text),
        tokens: 10,
    };
    let recalled = [hit("best"), hit("next")];
    let sizes = (1..300).rev().flat_map(|budget| {
        let context = chat.context(Request {
            recalled: &recalled,
            ..brim(WIDE, Some(budget))
        });
        let length = |list: &Value| list.as_array().unwrap().len();
        context.map(|c| {
            (
                length(&c["messages"]),
                length(&c["recalled"]),
                c["system"].is_string(),
            )
        })
    });
    let mut sizes: Vec<_> = sizes.collect();
    sizes.dedup();
    assert_eq!(
        sizes,
        [
            (5, 2, true),
            (3, 2, true),
            (3, 1, true),
            (3, 0, true),
            (2, 0, true),
            (2, 0, false)
        ]
    );
}

#[test]
fn inline_gives_exactly_one_leading_system_message() {
    let inline = Request {
        inline: true,
        ..brim(WIDE, None)
    };
    let (mut chat, stored) = written(Shape::Responses, "S S U");
    chat.system_prompt = Some("Be kind.");
    chat.summary = Some(("They met.".into(), 0));
    let folded = "text 0\n\ntext 1\n\nBe kind.\n\nSummary of the earlier conversation:\nThey met.";
    assert_eq!(
        chat.messages(inline),
        [
            json!({"role": "system", "content": folded}),
            stored[2].clone()
        ]
    );
    assert_eq!(chat.context(inline).unwrap()["system"], Value::Null);
    for notation in ["S U", "U"] {
        let (chat, stored) = written(Shape::Chat, notation);
        assert_eq!(chat.messages(inline), stored);
    }
}
