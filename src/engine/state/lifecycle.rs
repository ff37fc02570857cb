//! The engine's state machine, over the runs under one outside parent.
//!
//! A transition is any number of calls followed by [`Swarm::advance`]. It need not be given every
//! run. It needs those that it names, every unfinished one that has ever started, and the first
//! `limits.concurrent` of each lane's queue; [`Swarm::stop`] needs the whole queue.

#[cfg(test)]
pub mod histories;
#[cfg(test)]
mod properties;
mod schedule;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::inbox::{Dispatch, Kind, Letter, Mailbox};
use super::run::{Job, MAX_DEPTH, Mode, Phase, Said, is_shallow, run_of};
use crate::model::admission::{self, Admission, Collected, CollectedStatus, Output};
use crate::model::detail::Usage;
use crate::model::{Ending, Execution, Id, Outcome, Run};
use crate::support::clock::Millis;

/// How often a turn is started again after a crash, before its run fails.
const RESTARTS: u32 = 5;
/// How many events may wait for one session before `sessions_send` is refused.
const MAX_UNREAD: usize = 1000;

#[derive(Clone, Debug, Default)]
pub struct Swarm {
    pub now: Millis,
    /// In the order of spawning.
    pub jobs: Vec<Job>,
    pub mailbox: Mailbox,
    /// The tokens of turns whose processes must now be ended.
    pub stopped: Vec<String>,
}

/// How a turn ended.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TurnEnd {
    pub exit: Exit,
    pub said: Said,
    /// It called `sessions_yield`, as seen in its output.
    pub yielded: bool,
    /// The events steered into it that it read.
    pub read: Vec<i64>,
    pub usage: Option<Usage>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Exit {
    #[default]
    Well,
    Failed(String),
    /// The child died of a signal.
    Crashed(String),
    /// Its supervisor died, so nobody saw how it ended.
    Lost,
    /// Its supervisor died before starting the child.
    NeverBegan,
}

impl Swarm {
    pub fn job(&self, id: &str) -> Option<&Job> {
        self.jobs.iter().find(|job| *job.id == *id)
    }

    fn index(&self, id: &str) -> Result<usize, String> {
        let index = self.jobs.iter().position(|job| *job.id == *id);
        index.ok_or_else(|| format!("there is no run {id}"))
    }

    fn executing(&self, token: &str) -> Result<usize, String> {
        let current =
            |job: &Job| token.starts_with(&*job.id) && job.token().as_deref() == Some(token);
        let index = self.jobs.iter().position(current);
        index.ok_or_else(|| "the turn that made this call has ended".into())
    }

    /// Queues a run. `by` is the calling turn, if any; `siblings` counts its unfinished children.
    pub fn spawn(&mut self, job: Job, by: Option<&str>, siblings: u32) -> Result<(), String> {
        let parent = by.map(|token| self.executing(token)).transpose()?;
        let limits = job.limits;
        if job.lineage.len() > limits.depth as usize {
            return Err(format!(
                "a run at depth {} may not spawn (engine.max_depth)",
                limits.depth
            ));
        }
        if siblings >= limits.children {
            return Err(format!(
                "this session already has {siblings} unfinished children (engine.max_children)"
            ));
        }
        if let Some(Phase::Running(turn)) = parent.map(|index| &mut self.jobs[index].phase) {
            turn.spawned |= job.mode != Mode::Quiet;
        }
        self.jobs.push(job);
        Ok(())
    }

    /// Notes a `sessions_yield`. It takes effect when the turn ends.
    pub fn yield_turn(&mut self, token: &str, message: &str) -> Result<(), String> {
        let index = self.executing(token)?;
        if let Phase::Running(turn) = &mut self.jobs[index].phase {
            turn.yielded = Some(message.into());
        }
        Ok(())
    }

    /// Takes a `structured_output` call, even one that arrives after its run failed for want of it.
    pub fn submit(&mut self, id: &str, value: Value) -> Result<(), String> {
        let index = self.index(id)?;
        let job = &mut self.jobs[index];
        let schema = job.schema().ok_or("this run has no outputSchema")?;
        if !is_shallow(&value) {
            return Err(format!("result nests deeper than {MAX_DEPTH} levels"));
        }
        admission::validate(schema, &value).map_err(|error| {
            format!("result does not fit the outputSchema: {error}. Correct it and call again")
        })?;
        match (job.structured(), job.finish()) {
            (Some(kept), _) if *kept == value => return Ok(()),
            (Some(_), _) => return Err("a result is already recorded for this run".into()),
            (_, Some(finish)) if finish.schema_error.is_none() => {
                return Err(format!("this run has ended ({})", finish.status.word()));
            }
            _ => job.structured = Some([value]),
        }
        if job.finish().is_some() {
            self.finish(index, Outcome::Ok, false);
        }
        Ok(())
    }

