//! How the last turn of a run or a session went: whether it gave an answer, and whether it could spawn.

use std::ops::ControlFlow;

use anyhow::Result;

use super::arguments::one_line;
use super::event::{AgentEvent, EventKind};
use super::open_calls::OpenCalls;
use super::stream::{EventStream, Wanted};
use crate::model::activity::{Incomplete, LastTurn, RefusedSpawns};

const SPAWN_TOOLS: [&str; 5] = [
    "sessions_spawn",
    "spawn_agent",
    "delegate_task",
    "Agent",
    "Task",
];
/// A run that calls one of these can give its answer in that call.
const ANSWER_TOOLS: [&str; 6] = [
    "structured_output",
    "StructuredOutput",
    YIELD_TOOL,
    "message",
    "send_message",
    "SendMessage",
];
const YIELD_TOOL: &str = "sessions_yield";

/// Looks at the last `records` records. What cannot be read shows no fault.
pub fn read(events: &dyn EventStream, records: usize, has_result: bool) -> Result<LastTurn> {
    let mut reader = TurnReader::default();
    let start = events.tail_start(records)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        reader.add(event);
        ControlFlow::Continue(())
    })?;
    Ok(LastTurn {
        incomplete: reader.incomplete(has_result),
        refused_spawns: reader.refused_spawns,
    })
}

#[derive(Default)]
struct TurnReader {
    /// Each open call says whether it is a spawn.
    open: OpenCalls<bool>,
    /// `None` if the model has not replied since the last prompt.
    reply: Option<LastReply>,
    turn_has_text: bool,
    turn_has_answer_call: bool,
    refused_spawns: Option<RefusedSpawns>,
}

#[derive(Default)]
struct LastReply {
    has_text: bool,
    has_call: bool,
    is_cut: bool,
}

impl TurnReader {
    fn add(&mut self, event: AgentEvent) {
        match event.kind {
            EventKind::Unreadable(_) => *self = Self::default(),
            EventKind::Prompt(_) => {
                self.reply = None;
                self.turn_has_text = false;
                self.turn_has_answer_call = false;
                if let Some(refused) = &mut self.refused_spawns {
                    refused.has_yielded = false;
                }
            }
            // The engine marks the start of a command's turn as a reply, but gives that no time.
            EventKind::Reply { id } => {
                let is_new = self.open.begin_reply(id).is_some();
                if is_new {
                    self.reply = event.at.map(|_| LastReply::default());
                }
            }
            EventKind::Text(text) if !text.trim().is_empty() => {
                self.reply.get_or_insert_default().has_text = true;
                self.turn_has_text = true;
            }
            EventKind::TokenLimit => self.reply.get_or_insert_default().is_cut = true,
            EventKind::Call(call) => {
                self.reply.get_or_insert_default().has_call = true;
                self.turn_has_answer_call |= ANSWER_TOOLS.contains(&call.tool.as_str());
                if let Some(refused) = &mut self.refused_spawns {
                    refused.has_yielded = call.tool == YIELD_TOOL;
                }
                self.open
                    .open(call.id, SPAWN_TOOLS.contains(&call.tool.as_str()));
            }
            EventKind::CallResult(result) if self.open.close(&result) == Some(true) => {
                let earlier = self.refused_spawns.take().map_or(0, |known| known.count);
                self.refused_spawns = result.has_failed().then(|| RefusedSpawns {
                    count: earlier + 1,
                    error: one_line(&result.text).unwrap_or_default(),
                    at: event.at.unwrap_or(0),
                    has_yielded: false,
                });
            }
            _ => {}
        }
    }

    fn incomplete(&self, has_result: bool) -> Option<Incomplete> {
        let reply = self.reply.as_ref().filter(|_| !self.turn_has_answer_call)?;
        if reply.is_cut {
            Some(Incomplete::TokenLimit)
        } else if reply.has_text {
            None
        } else if !has_result {
            Some(Incomplete::NoAnswer)
        } else {
            // A run that stopped in a call may have been given its result by an operator.
            (!self.turn_has_text && !reply.has_call).then_some(Incomplete::MadeUp)
        }
    }
}
