//! What an agent, or OpenClaw on its behalf, writes in place of a reply.

pub const SILENCE_WORDS: [&str; 4] = ["NO_REPLY", "ANNOUNCE_SKIP", "REPLY_SKIP", "HEARTBEAT_OK"];

pub fn is_silent(text: &str) -> bool {
    text.trim().is_empty() || SILENCE_WORDS.contains(&text.trim())
}
