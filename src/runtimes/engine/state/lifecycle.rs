//! The engine's state machine. It does no I/O: the caller loads a [`Swarm`] from the database,
//! calls its methods, ends with [`Swarm::advance`], and stores the result in the same transaction.
//!
//! A run is queued, then running, and then finished. A *turn* is one start of its child process, and
//! a *token* names one turn. A run that waits for its children is paused between two turns.
//!
//! This file has what callers ask for. `finish` ends turns and runs, and `schedule` starts them.

mod finish;
#[cfg(test)]
pub mod histories;
#[cfg(test)]
mod properties;
mod schedule;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use super::inbox::{InboxEventKind, Inboxes, NewEvent, PostedEvent};
use super::run::{
    EngineRun, MAX_DEPTH, ResultMode, ResultText, RunPhase, TokenUsage, is_within_depth_limit,
    run_id_of_session,
};
use crate::model::admission::{self, CollectedStatus};
use crate::model::{Id, Outcome};
use crate::support::clock::Millis;

/// `sessions_send` is refused when this many events wait for one session.
const MAX_UNREAD: usize = 1000;

/// The runs under one session that is not itself a run.
///
/// A caller may load only some: the runs that it names, each unfinished run that has ever started,
/// and the first `limits.concurrent` runs of each queue. Only [`Swarm::stop`] needs the whole queues.
#[derive(Clone, Debug, Default)]
pub struct Swarm {
    pub now: Millis,
    /// The machine's uptime, by which timeouts are measured.
    pub uptime: Millis,
    /// The runs are in the order of spawning.
    pub runs: Vec<EngineRun>,
    pub inboxes: Inboxes,
    /// The tokens of the turns whose processes the caller must now kill.
    pub turns_to_kill: Vec<String>,
    /// The runs that were stopped after a turn had succeeded. That turn may have left processes.
    pub runs_to_kill: Vec<Id>,
}

/// How a turn ended, and what it produced.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct TurnEnd {
    pub exit: TurnExit,
    pub result: ResultText,
    /// Whether the child's output shows a call of `sessions_yield`.
    pub yielded: bool,
    /// The numbers of the inbox events that the child was given in the middle of the turn, and has read.
    pub read: Vec<i64>,
    pub usage: Option<TokenUsage>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum TurnExit {
    #[default]
    Success,
    Failed(String),
    /// A signal killed the child.
    Crashed(String),
    /// The supervisor died, so nobody saw how the child ended.
    SupervisorLost,
    /// The supervisor died before it started the child.
    NeverStarted,
}

/// Gives what the turn with this token has produced so far.
pub type ReadTurn<'a> = &'a dyn Fn(&str) -> TurnEnd;

impl TurnEnd {
    pub fn failed(cause: String) -> Self {
        Self {
            exit: TurnExit::Failed(cause),
            ..Self::default()
        }
    }
}

impl Swarm {
    pub fn run(&self, id: &str) -> Option<&EngineRun> {
        self.runs.iter().find(|run| *run.id == *id)
    }

    fn index_of_run(&self, id: &str) -> Result<usize, String> {
        let index = self.runs.iter().position(|run| *run.id == *id);
        index.ok_or_else(|| format!("there is no run {id}"))
    }

    fn index_of_turn(&self, token: &str) -> Result<usize, String> {
        // The prefix is compared first, because making a token allocates.
        let has_token =
            |run: &EngineRun| token.starts_with(&*run.id) && run.token().as_deref() == Some(token);
        let index = self.runs.iter().position(has_token);
        index.ok_or_else(|| "the turn that made this call has ended".into())
    }

    /// Queues a run. `caller` is the token of the turn that spawns it, if the parent is a run.
    /// `siblings` is the number of the parent's unfinished children.
    pub fn spawn(
        &mut self,
        run: EngineRun,
        caller: Option<&str>,
        siblings: u32,
    ) -> Result<(), String> {
        let parent = caller.map(|token| self.index_of_turn(token)).transpose()?;
        let limits = run.limits;
        if run.ancestors.len() > limits.depth as usize {
            return Err(format!(
                "a run at depth {} may not spawn (engine.max_depth)",
                limits.depth
            ));
        }
        if siblings >= limits.children {
            return Err(format!(
                "a session may have {} unfinished children, and this would be more (engine.max_children)",
                limits.children
            ));
        }
        // The parent's turn then ends in a pause, because the parent expects this run's result.
        if let Some(parent) = parent
            && let RunPhase::Running(turn) = &mut self.runs[parent].phase
        {
            turn.spawned |= run.mode != ResultMode::Quiet;
        }
        self.runs.push(run);
        Ok(())
    }

    /// Records a `sessions_yield`, which takes effect when the turn ends.
    pub fn yield_turn(&mut self, token: &str, message: &str) -> Result<(), String> {
        let index = self.index_of_turn(token)?;
        if let RunPhase::Running(turn) = &mut self.runs[index].phase {
            turn.yielded = Some(message.into());
        }
        Ok(())
    }

