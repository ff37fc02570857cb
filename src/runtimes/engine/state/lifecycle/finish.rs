//! The transitions that end a turn or a run.

use serde_json::json;

use super::{ReadTurn, Swarm, TurnEnd, TurnExit};
use crate::model::admission::{self, Admission, CollectedStatus, Output};
use crate::model::{Ending, Execution, Id, Outcome, Run};
use crate::runtimes::engine::state::inbox::{InboxEventKind, NewEvent};
use crate::runtimes::engine::state::projection;
use crate::runtimes::engine::state::run::{EngineRun, RunPhase};

/// A run fails when its turn has crashed, and was started again, this many times in a row.
pub const MAX_RESTARTS: u32 = 5;

impl Swarm {
    /// Ends a turn. It does nothing if the turn has already ended, as it has after a kill.
    pub fn end_turn(&mut self, token: &str, end: TurnEnd) {
        let Ok(index) = self.index_of_turn(token) else {
            return;
        };
        let run = &mut self.runs[index];
        let turn = run.turn().cloned().unwrap_or_default();
        let yielded = end.yielded || turn.yielded.is_some();
        if !end.result.is_blank() {
            run.result = end.result;
        } else if let Some(message) = turn.yielded {
            run.result = message.as_str().into();
        } else if end.exit == TurnExit::Success {
            // A turn that fails with no output keeps the result of the turn before it.
            run.result = end.result;
        }
        run.usage = run.usage_with(end.usage);

        let has_answered = yielded || run.structured.is_some();
        // A first turn may have done half of its task, so it is not safe to run again.
        let is_later_turn = run.turns > 0;
        match end.exit {
            TurnExit::Success => self.turn_succeeded(index, yielded, turn.spawned, &end.read),
            TurnExit::SupervisorLost if has_answered => {
                self.turn_succeeded(index, yielded, turn.spawned, &end.read);
            }
            TurnExit::Failed(cause) => self.turn_failed(index, &cause, false),
            TurnExit::Crashed(cause) => self.turn_failed(index, &cause, is_later_turn),
            TurnExit::SupervisorLost => {
                let cause = "ended without a result: its supervisor died (supervisor-lost)";
                self.turn_failed(index, cause, is_later_turn);
            }
            TurnExit::NeverStarted => {
                self.turn_failed(index, "its supervisor died at every start", true);
            }
        }
    }

    fn turn_failed(&mut self, index: usize, cause: &str, may_restart: bool) {
        let run = &mut self.runs[index];
        run.crashes += 1;
        if may_restart && run.crashes <= MAX_RESTARTS {
            run.phase = RunPhase::Queued;
            self.inboxes.cancel_reading(&run.session());
        } else {
            self.finish(index, Outcome::Error(Some(cause.into())));
        }
    }

    fn turn_succeeded(&mut self, index: usize, yielded: bool, spawned: bool, read: &[i64]) {
        let session = self.runs[index].session();
        self.inboxes.acknowledge(&session, read);
        self.runs[index].turns += 1;
        self.runs[index].crashes = 0;

        let run = &self.runs[index];
        let needs_another_turn = if run.is_collector() {
            !yielded && run.structured.is_none() && self.has_message(&session)
        } else {
            // Collectors that this turn spawned may have finished already. Their results are unread.
            let has_collectors = spawned || self.has_unfinished_collector(&session);
            self.inboxes.of(&session).next().is_some()
                || self.expects_announcement(&session)
                || (yielded && has_collectors)
        };
        if needs_another_turn {
            self.runs[index].phase = RunPhase::Paused { since: self.now };
        } else {
            self.finish(index, Outcome::Ok);
        }
    }

    /// Ends a run and everything under it. Each keeps its output so far. Returns how many it ended.
    pub fn stop(&mut self, id: &str, outcome: Outcome, read_turn: ReadTurn) -> usize {
        let Ok(target) = self.index_of_run(id) else {
            return 0;
        };
        let session = self.runs[target].session();
        let target_had_finished = self.runs[target].is_finished();
        let to_stop: Vec<usize> = (target..self.runs.len())
            .filter(|&index| index == target || self.runs[index].is_under(&session))
            .filter(|&index| !self.runs[index].is_finished())
            .collect();
        for &index in &to_stop {
            let run = &mut self.runs[index];
            if let Some(token) = run.token() {
                let so_far = read_turn(&token);
                if !so_far.result.is_blank() {
                    run.result = so_far.result;
                }
                run.usage = run.usage_with(so_far.usage);
                self.turns_to_kill.push(token);
            }
            if run.turns > 0 {
                self.runs_to_kill.push(run.id.clone());
            }
            if index == target {
                self.finish(index, outcome.clone());
            } else if target_had_finished {
                self.finish(index, Outcome::Killed);
            } else {
                // The announcement of the target covers everything under it.
                self.record_outcome(index, Outcome::Killed);
                self.close_inbox(index);
            }
        }
        to_stop.len()
    }

