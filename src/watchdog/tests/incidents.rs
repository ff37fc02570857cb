//! The events that follow from a source's successive reports.

use std::path::Path;
use std::sync::Arc;

use crate::model::native::openclaw::Readiness;
use crate::model::native::openclaw::Wake;
use crate::model::{Context, Report, Run, Snapshot, Verdict};
use crate::monitor::{AckChange, Acks, ReadFailure, Watched};
use crate::source::Address;
use crate::source::entry::Attribution;
use crate::support::clock::{self, Clock, HOUR, MINUTE, Millis, SECOND};
use crate::support::home::Home;
use crate::testing::*;
use crate::watchdog::AlertOn;
use crate::watchdog::event::{AlertKind as Kind, Event};
use crate::watchdog::incidents::ObserveContext;
use crate::watchdog::private_text::mask_tasks;
use crate::watchdog::state_file::SavedState;
use crate::watchdog::summary::summary;

struct TestWatchdog {
    state: SavedState,
    watched: Watched,
    acks: Acks,
    now: Millis,
    alert_on: AlertOn,
    home: tempfile::TempDir,
}

impl TestWatchdog {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self {
            state: SavedState::default(),
            watched: Watched::unread(Address::local("openclaw", Path::new("/gw"))),
            acks: Acks::with_clock(&Home::under(home.path()), Clock::System),
            now: 0,
            alert_on: AlertOn::default(),
            home,
        }
    }

    /// The watchdog has had its first report, from a healthy gateway.
    fn started() -> Self {
        let mut watchdog = Self::new();
        assert_eq!(watchdog.see(up(), []), []);
        watchdog
    }

    fn events_after(&mut self, wait: Millis) -> Vec<Event> {
        self.now += wait;
        let context = ObserveContext {
            source: &self.watched.address,
            may_quote: true,
            now: self.now,
            at: NOW,
            grace: Some(3 * SECOND),
            is_another_time: false,
            alert_on: self.alert_on,
            acks: &self.acks,
        };
        self.state.incidents.observe(&self.watched, context).events
    }

    /// Each event's kind, and whether it is an alert.
    fn after(&mut self, wait: Millis) -> Vec<(Kind, bool)> {
        self.events_after(wait)
            .into_iter()
            .map(|event| (event.kind, event.alert))
            .collect()
    }

    fn see(&mut self, context: Context, runs: impl IntoIterator<Item = Run>) -> Vec<(Kind, bool)> {
        self.watched.report = Some(Arc::new(report(context, runs)));
        self.after(0)
    }

    fn restart(&mut self) {
        let json = serde_json::to_string(&self.state).unwrap();
        self.state = serde_json::from_str(&json).unwrap();
    }

    /// Changes the first finding, as another process would.
    fn change_ack(&mut self, change: AckChange) {
        let report = self.watched.report.clone().unwrap();
        let mut acks = Acks::with_clock(&Home::under(self.home.path()), Clock::System);
        let findings = [report.findings[0].index];
        let by = Attribution::default();
        acks.apply(&self.watched.address, &report, &findings, change, &by)
            .unwrap();
        assert!(self.acks.refresh().unwrap());
    }

    fn is_acknowledged(&self, report: &Report) -> bool {
        let ack = self
            .acks
            .covering(&self.watched.address, report, &report.findings[0]);
        ack.is_some()
    }
}

fn strand(name: &str) -> Run {
    collector(name).yielded(MINUTE)
}

fn overdue_wake(name: &str) -> Run {
    let run = announce(name).ended(3 * HOUR);
    run.handed_off().waking(Wake::default())
}

fn report_at(at: Millis, runs: impl IntoIterator<Item = Run>) -> Report {
    let runs = runs.into_iter().map(Arc::new).collect();
    let context = up();
    crate::runtimes::judge(Arc::new(Snapshot { runs, context }), at)
}

#[test]
fn the_first_findings_are_one_summary_and_one_that_opens_while_stopped_is_its_own_alert() {
    let mut watchdog = TestWatchdog::new();
    assert_eq!(watchdog.see(down(), [strand("a"), strand("b")]), []);
    assert_eq!(
        summary(
            NOW,
            &[&watchdog.watched],
            crate::model::Verdict::Suspect,
            true,
            false
        )
        .message,
        "Now watching 1 source: 2 findings already open (2 collector-yielded); the gateway of /gw is down."
    );
    watchdog.restart();
    assert_eq!(watchdog.after(HOUR), []);
    watchdog.restart();
    let runs = [strand("a"), strand("b"), strand("c")];
    assert_eq!(watchdog.see(down(), runs), [(Kind::Opened, true)]);
}

