//! `routes`: every route of the OpenAPI document, alone on an idle service, as the data grows.

mod fixture;
mod messages;
mod openai;
mod sessions;
mod users;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::Args;
use serde::de::IgnoredAny;

use crate::client::{Answer, Client};
use crate::report::{figure, median, milliseconds, print_table};
use crate::target::{Services, seconds};
use crate::text::{Corpus, Source};
use fixture::{Fixture, SCRATCH, Size};

/// A cell gets this many trials even if they overrun its time, unless they overrun it tenfold.
const FEWEST_TRIALS: usize = 3;

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    text: Source,
    /// Only the rows whose name holds this
    #[arg(long, default_value = "")]
    only: String,
    /// For each cell of the table, set-up included
    #[arg(long, default_value = "0.08", value_parser = seconds)]
    seconds: Duration,
}

/// A row of the report.
#[derive(Clone, Copy)]
struct Case {
    /// The request that is timed, with `~` for the user's path and `{}` for each argument.
    route: &'static str,
    /// Tells it from other cases of the route.
    note: &'static str,
    /// Sets up, calls `Trial::timed`, checks the answer, and leaves the fixture as it was.
    run: fn(&Trial) -> Result<Answer>,
}

const fn case(route: &'static str, note: &'static str, run: fn(&Trial) -> Result<Answer>) -> Case {
    Case { route, note, run }
}

struct Trial<'a> {
    fixture: &'a Fixture<'a>,
    route: &'static str,
}

impl<'a> Deref for Trial<'a> {
    type Target = Fixture<'a>;

    fn deref(&self) -> &Fixture<'a> {
        self.fixture
    }
}

impl Trial<'_> {
    fn timed(&self, arguments: &[&str], body: &str) -> Result<Answer> {
        self.timed_for(self.fixture, arguments, body)
    }

    fn timed_for(&self, user: &Fixture, arguments: &[&str], body: &str) -> Result<Answer> {
        let fill = |request: String, argument: &&str| request.replacen("{}", argument, 1);
        user.send(&arguments.iter().fold(self.route.to_owned(), fill), body)
    }
}

pub fn run(options: &Options) -> Result<()> {
    let corpus = options.text.load()?;
    let cases = [
        sessions::CASES,
        messages::CASES,
        openai::CASES,
        users::CASES,
    ]
    .concat();
    options.services.each(|label, client| {
        let began = Instant::now();
        require_every_route(client, &cases)?;
        let table = Table {
            options,
            client,
            corpus: &corpus,
        };
        table.print(label, &grown_sizes(), &cases)?;
        let steady = [messages::APPEND, messages::CONTEXT, sessions::LIST];
        table.print(label, &huge_sizes(), &steady)?;
        eprintln!("{label} took {:.0?}", began.elapsed());
        Ok(())
    })
}

fn grown(name: &str, change: impl FnOnce(&mut Size)) -> (String, Size) {
    let mut size = Size::USUAL;
    change(&mut size);
    (name.to_owned(), size)
}

fn grown_sizes() -> Vec<(String, Size)> {
    let mut sizes = Vec::new();
    let mut add = |name, grow: fn(&mut Size, usize)| {
        let by = |factor| grown(&format!("{name} x{factor}"), |size| grow(size, factor));
        sizes.extend([10, 100].map(by));
    };
    add("Messages", |size, factor| size.messages *= factor);
    add("Bytes", |size, factor| size.bytes *= factor);
    add("Sessions", |size, factor| {
        size.sessions *= factor;
        size.memories *= factor;
    });
    sizes
}

fn huge_sizes() -> Vec<(String, Size)> {
    vec![
        grown("50,000 messages", |size| size.messages = 50_000),
        grown("20,000 sessions", |size| size.sessions = 20_000),
    ]
}

