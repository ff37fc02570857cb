//! File events, as hints that a store has changed.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

/// Called, from any thread, when a source may have changed.
pub type Hint = Arc<dyn Fn() + Send + Sync>;

/// Waking us costs a writer more than its commit does. While we sleep, the kernel merges its events
/// for free, and the follower's further looks find what they were about.
const DEAF: Duration = Duration::from_millis(50);
/// Events that come this soon after the sleep were waiting during it.
const BACKLOG: Duration = Duration::from_millis(2);

/// They end when this is dropped.
#[derive(Default)]
pub struct FileEvents(Mutex<Vec<RecommendedWatcher>>);

impl FileEvents {
    /// Polling covers a folder that is missing, and a system without file events.
    pub fn subscribe(&self, folders: &[PathBuf], hint: Hint) {
        let mut listening_from = Instant::now();
        let on_event = move |_| {
            if Instant::now() >= listening_from {
                hint();
                std::thread::sleep(DEAF);
                listening_from = Instant::now() + BACKLOG;
            }
        };
        let config = notify::Config::default().with_event_kinds(EventKindMask::CORE);
        match RecommendedWatcher::new(on_event, config) {
            Ok(mut watcher) => {
                for folder in folders {
                    _ = watcher.watch(folder, RecursiveMode::NonRecursive);
                }
                self.0.lock().push(watcher);
            }
            Err(error) => tracing::warn!("no file events, so changes are only polled for: {error}"),
        }
    }
}
