//! What one line of a transcript says about the state of its run.

use serde::{Deserialize, Serialize};

use crate::storage::decode::field::{self, Field};
use crate::storage::decode::json_objects;
use crate::support::clock::Millis;
use crate::transcript::blocks::Content;
use crate::transcript::claude::{self, NO_MODEL};
use crate::transcript::{CallEvent, ResultEvent, Wanted};

json_objects! {
    StoredLine {
        r#type subtype timestamp sent_at_ms attachment operation content origin
        is_meta is_api_error_message is_compact_summary queue_transcript_only interrupted_by_system
        tool_use_result tool_denial_kind tool_call_ended
        cwd git_branch version entrypoint permission_mode team_name agent_name
        ai_title custom_title continued_in_session_id agent_id forked_from
    } + nested { message: StoredLineMessage }
    StoredLineMessage { role id model content #[serde(rename = "stop_reason")] stop_reason }
    StoredAttachment { r#type }
    StoredToolResult { status agent_id task_id run_id }
}

pub struct TranscriptEntry<'a>(StoredLine<'a>);

pub enum Said {
    /// Text that the model is given with its next request.
    Prompt {
        text: String,
        starts_turn: bool,
    },
    Results(Vec<ResultEvent>),
    Reply(ReplyBlock),
    ModelFailed(String),
    /// A person, the parent or Claude Code itself has stopped the turn.
    Stopped(Stopper),
    /// The turn is over, or a command ran that starts no turn.
    TurnOver,
    /// Claude Code holds this text in memory for an agent's next request.
    Queued(String),
    /// The session's process leaves the session in good order.
    Closed,
    ContinuedIn(Box<str>),
    /// A workflow's journal says that one of its agents has ended.
    WorkflowAgentEnded {
        id: Box<str>,
        has_failed: bool,
    },
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Stopper {
    Person,
    /// The parent's `TaskStop` and the end of `claude -p` look the same.
    Program,
    Hook,
}

/// Each block of a reply is on a line of its own.
pub struct ReplyBlock {
    pub id: Option<Box<str>>,
    pub text: String,
    pub calls: Vec<CallEvent>,
    pub ends_turn: bool,
}

/// What a line of a message says about its whole session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Setting {
    pub folder: Option<Box<str>>,
    pub branch: Option<Box<str>>,
    pub release: Option<Box<str>>,
    /// A program drives the session, as with `claude -p`.
    pub is_scripted: bool,
    /// The team and the name of a teammate that has a process of its own.
    pub teammate: Option<(Box<str>, Box<str>)>,
}

/// What the result of a call that starts a sub-agent or a workflow says.
pub enum LaunchResult {
    /// The work goes on, and its end is reported later. A workflow has a run id and a task id.
    InBackground(Option<(Box<str>, Box<str>)>),
    /// The sub-agent has ended. Old releases tie it to its call only by this id.
    Ended(Option<Box<str>>),
    Rejected,
    /// The session ended during the call.
    Unfinished,
}

impl<'a> TranscriptEntry<'a> {
    /// `None` if the line is damaged.
    pub fn parse(line: &'a str) -> Option<Self> {
        field::object(line).ok().map(Self)
    }

    pub fn at(&self) -> Option<Millis> {
        self.0.timestamp.iso_time()
    }

    /// When the text was queued, which can be long before the model is given the text.
    pub fn sent_at(&self) -> Option<Millis> {
        self.0.sent_at_ms.time().or_else(|| self.at())
    }

    pub fn title(&self) -> Option<Box<str>> {
        self.0.custom_title.or(self.0.ai_title).short_text()
    }

    /// Whether a person chose the title. Otherwise a model made it from the prompt.
    pub fn has_chosen_title(&self) -> bool {
        self.0.custom_title.is_set()
    }

    pub fn is_copied_by_branch(&self) -> bool {
        self.0.forked_from.is_set()
    }

    pub fn permission_mode(&self) -> Option<Box<str>> {
        self.0.permission_mode.short_text()
    }

    pub fn setting(&self) -> Setting {
        let line = &self.0;
        let name = line.agent_name.short_text();
        let name = name.filter(|name| &**name != "team-lead");
        Setting {
            folder: line.cwd.text().map(Into::into),
            // Claude Code writes `HEAD` outside a repository too.
            branch: line
                .git_branch
                .short_text()
                .filter(|branch| &**branch != "HEAD"),
            release: line.version.short_text(),
            is_scripted: line
                .entrypoint
                .text()
                .is_some_and(|entrypoint| is_scripted(&entrypoint)),
            teammate: line.team_name.short_text().zip(name),
        }
    }

    pub fn launch_result(&self, result: &ResultEvent) -> LaunchResult {
        let line = &self.0;
        let stored: StoredToolResult = line.tool_use_result.part().unwrap_or_default();
        // A sub-agent of `claude -p` stores only the text of a result.
        let goes_on = stored.status.is("async_launched")
            || stored.status.is("teammate_spawned")
            || result.text.trim_start().starts_with("Async agent launched");
        if goes_on {
            LaunchResult::InBackground(stored.run_id.short_text().zip(stored.task_id.short_text()))
        } else if line.tool_call_ended.is("end_unknown") {
            LaunchResult::Unfinished
        } else if line.tool_denial_kind.is_set() {
            LaunchResult::Rejected
        } else {
            LaunchResult::Ended(stored.agent_id.short_text())
        }
    }

    pub fn said(&self) -> Said {
        let line = &self.0;
        let no_message = StoredLineMessage::default();
        let message = line.message.0.as_ref().unwrap_or(&no_message);
        let kind = message.role.or(line.r#type).text().unwrap_or_default();
        match &*kind {
            "user" if message.content.is_set() => self.said_to_model(message.content),
            "assistant" if message.content.is_set() => self.said_by_model(message),
            "attachment" => attached(line.attachment),
            "system" if line.subtype.is("turn_duration") || line.subtype.is("local_command") => {
                Said::TurnOver
            }
            "queue-operation" if line.operation.is("enqueue") => {
                Said::Queued(Content::new(line.content).text())
            }
            "cost-state" => Said::Closed,
            "continued-in" => {
                let session = line.continued_in_session_id.short_text();
                session.map_or(Said::Nothing, Said::ContinuedIn)
            }
            "result" | "failed" => Said::WorkflowAgentEnded {
                id: line.agent_id.short_text().unwrap_or_default(),
                has_failed: kind == "failed",
            },
            _ => Said::Nothing,
        }
    }

    fn said_to_model(&self, content: Field) -> Said {
        let line = &self.0;
        let content = Content::new(content);
        let results = content.results();
        if !results.is_empty() {
            return Said::Results(results);
        }
        let text = content.text();
        if text.starts_with("[Request interrupted by user") {
            return Said::Stopped(match line.interrupted_by_system.flag() {
                Some(true) => Stopper::Program,
                _ => Stopper::Person,
            });
        }
        if text.starts_with("<local-command-std") || text.starts_with("<bash-stdout>") {
            return Said::TurnOver;
        }
        let is_aside = (line.is_meta.flag() == Some(true) && !line.origin.is_set())
            || line.queue_transcript_only.flag() == Some(true)
            || line.is_compact_summary.flag() == Some(true)
            || text.starts_with("<command-name>");
        Said::Prompt {
            text,
            starts_turn: !is_aside,
        }
    }

    fn said_by_model(&self, message: &StoredLineMessage) -> Said {
        let content = Content::new(message.content);
        if self.0.is_api_error_message.flag() == Some(true) {
            return Said::ModelFailed(content.text());
        }
        if message.model.is(NO_MODEL) {
            return Said::Nothing;
        }
        let reason = message.stop_reason.text().unwrap_or_default();
        Said::Reply(ReplyBlock {
            id: message.id.short_text(),
            text: content.text(),
            calls: content.calls(Wanted::Everything),
            ends_turn: matches!(&*reason, "end_turn" | "stop_sequence" | "refusal"),
        })
    }
}

fn attached(attachment: Field) -> Said {
    let stored: StoredAttachment = attachment.part().unwrap_or_default();
    if stored.r#type.is("hook_stopped_continuation") {
        return Said::Stopped(Stopper::Hook);
    }
    claude::attached_prompt(attachment).map_or(Said::Nothing, |text| Said::Prompt {
        text,
        starts_turn: false,
    })
}

/// A prompt without Claude Code's markup. It is empty if a person typed nothing for the model.
pub fn as_typed(prompt: &str) -> String {
    let inside = |tag: &str| {
        let (_, rest) = prompt.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once(&format!("</{tag}>"))?.0)
    };
    if prompt.starts_with("<command-message>") {
        let words = ["command-name", "command-args"]
            .into_iter()
            .filter_map(inside);
        return Vec::from_iter(words).join(" ").trim().into();
    }
    if [
        "<command-name>",
        "<local-command-",
        "<bash-",
        "<task-notification>",
    ]
    .iter()
    .any(|tag| prompt.starts_with(tag))
    {
        return String::new();
    }
    let mut rest = prompt;
    while rest.starts_with("<ide_")
        && let Some((_, closing)) = rest.split_once("</ide_")
    {
        rest = closing
            .split_once('>')
            .map_or("", |(_, after)| after.trim_start());
    }
    rest.into()
}

/// Whether a session that was started in this way is driven by a program.
pub fn is_scripted(entrypoint: &str) -> bool {
    entrypoint.starts_with("sdk")
}

/// A text argument of a call.
pub fn argument(call: &CallEvent, name: &str) -> Option<String> {
    let arguments: serde_json::Value = serde_json::from_str(&call.arguments).ok()?;
    Some(arguments.get(name)?.as_str()?.into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prompt_is_shown_as_it_was_typed() {
        for (stored, typed) in [
            ("Fix <b>this</b>.", "Fix <b>this</b>."),
            (
                "<ide_opened_file>a.rs</ide_opened_file>\nFix it.",
                "Fix it.",
            ),
            ("<local-command-stdout>Set model</local-command-stdout>", ""),
            ("<bash-input>ls</bash-input>", ""),
            ("<task-notification>\n<task-id>a1</task-id>", ""),
            (
                "<command-message>review</command-message>\n<command-name>/review</command-name>\n<command-args>12</command-args>",
                "/review 12",
            ),
        ] {
            assert_eq!(as_typed(stored), typed);
        }
    }
}
