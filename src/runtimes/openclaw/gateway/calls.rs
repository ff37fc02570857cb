//! Makes a plan's calls, and asks our questions, with the gateway's methods.
//!
//! Most refusals come inside a reply that says `ok`. A success proves nothing, so the caller waits
//! for the step's effect.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use super::client::{GatewayClient, GatewayRefusal, Scope};
use crate::model::detail::{Chat, SessionRouting};
use crate::model::plan::{AgentMessage, Call, CallError, StopCall};
use crate::runtimes::openclaw::CANCEL_REASON;

/// How long a parent may take to finish its turn and send its reply to the chat.
const CHAT_REPLY_TIMEOUT: Duration = Duration::from_secs(180);

/// Journals a request. The request is sent only if this succeeds.
pub type Before<'a> = &'a mut dyn FnMut(&str) -> Result<()>;

/// Makes the calls of one step, in order. An error with a known outcome is a [`CallError`].
pub fn perform(client: &mut GatewayClient, calls: &[Call], before: Before) -> Result<()> {
    let mut step = StepCalls {
        client,
        before,
        has_acted: false,
    };
    for call in calls {
        if let Err(error) = step.perform(call) {
            let changed_nothing = !step.has_acted && error.is::<GatewayRefusal>();
            if changed_nothing {
                bail!(CallError::Declined(format!("{error:#}")));
            }
            return Err(error);
        }
        step.has_acted = true;
    }
    Ok(())
}

/// The calls of one step while they are being made.
struct StepCalls<'a> {
    client: &'a mut GatewayClient,
    before: Before<'a>,
    /// The gateway has accepted a request of this step.
    has_acted: bool,
}

/// How a request to cancel a run ended.
enum Cancellation {
    Accepted,
    /// This gateway has no such call for the run.
    Unavailable,
    Declined(String),
}

