//! One sink's schedule against a scripted receiver, on a simulated clock.

use std::time::Instant;

use proptest::prelude::*;

use crate::support::clock::{HOUR, MINUTE, Millis, SECOND, Span};
use crate::watchdog::event::{AlertKind, Event, EventFinding, EventId};
use crate::watchdog::outbox::{Outbox, WaitingAlert};
use crate::watchdog::schedule::{AfterFailure, SinkSchedule};
use crate::watchdog::send_error::SendErrorKind::{self, *};

const SINK: &str = "sink";
const TICK: Millis = 200;

struct TestSink {
    schedule: SinkSchedule,
    outbox: Outbox,
    began: Instant,
    now: Millis,
    /// When each message was tried, and how many alerts it had.
    attempts: Vec<(Millis, usize)>,
    delivered: Vec<String>,
    set_aside: Vec<String>,
}

impl TestSink {
    fn new(is_once: bool) -> Self {
        let began = Instant::now();
        Self {
            began,
            schedule: SinkSchedule::new(SINK, is_once, began),
            outbox: Outbox::default(),
            now: 0,
            attempts: Vec::new(),
            delivered: Vec::new(),
            set_aside: Vec::new(),
        }
    }

    fn queue(&mut self, message: &str) -> &mut Event {
        let event = Event::new(AlertKind::Opened, EventId::random(), 0, message);
        self.outbox.queue(event, 0);
        &mut self.outbox.waiting.last_mut().unwrap().event
    }

    fn owed(&self) -> Vec<&WaitingAlert> {
        self.outbox.waiting.iter().collect()
    }

    fn run_for(
        &mut self,
        time: Millis,
        mut receiver: impl FnMut(&[Event]) -> Option<SendErrorKind>,
    ) {
        for _ in 0..time / TICK {
            self.now += TICK;
            let now = self.began + Span(self.now).duration();
            let owed: Vec<_> = self.outbox.waiting.iter().collect();
            let Some(events) = self.schedule.next_message(&owed, now) else {
                continue;
            };
            self.attempts.push((self.now, events.len()));
            let mut sent: Vec<_> = self.outbox.waiting.iter_mut().collect();
            sent.retain(|alert| events.iter().any(|event| event.id == alert.event.id));
            let messages = events.iter().map(|event| event.message.clone());
            if let Some(error) = receiver(&events) {
                if self.schedule.failed(&mut sent, error, now) == AfterFailure::SetAside {
                    self.set_aside.extend(messages);
                }
            } else {
                self.schedule.succeeded(&mut sent, now);
                self.delivered.extend(messages);
            }
            self.outbox.remove_done(&[SINK.into()]);
        }
    }

    fn seconds_between_attempts(&self) -> Vec<Millis> {
        let pairs = self.attempts.windows(2);
        pairs.map(|pair| (pair[1].0 - pair[0].0) / SECOND).collect()
    }
}

fn accept(_: &[Event]) -> Option<SendErrorKind> {
    None
}

fn fail_on_poison(error: SendErrorKind) -> impl Fn(&[Event]) -> Option<SendErrorKind> {
    move |events| {
        let has_poison = events.iter().any(|event| event.message == "poison");
        has_poison.then_some(error)
    }
}

#[test]
fn a_burst_is_one_message_and_a_long_one_is_sent_in_ever_fewer() {
    let mut sink = TestSink::new(false);
    for _ in 0..240 {
        sink.queue("a");
        sink.run_for(TICK, accept);
    }
    assert_eq!(sink.attempts[0].1, 4);
    assert_eq!(sink.seconds_between_attempts(), [1, 2, 4, 8, 16, 16]);
}

#[test]
fn an_unavailable_receiver_is_retried_ever_more_slowly_or_when_it_asks() {
    let mut sink = TestSink::new(false);
    sink.queue("a");
    sink.queue("b");
    let mut retry_afters = [None, None, Some(30 * SECOND)].into_iter();
    sink.run_for(MINUTE, |_| {
        retry_afters
            .next()
            .map(|retry_after| Unavailable { retry_after })
    });
    assert_eq!(sink.seconds_between_attempts(), [1, 2, 30]);
    assert!(sink.attempts.iter().all(|&(_, alerts)| alerts == 2));
    assert_eq!(sink.delivered, ["a", "b"]);
}

#[test]
fn a_rejected_alert_is_found_and_set_aside_and_the_others_arrive_in_order() {
    let mut sink = TestSink::new(false);
    let good: Vec<_> = (0..300).map(|number| number.to_string()).collect();
    for message in &good {
        if message == "77" {
            sink.queue("poison");
        }
        sink.queue(message);
    }
    sink.run_for(20 * SECOND, fail_on_poison(Rejected));
    assert_eq!(sink.delivered, good);
    assert_eq!(sink.set_aside, ["poison"]);
}

