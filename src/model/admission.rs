//! Admission decides what a run that has ended leaves for its parent.
//!
//! The engine uses it for each of its own runs, and the `admit` remedy uses it for a stranded run.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Outcome, Role, Run};

pub const NOT_CALLED: &str = "structured_output was not called";
/// This is added to the schema error once the operator has accepted the failure.
pub const ACCEPTED: &str = " (accepted by the operator)";

/// What the run produced.
#[derive(Clone, Copy, Debug, Default)]
pub struct Output<'a> {
    pub text: Option<&'a str>,
    /// The value that `structured_output` accepted.
    pub structured: Option<&'a Value>,
    pub schema: Option<&'a Value>,
}
const MAX_SUBSCHEMAS: usize = 100_000;

#[derive(Clone, Debug, PartialEq)]
pub enum Admission {
    NotEnded,
    /// An announce child that yielded will be resumed. To admit it would report too early.
    StaysPaused,
    Collected(Collected),
    /// The run's outcome is now owed to its parent.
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
        // A collector is never resumed, so a yield is its end.
        Role::Collector(_) => Admission::Collected(collect(&ending.outcome, output)),
        _ if run.is_yielded() => Admission::StaysPaused,
        Role::Announce => Admission::Announced,
        Role::Quiet | Role::Session { .. } => Admission::Closed,
    }
}

pub fn collect(outcome: &Outcome, output: Output) -> Collected {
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
    if expands_too_far(schema) {
        return Err(format!(
            "outputSchema's references expand past the limit of {MAX_SUBSCHEMAS} subschemas"
        ));
    }
    jsonschema::validator_for(schema).map_err(|error| format!("outputSchema is invalid: {error}"))
}

/// Whether validation would take too long. References that branch can expand to billions of subschemas.
fn expands_too_far(schema: &Value) -> bool {
    let mut unvisited = vec![schema];
    let mut applied = Vec::new();
    while let Some(node) = unvisited.pop() {
        applied.extend(node.is_object().then_some(node));
        unvisited.extend(
            node.as_object()
                .into_iter()
                .flat_map(|fields| fields.values()),
        );
        unvisited.extend(node.as_array().into_iter().flatten());
    }
    for next in 0..MAX_SUBSCHEMAS {
        let Some(&node) = applied.get(next) else {
            return false;
        };
        let pointer = node["$ref"].as_str().and_then(|to| to.strip_prefix('#'));
        applied.extend(pointer.and_then(|pointer| schema.pointer(pointer)));
        let lists = ["allOf", "anyOf", "oneOf"].map(|key| node[key].as_array());
        applied.extend(lists.into_iter().flatten().flatten());
        applied.extend(
            ["not", "if", "then", "else"]
                .iter()
                .filter_map(|key| node.get(key)),
        );
        if applied.len() >= MAX_SUBSCHEMAS {
            break;
        }
    }
    true
}

pub fn validate(schema: &Value, value: &Value) -> Result<(), String> {
    compile(schema)?
        .validate(value)
        .map_err(|error| match error.instance_path().as_str() {
            // The error reaches alerts, which must not hold the result.
            "" => error.masked().to_string(),
            path => format!("at {path}: {}", error.masked()),
        })
}

/// Reads an answer given as plain text: JSON, bare or in a code fence, that satisfies the schema.
pub fn parse_answer(schema: &Value, text: &str) -> Result<Value, String> {
    find_answer(schema, text).map(|(value, _)| value)
}

/// Like `parse_answer`, and also returns the answer's JSON as it was written.
/// A text can show an example beside its answer, so two different values that fit are refused.
pub fn find_answer<'a>(schema: &Value, text: &'a str) -> Result<(Value, &'a str), String> {
    let not_json = match serde_json::from_str(text) {
        Ok(value) => return validate(schema, &value).map(|()| (value, text)),
        Err(error) => format!("the answer is not JSON ({error})"),
    };
    let validator = compile(schema)?;
    let (fitting, unfit): (Vec<_>, Vec<_>) = embedded_values(text)
        .into_iter()
        .partition(|found| validator.is_valid(&found.value));
    let Some(answer) = fitting.iter().find(|found| found.is_fenced) else {
        let fenced = unfit.iter().find(|found| found.is_fenced);
        let error = fenced.and_then(|found| validate(schema, &found.value).err());
        return Err(error.unwrap_or(not_json));
    };
    if fitting.iter().any(|found| found.value != answer.value) {
        return Err("the answer holds two different values that fit the schema".into());
    }
    // The last JSON is the real answer, so an example must not stand in for one that is cut or unfit.
    let mut fenced = fitting.iter().filter(|found| found.is_fenced);
    let rest = fenced.next_back().map_or("", |last| last.rest);
    let mut later_fences = rest.split(FENCE).skip(2).step_by(2);
    if later_fences.any(|code| code.starts_with("json") || code.trim_start().starts_with('{')) {
        return Err("the last JSON in the answer is cut, or does not fit the schema".into());
    }
    Ok((answer.value.clone(), answer.json))
}

