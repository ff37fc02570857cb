//! Decides which alerts one sink is sent next, and what follows from each answer. There is no I/O here.
//!
//! No alert may block the others, and an outage may lose none:
//! - While the receiver is unavailable, everything waits.
//! - Any other message that fails is halved, until an alert fails alone.
//! - An alert that is rejected is shortened once, and then set aside.
//! - An alert that fails for an unclear reason is isolated, and the others go first. That alert is
//!   set aside only if it keeps failing while the receiver takes others.

use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::event::{AlertKind, Event};
use super::outbox::WaitingAlert;
use super::send_error::SendErrorKind;
use crate::support::back_off::BackOff;
use crate::support::clock::{HOUR, Span};

/// An alert waits this long for the rest of its burst.
const GATHER_TIME: Duration = Duration::from_millis(600);
/// Chat services take about one message a second.
const SPACING: Duration = Duration::from_secs(1);
/// The pause between messages doubles for as long as a burst goes on.
const BURST_SPACING: BackOff = BackOff::new(SPACING, Duration::from_secs(16));
const RETRY: BackOff = BackOff::new(SPACING, Duration::from_secs(60));
/// A refused message does not count against the receiver's rate, so a smaller one follows soon.
const SPLIT_PAUSE: Duration = Duration::from_millis(200);
const MAX_PER_MESSAGE: usize = 200;
/// An unclear failure of a webhook is usually temporary, so the message is first retried whole.
const WHOLE_RETRIES: u32 = 2;
/// An alert is set aside after this many failures while the receiver was known to work.
const OWN_FAILURES: u32 = 3;
/// Under `--once`, the sink is left when this many alerts in a row have failed alone.
const ONCE_LONE_FAILURES: usize = 3;

pub struct SinkSchedule {
    sink: String,
    is_once: bool,
    max_alerts: usize,
    /// `None` while no alert is owed to the sink.
    gathering_since: Option<Instant>,
    /// `None` if nothing more is tried before the next start.
    next_at: Option<Instant>,
    next_isolated_at: Instant,
    spacing: BackOff,
    retry: BackOff,
    /// How many alerts have failed alone since the last success.
    lone_failures: usize,
    /// The receiver has just taken an alert, so an alert that fails again is itself at fault.
    is_known_good: bool,
    has_just_failed: bool,
}

#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    RetryIn(Duration),
    RetryAtNextStart,
    Split,
    Shorten,
    SetAside,
}

impl SinkSchedule {
    pub fn new(sink: &str, is_once: bool, now: Instant) -> Self {
        Self {
            sink: sink.into(),
            is_once,
            max_alerts: MAX_PER_MESSAGE,
            gathering_since: None,
            next_at: Some(now),
            next_isolated_at: now,
            spacing: BURST_SPACING,
            retry: RETRY,
            lone_failures: 0,
            is_known_good: false,
            has_just_failed: false,
        }
    }

    /// The events to send now. `owed` holds the alerts that the sink lacks, the oldest first.
    pub fn next_message(&mut self, owed: &[&WaitingAlert], now: Instant) -> Option<Vec<Event>> {
        if owed.is_empty() {
            self.gathering_since = None;
            self.max_alerts = MAX_PER_MESSAGE;
            return None;
        }
        let gathering_since = *self.gathering_since.get_or_insert(now);
        if now < self.next_at? || (!self.is_once && now < gathering_since + GATHER_TIME) {
            return None;
        }
        let chosen = self.choose(owed, now);
        let events = chosen.iter().map(|alert| alert.event_for(&self.sink));
        (!chosen.is_empty()).then(|| events.collect())
    }

    /// Under `--once`, whether anything is still to be tried.
    pub fn has_work(&self, owed: &[&WaitingAlert]) -> bool {
        self.next_at
            .is_some_and(|at| !self.choose(owed, at).is_empty())
    }

    /// Whether alerts are getting through, as far as is known.
    pub fn is_delivering(&self, owed: &[&WaitingAlert]) -> bool {
        !self.has_just_failed
            && owed
                .iter()
                .all(|alert| alert.failures(&self.sink).count == 0)
    }

