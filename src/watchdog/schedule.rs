//! Decides which alerts one sink is sent next, and what follows from each answer. It does no I/O.
//!
//! No alert may block the others:
//! - A rejected message is halved until the alert at fault is alone. That alert is shortened if it
//!   is too large, and is otherwise set aside.
//! - A message that keeps failing for an unclear reason is halved too. An alert that then fails alone
//!   is isolated, and the others pass it. It is set aside only if it keeps failing while the receiver
//!   takes other alerts.
//! - While the receiver is unavailable, everything waits and nothing is given up.

use foldhash::{HashMap, HashSet};

use super::event::{AlertForm, Event, EventId, EventKind};
use super::outbox::WaitingAlert;
use super::send_error::SendErrorKind;
use crate::support::clock::{HOUR, MINUTE, Millis, SECOND};

/// An alert waits this long for the rest of its burst.
const GATHER_TIME: Millis = 600;
/// Chat services take about one message a second. The gap doubles for as long as a burst goes on.
const SPACING: Millis = SECOND;
const WIDEST_SPACING: Millis = 16 * SECOND;
/// A message that was not taken does not count against the receiver's rate, so its halves follow soon.
const SPLIT_PAUSE: Millis = 200;
const SLOWEST_RETRY: Millis = MINUTE;
const MAX_PER_MESSAGE: usize = 200;
/// An unclear failure of a webhook is usually temporary, so the message is first retried whole.
const WHOLE_RETRIES: u32 = 2;
/// A receiver is known to work for this long after it has taken a message.
const KNOWN_GOOD_TIME: Millis = 10 * SECOND;
/// An isolated alert is set aside after this many failures while the receiver was known to work.
const PROVEN_FAILURES: u32 = 3;
/// Under `--once`, the sink is left after this many failures of lone alerts in a row.
const ONCE_LONE_FAILURES: u32 = 3;
/// Under `--once`, a wait for the receiver lasts until the next start.
const NEXT_START: Millis = Millis::MAX / 2;

/// All times are by the monotonic clock.
#[derive(Default)]
pub struct SinkSchedule {
    sink: String,
    is_once: bool,
    /// How often the size of a message has been halved.
    halvings: u32,
    gathering_since: Option<Millis>,
    next_at: Millis,
    spacing: Millis,
    next_isolated_at: Millis,
    /// Isolated alerts and new ones take turns.
    is_isolated_turn: bool,
    /// These three count failures in a row.
    whole_failures: u32,
    lone_failures: u32,
    isolated_failures: u32,
    successes: u64,
    last_success_at: Millis,
    has_just_failed: bool,
    trials: HashMap<EventId, AlertTrial>,
    sent_at: Millis,
    /// Whether the message that is being sent left other alerts waiting.
    has_backlog: bool,
}

/// What has been learned about an alert that has failed.
#[derive(Clone, Copy, Default)]
struct AlertTrial {
    form: AlertForm,
    tried_at: Option<Millis>,
    /// Only the sink's successes after this many are evidence against the alert.
    successes_before: u64,
    proven_failures: u32,
}

#[derive(Debug, PartialEq)]
pub enum AfterFailure {
    RetryIn(Millis),
    RetryAtNextStart,
    Split,
    Shorten,
    /// The sink is done with every alert of the message.
    SetAside,
}

impl SinkSchedule {
    pub fn new(sink: &str, is_once: bool) -> Self {
        Self {
            sink: sink.into(),
            is_once,
            ..Self::default()
        }
    }

    /// The events to send now. `owed` holds the alerts that the sink lacks, the oldest first.
    pub fn next_message(&mut self, owed: &[&WaitingAlert], now: Millis) -> Option<Vec<Event>> {
        if owed.is_empty() {
            self.halvings = 0;
            self.trials.clear();
            return None;
        }
        let gathering_since = *self.gathering_since.get_or_insert(now);
        if !self.is_once && now < gathering_since + GATHER_TIME {
            return None;
        }
        let chosen = self.choose(owed, now);
        if chosen.is_empty() {
            return None;
        }
        self.sent_at = now;
        self.has_backlog = chosen.len() < owed.len();
        let in_form = |alert: &&WaitingAlert| alert.event.in_form(self.trial(&alert.event).form);
        Some(chosen.iter().map(in_form).collect())
    }

