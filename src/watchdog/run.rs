//! The watchdog's loop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

use super::event::{Event, Kind};
use super::incidents::Outlook;
use super::ledger::Ledger;
use super::metrics::{self, Standing};
use super::outbox::{MAX_WAITING, Pace};
use super::post::{Post, add_text};
use super::remedies::Stage;
use super::sink::RetryAfter;
use super::{Acks, Settings, Sink};
use crate::monitor::{self, Watched};
use crate::repair::Repairer;
use crate::source::{Opened, Source};
use crate::support::clock::{self, Clock, Millis};
use crate::support::home::{self, Home};
use crate::support::text::{count, span};

const TICK: Duration = Duration::from_millis(200);
/// How long the first summary waits for slow sources, which otherwise get their own.
const ROLL_CALL: Duration = Duration::from_secs(3);
/// Metrics are written at most this often after a change, and at least this often without one.
const METRICS_SOON: Duration = Duration::from_secs(1);
const METRICS_ANYWAY: Duration = Duration::from_secs(10);

pub enum Output<'a> {
    Event(&'a Event),
    /// About the watchdog itself. Not yet safe for a terminal.
    Note(String),
}

/// What other threads tell the loop.
pub(super) enum Message {
    News(usize, Watched),
    Sent(usize, Vec<String>, Result<()>),
    Remedy(usize, Box<Stage>),
}

pub struct Watchdog<'a> {
    pub(super) settings: Settings,
    pub(super) clock: Clock,
    pub(super) repairer: Repairer,
    pub(super) posts: Vec<Post>,
    pub(super) acks: Acks,
    sinks: Vec<(Sink, Pace)>,
    sender: Sender<Message>,
    messages: Receiver<Message>,
    output: &'a mut dyn FnMut(Output),
    began: Instant,
    /// There will be no later look, so nothing is waited out.
    is_once: bool,
    pub(super) is_stopping: bool,
    metrics_at: Option<Instant>,
    metrics_are_stale: bool,
    last_complaint: String,
}

impl<'a> Watchdog<'a> {
    pub fn new(
        mut settings: Settings,
        sources: Vec<Opened>,
        home: &Home,
        clock: Clock,
        repairer: Repairer,
        output: &'a mut dyn FnMut(Output),
    ) -> Result<Self> {
        let sinks = Sink::all(&settings)?;
        if let Some(path) = &mut settings.metrics {
            *path = home::expand(path);
            metrics::check(path)?;
        }
        if settings.auto.is_on() && repairer.is_read_only() {
            bail!("automatic remedies cannot be on together with --read-only");
        }
        // One that only prints has a memory of its own, so it uses up no other's alerts.
        let acts = settings.acts();
        let folder = home
            .state
            .join(if acts { "watch/alerts" } else { "watch/lines" });
        let post = |source: Opened| match Ledger::open(&folder, source.address())? {
            None if acts => bail!(
                "another `unstrand watch` already alerts for {}",
                source.address()
            ),
            ledger => Ok(Post::new(source, ledger.unwrap_or_default())),
        };
        let mut posts: Vec<Post> = sources.into_iter().map(post).collect::<Result<_>>()?;
        // What only a sink that has been removed lacked is owed no longer.
        let keys: Vec<_> = sinks.iter().map(|sink| sink.key.clone()).collect();
        for post in &mut posts {
            post.is_unsaved |= post.ledger.outbox.sweep(&keys);
        }
        let mut acks = Acks::new(home);
        acks.refresh()?;
        let (sender, messages) = mpsc::channel();
        Ok(Self {
            settings,
            clock,
            repairer,
            posts,
            acks,
            sinks: sinks
                .into_iter()
                .map(|sink| (sink, Pace::default()))
                .collect(),
            sender,
            messages,
            output,
            began: Instant::now(),
            is_once: false,
            is_stopping: false,
            metrics_at: None,
            metrics_are_stale: true,
            last_complaint: String::new(),
        })
    }