    fn choose<'a>(&self, owed: &[&'a WaitingAlert], now: Instant) -> Vec<&'a WaitingAlert> {
        let mut ordinary = Vec::new();
        let mut isolated = Vec::new();
        // A later event about the same run or source must not pass an isolated one.
        let mut held_subjects = HashSet::default();
        for &alert in owed {
            let subjects = subjects_of(&alert.event);
            if subjects
                .iter()
                .any(|subject| held_subjects.contains(subject))
            {
                continue;
            }
            if alert.failures(&self.sink).is_isolated {
                held_subjects.extend(subjects);
                isolated.push(alert);
            } else {
                ordinary.push(alert);
            }
        }
        let may_retry = if self.is_once {
            self.lone_failures < isolated.len()
        } else {
            !isolated.is_empty() && now >= self.next_isolated_at
        };
        if may_retry && (self.is_known_good || ordinary.is_empty()) {
            // The isolated alerts take turns, because any of them may be the one at fault.
            return vec![isolated[self.lone_failures % isolated.len()]];
        }
        ordinary.truncate(self.max_alerts);
        ordinary
    }

    pub fn succeeded(&mut self, sent: &mut [&mut WaitingAlert], now: Instant) {
        let has_backlog = sent.len() == self.max_alerts
            || sent
                .iter()
                .any(|alert| alert.failures(&self.sink).count > 0);
        let is_same_burst = self.next_at.is_some_and(|at| now < at + SPACING);
        if !is_same_burst || has_backlog || self.has_just_failed || self.is_once {
            self.spacing.reset();
        }
        self.next_at = Some(now + self.spacing.next_pause());
        self.next_isolated_at = now;
        self.max_alerts = MAX_PER_MESSAGE.min(self.max_alerts * 2);
        self.retry.reset();
        self.lone_failures = 0;
        self.is_known_good = true;
        self.has_just_failed = false;
        for alert in sent {
            alert.mark_done(&self.sink);
        }
    }

    pub fn failed(
        &mut self,
        sent: &mut [&mut WaitingAlert],
        error: SendErrorKind,
        now: Instant,
    ) -> AfterFailure {
        self.has_just_failed = true;
        self.next_at = Some(now + SPLIT_PAUSE);
        let was_known_good = std::mem::take(&mut self.is_known_good);
        if let SendErrorKind::Unavailable { retry_after } = error {
            let asked_for = Span(retry_after.unwrap_or(0).clamp(0, HOUR));
            return self.retry_everything(asked_for.duration(), now);
        }
        let mut most_failures = 0;
        for alert in sent.iter_mut() {
            let failures = alert.failures_mut(&self.sink);
            failures.count = failures.count.saturating_add(1);
            most_failures = most_failures.max(failures.count);
        }
        if error == SendErrorKind::Unclear && most_failures <= WHOLE_RETRIES {
            return self.retry_everything(Duration::ZERO, now);
        }
        let [alert] = sent else {
            self.max_alerts = sent.len().div_ceil(2).max(1);
            return AfterFailure::Split;
        };
        let failures = alert.failures_mut(&self.sink);
        if error != SendErrorKind::Rejected {
            failures.is_isolated = true;
            // A first failure may be the start of an outage, whatever came before.
            if failures.count == 1 || !was_known_good {
                return self.retry_isolated(now);
            }
            // A webhook may fail at random, so each of its failures needs a success before it.
            self.is_known_good = error == SendErrorKind::CommandFailed;
            failures.own_count += 1;
            if failures.own_count < OWN_FAILURES - 1 {
                self.next_at = Some(now + SPACING);
                return AfterFailure::RetryIn(SPACING);
            }
        }
        if !std::mem::replace(&mut failures.is_shortened, true) {
            return AfterFailure::Shorten;
        }
        self.is_known_good = false;
        alert.mark_done(&self.sink);
        AfterFailure::SetAside
    }

    fn retry_everything(&mut self, asked_for: Duration, now: Instant) -> AfterFailure {
        if self.is_once {
            self.next_at = None;
            return AfterFailure::RetryAtNextStart;
        }
        let pause = self.retry.next_pause().max(asked_for);
        self.next_at = Some(now + pause);
        AfterFailure::RetryIn(pause)
    }

    fn retry_isolated(&mut self, now: Instant) -> AfterFailure {
        self.lone_failures += 1;
        if !self.is_once {
            let pause = self.retry.next_pause();
            self.next_at = Some(now + SPACING);
            self.next_isolated_at = now + pause;
            return AfterFailure::RetryIn(pause);
        }
        if self.lone_failures >= ONCE_LONE_FAILURES {
            self.next_at = None;
        }
        AfterFailure::RetryAtNextStart
    }
}

/// Each source and run that an event is about, if its order among the others matters.
fn subjects_of(event: &Event) -> Vec<(&str, Option<&str>)> {
    if event.runs.is_some() || event.kind == AlertKind::SetAside {
        return Vec::new();
    }
    let run = event.finding.as_ref().map(|finding| &*finding.id);
    let own = event.source.as_deref().map(|source| (source, run));
    let listed = event.findings.iter().flatten();
    Vec::from_iter(
        listed
            .map(|finding| (&*finding.source, Some(&*finding.id)))
            .chain(own),
    )
}
