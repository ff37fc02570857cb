//! A run of the demo: a record as OpenClaw 2026.9.2 would write it, and the moves that it can make.

use serde_json::{Value, json};

use crate::support::clock::Millis;

#[derive(Clone)]
pub struct Actor {
    pub record: Value,
    /// Messages that are not yet in its transcript.
    pub said: Vec<Value>,
}

impl Actor {
    /// An announce child that is queued.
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
            said: Vec::new(),
        }
    }

    pub fn collector(self, group: &str) -> Self {
        let id = self.record["runId"].clone();
        self.with(json!({
            "collect": true, "groupId": group, "swarmRunId": id, "expectsCompletionMessage": false,
            "completion": {"required": false}, "delivery": {"status": "not_required"},
        }))
    }

    /// What it will answer, and how long that takes.
    pub fn scripted(self, answer: &str, lasts: Millis) -> Self {
        self.with(json!({"demo": {"answer": answer, "lasts": lasts}}))
    }

    /// Replaces these fields; a null removes one.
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

    pub fn moment(&self, name: &str) -> Option<Millis> {
        self.record["execution"][name].as_i64()
    }

    pub fn has(&self, field: &str) -> bool {
        !self.record[field].is_null()
    }

    /// When its script ends.
    pub fn due(&self) -> Option<Millis> {
        Some(self.moment("startedAt")? + self.record["demo"]["lasts"].as_i64()?)
    }

    pub fn started(mut self, at: Millis) -> Self {
        let heard = if self.has("pauseReason") {
            "Your sub-agents have finished."
        } else {
            self.text("task")
        };
        self.said
            .push(json!({"role": "user", "content": heard, "timestamp": at}));
        self.with(json!({"execution": {"status": "running", "startedAt": at}, "pauseReason": null}))
    }

    fn speaks(mut self, block: Value, at: Millis) -> Self {
        let (input, output) = (
            1800 + 9 * self.text("task").len(),
            40 + block.to_string().len(),
        );
        let usage = json!({"input": input, "output": output, "cost": {"total": (input + 5 * output) as f64 * 3e-6}});
        self.said.push(
            json!({"role": "assistant", "content": [block], "usage": usage, "timestamp": at}),
        );
        self
    }

    /// Says its answer, and ends its turn.
    fn answered(self, outcome: Value) -> Self {
        let (at, started) = (self.due().unwrap_or_default(), self.moment("startedAt"));
        let block = json!({"type": "text", "text": self.record["demo"]["answer"]});
        let execution =
            json!({"status": "terminal", "startedAt": started, "endedAt": at, "outcome": outcome});
        self.speaks(block, at).with(json!({"execution": execution}))
    }

    pub fn yielded(self) -> Self {
        let at = self.due().unwrap_or_default();
        let call =
            json!({"type": "toolCall", "id": "call-1", "name": "sessions_yield", "arguments": {}});
        self.answered(Value::Null)
            .speaks(call, at)
            .with(json!({"pauseReason": "sessions_yield"}))
    }

    /// A collector is then settled; an announce child still owes its result.
    pub fn finished(self) -> Self {
        let (at, answer, collects) = (
            self.due(),
            self.record["demo"]["answer"].clone(),
            self.has("collect"),
        );
        let completion = json!({"required": !collects, "resultText": answer, "capturedAt": at});
        let ended = self
            .answered(json!({"status": "ok"}))
            .with(json!({"completion": completion, "endedReason": "subagent-complete"}));
        match collects {
            true => ended
                .with(json!({"collectorCompletion": {"status": "done"}, "cleanupCompletedAt": at})),
            false => ended,
        }
    }

    pub fn delivered(self, at: Millis) -> Self {
        let delivery =
            json!({"status": "delivered", "disposition": "delivered", "deliveredAt": at});
        self.with(json!({"delivery": delivery, "cleanupCompletedAt": at}))
    }
}
