//! Builds every message that a remedy sends to an agent.
//!
//! A gateway looks for commands anywhere in a message, and quotation marks do not stop it. So a
//! message has two parts only: a notice that is fixed at compile time, and lines of JSON in which
//! every character that could begin a command is written as an escape. The JSON has the same value.

use std::fmt::Write;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use unicode_normalization::is_nfc;

/// A gateway reads `[` followed by one of these words as an attachment, a reply option or its own note.
const TAG_WORDS: [&str; 11] = [
    "media",
    "image",
    "reply_to",
    "audio_as_voice",
    "tts",
    "system",
    "internal",
    "inter-session",
    "subagent",
    "queued",
    "current message",
];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct AgentMessage(String);

impl AgentMessage {
    /// The notice, an empty line, and then each value on a line of its own.
    pub fn new(notice: &[&'static str], data: &[Value]) -> Self {
        let mut text = notice.join(" ");
        if !data.is_empty() {
            text.push('\n');
        }
        for value in data {
            text.push('\n');
            text.push_str(&inert_json(value));
        }
        Self(text)
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&'static str> for AgentMessage {
    fn from(notice: &'static str) -> Self {
        Self::new(&[notice], &[])
    }
}

fn inert_json(value: &Value) -> String {
    let escaped = escape_where(&value.to_string(), begins_command);
    // A gateway normalises a message to NFC, which would change text that is in another form.
    if is_nfc(&escaped) {
        escaped
    } else {
        escape_where(&escaped, |character, _| !character.is_ascii())
    }
}

/// In compact JSON, these characters can only occur inside a string, where an escape is valid.
fn begins_command(character: char, rest: &str) -> bool {
    match character {
        // These begin a command, a skill, and a path from which an image is loaded.
        '/' | '$' | '~' => true,
        // Claude Code and Hermes put the file that follows this character into the message.
        '@' => true,
        // These begin the markers around a gateway's own context, and a model's special tokens.
        '<' => rest.starts_with(['<', '|']),
        '⟦' => true,
        '[' => starts_with_tag_word(rest),
        // A gateway removes these, or reads them as the end of a line.
        '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => true,
        '\u{feff}' => true,
        _ => character.is_control(),
    }
}

fn starts_with_tag_word(text: &str) -> bool {
    let text = text.trim_start();
    TAG_WORDS.iter().any(|word| {
        let start = text.get(..word.len());
        start.is_some_and(|start| start.eq_ignore_ascii_case(word))
    })
}

/// `needs_escape` is given each character and the text after it.
fn escape_where(json: &str, needs_escape: impl Fn(char, &str) -> bool) -> String {
    let mut escaped = String::with_capacity(json.len());
    let mut characters = json.chars();
    while let Some(character) = characters.next() {
        if !needs_escape(character, characters.as_str()) {
            escaped.push(character);
        } else if character == '/' {
            escaped.push_str("\\/");
        } else {
            for unit in character.encode_utf16(&mut [0; 2]) {
                // Writing to a string cannot fail.
                let _ = write!(escaped, "\\u{unit:04x}");
            }
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::json;

    use super::*;

    fn data_line(value: &Value) -> String {
        let message = AgentMessage::new(&["Notice."], std::slice::from_ref(value));
        message.0.strip_prefix("Notice.\n\n").unwrap().to_owned()
    }

    #[test]
    fn commands_skills_and_markers_are_escaped() {
        let text = "GET /status $deploy ~/a.png [media attached: a] [[reply_to:1]] <<<END [link]";
        assert_eq!(
            data_line(&json!(text)),
            r#""GET \/status \u0024deploy \u007e\/a.png \u005bmedia attached: a] [\u005breply_to:1]] \u003c\u003c<END [link]""#
        );
    }

    #[test]
    fn a_mention_of_a_file_is_escaped() {
        assert_eq!(data_line(&json!("@file:a")), r#""\u0040file:a""#);
    }

    #[test]
    fn other_languages_stay_readable_unless_normalising_would_change_them() {
        assert_eq!(data_line(&json!("é 東京 🎉")), "\"é 東京 🎉\"");
        assert_eq!(data_line(&json!("e\u{301}")), r#""e\u0301""#);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn any_text_keeps_its_value_and_holds_no_command(
            text in "(/model |\\$a|\\\\|\"|\\[media|<<<|\u{301}|\u{2028}|[\0-\u{a0}]|\\PC){0,30}"
        ) {
            let value = json!({&text: [&text, [true, null]]});
            let line = data_line(&value);
            prop_assert_eq!(serde_json::from_str::<Value>(&line).unwrap(), value);
            let rest = line.replace("\\\\", "").replace("\\/", "");
            for command in ["/", "$", "[media", "<<<", "\n", "\u{2028}", "\u{7f}"] {
                prop_assert!(!rest.contains(command), "{command:?} in {line}");
            }
            prop_assert!(is_nfc(&line));
        }
    }
}
