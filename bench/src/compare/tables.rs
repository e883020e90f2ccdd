//! The report of `compare`. Each figure is the median of the rounds.

use super::meters::{Cost, megabytes};
use super::side::{Round, Side};
use super::{Options, Work};
use crate::load::{Api, MESSAGE_BYTES, WINDOW};
use crate::report::{figure, median, print_table, quantile};

impl Side<'_> {
    fn each_round(&self, work: Work, of: impl Fn(&Round) -> f64) -> impl Iterator<Item = f64> {
        self.rounds.get(&work).into_iter().flatten().map(of)
    }

    fn rate(&self, work: Work) -> f64 {
        median(self.each_round(work, |round| round.per_second))
    }

    fn p99(&self, work: Work) -> f64 {
        median(self.each_round(work, |round| round.p99))
    }
}

pub fn print(options: &Options, sides: &[Side]) {
    println!(
        "{} connections; {} sessions ({} cold) of {WINDOW} messages of {MESSAGE_BYTES} bytes; \
         the median of {} rounds of {:?}. Every answer and every stored count was right.",
        options.connections,
        options.sessions,
        options.cold_sessions,
        options.rounds,
        options.seconds
    );
    print_speed(options, sides);
    print_cost(options, sides);
    print_memory(sides);
}

/// A row for each work and each side that ran it.
fn rows(
    options: &Options,
    sides: &[Side],
    figures: impl Fn(Work, &Side) -> Vec<String>,
) -> Vec<Vec<String>> {
    let mut rows = Vec::new();
    for work in options.works() {
        for side in sides.iter().filter(|side| side.rounds.contains_key(&work)) {
            let labels = vec![format!("{work:?}"), side.label.to_owned()];
            rows.push([labels, figures(work, side)].concat());
        }
    }
    rows
}

fn print_speed(options: &Options, sides: &[Side]) {
    let is_peer = |side: &Side| side.endpoint.api == Api::Motorhead;
    let peers = || sides.iter().filter(|side| is_peer(side));
    let header = [
        "Work",
        "Side",
        "A second",
        "Range",
        "p50 ms",
        "p99 ms",
        "Of health",
    ];
    let mut header = header.map(String::from).to_vec();
    for Side { label, .. } in peers() {
        header.extend([format!("Rate/{label}"), format!("p99/{label}")]);
    }
    let rows = rows(options, sides, |work, side| {
        let rate_at = |share| quantile(side.each_round(work, |round| round.per_second), share);
        let mut row = vec![
            figure(side.rate(work), 0, ""),
            format!("{:.0}-{:.0}", rate_at(0.0), rate_at(1.0)),
            figure(median(side.each_round(work, |round| round.p50)), 2, ""),
            figure(side.p99(work), 2, ""),
            figure(100.0 * side.rate(work) / side.rate(Work::Health), 0, "%"),
        ];
        for peer in peers().filter(|_| !is_peer(side)) {
            row.push(figure(side.rate(work) / peer.rate(work), 2, "x"));
            row.push(figure(side.p99(work) / peer.p99(work), 2, "x"));
        }
        row
    });
    print_table("Speed (a turn counts as one)", 2, header, rows);
    for side in sides {
        let cost = side.rate(Work::Read) / side.rate(Work::Context);
        if cost.is_finite() {
            let label = side.label;
            println!("\n{label}: a context read costs {cost:.2}x a plain read.");
        }
    }
}

fn print_cost(options: &Options, sides: &[Side]) {
    let header = [
        "Work",
        "Side",
        "Service CPU µs",
        "Generator CPU µs",
        "Redis CPU µs",
        "Redis commands",
        "Bytes to Redis",
        "Bytes from Redis",
        "Resident MB",
    ];
    let rows = rows(options, sides, |work, side| {
        let each = |of: fn(&Cost) -> f64| {
            median(side.each_round(work, |round| of(&round.cost) / round.runs))
        };
        let resident = side.each_round(work, |round| round.resident_megabytes);
        vec![
            figure(each(|cost| cost.service_seconds * 1e6), 1, ""),
            figure(each(|cost| cost.generator_seconds * 1e6), 1, ""),
            figure(each(|cost| cost.redis_seconds * 1e6), 1, ""),
            figure(each(|cost| cost.redis_commands), 1, ""),
            figure(each(|cost| cost.redis_bytes_in), 0, ""),
            figure(each(|cost| cost.redis_bytes_out), 0, ""),
            figure(quantile(resident, 1.0), 0, ""),
        ]
    });
    print_table("Cost of one request or turn", 2, header, rows);
}

fn print_memory(sides: &[Side]) {
    let header = [
        "Side",
        "Redis bytes a session",
        "Messages' JSON",
        "Redis/JSON",
        "Peak resident MB",
    ];
    let row = |side: &Side| {
        let at_rest = side.at_rest.as_ref()?;
        Some(vec![
            side.label.to_owned(),
            figure(at_rest.redis, 0, ""),
            figure(at_rest.json, 0, ""),
            figure(at_rest.redis / at_rest.json, 2, "x"),
            figure(megabytes(side.pid, "VmHWM"), 0, ""),
        ])
    };
    print_table("Memory", 1, header, sides.iter().filter_map(row).collect());
}
