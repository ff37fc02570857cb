//! One agent's sessions: in its databases or, before 2026.8, in `sessions/sessions.json`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use foldhash::HashMap;
use rusqlite::{Connection, OptionalExtension, Row};

use super::entry::{AgentDatabaseId, SessionEntry, TranscriptPlace};
use crate::runtimes::openclaw::state_db;
use crate::storage::database::FollowedDatabase;
use crate::storage::decode::column::text;
use crate::storage::decode::field::{self, Field};
use crate::storage::sqlite;
use crate::storage::stamp::{Cached, FileStamp};
use crate::support::files;

/// The largest `runs.json` or `sessions.json`.
pub const MAX_FILE_BYTES: u64 = 256 << 20;
/// A burst of lookups asks only this often which databases the agent has.
const RELIST_INTERVAL: Duration = Duration::from_millis(100);

pub struct AgentStore {
    name: String,
    folder: PathBuf,
    databases: Vec<AgentDatabase>,
    listed_at: Option<Instant>,
    index: Cached<FileStamp, HashMap<String, SessionEntry>>,
    /// The queries share a transaction, until [`Self::end_burst`].
    pub is_in_burst: bool,
    version: u64,
    /// What `version` stands for: the version of each database, and the stamp of the index.
    seen: (Vec<u64>, Option<FileStamp>),
}

struct AgentDatabase {
    followed: FollowedDatabase,
    tables: Cached<u64, AgentTables>,
    /// The row of each session key's newest archive. The table has no index on the key.
    archives: Cached<u64, HashMap<String, i64>>,
}

/// The tables and columns that differ between releases.
#[derive(Clone, Copy)]
pub struct AgentTables {
    pub sessions: bool,
    pub pending_inputs: bool,
    pub archives: bool,
    pub cold_archives: bool,
    pub rewrites: bool,
    pub branch_index: bool,
    pub event_times: bool,
    pub compressed_events: bool,
    pub event_navigation: bool,
    pub trajectory: bool,
}

impl AgentTables {
    fn probe(connection: &Connection) -> Result<Self> {
        state_db::refuse_anchor(connection)?;
        let has_table = |table| sqlite::has_table(connection, table);
        let events = sqlite::columns(connection, "transcript_events")?;
        let events_have = |column| events.iter().any(|name| name == column);
        let inputs = sqlite::columns(connection, "session_pending_inputs")?;
        Ok(Self {
            sessions: has_table("session_nodes")?,
            pending_inputs: inputs.iter().any(|name| name == "consumed_event_id"),
            archives: has_table("session_transcript_archives")?,
            cold_archives: has_table("session_transcript_cold_archives")?,
            rewrites: has_table("transcript_rewrite_watermarks")?,
            branch_index: has_table("session_transcript_index_state")?,
            event_times: events_have("created_at"),
            compressed_events: events_have("event_zstd"),
            event_navigation: events_have("navigation_json"),
            trajectory: has_table("trajectory_runtime_events")?,
        })
    }
}

impl AgentDatabase {
    fn new(path: PathBuf) -> Self {
        Self {
            followed: FollowedDatabase::new(path),
            tables: Cached::default(),
            archives: Cached::default(),
        }
    }

    fn open(&mut self, is_in_burst: bool) -> Result<(&Connection, AgentTables)> {
        let (connection, version) = if is_in_burst {
            self.followed.connection_for_burst()?
        } else {
            self.followed.connection()?
        };
        let tables = self
            .tables
            .get(version, || AgentTables::probe(connection))?;
        Ok((connection, *tables))
    }

    fn archive_row(&mut self, key: &str) -> Result<Option<i64>> {
        if !self.open(false)?.1.archives {
            return Ok(None);
        }
        let (connection, version) = self.followed.connection()?;
        let rows = self.archives.get(version, || {
            let mut query = connection.prepare_cached(
                "SELECT session_key, rowid FROM session_transcript_archives ORDER BY created_at",
            )?;
            let rows = query.query_map([], |row| Ok((text(row, 0).into(), row.get(1)?)))?;
            Ok(rows.collect::<Result<_, _>>()?)
        })?;
        Ok(rows.get(key).copied())
    }
}

