//! The steps of Gemini's Interactions API. Its earlier form has the same objects as blocks.

use crate::message::facts::Kind;
use crate::message::part::{self, BARE, Part, TYPED_TEXT_LIST};
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct Interactions;

impl Shape for Interactions {
    fn message<'a>(&self, step: &Typed<'a>) -> Option<Message<'a>> {
        let mut message = match &*step.kind {
            "user_input" => Message::with_role(step, "user")?,
            "model_output" => Message::with_role(step, "model")?,
            "system_input" => match step.get(&["added_tools", "removed_tools"]) {
                Some(_) => Message::new(Kind::System, vec![Part::data(step.json)]),
                None => Message::with_role(step, "system")?,
            },
            _ => Message::of_item(action(step)?),
        };
        message.writes_text(TYPED_TEXT_LIST);
        Some(message.with(Rules::ITEM | Rules::SPANS))
    }

    fn block<'a>(&self, block: &Typed<'a>, _: &mut Message<'a>) -> Option<Part<'a>> {
        matches!(
            &*block.kind,
            "thought" | "function_call" | "function_result"
        )
        .then(|| action(block))?
    }
}

fn action<'a>(step: &Typed<'a>) -> Option<Part<'a>> {
    // The Responses API has items of the same types, with a `call_id` or a `status`.
    let is_call =
        || step.get(&["call_id", "callId", "status"]).is_none() && step.get(&["id"]).is_some();
    let has_object = || {
        step.get(&["arguments"])
            .is_some_and(|json| json.starts_with('{'))
    };
    let built_in = Traits::SERVER | Traits::OPTIONAL;
    Some(match &*step.kind {
        "thought" => {
            let summary = step
                .get(&["summary"])
                .map(|list| part::read_payload(list).text);
            Part::reasoning(summary, false)
        }
        "function_call" if is_call() => Part::call(step, &["id"]),
        "function_result" => Part::result(step, &["call_id"], Some(BARE)),
        kind if kind.ends_with("_call")
            && is_call()
            && (has_object() || step.get(&["signature"]).is_some()) =>
        {
            Part::call(step, &["id"]).with(built_in)
        }
        kind if kind.ends_with("_result") && !kind.ends_with("_call_result") => {
            step.get(&["call_id"])?;
            Part::server_result(step, &["call_id"]).with(built_in)
        }
        _ => return None,
    })
}
