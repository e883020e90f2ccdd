//! What an entry costs in a prompt, where an older release counted it.

use super::{Facts, MESSAGE_TOKENS};
use crate::model::Entry;

/// The stored count, unless an older parser made it: that one read an image in a tool's output as
/// text. A count that is not the sum of its parts is the caller's own, and stands. So does that of
/// a plain message, which lists no parts to tell by.
#[inline]
pub fn prompt_tokens(entry: &Entry, facts: Facts) -> u32 {
    if entry.fresh_facts.get().is_none() {
        return entry.tokens;
    }
    let was_counted = total(Facts::read(entry.stored_facts())) == Some(entry.tokens);
    total(facts).filter(|_| was_counted).unwrap_or(entry.tokens)
}

fn total(facts: Facts) -> Option<u32> {
    let tokens = facts.parts().map(|part| part.tokens);
    (!facts.is_plain()).then(|| tokens.fold(MESSAGE_TOKENS, u32::saturating_add))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::message::{Class, Kind, analyze};
    use crate::model::{Draft, Fields};
    use crate::samples::stored;

    #[test]
    fn an_older_parsers_count_gives_way_and_a_callers_does_not() {
        let message = r#"{"role":"tool","tool_call_id":"a","content":"18"}"#;
        // As format 1 wrote them, for one result of 100 tokens.
        let facts = &[Kind::Tool as u8, Class::Result as u8, 100];
        for (tokens, in_prompt) in [(104, analyze(message).tokens), (77, 77)] {
            let fields = Fields {
                tokens,
                facts,
                message,
                ..Fields::default()
            };
            let entry = stored(&Draft::new(fields), 1);
            assert_eq!(prompt_tokens(&entry, Facts::of(&entry)), in_prompt);
        }
    }
}
