//! How far a host's clock is ahead of ours.

use std::collections::VecDeque;

use crate::support::clock::{Millis, SECOND};

const SAMPLES_KEPT: usize = 5;
/// A smaller change is only the link's delay.
const TOLERANCE: Millis = SECOND / 2;

#[derive(Default)]
pub struct ClockSkew {
    pub offset: Millis,
    samples: VecDeque<Millis>,
}

impl ClockSkew {
    /// Returns whether the offset has changed. A delayed heartbeat gives a sample that is too
    /// low, so the highest recent one is used.
    pub fn add_sample(&mut self, sample: Millis) -> bool {
        self.samples.push_front(sample);
        self.samples.truncate(SAMPLES_KEPT);
        let best = self.samples.iter().copied().fold(sample, Millis::max);
        let has_changed = best.abs_diff(self.offset) > TOLERANCE.unsigned_abs();
        if has_changed {
            self.offset = best;
        }
        has_changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_differs_is_followed_and_one_late_heartbeat_is_not() {
        let mut skew = ClockSkew::default();
        let changes = [-20, 60_000, 57_000, 60_010].map(|sample| skew.add_sample(sample));
        assert_eq!(changes, [false, true, false, false]);
        assert_eq!(skew.offset, 60_000);
    }
}
