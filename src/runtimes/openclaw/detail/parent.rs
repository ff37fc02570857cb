//! Finds out how a message reaches a run's parent, and whether the parent needs one.

use anyhow::Result;

use crate::model::Run;
use crate::model::detail::SessionRouting;
use crate::runtimes::openclaw::files::{StateFiles, decode_chat};
use crate::runtimes::openclaw::relations::is_subagent_session;
use crate::storage::decode::field;
use crate::storage::decode::json_objects;
use crate::storage::sqlite;

json_objects! {
    StoredParent { parent_completion requester_agent_id requester_origin }
}

/// `record` is the run's record as it is stored.
pub fn routing(files: &StateFiles, run: &Run, record: &str) -> SessionRouting {
    // A sub-agent's replies go to its own parent, although its children's records name the chat.
    if is_subagent_session(&run.requester) {
        return SessionRouting::default();
    }
    let outer: StoredParent = field::object(record).unwrap_or_default();
    let stored = outer.parent_completion.part().unwrap_or(outer);
    let mut routing = SessionRouting::default();
    // The chat that asked comes first, because a shared session may since have talked in another.
    if stored.requester_origin.is_set() {
        routing.chat = decode_chat(stored.requester_origin);
    } else if let Ok(Some(entry)) = files.session(&run.requester) {
        routing.chat = entry.chat;
    }
    if !run.requester.starts_with("agent:") {
        routing.agent = stored.requester_agent_id.text().map(Into::into);
    }
    routing
}

/// Whether a call to `agents_wait` has returned to the parent since the collector ended. `None` if
/// OpenClaw records no tool call of that parent.
pub fn has_read_record(files: &StateFiles, run: &Run) -> Result<Option<bool>> {
    files.read_state(|connection| {
        if !sqlite::has_table(connection, "audit_events")? {
            return Ok(None);
        }
        let sql = "SELECT max(tool_name GLOB '*agents_wait' AND action = 'tool.action.finished'
                AND status = 'succeeded' AND occurred_at >= ?) AS has_read
            FROM audit_events WHERE session_key = ? AND tool_name IS NOT NULL";
        let values = (run.last_moment(), &*run.requester);
        Ok(connection.query_row(sql, values, |row| row.get("has_read"))?)
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::announce;

    fn routing(run: &Run, record: &str) -> SessionRouting {
        let state_dir = tempfile::tempdir().unwrap();
        super::routing(&StateFiles::new(state_dir.path()), run, record)
    }

    fn record(channel: &str) -> String {
        let origin = json!({"channel": channel, "to": "reader", "threadId": 7});
        json!({"requesterAgentId": "ops", "requesterOrigin": origin}).to_string()
    }

    #[test]
    fn only_a_top_level_parent_on_an_outside_channel_has_a_chat() {
        let chat = routing(&announce("a"), &record("telegram")).chat.unwrap();
        assert_eq!((&*chat.to, chat.thread.as_deref()), ("reader", Some("7")));
        assert_eq!(routing(&announce("a"), &record("webchat")).chat, None);
        let nested = announce("a").under("lead");
        assert_eq!(routing(&nested, &record("telegram")).chat, None);
    }

    #[test]
    fn the_agent_is_named_if_the_key_does_not_name_it() {
        let global = Run {
            requester: "global".into(),
            ..announce("a")
        };
        assert_eq!(routing(&global, &record("")).agent.as_deref(), Some("ops"));
        assert_eq!(routing(&announce("a"), &record("")).agent, None);
    }
}
