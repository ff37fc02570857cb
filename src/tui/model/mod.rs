//! The state of the monitor, apart from how it is drawn.

pub mod banner;
pub mod cost_report;
pub mod detail;
pub mod dialog;
pub mod history;
pub mod journal;
pub mod list;
pub mod lists;
pub mod log;
pub mod prompt;
pub mod source_state;
pub mod trace;

use std::time::Instant;

use ratatui::layout::Rect;

use super::action::Tab;
use super::keymap::Keymap;
use crate::history::{HistoryEvent, Moment, MomentKind, RunHistory};
use crate::model::detail::Detail;
use crate::model::plan::{Action, NextStep};
use crate::model::{Gateway, Id, Liveness, Needs, Report, Role, Run};
use crate::monitor::{Ack, Acks};
use crate::present::command;
use crate::present::facts::Tone;
use crate::present::order::SortOrder;
use crate::present::run_facts::ShownRun;
use crate::source::Address;
use crate::support::clock::{Clock, Millis, SECOND};
use crate::support::shell;
use cost_report::CostReportView;
use detail::{DetailView, LoadedDetail};
use dialog::{Dialog, DialogPhase};
use history::HistoryView;
use journal::JournalList;
use list::{CursorList, Scroll};
use lists::SourceLists;
use log::LogView;
use prompt::FilterPrompt;
use source_state::{ListLine, SourceState};
use trace::TraceView;

/// On average, the clocks of this many rows are redrawn each second.
const ROWS_PER_SECOND: usize = 2;

const UNATTENDED_AFTER: Millis = 30 * SECOND;

pub struct Screen {
    pub keymap: Keymap,
    pub clock: Clock,
    pub read_only: bool,
    pub bell: bool,
    /// The source is a bundle, so its rows are as old as its clock.
    pub is_bundle: bool,
    pub area: Rect,
    /// The current time. All times in this struct are by the system's clock.
    pub now: Millis,
    pub started_at: Millis,
    pub frozen_at: Option<Millis>,
    /// When the journals and acknowledgements were last read.
    pub polled_at: Millis,
    pub lists: SourceLists,
    pub journal: JournalList,
    pub history: HistoryView,
    pub trace: TraceView,
    pub cost_report: CostReportView,
    pub acks: Option<Acks>,
    pub order: SortOrder,
    pub tab: Tab,
    pub pane_size: PaneSize,
    pub overlay: Option<Overlay>,
    pub dialog: Option<Dialog>,
    pub last_request_id: u64,
    pub prompt: FilterPrompt,
    pub loaded_detail: Option<LoadedDetail>,
    pub notice: Option<Notice>,
    pub last_key_at: Option<Millis>,
    pub exit_reason: Option<ExitReason>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum PaneSize {
    Hidden,
    Normal,
    Zoomed,
}

/// A page that is shown in place of the lists.
pub enum Overlay {
    Help {
        scroll: Scroll,
        legend_first: bool,
    },
    Log(Box<LogView>),
    Run(DetailView),
    /// The lower pane, at full size.
    Pane(Scroll),
}

/// What only drawing finds out about a frame.
#[derive(Clone, Copy, Debug, Default)]
pub struct FrameFacts {
    /// How far the topmost page of text can scroll.
    pub max_scroll: usize,
    /// The frame shows a plan that can be confirmed.
    pub shows_plan: bool,
}

pub struct Notice {
    pub text: String,
    pub tone: Tone,
    pub until: Millis,
}

#[derive(Debug, PartialEq)]
pub enum ExitReason {
    Asked,
    /// The operator has pressed Ctrl-C, which also stops a remedy after its current step.
    Interrupted,
    /// The terminal may be gone, so nothing more is drawn.
    Stopped,
    Failed(String),
}

impl Overlay {
    /// The source and the id of the run that the overlay shows.
    pub fn run(&self) -> Option<(usize, &Id)> {
        match self {
            Self::Run(detail_view) => Some((detail_view.source, &detail_view.id)),
            Self::Log(log_view) if log_view.feed.is_none() => {
                log_view.runs.first().map(|run| (run.source, &run.id))
            }
            Self::Log(_) | Self::Help { .. } | Self::Pane(_) => None,
        }
    }
    pub fn scroll(&mut self) -> Option<&mut Scroll> {
        match self {
            Self::Help { scroll, .. } | Self::Pane(scroll) => Some(scroll),
            Self::Log(_) => None,
            Self::Run(detail_view) => Some(&mut detail_view.scroll),
        }
    }
}

impl Screen {
    pub fn new(sources: Vec<SourceState>, keymap: Keymap, area: Rect, now: Millis) -> Self {
        Self {
            keymap,
            clock: Clock::System,
            read_only: false,
            bell: false,
            is_bundle: false,
            area,
            now,
            started_at: now,
            frozen_at: None,
            polled_at: now,
            lists: SourceLists::new(sources),
            journal: JournalList::default(),
            history: HistoryView::default(),
            trace: TraceView::default(),
            cost_report: CostReportView::default(),
            acks: None,
            order: SortOrder::default(),
            tab: Tab::Runs,
            pane_size: PaneSize::Normal,
            overlay: None,
            dialog: None,
            last_request_id: 0,
            prompt: FilterPrompt::default(),
            loaded_detail: None,
            notice: None,
            last_key_at: None,
            exit_reason: None,
        }
    }

