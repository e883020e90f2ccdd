use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::Value;

use super::checker::{Atom, atoms, check, opens_on_user};
use super::shapes::{Event, SHAPES, Shape, render};
use super::*;

fn text() -> impl Strategy<Value = String> {
    prop_oneof![1 => Just(0), 8 => 1..12usize, 2 => 30..90usize].prop_map(words)
}

/// Mostly sound steps, among which anything can go wrong.
fn conversation() -> impl Strategy<Value = Vec<Event>> {
    let reply = |calls: &'static str| {
        (any::<bool>(), prop::option::of(text()), calls).prop_map(|(reasons, text, calls)| {
            Event::Reply {
                reasons,
                text,
                calls,
            }
        })
    };
    let sound_step = (reply("a|ab|abc|aa"), text()).prop_map(|(reply, output)| {
        let Event::Reply { calls, .. } = &reply else {
            unreachable!()
        };
        let results = Event::Results(calls.chars().rev().collect(), output);
        vec![reply, results]
    });
    let one = |event| vec![event];
    let events = prop_oneof![
        6 => text().prop_map(Event::User).prop_map(one),
        4 => reply("").prop_map(one),
        5 => sound_step,
        2 => reply("[abc]{1,3}").prop_map(one),
        2 => ("[abc]{1,2}", text()).prop_map(|(calls, text)| vec![Event::Results(calls, text)]),
        1 => text().prop_map(Event::System).prop_map(one),
    ];
    (0..3usize, prop::collection::vec(events, 0..24)).prop_map(|(pinned, events)| {
        let opening = vec![Event::System("Be brief.".into()); pinned];
        [opening, vec![Event::User("Hello".into())], events.concat()].concat()
    })
}

fn request() -> impl Strategy<Value = (u32, Option<u32>, Option<u32>, bool)> {
    let max_result_tokens = prop::option::weighted(0.2, 1..40u32);
    (
        1..40u32,
        prop::option::of(1..600u32),
        max_result_tokens,
        any::<bool>(),
    )
}

fn judge(shape: Shape, chat: &Chat, stored: &[Value], mut request: Request) {
    let context = chat.context(request).unwrap_or_else(|needed| {
        assert!(needed > request.max_tokens.unwrap().into());
        request.max_tokens = Some(needed as u32 - 1);
        assert_eq!(chat.context(request), Err(needed));
        request.max_tokens = Some(needed as u32);
        chat.context(request).unwrap()
    });
    let messages = context["messages"].as_array().unwrap();
    check(shape, messages).unwrap();
    assert!(opens_on_user(shape, messages), "{context}");
    let sent = context["sent"].as_array().unwrap();
    assert_eq!(context["omitted"], stored.len() - sent.len());

    let tokens = context["tokens"].as_u64().unwrap() as u32;
    let recounted: u32 = messages
        .iter()
        .map(|m| message::analyze(&m.to_string()).tokens)
        .sum();
    let system = context["system"].as_str().map_or(0, message::count_tokens);
    assert!(recounted + system <= tokens && tokens <= request.max_tokens.unwrap_or(u32::MAX));

    let is_user = |message: &&Value| atoms(shape, message).contains(&Atom::User);
    let newest_user = stored
        .iter()
        .rposition(|message| is_user(&message))
        .unwrap();
    let seqs = || {
        sent.iter()
            .map(|sent| sent["seq"].as_u64().unwrap() as usize)
    };
    assert!(seqs().any(|seq| seq == newest_user + 1), "{context}");
    let turns = seqs().filter(|seq| is_user(&&stored[seq - 1])).count();
    assert!(messages.len() <= request.max_messages as usize || turns == 1);

    let repairs = context["repairs"].as_array().unwrap();
    let changed = messages.iter().filter(|message| !stored.contains(message));
    let brings_calls = repairs
        .iter()
        .any(|repair| repair["reason"] == "late_result");
    assert!(changed.count() <= repairs.len() || brings_calls);
    if context["unsummarized"].is_null() && chat.summary.is_none() {
        let named = |seq: usize| {
            repairs
                .iter()
                .any(|repair| repair["id"] == *seq.to_string())
        };
        let mut rest = messages.iter();
        let mut untouched = (1..).zip(stored).filter(|(seq, _)| !named(*seq));
        assert!(untouched.all(|(_, message)| rest.any(|sent| sent == message)));
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 100, rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_transcript_gives_a_valid_prompt_within_its_limits(
        events in conversation(),
        requests in prop::collection::vec(request(), 3),
        with_system in any::<bool>(),
    ) {
        for shape in SHAPES {
            let stored = render(shape, &events);
            let mut chat = Chat::of(&stored);
            if with_system {
                chat.system_prompt = Some("You are kind.");
                chat.summary = Some((words(20), 2));
            }
            for &(max_messages, max_tokens, max_result_tokens, stable) in &requests {
                let within = Request::within(max_messages, max_tokens);
                judge(shape, &chat, &stored, Request { max_result_tokens, stable, explain: true, ..within });
            }
        }
    }

    #[test]
    fn every_result_that_has_a_call_reaches_the_model(events in conversation()) {
        for shape in SHAPES {
            let stored = render(shape, &events);
            let (mut unanswered, mut answered) = (HashSet::new(), 0);
            for atom in stored.iter().flat_map(|message| atoms(shape, message)) {
                match atom {
                    Atom::Call(id) => drop(unanswered.insert(id)),
                    Atom::Result(id) => answered += usize::from(unanswered.remove(&id)),
                    _ => {}
                }
            }
            let messages = Chat::of(&stored).messages(brim(1000, None));
            check(shape, &messages).unwrap();
            let sent = messages.iter().flat_map(|message| atoms(shape, message));
            let results = sent.filter(|atom| matches!(atom, Atom::Result(_)));
            prop_assert!(results.count() >= answered, "{shape:?}");
        }
    }

    #[test]
    fn dropping_overflow_changes_no_prompt(
        events in conversation(),
        shape in prop::sample::select(&SHAPES[..]),
        (max_messages, max_tokens, ..) in request(),
    ) {
        let request = Request::within(max_messages, max_tokens);
        let mut chat = Chat::of(&render(shape, &events));
        let prompt = |chat: &Chat| chat.context(request).map(|context| context["messages"].clone());
        let before = prompt(&chat);
        chat.drop_overflow(request);
        prop_assert_eq!(prompt(&chat), before);
    }
}
