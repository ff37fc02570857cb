//! The open files of one state directory. Everything that reads it shares them, so each database
//! is kept open once, and `sessions.json` is parsed once for each change.

mod agent;
mod chat;
mod entry;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use anyhow::Result;
use foldhash::HashMap;
use parking_lot::{Mutex, MutexGuard};
use rusqlite::Connection;

pub use agent::{AgentTables, MAX_FILE_BYTES};
pub use chat::decode_chat;
pub use entry::{AgentDatabaseId, CLAUDE_BACKEND, SessionEntry, TranscriptPlace};

use super::state_db;
use crate::storage::database::FollowedDatabase;
use crate::support::files;
use agent::AgentStore;

/// An open database takes three file descriptors, so only this many agents keep theirs open.
const MAX_OPEN_AGENTS: usize = 32;

pub struct StateFiles {
    pub dir: PathBuf,
    /// Code that needs both locks takes `agents` first.
    agents: Mutex<AgentStores>,
    state: Mutex<FollowedDatabase>,
}

#[derive(Default)]
struct AgentStores {
    by_name: HashMap<String, AgentStore>,
    /// The agents that may have open databases. The one that was used last is at the back.
    recent: VecDeque<String>,
    /// How many calls of [`StateFiles::read_in_burst`] are running.
    bursts: usize,
}

/// Whose store holds a session.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum SessionOwner {
    Agent(String),
    /// With `session.scope: "global"`, the key does not name the agent.
    AnyAgent,
}

impl SessionOwner {
    /// The owner of a key such as `agent:main:subagent:…`.
    pub fn of(key: &str) -> Option<Self> {
        if key == "global" {
            return Some(Self::AnyAgent);
        }
        let name = key.strip_prefix("agent:")?.split(':').next()?;
        let is_folder_name = !name.contains('/') && !matches!(name, "" | "." | "..");
        is_folder_name.then(|| Self::Agent(name.into()))
    }
}

