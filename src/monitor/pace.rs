//! How often a source is checked for changes.

use std::time::{Duration, Instant};

/// File events can be missed, and some file systems send none. macOS sends none for a write to a
/// file that stays open, as a WAL does.
const POLL: Duration = Duration::from_millis(if cfg!(target_os = "macos") { 100 } else { 500 });
/// A file event comes before its commit is visible, and the events of the next 50 ms are dropped.
/// So a hint is followed by further checks, after these pauses.
const SETTLING: [Duration; 5] = [
    Duration::from_millis(3),
    Duration::from_millis(7),
    Duration::from_millis(20),
    Duration::from_millis(25),
    Duration::from_millis(100),
];
/// While a source changes without pause, reading takes at most `1 / DUTY_CYCLE` of the time.
const DUTY_CYCLE: u32 = 5;

pub struct Pace {
    settling: std::slice::Iter<'static, Duration>,
    earliest_next_read: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            settling: SETTLING.iter(),
            earliest_next_read: Instant::now(),
        }
    }
}

impl Pace {
    /// How long to wait for a hint before checking anyway.
    pub fn next_pause(&mut self) -> Duration {
        self.settling.next().copied().unwrap_or(POLL)
    }

    pub fn note_hint(&mut self) {
        self.settling = SETTLING.iter();
    }

    pub fn note_work(&mut self, began: Instant) {
        self.earliest_next_read = began + began.elapsed() * DUTY_CYCLE;
    }

    /// The earliest time for the next check, even if a hint arrives.
    pub fn earliest_next_read(&self) -> Instant {
        self.earliest_next_read
    }
}
