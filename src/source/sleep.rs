//! Notices that the machine has slept. The wall clock goes on meanwhile, and the monotonic clock does not.

use std::ops::Range;
use std::time::Instant;

use crate::support::clock::{Millis, SECOND};

/// A smaller difference between the clocks is a correction of the wall clock.
const SHORTEST_SLEEP: Millis = 10 * SECOND;

#[derive(Default)]
pub struct SleepWatch {
    looked_at: Option<(Instant, Millis)>,
    pub last_sleep: Option<Range<Millis>>,
}

impl SleepWatch {
    /// Returns whether the machine has slept since the last look.
    pub fn look(&mut self, instant: Instant, now: Millis) -> bool {
        let Some((earlier_instant, earlier)) = self.looked_at.replace((instant, now)) else {
            return false;
        };
        let awake_until = earlier + (instant - earlier_instant).as_millis() as Millis;
        let has_slept = now - awake_until >= SHORTEST_SLEEP;
        if has_slept {
            self.last_sleep = Some(awake_until..now);
        }
        has_slept
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::support::clock::HOUR;

    #[test]
    fn a_long_pause_is_a_sleep_only_if_the_monotonic_clock_missed_it() {
        let mut watch = SleepWatch::default();
        let start = Instant::now();
        let hour_later = start + Duration::from_secs(3600);
        assert!(!watch.look(start, 0));
        assert!(!watch.look(hour_later, HOUR));
        assert!(watch.look(hour_later, 3 * HOUR));
        assert_eq!(watch.last_sleep, Some(HOUR..3 * HOUR));
    }
}
