//! What the agents' own stores say of the sessions that open runs work in or report to.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use rusqlite::{Connection, OptionalExtension};

use super::json_file::{MAX_FILE_BYTES, Stamp, stamp};
use crate::model::{Context, Id, Input, InputKind, Outcome, Run, Session};
use crate::openclaw::decode::column::{text, time};
use crate::openclaw::decode::field::{self, Field};
use crate::openclaw::decode::json_objects;
use crate::openclaw::sqlite::{self, Followed};
use crate::support::files;

/// The most inputs that are read from one queue.
pub const MAX_INPUTS: u32 = 10_000;

json_objects! {
    Entry { status updated_at last_activity_at started_at ended_at subagent_recovery }
    Recovery { wedged_at }
}

/// Follows the stores of the agents that matter now, by their folders.
#[derive(Default)]
pub struct Sessions(BTreeMap<PathBuf, Agent>);

#[derive(Default)]
struct Agent {
    wanted: BTreeSet<Id>,
    /// `None` until it has been read for the sessions that are wanted now.
    open: Option<Open>,
    sessions: BTreeMap<Id, Session>,
    inputs: Vec<Input>,
}

enum Open {
    Database(Followed),
    JsonFile(Stamp),
}

impl Sessions {
    /// Chooses the sessions that a diagnosis could ask about.
    pub fn want(&mut self, state_dir: &Path, runs: &[Arc<Run>]) {
        let mut keys = BTreeSet::<&Id>::new();
        for run in runs.iter().filter(|run| run.flaw.is_none()) {
            let cut_short = run
                .ending()
                .is_some_and(|ending| matches!(ending.outcome, Outcome::Timeout | Outcome::Killed));
            keys.extend((!run.is_finished() || cut_short).then_some(&run.session));
            keys.extend(
                (!run.is_finished() || run.owes_result() || run.wake.is_some())
                    .then_some(&run.requester),
            );
        }
        let mut wanted = BTreeMap::<PathBuf, BTreeSet<Id>>::new();
        for key in keys {
            if let Some(folder) = sqlite::agent_dir(state_dir, key) {
                wanted.entry(folder).or_default().insert(key.clone());
            }
        }
        let agent = |(folder, wanted)| {
            let known = self
                .0
                .remove(&folder)
                .filter(|agent| agent.wanted == wanted);
            (
                folder,
                known.unwrap_or(Agent {
                    wanted,
                    ..Agent::default()
                }),
            )
        };
        self.0 = wanted.into_iter().map(agent).collect();
    }

    /// An agent's store that cannot be read is only a warning.
    pub fn fill(&mut self, state_dir: &Path, context: &mut Context) {
        for (folder, agent) in &mut self.0 {
            if let Err(error) = agent.refresh(state_dir, folder) {
                context.warnings.push(format!(
                    "the sessions in {} cannot be read: {error:#}",
                    folder.display()
                ));
            }
            context.sessions.extend(agent.sessions.clone());
            context.inputs.extend(agent.inputs.iter().cloned());
        }
    }
}

impl Agent {
    fn refresh(&mut self, state_dir: &Path, folder: &Path) -> Result<()> {
        let file = folder.join("sessions/sessions.json");
        let database = || sqlite::agent_db(state_dir, self.wanted.first()?);
        let open = match self.open.take() {
            Some(Open::JsonFile(known)) if known.is_some() && known == stamp(&file) => {
                Open::JsonFile(known)
            }
            Some(Open::Database(followed)) => self.read_database(followed)?,
            _ => match database() {
                // Before 2026.8 an agent's database exists, and holds no sessions.
                Some(path) if has_sessions(&path, &file) => {
                    self.read_database(Followed::open(&path)?)?
                }
                _ => self.read_file(&file)?,
            },
        };
        self.open = Some(open);
        Ok(())
    }

    fn read_database(&mut self, mut followed: Followed) -> Result<Open> {
        if followed.has_changed()? {
            let transaction = followed.connection.unchecked_transaction()?;
            let mut query = transaction
                .prepare_cached("SELECT entry_json FROM session_nodes WHERE session_key = ?")?;
            self.sessions.clear();
            for key in &self.wanted {
                let entry = query.query_row([&**key], |row| {
                    Ok(field::object(&text(row, 0)).ok().map(session))
                });
                self.sessions.extend(
                    entry
                        .optional()?
                        .flatten()
                        .map(|session| (key.clone(), session)),
                );
            }
            self.inputs = pending_inputs(&transaction)?;
        }
        Ok(Open::Database(followed))
    }

    fn read_file(&mut self, path: &Path) -> Result<Open> {
        let stamp = stamp(path);
        self.sessions.clear();
        if stamp.is_some() {
            let text = files::read_text(path, MAX_FILE_BYTES)?;
            let entries: BTreeMap<String, Field> =
                field::object(&text).map_err(|why| anyhow!(why))?;
            let found = |key: &Id| Some((key.clone(), session(entries.get(&**key)?.part()?)));
            self.sessions = self.wanted.iter().filter_map(found).collect();
        }
        Ok(Open::JsonFile(stamp))
    }
}

fn has_sessions(database: &Path, file: &Path) -> bool {
    let columns = || sqlite::columns(&sqlite::open_read_only(database)?, "session_nodes");
    !file.exists() || columns().is_ok_and(|columns| !columns.is_empty())
}

/// A yield leaves the status at `running`, and a first turn on a CLI backend leaves it unset.
fn session(entry: Entry) -> Session {
    let ended_at = entry
        .ended_at
        .time()
        .filter(|&ended| Some(ended) >= entry.started_at.time());
    let over = ["done", "failed", "killed", "timeout"]
        .into_iter()
        .any(|status| entry.status.is(status));
    Session {
        running: !over && ended_at.is_none(),
        active_at: ended_at.or(entry.updated_at.time().max(entry.last_activity_at.time())),
        wedged: entry
            .subagent_recovery
            .part::<Recovery>()
            .is_some_and(|recovery| recovery.wedged_at.is_set()),
    }
}

fn pending_inputs(connection: &Connection) -> Result<Vec<Input>> {
    if !sqlite::columns(connection, "session_pending_inputs")?
        .iter()
        .any(|name| name == "consumed_event_id")
    {
        return Ok(Vec::new());
    }
    let mut query = connection.prepare_cached(
        "SELECT input_id, session_key, state, accepted_at FROM session_pending_inputs
        WHERE state <> 'cancelled' AND consumed_event_id IS NULL LIMIT ?",
    )?;
    let inputs = query.query_map([MAX_INPUTS], |row| {
        Ok(Input {
            id: text(row, 0).into(),
            session: text(row, 1).into(),
            kind: InputKind::PendingInput,
            from: None,
            state: text(row, 2).into(),
            since: time(row, 3).unwrap_or(0),
            attempts: 0,
            next_at: None,
            last_error: None,
        })
    })?;
    Ok(inputs.collect::<Result<_, _>>()?)
}
