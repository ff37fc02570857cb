//! Completion admission: what an ended run leaves for its requester.
//!
//! It is written once. The engine admits with it, and force-admit applies it to a run that
//! OpenClaw left behind.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Outcome, Role, Run};

pub const NOT_CALLED: &str = "structured_output was not called";
/// Ends the schema error of a failure that the operator has accepted.
pub const ACCEPTED: &str = " (accepted by the operator)";

/// What the run produced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output<'a> {
    pub text: Option<&'a str>,
    /// The value that `structured_output` accepted.
    pub structured: Option<&'a Value>,
    pub schema: Option<&'a Value>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    NotEnded,
    /// An announce child that yielded will be resumed; admitting it would report early.
    StaysPaused,
    Collected(Collected),
    /// Its outcome is now owed to the requester.
    Announced,
    /// Nobody expects its result.
    Closed,
}

/// A collector's record.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Collected {
    pub status: CollectedStatus,
    pub structured: Option<Value>,
    pub schema_error: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CollectedStatus {
    Done,
    Failed,
    Timeout,
    Killed,
}

impl CollectedStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Timeout => "timeout",
            Self::Killed => "killed",
        }
    }
}

pub fn admit(run: &Run, output: Output) -> Admission {
    let Some(ending) = run.ending() else {
        return Admission::NotEnded;
    };
    match run.role {
        // Nothing resumes a collector, so a yield is its end.
        Role::Collector(_) => Admission::Collected(collect(&ending.outcome, output)),
        _ if run.is_yielded() => Admission::StaysPaused,
        Role::Announce => Admission::Announced,
        Role::Quiet => Admission::Closed,
    }
}

pub(super) fn collect(outcome: &Outcome, output: Output) -> Collected {
    let status = match outcome {
        // A yield leaves no outcome.
        Outcome::Ok | Outcome::Unknown => CollectedStatus::Done,
        Outcome::Error(_) => CollectedStatus::Failed,
        Outcome::Timeout => CollectedStatus::Timeout,
        Outcome::Killed => CollectedStatus::Killed,
    };
    let checked = output
        .schema
        .map(|schema| match (output.structured, output.text) {
            (Some(value), _) => validate(schema, value).map(|()| value.clone()),
            (None, Some(text)) => parse_answer(schema, text),
            (None, None) => Err(NOT_CALLED.into()),
        });
    match checked {
        Some(Err(error)) if status == CollectedStatus::Done => Collected {
            status: CollectedStatus::Failed,
            structured: None,
            schema_error: Some(error),
        },
        checked => Collected {
            status,
            structured: checked.and_then(Result::ok),
            schema_error: None,
        },
    }
}

/// Compiles a schema. Remote references are never fetched.
pub fn compile(schema: &Value) -> Result<jsonschema::Validator, String> {
    jsonschema::validator_for(schema).map_err(|error| format!("outputSchema is invalid: {error}"))
}

pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    compile(schema)?
        .validate(value)
        .map_err(|error| match error.instance_path().as_str() {
            "" => error.to_string(),
            path => format!("at {path}: {error}"),
        })
}

/// Reads an answer given as plain text: JSON, bare or in a code fence, that satisfies the schema.
pub fn parse_answer(schema: &Value, text: &str) -> Result<Value, String> {
    let fenced = text
        .split("```")
        .nth(1)
        .map(|block| block.trim_start_matches("json"));
    let value = serde_json::from_str(text)
        .or_else(|error| fenced.map_or(Err(error), serde_json::from_str))
        .map_err(|error| format!("the answer is not JSON ({error})"))?;
    validate(schema, &value).map(|()| value)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::swarm::testing::*;

    fn collected(run: &Run, output: Output) -> Collected {
        match admit(run, output) {
            Admission::Collected(record) => record,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn a_collector_that_yielded_is_admitted_and_an_announce_child_stays_paused() {
        let record = collected(&collector("c").yielded(0), Output::default());
        assert_eq!(record.status, CollectedStatus::Done);
        assert_eq!(
            admit(&announce("a").yielded(0), Output::default()),
            Admission::StaysPaused
        );
        assert_eq!(
            admit(&announce("a").ended(0), Output::default()),
            Admission::Announced
        );
        assert_eq!(
            admit(&collector("c"), Output::default()),
            Admission::NotEnded
        );
    }

    #[test]
    fn a_schema_is_satisfied_by_plain_json_and_by_nothing_else() {
        let schema = json!({"type": "object", "required": ["word"]});
        let with = |text| {
            collected(
                &collector("c").ended(0),
                Output {
                    text,
                    structured: None,
                    schema: Some(&schema),
                },
            )
        };
        for text in [r#"{"word":"x"}"#, "Here:\n```json\n{\"word\":\"x\"}\n```"] {
            assert_eq!(with(Some(text)).structured, Some(json!({"word": "x"})));
        }
        for text in [Some("delta"), Some("{}"), None] {
            assert_eq!(with(text).status, CollectedStatus::Failed);
        }
    }

    #[test]
    fn a_kill_outranks_a_schema_error() {
        let schema = json!({"type": "object"});
        let output = Output {
            schema: Some(&schema),
            ..Output::default()
        };
        let record = collected(&collector("c").killed(0), output);
        assert_eq!(
            (record.status, record.schema_error),
            (CollectedStatus::Killed, None)
        );
    }
}
