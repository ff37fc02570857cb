//! Recovers what a run may have meant as its answer.

use super::conversation::{ConversationItem, ItemContent};
use super::masking::looks_masked;
use crate::model::detail::{Answer, Origin, TextDefect};
use crate::runtimes::openclaw::silence::is_silent;

/// The texts of the last turn that was not silent, the most likely answer first.
pub fn in_transcript(items: &[ConversationItem], may_be_masked: bool) -> Vec<Answer> {
    let mut has_later_damage = false;
    for turn in items.rsplit(|item| matches!(item.content, ItemContent::UserText(_))) {
        let mut answers = answers_in_turn(turn);
        for answer in &mut answers {
            if has_later_damage {
                answer.defect = Some(TextDefect::UnreadableEvent);
            } else if may_be_masked && looks_masked(&answer.text) {
                answer.defect = Some(TextDefect::Masked);
            }
        }
        if !answers.is_empty() {
            return answers;
        }
        has_later_damage |= turn.iter().any(is_unreadable);
    }
    Vec::new()
}

/// Keeps the first of the answers that have the same text.
pub fn without_repeats(all: impl Iterator<Item = Answer>) -> Vec<Answer> {
    let mut answers: Vec<Answer> = Vec::new();
    for answer in all {
        if answers.iter().all(|known| known.text != answer.text) {
            answers.push(answer);
        }
    }
    answers
}

fn is_unreadable(item: &ConversationItem) -> bool {
    item.content == ItemContent::Unreadable
}

fn is_yield(item: &ConversationItem) -> bool {
    item.arguments_of("sessions_yield").is_some()
}

/// A text, and its position in its turn.
type PlacedText = (usize, String);

fn last_text(turn: &[ConversationItem]) -> Option<PlacedText> {
    turn.iter()
        .enumerate()
        .rev()
        .find_map(|(position, item)| match &item.content {
            ItemContent::AssistantText(text) if !is_silent(text) => Some((position, text.clone())),
            _ => None,
        })
}

fn last_argument<'a>(
    turn: &'a [ConversationItem],
    tool: &str,
    name: &str,
) -> Option<(usize, &'a serde_json::Value)> {
    turn.iter()
        .enumerate()
        .rev()
        .find_map(|(position, item)| Some((position, item.arguments_of(tool)?.get(name)?)))
}

fn answers_in_turn(turn: &[ConversationItem]) -> Vec<Answer> {
    let structured = last_argument(turn, "structured_output", "result")
        .map(|(position, value)| (position, value.to_string()));
    let yield_message = last_argument(turn, "sessions_yield", "message")
        .and_then(|(position, value)| Some((position, value.as_str()?.to_owned())));
    // A yield does not end a CLI's turn, so the last text may be only a closing remark.
    let first_yield = turn.iter().position(is_yield);
    let before_yield = first_yield.and_then(|position| last_text(&turn[..position]));
    let candidates = [
        (structured, Origin::StructuredOutput),
        (yield_message, Origin::YieldMessage),
        (before_yield, Origin::BeforeYield),
        (last_text(turn), Origin::LastText),
    ];
    let last_unreadable = turn.iter().rposition(is_unreadable);
    let mut answers = Vec::new();
    for (candidate, origin) in candidates {
        let Some((position, text)) = candidate.filter(|(_, text)| !is_silent(text)) else {
            continue;
        };
        // The unreadable event may be a later answer, or the yield that a closing remark follows.
        let is_doubtful = last_unreadable > Some(position)
            || (origin == Origin::LastText && last_unreadable > first_yield);
        answers.push(Answer {
            defect: is_doubtful.then_some(TextDefect::UnreadableEvent),
            ..Answer::new(text.trim(), origin)
        });
    }
    answers
}
