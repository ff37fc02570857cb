//! A state that changes only once the new value has lasted.

use serde::{Deserialize, Serialize};

use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Debounced<T> {
    state: T,
    /// This time is by the monotonic clock.
    #[serde(skip)]
    differs_since: Option<Millis>,
}

impl<T: Copy + PartialEq> Debounced<T> {
    pub fn new(state: T) -> Self {
        Self {
            state,
            differs_since: None,
        }
    }

    /// Whether another value has been seen, and has not lasted long enough yet.
    pub fn is_changing(&self) -> bool {
        self.differs_since.is_some()
    }

    /// Forgets another value that has been seen, so that its wait begins again.
    pub fn cancel_change(&mut self) {
        self.differs_since = None;
    }

    /// Takes the value that is seen now, and says whether the state has taken that value.
    pub fn update(&mut self, seen: T, now: Millis, wait: Millis) -> bool {
        if seen == self.state {
            self.differs_since = None;
            return false;
        }
        let has_lasted = now - *self.differs_since.get_or_insert(now) >= wait;
        if has_lasted {
            *self = Self::new(seen);
        }
        has_lasted
    }
}
