//! The events that the monitor handles, and the effects that it asks for in return.

use std::sync::Arc;
use std::time::Instant;

use foldhash::HashMap;
use tokio::sync::mpsc::{self, Receiver, Sender, UnboundedReceiver, UnboundedSender};

use super::model::detail::LoadedDetail;
use super::model::dialog::{DialogJob, SourcePlan};
use super::model::history::LoadedHistory;
use super::model::source_state::GatewayMemory;
use super::model::trace::{LoadedTrace, TracedSwarm};
use crate::history::{CostReport, RunHistory};
use crate::model::activity::{ActivityTable, LogCursor, LogPage};
use crate::model::plan::Request;
use crate::model::spending::Period;
use crate::model::{Id, Report, Run};
use crate::monitor::{AckChange, Acks, Watched};
use crate::present::order::SortOrder;
use crate::present::outline::Outline;
use crate::source::Address;
use crate::source::entry::{Entry, Progress};
use crate::support::clock::Millis;

/// The first `usize` of a variant is the index of a source.
pub enum ScreenEvent {
    /// A key, a paste or a resize, and when it was read from the terminal.
    Input(crossterm::event::Event, Instant),
    Tick,
    /// The source gets the next index.
    SourceAdded(Address),
    SourceChanged(usize, Watched),
    ActivityChanged(usize, Arc<ActivityTable>),
    OutlineBuilt(usize, Arc<Outline>),
    DetailRead(Box<LoadedDetail>),
    LogRead {
        source: usize,
        id: Id,
        from: LogCursor,
        page: Result<LogPage, String>,
    },
    Planned {
        request_id: u64,
        parts: Vec<SourcePlan>,
    },
    TraceRead(Box<LoadedTrace>),
    CostReportRead(Box<CostReport>),
    HistoryRead(Result<LoadedHistory, String>),
    TimelinesRead(usize, HashMap<Id, RunHistory>),
    /// Why recording the history fails now, if it does.
    RecorderChecked(Option<String>),
    Progress(usize, Progress),
    /// One source has finished its part of the job.
    JobFinished(usize, Result<Box<Entry>, String>),
    JournalRead(usize, Result<Vec<Entry>, String>),
    MemoryFetched(usize, Id, GatewayMemory),
    AcksRead(Acks),
    Failed(String),
    /// A signal arrived, or the terminal was closed.
    Stop,
    Panicked,
}

/// A stalled terminal blocks drawing. A remedy must still make progress then, and reports must not
/// pile up. So reports have their own short queue, and their senders wait when it is full.
pub struct EventQueue {
    events: UnboundedReceiver<ScreenEvent>,
    reports: Receiver<ScreenEvent>,
}

impl EventQueue {
    pub fn new() -> (UnboundedSender<ScreenEvent>, Sender<ScreenEvent>, Self) {
        let (send_event, events) = mpsc::unbounded_channel();
        let (send_report, reports) = mpsc::channel(4);
        (send_event, send_report, Self { events, reports })
    }

    pub async fn next(&mut self) -> Option<ScreenEvent> {
        tokio::select! {
            biased;
            event = self.events.recv() => event,
            Some(report) = self.reports.recv() => Some(report),
        }
    }

    pub fn ready(&mut self) -> Option<ScreenEvent> {
        self.events
            .try_recv()
            .or_else(|_| self.reports.try_recv())
            .ok()
    }
}

pub enum ScreenEffect {
    Copy(String),
    /// Rings the bell, and asks the terminal for a desktop notification with this text.
    Alert(String),
    Repaint,
    Work(Work),
}

/// Work that may block or take long. A worker thread does it and answers with events.
pub enum Work {
    BuildOutline {
        source: usize,
        report: Arc<Report>,
        order: SortOrder,
        previous: Option<Arc<Outline>>,
    },
    /// Frees an outline. A large one takes longer to free than a frame may take.
    Discard(Arc<Outline>),
    ReadDetail(usize, Arc<Run>),
    ReadLog(usize, Arc<Run>, LogCursor),
    Plan {
        request_id: u64,
        requests: Vec<(usize, Request)>,
    },
    /// Carries out a job, with the operator's reason for the journal.
    CarryOut(DialogJob, Option<String>),
    ReadJournal(usize),
    /// Reads the history of the week that ends at this time.
    ReadHistory(Millis),
    /// Reads the timelines of these rows of the report.
    ReadTimelines(usize, Arc<Report>, Vec<usize>),
    /// Reads the spans of these rows of the report, and of all under them.
    ReadTrace(TracedSwarm, Arc<Report>, Vec<usize>, Millis),
    ReadCostReport(Period),
    CheckRecorder,
    /// Tries the hosts that have failed again at once.
    Reconnect,
    /// Shows the tmux pane of this process.
    ShowTmuxPane(u32),
    FetchMemory(usize, Id),
    ReadAcks,
    /// Acknowledges, snoozes or clears the findings or failures of these rows.
    ChangeAcks {
        source: usize,
        report: Arc<Report>,
        rows: Vec<usize>,
        how: AckChange,
    },
}
