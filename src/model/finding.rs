//! What is wrong with a run, and the remedy that clears it.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

use super::action::Action;
use super::{Code, Id};
use crate::support::clock::Millis;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Verdict {
    Ok,
    /// The run may be fine, or the harm is already done.
    Suspect,
    /// Nothing will move the run, or get its result to its parent, without an operator.
    Stranded,
}

impl Verdict {
    pub fn word(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    pub code: Code,
    pub verdict: Verdict,
    /// The row of the run that causes it.
    pub index: usize,
    /// The stable id of that run.
    pub id: Id,
    pub since: Millis,
    /// Why, and what it blocks. It quotes agents' text, so it is not yet safe for a terminal.
    pub summary: String,
    /// The other rows that point to this finding.
    pub blocks: Vec<usize>,
    /// The remedy that clears it, applied to the run `id`.
    pub action: Action,
    /// The state of the gateway in which that remedy works, or why it works in none.
    pub needs: Result<Needs, String>,
    /// The code that the runtime's own audit gives the run.
    pub audit_code: Option<&'static str>,
}

/// The state that the gateway must be in for a remedy to take effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Needs {
    Either,
    GatewayUp,
    /// With the gateway up, the remedy is staged.
    GatewayDown,
}

/// What a report says of a finding that an earlier report had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingState {
    /// The run has a finding, or waits on a run that has one.
    Fault,
    /// The cause may still be there, but it cannot be judged now.
    Deferred,
    /// The cause is gone. Only this resolves an incident.
    Healthy,
}