    /// Posts a message. A finished run takes another turn for it, unless its record is final.
    pub fn send(&mut self, from: &Id, to: &Id, message: &str) -> Result<Dispatch, String> {
        if self.mailbox.of(to).count() >= MAX_UNREAD {
            return Err(format!("{MAX_UNREAD} events already wait for that session"));
        }
        if let Some(id) = run_of(to) {
            let index = self.index(id)?;
            let job = &mut self.jobs[index];
            match job.finish() {
                Some(_) if job.is_collector() => {
                    return Err("that collector has finished, and its record is final".into());
                }
                Some(finish) if finish.outcome == Outcome::Killed => {
                    return Err("that run was killed".into());
                }
                Some(_) => {
                    (job.phase, job.started_at) = (Phase::Queued, None);
                    (job.turns, job.crashes) = (job.turns.max(1), 0);
                }
                None => {}
            }
        }
        Ok(self.post(Letter {
            session: to.clone(),
            kind: Kind::Message,
            from: None,
            text: json!({"kind": Kind::Message, "from": from, "message": message}).to_string(),
            context_key: "sessions-send".into(),
            delivery_context: from.clone(),
        }))
    }

    /// Ends a turn. An ending that comes late, as after a kill, changes nothing.
    pub fn end_turn(&mut self, token: &str, end: TurnEnd) {
        let Ok(index) = self.executing(token) else {
            return;
        };
        let job = &mut self.jobs[index];
        let (session, turn) = (job.session(), job.turn().cloned().unwrap_or_default());
        let yielded = end.yielded || turn.yielded.is_some();
        let silent = end.said.text.trim().is_empty();
        match turn.yielded {
            Some(message) if silent => job.said = message.as_str().into(),
            // A turn that fails must not erase what an earlier one said.
            _ if silent && end.exit != Exit::Well => {}
            _ => job.said = end.said,
        }
        if let Some(usage) = end.usage {
            let total = job.usage.get_or_insert_default();
            total.input_tokens += usage.input_tokens;
            total.output_tokens += usage.output_tokens;
            // The CLI reports the cost of the whole session so far.
            total.cost_usd = total.cost_usd.max(usage.cost_usd);
        }
        let answered = yielded || job.structured.is_some();
        // A first turn may have done half of its task, so only a later one is run again.
        let (cause, again) = match end.exit {
            Exit::Well => return self.turn_went_well(index, yielded, turn.spawned, &end.read),
            Exit::Lost if answered => {
                return self.turn_went_well(index, yielded, turn.spawned, &end.read);
            }
            Exit::Failed(cause) => (cause, false),
            Exit::Crashed(cause) => (cause, job.turns > 0),
            Exit::Lost => (
                "ended without a result: its supervisor died (supervisor-lost)".into(),
                job.turns > 0,
            ),
            Exit::NeverBegan => ("its supervisor died at every start".into(), true),
        };
        job.crashes += 1;
        if again && job.crashes <= RESTARTS {
            job.phase = Phase::Queued;
            self.mailbox.release(&session);
        } else {
            self.finish(index, Outcome::Error(Some(cause.into())), true);
        }
    }

    fn turn_went_well(&mut self, index: usize, yielded: bool, spawned: bool, read: &[i64]) {
        let session = self.jobs[index].session();
        self.mailbox.acknowledge(&session, read);
        let job = &mut self.jobs[index];
        (job.turns, job.crashes) = (job.turns + 1, 0);
        let job = &self.jobs[index];
        let goes_on = if job.is_collector() {
            !yielded && job.structured.is_none() && self.has_message(&session)
        } else {
            self.mailbox.of(&session).next().is_some()
                || self.awaits(&session, yielded)
                || (yielded && spawned)
        };
        if goes_on {
            self.jobs[index].phase = Phase::Paused { since: self.now };
        } else {
            self.finish(index, Outcome::Ok, true);
        }
    }

