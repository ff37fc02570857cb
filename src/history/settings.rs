//! The `[history]` section of the config.

use std::num::NonZeroU32;

use serde::Deserialize;

use crate::support::clock::{self, DAY, Span};

const DEFAULT_MAX_SIZE_MIB: NonZeroU32 = NonZeroU32::new(256).unwrap();

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HistorySettings {
    /// Whether anything is recorded. What was recorded earlier can always be read.
    pub enabled: bool,
    #[serde(deserialize_with = "clock::long_span")]
    pub max_age: Span,
    pub max_size_mib: NonZeroU32,
}

impl Default for HistorySettings {
    fn default() -> Self {
        Self {
            enabled: true,
            max_age: Span(90 * DAY),
            max_size_mib: DEFAULT_MAX_SIZE_MIB,
        }
    }
}

impl HistorySettings {
    pub(super) fn max_bytes(&self) -> i64 {
        i64::from(self.max_size_mib.get()) << 20
    }
}
