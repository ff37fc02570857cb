//! Writes everything that the host sends: changes, heartbeats and answers.

use std::io::Write;
use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Instant;

use anyhow::Result;

use crate::model::Snapshot;
use crate::model::activity::UsageScope;
use crate::monitor::Pace;
use crate::remote::protocol::{HEARTBEAT, HostFrame};
use crate::remote::{DeltaEncoder, frames};
use crate::source::Source;
use crate::support::clock;

pub enum StreamEvent {
    /// The source may have changed.
    Hint,
    UsageRequested(UsageScope),
    Send(Box<HostFrame>),
    /// No answer is in progress, and no more will come.
    End,
}

pub struct HostStream<'a, Out> {
    source: &'a dyn Source,
    /// They are added to every snapshot.
    warnings: Vec<String>,
    out: Out,
    encoder: DeltaEncoder,
    last_sent: Option<Result<Arc<Snapshot>, String>>,
    pace: Pace,
}

impl<'a, Out: Write> HostStream<'a, Out> {
    pub fn new(source: &'a dyn Source, warnings: Vec<String>, out: Out) -> Self {
        Self {
            source,
            warnings,
            out,
            encoder: DeltaEncoder::default(),
            last_sent: None,
            pace: Pace::default(),
        }
    }

    /// Reads and heartbeats share this thread, so the client notices a read that hangs.
    pub fn run(mut self, events: Receiver<StreamEvent>) -> Result<()> {
        let mut read_at = Instant::now();
        let mut heartbeat_at = Instant::now();
        loop {
            if Instant::now() >= heartbeat_at {
                frames::write(&mut self.out, &HostFrame::Heartbeat(clock::now()))?;
                heartbeat_at = Instant::now() + HEARTBEAT;
            }
            if Instant::now() >= read_at {
                self.send_changes()?;
                read_at = self
                    .pace
                    .earliest_next_read()
                    .max(Instant::now() + self.pace.next_pause());
            }
            let pause = read_at
                .min(heartbeat_at)
                .saturating_duration_since(Instant::now());
            match events.recv_timeout(pause) {
                Ok(StreamEvent::Hint) => {
                    self.pace.note_hint();
                    read_at = self.pace.earliest_next_read();
                }
                Ok(StreamEvent::UsageRequested(scope)) => {
                    self.request_usage(scope);
                    read_at = Instant::now();
                }
                Ok(StreamEvent::Send(frame)) => frames::write(&mut self.out, &frame)?,
                Ok(StreamEvent::End) => return Ok(()),
                Err(_) => {}
            }
        }
    }

    fn request_usage(&mut self, scope: UsageScope) {
        if let Some(feed) = self.source.activity_feed() {
            feed.request_usage(scope);
        }
        self.encoder.usage_scope = self.encoder.usage_scope.max(Some(scope));
        // The client waits for a delta that confirms its request, even if nothing has changed.
        self.last_sent = None;
    }

    fn send_changes(&mut self) -> Result<()> {
        let began = Instant::now();
        let latest = self.source.snapshot().map_err(|error| format!("{error:#}"));
        match (&self.last_sent, &latest) {
            (Some(Ok(old)), Ok(new)) if Arc::ptr_eq(old, new) => {}
            (Some(Err(old)), Err(new)) if old == new => {}
            (_, Err(cause)) => frames::write(&mut self.out, &HostFrame::ReadError(cause.clone()))?,
            (_, Ok(snapshot)) => {
                let mut snapshot = Snapshot::clone(snapshot);
                snapshot.context.warnings.extend_from_slice(&self.warnings);
                let parts = self.encoder.advance(snapshot)?;
                self.pace.note_work(began);
                for part in parts {
                    frames::write(&mut self.out, &HostFrame::Change(part))?;
                }
            }
        }
        self.last_sent = Some(latest);
        Ok(())
    }
}
