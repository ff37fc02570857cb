//! The task that a run was spawned with.
//!
//! A wake, a retry or a message of ours starts a new generation, whose record has that message as
//! its `task`.

use std::ops::ControlFlow;

use anyhow::Result;
use rusqlite::OptionalExtension;

use crate::model::Run;
use crate::runtimes::openclaw::files::StateFiles;
use crate::runtimes::openclaw::transcript::{Speaker, Transcript};

/// OpenClaw wraps the task in a child's first message. This line comes before it.
const TASK_HEADING: &str = "[Subagent Task]\n";
/// The paragraph after the task begins with this.
const CLOSING: &str = "\n\nBegin.";

pub fn is_in_record(run: &Run) -> bool {
    run.generation <= 1 && run.id == run.run_id
}

/// `None` if the record's task is the original one, or if no other copy of that is left.
pub fn original(files: &StateFiles, run: &Run, transcript: Option<&Transcript>) -> Option<String> {
    if is_in_record(run) {
        return None;
    }
    let from_ledger = from_ledger(files, run).ok().flatten();
    from_ledger.or_else(|| from_first_message(transcript?))
}

fn from_ledger(files: &StateFiles, run: &Run) -> Result<Option<String>> {
    files.read_state(|connection| {
        let mut query = connection.prepare_cached(
            "SELECT task FROM task_runs WHERE run_id = ? AND +runtime = 'subagent' ORDER BY created_at",
        )?;
        Ok(query.query_row([&*run.id], |row| row.get(0)).optional()?)
    })
}

fn from_first_message(transcript: &Transcript) -> Option<String> {
    let mut text = String::new();
    let read = transcript.read(0, &mut |_, event| {
        match event.map(|event| event.message) {
            Ok(None) => return ControlFlow::Continue(()),
            Ok(Some(message)) if message.role == Speaker::User => text = message.text(),
            _ => {}
        }
        ControlFlow::Break(())
    });
    read.ok()?;
    let (_, task) = text.split_once(TASK_HEADING)?;
    let task = task.rsplit_once(CLOSING).map_or(task, |(task, _)| task);
    Some(task.trim().into())
}