    /// The current time by the clock of the report's source.
    pub fn time_of(&self, report: &Report) -> Millis {
        match self.clock {
            Clock::Fixed(at) => at,
            Clock::System => self.frozen_at.unwrap_or(self.now) + report.context().clock_offset,
        }
    }

    /// The time for the clocks in a list's rows. The more rows there are, the less often it
    /// advances, so that an idle screen sends few bytes. A new report also advances it.
    pub fn row_time_of(&self, report: &Report) -> Millis {
        let now = self.time_of(report);
        if self.clock != Clock::System {
            return now;
        }
        let rows = self.cursor().1.min(self.area.height.into());
        let step = (rows / ROWS_PER_SECOND).max(1) as Millis * SECOND;
        (now - now.rem_euclid(step)).max(report.at.min(now))
    }

    /// The source and the id of the run whose detail or log is open.
    pub fn open_run(&self) -> Option<(usize, &Id)> {
        self.overlay.as_ref()?.run()
    }

    /// The prompt that `/` opens: the search of the log, or else the filter of the lists.
    pub fn active_prompt(&self) -> &FilterPrompt {
        match &self.overlay {
            Some(Overlay::Log(log_view)) => &log_view.search,
            _ => &self.prompt,
        }
    }

    pub fn active_prompt_mut(&mut self) -> &mut FilterPrompt {
        match &mut self.overlay {
            Some(Overlay::Log(log_view)) => &mut log_view.search,
            _ => &mut self.prompt,
        }
    }

    /// The list of the current tab, if that tab lists the contents of sources.
    pub fn list(&self) -> Option<&CursorList<ListLine>> {
        match self.tab {
            Tab::Runs | Tab::Waterfall => Some(&self.lists.tree),
            Tab::Inbox => Some(&self.lists.inbox),
            Tab::Sources => Some(&self.lists.source_list),
            Tab::Journal | Tab::History | Tab::Report => None,
        }
    }

    /// The position of the cursor in the current tab's list, and the number of its lines.
    pub fn cursor(&self) -> (usize, usize) {
        match self.list() {
            Some(list) => (list.cursor, list.lines.len()),
            None if self.tab == Tab::History => {
                (self.history.list.cursor, self.history.list.lines.len())
            }
            None if self.tab == Tab::Report => (0, 0),
            None => (self.journal.list.cursor, self.journal.list.lines.len()),
        }
    }

    pub fn line(&self) -> Option<ListLine> {
        self.list()?.selected().copied()
    }

