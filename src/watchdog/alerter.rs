//! Sends the waiting alerts of all sources. Each sink has its own schedule and its own thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use foldhash::HashSet;

use super::background::Background;
use super::console::Console;
use super::event::{AlertKind, Event, EventId};
use super::outbox::{MAX_WAITING, WaitingAlert};
use super::private_text::{self, KnownSecrets};
use super::schedule::{AfterFailure, SinkSchedule};
use super::send_error::{SendError, SendErrorKind};
use super::sink::Sink;
use super::watched_source::WatchedSource;
use crate::support::clock::{self, Millis};
use crate::support::home::Home;
use crate::support::text::{count, span};

pub struct Alerter {
    senders: Vec<SinkSender>,
    secrets: KnownSecrets,
    include_text: bool,
    console: Console,
    is_cancelled: Arc<AtomicBool>,
    has_set_aside: bool,
    has_overflowed: bool,
}

struct SinkSender {
    sink: Sink,
    schedule: SinkSchedule,
    sending: Background<Result<(), SendError>>,
    /// The alerts in the message that is being sent.
    sent_ids: HashSet<EventId>,
}

impl Alerter {
    pub fn new(
        sinks: Vec<Sink>,
        include_text: bool,
        is_once: bool,
        home: &Home,
        console: &Console,
    ) -> Self {
        let senders = sinks.into_iter().map(|sink| SinkSender {
            schedule: SinkSchedule::new(&sink.key, is_once, Instant::now()),
            sink,
            sending: Background::default(),
            sent_ids: HashSet::default(),
        });
        Self {
            senders: senders.collect(),
            secrets: KnownSecrets::new(home),
            include_text,
            console: console.clone(),
            is_cancelled: Arc::default(),
            has_set_aside: false,
            has_overflowed: false,
        }
    }

    pub fn has_sinks(&self) -> bool {
        !self.senders.is_empty()
    }

    /// Prints an event of the source at this position. An alert is also queued.
    pub fn emit(&mut self, sources: &mut [WatchedSource], position: usize, event: Event) {
        self.print(sources, position, event.clone());
        self.queue(sources, position, event);
    }

    pub fn print(&mut self, sources: &mut [WatchedSource], position: usize, mut event: Event) {
        event.mask_secrets(&self.secrets.mask(sources));
        event.alert &= !sources[position].is_withheld();
        self.console.event(&event);
        sources[position].is_unsaved = true;
    }

    /// Queues the event for the sinks, if it is an alert.
    pub fn queue(&mut self, sources: &mut [WatchedSource], position: usize, mut event: Event) {
        if !event.alert || sources[position].is_withheld() || !self.has_sinks() {
            return;
        }
        event.mask_secrets(&self.secrets.mask(sources));
        let source = &mut sources[position];
        let outbox = &mut source.state.outbox;
        if let Some(oldest) = outbox.queue(event, clock::now()) {
            let reason = format!("over {MAX_WAITING} alerts wait to be sent");
            if !std::mem::replace(&mut self.has_overflowed, true) {
                self.console
                    .warn(format_args!("{reason}, so the oldest are set aside"));
            }
            let mut notice = set_aside_notice(&oldest, &reason);
            notice.alert = false;
            self.console.event(&notice);
            outbox.record_set_aside(oldest, reason);
            self.has_set_aside = true;
        }
    }

    /// Removes the alerts that no configured sink is waiting for.
    pub fn remove_done(&self, sources: &mut [WatchedSource]) {
        let keys: Vec<_> = self
            .senders
            .iter()
            .map(|sender| sender.sink.key.clone())
            .collect();
        for source in sources {
            source.is_unsaved |= source.state.outbox.remove_done(&keys);
        }
    }

    pub fn send_due(&mut self, sources: &mut [WatchedSource]) {
        for sender in &mut self.senders {
            if sender.sending.is_busy() {
                continue;
            }
            let owed = owed_to(&sender.sink, sources);
            let Some(mut events) = sender.schedule.next_message(&owed, Instant::now()) else {
                continue;
            };
            sender.sent_ids = events.iter().map(|event| event.id.clone()).collect();
            let text_sources = Vec::from_iter(sources.iter().filter_map(|source| {
                let report = Arc::clone(source.report()?);
                Some((Arc::clone(&source.opened.source), report))
            }));
            let include_text = self.include_text;
            let mask = self.secrets.mask(sources);
            let sink = sender.sink.clone();
            let console = self.console.clone();
            let is_cancelled = Arc::clone(&self.is_cancelled);
            sender.sending.start(move || {
                // An alert may have been stored before a secret was known.
                for event in &mut events {
                    event.mask_secrets(&mask);
                }
                if include_text {
                    private_text::add_texts(&mut events, text_sources, &mask);
                } else {
                    private_text::mask_tasks(&mut events, text_sources);
                }
                sink.send(&events, &console, &is_cancelled)
            });
        }
    }