    /// Ends a run and everything under it, keeping what each had `said`. Gives how many it ended.
    pub fn stop(&mut self, id: &str, outcome: Outcome, said: &dyn Fn(&str) -> Said) -> usize {
        let Ok(target) = self.index(id) else { return 0 };
        let session = self.jobs[target].session();
        let doomed: Vec<_> = (target..self.jobs.len())
            .filter(|&index| index == target || self.jobs[index].is_under(&session))
            .filter(|&index| self.jobs[index].finish().is_none())
            .collect();
        for &index in &doomed {
            if let Some(token) = self.jobs[index].token() {
                self.jobs[index].said = said(&token);
                self.stopped.push(token);
            }
            // One announcement speaks for the whole subtree.
            match index == target {
                true => self.finish(index, outcome.clone(), true),
                false => self.finish(index, Outcome::Killed, doomed[0] != target),
            }
        }
        doomed.len()
    }

    /// Stops the runs whose time is up.
    pub fn expire(&mut self, said: &dyn Fn(&str) -> Said) {
        let now = self.now;
        let overdue = |job: &&Job| job.deadline().is_some_and(|deadline| deadline <= now);
        while let Some(id) = self.jobs.iter().find(overdue).map(|job| job.id.clone()) {
            self.stop(&id, Outcome::Timeout, said);
        }
    }

    /// The operator's admit: ends a run well with this answer, or replaces a failure with it.
    pub fn force_admit(&mut self, id: &str, answer: &str) -> Result<(), String> {
        let index = self.index(id)?;
        let job = &mut self.jobs[index];
        if job
            .finish()
            .is_some_and(|finish| finish.status == CollectedStatus::Done)
        {
            return Err("it has already finished well".into());
        }
        if let Some(schema) = job.schema() {
            job.structured = Some([admission::parse_answer(schema, answer)?]);
        }
        job.said = answer.into();
        self.stopped.extend(job.token());
        self.finish(index, Outcome::Ok, true);
        Ok(())
    }

    /// The only way into `Phase::Finished`: the end and its admission are one step.
    fn finish(&mut self, index: usize, outcome: Outcome, announce: bool) {
        let (now, job) = (self.now, &mut self.jobs[index]);
        let ended = Run {
            execution: Execution::Ended(Ending {
                started_at: job.started_at,
                ended_at: now,
                outcome: outcome.clone(),
            }),
            ..job.project()
        };
        let output = Output {
            text: Some(job.said.text.as_str()).filter(|text| !text.is_empty()),
            structured: job.structured(),
            schema: job.schema(),
        };
        let (record, owed): (Collected, _) = match admission::admit(&ended, output) {
            Admission::Collected(record) => (record, false),
            other => (
                admission::collect(&outcome, output),
                other == Admission::Announced,
            ),
        };
        job.record(now, outcome, record);

        let job = &self.jobs[index];
        let (session, heir) = (job.session(), self.heir(job));
        let completion = job.completion().filter(|_| owed && announce);
        let letter = completion.map(|mut completion| {
            completion["kind"] = json!(Kind::Completion);
            Letter {
                session: heir.clone(),
                kind: Kind::Completion,
                from: Some(job.id.clone()),
                text: completion.to_string(),
                context_key: format!("subagent-announce:{}", job.token_of(job.starts)),
                delivery_context: session.clone(),
            }
        });
        let unread = self.mailbox.bequeath(&session, &heir);
        let path = letter.map(|letter| self.post(letter).path);
        if let Phase::Finished(finish) = &mut self.jobs[index].phase {
            (finish.path, finish.unread) = (path, unread);
        }
    }

    fn unfinished(&self, session: &str) -> Option<&Job> {
        self.job(run_of(session)?)
            .filter(|job| job.finish().is_none())
    }

    /// Who hears of a run: its requester or, once that has finished, the nearest session above.
    fn heir(&self, job: &Job) -> Id {
        let mut above = job.lineage.iter().rev();
        let listening = above.find(|session| self.unfinished(session).is_some());
        listening.cloned().unwrap_or_else(|| job.root())
    }

    fn post(&mut self, letter: Letter) -> Dispatch {
        let streaming = self
            .unfinished(&letter.session)
            .is_some_and(Job::is_streaming);
        self.mailbox.post(letter, streaming, self.now)
    }

    fn has_message(&self, session: &str) -> bool {
        self.mailbox.of(session).any(|it| it.kind == Kind::Message)
    }

    /// Whether a completion is still to come to a session, or with `collectors`, a record for it.
    fn awaits(&self, session: &str, collectors: bool) -> bool {
        let unfinished = self.jobs.iter().filter(|job| job.finish().is_none());
        unfinished.into_iter().any(|job| match job.mode {
            Mode::Announce => job.is_under(session),
            Mode::Collect { .. } => collectors && job.requester() == session,
            Mode::Quiet => false,
        })
    }
}