fn require_every_route(client: &Client, cases: &[Case]) -> Result<()> {
    let paths = client.send("GET /openapi.json", "")?.at("/paths")?;
    let paths: BTreeMap<String, BTreeMap<String, IgnoredAny>> = serde_json::from_value(paths)?;
    let mut missing = Vec::new();
    for (path, methods) in paths {
        let path = path.replace("/v1/users/{userId}", "~");
        let unnamed = |part| {
            if str::starts_with(part, '{') {
                "{}"
            } else {
                part
            }
        };
        let path = path.split('/').map(unnamed).collect::<Vec<_>>().join("/");
        missing.extend(
            methods
                .keys()
                .map(|method| format!("{} {path}", method.to_uppercase())),
        );
    }
    missing.retain(|route| !(cases.iter()).any(|case| case.route.split('?').next() == Some(route)));
    ensure!(missing.is_empty(), "no case times {}", missing.join(", "));
    Ok(())
}

struct Table<'a> {
    options: &'a Options,
    client: &'a Client,
    corpus: &'a Corpus,
}

#[derive(Clone, Default)]
struct Cell {
    times: Vec<f64>,
    spent: Duration,
}

impl Table<'_> {
    fn print(&self, label: &str, grown: &[(String, Size)], cases: &[Case]) -> Result<()> {
        let name = |case: &Case| format!("{} {}", case.route, case.note);
        let is_wanted = |case: &&Case| name(case).contains(&self.options.only);
        let cases: Vec<_> = cases.iter().filter(is_wanted).collect();
        if cases.is_empty() {
            return Ok(());
        }
        let sizes = std::iter::once(Size::USUAL).chain(grown.iter().map(|(_, size)| *size));
        let fill = |size| Fixture::empty_user(self.client, self.corpus, size).filled();
        let fixtures: Vec<_> = sizes.map(fill).collect::<Result<_>>()?;
        let mut rows = Vec::new();
        for case in cases {
            let figures = match self.time(case, &fixtures) {
                Ok(figures) => figures,
                Err(error) => vec![lacking(&error).ok_or(error).context(name(case))?],
            };
            rows.push([vec![name(case)], figures].concat());
        }
        let mut header = vec!["Route", "Usual"];
        header.extend(grown.iter().map(|(name, _)| name.as_str()));
        let title = format!("{label}: median milliseconds, and growth over the usual size");
        print_table(&title, 1, header, rows);
        (fixtures.iter()).try_for_each(|fixture| fixture.erase().map(drop))
    }

    /// The sizes take turns, so that a change in the machine's speed is not taken for growth.
    fn time(&self, case: &Case, fixtures: &[Fixture]) -> Result<Vec<String>> {
        let budget = self.options.seconds;
        let is_done = |cell: &Cell| {
            let overrun = if cell.times.len() < FEWEST_TRIALS {
                10
            } else {
                1
            };
            cell.spent > budget * overrun
        };
        let mut cells = vec![Cell::default(); fixtures.len()];
        while !cells.iter().all(is_done) {
            for (cell, fixture) in cells.iter_mut().zip(fixtures) {
                if is_done(cell) {
                    continue;
                }
                let (route, began) = (case.route, Instant::now());
                let answer = (case.run)(&Trial { fixture, route });
                fixture.send(&format!("DELETE ~/sessions/{SCRATCH}"), "")?;
                cell.times.push(milliseconds(answer?.elapsed));
                cell.spent += began.elapsed();
            }
        }
        let medians: Vec<_> = cells.into_iter().map(|cell| median(cell.times)).collect();
        let (usual, grown) = (medians[0], &medians[1..]);
        let mut figures = vec![figure(usual, 2, "")];
        figures.extend(
            grown
                .iter()
                .map(|time| format!("{time:.2} {:5.1}x", time / usual)),
        );
        Ok(figures)
    }
}

/// The problem's code, if the service has no model or no archive for the route to use.
fn lacking(error: &anyhow::Error) -> Option<String> {
    let code = error.downcast_ref::<Answer>()?.text("/code").ok()?;
    code.ends_with("_not_configured").then_some(code)
}
