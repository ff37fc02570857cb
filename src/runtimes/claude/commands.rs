//! The processes of the commands that a run has started.

use std::ops::ControlFlow;

use anyhow::Result;
use foldhash::HashMap;

use super::rows::RunPlace;
use super::{events, line};
use crate::model::Run;
use crate::model::process::RunningCommand;
use crate::source::processes::{self, CommandCalled, CommandPlace, ProgramSign};
use crate::transcript::{EventKind, EventStream, Wanted};

/// Claude Code gives each command the id of its session in this variable.
pub const SESSION_VARIABLE: &str = "CLAUDE_CODE_SESSION_ID";

/// The commands that a live run waits for, or that a stopped run has left running.
/// `live_owners` are the processes of Claude Code that still run.
pub fn still_running(
    run: &Run,
    place: &RunPlace,
    live_owners: &[u32],
) -> Result<Vec<RunningCommand>> {
    let Some(events) = events::open(&run.session, place)? else {
        return Ok(Vec::new());
    };
    let owner = place.process.as_ref().and_then(|process| process.pid());
    if run.is_live() || run.is_yielded() {
        let calls = if run.is_live() {
            processes::open_commands(&*events)?
        } else {
            called_commands(&*events, |result| result.contains("background"))?
        };
        let under = |pid| processes::find_commands(&calls, &CommandPlace::Under(pid));
        return Ok(owner.map(under).unwrap_or_default());
    }
    // A resumed session writes a result for a call whose command still runs.
    let calls = called_commands(&*events, |_| true)?;
    let mut found = Vec::new();
    for session in &place.sessions {
        let sign = ProgramSign::Variable(&format!("{SESSION_VARIABLE}={session}"));
        let place = CommandPlace::Orphaned { sign, live_owners };
        found.extend(processes::find_commands(&calls, &place));
    }
    Ok(found)
}

/// The commands at the end of a transcript that have no result, or one that `may_go_on` accepts.
fn called_commands(
    events: &dyn EventStream,
    may_go_on: fn(&str) -> bool,
) -> Result<Vec<CommandCalled>> {
    let mut calls = HashMap::default();
    let start = events.tail_start(events::SEARCHED_LINES)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        match event.kind {
            EventKind::Call(call) => {
                if let Some((text, at)) = line::argument(&call, "command").zip(event.at) {
                    calls.insert(call.id, CommandCalled { text, at });
                }
            }
            EventKind::CallResult(result) if !may_go_on(&result.text) => {
                calls.remove(&result.call_id);
            }
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    let mut calls: Vec<CommandCalled> = calls.into_values().collect();
    calls.sort_by_key(|call| call.at);
    Ok(calls)
}
