//! What is kept of `state.db` between two snapshots, so that a commit costs only what it changed.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use anyhow::Result;
use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;
use rusqlite::{Connection, OptionalExtension, params_from_iter};

use super::batches::{BATCHES, BatchRow};
use super::columns::text;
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
/// No index has a batch's parent, so without this condition each commit would scan the whole table.
const KNOWN_OR_NEWEST_BATCHES: &str = " AND rowid IN (
    SELECT rowid FROM async_delegations WHERE delegation_id IN (SELECT value FROM json_each(?))
    UNION SELECT * FROM (SELECT rowid FROM async_delegations ORDER BY rowid DESC LIMIT 100))";

#[derive(Default)]
pub struct KnownState {
    /// If it is set, only these sessions are ever read.
    pub scope: Option<HashSet<Id>>,
    pub schema: Option<i64>,
    pub queries: MessageQueries,
    pub sessions: BTreeMap<Id, KnownSession>,
    pub batches: BTreeMap<Id, BatchRow>,
    last_message: i64,
    /// A key is the id of a result's message and a session: its prompts up to the first id were
    /// searched, and the second is the one that quotes the result.
    quotes: HashMap<(i64, Id), (i64, Option<i64>)>,
}

pub struct KnownSession {
    pub row: SessionRow,
    pub history: SessionHistory,
    /// Why the session's messages could not be read.
    pub error: Option<String>,
    /// Another session has named it as its parent.
    is_parent: bool,
    is_outdated: bool,
}

impl KnownSession {
    /// A session that continues another can be told of that one's children.
    fn may_have_children(&self) -> bool {
        let parent = self.row.parent.as_ref();
        self.is_parent || (parent.is_some() && parent != self.row.delegated_by())
    }
}

impl KnownState {
    /// Reads the sessions that have new messages and those in `only`, or else all of them.
    /// Returns the ids of the sessions that have changed. Each connection must be in a transaction,
    /// and both must see the same commit.
    pub fn refresh(
        &mut self,
        connection: &Connection,
        second: Option<Connection>,
        only: Option<&HashSet<Id>>,
    ) -> Result<HashSet<Id>> {
        let select = SESSIONS.select(connection)?;
        self.queries = MessageQueries::new(connection)?;
        let schema = "SELECT max(version) AS version FROM schema_version";
        self.schema = connection
            .query_row(schema, [], |row| row.get("version"))
            .ok();

        let last_message = "SELECT coalesce(max(id), 0) AS id FROM messages";
        let last_message = connection.query_row(last_message, [], |row| row.get("id"))?;
        if last_message < self.last_message {
            // The database has been replaced by an older one, or its newest session was deleted.
            self.sessions.clear();
            self.quotes.clear();
        }
        let mut changed = self.with_new_messages(connection)?;
        let only = only.filter(|_| !self.sessions.is_empty());
        let scope = self.scope.clone();
        let parents = only.filter(|only| changed.is_subset(only));
        self.read_batches(connection, scope.as_ref().or(parents))?;
        let rows = match (scope, only) {
            (Some(scope), _) => read_sessions(connection, &select, scope.iter())?,
            (None, Some(only)) => read_sessions(connection, &select, only.union(&changed))?,
            (None, None) => self.read_all_sessions(connection, &select)?,
        };
        let parents: HashSet<Id> = rows.iter().filter_map(|row| row.parent.clone()).collect();
        for row in rows {
            self.adopt(row, &mut changed);
        }
        for parent in &parents {
            if let Some(session) = self.sessions.get_mut(parent) {
                session.is_parent = true;
            }
        }
        self.read_histories(connection, second);
        self.last_message = last_message;
        Ok(changed)
    }

    /// Adds the session to `changed` if its row is new or differs.
    fn adopt(&mut self, row: SessionRow, changed: &mut HashSet<Id>) {
        let id = row.id.clone();
        match self.sessions.entry(id.clone()) {
            Entry::Vacant(new) => {
                new.insert(KnownSession {
                    row,
                    history: SessionHistory::default(),
                    error: None,
                    is_parent: false,
                    is_outdated: true,
                });
            }
            Entry::Occupied(known) if known.get().row == row && !changed.contains(&id) => return,
            Entry::Occupied(mut known) => {
                let known = known.get_mut();
                (known.row, known.is_outdated) = (row, true);
            }
        }
        changed.insert(id);
    }

