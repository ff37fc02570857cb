//! A run's text: its record's, and the end of its transcript. It is read only when asked for.

mod answers;
mod claude;
mod event;
mod parent;
mod session;
#[cfg(test)]
mod tests;

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::Value;

use crate::model::Run;
use crate::model::detail::{Detail, Origin};
use crate::openclaw::decode::field::{self, Field};
use crate::openclaw::decode::json_objects;
use crate::support::clock::Millis;
use crate::support::js;
use event::{Act, Transcript};
use session::Session;

/// How many of a transcript's last utterances are shown.
const SHOWN: usize = 200;

json_objects! {
    Payload {
        parent_completion task model output_schema execution completion delivery
        structured_output collector_completion frozen_result_text
    }
    Execution { transcript_target }
    Target { session_id }
    Completion { terminal_reply result_text fallback_result_text }
    Reply { disposition text }
    Delivery { payload }
    Structured { structured }
}

/// What cannot be read becomes a note: a broken run is the one that most needs looking at.
pub fn read(state_dir: &Path, run: &Run, raw: String) -> Detail {
    read_with(state_dir, run, raw, &claude::homes(state_dir))
}

/// Whether a session has been given a message that contains `text`, at or after `since`.
pub fn has_heard(state_dir: &Path, session: &str, text: &str, since: Millis) -> Result<bool> {
    let session = Session::read(state_dir, session, None)?.unwrap_or_default();
    Ok(session.transcript.events.iter().any(|event| {
        event.at >= Some(since) && matches!(&event.act, Act::Heard(heard) if heard.contains(text))
    }))
}

fn read_with(state_dir: &Path, run: &Run, raw: String, claude_homes: &[PathBuf]) -> Detail {
    let mut notes = Vec::new();
    let payload: Payload = field::object(&raw).unwrap_or_else(|why| {
        notes.push(format!("its record cannot be decoded: {why}"));
        Payload::default()
    });
    let payload = payload.parent_completion.part().unwrap_or(payload);

    let target = payload.execution.part::<Execution>();
    let target = target.and_then(|execution| execution.transcript_target.part::<Target>());
    let session_id = target.and_then(|target| target.session_id.text());
    let session = Session::read(state_dir, &run.session, session_id.as_deref());
    let unread = session.is_err();
    let session = match session {
        Ok(Some(session)) => Ok(session),
        Ok(None) => Err("its session is gone".to_owned()),
        Err(error) => Err(format!("its transcript cannot be read: {error:#}")),
    };
    let session = session.map_err(|why| notes.push(why)).unwrap_or_default();
    notes.extend(session.transcript.notes());

    // OpenClaw keeps a CLI turn's texts run together, and none of its tool calls.
    let claudes = session
        .claude_session()
        .map(|id| claude::read(claude_homes, id));
    let claudes = claudes.and_then(|read| read.map_err(|why| notes.push(format!("{why:#}"))).ok());
    let transcript: &Transcript = claudes.as_ref().unwrap_or(&session.transcript);

    let structured = [payload.collector_completion, payload.structured_output]
        .into_iter()
        .find_map(|holder| value(holder.part::<Structured>()?.structured))
        .map(|value| value.to_string());
    let kept = kept_result(&payload);
    let recorded = [
        (&kept, Origin::Record),
        (&structured, Origin::StructuredOutput),
    ];
    let schema = value(payload.output_schema);
    if schema.is_none() && payload.output_schema.is_set() {
        notes.push("its outputSchema is nested too deeply to check an answer against".into());
    }
    let events = &transcript.events;
    Detail {
        task: payload.task.text().unwrap_or_default().into(),
        model: payload.model.text().map(Into::into),
        cli_backend: session.cli_backend(),
        // No answer fits a schema that we could not read.
        schema: schema.or(payload.output_schema.is_set().then_some(Value::Bool(false))),
        answers: answers::recover(recorded, events),
        transcript: events[events.len().saturating_sub(SHOWN)..]
            .iter()
            .map(event::Event::utterance)
            .collect(),
        usage: session.usage(),
        result: kept.or(structured),
        notes,
        unread,
        parent: parent::routing(run, &raw),
        raw,
    }
}

fn value(field: Field) -> Option<Value> {
    let json = field.is_set().then(|| js::mend(field.json()))?;
    serde_json::from_str(&json).ok()
}

/// A terminal reply decides alone, as it does for OpenClaw.
fn kept_result(payload: &Payload) -> Option<String> {
    let completion: Completion = payload.completion.part().unwrap_or_default();
    if let Some(reply) = completion.terminal_reply.part::<Reply>() {
        let visible = reply
            .text
            .text()
            .filter(|_| reply.disposition.is("visible"));
        return visible.map(Into::into);
    }
    let owed = payload.delivery.part::<Delivery>();
    let owed: Payload = owed
        .and_then(|owed| owed.payload.part())
        .unwrap_or_default();
    [
        completion.result_text,
        completion.fallback_result_text,
        payload.frozen_result_text,
        owed.frozen_result_text,
    ]
    .into_iter()
    .filter_map(Field::text)
    .find(|text| answers::says_something(text))
    .map(Into::into)
}
