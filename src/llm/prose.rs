//! Tidies a model's reply into what is stored.

/// What follows a reasoning model's `<think>` block, or `None` if that never ends. Some servers
/// put the opening tag in the prompt, so that the reply has only the closing one.
pub fn after_thinking(reply: &str) -> Option<&str> {
    let reply = reply.trim();
    let opens = reply.starts_with("<think>");
    match reply.split_once("</think>") {
        Some((thought, answer)) if opens || !thought.contains("<think>") => {
            Some(answer.trim_start())
        }
        None if opens => None,
        _ => Some(reply),
    }
}

/// `answer` without the tags around it. Small models copy the manner of their input.
pub fn untagged(answer: &str) -> &str {
    let tags = ["title", "summary", "summary_so_far", "messages"];
    let inside = tags.iter().find_map(|tag| {
        let inside = answer.strip_prefix(&format!("<{tag}>"))?;
        Some(inside.strip_suffix(&format!("</{tag}>")).unwrap_or(inside))
    });
    inside.unwrap_or(answer).trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_answer_follows_the_thinking() {
        assert_eq!(
            after_thinking("\n<think>Hm.</think>\n\nIt rained."),
            Some("It rained.")
        );
        assert_eq!(after_thinking("Hm.</think>It rained."), Some("It rained."));
        assert_eq!(after_thinking("<think>Hm"), None);
        let about_tags = "They asked about <think> and </think>.";
        assert_eq!(after_thinking(about_tags), Some(about_tags));
    }

    #[test]
    fn an_answer_loses_the_tags_around_it() {
        assert_eq!(untagged("<title>Rain</title>"), "Rain");
        assert_eq!(untagged("<messages>\n\nIt rained."), "It rained.");
        assert_eq!(untagged("<div> or <span>"), "<div> or <span>");
    }
}