    /// Whether the cursor is on a session, a group or an outside parent.
    pub fn is_on_heading(&self) -> bool {
        let node = self.line().and_then(|line| self.lists.node(&line));
        node.is_some_and(|(_, node)| !node.is_run())
    }

    pub fn has_open_runs_below(&self) -> bool {
        let node = self.line().and_then(|line| self.lists.node(&line));
        node.is_some_and(|(_, node)| node.has_open_runs)
    }

    /// The run that a key acts on: the open one, or else the one under the cursor.
    pub fn selected(&self) -> Option<SelectedRun<'_>> {
        let (source, report, row) = if let Some((source, id)) = self.open_run() {
            let report = self.lists.sources[source].report()?;
            (source, report, report.index_of(id)?)
        } else {
            let line = self.line()?;
            let (report, row) = self.lists.run(&line)?;
            (line.source, report, row)
        };
        let is_for_this_run =
            |loaded: &&LoadedDetail| loaded.source == source && loaded.run.id == report.run(row).id;
        let detail = self
            .loaded_detail
            .as_ref()
            .filter(is_for_this_run)
            .map(|loaded| &loaded.detail);
        Some(SelectedRun {
            source,
            report,
            row,
            now: self.time_of(report),
            detail,
            history: self.lists.sources[source]
                .timelines
                .by_run
                .get(&report.run(row).id),
        })
    }

    /// The source and the run of a line of the history, if that source still has the run.
    pub fn run_of_event(&self, event: &HistoryEvent) -> Option<(usize, &Run)> {
        let (address, id) = event.run()?;
        let sources = &self.lists.sources;
        let source = sources.iter().position(|state| state.address == *address)?;
        Some((source, sources[source].report()?.find(id)?))
    }

    /// For a run with a finding: the shell command that clears it, or why there is none.
    pub fn recovery(&self, selected: SelectedRun) -> Option<Result<String, String>> {
        let address = &self.lists.sources[selected.source].address;
        let short = Address {
            dir: address.short_dir(),
            ..address.clone()
        };
        let finding = selected.report.finding_of(selected.row)?;
        Some(command::recovery(
            finding,
            selected.report.context(),
            &short,
        ))
    }

    /// The time of `--at`, or else the time now.
    pub fn shown_time(&self) -> Millis {
        match self.clock {
            Clock::Fixed(at) => at,
            Clock::System => self.now,
        }
    }

    /// The shell command that continues the session of the run. For another host, it logs in there.
    pub fn resume_command(&self, selected: SelectedRun) -> Option<String> {
        let workspace = selected.run().workspace.as_ref()?;
        let command = workspace.resume_command.as_deref()?;
        Some(match &self.lists.sources[selected.source].address.host {
            Some(host) => shell::join(["ssh", "-t", host, command]),
            None => command.into(),
        })
    }

    /// The process on this machine in which a person types to the run's session.
    pub fn terminal_process(&self, selected: SelectedRun) -> Option<u32> {
        let session = &selected.report.rows[selected.report.session_of(selected.row)?];
        let is_local =
            self.lists.sources[selected.source].address.host.is_none() && !self.is_bundle;
        match (&session.run.role, session.liveness) {
            (
                Role::Session {
                    is_interactive: true,
                },
                Liveness::Alive { pid },
            ) if is_local => pid,
            _ => None,
        }
    }

    /// Why the remedy cannot be applied to the run now, if it cannot.
    pub fn obstacle(&self, selected: SelectedRun, action: Action) -> Option<String> {
        if self.lists.sources[selected.source].is_watched_only {
            return Some("this source can only be watched".into());
        }
        match crate::runtimes::needs(selected.report, selected.row, action) {
            Ok(Needs::GatewayUp) if !self.accepts_calls(selected.source) => {
                Some("it needs the gateway".into())
            }
            Ok(_) => None,
            Err(why) => Some(why),
        }
    }

    pub fn ack(&self, source: usize, report: &Report, row: usize) -> Option<&Ack> {
        let address = &self.lists.sources[source].address;
        self.acks.as_ref()?.covering_row(address, report, row)
    }