impl AgentStore {
    pub fn new(state_dir: &Path, name: &str) -> Self {
        Self {
            name: name.into(),
            folder: state_dir.join("agents").join(name),
            databases: Vec::new(),
            listed_at: None,
            index: Cached::default(),
            is_in_burst: false,
            version: 0,
            seen: Default::default(),
        }
    }

    /// Finds its databases: the default one, and those that `registered` returns.
    pub fn list_databases(&mut self, registered: impl FnOnce() -> Vec<PathBuf>) {
        if self
            .listed_at
            .is_some_and(|listed| listed.elapsed() < RELIST_INTERVAL)
        {
            return;
        }
        self.listed_at = Some(Instant::now());
        let default = self.folder.join("agent/openclaw-agent.sqlite");
        let mut listed = Vec::new();
        let mut paths = Vec::new();
        for path in [default].into_iter().chain(registered()) {
            let file = FileStamp::of(&path).map(|stamp| stamp.device_and_inode);
            let may_exist = file.is_some() || !files::is_absent(&path);
            if may_exist && !listed.contains(&file) {
                listed.push(file);
                paths.push(path);
            }
        }
        if !self.paths().eq(&paths) {
            self.databases = paths.into_iter().map(AgentDatabase::new).collect();
            self.version += 1;
        }
    }

    fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.databases
            .iter()
            .map(|database| &database.followed.path)
    }

    /// The folders in which a write to one of its transcripts shows.
    pub fn folders(&self) -> Vec<PathBuf> {
        let of_databases = self.paths().filter_map(|path| path.parent());
        let of_files = self.folder.join("sessions");
        of_databases.map(Into::into).chain([of_files]).collect()
    }

    pub fn end_burst(&mut self) {
        for database in &mut self.databases {
            database.followed.end_burst();
        }
    }

    pub fn close(&mut self) {
        for database in &mut self.databases {
            database.followed.close();
        }
    }

    /// A number that rises whenever a database or the index may have changed.
    pub fn version(&mut self) -> Result<u64> {
        let versions = self
            .databases
            .iter_mut()
            .map(|database| database.followed.version());
        let seen = (
            versions.collect::<Result<_>>()?,
            FileStamp::of(&self.index_path()),
        );
        self.version += u64::from(seen != self.seen);
        self.seen = seen;
        Ok(self.version)
    }

    fn index_path(&self) -> PathBuf {
        self.folder.join("sessions/sessions.json")
    }

    fn database_id(&self, position: usize) -> AgentDatabaseId {
        AgentDatabaseId {
            agent: self.name.clone(),
            path: self.databases[position].followed.path.clone(),
        }
    }

    pub fn database(&mut self, path: &Path) -> Result<(&Connection, AgentTables)> {
        let found = self
            .databases
            .iter_mut()
            .find(|database| database.followed.path == path);
        (found.ok_or_else(|| anyhow!("{} is gone", path.display()))?).open(self.is_in_burst)
    }

    pub fn for_each_database(
        &mut self,
        mut read: impl FnMut(&Connection, AgentTables) -> Result<()>,
    ) -> Result<()> {
        self.databases.iter_mut().try_for_each(|database| {
            let (connection, tables) = database.open(self.is_in_burst)?;
            read(connection, tables)
        })
    }

    /// The session's entry in each place that holds one.
    pub fn entries(&mut self, key: &str) -> Result<Vec<SessionEntry>> {
        let mut entries = Vec::new();
        let mut has_session_table = false;
        for position in 0..self.databases.len() {
            let database = self.database_id(position);
            let (connection, tables) = self.databases[position].open(self.is_in_burst)?;
            if tables.sessions {
                has_session_table = true;
                entries.extend(entry_in(connection, database, key)?);
            }
        }
        if has_session_table {
            return Ok(entries);
        }
        Ok(Vec::from_iter(
            self.index()?.and_then(|index| index.get(key).cloned()),
        ))
    }

    /// The key and the entry of each session that is not a sub-agent's.
    pub fn top_level_entries(&mut self) -> Result<Vec<(String, SessionEntry)>> {
        let subagents = format!("agent:{}:subagent:", self.name);
        self.entries_where(WITHOUT_PREFIX, &subagents, |key, _| {
            !key.starts_with(&subagents)
        })
    }

    /// The key and the entry of each session whose turns go through Claude Code.
    pub fn claude_entries(&mut self) -> Result<Vec<(String, SessionEntry)>> {
        self.entries_where(WITH_TEXT, "claude", |_, entry| entry.uses_claude)
    }

    /// The query, with its argument, spares a database the decoding of entries that are not wanted.
    fn entries_where(
        &mut self,
        query: &str,
        argument: &str,
        is_wanted: impl Fn(&str, &SessionEntry) -> bool,
    ) -> Result<Vec<(String, SessionEntry)>> {
        let mut entries = None;
        for position in 0..self.databases.len() {
            let database = self.database_id(position);
            let (connection, tables) = self.databases[position].open(self.is_in_burst)?;
            if tables.sessions {
                let mut found = query_entries(connection, &database, query, argument)?;
                found.retain(|(key, entry)| is_wanted(key, entry));
                entries.get_or_insert_with(Vec::new).extend(found);
            }
        }
        if let Some(entries) = entries {
            return Ok(entries);
        }
        Ok(self
            .index()?
            .into_iter()
            .flatten()
            .filter(|(key, entry)| is_wanted(key, entry))
            .map(|(key, entry)| (key.clone(), entry.clone()))
            .collect())
    }

    /// Before 2026.8 an agent has a database, but its sessions are in files.
    fn index(&mut self) -> Result<Option<&HashMap<String, SessionEntry>>> {
        let path = self.index_path();
        let Some(stamp) = FileStamp::of(&path) else {
            ensure!(
                self.databases.is_empty(),
                "its database has no session_nodes table"
            );
            return Ok(None);
        };
        self.index.get(stamp, || read_index(&path)).map(Some)
    }

    /// The row of `session_transcript_archives` that holds a deleted or reset session.
    pub fn archive(&mut self, key: &str) -> Result<Option<(AgentDatabaseId, i64)>> {
        for position in 0..self.databases.len() {
            if let Some(row) = self.databases[position].archive_row(key)? {
                return Ok(Some((self.database_id(position), row)));
            }
        }
        Ok(None)
    }
}