const FENCE: &str = "```";

struct EmbeddedValue<'a> {
    value: Value,
    json: &'a str,
    /// The text after the value.
    rest: &'a str,
    is_fenced: bool,
}

/// Each value that fills a code fence, and each object or array elsewhere in the text.
fn embedded_values(text: &str) -> Vec<EmbeddedValue<'_>> {
    let mut found = Vec::new();
    let mut is_in_fence = false;
    let mut rest = text;
    while let Some(start) = rest.find(['`', '{', '[']) {
        rest = &rest[start..];
        let after_fence = rest.strip_prefix(FENCE);
        is_in_fence ^= after_fence.is_some();
        let opens_fence = after_fence.is_some() && is_in_fence;
        let candidate = match after_fence {
            Some(block) if opens_fence => block.trim_start_matches("json"),
            _ => rest,
        };
        // A string in the value may contain a code fence, so the JSON parser finds where the value ends.
        let mut values = serde_json::Deserializer::from_str(candidate).into_iter::<Value>();
        let Some(Ok(value)) = values.next() else {
            rest = after_fence.unwrap_or(&rest[1..]);
            continue;
        };
        let json;
        (json, rest) = candidate.split_at(values.byte_offset());
        let after = rest.trim_start();
        let is_fenced = opens_fence && (after.is_empty() || after.starts_with(FENCE));
        if is_fenced || value.is_object() || value.is_array() {
            found.push(EmbeddedValue {
                value,
                json,
                rest,
                is_fenced,
            });
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::testing::*;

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

    #[test]
    fn a_fenced_answer_may_hold_a_fence_and_nothing_but_its_value() {
        let parse = |text| parse_answer(&json!({}), text);
        assert_eq!(
            parse("Here:\n```json\n[\"use ```sh``` here\"]\n```\nDone."),
            Ok(json!(["use ```sh``` here"]))
        );
        assert!(parse("```\n1 of 3 checks passed\n```").is_err());
    }

    #[test]
    fn an_example_beside_the_answer_is_never_recorded() {
        let parse =
            |text: &str| parse_answer(&json!({"type": "object", "required": ["safe"]}), text);
        let example = "For example:\n```json\n{\"safe\":true}\n```\n";
        for answer in [
            "```json\n{\"safe\":false}\n```",
            "Mine is {\"safe\":false}.",
        ] {
            assert!(
                parse(&format!("{example}{answer}"))
                    .unwrap_err()
                    .contains("two different")
            );
        }
        for broken in ["```json\n{\"safe\":fal", "```\n{\"save\":false}\n```"] {
            let error = parse(&format!("{example}{broken}")).unwrap_err();
            assert!(error.contains("the last JSON"), "{error}");
        }
        let once =
            format!("```sh\nls [a]\n```\n```\n{{}}\n```\n{example}So {{\"safe\": true}} [1].");
        assert_eq!(parse(&once), Ok(json!({"safe": true})));
    }

    #[test]
    fn references_may_recur_into_a_value_but_not_multiply_on_it() {
        let tree =
            json!({"anyOf": [{"type": "string"}, {"type": "array", "items": {"$ref": "#"}}]});
        assert_eq!(validate(&tree, &json!([["leaf"]])), Ok(()));
        let to = |level: usize| json!({"$ref": format!("#/$defs/{level}")});
        let mut doubling = to(0);
        for level in 0..40 {
            doubling["$defs"][level.to_string()] = json!({"anyOf": [to(level + 1), to(level + 1)]});
        }
        doubling["$defs"]["40"] = json!({"type": "string"});
        assert!(compile(&doubling).unwrap_err().contains("limit"));
    }
}
