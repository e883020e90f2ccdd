//! `accepted`: requests that providers accepted must come back unchanged, and whole in every window.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::{Answer, Client, in_parallel};
use crate::report::print_table;
use crate::target::{Services, unique_name};

const HEADER: [&str; 7] = [
    "Provider",
    "Requests",
    "Empty content",
    "Changed",
    "Warned of",
    "Windows",
    "Parted",
];
/// What a blank last message is sent as.
const FILLER: &str = "(empty message)";
/// The members that hold nothing for the model to read.
const LABELS: [&str; 4] = ["role", "type", "id", "status"];
const UNLIMITED: u64 = 1_000_000_000;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    /// JSON Lines of `{provider, messages}`
    file: PathBuf,
}

#[derive(Deserialize)]
struct Request {
    provider: String,
    messages: Vec<Value>,
}

/// The figures of [`HEADER`].
type Counts = [usize; 6];

pub fn run(options: &Options) -> Result<()> {
    let text =
        fs::read_to_string(&options.file).with_context(|| options.file.display().to_string())?;
    let requests: Vec<Request> = text
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    options.services.each(|label, client| {
        let user = format!("/v1/users/{}", unique_name());
        let totals = Mutex::new(BTreeMap::<&str, Counts>::new());
        in_parallel(requests.len(), |index| {
            let Request { provider, messages } = &requests[index];
            let counts = measure(
                client,
                &format!("{user}/sessions/line-{}", index + 1),
                messages,
            )?;
            let mut totals = totals.lock().expect("jobs do not panic");
            for row in [provider, "~all"] {
                let sums = totals.entry(row).or_default().iter_mut();
                sums.zip(counts).for_each(|(sum, count)| *sum += count);
            }
            Ok(())
        })?;
        client.send(&format!("DELETE {user}"), "")?;
        let totals = totals.into_inner().expect("jobs do not panic");
        let rows = totals.iter().map(|(provider, counts)| {
            let name = provider.trim_start_matches('~').to_owned();
            [name]
                .into_iter()
                .chain(counts.map(|count| count.to_string()))
                .collect()
        });
        print_table(label, 1, HEADER, rows.collect());
        let is_sound =
            |&[_, _, changed, warned, _, parted]: &Counts| changed + warned + parted == 0;
        ensure!(totals.values().all(is_sound), "some requests were harmed");
        Ok(())
    })
}

fn measure(client: &Client, session: &str, messages: &[Value]) -> Result<Counts> {
    client.send(
        &format!("PUT {session}/messages"),
        &json!({"messages": messages}).to_string(),
    )?;
    let context = |max_messages: usize, max_tokens: u64| -> Result<Option<Value>> {
        let limits = format!("maxMessages={max_messages}&maxTokens={max_tokens}");
        match client.send(&format!("GET {session}/context?stable=false&{limits}"), "") {
            Ok(answer) => answer.at("").map(Some),
            Err(error)
                if error
                    .downcast_ref()
                    .is_some_and(|answer: &Answer| answer.body.contains("budget_too_small")) =>
            {
                Ok(None)
            }
            Err(error) => Err(error),
        }
    };
    let whole =
        context(messages.len(), UNLIMITED)?.context("the whole request is over the budget")?;
    let repairs = list(&whole["repairs"]);
    let is_emptied = !repairs.is_empty()
        && repairs
            .iter()
            .all(|repair| repair["reason"] == "empty_content");
    let is_same = repairs.is_empty() && list(&whole["messages"]) == messages;
    let says_the_same = || without_empties(&whole["messages"]) == without_empties(&messages.into());
    let is_changed = !(is_same || (is_emptied && says_the_same()));
    let is_warned = !list(&whole["warnings"]).is_empty();

    let mut windows = Vec::new();
    for max_messages in 1..messages.len() {
        windows.extend(context(max_messages, UNLIMITED)?);
    }
    // One token less than a window costs gives the next smaller one.
    let mut next = Some(whole.clone());
    while let Some(window) = next {
        let tokens = window["tokens"].as_u64().context("a context has tokens")?;
        windows.push(window);
        next = if tokens > 1 {
            context(messages.len(), tokens - 1)?
        } else {
            None
        };
    }
    let stored = pair_ids(&messages.into());
    let parts_a_pair = |window: &&Value| {
        let sent = pair_ids(&window["messages"]);
        sent.iter().any(|(id, count)| {
            count % 2 == 1 && stored.get(id).is_none_or(|stored| stored % 2 == 0)
        })
    };
    let parted = windows.iter().filter(parts_a_pair).count();
    if is_changed || is_warned || parted > 0 {
        eprintln!(
            "{session}: {parted} parted, repairs {}, warnings {}",
            whole["repairs"], whole["warnings"]
        );
    }
    Ok([
        1,
        is_emptied.into(),
        is_changed.into(),
        is_warned.into(),
        windows.len(),
        parted,
    ])
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The value without blank texts and empty lists, and without the objects that held nothing else.
fn without_empties(value: &Value) -> Option<Value> {
    match value {
        Value::Null => None,
        Value::String(text) if text.trim().is_empty() || text == FILLER => None,
        Value::Array(values) => {
            let kept = Vec::from_iter(values.iter().filter_map(without_empties));
            (!kept.is_empty()).then(|| kept.into())
        }
        Value::Object(members) => {
            let kept = members
                .iter()
                .filter_map(|(key, value)| Some((key.clone(), without_empties(value)?)));
            let kept = serde_json::Map::from_iter(kept);
            kept.keys()
                .any(|key| !LABELS.contains(&key.as_str()))
                .then(|| kept.into())
        }
        _ => Some(value.clone()),
    }
}

/// How often each call's id, or without one its tool's name, is in a call or in a result.
fn pair_ids(messages: &Value) -> BTreeMap<String, usize> {
    let mut found = Vec::new();
    for message in list(messages) {
        found.extend([&message["call_id"], &message["tool_call_id"]]);
        found.extend(list(&message["tool_calls"]).iter().map(|call| &call["id"]));
        for part in list(&message["content"])
            .iter()
            .chain(list(&message["parts"]))
        {
            let is_call = part["type"]
                .as_str()
                .is_some_and(|kind| kind.ends_with("tool_use"));
            found.push(&part[if is_call { "id" } else { "tool_use_id" }]);
            found.extend(["toolUse", "toolResult"].map(|key| &part[key]["toolUseId"]));
            let geminis = [
                "functionCall",
                "function_call",
                "functionResponse",
                "function_response",
            ];
            found.extend(geminis.map(|key| &part[key]["name"]));
        }
    }
    let mut counts = BTreeMap::new();
    for id in found.into_iter().filter_map(Value::as_str) {
        *counts.entry(id.to_owned()).or_default() += 1;
    }
    counts
}
