//! What a hook prints for Claude Code.

use std::path::PathBuf;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::orders::HookFiles;
use crate::model::plan::notices::{self, ChildResult};
use crate::model::{DeliveryStatus, Report};
use crate::runtimes::claude::plans::MAX_HOOK_BYTES;
use crate::source::Source;

const STOPPED: &str = "The operator has stopped this sub-agent.";

/// What Claude Code writes to a hook's input.
#[derive(Deserialize)]
pub struct HookEvent {
    hook_event_name: String,
    session_id: String,
    transcript_path: Option<PathBuf>,
    agent_id: Option<String>,
}

impl HookEvent {
    /// The project's folder, if the event is the start of a session.
    pub fn started_in(&self) -> Option<PathBuf> {
        let transcript = self.transcript_path.as_ref()?;
        let project = transcript.parent()?.canonicalize().ok();
        project.filter(|_| self.hook_event_name == "SessionStart")
    }

    fn with_context(&self, text: &str) -> Value {
        let output = json!({"hookEventName": self.hook_event_name, "additionalContext": text});
        json!({"hookSpecificOutput": output})
    }

    /// The answer around a tool call, if an order waits for its sub-agent.
    pub fn answer_call(&self, hooks: &HookFiles) -> Option<Value> {
        // Claude Code does not let a hook stop an agent after a call that failed.
        let can_stop = self.hook_event_name != "PostToolUseFailure";
        let orders = hooks.take_orders(self.agent_id.as_deref(), can_stop);
        let messages: Option<Vec<String>> = orders.into_iter().map(|order| order.message).collect();
        if let Some(messages) = messages {
            return (!messages.is_empty()).then(|| self.with_context(&messages.join("\n\n")));
        }
        let mut answer = json!({"continue": false, "stopReason": STOPPED});
        // Without a denial, the call is still made.
        if self.hook_event_name == "PreToolUse" {
            answer["hookSpecificOutput"] = json!({
                "hookEventName": self.hook_event_name,
                "permissionDecision": "deny",
                "permissionDecisionReason": STOPPED,
            });
        }
        Some(answer)
    }

    /// The results that a resumed session has lost. One that does not fit whole keeps its finding.
    pub fn answer_start(&self, source: &dyn Source, report: &Report) -> Result<Option<Value>> {
        let Some(session) = report.index_of(&self.session_id) else {
            return Ok(None);
        };
        let mut results = Vec::new();
        for index in report.descendants(session, |_| true) {
            let run = report.run(index);
            if !run.owes_result() || run.delivery.status != DeliveryStatus::Failed {
                continue;
            }
            let detail = source.detail(run)?;
            results.push(ChildResult {
                run,
                text: detail.result,
                defect: detail.result_defect,
                is_admitted: false,
            });
            if notices::results(&results, false).as_str().len() > MAX_HOOK_BYTES {
                results.pop();
            }
        }
        let message = (!results.is_empty()).then(|| notices::results(&results, false));
        Ok(message.map(|message| self.with_context(message.as_str())))
    }
}
