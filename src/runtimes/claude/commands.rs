//! The processes of the commands that a run has started.

use anyhow::Result;

use super::events;
use super::rows::RunPlace;
use crate::model::Run;
use crate::model::process::RunningCommand;
use crate::source::processes::{self, CommandPlace, ProgramSign, called_commands};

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
    let mut found = Vec::new();
    if let Some(owner) = owner {
        let mut calls = if run.is_live() {
            called_commands(&*events, |_| false)?
        } else {
            called_commands(&*events, |result| result.contains("background"))?
        };
        // A call that a stopped run has left open says nothing of what its process runs now.
        calls.retain(|call| run.is_live() || call.answered_at.is_some());
        found = processes::find_commands(&calls, &CommandPlace::Under(owner));
    }
    if run.is_live() || run.is_yielded() {
        return Ok(found);
    }
    // A resumed session writes a result for a call whose command still runs.
    let calls = called_commands(&*events, |_| true)?;
    for session in &place.sessions {
        let sign = ProgramSign::Variable(&format!("{SESSION_VARIABLE}={session}"));
        let place = CommandPlace::Orphaned { sign, live_owners };
        found.extend(processes::find_commands(&calls, &place));
    }
    Ok(found)
}
