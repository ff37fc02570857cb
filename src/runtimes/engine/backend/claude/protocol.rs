//! Claude Code's `stream-json` format, which has one JSON object on each line in both directions.

use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::NamedTempFile;
use uuid::Uuid;

use super::login::NO_LOGIN_HINT;
use super::{INBOX_HEADING, SERVER};
use crate::runtimes::engine::backend::{ChildProtocol, ChildStatus, EventText};
use crate::runtimes::engine::state::lifecycle::{TurnEnd, TurnExit};
use crate::runtimes::engine::state::run::{EngineRun, ResultText, TokenUsage};
use crate::runtimes::engine::turn_file::{OutputKind, TurnFile, TurnLine};
use crate::support::clock::{self, Millis, SECOND};
use crate::support::text::clip;
use crate::transcript::{CallEvent, EventKind, ReplyUsage, Tokens, Wanted, claude};

/// A longer line of output is skipped.
const MAX_LINE_BYTES: usize = 32 << 20;
const MAX_ERROR_COLUMNS: usize = 2000;
/// After one refusal Claude Code may renew an expired token, so the second refusal ends the turn.
const MAX_REFUSED_LOGINS: u32 = 2;
/// The shortest time between two questions to Claude Code about its cost.
const COST_INTERVAL: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct ClaudeProtocol {
    is_collector: bool,
    needs_structured_output: bool,
    /// The child reads these files. They are deleted when the turn ends.
    _private_files: Vec<NamedTempFile>,
    input: Vec<u8>,
    partial_line: String,

    /// The number of each steered event, with the id of the input line that carried it.
    steered: Vec<(String, i64)>,
    /// These events have entered the conversation. The model's next message has read them.
    in_conversation: Vec<i64>,
    read_events: Vec<i64>,

    /// The id of the model's latest message. Each of its blocks comes in an event of its own.
    message_id: Option<String>,
    /// When the file was last told that a sub-agent works.
    subagent_noted_at: Millis,
    last_text: String,
    yielded: bool,
    refused_logins: u32,

    usage: Option<TokenUsage>,
    /// The usage that `result` events have reported. It is exact, unlike that of single messages.
    reported_usage: TokenUsage,
    cost_is_stale: bool,
    cost_requested_at: Option<Instant>,

    /// The exit is set as soon as the turn is known to be over.
    exit: Option<TurnExit>,
    must_be_killed: bool,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn add_tokens(total: &mut TokenUsage, tokens: Tokens) {
    total.input_tokens += tokens.input;
    total.cache_read_tokens += tokens.cache_read;
    total.cache_write_tokens += tokens.cache_write;
    total.output_tokens += tokens.output;
}

impl ClaudeProtocol {
    pub fn new(run: &EngineRun, prompt: &str, private_files: Vec<NamedTempFile>) -> Self {
        let mut protocol = Self {
            is_collector: run.is_collector(),
            needs_structured_output: run.schema().is_some(),
            _private_files: private_files,
            ..Self::default()
        };
        protocol.send_user_message(prompt);
        protocol
    }

    fn send(&mut self, line: &Value) {
        self.input.extend(format!("{line}\n").into_bytes());
    }

    /// Returns the id under which Claude Code reports on the message.
    fn send_user_message(&mut self, content: &str) -> String {
        let id = Uuid::new_v4().to_string();
        let message = json!({"role": "user", "content": content});
        self.send(&json!({"type": "user", "uuid": id, "message": message}));
        id
    }

    /// Claude Code reports its cost by itself only at the end of a turn, which can take hours.
    fn request_cost_if_due(&mut self) {
        let asked_recently = self
            .cost_requested_at
            .is_some_and(|at| at.elapsed() < COST_INTERVAL);
        if !self.cost_is_stale || asked_recently || !self.accepts_input() {
            return;
        }
        self.cost_is_stale = false;
        self.cost_requested_at = Some(Instant::now());
        self.send(&json!({
            "type": "control_request",
            "request_id": Uuid::new_v4().to_string(),
            "request": {"subtype": "get_usage"},
        }));
    }

    fn fail_now(&mut self, cause: String) {
        self.exit = Some(TurnExit::Failed(cause));
        self.must_be_killed = true;
    }

    fn read_event(&mut self, event: &Value, line: &str, file: &mut TurnFile) {
        // An event with a parent belongs to one of Claude Code's own sub-agents.
        if !event["parent_tool_use_id"].is_null() {
            let at = clock::now();
            if self.subagent_noted_at.abs_diff(at) >= SECOND.unsigned_abs() {
                self.subagent_noted_at = at;
                _ = file.append(&TurnLine::SubagentWorks { at });
            }
            return;
        }
        let usage_before = self.usage;
        match (text(&event["type"]), text(&event["subtype"])) {
            ("system", "init") if !self.yielded => self.check_tools(event),
            ("system", "api_retry") => {
                file.record_output(OutputKind::System, &event.to_string());
                self.check_login(event);
            }
            ("system", "model_fallback") => {
                file.record_output(OutputKind::System, &event.to_string());
            }
            ("command_lifecycle", _) if event["state"] == "started" => {
                for (id, number) in &self.steered {
                    if event["command_uuid"] == **id {
                        self.in_conversation.push(*number);
                    }
                }
            }
            ("control_response", _) => {
                let cost = event["response"]["response"]["session"]["total_cost_usd"].as_f64();
                if let (Some(usage), Some(cost)) = (&mut self.usage, cost) {
                    usage.cost_usd = usage.cost_usd.max(cost);
                }
            }
            ("assistant" | "user", _) => self.read_message(line, file),
            ("result", _) => self.read_result(event),
            _ => {}
        }
        if let Some(usage) = self.usage
            && self.usage != usage_before
        {
            _ = file.append(&TurnLine::Usage(usage));
        }
    }

    /// Claude Code goes on without an MCP server that failed, or a tool whose schema it rejects.
    fn check_tools(&mut self, init: &Value) {
        let is_offered = |tool: &str| {
            let full_name = format!("mcp__{SERVER}__{tool}");
            items(&init["tools"]).any(|offered| *offered == full_name)
        };
        if !is_offered("subagents") {
            self.fail_now("claude could not start unstrand's MCP server".into());
        } else if self.needs_structured_output && !is_offered("structured_output") {
            self.fail_now("claude did not offer structured_output to the model".into());
        } else {
            // A steered message can start another of Claude Code's turns in the same process.
            self.exit = None;
        }
    }

    /// Claude Code retries every failed request for about three minutes. That is right for a rate
    /// limit, but a bad key should fail at once.
    fn check_login(&mut self, retry: &Value) {
        let Some(status @ (401 | 403)) = retry["error_status"].as_u64() else {
            return;
        };
        self.refused_logins += 1;
        if self.refused_logins >= MAX_REFUSED_LOGINS && !self.yielded {
            self.fail_now(format!(
                "claude ended with api_error: the API refused its key or login (HTTP {status})"
            ));
        }
    }

    fn read_message(&mut self, line: &str, file: &mut TurnFile) {
        let mut events = Vec::new();
        _ = claude::decode(line.as_bytes(), Wanted::Everything, &mut events);
        let mut is_new_reply = false;
        let usage = events.iter().find_map(|event| match &event.kind {
            EventKind::Usage(usage) => Some(usage.clone()),
            _ => None,
        });
        for event in events {
            match event.kind {
                EventKind::Reply { id } => is_new_reply = self.read_reply(id, usage.as_ref(), file),
                _ if self.must_be_killed => return,
                EventKind::Text(text) => {
                    file.record_output(OutputKind::Assistant, &text);
                    self.last_text = text;
                }
                EventKind::Call(call) => self.read_tool_call(call, file),
                EventKind::CallResult(result) => file.record_result(result),
                EventKind::Usage(usage) if is_new_reply => {
                    add_tokens(self.usage.get_or_insert_default(), usage.tokens);
                }
                _ => {}
            }
        }
    }

    /// Returns whether the reply is a new one.
    fn read_reply(
        &mut self,
        id: Option<String>,
        usage: Option<&ReplyUsage>,
        file: &mut TurnFile,
    ) -> bool {
        let is_new = id != self.message_id;
        if is_new {
            // A collector is not offered `sessions_yield`. Claude Code refuses the call and asks the
            // model again, and that closing remark must not replace the answer.
            if self.yielded {
                self.must_be_killed = true;
                return is_new;
            }
            self.message_id = id;
            self.refused_logins = 0;
            if let Some(usage) = usage {
                let model = usage.model.clone();
                let context = usage.tokens.prompt();
                _ = file.append(&TurnLine::Reply { model, context });
            }
        }
        self.cost_is_stale = true;
        self.read_events.append(&mut self.in_conversation);
        is_new
    }

    fn read_tool_call(&mut self, mut call: CallEvent, file: &mut TurnFile) {
        call.tool = claude::plain_name(&call.tool).into();
        if call.tool == "sessions_yield" {
            let arguments: Value = serde_json::from_str(&call.arguments).unwrap_or_default();
            self.keep_yield_message(text(&arguments["message"]));
            if self.is_collector {
                self.yielded = true;
                self.exit = Some(TurnExit::Success);
            }
        }
        file.record_call(call);
    }

    /// The answer may be in the model's text or in the yield's message, so both are kept.
    fn keep_yield_message(&mut self, message: &str) {
        if message.contains(self.last_text.trim()) {
            self.last_text = message.into();
        } else if !self.last_text.contains(message) {
            self.last_text += &format!("\n\n{message}");
        }
    }

    fn read_result(&mut self, event: &Value) {
        let usage = event["usage"].to_string();
        let tokens = serde_json::from_str(&usage).ok().and_then(claude::tokens);
        add_tokens(&mut self.reported_usage, tokens.unwrap_or_default());
        self.reported_usage.cost_usd = event["total_cost_usd"].as_f64().unwrap_or_default();
        self.usage = Some(self.reported_usage);
        if self.yielded {
            return;
        }
        let result = text(&event["result"]);
        if event["is_error"] != false || event["terminal_reason"] != "completed" {
            self.exit = Some(TurnExit::Failed(describe_failure(event)));
            return;
        }
        // The result is empty if a tool call ended the turn.
        if !result.is_empty() {
            self.last_text = result.into();
        }
        self.exit = Some(TurnExit::Success);
    }
}

fn describe_failure(result: &Value) -> String {
    let reason = (result["terminal_reason"].as_str()).unwrap_or(text(&result["subtype"]));
    let mut details: Vec<&str> = items(&result["errors"]).map(text).collect();
    details.push(text(&result["result"]));
    details.retain(|detail| !detail.is_empty());
    let cause = format!("claude ended with {reason}: {}", details.join("; "));
    let cause = clip(&cause, MAX_ERROR_COLUMNS);
    if cause.contains("Not logged in") {
        return format!("{cause}. {NO_LOGIN_HINT}");
    }
    cause.into()
}

impl ChildProtocol for ClaudeProtocol {
    fn take_input(&mut self) -> Vec<u8> {
        self.request_cost_if_due();
        std::mem::take(&mut self.input)
    }

    fn accepts_input(&self) -> bool {
        self.exit.is_none()
    }

    fn steer(&mut self, event: &EventText) {
        let id = self.send_user_message(&format!("{INBOX_HEADING}\n{}", event.text));
        self.steered.push((id, event.number));
    }

    fn read_stdout(&mut self, stdout: &str, file: &mut TurnFile) {
        for piece in stdout.split_inclusive('\n') {
            if self.partial_line.len() < MAX_LINE_BYTES {
                self.partial_line += piece;
            }
            if !piece.ends_with('\n') {
                continue;
            }
            let line = std::mem::take(&mut self.partial_line);
            if !self.must_be_killed
                && let Ok(event) = serde_json::from_str(&line)
            {
                self.read_event(&event, &line, file);
            }
        }
    }

    fn status(&self) -> ChildStatus {
        if self.must_be_killed {
            ChildStatus::MustBeKilled
        } else if self.exit.is_some() {
            ChildStatus::Done
        } else {
            ChildStatus::Working
        }
    }

    fn finish(self: Box<Self>, process_exit: TurnExit) -> TurnEnd {
        let exit = match (self.exit, process_exit) {
            (Some(reported), _) => reported,
            (None, TurnExit::Success) => TurnExit::Failed("claude exited without a result".into()),
            (None, failure) => failure,
        };
        TurnEnd {
            exit,
            result: ResultText::from_output(self.last_text),
            yielded: self.yielded,
            read: self.read_events,
            usage: self.usage,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const ANSWER: &str =
        r#"{"type":"result","is_error":false,"terminal_reason":"completed","result":"gämma"}"#;

    fn end_after(pieces: &[&str]) -> TurnEnd {
        let mut file = TurnFile::from_empty(tempfile::tempfile().unwrap());
        let mut protocol = Box::new(ClaudeProtocol::default());
        for piece in pieces {
            protocol.read_stdout(piece, &mut file);
        }
        protocol.finish(TurnExit::Success)
    }

    fn failed_request(status: u32) -> String {
        let event = json!({"type": "system", "subtype": "api_retry", "error_status": status});
        format!("{event}\n")
    }

    #[test]
    fn a_turn_succeeds_only_if_it_completed_without_an_error_and_had_our_tools() {
        let no_tools = r#"{"type":"system","subtype":"init","tools":[]}"#;
        let failures = [
            ("", "without a result"),
            (
                r#"{"type":"result","subtype":"success","is_error":false}"#,
                "ended with success",
            ),
            (
                r#"{"type":"result","is_error":false,"terminal_reason":"aborted_tools"}"#,
                "aborted_tools",
            ),
            (
                r#"{"type":"result","is_error":true,"terminal_reason":"api_error","result":"401"}"#,
                "401",
            ),
            (&format!("{no_tools}\n{ANSWER}"), "MCP server"),
            (&(failed_request(401).repeat(2) + ANSWER), "HTTP 401"),
        ];
        for (output, cause) in failures {
            let exit = end_after(&[output, "\n"]).exit;
            assert!(
                matches!(&exit, TurnExit::Failed(why) if why.contains(cause)),
                "{exit:?}"
            );
        }
    }

    #[test]
    fn rate_limits_and_one_expired_token_do_not_fail_a_turn() {
        let retries = failed_request(429).repeat(9) + &failed_request(401);
        assert_eq!(end_after(&[&retries, ANSWER, "\n"]).exit, TurnExit::Success);
    }

    proptest! {
        #![proptest_config(crate::testing::seeded())]

        #[test]
        fn the_answer_is_found_after_any_noise_however_the_output_is_split(
            noise in r#"((\PC{0,20}|\{"type":"(user|assistant|result|new)","(message|usage)":(1|null|\{"content":\[(2|\{"type":"tool_use"\})\]\})\})\n){0,4}"#,
            split in 0..200_usize,
        ) {
            let output = format!("{noise}{ANSWER}\n");
            let (first, second) = output.split_at(output.floor_char_boundary(split));
            let end = end_after(&[first, second]);
            prop_assert_eq!(end.exit, TurnExit::Success);
            prop_assert_eq!(end.result.text, "gämma");
        }
    }
}
