//! Whether a session or a sub-agent runs, and else how it stopped.

use std::path::Path;

use super::evidence::ParentEvidence;
use super::family::{HomeFiles, SubAgent};
use super::file::TranscriptFile;
use super::head_and_tail::{TranscriptState, TranscriptTail};
use super::line::Stopper;
use super::mail::News;
use super::registry::{self, ProcessState, SessionProcess};
use crate::model::{Ending, Execution, Outcome};
use crate::support::clock::Millis;

/// Claude Code records no error for a sub-agent that it has stopped itself.
const STOPPED_IN_WORK: &str = "it was stopped before it had answered, as by a limit on its turns";

/// A sub-agent whose transcript can be read.
pub struct AgentState<'a> {
    pub root: &'a Path,
    pub home: &'a HomeFiles,
    pub agent: &'a SubAgent<'a>,
    pub tail: &'a TranscriptTail,
    pub evidence: &'a ParentEvidence<'a>,
    /// One of its own children has not been reported to anyone.
    pub has_open_child: bool,
}

/// Whether this process wrote the last lines. One that resumed the session later runs nothing of that.
pub fn is_executed_by(process: Option<&SessionProcess>, tail: &TranscriptTail) -> bool {
    process.is_some_and(|process| tail.last_at.is_none_or(|at| at >= process.started_at))
}

impl AgentState<'_> {
    pub fn execution(&self) -> Execution {
        let evidence = self.evidence;
        match &self.tail.turn {
            TranscriptState::Answered => self.after_answer(),
            TranscriptState::Failed(error) => self.ended(Outcome::Error(Some(error.clone()))),
            TranscriptState::Stopped(Stopper::Hook) => self.ended(Outcome::Killed),
            _ if evidence.has(News::Killed) => self.ended(Outcome::Killed),
            _ if evidence.has(News::Unfinished) && !self.goes_on() => self.interrupted(),
            TranscriptState::Stopped(Stopper::Person) if self.was_moved() => {
                match self.home.process_of(self.agent) {
                    Some(_) => self.running(),
                    None => self.after_process_ended(),
                }
            }
            TranscriptState::Stopped(Stopper::Person) => self.ended(Outcome::Killed),
            _ if evidence.said(News::Failed).is_some() => {
                self.ended(Outcome::Error(Some(STOPPED_IN_WORK.into())))
            }
            TranscriptState::Stopped(Stopper::Program) => self.interrupted(),
            // An agent that has used up its turns ends with no answer. A teammate writes at any time.
            _ if self.agent.teammate.is_none() && self.is_said_to_be_done() => {
                self.ended(Outcome::Ok)
            }
            _ if evidence.has(News::Idle) => self.ended(Outcome::Ok),
            _ if self.has_process() => self.running(),
            _ => self.after_process_ended(),
        }
    }

    fn after_answer(&self) -> Execution {
        let evidence = self.evidence;
        let is_parked = evidence.has(News::Parked) && !self.is_said_to_be_done();
        let is_waiting_lead =
            self.has_open_child && !self.is_said_to_be_done() && self.agent.teammate.is_none();
        if evidence.has(News::Killed) && !self.is_said_to_be_done() {
            self.ended(Outcome::Killed)
        } else if !is_parked && !is_waiting_lead {
            self.ended(Outcome::Ok)
        } else if self.has_process() && !evidence.has(News::Unfinished) {
            Execution::Yielded(self.ending(Outcome::Ok))
        } else {
            self.after_process_ended()
        }
    }

    fn after_process_ended(&self) -> Execution {
        let session = self.agent.last_session();
        let was_closed = |file: &TranscriptFile| file.tail.is_closed;
        let typed = &self.home.typed;
        // Sub-agents outlive `/resume`, and nothing says later which session took them over.
        let resume = typed.resumes.get(session).filter(|resume| resume.is_left);
        let left_at = typed
            .exits
            .get(session)
            .max(resume.map(|resume| &resume.at));
        let has_quit = left_at.copied() >= self.tail.active_at.or(Some(0))
            && self.home.transcript_of(session).is_some_and(was_closed);
        let was_meant = !self.evidence.has(News::Unfinished)
            && (has_quit || registry::was_job_stopped(self.root, session));
        if was_meant {
            self.ended(Outcome::Killed)
        } else {
            self.interrupted()
        }
    }

    fn is_said_to_be_done(&self) -> bool {
        let evidence = self.evidence;
        let ends = [News::Result, News::NoResult, News::Idle];
        ends.into_iter().any(|news| evidence.said(news).is_some())
    }

    /// Whether the agent runs although a resumed session was told that it had not finished. Either
    /// its first process still lives, or a restart has written the results of its open calls.
    fn goes_on(&self) -> bool {
        let said_at = self.evidence.said(News::Unfinished);
        let process = self.home.process_of(self.agent);
        let held_at = self.tail.active_at.max(self.agent.handed_over_by);
        let has_first_process =
            process.is_some_and(|process| Some(process.session_since) <= held_at);
        said_at.is_some()
            && (has_first_process || (self.tail.last_at > said_at && self.has_process()))
    }

    fn has_process(&self) -> bool {
        is_executed_by(self.home.process_of(self.agent), self.tail)
    }

    fn was_moved(&self) -> bool {
        let stopped_at = self.tail.last_at;
        stopped_at.is_some_and(|at| self.home.was_moved_at(self.agent, at))
    }

    fn running(&self) -> Execution {
        Execution::Running {
            started_at: self.agent.created_at(),
        }
    }

    fn interrupted(&self) -> Execution {
        Execution::Interrupted {
            started_at: self.agent.created_at(),
        }
    }

    fn ended(&self, outcome: Outcome) -> Execution {
        Execution::Ended(self.ending(outcome))
    }

    fn ending(&self, outcome: Outcome) -> Ending {
        let started_at = self.agent.created_at();
        // The notice of an agent's end can be on disk before the agent's own last lines are.
        let may_lack_lines =
            self.evidence.has(News::Parked) || self.tail.turn == TranscriptState::Working;
        let said_at = self.evidence.said(News::Result).filter(|_| may_lack_lines);
        Ending {
            started_at: Some(started_at),
            ended_at: self.tail.last_at.max(said_at).unwrap_or(0).max(started_at),
            outcome,
        }
    }
}

pub fn of_session(
    tail: &TranscriptTail,
    process: Option<&SessionProcess>,
    created_at: Millis,
) -> Execution {
    let prompted_at = process.and_then(|process| process.prompted_at);
    let last_at = tail.last_at.or(prompted_at).unwrap_or(created_at);
    let is_in_turn = tail.turn == TranscriptState::Working;
    if let Some(process) = process {
        let is_at_work = process.state != ProcessState::Idle && is_executed_by(Some(process), tail);
        return if is_in_turn && is_at_work {
            let started_at = tail.turn_started_at.unwrap_or(created_at);
            Execution::Running {
                started_at: started_at.max(process.started_at),
            }
        } else {
            Execution::Idle {
                since: last_at.max(process.started_at),
            }
        };
    }
    let outcome = match &tail.turn {
        TranscriptState::Working if tail.continued_in.is_none() => {
            return Execution::Interrupted {
                started_at: created_at,
            };
        }
        TranscriptState::Failed(error) => Outcome::Error(Some(error.clone())),
        _ => Outcome::Ok,
    };
    Execution::Ended(Ending {
        started_at: Some(created_at),
        ended_at: last_at,
        outcome,
    })
}