impl StepCalls<'_> {
    fn perform(&mut self, call: &Call) -> Result<()> {
        match call {
            Call::Send {
                session,
                message,
                routing,
            } => match &routing.chat {
                Some(chat) => self.send_with_reply_to_chat(session, message, routing, chat),
                None => self.start_turn("sessions.send", session, message, routing),
            },
            Call::Steer {
                session,
                message,
                routing,
            } => match routing.chat {
                Some(_) => self.steer_with_reply_to_chat(session, message, routing),
                None => self.start_turn("sessions.steer", session, message, routing),
            },
            Call::Inject {
                session,
                message,
                controller,
                controller_agent,
            } => self.inject(session, message, controller, controller_agent.as_deref()),
            Call::Interrupt { session, .. } => {
                (self.before)(&format!("sessions.abort {session}"))?;
                // If the turn has just ended by itself, the result is still delivered.
                self.abort(json!({"key": session})).map(drop)
            }
            Call::Stop(stop) => self.stop(stop),
            Call::SendAndAbort {
                session,
                task_id,
                message,
            } => {
                // This keeps the task cancelled if the model answers first. The kill works without it.
                self.cancel_task(task_id.as_deref())?;
                self.send_and_abort(session, message)
            }
            Call::RetryDelivery { task_id } => self.change_delivery("tasks.retry", task_id),
            // After a message with the result, this call only tidies the child's row.
            Call::DismissDelivery { .. }
                if self.has_acted && !self.client.offers("tasks.dismiss") =>
            {
                Ok(())
            }
            Call::DismissDelivery { task_id } => self.change_delivery("tasks.dismiss", task_id),
            Call::Direct => bail!("a gateway cannot carry out a step of the engine's"),
        }
    }

    /// The error for a request that the gateway turned down inside a reply.
    fn declined(&self, why: String) -> anyhow::Error {
        if self.has_acted {
            anyhow::Error::msg(why)
        } else {
            CallError::Declined(why).into()
        }
    }

    /// Journals the start of a turn. The idempotency key that it returns becomes the turn's run id.
    fn journal_turn(&mut self, method: &str, session: &str) -> Result<String> {
        let run_id = uuid::Uuid::new_v4().to_string();
        (self.before)(&format!("{method} to {session} as run {run_id}"))?;
        Ok(run_id)
    }

    fn start_turn(
        &mut self,
        method: &str,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
    ) -> Result<()> {
        let run_id = self.journal_turn(method, session)?;
        let params = json!({
            "key": session,
            "agentId": routing.agent,
            "message": message,
            "idempotencyKey": run_id,
        });
        self.client.call(method, without_nulls(params)).map(drop)
    }

    /// `sessions.send` keeps the reply inside the gateway. `agent` sends it, and reports whether it could.
    fn send_with_reply_to_chat(
        &mut self,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
        chat: &Chat,
    ) -> Result<()> {
        let run_id = self.journal_turn("agent", session)?;
        let params = json!({
            "sessionKey": session,
            "agentId": routing.agent,
            "message": message,
            "idempotencyKey": run_id,
            "deliver": true,
            // The parent gets the message even if its chat cannot be reached.
            "bestEffortDeliver": true,
            "channel": chat.channel,
            "to": chat.to,
            "accountId": chat.account,
            "threadId": chat.thread,
        });
        self.client.call("agent", without_nulls(params))?;
        self.has_acted = true;
        let problem = match self.client.second_reply("agent", CHAT_REPLY_TIMEOUT) {
            Ok(reply) => self.chat_problem(&reply["result"]["deliveryStatus"]),
            Err(error) => Some(format!("{error:#}")),
        };
        match problem {
            None => Ok(()),
            Some(why) => bail!(CallError::Failed(format!(
                "the gateway took the message, but no reply was seen to reach the chat {} on {}: {why}. Run the remedy again to send it once more",
                chat.to, chat.channel
            ))),
        }
    }

    fn chat_problem(&self, delivery: &Value) -> Option<String> {
        match delivery["status"].as_str() {
            Some("sent") => None,
            Some("suppressed") => Some("the parent's reply was empty or silent".into()),
            Some(_) if delivery["errorMessage"].is_string() => {
                Some(self.client.quote(&delivery["errorMessage"]))
            }
            Some(_) => Some(self.client.quote(&delivery["reason"])),
            None => Some("the gateway did not report a delivery".into()),
        }
    }

    /// This is what `sessions.steer` does, except that the reply goes to the session's chat.
    fn steer_with_reply_to_chat(
        &mut self,
        session: &str,
        message: &AgentMessage,
        routing: &SessionRouting,
    ) -> Result<()> {
        let run_id = self.journal_turn("chat.send", session)?;
        let params = json!({
            "sessionKey": session,
            "agentId": routing.agent,
            "message": message,
            "idempotencyKey": run_id,
            "queueMode": "interrupt",
            "deliver": true,
        });
        self.client
            .call("chat.send", without_nulls(params))
            .map(drop)
    }

    /// `sessions.steer` would fail the run, and `sessions.send` would wait for the end of its turn.
    fn inject(
        &mut self,
        session: &str,
        message: &AgentMessage,
        controller: &str,
        agent: Option<&str>,
    ) -> Result<()> {
        (self.before)(&format!("tools.invoke sessions_send, to steer {session}"))?;
        let args = json!({"sessionKey": session, "message": message, "mode": "steer"});
        let reply = invoke_tool(self.client, "sessions_send", controller, agent, args)?;
        let details = &reply["output"]["details"];
        if details["targetDisposition"] == "steered" {
            return Ok(());
        }
        if reply["error"]["code"] == "not_found" {
            return Err(self.declined(
                "the gateway's config forbids the only safe call: add \"sessions_send\" to gateway.tools.allow, and let the parent's own tool policy allow it".into(),
            ));
        }
        let why = self.tool_error(&reply);
        if details["sentBeforeError"] == true || details["status"] == "accepted" {
            bail!("the gateway took the message, but did not steer the run with it: {why}");
        }
        Err(self.declined(format!("the run did not take the message: {why}")))
    }

    fn tool_error(&self, reply: &Value) -> String {
        let details = &reply["output"]["details"];
        let places = [
            &reply["error"]["message"],
            &details["error"],
            &details["reason"],
        ];
        let words = places.into_iter().find(|words| words.is_string());
        self.client.quote(words.unwrap_or(&Value::Null))
    }

    /// A cancel misses a run that was resumed under a new id, and an abort misses one that is not executing.
    fn stop(&mut self, stop: &StopCall) -> Result<()> {
        let cancellation = match self.cancel_task(stop.task_id.as_deref())? {
            Cancellation::Unavailable => self.cancel_by_tool(stop)?,
            answered => answered,
        };
        let cancel_problem = match cancellation {
            Cancellation::Accepted => return Ok(()),
            Cancellation::Unavailable => "has no call that cancels it".to_owned(),
            Cancellation::Declined(why) => format!("would not cancel it ({why})"),
        };
        let StopCall {
            session, run_id, ..
        } = stop;
        (self.before)(&format!("sessions.abort {session}, run {run_id}"))?;
        let reply = self.abort(json!({"key": session, "runId": run_id}))?;
        if !reply["abortedRunId"].is_null() {
            return Ok(());
        }
        if let Some(message) = &stop.fallback_message {
            return self.send_and_abort(session, message);
        }
        // The end of its ancestor may have ended it. The step's effect shows whether it did.
        if self.has_acted && !stop.queued {
            return Ok(());
        }
        Err(self.declined(format!(
            "the gateway {cancel_problem}, and has no turn of it to abort (no-active-run); use --stage"
        )))
    }

    fn cancel_task(&mut self, task_id: Option<&str>) -> Result<Cancellation> {
        let task_id = match task_id {
            Some(task_id) if self.client.offers("tasks.cancel") => task_id,
            _ => return Ok(Cancellation::Unavailable),
        };
        (self.before)(&format!("tasks.cancel {task_id}"))?;
        let params = json!({"taskId": task_id, "reason": CANCEL_REASON});
        Ok(match self.client.call("tasks.cancel", params) {
            Ok(reply) if reply["cancelled"] == true => self.accept_cancellation(),
            Ok(reply) => declined_unless_ended(self.client.quote(&reply["reason"])),
            Err(error) => Cancellation::Declined(error.downcast::<GatewayRefusal>()?.message),
        })
    }

    fn cancel_by_tool(&mut self, stop: &StopCall) -> Result<Cancellation> {
        let Some(controller) = &stop.controller else {
            return Ok(Cancellation::Unavailable);
        };
        // A release that keeps a task for the run takes only that task's id.
        let args = match &stop.task_id {
            Some(task_id) => json!({"action": "cancel", "taskId": task_id}),
            None => json!({"action": "cancel", "runId": stop.run_id}),
        };
        let run_id = &stop.run_id;
        (self.before)(&format!("tools.invoke subagents, to cancel run {run_id}"))?;
        let agent = stop.controller_agent.as_deref();
        let reply = match invoke_tool(self.client, "subagents", controller, agent, args) {
            Ok(reply) => reply,
            Err(error) => {
                return Ok(Cancellation::Declined(
                    error.downcast::<GatewayRefusal>()?.message,
                ));
            }
        };
        let details = &reply["output"]["details"];
        if details["cancelled"] == true || details["killed"] == true {
            return Ok(self.accept_cancellation());
        }
        Ok(declined_unless_ended(self.tool_error(&reply)))
    }

    fn accept_cancellation(&mut self) -> Cancellation {
        self.has_acted = true;
        Cancellation::Accepted
    }

    fn send_and_abort(&mut self, session: &str, message: &AgentMessage) -> Result<()> {
        let run_id = uuid::Uuid::new_v4().to_string();
        // Both requests are journalled at once, so that a failing journal cannot leave the turn running.
        (self.before)(&format!(
            "sessions.send to {session} as run {run_id}, then sessions.abort"
        ))?;
        self.client.expect_turn(&run_id);
        let params = json!({"key": session, "message": message, "idempotencyKey": run_id});
        self.client.call("sessions.send", params)?;
        self.has_acted = true;
        self.client
            .await_turn()
            .context("the turn that was to be aborted may still be running")?;
        // Without the run id, an early abort would complete a collector with an empty result.
        let params = json!({"key": session, "runId": run_id});
        self.client.call("sessions.abort", params).map(drop)
    }

    fn abort(&mut self, params: Value) -> Result<Value> {
        let reply = self.client.call("sessions.abort", params.clone());
        let refusal = reply
            .as_ref()
            .err()
            .and_then(|error| error.downcast_ref::<GatewayRefusal>());
        if refusal.is_none_or(|refusal| refusal.message != "unauthorized") {
            return reply;
        }
        (self.before)(
            "sessions.abort again with operator.admin, because another device started the turn",
        )?;
        let mut admin = self.client.with_scope(Scope::Admin)?;
        admin.call("sessions.abort", params)
    }

    fn change_delivery(&mut self, method: &str, task_id: &str) -> Result<()> {
        if !self.client.offers(method) {
            return Err(self.declined(format!(
                "this gateway has no {method}; use --stage to do it by an edit"
            )));
        }
        (self.before)(&format!("{method} {task_id}"))?;
        let reply = self.client.call(method, json!({"taskIds": [task_id]}))?;
        let result = &reply["results"][0];
        if result["ok"] != true {
            let why = self.client.quote(&result["reason"]);
            return Err(self.declined(format!("the gateway declined {method}: {why}")));
        }
        Ok(())
    }
}

