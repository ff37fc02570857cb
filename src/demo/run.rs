//! A run of the demo: a record as OpenClaw 2026.9.2 writes it, and the changes to its state.

use std::ops::Range;

use serde::Deserialize;
use serde_json::{Value, json};

use super::tool_calls::{Behaviour, ScriptedCall};
use crate::support::clock::Millis;

#[derive(Clone)]
pub struct DemoRun {
    pub record: Value,
    /// Messages that are not yet in its transcript.
    pub new_messages: Vec<Value>,
}

impl DemoRun {
    /// Makes a queued run that announces its result.
    pub fn new(label: &str, task: &str, requester: &str, at: Millis) -> Self {
        let [id, session] = [(); 2].map(|()| uuid::Uuid::new_v4().to_string());
        let record = json!({
            "runId": id, "taskRunId": id, "generation": 1, "label": label, "task": task,
            "childSessionKey": format!("agent:main:subagent:{session}"),
            "requesterSessionKey": requester, "controllerSessionKey": requester,
            "model": "demo/scripted", "cleanup": "keep", "spawnMode": "run", "createdAt": at,
            "expectsCompletionMessage": true,
            "execution": {"status": "queued"},
            "completion": {"required": true},
            "delivery": {"status": "pending"},
        });
        Self {
            record,
            new_messages: Vec::new(),
        }
    }

    pub fn collector(self, group: &str) -> Self {
        let id = self.record["runId"].clone();
        self.with(json!({
            "collect": true, "groupId": group, "swarmRunId": id, "expectsCompletionMessage": false,
            "completion": {"required": false}, "delivery": {"status": "not_required"},
        }))
    }

    /// Sets the run's answer, and how long the run takes.
    pub fn scripted(self, answer: &str, duration: Millis) -> Self {
        self.with(json!({"demo": {"answer": answer, "duration": duration}}))
    }

    /// Replaces these fields of the record. A null removes the field.
    pub fn with(mut self, fields: Value) -> Self {
        if let (Value::Object(record), Value::Object(fields)) = (&mut self.record, fields) {
            record.extend(fields);
            record.retain(|_, value| !value.is_null());
        }
        self
    }

    pub fn text(&self, field: &str) -> &str {
        self.record[field].as_str().unwrap_or_default()
    }

    pub fn session(&self) -> &str {
        self.text("childSessionKey")
    }

    pub fn status(&self, part: &str) -> &str {
        self.record[part]["status"].as_str().unwrap_or_default()
    }

    pub fn execution_time(&self, name: &str) -> Option<Millis> {
        self.record["execution"][name].as_i64()
    }

    pub fn has(&self, field: &str) -> bool {
        !self.record[field].is_null()
    }

    /// When the run will end, if it has started.
    pub fn ends_at(&self) -> Option<Millis> {
        Some(self.execution_time("startedAt")? + self.record["demo"]["duration"].as_i64()?)
    }

    pub fn started(mut self, at: Millis) -> Self {
        let prompt = if self.has("pauseReason") {
            "Your sub-agents have finished."
        } else {
            self.text("task")
        };
        self.new_messages
            .push(json!({"role": "user", "content": prompt, "timestamp": at}));
        self.with(json!({"execution": {"status": "running", "startedAt": at}, "pauseReason": null}))
    }

    fn add_reply(mut self, block: Value, at: Millis) -> Self {
        let input = 1800 + 9 * self.text("task").len();
        let output = 40 + block.to_string().len();
        let usage = json!({"input": input, "output": output, "cost": {"total": (input + 5 * output) as f64 * 3e-6}});
        self.new_messages.push(
            json!({"role": "assistant", "content": [block], "usage": usage, "timestamp": at}),
        );
        self
    }

    /// Writes the answer to the transcript, and ends the turn.
    fn answered(self, outcome: Value) -> Self {
        let at = self.ends_at().unwrap_or_default();
        let started = self.execution_time("startedAt");
        let block = json!({"type": "text", "text": self.record["demo"]["answer"]});
        let execution =
            json!({"status": "terminal", "startedAt": started, "endedAt": at, "outcome": outcome});
        self.add_reply(block, at)
            .with(json!({"execution": execution}))
    }

    pub fn yielded(self) -> Self {
        let at = self.ends_at().unwrap_or_default();
        let call =
            json!({"type": "toolCall", "id": "call-1", "name": "sessions_yield", "arguments": {}});
        self.answered(Value::Null)
            .add_reply(call, at)
            .with(json!({"pauseReason": "sessions_yield"}))
    }

    /// Ends the run. A collector is then settled, while any other run has still to deliver its
    /// result.
    pub fn finished(self) -> Self {
        let at = self.ends_at();
        let answer = self.record["demo"]["answer"].clone();
        let collects = self.has("collect");
        let completion = json!({"required": !collects, "resultText": answer, "capturedAt": at});
        let ended = self
            .answered(json!({"status": "ok"}))
            .with(json!({"completion": completion, "endedReason": "subagent-complete"}));
        if collects {
            ended.with(json!({"collectorCompletion": {"status": "done"}, "cleanupCompletedAt": at}))
        } else {
            ended
        }
    }

    pub fn behaving(self, behaviour: Behaviour) -> Self {
        self.with(json!({"demoBehaviour": behaviour}))
    }

    /// Writes the tool calls and results of this period to the transcript of a running run.
    pub fn with_tool_calls(mut self, period: Range<Millis>) -> Self {
        let (Some(start), Some(end)) = (self.execution_time("startedAt"), self.ends_at()) else {
            return self;
        };
        let behaviour = Behaviour::deserialize(&self.record["demoBehaviour"]).unwrap_or_default();
        for (at, event) in behaviour.events(start..end, period) {
            match event {
                ScriptedCall::Call(block) => self = self.add_reply(block, at),
                ScriptedCall::Result(mut message) => {
                    message["timestamp"] = at.into();
                    self.new_messages.push(message);
                }
            }
        }
        self
    }

    /// Ends the run with an error, which it has still to deliver.
    pub fn failed(self, error: &str) -> Self {
        self.answered(json!({"status": "error", "error": error}))
            .with(json!({"endedReason": "subagent-error"}))
    }

    /// Writes the turn in which this run reads its child's result.
    pub fn told_of(mut self, child: &Self, at: Millis) -> Self {
        let key = format!("announce:{}:user", child.text("runId"));
        let result = &child.record["demo"]["answer"];
        self.new_messages.push(
            json!({"role": "user", "content": result, "idempotencyKey": key, "timestamp": at}),
        );
        self.add_reply(json!({"type": "text", "text": "I have that result."}), at)
    }

    pub fn delivered(self, at: Millis) -> Self {
        let delivery =
            json!({"status": "delivered", "disposition": "delivered", "deliveredAt": at});
        self.with(json!({"delivery": delivery, "cleanupCompletedAt": at}))
    }
}
