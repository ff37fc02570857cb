//! The sessions of other programs through which OpenClaw runs its turns.

use anyhow::Result;

use super::activity::RunEvents;
use super::codex_threads::CodexThreads;
use super::files::StateFiles;
use super::transcript::claude;
use crate::model::{Id, Snapshot};
use crate::runtimes::nested_rows::OwnerRecords;

/// The ids of those sessions, which their own programs' stores then leave out.
pub fn ids(files: &StateFiles, events: &RunEvents, snapshot: &Snapshot) -> Result<Vec<Id>> {
    let of_claude = of_claude(files, events, snapshot)?;
    // If Codex's threads cannot be read, Claude Code's sessions are still known.
    let of_codex = CodexThreads::read(files, snapshot).unwrap_or_default();
    let owned = of_claude.into_iter().chain(of_codex.owners);
    Ok(owned.map(|(session, _)| session).collect())
}

/// What is needed to list the sub-agents that were started in those sessions.
pub fn records(
    files: &StateFiles,
    events: &RunEvents,
    snapshot: &Snapshot,
) -> Result<OwnerRecords> {
    let mut records = CodexThreads::read(files, snapshot)?.into_records(&files.dir);
    records.add_claude_sessions(claude::homes(&files.dir), || {
        of_claude(files, events, snapshot)
    })?;
    Ok(records)
}

/// Each session of Claude Code, with the key of OpenClaw's session that works in it.
fn of_claude(files: &StateFiles, events: &RunEvents, snapshot: &Snapshot) -> Result<Vec<(Id, Id)>> {
    let entries = files.claude_sessions()?;
    let mut owned = Vec::new();
    let mut without_id = foldhash::HashSet::default();
    for (key, entry) in &entries {
        match entry.claude_session.as_deref() {
            Some(session) => owned.push((session.into(), key.as_str().into())),
            None => _ = without_id.insert(key.as_str()),
        }
    }
    // An entry has no id until its first turn has ended. Until then, the transcript's file name gives the id.
    for run in &snapshot.runs {
        if run.is_live() || without_id.contains(&*run.session) {
            let transcripts = events.open(run).ok().flatten().map(|events| events.files());
            for (path, _) in transcripts.unwrap_or_default() {
                let session = path.file_stem().and_then(|id| id.to_str());
                owned.extend(session.map(|session| (session.into(), run.session.clone())));
            }
        }
    }
    Ok(owned)
}
