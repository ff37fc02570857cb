//! The processes of the commands that a run has started.

use std::path::Path;

use anyhow::Result;

use super::events;
use super::rows::RunPlace;
use crate::model::Run;
use crate::model::process::RunningCommand;
use crate::source::processes::{self, CommandCalled, CommandPlace, ProgramSign, called_commands};
use crate::support::platform::inspect;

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
    if run.is_live() {
        let calls = called_commands(&*events, |_| false)?;
        let under = |pid| processes::find_commands(&calls, &CommandPlace::Under(pid));
        return Ok(owner.map(under).unwrap_or_default());
    }
    // A resumed session writes a result for a call whose command still runs.
    let calls = called_commands(&*events, |_| true)?;
    let mut found = Vec::new();
    if let Some(owner) = owner {
        found.extend(calls.iter().flat_map(|call| in_background(call, owner)));
    }
    if run.is_yielded() {
        return Ok(found);
    }
    for session in &place.sessions {
        let sign = ProgramSign::Variable(&format!("{SESSION_VARIABLE}={session}"));
        let place = CommandPlace::Orphaned { sign, live_owners };
        found.extend(processes::find_commands(&calls, &place));
    }
    Ok(found)
}

/// A sibling can run the same command, so only the process that writes the call's own file counts.
fn in_background(call: &CommandCalled, owner: u32) -> Vec<RunningCommand> {
    let Some(output) = call.result.as_deref().and_then(output_file) else {
        return Vec::new();
    };
    let calls = std::slice::from_ref(call);
    let mut found = processes::find_commands(calls, &CommandPlace::Under(owner));
    if !found.is_empty() {
        let writers = inspect::holders(output, |_| true);
        found.retain(|command| writers.contains(&command.process.pid));
    }
    found
}

/// The result of a command that goes on in the background names the file for its output.
fn output_file(result: &str) -> Option<&Path> {
    const ENDING: &str = ".output";
    let (_, rest) = result.split_once("Output is being written to: ")?;
    Some(Path::new(&rest[..rest.find(ENDING)? + ENDING.len()]))
}
