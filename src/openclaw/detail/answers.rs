//! Recovers what a run may have meant as its answer.

use super::event::{Act, Event};
use crate::model::detail::{Answer, Origin};

/// OpenClaw cuts a kept reply a little past this many UTF-16 units.
const CUT_AFTER: usize = 4000;
/// What an agent, or OpenClaw for it, writes in place of a reply.
const SILENCES: [&str; 5] = [
    "",
    "NO_REPLY",
    "ANNOUNCE_SKIP",
    "REPLY_SKIP",
    "HEARTBEAT_OK",
];

pub fn says_something(text: &str) -> bool {
    !SILENCES.contains(&text.trim())
}

/// Likeliest first: what the record holds, then what the last turn that said anything did.
pub fn recover(recorded: [(&Option<String>, Origin); 2], events: &[Event]) -> Vec<Answer> {
    let turns = events.rsplit(|event| matches!(event.act, Act::Heard(_)));
    let said = turns
        .map(of_turn)
        .find(|answers| !answers.is_empty())
        .unwrap_or_default();
    let recorded = recorded.into_iter().filter_map(|(text, origin)| {
        let text = uncut(text.as_deref()?, &said).to_owned();
        Some(Answer { text, origin })
    });
    let mut answers: Vec<Answer> = Vec::new();
    for answer in recorded.chain(said.iter().cloned()) {
        if answers.iter().all(|known| known.text != answer.text) {
            answers.push(answer);
        }
    }
    answers
}

fn uncut<'a>(kept: &'a str, said: &'a [Answer]) -> &'a str {
    let start = &kept[..kept.floor_char_boundary(CUT_AFTER)];
    let mut texts = said.iter().map(|answer| answer.text.as_str());
    let whole = texts.find(|text| text.len() > kept.len() && text.starts_with(start));
    whole
        .filter(|_| kept.encode_utf16().count() > CUT_AFTER)
        .unwrap_or(kept)
}

fn of_turn(turn: &[Event]) -> Vec<Answer> {
    let last_text = |events: &[Event]| {
        events.iter().rev().find_map(|event| match &event.act {
            Act::Said(text) if says_something(text) => Some(text.clone()),
            _ => None,
        })
    };
    let structured = turn.iter().rev().find_map(|event| {
        Some(
            event
                .arguments_of("structured_output")?
                .get("result")?
                .to_string(),
        )
    });
    let yields = || {
        turn.iter()
            .map(|event| event.arguments_of("sessions_yield"))
    };
    let message = yields()
        .flatten()
        .rev()
        .find_map(|arguments| arguments["message"].as_str());
    // A yield does not end a CLI's turn, so the last text may be only a closing remark.
    let before_yield = yields()
        .position(|call| call.is_some())
        .and_then(|at| last_text(&turn[..at]));
    [
        (structured, Origin::StructuredOutput),
        (message.map(str::to_owned), Origin::YieldMessage),
        (before_yield, Origin::BeforeYield),
        (last_text(turn), Origin::LastText),
    ]
    .into_iter()
    .filter_map(|(text, origin)| {
        let text = text.filter(|text| says_something(text))?.trim().to_owned();
        Some(Answer { text, origin })
    })
    .collect()
}
