//! `stall`: whether one client's huge requests hold up everyone else's small ones.

use std::time::{Duration, Instant};

use anyhow::Result;
use clap::Args;

use crate::client::Client;
use crate::load::{
    Api, Call, Endpoint, Generator, MESSAGE_BYTES, Messages, Script, Sessions, Until, WINDOW,
};
use crate::report::{figure, median, milliseconds, print_table, quantile};
use crate::target::{Services, positive, seconds, unique_name};
use crate::text::{Corpus, Source};

const SESSIONS: usize = 200;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    text: Source,
    /// For each row, at least
    #[arg(long, default_value = "2", value_parser = seconds)]
    seconds: Duration,
    /// Of the small requests
    #[arg(long, default_value_t = 8, value_parser = positive())]
    connections: usize,
    #[arg(long, default_value_t = 10, value_parser = positive())]
    message_megabytes: usize,
    #[arg(long, default_value_t = 100, value_parser = positive())]
    import_megabytes: usize,
}

/// What the other client sends.
struct Huge {
    message: String,
    append: String,
    file: String,
    sessions_in_file: usize,
}

/// One go of the other client, and the time of its request.
type Burden<'a> = &'a (dyn Fn() -> Result<Duration> + Sync);

impl Huge {
    fn new(options: &Options, corpus: &Corpus) -> Self {
        let message = corpus.message(0, options.message_megabytes * 1_000_000);
        let sessions_in_file = options.import_megabytes * 1_000_000 / (WINDOW * MESSAGE_BYTES);
        let line = |session: usize| {
            let messages = corpus.messages(session * WINDOW..(session + 1) * WINDOW, MESSAGE_BYTES);
            format!("{{\"sessionId\":\"imported-{session}\",\"messages\":{messages}}}\n")
        };
        Self {
            append: format!(r#"{{"create":true,"messages":[{message}]}}"#),
            message,
            file: (0..sessions_in_file).map(line).collect(),
            sessions_in_file,
        }
    }
}

pub fn run(options: &Options) -> Result<()> {
    let corpus = options.text.load()?;
    let (small, huge) = (Messages::new(&corpus), Huge::new(options, &corpus));
    (options.services).each(|label, client| report(options, &small, &huge, label, client))
}

fn report(
    options: &Options,
    small: &Messages,
    huge: &Huge,
    label: &str,
    client: &Client,
) -> Result<()> {
    let endpoint = Endpoint {
        api: Api::Threadkeep,
        address: client.address.0,
        key: client.key.clone(),
    };
    let user = format!("/v1/users/{}", unique_name());
    let session = format!("{user}/sessions/huge");
    let rest = || {
        std::thread::sleep(options.seconds);
        Ok(Duration::ZERO)
    };
    let send = || {
        client.send(&format!("DELETE {session}"), "")?;
        let answer = client.send(&format!("POST {session}/messages"), &huge.append)?;
        Ok(answer.has("/created", true)?.elapsed)
    };
    let read = || {
        let answer = client.send(&format!("GET {session}"), "")?;
        Ok(answer.holds(&huge.message)?.elapsed)
    };
    let import = || {
        let answer = client.send(
            &format!("POST {user}/import?onConflict=replace"),
            &huge.file,
        )?;
        Ok(answer.has("/imported", huge.sessions_in_file)?.elapsed)
    };
    let megabytes = options.message_megabytes;
    let burdens: [(String, Burden); _] = [
        ("rests".to_owned(), &rest),
        (format!("sends {megabytes} MB messages"), &send),
        (format!("reads {megabytes} MB messages"), &read),
        (
            format!("imports {} MB", huge.file.len() / 1_000_000),
            &import,
        ),
    ];
    let mut rows = Vec::new();
    for (doing, burden) in burdens {
        for call in [Call::Read, Call::Append] {
            let figures = measure(options, &endpoint, small, call, burden)?;
            rows.push([vec![doing.clone(), format!("{call:?}")], figures].concat());
        }
    }
    let header = [
        "While another client",
        "Small request",
        "A second",
        "p50",
        "p99",
        "p99 by arrival",
        "Longest",
        "The other's request",
    ];
    print_table(&format!("{label}, in milliseconds"), 2, header, rows);
    client.send(&format!("DELETE {user}"), "").map(drop)
}

fn measure(
    options: &Options,
    endpoint: &Endpoint,
    small: &Messages,
    call: Call,
    burden: Burden,
) -> Result<Vec<String>> {
    let sessions = Sessions::new(small, SESSIONS);
    let mut generator = Generator::connect(endpoint.address, options.connections)?;
    generator.pass(endpoint, &sessions, Call::Create(WINDOW))?;
    let mut script = Script::new(endpoint, &[(&sessions, call)]);
    generator.run(&mut script, Until::OnePass)?;
    let (timing, others) = std::thread::scope(|scope| {
        let other = scope.spawn(|| {
            let (began, mut times) = (Instant::now(), Vec::new());
            while began.elapsed() < options.seconds {
                times.push(milliseconds(burden()?));
            }
            anyhow::Ok(times)
        });
        let timing = generator.run(&mut script, Until::Told(&|_| other.is_finished()));
        (
            timing,
            other.join().expect("the other client does not panic"),
        )
    });
    let timing = timing?;
    generator.pass(endpoint, &sessions, Call::Read)?;
    generator.pass(endpoint, &sessions, Call::Delete)?;
    let latencies = &timing.latencies;
    let at = |share| figure(quantile(latencies.iter().copied(), share), 2, "");
    Ok(vec![
        figure(latencies.len() as f64 / timing.elapsed.as_secs_f64(), 0, ""),
        at(0.5),
        at(0.99),
        figure(p99_by_arrival(latencies), 2, ""),
        at(1.0),
        figure(median(others?), 0, ""),
    ])
}

/// A stalled connection sends nothing more, so a stall counts once however long it is. Users keep
/// coming. This is the wait that 1% of them would exceed, if each came at a random moment and was
/// answered with the request then in flight.
fn p99_by_arrival(latencies: &[f64]) -> f64 {
    let time_beyond = |wait: f64| -> f64 {
        let beyond = latencies.iter().map(|latency| (latency - wait).max(0.0));
        beyond.sum()
    };
    let total = time_beyond(0.0);
    let (mut low, mut high) = (0.0, total);
    while high - low > 0.001 {
        let middle = f64::midpoint(low, high);
        if time_beyond(middle) > total / 100.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    high
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_long_stall_shows_by_arrival() {
        let latencies = [vec![1.0; 800], vec![200.0]].concat();
        assert_eq!(quantile(latencies.clone(), 0.99), 1.0);
        assert_eq!(p99_by_arrival(&latencies).round(), 190.0);
    }
}
