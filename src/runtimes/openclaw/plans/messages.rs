//! The wording of the messages that remedies send to agents.

use serde_json::{Value, json};

use crate::model::Run;
use crate::model::plan::AgentMessage;
use crate::model::plan::notices::error_of;

/// The risk of every step that starts a turn.
pub const TURN_RISK: &str = "It costs a model turn in an agent that has tools.";

const RETRY_OPENING: &str = "Operator notice: your last attempt at your task failed.";

/// The turn is aborted before it asks the model. Should the abort fail, this asks for no work.
pub fn cancelled() -> AgentMessage {
    "The operator cancelled this task. Use no tools and do not yield. Reply only: CANCELLED BY OPERATOR, NO RESULT.".into()
}

/// The result may come before this notice, in the same turn, or after it. The parent's last reply
/// is its own result, so the notice must not tell it just to stop.
pub fn turn_was_cut_short() -> AgentMessage {
    "Operator notice: a sub-agent of yours has finished, and your last turn was cut short to let its result through. \
     If you have that result, go on with your task and give your full answer. If not, end this turn and it will arrive next."
        .into()
}

/// The gateway stores this message as the run's task, so it must hold the whole task.
pub fn retry(run: &Run, stored_task: &str) -> AgentMessage {
    let notice = [
        RETRY_OPENING,
        "The JSON below has the task, and how the attempt ended.",
        "Do the task again, without repeating what you have already done, and reply with your result.",
    ];
    let earlier_retry = task_in_retry(stored_task);
    let task = earlier_retry.as_deref().unwrap_or(stored_task);
    let attempt = json!({"task": task, "outcome": run.execution.word(), "error": error_of(run)});
    AgentMessage::new(&notice, &[attempt])
}

fn task_in_retry(text: &str) -> Option<String> {
    let last_line = text.strip_prefix(RETRY_OPENING)?.lines().last()?;
    let attempt: Value = serde_json::from_str(last_line).ok()?;
    Some(attempt["task"].as_str()?.to_owned())
}
