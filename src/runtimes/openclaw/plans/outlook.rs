//! What OpenClaw does by itself about a run that no remedy can reach.

use crate::model::{DeliveryStatus, Report};
use crate::runtimes::openclaw::release::Feature;
use crate::runtimes::openclaw::timing;
use crate::support::clock::{self, DAY, Millis};

/// OpenClaw discards a suspended result after this long.
const SUSPENDED_RETENTION: Millis = 7 * DAY;

pub fn outlook(report: &Report, index: usize) -> Option<String> {
    let run = report.run(index);
    let context = report.context();
    let next_sweep = if context.gateway.is_up() {
        "at its next sweep, within about a minute"
    } else {
        "within about a minute of its next start"
    };
    if run.lacks_record() && context.has(Feature::EndsYieldedCollectors) {
        return Some(format!(
            "OpenClaw ends this collector by itself {next_sweep}"
        ));
    }
    if run.is_unended() && run.started_at().is_some() && context.has(Feature::EndsInterruptedRuns) {
        return Some(
            "If a stop cut this run off, OpenClaw ends it and tells its parent at the next start"
                .into(),
        );
    }
    if !report.is_owed(index) {
        let has_finding = report.rows[index].finding.is_some();
        return has_finding.then(|| "OpenClaw is not known to clear this by itself".into());
    }
    let status = run.delivery.status;
    let is_given_up = matches!(status, DeliveryStatus::Suspended | DeliveryStatus::Failed);
    if is_given_up && context.has(Feature::ResultsInHistory) {
        return Some(format!(
            "OpenClaw writes the result into the parent's history {next_sweep}, without running the parent"
        ));
    }
    if status == DeliveryStatus::Suspended {
        let suspended_at = run.attempts().suspended_at.unwrap_or(run.last_moment());
        let expires_at = suspended_at + SUSPENDED_RETENTION;
        if expires_at <= report.at {
            return Some(format!(
                "The suspended result is over seven days old, so OpenClaw discards it {next_sweep}"
            ));
        }
        let expiry = clock::date_time(expires_at);
        return Some(format!(
            "OpenClaw discards the suspended result by itself after seven days, at {expiry}"
        ));
    }
    Some(match timing::delivery_deadline(run) {
        Some(deadline) if deadline > report.at => format!(
            "While its gateway runs, OpenClaw tries the delivery until {}",
            clock::date_time(deadline)
        ),
        _ => "OpenClaw does not try this delivery again by itself".into(),
    })
}
