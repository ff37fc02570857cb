//! Replaces each private string with a numbered name. The same string always gets the same name.
//!
//! A string is kept only if it is on a list here, or is a UUID that names a run. Those lists hold
//! what the rules look for, so that a bundle gives the same findings as its store.

use foldhash::HashMap;

use crate::model::Id;
use crate::model::admission::{ACCEPTED, NOT_CALLED};
use crate::support::secrets::SecretMask;

/// The states, roles and reasons that the runtimes write.
const WORDS: &str = "queued running succeeded failed timed_out cancelled lost done timeout killed \
    pending held interrupted user assistant call result stdout stderr claude-cli";
const TOOLS: &str = "agents_wait agents_list sessions_spawn sessions_yield sessions_send \
    sessions_list sessions_history session_status subagents structured_output read write edit \
    apply_patch exec process message browser web_fetch web_search memory_search cron";
/// The fixed parts of a session key. The others name an agent, a chat or a job.
const SESSION_PARTS: &str =
    "agent main global subagent cron run direct dm group channel thread topic";
/// An error that is exactly one of these is kept.
const ERRORS: &[&str] = &[
    "store replaced",
    "completion_handoff_pending",
    "expiry",
    "retry-limit",
    "permanent_failure",
    NOT_CALLED,
];
/// Any other error keeps only these parts, in this order.
const ERROR_PHRASES: &[&str] = &["handoff is still pending", ACCEPTED];
/// A run id that starts with this belongs to a run that was resumed after a restart.
const RECOVERY_PREFIX: &str = "subagent-recovery";

pub struct Pseudonyms {
    /// Present under `--include-text`, which keeps all text except for secrets.
    mask: Option<SecretMask>,
    numbers: HashMap<&'static str, HashMap<String, usize>>,
}

impl Pseudonyms {
    pub fn new(mask: Option<SecretMask>) -> Self {
        Self {
            mask,
            numbers: HashMap::default(),
        }
    }

    pub fn keeps_text(&self) -> bool {
        self.mask.is_some()
    }

    /// `kind` starts the name, as in `label-3`. Empty text stays empty.
    pub fn replace(&mut self, kind: &'static str, text: &str) -> String {
        if let Some(mask) = &self.mask {
            return mask.apply(text);
        }
        if text.is_empty() {
            return String::new();
        }
        let numbers = self.numbers.entry(kind).or_default();
        let next = numbers.len() + 1;
        format!("{kind}-{}", numbers.entry(text.into()).or_insert(next))
    }

    /// A task, a result, a message or any other free text.
    pub fn text(&mut self, text: &str) -> String {
        self.replace("text", text)
    }

    pub fn label(&mut self, label: &str) -> String {
        self.replace("label", label)
    }

    pub fn word(&mut self, word: &str) -> String {
        self.keep_listed(WORDS, "word", word)
    }

    pub fn tool(&mut self, name: &str) -> String {
        self.keep_listed(TOOLS, "tool", name)
    }

    pub fn error(&mut self, error: &str) -> String {
        if ERRORS.contains(&error) {
            return error.into();
        }
        let mut replaced = self.replace("error", error);
        for phrase in ERROR_PHRASES {
            if error.contains(phrase) && !replaced.contains(phrase) {
                replaced = format!("{replaced} {}", phrase.trim_start());
            }
        }
        replaced
    }

    /// The id of a run, a task or an input. Some contain a session key, and so a chat's id.
    pub fn id(&mut self, id: &str) -> Id {
        if is_uuid(id) {
            id.into()
        } else if id.starts_with(RECOVERY_PREFIX) {
            self.replace(RECOVERY_PREFIX, id).into()
        } else {
            self.replace("id", id).into()
        }
    }

    pub fn session(&mut self, key: &str) -> Id {
        if self.keeps_text() {
            return self.text(key).into();
        }
        let mut parts: Vec<String> = Vec::new();
        for part in key.split(':') {
            // Some chats have UUIDs too, so only a sub-agent's is kept.
            if is_uuid(part) && parts.last().is_some_and(|last| last == "subagent") {
                parts.push(part.into());
            } else {
                parts.push(self.keep_listed(SESSION_PARTS, "name", part));
            }
        }
        parts.join(":").into()
    }

    /// Keeps a version such as `2026.9.6` or `2026.9.7-beta.1`.
    pub fn release(&mut self, release: &str) -> String {
        let is_number = |part: &str| part.len() <= 4 && part.parse::<u16>().is_ok();
        let mut parts = release.split(['.', '-']);
        if parts.all(|part| is_number(part) || part == "beta") {
            release.into()
        } else {
            self.replace("release", release)
        }
    }

    fn keep_listed(&mut self, list: &str, kind: &'static str, text: &str) -> String {
        if list.split(' ').any(|listed| listed == text) {
            text.into()
        } else {
            self.replace(kind, text)
        }
    }
}

fn is_uuid(text: &str) -> bool {
    text.len() == uuid::fmt::Hyphenated::LENGTH && uuid::Uuid::try_parse(text).is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    const UUID: &str = "c3571d26-6b52-4069-b579-5070c0f0f43b";

    #[test]
    fn a_session_key_keeps_its_shape_and_loses_its_names() {
        let mut names = Pseudonyms::new(None);
        let mut session = |key: &str| names.session(key).to_string();
        assert_eq!(
            session("agent:sales:telegram:group:-1001"),
            "agent:name-1:name-2:group:name-3"
        );
        assert_eq!(
            session("agent:sales:cron:daily"),
            "agent:name-1:cron:name-4"
        );
        assert_eq!(
            session(&format!("agent:main:direct:{UUID}")),
            "agent:main:direct:name-5"
        );
        let subagent = format!("agent:main:subagent:{UUID}");
        assert_eq!(session(&subagent), subagent);
    }

    #[test]
    fn an_error_keeps_only_what_the_rules_look_for() {
        let mut names = Pseudonyms::new(None);
        assert_eq!(names.error("store replaced"), "store replaced");
        assert_eq!(
            names.error("/home/ann: handoff is still pending"),
            "error-1 handoff is still pending"
        );
        assert_eq!(
            names.error(&format!("bad{ACCEPTED}")),
            format!("error-2{ACCEPTED}")
        );
    }
}
