//! Which threads are loaded, and by which process.
//!
//! A thread is loaded while its lock file is locked. We never try the lock, because Codex would
//! then refuse to resume that thread.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use super::facts::Program;
use crate::model::process::Process;
use crate::model::{Id, Liveness};
use crate::storage::stamp::FolderWatch;
use crate::support::clock::Millis;
use crate::support::files;
use crate::support::platform::{IS_LINUX, file_locks, inspect, process_tree};
use crate::support::text::release_numbers;

pub const FOLDER: &str = "thread-writer-locks";
/// This release locks its threads, and 0.144 does not.
pub const FIRST_RELEASE_WITH_LOCKS: &str = "0.147";
/// Taking or dropping a lock changes no file, so the locks are also read this often. On macOS that
/// starts a program.
const READ_INTERVAL: Duration = Duration::from_secs(if IS_LINUX { 3 } else { 30 });

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ThreadHolder {
    pub pid: u32,
    mark: Option<u64>,
    pub program: Program,
    /// Codex makes the lock file anew each time that it loads the thread.
    pub loaded_at: Option<Millis>,
}

#[derive(Default)]
pub struct ThreadLocks {
    pub holders: BTreeMap<Id, ThreadHolder>,
    /// The system does not say who holds locks.
    pub is_unknown: bool,
    /// The home is from a release that takes no locks, and some Codex is running.
    pub is_unlocked_codex_running: bool,
    searched_at: Option<Instant>,
    last_read: Option<(FolderWatch, Instant)>,
}

pub fn program_of(pid: u32) -> Program {
    let words = inspect::command_line(pid);
    let name = words.first().and_then(|path| path.rsplit('/').next());
    let name = name.unwrap_or_default();
    let has = |word: &str| words.iter().any(|argument| argument == word);
    if !name.starts_with("codex") {
        Program::Unknown
    } else if has("app-server") && (has("--managed-daemon") || has("unix://")) {
        Program::Daemon
    } else if name.contains("server") || has("app-server") || has("mcp-server") {
        Program::Server
    } else if has("exec") || has("e") {
        Program::Exec
    } else {
        Program::Terminal
    }
}

pub fn lock_file(home: &Path, thread: &str) -> PathBuf {
    home.join(FOLDER).join(format!("{thread}.lock"))
}

impl ThreadLocks {
    /// Returns the threads whose holders have changed.
    pub fn refresh(&mut self, home: &Path) -> Vec<Id> {
        if self.is_current() {
            return Vec::new();
        }
        let folder = home.join(FOLDER);
        self.last_read = Some((FolderWatch::new(&folder), Instant::now()));
        let ids = Vec::from_iter(files::names_in(&folder).filter_map(|name| {
            let id = name.strip_suffix(".lock")?;
            (!id.starts_with('.')).then(|| Id::from(id))
        }));
        let paths = Vec::from_iter(ids.iter().map(|id| lock_file(home, id)));
        let pids = file_locks::holders(&paths);
        self.is_unknown = pids.is_none();
        let earlier = std::mem::take(&mut self.holders);
        for ((id, path), pid) in ids.into_iter().zip(paths).zip(pids.unwrap_or_default()) {
            if let Some(pid) = pid {
                self.holders.insert(id, ThreadHolder::of(pid, &path));
            }
        }
        let all = earlier.keys().chain(self.holders.keys());
        let changed = all.filter(|id| earlier.get(*id) != self.holders.get(*id));
        changed.cloned().collect()
    }

    /// Takes the release that started the newest thread. Returns whether the answer has changed.
    pub fn look_for_unlocked_codex(&mut self, home: &Path, release: Option<&str>) -> bool {
        let was_running = self.is_unlocked_codex_running;
        let is_early =
            |release: &str| release_numbers(release) < release_numbers(FIRST_RELEASE_WITH_LOCKS);
        if !release.is_some_and(is_early) || home.join(FOLDER).exists() {
            self.is_unlocked_codex_running = false;
        } else if self
            .searched_at
            .is_none_or(|at| at.elapsed() >= READ_INTERVAL)
        {
            self.searched_at = Some(Instant::now());
            let mut processes = process_tree::list(None).into_iter();
            self.is_unlocked_codex_running =
                processes.any(|process| program_of(process.pid) != Program::Unknown);
        }
        was_running != self.is_unlocked_codex_running
    }

    fn is_current(&self) -> bool {
        let Some((folder, read_at)) = &self.last_read else {
            return false;
        };
        let mut processes = Vec::from_iter(
            self.holders
                .values()
                .map(|holder| (holder.pid, holder.mark)),
        );
        processes.sort_unstable();
        processes.dedup();
        let all_run = processes
            .into_iter()
            .all(|(pid, mark)| inspect::is_running(pid, mark));
        all_run && read_at.elapsed() < READ_INTERVAL && !folder.has_changed()
    }

    pub fn liveness(&self, thread: &str) -> Liveness {
        match self.holders.get(thread) {
            Some(holder) => Liveness::Alive {
                pid: Some(holder.pid),
            },
            None if self.is_unknown || self.is_unlocked_codex_running => Liveness::Unknown,
            None => Liveness::Gone,
        }
    }
}

impl ThreadHolder {
    /// The process, if a signal to it ends only its own session.
    pub fn owner(&self, lock_file: &Path) -> Option<Process> {
        let process = Process {
            pid: self.pid,
            mark: self.mark?,
        };
        let is_single = matches!(self.program, Program::Exec | Program::Terminal);
        (is_single && inspect::holders(lock_file, |_| true).contains(&self.pid)).then_some(process)
    }

    fn of(pid: u32, lock_file: &Path) -> Self {
        let program = program_of(pid);
        Self {
            pid,
            mark: inspect::start_mark(pid),
            program,
            loaded_at: files::modified_at(lock_file).filter(|_| program != Program::Unknown),
        }
    }
}