#[test]
fn an_alert_that_is_too_large_is_shortened() {
    let mut sink = TestSink::new(false);
    sink.queue(&"x".repeat(5000));
    sink.run_for(2 * SECOND, |events| {
        (events[0].message.len() > 1000).then_some(Rejected)
    });
    assert_eq!(sink.delivered, ["x".repeat(200) + "…"]);
}

#[test]
fn an_alert_that_fails_for_an_unclear_reason_is_set_aside_only_on_evidence() {
    for (error, others_needed) in [(CommandFailed, 1), (Unclear, 3)] {
        let mut sink = TestSink::new(false);
        sink.queue("poison");
        sink.run_for(HOUR, fail_on_poison(error));
        for others in 1..=others_needed {
            assert!(sink.set_aside.is_empty());
            assert!(!sink.schedule.is_delivering(&sink.owed()));
            sink.queue("good");
            sink.run_for(2 * SECOND, fail_on_poison(error));
            assert_eq!(sink.delivered.len(), others);
            sink.run_for(MINUTE, fail_on_poison(error));
        }
        assert_eq!(sink.set_aside, ["poison"]);
    }
}

#[test]
fn a_later_event_about_one_source_does_not_pass_an_isolated_one() {
    let mut sink = TestSink::new(false);
    sink.queue("down").source = Some("gw".into());
    sink.run_for(MINUTE, |_| Some(CommandFailed));
    sink.queue("up").source = Some("gw".into());
    sink.run_for(2 * MINUTE, accept);
    assert_eq!(sink.delivered, ["down", "up"]);
}

#[test]
fn the_end_of_a_finding_does_not_pass_the_summary_that_lists_it() {
    let finding =
        serde_json::json!({"code": "ghost", "verdict": "stranded", "id": "a", "source": "gw"});
    let finding: EventFinding = serde_json::from_value(finding).unwrap();
    let mut sink = TestSink::new(false);
    sink.queue("summary").findings = Some(vec![finding.clone()]);
    sink.run_for(MINUTE, |_| Some(CommandFailed));
    let resolved = sink.queue("resolved");
    (resolved.source, resolved.finding) = (Some("gw".into()), Some(finding));
    sink.run_for(2 * MINUTE, accept);
    assert_eq!(sink.delivered, ["summary", "resolved"]);
}

#[test]
fn a_single_look_keeps_its_messages_apart_and_leaves_a_failing_receiver() {
    let mut sink = TestSink::new(true);
    for _ in 0..500 {
        sink.queue("a");
    }
    sink.run_for(MINUTE, accept);
    assert_eq!(sink.seconds_between_attempts(), [1, 1]);

    for _ in 0..500 {
        sink.queue("b");
    }
    sink.run_for(10 * SECOND, |_| Some(CommandFailed));
    assert!(!sink.schedule.has_work(&sink.owed()));
    assert_eq!(sink.owed().len(), 500);
}

#[test]
fn a_single_look_tries_a_failing_alert_once_and_gives_an_isolated_one_its_turn() {
    let mut sink = TestSink::new(true);
    sink.queue("poison");
    sink.run_for(MINUTE, |_| Some(CommandFailed));
    assert_eq!(sink.attempts.len(), 1);
    sink.queue("good");
    sink.run_for(MINUTE, |_| Some(CommandFailed));
    assert!(!sink.schedule.has_work(&sink.owed()));

    sink.schedule = SinkSchedule::new(SINK, true, sink.began);
    sink.run_for(MINUTE, fail_on_poison(CommandFailed));
    assert_eq!(sink.delivered, ["good"]);
    assert_eq!(sink.set_aside, ["poison"]);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, ..crate::testing::seeded() })]

    #[test]
    fn an_outage_of_any_kind_and_length_loses_nothing(
        error in prop::sample::select(vec![SendErrorKind::UNAVAILABLE, Unclear, CommandFailed]),
        bursts in prop::collection::vec((1..8_usize, 0..5 * MINUTE), 1..5),
    ) {
        let mut sink = TestSink::new(false);
        sink.queue("before");
        sink.run_for(SECOND, accept);
        for &(alerts, pause) in &bursts {
            for _ in 0..alerts {
                sink.queue("during");
            }
            sink.run_for(pause, |_| Some(error));
        }
        sink.run_for(3 * MINUTE, accept);
        let queued: usize = bursts.iter().map(|(alerts, _)| alerts).sum();
        prop_assert_eq!(sink.delivered.len(), 1 + queued);
        prop_assert!(sink.schedule.is_delivering(&sink.owed()));
    }
}
