//! The starts and stops of the process that executes all the runs of a source.

use serde::{Deserialize, Serialize};

use crate::support::clock::Millis;

/// A runtime without a gateway has the default.
#[derive(Clone, Copy, Debug, Default)]
pub struct GatewayLife {
    /// When a gateway last started, whether or not it still runs.
    pub booted_at: Option<Millis>,
    /// The gateway is up, and is known not to be ready yet.
    pub is_starting: bool,
    /// How the latest gateway that is no longer running ended, if that is recorded.
    pub last_stop: Option<GatewayStop>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct GatewayStop {
    /// When that gateway had started, which tells one stop from another.
    #[serde(default)]
    pub started_at: Millis,
    /// The gateway recorded no stop, so it crashed or was killed.
    pub has_crashed: bool,
    /// The time of a recorded stop, or else the last sign of life before the crash.
    pub last_alive_at: Millis,
}
