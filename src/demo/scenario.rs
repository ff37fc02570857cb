//! The runs that the demo starts with.

use serde_json::json;

use super::run::DemoRun;
use super::tool_calls::Behaviour;
use crate::model::admission::NOT_CALLED;
use crate::support::clock::{DAY, HOUR, MINUTE, Millis, SECOND};

pub const TRIAGE: &str = "agent:main:triage";

const TICKETS: [(&str, &str, &str); 6] = [
    (
        "login-loop",
        "Users are sent back to the login page.",
        "Cause: the cookie's domain changed in 4.2. Severity: high.",
    ),
    (
        "slow-export",
        "A CSV export takes four minutes.",
        "Cause: one query for each row. Severity: medium.",
    ),
    (
        "double-charge",
        "One order was charged twice.",
        "Cause: a retry with no idempotency key. Severity: critical.",
    ),
    (
        "broken-link",
        "The pricing page links to a 404.",
        "Cause: the page was renamed. Severity: low.",
    ),
    (
        "lost-draft",
        "A draft vanished after a reload.",
        "Cause: autosave fails over 1 MB. Severity: high.",
    ),
    (
        "wrong-zone",
        "Reports are an hour off.",
        "Cause: the offset ignores daylight saving. Severity: medium.",
    ),
];

/// Makes a queued collector that investigates one support ticket.
pub fn ticket(number: usize, at: Millis) -> DemoRun {
    let (name, complaint, answer) = TICKETS[number % TICKETS.len()];
    let label = format!("{name}-{}", 4100 + number);
    let task = format!("Find the cause of this ticket: {complaint}");
    let duration = (5 + number as Millis * 3 % 7) * SECOND;
    DemoRun::new(&label, &task, TRIAGE, at)
        .collector("triage")
        .scripted(answer, duration)
}

pub fn initial_runs(now: Millis) -> Vec<DemoRun> {
    [
        finished_tickets(now),
        review(now - 12 * MINUTE),
        nightly(now - 47 * MINUTE),
        digest(now - 2 * HOUR),
        release(now),
        triage(now),
    ]
    .concat()
}

fn finished_tickets(now: Millis) -> Vec<DemoRun> {
    let past = |number: usize| {
        let at = now - (12 - number as Millis) * 4 * MINUTE;
        ticket(number, at).started(at).finished()
    };
    (0..12).map(past).collect()
}

fn triage(now: Millis) -> Vec<DemoRun> {
    let running = |number, age| ticket(number, now - age).started(now - age);
    vec![
        running(12, 3 * SECOND),
        running(13, SECOND),
        ticket(14, now),
    ]
}