    /// Watches until `stop` is set, then waits for the sends and remedies that have begun.
    pub fn run(mut self, stop: &AtomicBool) -> Result<()> {
        let open = self.posts.iter().map(|post| post.ledger.incidents.count());
        if let open @ 1.. = open.sum() {
            self.note(format!(
                "{} already reported; `unstrand audit` lists what is still open",
                count(open, "finding")
            ));
        }
        let sender = self.sender.clone();
        let _following =
            monitor::follow(&self.timed_sources(), self.clock, move |position, news| {
                let _ = sender.send(Message::News(position, news));
            });
        while !self.is_stopping || self.is_busy() {
            self.listen();
            self.is_stopping = stop.load(Ordering::Relaxed);
            self.step();
        }
        self.save()
    }

    /// Looks once, and tries each remedy and alert once. True if all was read and sent.
    pub fn once(mut self) -> Result<bool> {
        self.is_once = true;
        self.look_and_act();
        if self.settings.auto.is_on() {
            self.look_and_act();
        }
        self.save()?;
        self.write_metrics()?;
        let is_fine = |post: &Post| {
            post.report().is_some() && (self.sinks.is_empty() || post.ledger.outbox.waiting() == 0)
        };
        Ok(self.posts.iter().all(is_fine))
    }

    fn look_and_act(&mut self) {
        let news = monitor::read_all(&self.timed_sources(), self.clock);
        for (post, watched) in self.posts.iter_mut().zip(news) {
            post.hear(watched);
        }
        self.step();
        while self.is_busy() {
            self.listen();
            self.step();
        }
    }

    fn timed_sources(&self) -> Vec<Arc<dyn Source>> {
        let timed = |post: &Post| -> Arc<dyn Source> { post.timed.clone() };
        self.posts.iter().map(timed).collect()
    }

    fn has_called_the_roll(&self) -> bool {
        self.posts.iter().all(|post| post.watched.is_some()) || self.began.elapsed() >= ROLL_CALL
    }

    fn is_busy(&self) -> bool {
        self.sinks.iter().any(|(_, pace)| pace.is_sending)
            || self.posts.iter().any(|post| post.is_repairing)
    }

    fn listen(&mut self) {
        let first = self.messages.recv_timeout(TICK).into_iter();
        for message in first.chain(self.messages.try_iter()).collect::<Vec<_>>() {
            match message {
                Message::News(position, watched) => self.posts[position].hear(watched),
                Message::Sent(sink, event_ids, outcome) => self.sent(sink, &event_ids, outcome),
                Message::Remedy(position, stage) => self.advance_remedy(position, *stage),
            }
        }
    }

    fn step(&mut self) {
        self.observe(clock::now());
        // A full disk must not also silence the alerts.
        let saved = self.save();
        if !self.is_stopping {
            self.send_due(clock::now());
            self.begin_remedies(clock::now());
        }
        let pause = if self.metrics_are_stale {
            METRICS_SOON
        } else {
            METRICS_ANYWAY
        };
        let is_due = !self.is_once
            && self.has_called_the_roll()
            && self.metrics_at.is_none_or(|at| at.elapsed() >= pause);
        let written = if is_due { self.write_metrics() } else { Ok(()) };
        if let Err(error) = saved.and(written) {
            self.complain(&error);
        }
    }

    fn observe(&mut self, now: Millis) {
        let acks_changed = self.acks.refresh().unwrap_or_else(|error| {
            self.complain(&error);
            false
        });
        let may_introduce = self.has_called_the_roll();
        let outlook = Outlook {
            now,
            at: self.clock.now(),
            grace: (!self.is_once).then_some(self.settings.grace.0),
            alert_on: self.settings.alert_on,
            acks: &self.acks,
        };
        let mut events = Vec::new();
        for (position, post) in self.posts.iter_mut().enumerate() {
            if !self.is_once {
                post.check_pulse(now);
            }
            let incidents = &mut post.ledger.incidents;
            let is_due = post.has_news || acks_changed || incidents.is_due(now);
            let is_due = is_due && (may_introduce || incidents.is_introduced());
            if let Some(watched) = post.watched.as_ref().filter(|_| is_due) {
                let observed = incidents.observe(watched, outlook);
                events.extend(observed.into_iter().map(|event| (position, event)));
                self.metrics_are_stale |= std::mem::take(&mut post.has_news) || acks_changed;
            }
        }
        let (summaries, changes): (Vec<_>, Vec<_>) =
            (events.into_iter()).partition(|(_, event)| event.event == Kind::Summary);
        for (position, _) in &summaries {
            self.posts[*position].is_unsaved = true;
        }
        let summary = summaries
            .into_iter()
            .reduce(|(first, all), (_, one)| (first, all.joined(one)));
        for (position, event) in summary.into_iter().chain(changes) {
            self.emit(position, event);
        }
    }

