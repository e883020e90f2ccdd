//! The events of Google's Agent Development Kit, each of which wraps a Gemini message.

use std::collections::HashSet;

use crate::message::facts::{Class, Kind};
use crate::message::node;
use crate::message::part::Part;
use crate::message::rules::{Rules, Traits};
use crate::message::shape::{Message, Shape, Typed};

pub struct Adk;

impl Shape for Adk {
    fn message<'a>(&self, event: &Typed<'a>) -> Option<Message<'a>> {
        let author = event
            .string(&["author"])
            .filter(|_| event.get(&["role"]).is_none())?;
        let content = event.child(&["content"]);
        let Some(content) = content.filter(|content| content.get(&["parts"]).is_some()) else {
            // It changes the session's state, and the model never sees it.
            event.get(&["actions", "invocationId", "invocation_id"])?;
            let aside = Message::new(Kind::System, vec![Part::silent(Class::Content)]);
            return Some(aside.with(Rules::ASIDE));
        };
        let by_author = if author == "user" { "user" } else { "model" };
        let role = content.string(&["role"]).unwrap_or(by_author.into());
        let mut message = Message::with_role(&content, &role)?;
        let long_running = event.get(&["longRunningToolIds", "long_running_tool_ids"]);
        let ids = long_running.and_then(node::elements).unwrap_or_default();
        let ids: HashSet<_> = ids.into_iter().filter_map(node::string).collect();
        for call in message
            .parts
            .iter_mut()
            .filter(|part| part.class == Class::Call)
        {
            call.traits.set(
                Traits::LATE,
                call.id.as_ref().is_some_and(|id| ids.contains(id)),
            );
        }
        Some(message)
    }
}
