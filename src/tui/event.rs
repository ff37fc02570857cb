//! All that can happen to the screen, and all that it can ask for in return.

use std::sync::Arc;

use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};

use super::model::dialog::{Job, Part};
use super::model::feed::Memory;
use super::model::outline::{Order, Outline};
use super::model::reading::Reading;
use crate::model::plan::Request;
use crate::model::{Id, Report, Run};
use crate::monitor::Watched;
use crate::source::entry::{Entry, Progress};
use crate::support::clock::Millis;
use crate::watchdog::Acks;

/// A `usize` in the first place is a source's position.
pub enum Event {
    Input(crossterm::event::Event),
    Tick,
    News(usize, Watched),
    Outlined(usize, Arc<Outline>),
    Read(Box<Reading>),
    Planned {
        ticket: u64,
        parts: Vec<Part>,
    },
    Progress(usize, Progress),
    /// One source has finished its part of the job.
    Carried(usize, Result<Box<Entry>, String>),
    Journal(usize, Result<Vec<Entry>, String>),
    Fetched(usize, Id, Memory),
    Acks(Acks),
    Failed(String),
    /// A signal, or the terminal is gone.
    Stop,
    Panicked,
}

/// While a stalled terminal holds up the screen, a remedy must go on, and reports must not pile up.
/// So reports have a short queue of their own, and their senders wait.
pub struct Queue {
    events: UnboundedReceiver<Event>,
    reports: Receiver<Event>,
}

impl Queue {
    pub fn new() -> (UnboundedSender<Event>, Sender<Event>, Self) {
        let ((send_event, events), (send_report, reports)) =
            (mpsc::unbounded_channel(), mpsc::channel(4));
        (send_event, send_report, Self { events, reports })
    }

    pub async fn next(&mut self) -> Option<Event> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            Some(report) = self.reports.recv() => Some(report),
        }
    }

    pub fn ready(&mut self) -> Option<Event> {
        self.events
            .try_recv()
            .or_else(|_| self.reports.try_recv())
            .ok()
    }
}

pub enum Effect {
    Copy(String),
    Ring,
    Repaint,
    Work(Work),
}

/// What may block or take long. Each is done on a worker, and answered with events.
pub enum Work {
    Outline {
        source: usize,
        report: Arc<Report>,
        order: Order,
        previous: Option<Arc<Outline>>,
    },
    /// Freeing a large outline takes longer than a frame.
    Discard(Arc<Outline>),
    Read(usize, Arc<Run>),
    Plan {
        ticket: u64,
        requests: Vec<(usize, Request)>,
    },
    Carry(Job),
    ReadJournal(usize),
    Fetch(usize, Id),
    ReadAcks,
    /// Of the findings with these numbers in the report.
    Hush {
        source: usize,
        report: Arc<Report>,
        findings: Vec<usize>,
        how: Hush,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hush {
    Acknowledge,
    SnoozeUntil(Millis),
    Lift,
}
