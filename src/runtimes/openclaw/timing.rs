//! How long OpenClaw waits, retries and counts a run as alive.

use crate::model::{DeliveryStatus, Run};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::support::clock::{HOUR, MINUTE, Millis};

/// OpenClaw sweeps once a minute. No rule waits longer than this after OpenClaw should have acted.
pub const SWEEP_GRACE: Millis = 2 * MINUTE;
/// How long one attempt at a delivery may take, unless the config sets `announceTimeoutMs`.
pub const DEFAULT_ATTEMPT: Millis = 2 * MINUTE;
/// How long OpenClaw goes on trying to deliver a result.
pub const DELIVERY_WINDOW: Millis = 30 * MINUTE;
/// OpenClaw deletes a group of collectors this long after its last record.
pub const COLLECTOR_RETENTION: Millis = HOUR;
/// OpenClaw treats a start before this time as a mistake, and never calls such a run stale.
const YEAR_2020: Millis = 1_577_836_800_000;

/// When OpenClaw stops counting a run that has not ended as alive.
pub fn stale_at(run: &Run) -> Option<Millis> {
    let start = run
        .session_started_at
        .or(run.started_at())
        .unwrap_or(run.created_at);
    let allowed = (2 * HOUR).max(run.timeout.unwrap_or(0) + MINUTE);
    (run.is_unended() && start >= YEAR_2020).then_some(start + allowed)
}

/// When OpenClaw stops retrying a delivery that it is still working on.
pub fn delivery_deadline(run: &Run) -> Option<Millis> {
    let is_retrying = matches!(
        run.delivery.status,
        DeliveryStatus::Pending | DeliveryStatus::InProgress
    );
    if !is_retrying || !run.has_undelivered_result() || run.is_handed_off() {
        return None;
    }
    let attempts = run.attempts();
    let window_start = attempts.window_started_at.or(run.ended_at())?;
    Some(
        attempts
            .deadline_at
            .unwrap_or(window_start + DELIVERY_WINDOW),
    )
}
