//! The state of the sessions that unsettled runs work in or report to, and their waiting inputs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use rusqlite::Connection;

use super::contents::MAX_INPUTS;
use crate::model::{Context, Id, Input, InputKind, Outcome, Run, Session};
use crate::runtimes::openclaw::files::{SessionOwner, StateFiles};
use crate::runtimes::openclaw::run_fields::RunFields;
use crate::storage::decode::column::{text, time};
use crate::storage::stamp::Cached;

/// Follows the sessions that matter now, agent by agent.
#[derive(Default)]
pub struct SessionReader(BTreeMap<SessionOwner, FollowedAgent>);

#[derive(Default)]
struct FollowedAgent {
    keys: BTreeSet<Id>,
    read: Cached<u64, AgentSessions>,
}

#[derive(Default)]
struct AgentSessions {
    sessions: BTreeMap<Id, Session>,
    inputs: Vec<Input>,
}

impl SessionReader {
    /// Chooses the sessions that a rule could ask about.
    pub fn follow(&mut self, runs: &[Arc<Run>]) {
        let mut keys = BTreeSet::<&Id>::new();
        for run in runs.iter().filter(|run| run.flaw.is_none()) {
            let outcome = run.ending().map(|ending| &ending.outcome);
            let was_cut_short = matches!(outcome, Some(Outcome::Timeout | Outcome::Killed));
            if !run.is_finished() || was_cut_short {
                keys.insert(&run.session);
            }
            if !run.is_finished() || run.has_undelivered_result() || run.openclaw().wake.is_some() {
                keys.insert(&run.requester);
            }
        }
        let mut agents = BTreeMap::<SessionOwner, FollowedAgent>::new();
        for key in keys {
            if let Some(owner) = SessionOwner::of(key) {
                agents.entry(owner).or_default().keys.insert(key.clone());
            }
        }
        for (owner, agent) in &mut agents {
            let earlier = self.0.remove(owner);
            if let Some(unchanged) = earlier.filter(|earlier| earlier.keys == agent.keys) {
                *agent = unchanged;
            }
        }
        self.0 = agents;
    }

    /// An agent's store that cannot be read is only a warning.
    pub fn fill(&mut self, files: &StateFiles, context: &mut Context) {
        for (owner, agent) in &mut self.0 {
            let read = files.sessions_version(owner).and_then(|version| {
                agent
                    .read
                    .get(version, || read_agent(files, owner, &agent.keys))
            });
            match read {
                Ok(read) => {
                    context.sessions.extend(read.sessions.clone());
                    context.inputs.extend(read.inputs.iter().cloned());
                }
                Err(error) => context
                    .warnings
                    .push(files.describe_unreadable(owner, &error)),
            }
        }
    }
}

fn read_agent(
    files: &StateFiles,
    owner: &SessionOwner,
    keys: &BTreeSet<Id>,
) -> Result<AgentSessions> {
    let mut read = AgentSessions::default();
    for key in keys {
        if let Some(entry) = files.session(key)? {
            read.sessions.insert(key.clone(), entry.state);
        }
    }
    files.read_each_database(owner, |connection, tables| {
        if tables.pending_inputs {
            read.inputs.extend(pending_inputs(connection)?);
        }
        Ok(())
    })?;
    // The global session is looked for in every agent's store, but its owner must not list the
    // inputs of that agent's other sessions a second time.
    read.inputs
        .retain(|input| SessionOwner::of(&input.session).as_ref() == Some(owner));
    Ok(read)
}

fn pending_inputs(connection: &Connection) -> Result<Vec<Input>> {
    let mut query = connection.prepare_cached(
        "SELECT input_id, session_key, state, accepted_at FROM session_pending_inputs
        WHERE state <> 'cancelled' AND consumed_event_id IS NULL LIMIT ?",
    )?;
    let inputs = query.query_map([MAX_INPUTS], |row| {
        Ok(Input {
            id: text(row, "input_id").into(),
            session: text(row, "session_key").into(),
            kind: InputKind::PendingInput,
            from: None,
            state: text(row, "state").into(),
            since: time(row, "accepted_at").unwrap_or(0),
            attempts: 0,
            next_at: None,
            last_error: None,
        })
    })?;
    Ok(inputs.collect::<Result<_, _>>()?)
}
