//! The Prometheus metrics. No label ever holds an id.

use std::sync::LazyLock;
use std::time::Instant;

use prometheus_client::encoding::{EncodeLabelSet, text::encode};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::{Metric, Registry};

use crate::error::Result;

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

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

pub struct Metrics {
    pub requests: Family<Answered, Counter>,
    pub request_seconds: Histograms<Route>,
    store_seconds: Histograms<Label>,
    store_errors: Family<Label, Counter>,
    pub cache_reads: Family<Label, Counter>,
    pub sessions_created: Counter,
    pub sessions_deleted: Counter,
    pub sessions_archived: Counter,
    pub sessions_restored: Counter,
    pub session_messages: Histogram,
    pub session_bytes: Histogram,
    model_calls: Family<[(&'static str, &'static str); 2], Counter>,
    model_seconds: Histograms<Label>,
    pub summaries_discarded: Counter,
    pub messages_dropped: Counter,
    pub search_index_bytes: Gauge,
    registry: Registry,
}

impl Metrics {
    fn new() -> Self {
        fn add<M: Metric + Clone>(to: &mut Registry, name: &str, help: &str, metric: M) -> M {
            to.register(name, help, metric.clone());
            metric
        }
        let latency: fn() -> Histogram = || Histogram::new(exponential_buckets(0.000_125, 2.0, 17));
        let mut registry = Registry::with_prefix("threadkeep");
        let to = &mut registry;
        Self {
            requests: add(to, "http_requests", "Requests answered", Family::default()),
            request_seconds: add(
                to,
                "http_request_duration_seconds",
                "Time to the head of the answer",
                Family::new_with_constructor(latency),
            ),
            store_seconds: add(
                to,
                "store_duration_seconds",
                "Time of a store call",
                Family::new_with_constructor(latency),
            ),
            store_errors: add(to, "store_errors", "Failed store calls", Family::default()),
            cache_reads: add(
                to,
                "cache_reads",
                "Reads by the state of the in-process copy",
                Family::default(),
            ),
            sessions_created: add(
                to,
                "sessions_created",
                "Sessions created",
                Counter::default(),
            ),
            sessions_deleted: add(
                to,
                "sessions_deleted",
                "Sessions deleted, not counting expiry",
                Counter::default(),
            ),
            sessions_archived: add(
                to,
                "sessions_archived",
                "Sessions moved to the archive",
                Counter::default(),
            ),
            sessions_restored: add(
                to,
                "sessions_restored",
                "Sessions brought back from the archive",
                Counter::default(),
            ),
            session_messages: add(
                to,
                "session_messages",
                "Messages in a session, at each write to it",
                Histogram::new(exponential_buckets(1.0, 4.0, 10)),
            ),
            session_bytes: add(
                to,
                "session_bytes",
                "Bytes of messages in a session, at each write to it",
                Histogram::new(exponential_buckets(1024.0, 4.0, 10)),
            ),
            model_calls: add(
                to,
                "model_calls",
                "Calls for a summary, a title or embeddings",
                Family::default(),
            ),
            model_seconds: add(
                to,
                "model_duration_seconds",
                "Time of a model call",
                Histograms::new_with_constructor(|| {
                    Histogram::new(exponential_buckets(0.015_625, 2.0, 14))
                }),
            ),
            summaries_discarded: add(
                to,
                "summaries_discarded",
                "Summaries whose messages changed while they were made",
                Counter::default(),
            ),
            messages_dropped: add(
                to,
                "messages_dropped",
                "Messages deleted as overflow",
                Counter::default(),
            ),
            search_index_bytes: add(
                to,
                "search_index_bytes",
                "Estimated memory of the search indexes",
                Gauge::default(),
            ),
            registry,
        }
    }

    /// Counts a store call that began at `started` and has just ended.
    pub fn store_call<T>(&self, operation: &'static str, started: Instant, outcome: &Result<T>) {
        let label = [("operation", operation)];
        let seconds = started.elapsed().as_secs_f64();
        self.store_seconds.get_or_create(&label).observe(seconds);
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
        (self.model_seconds.get_or_create(&[("job", job)])).observe(seconds);
        answer
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry).expect("a String takes every write");
        text
    }
}
