//! A remedy's course: proposed, planned, reviewed, carried out.

use super::Turn;
use super::browse::findings_of;
use crate::model::plan::{Action as Remedy, Intent, Request};
use crate::present::cells::Tone;
use crate::repair::why_not_undoable;
use crate::source::entry::{Entry, Progress};
use crate::tui::action::{Action, Tab};
use crate::tui::event::Work;
use crate::tui::layout::Areas;
use crate::tui::model::Cover;
use crate::tui::model::dialog::{Dialog, Job, Part, Phase};
use crate::tui::model::list::Scroll;

impl Turn<'_> {
    /// The rows that a key is about, by source: the opened run, the marked ones, or the selected one.
    pub(super) fn targets(&self) -> Vec<(usize, Vec<usize>)> {
        let screen = &*self.screen;
        if screen.board.marked() == 0 || matches!(screen.cover, Some(Cover::Run(_))) {
            return screen
                .subject()
                .map(|subject| (subject.source, vec![subject.row]))
                .into_iter()
                .collect();
        }
        let marked = screen
            .board
            .feeds
            .iter()
            .enumerate()
            .filter(|(_, feed)| !feed.marks.is_empty());
        let rows = marked.map(|(source, feed)| {
            let mut rows: Vec<_> = feed
                .marks
                .iter()
                .filter_map(|id| feed.report()?.index_of(id))
                .collect();
            rows.sort_unstable();
            (source, rows)
        });
        rows.collect()
    }

    /// With no remedy named, each finding gets the one that it recommends.
    pub(super) fn propose(&mut self, remedy: Option<Remedy>) {
        let targets = self.targets();
        let otherwise = if targets.is_empty() {
            "Select a run first"
        } else {
            "No finding here, so nothing to recommend"
        };
        let intents = targets.into_iter().filter_map(|(source, rows)| {
            let report = self.screen.board.feeds[source].report()?;
            let asked: Vec<_> = match remedy {
                Some(remedy) => rows.into_iter().map(|row| (remedy, row)).collect(),
                None => {
                    let findings = findings_of(report, &rows)
                        .into_iter()
                        .map(|finding| &report.findings[finding]);
                    findings
                        .map(|finding| (finding.action, finding.index))
                        .collect()
                }
            };
            Some((
                source,
                asked
                    .into_iter()
                    .map(|(remedy, row)| Intent::new(remedy, report.run(row)))
                    .collect(),
            ))
        });
        self.open_remedy(intents.collect(), otherwise);
    }

    pub(super) fn propose_nudge(&mut self) {
        let screen = &*self.screen;
        let intents = screen.board.feeds.iter().enumerate().map(|(source, feed)| {
            let untold = screen
                .journal
                .untold(screen.now)
                .filter(|untold| untold.source == source);
            let runs = untold.filter_map(|untold| feed.report()?.find(&untold.result.intent.id));
            (
                source,
                runs.map(|run| Intent::new(Remedy::Resume, run)).collect(),
            )
        });
        self.open_remedy(intents.collect(), "No parent waits to be told of an admit");
    }

    fn open_remedy(&mut self, intents: Vec<(usize, Vec<Intent>)>, otherwise: &str) {
        let asked = intents
            .into_iter()
            .filter(|(_, intents)| !intents.is_empty());
        let parts: Vec<_> = asked
            .map(|(source, intents)| Part {
                source,
                request: Request {
                    intents,
                    stage: false,
                },
                plan: Ok(Default::default()),
            })
            .collect();
        if parts.is_empty() {
            self.say(Tone::Quiet, otherwise);
        } else if self.open_dialog(Job::Remedy(parts)) {
            self.plan();
        }
    }

    /// Outside the journal, it only goes there: an undo is of an entry that the operator has seen.
    pub(super) fn propose_undo(&mut self) {
        if self.screen.tab != Tab::Journal {
            self.show(Tab::Journal);
            if !self
                .screen
                .journal
                .list
                .select(|(_, entry)| entry.is_undoable())
            {
                return self.say(
                    Tone::Quiet,
                    "Nothing can be undone: only edits can, and an RPC cannot",
                );
            }
        }
        let Some((source, entry)) = self.screen.journal.list.selected().cloned() else {
            return self.say(Tone::Quiet, "The journal is empty");
        };
        match why_not_undoable(&entry) {
            Some(why) => self.say(Tone::Warning, why.replacen(&entry.id, "This", 1)),
            None => {
                _ = self.open_dialog(Job::Undo {
                    source,
                    entry: Box::new(entry),
                })
            }
        }
    }

    /// One job runs at a time, so one that runs out of sight is shown instead.
    fn open_dialog(&mut self, job: Job) -> bool {
        let busy = self.screen.is_working();
        match &mut self.screen.dialog {
            Some(dialog) if busy => dialog.hidden = false,
            dialog => *dialog = Some(Dialog::new(job)),
        }
        !busy
    }

    pub(super) fn plan(&mut self) {
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        self.screen.plans_asked += 1;
        dialog.ticket = self.screen.plans_asked;
        let requests = dialog
            .parts()
            .iter()
            .map(|part| (part.source, part.request.clone()))
            .collect();
        self.start(Work::Plan {
            ticket: self.screen.plans_asked,
            requests,
        });
    }

    pub(super) fn on_plans(&mut self, ticket: u64, parts: Vec<Part>) {
        if let Some(dialog) = self
            .screen
            .dialog
            .as_mut()
            .filter(|dialog| dialog.ticket == ticket)
        {
            dialog.accept_plans(parts);
        }
    }

    pub(super) fn act_in_dialog(&mut self, action: Action) {
        let page = Areas::of(self.screen).page();
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        let closes = matches!(
            action,
            Action::Cancel | Action::Back | Action::Open | Action::Quit
        );
        match (&dialog.phase, action) {
            (_, Action::Move(motion)) => dialog.scroll.step(motion, page),
            (Phase::Running, _) => dialog.hidden = closes,
            _ if closes => self.screen.dialog = None,
            (Phase::Review, Action::Confirm) if dialog.can_confirm() => {
                let job = dialog.begin();
                self.start(Work::Carry(job));
            }
            (Phase::Review, Action::EditAnswer) if dialog.can_edit() => dialog.edit(),
            (Phase::Review, Action::NextAnswer) => {
                if let Some(answer) = dialog.next_answer().cloned() {
                    dialog.choose(&answer);
                    self.plan();
                }
            }
            (Phase::Review, Action::Stage) if dialog.can_stage() => {
                dialog.amend(|request| request.stage ^= true);
                self.plan();
            }
            (Phase::Review, Action::Remedy(remedy))
                if !dialog.parts().is_empty() && !dialog.is_only(remedy) =>
            {
                dialog.amend(|request| {
                    request
                        .intents
                        .iter_mut()
                        .for_each(|intent| (intent.action, intent.answer) = (remedy, None))
                });
                self.plan();
            }
            (Phase::Review, Action::Recommended) if !dialog.can_confirm() => self.propose(None),
            (Phase::Finished, Action::Nudge) => self.propose_nudge(),
            _ => {}
        }
    }

    pub(super) fn on_progress(&mut self, source: usize, progress: Progress) {
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        match progress {
            Progress::Doing(what) => dialog.doing = what,
            Progress::Finished(result) => dialog.record(source, *result),
        }
    }

    pub(super) fn on_carried(&mut self, source: usize, entry: Result<Box<Entry>, String>) {
        self.read_journal(source);
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        match entry {
            Ok(entry) => entry
                .results
                .into_iter()
                .for_each(|result| dialog.record(source, result)),
            Err(why) => dialog.errors.push((source, why)),
        }
        dialog.unfinished -= 1;
        if dialog.unfinished > 0 {
            return;
        }
        (dialog.phase, dialog.scroll) = (Phase::Finished, Scroll::default());
        if !matches!(self.screen.cover, Some(Cover::Run(_))) {
            self.screen.board.unmark();
        }
        // A dialog that came back by itself would swallow keys that were meant for the list.
        if let Some(dialog) = self.screen.dialog.take_if(|dialog| dialog.hidden) {
            let tone = if dialog.succeeded() {
                Tone::Good
            } else {
                Tone::Bad
            };
            self.say(
                tone,
                format!("Finished: {}. The journal has the details", dialog.tally()),
            );
        }
        self.screen.frozen_at = None;
        self.outline_all();
    }
}
