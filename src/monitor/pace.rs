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
/// Over time, checks are at least this far apart, however quick they are. Each one slows the writer a little.
const MIN_INTERVAL: Duration = Duration::from_millis(35);
/// Up to this much of a quiet time counts toward the intervals, so that one check does not delay the next.
const SAVED_FOR_INTERVALS: Duration = Duration::from_millis(250);
/// The same for the duty cycle. It covers the rare whole read of a large store.
const SAVED_FOR_WORK: Duration = Duration::from_secs(3);

pub struct Pace {
    settling: std::slice::Iter<'static, Duration>,
    after_interval: Instant,
    after_work: Instant,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            settling: SETTLING.iter(),
            after_interval: Instant::now(),
            after_work: Instant::now(),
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
        self.add_work(began, began.elapsed());
    }

    fn add_work(&mut self, began: Instant, took: Duration) {
        let quiet_from = |saved| began.checked_sub(saved).unwrap_or(began);
        self.after_interval =
            self.after_interval.max(quiet_from(SAVED_FOR_INTERVALS)) + MIN_INTERVAL;
        self.after_work = self.after_work.max(quiet_from(SAVED_FOR_WORK)) + took * DUTY_CYCLE;
    }

    /// The earliest time for the next check, even if a hint arrives.
    pub fn earliest_next_read(&self) -> Instant {
        self.after_interval.max(self.after_work)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_read_after_a_quiet_time_delays_nothing_but_constant_reads_are_slowed() {
        let mut pace = Pace::default();
        let took = Duration::from_millis(500);
        let start = Instant::now() + Duration::from_secs(10);
        pace.add_work(start, took);
        assert!(pace.earliest_next_read() <= start + took);

        let mut now = start + took;
        for _ in 0..100 {
            now = now.max(pace.earliest_next_read());
            pace.add_work(now, took);
            now += took;
        }
        assert!(now - start >= took * 100 * DUTY_CYCLE - SAVED_FOR_WORK);
    }
}
