//! A run's turn files as the stream of events that all runtimes share.

use std::path::Path;

use anyhow::Result;

use super::state::run::{EngineRun, TokenUsage};
use super::turn_file::{self, OutputKind, OutputLine, TurnLine};
use crate::support::hash::hash;
use crate::transcript::lines::LineFile;
use crate::transcript::{
    self, AgentEvent, CallEvent, EventKind, Events, ReplyUsage, ResultEvent, Tokens, Wanted, claude,
};

pub fn open(dir: &Path, run: EngineRun) -> Result<Option<Events<'static>>> {
    let mut parts = Vec::new();
    for start in 1..=run.starts {
        let token = run.token_of(start);
        let Some(file) = LineFile::open(&turn_file::path(dir, &token))? else {
            return Ok(None);
        };
        let turn = TurnDecoder {
            is_running: run.token().as_ref() == Some(&token),
            token,
            run: run.clone(),
        };
        parts.push(
            file.into_events(move |line: &[u8], wanted, events: &mut _| {
                turn.decode(line, wanted, events);
                Ok(())
            }),
        );
    }
    Ok(transcript::join(parts))
}

struct TurnDecoder {
    token: String,
    is_running: bool,
    run: EngineRun,
}

impl TurnDecoder {
    /// A line that cannot be decoded is skipped, because a full disk can leave one.
    fn decode(&self, line: &[u8], wanted: Wanted, events: &mut Vec<AgentEvent>) {
        let is_command = !self.run.is_claude;
        if is_command && wanted == Wanted::Usage {
            return;
        }
        let mut add = |at, kind| events.push(AgentEvent { at, kind });
        match serde_json::from_slice(line) {
            Ok(TurnLine::Starting) => add(None, EventKind::Reply { id: None }),
            Ok(TurnLine::Output(output)) => add(output.at, output_event(output, is_command)),
            Ok(TurnLine::Reply { model, context }) => {
                add(None, EventKind::Reply { id: None });
                add(None, EventKind::Context { model, context });
            }
            Ok(TurnLine::SubagentWorks { at }) => add(Some(at), EventKind::Progress),
            Ok(TurnLine::Usage(usage)) => self.usage_events(usage, add),
            Ok(TurnLine::Ended(end)) => {
                if let Some(usage) = end.usage {
                    self.usage_events(usage, add);
                }
            }
            _ => {}
        }
    }

    fn usage_events<At>(&self, usage: TokenUsage, mut add: impl FnMut(Option<At>, EventKind)) {
        let reply = ReplyUsage {
            reply_id: Some(self.token.clone()),
            tokens: Tokens {
                input: usage.input_tokens,
                cache_read: usage.cache_read_tokens,
                cache_write: usage.cache_write_tokens,
                output: usage.output_tokens,
                ..Tokens::default()
            },
            is_sum: true,
            ..ReplyUsage::default()
        };
        add(None, EventKind::Usage(reply));
        // The run's own sum already has the cost of each turn that has ended.
        let total = self.run.usage_with(self.is_running.then_some(usage));
        let cost = total.unwrap_or(usage).cost_usd;
        if cost > 0.0 {
            add(None, EventKind::CostSoFar(cost));
        }
    }
}

fn output_event(output: OutputLine, is_command: bool) -> EventKind {
    let left_out = output.digest.as_ref().map_or(0, hash);
    match output.kind {
        OutputKind::Stdout | OutputKind::Stderr if is_command => EventKind::Output {
            stream: output.kind.into(),
            text: output.text,
        },
        // The engine's notes say where a command's log has a gap, so they are part of that log.
        OutputKind::System if is_command => EventKind::Output {
            stream: OutputKind::Stderr.into(),
            text: format!("unstrand: {}", output.text),
        },
        OutputKind::Stdout | OutputKind::Stderr | OutputKind::System => {
            EventKind::Notice(output.text)
        }
        OutputKind::User => EventKind::Prompt(output.text),
        OutputKind::Assistant => EventKind::Text(output.text),
        OutputKind::Call => {
            let (tool, arguments) = output.text.split_once(' ').unwrap_or((&output.text, ""));
            EventKind::Call(claude::with_purpose(CallEvent {
                id: output.call_id.clone(),
                tool: tool.into(),
                arguments: arguments.into(),
                left_out,
                ..CallEvent::default()
            }))
        }
        OutputKind::Result => EventKind::CallResult(claude::with_exit_code(ResultEvent {
            call_id: output.call_id,
            text: output.text,
            left_out,
            is_error: output.is_error,
            ..ResultEvent::default()
        })),
    }
}
