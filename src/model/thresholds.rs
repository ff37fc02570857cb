//! The limits past which a running run is suspect.

use serde::{Deserialize, Serialize};

use crate::support::clock::{MINUTE, Millis};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Thresholds {
    /// A run is looping once this many answered calls in a row are identical.
    pub looping_calls: u32,
    /// A run is silent once it has made no progress for this long.
    pub silent_after: Millis,
}

impl Default for Thresholds {
    fn default() -> Self {
        Self {
            looping_calls: 10,
            silent_after: 15 * MINUTE,
        }
    }
}
