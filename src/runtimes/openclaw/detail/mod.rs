//! A run's text: that of its record, and the end of its transcript. It is read only on request.

mod answers;
mod conversation;
mod parent;
mod task;
#[cfg(test)]
mod tests;

use anyhow::Result;
use serde_json::Value;

use super::files::{CLAUDE_BACKEND, SessionEntry, StateFiles, TranscriptPlace};
use super::transcript::Transcript;
use crate::model::activity::Usage;
use crate::model::detail::{Detail, Origin, SessionRouting};
use crate::model::{Run, plan};
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;
use crate::support::js;
use conversation::{Conversation, ConversationItem, ItemContent};

/// Only this many of a transcript's last events are read.
const MAX_EVENTS: usize = 2000;
/// Most answers are in this many of the last events, so a search reads those first.
const FIRST_SEARCH_EVENTS: usize = 12;
/// How many of a transcript's last lines are shown.
const SHOWN: usize = 200;

json_objects! {
    RecordText {
        parent_completion task model output_schema execution completion delivery
        structured_output collector_completion frozen_result_text
    }
    ExecutionText { transcript_target }
    TranscriptTarget { session_id }
    CompletionText { terminal_reply result_text fallback_result_text }
    ReplyText { disposition text }
    DeliveryText { payload }
    StructuredText { structured }
}

impl<'a> RecordText<'a> {
    fn parse(raw: &'a str) -> Result<Self, String> {
        let record: Self = field::object(raw)?;
        Ok(record.parent_completion.part().unwrap_or(record))
    }
}

/// A read error becomes a note, because a broken run is the one that the operator most needs to
/// see.
pub fn read(files: &StateFiles, run: &Run, raw: String) -> Detail {
    let (mut detail, session) = read_text(files, run, raw, MAX_EVENTS);
    detail.parent = parent::routing(files, run, &detail.raw);
    if let Some(task) = task::original(files, run, session.transcript.as_ref()) {
        detail.task = task;
    }
    detail
}

/// The task that [`read`] gives. For most runs it reads no transcript.
pub fn read_task(files: &StateFiles, run: &Run, raw: String) -> String {
    if !task::is_in_record(run) {
        return read(files, run, raw).task;
    }
    let record = RecordText::parse(&raw).unwrap_or_default();
    record.task.text().unwrap_or_default().into()
}

/// Whether the run has an answer that could be admitted. `None` if its transcript cannot be read.
pub fn has_answer(files: &StateFiles, run: &Run, raw: &str) -> Option<bool> {
    for events in [FIRST_SEARCH_EVENTS, MAX_EVENTS] {
        let (detail, session) = read_text(files, run, raw.into(), events);
        if plan::is_recoverable(run, &detail) {
            return Some(true);
        }
        if detail.unread {
            return None;
        }
        if !session.conversation.is_partial {
            break;
        }
    }
    Some(false)
}

/// Whether a session was given a message that contains `text`, at or after `since`.
pub fn has_message(files: &StateFiles, session: &str, text: &str, since: Millis) -> Result<bool> {
    let entry = files.session(session)?;
    let Some(transcript) = Transcript::of_session(files, session, entry.as_ref())? else {
        return Ok(false);
    };
    let is_match = |item: &ConversationItem| match &item.content {
        ItemContent::UserText(given) => item.at >= Some(since) && given.contains(text),
        _ => false,
    };
    let conversation = Conversation::read(&transcript.without_abandoned_branches()?, MAX_EVENTS)?;
    Ok(conversation.items.iter().any(is_match))
}

/// What a run's session holds.
#[derive(Default)]
struct SessionText<'a> {
    /// OpenClaw's own transcript.
    transcript: Option<Transcript<'a>>,
    conversation: Conversation,
    notes: Vec<String>,
}

