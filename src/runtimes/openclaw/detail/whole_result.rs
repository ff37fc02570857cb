//! Completes a result that OpenClaw has cut, from the transcript.

use super::conversation::{ConversationEnd, ItemContent};
use super::masking::looks_masked;
use crate::model::detail::{Answer, Origin, TextDefect};

/// OpenClaw cuts a reply a little past this many UTF-16 units, and ends it with `…`.
const CUT_AFTER: usize = 4000;
/// OpenClaw adds this to a result that it took from a transcript and cut at 100 KiB.
const CUT_NOTICE: &str = "\n\n[truncated: frozen completion output exceeded";
/// The end of the kept text is looked for in the transcript by this many bytes.
const ANCHOR_BYTES: usize = 200;

/// A result as its record has it.
pub struct KeptResult {
    pub text: String,
    /// OpenClaw took it from the model's reply, and not from the masked transcript.
    pub is_from_reply: bool,
}

pub fn complete(kept: &KeptResult, conversation: &ConversationEnd) -> Answer {
    let mut answer = Answer::new(&kept.text, Origin::Record);
    let mut replies = conversation
        .items
        .iter()
        .rev()
        .filter_map(|item| match &item.content {
            ItemContent::AssistantText(text) => Some(text.trim()),
            _ => None,
        });
    let is_in_transcript = replies.clone().any(|reply| reply == kept.text);
    let mut is_masked = false;
    match before_cut(&kept.text).filter(|_| !is_in_transcript) {
        None => is_masked = !kept.is_from_reply && is_in_transcript && looks_masked(&kept.text),
        Some(start) => match replies.find_map(|reply| rest_after(start, reply)) {
            None => answer.defect = Some(TextDefect::Cut),
            Some(rest) => {
                answer.text = format!("{start}{rest}");
                let unchecked = if kept.is_from_reply {
                    rest
                } else {
                    &answer.text
                };
                is_masked = looks_masked(unchecked);
            }
        },
    }
    if is_masked && !conversation.is_unmasked {
        answer.defect = Some(TextDefect::Masked);
    }
    answer
}

/// The start of the result, if the text is a result that OpenClaw has cut.
fn before_cut(text: &str) -> Option<&str> {
    if text.encode_utf16().count() <= CUT_AFTER {
        return None;
    }
    match text.rsplit_once(CUT_NOTICE) {
        Some((start, _)) => Some(start),
        None => text.strip_suffix('…'),
    }
}

/// What follows `start` in a reply. The reply's own start may differ, because it may be masked.
fn rest_after<'a>(start: &str, reply: &'a str) -> Option<&'a str> {
    let rest = reply.strip_prefix(start).or_else(|| {
        let anchor = &start[start.floor_char_boundary(start.len().saturating_sub(ANCHOR_BYTES))..];
        let position = reply.find(anchor)?;
        let is_unique = reply.rfind(anchor) == Some(position);
        is_unique.then(|| &reply[position + anchor.len()..])
    });
    rest.filter(|rest| !rest.is_empty())
}
