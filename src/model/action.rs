//! What an operator can ask to be done to a run.

use serde::{Deserialize, Serialize};
use strum::IntoStaticStr;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, IntoStaticStr)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Action {
    Admit,
    Kill,
    Redeliver,
    Resume,
    Dismiss,
    Retry,
    Send,
}

impl Action {
    pub fn word(self) -> &'static str {
        self.into()
    }
}
