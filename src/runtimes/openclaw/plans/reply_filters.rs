//! Foresees whether OpenClaw would change a text that it handles as an agent's reply.

use crate::runtimes::openclaw::silence::SILENCE_WORDS;

/// OpenClaw acts on these in a reply, or removes them. They are in lower case.
const MARKUP: [&str; 19] = [
    "[[reply_to",
    "[[audio_as_voice",
    "[[tts",
    "[tool",
    "[historical context",
    "<think",
    "<thought",
    "<antthinking",
    "<reasoning",
    "<final",
    "<tool_",
    "<function",
    "<invoke",
    "<minimax",
    "<relevant",
    "<<<begin_openclaw",
    "<|",
    "(no output)",
    "(untrusted",
];

/// A silence word counts at the start and at the end of a reply too.
pub(super) fn would_change(text: &str) -> bool {
    let text = text.trim();
    let lower_case = text.to_lowercase().replace("[[ ", "[[").replace("</", "<");
    MARKUP.iter().any(|markup| lower_case.contains(markup))
        || lower_case
            .lines()
            .any(|line| line.trim_start().starts_with("media:"))
        || SILENCE_WORDS
            .iter()
            .any(|word| text.starts_with(word) || text.ends_with(word))
        || repeats_paragraph(text)
}

/// OpenClaw drops a paragraph that has the words of the one before it.
fn repeats_paragraph(text: &str) -> bool {
    let paragraphs: Vec<Vec<&str>> = text
        .split("\n\n")
        .map(|paragraph| Vec::from_iter(paragraph.split_whitespace()))
        .filter(|words| !words.is_empty())
        .collect();
    paragraphs.windows(2).any(|pair| pair[0] == pair[1])
}
