//! What is said as a source's reports follow one another.

use std::path::Path;
use std::sync::Arc;

use super::incidents::{Incidents, Outlook};
use super::{Acks, Event, Kind};
use crate::model::{Context, Run, Verdict};
use crate::monitor::{Trouble, Watched};
use crate::source::entry::Attribution;
use crate::source::{self, Address};
use crate::support::clock::{self, HOUR, MINUTE, Millis, SECOND};
use crate::support::home::Home;
use crate::testing::*;

struct Scene {
    incidents: Incidents,
    watched: Watched,
    acks: Acks,
    now: Millis,
    alert_on: Verdict,
    _home: tempfile::TempDir,
}

impl Scene {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        Self {
            incidents: Incidents::default(),
            watched: Watched::unread(Address::local(source::Kind::OpenClaw, Path::new("/gw"))),
            acks: Acks::new(&Home::under(home.path())),
            now: NOW,
            alert_on: Verdict::Suspect,
            _home: home,
        }
    }

    /// Past its first start, on a healthy gateway.
    fn started() -> Self {
        let mut scene = Self::new();
        assert_eq!(scene.see(up(), []), [(Kind::Summary, false)]);
        scene
    }

    fn events_after(&mut self, wait: Millis) -> Vec<Event> {
        self.now += wait;
        let outlook = Outlook {
            now: self.now,
            at: self.now,
            grace: Some(3 * SECOND),
            alert_on: self.alert_on,
            acks: &self.acks,
        };
        self.incidents.observe(&self.watched, outlook)
    }

    /// Each event's kind, and whether it is an alert.
    fn after(&mut self, wait: Millis) -> Vec<(Kind, bool)> {
        let events = self.events_after(wait).into_iter();
        events.map(|event| (event.event, event.alert)).collect()
    }

    fn see(&mut self, context: Context, runs: impl IntoIterator<Item = Run>) -> Vec<(Kind, bool)> {
        self.watched.report = Some(Arc::new(report(context, runs)));
        self.after(0)
    }

    fn restart(&mut self) {
        let stored = serde_json::to_string(&self.incidents).unwrap();
        self.incidents = serde_json::from_str(&stored).unwrap();
    }

    fn silence(&mut self, until: Option<Millis>) {
        let (address, by) = (&self.watched.address, Attribution::default());
        let report = self.watched.report.as_ref().unwrap();
        (self
            .acks
            .set(address, report, &report.findings[0], until, &by))
        .unwrap();
    }
}

fn strand(name: &str) -> Run {
    collector(name).yielded(MINUTE)
}

#[test]
fn what_is_there_at_first_is_one_summary_and_what_opens_while_stopped_is_its_own_alert() {
    let mut scene = Scene::new();
    scene.watched.report = Some(Arc::new(report(down(), [strand("a"), strand("b")])));
    let [summary] = scene.events_after(0).try_into().unwrap();
    assert_eq!(
        summary.message,
        "Now watching 1 source: 2 findings already open (2 collector-yielded); the gateway of /gw is down."
    );
    scene.restart();
    assert_eq!(scene.after(HOUR), []);
    scene.restart();
    let runs = [strand("a"), strand("b"), strand("c")];
    assert_eq!(scene.see(down(), runs), [(Kind::Opened, true)]);
}

#[test]
fn an_incident_outlives_a_change_of_run_id_of_stable_id_and_of_code() {
    let mut scene = Scene::started();
    assert_eq!(scene.see(up(), [strand("a")]), [(Kind::Opened, true)]);
    let mut run = strand("a");
    run.run_id = "second".into();
    assert_eq!(scene.see(up(), []), [], "its row is being replaced");
    assert_eq!(scene.see(up(), [run.clone()]), []);
    run.id = "third".into();
    assert_eq!(scene.see(up(), [run.clone()]), []);
    assert_eq!(scene.see(up(), [run.ended(MINUTE)]), []);
    assert_eq!(scene.after(HOUR), []);

    assert_eq!(scene.see(up(), [collector("a").settled(0)]), []);
    assert_eq!(scene.after(2 * SECOND), [(Kind::Resolved, true)]);
    assert_eq!(scene.see(up(), [strand("a")]), [(Kind::Opened, true)]);
}

#[test]
fn a_finding_that_a_stopped_gateway_hides_is_not_resolved() {
    let (mut scene, starved) = (Scene::started(), || [collector("q").queued(HOUR)]);
    assert_eq!(scene.see(up(), starved()), [(Kind::Opened, true)]);
    assert_eq!(scene.see(down(), starved()), []);
    assert_eq!(scene.after(HOUR), [(Kind::GatewayDown, true)]);
    assert_eq!(scene.see(up(), starved()), [(Kind::GatewayUp, true)]);
}

#[test]
fn a_suspect_is_escalated_once_and_sent_only_from_the_chosen_verdict() {
    let (mut scene, mut overdue) = (Scene::new(), announce("g").running(HOUR));
    overdue.timeout = Some(MINUTE);
    let ghost = || [overdue.clone()];
    scene.alert_on = Verdict::Stranded;
    scene.see(down(), []);
    assert_eq!(scene.see(down(), ghost()), [(Kind::Opened, false)]);
    let expected = [(Kind::GatewayUp, true), (Kind::Escalated, true)];
    assert_eq!(scene.see(up(), ghost()), expected);
    assert_eq!(scene.see(down(), ghost()), []);
    assert_eq!(scene.see(up(), ghost()), []);
}

#[test]
fn an_unreadable_store_is_reported_once_it_lasts_and_resolves_nothing() {
    let mut scene = Scene::started();
    scene.see(up(), [strand("a")]);
    scene.watched.trouble = Some(Trouble {
        cause: "disk I/O error".into(),
        since: NOW,
    });
    assert_eq!(scene.see(up(), []), []);
    assert_eq!(scene.after(3 * SECOND), [(Kind::Unreadable, true)]);
    scene.restart();
    assert_eq!(scene.after(HOUR), []);
    scene.watched.trouble = None;
    assert_eq!(scene.see(up(), [strand("a")]), [(Kind::Readable, true)]);
}

#[test]
fn a_snooze_ends_in_one_reminder_and_an_acknowledgement_in_none() {
    let mut scene = Scene::started();
    scene.see(up(), [strand("a")]);
    scene.silence(Some(clock::now() + HOUR));
    assert_eq!(scene.after(0), [(Kind::Snoozed, false)]);
    scene.silence(Some(clock::now()));
    scene.acks.refresh().unwrap();
    assert_eq!(scene.after(0), [(Kind::Reminder, true)]);
    scene.silence(None);
    assert_eq!(scene.after(0), [(Kind::Acknowledged, false)]);
    scene.acks.clear(&scene.watched.address, "a").unwrap();
    assert_eq!(scene.after(HOUR), []);
}
