use std::process::Command;

use crate::support::*;

/// Whether `answer` has all that `shown` has. Arrays must be of one length.
fn shows(answer: &Value, shown: &Value) -> bool {
    match (answer, shown) {
        (Value::Object(answer), Value::Object(shown)) => (shown.iter())
            .all(|(name, shown)| answer.get(name).is_some_and(|value| shows(value, shown))),
        (Value::Array(answer), Value::Array(shown)) => {
            answer.len() == shown.len() && answer.iter().zip(shown).all(|(a, s)| shows(a, s))
        }
        _ => answer == shown,
    }
}

#[test]
fn each_command_of_the_tour_gets_the_answer_shown() {
    let backend = Backend::sqlite();
    let service = backend.start();
    let readme = include_str!("../../README.md").replace("http://127.0.0.1:8080", &service.base);
    let tour = readme
        .split("\n## ")
        .find(|part| part.starts_with("A tour"));
    let blocks: Vec<_> = tour.unwrap().split("```").skip(1).step_by(2).collect();
    assert!(!blocks.is_empty());
    for step in blocks.chunks(2) {
        let command = step[0].strip_prefix("sh\n").unwrap();
        let shown = serde_json::from_str(step[1].strip_prefix("json\n").unwrap()).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", command]).env("no_proxy", "*");
        let answer = serde_json::from_slice(&shell.output().unwrap().stdout).unwrap();
        assert!(shows(&answer, &shown), "{command} was answered {answer}");
    }
}
