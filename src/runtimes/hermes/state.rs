//! What is kept of `state.db` between two snapshots, so that a commit costs only what it changed.

use std::collections::BTreeMap;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use rusqlite::{Connection, OptionalExtension};

use super::batches::{BATCHES, BatchRow};
use super::history::{NOTICE_OPENING, SessionHistory};
use super::messages::MessageQueries;
use super::sessions::{SESSIONS, SessionRow};
use crate::model::Id;
use crate::model::plan::notices;
use crate::storage::sqlite;

/// The schema of Hermes 0.19.0, on which everything here was seen.
pub const TESTED_SCHEMA: i64 = 22;
/// A shorter result could be in a message by chance.
const MIN_QUOTED_CHARACTERS: i64 = 16;

#[derive(Default)]
pub struct KnownState {
    pub schema: Option<i64>,
    pub queries: MessageQueries,
    pub sessions: BTreeMap<Id, KnownSession>,
    pub batches: BTreeMap<Id, BatchRow>,
    last_message: i64,
    /// By the id of a result's message and a session: its prompts up to the first id were
    /// searched, and the second is the one that quotes the result.
    quotes: HashMap<(i64, Id), (i64, Option<i64>)>,
}

pub struct KnownSession {
    pub row: SessionRow,
    pub history: SessionHistory,
    /// Why its messages could not be read.
    pub error: Option<String>,
}

impl KnownState {
    /// Reads the sessions that have new messages and those in `only`, or else all of them.
    /// Returns the ids of the sessions that have changed. Call this inside a transaction.
    pub fn refresh(
        &mut self,
        connection: &Connection,
        only: Option<&HashSet<Id>>,
    ) -> Result<HashSet<Id>> {
        let select = SESSIONS.select(connection)?;
        self.queries = MessageQueries::new(connection)?;
        let schema = "SELECT max(version) AS version FROM schema_version";
        self.schema = connection
            .query_row(schema, [], |row| row.get("version"))
            .ok();
        self.read_batches(connection)?;

        let last_message = "SELECT coalesce(max(id), 0) AS id FROM messages";
        let last_message = connection.query_row(last_message, [], |row| row.get("id"))?;
        if last_message < self.last_message {
            // The database has been replaced by an older one, or its newest session was deleted.
            self.sessions.clear();
            self.quotes.clear();
        }
        let mut changed = self.with_new_messages(connection)?;
        let rows = match only.filter(|_| !self.sessions.is_empty()) {
            Some(only) => read_sessions(connection, &select, only.union(&changed))?,
            None => self.read_all_sessions(connection, &select)?,
        };
        for row in rows {
            let id = row.id.clone();
            let known = self.sessions.remove(&id);
            if known.as_ref().is_none_or(|known| known.row != row) {
                changed.insert(id.clone());
            }
            let (history, error) = known.map(|it| (it.history, it.error)).unwrap_or_default();
            let session = KnownSession {
                row,
                history,
                error,
            };
            self.sessions.insert(id, session);
        }
        self.read_histories(connection, &changed);
        self.last_message = last_message;
        Ok(changed)
    }

    fn with_new_messages(&self, connection: &Connection) -> Result<HashSet<Id>> {
        if self.sessions.is_empty() {
            return Ok(HashSet::default());
        }
        let mut query =
            connection.prepare_cached("SELECT session_id FROM messages WHERE id > ?")?;
        let ids = query.query_map([self.last_message], |row| row.get("session_id"))?;
        Ok(ids.collect::<Result<_, _>>()?)
    }

    fn read_all_sessions(
        &mut self,
        connection: &Connection,
        select: &str,
    ) -> Result<Vec<SessionRow>> {
        let mut query = connection.prepare_cached(select)?;
        let rows = query.query_map([], |row| Ok(SessionRow::read(row)))?;
        let rows: Vec<SessionRow> = rows
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        let stored: HashSet<&Id> = rows.iter().map(|row| &row.id).collect();
        self.sessions.retain(|id, _| stored.contains(id));
        Ok(rows)
    }

    fn read_batches(&mut self, connection: &Connection) -> Result<()> {
        // Hermes makes the table when it first needs it.
        if !sqlite::has_table(connection, BATCHES.name)? {
            self.batches.clear();
            return Ok(());
        }
        let mut query = connection.prepare_cached(&BATCHES.select(connection)?)?;
        let rows = query.query_map([], |row| Ok(BatchRow::read(row, |id| self.batches.get(id))))?;
        let rows: Vec<BatchRow> = rows
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        self.batches = rows.into_iter().map(|row| (row.id.clone(), row)).collect();
        Ok(())
    }

    fn read_histories(&mut self, connection: &Connection, changed: &HashSet<Id>) {
        let rows = self.sessions.values().map(|session| &session.row);
        let parents: HashSet<Id> = rows.filter_map(|row| row.parent.clone()).collect();
        for (id, session) in &mut self.sessions {
            // A session that continues another can be told of that one's children.
            let is_continuation = session.row.parent.is_some()
                && session.row.parent.as_ref() != session.row.delegated_by();
            let has_children = parents.contains(id) || is_continuation;
            if changed.contains(id) || (has_children && !session.history.is_whole) {
                let read =
                    session
                        .history
                        .update(connection, &self.queries, &session.row, has_children);
                session.error = read.err().map(|error| format!("{error:#}"));
            }
        }
    }

    /// Looks for prompts in which a person has pasted these results. Each is given as the id of
    /// its message, and a session. Returns whether a new one was found.
    pub fn search_quotes(
        &mut self,
        connection: &Connection,
        wanted: Vec<(i64, Id)>,
    ) -> Result<bool> {
        const QUERY: &str =
            "SELECT min(prompt.id) AS id FROM messages AS result, messages AS prompt
            WHERE result.id = ?1 AND length(result.content) >= ?2
            AND prompt.session_id = ?3 AND prompt.id > ?4 AND prompt.role = 'user'
            AND instr(prompt.content, trim(result.content, ' ' || char(10)))
            AND NOT instr(prompt.content, ?5) AND NOT instr(prompt.content, ?6)";
        let mut has_found = false;
        for (result, session) in wanted {
            let last_prompt = self
                .sessions
                .get(&session)
                .and_then(|it| it.history.last_prompt);
            let last_prompt = last_prompt.map_or(0, |(id, _)| id);
            let key = (result, session.clone());
            let (searched, quote) = self.quotes.entry(key).or_insert((result, None));
            if quote.is_none() && last_prompt > *searched {
                let mut query = connection.prepare_cached(QUERY)?;
                let (theirs, ours) = (NOTICE_OPENING, notices::RESULTS_OPENING);
                let values = (
                    result,
                    MIN_QUOTED_CHARACTERS,
                    &session,
                    *searched,
                    theirs,
                    ours,
                );
                *quote = query.query_row(values, |row| row.get("id"))?;
                *searched = last_prompt;
                has_found |= quote.is_some();
            }
        }
        Ok(has_found)
    }

    pub fn quote(&self, result: i64, session: &Id) -> Option<i64> {
        self.quotes.get(&(result, session.clone()))?.1
    }
}

fn read_sessions<'a>(
    connection: &Connection,
    select: &str,
    ids: impl Iterator<Item = &'a Id>,
) -> Result<Vec<SessionRow>> {
    let mut query = connection.prepare_cached(&format!("{select} WHERE stored.id = ?"))?;
    let mut rows = Vec::new();
    for id in ids {
        let row = query.query_row([id], |row| Ok(SessionRow::read(row)));
        rows.extend(row.optional()?.flatten());
    }
    Ok(rows)
}
