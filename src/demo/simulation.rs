//! Advances the demo's runs. They continue after a remedy, and a stranded run never recovers by
//! itself.

use std::ops::Range;

use super::run::DemoRun;
use super::scenario::{self, TRIAGE};
use crate::support::clock::Millis;

pub const SLOTS: usize = 2;
/// A demo that is left open creates no more tickets than this.
const MAX_TICKETS: usize = 2000;

/// Returns the runs that have changed in this period, or are new.
pub fn step(runs: &[DemoRun], period: Range<Millis>) -> Vec<DemoRun> {
    let now = period.end;
    let mut changed: Vec<DemoRun> = runs
        .iter()
        .filter_map(|run| advance(run, runs, period.clone()))
        .collect();
    // A parent's own change is saved after this, and so is kept.
    let delivered = changed
        .iter()
        .filter(|run| run.status("delivery") == "delivered");
    let told = Vec::from_iter(delivered.filter_map(|child| {
        let is_parent = |run: &&DemoRun| run.session() == child.text("requesterSessionKey");
        Some(runs.iter().find(is_parent)?.clone().told_of(child, now))
    }));
    changed.splice(0..0, told);
    let tickets = || {
        runs.iter()
            .filter(|run| run.text("requesterSessionKey") == TRIAGE)
    };
    if tickets().count() < MAX_TICKETS
        && tickets().all(|ticket| ticket.status("execution") != "queued")
    {
        changed.push(scenario::ticket(tickets().count(), now));
    }
    changed
}

fn advance(run: &DemoRun, all: &[DemoRun], period: Range<Millis>) -> Option<DemoRun> {
    let now = period.end;
    match run.status("execution") {
        "running" => {
            let run = run.clone().with_tool_calls(period);
            if run.ends_at()? < now {
                Some(run.finished())
            } else {
                (!run.new_messages.is_empty()).then_some(run)
            }
        }
        "queued" => {
            let holds_slot = |other: &&DemoRun| {
                other.text("groupId") == run.text("groupId")
                    && other.status("execution") != "queued"
                    && !other.has("collectorCompletion")
            };
            (all.iter().filter(holds_slot).count() < SLOTS).then(|| run.clone().started(now))
        }
        _ if run.has("collect") => None,
        _ if run.has("pauseReason") => {
            let mut children = all
                .iter()
                .filter(|other| other.text("requesterSessionKey") == run.session());
            let all_delivered = children.all(|child| {
                child.has("cleanupCompletedAt") && child.status("delivery") != "pending"
            });
            all_delivered.then(|| run.clone().started(now))
        }
        _ => (run.status("delivery") == "pending" && !run.has("cleanupCompletedAt"))
            .then(|| run.clone().delivered(now)),
    }
}
