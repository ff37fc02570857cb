//! A plan's calls, and our questions, in the gateway's methods.
//!
//! Most refusals come inside a reply that says `ok`, and a success here proves nothing: the caller waits for the effect.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::client::{Client, Refused, Scope};
use crate::model::plan::Call;
use crate::openclaw::CANCEL_REASON;

/// Journals a request. Nothing is sent unless it succeeds.
pub type Before<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

pub fn perform(client: &mut Client, call: &Call, before: Before) -> Result<()> {
    match call {
        Call::Send { session, message } => {
            start_turn(client, "sessions.send", session, message, before)
        }
        Call::Steer { session, message } => {
            start_turn(client, "sessions.steer", session, message, before)
        }
        Call::Interrupt { session, .. } => {
            before(&format!("sessions.abort {session}"))?;
            abort(client, json!({"key": session}), before).map(drop)
        }
        Call::Stop {
            session,
            run_id,
            task_id,
        } => stop(client, session, run_id, task_id.as_deref(), before),
        Call::SendAndAbort {
            session,
            task_id,
            message,
        } => {
            // It keeps the task cancelled should the model answer first. The kill works without it.
            cancel(client, task_id.as_deref(), before)?;
            let run_id = new_run_id();
            // One line for both, so that a journal that fails cannot leave the turn running.
            before(&format!(
                "sessions.send to {session} as run {run_id}, then sessions.abort"
            ))?;
            client.expect_turn(&run_id);
            client.call(
                "sessions.send",
                json!({"key": session, "message": message, "idempotencyKey": run_id}),
            )?;
            client
                .await_turn()
                .context("the turn that was to be aborted may still be running")?;
            // Without the run id, an early abort would complete the collector with an empty result.
            client
                .call("sessions.abort", json!({"key": session, "runId": run_id}))
                .map(drop)
        }
        Call::RetryDelivery { task_id } => settle_delivery(client, "tasks.retry", task_id, before),
        Call::DismissDelivery { task_id } => {
            settle_delivery(client, "tasks.dismiss", task_id, before)
        }
        Call::Engine => bail!("a gateway cannot carry out a step of the engine's"),
    }
}

/// What `agents_wait` gives this session for a collector, as status and result. `None` if its tool policy hides the tool.
pub fn wait_answer(
    client: &mut Client,
    session: &str,
    wait_id: &str,
) -> Result<Option<(String, String)>> {
    let args = json!({"ids": [wait_id], "timeoutSeconds": 0});
    let reply = client.call(
        "tools.invoke",
        json!({"name": "agents_wait", "sessionKey": session, "args": args}),
    )?;
    let details = &reply["output"]["details"];
    let text = |value: &Value| value.as_str().map(str::to_owned);
    let done = &details["completed"][0];
    let pending = || {
        details["pending"][0]
            .is_string()
            .then(|| "pending".to_owned())
    };
    let status = text(&done["status"])
        .or_else(pending)
        .or_else(|| text(&details["errors"][0]["error"]));
    Ok(status.map(|status| (status, text(&done["result"]).unwrap_or_default())))
}

/// The system events that wait in memory for a session. `status` lists those of all agents' main sessions
/// together, so they can be told apart only when there are none, or the gateway has one agent.
pub fn system_events(client: &mut Client, session: &str) -> Result<Option<Vec<String>>> {
    let defaults = client.session_defaults().clone();
    let main_key = defaults["mainKey"].as_str().unwrap_or("main");
    if session
        .strip_prefix("agent:")
        .and_then(|rest| rest.split_once(':'))
        .is_none_or(|(_, key)| key != main_key)
    {
        return Ok(None);
    }
    let status = client.call("status", json!({}))?;
    let Some(events) = status["queuedSystemEvents"].as_array() else {
        return Ok(None);
    };
    let one_agent = status["heartbeat"]["agents"]
        .as_array()
        .is_some_and(|agents| agents.len() == 1);
    let theirs = events.is_empty() || (one_agent && defaults["mainSessionKey"] == session);
    Ok(theirs.then(|| {
        events
            .iter()
            .filter_map(Value::as_str)
            .map(str::to_owned)
            .collect()
    }))
}

/// The idempotency key of a send becomes the run's id.
fn new_run_id() -> String {
    uuid::Uuid::new_v4().to_string()
}

fn start_turn(
    client: &mut Client,
    method: &str,
    session: &str,
    message: &str,
    before: Before,
) -> Result<()> {
    let run_id = new_run_id();
    before(&format!("{method} to {session} as run {run_id}"))?;
    client
        .call(
            method,
            json!({"key": session, "message": message, "idempotencyKey": run_id}),
        )
        .map(drop)
}

enum Cancel {
    Done,
    /// There is no task, or this release has no `tasks.cancel`.
    NotPossible,
    Declined(String),
}

fn cancel(client: &mut Client, task_id: Option<&str>, before: Before) -> Result<Cancel> {
    let Some(task_id) = task_id.filter(|_| client.offers("tasks.cancel")) else {
        return Ok(Cancel::NotPossible);
    };
    before(&format!("tasks.cancel {task_id}"))?;
    match client.call(
        "tasks.cancel",
        json!({"taskId": task_id, "reason": CANCEL_REASON}),
    ) {
        Ok(reply) if reply["cancelled"] == true => Ok(Cancel::Done),
        Ok(reply) => Ok(match client.quote(&reply["reason"]) {
            // A kill of its ancestor has ended it since the plan was checked.
            why if why.contains("already terminal") || why.contains("was not running") => {
                Cancel::Done
            }
            why => Cancel::Declined(why),
        }),
        Err(error) => Ok(Cancel::Declined(error.downcast::<Refused>()?.message)),
    }
}

/// `tasks.cancel` misses a run that was resumed under a new id, and `sessions.abort` one that is not executing.
fn stop(
    client: &mut Client,
    session: &str,
    run_id: &str,
    task_id: Option<&str>,
    before: Before,
) -> Result<()> {
    let cancelled = cancel(client, task_id, before)?;
    if matches!(cancelled, Cancel::Done) {
        return Ok(());
    }
    before(&format!("sessions.abort {session}, run {run_id}"))?;
    let reply = abort(client, json!({"key": session, "runId": run_id}), before)?;
    match cancelled {
        Cancel::Declined(why) if reply["abortedRunId"].is_null() => {
            bail!(
                "the gateway would not cancel it ({why}) and has no turn of it to abort; use --stage"
            )
        }
        _ => Ok(()),
    }
}

fn abort(client: &mut Client, params: Value, before: Before) -> Result<Value> {
    match client.call("sessions.abort", params.clone()) {
        Err(error)
            if error
                .downcast_ref::<Refused>()
                .is_some_and(|refused| refused.message == "unauthorized") =>
        {
            before(
                "sessions.abort again with operator.admin, because another device started the turn",
            )?;
            client
                .with_scope(Scope::Admin)?
                .call("sessions.abort", params)
        }
        reply => reply,
    }
}

fn settle_delivery(client: &mut Client, method: &str, task_id: &str, before: Before) -> Result<()> {
    ensure!(
        client.offers(method),
        "this gateway has no {method}; use --stage to do it by an edit"
    );
    before(&format!("{method} {task_id}"))?;
    let reply = client.call(method, json!({"taskIds": [task_id]}))?;
    let result = &reply["results"][0];
    ensure!(
        result["ok"] == true,
        "the gateway declined {method}: {}",
        client.quote(&result["reason"])
    );
    Ok(())
}
