//! A run's text: that of its record, and the end of its transcript. It is read only on request.

mod answers;
mod conversation;
mod masking;
mod parent;
mod task;
#[cfg(test)]
mod tests;
mod whole_result;

use anyhow::Result;
use serde_json::Value;

use super::files::{CLAUDE_BACKEND, SessionEntry, StateFiles, TranscriptPlace};
use super::transcript::Transcript;
use crate::model::detail::{Answer, Detail, Origin, TextDefect};
use crate::model::{Run, plan};
use crate::runtimes::openclaw::silence::is_silent;
use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;
use crate::support::js;
use conversation::{ConversationEnd, ConversationItem, ItemContent};
use whole_result::KeptResult;

pub use parent::{has_read_record, routing};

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

    /// A run that a restart relaunched executes in a session of its own.
    fn transcript_target(&self) -> TranscriptTarget<'a> {
        let execution: ExecutionText = self.execution.part().unwrap_or_default();
        execution.transcript_target.part().unwrap_or_default()
    }

    /// The value that `structured_output` accepted, as JSON.
    fn structured(&self) -> Option<String> {
        [self.collector_completion, self.structured_output]
            .into_iter()
            .find_map(|holder| parse(holder.part::<StructuredText>()?.structured))
            .map(|value| value.to_string())
    }
}

/// A read error becomes a note, because a broken run is the one that the operator most needs to
/// see.
pub fn read(files: &StateFiles, run: &Run, raw: String) -> Detail {
    let (mut detail, session) = read_text(files, run, raw, MAX_EVENTS);
    detail.parent = routing(files, run, &detail.raw);
    // A child has the backend of its parent, and an agent CLI takes no message during a turn.
    detail.parent.queued = detail.cli_backend.is_some();
    if let Some(task) = task::original(files, run, session.transcript.as_ref()) {
        detail.task = task;
    }
    detail
}

/// Makes an admitted answer the run's result, whatever OpenClaw has recorded.
pub fn use_admitted_answer(detail: &mut Detail, text: &str) {
    let record = RecordText::parse(&detail.raw).unwrap_or_default();
    let kept = kept_result(&record).map(|kept| kept.text);
    let stored = record.structured().or(kept).unwrap_or_default();
    detail.stored_result = (stored != text).then_some(stored);
    detail.result = Some(text.into());
    detail.result_defect = None;
    detail.answers = vec![Answer::new(text, Origin::Operator)];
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
    let conversation =
        ConversationEnd::read(&transcript.without_abandoned_branches()?, MAX_EVENTS)?;
    Ok(conversation.items.iter().any(is_match))
}

/// What a run's session holds.
#[derive(Default)]
struct SessionText<'a> {
    /// OpenClaw's own transcript.
    transcript: Option<Transcript<'a>>,
    conversation: ConversationEnd,
    notes: Vec<String>,
    /// The run's turns go through Claude, whose own transcript was not found.
    lacks_tool_calls: bool,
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

    let conversation = &session.conversation;
    let kept = kept_result(&record);
    let whole = kept
        .as_ref()
        .map(|kept| whole_result::complete(kept, conversation));
    let structured = record
        .structured()
        .map(|json| Answer::new(json, Origin::StructuredOutput));
    let result = whole.clone().or(structured.clone());
    if let Some(defect) = result.as_ref().and_then(|result| result.defect) {
        notes.push(format!("its result {}", defect.describe()));
    }
    let mut spoken = answers::in_transcript(&conversation.items, !conversation.is_unmasked);
    if session.lacks_tool_calls && run.is_yielded() {
        for answer in &mut spoken {
            answer.defect = Some(TextDefect::MissingTranscript);
        }
    }
    let mut schema = parse(record.output_schema);
    if schema.is_none() && record.output_schema.is_set() {
        notes.push("its outputSchema is nested too deeply to check an answer against".into());
        // The schema `false` accepts no answer, so an answer that cannot be checked is never
        // admitted.
        schema = Some(Value::Bool(false));
    }
    let items = &conversation.items;
    let shown = &items[items.len().saturating_sub(SHOWN)..];
    let detail = Detail {
        stdout: None,
        task: record.task.text().unwrap_or_default().into(),
        model: record.model.text().map(Into::into),
        cli_backend: session.conversation.cli_backend.clone(),
        schema,
        answers: answers::without_repeats(whole.into_iter().chain(structured).chain(spoken)),
        transcript: shown
            .iter()
            .filter_map(ConversationItem::transcript_line)
            .collect(),
        stored_result: kept
            .map(|kept| kept.text)
            .filter(|kept| result.as_ref().is_some_and(|result| result.text != *kept)),
        result_defect: result.as_ref().and_then(|result| result.defect),
        result: result.map(|result| result.text),
        notes,
        unread,
        raw,
        ..Detail::default()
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
        session.conversation = ConversationEnd::read(&transcript, events)?;
        session.notes = session.conversation.notes();
        session.transcript = Some(transcript);
    } else if entry.is_none() {
        session.notes.push("its session is gone".into());
    }
    if let Some(entry) = entry.filter(|entry| entry.uses_claude) {
        if let Err(error) = use_claudes_transcript(files, &entry, events, &mut session) {
            session.notes.push(format!("{error:#}"));
            session.lacks_tool_calls = true;
        }
        session.conversation.cli_backend = Some(CLAUDE_BACKEND.into());
    }
    Ok(session)
}

/// A record can name a transcript other than its session's current one.
fn place_of(entry: &SessionEntry, record: &RecordText) -> Option<TranscriptPlace> {
    let mut place = entry.transcript.clone()?;
    if let TranscriptPlace::Table { session_id, .. } = &mut place
        && let Some(named) = record.transcript_target().session_id.text()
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
        session.conversation = ConversationEnd::read(&transcript, events)?;
        session.conversation.is_unmasked = true;
        session.notes = session.conversation.notes();
    } else if let Some(id) = &entry.claude_session {
        session.lacks_tool_calls = true;
        session.notes.push(format!(
            "Claude's transcript {id}.jsonl was not found, so an answer given only in a yield is \
             not seen; set CLAUDE_CONFIG_DIR to the gateway user's .claude"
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
fn kept_result(record: &RecordText) -> Option<KeptResult> {
    let completion: CompletionText = record.completion.part().unwrap_or_default();
    if let Some(reply) = completion.terminal_reply.part::<ReplyText>() {
        if !reply.disposition.is("visible") {
            return None;
        }
        return Some(KeptResult {
            text: reply.text.text()?.into(),
            is_from_reply: true,
        });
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
    Some(KeptResult {
        text: texts.find(|text| !is_silent(text))?.into(),
        is_from_reply: false,
    })
}
