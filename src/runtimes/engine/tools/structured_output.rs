//! `structured_output` submits the result of a collector that has an output schema.

use anyhow::{Context, Result, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{self, MAX_TEXT_BYTES};
use super::reply::ToolReply;
use super::request::ToolRequest;
use crate::runtimes::engine::swarm_rows::LoadScope;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StructuredOutputArguments {
    result: Value,
}

pub fn call(request: &ToolRequest, arguments: Value) -> Result<ToolReply> {
    let run = request.run.as_ref();
    let run = run.context("structured_output is for a run that has an outputSchema")?;
    let mut fields = arguments::into_fields(arguments)?;
    // A schema can ask for `null`, so that value does not mean "absent" here.
    ensure!(fields.contains_key("result"), "result is required");
    fields.retain(|name, value| name == "result" || !value.is_null());
    let StructuredOutputArguments { result } = arguments::parse_fields(fields)?;
    ensure!(
        result.to_string().len() <= MAX_TEXT_BYTES,
        "result is over the limit of {} MiB",
        MAX_TEXT_BYTES >> 20
    );
    request
        .engine
        .change(&request.root, LoadScope::with_runs(&[&run.id]), |swarm| {
            swarm.submit(&run.id, result).map_err(anyhow::Error::msg)
        })?;
    Ok(ToolReply::ending_turn(json!({"status": "recorded"})))
}
