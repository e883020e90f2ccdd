//! `transfer`: a large import and its export, while another client chats.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufRead, BufReader, BufWriter, Seek, Write};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use serde::Deserialize;
use serde_json::Value;

use crate::chats::Entry;
use crate::client::Client;
use crate::compare::meters::{cpu_seconds, megabytes};
use crate::load::{MESSAGE_BYTES, WINDOW};
use crate::report::{figure, milliseconds, print_table, quantile};
use crate::target::{Labelled, Services, find, positive, unique_name};
use crate::text::{Corpus, Source};

const BETWEEN_TURNS: Duration = Duration::from_millis(10);

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    text: Source,
    #[arg(long, default_value_t = 500, value_parser = positive())]
    megabytes: usize,
    /// In each session of the file
    #[arg(long, default_value_t = WINDOW, value_parser = positive())]
    messages: usize,
    /// A service's process, for its memory and CPU time; may be repeated
    #[arg(long = "pid", value_name = "LABEL=PID")]
    pids: Vec<Labelled<u32>>,
}

/// A digest of each session's messages, by its id.
type Digests = HashMap<String, u64>;

pub fn run(options: &Options) -> Result<()> {
    let corpus = options.text.load()?;
    let (file, sent) = write_file(options, &corpus)?;
    options.services.each(|label, client| {
        let (user, pid) = (unique_name(), find(&options.pids, label));
        let measure = |name, work: &(dyn Fn() -> Result<u64> + Sync)| {
            while_chatting(name, client, &corpus, pid, work)
        };
        let exported = tempfile::tempfile()?;
        let import = measure("import", &|| {
            (&file).rewind()?;
            let mut answer = client.stream(&format!("POST /v1/users/{user}/import"), &file)?;
            let report: Value = serde_json::from_reader(BufReader::new(answer.as_reader()))?;
            ensure!(
                report["imported"] == sent.len(),
                "{:.600}",
                report.to_string()
            );
            Ok(file.metadata()?.len())
        })?;
        let export = measure("export", &|| {
            let mut answer = client.stream(&format!("GET /v1/users/{user}/export"), ())?;
            Ok(std::io::copy(&mut answer.as_reader(), &mut &exported)?)
        })?;
        ensure!(
            digests_of(&exported)? == sent,
            "the export differs from the file"
        );
        let erase = measure("erase", &|| {
            let answer = client.send(&format!("DELETE /v1/users/{user}"), "")?;
            answer.has("/sessions", sent.len())?;
            Ok(file.metadata()?.len())
        })?;
        let header = [
            "",
            "MB",
            "Seconds",
            "MB/s",
            "MB per CPU second",
            "Peak MB resident",
            "Turns served",
            "p99 ms",
            "Longest ms",
        ];
        let title = format!("{label}, {} sessions", sent.len());
        print_table(&title, 1, header, vec![import, export, erase]);
        Ok(())
    })
}

fn write_file(options: &Options, corpus: &Corpus) -> Result<(File, Digests)> {
    let (mut out, mut digests, mut bytes) =
        (BufWriter::new(tempfile::tempfile()?), Digests::new(), 0);
    while bytes < options.megabytes * 1_000_000 {
        let (id, first) = (
            format!("s{}", digests.len()),
            digests.len() * options.messages,
        );
        let picks = first..first + options.messages;
        let messages = Vec::from_iter(picks.map(|pick| corpus.message(pick, MESSAGE_BYTES)));
        let line = format!(
            "{{\"id\":\"{id}\",\"messages\":[{}]}}\n",
            messages.join(",")
        );
        out.write_all(line.as_bytes())?;
        bytes += line.len();
        digests.insert(id, digest(messages.iter().map(String::as_str)));
    }
    Ok((out.into_inner()?, digests))
}

fn digests_of(mut export: &File) -> Result<Digests> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Document<'a> {
        session_id: String,
        #[serde(borrow)]
        entries: Vec<Entry<'a>>,
    }
    export.rewind()?;
    let read = |line: std::io::Result<String>| {
        let line = line?;
        let document: Document = serde_json::from_str(&line)?;
        let messages = document.entries.iter().map(|entry| entry.message.get());
        Ok((document.session_id, digest(messages)))
    };
    BufReader::new(export).lines().map(read).collect()
}

fn digest<'a>(messages: impl Iterator<Item = &'a str>) -> u64 {
    let mut hasher = DefaultHasher::new();
    messages.for_each(|message| hasher.write(message.as_bytes()));
    hasher.finish()
}

/// The row of `work`, which answers with the bytes that it moved.
fn while_chatting(
    name: &str,
    client: &Client,
    corpus: &Corpus,
    pid: Option<u32>,
    work: &(dyn Fn() -> Result<u64> + Sync),
) -> Result<Vec<String>> {
    let chat = format!("/v1/users/{}/sessions/chat", unique_name());
    let cpu = || pid.and_then(cpu_seconds).unwrap_or(f64::NAN);
    let (started, cpu_before, mut turns) = (Instant::now(), cpu(), Vec::new());
    let (bytes, seconds) = std::thread::scope(|scope| {
        let worker = scope.spawn(|| work().map(|bytes| (bytes, started.elapsed().as_secs_f64())));
        while !worker.is_finished() {
            let message = corpus.message(2 * turns.len(), MESSAGE_BYTES);
            let turn = format!(r#"{{"create":true,"messages":[{message}],"context":{{}}}}"#);
            let answer = client.send(&format!("POST {chat}/messages"), &turn)?;
            turns.push(milliseconds(answer.holds(&message)?.elapsed));
            std::thread::sleep(BETWEEN_TURNS);
        }
        worker.join().expect("the work does not panic")
    })?;
    client.send(&format!("DELETE {chat}"), "")?;
    let moved = bytes as f64 / 1e6;
    let at = |share| figure(quantile(turns.iter().copied(), share), 1, "");
    Ok(vec![
        name.to_owned(),
        figure(moved, 0, ""),
        figure(seconds, 1, ""),
        figure(moved / seconds, 1, ""),
        figure(moved / (cpu() - cpu_before), 1, ""),
        figure(megabytes(pid, "VmHWM"), 0, ""),
        turns.len().to_string(),
        at(0.99),
        at(1.0),
    ])
}
