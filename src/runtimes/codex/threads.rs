//! All the threads of one Codex home, kept up to date with few system calls.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use foldhash::HashMap;
use rayon::prelude::*;
use uuid::Uuid;

use super::names::SessionNames;
use super::rollout;
use super::thread::{CodexThread, ThreadPaths};
use crate::model::Id;
use crate::storage::cache::CacheFile;
use crate::storage::stamp::{FileStamp, FolderWatch};

pub const ARCHIVE_FOLDER: &str = "archived_sessions";
pub const FOLDERS: [&str; 2] = ["sessions", ARCHIVE_FOLDER];
/// The folders under `sessions` are a year, a month and a day.
const DEEPEST_FOLDER: usize = 3;
/// New files are expected in this many of the newest folders.
const WATCHED_FOLDERS: usize = 4;
const ID_BYTES: usize = 36;
/// A file that was written this recently is looked at each time, even if its thread is not loaded.
const RECENTLY: Duration = Duration::from_secs(60);
/// The whole home is listed again after this long, or after this many times as long as that took.
const WALK_INTERVAL: Duration = Duration::from_secs(3);
const WALK_INTERVAL_IN_WALKS: u32 = 1000;

#[derive(Default)]
pub struct ThreadSet {
    pub by_id: BTreeMap<Id, CodexThread>,
    /// Files among the transcripts that cannot be looked at, or whose names we do not know.
    pub unknown_files: usize,
    /// If this is set, the other threads are only counted.
    pub only: Option<BTreeSet<Id>>,
    pub left_out: usize,
    pub names: SessionNames,
    folders: Vec<FolderWatch>,
    pub recent: Vec<Id>,
    next_walk: Option<Instant>,
    is_cache_outdated: bool,
}

#[derive(Default)]
struct FoundFiles {
    folders: Vec<FolderWatch>,
    /// A key is the thread's id, and then the id that a rewind has given the file. That id grows with time.
    rollouts: BTreeMap<(Id, Option<Uuid>), (PathBuf, FileStamp)>,
    unknown: usize,
    only: Option<BTreeSet<Id>>,
    left_out: usize,
}

impl ThreadSet {
    pub fn watched_folders(&self) -> impl Iterator<Item = &Path> {
        self.folders.iter().map(FolderWatch::path)
    }

    /// The release that started the newest thread.
    pub fn newest_release(&self) -> Option<&str> {
        let heads = self.by_id.values().flat_map(|thread| &thread.head);
        heads.max_by_key(|head| head.created_at)?.release.as_deref()
    }

    pub fn save_cache(&mut self, cache: &CacheFile) {
        if std::mem::take(&mut self.is_cache_outdated) {
            cache.save(&self.by_id);
        }
    }

    /// Looks for new, changed, moved and deleted files, if there may be any. Returns whether it found one.
    pub fn list(&mut self, home: &Path, cache: &CacheFile) -> Result<bool> {
        if self.folders.is_empty() && self.only.is_none() {
            self.by_id = cache.load().unwrap_or_default();
            // The cause of an error may have passed.
            self.by_id.retain(|_, thread| thread.error.is_none());
        }
        let is_due = self.next_walk.is_none_or(|due| Instant::now() >= due);
        if !is_due && !self.folders.iter().any(FolderWatch::has_changed) {
            return Ok(false);
        }
        let started = Instant::now();
        let roots = FOLDERS.map(|name| home.join(name));
        let mut found = FoundFiles {
            only: self.only.clone(),
            ..FoundFiles::default()
        };
        for root in &roots {
            found.add_folder(root, 0)?;
        }
        found.folders.sort_by(|a, b| b.path().cmp(a.path()));
        let mut position = 0;
        found.folders.retain(|folder| {
            position += 1;
            position <= WATCHED_FOLDERS || roots.iter().any(|root| root == folder.path())
        });
        let has_changed = self.adopt(found);
        self.is_cache_outdated |= has_changed;
        let interval = WALK_INTERVAL.max(started.elapsed() * WALK_INTERVAL_IN_WALKS);
        self.next_walk = Some(Instant::now() + interval);
        Ok(has_changed)
    }

    /// Returns whether the files differ from those that were known.
    fn adopt(&mut self, found: FoundFiles) -> bool {
        let mut has_changed = self.unknown_files != found.unknown;
        let mut known = std::mem::take(&mut self.by_id);
        self.recent.clear();
        let mut rollouts = found.rollouts.into_iter().peekable();
        let mut earlier_paths = Vec::new();
        while let Some(((id, _), (path, stamp))) = rollouts.next() {
            if rollouts.peek().is_some_and(|((next, _), _)| *next == id) {
                earlier_paths.push(path);
                continue;
            }
            let paths = ThreadPaths {
                current: path,
                earlier: std::mem::take(&mut earlier_paths),
            };
            let mut thread = known
                .remove(&id)
                .filter(|thread| thread.paths == paths)
                .unwrap_or_else(|| CodexThread::new(id.clone(), paths, stamp));
            thread.set_stamp(stamp);
            has_changed |= thread.is_outdated;
            if stamp.age() < RECENTLY {
                self.recent.push(id.clone());
            }
            self.by_id.insert(id, thread);
        }
        self.folders = found.folders;
        self.unknown_files = found.unknown;
        self.left_out = found.left_out;
        has_changed || !known.is_empty()
    }

