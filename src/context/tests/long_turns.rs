//! Turns that are larger than the window, while they run and after.

use serde_json::{Value, json};

use super::checker::{check, opens_on_user};
use super::shapes::{Event, SHAPES, Shape, events, render};
use super::*;

fn within_tokens(budget: u32) -> Request<'static> {
    Request {
        explain: true,
        ..Request::within(u32::MAX, Some(budget))
    }
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

fn sent(context: &Value) -> Vec<Seq> {
    let sent = context["sent"].as_array().unwrap().iter();
    sent.map(|it| it["seq"].as_u64().unwrap() as Seq).collect()
}

/// An application that asks for each prompt once the summary has caught up.
#[derive(Default)]
struct Agent {
    chat: Chat,
    last_prompt: Vec<Value>,
    prompts: u32,
    extending: u32,
}

impl Agent {
    /// Stores the messages, and checks that the next prompt and its summary lack nothing.
    fn prompt_after(&mut self, messages: &[(Value, u32)], budget: u32) -> Vec<Seq> {
        let request = within_tokens(budget);
        for (message, tokens) in messages {
            self.chat.push(message, Some(*tokens));
            (self.chat).summarize(request, |seq| words(seq as usize / 2));
        }
        let context = self.chat.context(request).unwrap();
        let (sent, messages) = (sent(&context), context["messages"].as_array().unwrap());
        check(Shape::Chat, messages).unwrap();
        let covered = context["summary"]["throughSeq"].as_u64().unwrap_or(0) as Seq;
        assert!((covered + 1..=self.chat.entries.len() as Seq).all(|seq| sent.contains(&seq)));
        let prompt = [&[context["system"].clone()], &messages[..]].concat();
        if context["omitted"] != 0 {
            let tokens = context["tokens"].as_u64().unwrap() as u32;
            assert!((budget / 2..=budget).contains(&tokens), "{tokens}");
            self.prompts += 1;
            self.extending += u32::from(prompt.starts_with(&self.last_prompt));
        }
        self.last_prompt = prompt;
        sent
    }

    /// Of the prompts since this was last asked that had to leave something out.
    fn share_extending(&mut self) -> f64 {
        f64::from(std::mem::take(&mut self.extending))
            / f64::from(std::mem::take(&mut self.prompts))
    }

    fn chat_for(&mut self, turns: u32, budget: u32) {
        for turn in 0..turns {
            let [reply, next] =
                ["assistant", "user"].map(|role| (said(role, &turn.to_string()), 75));
            self.prompt_after(&[reply, next], budget);
        }
    }
}

#[test]
fn a_task_of_300_steps_loses_none_and_keeps_its_prompts_stable() {
    let (mut agent, budget) = (Agent::default(), 32_000);
    agent.prompt_after(&[(said("user", "Migrate the database"), 20)], budget);
    for step in 0..300 {
        let id = step.to_string();
        let call = json!({"role": "assistant", "tool_calls": [{"id": id, "function": {"name": "f", "arguments": "{}"}}]});
        let result = json!({"role": "tool", "tool_call_id": id, "content": id});
        assert_eq!(
            agent.prompt_after(&[(call, 20), (result, 2500)], budget)[0],
            1
        );
    }
    let in_turn = agent.share_extending();
    agent.chat_for(300, budget);
    let after = agent.share_extending();
    println!("{in_turn:.3} of prompts extend the one before in the turn, and {after:.3} after it");
    assert!(in_turn >= 0.75 && after >= 0.85);
}

#[test]
fn short_turns_stay_stable_under_a_growing_summary() {
    let mut agent = Agent::default();
    agent.prompt_after(&[(said("user", "Hello"), 75)], 4000);
    agent.chat_for(300, 4000);
    let share = agent.share_extending();
    assert!(share >= 0.85, "{share}");
}

#[test]
fn the_turn_before_comes_in_part_rather_than_leave_the_window_half_empty() {
    for shape in SHAPES {
        let stored = render(shape, &events(&format!("U{} A U", " A{a} T{a}".repeat(60))));
        for request in [Request::within(20, None), within_tokens(300)] {
            let messages = Chat::of(&stored).messages(request);
            check(shape, &messages).unwrap();
            assert!(messages.len() > 10 && messages.len() < stored.len());
            assert!(messages[0] == stored[0] && stored.ends_with(&messages[1..]));
        }
    }
}

#[test]
fn an_old_user_message_is_clipped_if_it_must_be() {
    for shape in SHAPES {
        let stored = render(
            shape,
            &[vec![Event::User(words(2000))], events("A")].concat(),
        );
        let request = Request {
            before_user: true,
            ..within_tokens(200)
        };
        let context = Chat::of(&stored).context(request).unwrap();
        let messages = context["messages"].as_array().unwrap();
        assert!(opens_on_user(shape, messages) && messages[1..] == stored[1..]);
        let clipped = messages[0].to_string();
        assert!(message::text(&clipped).ends_with("word\n[… clipped]"));
        assert!((90..=100).contains(&message::analyze(&clipped).tokens));
        assert_eq!(
            context["repairs"],
            json!([{"id": "1", "reason": "clipped_message"}])
        );
        assert_eq!(
            context["unsummarized"],
            json!({"fromSeq": 1, "throughSeq": 1})
        );
    }
}

#[test]
fn a_summary_is_clipped_rather_than_take_over_half_from_the_newest_turn() {
    let mut chat = Chat {
        summary: Some((words(800), 0)),
        ..Chat::default()
    };
    chat.push(&said("user", "Go"), Some(10));
    let summary = |chat: &Chat| {
        let context = chat.context(within_tokens(1000)).unwrap();
        assert!(context["tokens"].as_u64() <= Some(1000));
        summary_tokens(context["summary"]["text"].as_str().unwrap())
    };
    assert_eq!(summary(&chat), summary_tokens(&words(800)));
    (0..20).for_each(|_| chat.push(&said("assistant", "On it"), Some(100)));
    assert!((490..=500).contains(&summary(&chat)));
}
