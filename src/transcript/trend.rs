//! Tells a time that shows progress, such as a falling lag, from one that only follows the clock.

use jiff::civil::DateTime;
use jiff::{SignedDuration, tz::Offset};
use regex::bytes::regex;

use crate::support::clock::{Millis, SECOND};

/// Only the first few times of a result are followed.
const FOLLOWED_TIMES: usize = 4;
/// A duration that varies by chance seldom falls this often in a row.
const STEADY_MOVES: u8 = 4;
/// A clock can be read this much earlier or later than its result is recorded.
const CLOCK_SLACK: Millis = 60 * SECOND;

/// For each time in a poll's result, how many calls in a row have moved it as no clock would.
#[derive(Clone, Copy, Default)]
pub struct Trend([u8; FOLLOWED_TIMES]);

impl Trend {
    /// The trend after one more result, which came `elapsed` after the earlier one.
    pub fn continued(self, earlier: &str, later: &str, elapsed: Millis) -> Self {
        let mut next = Self::default();
        if earlier == later {
            return next;
        }
        let pairs = times_in(earlier).zip(times_in(later));
        for (position, (before, after)) in pairs.take(FOLLOWED_TIMES).enumerate() {
            let change = after.saturating_sub(before);
            if change <= -SECOND || change > 2 * elapsed + CLOCK_SLACK {
                next.0[position] = self.0[position].saturating_add(1);
            }
        }
        next
    }

    pub fn is_progress(self) -> bool {
        self.0.iter().any(|&moves| moves >= STEADY_MOVES)
    }
}

/// The value of each date with a time, each time of day, and each duration.
fn times_in(text: &str) -> impl Iterator<Item = Millis> {
    let time = regex!(
        r"(?x-u) \b (?:[0-9]{4}-[0-9]{2}-[0-9]{2}[T\x20])? [0-9]{1,2}:[0-9]{2}:[0-9]{2}
        | \b (?:[0-9]+[hm]\x20?)* [0-9]+(?:\.[0-9]+)?\x20?(?:ms|s|secs?|seconds?)\b"
    );
    time.find_iter(text.as_bytes()).filter_map(|found| {
        let found = text.get(found.range())?;
        match found.parse::<DateTime>() {
            Ok(date) => Some(Offset::UTC.to_timestamp(date).ok()?.as_millisecond()),
            Err(_) => {
                let duration: SignedDuration = found.parse().ok()?;
                duration.as_millis().try_into().ok()
            }
        }
    })
}
