//! What the operator asks for.

use serde::{Deserialize, Serialize};

use crate::model::action::Action;
use crate::model::detail::Answer;
use crate::model::{Id, Run};

/// The longest text that `send` gives to a run.
const MAX_MESSAGE_BYTES: usize = 100 << 10;

/// What the operator asks of one source.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Request {
    pub intents: Vec<Intent>,
    /// Stage an edit even if the gateway is up and a call would work.
    pub stage: bool,
}

/// One action on one run. Staging stores the intent and not the edit, because rows change as they age.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Intent {
    pub action: Action,
    pub id: Id,
    /// The generation that the operator saw. The intent is refused once the run has another.
    pub run_id: Id,
    /// The answer to admit. Without one, the most likely answer is recovered.
    pub answer: Option<Answer>,
    /// The text that `send` gives to the run.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// What the operator named for a kill. Runs that join it after the plan are killed too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub scope: Option<KillScope>,
    /// The operator chose this one run. Only such a kill may end the whole session of its run.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_named: bool,
    /// The brake asks for this kill, which may end a session whose program runs only that one task.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_from_brake: bool,
}

/// The siblings that a kill ends together with its run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum KillScope {
    /// The members of the run's group.
    Group,
    /// All the children of the run's parent.
    Session,
}

impl Intent {
    pub fn new(action: Action, run: &Run) -> Self {
        Self {
            action,
            id: run.id.clone(),
            run_id: run.run_id.clone(),
            answer: None,
            message: None,
            scope: None,
            is_named: false,
            is_from_brake: false,
        }
    }

    /// The text to send, or why it cannot be sent.
    pub fn checked_message(&self) -> Result<&str, String> {
        let text = self.message.as_deref().unwrap_or_default();
        if text.trim().is_empty() {
            return Err("the message is empty".into());
        }
        if text.len() > MAX_MESSAGE_BYTES {
            let limit = MAX_MESSAGE_BYTES >> 10;
            return Err(format!("the message is over the limit of {limit} KiB"));
        }
        Ok(text)
    }
}