    /// Records a `structured_output` call. A late call corrects a run that failed without one.
    pub fn submit(
        &mut self,
        id: &str,
        value: Value,
        exact_json: Option<String>,
    ) -> Result<(), String> {
        let index = self.index_of_run(id)?;
        let run = &mut self.runs[index];
        let schema = run.schema().ok_or("this run has no outputSchema")?;
        if !is_within_depth_limit(&value) {
            return Err(format!("result nests deeper than {MAX_DEPTH} levels"));
        }
        admission::validate(schema, &value).map_err(|error| {
            format!("result does not fit the outputSchema: {error}. Correct it and call again")
        })?;
        match &run.structured {
            Some(recorded) if *recorded == value && run.structured_json == exact_json => {
                return Ok(());
            }
            Some(_) => return Err("a result is already recorded for this run".into()),
            None => {}
        }
        // Only a run that failed for lack of this call may still make the call.
        if let Some(end) = run.end()
            && end.schema_error.is_none()
        {
            return Err(format!("this run has ended ({})", end.status.word()));
        }
        run.structured = Some(value);
        run.structured_json = exact_json;
        if run.is_finished() {
            self.finish(index, Outcome::Ok);
        }
        Ok(())
    }

    /// Posts a message. A finished run gets another turn for it, unless its result is final.
    pub fn send(&mut self, from: &Id, to: &Id, message: &str) -> Result<PostedEvent, String> {
        if self.inboxes.of(to).count() >= MAX_UNREAD {
            return Err(format!("{MAX_UNREAD} events already wait for that session"));
        }
        if let Some(id) = run_id_of_session(to) {
            self.reopen_if_finished(id)?;
        }
        let kind = InboxEventKind::Message;
        Ok(self.post(NewEvent {
            session: to.clone(),
            kind,
            from: None,
            text: json!({"kind": kind, "from": from, "message": message}).to_string(),
            context_key: "sessions-send".into(),
            sender: from.clone(),
        }))
    }

    fn reopen_if_finished(&mut self, id: &str) -> Result<(), String> {
        let index = self.index_of_run(id)?;
        let run = &mut self.runs[index];
        let Some(end) = run.end() else {
            return Ok(());
        };
        if run.is_collector() {
            return Err("that collector has finished, and its result is final".into());
        }
        if end.outcome == Outcome::Killed {
            return Err("that run was killed".into());
        }
        queue_again(run);
        // A first turn would be given the task, and not the inbox.
        run.turns = run.turns.max(1);
        Ok(())
    }

    /// Queues a run that did not succeed, to do its task again from the start. It keeps its id, so
    /// whoever waits for it or for its group gets the new result.
    pub fn retry(&mut self, id: &str) -> Result<(), String> {
        let index = self.index_of_run(id)?;
        let run = &mut self.runs[index];
        match run.end() {
            None => return Err("it has not finished".into()),
            Some(end) if end.status == CollectedStatus::Done => {
                return Err("it has already succeeded".into());
            }
            Some(_) => {}
        }
        queue_again(run);
        run.turns = 0;
        run.result = ResultText::default();
        run.structured = None;
        run.structured_json = None;
        run.retries += 1;
        run.cost_before_retry = run.usage.unwrap_or_default().cost_usd;
        Ok(())
    }

    fn unfinished_run_in(&self, session: &str) -> Option<&EngineRun> {
        let run = self.run(run_id_of_session(session)?);
        run.filter(|run| !run.is_finished())
    }

    /// Puts the event in its inbox. A child that can take input during its turn is given the event at once.
    fn post(&mut self, event: NewEvent) -> PostedEvent {
        let receiver = self.unfinished_run_in(&event.session);
        let accepts_steering = receiver.is_some_and(EngineRun::accepts_steering);
        self.inboxes.post(event, accepts_steering, self.now)
    }

    fn has_message(&self, session: &str) -> bool {
        let mut events = self.inboxes.of(session);
        events.any(|event| event.kind == InboxEventKind::Message)
    }

    /// Whether a result may still be announced to this session.
    fn expects_announcement(&self, session: &str) -> bool {
        self.runs.iter().any(|run| {
            run.mode == ResultMode::Announce && !run.is_finished() && run.is_under(session)
        })
    }

    fn has_unfinished_collector(&self, session: &str) -> bool {
        let mut collectors = self.runs.iter().filter(|run| run.is_collector());
        collectors.any(|run| !run.is_finished() && run.parent() == session)
    }
}

/// The run's timeout and its count of crashes start anew.
fn queue_again(run: &mut EngineRun) {
    run.phase = RunPhase::Queued;
    run.started_at = None;
    run.started_uptime = None;
    run.crashes = 0;
}
