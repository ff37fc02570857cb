//! Sends the waiting alerts of all sources. Each sink has its own schedule and its own thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc;
use std::time::{Duration, Instant};

use foldhash::HashSet;

use super::background::Background;
use super::console::Console;
use super::event::{Event, EventId, EventKind, RunText};
use super::outbox::{MAX_WAITING, WaitingAlert};
use super::schedule::{AfterFailure, SinkSchedule};
use super::send_error::{SendError, SendErrorKind};
use super::sink::Sink;
use super::watched_source::WatchedSource;
use crate::model::{Report, Run};
use crate::source::Source;
use crate::support::clock::{self, Millis};
use crate::support::text::{count, span};

const MAX_TEXT_BYTES: usize = 2000;
/// An alert goes without its run's text if the source has not given that within this time.
const TEXT_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Alerter {
    senders: Vec<SinkSender>,
    keys: Vec<String>,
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
    pub fn new(sinks: Vec<Sink>, include_text: bool, is_once: bool, console: Console) -> Self {
        let sender = |sink: Sink| SinkSender {
            schedule: SinkSchedule::new(&sink.key, is_once),
            sink,
            sending: Background::default(),
            sent_ids: HashSet::default(),
        };
        Self {
            keys: sinks.iter().map(|sink| sink.key.clone()).collect(),
            senders: sinks.into_iter().map(sender).collect(),
            include_text,
            console,
            is_cancelled: Arc::default(),
            has_set_aside: false,
            has_overflowed: false,
        }
    }

    pub fn has_sinks(&self) -> bool {
        !self.senders.is_empty()
    }

    /// Prints an event and, if it is an alert, queues it.
    pub fn emit(&mut self, source: &mut WatchedSource, event: Event) {
        self.console.event(&event);
        source.is_unsaved = true;
        if !event.alert || !self.has_sinks() {
            return;
        }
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

    /// Removes the alerts that only a sink which is no longer configured was waiting for.
    pub fn remove_done(&self, sources: &mut [WatchedSource]) {
        for source in sources {
            source.is_unsaved |= source.state.outbox.remove_done(&self.keys);
        }
    }

    pub fn send_due(&mut self, sources: &[WatchedSource], now: Millis) {
        for sender in &mut self.senders {
            if sender.sending.is_busy() {
                continue;
            }
            let owed = owed_to(&sender.sink, sources);
            let Some(mut events) = sender.schedule.next_message(&owed, now) else {
                continue;
            };
            sender.sent_ids = events.iter().map(|event| event.id.clone()).collect();
            let mut text_sources = Vec::new();
            if self.include_text {
                text_sources.extend(sources.iter().filter_map(|source| {
                    Some((
                        Arc::clone(&source.opened.source),
                        Arc::clone(source.report()?),
                    ))
                }));
            }
            let sink = sender.sink.clone();
            let console = self.console.clone();
            let is_cancelled = Arc::clone(&self.is_cancelled);
            sender.sending.start(move || {
                add_texts(&mut events, text_sources);
                sink.send(&events, &console, &is_cancelled)
            });
        }
    }

    /// Takes the outcomes of the messages that have been sent, and says whether there were any.
    pub fn collect(&mut self, sources: &mut [WatchedSource], now: Millis) -> bool {
        let mut has_outcome = false;
        for position in 0..self.senders.len() {
            if let Some(outcome) = self.senders[position].sending.take_finished() {
                let outcome =
                    outcome.unwrap_or_else(|panic| Err(SendErrorKind::Unclear.because(panic)));
                self.take_outcome(position, outcome, sources, now);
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
        now: Millis,
    ) {
        if outcome.is_err() && self.is_cancelled.load(Ordering::Relaxed) {
            return;
        }
        let sender = &mut self.senders[position];
        let mut sent: Vec<&mut WaitingAlert> = Vec::new();
        for source in sources.iter_mut() {
            for alert in &mut source.state.outbox.waiting {
                if sender.sent_ids.contains(&alert.event.id) {
                    source.is_unsaved = true;
                    sent.push(alert);
                }
            }
        }
        let Err(error) = outcome else {
            self.has_overflowed = false;
            return sender.schedule.succeeded(&mut sent, now);
        };
        let name = &sender.sink.name;
        let next = match sender.schedule.failed(&mut sent, error.kind, now) {
            AfterFailure::RetryIn(wait) => format!("trying again in {}", span(wait)),
            AfterFailure::RetryAtNextStart => "trying again at the next start".into(),
            AfterFailure::Split => {
                format!("splitting the message of {}", count(sent.len(), "alert"))
            }
            AfterFailure::Shorten => "shortening the alert".into(),
            AfterFailure::SetAside => {
                let reason = format!("{name} did not take it: {error}");
                let ids = std::mem::take(&mut sender.sent_ids);
                return self.set_aside(&ids, &reason, sources);
            }
        };
        self.console
            .warn(format_args!("cannot alert {name}: {error}; {next}"));
    }

    fn set_aside(&mut self, ids: &HashSet<EventId>, reason: &str, sources: &mut [WatchedSource]) {
        self.has_set_aside = true;
        for source in sources {
            for id in ids {
                let Some(event) = source.state.outbox.find(id).cloned() else {
                    continue;
                };
                // A notice about a notice would start an endless chain.
                if event.kind == EventKind::SetAside {
                    self.console.warn(format_args!(
                        "cannot report an alert that was set aside: {reason}"
                    ));
                    continue;
                }
                self.console.warn(format_args!(
                    "an alert was set aside, because {reason}. It was: {} {}",
                    event.kind.word(),
                    event.message
                ));
                let notice = set_aside_notice(&event, reason);
                source.state.outbox.record_set_aside(event, reason.into());
                self.emit(source, notice);
            }
        }
    }

    pub fn is_sending(&self) -> bool {
        self.senders.iter().any(|sender| sender.sending.is_busy())
    }

    /// Under `--once`, whether anything is still to be tried.
    pub fn has_work(&self, sources: &[WatchedSource]) -> bool {
        let mut senders = self.senders.iter();
        senders.any(|sender| sender.schedule.has_work(&owed_to(&sender.sink, sources)))
    }

    /// Whether alerts are getting through to every sink, as far as is known.
    pub fn is_delivering(&self, sources: &[WatchedSource]) -> bool {
        let mut senders = self.senders.iter();
        senders.all(|sender| {
            sender
                .schedule
                .is_delivering(&owed_to(&sender.sink, sources))
        })
    }

    /// Whether every alert since the start has reached every sink.
    pub fn has_delivered_all(&self, sources: &[WatchedSource]) -> bool {
        let mut senders = self.senders.iter();
        !self.has_set_aside && senders.all(|sender| owed_to(&sender.sink, sources).is_empty())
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

/// It holds none of the alert's own text, because that may be what the receiver rejects.
fn set_aside_notice(alert: &Event, reason: &str) -> Event {
    let id = EventId::from_facts(EventKind::SetAside, &(&alert.id, reason));
    let message = format!(
        "An alert ({}) was set aside, because {reason}. `unstrand audit` lists what is open.",
        alert.kind.word()
    );
    Event {
        source: alert.source.clone(),
        set_aside: Some(alert.id.clone()),
        ..Event::new(EventKind::SetAside, id, clock::now(), &message)
    }
}

/// Adds each run's task and result to its alert. Each source is read on its own thread, so that one
/// which hangs does not hold back the message.
fn add_texts(events: &mut [Event], sources: Vec<(Arc<dyn Source>, Arc<Report>)>) {
    let (sender, texts) = mpsc::channel();
    for (source, report) in sources {
        let name = source.address().to_string();
        let mut runs = Vec::new();
        for (position, event) in events.iter().enumerate() {
            if let Some(finding) = &event.finding
                && finding.source == name
                && !event.shortened
                && let Some(index) = report.index_of(&finding.id)
            {
                runs.push((position, index));
            }
        }
        let sender = sender.clone();
        std::thread::spawn(move || {
            for (position, index) in runs {
                let text = read_text(&*source, report.run(index));
                if sender.send((position, text)).is_err() {
                    return;
                }
            }
        });
    }
    drop(sender);
    let deadline = Instant::now() + TEXT_TIMEOUT;
    while let Ok((position, text)) =
        texts.recv_timeout(deadline.saturating_duration_since(Instant::now()))
    {
        if let Some(finding) = &mut events[position].finding {
            finding.text = text;
        }
    }
}

fn read_text(source: &dyn Source, run: &Run) -> Option<RunText> {
    let detail = source.detail(run).ok()?;
    let answer = detail.answers.into_iter().next().map(|answer| answer.text);
    let truncate = |text: String| text[..text.floor_char_boundary(MAX_TEXT_BYTES)].to_owned();
    Some(RunText {
        task: truncate(detail.task),
        result: detail.result.or(answer).map(truncate),
    })
}
