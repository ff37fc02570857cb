//! Finds out how a message reaches a run's parent: its agent, and the chat that it answers in.

use crate::model::Run;
use crate::model::detail::{Chat, SessionRouting};
use crate::openclaw::decode::field::{self, Field};
use crate::openclaw::decode::json_objects;
use crate::openclaw::relations::is_subagent_session;

/// A turn can come from these, but nothing can be sent to them.
const INTERNAL_CHANNELS: [&str; 6] = [
    "webchat",
    "heartbeat",
    "cron",
    "webhook",
    "voice",
    "sessions_send",
];

json_objects! {
    StoredParent { parent_completion requester_agent_id requester_origin }
    StoredChat { channel to account_id thread_id }
}

/// `record` is the run's record as it is stored.
pub fn routing(run: &Run, record: &str) -> SessionRouting {
    // A sub-agent's replies go to its own parent, although its children's records name the chat.
    if is_subagent_session(&run.requester) {
        return SessionRouting::default();
    }
    let outer: StoredParent = field::object(record).unwrap_or_default();
    let stored = outer.parent_completion.part().unwrap_or(outer);
    let mut routing = SessionRouting {
        agent: None,
        chat: chat(stored.requester_origin),
    };
    if !run.requester.starts_with("agent:") {
        routing.agent = stored.requester_agent_id.text().map(Into::into);
    }
    routing
}

/// Decodes what OpenClaw calls a delivery context. It is `None` unless a reply can be sent there.
pub fn chat(context: Field) -> Option<Chat> {
    let stored: StoredChat = context.part()?;
    let channel = stored.channel.text()?;
    if INTERNAL_CHANNELS.contains(&&*channel) {
        return None;
    }
    // Some channels number their threads.
    let thread_number = stored.thread_id.json().parse::<i64>().ok();
    let thread_name = stored.thread_id.text().map(String::from);
    Some(Chat {
        channel: channel.into(),
        to: stored.to.text()?.into(),
        account: stored.account_id.text().map(Into::into),
        thread: thread_name.or(thread_number.map(|number| number.to_string())),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::announce;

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