    /// Under `--once`, whether anything is still to be tried.
    pub fn has_work(&self, owed: &[&WaitingAlert]) -> bool {
        !self.choose(owed, NEXT_START - 1).is_empty()
    }

    /// Whether alerts are getting through, as far as is known.
    pub fn is_delivering(&self, owed: &[&WaitingAlert]) -> bool {
        let has_failed = |alert: &&WaitingAlert| alert.failures(&self.sink).count > 0;
        !self.has_just_failed && !owed.iter().any(has_failed)
    }

    fn choose<'a>(&self, owed: &[&'a WaitingAlert], now: Millis) -> Vec<&'a WaitingAlert> {
        if now < self.next_at {
            return Vec::new();
        }
        let mut ordinary = Vec::new();
        let mut isolated = Vec::new();
        // A later event about the same run or source must not pass an isolated one.
        let mut held_subjects = HashSet::default();
        for &alert in owed {
            let subject = subject_of(&alert.event);
            if subject.is_some() && held_subjects.contains(&subject) {
                continue;
            }
            if alert.failures(&self.sink).is_isolated {
                held_subjects.insert(subject);
                isolated.push(alert);
            } else {
                ordinary.push(alert);
            }
        }
        let first_isolated = isolated.into_iter().min_by_key(|alert| {
            let trial = self.trial(&alert.event);
            if self.is_known_good(trial, now) {
                None
            } else {
                trial.tried_at
            }
        });
        if let Some(alert) = first_isolated
            && now >= self.next_isolated_at
            && (self.is_isolated_turn || ordinary.is_empty())
        {
            return vec![alert];
        }
        ordinary.truncate(self.max_alerts());
        ordinary
    }

    fn max_alerts(&self) -> usize {
        (MAX_PER_MESSAGE >> self.halvings).max(1)
    }

    fn trial(&self, event: &Event) -> AlertTrial {
        self.trials.get(&event.id).copied().unwrap_or_default()
    }

    /// Whether the receiver has lately taken another alert, after this one had failed.
    fn is_known_good(&self, trial: AlertTrial, now: Millis) -> bool {
        self.successes > trial.successes_before && now - self.last_success_at <= KNOWN_GOOD_TIME
    }

    pub fn succeeded(&mut self, sent: &mut [&mut WaitingAlert], now: Millis) {
        let is_same_burst = !self.has_just_failed && now < self.next_at + SPACING;
        self.spacing = if is_same_burst && !self.has_backlog && !self.is_once {
            (self.spacing * 2).clamp(SPACING, WIDEST_SPACING)
        } else {
            SPACING
        };
        self.next_at = now + self.spacing;
        self.next_isolated_at = now;
        if !self.has_backlog {
            self.gathering_since = None;
        }
        self.halvings = self.halvings.saturating_sub(1);
        self.whole_failures = 0;
        self.lone_failures = 0;
        self.isolated_failures = 0;
        self.successes += 1;
        self.last_success_at = now;
        self.has_just_failed = false;
        self.is_isolated_turn = !self.is_isolated_turn;
        self.mark_done(sent);
    }

    fn mark_done(&mut self, sent: &mut [&mut WaitingAlert]) {
        for alert in sent {
            alert.mark_done(&self.sink);
            self.trials.remove(&alert.event.id);
        }
    }

    pub fn failed(
        &mut self,
        sent: &mut [&mut WaitingAlert],
        error: SendErrorKind,
        now: Millis,
    ) -> AfterFailure {
        self.has_just_failed = true;
        self.is_isolated_turn = false;
        self.next_at = now + SPLIT_PAUSE;
        let next = match error {
            SendErrorKind::Unavailable { retry_after } => self.retry_whole(now, retry_after),
            SendErrorKind::Rejected | SendErrorKind::TooLarge => self.rejected(sent, error),
            SendErrorKind::Unclear | SendErrorKind::CommandFailed => self.unclear(sent, error, now),
        };
        if next == AfterFailure::SetAside {
            self.mark_done(sent);
        }
        next
    }

    fn rejected(&mut self, sent: &[&mut WaitingAlert], error: SendErrorKind) -> AfterFailure {
        let [alert] = sent else {
            let is_notice = |alert: &&mut WaitingAlert| alert.event.kind == EventKind::SetAside;
            // These hold no agent's text, so a smaller message would be rejected too.
            if error == SendErrorKind::Rejected && sent.iter().all(is_notice) {
                return AfterFailure::SetAside;
            }
            return self.split(sent.len());
        };
        let trial = self.trials.entry(alert.event.id.clone()).or_default();
        trial.form = match (error, trial.form) {
            (SendErrorKind::TooLarge, AlertForm::Full) => AlertForm::Short,
            (SendErrorKind::TooLarge, AlertForm::Short) => AlertForm::TextOnly,
            _ => return AfterFailure::SetAside,
        };
        AfterFailure::Shorten
    }

    fn unclear(
        &mut self,
        sent: &mut [&mut WaitingAlert],
        error: SendErrorKind,
        now: Millis,
    ) -> AfterFailure {
        let mut most_failures = 0;
        for alert in sent.iter_mut() {
            let failures = alert.failures_mut(&self.sink);
            failures.count = failures.count.saturating_add(1);
            most_failures = most_failures.max(failures.count);
            if failures.count == 1 {
                let trial = self.trials.entry(alert.event.id.clone()).or_default();
                trial.successes_before = self.successes;
            }
        }
        if error == SendErrorKind::Unclear && most_failures <= WHOLE_RETRIES {
            return self.retry_whole(now, None);
        }
        let [alert] = sent else {
            return self.split(sent.len());
        };
        self.next_at = now + SPACING;
        let failures = alert.failures_mut(&self.sink);
        if !std::mem::replace(&mut failures.is_isolated, true) {
            self.lone_failures += 1;
        }
        if self.is_once && self.lone_failures >= ONCE_LONE_FAILURES {
            self.next_at = NEXT_START;
        }
        self.isolated_failed(&alert.event, error, now)
    }

    fn isolated_failed(
        &mut self,
        event: &Event,
        error: SendErrorKind,
        now: Millis,
    ) -> AfterFailure {
        let is_proven = self.is_known_good(self.trial(event), self.sent_at);
        let trial = self.trials.entry(event.id.clone()).or_default();
        trial.tried_at = Some(now);
        if !is_proven {
            return self.retry_isolated(now);
        }
        trial.proven_failures += 1;
        if trial.proven_failures >= PROVEN_FAILURES {
            return AfterFailure::SetAside;
        }
        // A webhook may fail at random. So the next failure counts against this alert only if
        // another alert has succeeded in between.
        if error == SendErrorKind::Unclear {
            trial.successes_before = self.successes;
        }
        // A summary can be large, and not every receiver says so.
        if event.kind == EventKind::Summary {
            trial.form = AlertForm::Short;
        }
        AfterFailure::RetryIn(SPACING)
    }

    fn split(&mut self, alerts: usize) -> AfterFailure {
        while self.max_alerts() > alerts.div_ceil(2).max(1) {
            self.halvings += 1;
        }
        AfterFailure::Split
    }

    fn retry_whole(&mut self, now: Millis, retry_after: Option<Millis>) -> AfterFailure {
        let wait = back_off(&mut self.whole_failures).max(retry_after.unwrap_or(0).min(HOUR));
        let (at, next) = self.retry_in(wait, now);
        self.next_at = at;
        next
    }

    fn retry_isolated(&mut self, now: Millis) -> AfterFailure {
        let wait = back_off(&mut self.isolated_failures);
        let (at, next) = self.retry_in(wait, now);
        self.next_isolated_at = at;
        next
    }

    fn retry_in(&self, wait: Millis, now: Millis) -> (Millis, AfterFailure) {
        if self.is_once {
            (NEXT_START, AfterFailure::RetryAtNextStart)
        } else {
            (now + wait, AfterFailure::RetryIn(wait))
        }
    }
}

/// Counts one more failure, and returns the wait after it.
fn back_off(failures: &mut u32) -> Millis {
    let wait = SLOWEST_RETRY.min(SECOND << (*failures).min(16));
    *failures += 1;
    wait
}

/// The source and the run that an event is about, if its order among the others matters.
fn subject_of(event: &Event) -> Option<(&str, Option<&str>)> {
    if event.runs.is_some() || event.kind == EventKind::SetAside {
        return None;
    }
    let run = event.finding.as_ref().map(|finding| &*finding.id);
    Some((event.source.as_deref()?, run))
}