    /// Takes the outcomes of the messages that have been sent, and says whether there were any.
    pub fn collect(&mut self, sources: &mut [WatchedSource]) -> bool {
        let mut has_outcome = false;
        for position in 0..self.senders.len() {
            if let Some(outcome) = self.senders[position].sending.take_finished() {
                let outcome =
                    outcome.unwrap_or_else(|panic| Err(SendErrorKind::Unclear.because(panic)));
                self.take_outcome(position, outcome, sources);
                self.remove_done(sources);
                has_outcome = true;
            }
        }
        has_outcome
    }

    fn take_outcome(
        &mut self,
        position: usize,
        outcome: Result<(), SendError>,
        sources: &mut [WatchedSource],
    ) {
        if outcome.is_err() && self.is_cancelled.load(Ordering::Relaxed) {
            return;
        }
        let sender = &mut self.senders[position];
        let mut sent: Vec<&mut WaitingAlert> = Vec::new();
        let mut last_source = 0;
        for (source_position, source) in sources.iter_mut().enumerate() {
            for alert in &mut source.state.outbox.waiting {
                if sender.sent_ids.contains(&alert.event.id) {
                    source.is_unsaved = true;
                    sent.push(alert);
                    last_source = source_position;
                }
            }
        }
        let Err(error) = outcome else {
            self.has_overflowed = false;
            return sender.schedule.succeeded(&mut sent, Instant::now());
        };
        let next = sender
            .schedule
            .failed(&mut sent, error.kind, Instant::now());
        let next_words = match next {
            AfterFailure::RetryIn(pause) => {
                format!("trying again in {}", span(pause.as_millis() as Millis))
            }
            AfterFailure::RetryAtNextStart => "trying again later".into(),
            AfterFailure::Split => {
                format!("splitting the message of {}", count(sent.len(), "alert"))
            }
            AfterFailure::Shorten => "shortening the alert".into(),
            AfterFailure::SetAside => "giving up this alert".into(),
        };
        let name = &sender.sink.name;
        self.console
            .warn(format_args!("cannot alert {name}: {error}; {next_words}"));
        if let (AfterFailure::SetAside, [alert]) = (next, &sent[..]) {
            let reason = format!("{name} did not take it: {}", error.reason);
            let event = alert.event.clone();
            self.set_aside(sources, last_source, event, reason);
        }
    }

    fn set_aside(
        &mut self,
        sources: &mut [WatchedSource],
        position: usize,
        event: Event,
        reason: String,
    ) {
        self.has_set_aside = true;
        // A notice about a notice would start an endless chain.
        if event.kind == AlertKind::SetAside {
            return;
        }
        self.console.warn(format_args!(
            "an alert was set aside, because {reason}. The alert was: {} {}",
            event.kind.word(),
            event.message
        ));
        let notice = set_aside_notice(&event, &reason);
        sources[position]
            .state
            .outbox
            .record_set_aside(event, reason);
        self.emit(sources, position, notice);
    }

    pub fn is_sending(&self) -> bool {
        self.senders.iter().any(|sender| sender.sending.is_busy())
    }

    /// Under `--once`, whether anything is still to be tried.
    pub fn has_work(&self, sources: &[WatchedSource]) -> bool {
        self.senders
            .iter()
            .any(|sender| sender.schedule.has_work(&owed_to(&sender.sink, sources)))
    }

    /// Whether alerts are getting through to every sink, as far as is known.
    pub fn is_delivering(&self, sources: &[WatchedSource]) -> bool {
        self.senders.iter().all(|sender| {
            sender
                .schedule
                .is_delivering(&owed_to(&sender.sink, sources))
        })
    }

    /// Whether every alert since the start has reached every sink.
    pub fn has_delivered_all(&self, sources: &[WatchedSource]) -> bool {
        !self.has_set_aside
            && self
                .senders
                .iter()
                .all(|sender| owed_to(&sender.sink, sources).is_empty())
    }

    /// Ends the commands that are running. Their alerts stay in the outbox.
    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }
}

/// The oldest first.
fn owed_to<'a>(sink: &Sink, sources: &'a [WatchedSource]) -> Vec<&'a WaitingAlert> {
    let waiting = sources
        .iter()
        .flat_map(|source| &source.state.outbox.waiting);
    let mut owed: Vec<_> = waiting
        .filter(|alert| alert.is_owed_to(&sink.key))
        .collect();
    owed.sort_by_key(|alert| alert.queued_at);
    owed
}

/// The notice holds none of the alert's own text, because that may be what the receiver rejects.
fn set_aside_notice(alert: &Event, reason: &str) -> Event {
    let id = EventId::from_facts(AlertKind::SetAside, &(&alert.id, reason));
    let message = format!(
        "An alert ({}) was set aside, because {reason}. `unstrand audit` lists what is open.",
        alert.kind.word()
    );
    Event {
        source: alert.source.clone(),
        set_aside: Some(alert.id.clone()),
        ..Event::new(AlertKind::SetAside, id, clock::now(), &message)
    }
}
