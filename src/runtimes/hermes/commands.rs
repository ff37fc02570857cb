//! The processes of the commands that a run has started.

use std::ops::ControlFlow;

use anyhow::Result;
use serde_json::Value;

use super::owners::{HermesProcesses, Ownership};
use super::stream::MessageStream;
use crate::model::Run;
use crate::model::process::RunningCommand;
use crate::source::processes::{self, CommandCalled, CommandPlace, ProgramSign};
use crate::support::clock::Millis;
use crate::transcript::{EventKind, EventStream, Wanted};

/// The script in which Hermes wraps each command has a variable with this name.
const COMMAND_WRAPPER: &str = "__hermes_ec";
/// With this tool, a run waits for a command in the background.
const PROCESS_TOOL: &str = "process";

/// The commands that a live run waits for, or that a stopped run has left running.
pub fn still_running(
    run: &Run,
    stream: &MessageStream,
    owner: Ownership,
) -> Result<Vec<RunningCommand>> {
    let calls = processes::called_commands(stream, |_| false)?;
    let mut found = match owner.process() {
        _ if calls.is_empty() => Vec::new(),
        Some(owner) => processes::find_commands(&calls, &CommandPlace::Under(owner.pid)),
        None => {
            let place = CommandPlace::Orphaned {
                sign: ProgramSign::Wrapper(COMMAND_WRAPPER),
                live_owners: &HermesProcesses::of_all_homes(),
            };
            processes::find_commands(&calls, &place)
        }
    };
    let background = BackgroundCommands::read(stream)?;
    // Ending a command that a live run does not wait for would free nothing.
    let is_wanted = |handle: &String| !run.is_live() || background.awaited.as_ref() == Some(handle);
    let running = background.running.iter();
    found.extend(
        running
            .filter(|(handle, _)| is_wanted(handle))
            .map(|(_, command)| command.clone()),
    );
    Ok(found)
}

#[derive(Default)]
struct BackgroundCommands {
    /// Each command has the handle by which the model names it.
    running: Vec<(String, RunningCommand)>,
    /// The handle that the run's last reply has asked about.
    awaited: Option<String>,
}

impl BackgroundCommands {
    /// The result of a call with `background` has the id of its process.
    fn read(stream: &MessageStream) -> Result<Self> {
        let mut found = Self::default();
        let mut starting: Vec<(Option<String>, CommandCalled)> = Vec::new();
        let mut replies = Vec::new();
        let start = stream.tail_start(processes::SEARCHED_RECORDS)?;
        stream.read(start, Wanted::Everything, &mut |position, event| {
            match (event.kind, event.at) {
                (EventKind::Reply { .. }, _) => found.awaited = None,
                (EventKind::Call(call), Some(at)) => {
                    let arguments = first_value(&call.arguments);
                    if call.tool == PROCESS_TOOL {
                        found.awaited = arguments["session_id"].as_str().map(Into::into);
                    } else if let Some(text) = arguments["command"].as_str()
                        && arguments["background"] == true
                    {
                        let text = text.into();
                        starting.push((
                            call.id,
                            CommandCalled {
                                text,
                                at,
                                result: None,
                            },
                        ));
                    }
                }
                (EventKind::CallResult(result), Some(at)) => {
                    let answered = starting.extract_if(.., |(id, _)| *id == result.call_id);
                    replies.extend(answered.map(|(_, call)| (call, position, at)));
                }
                _ => {}
            }
            ControlFlow::Continue(())
        })?;
        for (call, position, replied_at) in replies {
            // The event has only the command's output.
            let reply = stream.message(position.try_into()?)?;
            let reply = reply
                .map(|message| first_value(&message.text))
                .unwrap_or_default();
            found.running.extend(started(call, &reply, replied_at));
        }
        Ok(found)
    }
}

fn started(
    call: CommandCalled,
    reply: &Value,
    replied_at: Millis,
) -> Option<(String, RunningCommand)> {
    let pid = reply["pid"].as_u64()?.try_into().ok()?;
    let command = RunningCommand {
        process: processes::started_between(pid, call.at, replied_at)?,
        text: call.text,
    };
    Some((reply["session_id"].as_str()?.into(), command))
}

/// Hermes can add a hint after a tool's JSON.
fn first_value(text: &str) -> Value {
    let mut values = serde_json::Deserializer::from_str(text).into_iter();
    values.next().and_then(Result::ok).unwrap_or_default()
}