fn entry_in(
    connection: &Connection,
    database: AgentDatabaseId,
    key: &str,
) -> Result<Option<SessionEntry>> {
    let mut query = connection.prepare_cached(
        "SELECT current_session_id, entry_json FROM session_nodes WHERE session_key = ?",
    )?;
    let entry = query.query_row([key], |row| Ok(decode_entry(row, &database)));
    Ok(entry.optional()?.flatten())
}

/// The two ranges let SQLite skip the many keys with the prefix, which ends in a colon.
const WITHOUT_PREFIX: &str =
    "SELECT current_session_id, entry_json, session_key FROM session_nodes WHERE session_key < ?1
    UNION ALL
    SELECT current_session_id, entry_json, session_key FROM session_nodes
    WHERE session_key >= rtrim(?1, ':') || ';'";
const WITH_TEXT: &str = "SELECT current_session_id, entry_json, session_key FROM session_nodes WHERE instr(entry_json, ?1)";

fn query_entries(
    connection: &Connection,
    database: &AgentDatabaseId,
    query: &str,
    argument: &str,
) -> Result<Vec<(String, SessionEntry)>> {
    let mut query = connection.prepare_cached(query)?;
    let rows = query.query_map([argument], |row| {
        Ok(decode_entry(row, database).map(|entry| (text(row, 2).into(), entry)))
    })?;
    Ok(rows
        .filter_map(Result::transpose)
        .collect::<Result<_, _>>()?)
}

fn decode_entry(row: &Row, database: &AgentDatabaseId) -> Option<SessionEntry> {
    let transcript = TranscriptPlace::Table {
        database: database.clone(),
        session_id: text(row, 0).into(),
    };
    SessionEntry::of_row(&text(row, 1), transcript)
}

fn read_index(path: &Path) -> Result<HashMap<String, SessionEntry>> {
    let text = files::read_text(path, MAX_FILE_BYTES)?;
    let entries: HashMap<String, Field> = field::object(&text).map_err(|why| anyhow!(why))?;
    let folder = path.parent().unwrap_or(path);
    let decode = |(key, entry)| Some((key, SessionEntry::of_index(entry, folder)?));
    Ok(entries.into_iter().filter_map(decode).collect())
}
