//! What went wrong in the last turn of a run or a session that has stopped.

use serde::{Deserialize, Serialize};

use crate::support::clock::Millis;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LastTurn {
    pub incomplete: Option<Incomplete>,
    pub refused_spawns: Option<RefusedSpawns>,
}

/// Why a run that is recorded as a success has no whole answer.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Incomplete {
    NoAnswer,
    /// The model said nothing, and the runtime stored words of its own as the result.
    MadeUp,
    TokenLimit,
}

/// The last spawns, which all failed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RefusedSpawns {
    pub count: u32,
    /// The start of the last one's error. It is not yet safe for a terminal.
    pub error: Box<str>,
    pub at: Millis,
    /// The turn then ended so that it could wait for children.
    pub has_yielded: bool,
}
