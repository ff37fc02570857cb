//! Which tools a caller is offered, and how they are described to a model.

use serde_json::{Value, json};

use super::wait::MAX_IDS;
use crate::engine::state::run::Job;

pub const NAMES: [&str; 6] = [
    "sessions_spawn",
    "agents_wait",
    "subagents",
    "sessions_send",
    "sessions_yield",
    "structured_output",
];

pub struct Tool {
    pub name: &'static str,
    pub description: String,
    pub input_schema: Value,
}

fn tool(name: &'static str, description: &str, required: &[&str], properties: Value) -> Tool {
    Tool {
        name,
        description: description.into(),
        input_schema: json!({"type": "object", "properties": properties, "required": required}),
    }
}

fn field(kind: &str, description: &str) -> Value {
    json!({"type": kind, "description": description})
}

/// `caller` is `None` for an outside parent.
pub fn offered(caller: Option<&Job>) -> Vec<Tool> {
    let timeout = json!({"type": "number", "minimum": 0, "description": "The longest to wait; 30 by default."});
    let mut tools = vec![
        tool(
            "sessions_spawn",
            "Starts a sub-agent and answers at once with its runId. With collect: true, read its result with \
             agents_wait. Otherwise its result comes to your inbox.",
            &["task"],
            json!({
                "task": field("string", "All that the sub-agent will be told."),
                "label": field("string", "A short name, shown in lists."),
                "model": field("string", "Refused by a backend that has no models."),
                "collect": field("boolean", "Keep the result for agents_wait, and announce nothing."),
                "groupId": field("string", "Collectors in a group share its slots and queue. Needs collect."),
                "outputSchema": field("object", "A JSON Schema that the result must fit. Needs collect."),
                "runTimeoutSeconds": field("number", "Ends the run this long after its start; 0 is never."),
                "lightContext": field("boolean", "Start with the task alone, as every sub-agent here does."),
                "agentId": field("string", "A backend named in the config."),
                "cwd": field("string", "The sub-agent's working directory."),
            }),
        ),
        tool(
            "agents_wait",
            "Waits until one of these collectors has finished, or the timeout. Gives completed, pending and \
             errors. Call it again with the pending ids.",
            &["ids"],
            json!({
                "ids": {"type": "array", "items": {"type": "string"}, "minItems": 1, "maxItems": MAX_IDS},
                "timeoutSeconds": timeout,
            }),
        ),
        tool(
            "subagents",
            "Lists your sub-agents, or cancels one with everything under it.",
            &[],
            json!({
                "action": {"type": "string", "enum": ["list", "cancel"]},
                "taskId": field("string", "The runId to cancel."),
                "recentMinutes": field("number", "How far back to list finished runs; 30 by default."),
            }),
        ),
        tool(
            "sessions_send",
            "Sends a message to another session of this swarm, and waits for its reply. With timeoutSeconds: 0 \
             it does not wait.",
            &["message"],
            json!({
                "sessionKey": field("string", "A childSessionKey or a runId."),
                "label": field("string", "The run's label, in place of sessionKey."),
                "message": {"type": "string"},
                "timeoutSeconds": timeout,
            }),
        ),
    ];
    tools.extend(match caller {
        None => Some(tool(
            "sessions_yield",
            "Waits until your inbox holds something, or the timeout, and gives the inbox: the results of \
             sub-agents that are not collectors, and messages.",
            &[],
            json!({"timeoutSeconds": timeout}),
        )),
        Some(job) if job.is_collector() => job.schema().map(structured_output),
        Some(_) => Some(tool(
            "sessions_yield",
            "Ends your turn. You are resumed with your inbox once your sub-agents have finished. With none, \
             it ends your run.",
            &[],
            json!({"message": field("string", "What you are waiting for.")}),
        )),
    });
    tools
}

/// The schema goes in the description, not the input schema: a client drops a tool whose schema
/// it dislikes, and nesting one breaks its `$ref`s. The engine does the validating.
fn structured_output(schema: &Value) -> Tool {
    let any = json!(["object", "array", "string", "number", "boolean", "null"]);
    let result = json!({
        "type": schema.get("type").unwrap_or(&any),
        "description": format!("Must fit this JSON Schema: {schema}"),
    });
    tool(
        "structured_output",
        "Submits your result and ends your run. A result that does not fit is refused, and you can call again.",
        &["result"],
        json!({"result": result}),
    )
}
