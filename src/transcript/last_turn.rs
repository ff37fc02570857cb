//! How the last turn of a run or a session went: whether it gave an answer, and whether it could spawn.

use std::ops::ControlFlow;

use anyhow::Result;

use super::arguments::one_line;
use super::event::{AgentEvent, CallEvent, EventKind, ResultEvent};
use super::open_calls::OpenCalls;
use super::stream::{EventStream, Wanted};
use crate::model::activity::{Incomplete, LastTurn, RefusedSpawns};
use crate::support::clock::Millis;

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
pub fn read(events: &dyn EventStream, records: usize, result_bytes: usize) -> Result<LastTurn> {
    let mut reader = TurnReader::default();
    let start = events.tail_start(records)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        reader.add(event);
        ControlFlow::Continue(())
    })?;
    Ok(LastTurn {
        incomplete: reader.incomplete(result_bytes),
        refused_spawns: reader.refused_spawns,
    })
}

#[derive(Default)]
struct TurnReader {
    open: OpenCalls<CallKind>,
    /// `None` if the model has not replied since the last prompt.
    reply: Option<LastReply>,
    turn_has_text: bool,
    turn_has_answer_call: bool,
    refused_spawns: Option<RefusedSpawns>,
}

#[derive(Default)]
struct LastReply {
    text_bytes: usize,
    /// The reply goes on with a text that the reply before it could not finish.
    is_continuation: bool,
    has_call: bool,
    is_cut: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum CallKind {
    Spawn,
    /// The tool marks no failure. It answers a spawn that worked in JSON, and any other in words.
    SpawnWithJsonReply,
    Other,
}

impl CallKind {
    fn of(call: &CallEvent) -> Self {
        // A tool of an MCP server has the server's name before its own.
        match call.tool.rsplit("__").next().unwrap_or_default() {
            "spawn_agent" => Self::SpawnWithJsonReply,
            "sessions_spawn" | "delegate_task" | "Agent" | "Task" => Self::Spawn,
            "exec" if call.arguments.contains("__spawn_agent(") => Self::Spawn,
            _ => Self::Other,
        }
    }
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
                    let earlier = self.reply.take().unwrap_or_default();
                    self.reply = event.at.map(|_| LastReply {
                        is_continuation: earlier.is_cut
                            && earlier.text_bytes > 0
                            && !earlier.has_call,
                        ..LastReply::default()
                    });
                }
            }
            EventKind::Text(text) if !text.trim().is_empty() => {
                self.reply.get_or_insert_default().text_bytes += text.len();
                self.turn_has_text = true;
            }
            EventKind::TokenLimit => self.reply.get_or_insert_default().is_cut = true,
            EventKind::Call(call) => {
                self.reply.get_or_insert_default().has_call = true;
                self.turn_has_answer_call |= ANSWER_TOOLS.contains(&call.tool.as_str());
                if let Some(refused) = &mut self.refused_spawns {
                    refused.has_yielded = call.tool == YIELD_TOOL;
                }
                let kind = CallKind::of(&call);
                self.open.open(call.id, kind);
            }
            EventKind::CallResult(result) => self.add_result(&result, event.at.unwrap_or(0)),
            _ => {}
        }
    }

    fn add_result(&mut self, result: &ResultEvent, at: Millis) {
        let is_refused = match self.open.close(result) {
            Some(CallKind::Spawn) => result.has_failed(),
            Some(CallKind::SpawnWithJsonReply) => !result.text.trim_start().starts_with('{'),
            Some(CallKind::Other) | None => return,
        };
        let earlier = self.refused_spawns.take().map_or(0, |known| known.count);
        self.refused_spawns = is_refused.then(|| RefusedSpawns {
            count: earlier + 1,
            error: one_line(&result.text).unwrap_or_default(),
            at,
            has_yielded: false,
        });
    }

    fn incomplete(&self, result_bytes: usize) -> Option<Incomplete> {
        let reply = self.reply.as_ref().filter(|_| !self.turn_has_answer_call)?;
        let lacks_first_part = reply.is_continuation && result_bytes <= reply.text_bytes;
        if reply.is_cut || lacks_first_part {
            Some(Incomplete::TokenLimit)
        } else if reply.text_bytes > 0 {
            None
        } else if result_bytes == 0 {
            Some(Incomplete::NoAnswer)
        } else {
            // A run that stopped in a call may have been given its result by an operator.
            (!self.turn_has_text && !reply.has_call).then_some(Incomplete::MadeUp)
        }
    }
}
