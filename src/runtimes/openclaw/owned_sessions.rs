//! The sessions of other programs through which OpenClaw runs its turns.

use anyhow::Result;

use super::activity::RunEvents;
use super::files::StateFiles;
use crate::model::{Id, Snapshot};

pub fn find(files: &StateFiles, events: &RunEvents, snapshot: &Snapshot) -> Result<Vec<Id>> {
    let entries = files.claude_sessions()?;
    let bound = entries
        .iter()
        .filter_map(|(_, it)| it.claude_session.as_deref());
    let mut owned: Vec<Id> = bound.map(Into::into).collect();
    // An entry has no id until its first turn has ended, and the run's transcript is then searched for.
    let unbound = entries.iter().filter(|(_, it)| it.claude_session.is_none());
    let unbound: foldhash::HashSet<&str> = unbound.map(|(key, _)| key.as_str()).collect();
    for run in &snapshot.runs {
        if run.is_live() || unbound.contains(&*run.session) {
            let transcripts = events.open(run).ok().flatten().map(|it| it.files());
            for (path, _) in transcripts.unwrap_or_default() {
                owned.extend(path.file_stem().and_then(|id| id.to_str()).map(Id::from));
            }
        }
    }
    Ok(owned)
}