    /// Stops the runs whose timeout has passed.
    pub fn stop_overdue_runs(&mut self, read_turn: ReadTurn) {
        while let Some(run) = self.runs.iter().find(|run| run.is_overdue(self.uptime)) {
            let id = run.id.clone();
            self.stop(&id, Outcome::Timeout, read_turn);
        }
    }

    /// Makes a run succeed with the operator's answer, whether it is unfinished or has failed.
    pub fn force_admit(
        &mut self,
        id: &str,
        answer: &str,
        read_turn: ReadTurn,
    ) -> Result<(), String> {
        let index = self.index_of_run(id)?;
        let run = &mut self.runs[index];
        if run.has_succeeded() {
            return Err("it has already succeeded".into());
        }
        if let Some(schema) = run.schema() {
            run.structured = Some(admission::parse_answer(schema, answer)?);
        }
        run.result = answer.into();
        run.keep_digits_of_text_answer();
        if let Some(token) = run.token() {
            run.usage = run.usage_with(read_turn(&token).usage);
            self.turns_to_kill.push(token);
        }
        self.finish(index, Outcome::Ok);
        Ok(())
    }

    /// Ends a run, and announces its result if a parent expects it.
    pub(super) fn finish(&mut self, index: usize, outcome: Outcome) {
        let must_announce = self.record_outcome(index, outcome);
        self.close_inbox(index);
        if must_announce {
            self.announce(index);
        }
    }

    /// This is the only way into `RunPhase::Finished`, so no run can end without its result being
    /// admitted. Returns whether the parent expects an announcement.
    fn record_outcome(&mut self, index: usize, outcome: Outcome) -> bool {
        let run = &mut self.runs[index];
        let ended = Run {
            execution: Execution::Ended(Ending {
                started_at: run.started_at,
                ended_at: self.now,
                outcome: outcome.clone(),
            }),
            ..projection::to_model(run)
        };
        let output = Output {
            text: Some(run.result.text.as_str()).filter(|text| !text.is_empty()),
            structured: run.structured.as_ref(),
            schema: run.schema(),
        };
        let admission = admission::admit(&ended, output);
        let must_announce = admission == Admission::Announced;
        let mut record = match admission {
            Admission::Collected(record) => record,
            _ => admission::collect(&outcome, output),
        };
        // The rest of the output could hold another value that fits.
        if run.result.truncated && run.schema().is_some() && run.structured.is_none() {
            record.structured = None;
            if outcome == Outcome::Ok {
                record.status = CollectedStatus::Failed;
                record.schema_error =
                    Some("the answer is over the limit of 1 MiB, or is not UTF-8".into());
            }
        }
        run.record_end(self.now, outcome, record);
        must_announce
    }

    fn close_inbox(&mut self, index: usize) {
        let run = &self.runs[index];
        let recipient = self.recipient(run);
        let unread = self.inboxes.close(&run.session(), &recipient);
        if let RunPhase::Finished(end) = &mut self.runs[index].phase {
            end.unread = unread;
        }
    }

    fn announce(&mut self, index: usize) {
        let run = &self.runs[index];
        let Some(mut completion) = run.completion() else {
            return;
        };
        completion["kind"] = json!(InboxEventKind::Completion);
        let posted = self.post(NewEvent {
            session: self.recipient(run),
            kind: InboxEventKind::Completion,
            from: Some(run.id.clone()),
            text: completion.to_string(),
            context_key: format!(
                "subagent-announce:{}:{}",
                run.token_of(run.starts),
                run.retries
            ),
            sender: run.session(),
        });
        if let RunPhase::Finished(end) = &mut self.runs[index].phase {
            end.path = Some(posted.path);
        }
    }

    /// The session that gets a run's result: its parent, or the nearest unfinished session above.
    fn recipient(&self, run: &EngineRun) -> Id {
        let unfinished = run
            .ancestors
            .iter()
            .rev()
            .find(|session| self.unfinished_run_in(session).is_some());
        unfinished.cloned().unwrap_or_else(|| run.root())
    }
}
