//! The sessions that no run works in, as rows: chats, scheduled jobs and the like.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::{HashMap, HashSet};

use crate::model::{Context, Execution, Id, Role, Run};
use crate::runtimes::openclaw::files::{SessionEntry, SessionOwner, StateFiles};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::storage::stamp::Cached;
use crate::support::clock::{HOUR, Millis};

/// An entry without a status is in its first turn on a CLI backend, or has never had a turn.
const LONGEST_FIRST_TURN: Millis = HOUR;

#[derive(Default)]
pub struct TopLevelSessions {
    agents: BTreeMap<SessionOwner, Cached<u64, Vec<Arc<Run>>>>,
    /// The sessions of the runs whose keys do not say that they are sub-agents.
    sessions_of_runs: HashSet<Id>,
    pub rows: Vec<Arc<Run>>,
}

impl TopLevelSessions {
    pub fn follow(&mut self, runs: &[Arc<Run>]) {
        self.sessions_of_runs = runs
            .iter()
            .filter(|run| run.flaw.is_none())
            .flat_map(|run| {
                [&run.session]
                    .into_iter()
                    .chain(&run.openclaw().work_session)
            })
            .filter(|session| !session.contains(":subagent:"))
            .cloned()
            .collect();
    }

    /// Returns whether `rows` has changed. An agent's store that cannot be read is only a warning.
    pub fn refresh(&mut self, files: &StateFiles, context: &mut Context) -> bool {
        let mut earlier = std::mem::take(&mut self.agents);
        let mut rows = Vec::new();
        for owner in files.agents() {
            let mut cached = earlier.remove(&owner).unwrap_or_default();
            let read = files
                .sessions_version(&owner)
                .and_then(|version| cached.get(version, || read_agent(files, &owner)));
            match read {
                Ok(sessions) => rows.extend(sessions.iter().cloned()),
                Err(error) => {
                    let warning = files.describe_unreadable(&owner, &error);
                    if !context.warnings.contains(&warning) {
                        context.warnings.push(warning);
                    }
                }
            }
            self.agents.insert(owner, cached);
        }
        rows.retain(|row| !self.sessions_of_runs.contains(&row.session));
        if rows == self.rows {
            return false;
        }
        let known: HashMap<&Id, &Arc<Run>> = self.rows.iter().map(|row| (&row.id, row)).collect();
        for row in &mut rows {
            if let Some(unchanged) = known.get(&row.id).filter(|known| ***known == *row) {
                *row = Arc::clone(unchanged);
            }
        }
        self.rows = rows;
        true
    }
}

fn read_agent(files: &StateFiles, owner: &SessionOwner) -> Result<Vec<Arc<Run>>> {
    let mut entries = files.top_level_sessions(owner)?;
    entries.sort_by(|(one, _), (other, _)| other.cmp(one));
    // A scheduled job shares its transcript with its present run, whose longer key sorts first.
    let mut transcripts = HashSet::default();
    entries.retain(|(key, entry)| {
        let place = entry.transcript.clone();
        let is_repeat = place.is_some_and(|place| !transcripts.insert(place));
        !is_repeat && !key.contains(":internal-session-effects:")
    });
    let newest = entries
        .iter()
        .filter_map(|(_, entry)| entry.state.active_at)
        .max();
    let rows = entries
        .iter()
        .rev()
        .map(|(key, entry)| to_row(key, entry, newest.unwrap_or(0)));
    Ok(rows.map(Arc::new).collect())
}

/// `newest` is the last activity of any session of the agent.
fn to_row(key: &str, entry: &SessionEntry, newest: Millis) -> Run {
    let key = Id::from(key);
    let active_at = entry.state.active_at.unwrap_or(0);
    let started_at = entry.turn_started_at.unwrap_or(active_at);
    let may_be_in_turn =
        entry.has_status || (entry.was_prompted && active_at >= newest - LONGEST_FIRST_TURN);
    Run {
        id: key.clone(),
        run_id: key.clone(),
        label: Some((*key).into()),
        session: key,
        created_at: entry.created_at.unwrap_or(started_at),
        role: Role::Session {
            is_interactive: false,
        },
        execution: if entry.state.running && may_be_in_turn {
            Execution::Running { started_at }
        } else {
            Execution::Idle { since: active_at }
        },
        ..Run::default()
    }
}
