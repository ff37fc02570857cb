//! Prometheus metrics, as a file for node_exporter's textfile collector. No label holds an agent's text.

use std::collections::BTreeMap;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;

use anyhow::{Context, Result};
use foldhash::HashSet;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::Registry;

use super::Acks;
use crate::model::{Code, Execution, Gateway, Report, Verdict};
use crate::monitor::{Watched, source_time};
use crate::source::Address;
use crate::support::clock::{Clock, Millis, SECOND};

/// One source, as the watchdog stands with it.
pub struct Standing<'a> {
    pub watched: &'a Watched,
    pub data_age: Millis,
    pub unsent_alerts: usize,
}

type Labels = Vec<(&'static str, String)>;

#[derive(Default)]
struct Sheet {
    registry: Registry,
    families: BTreeMap<&'static str, Family<Labels, Gauge<f64, AtomicU64>>>,
    /// The labels that every sample gets.
    common: Labels,
}

impl Sheet {
    fn set(&mut self, name: &'static str, help: &str, labels: &[(&'static str, &str)], value: f64) {
        let family = self.families.entry(name).or_insert_with(|| {
            let family = Family::default();
            (self.registry).register(format!("unstrand_{name}"), help, family.clone());
            family
        });
        let own = labels
            .iter()
            .map(|(name, value)| (*name, (*value).to_owned()));
        let labels = self.common.iter().cloned().chain(own).collect();
        family.get_or_create(&labels).set(value);
    }

    fn count(
        &mut self,
        name: &'static str,
        help: &str,
        labels: &[(&'static str, &str)],
        value: usize,
    ) {
        self.set(name, help, labels, value as f64);
    }
}

fn seconds(millis: Millis) -> f64 {
    millis.max(0) as f64 / SECOND as f64
}

pub fn render<'a>(
    sources: impl Iterator<Item = Standing<'a>>,
    acks: &Acks,
    clock: Clock,
) -> Result<String> {
    let mut sheet = Sheet::default();
    for standing in sources {
        let Watched {
            address,
            report,
            trouble,
        } = standing.watched;
        sheet.common = vec![("source", address.to_string())];
        // Figures from a store that cannot be read would pass for current ones.
        let report = report.as_ref().filter(|_| trouble.is_none());
        sheet.count(
            "source_up",
            "Whether the store can be read",
            &[],
            report.is_some().into(),
        );
        sheet.set(
            "data_age_seconds",
            "Time since the store was last read",
            &[],
            seconds(standing.data_age),
        );
        sheet.count(
            "unsent_alerts",
            "Alerts that wait to be sent",
            &[],
            standing.unsent_alerts,
        );
        sheet.set(
            "last_update_timestamp_seconds",
            "When the watchdog wrote this",
            &[],
            seconds(clock.now()),
        );
        if let Some(report) = report {
            runs(&mut sheet, report);
            findings(
                &mut sheet,
                address,
                report,
                acks,
                source_time(&report.snapshot, clock),
            );
            slots(&mut sheet, report);
            store(&mut sheet, report);
        }
    }
    let mut text = String::new();
    prometheus_client::encoding::text::encode_registry(&mut text, &sheet.registry)?;
    Ok(text)
}

fn runs(sheet: &mut Sheet, report: &Report) {
    const STATES: [&str; 6] = [
        "queued",
        "running",
        "interrupted",
        "yielded",
        "ended",
        "unknown",
    ];
    let (mut by_state, mut wakes) = ([0; STATES.len()], 0);
    for row in &report.rows {
        by_state[match row.run.execution {
            _ if row.superseded => 4,
            Execution::Queued => 0,
            Execution::Running { .. } => 1,
            Execution::Interrupted { .. } => 2,
            Execution::Yielded(_) => 3,
            Execution::Ended(_) => 4,
            Execution::Unknown => 5,
        }] += 1;
        wakes += usize::from(row.run.wake.is_some());
    }
    for (state, all) in STATES.into_iter().zip(by_state) {
        sheet.count("runs", "Runs by execution state", &[("state", state)], all);
    }
    let counts = report.counts;
    sheet.count(
        "stranded_runs",
        "Runs that only an operator can move",
        &[],
        counts.stranded,
    );
    let inputs = report.context().inputs.len();
    for (kind, all) in [
        ("completion", counts.owed),
        ("wake", wakes),
        ("input", inputs),
    ] {
        sheet.count(
            "inbox_depth",
            "Stored items that wait for a session",
            &[("kind", kind)],
            all,
        );
    }
}

