//! `/metrics`, for Prometheus. A user is shown only the tools that they may see.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use axum::{Extension, extract::State, http::header, response::IntoResponse};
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

use super::{App, users::User};
use crate::{
    ErrorKind,
    registry::{SKILL_TOOLS, Stats},
    tool::{
        Record, Recorder,
        names::{agent_key, wire_name},
    },
};

/// Stands for every name that is no tool's, since a client can make up any number of those.
const UNKNOWN: &str = "";
const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

#[derive(Default)]
pub struct Metrics(RwLock<BTreeMap<String, Arc<OfTool>>>);

#[derive(Debug)]
struct OfTool {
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

impl Default for OfTool {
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

pub async fn scrape(
    State(app): State<Arc<App>>,
    Extension(user): Extension<Arc<User>>,
) -> impl IntoResponse {
    let host = app.server.host_now();
    let snapshot = host.map(|host| host.snapshot()).unwrap_or_default();
    let agents = snapshot.agents().filter(|agent| snapshot.is_agent_for(agent, &user.caller));
    let agents: BTreeSet<_> = agents.map(|agent| agent_key(&agent.full_name())).collect();
    let is_shown = |key: &str| {
        key == UNKNOWN
            || SKILL_TOOLS.contains(&key)
            || agents.contains(key)
            || snapshot.index.find(&user.caller, key).is_some()
    };
    // A wire name needs no escaping as a label.
    let tools = app
        .metrics
        .0
        .read()
        .iter()
        .filter(|(key, _)| is_shown(key))
        .map(|(key, tool)| (wire_name(key), tool.clone()))
        .collect();
    let stats = host.map(|host| host.stats()).unwrap_or_default();

    let (requests, runs) = app.users.under_way();
    let (mut registry, mut page) = (Registry::with_prefix("toolcrib"), String::new());
    registry.register_collector(Box::new(View { tools, stats, requests, runs }));
    _ = text::encode(&mut page, &registry);
    ([(header::CONTENT_TYPE, CONTENT_TYPE)], page)
}

#[derive(Debug)]
struct View {
    tools: Vec<(String, Arc<OfTool>)>,
    stats: Stats,
    requests: u32,
    runs: usize,
}

impl Collector for View {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        let mut by_tool = |name, help, ty, metric: fn(&OfTool) -> &dyn EncodeMetric| {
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
