//! Pairs tool calls with their results.

use super::event::{AgentEvent, EventKind, ResultEvent};
use crate::support::clock::Millis;

/// No model makes more calls in one reply. Further ones are not followed.
const MAX_OPEN_CALLS: usize = 1000;

/// The calls of the model's latest reply that have no result yet, oldest first.
pub struct OpenCalls<Call> {
    reply_id: Option<String>,
    calls: Vec<(Option<String>, Call)>,
    last_call_at: Option<Millis>,
    /// The worst exit code of the commands that the only open call has run.
    exit_code: Option<i32>,
}

impl<Call> Default for OpenCalls<Call> {
    fn default() -> Self {
        Self {
            reply_id: None,
            calls: Vec::new(),
            last_call_at: None,
            exit_code: None,
        }
    }
}

impl<Call> OpenCalls<Call> {
    pub fn iter(&self) -> impl Iterator<Item = &Call> {
        self.calls.iter().map(|(_, call)| call)
    }

    /// If this id begins a new reply, returns the calls that the previous reply left open.
    pub fn begin_reply(&mut self, id: Option<String>) -> Option<Vec<Call>> {
        if id.is_some() && id == self.reply_id {
            return None;
        }
        self.reply_id = id;
        Some(self.calls.drain(..).map(|(_, call)| call).collect())
    }

    /// Gives a result the exit code of its call's commands. Call this first, with every event.
    pub fn join_exit_code(&mut self, event: &mut AgentEvent) {
        match &mut event.kind {
            EventKind::Call(_) => (self.last_call_at, self.exit_code) = (event.at, None),
            // An older command was left in the background by an earlier call.
            EventKind::CommandExited {
                started_at,
                exit_code,
            } if self.calls.len() == 1 && *started_at >= self.last_call_at => {
                self.exit_code = (self.exit_code.filter(|&code| code != 0)).or(Some(*exit_code));
            }
            EventKind::CallResult(result) => {
                result.exit_code = result.exit_code.or(self.exit_code.take());
            }
            _ => {}
        }
    }

    pub fn open(&mut self, id: Option<String>, call: Call) {
        if self.calls.len() < MAX_OPEN_CALLS {
            self.calls.push((id, call));
        }
    }

    /// Removes the call that the result answers. Without ids, that is the oldest.
    pub fn close(&mut self, result: &ResultEvent) -> Option<Call> {
        let position = self.calls.iter().position(|(id, _)| {
            id.is_none() || result.call_id.is_none() || *id == result.call_id
        })?;
        Some(self.calls.remove(position).1)
    }
}