    pub(super) fn emit(&mut self, position: usize, event: Event) {
        (self.output)(Output::Event(&event));
        let resolved = event
            .finding
            .as_ref()
            .filter(|_| event.event == Kind::Resolved);
        if let Some(id) = resolved.and_then(|finding| finding["id"].as_str())
            && let Err(error) = self.acks.clear(self.posts[position].source.address(), id)
        {
            self.complain(&error);
        }
        let post = &mut self.posts[position];
        post.is_unsaved = true;
        if event.alert
            && !self.sinks.is_empty()
            && post.ledger.outbox.queue(event, clock::now()) > 0
        {
            self.complain(&anyhow::anyhow!(
                "over {MAX_WAITING} alerts wait to be sent; the oldest are dropped"
            ));
        }
    }

    pub(super) fn save(&mut self) -> Result<()> {
        for post in self.posts.iter_mut().filter(|post| post.is_unsaved) {
            post.ledger.save()?;
            post.is_unsaved = false;
        }
        Ok(())
    }

    fn send_due(&mut self, now: Millis) {
        for number in 0..self.sinks.len() {
            let (sink, pace) = &mut self.sinks[number];
            let outboxes = self.posts.iter().map(|post| &post.ledger.outbox);
            let Some(mut events) = pace.take_due(outboxes, &sink.key, now, self.is_once) else {
                continue;
            };
            let sink = sink.clone();
            let quoted = self.posts.iter().filter(|_| self.settings.include_text);
            let quoted = quoted
                .filter_map(|post| Some((post.source.source.clone(), post.report()?.clone())));
            let quoted: Vec<_> = quoted.collect();
            self.in_background(move || {
                for (source, report) in quoted {
                    let name = Some(source.address().to_string());
                    for event in events.iter_mut().filter(|event| event.source == name) {
                        add_text(event, &*source, &report);
                    }
                }
                let outcome = sink.send(&events);
                let event_ids = events.into_iter().map(|event| event.event_id);
                Message::Sent(number, event_ids.collect(), outcome)
            });
        }
    }

    fn sent(&mut self, number: usize, event_ids: &[String], outcome: Result<()>) {
        let keys: Vec<_> = self
            .sinks
            .iter()
            .map(|(sink, _)| sink.key.clone())
            .collect();
        let (sink, pace) = &mut self.sinks[number];
        self.metrics_are_stale = true;
        if let Err(error) = outcome {
            let asked = error.downcast_ref().map(|RetryAfter(pause)| *pause);
            let wait = pace.failed(clock::now(), asked);
            let next = match self.is_once {
                true => "at the next start".into(),
                false => format!("in {}", span(wait)),
            };
            let note = format!("cannot alert {}: {error:#}; trying again {next}", sink.name);
            return self.note(note);
        }
        pace.succeeded(clock::now());
        for post in &mut self.posts {
            post.is_unsaved |= post.ledger.outbox.mark_sent(event_ids, &sink.key);
            post.ledger.outbox.sweep(&keys);
        }
    }

    fn write_metrics(&mut self) -> Result<()> {
        let Some(path) = &self.settings.metrics else {
            return Ok(());
        };
        (self.metrics_at, self.metrics_are_stale) = (Some(Instant::now()), false);
        let standings = self.posts.iter().filter_map(|post| {
            Some(Standing {
                watched: post.watched.as_ref()?,
                data_age: post.timed.data_age(),
                unsent_alerts: post.ledger.outbox.waiting(),
            })
        });
        let text = metrics::render(standings, &self.acks, self.clock)?;
        metrics::write(path, &text)
    }

    pub(super) fn in_background(&self, work: impl FnOnce() -> Message + Send + 'static) {
        let sender = self.sender.clone();
        std::thread::spawn(move || _ = sender.send(work()));
    }

    fn note(&mut self, note: String) {
        (self.output)(Output::Note(note));
    }

    /// Says a lasting fault once.
    fn complain(&mut self, error: &anyhow::Error) {
        let complaint = error.to_string();
        if std::mem::replace(&mut self.last_complaint, complaint) != self.last_complaint {
            self.note(format!("{error:#}"));
        }
    }
}