    fn with_new_messages(&self, connection: &Connection) -> Result<HashSet<Id>> {
        if self.sessions.is_empty() {
            return Ok(HashSet::default());
        }
        let mut query =
            connection.prepare_cached("SELECT session_id FROM messages WHERE id > ?")?;
        let ids = query.query_map([self.last_message], |row| {
            row.get::<_, String>("session_id").map(Id::from)
        })?;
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

    /// Reads the batches of these parents, or else all.
    fn read_batches(
        &mut self,
        connection: &Connection,
        parents: Option<&HashSet<Id>>,
    ) -> Result<()> {
        // Hermes makes the table when it first needs it.
        if !sqlite::has_table(connection, BATCHES.name)? {
            self.batches.clear();
            return Ok(());
        }
        let mut sql = BATCHES.select(connection)?;
        let mut lists = Vec::new();
        if let Some(parents) = parents {
            sql += " WHERE parent_session_id IN (SELECT value FROM json_each(?))";
            lists.push(serde_json::to_string(parents)?);
        }
        if parents.is_some() && !self.batches.is_empty() {
            sql += KNOWN_OR_NEWEST_BATCHES;
            let known = Vec::from_iter(self.batches_of(parents).map(|batch| &batch.id));
            lists.push(serde_json::to_string(&known)?);
        }
        let mut query = connection.prepare_cached(&sql)?;
        let rows = query.query_map(params_from_iter(lists), |row| {
            Ok(BatchRow::read(row, |id| self.batches.get(id)))
        })?;
        let rows: Vec<BatchRow> = rows
            .filter_map(Result::transpose)
            .collect::<Result<_, _>>()?;
        self.batches.retain(|_, batch| !batch.is_of(parents));
        self.batches
            .extend(rows.into_iter().map(|row| (row.id.clone(), row)));
        Ok(())
    }

    pub fn batches_of(&self, parents: Option<&HashSet<Id>>) -> impl Iterator<Item = &BatchRow> {
        self.batches
            .values()
            .filter(move |batch| batch.is_of(parents))
    }

    fn read_histories(&mut self, connection: &Connection, second: Option<Connection>) {
        let is_unread = |session: &&mut KnownSession| {
            session.is_outdated || (!session.history.is_whole && session.may_have_children())
        };
        let unread = Mutex::new(self.sessions.values_mut().filter(is_unread));
        let read_on = |connection: &Connection| {
            for session in std::iter::from_fn(|| unread.lock().next()) {
                let has_children = session.may_have_children();
                let history = &mut session.history;
                let read = history.update(connection, &self.queries, &session.row, has_children);
                session.error = read.err().map(|error| format!("{error:#}"));
                session.is_outdated = false;
            }
        };
        std::thread::scope(|scope| {
            if let Some(second) = second {
                scope.spawn(move || read_on(&second));
            }
            read_on(connection);
        });
    }

    /// Looks for prompts in which a person has pasted these results. Each is given as the id of
    /// its message, and a session. Returns whether a new one was found.
    pub fn search_quotes(
        &mut self,
        connection: &Connection,
        wanted: Vec<(i64, Id)>,
    ) -> Result<bool> {
        let mut by_session = BTreeMap::<Id, Vec<i64>>::new();
        for (result, session) in wanted {
            by_session.entry(session).or_default().push(result);
        }
        let mut has_found = false;
        for (session, results) in by_session {
            has_found |= self.search_session(connection, &session, results)?;
        }
        Ok(has_found)
    }

    /// The session's new prompts are read once for all the results.
    fn search_session(
        &mut self,
        connection: &Connection,
        session: &Id,
        mut results: Vec<i64>,
    ) -> Result<bool> {
        let last_prompt = self
            .sessions
            .get(session)
            .and_then(|known| known.history.last_prompt);
        let last_prompt = last_prompt.map_or(0, |(id, _)| id);
        let mut from = last_prompt;
        results.retain(|&result| {
            let (searched, quote) = *self
                .quotes
                .entry((result, session.clone()))
                .or_insert((result, None));
            if quote.is_none() {
                from = from.min(searched);
            }
            quote.is_none() && searched < last_prompt
        });
        if results.is_empty() {
            return Ok(false);
        }
        let prompts = typed_prompts(connection, session, from)?;
        let mut has_found = false;
        for result in results {
            let text = quotable_result(connection, result)?;
            let quote = text.and_then(|text| {
                prompts
                    .iter()
                    .find(|(id, prompt)| *id > result && prompt.contains(&text))
                    .map(|&(id, _)| id)
            });
            self.quotes
                .insert((result, session.clone()), (last_prompt, quote));
            has_found |= quote.is_some();
        }
        Ok(has_found)
    }

    pub fn quote(&self, result: i64, session: &Id) -> Option<i64> {
        self.quotes.get(&(result, session.clone()))?.1
    }
}

/// The prompts after the message `from` that neither Hermes nor a remedy wrote, with their ids.
fn typed_prompts(connection: &Connection, session: &str, from: i64) -> Result<Vec<(i64, String)>> {
    let mut query = connection.prepare_cached(
        "SELECT id, content FROM messages WHERE session_id = ? AND id > ? AND role = 'user'
        AND NOT instr(content, ?) AND NOT instr(content, ?) ORDER BY id",
    )?;
    let values = (session, from, NOTICE_OPENING, notices::RESULTS_OPENING);
    let prompts = query.query_map(values, |row| {
        Ok((row.get("id")?, text(row, "content").unwrap_or_default()))
    })?;
    Ok(prompts.collect::<Result<_, _>>()?)
}

/// `None` if the result is so short that a prompt could hold it by chance.
fn quotable_result(connection: &Connection, id: i64) -> Result<Option<String>> {
    let mut query = connection.prepare_cached(
        "SELECT trim(content, ' ' || char(10)) AS result FROM messages WHERE id = ? AND length(content) >= ?",
    )?;
    let result = query.query_row((id, MIN_QUOTED_CHARACTERS), |row| Ok(text(row, "result")));
    Ok(result.optional()?.flatten())
}

fn read_sessions<'a>(
    connection: &Connection,
    select: &str,
    ids: impl Iterator<Item = &'a Id>,
) -> Result<Vec<SessionRow>> {
    let mut query = connection.prepare_cached(&format!("{select} WHERE stored.id = ?"))?;
    let mut rows = Vec::new();
    for id in ids {
        let row = query.query_row([id.as_str()], |row| Ok(SessionRow::read(row)));
        rows.extend(row.optional()?.flatten());
    }
    Ok(rows)
}
