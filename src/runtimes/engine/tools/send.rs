//! `sessions_send` puts a message in another session's inbox, and can wait for the answer.

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::arguments::{self, wait_timeout};
use super::reply::{Forbidden, ToolReply};
use super::request::ToolRequest;
use crate::model::admission::CollectedStatus;
use crate::model::{Id, Outcome};
use crate::runtimes::engine::environment::{self, Environment};
use crate::runtimes::engine::state::inbox::{DeliveryPath, HANDOFF_PENDING, PostedEvent};
use crate::runtimes::engine::state::run::{EngineRun, run_id_of_session};
use crate::runtimes::engine::swarm_rows::LoadScope;
use crate::runtimes::engine::{Engine, store};

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SendArguments {
    /// A childSessionKey or a runId.
    #[serde(default, deserialize_with = "arguments::text")]
    session_key: Option<String>,
    /// The run's label, in place of sessionKey.
    #[serde(default, deserialize_with = "arguments::name")]
    label: Option<String>,
    /// The text to send.
    #[serde(deserialize_with = "arguments::required_text")]
    message: String,
    /// The longest to wait; 30 by default.
    #[serde(default, deserialize_with = "arguments::non_negative")]
    #[schemars(range(min = 0))]
    timeout_seconds: Option<f64>,
}

pub fn call(request: &ToolRequest, arguments: SendArguments) -> Result<ToolReply> {
    let to = find_receiver(request, &arguments)?;
    ensure!(
        to != request.session || request.run.is_none(),
        "sessionKey names the calling run itself"
    );
    let receiving_run = run_id_of_session(&to);
    let scope = LoadScope {
        runs: receiving_run.as_slice(),
        whole_queues: false,
        whole_backlog: receiving_run.is_none(),
    };
    let posted = request.engine.change(&request.root, scope, |swarm| {
        let sent = swarm.send(&request.session, &to, &arguments.message);
        let posted = sent.map_err(anyhow::Error::msg)?;
        if let Some(run) = receiving_run.and_then(|id| swarm.run(id)) {
            replace_erased_environment(request.engine, run)?;
        }
        Ok(posted)
    })?;
    let mut reply = describe_delivery(&to, posted);

    // A run above the caller cannot answer while the caller is still working for it.
    let is_above_caller = request.run.as_ref().is_some_and(|run| run.is_under(&to));
    let timeout = wait_timeout(arguments.timeout_seconds);
    if let Some(id) = receiving_run
        && !is_above_caller
        && !timeout.is_zero()
    {
        let db = &request.engine.db;
        let run_after_reading = request.block_until(timeout, || {
            if store::event_text(db, posted.number)?.is_some() {
                return Ok(None);
            }
            store::run(db, id)
        })?;
        match run_after_reading {
            Some(run) => add_answer(request, &run, posted.number, &mut reply),
            None => reply["status"] = "timeout".into(),
        }
    }
    Ok(reply.into())
}

fn replace_erased_environment(engine: &Engine, run: &EngineRun) -> Result<()> {
    let spec = store::spec(&engine.db, run)?;
    if environment::was_erased(&engine.dir, &run.id, &spec) {
        Environment::shared_with_spawner(&run.id, &spec)
            .save(&engine.dir, std::slice::from_ref(&run.id))?;
    }
    Ok(())
}

/// Finds a session under the caller's outside parent, by its key, its run's id or its label.
fn find_receiver(request: &ToolRequest, arguments: &SendArguments) -> Result<Id> {
    let db = &request.engine.db;
    let summary = match (&arguments.session_key, &arguments.label) {
        (Some(key), _) if **key == *request.root => return Ok(request.root.clone()),
        (Some(key), _) => {
            let id = run_id_of_session(key).unwrap_or(key);
            store::summary(db, id)?.context("sessionKey names no session")?
        }
        (None, Some(label)) => {
            let mut labelled = store::summaries_under(db, &request.root, 0)?;
            labelled.retain(|summary| summary.run.label.as_deref() == Some(label));
            // An unfinished run is meant before any that has finished.
            if labelled.iter().any(|summary| !summary.run.is_finished()) {
                labelled.retain(|summary| !summary.run.is_finished());
            }
            ensure!(
                labelled.len() <= 1,
                "label names {} runs; give a sessionKey",
                labelled.len()
            );
            labelled.pop().context("label names no run")?
        }
        (None, None) => bail!("sessionKey or label is required"),
    };
    ensure!(
        summary.run.root() == request.root,
        Forbidden("sessionKey names a run of another session".into())
    );
    Ok(summary.run.session())
}

fn describe_delivery(to: &str, posted: PostedEvent) -> Value {
    let disposition = match posted.path {
        DeliveryPath::Steered => "steered",
        DeliveryPath::DurableQueue | DeliveryPath::Held => "queued",
    };
    let mut reply = json!({
        "status": "accepted",
        "runId": run_id_of_session(to),
        "sessionKey": to,
        "targetDisposition": disposition,
        "delivery": {
            "delivered": posted.path.is_delivered(),
            "path": posted.path,
            "duplicate": posted.duplicate,
        },
    });
    if !posted.path.is_delivered() {
        reply["delivery"]["reason"] = HANDOFF_PENDING.into();
    }
    reply
}

fn add_answer(request: &ToolRequest, run: &EngineRun, message_number: i64, reply: &mut Value) {
    reply["status"] = "ok".into();
    reply["reply"] = run.result.text.as_str().into();
    if run.result.truncated {
        reply["truncated"] = true.into();
    }
    if let Some(limit) = request.limit
        && let [first, _, ..] = limit.pieces(&run.result.text)[..]
    {
        reply["reply"] = first.into();
        reply["truncated"] = true.into();
        reply["note"] = "This is only the start of the reply. The run's parent gets all of it as the run's result.".into();
    }
    let Some(end) = run.end() else {
        return;
    };
    if end.status != CollectedStatus::Done {
        reply["status"] = "error".into();
        reply["error"] = match &end.outcome {
            Outcome::Error(Some(error)) => json!(error),
            _ => json!(end.status),
        };
    } else if end.unread.contains(&message_number) {
        reply["status"] = "error".into();
        reply["error"] = "the run finished without reading the message".into();
        reply["delivery"]["delivered"] = false.into();
    }
}