fn findings(sheet: &mut Sheet, source: &Address, report: &Report, acks: &Acks, at: Millis) {
    for &code in Code::ALL {
        let open = report
            .findings
            .iter()
            .filter(|finding| finding.code == code);
        sheet.count(
            "findings",
            "Open findings by code",
            &[("code", code.name())],
            open.count(),
        );
    }
    for verdict in [Verdict::Suspect, Verdict::Stranded] {
        let labels = [("verdict", verdict.word())];
        let open = || {
            report
                .findings
                .iter()
                .filter(move |finding| finding.verdict == verdict)
        };
        let unheeded = open().filter(|finding| acks.of(source, finding).is_none());
        let help = "Open findings that are neither acknowledged nor snoozed";
        sheet.count("unacknowledged_findings", help, &labels, unheeded.count());
        let oldest = open().map(|finding| at - finding.since).max().unwrap_or(0);
        let help = "Age of the oldest open finding, or zero";
        sheet.set("oldest_finding_age_seconds", help, &labels, seconds(oldest));
    }
}

fn slots(sheet: &mut Sheet, report: &Report) {
    let mut groups = HashSet::default();
    let (mut running, mut leaked, mut queued) = (0, 0, 0);
    for (index, row) in report.rows.iter().enumerate() {
        let group = row
            .run
            .collector()
            .map(|collector| (&row.run.requester, &collector.group));
        if !row.settled
            && group.is_some_and(|group| groups.insert(group))
            && let Some(slots) = report.slots(index)
        {
            running += slots.running;
            leaked += slots.leaked.len();
            queued += slots.queued.len();
        }
    }
    for (state, all) in [("running", running), ("leaked", leaked), ("wanted", queued)] {
        sheet.count(
            "slots",
            "Collectors' slots over all groups",
            &[("state", state)],
            all,
        );
    }
    if let Some(limit) = report.context().slots {
        sheet.set(
            "slot_limit",
            "Collectors of one group that may run at once",
            &[],
            limit.into(),
        );
    }
}

fn store(sheet: &mut Sheet, report: &Report) {
    let context = report.context();
    let wal_bytes = context.wal_bytes as f64;
    sheet.set(
        "wal_bytes",
        "Size of the store's write-ahead log",
        &[],
        wal_bytes,
    );
    if context.gateway != Gateway::NotNeeded {
        let is_up = context.gateway.is_up().into();
        sheet.count(
            "gateway_up",
            "Whether the gateway is known to be up",
            &[],
            is_up,
        );
    }
}

/// Fails where [`write`] would for want of a folder or of permission.
pub fn check(path: &Path) -> Result<()> {
    draft(path).map(drop).with_context(|| cannot_write(path))
}

fn draft(path: &Path) -> std::io::Result<tempfile::NamedTempFile> {
    let path = std::path::absolute(path)?;
    tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))
}

fn cannot_write(path: &Path) -> String {
    format!("cannot write the metrics to {}", path.display())
}

/// Replaces the file in one step. The exporter runs as another user, so everyone may read it.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let write = || -> std::io::Result<()> {
        let mut draft = draft(path)?;
        draft.write_all(text.as_bytes())?;
        (draft.as_file()).set_permissions(std::fs::Permissions::from_mode(0o644))?;
        draft.persist(path)?;
        Ok(())
    };
    write().with_context(|| cannot_write(path))
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::monitor::Trouble;
    use crate::source::Kind;
    use crate::support::clock::MINUTE;
    use crate::support::home::Home;
    use crate::testing::*;

    #[test]
    fn a_strand_shows_in_the_figures_and_an_unreadable_store_has_none() {
        let runs = [
            collector("c").yielded(MINUTE),
            collector("q").queued(MINUTE),
        ];
        let mut watched = Watched::unread(Address::local(Kind::OpenClaw, Path::new("/a\"b")));
        watched.report = Some(Arc::new(report(up(), runs)));
        let text = |watched: &Watched| {
            let standing = Standing {
                watched,
                data_age: 1500,
                unsent_alerts: 0,
            };
            let acks = Acks::new(&Home::under(Path::new("/nowhere")));
            let text = render([standing].into_iter(), &acks, Clock::Fixed(NOW)).unwrap();
            text.replace(r#"source="/a\"b""#, "S")
        };
        for sample in [
            r#"unstrand_runs{S,state="yielded"} 1.0"#,
            r#"unstrand_findings{S,code="collector-yielded"} 1.0"#,
            r#"unstrand_findings{S,code="ghost"} 0.0"#,
            r#"unstrand_oldest_finding_age_seconds{S,verdict="stranded"} 60.0"#,
            r#"unstrand_slots{S,state="leaked"} 1.0"#,
            "unstrand_stranded_runs{S} 2.0",
            "unstrand_data_age_seconds{S} 1.5",
        ] {
            assert!(
                text(&watched).lines().any(|line| line == sample),
                "{sample}"
            );
        }
        watched.trouble = Some(Trouble {
            cause: "gone".into(),
            since: 0,
        });
        let text = text(&watched);
        assert!(text.contains("unstrand_source_up{S} 0.0") && !text.contains("unstrand_runs"));
    }
}