#[test]
fn a_finding_quotes_nothing_if_the_task_of_its_run_cannot_be_read() {
    let mut watchdog = TestWatchdog::started();
    let report = Arc::new(report(up(), [strand("a")]));
    let finding = &report.findings[0];
    watchdog.watched.report = Some(Arc::clone(&report));
    let mut events = watchdog.events_after(0);
    assert!(events[0].message.contains(&finding.summary));

    mask_tasks(&mut events, Vec::new());
    let sent = serde_json::to_string(&events).unwrap();
    assert!(!sent.contains(&finding.summary), "{sent}");
    assert!(events[0].message.contains(finding.code.meaning()));
}

#[test]
fn an_incident_outlives_a_change_of_run_id_of_stable_id_and_of_code() {
    let mut watchdog = TestWatchdog::started();
    assert_eq!(watchdog.see(up(), [strand("a")]), [(Kind::Opened, true)]);
    let mut run = strand("a");
    run.run_id = "second".into();
    assert_eq!(watchdog.see(up(), []), [], "its row is being replaced");
    assert_eq!(watchdog.see(up(), [run.clone()]), []);
    run.id = "third".into();
    assert_eq!(watchdog.see(up(), [run.clone()]), []);
    assert_eq!(watchdog.see(up(), [run.ended(MINUTE)]), []);
    assert_eq!(watchdog.after(HOUR), []);

    assert_eq!(watchdog.see(up(), [collector("a").settled(0)]), []);
    assert_eq!(watchdog.after(2 * SECOND), [(Kind::Resolved, true)]);
    assert_eq!(watchdog.see(up(), [strand("a")]), [(Kind::Opened, true)]);
}

#[test]
fn a_running_sibling_neither_resolves_an_incident_nor_ends_its_acknowledgement() {
    let mut watchdog = TestWatchdog::started();
    assert_eq!(
        watchdog.see(up(), [overdue_wake("a")]),
        [(Kind::Opened, true)]
    );
    watchdog.change_ack(AckChange::Acknowledge);
    assert_eq!(watchdog.after(0), [(Kind::Acknowledged, false)]);
    assert_eq!(
        watchdog.see(up(), [overdue_wake("a"), announce("sibling")]),
        []
    );
    assert_eq!(watchdog.after(HOUR), []);

    // Acknowledging another run meanwhile must not drop it either.
    let other = strand("other").under("elsewhere");
    let deferred = report_at(
        NOW + SECOND,
        [overdue_wake("a"), announce("sibling"), other],
    );
    watchdog.watched.report = Some(Arc::new(deferred));
    watchdog.change_ack(AckChange::Acknowledge);

    let sibling = announce("sibling").settled(-MINUTE);
    let later = report_at(NOW + 3 * HOUR, [overdue_wake("a"), sibling]);
    assert!(watchdog.is_acknowledged(&later));
    watchdog.watched.report = Some(Arc::new(later));
    assert_eq!(watchdog.after(0), []);
}

#[test]
fn an_acknowledgement_does_not_cover_a_run_that_has_stranded_again() {
    let mut watchdog = TestWatchdog::started();
    watchdog.see(up(), [strand("a")]);
    watchdog.change_ack(AckChange::Acknowledge);
    assert!(watchdog.is_acknowledged(&report_at(NOW + HOUR, [strand("a")])));
    let again = collector("a").yielded(-MINUTE);
    assert!(!watchdog.is_acknowledged(&report_at(NOW + HOUR, [again])));
}

#[test]
fn a_finding_that_a_stopped_gateway_hides_is_not_resolved_whatever_else_changes_in_its_run() {
    let mut watchdog = TestWatchdog::started();
    let mut starved = collector("q").queued(HOUR);
    assert_eq!(
        watchdog.see(up(), [starved.clone()]),
        [(Kind::Opened, true)]
    );
    watchdog.restart();
    starved.timeout = Some(HOUR);
    assert_eq!(watchdog.see(down(), [starved.clone()]), []);
    assert_eq!(watchdog.after(HOUR), [(Kind::GatewayDown, true)]);
    assert_eq!(watchdog.see(up(), [starved]), [(Kind::GatewayUp, true)]);
}

#[test]
fn a_gateway_is_reported_up_only_once_it_is_ready() {
    let mut watchdog = TestWatchdog::new();
    watchdog.see(down(), []);
    let with = |readiness| up().readiness(readiness);
    let queued = || [collector("q").queued(HOUR)];
    assert_eq!(watchdog.see(with(Readiness::Starting), queued()), []);
    assert_eq!(watchdog.after(HOUR), []);
    let events = watchdog.see(with(Readiness::ReadyAt(NOW)), queued());
    assert_eq!(events, [(Kind::GatewayUp, true)]);
}

