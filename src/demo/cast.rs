//! The demo's opening scene.

use serde_json::json;

use super::actor::Actor;
use crate::model::admission::NOT_CALLED;
use crate::support::clock::{HOUR, MINUTE, Millis, SECOND};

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

/// A collector that is queued.
pub fn ticket(number: usize, at: Millis) -> Actor {
    let (name, complaint, answer) = TICKETS[number % TICKETS.len()];
    let (label, task) = (
        format!("{name}-{}", 4100 + number),
        format!("Find the cause of this ticket: {complaint}"),
    );
    let lasts = (5 + number as Millis * 3 % 7) * SECOND;
    Actor::new(&label, &task, TRIAGE, at)
        .collector("triage")
        .scripted(answer, lasts)
}

pub fn opening(now: Millis) -> Vec<Actor> {
    [
        history(now),
        review(now - 12 * MINUTE),
        nightly(now - 47 * MINUTE),
        digest(now - 2 * HOUR),
        release(now),
        triage(now),
    ]
    .concat()
}

fn history(now: Millis) -> Vec<Actor> {
    let past = |number: usize| {
        let at = now - (12 - number as Millis) * 4 * MINUTE;
        ticket(number, at).started(at).finished()
    };
    (0..12).map(past).collect()
}

fn triage(now: Millis) -> Vec<Actor> {
    let running = |number, age| ticket(number, now - age).started(now - age);
    vec![
        running(12, 3 * SECOND),
        running(13, SECOND),
        ticket(14, now),
    ]
}

/// Collectors that yield, which nothing resumes, and one whose right answer is labelled failed.
fn review(at: Millis) -> Vec<Actor> {
    let member = |label: &str, task: &str, after: Millis| {
        Actor::new(label, task, "agent:main:review", at + after).collector("review")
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

/// A leaf whose result was left to a wake that never came, so that its lead sleeps on.
fn nightly(at: Millis) -> Vec<Actor> {
    let lead = Actor::new(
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
    let leaf = Actor::new(
        "etl-orders",
        "Copy last night's orders into the warehouse.",
        lead.session(),
        at + SECOND,
    )
    .scripted("48,211 rows copied; none rejected.", 3 * MINUTE)
    .started(at + SECOND)
    .finished();
    let cleaned = leaf.due();
    vec![
        lead,
        leaf.with(json!({"delivery": handed_off, "cleanupCompletedAt": cleaned})),
    ]
}

/// A delivery whose attempts ran out.
fn digest(at: Millis) -> Vec<Actor> {
    let suspended = json!({
        "status": "suspended", "suspendedReason": "expiry", "suspendedAt": at + 31 * MINUTE,
        "attemptCount": 9, "lastError": "the parent's model answered 529",
    });
    let child = Actor::new(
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

/// A healthy look-alike: a lead that has yielded to children who are at work.
fn release(now: Millis) -> Vec<Actor> {
    let at = now - 40 * SECOND;
    let lead = Actor::new(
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
    let leaf = |label, task, answer, lasts| {
        Actor::new(label, task, lead.session(), at + SECOND)
            .scripted(answer, lasts)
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
