//! `agents_wait` returns when one of the given collectors has finished, or at its timeout.

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{self, wait_timeout};
use super::parts::{self, ReplyLimit};
use super::reply::{ReplyReceipt, ToolReply};
use super::request::ToolRequest;
use crate::runtimes::engine::retention::ReportedResult;
use crate::runtimes::engine::store;

const MAX_IDS: usize = 1000;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct WaitArguments {
    /// The runIds of the collectors.
    #[schemars(length(min = 1, max = MAX_IDS))]
    ids: Vec<String>,
    /// The longest wait, in seconds. The default is 30.
    #[serde(default, deserialize_with = "arguments::non_negative")]
    #[schemars(range(min = 0))]
    timeout_seconds: Option<f64>,
    /// Which part of a split result to return. Above 1, ids must hold exactly one id.
    #[schemars(range(min = 1))]
    part: Option<usize>,
}

pub fn call(request: &ToolRequest, arguments: WaitArguments) -> Result<ToolReply> {
    ensure!(
        (1..=MAX_IDS).contains(&arguments.ids.len()),
        "ids must hold 1 to {MAX_IDS} run ids"
    );
    let later_part = arguments.part.filter(|part| *part > 1);
    ensure!(
        later_part.is_none() || arguments.ids.len() == 1,
        "part needs exactly one id"
    );
    let db = &request.engine.db;
    let (owned, errors) = check_ids(request, &arguments.ids)?;
    if !owned.is_empty() {
        request.block_until(wait_timeout(arguments.timeout_seconds), || {
            let _read_transaction = db.unchecked_transaction()?;
            for id in &owned {
                if store::has_ended(db, id)? {
                    return Ok(Some(()));
                }
            }
            Ok(None)
        })?;
    }

    let mut reply = json!({"completed": [], "pending": owned, "errors": errors});
    if owned.is_empty() {
        reply["success"] = false.into();
    }
    let _read_transaction = db.unchecked_transaction()?;
    let mut bytes_left = request
        .limit
        .map_or(usize::MAX, |limit| limit.room_in(&reply));
    let mut reported = Vec::new();
    let mut completed = Vec::new();
    let mut completed_ids: HashSet<&str> = HashSet::default();
    for id in in_order_of_finishing(request, &owned)? {
        let run = store::run(db, id)?.context("a run was pruned during the wait")?;
        let mut completion = run.completion().unwrap_or_default();
        if let Some(part) = later_part {
            let limit = request
                .limit
                .context("part must be 1, because this client is given each result in one piece")?;
            completion = one_part(limit, completion, part)?;
        } else if let Some(limit) = request.limit {
            // One byte is for the comma.
            let size = parts::json_bytes(&completion) + 1;
            if size > bytes_left && !completed.is_empty() {
                reply["note"] = "More results are ready than fit in one reply. Call again with the pending ids.".into();
                break;
            }
            if size > bytes_left {
                completion = one_part(limit, completion, 1)?;
            }
            bytes_left = bytes_left.saturating_sub(size);
        }
        // A result that is not split has neither field, so it counts as the last part.
        let is_last_part = completion["part"] == completion["parts"];
        reported.push(ReportedResult::new(
            &run,
            is_last_part && !run.result.truncated,
        ));
        completed.push(completion);
        completed_ids.insert(id);
    }
    let pending = owned.into_iter().filter(|id| !completed_ids.contains(id));
    reply["pending"] = pending.collect();
    reply["completed"] = Value::Array(completed);
    Ok(ToolReply {
        receipt: (!reported.is_empty()).then_some(ReplyReceipt::Results(reported)),
        ..reply.into()
    })
}

/// Returns the ids that name the caller's collectors, and an error for each of the others.
fn check_ids<'a>(request: &ToolRequest, ids: &'a [String]) -> Result<(Vec<&'a str>, Vec<Value>)> {
    let mut owned = Vec::new();
    let mut errors = Vec::new();
    let mut seen = HashSet::default();
    for id in ids.iter().map(|id| id.trim()).filter(|id| seen.insert(*id)) {
        let run = store::summary(&request.engine.db, id)?.map(|summary| summary.run);
        match run {
            Some(run) if run.is_collector() && run.is_under(&request.session) => owned.push(id),
            Some(run) if run.is_collector() => {
                errors.push(json!({"runId": id, "error": "not_owner"}));
            }
            Some(run) if run.is_under(&request.session) => errors.push(json!({
                "runId": id,
                "error": "not_found",
                "hint": "this run is not a collector; sessions_yield gives its result",
            })),
            _ => errors.push(json!({"runId": id, "error": "not_found"})),
        }
    }
    Ok((owned, errors))
}

/// Leaves out the runs that have not finished.
fn in_order_of_finishing<'a>(request: &ToolRequest, ids: &[&'a str]) -> Result<Vec<&'a str>> {
    let db = &request.engine.db;
    let mut finished = Vec::new();
    for &id in ids {
        if store::has_ended(db, id)? {
            let summary = store::summary(db, id)?.context("a run was pruned during the wait")?;
            finished.extend(summary.run.end().map(|end| (end.at, id)));
        }
    }
    finished.sort_by_key(|(at, _)| *at);
    Ok(finished.into_iter().map(|(_, id)| id).collect())
}

fn one_part(limit: &ReplyLimit, completion: Value, number: usize) -> Result<Value> {
    let mut parts = limit.split(completion);
    let count = parts.len();
    ensure!(number <= count, "part must be at most {count} for this run");
    let mut part = parts.swap_remove(number - 1);
    if number < count {
        let next = number + 1;
        part["note"] = format!(
            "This result has {count} parts. For the next, call agents_wait with only this id, and part: {next}."
        )
        .into();
    }
    Ok(part)
}
