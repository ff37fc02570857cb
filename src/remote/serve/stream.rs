//! Sends the changes of one store.

use std::io;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::Result;
use parking_lot::Mutex;

use crate::model::Snapshot;
use crate::model::activity::UsageScope;
use crate::monitor::Pace;
use crate::remote::delta::DeltaEncoder;
use crate::remote::frames;
use crate::remote::protocol::{HostFrame, StoreName};
use crate::source::Opened;

/// Blocks while the link is full, so that no changes pile up.
pub fn send(frame: &HostFrame) -> io::Result<()> {
    frames::write(&mut io::stdout().lock(), frame)
}

pub struct StoreStream {
    name: StoreName,
    pub opened: Opened,
    events: Sender<StreamEvent>,
    /// When the read in progress began. This is cleared if that read is reported as stuck.
    reading_since: Mutex<Option<Instant>>,
}

enum StreamEvent {
    /// The store may have changed.
    Hint,
    UsageRequested(UsageScope),
}

/// What the client has been sent of the store.
#[derive(Default)]
struct SentState {
    encoder: DeltaEncoder,
    latest: Option<Result<Arc<Snapshot>, String>>,
}

impl StoreStream {
    pub fn start(name: StoreName, opened: Opened) -> Arc<Self> {
        let (events, receiver) = mpsc::channel();
        let stream = Arc::new(Self {
            name,
            opened,
            events,
            reading_since: Mutex::default(),
        });
        let shared = Arc::clone(&stream);
        std::thread::spawn(move || shared.run(&receiver));
        stream
    }

    pub fn request_usage(&self, scope: UsageScope) {
        let _ = self.events.send(StreamEvent::UsageRequested(scope));
    }

    /// Heartbeats go on while a read hangs, so the client could not notice that by itself.
    pub fn report_if_stuck(&self, timeout: Duration) -> io::Result<()> {
        // The lock is held during the write, so that the read's outcome cannot be sent before it.
        let mut since = self.reading_since.lock();
        if since.take_if(|since| since.elapsed() >= timeout).is_none() {
            return Ok(());
        }
        let cause = format!(
            "no answer for {}s from {}",
            timeout.as_secs(),
            self.opened.address()
        );
        send(&HostFrame::ReadError(self.name.clone(), cause))
    }

    /// Returns only once the link is gone.
    fn run(&self, events: &Receiver<StreamEvent>) -> Result<()> {
        let source = &self.opened.source;
        send(&HostFrame::Runtime(
            self.name.clone(),
            source.runtime().into(),
        ))?;
        let hints = self.events.clone();
        source.subscribe(Arc::new(move || _ = hints.send(StreamEvent::Hint)));
        let mut sent = SentState::default();
        let mut pace = Pace::default();
        let mut read_at = Instant::now();
        loop {
            if Instant::now() >= read_at {
                self.send_changes(&mut sent, &mut pace)?;
                read_at = pace
                    .earliest_next_read()
                    .max(Instant::now() + pace.next_pause());
            }
            match events.recv_timeout(read_at.saturating_duration_since(Instant::now())) {
                Ok(StreamEvent::Hint) => {
                    pace.note_hint();
                    read_at = pace.earliest_next_read();
                }
                Ok(StreamEvent::UsageRequested(scope)) => {
                    source.request_usage(scope);
                    sent.encoder.usage_scope = sent.encoder.usage_scope.max(Some(scope));
                    // The client waits for a delta that confirms its request, even an empty one.
                    sent.latest = None;
                    read_at = Instant::now();
                }
                Err(_) => {}
            }
        }
    }

    fn send_changes(&self, sent: &mut SentState, pace: &mut Pace) -> Result<()> {
        let began = Instant::now();
        *self.reading_since.lock() = Some(began);
        let latest = self.opened.source.snapshot();
        let latest = latest.map_err(|error| format!("{error:#}"));
        let was_reported_stuck = self.reading_since.lock().take().is_none();
        if was_reported_stuck {
            sent.latest = None;
        }
        match (&sent.latest, &latest) {
            (Some(Ok(old)), Ok(new)) if Arc::ptr_eq(old, new) => {}
            (Some(Err(old)), Err(new)) if old == new => {}
            (_, Err(cause)) => send(&HostFrame::ReadError(self.name.clone(), cause.clone()))?,
            (_, Ok(snapshot)) => {
                let parts = sent.encoder.advance(Snapshot::clone(snapshot))?;
                pace.note_work(began);
                for part in parts {
                    send(&HostFrame::Change(self.name.clone(), part))?;
                }
            }
        }
        sent.latest = Some(latest);
        Ok(())
    }
}
