//! Opening another process's databases without harming them.
//!
//! Nothing here opens a database file outside SQLite: closing such a descriptor would drop the
//! process's locks, and a writer that then exits deletes the WAL under us.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use rusqlite::{Connection, OpenFlags};

/// Readers are only kept out during recovery, a last close, or a commit in rollback-journal mode.
const BUSY_WAIT: Duration = Duration::from_secs(2);

pub fn state_db(state_dir: &Path) -> PathBuf {
    state_dir.join("state/openclaw.sqlite")
}

/// The folder of the agent that a session key such as `agent:main:subagent:…` belongs to.
pub fn agent_dir(state_dir: &Path, session: &str) -> Option<PathBuf> {
    let agent = session.strip_prefix("agent:")?.split(':').next()?;
    let is_name = !agent.contains('/') && !matches!(agent, "" | "." | "..");
    is_name.then(|| state_dir.join("agents").join(agent))
}

/// The database that holds a session, if there is one. An agent's folder can be moved.
pub fn agent_db(state_dir: &Path, session: &str) -> Option<PathBuf> {
    let agent = agent_dir(state_dir, session)?;
    let relocated = || {
        let sql = "SELECT path FROM agent_databases WHERE agent_id = ? ORDER BY last_seen_at DESC";
        let state = open_read_only(&state_db(state_dir)).ok()?;
        let path = state.query_row(sql, [agent.file_name()?.to_str()?], |row| row.get(0));
        Some(state_dir.join::<String>(path.ok()?)).filter(|path| path.is_file())
    };
    Some(agent.join("agent/openclaw-agent.sqlite"))
        .filter(|path| path.is_file())
        .or_else(relocated)
}

/// The `-wal` or `-shm` beside a database. SQLite puts them beside the file that a link leads to.
pub fn sidecar(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.canonicalize().unwrap_or(path.into()).into_os_string();
    name.push(suffix);
    name.into()
}

/// Empty where there is no such table.
pub fn columns(connection: &Connection, table: &str) -> Result<Vec<String>> {
    let mut query = connection.prepare_cached("SELECT name FROM pragma_table_info(?)")?;
    let names = query.query_map([table], |row| row.get(0))?;
    Ok(names.collect::<Result<_, _>>()?)
}

pub fn open_read_only(path: &Path) -> Result<Connection> {
    Ok(Followed::open(path)?.connection)
}

/// A read-only connection that notices commits, and a file that takes its file's place.
pub struct Followed {
    pub connection: Connection,
    path: PathBuf,
    identity: Identity,
    data_version: Option<i64>,
}

#[derive(PartialEq)]
struct Identity {
    device_and_inode: (u64, u64),
    /// A write that does not go through SQLite, such as a copy over the file, changes only this.
    written: (u64, Option<SystemTime>),
    /// Even a read-only open creates `-wal` and `-shm`. Where they are absent and not ours to
    /// create, the file alone is the whole database, and is read as it stands.
    alone: bool,
}

impl Identity {
    fn of(path: &Path) -> Result<Self> {
        let file = fs::metadata(path)?;
        ensure!(file.is_file(), "it is not a file");
        rustix::fs::access(path, rustix::fs::Access::READ_OK).map_err(std::io::Error::from)?;
        let (user, wal) = (rustix::process::geteuid(), sidecar(path, "-wal"));
        let writable = |folder| rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok();
        let ours = user.as_raw() == file.uid() && wal.parent().is_some_and(writable);
        let alone = !ours && !wal.exists();
        // As root, SQLite hands a new `-shm` to the database's owner.
        ensure!(
            ours || alone || user.is_root() || sidecar(path, "-shm").exists(),
            "its WAL needs recovering, which takes its owner (uid {}) and a writable folder",
            file.uid()
        );
        Ok(Self {
            device_and_inode: (file.dev(), file.ino()),
            written: (file.len(), file.modified().ok()),
            alone,
        })
    }
}

impl Followed {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let identity = Identity::of(path)?;
            let flags = OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_NO_MUTEX;
            let connection = match identity.alone {
                true => {
                    Connection::open_with_flags(immutable(path), flags | OpenFlags::SQLITE_OPEN_URI)
                }
                false => Connection::open_with_flags(path, flags),
            }?;
            connection.busy_timeout(BUSY_WAIT)?;
            anyhow::Ok(Self {
                connection,
                path: path.to_owned(),
                identity,
                data_version: None,
            })
        };
        open().with_context(|| format!("cannot open {}", path.display()))
    }

    /// Whether anything may have been committed since the last call. The first call says yes.
    pub fn has_changed(&mut self) -> Result<bool> {
        if Identity::of(&self.path).ok().as_ref() != Some(&self.identity) {
            *self = Self::open(&self.path)?;
        }
        let mut query = self.connection.prepare_cached("PRAGMA data_version")?;
        let version = query.query_row([], |row| row.get(0))?;
        Ok(self.data_version.replace(version) != Some(version))
    }
}

fn immutable(path: &Path) -> String {
    let path = path.to_string_lossy().replace('%', "%25");
    format!(
        "file:{}?immutable=1",
        path.replace('?', "%3f").replace('#', "%23")
    )
}