    /// Looks at the files of the recent threads and of these. Returns those that have changed.
    pub fn find_outdated<'a>(&mut self, loaded: impl Iterator<Item = &'a Id>) -> Vec<Id> {
        let mut outdated = Vec::new();
        for id in loaded.cloned().chain(self.recent.iter().cloned()) {
            let Some(thread) = self.by_id.get_mut(&id) else {
                continue;
            };
            match FileStamp::of(&thread.paths.current) {
                Some(stamp) => thread.set_stamp(stamp),
                None => self.next_walk = None,
            }
            outdated.extend(thread.is_outdated.then_some(id));
        }
        outdated
    }

    /// Children are read before their parents, whose messages may quote their results.
    pub fn read_outdated(&mut self) {
        let new: Vec<_> = self
            .by_id
            .values_mut()
            .filter(|thread| thread.is_outdated && thread.head.is_none())
            .collect();
        new.into_par_iter().for_each(CodexThread::read_head);

        let mut children = HashMap::<Id, Vec<Id>>::default();
        for thread in self.by_id.values() {
            if let Some(parent) = thread.parent() {
                let siblings = children.entry(parent.clone()).or_default();
                siblings.push(thread.id.clone());
            }
        }
        let mut by_depth = BTreeMap::<u64, Vec<Id>>::new();
        for thread in self.by_id.values() {
            if thread.is_outdated
                || thread.is_read_from_start()
                || children.contains_key(&thread.id)
            {
                let depth = thread.head.as_ref().map_or(0, |head| head.depth);
                by_depth.entry(depth).or_default().push(thread.id.clone());
            }
        }
        for ids in by_depth.into_values().rev() {
            self.read_siblings(ids, &children);
        }
    }

    /// Reads those of the threads that need it. They are all at one depth.
    fn read_siblings(&mut self, ids: Vec<Id>, children: &HashMap<Id, Vec<Id>>) {
        let mut work = Vec::new();
        for id in ids {
            let own = children.get(&id).map_or(&[][..], Vec::as_slice);
            let marks = Vec::from_iter(
                own.iter()
                    .filter_map(|id| self.by_id.get(id)?.result_mark()),
            );
            let Some(thread) = self.by_id.get_mut(&id) else {
                continue;
            };
            let is_new_parent = !own.is_empty() && !thread.is_read_from_start();
            if thread.forget_outdated_search(&marks) || thread.is_outdated || is_new_parent {
                let results =
                    Vec::from_iter(own.iter().filter_map(|id| self.by_id.get(id)?.result()));
                let thread = self.by_id.remove(&id);
                work.extend(thread.map(|thread| (thread, !own.is_empty(), results, marks)));
            }
        }
        self.is_cache_outdated |= !work.is_empty();
        let in_parallel = work.par_iter_mut().with_max_len(1);
        in_parallel.for_each(|(thread, is_parent, results, marks)| {
            thread.read_body(*is_parent, results);
            thread.note_search(marks);
        });
        let threads = work.into_iter().map(|(thread, ..)| thread);
        self.by_id
            .extend(threads.map(|thread| (thread.id.clone(), thread)));
    }
}

impl FoundFiles {
    fn add_folder(&mut self, folder: &Path, depth: usize) -> Result<()> {
        self.folders.push(FolderWatch::new(folder));
        let entries = match fs::read_dir(folder) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
            entries => entries.with_context(|| format!("cannot list {}", folder.display()))?,
        };
        for entry in entries.flatten() {
            let path = entry.path();
            let id = ids_in_name(&path);
            if (self.only.as_ref().zip(id.as_ref()))
                .is_some_and(|(only, (id, _))| !only.contains(id))
            {
                self.left_out += 1;
                continue;
            }
            // The entry's own method is faster, but it does not follow a link.
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            let metadata = if is_link {
                path.metadata()
            } else {
                entry.metadata()
            };
            let metadata = match metadata {
                Ok(metadata) => metadata,
                Err(error) => {
                    self.unknown += usize::from(error.kind() != ErrorKind::NotFound);
                    continue;
                }
            };
            match id.filter(|_| metadata.is_file()) {
                _ if metadata.is_dir() && depth < DEEPEST_FOLDER => {
                    self.add_folder(&path, depth + 1)?;
                }
                // A plain file is the newer one while Codex compresses or restores it.
                Some(id) if rollout::is_compressed(&path) && self.rollouts.contains_key(&id) => {}
                Some(id) => _ = self.rollouts.insert(id, (path, FileStamp::from(&metadata))),
                None if entry.file_name().as_encoded_bytes().starts_with(b".") => {}
                None => self.unknown += 1,
            }
        }
        Ok(())
    }
}

/// A file's name is `rollout-TIME-ID.jsonl`. A rewind adds `_` and a second id, and compression adds `.zst`.
fn ids_in_name(path: &Path) -> Option<(Id, Option<Uuid>)> {
    let name = path.file_name()?.to_str()?.strip_prefix("rollout-")?;
    let name = name.strip_suffix(".zst").unwrap_or(name);
    let stem = name.strip_suffix(".jsonl")?;
    let (stem, rewind) = match stem.split_once('_') {
        Some((stem, rewind)) => (stem, Some(Uuid::try_parse(rewind).ok()?)),
        None => (stem, None),
    };
    let id = stem.get(stem.len().checked_sub(ID_BYTES)?..)?;
    // An id becomes an argument of a command, so it must not look like an option.
    Uuid::try_parse(id).is_ok().then(|| (id.into(), rewind))
}
