//! Prometheus metrics, as text for node_exporter's textfile collector.
//!
//! A group's id is the only label that an agent chooses, so that id is cleaned and limited.

use std::collections::BTreeMap;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use anyhow::Result;
use foldhash::HashSet;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::event::shorten;
use crate::model::totals::UsageTotals;
use crate::model::{Code, Execution, Finding, Gateway, Report, Row, Verdict};
use crate::monitor::{Acks, Watched, source_time};
use crate::source::Address;
use crate::support::clock::{Clock, Millis, SECOND};
use crate::support::text;

/// Each group adds series, so only the newest groups are exported.
const MAX_GROUPS: usize = 100;
const MAX_LABEL_CHARS: usize = 120;

pub struct SourceMetrics<'a> {
    pub watched: &'a Watched,
    pub data_age: Duration,
    pub unsent_alerts: usize,
    pub set_aside_alerts: usize,
}

type MetricLabels = Vec<(&'static str, String)>;
type GaugeFamily = Family<MetricLabels, Gauge<f64, AtomicU64>>;

#[derive(Default)]
struct Gauges {
    registry: Registry,
    families: BTreeMap<&'static str, GaugeFamily>,
    /// The label `source` of the samples that are set next.
    source: String,
}

/// One metric of one source.
struct SourceGauge {
    family: GaugeFamily,
    source: String,
}

impl Gauges {
    fn gauge(&mut self, name: &'static str, help: &str) -> SourceGauge {
        let family = self.families.entry(name).or_insert_with(|| {
            let family = GaugeFamily::default();
            let name = format!("unstrand_{name}");
            self.registry.register(name, help, family.clone());
            family
        });
        SourceGauge {
            family: family.clone(),
            source: self.source.clone(),
        }
    }
}

impl SourceGauge {
    fn set(&self, labels: &[(&'static str, &str)], value: f64) {
        let mut all = vec![("source", self.source.clone())];
        all.extend(labels.iter().map(|&(name, value)| (name, value.to_owned())));
        self.family.get_or_create(&all).set(value);
    }

    fn count(&self, labels: &[(&'static str, &str)], value: usize) {
        self.set(labels, value as f64);
    }
}

fn seconds(millis: Millis) -> f64 {
    millis.max(0) as f64 / SECOND as f64
}

pub fn render<'a>(
    sources: impl Iterator<Item = SourceMetrics<'a>>,
    acks: &Acks,
    clock: Clock,
) -> Result<String> {
    let mut gauges = Gauges::default();
    for source in sources {
        let watched = source.watched;
        gauges.source = watched.address.to_string();
        // The last figures of a store that cannot be read would be mistaken for current ones.
        let report = match watched.failure {
            None => watched.report.as_deref(),
            Some(_) => None,
        };
        watchdog(&mut gauges, &source, report.is_some(), clock);
        if let Some(report) = report {
            let at = source_time(&report.snapshot, clock);
            runs(&mut gauges, report);
            findings(&mut gauges, &watched.address, report, acks, at);
            activity(&mut gauges, report, at);
            usage(&mut gauges, report);
            groups(&mut gauges, report);
            slots(&mut gauges, report);
            store(&mut gauges, report);
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &gauges.registry)?;
    Ok(text)
}

fn watchdog(gauges: &mut Gauges, source: &SourceMetrics, is_readable: bool, clock: Clock) {
    let up = gauges.gauge("source_up", "Whether the store can be read");
    up.count(&[], is_readable.into());
    let age = gauges.gauge("data_age_seconds", "Time since the store was last read");
    age.set(&[], seconds(source.data_age.as_millis() as Millis));
    let unsent = gauges.gauge("unsent_alerts", "Alerts that wait to be sent");
    unsent.count(&[], source.unsent_alerts);
    let set_aside = gauges.gauge("set_aside_alerts", "Alerts that have been given up");
    set_aside.count(&[], source.set_aside_alerts);
    let written = gauges.gauge(
        "last_update_timestamp_seconds",
        "When the watchdog wrote this",
    );
    written.set(&[], seconds(clock.now()));
}

#[derive(Clone, Copy, PartialEq, strum::VariantArray, strum::IntoStaticStr)]
#[strum(serialize_all = "lowercase")]
enum StateLabel {
    Queued,
    Running,
    Interrupted,
    Yielded,
    Ended,
    Unknown,
}

fn state_of(row: &Row) -> StateLabel {
    if row.superseded || row.abandoned {
        return StateLabel::Ended;
    }
    match row.run.execution {
        Execution::Queued => StateLabel::Queued,
        Execution::Running { .. } => StateLabel::Running,
        Execution::Interrupted { .. } => StateLabel::Interrupted,
        Execution::Yielded(_) => StateLabel::Yielded,
        Execution::Ended(_) => StateLabel::Ended,
        Execution::Idle { .. } | Execution::Unknown => StateLabel::Unknown,
    }
}

fn runs(gauges: &mut Gauges, report: &Report) {
    let rows_where =
        |test: &dyn Fn(&Row) -> bool| report.runs().iter().filter(|row| test(row)).count();
    let runs = gauges.gauge("runs", "Runs by execution state");
    for &state in <StateLabel as strum::VariantArray>::VARIANTS {
        runs.count(
            &[("state", state.into())],
            rows_where(&|row| state_of(row) == state),
        );
    }
    let stranded = gauges.gauge("stranded_runs", "Runs that only an operator can move");
    stranded.count(&[], report.counts.stranded);
    let cut_off = gauges.gauge(
        "cut_off_runs",
        "Runs that say running while their gateway is down",
    );
    cut_off.count(&[], report.counts.cut_off);
    let failed = gauges.gauge("failed_runs", "Runs that ended with an error or a timeout");
    failed.count(&[], rows_where(&|row| row.run.has_failed()));
    let inbox = gauges.gauge("inbox_depth", "Stored items that wait for a session");
    inbox.count(&[("kind", "completion")], report.counts.owed);
    inbox.count(&[("kind", "wake")], rows_where(&|row| row.wake.is_some()));
    inbox.count(&[("kind", "input")], report.context().inputs.len());
}

fn findings(gauges: &mut Gauges, source: &Address, report: &Report, acks: &Acks, at: Millis) {
    let by_code = gauges.gauge("findings", "Open findings by code");
    for &code in Code::ALL {
        let open = report
            .findings
            .iter()
            .filter(|finding| finding.code == code);
        by_code.count(&[("code", code.name())], open.count());
    }
    let unacknowledged = gauges.gauge(
        "unacknowledged_findings",
        "Open findings that are neither acknowledged nor snoozed",
    );
    let oldest = gauges.gauge(
        "oldest_finding_age_seconds",
        "Age of the oldest open finding, or zero",
    );
    for verdict in [Verdict::Suspect, Verdict::Stranded] {
        let labels = [("verdict", verdict.word())];
        let mut open: Vec<&Finding> = report.findings.iter().collect();
        open.retain(|finding| finding.verdict == verdict);
        let ages = open.iter().map(|finding| at - finding.since);
        oldest.set(&labels, seconds(ages.max().unwrap_or(0)));
        open.retain(|finding| acks.covering(source, report, finding).is_none());
        unacknowledged.count(&labels, open.len());
    }
}

fn activity(gauges: &mut Gauges, report: &Report, at: Millis) {
    let mut by_doing =
        BTreeMap::from(["tool", "model", "approval", "unknown"].map(|word| (word, 0)));
    let mut longest_silence = None;
    for (index, row) in report.runs().iter().enumerate() {
        if state_of(row) != StateLabel::Running {
            continue;
        }
        let activity = report.activity(index);
        let doing = activity.and_then(|activity| activity.doing.as_ref());
        *by_doing
            .entry(doing.map_or("unknown", |doing| doing.word()))
            .or_default() += 1;
        let last_active_at = activity.and_then(|activity| activity.last_active_at);
        longest_silence = longest_silence.max(last_active_at.map(|active_at| at - active_at));
    }
    let running = gauges.gauge("running_runs", "Running runs by what they are doing");
    for (doing, runs) in by_doing {
        running.count(&[("doing", doing)], runs);
    }
    if let Some(silence) = longest_silence {
        let help = "The longest time since a running run was last active";
        gauges
            .gauge("longest_inactivity_seconds", help)
            .set(&[], seconds(silence));
    }
}

/// A figure that is unknown, or still being summed, has no sample. Zero would be a false claim.
fn usage(gauges: &mut Gauges, report: &Report) {
    if report.context().activities.summing.is_some() {
        return;
    }
    let total = UsageTotals::of(report).source;
    let usage = total.usage;
    for (kind, tokens) in [
        ("input", usage.input_tokens),
        ("cache_read", usage.cache_read_tokens),
        ("cache_write", usage.cache_write_tokens),
        ("output", usage.output_tokens),
    ] {
        if let Some(tokens) = tokens {
            let gauge = gauges.gauge(
                "tokens",
                "Tokens of the sessions and runs that the store holds",
            );
            gauge.set(&[("kind", kind)], tokens as f64);
        }
    }
    if let Some(calls) = usage
        .tool_calls
        .filter(|&calls| calls > 0 || !total.is_partial)
    {
        let gauge = gauges.gauge(
            "tool_calls",
            "Tool calls of the sessions and runs that the store holds",
        );
        gauge.set(&[], calls as f64);
    }
    if let Some(cost) = usage.cost_usd {
        let gauge = gauges.gauge(
            "cost_usd",
            "Known cost of the sessions and runs that the store holds",
        );
        gauge.set(&[], cost);
        let partial = gauges.gauge("cost_is_partial", "Whether the cost of some run is unknown");
        partial.count(&[], total.is_partial.into());
    }
}

fn groups(gauges: &mut Gauges, report: &Report) {
    let clean = |label: &str| shorten(&text::line(label), MAX_LABEL_CHARS);
    for group in report.groups().iter().rev().take(MAX_GROUPS) {
        let id = clean(&group.id);
        let parent = clean(&group.requester);
        let progress = group.progress;
        let size = gauges.gauge("group_size", "Members of a group");
        size.count(&[("group", &id), ("parent", &parent)], progress.total);
        let members = gauges.gauge("group_runs", "Members of a group by state");
        for (state, runs) in [
            ("queued", progress.queued),
            ("running", progress.running),
            ("done", progress.done),
            ("failed", progress.failed),
        ] {
            members.count(
                &[("group", &id), ("parent", &parent), ("state", state)],
                runs,
            );
        }
    }
}

fn slots(gauges: &mut Gauges, report: &Report) {
    let mut counted_groups = HashSet::default();
    let mut running = 0;
    let mut leaked = 0;
    let mut queued = 0;
    for (index, row) in report.runs().iter().enumerate() {
        if !row.settled
            && let Some(collector) = row.run.collector()
            && counted_groups.insert((&row.run.requester, &collector.group))
            && let Some(slots) = report.slots(index)
        {
            running += slots.running;
            leaked += slots.leaked.len();
            queued += slots.queued.len();
        }
    }
    let slots = gauges.gauge("slots", "Collectors' slots over all groups");
    slots.count(&[("state", "running")], running);
    slots.count(&[("state", "leaked")], leaked);
    slots.count(&[("state", "wanted")], queued);
    if let Some(limit) = report.context().slots {
        let gauge = gauges.gauge("slot_limit", "Collectors of one group that may run at once");
        gauge.set(&[], limit.into());
    }
}

fn store(gauges: &mut Gauges, report: &Report) {
    let context = report.context();
    let wal = gauges.gauge("wal_bytes", "Size of the store's write-ahead log");
    wal.set(&[], context.wal_bytes as f64);
    if context.gateway != Gateway::NotNeeded {
        let up = gauges.gauge("gateway_up", "Whether the gateway is known to be up");
        up.count(&[], context.gateway.is_up().into());
        let starting = gauges.gauge(
            "gateway_starting",
            "Whether the gateway is up and not ready yet",
        );
        starting.count(&[], report.gateway_life.is_starting.into());
    }
}
