//! What only one runtime knows about its runs and its store.
//!
//! These are plain data, so that hosts and bundles can carry them. Only a runtime's own folder reads
//! its part, and tells the shared code what it needs through [`Runtime`](super::Runtime).

pub mod openclaw;

use serde::{Deserialize, Serialize};

use super::Id;
use openclaw::{OpenClawContext, OpenClawRun};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NativeRun {
    pub openclaw: OpenClawRun,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct NativeContext {
    pub openclaw: OpenClawContext,
}

impl NativeContext {
    /// Drops what concerns the runs and sessions whose ids `is_kept` rejects.
    pub fn retain(&mut self, is_kept: impl Fn(&Id) -> bool) {
        self.openclaw.relayed.retain(&is_kept);
        self.openclaw.interrupted.retain(&is_kept);
        self.openclaw.killed.retain(&is_kept);
        self.openclaw.ended_cron_runs.retain(|key, _| is_kept(key));
        self.openclaw.closed_sessions.retain(|key, _| is_kept(key));
    }
}

impl From<OpenClawRun> for NativeRun {
    fn from(openclaw: OpenClawRun) -> Self {
        Self { openclaw }
    }
}

impl From<OpenClawContext> for NativeContext {
    fn from(openclaw: OpenClawContext) -> Self {
        Self { openclaw }
    }
}
