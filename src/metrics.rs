//! The Prometheus metrics. No label ever holds an id.

use std::sync::LazyLock;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use prometheus_client::encoding::{EncodeLabelSet, text::encode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::error::Result;

type Histograms<Labels> = Family<Labels, Histogram, fn() -> Histogram>;
pub type Label = [(&'static str, &'static str); 1];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Route {
    pub method: &'static str,
    pub route: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
pub struct Answered {
    #[prometheus(flatten)]
    pub route: Route,
    pub status: u16,
}

/// Declares each metric once: its help, its name, its type, and how it is made if not by `default`.
macro_rules! metrics {
    ($(#[doc = $help:literal] $name:ident: $kind:ty $(= $made:expr)?,)+) => {
        pub struct Metrics {
            $(pub $name: $kind,)+
            registry: Registry,
        }

        pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
            let mut registry = Registry::with_prefix("threadkeep");
            $(let $name: $kind = metrics!(@made $($made)?);
            registry.register(stringify!($name), $help.trim(), $name.clone());)+
            Metrics { $($name,)+ registry }
        });
    };
    (@made) => { Default::default() };
    (@made $made:expr) => { $made };
}

metrics! {
    /// Requests answered
    http_requests: Family<Answered, Counter>,
    /// Time to the head of the answer
    http_request_duration_seconds: Histograms<Route> = Histograms::new_with_constructor(latency),
    /// Time of a store call
    store_duration_seconds: Histograms<Label> = Histograms::new_with_constructor(latency),
    /// Failed store calls
    store_errors: Family<Label, Counter>,
    /// Reads by the state of the in-process copy
    cache_reads: Family<Label, Counter>,
    /// Sessions created
    sessions_created: Counter,
    /// Sessions deleted, not counting expiry
    sessions_deleted: Counter,
    /// Requests that archived a session
    sessions_archived: Counter,
    /// Logs copied back from the archive to the store
    sessions_restored: Counter,
    /// Logs that were compared with their copies, by what came of it
    archive_copies: Family<Label, Counter>,
    /// Logs whose copy is due and not made yet
    archive_copy_backlog: Gauge,
    /// How long the oldest of them has been due
    archive_copy_lag_seconds: Gauge<f64, AtomicU64>,
    /// Messages in a session, at each write to it
    session_messages: Histogram = Histogram::new(exponential_buckets(1.0, 4.0, 10)),
    /// Bytes of messages in a session, at each write to it
    session_bytes: Histogram = Histogram::new(exponential_buckets(1024.0, 4.0, 10)),
    /// Calls for a summary, a title or embeddings
    model_calls: Family<[(&'static str, &'static str); 2], Counter>,
    /// Time of a model call
    model_duration_seconds: Histograms<Label> = Histograms::new_with_constructor(long_latency),
    /// Summaries whose messages changed while they were made
    summaries_discarded: Counter,
    /// Messages deleted as overflow
    messages_dropped: Counter,
    /// Estimated memory of the search indexes
    search_index_bytes: Gauge,
}

fn latency() -> Histogram {
    Histogram::new(exponential_buckets(0.000_125, 2.0, 17))
}

fn long_latency() -> Histogram {
    Histogram::new(exponential_buckets(0.015_625, 2.0, 14))
}

impl Metrics {
    /// Counts a store call that began at `started` and has just ended.
    pub fn store_call<T>(&self, operation: &'static str, started: Instant, outcome: &Result<T>) {
        let label = [("operation", operation)];
        let seconds = started.elapsed().as_secs_f64();
        self.store_duration_seconds
            .get_or_create(&label)
            .observe(seconds);
        if outcome.is_err() {
            self.store_errors.get_or_create(&label).inc();
        }
    }

    /// Runs a call of a model, and counts it.
    pub async fn model_call<T, E>(
        &self,
        job: &'static str,
        call: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let started = Instant::now();
        let answer = call.await;
        let outcome = if answer.is_ok() { "ok" } else { "failed" };
        let labels = [("job", job), ("outcome", outcome)];
        self.model_calls.get_or_create(&labels).inc();
        let seconds = started.elapsed().as_secs_f64();
        (self.model_duration_seconds.get_or_create(&[("job", job)])).observe(seconds);
        answer
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a String takes every write");
        text
    }
}
