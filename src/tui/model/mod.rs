//! What the screen knows, apart from how it is drawn.

mod banner;
pub mod board;
pub mod dialog;
pub mod feed;
pub mod journal;
pub mod list;
pub mod outline;
pub mod reading;

use ratatui::layout::Rect;
use tui_input::Input;

use super::action::Tab;
use super::keymap::Keymap;
use crate::model::detail::Detail;
use crate::model::{Finding, Report};
use crate::present::cells::Tone;
use crate::present::json::recovery_argv;
use crate::source::Address;
use crate::support::clock::{Clock, Millis};
use crate::watchdog::{Ack, Acks};
use board::Board;
use dialog::{Dialog, Phase};
use feed::{Feed, Line};
use journal::Journal;
use list::{List, Scroll};
use outline::Order;
use reading::{Opened, Reading};

pub struct Screen {
    pub keymap: Keymap,
    pub clock: Clock,
    pub read_only: bool,
    pub bell: bool,
    pub area: Rect,
    /// By the system's clock, as are the other moments here.
    pub now: Millis,
    pub started_at: Millis,
    pub frozen_at: Option<Millis>,
    /// When the things that send no news were last read.
    pub polled_at: Millis,
    pub board: Board,
    pub journal: Journal,
    pub acks: Option<Acks>,
    pub order: Order,
    pub tab: Tab,
    pub cover: Option<Cover>,
    pub dialog: Option<Dialog>,
    pub plans_asked: u64,
    pub prompt: Prompt,
    pub reading: Option<Reading>,
    pub notice: Option<Notice>,
    /// Once a key has been pressed, only the operator moves the cursor.
    pub touched: bool,
    pub leaving: Option<Leaving>,
}

/// What lies over the lists.
pub enum Cover {
    Help(Scroll),
    Run(Opened),
    /// The lower pane, at full size.
    Pane(Scroll),
}

#[derive(Default)]
pub struct Prompt {
    pub input: Input,
    pub open: bool,
    /// Why the text is no filter. The last one that was stays in force.
    pub error: Option<String>,
}

pub struct Notice {
    pub text: String,
    pub tone: Tone,
    pub until: Millis,
}

#[derive(Debug, PartialEq)]
pub enum Leaving {
    Asked,
    /// The terminal may be gone, so nothing more is drawn.
    Stopped,
    Failed(String),
}

impl Screen {
    pub fn new(feeds: Vec<Feed>, keymap: Keymap, area: Rect, now: Millis) -> Self {
        Self {
            keymap,
            clock: Clock::System,
            read_only: false,
            bell: false,
            area,
            now,
            started_at: now,
            frozen_at: None,
            polled_at: now,
            board: Board::new(feeds),
            journal: Journal::default(),
            acks: None,
            order: Order::default(),
            tab: Tab::Runs,
            cover: None,
            dialog: None,
            plans_asked: 0,
            prompt: Prompt::default(),
            reading: None,
            notice: None,
            touched: false,
            leaving: None,
        }
    }

    /// The present, on the clock that a report's times are measured against.
    pub fn time_of(&self, report: &Report) -> Millis {
        match self.clock {
            Clock::Fixed(at) => at,
            Clock::System => self.frozen_at.unwrap_or(self.now) + report.context().clock_offset,
        }
    }

    /// The list on view, unless that is the journal.
    pub fn list(&self) -> Option<&List<Line>> {
        match self.tab {
            Tab::Runs | Tab::Waterfall => Some(&self.board.tree),
            Tab::Inbox => Some(&self.board.mail),
            Tab::Sources => Some(&self.board.sources),
            Tab::Journal => None,
        }
    }

    pub fn line(&self) -> Option<Line> {
        self.list()?.selected().copied()
    }

    /// The run that a key is about: the opened one, or else the one under the cursor.
    pub fn subject(&self) -> Option<Subject<'_>> {
        let (source, report, row) = if let Some(Cover::Run(opened)) = &self.cover {
            let report = self.board.feeds[opened.source].report()?;
            (opened.source, report, report.index_of(&opened.id)?)
        } else {
            let line = self.line()?;
            let (report, row) = self.board.run(&line)?;
            (line.source, report, row)
        };
        let is_its =
            |reading: &&Reading| reading.source == source && reading.run.id == report.run(row).id;
        let detail = self
            .reading
            .as_ref()
            .filter(is_its)
            .map(|reading| &reading.detail);
        Some(Subject {
            source,
            report,
            row,
            now: self.time_of(report),
            detail,
        })
    }

    /// The command that clears a run's finding, as a shell takes it.
    pub fn recovery(&self, subject: Subject) -> Option<String> {
        let address = &self.board.feeds[subject.source].address;
        let short = Address {
            dir: address.short_dir(),
            ..address.clone()
        };
        let argv = recovery_argv(&short, subject.report.finding_of(subject.row)?);
        shlex::try_join(argv.iter().map(String::as_str)).ok()
    }

    pub fn ack(&self, source: usize, finding: &Finding) -> Option<&Ack> {
        self.acks
            .as_ref()?
            .of(&self.board.feeds[source].address, finding)
    }

    pub fn shown_dialog(&self) -> Option<&Dialog> {
        self.dialog.as_ref().filter(|dialog| !dialog.hidden)
    }

    pub fn is_working(&self) -> bool {
        self.dialog
            .as_ref()
            .is_some_and(|dialog| matches!(dialog.phase, Phase::Running))
    }

    pub fn is_loading(&self) -> bool {
        self.board
            .feeds
            .iter()
            .all(|feed| feed.outline.is_none() && feed.trouble.is_none())
    }
}

#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub source: usize,
    pub report: &'a Report,
    pub row: usize,
    pub now: Millis,
    /// Its text, once that has been read.
    pub detail: Option<&'a Result<Detail, String>>,
}

impl<'a> Subject<'a> {
    pub fn run(self) -> &'a crate::model::Run {
        self.report.run(self.row)
    }

    pub fn text(self) -> Option<&'a Detail> {
        self.detail?.as_ref().ok()
    }
}
