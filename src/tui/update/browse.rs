//! What each action does while no dialog is open.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Update;
use crate::model::Id;
use crate::monitor::{AckChange, Acks};
use crate::present::facts::Tone;
use crate::present::order::SortOrder;
use crate::support::clock::HOUR;
use crate::support::text::{clip, count};
use crate::tui::action::{KeyAction, Motion, Tab};
use crate::tui::event::{ScreenEffect, Work};
use crate::tui::layout::Areas;
use crate::tui::model::detail::{DetailPage, DetailView};
use crate::tui::model::list::Scroll;
use crate::tui::model::source_state::ListItem;
use crate::tui::model::{ExitReason, Overlay, PaneSize};

impl Update<'_> {
    pub(super) fn act(&mut self, action: KeyAction) {
        if self.act_on_log(action) || self.act_on_overlay(action) {
            return;
        }
        let tab = self.screen.tab;
        let line = self.screen.line();
        let lists = &mut self.screen.lists;
        match action {
            KeyAction::Move(motion) => self.step(motion),
            KeyAction::Collapse | KeyAction::Expand if tab.shows_tree() => {
                lists.fold(action == KeyAction::Collapse)
            }
            KeyAction::Collapse | KeyAction::Expand if tab == Tab::Report => self
                .screen
                .cost_report
                .choose_next(action == KeyAction::Expand),
            KeyAction::NextStranded | KeyAction::PreviousStranded => {
                self.show_tree();
                if !self
                    .screen
                    .lists
                    .select_stranded(action == KeyAction::NextStranded)
                {
                    self.notify(Tone::Quiet, "No run in this list needs you");
                }
            }
            KeyAction::Open => self.open(),
            KeyAction::OpenLog => self.open_log(),
            KeyAction::OpenFeed => self.open_feed_of_list(),
            KeyAction::Back if lists.marked() > 0 => lists.unmark(),
            KeyAction::Back if !lists.filter.query.is_empty() => self.clear_prompt(),
            KeyAction::Back if lists.filter.stranded_only => {
                lists.change_filter(|filter| filter.stranded_only = false)
            }
            KeyAction::Back | KeyAction::Zoom if lists.filter.zoom.is_some() => {
                lists.change_filter(|filter| filter.zoom = None)
            }
            KeyAction::Back if self.screen.order.is_flat() => self.sort(SortOrder::Harm),
            KeyAction::Back => self.show(Tab::Runs),
            KeyAction::Show(tab) => self.show(tab),
            KeyAction::NextTab => self.show(tab.after(1)),
            KeyAction::PreviousTab => self.show(tab.after(Tab::ALL.len() - 1)),
            KeyAction::Filter => {
                if tab != Tab::Inbox {
                    self.show_tree();
                }
                self.screen.overlay = None;
                self.screen.prompt.open = true;
            }
            KeyAction::StrandedOnly => lists.change_filter(|filter| filter.stranded_only ^= true),
            KeyAction::ShowSettled => lists.change_filter(|filter| filter.show_settled ^= true),
            KeyAction::Sort => self.sort(self.screen.order.next()),
            KeyAction::Top => {
                lists.change_filter(|filter| filter.zoom = None);
                self.show(Tab::Runs);
                self.sort(self.screen.order.next_top());
            }
            KeyAction::Zoom if self.screen.order.is_flat() || !tab.shows_tree() => {
                self.notify(Tone::Quiet, "Select a swarm in the tree first")
            }
            KeyAction::Zoom => lists.zoom(),
            KeyAction::HidePane => self.toggle_pane(PaneSize::Hidden),
            KeyAction::GrowPane => self.toggle_pane(PaneSize::Zoomed),
            KeyAction::ClearNotices => {
                for source_state in &mut lists.sources {
                    let restart = source_state
                        .report()
                        .and_then(|report| report.restart.as_ref());
                    source_state.cleared_restart = restart.map(|restart| restart.at);
                }
            }
            KeyAction::Freeze => {
                self.screen.frozen_at = self.screen.frozen_at.xor(Some(self.screen.now));
                self.outline_all();
            }
            KeyAction::Mark => {
                if let Some(line) = line {
                    lists.mark(line);
                }
                self.step(Motion::Down);
            }
            KeyAction::MarkAll => lists.mark_all(),
            KeyAction::Copy => self.copy(),
            KeyAction::CopyCommand => self.copy_command(),
            KeyAction::CopyResume => {
                let selected = self.screen.selected();
                let command = selected.and_then(|selected| self.screen.resume_command(selected));
                self.send_to_clipboard(command, "No command resumes this session");
            }
            KeyAction::JumpToPane => {
                let selected = self.screen.selected();
                match selected.and_then(|selected| self.screen.terminal_process(selected)) {
                    Some(pid) => self.start(Work::ShowTmuxPane(pid)),
                    None => {
                        self.notify(Tone::Quiet, "This session has no terminal on this machine")
                    }
                }
            }
            KeyAction::FetchMemory => self.fetch(),
            KeyAction::Acknowledge => self.change_acks(AckChange::Acknowledge),
            KeyAction::Snooze => self.change_acks(AckChange::SnoozeUntil(self.screen.now + HOUR)),
            KeyAction::Recommended => self.propose(None),
            KeyAction::Remedy(remedy) => self.propose(Some(remedy)),
            KeyAction::Nudge => self.propose_nudge(),
            KeyAction::Undo => self.propose_undo(),
            KeyAction::Help => {
                self.screen.overlay = Some(Overlay::Help {
                    scroll: Scroll::default(),
                    legend_first: false,
                })
            }
            KeyAction::Quit => self.screen.exit_reason = Some(ExitReason::Asked),
            _ => {}
        }
    }

    /// Returns whether the overlay handled the action.
    fn act_on_overlay(&mut self, action: KeyAction) -> bool {
        let page = usize::from(Areas::of(self.screen).body.height.saturating_sub(3));
        let Some(overlay) = &mut self.screen.overlay else {
            return false;
        };
        match (action, overlay) {
            (KeyAction::Move(motion), overlay) => {
                if let Some(scroll) = overlay.scroll() {
                    scroll.step(motion, page);
                }
            }
            (
                KeyAction::NextTab | KeyAction::PreviousTab,
                Overlay::Help {
                    scroll,
                    legend_first,
                },
            ) => {
                *legend_first = !*legend_first;
                *scroll = Scroll::default();
            }
            (KeyAction::Back | KeyAction::Quit | KeyAction::Open, _)
            | (_, Overlay::Help { .. }) => self.screen.overlay = None,
            (KeyAction::NextTab | KeyAction::Expand, Overlay::Run(detail_view)) => {
                detail_view.show(detail_view.page as usize + 1)
            }
            (KeyAction::PreviousTab | KeyAction::Collapse, Overlay::Run(detail_view)) => {
                detail_view.show(detail_view.page as usize + DetailPage::ALL.len() - 1)
            }
            (KeyAction::Show(tab), Overlay::Run(detail_view))
                if (tab as usize) < DetailPage::ALL.len() =>
            {
                detail_view.show(tab as usize)
            }
            (KeyAction::Mark | KeyAction::MarkAll | KeyAction::Collapse | KeyAction::Expand, _) => {
            }
            _ => return false,
        }
        true
    }

    fn step(&mut self, motion: Motion) {
        let areas = Areas::of(self.screen);
        let page = areas.page();
        let lists = &mut self.screen.lists;
        match self.screen.tab {
            Tab::Runs | Tab::Waterfall => lists.tree.step(motion, page),
            Tab::Inbox => lists.inbox.step(motion, page),
            Tab::Sources => lists.source_list.step(motion, page),
            Tab::Report => {}
            Tab::Journal => self.screen.journal.list.step(motion, page),
            Tab::History => self.screen.history.list.step(motion, areas.history_page()),
        }
    }

    fn sort(&mut self, order: SortOrder) {
        self.screen.order = order;
        self.outline_all();
    }

    fn toggle_pane(&mut self, size: PaneSize) {
        let is_set = self.screen.pane_size == size;
        self.screen.pane_size = if is_set { PaneSize::Normal } else { size };
    }

    pub(super) fn show(&mut self, tab: Tab) {
        let whole_swarms = tab == Tab::Waterfall;
        if self.screen.lists.filter.whole_swarms != whole_swarms {
            self.screen
                .lists
                .change_filter(|filter| filter.whole_swarms = whole_swarms);
        }
        if whole_swarms && self.screen.order.is_flat() {
            self.sort(SortOrder::Harm);
        }
        self.screen.tab = tab;
        self.screen.overlay = None;
        self.read_history();
        if tab == Tab::Journal {
            (0..self.screen.lists.sources.len()).for_each(|source| self.read_journal(source));
        }
    }

    fn show_tree(&mut self) {
        self.show(if self.screen.tab.shows_tree() {
            self.screen.tab
        } else {
            Tab::Runs
        });
    }

    pub(super) fn outline_all(&mut self) {
        (0..self.screen.lists.sources.len()).for_each(|source| self.outline(source));
    }

    fn open(&mut self) {
        let selected = self.screen.selected();
        let run = selected.map(|selected| (selected.source, selected.run().id.clone()));
        if let Some((source, id)) = run.or_else(|| self.run_of_event()) {
            self.screen.overlay = Some(Overlay::Run(DetailView {
                source,
                id,
                page: DetailPage::Overview,
                scroll: Scroll::default(),
            }));
            return self.read_selected_detail(true);
        }
        match self.screen.line() {
            Some(line) if line.item == ListItem::SettledRuns => self.act(KeyAction::ShowSettled),
            _ if self.screen.cursor().1 == 0 => {}
            _ => self.screen.overlay = Some(Overlay::Pane(Scroll::default())),
        }
    }

    /// The run of the line that is selected in the History view, if its source still has that run.
    fn run_of_event(&self) -> Option<(usize, Id)> {
        let screen = &*self.screen;
        let event = screen.history.list.selected();
        let (source, run) = screen.run_of_event(event.filter(|_| screen.tab == Tab::History)?)?;
        Some((source, run.id.clone()))
    }

    fn copy(&mut self) {
        let screen = &*self.screen;
        let text = match (screen.selected(), screen.line()) {
            (Some(selected), _) => match &screen.overlay {
                Some(Overlay::Run(detail_view)) if detail_view.page == DetailPage::Task => {
                    selected.task().map(String::from)
                }
                Some(Overlay::Run(detail_view)) if detail_view.page != DetailPage::Overview => {
                    selected
                        .loaded_detail()
                        .and_then(|detail| detail_view.page.text(detail))
                }
                _ => Some(selected.run().id.to_string()),
            },
            (None, Some(line)) => {
                let source_state = &screen.lists.sources[line.source];
                Some(
                    source_state
                        .session(line.item)
                        .map_or_else(|| source_state.address.to_string(), ToString::to_string),
                )
            }
            (None, None) if screen.tab == Tab::Journal => screen
                .journal
                .list
                .selected()
                .map(|(_, entry)| entry.id.clone()),
            (None, None) => screen
                .history
                .list
                .selected()
                .filter(|_| screen.tab == Tab::History)
                .and_then(|event| Some(event.run()?.1.to_string())),
        };
        self.send_to_clipboard(text, "Nothing to copy here");
    }

    fn copy_command(&mut self) {
        let selected = self.screen.selected();
        let recovery = selected.and_then(|selected| self.screen.recovery(selected));
        match recovery.transpose() {
            Ok(command) => {
                self.send_to_clipboard(command, "No finding here, so no command to copy")
            }
            Err(why) => self.notify(Tone::Quiet, why),
        }
    }

    /// A terminal does not report whether it copied the text, so the footer shows the text too.
    pub(super) fn send_to_clipboard(&mut self, text: Option<String>, if_empty: &str) {
        let Some(text) = text else {
            return self.notify(Tone::Quiet, if_empty);
        };
        self.notify(Tone::Good, format!("Copied {}", clip(&text, 1000)));
        self.effects.push(ScreenEffect::Copy(text));
    }

    fn fetch(&mut self) {
        let target = self.screen.line().and_then(|line| {
            Some((
                line.source,
                self.screen.lists.sources[line.source]
                    .session(line.item)?
                    .clone(),
            ))
        });
        match target {
            None => self.notify(Tone::Quiet, "Select a session or a run first"),
            // Connecting pairs a device, which writes to the gateway's store.
            Some(_) if self.screen.read_only => self.notify(
                Tone::Warning,
                "A read-only monitor never connects to the gateway",
            ),
            Some((source, session)) => {
                self.notify(
                    Tone::Active,
                    format!("Asking the gateway what it holds for {session}"),
                );
                self.start(Work::FetchMemory(source, session));
            }
        }
    }

    /// If all the findings and failures are acknowledged already, acknowledging them again clears that.
    fn change_acks(&mut self, wanted: AckChange) {
        let mut changes = Vec::new();
        let mut all_acknowledged = true;
        for (source, rows) in self.targets() {
            let source_state = &self.screen.lists.sources[source];
            let Some(report) = source_state
                .outline
                .as_ref()
                .map(|outline| Arc::clone(&outline.report))
            else {
                continue;
            };
            let rows: BTreeSet<usize> = rows
                .into_iter()
                .filter_map(|row| Acks::row_to_acknowledge(&report, row))
                .collect();
            all_acknowledged &= rows
                .iter()
                .all(|&row| self.screen.ack(source, &report, row).is_some());
            changes.push((source, report, Vec::from_iter(rows)));
        }
        let runs = changes.iter().map(|(_, _, rows)| rows.len()).sum();
        if runs == 0 {
            return self.notify(Tone::Quiet, "No finding and no failed run here");
        }
        let (how, done) = match wanted {
            AckChange::Acknowledge if all_acknowledged => (AckChange::Clear, "Alerting again on"),
            AckChange::SnoozeUntil(_) => (wanted, "Snoozed for an hour:"),
            _ => (wanted, "Acknowledged"),
        };
        self.notify(Tone::Good, format!("{done} {}", count(runs, "run")));
        for (source, report, rows) in changes {
            self.start(Work::ChangeAcks {
                source,
                report,
                rows,
                how,
            });
        }
    }
}
