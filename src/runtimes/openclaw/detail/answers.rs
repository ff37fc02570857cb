//! Recovers what a run may have meant as its answer.

use super::conversation::{ConversationItem, ItemContent};
use crate::model::detail::{Answer, Origin};

/// OpenClaw cuts a kept reply a little past this many UTF-16 units.
const CUT_AFTER: usize = 4000;
/// What an agent, or OpenClaw on its behalf, writes in place of a reply.
const SILENT_REPLIES: [&str; 5] = [
    "",
    "NO_REPLY",
    "ANNOUNCE_SKIP",
    "REPLY_SKIP",
    "HEARTBEAT_OK",
];

pub fn is_silent(text: &str) -> bool {
    SILENT_REPLIES.contains(&text.trim())
}

/// The most likely answer comes first: what the record holds, and then the texts of the last turn
/// that was not silent.
pub fn recover(
    recorded: [(&Option<String>, Origin); 2],
    items: &[ConversationItem],
) -> Vec<Answer> {
    let turns = items.rsplit(|item| matches!(item.content, ItemContent::UserText(_)));
    let from_transcript = turns
        .map(answers_in_turn)
        .find(|answers| !answers.is_empty())
        .unwrap_or_default();
    let recorded = recorded.into_iter().filter_map(|(text, origin)| {
        let text = whole_text(text.as_deref()?, &from_transcript).to_owned();
        Some(Answer { text, origin })
    });
    let mut answers: Vec<Answer> = Vec::new();
    for answer in recorded.chain(from_transcript.iter().cloned()) {
        if answers.iter().all(|known| known.text != answer.text) {
            answers.push(answer);
        }
    }
    answers
}

/// The transcript's version of a kept reply that OpenClaw has cut, or else the kept reply.
fn whole_text<'a>(kept: &'a str, from_transcript: &'a [Answer]) -> &'a str {
    if kept.encode_utf16().count() <= CUT_AFTER {
        return kept;
    }
    let start = &kept[..kept.floor_char_boundary(CUT_AFTER)];
    let mut texts = from_transcript.iter().map(|answer| answer.text.as_str());
    let whole = texts.find(|text| text.len() > kept.len() && text.starts_with(start));
    whole.unwrap_or(kept)
}

fn last_text(items: &[ConversationItem]) -> Option<String> {
    items.iter().rev().find_map(|item| match &item.content {
        ItemContent::AssistantText(text) if !is_silent(text) => Some(text.clone()),
        _ => None,
    })
}

fn answers_in_turn(turn: &[ConversationItem]) -> Vec<Answer> {
    let last_argument = |tool, name| {
        let mut calls = turn.iter().rev().filter_map(|item| item.arguments_of(tool));
        calls.find_map(|arguments| arguments.get(name))
    };
    let structured = last_argument("structured_output", "result").map(ToString::to_string);
    let yield_message = last_argument("sessions_yield", "message").and_then(|text| text.as_str());
    // A yield does not end a CLI's turn, so the last text may be only a closing remark.
    let is_yield = |item: &ConversationItem| item.arguments_of("sessions_yield").is_some();
    let first_yield = turn.iter().position(is_yield);
    let before_yield = first_yield.and_then(|position| last_text(&turn[..position]));
    let candidates = [
        (structured, Origin::StructuredOutput),
        (yield_message.map(str::to_owned), Origin::YieldMessage),
        (before_yield, Origin::BeforeYield),
        (last_text(turn), Origin::LastText),
    ];
    let answer = |(text, origin): (Option<String>, Origin)| {
        let text = text.filter(|text| !is_silent(text))?.trim().to_owned();
        Some(Answer { text, origin })
    };
    candidates.into_iter().filter_map(answer).collect()
}
