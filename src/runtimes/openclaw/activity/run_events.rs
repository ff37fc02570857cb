//! Chooses the transcripts that hold a run's events.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::Mutex;

use super::audit;
use crate::model::activity::Usage;
use crate::model::{Id, Run};
use crate::runtimes::openclaw::files::{SessionEntry, SessionOwner, StateFiles};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::runtimes::openclaw::transcript::{Transcript, claude};
use crate::support::clock::{self, MINUTE, Millis, SECOND, Span};
use crate::transcript::lines::LineFile;
use crate::transcript::{self, Events};

/// Claude Code's files are searched for a run's first turn after a pause that grows with the run's
/// age, because that file comes within seconds or not at all.
const SEARCH_PAUSES: RangeInclusive<Millis> = SECOND..=MINUTE;
const AGE_IN_PAUSES: Millis = 8;
const CLAUDE_NOTE: &str = "its tool calls are only in Claude Code's own transcript, which was not \
    found; set CLAUDE_CONFIG_DIR to the gateway user's .claude";

pub struct RunEvents {
    files: Arc<StateFiles>,
    /// The version of each agent's store, as of the last snapshot.
    versions: Mutex<HashMap<SessionOwner, Option<u64>>>,
    /// The searches for Claude Code's files, by the key of OpenClaw's session.
    searches: Mutex<HashMap<Id, FirstTurnSearch>>,
}

enum FirstTurnSearch {
    Found(PathBuf),
    DueAt(Instant),
}

impl RunEvents {
    pub fn new(files: Arc<StateFiles>) -> Self {
        Self {
            files,
            versions: Mutex::default(),
            searches: Mutex::default(),
        }
    }

    pub fn forget_versions(&self) {
        self.versions.lock().clear();
    }

    /// `None` if Claude Code's file is to be looked for again, because no commit shows when it appears.
    pub fn version(&self, run: &Run) -> Option<u64> {
        let is_found = match self.searches.lock().get(&run.session) {
            Some(FirstTurnSearch::DueAt(due)) if run.is_live() && *due <= Instant::now() => {
                return None;
            }
            search => matches!(search, Some(FirstTurnSearch::Found(_))),
        };
        let owner = SessionOwner::of(&run.session)?;
        let mut versions = self.versions.lock();
        let version = versions
            .entry(owner)
            .or_insert_with_key(|owner| self.files.sessions_version(owner).ok());
        version.map(|version| 2 * version + u64::from(is_found))
    }

    /// A run that a restart relaunched goes on in a second session.
    pub fn open(&self, run: &Run) -> Result<Option<Events<'_>>> {
        let mut parts = Vec::new();
        for session in [&run.session]
            .into_iter()
            .chain(&run.openclaw().work_session)
        {
            parts.extend(self.of_session(run, session)?);
        }
        Ok(transcript::join(parts))
    }

    fn of_session(&self, run: &Run, session: &Id) -> Result<Option<Events<'_>>> {
        let entry = self.files.session(session)?;
        if let Some(entry) = &entry
            && let Some(path) = self.claudes_file(run, session, entry)
            && let Some(file) = LineFile::open(&path)?
        {
            return Ok(Some(file.into_events(claude::decode)));
        }
        let uses_claude = entry.as_ref().is_some_and(|entry| entry.uses_claude);
        let transcript = Transcript::of_session(&self.files, session, entry.as_ref())?;
        let forked_at = entry.as_ref().and_then(|entry| entry.forked_at);
        Ok(
            transcript
                .map(|found| found.into_events(uses_claude.then_some(CLAUDE_NOTE), forked_at)),
        )
    }

    fn claudes_file(&self, run: &Run, session: &Id, entry: &SessionEntry) -> Option<PathBuf> {
        let may_be_first_turn = entry.uses_claude || (run.is_live() && !entry.has_status);
        if entry.claude_session.is_some() || !may_be_first_turn {
            self.searches.lock().remove(session);
            return claude::find(&self.files.dir, entry.claude_session.as_deref()?);
        }
        match self.searches.lock().get(session) {
            Some(FirstTurnSearch::Found(path)) => return Some(path.clone()),
            Some(FirstTurnSearch::DueAt(due)) if Instant::now() < *due => return None,
            _ => {}
        }
        let path = claude::find_first_turn(&self.files.dir, session, run.created_at);
        let pause = ((clock::now() - run.created_at) / AGE_IN_PAUSES)
            .clamp(*SEARCH_PAUSES.start(), *SEARCH_PAUSES.end());
        let search = match &path {
            Some(path) => FirstTurnSearch::Found(path.clone()),
            None => FirstTurnSearch::DueAt(Instant::now() + Span(pause).duration()),
        };
        self.searches.lock().insert(session.clone(), search);
        path
    }

    /// Without the CLI's own transcript, a CLI backend's calls are only in the audit rows, and its
    /// tokens are nowhere.
    pub fn complete_usage(&self, run: &Run, usage: &mut Usage) {
        if usage.tool_calls != Some(0) || usage.tokens().is_some() {
            return;
        }
        let entry = self.files.session(&run.session).ok().flatten();
        if entry.is_some_and(|entry| entry.uses_claude) {
            usage.tool_calls = None;
            usage.has_uncounted_calls = true;
        }
        // A release without audit rows has no such table.
        let audited = self
            .files
            .read_state(|state| audit::count_calls(state, &run.session));
        if let Ok(count @ 1..) = audited {
            usage.tool_calls = Some(count);
            usage.has_uncounted_calls = true;
        }
    }
}
