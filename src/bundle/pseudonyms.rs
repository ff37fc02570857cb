//! Replaces each private string with a numbered name. The same string always gets the same name.
//!
//! A string is kept only if it is one of our own words or a runtime's, or is a UUID that names a run.

use foldhash::HashMap;
use serde::de::DeserializeOwned;

use crate::model::Code;
use crate::model::admission::{ACCEPTED, NOT_CALLED};
use crate::model::detail::{Origin, TextDefect};
use crate::model::plan::{Action, Change};
use crate::runtimes::{self, public_words};
use crate::support::noise;
use crate::support::secrets::SecretMask;

/// The states and roles that the model itself uses.
const WORDS: &str =
    "queued running failed done timeout killed pending interrupted user assistant call result";
/// serde reads these fields of a journal's result before it knows that they are fields.
const ANSWER_FIELDS: &str = "text origin";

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

    /// Replaces the text in a field or variant of the model. Any that is not named here is free text.
    pub fn in_field(&mut self, field: &str, text: &str) -> String {
        match field {
            "id" | "session" | "requester" | "controller" | "batch" | "from" | "relayed"
            | "killed" | "interrupted" | "unheard_spawns" | "runId" => self.id(text),
            _ if field.ends_with("_id") || field.ends_with("_session") => self.id(text),
            "error" | "Error" | "Err" | "Unreadable" | "Unloadable" | "Unknown" | "notes"
            | "model_failure" | "suspended_reason" | "edits_refused" => self.error(text),
            _ if field.ends_with("_error") => self.error(text),
            "status" | "state" | "role" | "cli_backend" => self.word("word", text),
            "tool" | "name" => self.word("tool", text),
            "release" => self.release(text),
            "label" => self.replace("label", text),
            "group" => self.replace("group", text),
            "project" => self.replace("project", text),
            "model" | "unpriced_models" => self.replace("model", text),
            "who" => self.replace("user", text),
            "warnings" => self.replace("warning", text),
            // Our own code names the features of a runtime.
            "features" => text.into(),
            "runtime" if runtimes::names().any(|name| name == text) => text.into(),
            "action" if is_variant_of::<Action>(text) => text.into(),
            "origin" if is_variant_of::<Origin>(text) => text.into(),
            "defect" if is_variant_of::<TextDefect>(text) => text.into(),
            "code" if is_variant_of::<Code>(text) => text.into(),
            "change" => Change::from(text.to_owned()).to_string(),
            _ => self.text(text),
        }
    }

    fn word(&mut self, kind: &'static str, word: &str) -> String {
        if is_listed(WORDS, word) || public_words().any(|public| is_listed(public.words, word)) {
            word.into()
        } else {
            self.replace(kind, word)
        }
    }

    fn error(&mut self, error: &str) -> String {
        if error == NOT_CALLED || public_words().any(|public| public.errors.contains(&error)) {
            return error.into();
        }
        // Errors that are alike get one name, so that they are still a series in the bundle.
        let mut replaced = if self.keeps_text() {
            self.replace("error", error)
        } else {
            self.replace("error", &noise::kind_of_error(error))
        };
        let phrases = public_words().flat_map(|public| public.error_phrases);
        for phrase in phrases.chain([&ACCEPTED]) {
            if error.contains(phrase) && !replaced.contains(phrase) {
                replaced = format!("{replaced} {}", phrase.trim_start());
            }
        }
        replaced
    }

    /// The id of a run, a task or an input, or the key of a session, which can hold a chat's id.
    pub fn id(&mut self, id: &str) -> String {
        if self.keeps_text() {
            return self.text(id);
        }
        let mut prefixes = public_words().flat_map(|public| public.id_prefixes);
        if let Some(prefix) = prefixes.find(|prefix| id.starts_with(**prefix)) {
            return self.replace(prefix, id);
        }
        let kind = if id.contains(':') { "name" } else { "id" };
        let mut parts: Vec<String> = Vec::new();
        for part in id.split(':') {
            // Some chats have UUIDs too, so only a whole id or a sub-agent's is kept.
            let names_a_run = part == id || parts.last().is_some_and(|last| last == "subagent");
            let is_public = (names_a_run && is_uuid(part))
                || is_listed(ANSWER_FIELDS, part)
                || public_words().any(|public| is_listed(public.id_parts, part));
            parts.push(if is_public {
                part.into()
            } else {
                self.replace(kind, part)
            });
        }
        parts.join(":")
    }

    /// Keeps a version such as `2026.9.6`, `2026.9.7-beta.1` or `schema 22`.
    pub fn release(&mut self, release: &str) -> String {
        let is_number = |part: &str| part.len() <= 4 && part.parse::<u16>().is_ok();
        let mut parts = release.split(['.', '-', ' ']);
        if parts.all(|part| is_number(part) || is_listed("alpha beta schema", part)) {
            release.into()
        } else {
            self.replace("release", release)
        }
    }
}

fn is_listed(list: &str, word: &str) -> bool {
    list.split(' ').any(|listed| listed == word)
}

fn is_variant_of<Enum: DeserializeOwned>(word: &str) -> bool {
    serde_json::from_value::<Enum>(word.into()).is_ok()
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
        let mut session = |key: &str| names.id(key);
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
