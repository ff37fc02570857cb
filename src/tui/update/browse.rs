//! What each action does while no dialog is open.

use std::sync::Arc;

use super::Turn;
use crate::present::cells::Tone;
use crate::support::clock::HOUR;
use crate::support::text::{clip, count};
use crate::tui::action::{Action, Motion, Tab};
use crate::tui::event::{Effect, Hush, Work};
use crate::tui::layout::Areas;
use crate::tui::model::feed::Item;
use crate::tui::model::list::Scroll;
use crate::tui::model::reading::{Opened, Page};
use crate::tui::model::{Cover, Leaving};

impl Turn<'_> {
    pub(super) fn act(&mut self, action: Action) {
        if self.act_on_cover(action) {
            return;
        }
        let (tab, line) = (self.screen.tab, self.screen.line());
        let board = &mut self.screen.board;
        match action {
            Action::Move(motion) => self.step(motion),
            Action::Collapse | Action::Expand if tab.shows_tree() => {
                board.fold(action == Action::Collapse)
            }
            Action::NextStranded | Action::PreviousStranded => {
                self.show_tree();
                if !self
                    .screen
                    .board
                    .select_stranded(action == Action::NextStranded)
                {
                    self.say(Tone::Quiet, "No stranded run is on view");
                }
            }
            Action::Open => self.open(),
            Action::Back if board.marked() > 0 => board.unmark(),
            Action::Back if !board.lens.filter.is_empty() => self.clear_filter(),
            Action::Back if board.lens.stranded_only => {
                board.refocus(|lens| lens.stranded_only = false)
            }
            Action::Back => self.show(Tab::Runs),
            Action::Show(tab) => self.show(tab),
            Action::NextTab => self.show(tab.after(1)),
            Action::PreviousTab => self.show(tab.after(Tab::ALL.len() - 1)),
            Action::Filter => {
                if tab != Tab::Inbox {
                    self.show_tree();
                }
                (self.screen.cover, self.screen.prompt.open) = (None, true);
            }
            Action::StrandedOnly => board.refocus(|lens| lens.stranded_only ^= true),
            Action::History => board.refocus(|lens| lens.history ^= true),
            Action::Sort => {
                self.screen.order = self.screen.order.next();
                self.outline_all();
            }
            Action::Freeze => {
                self.screen.frozen_at = self.screen.frozen_at.xor(Some(self.screen.now));
                self.outline_all();
            }
            Action::Mark => {
                line.into_iter().for_each(|line| board.mark(line));
                self.step(Motion::Down);
            }
            Action::MarkAll => board.mark_all(),
            Action::Copy => self.copy(),
            Action::CopyCommand => self.copy_command(),
            Action::Fetch => self.fetch(),
            Action::Acknowledge => self.hush(Hush::Acknowledge),
            Action::Snooze => self.hush(Hush::SnoozeUntil(self.screen.now + HOUR)),
            Action::Recommended => self.propose(None),
            Action::Remedy(remedy) => self.propose(Some(remedy)),
            Action::Nudge => self.propose_nudge(),
            Action::Undo => self.propose_undo(),
            Action::Help => self.screen.cover = Some(Cover::Help(Scroll::default())),
            Action::Quit => self.screen.leaving = Some(Leaving::Asked),
            _ => {}
        }
    }

    /// Returns whether the cover used the action up.
    fn act_on_cover(&mut self, action: Action) -> bool {
        let page = usize::from(Areas::of(self.screen).body.height.saturating_sub(3));
        let Some(cover) = &mut self.screen.cover else {
            return false;
        };
        match (action, cover) {
            (
                Action::Move(motion),
                Cover::Help(scroll) | Cover::Pane(scroll) | Cover::Run(Opened { scroll, .. }),
            ) => scroll.step(motion, page),
            (Action::Back | Action::Quit | Action::Open, _) | (_, Cover::Help(_)) => {
                self.screen.cover = None
            }
            (Action::NextTab | Action::Expand, Cover::Run(opened)) => {
                opened.show(opened.page as usize + 1)
            }
            (Action::PreviousTab | Action::Collapse, Cover::Run(opened)) => {
                opened.show(opened.page as usize + Page::ALL.len() - 1)
            }
            (Action::Show(tab), Cover::Run(opened)) => opened.show(tab as usize),
            (Action::Mark | Action::MarkAll | Action::Collapse | Action::Expand, _) => {}
            _ => return false,
        }
        true
    }

    fn step(&mut self, motion: Motion) {
        let page = Areas::of(self.screen).page();
        let board = &mut self.screen.board;
        match self.screen.tab {
            Tab::Runs | Tab::Waterfall => board.tree.step(motion, page),
            Tab::Inbox => board.mail.step(motion, page),
            Tab::Sources => board.sources.step(motion, page),
            Tab::Journal => self.screen.journal.list.step(motion, page),
        }
    }

    pub(super) fn show(&mut self, tab: Tab) {
        (self.screen.tab, self.screen.cover) = (tab, None);
        if tab == Tab::Journal {
            (0..self.screen.board.feeds.len()).for_each(|source| self.read_journal(source));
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
        (0..self.screen.board.feeds.len()).for_each(|source| self.outline(source));
    }

    fn open(&mut self) {
        if let Some(subject) = self.screen.subject() {
            let (source, id) = (subject.source, subject.run().id.clone());
            self.screen.cover = Some(Cover::Run(Opened {
                source,
                id,
                page: Page::Overview,
                scroll: Scroll::default(),
            }));
            return self.read_subject(true);
        }
        match self.screen.line() {
            Some(line) if line.item == Item::History => self.act(Action::History),
            None if self.screen.tab != Tab::Journal
                || self.screen.journal.list.lines.is_empty() => {}
            _ => self.screen.cover = Some(Cover::Pane(Scroll::default())),
        }
    }

    fn copy(&mut self) {
        let screen = &*self.screen;
        let text = match (screen.subject(), screen.line()) {
            (Some(subject), _) => match &screen.cover {
                Some(Cover::Run(opened)) if opened.page != Page::Overview => {
                    subject.text().and_then(|detail| opened.page.text(detail))
                }
                _ => Some(subject.run().id.to_string()),
            },
            (None, Some(line)) => {
                let feed = &screen.board.feeds[line.source];
                Some(
                    feed.session(line.item)
                        .map_or_else(|| feed.address.to_string(), ToString::to_string),
                )
            }
            (None, None) => screen
                .journal
                .list
                .selected()
                .filter(|_| screen.tab == Tab::Journal)
                .map(|(_, entry)| entry.id.clone()),
        };
        self.send_to_clipboard(text, "Nothing to copy here");
    }

    fn copy_command(&mut self) {
        let command = self
            .screen
            .subject()
            .and_then(|subject| self.screen.recovery(subject));
        self.send_to_clipboard(command, "No finding here, so no command to copy");
    }

    /// A terminal never says whether it took the text, so the text is shown too.
    fn send_to_clipboard(&mut self, text: Option<String>, otherwise: &str) {
        let Some(text) = text else {
            return self.say(Tone::Quiet, otherwise);
        };
        self.say(Tone::Good, format!("Copied {}", clip(&text, 1000)));
        self.effects.push(Effect::Copy(text));
    }

    fn fetch(&mut self) {
        let target = self.screen.line().and_then(|line| {
            Some((
                line.source,
                self.screen.board.feeds[line.source]
                    .session(line.item)?
                    .clone(),
            ))
        });
        match target {
            None => self.say(Tone::Quiet, "Select a session or a run first"),
            // Connecting pairs a device, which writes to the gateway's store.
            Some(_) if self.screen.read_only => self.say(
                Tone::Warning,
                "A read-only screen never connects to the gateway",
            ),
            Some((source, session)) => {
                self.say(
                    Tone::Active,
                    format!("Asking the gateway what it holds for {session}"),
                );
                self.start(Work::Fetch(source, session));
            }
        }
    }

    /// Acknowledging findings that are all hushed lifts that instead.
    fn hush(&mut self, wanted: Hush) {
        let (mut changes, mut all_quiet) = (Vec::new(), true);
        for (source, rows) in self.targets() {
            let feed = &self.screen.board.feeds[source];
            let Some(report) = feed
                .outline
                .as_ref()
                .map(|outline| Arc::clone(&outline.report))
            else {
                continue;
            };
            let findings = findings_of(&report, &rows);
            all_quiet &= findings
                .iter()
                .all(|&finding| self.screen.ack(source, &report.findings[finding]).is_some());
            changes.push((source, report, findings));
        }
        let findings = changes.iter().map(|(_, _, findings)| findings.len()).sum();
        if findings == 0 {
            return self.say(Tone::Quiet, "No finding here");
        }
        let (how, done) = match wanted {
            Hush::Acknowledge if all_quiet => (Hush::Lift, "Alerting again on"),
            Hush::SnoozeUntil(_) => (wanted, "Snoozed for an hour:"),
            _ => (wanted, "Acknowledged"),
        };
        self.say(Tone::Good, format!("{done} {}", count(findings, "finding")));
        for (source, report, findings) in changes {
            self.start(Work::Hush {
                source,
                report,
                findings,
                how,
            });
        }
    }
}

/// The findings that these rows point to, each once, the most harmful first.
pub(super) fn findings_of(report: &crate::model::Report, rows: &[usize]) -> Vec<usize> {
    let mut findings: Vec<_> = rows
        .iter()
        .filter_map(|&row| report.rows[row].finding)
        .collect();
    findings.sort_unstable();
    findings.dedup();
    findings
}
