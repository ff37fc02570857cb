//! File events, as hints that a store has changed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// Called, from any thread, when a source may have changed.
pub type Hint = Arc<dyn Fn() + Send + Sync>;

/// Waking us costs a writer more than its commit does, so we sleep this long after an event. The
/// kernel merges the events of that time at no cost, and the subscriber's later checks find their
/// changes.
const PAUSE_AFTER_EVENT: Duration = Duration::from_millis(50);
/// Events that come this soon after the pause were waiting during it.
const BACKLOG: Duration = Duration::from_millis(2);
/// Further folders are only polled.
const MAX_FOLDERS: usize = 256;

/// The events end when this is dropped.
#[derive(Default)]
pub struct FileEvents(Mutex<Subscriptions>);

#[derive(Default)]
struct Subscriptions {
    folders: BTreeSet<PathBuf>,
    watchers: Vec<RecommendedWatcher>,
    hints: Vec<Hint>,
}

impl FileEvents {
    /// Polling covers a folder that is missing, and a system without file events.
    pub fn subscribe(&self, hint: Hint) {
        let mut subscriptions = self.0.lock();
        subscriptions.hints.push(Arc::clone(&hint));
        let mut listening_from = Instant::now();
        let on_event = move |_| {
            if Instant::now() >= listening_from {
                hint();
                std::thread::sleep(PAUSE_AFTER_EVENT);
                listening_from = Instant::now() + BACKLOG;
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        match RecommendedWatcher::new(on_event, config) {
            Ok(mut watcher) => {
                for folder in &subscriptions.folders {
                    _ = watcher.watch(folder, RecursiveMode::NonRecursive);
                }
                subscriptions.watchers.push(watcher);
            }
            Err(error) => tracing::warn!("no file events, so changes are only polled for: {error}"),
        }
    }

    /// Watches these folders, and no others, for present and later subscribers.
    pub fn watch(&self, folders: impl Iterator<Item = PathBuf>) {
        let mut subscriptions = self.0.lock();
        let watched = std::mem::take(&mut subscriptions.folders);
        for folder in folders {
            if subscriptions.folders.len() < MAX_FOLDERS
                && (watched.contains(&folder) || folder.is_dir())
            {
                subscriptions.folders.insert(folder);
            }
        }
        let Subscriptions {
            folders, watchers, ..
        } = &mut *subscriptions;
        for watcher in watchers {
            for folder in watched.difference(folders) {
                _ = watcher.unwatch(folder);
            }
            for folder in folders.difference(&watched) {
                _ = watcher.watch(folder, RecursiveMode::NonRecursive);
            }
        }
    }

    /// Tells the subscribers of a change that no file shows.
    pub fn send_hint(&self) {
        let hints = self.0.lock().hints.clone();
        hints.iter().for_each(|hint| hint());
    }
}
