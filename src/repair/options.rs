//! The settings that limit how long a remedy runs.

use std::time::Duration;

use crate::support::clock::Clock;
use crate::support::signals::Interrupt;

/// A gateway may take two minutes to retry a delivery, and a model turn follows.
pub const DEFAULT_EFFECT_TIMEOUT: Duration = Duration::from_secs(180);

#[derive(Clone, Debug)]
pub struct RemedyOptions {
    /// The time at which runs are judged.
    pub clock: Clock,
    /// How long to wait for the effect of one call.
    pub effect_timeout: Duration,
    /// Once it is set, no further step begins.
    pub interrupt: Interrupt,
}
