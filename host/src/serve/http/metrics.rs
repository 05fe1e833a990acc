//! `/metrics`, for Prometheus. A user is shown only the tools that they may see.

use std::{collections::BTreeMap, fmt, sync::Arc};

use axum::{Extension, Router, extract::State, http::header, response::IntoResponse, routing::get};
use parking_lot::RwLock;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric, text},
    metrics::{
        MetricType,
        counter::{ConstCounter, Counter},
        gauge::ConstGauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use super::users::{User, Users};
use crate::{
    host::Stats,
    serve::Server,
    tool::{ErrorKind, Record, Recorder, names::wire_name},
};

/// The one label for all unknown tool names, so that clients cannot create unlimited series.
const UNKNOWN: &str = "";
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Metrics(RwLock<BTreeMap<String, Arc<ToolMetrics>>>);

#[derive(Debug)]
struct ToolMetrics {
    calls: Counter,
    fuel: Counter,
    seconds: Histogram,
    errors: parking_lot::Mutex<BTreeMap<String, u64>>,
}

impl Recorder for Metrics {
    fn record(&self, record: Record<'_>) {
        let key =
            if record.failure == Some(ErrorKind::UnknownTool) { UNKNOWN } else { record.tool };
        let known = self.0.read().get(key).cloned();
        let tool =
            known.unwrap_or_else(|| self.0.write().entry(key.to_owned()).or_default().clone());
        tool.calls.inc();
        tool.fuel.inc_by(record.report.fuel);
        tool.seconds.observe(record.elapsed.as_secs_f64());
        if let Some(kind) = record.failure {
            *tool.errors.lock().entry(kind.to_string()).or_default() += 1;
        }
        tracing::debug!(user = record.caller.name(), tool = ?record.tool, error = record.failure.map(tracing::field::display), elapsed = ?record.elapsed, "called");
    }
}

impl Default for ToolMetrics {
    fn default() -> Self {
        // From 100 µs to 26 s.
        let seconds = Histogram::new(exponential_buckets(0.0001, 4.0, 10));
        Self {
            calls: Counter::default(),
            fuel: Counter::default(),
            seconds,
            errors: Default::default(),
        }
    }
}

/// Everything that the page reports on.
pub struct MetricsPage {
    pub server: Server,
    pub metrics: Arc<Metrics>,
    pub users: Arc<Users>,
    #[cfg(feature = "http")]
    pub runs: Arc<crate::serve::api::Runs>,
}

impl MetricsPage {
    pub fn routes(self) -> Router {
        Router::new().route("/metrics", get(scrape)).with_state(Arc::new(self))
    }
}

async fn scrape(
    State(page): State<Arc<MetricsPage>>,
    Extension(user): Extension<Arc<User>>,
) -> impl IntoResponse {
    let host = page.server.host_now();
    let view = host.and_then(|host| page.server.with_builtins(host.view(user.caller.clone())).ok());
    let is_shown =
        |key: &str| key == UNKNOWN || view.as_ref().is_some_and(|view| view.find(key).is_some());
    let mut tools = Vec::from_iter(page.metrics.0.read().clone());
    tools.retain(|(key, _)| is_shown(key));
    // A wire name needs no escaping as a label.
    tools.iter_mut().for_each(|(key, _)| *key = wire_name(key));
    let (stats, requests) =
        (host.map(|host| host.stats()).unwrap_or_default(), page.users.requests_under_way());
    #[cfg(feature = "http")]
    let runs = page.runs.total();
    #[cfg(not(feature = "http"))]
    let runs = 0;

    let (mut registry, mut page) = (Registry::with_prefix("toolcrib"), String::new());
    registry.register_collector(Box::new(Scrape { tools, stats, requests, runs }));
    _ = text::encode(&mut page, &registry);
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], page)
}

#[derive(Debug)]
struct Scrape {
    tools: Vec<(String, Arc<ToolMetrics>)>,
    stats: Stats,
    requests: u32,
    runs: usize,
}

impl Collector for Scrape {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let mut by_tool = |name, help, ty, metric: fn(&ToolMetrics) -> &dyn EncodeMetric| {
            let mut family = page.encode_descriptor(name, help, None, ty)?;
            self.tools.iter().try_for_each(|(name, tool)| {
                metric(tool).encode(family.encode_family(&[("tool", &**name)])?)
            })
        };
        by_tool("calls", "Calls that have ended.", MetricType::Counter, |tool| &tool.calls)?;
        by_tool("fuel", "Fuel that calls have burned.", MetricType::Counter, |tool| &tool.fuel)?;
        by_tool("call_seconds", "How long calls ran.", MetricType::Histogram, |tool| {
            &tool.seconds
        })?;

        let mut errors =
            page.encode_descriptor("errors", "Calls that failed.", None, MetricType::Counter)?;
        for (name, tool) in &self.tools {
            for (kind, count) in tool.errors.lock().iter() {
                ConstCounter::new(*count)
                    .encode(errors.encode_family(&[("tool", &**name), ("kind", kind)])?)?;
            }
        }
        let Stats { running, waiting, reloads, failed_reloads } = self.stats;
        let mut family =
            page.encode_descriptor("reloads", "Reloads.", None, MetricType::Counter)?;
        for (outcome, count) in [("ok", reloads), ("failed", failed_reloads)] {
            ConstCounter::new(count).encode(family.encode_family(&[("outcome", outcome)])?)?;
        }
        for (name, help, count) in [
            ("running_calls", "Calls that hold a slot.", running as i64),
            ("runs", "Runs of agents under way.", self.runs as i64),
            ("queued_calls", "Calls that wait for a slot.", waiting as i64),
            (
                "http_requests",
                "Requests under way, with those that wait for their user's turn.",
                self.requests.into(),
            ),
        ] {
            ConstGauge::new(count).encode(page.encode_descriptor(
                name,
                help,
                None,
                MetricType::Gauge,
            )?)?;
        }
        Ok(())
    }
}