#[test]
fn a_suspect_is_escalated_once_and_sent_only_from_the_chosen_verdict() {
    let mut watchdog = TestWatchdog::new();
    let mut overdue = announce("g").running(HOUR);
    overdue.timeout = Some(MINUTE);
    let ghost = || [overdue.clone()];
    watchdog.alert_on.verdict = Verdict::Stranded;
    watchdog.see(down(), []);
    assert_eq!(watchdog.see(down(), ghost()), [(Kind::Opened, false)]);
    let expected = [(Kind::GatewayUp, true), (Kind::Escalated, true)];
    assert_eq!(watchdog.see(up(), ghost()), expected);
    assert_eq!(watchdog.see(down(), ghost()), []);
    assert_eq!(watchdog.see(up(), ghost()), []);
}

#[test]
fn an_unreadable_store_is_reported_once_it_lasts_and_resolves_nothing() {
    let mut watchdog = TestWatchdog::started();
    watchdog.see(up(), [strand("a")]);
    watchdog.watched.failure = Some(ReadFailure {
        cause: "disk I/O error".into(),
        since: NOW,
    });
    assert_eq!(watchdog.see(up(), []), []);
    assert_eq!(watchdog.after(3 * SECOND), [(Kind::Unreadable, true)]);
    watchdog.restart();
    assert_eq!(watchdog.after(HOUR), []);
    watchdog.watched.failure = None;
    assert_eq!(watchdog.see(up(), [strand("a")]), [(Kind::Readable, true)]);
}

#[test]
fn a_snooze_ends_in_one_reminder_and_an_acknowledgement_in_none() {
    let mut watchdog = TestWatchdog::started();
    watchdog.see(up(), [strand("a")]);
    watchdog.change_ack(AckChange::SnoozeUntil(clock::now() + HOUR));
    assert_eq!(watchdog.after(0), [(Kind::Snoozed, false)]);
    watchdog.change_ack(AckChange::SnoozeUntil(clock::now()));
    assert_eq!(watchdog.after(0), [(Kind::Reminder, true)]);
    watchdog.change_ack(AckChange::Acknowledge);
    assert_eq!(watchdog.after(0), [(Kind::Acknowledged, false)]);
    watchdog.change_ack(AckChange::Clear);
    assert_eq!(watchdog.after(HOUR), []);
}

#[test]
fn an_event_that_was_not_saved_keeps_its_id_and_a_recurrence_gets_a_new_one() {
    let mut watchdog = TestWatchdog::started();
    let saved = watchdog.state.clone();
    let open = |watchdog: &mut TestWatchdog| {
        watchdog.watched.report = Some(Arc::new(report(up(), [strand("a")])));
        let [opened] = watchdog.events_after(SECOND).try_into().unwrap();
        opened.id
    };
    let first = open(&mut watchdog);
    watchdog.state = saved;
    assert_eq!(open(&mut watchdog), first);

    watchdog.see(up(), []);
    assert_eq!(watchdog.after(HOUR), [(Kind::Resolved, true)]);
    watchdog.restart();
    assert_ne!(open(&mut watchdog), first);
}

#[test]
fn a_state_of_version_1_opens_whole() {
    let released = std::fs::read_to_string("tests/stored/1/alerts.json").unwrap();
    let saved: SavedState = serde_json::from_str(&released).unwrap();
    let saved = serde_json::to_value(saved).unwrap();

    let released: serde_json::Value = serde_json::from_str(&released).unwrap();
    assert_eq!(saved["outbox"], released["outbox"]);
    assert_eq!(saved["incidents"]["gateway"], "down");
    let incidents = released["incidents"]["open"].as_array().unwrap();
    assert_eq!(incidents.len(), 5);
    for (position, incident) in incidents.iter().enumerate() {
        for field in [
            "ids", "session", "code", "since", "worst", "alerted", "finding",
        ] {
            assert_eq!(saved["incidents"]["open"][position][field], incident[field]);
        }
    }
}

#[test]
fn a_strand_that_becomes_abandoned_is_not_called_resolved() {
    let mut watchdog = TestWatchdog::started();
    let strand = || [collector("a").yielded(MINUTE)];
    assert_eq!(watchdog.see(up(), strand()), [(Kind::Opened, true)]);
    let mut abandoned = report(up(), strand());
    abandoned.abandoned_findings = std::mem::take(&mut abandoned.findings);
    abandoned.rows[0].abandoned = true;
    watchdog.watched.report = Some(Arc::new(abandoned));
    assert_eq!(watchdog.after(0), []);
    assert_eq!(watchdog.after(HOUR), []);
    assert_eq!(watchdog.see(up(), []), []);
    assert_eq!(watchdog.after(HOUR), []);
}
