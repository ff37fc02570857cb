//! Decodes the chat that a session answers in, as session entries and run records store it.

use crate::model::detail::Chat;
use crate::storage::decode::field::Field;
use crate::storage::decode::json_objects;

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
    StoredChat { channel to account_id thread_id }
}

/// Decodes what OpenClaw calls a delivery context. It is `None` unless a reply can be sent there.
pub fn decode_chat(context: Field) -> Option<Chat> {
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
