//! The steps of a remedy in the monitor: it is proposed, planned, reviewed and carried out.

use std::time::Instant;

use super::Update;
use crate::model::plan::{
    Action as Remedy, Intent, KillScope, Request, group_runs, keep_latest_job, session_runs,
};
use crate::model::{Finding, Report};
use crate::present::facts::Tone;
use crate::present::outline::NodeKind;
use crate::repair::why_not_undoable;
use crate::source::entry::{Entry, Progress};
use crate::tui::action::{KeyAction, Tab};
use crate::tui::event::Work;
use crate::tui::layout::Areas;
use crate::tui::model::source_state::ListItem;

use crate::tui::model::dialog::{Dialog, DialogJob, DialogPhase, EditedText, SourcePlan};
use crate::tui::model::list::Scroll;

impl Update<'_> {
    /// The rows that a key acts on, by source: the open run, the marked runs, or the selected run.
    pub(super) fn targets(&self) -> Vec<(usize, Vec<usize>)> {
        let screen = &*self.screen;
        if screen.lists.marked() == 0 || screen.open_run().is_some() {
            return screen
                .selected()
                .map(|selected| (selected.source, vec![selected.row]))
                .into_iter()
                .collect();
        }
        let marked = screen
            .lists
            .sources
            .iter()
            .enumerate()
            .filter(|(_, source_state)| !source_state.marks.is_empty());
        let rows = marked.map(|(source, source_state)| {
            let mut rows: Vec<_> = source_state
                .marks
                .iter()
                .filter_map(|id| source_state.report()?.index_of(id))
                .collect();
            rows.sort_unstable();
            (source, rows)
        });
        rows.collect()
    }

    /// The rows that a remedy acts on while the cursor is on a group or a session.
    fn heading_targets(&self, remedy: Option<Remedy>) -> Option<(usize, Vec<usize>)> {
        let line = self.screen.line()?;
        let (outline, node) = self.screen.lists.node(&line)?;
        let ListItem::Node(index) = line.item else {
            return None;
        };
        let report = &*outline.report;
        let parent = &report.run(node.row).requester;
        let below = outline
            .below(index)
            .iter()
            .filter(|node| node.is_run())
            .map(|node| node.row);
        let mut rows: Vec<usize> = match (remedy, &node.kind) {
            (_, NodeKind::Run) => return None,
            (Some(Remedy::Kill), NodeKind::Group(group)) => group_runs(report, parent, &group.name),
            (Some(Remedy::Kill), _) => session_runs(report, outline.id(index)),
            (Some(Remedy::Retry), NodeKind::Group(_)) => {
                let mut members = outline.top_rows(index, false);
                keep_latest_job(report, &mut members);
                members.retain(|&row| report.run(row).has_failed());
                members
            }
            (Some(Remedy::Retry), _) => below.filter(|&row| report.run(row).has_failed()).collect(),
            (None, _) => below
                .chain(node.has_own_row().then_some(node.row))
                .collect(),
            (Some(_), _) => return None,
        };
        // A session with nothing to act on under it stands for itself.
        rows.retain(|&row| !report.rows[row].abandoned);
        (!rows.is_empty() || !node.has_own_row()).then_some((line.source, rows))
    }

    /// A kill of a heading also ends the runs that join it after the plan was made.
    fn kill_scope(&self) -> Option<KillScope> {
        let (_, node) = self.screen.lists.node(&self.screen.line()?)?;
        Some(match node.kind {
            NodeKind::Group(_) => KillScope::Group,
            _ => KillScope::Session,
        })
    }

    /// Opens the dialog for a remedy. With none, each finding gets the remedy that it recommends.
    pub(super) fn propose(&mut self, remedy: Option<Remedy>) {
        let mut targets = self.targets();
        let mut scope = None;
        let mut is_named = self.screen.lists.marked() == 0 || self.screen.open_run().is_some();
        if self.screen.lists.marked() == 0
            && self.screen.open_run().is_none()
            && let Some(below) = self.heading_targets(remedy)
        {
            targets = vec![below];
            is_named = false;
            scope = self.kill_scope().filter(|_| remedy == Some(Remedy::Kill));
        }
        // Nobody should type a message that cannot be sent.
        if let (Some(Remedy::Send), 0, Some(selected)) =
            (remedy, self.screen.lists.marked(), self.screen.selected())
            && let Some(why) = self.screen.obstacle(selected, Remedy::Send)
        {
            return self.notify(Tone::Warning, format!("Cannot send: {why}"));
        }
        let if_empty = match remedy {
            _ if targets.is_empty() => "Select a run first",
            None => "No finding here, so nothing to recommend",
            Some(Remedy::Retry) => "No run here has failed",
            Some(_) => "Every run here has ended",
        };
        let mut intents = Vec::new();
        for (source, rows) in targets {
            if let Some(report) = self.screen.lists.sources[source].report() {
                let mut asked = intents_for(report, &rows, remedy);
                for intent in &mut asked {
                    intent.scope = scope;
                    intent.is_named = is_named;
                }
                intents.push((source, asked));
            }
        }
        self.open_remedy(intents, if_empty);
    }

    /// Opens the dialog for the next steps that the finished job has named.
    fn propose_next_steps(&mut self) {
        let Some(dialog) = &self.screen.dialog else {
            return;
        };
        let sources = &self.screen.lists.sources;
        let mut intents = vec![Vec::new(); sources.len()];
        for (source, next) in self.screen.possible_next_steps(dialog) {
            let run = sources[source]
                .report()
                .and_then(|report| report.find(&next.id));
            if let Some(intent) = run.map(|run| Intent::new(next.action, run))
                && !intents[source].contains(&intent)
            {
                intents[source].push(intent);
            }
        }
        self.open_remedy(
            intents.into_iter().enumerate().collect(),
            "There is no next step to take now",
        );
    }

    pub(super) fn propose_nudge(&mut self) {
        let screen = &*self.screen;
        let intents = screen
            .lists
            .sources
            .iter()
            .enumerate()
            .map(|(source, source_state)| {
                let unreported = screen
                    .journal
                    .unreported(screen.now)
                    .filter(|unreported| unreported.source == source);
                let runs = unreported.filter_map(|unreported| {
                    source_state.report()?.find(&unreported.result.intent.id)
                });
                (
                    source,
                    runs.map(|run| Intent::new(Remedy::Resume, run)).collect(),
                )
            });
        self.open_remedy(intents.collect(), "No parent waits to be told of an admit");
    }

    fn open_remedy(&mut self, intents: Vec<(usize, Vec<Intent>)>, if_empty: &str) {
        let asked = intents
            .into_iter()
            .filter(|(_, intents)| !intents.is_empty());
        let parts: Vec<_> = asked
            .map(|(source, intents)| SourcePlan {
                source,
                request: Request {
                    intents,
                    stage: false,
                },
                plan: Ok(Default::default()),
            })
            .collect();
        if parts.is_empty() {
            self.notify(Tone::Quiet, if_empty);
        } else if self.open_dialog(DialogJob::Remedy(parts)) {
            match &mut self.screen.dialog {
                Some(dialog) if dialog.is_only(Remedy::Send) => dialog.edit(EditedText::Message),
                _ => self.plan(),
            }
        }
    }

    /// From another tab, opens the journal and selects the newest entry that can be undone.
    pub(super) fn propose_undo(&mut self) {
        if self.screen.tab != Tab::Journal {
            self.show(Tab::Journal);
            if !self
                .screen
                .journal
                .list
                .select(|(_, entry)| entry.is_undoable())
            {
                return self.notify(
                    Tone::Quiet,
                    "Nothing can be undone: only edits can, and a call to a gateway cannot",
                );
            }
        }
        let Some((source, entry)) = self.screen.journal.list.selected().cloned() else {
            return self.notify(Tone::Quiet, "The journal is empty");
        };
        match why_not_undoable(&entry) {
            Some(why) => self.notify(Tone::Warning, why),
            None => {
                let entry = Box::new(entry);
                self.open_dialog(DialogJob::Undo { source, entry });
            }
        }
    }

    /// Returns whether the dialog was opened. Only one job runs at a time, so a job that runs in
    /// the background is shown instead.
    fn open_dialog(&mut self, job: DialogJob) -> bool {
        let busy = self.screen.is_job_running();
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
        self.screen.last_request_id += 1;
        dialog.request_id = self.screen.last_request_id;
        let requests = dialog
            .parts()
            .iter()
            .map(|part| (part.source, part.request.clone()))
            .collect();
        self.start(Work::Plan {
            request_id: self.screen.last_request_id,
            requests,
        });
    }

    pub(super) fn on_plans(&mut self, request_id: u64, parts: Vec<SourcePlan>) {
        if let Some(dialog) = self
            .screen
            .dialog
            .as_mut()
            .filter(|dialog| dialog.request_id == request_id)
        {
            dialog.accept_plans(parts);
        }
    }

    pub(super) fn act_in_dialog(&mut self, action: KeyAction, read_at: Instant) {
        let page = Areas::of(self.screen).page();
        let Some(dialog) = &mut self.screen.dialog else {
            return;
        };
        let closes = matches!(
            action,
            KeyAction::Cancel | KeyAction::Back | KeyAction::Open | KeyAction::Quit
        );
        match (&dialog.phase, action) {
            (_, KeyAction::Move(motion)) => dialog.scroll.step(motion, page),
            (DialogPhase::Running, _) => dialog.hidden = closes,
            _ if closes => self.screen.dialog = None,
            (DialogPhase::Review, KeyAction::Confirm)
                if dialog.can_confirm() && dialog.was_shown_before(read_at) =>
            {
                let job = dialog.begin();
                let reason = dialog.reason.clone();
                self.start(Work::CarryOut(job, reason));
                if self.screen.open_run().is_none() {
                    self.screen.lists.unmark();
                }
            }
            (DialogPhase::Review, KeyAction::EditAnswer) => {
                if let Some(edited) = dialog.editable() {
                    dialog.edit(edited);
                }
            }
            (DialogPhase::Review, KeyAction::GiveReason) if dialog.can_confirm() => {
                dialog.edit(EditedText::Reason)
            }
            (DialogPhase::Review, KeyAction::ShowCalls) => dialog.shows_calls ^= true,
            (DialogPhase::Review, KeyAction::NextAnswer) => {
                if let Some(answer) = dialog.next_answer().cloned() {
                    dialog.choose(&answer);
                    self.plan();
                }
            }
            (DialogPhase::Review, KeyAction::Stage) if dialog.can_stage() => {
                dialog.amend(|request| request.stage ^= true);
                self.plan();
            }
            (DialogPhase::Review, KeyAction::Remedy(remedy))
                if !dialog.parts().is_empty() && !dialog.is_only(remedy) =>
            {
                dialog.amend_intents(|intent| {
                    intent.action = remedy;
                    intent.answer = None;
                    intent.message = None;
                    intent.scope = None;
                });
                self.plan();
            }
            (DialogPhase::Review, KeyAction::Recommended) if !dialog.can_confirm() => {
                self.propose(None)
            }
            (DialogPhase::Finished, KeyAction::Recommended) => self.propose_next_steps(),
            (DialogPhase::Finished, KeyAction::Nudge) => self.propose_nudge(),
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

    pub(super) fn on_job_finished(&mut self, source: usize, entry: Result<Box<Entry>, String>) {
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
        dialog.phase = DialogPhase::Finished;
        dialog.scroll = Scroll::default();
        // Do not show a hidden dialog again, because it would take keys that were meant for the list.
        if let Some(dialog) = self.screen.dialog.take_if(|dialog| dialog.hidden) {
            let tone = if dialog.succeeded() {
                Tone::Good
            } else {
                Tone::Bad
            };
            self.notify(
                tone,
                format!(
                    "Finished: {}. The journal has the details",
                    dialog.result_counts()
                ),
            );
        }
        self.screen.frozen_at = None;
        self.outline_all();
    }
}

/// The findings of these rows, without duplicates, the most harmful first.
fn findings_of<'a>(report: &'a Report, rows: &[usize]) -> Vec<&'a Finding> {
    let mut rows = rows.to_vec();
    rows.sort_by_key(|&row| report.rows[row].finding);
    rows.dedup_by_key(|row| report.rows[*row].finding);
    rows.into_iter()
        .filter_map(|row| report.finding_of(row))
        .collect()
}

fn intents_for(report: &Report, rows: &[usize], remedy: Option<Remedy>) -> Vec<Intent> {
    match remedy {
        Some(remedy) => rows
            .iter()
            .map(|&row| Intent::new(remedy, report.run(row)))
            .collect(),
        None => findings_of(report, rows)
            .into_iter()
            .map(|finding| Intent::new(finding.action, report.run(finding.index)))
            .collect(),
    }
}
