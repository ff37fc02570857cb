//! The tool calls of the demo's running runs. They depend only on the time, so nothing has to
//! remember how far a run has come.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::support::clock::{Millis, SECOND};

/// A run waits this long for its model before each call.
const MODEL_TIME: Millis = SECOND;
const TOOL_TIME: Millis = 2 * SECOND;

#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub enum Behaviour {
    /// Each call differs from the one before.
    #[default]
    Working,
    /// The run repeats one call, and always gets the same result.
    Looping,
    /// The run's first call never returns.
    Hanging,
}

/// A tool call or its result, as a block of a transcript message.
pub enum ScriptedCall {
    Call(Value),
    Result(Value),
}

impl Behaviour {
    /// The events of a run that lasts for `run_time`, as far as they happen within `period`.
    pub fn events(
        self,
        run_time: Range<Millis>,
        period: Range<Millis>,
    ) -> Vec<(Millis, ScriptedCall)> {
        let cycle = MODEL_TIME + TOOL_TIME;
        let first = (period.start - run_time.start).max(0) / cycle;
        let calls = match self {
            Self::Hanging => 1,
            Self::Working | Self::Looping => (run_time.end - run_time.start) / cycle,
        };
        let mut events = Vec::new();
        for number in (first - 1).max(0)..calls {
            let called_at = run_time.start + number * cycle + MODEL_TIME;
            if called_at >= period.end {
                break;
            }
            let (tool, arguments, result) = self.call(number);
            let id = format!("call-{}-{number}", run_time.start);
            let call = json!({"type": "toolCall", "id": id, "name": tool, "arguments": arguments});
            events.push((called_at, ScriptedCall::Call(call)));
            if let Some(result) = result {
                let content = json!([{"type": "text", "text": result}]);
                let message = json!({"role": "toolResult", "toolCallId": id, "toolName": tool, "content": content, "isError": false});
                events.push((called_at + TOOL_TIME, ScriptedCall::Result(message)));
            }
        }
        events.retain(|(at, _)| period.contains(at));
        events
    }

    /// The tool, the arguments and the result of a call.
    pub fn call(self, number: i64) -> (&'static str, Value, Option<String>) {
        const MODULES: [&str; 5] = ["orders", "billing", "export", "session", "search"];
        let module = MODULES[(number / 3) as usize % MODULES.len()];
        match (self, number % 3) {
            (Self::Hanging, _) => (
                "exec",
                json!({"command": "./migrate --to 0042_order_index"}),
                None,
            ),
            (Self::Looping, _) => (
                "web_fetch",
                json!({"url": "https://ci.example.com/builds/8812"}),
                Some("404: this build does not exist".into()),
            ),
            (Self::Working, 0) => (
                "exec",
                json!({"command": format!("git log --oneline -3 src/{module}")}),
                Some(format!(
                    "a41c9e2 Cache the {module} query\n07be5d1 Retry on a timeout\n9f3d2aa Add an index"
                )),
            ),
            (Self::Working, 1) => (
                "read",
                json!({"path": format!("src/{module}/handler.py")}),
                Some(format!(
                    "def handle(request):\n    rows = {module}.load(request.user)\n    return render(rows)"
                )),
            ),
            (Self::Working, _) => (
                "exec",
                json!({"command": format!("pytest -q tests/{module}")}),
                Some(format!("{} passed", 12 + number % 20)),
            ),
        }
    }
}