/// The kill of an ancestor may have ended the run since the plan was checked.
fn declined_unless_ended(why: String) -> Cancellation {
    if why.contains("already terminal") || why.contains("was not running") {
        Cancellation::Accepted
    } else {
        Cancellation::Declined(why)
    }
}

/// Calls a tool in the name of a session, with no model turn.
fn invoke_tool(
    client: &mut GatewayClient,
    tool: &str,
    session: &str,
    agent: Option<&str>,
    args: Value,
) -> Result<Value> {
    let params = json!({"name": tool, "sessionKey": session, "agentId": agent, "args": args});
    client.call("tools.invoke", without_nulls(params))
}

/// The gateway refuses a null as the value of an optional parameter.
fn without_nulls(mut params: Value) -> Value {
    if let Some(fields) = params.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    params
}

/// The status and result that `agents_wait` gives this session for a collector.
/// It is `None` if the session's tool policy hides the tool.
pub fn wait_answer(
    client: &mut GatewayClient,
    session: &str,
    wait_id: &str,
) -> Result<Option<(String, String)>> {
    let args = json!({"ids": [wait_id], "timeoutSeconds": 0});
    let reply = invoke_tool(client, "agents_wait", session, None, args)?;
    let details = &reply["output"]["details"];
    let completed = &details["completed"][0];
    let status = if details["pending"][0].is_string() {
        Some("pending")
    } else {
        let error = details["errors"][0]["error"].as_str();
        completed["status"].as_str().or(error)
    };
    let result = completed["result"].as_str().unwrap_or_default();
    Ok(status.map(|status| (status.to_owned(), result.to_owned())))
}

/// The system events that wait in the gateway's memory for a session, if that can be known.
///
/// `status` lists the events of all agents' main sessions together. So the answer is known only if
/// there are none, or if the gateway has one agent.
pub fn system_events(client: &mut GatewayClient, session: &str) -> Result<Option<Vec<String>>> {
    let defaults = client.session_defaults().clone();
    let main_key = defaults["mainKey"].as_str().unwrap_or("main");
    let agent_and_key = session
        .strip_prefix("agent:")
        .and_then(|rest| rest.split_once(':'));
    if agent_and_key.is_none_or(|(_, key)| key != main_key) {
        return Ok(None);
    }
    let status = client.call("status", json!({}))?;
    let Some(events) = status["queuedSystemEvents"].as_array() else {
        return Ok(None);
    };
    let agents = status["heartbeat"]["agents"].as_array();
    let is_only_agent =
        agents.is_some_and(|agents| agents.len() == 1) && defaults["mainSessionKey"] == session;
    if !events.is_empty() && !is_only_agent {
        return Ok(None);
    }
    let texts = events.iter().filter_map(Value::as_str);
    Ok(Some(texts.map(str::to_owned).collect()))
}
