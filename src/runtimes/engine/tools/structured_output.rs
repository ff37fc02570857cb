//! `structured_output` submits the result of a collector that has an output schema.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::arguments::{self, MAX_TEXT_BYTES};
use super::reply::ToolReply;
use super::request::ToolRequest;
use crate::runtimes::engine::exact_json;
use crate::runtimes::engine::swarm_rows::LoadScope;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StructuredOutputArguments {
    result: Value,
    /// The result as it was written, if parsing it has rounded a number.
    #[serde(rename = "resultJson")]
    #[schemars(skip)]
    result_json: Option<String>,
}

/// Adds `resultJson` to arguments that were parsed from this JSON, if their result has lost digits.
pub fn keep_digits(arguments: &mut Value, json: &[u8]) {
    let fields: BTreeMap<String, &RawValue> = serde_json::from_slice(json).unwrap_or_default();
    if let Some(exact) = fields
        .get("result")
        .and_then(|result| exact_json::if_rounded(result.get()))
    {
        arguments["resultJson"] = exact.into();
    }
}

pub fn call(request: &ToolRequest, arguments: Value) -> Result<ToolReply> {
    let run = request
        .run
        .as_ref()
        .context("structured_output is for a run that has an outputSchema")?;
    let mut fields = arguments::into_fields(arguments)?;
    // A schema can ask for `null`, so that value does not mean "absent" here.
    ensure!(fields.contains_key("result"), "result is required");
    fields.retain(|name, value| name == "result" || !value.is_null());
    let StructuredOutputArguments {
        result,
        result_json,
    } = arguments::parse_fields(fields)?;
    let exact = result_json
        .filter(|json| json.parse::<Value>().is_ok_and(|value| value == result))
        .and_then(|json| exact_json::if_rounded(&json));
    ensure!(
        result.to_string().len() <= MAX_TEXT_BYTES,
        "result is over the limit of {} MiB",
        MAX_TEXT_BYTES >> 20
    );
    request
        .engine
        .change(&request.root, LoadScope::with_runs(&[&run.id]), |swarm| {
            swarm
                .submit(&run.id, result, exact)
                .map_err(anyhow::Error::msg)
        })?;
    Ok(ToolReply::ending_turn(json!({"status": "recorded"})))
}