    /// Records that a frame is written to the terminal at `at`.
    pub fn record_frame(&mut self, facts: FrameFacts, at: Instant) {
        if let Some(dialog) = &mut self.dialog
            && !dialog.hidden
        {
            dialog.scroll.set_max_top(facts.max_scroll);
            if facts.shows_plan {
                dialog.plan_shown_at.get_or_insert(at);
            }
        } else if let Some(scroll) = self.overlay.as_mut().and_then(Overlay::scroll) {
            scroll.set_max_top(facts.max_scroll);
        }
    }

    /// Whether a call could reach the source now. The monitor offers no step that cannot be done.
    pub fn accepts_calls(&self, source: usize) -> bool {
        let source_state = &self.lists.sources[source];
        source_state
            .report()
            .is_some_and(|report| match report.context().gateway {
                Gateway::Up { .. } => !source_state.is_simulated,
                Gateway::NotNeeded => true,
                Gateway::Down | Gateway::Unknown(_) => false,
            })
    }

    /// The next steps of a finished job that can be taken now.
    pub fn possible_next_steps<'a>(&self, dialog: &'a Dialog) -> Vec<(usize, &'a NextStep)> {
        let mut next_steps = dialog.next_steps();
        next_steps.retain(|(source, next)| self.can_take(*source, next));
        next_steps
    }

    pub fn can_take(&self, source: usize, next: &NextStep) -> bool {
        next.action != Action::Resume || self.accepts_calls(source)
    }

    /// Whether a parent can be told of an admit now.
    pub fn can_nudge(&self) -> bool {
        self.journal
            .unreported(self.now)
            .any(|admit| self.accepts_calls(admit.source))
    }

    /// Whether the cursor may jump to new trouble without taking a run from under the operator's hand.
    pub fn is_unattended(&self) -> bool {
        let is_busy = self.dialog.is_some() || self.overlay.is_some() || self.prompt.open;
        !is_busy
            && self
                .last_key_at
                .is_none_or(|at| self.now - at >= UNATTENDED_AFTER)
    }

    pub fn shown_dialog(&self) -> Option<&Dialog> {
        self.dialog.as_ref().filter(|dialog| !dialog.hidden)
    }

    pub fn is_job_running(&self) -> bool {
        self.dialog
            .as_ref()
            .is_some_and(|dialog| matches!(dialog.phase, DialogPhase::Running))
    }

    pub fn is_loading(&self) -> bool {
        self.lists
            .sources
            .iter()
            .all(|source_state| source_state.outline.is_none() && source_state.failure.is_none())
    }
}

#[derive(Clone, Copy)]
pub struct SelectedRun<'a> {
    pub source: usize,
    pub report: &'a Report,
    pub row: usize,
    pub now: Millis,
    /// The run's task, result and transcript, once they have been read.
    pub detail: Option<&'a Result<Detail, String>>,
    /// The run's timeline, once that has been read.
    pub history: Option<&'a RunHistory>,
}

impl<'a> SelectedRun<'a> {
    pub fn run(self) -> &'a Run {
        self.report.run(self.row)
    }

    pub fn shown(self) -> ShownRun<'a> {
        ShownRun {
            report: self.report,
            row: self.row,
            now: self.now,
            detail: self.loaded_detail(),
        }
    }

    pub fn last_remedy(self) -> Option<&'a Moment> {
        last_remedy(self.history?)
    }

    /// The task that the run was given. A later message may have replaced it in its record.
    pub fn task(self) -> Option<&'a str> {
        let own = self.history.and_then(|history| history.own_task.as_deref());
        own.or(self.loaded_detail().map(|detail| detail.task.as_str()))
    }

    pub fn loaded_detail(self) -> Option<&'a Detail> {
        self.detail?.as_ref().ok()
    }
}

pub fn last_remedy(history: &RunHistory) -> Option<&Moment> {
    history
        .moments
        .iter()
        .rfind(|moment| matches!(moment.kind, MomentKind::Remedy(_)))
}