impl StateFiles {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.to_owned(),
            agents: Mutex::default(),
            state: Mutex::new(FollowedDatabase::new(state_db::path(dir))),
        }
    }

    /// A number that rises whenever the state database may have changed.
    pub fn state_version(&self) -> Result<u64> {
        self.state.lock().version()
    }

    /// Reads the state database. `read` must not call another method of these files.
    pub fn read_state<T>(&self, read: impl FnOnce(&Connection) -> Result<T>) -> Result<T> {
        read(self.state.lock().connection()?.0)
    }

    /// Like [`Self::read_state`], in a transaction. If it can, it adds a connection for a second
    /// thread, which sees the same commit.
    pub fn read_state_in_parallel<T>(
        &self,
        read: impl FnOnce(&Connection, Option<Connection>) -> Result<T>,
    ) -> Result<T> {
        self.state.lock().read_in_parallel(read)
    }

    /// Lets the many small queries that `read` makes of the agents' databases share transactions.
    pub fn read_in_burst<T>(&self, read: impl FnOnce() -> T) -> T {
        self.agents.lock().bursts += 1;
        let value = read();
        let mut agents = self.agents.lock();
        agents.bursts -= 1;
        agents.by_name.values_mut().for_each(AgentStore::end_burst);
        value
    }

    /// A number that rises whenever the owner's sessions, or the transcripts in its databases, may
    /// have changed.
    pub fn sessions_version(&self, owner: &SessionOwner) -> Result<u64> {
        let versions = self.for_each_agent(owner, AgentStore::version)?;
        Ok(versions.into_iter().sum())
    }

    /// A session's entry. Of several with one key, it is the one that was active last.
    pub fn session(&self, key: &str) -> Result<Option<SessionEntry>> {
        let Some(owner) = SessionOwner::of(key) else {
            return Ok(None);
        };
        let entries = self.for_each_agent(&owner, |agent| agent.entries(key))?;
        let entries = entries.into_iter().flatten().rev();
        Ok(entries.max_by_key(|entry| entry.state.active_at))
    }

    /// The key and the entry of each of the owner's sessions that is not a sub-agent's.
    pub fn top_level_sessions(&self, owner: &SessionOwner) -> Result<Vec<(String, SessionEntry)>> {
        Ok(self
            .for_each_agent(owner, AgentStore::top_level_entries)?
            .concat())
    }

    /// The key and the entry of each session whose turns go through Claude Code.
    pub fn claude_sessions(&self) -> Result<Vec<(String, SessionEntry)>> {
        let entries = self.for_each_agent(&SessionOwner::AnyAgent, |agent| {
            // One agent whose store cannot be read must not hide the sessions of the others.
            Ok(agent.claude_entries().unwrap_or_default())
        })?;
        Ok(entries.concat())
    }

    pub fn agents(&self) -> Vec<SessionOwner> {
        self.agent_names().map(SessionOwner::Agent).collect()
    }

    /// The database and the row that hold the transcript of a deleted or reset session.
    pub fn archive(&self, key: &str) -> Result<Option<(AgentDatabaseId, i64)>> {
        let Some(owner) = SessionOwner::of(key) else {
            return Ok(None);
        };
        let archives = self.for_each_agent(&owner, |agent| agent.archive(key))?;
        Ok(archives.into_iter().flatten().next())
    }

    /// Reads one agent's database. `read` must not call another method of these files.
    pub fn read_agent<T>(
        &self,
        database: &AgentDatabaseId,
        read: impl FnOnce(&Connection, AgentTables) -> Result<T>,
    ) -> Result<T> {
        self.with_agent(&database.agent, |agent| {
            let (connection, tables) = agent.database(&database.path)?;
            read(connection, tables)
        })
    }

    /// Like [`Self::read_agent`], for each of the owner's databases.
    pub fn read_each_database(
        &self,
        owner: &SessionOwner,
        mut read: impl FnMut(&Connection, AgentTables) -> Result<()>,
    ) -> Result<()> {
        self.for_each_agent(owner, |agent| agent.for_each_database(&mut read))?;
        Ok(())
    }

    /// The folders in which a write to one of the owner's transcripts shows.
    pub fn transcript_folders(&self, owner: &SessionOwner) -> Vec<PathBuf> {
        let folders = self.for_each_agent(owner, |agent| Ok(agent.folders()));
        folders.unwrap_or_default().concat()
    }

    pub fn describe_unreadable(&self, owner: &SessionOwner, error: &anyhow::Error) -> String {
        let folder = self.folder_of(owner);
        format!(
            "the sessions in {} cannot be read: {error:#}",
            folder.display()
        )
    }

    fn agent_names(&self) -> impl Iterator<Item = String> {
        let mut names = Vec::from_iter(files::names_in(&self.folder_of(&SessionOwner::AnyAgent)));
        names.sort_unstable();
        names.into_iter()
    }

    pub fn folder_of(&self, owner: &SessionOwner) -> PathBuf {
        match owner {
            SessionOwner::Agent(name) => self.dir.join("agents").join(name),
            SessionOwner::AnyAgent => self.dir.join("agents"),
        }
    }

    fn for_each_agent<T>(
        &self,
        owner: &SessionOwner,
        mut read: impl FnMut(&mut AgentStore) -> Result<T>,
    ) -> Result<Vec<T>> {
        if let SessionOwner::Agent(name) = owner {
            return Ok(vec![self.with_agent(name, read)?]);
        }
        self.agent_names()
            .map(|name| self.with_agent(&name, &mut read))
            .collect()
    }

    fn with_agent<T>(&self, name: &str, read: impl FnOnce(&mut AgentStore) -> T) -> T {
        let mut agents = self.agents.lock();
        agents.mark_used(name);
        let is_in_burst = agents.bursts > 0;
        let agent =
            (agents.by_name.entry(name.into())).or_insert_with(|| AgentStore::new(&self.dir, name));
        agent.list_databases(|| self.registered_databases(name).unwrap_or_default());
        agent.is_in_burst = is_in_burst;
        let value = read(agent);
        // A long sum takes this lock again at once, and must not keep the monitor waiting.
        MutexGuard::unlock_fair(agents);
        value
    }

    /// An agent's folder can be moved, and `session.store` can give it a second database.
    fn registered_databases(&self, agent: &str) -> Result<Vec<PathBuf>> {
        self.read_state(|connection| {
            let mut query = connection.prepare_cached(
                "SELECT path FROM agent_databases WHERE agent_id = ? ORDER BY path LIMIT 8",
            )?;
            let paths = query.query_map([agent], |row| Ok(self.dir.join::<String>(row.get(0)?)))?;
            Ok(paths.collect::<Result<_, _>>()?)
        })
    }
}

impl AgentStores {
    /// Closes the databases of the agent that has been unused for longest, if too many are open.
    fn mark_used(&mut self, name: &str) {
        if self.recent.back().is_some_and(|last| last == name) {
            return;
        }
        self.recent.retain(|other| other != name);
        self.recent.push_back(name.into());
        if self.recent.len() > MAX_OPEN_AGENTS
            && let Some(oldest) = self.recent.pop_front()
            && let Some(agent) = self.by_name.get_mut(&oldest)
        {
            agent.close();
        }
    }
}