/// Two collectors that yielded and are never resumed, and one whose correct answer is marked as
/// failed.
fn review(at: Millis) -> Vec<DemoRun> {
    let member = |label: &str, task: &str, after: Millis| {
        DemoRun::new(label, task, "agent:main:review", at + after).collector("review")
    };
    let schema = json!({"type": "object", "required": ["risk", "licences"], "properties": {"risk": {"enum": ["low", "high"]}}});
    vec![
        member("auth-review", "Review the auth module for security faults.", 0)
            .scripted("No faults. Tokens are compared in constant time, and expire.", 21 * SECOND)
            .started(at)
            .finished(),
        member("licence-check", "List the licences of our dependencies, and rate the risk.", 1)
            .scripted(r#"{"risk": "low", "licences": ["MIT", "Apache-2.0"]}"#, 9 * SECOND)
            .started(at + 1)
            .finished()
            .with(json!({"outputSchema": schema, "collectorCompletion": {"status": "failed", "schemaError": NOT_CALLED}})),
        member("storage-review", "Review the storage module for leaks.", 2)
            .scripted("Two leaks: the WAL handle stays open after a failed checkpoint, and temp files outlive a cancelled export.", 34 * SECOND)
            .started(at + 9 * SECOND)
            .yielded(),
        member("api-review", "Review the public API for breaking changes.", 3)
            .scripted("One break: `list_orders` now returns a cursor, not a page number.", 26 * SECOND)
            .started(at + 21 * SECOND)
            .yielded(),
        member("synthesis", "Merge the reviews into one report.", 4).scripted("Three findings; none blocks the release.", 6 * SECOND),
    ]
}

/// A child whose result was left to a wake that never happened, so its parent still waits.
fn nightly(at: Millis) -> Vec<DemoRun> {
    let lead = DemoRun::new(
        "etl-lead",
        "Load last night's orders and report the totals.",
        "agent:main:nightly",
        at,
    )
    .scripted("I have started the load and will wait for it.", 4 * SECOND)
    .started(at)
    .yielded()
    .scripted(
        "Loaded 48,211 orders; the totals match the ledger.",
        4 * SECOND,
    );
    let handed_off = json!({"status": "pending", "disposition": "intentional_non_delivery", "lastError": "completion_handoff_pending"});
    let leaf = DemoRun::new(
        "etl-orders",
        "Copy last night's orders into the warehouse.",
        lead.session(),
        at + SECOND,
    )
    .scripted("48,211 rows copied; none rejected.", 3 * MINUTE)
    .started(at + SECOND)
    .finished();
    let cleaned = leaf.ends_at();
    vec![
        lead,
        leaf.with(json!({"delivery": handed_off, "cleanupCompletedAt": cleaned})),
    ]
}

/// A result that was not delivered after the last attempt.
fn digest(at: Millis) -> Vec<DemoRun> {
    let suspended = json!({
        "status": "suspended", "suspendedReason": "expiry", "suspendedAt": at + 31 * MINUTE,
        "attemptCount": 9, "lastError": "the parent's model answered 529",
    });
    let child = DemoRun::new(
        "weekly-digest",
        "Summarise this week's incidents.",
        "agent:main:main",
        at,
    );
    let child = child.scripted(
        "Three incidents, 41 minutes in all; each has a follow-up.",
        52 * SECOND,
    );
    vec![
        child
            .started(at)
            .finished()
            .with(json!({"delivery": suspended})),
    ]
}

/// A healthy parent that has yielded and waits for its running children.
fn release(now: Millis) -> Vec<DemoRun> {
    let at = now - 40 * SECOND;
    let lead = DemoRun::new(
        "release-lead",
        "Prepare release 4.3.",
        "agent:main:release",
        at,
    )
    .scripted(
        "The changelog and the smoke tests are under way.",
        3 * SECOND,
    )
    .started(at)
    .yielded()
    .scripted(
        "4.3 is ready: the changelog is written and the smoke tests pass.",
        5 * SECOND,
    );
    let leaf = |label, task, answer, duration| {
        DemoRun::new(label, task, lead.session(), at + SECOND)
            .scripted(answer, duration)
            .started(at + SECOND)
    };
    vec![
        leaf(
            "changelog",
            "Write the changelog from the merged branches.",
            "14 entries, in three groups.",
            70 * SECOND,
        ),
        leaf(
            "smoke-tests",
            "Run the smoke tests against staging.",
            "All 32 pass.",
            4 * MINUTE,
        ),
        lead,
    ]
}

/// A loop, a tool that hangs and a failure. Only a demo whose runs move has them.
pub fn troubled_runs(now: Millis) -> Vec<DemoRun> {
    let run = |label, task, age| {
        DemoRun::new(label, task, "agent:main:ops", now - age).started(now - age)
    };
    vec![
        run(
            "watch-build",
            "Wait for build 8812, and report its result.",
            2 * MINUTE,
        )
        .scripted("The build was not found.", DAY)
        .behaving(Behaviour::Looping),
        run(
            "db-migrate",
            "Apply the new migration to the staging database.",
            7 * MINUTE,
        )
        .scripted("The migration did not finish.", DAY)
        .behaving(Behaviour::Hanging),
        run(
            "deploy-preview",
            "Deploy a preview of the pricing page.",
            9 * MINUTE,
        )
        .scripted("I will build the image first.", 24 * SECOND)
        .with_tool_calls(0..now)
        .failed("the model answered 529: overloaded")
        .delivered(now - 8 * MINUTE),
    ]
}