fn read_text<'a>(
    files: &'a StateFiles,
    run: &Run,
    raw: String,
    events: usize,
) -> (Detail, SessionText<'a>) {
    let mut notes = Vec::new();
    let record = RecordText::parse(&raw).unwrap_or_else(|why| {
        notes.push(format!("its record cannot be decoded: {why}"));
        RecordText::default()
    });

    let session = read_session(files, run, &record, events);
    let unread = session.is_err();
    let mut session = session.unwrap_or_else(|error| {
        notes.push(format!("its transcript cannot be read: {error:#}"));
        SessionText::default()
    });
    notes.append(&mut session.notes);

    let structured = [record.collector_completion, record.structured_output]
        .into_iter()
        .find_map(|holder| parse(holder.part::<StructuredText>()?.structured))
        .map(|value| value.to_string());
    let kept = kept_result(&record);
    let recorded = [
        (&kept, Origin::Record),
        (&structured, Origin::StructuredOutput),
    ];
    let mut schema = parse(record.output_schema);
    if schema.is_none() && record.output_schema.is_set() {
        notes.push("its outputSchema is nested too deeply to check an answer against".into());
        // The schema `false` accepts no answer, so an answer that cannot be checked is never
        // admitted.
        schema = Some(Value::Bool(false));
    }
    let items = &session.conversation.items;
    let shown = &items[items.len().saturating_sub(SHOWN)..];
    let detail = Detail {
        stdout: None,
        task: record.task.text().unwrap_or_default().into(),
        model: record.model.text().map(Into::into),
        cli_backend: session.conversation.cli_backend.clone(),
        schema,
        answers: answers::recover(recorded, items),
        transcript: shown
            .iter()
            .map(ConversationItem::transcript_line)
            .collect(),
        usage: Usage::default(),
        result: kept.or(structured),
        notes,
        unread,
        parent: SessionRouting::default(),
        raw,
    };
    (detail, session)
}

fn read_session<'a>(
    files: &'a StateFiles,
    run: &Run,
    record: &RecordText,
    events: usize,
) -> Result<SessionText<'a>> {
    let entry = files.session(&run.session)?;
    let place = entry.as_ref().and_then(|entry| place_of(entry, record));
    let mut session = SessionText::default();
    if let Some(transcript) = Transcript::open(files, &run.session, place.as_ref())? {
        let transcript = transcript.without_abandoned_branches()?;
        session.conversation = Conversation::read(&transcript, events)?;
        session.notes = session.conversation.notes();
        session.transcript = Some(transcript);
    } else if entry.is_none() {
        session.notes.push("its session is gone".into());
    }
    if let Some(entry) = entry.filter(|entry| entry.uses_claude) {
        if let Err(error) = use_claudes_transcript(files, &entry, events, &mut session) {
            session.notes.push(format!("{error:#}"));
        }
        session.conversation.cli_backend = Some(CLAUDE_BACKEND.into());
    }
    Ok(session)
}

/// A record can name a transcript other than its session's current one.
fn place_of(entry: &SessionEntry, record: &RecordText) -> Option<TranscriptPlace> {
    let execution: ExecutionText = record.execution.part().unwrap_or_default();
    let target: TranscriptTarget = execution.transcript_target.part().unwrap_or_default();
    let mut place = entry.transcript.clone()?;
    if let TranscriptPlace::Table { session_id, .. } = &mut place
        && let Some(named) = target.session_id.text()
    {
        *session_id = named.into();
    }
    Some(place)
}

/// OpenClaw joins the texts of a CLI's turn into one, and keeps none of its tool calls.
fn use_claudes_transcript(
    files: &StateFiles,
    entry: &SessionEntry,
    events: usize,
    session: &mut SessionText,
) -> Result<()> {
    if let Some(transcript) = Transcript::of_claude(files, Some(entry))? {
        session.conversation = Conversation::read(&transcript, events)?;
    } else if let Some(id) = &entry.claude_session {
        session.notes.push(format!(
            "Claude's transcript {id}.jsonl was not found, so an answer given only in a yield is \
             not seen, and the last text may be a closing remark; set CLAUDE_CONFIG_DIR to the \
             gateway user's .claude"
        ));
    }
    Ok(())
}

/// `None` if it is absent, or nested too deeply.
fn parse(field: Field) -> Option<Value> {
    if !field.is_set() {
        return None;
    }
    serde_json::from_str(&js::replace_lone_surrogates(field.json())).ok()
}

/// If there is a terminal reply, it alone decides, as it does for OpenClaw.
fn kept_result(record: &RecordText) -> Option<String> {
    let completion: CompletionText = record.completion.part().unwrap_or_default();
    if let Some(reply) = completion.terminal_reply.part::<ReplyText>() {
        if !reply.disposition.is("visible") {
            return None;
        }
        return reply.text.text().map(Into::into);
    }
    let delivery: DeliveryText = record.delivery.part().unwrap_or_default();
    let undelivered: RecordText = delivery.payload.part().unwrap_or_default();
    let copies = [
        completion.result_text,
        completion.fallback_result_text,
        record.frozen_result_text,
        undelivered.frozen_result_text,
    ];
    let mut texts = copies.into_iter().filter_map(Field::text);
    texts.find(|text| !answers::is_silent(text)).map(Into::into)
}
