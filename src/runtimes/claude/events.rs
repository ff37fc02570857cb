//! A run's own events, without the replies that Claude Code copied from another transcript.

use std::ops::ControlFlow;
use std::path::Path;

use anyhow::Result;
use memchr::memmem;

use super::line::as_typed;
use super::rows::RunPlace;
use crate::model::Id;
use crate::transcript::claude::{self, LineStart};
use crate::transcript::lines::LineFile;
use crate::transcript::{self, EventKind, EventStream, Events, Wanted};

/// A fork of a session, or its move to the background, marks each copied reply with the first session.
const FIRST_SESSION: &[u8] = br#""requestSessionId":""#;
/// The last answer is looked for in about this many lines.
pub const SEARCHED_LINES: usize = 2048;

pub fn open(session: &Id, place: &RunPlace) -> Result<Option<Events<'static>>> {
    let mut parts = Vec::new();
    for (branch, path) in &place.left_branches {
        parts.extend(spent_in_branch(branch, path)?);
    }
    for path in &place.transcripts {
        let own_session = place.is_session.then(|| session.clone());
        let forked_at = place.forked_at.clone();
        let decode = move |line: &[u8], wanted, events: &mut Vec<_>| {
            claude::decode(line, wanted, events)?;
            let is_copy = !events.is_empty()
                && claude::line_start(line) == LineStart::Assistant
                && is_copied_reply(line, own_session.as_deref(), forked_at.as_deref());
            events.retain_mut(|event| match &mut event.kind {
                // That sum includes the sub-agents, and all that was spent before a fork.
                EventKind::CostSoFar(_) => false,
                EventKind::Usage(usage) if is_copy => {
                    event.kind = EventKind::CopiedUsage(std::mem::take(usage));
                    true
                }
                _ => !is_copy,
            });
            Ok(())
        };
        parts.extend(LineFile::open(path)?.map(|file| file.into_events(decode)));
    }
    Ok(transcript::join(parts))
}

/// What a sub-agent did in a branch that was left is no part of its conversation, but was paid for.
fn spent_in_branch(branch: &str, path: &Path) -> Result<Option<Events<'static>>> {
    // The lines that the branch has copied keep the id of their first session.
    let own_mark = format!(r#""sessionId":"{branch}""#);
    let decode = move |line: &[u8], wanted, events: &mut Vec<_>| {
        if wanted == Wanted::Usage && memmem::find(line, own_mark.as_bytes()).is_some() {
            claude::decode(line, wanted, events)?;
        }
        Ok(())
    };
    Ok(LineFile::open(path)?.map(|file| file.into_events(decode)))
}

fn is_copied_reply(line: &[u8], own_session: Option<&str>, forked_at: Option<&str>) -> bool {
    let is_of_other_session = own_session.is_some_and(|own| {
        memmem::find(line, FIRST_SESSION)
            .is_some_and(|start| !line[start + FIRST_SESSION.len()..].starts_with(own.as_bytes()))
    });
    is_of_other_session || forked_at.is_some_and(|id| memmem::find(line, id.as_bytes()).is_some())
}

pub fn first_prompt(session: &Id, mut place: RunPlace) -> Result<String> {
    let mut task = String::new();
    place.transcripts = Vec::from_iter(place.first_transcript.take());
    let Some(events) = open(session, &place)? else {
        return Ok(task);
    };
    events.read(0, Wanted::Everything, &mut |_, event| match event.kind {
        EventKind::Prompt(text) if task.is_empty() => {
            task = as_typed(&text);
            ControlFlow::Continue(())
        }
        EventKind::Reply { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    })?;
    Ok(task)
}

/// The text of the last reply, and its model. A workflow's agent can answer with a tool instead.
pub fn last_reply(events: &dyn EventStream) -> Result<(Option<String>, Option<String>)> {
    let (mut reply_id, mut model) = (None, None);
    let mut blocks = Vec::new();
    let start = events.tail_start(SEARCHED_LINES)?;
    events.read(start, Wanted::Everything, &mut |_, event| {
        match event.kind {
            EventKind::Reply { id } if id.is_none() || id != reply_id => {
                reply_id = id;
                blocks.clear();
            }
            EventKind::Text(text) => blocks.push(text),
            EventKind::Call(call) if call.tool == "StructuredOutput" => {
                blocks = vec![call.arguments];
            }
            EventKind::Usage(usage) => model = usage.model,
            _ => {}
        }
        ControlFlow::Continue(())
    })?;
    Ok(((!blocks.is_empty()).then(|| blocks.join("\n")), model))
}
